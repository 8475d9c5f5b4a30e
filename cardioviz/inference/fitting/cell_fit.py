"""The fit of a cell's parameters to the durations of paced beats, on a cable that is paced at the same times."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.core.progress import Progress, Reporter
from cardioviz.simulation.ionic.cable import compute_voltage_level, plan_cable_run
from cardioviz.simulation.ionic.solver import DivergenceError

RECOVERIES = (50, 80)  # in percent
RECOVERY_WEIGHTS = np.array([0.3, 1.0])  # APD50 sets the shape, which a simple cell can only approach
PREPACING_COUNT, PROBE = 3, 100
PRIOR_SIGMA, MAX_LOG_FACTOR = 0.7, 2.5  # of the logarithm of each parameter's factor
MIN_RELATIVE_ERROR, BLOCK_RESIDUAL = 0.015, 0.5
STEP, MAX_EVALUATIONS = 0.03, 10


def scale_parameters(cell: IonicModel, names: Sequence[str], log_factors: np.ndarray) -> IonicModel:
    """Return `cell` with each current or constant in `names` multiplied."""
    for name, factor in zip(names, np.exp(log_factors).tolist(), strict=True):
        if name in cell.currents:
            cell = cell.scale_currents(**{name: factor})
        else:
            cell = cell.replace_parameters(**{name: factor * cell.get_parameter(name)})
    return cell


def measure_durations(cell: IonicModel, times: np.ndarray) -> np.ndarray:
    """Return the APDs (beat, recovery) of beats at `times` in ms, after a few at the first interval. Block is NaN."""
    first, last = np.diff(times)[[0, -1]] if len(times) > 1 else (1000.0, 1000.0)
    starts = np.r_[first * np.arange(PREPACING_COUNT), times - times[0] + first * PREPACING_COUNT]
    run = plan_cable_run(cell, starts.tolist(), diffusivity=1.0)
    interval, solver = 5 * run.interval, run.create_solver()
    bounds = np.round(np.r_[starts, starts[-1] + max(first, last)] / interval).astype(int)
    durations = np.full((len(times), len(RECOVERIES)), np.nan)
    try:
        trace = solver.advance(bounds[-1], 5 * run.steps_per_frame)["voltage"][:, 0, PROBE]
    except DivergenceError:
        return durations
    level = compute_voltage_level(cell, 0.4)
    upstrokes = np.flatnonzero((trace[:-1] <= level) & (trace[1:] > level))
    for row, start, stop in zip(durations, bounds[PREPACING_COUNT:], bounds[PREPACING_COUNT + 1 :], strict=False):
        if len(own := upstrokes[(upstrokes >= start) & (upstrokes < stop)]):
            beat = trace[start : np.append(upstrokes[upstrokes > own[0]], len(trace))[0]]
            beat = (beat - beat[: own[0] - start + 1].min()) / (beat.max() - beat[: own[0] - start + 1].min())
            peak = beat.argmax()
            rise = _find_crossing(beat[own[0] - start - 3 : peak + 1], 0.5) + own[0] - start - 3
            row[:] = [(peak + _find_crossing(-beat[peak:], each / 100 - 1) - rise) * interval for each in RECOVERIES]
    return durations


def _find_crossing(values: np.ndarray, level: float) -> float:
    """Return the fractional index at which `values` last rise through `level`, or NaN."""
    before = np.flatnonzero((values[:-1] <= level) & (values[1:] > level))
    return float(before[-1] + (level - values[before[-1]]) / np.diff(values)[before[-1]]) if len(before) else np.nan


@dataclass(frozen=True, eq=False)
class CellFit:
    """The logarithms of the factors on `names` of the `start` cell, their `covariance`, and the relative APD error."""

    start: IonicModel
    names: tuple[str, ...]
    log_factors: np.ndarray
    covariance: np.ndarray
    error: float

    @property
    def cell(self) -> IonicModel:
        return scale_parameters(self.start, self.names, self.log_factors)

    def predict_apd(self, cycle_length: float) -> tuple[float, float]:
        """Return the APD80 at `cycle_length`, averaged over any alternans, and its standard error."""

        def measure(offset: np.ndarray) -> float:
            cell = scale_parameters(self.start, self.names, self.log_factors + offset)
            return float(measure_durations(cell, cycle_length * np.arange(6))[-2:, -1].mean())

        apd = measure(0 * self.log_factors)
        slopes = np.array([measure(-STEP * row) - apd for row in np.eye(len(self.names))]) / STEP
        return apd, float(np.hypot(np.sqrt(slopes @ self.covariance @ slopes), self.error * apd))


def fit_cell(
    start: IonicModel, names: Sequence[str], times: np.ndarray, durations: np.ndarray, progress: Reporter
) -> CellFit:
    """Fit by least squares with a wide prior, which keeps what the beats do not determine near its start."""
    is_known = np.isfinite(durations)
    is_known[: 1 + (len(times) > 4)] &= len(times) < 3  # their history is unknown
    if not is_known[:, -1].any():
        raise InputError("No beat of the movie has a measurable APD80. Record three whole beats or more.")
    weights, call_count = np.broadcast_to(RECOVERY_WEIGHTS, durations.shape)[is_known], 0

    def compute_errors(log_factors: np.ndarray) -> np.ndarray:
        nonlocal call_count
        progress(Progress(min(1, (call_count := call_count + 1) / (MAX_EVALUATIONS * (1 + len(names))))))
        simulated = measure_durations(scale_parameters(start, names, log_factors), times)
        return np.nan_to_num(np.log(simulated / durations), nan=BLOCK_RESIDUAL)[is_known]

    def compute_residuals(log_factors: np.ndarray) -> np.ndarray:
        return np.r_[weights * compute_errors(log_factors), MIN_RELATIVE_ERROR / PRIOR_SIGMA * log_factors]

    # Shifted, because the step of the finite differences is relative.
    shift = 10 * MAX_LOG_FACTOR
    best = scipy.optimize.least_squares(
        lambda point: compute_residuals(point - shift),
        np.full(len(names), shift),
        bounds=(shift - MAX_LOG_FACTOR, shift + MAX_LOG_FACTOR),
        diff_step=STEP / shift,
        x_scale=0.02,
        ftol=0.02,
        max_nfev=MAX_EVALUATIONS,
    )
    errors, jacobian = best.fun[: -len(names)], best.jac[: -len(names)]
    error = float(np.sqrt(np.square(errors[weights == 1]).mean()))
    # Beats at one cycle length repeat one measurement, so they count as few.
    variance = max(error, MIN_RELATIVE_ERROR) ** 2 * max(1, len(times) / 4)
    covariance = np.linalg.inv(jacobian.T @ jacobian / variance + np.eye(len(names)) / PRIOR_SIGMA**2)
    return CellFit(start, tuple(names), best.x - shift, covariance, error)
