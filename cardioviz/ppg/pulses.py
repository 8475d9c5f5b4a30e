"""Pulse candidates in preprocessed windows, and the features of the detected pulses that the rhythm network reads."""

from typing import NamedTuple

import numpy as np
import scipy

from cardioviz.ppg.windows import WINDOW_RATE

CANDIDATE_SPACING = 3  # samples
SHAPE_OFFSETS = np.arange(-5, 8)  # samples around an upstroke, which include its foot and its peak
FEATURE_COUNT = 17


class PulseTrains(NamedTuple):
    """A row for each window, padded where `mask` is False. `times` are seconds from the window's start."""

    times: np.ndarray
    features: np.ndarray  # (window, feature, pulse)
    mask: np.ndarray


def find_candidates(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes, scaled to unit RMS, and the mask of their local maxima."""
    slopes = scipy.ndimage.gaussian_filter1d(windows, 1.0, order=1, mode="nearest")
    slopes /= slopes.std(1, keepdims=True) + 1e-6
    return slopes, slopes == scipy.ndimage.maximum_filter1d(slopes, 2 * CANDIDATE_SPACING + 1)


def describe_pulses(windows: np.ndarray, logits: np.ndarray, readability: np.ndarray) -> PulseTrains:
    """Select the candidates with positive `logits`. `readability` is the log odds of each window before denoising."""
    slopes, is_candidate = find_candidates(windows)
    logits = np.where(is_candidate, logits, np.float32(-9))
    is_pulse = (logits > 0) & (logits == scipy.ndimage.maximum_filter1d(logits, 11))  # at most 320 a minute
    counts, last = is_pulse.sum(1), windows.shape[1] - 1
    mask = np.arange(max(counts.max(initial=0), 4)) < counts[:, None]
    samples = np.zeros(mask.shape, int)
    samples[mask] = np.nonzero(is_pulse)[1]
    rows = np.arange(len(windows))[:, None, None]
    neighbours = (samples[..., None] + SHAPE_OFFSETS).clip(0, last) + rows * (last + 1)
    levels = windows.take(neighbours)
    before, peak, after = np.moveaxis(slopes.take(neighbours[..., abs(SHAPE_OFFSETS) <= 1]), 2, 0)
    shift = (after - before) / np.maximum(4 * peak - 2 * (before + after), 1e-6)  # the vertex of a parabola
    times = (samples + 0.5 + shift.clip(-0.5, 0.5)) / WINDOW_RATE

    foot, top = levels[..., SHAPE_OFFSETS <= 0].min(2), levels[..., SHAPE_OFFSETS >= 0].max(2)
    sizes = [np.log(peak.clip(0) + 0.3), 3 * (top - foot), 3 * foot]
    features = [
        *_describe_intervals(times, mask),
        *(2 * (size - _compute_median(size, mask)) for size in sizes),
        np.minimum(samples, last - samples) < len(SHAPE_OFFSETS) // 2,
        readability[:, None].clip(-6, 6) / 3,
        np.log(counts[:, None] / 20 + 0.05),
    ]
    stacked = np.stack(np.broadcast_arrays(*features), 1, dtype=np.float32)
    return PulseTrains(times, stacked * mask[:, None], mask)


def _describe_intervals(times: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
    """Return features of the interval before each pulse. A premature beat disturbs a regular rhythm; AF has none."""
    valid = mask & (np.arange(mask.shape[1]) > 0)
    intervals = np.log(np.diff(times, prepend=0).clip(0.15, 4), dtype=np.float32)
    median = _compute_median(intervals, valid)
    relative = (intervals - median) * valid
    previous, earlier = np.roll(relative, 1, 1), np.roll(relative, 2, 1)
    changes = [(relative - other) * (valid & np.roll(valid, lag, 1)) for lag, other in ((1, previous), (2, earlier))]
    compensation = np.log((np.exp(relative) + np.exp(previous)) / 2)
    others = np.where(valid, relative, np.float32(9))
    distances = abs(relative[:, :, None] - others[:, None])
    matches = ((distances < 0.035).sum(2) - 1) / np.maximum(valid.sum(1, keepdims=True), 1)
    distances += abs(previous[:, :, None] - previous[:, None]) + 9 * np.eye(mask.shape[1], dtype=np.float32)
    recurrence = distances.min(2).clip(max=1)  # to the nearest neighbour in the Poincaré plot
    compressed = [relative, changes[0], *map(abs, (relative, *changes, compensation)), recurrence]
    scaled = [np.arcsinh(values / 0.025) / 2 * valid for values in compressed]
    return [valid, 2 * median + 0.7, 3 * relative, 3 * matches * valid, *scaled]


def _compute_median(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the upper median of each row's masked values as a column, or 0 without any."""
    counts = mask.sum(1, keepdims=True)
    return np.where(counts > 0, np.take_along_axis(np.sort(np.where(mask, values, np.inf)), counts // 2, 1), 0)
