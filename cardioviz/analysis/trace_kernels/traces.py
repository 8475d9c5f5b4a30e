"""Moving averages of one pixel's trace, and the trough and peak of its beats."""

import functools

import numpy as np

from cardioviz.core.compilation import compile_kernel

compile_leaf = functools.partial(compile_kernel, _nrt=False, error_model="numpy")  # reference counts would dominate

TRACE_COUNT = 64  # copied at a time: a few cache lines of each frame
EXTREMUM_BIAS = 0.8  # standard deviations by which the search for a trough or peak selects noise
# The noise, as a fraction of the amplitude, to which temporal averaging aims to bring each estimate.
BASELINE_NOISE, PEAK_NOISE, UPSTROKE_NOISE = 0.007, 0.015, 0.015
TROUGH, BASELINE, PEAK, HEIGHT = range(4)  # rows of the levels: two frames, and the values there


@compile_leaf
def copy_traces(voltage: np.ndarray, first: int, count: int, traces: np.ndarray) -> None:
    for frame in range(len(voltage)):
        row = voltage[frame, first:]
        for index in range(count):
            traces[index, frame] = row[index]


@compile_leaf
def accumulate_trace(trace: np.ndarray, sums: np.ndarray) -> None:
    total = 0.0
    for frame in range(len(sums) - 1):
        total += trace[frame]
        sums[frame + 1] = total


@compile_leaf
def average_window(sums: np.ndarray, frame: int, radius: int) -> float:
    radius = max(0, min(radius, frame, len(sums) - 2 - frame))
    return (sums[frame + radius + 1] - sums[frame - radius]) / (2 * radius + 1)


@compile_leaf
def choose_radius(noise: float, target: float, max_width: float) -> int:
    return int(min((noise / target) ** 2, max_width) / 2)


@compile_leaf
def find_extremum(sums: np.ndarray, first: int, last: int, radius: int, sign: float) -> tuple[int, float]:
    """Return the frame and value of the maximum of `sign` times the moving average. The last of equals wins."""
    best_frame, best, width = first, -np.inf, 2 * radius + 1
    for frame in range(first, max(first, min(last, len(sums) - 2)) + 1):
        if radius <= frame < len(sums) - 1 - radius:
            value = sign * (sums[np.uintp(frame + radius + 1)] - sums[np.uintp(frame - radius)])
        else:
            value = sign * width * average_window(sums, frame, radius)
        if value >= best:
            best_frame, best = frame, value
    return best_frame, sign * best / width


@compile_kernel
def measure_levels(
    sums: np.ndarray, upstrokes: np.ndarray, noise: float, scale: float, rise: float, duration: float
) -> np.ndarray:
    """Return the trough before each upstroke and the peak after it. `scale` is roughly the pixel's amplitude."""
    levels = np.empty((4, len(upstrokes)))
    low_radius = choose_radius(noise, BASELINE_NOISE * scale, duration / 4)
    high_radius = choose_radius(noise, PEAK_NOISE * scale, max(rise / 2, duration / 30))
    for index, upstroke in enumerate(upstrokes):
        earliest = (upstrokes[index - 1] + upstroke) // 2 if index else 0
        frame, value = find_extremum(
            sums, max(earliest, upstroke - int(3 * rise) - low_radius), upstroke, low_radius, -1.0
        )
        levels[TROUGH, index], levels[BASELINE, index] = (
            frame,
            value + EXTREMUM_BIAS * noise / (2 * low_radius + 1) ** 0.5,
        )
    for index, upstroke in enumerate(upstrokes):
        latest = upstroke + int(duration + 2 * rise)
        if index + 1 < len(upstrokes):
            latest = min(latest, int(levels[TROUGH, index + 1]))
        frame, value = find_extremum(sums, np.int64(upstroke), latest, high_radius, 1.0)
        levels[PEAK, index], levels[HEIGHT, index] = frame, value - EXTREMUM_BIAS * noise / (2 * high_radius + 1) ** 0.5
    return levels
