"""Signal-quality checks on the raw signal, since the denoiser outputs a plausible rhythm for any input."""

import numpy as np
import scipy

from cardioviz.ppg.windows import WINDOW_SECONDS

FLAT_SECONDS, FLAT_RANGE = 3, 0.01  # the range is a fraction of the window's
RAIL_SECONDS = 0.35  # continuously on the upper rail
RAIL_FRACTION = 0.08  # of the samples; a sine wave has under half as many near its peak
TOP_TOLERANCE, BOTTOM_TOLERANCE = 3e-3, 2e-4  # a slow pulse rests near its trough, so the lower one is smaller


def detect_faults(rows: np.ndarray, duration: float = WINDOW_SECONDS) -> np.ndarray:
    """For each upright raw window of `duration` seconds, return "gap", "flat", "clipped" or ""."""
    count = int(duration)
    seconds = rows[:, : rows.shape[1] // count * count].reshape(len(rows), count, -1)
    low, high = rows.min(1, keepdims=True), rows.max(1, keepdims=True)
    with np.errstate(invalid="ignore"):
        span = high - low
        constant = np.ptp(seconds, axis=2) <= FLAT_RANGE * span
        top, bottom = rows >= high - TOP_TOLERANCE * span, rows <= low + BOTTOM_TOLERANCE * span
    flat = scipy.ndimage.minimum_filter1d(constant, FLAT_SECONDS, mode="constant").any(1)
    saturated = scipy.ndimage.minimum_filter1d(top, round(RAIL_SECONDS * seconds.shape[2]), mode="constant").any(1)
    clipped = saturated | (np.maximum(top.mean(1), bottom.mean(1)) > RAIL_FRACTION)
    return np.select([~np.isfinite(span[:, 0]), flat, clipped], ["gap", "flat", "clipped"], "")
