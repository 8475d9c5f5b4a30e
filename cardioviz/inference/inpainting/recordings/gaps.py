"""Inpainting of holes, sparse electrodes and dropped frames in any movie."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from cardioviz.inference.inpainting.checks import NOT_WAVES
from cardioviz.inference.inpainting.masked_movie import MaskedMovie
from cardioviz.inference.inpainting.recordings.interpolation import build_interpolator, smooth_frames
from cardioviz.inference.inpainting.recordings.normalized import NormalizedMovie, normalize_movie
from cardioviz.inference.inpainting.recordings.restorer import BIHARMONIC, GAUSSIAN, MIN_FRAMES, NETWORK, Restorer
from cardioviz.inference.inpainting.recordings.validation import (
    Blend,
    Candidate,
    HeldOutSamples,
    assess_restoration,
    compute_rms,
    fit_spread_factors,
)
from cardioviz.inference.inpainting.results import Filled
from cardioviz.movies.movie import Movie
from cardioviz.networks.catalogue import RECORDING_FRAMES

FOLD_COUNT, TRIAL_SAMPLES = 6, 150_000  # the second is of each fold, unless a window needs more
FRAMES_PER_CYCLE = 18  # at which a window holds almost a whole cycle
MAX_DEPTH = 13  # pixels from a measurement that the network bridges well
LOW_NOISE, MIN_PROXIMITY, MIN_WIDENING = 0.04, 0.03, 0.4
LEVEL_MARGIN = 1.2  # an image has few independent baselines to calibrate on
TRIAL_SHARE = 0.4  # of the progress
REMEDY = "too much is hidden. Use the samples of least spread, or measure more."


def inpaint_recording(source: Movie, masked: MaskedMovie, restorer: Restorer, seed: int) -> Filled:
    """Fill `masked`, which holds the frames of `source`."""
    measured, values = masked.get_measured_values()
    tissue = masked.tissue.mask
    observed = measured & tissue
    observed = observed[0] if (observed == observed[0]).all() else observed
    movie = normalize_movie(masked.voltage, observed, tissue, source.model is not None)
    hidden = movie.tissue & ~observed
    depths = scipy.ndimage.distance_transform_edt(~movie.pixels)[
        movie.tissue & ~observed.reshape(-1, *tissue.shape).any(0)
    ]
    candidates, samples = _list_candidates(movie, depths), HeldOutSamples()
    scales = {candidate.scale for candidate in candidates if candidate.scale}
    length = max(RECORDING_FRAMES * max(scale.step for scale in scales), TRIAL_SAMPLES // tissue.size)
    # Noise and illumination vary across the image, so samples near the gaps count most.
    rng, gap_share = np.random.default_rng(seed), hidden.reshape(-1, *tissue.shape).mean(0, dtype=np.float32)
    proximity = smooth_frames(gap_share, movie.tissue, max(2, depths.max(initial=0) / 3))
    proximity = proximity / (np.quantile(proximity[movie.pixels], 0.95) or 1) + MIN_PROXIMITY
    for index, (part, held) in enumerate(_select_trials(movie, depths, length, rng)):
        restorer.stage = (TRIAL_SHARE * index / FOLD_COUNT,) * 2
        trial, is_held = part.hide_samples(held), held & part.observed
        indices = np.nonzero(is_held & (rng.random(part.frames.shape, np.float32) < proximity))
        compute_estimate, compute_spread = restorer.prepare_estimates(trial, hop=12)
        for candidate in candidates:
            samples.append(candidate, compute_estimate(candidate)[indices])
        for scale in scales:
            samples.append(scale, compute_spread(scale)[indices])
        # A hidden pixel's baseline and gain are unknown too, which the intervals must allow for.
        levels = part.levels.interpolate(trial.pixels)
        raw = (part.levels.denormalize(part.frames) - levels.compute_baseline()) / levels.gain
        samples.append("truth", part.frames[indices])
        samples.append("raw", raw[indices])
        samples.append("noise", part.noise[indices[1:]])
        for name, own in zip(("floor", "ambiguity", "texture"), _compute_error_maps(trial), strict=True):
            samples.append(name, own[indices[1:]])

    blend = Blend.fit(samples, candidates)
    blend = blend.favour_plain(samples) if blend.scores["network_weight"] > 0.7 else blend
    estimate, terms = blend.combine(samples.__getitem__), np.array([samples[blend.main_scale], samples["floor"]])
    factors = fit_spread_factors(estimate - samples["truth"], list(terms), [MIN_WIDENING, 0]).astype(np.float32)
    level_terms = [np.hypot(*(factors[:, None] * terms)), samples["ambiguity"], samples["texture"]]
    level_factors = fit_spread_factors(estimate - samples["raw"], level_terms, [1, 0, 0], [1, None, None])[1:]
    restorer.stage = TRIAL_SHARE, 1.0
    compute_estimate, compute_spread = restorer.prepare_estimates(movie)
    spread = factors[0] * compute_spread(blend.main_scale)
    scores = {
        "expected_error": compute_rms(spread[np.broadcast_to(hidden, spread.shape)]),
        "noise": compute_rms(samples["noise"]),
        "held_out_range": float(samples["truth"].std()),
        "widening": float(factors[0]),
    }
    maps = np.r_[factors[1], LEVEL_MARGIN * level_factors][:, None, None] * _compute_error_maps(movie)
    spread = np.hypot(spread, np.linalg.norm(maps, axis=0).astype(np.float32))
    spread *= abs(movie.levels.gain)
    mean = blend.combine(compute_estimate)
    mean = np.where(movie.tissue, movie.levels.denormalize(mean), movie.levels.compute_baseline())
    trust = assess_restoration(blend, scores, movie.is_moving, REMEDY)
    if len(mean) < MIN_FRAMES and movie.is_moving:
        reason = f"{NOT_WAVES} of the sheet network's kind, and other movies need {MIN_FRAMES} frames or more."
        trust = replace(trust, accepted=False, reason=reason)
    mean, spread = np.where(measured, values, mean), np.where(measured, np.float32(0), spread)
    fields = restorer.assemble_result(source, movie, blend.main_scale, mean, spread, trust=trust)
    fields["seed"] = seed
    return Filled(**fields, hidden=~measured.all(0), r=None, fitted=None, rotor_chance=None)


def _compute_error_maps(movie: NormalizedMovie) -> np.ndarray:
    """Return each pixel's noise, and two predictors of its baseline's error: ambiguity and texture."""
    known, baseline = movie.pixels, movie.levels.offsets[:1]
    interpolate = build_interpolator(known, movie.tissue, 1)
    noise = interpolate(smooth_frames(movie.noise, known, 0.7)[None])[0]
    if movie.levels.is_uniform:
        return np.array([noise, 0 * noise, 0 * noise])
    squares = np.square(interpolate(baseline) - build_interpolator(known, movie.tissue, 2)(baseline))[0]
    ambiguity = smooth_frames(squares, movie.tissue & ~known, 2)
    distance = scipy.ndimage.distance_transform_edt(~known)
    sigma = 1.2 * (movie.tissue.sum() / known.sum()) ** 0.5
    detail = baseline[0] - smooth_frames(baseline[0], known, sigma)
    texture = interpolate(
        smooth_frames(np.minimum(detail**2, np.quantile(detail[known] ** 2, 0.95)), known, 3 * sigma)[None]
    )[0]
    return np.array([noise, *np.sqrt([ambiguity, texture.clip(0) * distance.clip(3)]) / abs(movie.levels.gain)])


def _list_candidates(movie: NormalizedMovie, depths: np.ndarray) -> list[Candidate]:
    from cardioviz.inference.inpainting.recordings.windows import WindowScale

    count, depth, is_clean = len(movie.frames), depths.max(initial=1), movie.typical_noise < LOW_NOISE
    long_step = int(np.clip(round((movie.period or count) / FRAMES_PER_CYCLE), 1, max(1, count // 12)))
    steps = {1, long_step} if long_step < 4 else {1 if is_clean else 2, round(long_step**0.5 * 1.3), long_step}
    shrink = max(depth / MAX_DEPTH, max(movie.tissue.shape) / 256)
    shrinks = {1.0, round(max(shrink, 1.5), 1)} if shrink > 1.1 else {1.0}
    if shrink > 3 and depth > MAX_DEPTH:
        shrinks = {round(shrink / 2, 1), round(shrink, 1)}
    scales = [WindowScale(step, own, step > 3 or (step > 1 and not is_clean)) for step in steps for own in shrinks]
    temporal_sigmas = [0.0, 0.7] + [long_step / 4] * (long_step > 5)
    sigmas = max(1.0, float(np.median(depths)) if depths.size else 0) * np.array([0.6, 1, 1.6, 2.5])
    return [
        *(Candidate(NETWORK, scale, options) for scale in sorted(scales) for options in ((), ("corrected",))),
        *(Candidate(BIHARMONIC, None, (own,)) for own in temporal_sigmas),
        *(Candidate(GAUSSIAN, None, (sigma, own)) for sigma in sigmas.tolist() for own in temporal_sigmas),
    ]


def _select_trials(
    movie: NormalizedMovie, depths: np.ndarray, length: int, rng: np.random.Generator
) -> Iterator[tuple[NormalizedMovie, np.ndarray]]:
    """Yield parts of `movie`, each with measured samples to hide in the way that the real gaps are hidden.

    Blocks of pixels stand for holes, and each pixel is in one fold. Gaps in time are copied to other times.
    """
    count, length = len(movie.frames), min(length, len(movie.frames))
    side = int(np.clip(2.5 * np.quantile(depths, 0.75) if depths.size else 1, 1, (movie.pixels.sum() / 7) ** 0.5))
    is_sparse = movie.pixels[movie.tissue].mean() < 0.25
    rows, columns = (np.indices(movie.pixels.shape) + rng.integers(side, size=(2, 1, 1))) // (1 if is_sparse else side)
    blocks = np.unique((rows * movie.pixels.shape[1] + columns)[movie.pixels], return_inverse=True)[1]
    folds = np.full(movie.pixels.shape, -1)
    folds[movie.pixels] = rng.permutation(blocks.max() + 1)[blocks] % FOLD_COUNT
    gaps = movie.pixels & ~movie.observed
    gap_frames = np.flatnonzero(gaps.any((1, 2))) if gaps.ndim == 3 else np.zeros(0, int)
    for fold, start in enumerate(np.linspace(0, count - length, FOLD_COUNT).round().astype(int)):
        part = movie.select_frames(slice(start, start + length))
        held = folds == fold if depths.size or not gap_frames.size else np.zeros_like(movie.pixels)
        if gap_frames.size and gaps.sum() > 0.02 * count * depths.size:
            first = int(np.clip(rng.choice(gap_frames) - length // 2, 0, count - length))
            copies = [np.roll(gaps[first : first + length], shift, 0) for shift in rng.permutation(length)[:8]]
            remaining = [(part.observed & ~own).sum() / part.observed.sum() for own in copies]
            copy = copies[int(np.argmin([abs(share - 0.7) + (share in (0, 1)) for share in remaining]))]
            held = held | (
                copy if (part.observed & ~copy).any() else copy & (np.arange(length) % 3 == 1)[:, None, None]
            )
        if (held & part.observed).any() and (part.observed & ~held).any():
            yield part, held
