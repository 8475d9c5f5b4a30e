"""Estimation of each pixel's baseline and gain, their drift, and the background of a recording."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from cardioviz.analysis.preprocessing.signals import MIN_PERIODIC_FRAMES, detrend, sample_indices, sample_traces
from cardioviz.analysis.preprocessing.spatial import blur, fill_nearest, label_blocks

PEAK, QUANTILES = 0.918, (0.03, 0.97)  # in rotors, the voltage is 0 and PEAK at these quantiles
RESTING_FRACTION = 0.25  # of a pixel's range
MIN_RELATIVE_AMPLITUDE = 0.2  # of a strong pixel's amplitude; weaker pixels are background
MAX_HOLE_FRACTION = 0.005  # of the pixels; smaller regions without signal are dead pixels or rotor cores
MAX_SEGMENTS, MIN_SEGMENT_BEATS = 6, 1.5  # for the piecewise linear drift
SMOOTHING = 0.8  # pixels
ANCHOR_COUNT, COARSE_SIDE, REGULARIZATION = 600, 64, 1.0


@dataclass(frozen=True, eq=False)
class BaselineAndGain:
    """counts = baseline(t, y, x) + bleaching(t) gain(y, x) voltage. The gain of an inverted dye is negative.

    The last of `maps` is the gain. The baseline is the sum of the others, weighted by `coefficients` (t, map).
    """

    maps: np.ndarray
    weights: np.ndarray
    bleaching: np.ndarray

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> Self:
        """Return the identity, for values that are already normalised."""
        ones = np.ones(shape[0], np.float32)
        return cls(np.broadcast_to(np.arange(2, dtype=np.float32)[:, None, None], (2, *shape[1:])), ones[:, None], ones)

    def select_frames(self, frames: slice | np.ndarray) -> Self:
        return replace(self, weights=self.weights[frames], bleaching=self.bleaching[frames])

    @property
    def baseline(self) -> np.ndarray:
        return np.tensordot(self.weights, self.maps[:-1], 1)

    @property
    def gain(self) -> np.ndarray:
        return self.bleaching[:, None, None] * self.maps[-1]

    def normalize(self, counts: np.ndarray) -> np.ndarray:
        return np.asarray((counts - self.baseline) / self.gain, np.float32)

    def extrapolate(self, observed: np.ndarray) -> Self:
        """Extend the maps beyond the `observed` pixels with a thin-plate spline, as illumination is smooth."""
        if not np.ptp(self.maps[:, observed], axis=1).any():
            return replace(self, maps=fill_nearest(self.maps, observed))
        # Each anchor averages a block of pixels, to suppress noise.
        side, positions = int(np.ceil((observed.sum() / ANCHOR_COUNT) ** 0.5)), np.argwhere(observed)
        blocks = label_blocks(observed, side)
        counts = np.bincount(blocks)
        columns = (*positions.T, *self.maps[:, observed])
        means = np.stack([np.bincount(blocks, values) / counts for values in columns], 1)
        size = max(observed.shape)
        anchors = means[:, :2] / size + np.random.default_rng(0).normal(0, 1e-4, (len(means), 2))  # avoids collinearity
        spline = scipy.interpolate.RBFInterpolator(anchors, means[:, 2:], smoothing=REGULARIZATION / counts, degree=2)
        coarse = np.stack(np.meshgrid(*(np.linspace(0, n - 1, COARSE_SIDE) for n in observed.shape), indexing="ij"), -1)
        estimate = spline(coarse.reshape(-1, 2) / size).T.reshape(-1, COARSE_SIDE, COARSE_SIDE).astype(np.float32)
        zoom = np.divide(observed.shape, COARSE_SIDE)
        estimate = np.stack([scipy.ndimage.zoom(layer, zoom, order=1) for layer in estimate])
        low, high = (bound(self.maps[:, observed], 1)[:, None, None] for bound in (np.min, np.max))
        margin = np.minimum((high - low) / 4, np.minimum(abs(low), abs(high)) / 2)  # keeps the gain from 0
        estimate = estimate.clip(low - margin, high + margin)  # the spline diverges far from its anchors
        return replace(self, maps=np.where(observed, self.maps, estimate))


def find_signal_masks(values: np.ndarray, observed: np.ndarray, beats: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the `observed` pixels that have a signal, and the foreground mask by nearest-neighbour extension."""
    if beats >= 1 and len(values) >= MIN_PERIODIC_FRAMES:
        starts = sample_indices(len(values) - 1, 256)
        current, following = (detrend(values[starts + lag][:, observed].astype(np.float32)) for lag in (0, 1))
        strength = np.sqrt(np.maximum((current * following).mean(0), 0))  # noise is uncorrelated between frames
        has_signal = strength > MIN_RELATIVE_AMPLITUDE * np.quantile(strength, 0.98)
    else:  # not every pixel activates, so background is detected by its low intensity
        samples = values[sample_indices(len(values), 16)][:, observed].astype(np.float32)
        amplitude = np.ptp(samples, axis=0)
        low, high = np.quantile(samples[:, amplitude >= 0.5 * np.quantile(amplitude, 0.98)], QUANTILES)
        has_signal = samples.max(0) >= low - 0.5 * (high - low)
    signal_mask = np.zeros_like(observed)
    signal_mask[observed] = has_signal
    if not signal_mask.any():
        return observed, np.ones_like(observed)
    labels = scipy.ndimage.label(~fill_nearest(signal_mask, observed).reshape(observed.shape))[0]
    sizes = np.bincount(labels.ravel(), observed.ravel())
    return signal_mask, (labels == 0) | (sizes[labels] <= MAX_HOLE_FRACTION * observed.sum())


def fit_baseline_and_gain(values: np.ndarray, observed: np.ndarray, beats: float, inverted: bool) -> BaselineAndGain:
    """Estimate the baseline and gain at the `observed` pixels, and interpolate them to the others."""
    count, sign = len(values), -1 if inverted else 1
    if beats < 1:
        return _estimate_uniform_gain(values, observed, sign)

    time = np.arange(count)
    # Lamp drift is uniform, and bleaching is proportional to brightness.
    illumination = np.where(observed, values[sample_indices(count, 256)], 0).mean(0, dtype=np.float32)
    levels = illumination[observed]
    patterns = np.array([observed, (illumination - levels.mean()) / np.float32(max(levels.std(), 1e-6))])
    degree = int(np.clip(beats / 1.5, 2, 3))
    drift = sign * _fit_drift(sign * sample_traces(values, observed), sample_traces(patterns, observed), degree)
    segments = np.array_split(time, int(np.clip(beats / MIN_SEGMENT_BEATS, 1, MAX_SEGMENTS)))
    extremes = []
    for segment in segments:
        indices = segment[sample_indices(len(segment), 60)]
        frames = np.where(observed, values[indices] - np.tensordot(drift[indices], patterns, 1), 0).astype(np.float32)
        mean = frames.mean(0)  # subtracted, so that uneven illumination is not smoothed
        extremes.append(mean + np.quantile(_smooth_copy(frames - mean, observed), QUANTILES, axis=0).astype(np.float32))
    low, high = np.swapaxes(extremes, 0, 1)
    amplitudes = (high - low)[:, observed]
    span = np.maximum((high - low).mean(0), MIN_RELATIVE_AMPLITUDE / 2 * np.quantile(amplitudes, 0.9)) / PEAK
    weights = np.ones((count, 1), np.float32)
    if len(segments) > 1:
        centres = [segment.mean() for segment in segments]
        weights = scipy.interpolate.make_interp_spline(centres, np.eye(len(centres)), 1)(time).astype(np.float32)
    bleaching = (weights @ np.median(amplitudes / span[observed] / PEAK, 1)).clip(0.5, 2).astype(np.float32)
    maps = np.concatenate([patterns, high if inverted else low, sign * span[None]], dtype=np.float32)
    return BaselineAndGain(maps, np.hstack([drift, weights]), bleaching).extrapolate(observed)


def _estimate_uniform_gain(values: np.ndarray, observed: np.ndarray, sign: int) -> BaselineAndGain:
    """Fit one gain and a quadratic baseline surface, for movies in which not every pixel completes a beat."""
    count, *sides = values.shape
    samples = sign * sample_traces(_smooth_copy(values[sample_indices(count, 16)], observed), observed)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in sides), indexing="ij")
    surfaces = np.array([y, x, y * y, x * x, y * x])
    terms = np.broadcast_to(sample_traces(surfaces, observed).T, (*samples.shape, 5))
    resting = np.ones(samples.shape, bool)
    for _ in range(6):
        coefficients = np.linalg.lstsq(terms[resting] - terms[resting].mean(0), samples[resting], rcond=1e-3)[0]
        low, high = np.quantile(level := samples - terms @ coefficients, QUANTILES)
        resting = level - low <= RESTING_FRACTION * (high - low)
    baseline, gain = low + np.tensordot(coefficients, surfaces, 1), (high - low) / PEAK or 1
    maps = sign * np.array(np.broadcast_arrays(baseline, gain), np.float32)
    return replace(BaselineAndGain.identity(values.shape), maps=maps)


def _fit_drift(samples: np.ndarray, patterns: np.ndarray, degree: int) -> np.ndarray:
    """Fit polynomial drift coefficients (t, pattern) of `patterns` (pattern, pixel) to `samples` (t, pixel).

    `samples` must have positive polarity. Waves bias their mean, so later iterations use only resting samples.
    """
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(samples)), degree)[:, 1:]
    indices = sample_indices(len(samples), 200)
    samples = samples[indices]
    terms = np.einsum("td,kp->dktp", basis[indices], patterns).reshape(-1, *samples.shape)
    resting = np.ones(samples.shape, bool)
    for _ in range(5):
        centred = terms - (terms * resting).sum(1, keepdims=True) / np.maximum(resting.sum(0), 1)
        coefficients = np.linalg.lstsq(centred[:, resting].T, samples[resting], rcond=1e-6)[0]
        level = samples - np.tensordot(coefficients, terms, 1)
        low, high = np.quantile(level, QUANTILES, axis=0)
        resting = level - low <= RESTING_FRACTION * (high - low)
    return (basis @ coefficients.reshape(degree, -1)).astype(np.float32)


def _smooth_copy(frames: np.ndarray, observed: np.ndarray) -> np.ndarray:
    frames = frames.astype(np.float32, order="C")
    blur(frames, observed, SMOOTHING)
    return frames
