"""The detection of each pixel's upstrokes, and its scaling by them."""

import numpy as np

from cardioviz.analysis.trace_kernels.baselines import DIASTOLIC, ENVELOPE, fit_baseline, fit_envelope
from cardioviz.analysis.trace_kernels.traces import (
    BASELINE,
    HEIGHT,
    TRACE_COUNT,
    accumulate_trace,
    compile_leaf,
    copy_traces,
    find_extremum,
    measure_levels,
)
from cardioviz.core.compilation import compile_kernel

MIN_RELATIVE_STEP, MIN_STEP_TO_NOISE = 0.15, 4.5  # of an upstroke, to the pixel's largest and to the noise
MAX_TAKEOFF = 0.75  # of the previous beat's amplitude; a rise from higher up is its dome


@compile_kernel
def _filter_steps(sums: np.ndarray, width: int, steps: np.ndarray) -> float:
    """Fill `steps` with the sum of `width` frames less that of the `width` before. Return its maximum."""
    frame_count = len(sums) - 1
    centre, after, inner = sums[width:], sums[2 * width :], steps[width:]
    for index in range(frame_count - 2 * width + 1):
        inner[index] = after[index] - 2 * centre[index] + sums[index]
    for reach in range(1, width):
        for frame in (reach, frame_count - reach):
            steps[frame] = (sums[frame + reach] - 2 * sums[frame] + sums[frame - reach]) * (width / reach) ** 0.5
    bits, largest = steps.view(np.int32), np.int32(0)  # positive floats sort as integers, whose maximum vectorises
    for frame in range(len(bits)):
        largest = max(largest, bits[frame])
    return float(np.int32(largest).view(np.float32))


@compile_leaf
def _find_next_step(steps: np.ndarray, start: int, threshold: float) -> tuple[int, int]:
    """Return the frame of the next maximum above `threshold`, or 0, and where the response has died away."""
    remaining, best = steps[start:], -1
    for index in range(len(remaining)):
        if remaining[index] > threshold:
            best = index
            break
    if best < 0:
        return 0, start
    end = best
    while end < len(remaining) and remaining[end] > threshold / 4:
        best = end if remaining[end] > remaining[best] else best
        end += 1
    return start + best, start + end


@compile_kernel
def _detect_upstrokes(
    sums: np.ndarray, steps: np.ndarray, noise: float, rise: float, duration: float
) -> tuple[np.ndarray, float]:
    """Return the maxima of a step filter, and its largest response. Unlike a threshold, it ignores drift and level."""
    frame_count = len(sums) - 1
    width = max(1, min(int(0.6 * rise + 0.5), frame_count // 4))
    largest = _filter_steps(sums, width, steps)
    if largest > 0:  # widen the filter until noise no longer sets the threshold
        excess = MIN_STEP_TO_NOISE * noise * (2 * width) ** 0.5 / (MIN_RELATIVE_STEP * largest)
        wider = int(min(width * excess**1.5, max(duration / 8, 2 * rise), duration / 2, frame_count / 4))
        if wider > width:
            width, largest = wider, _filter_steps(sums, wider, steps)
    threshold = max(MIN_RELATIVE_STEP * largest, MIN_STEP_TO_NOISE * noise * (2 * width) ** 0.5)
    upstrokes, count, frame, margin = (
        np.empty(frame_count // 2 + 1, np.int64),
        np.int64(0),
        np.int64(1),
        int(0.75 * rise),
    )
    while True:
        best, frame = _find_next_step(steps, frame, np.float32(threshold))
        if not best:
            break
        is_beat = margin <= best <= frame_count - margin  # else the movie has only part of the upstroke
        if is_beat and count and best - upstrokes[count - 1] < 3 * duration:
            previous = upstrokes[count - 1]
            low = find_extremum(sums, max(0, previous - int(3 * rise)), previous, width // 2, -1.0)[1]
            earliest = max((previous + best) // 2, best - int(3 * rise) - width)
            takeoff_frame, takeoff = find_extremum(sums, earliest, best, width // 2, -1.0)
            if takeoff - low > largest / width / 4:
                high = find_extremum(sums, previous, takeoff_frame, width // 2, 1.0)[1]
                is_beat = takeoff - low < MAX_TAKEOFF * (high - low)
        upstrokes[count] = best
        count += is_beat
    return upstrokes[:count], largest / width


@compile_kernel
def find_upstrokes(
    voltage: np.ndarray,
    start: int,
    stop: int,
    noise: np.ndarray,
    rise: float,
    duration: float,
    baseline_kind: int,
    amplitudes: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """Return the frames of the upstrokes, pixel after pixel, and fill in their `counts`.

    Unless `amplitudes` is empty, fill it in too, and scale each pixel that has an upstroke from 0 to 1 in place.
    """
    frame_count = len(voltage)
    traces, sums = np.empty((TRACE_COUNT, frame_count | 16), np.float32), np.zeros(frame_count + 1)
    steps, baseline = np.zeros(frame_count + 1, np.float32), np.empty(frame_count, np.float32)
    found, total = np.empty((stop - start) * (frame_count // 2 + 1), np.int32), 0
    for first in range(start, stop, TRACE_COUNT):
        count = min(TRACE_COUNT, stop - first)
        copy_traces(voltage, first, count, traces)
        for pixel in range(first, first + count):
            trace = traces[pixel - first]
            if np.isnan(noise[pixel]):
                continue
            accumulate_trace(trace, sums)
            upstrokes, scale = _detect_upstrokes(sums, steps, noise[pixel], rise, duration)
            counts[pixel] = len(upstrokes)
            for upstroke in upstrokes:
                found[total] = upstroke
                total += 1
            if len(amplitudes) and len(upstrokes):
                levels = measure_levels(sums, upstrokes, noise[pixel], scale, rise, duration)
                amplitude, lowest = 0.0, np.inf
                for index in range(len(upstrokes)):  # weighted by size, so that small beats do not set the scale
                    amplitude += (levels[HEIGHT, index] - levels[BASELINE, index]) ** 3
                    lowest = min(lowest, levels[BASELINE, index])
                amplitude = max(amplitude / max(((levels[HEIGHT] - levels[BASELINE]) ** 2).sum(), 1e-60), scale / 4)
                if baseline_kind == DIASTOLIC:
                    fit_baseline(sums, upstrokes, levels, duration, amplitude, baseline)
                elif baseline_kind == ENVELOPE:
                    amplitude = max(amplitude, fit_envelope(levels, baseline))
                else:
                    baseline[:] = lowest
                amplitudes[pixel], gain = amplitude, np.float32(1 / amplitude)
                for frame in range(frame_count):
                    trace[frame] = (trace[frame] - baseline[frame]) * gain
        if len(amplitudes):
            for frame in range(frame_count):
                row = voltage[frame, first:]
                for index in range(count):
                    row[index] = traces[index, frame]
    return found[:total].copy()
