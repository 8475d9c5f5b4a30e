"""A simulation that is fitted to a paced recording, and checked against it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import scipy

from cardioviz import analysis
from cardioviz.analysis.beat_times import get_beats
from cardioviz.analysis.maps import Map
from cardioviz.analysis.waves import Source, Waves
from cardioviz.cells.ionic import IonicModel, load_cell_model
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress, scale_progress
from cardioviz.core.trust import Trust, attach_trust, inherit_rejection
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.fitting.cell_fit import CellFit, fit_cell, measure_durations, scale_parameters
from cardioviz.inference.fitting.tissue_fit import SolverGrid, smooth_map, smooth_velocity
from cardioviz.inference.inpainting.intervals import Z
from cardioviz.movies.camera import CameraMovie
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.simulate import simulate

if TYPE_CHECKING:
    import pandas as pd

CycleLength = Annotated[float, Parameter("Cycle length", "Time between beats, in ms.", low=20, high=5000, step=50)]
DEFAULT_CELL, DEFAULT_PARAMETERS, DEFAULT_APD_MS = "mitchell-schaeffer", ("tau_close", "tau_open", "tau_out"), 280.0
FAST_TAU_IN_MS = 0.1
MAX_BEAT_COUNT, VELOCITY_ITERATIONS = 40, 3
MAX_ERRORS = {"apd_error": 0.1, "velocity_error": 0.1, "activation_error": 0.15}


@dataclass(frozen=True, eq=False, repr=False)
class SimulationFit:
    """A cell and a `tissue` that repeat a `recording` from `state` under `stimuli`, timed from its first frame.

    `velocity` is the simulated map at the recorded rate, on the camera's grid, and `velocity_spread` its error.
    """

    cell_fit: CellFit
    tissue: Tissue
    state: State
    stimuli: tuple[Stimulus, ...]
    recording: Waves
    velocity: Map
    velocity_spread: Map
    trust: Trust

    def __repr__(self) -> str:
        return f"SimulationFit({self.cell}, {self.tissue})\n{self.trust}"

    @property
    def cell(self) -> IonicModel:
        return self.cell_fit.cell

    @property
    def parameters(self) -> "pd.DataFrame":
        """Each fitted constant, or the factor on each current, with a 90% interval."""
        import pandas as pd

        fit = self.cell_fit
        starts = [1.0 if name in fit.start.currents else fit.start.get_parameter(name) for name in fit.names]
        values, factors = starts * np.exp(fit.log_factors), np.exp(Z * np.sqrt(np.diag(fit.covariance)))
        columns = {"parameter": fit.names, "value": values, "lower": values / factors, "upper": values * factors}
        return attach_trust(pd.DataFrame(columns), self.trust)

    @validate_arguments
    def predict_apd(self, cycle_length: CycleLength) -> tuple[float, float, float]:
        """Return the APD80 in ms at `cycle_length`, and the ends of its 90% interval. They are NaN if a beat blocks."""
        apd, spread = self.cell_fit.predict_apd(cycle_length)
        return apd, apd - Z * spread, apd + Z * spread

    def simulate(self, progress: Reporter = ignore_progress) -> Movie:
        """Return the solver's run over the frames of the recording."""
        duration, interval = float(np.ptp(self.recording.time)), self.recording.interval
        start = replace(self.state, trust=self.trust)
        return simulate(self.tissue, self.cell, start, duration, interval, stimuli=self.stimuli, progress=progress)

    def get_recorded_frame(self, time: float) -> np.ndarray | None:
        """Return the recording `time` ms after its start, in mV on the solver's grid, or None after its end."""
        index, voltage = round(time / self.recording.interval), self.cell.variables[0]
        if index >= len(self.recording):
            return None
        frame = np.where(self.recording.mask, self.recording.voltage[index], 0)
        refinement = self.tissue.shape[0] // len(frame)
        return (
            np.float32(voltage.rest + (voltage.peak - voltage.rest) * frame).repeat(refinement, 0).repeat(refinement, 1)
        )


@inherit_rejection
def fit_simulation(
    movie: Source,
    cell: IonicModel | None = None,
    parameters: Sequence[str] | None = None,
    *,
    progress: Reporter = ignore_progress,
) -> SimulationFit:
    """Fit a cell to the APD and restitution of a paced voltage recording, and a velocity map to its activation.

    The fit is accepted if a simulation of the recording repeats its APD and velocity within 10%, and its activation.

    Parameters
    ----------
    movie : CameraMovie, Movie, Waves or Restored
        Paced beats on a sheet, with the frame interval and the pixel size. Several cycle lengths determine restitution.
    cell : IonicModel, optional
        The cell to start from. By default, Mitchell-Schaeffer.
    parameters : sequence of str, optional
        The currents or constants of `cell` to fit. By default, IKr and ICaL, or three time constants.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    SimulationFit
        The cell, tissue, state and stimuli for `simulate` or `CellLab`, with their uncertainty and `trust`.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((8, 8), 0.4).assign_velocity(30), cv.load_cell_model("mitchell-schaeffer")
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 1, time) for time in (20, 420, 820)]
    >>> cv.fit_simulation(cv.simulate(tissue, cell, None, 1200, 2, stimuli=stimuli)).trust.accepted
    True
    """
    waves = _read_paced_sheet(movie)
    beats = analysis.detect_beats(waves).query("coverage > 0.5")[:MAX_BEAT_COUNT]
    if len(beats) < 2:
        raise InputError(f"movie has {len(beats)} whole beats, and a fit needs two or more.")
    times, durations = beats["time_ms"].to_numpy(), beats[["apd50_ms", "apd80_ms"]].to_numpy(float)
    cell_fit = fit_cell(
        *_select_start(cell, parameters, times, durations), times, durations, scale_progress(progress, 0, 2)
    )

    activation, measured = analysis.activation_time(waves).values, analysis.velocity(waves)
    if np.isfinite(measured.values).sum() < 0.1 * waves.mask.sum():
        raise InputError("The conduction velocity cannot be measured in movie. It needs a higher frame rate or field.")
    target, cell = smooth_velocity(measured.values), cell_fit.cell
    holes = scipy.ndimage.label(~waves.mask)[0]
    mask = waves.mask | (np.bincount(holes.ravel())[holes] <= 4)  # a few faulty pixels are no scar
    grid = SolverGrid.from_velocity(mask, float(waves.grid.pixel_mm or 0), target, cell)
    electrodes, cycle_length = grid.find_electrodes(activation), float(np.median(np.diff(times)))

    def pace_tissue(tissue: Tissue, state: State | None, interval: float) -> Movie:
        return simulate(tissue, cell, state, cycle_length, interval, stimuli=[own.shift_time(4) for own in electrodes])

    # Rate, curvature and the grid all slow a wave, so the map is corrected against a simulated beat.
    setting, state = target, None
    for index in range(VELOCITY_ITERATIONS + 1):
        scale_progress(progress, VELOCITY_ITERATIONS + 1 + index, 2 * VELOCITY_ITERATIONS + 2)(Progress(0.0))
        tissue = grid.build_tissue(setting)
        state = state or pace_tissue(tissue, None, cycle_length)[-1]
        beat = pace_tissue(tissue, state, cycle_length / round(cycle_length / min(1, waves.interval)))
        frames, state = _view_beat(beat, grid), beat[-1]
        simulated = analysis.velocity(frames).values
        if np.isfinite(simulated).any() and index < VELOCITY_ITERATIONS:
            setting = (setting * (target / smooth_velocity(simulated))).clip(target / 1.6, target * 2.5)

    simulated_activation = analysis.activation_time(frames).values
    latency = np.nan_to_num(np.nanmedian(simulated_activation) - 4)
    starts = times - waves.time[0] - latency
    state, stimuli = _prepace_tissue(tissue, cell, electrodes, starts)
    offsets, simulated_apd = simulated_activation - activation, np.nanmedian(analysis.apd(frames, recovery=80).values)
    is_typical = np.r_[False, abs(np.diff(times) / cycle_length - 1) < 0.05]
    apd_error = (
        abs(simulated_apd / np.nanmean(durations[is_typical, 1]) - 1)
        if np.ptp(np.diff(times)) < 0.05 * cycle_length
        else 0
    )
    scores = {
        "apd_error": float(np.max([cell_fit.error, apd_error])),
        "velocity_error": float(abs(np.nanmedian(simulated / measured.values) - 1)),
        "activation_error": float(np.nanstd(offsets) / np.ptp(np.nanquantile(activation, [0.02, 0.98]))),
    }
    trust = _assess_fit(scores, times)
    velocity = np.where(waves.mask, smooth_velocity(simulated) if np.isfinite(simulated).any() else np.nan, np.nan)
    spread = np.sqrt(smooth_map(np.square(measured.values - target)) / 4 + np.square(velocity - target))
    maps = (
        Map("velocity", velocity, "cm/s", waves.grid, trust=trust),
        Map("velocity error", spread, "cm/s", waves.grid, trust=trust),
    )
    return SimulationFit(cell_fit, tissue, state, stimuli, waves, *maps, trust)


def _read_paced_sheet(movie: Source) -> Waves:
    waves = analysis.read(movie)
    if waves.mask.ndim != 2 or min(waves.mask.shape) < 16:
        raise InputError(f"movie must be a sheet (t, y, x) of 16 pixels a side or more, not of {waves.mask.shape}.")
    if waves.time_unit != "ms" or not waves.grid.pixel_mm:
        raise InputError("A fit needs the movie's scales. Give interval_ms= and pixel_mm= when you read it.")
    if not get_beats(waves).fronts.is_paced:
        raise InputError("movie shows re-entry, but a fit needs paced beats. Fit a paced recording of the same heart.")
    return waves


def _select_start(
    cell: IonicModel | None, names: Sequence[str] | None, times: np.ndarray, durations: np.ndarray
) -> tuple[IonicModel, Sequence[str]]:
    """The default cell starts at about the measured APD, so that it follows the measured rate."""
    if cell is None:
        scale = np.log(np.nan_to_num(np.nanmax([*durations.ravel(), 0]) / DEFAULT_APD_MS).clip(0.05, 4))
        cell = scale_parameters(load_cell_model(DEFAULT_CELL), DEFAULT_PARAMETERS, np.array([1, 1, 0.3]) * scale - 0.4)
        # Its own upstroke is so slow that a front would be as wide as a small heart's field of view.
        return cell.replace_parameters(tau_in=FAST_TAU_IN_MS), names or DEFAULT_PARAMETERS
    if not (isinstance(cell, IonicModel) and cell.is_uniform):
        raise InputError("cell must come from load_cell_model, and have no maps.")
    defaults = (
        DEFAULT_PARAMETERS if cell.name == DEFAULT_CELL else [own for own in ("IKr", "ICaL") if own in cell.currents]
    )
    if not (names := [names] if isinstance(names, str) else names or defaults):
        raise InputError(f"Give parameters= to fit in {cell.name}, such as two of {', '.join(cell.currents)}.")
    if np.isnan(measure_durations(cell, times[:3])).all():
        raise InputError(f"{cell.name} cannot follow the movie's rate. Shorten its APD first, or omit cell.")
    return cell, names


def _view_beat(beat: Movie, grid: SolverGrid) -> Waves:
    """Return a simulated beat on the camera's grid, scaled as a recording is."""
    voltage = grid.to_pixels(beat.voltage)
    voltage = (voltage - voltage.min(0)) / np.ptp(voltage, axis=0).clip(20)
    return analysis.read(CameraMovie(voltage, beat.interval, grid.pixel_mm), grid.mask, upstroke="up", motion="keep")


def _prepace_tissue(
    tissue: Tissue, cell: IonicModel, electrodes: list[Stimulus], starts: np.ndarray
) -> tuple[State, tuple[Stimulus, ...]]:
    """Return the state at time 0, after beats that lead up to `starts`, and the later stimuli."""
    interval = starts[1] - starts[0]
    earlier = starts[0] - interval * np.arange(2 + np.ceil(starts[0] / interval), 0, -1)
    times: list[Any] = [(own, start + own.time) for start in (*earlier[earlier < 0], *starts) for own in electrodes]
    lead = -min(time for _, time in times)
    before = [replace(own, time=time + lead) for own, time in times if time < 0]
    state = simulate(tissue, cell, None, lead, lead, stimuli=before)[-1]
    return state, tuple(replace(own, time=time) for own, time in times if time >= 0)


def _assess_fit(scores: dict[str, float], times: np.ndarray) -> Trust:
    is_accepted = all(scores[name] <= limit for name, limit in MAX_ERRORS.items())
    reason = (
        f"The simulation {'repeats' if is_accepted else 'does not repeat'} the recording: APD differs by "
        f"{scores['apd_error']:.0%}, velocity by {scores['velocity_error']:.0%}, and activation by "
        f"{scores['activation_error']:.0%} of its range."
    )
    shortest, longest = np.diff(times).min(), np.diff(times).max()
    if not is_accepted:
        reason += " Try another cell or other parameters, or mask what is not one paced region."
    elif longest < 1.15 * shortest:
        reason += " The beats have one cycle length, so restitution is assumed, not measured."
    else:
        reason += f" Restitution rests on cycle lengths from {shortest:.0f} to {longest:.0f} ms."
    return Trust(is_accepted, reason, scores)
