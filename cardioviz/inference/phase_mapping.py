"""Mapping of Aliev-Panfilov waves onto a loaded cell, through the phase of each node in a re-entrant cycle."""

import functools
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import Fields
from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.checks import EXCITATION_THRESHOLD
from cardioviz.movies.state import State
from cardioviz.simulation.initial_conditions import spiral
from cardioviz.simulation.ionic.cable import MAX_BEAT_MS, compute_voltage_level, plan_cable_run
from cardioviz.simulation.ionic.conduction import calibrate_tissue, measure_cable_velocity
from cardioviz.simulation.ionic.resting import select_reference_cell
from cardioviz.simulation.ionic.runs import make_pulses
from cardioviz.simulation.simulate import simulate

SAMPLE_COUNT = 256  # phases in a cycle
PROBES = (70, 130)  # nodes of the cable
UPSTROKE_LEVEL, RECOVERY_LEVEL = 0.4, 0.15  # of the amplitude; upstrokes shrink at fast rates
DIASTOLES_MS, BEATS_PER_STEP = 400 * 0.8 ** np.arange(22), 2
MIN_BEAT_UPSTROKES, POLL_MS = 15, 2.0
CYCLE_MARGIN = 1.15  # a spiral's cycle length over the shortest that a cable follows
TABLE_SIZE, MAX_U, MAX_R = 128, 1.1, 3.0


@dataclass(frozen=True, eq=False)
class ReentrantCycle:
    """One cycle of a cell at the rate of re-entry, in ms and mm, or for Aliev-Panfilov in model units.

    `fields` has each state at `SAMPLE_COUNT` equal steps from the upstroke. `wavelength` is the distance between
    successive fronts, along and across the fibres.
    """

    cycle_length: float
    wavelength: tuple[float, float]
    fields: Fields


def measure_reentrant_cycle(tissue: Tissue, cell: IonicModel) -> ReentrantCycle:
    """Return the cycle of `cell` on `tissue`. A parameter that is a map counts at its healthiest value."""
    tissue, cell = calibrate_tissue(tissue, cell), select_reference_cell(cell, tissue.mask)
    cycle = _measure_cable_cycle(cell)
    factors = tissue.diffusivity_map
    factor = 1.0 if factors is None else float(np.median(factors[factors > 0]))
    # On a grid, the wavelength shares the discretisation error of the velocity.
    unit_velocity = measure_cable_velocity(cell, 0.2 * cell.profile.upstroke_ms**0.5, 1.0)
    along, across = (
        cycle.wavelength[0] * measure_cable_velocity(cell, tissue.spacing, factor * diffusivity) / unit_velocity
        if tissue.is_grid
        else cycle.wavelength[0] * diffusivity**0.5
        for diffusivity in (tissue.d_along, tissue.d_along if tissue.fibres is None else tissue.d_across)
    )
    return replace(cycle, wavelength=(along, across))


@functools.lru_cache(maxsize=8)
def measure_source_cycle(model: AlievPanfilov) -> ReentrantCycle:
    """Return the cycle of the spirals of `model`, with the wavelength at a diffusivity of 1."""
    tissue, interval = Tissue.sheet(96), 0.25
    start = simulate(tissue, model, spiral(tissue), 150, 150, device="cpu")[-1]
    movie = simulate(tissue, model, start, 150, interval, device="cpu")
    u, r = (values[:, 4::8, 4::8].reshape(len(movie), -1).T for values in (movie.u, movie.r))
    beats = [
        (end - begin, index, begin)
        for index, trace in enumerate(u)
        for begin, end in pairwise(_find_upstrokes(trace, EXCITATION_THRESHOLD))
    ]
    if not beats:
        raise InputError(f"{model} sustains no spiral on a sheet, so it has no re-entrant cycle. Use a preset.")
    length, index, begin = sorted(beats)[len(beats) // 2]
    positions = begin + length * np.arange(SAMPLE_COUNT) / SAMPLE_COUNT
    fields = model.name_fields(np.interp(positions, np.arange(len(movie)), values[index]) for values in (u, r))
    # The area that fronts sweep in unit time, over their length, is their speed.
    swept_area = np.diff(movie.u, axis=0).clip(min=0).sum() * tissue.spacing**2 / interval
    slopes = np.hypot(*np.gradient(movie.u[1:], tissue.spacing, axis=(1, 2)))
    speed = swept_area / (slopes[movie.u[1:] > movie.u[:-1]].sum() * tissue.spacing**2)
    return ReentrantCycle(length * interval, (float(speed * length * interval),) * 2, fields)


def compute_cycle_phase(u: np.ndarray, r: np.ndarray, model: AlievPanfilov) -> np.ndarray:
    """Return the fraction of its cycle that each node of `model` has completed since its upstroke, in any shape."""
    rows = (np.clip(u / MAX_U, 0, 1) * (TABLE_SIZE - 1)).round().astype(np.intp)
    columns = (np.sqrt(np.clip(r / MAX_R, 0, 1)) * (TABLE_SIZE - 1)).round().astype(np.intp)
    return _build_phase_table(model)[rows, columns]


def map_to_cell(u: np.ndarray, r: np.ndarray, model: AlievPanfilov, cycle: ReentrantCycle) -> State:
    """Return the states of `cycle` at the phases of `model`'s `u` and `r`: a sheet, a volume or a list of nodes.

    Resample `u` and `r` first, so that the wavelength of `measure_source_cycle` becomes that of `cycle`.
    """
    indices = (compute_cycle_phase(u, r, model) * SAMPLE_COUNT).round().astype(np.intp)
    return State({name: values[indices] for name, values in cycle.fields.items()})


@functools.lru_cache(maxsize=8)
def _build_phase_table(model: AlievPanfilov) -> np.ndarray:
    """Return the phase of the cycle's nearest point, for a grid of u and the root of r, which resolves diastole."""
    u, r = model.get_state_arrays(measure_source_cycle(model).fields)
    tree = scipy.spatial.KDTree(np.stack([u / MAX_U, np.sqrt(r.clip(0) / MAX_R)], 1))
    grid = np.moveaxis(np.indices((TABLE_SIZE, TABLE_SIZE)), 0, -1) / (TABLE_SIZE - 1)
    return (tree.query(grid)[1] / SAMPLE_COUNT).astype(np.float32)


def _find_upstrokes(trace: np.ndarray, level: float) -> np.ndarray:
    """Return the fractional indices at which `trace` rises through `level`."""
    before = np.flatnonzero((trace[:-1] <= level) & (trace[1:] > level))
    return before + (level - trace[before]) / (trace[before + 1] - trace[before])


class _CablePacer:
    """A cable at a diffusivity of 1 mm²/ms, paced at a constant diastolic interval, which suppresses alternans."""

    def __init__(self, cell: IonicModel) -> None:
        self.run = run = plan_cable_run(cell, [0], diffusivity=1.0)
        self.solver, self.pulses = replace(run, stimuli=()).create_solver(), make_pulses(run.tissue, cell, run.stimuli)
        resting_voltage = float(self.solver.get_fields()["voltage"][0, 0])
        self.upstroke_level = compute_voltage_level(cell, UPSTROKE_LEVEL)
        self.recovery_level = resting_voltage + RECOVERY_LEVEL * (compute_voltage_level(cell, 1) - resting_voltage)

    def advance(self, duration: float) -> np.ndarray:
        """Return the voltage (t, node) of the next `duration` ms."""
        frame_count = max(1, round(duration / self.run.interval))
        return self.solver.advance(frame_count, self.run.steps_per_frame)["voltage"][1:, 0]

    def pace_beat(self, diastole_ms: float) -> list[float] | None:
        """Stimulate, and run until `diastole_ms` after recovery. Return the probes' upstroke times, or None."""
        self.solver.add_pulses(self.pulses)
        parts = [self.advance(MIN_BEAT_UPSTROKES * self.run.cell.profile.upstroke_ms)]
        while parts[-1][-1, : PROBES[0]].max() > self.recovery_level:
            if len(parts) * POLL_MS > MAX_BEAT_MS:
                return None
            parts.append(self.advance(POLL_MS))
        voltage = np.concatenate([*parts, self.advance(diastole_ms)])
        upstrokes = [_find_upstrokes(voltage[:, probe], self.upstroke_level) * self.run.interval for probe in PROBES]
        # At a fast rate the previous beat may still be on its way to the far probe.
        far = upstrokes[1][upstrokes[1] > upstrokes[0].min(initial=np.inf)]
        return [float(upstrokes[0][0]), float(far[-1])] if len(far) else None


@functools.lru_cache(maxsize=16)
def _measure_cable_cycle(cell: IonicModel) -> ReentrantCycle:
    """Shorten the diastole until a beat blocks, then record a cycle that is longer by `CYCLE_MARGIN`."""
    pacer, checkpoints = _CablePacer(cell), []
    solver = pacer.solver
    for diastole_ms in DIASTOLES_MS:
        start_time, fields = solver.time, solver.get_fields()
        if not all(pacer.pace_beat(diastole_ms) for _ in range(BEATS_PER_STEP)):
            break
        checkpoints.append(((solver.time - start_time) / BEATS_PER_STEP, diastole_ms, fields))
    target = CYCLE_MARGIN * min((length for length, *_ in checkpoints), default=0)
    for _, diastole_ms, fields in sorted(checkpoints, key=lambda checkpoint: abs(checkpoint[0] - target)):
        solver.set_fields(fields)
        if all(pacer.pace_beat(diastole_ms) for _ in range(BEATS_PER_STEP)):
            start_time, fields = solver.time, solver.get_fields()
            if upstrokes := pacer.pace_beat(diastole_ms):
                break
    else:
        raise InputError(f"{cell} conducts no train of waves, so it cannot sustain re-entry. Reduce its changes.")

    cycle_length, samples = solver.time - start_time, []
    solver.set_fields(fields)
    solver.add_pulses([pulse._replace(time=time) for time in (0, cycle_length) for pulse in pacer.pulses])
    for time in solver.time + upstrokes[0] + cycle_length * np.arange(SAMPLE_COUNT) / SAMPLE_COUNT:
        solver.advance(1, max(1, round((time - solver.time) / solver.method.dt)))
        samples.append([values[0, PROBES[0]] for values in solver.get_fields().values()])
    wavelength = cycle_length * (PROBES[1] - PROBES[0]) * pacer.run.tissue.spacing / (upstrokes[1] - upstrokes[0])
    return ReentrantCycle(cycle_length, (wavelength, wavelength), cell.name_fields(np.transpose(samples)))
