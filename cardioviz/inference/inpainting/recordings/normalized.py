"""Conversion of any movie to the recording network's range, 0 at rest and 1 at a beat's peak, and back."""

from dataclasses import dataclass, replace

import numpy as np

from cardioviz.analysis.preprocessing import signals
from cardioviz.analysis.preprocessing.normalization import find_signal_masks
from cardioviz.analysis.preprocessing.spatial import fill_nearest
from cardioviz.inference.inpainting.recordings.interpolation import (
    build_gaussian_matrix,
    build_interpolator,
    smooth_frames,
)

TRACE_GRID = 32  # traces a side, from which the period, polarity and range are estimated
BEATS_PER_DEGREE, MAX_DEGREE = 3, 8  # of each pixel's polynomial drift
MIN_RELATIVE_GAIN = 0.25
NOISE_PEAK = 1.8  # standard deviations by which noise extends each end of the range


@dataclass(frozen=True, eq=False)
class Levels:
    """values = `basis` (t, term) @ `offsets` (term, y, x) + `gain` (y, x) × normalised values."""

    basis: np.ndarray
    offsets: np.ndarray
    gain: np.ndarray
    is_uniform: bool

    def compute_baseline(self, frames: slice | np.ndarray = np.s_[:]) -> np.ndarray:
        return self.offsets if len(self.offsets) == 1 else np.tensordot(self.basis[frames], self.offsets, 1)

    def denormalize(self, values: np.ndarray, frames: slice | np.ndarray = np.s_[:]) -> np.ndarray:
        result = values * self.gain
        result += self.compute_baseline(frames)
        return result

    def interpolate(self, known: np.ndarray) -> Levels:
        """Return these levels with the pixels outside `known` interpolated."""
        if self.is_uniform or known.all():
            return self
        gain = build_interpolator(known, np.ones_like(known), 1)(self.gain[None])[0]
        return replace(self, offsets=_interpolate_offsets(self.offsets, known), gain=gain)


def _interpolate_offsets(offsets: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Harmonic interpolation flattens the illumination, and biharmonic overshoots, so take their mean."""
    first, second = (build_interpolator(known, np.ones_like(known), order)(offsets) for order in (1, 2))
    return (first + second) / 2


@dataclass(frozen=True, eq=False)
class NormalizedMovie:
    """`frames` are finite, and measured where `observed`, which is (y, x) unless it changes with time.

    `pixels` are those that were observed at any time, and `noise` is each pixel's standard deviation. The gaps in their
    traces are interpolated, and other pixels copy the nearest.
    """

    frames: np.ndarray
    observed: np.ndarray
    pixels: np.ndarray
    tissue: np.ndarray
    noise: np.ndarray
    levels: Levels
    period: float | None  # in frames
    is_moving: bool

    @property
    def typical_noise(self) -> float:
        return float(np.sqrt(np.square(self.noise[self.pixels]).mean()))

    def select_frames(self, frames: slice) -> NormalizedMovie:
        observed = self.observed[frames] if self.observed.ndim == 3 else self.observed
        levels = replace(self.levels, basis=self.levels.basis[frames])
        return replace(self, frames=self.frames[frames], observed=observed, levels=levels)

    def crop(self, box: tuple[slice, slice]) -> NormalizedMovie:
        """Return a part of each frame. `levels` stay those of the whole."""
        names = "frames", "observed", "pixels", "tissue", "noise"
        return replace(self, **{name: getattr(self, name)[..., *box] for name in names})

    def hide_samples(self, held: np.ndarray) -> NormalizedMovie:
        """Return this movie without any trace of the `held` pixels (y, x) or samples (t, y, x) in its frames."""
        observed = self.observed & ~held
        frames, pixels = _fill_gaps(self.frames, observed)
        return replace(self, frames=frames, observed=observed, pixels=pixels)


def _fill_gaps(values: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a finite float32 copy of `values`, and the pixels that were ever `observed`."""
    from cardioviz.analysis.preprocessing.kernels import interpolate_gaps

    frames, pixels = np.array(values, np.float32, order="C"), observed
    if observed.ndim == 3:
        frames[~observed], pixels = np.nan, observed.any(0)
        interpolate_gaps(frames.reshape(len(frames), -1))
    return fill_nearest(frames, pixels), pixels


def normalize_movie(
    values: np.ndarray, observed: np.ndarray, tissue: np.ndarray, is_simulated: bool
) -> NormalizedMovie:
    """A simulation, or a recording that is already even, has one baseline and gain. Else each pixel has its own."""
    from cardioviz.analysis.preprocessing.noise import estimate_noise, measure_noise

    frames, pixels = _fill_gaps(values, observed)
    has_frame = observed.any((1, 2)) if observed.ndim == 3 else np.s_[:]
    noise, traces = measure_noise(frames[has_frame]), signals.sample_traces(frames, pixels)
    noise *= estimate_noise(frames[has_frame], pixels).white_fraction
    relative_noise = np.median(noise[pixels]) / (np.median(traces.std(0)) or 1)
    sigma = float(np.clip(3 * relative_noise, 0.3, 2))
    is_moving = signals.detect_motion(traces) or signals.detect_motion(_sample_smoothed(frames, pixels, 2)[::3])
    traces = _sample_smoothed(frames, pixels, sigma)
    period = signals.find_period(traces) if is_moving else None
    lag = max(1, round((period or 0) / 40))
    binned = traces[: len(traces) // lag * lag].reshape(-1, lag, traces.shape[1]).mean(1)
    sign = -1 if not is_simulated and signals.detect_inversion(binned, 0 if len(frames) >= 8 else 0.5) else 1

    basis, ones = np.ones((len(frames), 1), np.float32), np.ones(pixels.shape, np.float32)
    levels = Levels(basis, 0 * ones[None], ones, True)
    if is_moving and not is_simulated and not _is_even(frames, pixels, traces, noise, period):
        if period:
            has_signal, foreground = find_signal_masks(frames, pixels, len(frames) / period)
            has_signal = has_signal if has_signal.sum() >= min(16, pixels.sum()) else pixels
            levels = _fit_pixel_levels(frames, pixels, has_signal, noise, period)
            observed, pixels, tissue = observed & has_signal, has_signal, tissue & foreground | has_signal
        else:
            levels = _fit_pixel_levels(frames, pixels, pixels, noise, period)
        frames -= levels.compute_baseline()
        frames /= levels.gain
        frames = fill_nearest(frames, pixels)
        traces = _sample_smoothed(frames, pixels, sigma)
    margin = NOISE_PEAK * np.median(measure_noise(traces[:, None].astype(np.float32))) * (relative_noise > 0.2)
    low, high = np.quantile(sign * traces, [0.02, 0.99], axis=0)
    low, high = np.quantile(low, 0.1), np.quantile(high, 0.9)
    margin = min(margin, 0.3 * (high - low))
    rest, span = np.float32(sign * (low + margin)), np.float32(sign * (high - low - 2 * margin) or 1)
    frames -= rest
    frames /= span
    offsets = levels.offsets.copy()
    offsets[0] += rest * levels.gain * (tissue | levels.is_uniform)
    levels = replace(levels, offsets=offsets, gain=levels.gain * span)
    noise = fill_nearest(noise / abs(levels.gain), pixels)
    return NormalizedMovie(frames, observed, pixels, tissue, noise, levels, period, is_moving)


def _sample_smoothed(frames: np.ndarray, pixels: np.ndarray, sigma: float) -> np.ndarray:
    """Return traces (t, point) on a coarse grid, each the Gaussian mean of the `pixels` around it."""
    used = (np.flatnonzero(pixels.any(axis)) for axis in (1, 0))
    rows, columns = (
        build_gaussian_matrix(side, sigma)[indices[signals.sample_indices(len(indices), TRACE_GRID)]]
        for side, indices in zip(pixels.shape, used, strict=True)
    )
    weights = rows @ pixels @ columns.T
    is_used = weights >= 0.3 * weights.max()
    totals = rows @ (frames if pixels.all() else frames * pixels) @ columns.T
    return (totals[:, is_used] / weights[is_used]).astype(float)


def _is_even(
    frames: np.ndarray, pixels: np.ndarray, traces: np.ndarray, noise: np.ndarray, period: float | None
) -> bool:
    """Return whether all pixels share one range: without uneven illumination, a fixed pattern or drift."""
    total = np.ptp(np.quantile(traces, [0.005, 0.995]))
    ranges = np.ptp(np.quantile(traces, [0.005, 0.995], axis=0), axis=0)
    if not period:  # some pixels may not complete a beat
        return bool(total < 1.5 * np.quantile(ranges, 0.98))
    mean = frames.mean(0)
    roughness = 1.5 * np.median(abs(mean - smooth_frames(mean, pixels, 1.0))[pixels])
    cycles = np.array_split(traces, max(1, int(len(traces) / period / 1.5)))
    drift = np.ptp([np.median(part) / 2 + np.mean(np.quantile(part, [0.05, 0.95])) / 2 for part in cycles])
    is_smooth = roughness < 0.015 * total + 1.3 * np.median(noise[pixels]) / len(frames) ** 0.5
    return bool(total < 1.12 * np.quantile(ranges, 0.9) and is_smooth and drift < 0.15 * total)


def _fit_pixel_levels(
    frames: np.ndarray, pixels: np.ndarray, has_signal: np.ndarray, noise: np.ndarray, period: float | None
) -> Levels:
    """Return the levels that remove each pixel's polynomial trend, and scale it to a standard deviation of 1."""
    count = len(frames)
    degree = min(int(count / period / BEATS_PER_DEGREE), MAX_DEGREE) if period else int(count >= 64)
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, count), degree).astype(np.float32)
    inverse = np.linalg.pinv(basis)
    offsets = np.tensordot(inverse, frames, 1)
    indices = signals.sample_indices(count, 256)
    variance = np.square(frames[indices] - np.tensordot(basis[indices], offsets, 1)).mean(0)
    gain = np.sqrt(np.maximum(variance - noise**2, 0.1 * variance))

    def shrink_noise(values: np.ndarray, known: np.ndarray, noise_factor: float) -> np.ndarray:
        """Keep only as much of a map's fine detail as exceeds the noise of its estimate."""
        smoothed = smooth_frames(values, known, 1.5)
        detail = np.square(np.median(abs(values - smoothed)[known]) / 0.6745)
        share = 1 - noise_factor * np.median(noise[known]) ** 2 / (detail or 1)
        is_outlier = np.square(values - smoothed) > 16 * detail
        return np.where(is_outlier, values, smoothed + np.float32(max(share, 0)) * (values - smoothed))

    offsets = np.stack([shrink_noise(own, pixels, row @ row) for own, row in zip(offsets, inverse, strict=True)])
    gain = shrink_noise(gain, has_signal, 3 / len(indices))
    typical = np.quantile(gain[has_signal], 0.9) or 1
    gain = np.maximum(gain, MIN_RELATIVE_GAIN * typical) if period else np.full_like(gain, typical)
    gain = build_interpolator(has_signal, np.ones_like(pixels), 1)(gain[None])[0]
    return Levels(basis, _interpolate_offsets(offsets, pixels), gain, False)
