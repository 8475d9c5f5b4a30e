"""A cell's step and outputs as compiled functions, with the buffers that the kernels give them."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cardioviz.cells.compiler import graph
from cardioviz.cells.compiler.stepping import DT, ELAPSED, HELD_RATE, TOLERANCE, Step, build_step
from cardioviz.cells.compiler.tables import quantize_voltage, tabulate_voltage_terms
from cardioviz.cells.ionic import IonicModel


@dataclass(frozen=True)
class CompiledCell:
    step: Step
    table: np.ndarray
    step_buffers: tuple[Any, ...]
    output_buffers: tuple[Any, ...]
    step_function: int
    output_function: int


def compile_cell(cell: IonicModel, record: tuple[str, ...], dtype: str, width: int) -> CompiledCell:
    """Cells that differ only in the values of their parameters share one result."""
    factors = {name: 1.0 for name in cell.factors if name not in cell.currents}
    structure = replace(cell, constants=dict.fromkeys(cell.constants, 1.0), factors=factors)
    return _compile_structure(structure, record, dtype, width)


@functools.lru_cache(maxsize=32)
def _compile_structure(cell: IonicModel, record: tuple[str, ...], dtype: str, width: int) -> CompiledCell:
    from cardioviz.cells.compiler.assembly import Buffer
    from cardioviz.cells.compiler.native import compile_function
    from cardioviz.simulation.solvers.ionic_kernel import FIRST_OUTPUT_ROW

    system = cell.build_system(record)
    step, voltage = build_step(system, cell.profile.scales.tolist(), cell.profile.is_stiff.tolist()), system.states[0]
    roots, table = tabulate_voltage_terms([step.voltage_rate, step.step_limit, *step.new_values], voltage, dtype)
    rate, limit, *new_values = roots
    parameters = Buffer(dtype, (DT, TOLERANCE, *map(graph.make_input, cell.parameters)))
    step_buffers = (
        Buffer("float32", (voltage, HELD_RATE, ELAPSED), (None, rate, None, limit)),
        Buffer(dtype, step.memory, (None, None, *new_values)),
        parameters,
        Buffer(dtype, tuple(table.columns), table_row=table.row),
    )
    unused = (None,) * FIRST_OUTPUT_ROW
    exchange = Buffer("float32", (*unused, voltage), (*unused, None, *quantize_voltage(system.outputs[1:], voltage)))
    output_buffers = exchange, Buffer(dtype, step.memory), parameters, Buffer(dtype)
    functions = (compile_function(buffers, dtype, width) for buffers in (step_buffers, output_buffers))
    return CompiledCell(step, table.values, step_buffers, output_buffers, *functions)
