"""Prediction of the frames that follow any movie, without a cell model."""

from typing import Annotated

import numpy as np
import scipy

from cardioviz.core.parameters import Device, Parameter, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress, make_monotonic
from cardioviz.core.trust import inherit_rejection
from cardioviz.inference.inpainting.checks import MAX_ERROR
from cardioviz.inference.inpainting.inputs import Frames
from cardioviz.inference.inpainting.recordings.interpolation import smooth_frames
from cardioviz.inference.inpainting.recordings.normalized import NormalizedMovie
from cardioviz.inference.inpainting.recordings.restorer import (
    NETWORK,
    Restorer,
    as_movie,
    read_whole_movie,
    require_restoration_memory,
)
from cardioviz.inference.inpainting.recordings.validation import (
    Blend,
    Candidate,
    HeldOutSamples,
    assess_restoration,
    compute_rms,
    fit_spread_factors,
)
from cardioviz.inference.inpainting.results import Restored
from cardioviz.networks.catalogue import WeightsPath
from cardioviz.networks.limits import Precision

FrameCount = Annotated[int, Parameter("Frames", "The number of frames to predict.", low=1, high=1024)]
PERSISTENCE, REPETITION = "persistence", "repetition of an earlier cycle"
TRIAL_COUNT, MIN_PAST_FRAMES, MIRROR_COUNT = 6, 5, 4
MAX_HISTORY_FRAMES, MATCH_PIXELS, MAX_TRIAL_PIXELS = 2000, 2000, 4000
MAX_PASSES = 4  # in sequence, each from the last one's output
REMEDY = "the waves cannot be predicted that far. Lower frame_count."


@inherit_rejection
@validate_arguments
def extrapolate_movie(
    movie: Frames,
    frame_count: FrameCount = 8,
    *,
    weights: WeightsPath = None,
    device: Device = "auto",
    precision: Precision = "auto",
    progress: Reporter = ignore_progress,
) -> Restored:
    """Predict the frames that follow a movie of voltage or calcium, of any cell and frame rate.

    The network, persistence and the repetition of an earlier cycle predict the movie's own last frames as a test, and
    the best blend is returned. No method can foresee a stimulus that departs from the rhythm.

    Parameters
    ----------
    movie : Movie, CameraMovie or array_like
        Eight frames (t, y, x) or more, in any unit. Two cycles or more give a better result.
    frame_count : int
        The number of frames to predict.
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
    Restored
        The new frames, a 90% interval for their measurement, and `trust`, in the units of `movie`.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), duration=60, interval=2)
    >>> cv.extrapolate_movie(movie, frame_count=4).mean.shape[0]
    4
    """
    source = as_movie(movie)[-MAX_HISTORY_FRAMES:]
    require_restoration_memory((frame_count, *source.voltage.shape[1:]))
    values, history = read_whole_movie(source)
    time = source.time[-1] + source.interval * np.arange(1, frame_count + 1)
    restorer = Restorer("extrapolate_movie", weights, device, precision, make_monotonic(progress))
    count = len(history.frames)
    lead = min(frame_count, max(count - MIN_PAST_FRAMES, 1) if count < 16 else count // 2)
    min_past = max(min(count - lead, 8), min(count - lead, round(1.4 * (history.period or 0))))
    spacing = max(lead / 2, (history.period or 0) / TRIAL_COUNT, 1)
    ends = np.unique(np.maximum(count - lead - spacing * np.arange(TRIAL_COUNT), min_past).astype(int))
    candidates, samples = _list_candidates(history, frame_count, int(ends[0])), HeldOutSamples()
    pixels = np.flatnonzero(history.pixels)
    pixels = np.random.default_rng(0).permutation(pixels)[:MAX_TRIAL_PIXELS]
    for index, end in enumerate(ends):
        restorer.stage = (0.8 * index / len(ends),) * 2
        for candidate in candidates:
            columns = _predict_frames(restorer, history.select_frames(slice(end)), candidate, lead, 1)
            for key, own in zip((candidate, (candidate, "spread")), columns, strict=True):
                samples.append(key, own.reshape(lead, -1)[:, pixels].ravel())
        samples.append("truth", history.frames[end : end + lead].reshape(lead, -1)[:, pixels].ravel())
        samples.append("noise", np.tile(history.noise.ravel()[pixels], lead))

    blend = Blend.fit(samples, candidates)
    main = Candidate(NETWORK, blend.main_scale)
    terms = [samples[main, "spread"], samples["noise"]]
    is_fully_tested = lead == frame_count and len(ends) > 2
    error = blend.combine(samples.__getitem__) - samples["truth"]
    factors = fit_spread_factors(error, terms, [0.25 if is_fully_tested else 1, 0]).astype(np.float32)
    restorer.stage = 0.8, 1.0
    results = {
        own: _predict_frames(restorer, history, own, frame_count, MIRROR_COUNT) for own in {*blend.weights, main}
    }
    mean, spread = blend.combine(lambda candidate: results[candidate][0]), factors[0] * results[main][1]
    by_frame = np.sqrt(np.square(spread[:, history.tissue]).mean(1))
    scores = {
        "expected_error": float(by_frame.max()),
        "noise": compute_rms(samples["noise"]),
        "held_out_range": max(float(history.frames[:, history.pixels].std()), float(samples["truth"].std())),
        "widening": float(factors[0]),
        "horizon": float(np.argmax(np.append(by_frame, np.inf) > MAX_ERROR)),
    }
    trust = assess_restoration(blend, scores, history.is_moving, REMEDY)
    levels, last = history.levels, np.full(frame_count, -1)
    mean = np.where(history.tissue, levels.denormalize(mean, last), values[-1]).astype(np.float32)
    spread = np.hypot(spread, factors[1] * history.noise) * abs(levels.gain) * history.tissue
    future = source.replace_attributes(time=time, stimuli=())
    return Restored(**restorer.assemble_result(future, history, blend.main_scale, mean, spread, trust=trust))


def _list_candidates(movie: NormalizedMovie, frame_count: int, past_count: int) -> list[Candidate]:
    from cardioviz.inference.inpainting.recordings.windows import WindowScale

    # A longer step gives the network a longer memory, and fewer passes.
    steps = {1, 2, round((movie.period or 0) / 16), -(-frame_count // 8)}
    longest = max(1, past_count // 7)
    steps = {min(step, longest) for step in steps if 8 * MAX_PASSES * step >= frame_count and step <= 2 * frame_count}
    shrink = round(max(1.0, max(movie.tissue.shape) / 128), 1)
    shrinks = {shrink, 1.5 * shrink} if min(movie.tissue.shape) >= 64 else {shrink}
    scales = sorted(WindowScale(step, own) for step in steps for own in shrinks)
    sigmas = [0.0, 1.5] if movie.typical_noise > 0.02 else [0.0]
    plain = [Candidate(name, None, (sigma,)) for name in (PERSISTENCE, REPETITION) for sigma in sigmas]
    return [*(Candidate(NETWORK, scale) for scale in scales), *plain]


def _predict_frames(
    restorer: Restorer, past: NormalizedMovie, candidate: Candidate, count: int, passes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a candidate's next `count` frames, and their spread if it has one."""
    if candidate.scale:
        return restorer.network.extrapolate_movie(past.frames, past.pixels, past.tissue, count, candidate.scale, passes)
    positions = np.full(count, len(past.frames) - 1.0)
    if candidate.name == REPETITION and (lag := _find_matching_lag(past)):
        positions -= -np.arange(1, count + 1) % lag
    before, fraction = positions.astype(int), (positions % 1).astype(np.float32)[:, None, None]
    frames = (1 - fraction) * past.frames[before] + fraction * past.frames[np.ceil(positions).astype(int)]
    return smooth_frames(frames, past.pixels, *candidate.options), np.zeros_like(frames)


def _find_matching_lag(movie: NormalizedMovie) -> float | None:
    """Return how many frames earlier the movie best resembles its end, beyond the first minimum of similarity."""
    pixels = np.flatnonzero(movie.pixels)
    traces = movie.frames.reshape(len(movie.frames), -1)[:, pixels[:: len(pixels) // MATCH_PIXELS | 1]]
    ages = np.unique(np.linspace(0, min(max(2, (movie.period or 0) / 4), len(traces) // 4), 6).astype(int))
    distances = np.sum(
        [np.square(traces[ages[-1] - age : len(traces) - age] - traces[-1 - age]).mean(1) for age in ages], 0
    )[::-1]
    minima = scipy.signal.find_peaks(-distances, prominence=0.2 * np.ptp(distances))[0]
    if not len(minima):
        return None
    lag = minima[distances[minima].argmin()]
    before, lowest, after = distances[lag - 1 : lag + 2]
    return float(lag + (before - after) / (2 * (before - 2 * lowest + after) or 1))
