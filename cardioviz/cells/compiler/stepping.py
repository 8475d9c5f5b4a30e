"""One time step of a cell as an expression graph, for every back end.

The step catches up: it advances all states but the voltage over the time since it last ran, and then gives the dV/dt
that the solver holds until it runs again. The gates thus lie half a step from the voltage, which makes their coupling
second-order (Hines 1984). Gates take a Rush-Larsen step. The other states take a step that is linearly implicit
in all but the slowest, so Markov chains and buffers stay stable and conserve their sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from cardioviz.cells.compiler import graph
from cardioviz.cells.compiler.graph import ONE, ZERO, Node, apply, make_input
from cardioviz.cells.compiler.system import STIMULUS, OdeSystem

ELAPSED, DT, TOLERANCE, IS_TISSUE, HELD_RATE = map(
    make_input, ("elapsed", "time step", "tolerance", "is tissue", "held rate")
)
# At a tolerance of 1, a step may last this long, misplace the voltage by this much, and change a state by this share.
MAX_STEP_MS, VOLTAGE_ERROR_MV, STATE_CHANGE = 1.0, 0.02, 0.02
MODE_GROWTH, SUBSTEP_STATE_CHANGE, MAX_SUBSTEP_COUNT = 0.1, 0.1, 64
MIN_PIVOT, MAX_SLOPE = 0.25, 1e30
VOLTAGE_DRIFT_MV = 0.5  # the solver runs the step early once the voltage has moved this far
SMALLEST_GATE = 1e-12  # smaller values become 0, as denormal numbers slow some processors a hundredfold


@dataclass(frozen=True)
class Step:
    """The `new_values` of a node's `memory`, its dV/dt, and the longest time in ms until the step must run again.

    `memory` starts with STIMULUS and IS_TISSUE, which have no new value, and the states other than the voltage.
    """

    memory: tuple[Node, ...]
    new_values: tuple[Node, ...]
    voltage_rate: Node
    step_limit: Node


def find_gates(system: OdeSystem) -> dict[Node, Node]:
    """Return the states whose rate depends on no other state than the voltage, and is linear. Each has its slope."""
    gates = {}
    for state, rate in zip(system.states[1:], system.rates[1:], strict=True):
        if graph.find_inputs(rate) & {*system.states, STIMULUS} <= {state, system.states[0]}:
            (slope,) = graph.differentiate([rate], state)
            if state not in graph.find_inputs(slope):
                gates[state] = slope
    return gates


def build_step(system: OdeSystem, scales: Sequence[float], is_stiff: Sequence[bool]) -> Step:
    """`scales` gives each state's range in a beat, and `is_stiff` the states that need an implicit step."""
    rates, gates = dict(zip(system.states, system.rates, strict=True)), find_gates(system)
    coupled = [state for state in system.states[1:] if state not in gates]
    matrix = {(row, row): ONE for row in coupled}
    for column, stiff in zip(system.states, is_stiff, strict=True):
        if stiff and column in coupled:
            slopes = dict(zip(coupled, graph.differentiate([rates[row] for row in coupled], column), strict=True))
            # A derivative can overflow where its rate does not. The step stays consistent without it.
            slopes = {
                row: apply("select", apply("lt", apply("fabs", slope), MAX_SLOPE), slope, 0)
                for row, slope in slopes.items()
                if slope is not ZERO
            }
            # From the trapezoidal rule to backward Euler as the state gets stiffer: a decay is 2 / (2 + 2z + z²).
            stiffness = apply("max", -(slopes.get(column, ZERO) * ELAPSED), 0)
            weight = ELAPSED * (1 - ONE / (2 + stiffness))
            for row, slope in slopes.items():
                matrix[row, column] = matrix.get((row, column), ZERO) - weight * slope
    velocities, least_pivot = _solve_sparse(matrix, {state: rates[state] for state in coupled})

    new_gates = {gate: _step_gate(gate, rates[gate], slope) for gate, slope in gates.items()}
    roots = [system.rates[0], least_pivot, *(velocities[state] for state in coupled)]
    voltage_rate, least_pivot, *speeds = graph.substitute(roots, new_gates)
    voltage_rate = apply("select", IS_TISSUE, voltage_rate, 0)
    new_states, residuals, state_speed = dict(new_gates), {}, ZERO
    for state, speed in zip(coupled, speeds, strict=True):
        # A compensated sum, because a concentration changes by less than float32 resolves.
        residual = make_input(f"residual of {state.value}")
        change = speed * ELAPSED + residual
        new_states[state] = state + change
        residuals[residual] = change - (new_states[state] - state)
        state_speed = apply("max", state_speed, apply("fabs", speed) / scales[system.states.index(state)])
    step_limit = _limit_step(voltage_rate, state_speed, least_pivot)

    new_values = *(new_states[state] for state in system.states[1:]), *residuals.values()
    memory = (STIMULUS, IS_TISSUE, *system.states[1:], *residuals)
    return Step(memory, new_values, voltage_rate, step_limit)


def _limit_step(voltage_rate: Node, state_speed: Node, least_pivot: Node) -> Node:
    """Return the time until the next step. It is below DT only while states change too fast for that."""
    elapsed = ELAPSED + 1e-6
    curvature = apply("fabs", voltage_rate - HELD_RATE) / elapsed
    frequency = apply("max", apply("sqrt", curvature * TOLERANCE / VOLTAGE_ERROR_MV), state_speed / STATE_CHANGE)
    usual_limit = apply("min", TOLERANCE / apply("max", frequency, 1 / MAX_STEP_MS), 2 * ELAPSED)
    # A pivot below 1 shows a mode that grows, as in calcium release. A long implicit step would suppress it.
    frequency = apply("max", (1 - least_pivot) / elapsed / MODE_GROWTH, state_speed / SUBSTEP_STATE_CHANGE)
    limit = apply("min", apply("max", usual_limit, DT), TOLERANCE / apply("max", frequency, 1e-3))
    return apply("select", IS_TISSUE, apply("max", limit, DT / MAX_SUBSTEP_COUNT), MAX_STEP_MS)


def _step_gate(gate: Node, rate: Node, slope: Node) -> Node:
    """(1 - exp(-z)) / z as a ratio that is right at 0 and at infinity, and costs less than the exponential."""
    z = -(slope * ELAPSED)
    bounded = apply("min", z, 1e5)
    series = ((bounded / 24 + 1 / 6) * bounded + 0.5) * bounded + 1
    value = gate + rate * ELAPSED * (series / (series * z + 1))
    return apply("select", apply("lt", apply("fabs", value), SMALLEST_GATE), 0, value)


def _solve_sparse(matrix: dict[tuple[Node, Node], Node], right_side: dict[Node, Node]) -> tuple[dict[Node, Node], Node]:
    """Return the solution and the least pivot of an elimination in the order of least fill (Markowitz 1957)."""
    rows: dict[Node, dict[Node, Node]] = {row: {} for row in right_side}
    for (row, column), entry in matrix.items():
        rows[row][column] = entry
    eliminated, least_pivot = [], ONE
    while rows:
        column_counts = {column: sum(column in row for row in rows.values()) for column in rows}
        pivot = min(rows, key=lambda key: (len(rows[key]) - 1) * (column_counts[key] - 1))
        pivot_row = rows.pop(pivot)
        diagonal = pivot_row.pop(pivot)
        inverse = ONE / apply("max", diagonal, MIN_PIVOT)
        least_pivot = least_pivot if diagonal is ONE else apply("min", least_pivot, diagonal)
        eliminated.append((pivot, inverse, pivot_row))
        for key, entries in rows.items():
            if pivot in entries:
                factor = entries.pop(pivot) * inverse
                right_side[key] -= factor * right_side[pivot]
                entries |= {column: entries.get(column, ZERO) - factor * entry for column, entry in pivot_row.items()}
    solution: dict[Node, Node] = {}
    for pivot, inverse, entries in reversed(eliminated):
        solution[pivot] = (right_side[pivot] - sum(entry * solution[key] for key, entry in entries.items())) * inverse
    return solution, least_pivot
