"""Resampling of timestamped samples to a uniform rate, with NaN in the gaps."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.ppg.formats.clocks import ClockError
from cardioviz.ppg.recording import MAX_RATE, require_capacity, require_length, require_rate

MAX_STEP_SECONDS, MIN_GAP_SECONDS = 2.5, 0.05
MAX_INTERPOLATED_SAMPLES = 3.5
SMOOTHING_SECONDS = 60


@dataclass(frozen=True)
class SampleTiming:
    """`tick` is the period of a clock that is coarser than the sampling interval or stamps packets, and otherwise 0.

    If the ticks are `exact`, a tick with too few samples indicates a loss.
    """

    rate: float
    max_step: float
    tick: float = 0.0
    exact: bool = False

    def mark_gaps(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the indices that follow a gap. Set `values` to NaN in each tick with a loss at an unknown position."""
        gap_ends = 1 + np.flatnonzero(np.diff(times) > self.max_step)
        if not self.exact:
            return gap_ends
        starts = _find_tick_starts(times, self.tick)
        deficit = np.diff(times[starts] * self.rate - starts)
        lossy = np.flatnonzero(deficit > max(MAX_INTERPOLATED_SAMPLES, MIN_GAP_SECONDS * self.rate))
        for start, stop in zip(starts[lossy], starts[lossy + 1], strict=True):
            values[start:stop] = np.nan
        return np.union1d(gap_ends, starts[lossy + 1])

    def compute_positions(self, times: np.ndarray) -> np.ndarray:
        """Return the fractional output index of each sample of a segment without gaps."""
        indices = np.arange(len(times))
        lag = times * self.rate - indices
        if self.tick:
            anchors = starts if len(starts := _find_tick_starts(times, self.tick)) else indices[:1]
            width = min(len(lag), round(SMOOTHING_SECONDS * self.rate))
            lag = scipy.ndimage.uniform_filter1d(np.interp(indices, anchors, lag[anchors]), width)
        return indices + round(lag[0]) if np.ptp(lag) < 1 else np.maximum.accumulate(indices + lag)


def _find_tick_starts(times: np.ndarray, tick: float) -> np.ndarray:
    """Return the index of the first sample of each tick, whose timestamp is the most accurate."""
    return 1 + np.flatnonzero(np.diff(times) > tick / 4)


def _estimate_timing(times: np.ndarray) -> SampleTiming:
    steps = np.diff(times)
    if not len(steps):
        raise InputError("The file has a single sample, which is too short to screen.")
    if not steps.any():
        raise ClockError("The timestamps are constant.")
    if (steps < 0).mean() > 0.5 or steps.max() <= 0:
        raise InputError("The timestamps are in descending order. Sort the rows with the oldest first.")
    short = steps[abs(steps) <= MAX_STEP_SECONDS]
    if len(short) < len(steps) / 2:
        require_rate(min(1, float(1 / np.median(steps[steps > 0]))))
    if short.mean() * MAX_RATE < 1 - 1e-6:
        raise ClockError("The timestamps are too coarse to give a rate, or are not in their stated unit.")
    if (short < short.mean() / 4).mean() > 0.05:
        return _estimate_coarse_timing(times, short[short > short.mean()])
    median = np.median(short)
    max_step, regular = max(MIN_GAP_SECONDS, MAX_INTERPOLATED_SAMPLES * median), short[abs(short - median) < median / 2]
    inliers = regular if len(regular) > 0.95 * len(short) else short[abs(short) <= max_step]
    return SampleTiming(float(f"{1 / inliers.mean():.7g}"), max_step)


def _estimate_coarse_timing(times: np.ndarray, ticks: np.ndarray) -> SampleTiming:
    tick, max_step = float(np.median(ticks)), max(2 * MIN_GAP_SECONDS, 1.9 * np.quantile(ticks, 0.9, method="lower"))
    starts = _find_tick_starts(times, tick)
    counts, spans = np.diff(starts), np.diff(times[starts])
    complete = abs(spans) <= max_step
    if not complete.any():
        raise ClockError("The timestamps change too rarely to give a rate.")
    deficit = (spans * counts[complete].sum() / spans[complete].sum() - counts)[complete]
    deficit -= np.median(deficit)
    if exact := bool(np.quantile(abs(deficit), 0.6) < 1.5):
        complete[complete] = deficit < max(MAX_INTERPOLATED_SAMPLES, MIN_GAP_SECONDS * np.median(counts) / tick)
    return SampleTiming(float(f"{counts[complete].sum() / spans[complete].sum():.7g}"), max_step, tick, exact)


def resample_chunks(chunks: Iterable[list[np.ndarray]]) -> tuple[np.ndarray, float]:
    """Return (sample, channel) and its rate, from chunks of (values, seconds since the first sample)."""
    signal, timing, origin = bytearray(), None, None  # a bytearray grows in place
    times, values = np.empty(0), np.empty((0, 1))
    for new_values, new_times in chunks:
        valid = np.flatnonzero(np.isfinite(new_times))
        if 0 < len(valid) < len(new_times):  # interpolate missing timestamps between valid ones
            new_times = np.interp(np.arange(len(new_times)), valid, new_times[valid], np.nan, np.nan)
            valid = np.flatnonzero(np.isfinite(new_times))
        times, width = np.append(times[-1:], new_times[valid]), new_values.shape[1]
        values = np.append(values[-1:], new_values[valid]).reshape(-1, width)
        timing = timing or _estimate_timing(times)
        require_rate(timing.rate)
        steps = np.diff(times)
        if steps.min(initial=0) < -timing.max_step:
            raise ClockError(f"The timestamps decrease by {-steps.min():.6g} s after {times[steps.argmin()]:.6g} s.")
        require_length(times[-1] * timing.rate, timing.rate)
        require_capacity((times[-1] - times[0]) * timing.rate, timing.rate, width)
        gap_ends = timing.mark_gaps(times, values)
        for index, segment in enumerate(map(slice, [0, *gap_ends], [*gap_ends, None], strict=True)):
            positions, length = timing.compute_positions(times[segment]), len(signal) // (4 * width)
            origin = positions[0] if origin is None else origin
            start = max(round(positions[0] - origin), length + 1) if index else length
            grid = np.arange(start, round(positions[-1] - origin) + 1)
            signal += np.full((start - length) * width, np.nan, np.float32).data
            channels = [np.interp(grid, positions - origin, channel) for channel in values[segment].T]
            signal += np.stack(channels, 1, dtype=np.float32).ravel().data
    assert timing
    return np.frombuffer(signal, np.float32).reshape(-1, width), timing.rate
