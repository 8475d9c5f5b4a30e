"""Pulse-rate variability, by the definitions of the Task Force of the ESC and NASPE (1996)."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

if TYPE_CHECKING:
    import pandas as pd

SEGMENT_SECONDS, MIN_SPECTRUM_SECONDS, MIN_INTERVAL_COUNT = 300, 120, 8
MAX_DEVIATION = 0.3  # of a normal interval from the local median; more is a missed or a false pulse
TACHOGRAM_RATE = 4  # Hz
BANDS = ((0.04, 0.15), (0.15, 0.4))  # Hz
COLUMNS = "start end interval_count mean_nn_ms sdnn_ms rmssd_ms pnn50 sd1_ms sd2_ms lf_ms2 hf_ms2 lf_hf"


def compute_variability(beats: "pd.DataFrame", spans: np.ndarray) -> "pd.DataFrame":
    """Return a row for each 5 min of `spans`, rows of start and end in seconds, from the table of `beats`."""
    import pandas as pd

    times, is_normal = beats["time"].to_numpy(), (beats["label"] == "normal").to_numpy()
    intervals = np.where(is_normal & np.roll(is_normal, 1), beats["interval_ms"], np.nan)
    rows = []
    for span_start, span_end in spans:
        for start in np.arange(span_start, span_end, SEGMENT_SECONDS):
            first, stop = np.searchsorted(times, (start, end := min(start + SEGMENT_SECONDS, span_end)))
            segment = _remove_outliers(intervals[first + 1 : stop])
            if np.isfinite(np.diff(segment)).sum() >= MIN_INTERVAL_COUNT - 1:
                rows.append((start, end, *_measure_segment(times[first + 1 : stop], segment, end - start)))
    return pd.DataFrame(rows, columns=COLUMNS.split(), dtype=float)


def _remove_outliers(intervals: np.ndarray) -> np.ndarray:
    medians = np.full(len(intervals), np.nan)
    medians[np.isfinite(intervals)] = scipy.ndimage.median_filter(intervals[np.isfinite(intervals)], 9, mode="mirror")
    return np.where(abs(intervals / medians - 1) <= MAX_DEVIATION, intervals, np.nan)


def _measure_segment(times: np.ndarray, intervals: np.ndarray, seconds: float) -> tuple[float, ...]:
    valid, changes, sums = np.isfinite(intervals), np.diff(intervals), intervals[1:] + intervals[:-1]
    changes, sums, normal = changes[np.isfinite(changes)], sums[np.isfinite(sums)], intervals[valid]
    low = high = np.nan
    if seconds >= MIN_SPECTRUM_SECONDS:
        grid = np.arange(times[valid][0], times[valid][-1], 1 / TACHOGRAM_RATE)
        tachogram = scipy.interpolate.CubicSpline(times[valid], normal)(grid)
        frequency, density = scipy.signal.welch(tachogram, TACHOGRAM_RATE, nperseg=min(len(grid), 480))
        low, high = (density[(frequency >= a) & (frequency < b)].sum() * frequency[1] for a, b in BANDS)
    time_domain = normal.mean(), normal.std(ddof=1), np.sqrt(np.square(changes).mean()), (abs(changes) > 50).mean()
    poincare = changes.std(ddof=1) / np.sqrt(2), sums.std(ddof=1) / np.sqrt(2)
    return len(normal), *time_domain, *poincare, low, high, low / high if high else np.nan
