"""The times at which each beat crosses levels between its own trough and peak."""

import numpy as np

from cardioviz.analysis.trace_kernels.traces import (
    BASELINE,
    BASELINE_NOISE,
    HEIGHT,
    PEAK,
    TRACE_COUNT,
    TROUGH,
    UPSTROKE_NOISE,
    accumulate_trace,
    average_window,
    choose_radius,
    compile_leaf,
    copy_traces,
    measure_levels,
)
from cardioviz.core.compilation import compile_kernel

MAX_AVERAGED_DROP = 0.7  # of the level of repolarisation, across half a moving average
MAX_EXTRAPOLATED_LEVEL, MAX_EXTRAPOLATED_TIME = 0.1, 0.25  # of the amplitude and the duration
MAX_FALL_NOISE = 0.025  # beyond it, noise shortens a beat more than a wider average distorts it


@compile_leaf
def _cross_upstroke(sums: np.ndarray, frame: int, trough: int, peak: int, level: float, radius: int) -> float:
    """Return the crossing of `level` that is nearest to `frame`."""
    while frame < peak and average_window(sums, frame, radius) <= level:
        frame += 1
    while frame > max(trough, 1) and average_window(sums, frame - 1, radius) > level:
        frame -= 1
    before, after = average_window(sums, max(frame - 1, 0), radius), average_window(sums, frame, radius)
    return frame - (after - level) / (after - before) if before <= level < after else np.nan


@compile_kernel
def _find_steepest(sums: np.ndarray, trough: int, peak: int, width: int) -> float:
    slopes, best = np.zeros(peak - trough + 3), 1
    for frame in range(max(trough, width), min(peak + 2, len(sums) - width)):
        slopes[frame - trough] = sums[frame + width] - 2 * sums[frame] + sums[frame - width]
    for index in range(1, len(slopes) - 1):
        best = index if slopes[index] > slopes[best] else best
    before, top, after = slopes[best - 1], slopes[best], slopes[best + 1]
    return trough + best - 0.5 + (before - after) / (2 * (before - 2 * top + after)) if top > max(before, 0) else np.nan


@compile_leaf
def _cross_downstroke(
    sums: np.ndarray, upstroke: int, peak: int, end: int, level: float, amplitude: float, radius: int
) -> float:
    """Return the first crossing of `level`, or infinity. One just beyond the next beat's start is extrapolated."""
    before, first = np.inf, peak
    while (
        first + 2 * radius < end
        and radius
        and average_window(sums, first + radius, min(radius, (first - upstroke) // 2)) > level + amplitude / 4
    ):
        first += radius  # still far above the level
    for frame in range(first, end + 1):
        value = average_window(sums, frame, min(radius, (frame - upstroke) // 2, end + radius // 2 - frame))
        if value < level and frame > first:
            return frame - (level - value) / (before - value) if before >= level else frame - 0.5
        before = value
    reach = (end - peak) // 4
    if reach and before - level < MAX_EXTRAPOLATED_LEVEL * amplitude:
        drop = average_window(sums, end - reach, radius) - before
        if (before - level) * reach < MAX_EXTRAPOLATED_TIME * (end - upstroke) * drop:
            return end + (before - level) * reach / drop
    return np.inf


@compile_leaf
def _time_repolarization(
    sums: np.ndarray,
    upstroke: int,
    peak: int,
    end: int,
    baseline: float,
    amplitude: float,
    fraction: float,
    radius: int,
) -> float:
    """Narrow the average where it would round the foot of a steep fall."""
    level = baseline + fraction * amplitude
    frame = _cross_downstroke(sums, upstroke, peak, end, level, amplitude, radius)
    if not radius or frame + radius >= end:
        return frame
    drop = average_window(sums, max(peak, int(frame) - radius), radius) - level
    narrower = int(radius * MAX_AVERAGED_DROP * fraction * amplitude / max(drop, 1e-6))
    return _cross_downstroke(sums, upstroke, peak, end, level, amplitude, narrower) if narrower < radius else frame


@compile_kernel
def measure_beats(
    voltage: np.ndarray,
    start: int,
    stop: int,
    upstrokes: np.ndarray,
    counts: np.ndarray,
    noise: np.ndarray,
    rise: float,
    duration: float,
    rising_levels: np.ndarray,
    falling_levels: np.ndarray,
    result: np.ndarray,
) -> None:
    """Fill `result` (quantity, beat, pixels) for `upstrokes` (pixels, beat), against each beat's own trough and peak.

    The quantities are the amplitude, the frame of the peak, and the frames at each level. A rising level of 0 stands
    for the steepest point.
    """
    frame_count = len(voltage)
    traces, sums = np.empty((TRACE_COUNT, frame_count | 16), np.float32), np.zeros(frame_count + 1)
    for first in range(start, stop, TRACE_COUNT):
        count = min(TRACE_COUNT, stop - first)
        copy_traces(voltage, first, count, traces)
        for pixel in range(first, first + count):
            if not counts[pixel]:
                continue
            accumulate_trace(traces[pixel - first], sums)
            frames = upstrokes[pixel, : counts[pixel]]
            levels = measure_levels(sums, frames, noise[pixel], 1.0, rise, duration)
            for beat, upstroke in enumerate(frames):
                trough, peak, baseline = int(levels[TROUGH, beat]), int(levels[PEAK, beat]), levels[BASELINE, beat]
                amplitude = levels[HEIGHT, beat] - baseline
                if amplitude <= 0:
                    continue
                result[0, beat, pixel], result[1, beat, pixel] = amplitude, peak
                radius = choose_radius(noise[pixel], UPSTROKE_NOISE * amplitude, 0.7 * rise)
                for index, fraction in enumerate(rising_levels):
                    result[2 + index, beat, pixel] = (
                        _cross_upstroke(sums, upstroke, trough, peak, baseline + fraction * amplitude, radius)
                        if fraction
                        else _find_steepest(sums, trough, peak, 1 + 2 * radius)
                    )
                end = int(levels[TROUGH, beat + 1]) if beat + 1 < len(frames) else frame_count - 1
                radius = choose_radius(noise[pixel], BASELINE_NOISE * amplitude, duration / 5)
                radius = max(radius, choose_radius(noise[pixel], MAX_FALL_NOISE * amplitude, duration / 2.5))
                for index, fraction in enumerate(falling_levels):
                    result[2 + len(rising_levels) + index, beat, pixel] = _time_repolarization(
                        sums, upstroke, peak, end, baseline, amplitude, fraction, radius
                    )
