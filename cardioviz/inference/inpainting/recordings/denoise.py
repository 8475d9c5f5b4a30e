"""Denoising of any movie."""

import numpy as np

from cardioviz.core.parameters import Device, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress, make_monotonic
from cardioviz.core.trust import inherit_rejection
from cardioviz.inference.inpainting.inputs import Frames
from cardioviz.inference.inpainting.recordings.normalized import NormalizedMovie
from cardioviz.inference.inpainting.recordings.restorer import GAUSSIAN, NETWORK, Restorer, as_movie, read_whole_movie
from cardioviz.inference.inpainting.recordings.validation import (
    Blend,
    Candidate,
    HeldOutSamples,
    assess_restoration,
    compute_rms,
    fit_spread_factors,
)
from cardioviz.inference.inpainting.results import Restored
from cardioviz.networks.catalogue import RECORDING_FRAMES, WeightsPath
from cardioviz.networks.limits import Precision

HELD_OUT_SHARE, TRIAL_SAMPLES, TRIAL_SHARE = 0.08, 800_000, 0.2  # the last is of the progress
FRAMES_PER_CYCLE = 40
MAX_WIDENING, MAX_SAMPLES_FOR_SCALES = 2.0, 4_000_000  # a longer movie gets one costly scale at most
GAUSSIAN_SIGMAS = ((0.6, 0.0), (0.5, 0.6), (0.0, 1.0), (1.0, 0.6), (1.0, 1.2), (1.8, 0.7), (1.8, 1.5), (3.0, 1.0))


@inherit_rejection
@validate_arguments
def denoise_movie(
    movie: Frames,
    *,
    weights: WeightsPath = None,
    device: Device = "auto",
    precision: Precision = "auto",
    progress: Reporter = ignore_progress,
) -> Restored:
    """Remove the noise from a movie of voltage or calcium, of any cell and frame rate.

    The network and Gaussian filters predict samples that are hidden as a test, and the best blend is returned. NaN is
    filled in, except for a large area at the border.

    Parameters
    ----------
    movie : Movie, CameraMovie or array_like
        Eight frames (t, y, x) or more, in any unit.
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
        The mean, a 90% interval for the signal without noise, and `trust`, in the units of `movie`.

    Examples
    --------
    >>> import numpy as np
    >>> tissue = cv.Tissue.sheet(32)
    >>> clean = cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), duration=60, interval=2).voltage
    >>> result = cv.denoise_movie(np.random.default_rng(0).normal(clean, 0.3))
    >>> bool((result.mean - clean).std() < 0.1)
    True
    """
    source = as_movie(movie)
    values, normalized = read_whole_movie(source)
    restorer = Restorer("denoise_movie", weights, device, precision, make_monotonic(progress))
    candidates, samples = _list_candidates(normalized), HeldOutSamples()
    scales = {candidate.scale for candidate in candidates if candidate.scale}
    part = _select_trial(normalized, RECORDING_FRAMES * max(scale.step for scale in scales))
    held = part.observed & (np.random.default_rng(0).random(part.frames.shape, np.float32) < HELD_OUT_SHARE)
    restorer.stage = 0.0, TRIAL_SHARE
    compute_estimate, compute_spread = restorer.prepare_estimates(part.hide_samples(held), hop=RECORDING_FRAMES)
    for candidate in candidates:
        samples.append(candidate, compute_estimate(candidate)[held])
    samples.append("truth", part.frames[held])
    blend = Blend.fit(samples, candidates, 2 if values.size > MAX_SAMPLES_FOR_SCALES else 4)
    terms = [compute_spread(blend.main_scale)[held], np.broadcast_to(part.noise, held.shape)[held]]
    factors = fit_spread_factors(blend.combine(samples.__getitem__) - samples["truth"], terms, [1, 0])
    # Held-out samples say little about an error that is far below their own noise.
    widening = min(factors[0], MAX_WIDENING) ** min(
        1, (2 * compute_rms(terms[0]) / (compute_rms(terms[1]) or 1e-9)) ** 2
    )

    restorer.stage = TRIAL_SHARE, 1.0
    compute_estimate, compute_spread = restorer.prepare_estimates(normalized)
    spread, mean = compute_spread(blend.main_scale), blend.combine(compute_estimate)
    # Where more was removed than the noise, as from a clean movie, the excess is signal (James and Stein 1961).
    removed = (normalized.frames - mean) * normalized.observed
    noise, stride = normalized.typical_noise, 1 + len(mean) // 64
    share = max(0, 1 - noise**2 / (compute_rms(removed[::stride, normalized.pixels]) ** 2 or 1))
    mean += np.multiply(removed, np.float32(share), out=removed)
    spread *= widening * (1 - share)
    spread += share * normalized.noise
    scores = {
        "expected_error": compute_rms(spread[::stride, normalized.tissue]),
        "noise": noise,
        "held_out_range": float(samples["truth"].std()),
        "widening": float(widening),
    }
    trust = assess_restoration(blend, scores, normalized.is_moving, "the noise is too strong. Bin the pixels first.")
    mean, spread = normalized.levels.denormalize(mean), np.multiply(spread, abs(normalized.levels.gain), out=spread)
    # Pixels without a signal keep their baseline, and those outside the tissue their values.
    is_blank, is_outside = ~normalized.tissue, ~source.tissue.mask | (~normalized.tissue & np.isnan(values[0]))
    mean[:, is_blank], spread[:, is_blank] = normalized.levels.compute_baseline()[:, is_blank], 0
    mean[:, is_outside] = values[:, is_outside]
    return Restored(**restorer.assemble_result(source, normalized, blend.main_scale, mean, spread, trust=trust))


def _list_candidates(movie: NormalizedMovie) -> list[Candidate]:
    from cardioviz.inference.inpainting.recordings.windows import WindowScale

    step = int(np.clip(round((movie.period or len(movie.frames)) / FRAMES_PER_CYCLE), 1, len(movie.frames) // 8))
    steps = {1, step} | ({step // 2} if step > 3 else set())
    shrinks = {1.0, 2.0} if min(movie.tissue.shape) >= 64 else {1.0}
    scales = sorted(WindowScale(own, shrink, own > 1) for own in steps for shrink in shrinks)
    sigmas = [*GAUSSIAN_SIGMAS, *[(1.0, 0.7 * step), (2.0, 0.7 * step)] * (step > 2)]
    return [*(Candidate(NETWORK, scale) for scale in scales), *(Candidate(GAUSSIAN, None, own) for own in sigmas)]


def _select_trial(movie: NormalizedMovie, min_length: int) -> NormalizedMovie:
    """Return the frames and the square, of about `TRIAL_SAMPLES`, in which the signal changes most."""
    count, (height, width) = len(movie.frames), movie.tissue.shape
    length = min(count, max(min_length, TRIAL_SAMPLES // (height * width)))
    side = max(64, int((TRIAL_SAMPLES / length) ** 0.5))
    coarse = movie.frames[:, :: 1 + height // 16, :: 1 + width // 16]
    starts = np.linspace(0, count - length, 8).round().astype(int)
    start = max(starts, key=lambda own: coarse[own : own + length].var(0).mean())
    corners = [
        np.s_[top : top + side, left : left + side]
        for top in np.unique(np.linspace(0, max(0, height - side), 3).astype(int))[
            [-1] if height <= side else [1, 0, -1]
        ]
        for left in np.unique(np.linspace(0, max(0, width - side), 3).astype(int))[
            [-1] if width <= side else [1, 0, -1]
        ]
    ]
    return movie.select_frames(slice(start, start + length)).crop(max(corners, key=lambda own: movie.pixels[own].sum()))
