"""Forecasting with the network: task 5 of Baranwal, Lebert and Christoph (2023)."""

import numpy as np

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Device, Duration, Seed, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.core.resources import resolve_torch_device
from cardioviz.core.trust import Origin, Trust, inherit_rejection
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.forecaster import Forecaster, ForecastState, Method
from cardioviz.movies.checks import DIVERGENCE_ERROR, Residual, compute_rmse
from cardioviz.movies.movie import GeneratedMovie, Movie, compute_frame_times
from cardioviz.movies.state import State
from cardioviz.networks.catalogue import FRAMES, WeightsPath, find_weights
from cardioviz.networks.limits import Interval, Precision, require_known_state, require_trained
from cardioviz.simulation.simulate import simulate


@inherit_rejection
@validate_arguments
def forecast(
    tissue: Tissue,
    model: AlievPanfilov,
    state: State | Movie,
    duration: Duration = 300.0,
    interval: Interval = 3,
    seed: Seed = 0,
    *,
    method: Method = "sample",
    weights: WeightsPath = None,
    device: Device = "auto",
    precision: Precision = "auto",
    progress: Reporter = ignore_progress,
) -> GeneratedMovie:
    """Evolve a state, or the end of a movie, with the diffusion model instead of the solver.

    The network reads a movie's last five frames that are `interval` apart, or else only the last frame. Frames are
    accepted up to the time ``trust.scores["horizon"]``, at which a pass fails or the waves diverge from the solver's.
    So a frame or a slice of the result may be accepted where the whole is not.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    model : AlievPanfilov
        The cell's parameters.
    state : State or Movie
        The initial condition, or frames that end with it.
    duration : float
        Time to run for, in model units of 12.9 ms.
    interval : {1, 2, 3}
        Time between frames, in model units.
    seed : int
        The same seed gives the same result.
    method : {'sample', 'mean'}
        sample is the diffusion model; mean is its one-pass average, the paper's U-Net baseline.
    weights : str or Path, optional
        A file from `cardioviz-train`, in place of the shipped weights.
    device : {'auto', 'cpu', 'cuda', 'mps'}
        Where to compute: cuda is an NVIDIA GPU, mps is Apple's, auto takes the fastest.
    precision : {'auto', 'float32', 'bfloat16'}
        The network's numbers. auto takes bfloat16 where the processor has it.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    GeneratedMovie
        The frames, with their `trust`.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> len(cv.forecast(tissue, model, cv.spiral(tissue), duration=15))
    6
    """
    network_weights = find_weights("sheet", weights)
    require_trained(tissue, model, network_weights)
    current = _build_initial_state(tissue, model, state, interval)
    time = compute_frame_times(duration, interval, tissue)
    torch_device = resolve_torch_device(device)
    forecaster = Forecaster(tissue, model, interval, seed, method, torch_device, precision, network_weights)

    u, r = np.empty((2, len(time), *tissue.shape), np.float32)
    u[0], r[0] = current.past[-1]
    solver_state, drift = State({"u": u[0], "r": r[0]}), [0.0]
    residuals, redraws, solver_time = {}, 0, 0.0
    while (frame_count := len(drift)) < len(time):
        step = forecaster.advance(current, len(time) - frame_count)
        current, count = step.next_state, len(step.frames)
        u[frame_count : frame_count + count], r[frame_count : frame_count + count] = step.frames.swapaxes(0, 1)
        reference = simulate(tissue, model, solver_state, count * interval, interval, device="cpu")
        solver_state = reference[-1]
        drift.extend(compute_rmse(step.frames[:, 0], reference.u[1:], tissue.mask))
        redraws += step.redraws
        if step.residual:
            residuals[float(time[frame_count - 1])] = step.residual
        else:
            solver_time += count * interval
        progress(Progress((len(drift) - 1) / (len(time) - 1), step.frames[-1]))
    trust = _assess_forecast(time, np.array(drift), residuals, redraws, solver_time)
    origin = Origin("forecast", network_weights.checksum, {"method": method, "precision": precision})
    return GeneratedMovie(time, {"u": u, "r": r}, tissue, model, trust=trust, seed=seed, origin=origin)


def _build_initial_state(tissue: Tissue, model: AlievPanfilov, start: State | Movie, interval: float) -> ForecastState:
    if not isinstance(start, Movie):
        states, origin = [start], model
    else:
        if not len(start):
            raise InputError("The movie has no frames to continue from.")
        required_times = start.time[-1] - interval * np.arange(FRAMES)[::-1]
        indices = np.flatnonzero(np.isclose(start.time[:, None], required_times, rtol=0, atol=1e-6).any(1)).tolist()
        same_medium = start.model == model and np.array_equal(start.tissue.mask, tissue.mask)
        states, origin = [start[i] for i in (indices if len(indices) == FRAMES and same_medium else [-1])], start.model
    for state in states:
        require_known_state(state, tissue)
    return ForecastState.from_frames(np.stack([state.stack_fields() for state in states]) * tissue.mask, model, origin)


def _assess_forecast(
    time: np.ndarray, drift: np.ndarray, residuals: dict[float, Residual], redraws: int, solver_time: float
) -> Trust:
    """Return the verdict. `residuals` are keyed by start time; `drift` is the RMSE from one solver run."""
    failed = [start for start, residual in residuals.items() if not residual.passed]
    worst = max(residuals.values(), key=lambda residual: residual.error, default=Residual())
    diverged = np.flatnonzero(drift > DIVERGENCE_ERROR)
    horizon = float(time[diverged[0] - 1] if len(diverged) else time[-1])
    if failed:
        reason = (
            f"{len(failed)} of {len(residuals)} passes do not follow the solver, the first after t = {failed[0]:g} "
            f"({residuals[failed[0]]}). Use the frames up to then, or the solver."
        )
    elif len(diverged):
        reason = (
            f"Every pass follows the solver ({worst}), but small differences grow. After t = {horizon:g} these are no "
            "longer the waves that the solver gives. Use the frames up to then."
        )
    else:
        reason = f"Every pass follows the solver ({worst}), and the waves match its run to the end."
    if solver_time:
        reason += f" The solver made the first {solver_time:g} units: the network cannot follow such a start."
    scores = {
        "error": worst.error,
        "patch_error": max((residual.patch_error for residual in residuals.values()), default=0.0),
        "final_error": float(drift[-1]),
        "horizon": min([horizon, *failed]),
        "failed_passes": len(failed),
        "redraws": redraws,
        "solver_time": solver_time,
    }
    return Trust(not failed and not len(diverged), reason, scores)
