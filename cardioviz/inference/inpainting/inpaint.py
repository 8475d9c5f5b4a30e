"""Inpainting, by the sheet network as in task 2 of Baranwal, Lebert and Christoph (2023), or by the recording one."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.preprocessing.signals import detect_motion, sample_traces
from cardioviz.analysis.rotors import rotor_count
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.entropy import compute_entropy
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Device, Seed, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress, make_monotonic
from cardioviz.core.trust import Origin, inherit_rejection
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.inpainting import checks, inputs
from cardioviz.inference.inpainting.inputs import Draws, FrameInterval, Frames
from cardioviz.inference.inpainting.intervals import Calibration, Z, compute_bounds
from cardioviz.inference.inpainting.masked_movie import MaskedMovie
from cardioviz.inference.inpainting.recordings.gaps import inpaint_recording
from cardioviz.inference.inpainting.recordings.restorer import MIN_FRAMES, Restorer, as_movie
from cardioviz.inference.inpainting.results import Filled, Scale
from cardioviz.movies.movie import Movie
from cardioviz.networks.catalogue import WeightsPath, find_weights, is_recording_network
from cardioviz.networks.limits import BYTES_PER_PIXEL, Precision, require_trained

if TYPE_CHECKING:
    from cardioviz.inference.inpainting.networks import SheetInpainter

MIN_CONSTANT_SHARE = 0.9  # of the measured pixels, which the sheet network needs in every frame
NOISE_WIDENING = 1.5
PACED_SPREAD = 0.06  # added without re-entry, where the unknown diastolic interval sets the plateau


@inherit_rejection
@validate_arguments
def inpaint(
    frames: Frames,
    hidden: ArrayLike | None,
    interval: FrameInterval = None,
    tissue: Tissue | None = None,
    model: AlievPanfilov | None = None,
    draws: Draws = 8,
    seed: Seed = 0,
    *,
    weights: WeightsPath = None,
    device: Device = "auto",
    precision: Precision = "auto",
    progress: Reporter = ignore_progress,
) -> Filled:
    """Inpaint the samples that are `hidden` or NaN in `frames` (t, y, x). Measured samples are unchanged.

    Aliev-Panfilov waves at an interval of 1, 2 or 3 are filled by the sheet network, with several draws. Any other
    movie gets the blend of the recording network and interpolation that best recovers its own held-out samples.
    `progress` receives each finished draw as a preview.

    Parameters
    ----------
    frames : Movie, CameraMovie or array_like
        The frames (t, y, x).
    hidden : array_like of bool or None
        True on the pixels (y, x) or samples (t, y, x) to fill in.
    interval : float, optional
        Time between frames in model units, if `frames` does not state it.
    tissue : Tissue, optional
        Which pixels are tissue. By default, that of a `Movie`, or all.
    model : AlievPanfilov, optional
        The cell's parameters. By default, those of a `Movie`, or fitted.
    draws : int
        More draws improve the sheet network's mean and spread.
    seed : int
        The same seed gives the same result.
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
    Filled
        The mean, the draws, 90% intervals and `trust`, in the units of `frames`.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.inpaint(movie[:5], cv.centred_square(tissue.shape), draws=1).mean.shape
    (5, 32, 32)
    """
    has_recording_weights = weights is not None and is_recording_network(weights)
    sheet_weights = find_weights("sheet", None if has_recording_weights else weights)
    if isinstance(frames, Movie) and frames.model:
        tissue, model = tissue or frames.tissue, model or (frames.model if frames.time_unit == "model" else None)
    if model is not None and not has_recording_weights:
        require_trained(tissue or Tissue.sheet(16), model, sheet_weights)
    shape = getattr(frames.voltage if isinstance(frames, Movie) else frames, "shape", ())
    inputs.require_inpainting_memory(shape, draws, BYTES_PER_PIXEL)
    movie, progress = inputs.read_masked_movie(frames, hidden, interval, tissue, model), make_monotonic(progress)
    is_short = len(movie) < MIN_FRAMES
    if is_short and len(movie) > 1 and (movie.interval or np.inf) > 3:
        raise InputError(f"There are too few frames: {len(movie)}. Give {MIN_FRAMES}, or an interval of at most 3.")

    is_foreign = has_recording_weights or (isinstance(frames, Movie) and frames.model and not model)
    if not is_foreign and (clip := _as_sheet_clip(movie)):
        from cardioviz.inference.inpainting.networks import SheetInpainter

        network, calibration = (
            SheetInpainter(sheet_weights, device, precision),
            Calibration.load("sheet", sheet_weights),
        )
        window, limit = clip.first_window, clip.tolerance * calibration.limits["misfit"]
        misfits = [
            window.compute_misfit(own, sigma) for own in [network.predict_mean(window)[:, 0]] for sigma in (0, 1.5)
        ]
        if misfits[0] <= limit or model or (misfits[1] <= limit and is_short):
            origin = Origin("inpaint", sheet_weights.checksum, {"precision": precision})
            noise = misfits[0] * (misfits[0] > limit)
            result = _inpaint_sheet(movie, clip, tissue, network, calibration, noise, draws, seed, origin, progress)
            if is_short or model or result.trust.scores["residual"] <= calibration.limits["residual"]:
                return result
    restorer = Restorer("inpaint", weights if has_recording_weights else None, device, precision, progress)
    return inpaint_recording(as_movie(frames), movie, restorer, seed)


def _as_sheet_clip(movie: MaskedMovie) -> MaskedMovie | None:
    """Return `movie` as the sheet network's input, or None if its interval, range or gaps rule that out."""
    interval, observed = movie.interval if len(movie) > 1 else 3, movie.observed
    ever_measured = (movie.get_measured_values()[0] & movie.tissue.mask).any(0)
    if interval not in (1, 2, 3) or observed.sum() < MIN_CONSTANT_SHARE * ever_measured.sum():
        return None
    traces = sample_traces(movie.voltage, observed)
    if not (inputs.is_normalized(traces) and detect_motion(traces)):
        return None
    u = np.where(observed, movie.voltage, 0).astype(np.float32)
    return MaskedMovie(u, observed, movie.tissue, int(interval), movie.model)


def _inpaint_sheet(
    movie: MaskedMovie,
    clip: MaskedMovie,
    tissue: Tissue | None,
    network: "SheetInpainter",
    calibration: Calibration,
    noise: float,
    draws: int,
    seed: int,
    origin: Origin,
    progress: Reporter,
) -> Filled:
    inputs.require_inpainting_memory(clip.u.shape, 3 * draws, BYTES_PER_PIXEL)
    fitted = network.fit_model(clip)
    model, (measured, values) = clip.model or fitted, movie.get_measured_values()
    results = np.empty((draws, *clip.u.shape), np.result_type(movie.voltage, np.float32))
    u, r = np.empty((draws, *clip.u.shape), np.float32), np.zeros(clip.u.shape, np.float32)
    votes, residuals = [], []
    for index, draw in enumerate(network.sample(clip, model, draws, (seed, 0), lambda done: progress(Progress(done)))):
        u[index], results[index] = draw.frames[:, 0], np.where(measured, values, draw.frames[:, 0])
        r += draw.frames[:, 1] / draws
        progress(Progress((index + 1) / draws, results[index]))
        drawn = Movie(clip.time, model.name_fields(draw.frames.swapaxes(0, 1)), clip.tissue, model)
        votes.append(checks.detect_hidden_rotor(drawn, clip.hidden))
        residuals.append(draw.residuals)

    mean_u, probability = u.mean(0), checks.estimate_rotor_chance(np.array(votes))
    spread = calibration.compute_spread("sheet", u, clip.compute_calibration_features())
    mean_u = mean_u if noise else np.where(clip.observed, clip.u.clip(0, 1), mean_u)
    filled = Movie(clip.time, {"u": mean_u, "r": r}, tissue or clip.tissue, model)
    widening = checks.compute_density_widening(rotor_count(filled).mean(), clip.tissue.mask)
    if not (has_reentry := checks.detect_reentry(filled, clip.hidden)):
        spread = np.hypot(spread, PACED_SPREAD)
    spread *= ~measured * np.float32(widening * (NOISE_WIDENING if noise else 1))
    sources = checks.find_possible_sources(filled, clip.hidden, has_reentry) & ~measured
    scores = {
        "misfit": clip.compute_misfit(u.mean(0)),
        "residual": float(np.mean(residuals, 0).max()),
        "expected_error": float(np.sqrt(np.square(spread).sum(dtype=float) / max(1, (~measured).sum()))),
        "widening": widening,
        "source_share": float(sources.sum() / max(1, (~measured).sum())),
        "rotor_chance": float(probability[-1]),
        "rotor_entropy": float(compute_entropy(probability[-1])),
    }
    spread, mean = np.hypot(spread, ~measured * np.float32(noise)), np.where(measured, results[0], results.mean(0))
    spread[sources] = np.maximum(spread[sources], (1 - mean[sources]) / Z)
    return Filled(
        *(mean, spread, results, *compute_bounds(mean, spread, not noise)),
        trust=checks.assess_fill(scores, bool(noise), calibration),
        seed=seed,
        hidden=~measured.all(0),
        r=r,
        movie=filled,
        fitted=fitted,
        rotor_chance=probability,
        scale=Scale(clip.interval),
        origin=origin,
    )
