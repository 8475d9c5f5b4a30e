"""The resting state and the threshold of a cell whose parameters were changed, as by a drug or by hyperkalaemia."""

import functools

import numpy as np
import scipy

from cardioviz.cells.ionic import IonicModel, compute_resting_fields
from cardioviz.cells.model import Fields
from cardioviz.cells.reference import MAX_INITIAL_OFFSET_MV, MIN_AMPLITUDE_MV
from cardioviz.simulation.ionic.accuracy import make_cell_population, select_method
from cardioviz.simulation.ionic.solver import DivergenceError, IonicSolver, Pulse

RELAXATION_FRAMES, FRAME_MS, QUIESCENT_RANGE_MV = 100, 20.0, 2.0
MAX_SHIFT_MV = 1.5  # of the resting potential, below which a changed cell starts from the initial values too
MAX_SAMPLE_COUNT = 512  # of a map's distinct cells; the others take the state of the most similar one
THRESHOLD_FACTORS = 1.15 ** np.arange(1, 17)


@compute_resting_fields.register
@functools.lru_cache(maxsize=8)
def relax_cell(cell: IonicModel) -> Fields:
    """Return the initial values, but the unstimulated cell's state where it comes to rest at another voltage."""
    initial = cell.get_initial_fields()
    is_changed = bool(cell.constants or cell.factors)
    if not is_changed and abs(initial["voltage"] - cell.profile.rest[0]) < MAX_INITIAL_OFFSET_MV:
        return initial
    population, indices = _sample_maps(cell)
    tissue, method = (
        make_cell_population(max(map(np.size, population.parameters.values()), default=1)),
        select_method(cell.original),
    )
    try:
        solver = IonicSolver(tissue, population, population.get_initial_fields(), method)
        voltage = solver.advance(RELAXATION_FRAMES, round(FRAME_MS / method.dt))["voltage"][RELAXATION_FRAMES // 2 :, 0]
        relaxed = {name: values[0, indices] for name, values in solver.get_fields().items()}
    except DivergenceError:  # the run itself reports this
        return initial
    is_quiescent = (np.ptp(voltage, axis=0) < QUIESCENT_RANGE_MV)[indices]
    has_moved = is_quiescent & (abs(relaxed["voltage"] - initial["voltage"]) > MAX_SHIFT_MV)
    return {name: np.where(has_moved, relaxed[name], initial[name]) for name in initial} if has_moved.any() else initial


@functools.lru_cache(maxsize=256)
def measure_threshold_factor(cell: IonicModel) -> float:
    """Return how many times the original's threshold a uniform cell needs: 1 if it needs no more, or never fires."""
    if not (cell.constants or cell.factors):
        return 1.0
    tissue, method, profile = make_cell_population(len(THRESHOLD_FACTORS)), select_method(cell.original), cell.profile
    solver, lanes = IonicSolver(tissue, cell, relax_cell(cell), method), np.eye(len(THRESHOLD_FACTORS), dtype=bool)
    solver.add_pulses(
        [Pulse(lane, 0, 1, own * profile.threshold) for lane, own in zip(lanes, THRESHOLD_FACTORS, strict=True)]
    )
    try:
        voltage = solver.advance(30, round(1 / method.dt))["voltage"][:, 0]
    except DivergenceError:
        return 1.0
    first = int(np.argmax(voltage[3:].max(0) > max(voltage[0, 0] + MIN_AMPLITUDE_MV, -15)))
    return float(THRESHOLD_FACTORS[first]) if first else 1.0


def select_reference_cell(cell: IonicModel, mask: np.ndarray) -> IonicModel:
    """Return `cell` with each map replaced by its value within `mask` that is closest to the unchanged cell's."""
    changes = {}
    for name, values in cell.parameters.items():
        if np.ndim(values):
            unchanged = cell.original.get_parameter(name) if name in cell.constants else 1.0
            changes[name] = float(values[mask][abs(values[mask] - unchanged).argmin()])
    return cell.replace_parameters(**changes) if changes else cell


def _sample_maps(cell: IonicModel) -> tuple[IonicModel, np.ndarray]:
    """Return a population that covers the cell's maps, and each node's index in it."""
    maps = {name: values for name, values in cell.parameters.items() if np.ndim(values)}
    if not maps:
        return cell, np.array(0)
    rows = np.stack(np.broadcast_arrays(*maps.values()), -1)
    samples = np.unique(rows.reshape(-1, len(maps)), axis=0)
    samples = samples[np.unique(np.linspace(0, len(samples) - 1, MAX_SAMPLE_COUNT).round().astype(int))]
    scale = np.ptp(samples, axis=0) + 1e-30
    indices = scipy.spatial.KDTree(samples / scale).query(rows / scale)[1]
    return cell.replace_parameters(**dict(zip(maps, samples.T[:, None], strict=True))), indices
