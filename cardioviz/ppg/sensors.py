"""Combination of channels, and conversion of an accelerometer's readings to g."""

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.ppg.windows import MIN_SECONDS, extract_rows, fill_gaps, filter_rows

MAX_PPG_CHANNELS = 16
MIN_SHARED_VARIANCE = 0.15  # of a channel, with its most similar one
SAMPLED_ROWS = 200


def _sample_rows(signal: np.ndarray, rate: float, seconds: float) -> np.ndarray:
    """Return (row, channel, time) from evenly spaced parts of `signal`, without gaps."""
    starts = np.linspace(0, len(signal) / rate - seconds, min(SAMPLED_ROWS, 1 + int(len(signal) / rate / seconds)))
    return fill_gaps(extract_rows(signal, rate, starts, seconds).astype(float))


def combine_channels(channels: np.ndarray, rate: float) -> np.ndarray:
    """Return a weighted mean of the columns of `channels`. Inverted ones are flipped, and noisy ones count little."""
    rows = _sample_rows(channels, rate, MIN_SECONDS)
    slopes = np.diff(filter_rows(rows - rows[..., :1], MIN_SECONDS, (0.5, 5.0)))
    scales = slopes.std(2, keepdims=True)
    scale, unit_slopes = np.median(scales[..., 0], axis=0), slopes / (scales + 1e-30)
    if len(live := np.flatnonzero(scale > 0)) < 2:
        return channels[:, scale.argmax()]
    correlation = (unit_slopes @ unit_slopes.mT).mean(0)[np.ix_(live, live)] / slopes.shape[2]
    shared = np.square(correlation - np.diag(correlation.diagonal())).max(1)
    if shared.max() < MIN_SHARED_VARIANCE:
        raise InputError(
            f"The {channels.shape[1]} PPG channels share no pulse, so they are ambiguous. Select one channel."
        )
    weights = shared * np.sign(correlation[shared.argmax()]) / scale[live]
    weights *= np.sign(weights[np.argmax(shared >= MIN_SHARED_VARIANCE)]) / abs(weights).sum()
    return channels[:, live] @ weights.astype(np.result_type(channels, np.float32))


def resample_to_length(values: np.ndarray, length: int) -> np.ndarray:
    """Interpolate one channel to `length` samples over the same time."""
    if len(values) == length:
        return values
    positions = (np.arange(length) + 0.5) * len(values) / length - 0.5
    return np.interp(positions, np.arange(len(values)), values).astype(np.float32)


def convert_to_g(acceleration: np.ndarray, rate: float) -> np.ndarray:
    """Return (n, 3) readings in g, taking their unit from gravity. Readings without gravity are assumed to be in g."""
    means = _sample_rows(acceleration, rate, 2).mean(2)
    # An unsigned converter has its zero at half of its range, so that every reading is positive.
    offset = 2 ** np.round(np.log2(means.mean())) if means.min() > 64 else 0
    offset = offset if offset and abs(means / offset - 1).max() < 0.55 and np.all(acceleration[:1000] % 1 == 0) else 0
    gravity = np.median(np.linalg.norm(means - offset, axis=1))
    return ((acceleration - offset) / (gravity if gravity > 2 else 1)).astype(np.float32)
