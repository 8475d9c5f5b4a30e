"""From a user's arguments to a run of an `IonicSolver`, and from that to a movie."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np
import scipy

from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import Fields
from cardioviz.core.errors import InputError, ResourceError
from cardioviz.core.progress import Reporter
from cardioviz.core.resources import resolve_torch_device
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie, compute_frame_times
from cardioviz.movies.state import State, require_state
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.ionic.accuracy import is_accurate, refine_method, select_method
from cardioviz.simulation.ionic.conduction import calibrate_tissue
from cardioviz.simulation.ionic.resting import measure_threshold_factor, select_reference_cell
from cardioviz.simulation.ionic.solver import BLOCK_WIDTH, STABLE_SHARE, DivergenceError, IonicSolver, Method, Pulse
from cardioviz.simulation.solvers.layout_cache import get_layout

CAPTURE_MARGIN = 2.0
DEFAULT_PULSE, MAX_CHARGING_TIME = 2.0, 4.0  # in upstrokes; a longer pulse lowers the threshold no further
MAX_STEPS = 10**11


@dataclass(frozen=True)
class IonicRun:
    """Validated arguments. `tissue` has its diffusivities, and `method.dt` divides `interval`."""

    tissue: Tissue
    cell: IonicModel
    state: State | None
    interval: float
    method: Method
    stimuli: tuple[Stimulus, ...] = ()
    record: tuple[str, ...] = ("voltage",)

    @property
    def steps_per_frame(self) -> int:
        return round(self.interval / self.method.dt)

    def create_solver(self, device: str = "cpu") -> IonicSolver:
        """The device "auto" is the CPU."""
        if device == "mps" or (device == "cuda" and not (self.tissue.is_grid and find_spec("numba_cuda"))):
            raise ResourceError(
                f"{self.cell.name} runs on the CPU, or on a grid with device='cuda' and the cuda extra."
            )
        if device == "cuda":
            resolve_torch_device(device)
        fields = self.state.fields if self.state else self.cell.get_resting_fields()
        solver = IonicSolver(self.tissue, self.cell, fields, self.method, self.record, device)
        solver.add_pulses(make_pulses(self.tissue, self.cell, self.stimuli))
        return solver

    def make_movie(self, time: np.ndarray, fields: Fields, final_fields: Fields | None) -> Movie:
        trust = self.state.trust if self.state else None
        final_state = State(final_fields, trust=trust) if final_fields else None
        parts = time, fields, self.tissue, self.cell, self.method.dt, self.stimuli
        return Movie(*parts, time_unit="ms", trust=trust, final_state=final_state)


def plan_run(
    tissue: Tissue,
    cell: IonicModel,
    state: State | None,
    interval: float,
    dt: float | None = None,
    stimuli: tuple[Stimulus, ...] = (),
    record: str | Iterable[str] = (),
    is_population: bool = False,
) -> IonicRun:
    """With `is_population`, the tissue's nodes are separate cells."""
    tissue = tissue if is_population else calibrate_tissue(tissue, cell)
    names = tuple(
        dict.fromkeys([*cell.equations.default_fields, *([record] if isinstance(record, str) else record or ())])
    )
    if state is not None:
        if isinstance(state, State) and state.voltage.size == 1:  # a paced cell starts every node
            state = State(
                state.map_fields(lambda own: np.broadcast_to(own.ravel()[0], tissue.shape)), trust=state.trust
            )
        require_state(state, tissue, cell)
    method = select_method(cell.original)
    stable_dt = STABLE_SHARE / max(get_layout(tissue, BLOCK_WIDTH).max_weight_sum, 1e-9)
    if dt and (dt > stable_dt or (dt > method.dt and not is_accurate(cell.original, method._replace(dt=dt), slack=3))):
        fault = "unstable at this spacing" if dt > stable_dt else f"too long for {cell.name}"
        raise InputError(f"dt={dt:g} ms is {fault}. Omit dt, or use at most {0.995 * min(stable_dt, method.dt):.3g}.")
    if dt and dt < method.dt:  # so that a convergence study refines the cells too
        method = method._replace(tolerance=method.tolerance * dt / method.dt)
    dt = interval / math.ceil(interval / (dt or min(method.dt, stable_dt)) - 1e-9)
    return IonicRun(tissue, cell, state, interval, method._replace(dt=dt), stimuli, names)


def solve_run(run: IonicRun, duration: float, device: str, progress: Reporter) -> Movie:
    """A run that diverges is repeated once with a finer method, and then refused."""
    time = compute_frame_times(duration, run.interval, run.tissue, field_count=len(run.record))
    if duration / run.method.dt > MAX_STEPS:
        raise InputError(f"This run would take {duration / run.method.dt:.2g} steps, and the limit is {MAX_STEPS:.0e}.")

    def solve(run: IonicRun) -> Movie:
        solver = run.create_solver(device)
        return run.make_movie(time, solver.advance(len(time) - 1, run.steps_per_frame, progress), solver.get_fields())

    try:
        return solve(run)
    except DivergenceError:
        try:
            return solve(replace(run, method=refine_method(run.method)))
        except DivergenceError as error:
            raise DivergenceError(
                f"{error} Check the stimulus current, the start and the changed parameters."
            ) from None


def make_pulses(tissue: Tissue, cell: IonicModel, stimuli: Sequence[Stimulus]) -> list[Pulse]:
    """Return `stimuli` with the defaults filled in."""
    currents: dict[tuple[int, float], float] = {}
    pulses = []
    for stimulus in stimuli:
        duration = stimulus.duration or DEFAULT_PULSE * cell.profile.upstroke_ms
        if (key := (id(stimulus.mask), duration)) not in currents:
            stimulus.require_contact([tissue])
            currents[key] = _estimate_capture_current(tissue, cell, stimulus.mask, duration)
        current = currents[key] if stimulus.current is None else stimulus.current
        pulses.append(Pulse(stimulus.mask, stimulus.time, duration, current))
    return pulses


def _estimate_capture_current(tissue: Tissue, cell: IonicModel, electrode: np.ndarray, duration: float) -> float:
    """Twice a cell's threshold, divided by the share of the charge that diffusion leaves under the electrode."""
    charging_ms = min(duration, MAX_CHARGING_TIME * cell.profile.upstroke_ms)
    factor = measure_threshold_factor(select_reference_cell(cell, electrode & tissue.mask))
    current = CAPTURE_MARGIN * factor * cell.profile.threshold / charging_ms
    if not (tissue.has_diffusivity and tissue.is_grid):
        return current
    dimensions = max(1, sum(length > 1 for length in tissue.shape))
    across = tissue.d_along if tissue.fibres is None else tissue.d_across
    diffusivity = (tissue.d_along * across ** (dimensions - 1)) ** (1 / dimensions)
    sigma = (diffusivity * (charging_ms + cell.profile.upstroke_ms)) ** 0.5 / tissue.spacing
    (box,) = scipy.ndimage.find_objects((electrode & tissue.mask).view(np.uint8))
    box = tuple(slice(max(0, side.start - int(4 * sigma)), side.stop + int(4 * sigma) + 1) for side in box)
    inside = tissue.mask[box]
    charge, total = (
        scipy.ndimage.gaussian_filter(part.astype(np.float32), sigma)[inside]
        for part in (electrode[box] & inside, inside)
    )
    return current / float((charge / total).max())
