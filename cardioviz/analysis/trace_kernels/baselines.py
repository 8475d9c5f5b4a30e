"""The baseline under one pixel's beats."""

import numpy as np

from cardioviz.analysis.trace_kernels.traces import BASELINE, HEIGHT, TROUGH, average_window, compile_leaf
from cardioviz.core.compilation import compile_kernel

PREMATURE_FRACTION = 0.85  # of the previous cycle; the signal before such a beat may not be at rest
FINAL_KNOT_WEIGHT = 0.8  # against the trend, for the level after the last beat, which no upstroke confirms
ENVELOPE_BEATS = 6
MAX_REST_OFFSET = 0.3  # of the amplitude, from the baseline between beats
CONSTANT, DIASTOLIC, ENVELOPE = range(3)  # kinds of baseline


@compile_kernel
def fit_baseline(
    sums: np.ndarray, upstrokes: np.ndarray, levels: np.ndarray, duration: float, amplitude: float, baseline: np.ndarray
) -> None:
    """Fill `baseline` with a polyline through the diastolic levels, which follows drift but not alternans."""
    frame_count, count = len(baseline), 0
    gap = 4 * duration
    if len(upstrokes) > 1:
        gap = max(3 * duration, PREMATURE_FRACTION * (upstrokes[-1] - upstrokes[0]) / (len(upstrokes) - 1))
    frames, values = np.empty(len(upstrokes)), np.empty(len(upstrokes))
    for index in range(len(upstrokes)):
        if index:  # the second beat is compared with the cycle after it
            following = (upstrokes[2] if len(upstrokes) > 2 else frame_count) - upstrokes[1]
            usual = upstrokes[index - 1] - upstrokes[index - 2] if index > 1 else following
            is_premature = upstrokes[index] - upstrokes[index - 1] < min(3 * duration, PREMATURE_FRACTION * usual)
        else:
            is_raised = levels[BASELINE, 0] - levels[BASELINE, min(1, len(upstrokes) - 1)] > MAX_REST_OFFSET * amplitude
            is_premature = is_raised and upstrokes[0] < 2 * duration
        if not is_premature:
            frames[count], values[count] = levels[TROUGH, index], levels[BASELINE, index]
            count += 1
    if count >= 4:
        curvature = np.empty(count - 2)
        for index in range(count - 2):
            fraction = (frames[index + 1] - frames[index]) / (frames[index + 2] - frames[index])
            offset = values[index + 1] - values[index] - fraction * (values[index + 2] - values[index])
            curvature[index] = offset / 2 * (1 - 2 * (index % 2))
        for index in range(count):
            first = max(0, min(index - 4, count - 8))
            values[index] += curvature[first : first + 6].mean() * (1 - 2 * (index % 2))
    _interpolate_knots(frames[:count], values[:count], baseline)

    # A pause gets knots of its own.
    knot_frames, knot_values = (
        np.empty(count + int(frame_count / gap) + 1),
        np.empty(count + int(frame_count / gap) + 1),
    )
    knot_count, used, radius = 0, 0, int(duration / 8)
    for index in range(len(upstrokes) + 1):
        end = levels[TROUGH, index] - gap / 4 if index < len(upstrokes) else frame_count - 1.0
        frame = (upstrokes[index - 1] if index else 0) + gap
        while frame <= end:
            centre = min(int(frame), frame_count - 1 - radius)
            value = average_window(sums, centre, radius)
            if count >= 2 and index == len(upstrokes):  # a slow tail is no drift: subtract that of the beats before
                tails, tail_count = 0.0, 0
                for earlier in range(max(0, index - 4), index - 1):
                    same_phase = upstrokes[earlier] + centre - upstrokes[-1]
                    if same_phase <= levels[TROUGH, earlier + 1]:
                        tails, tail_count = (
                            tails + average_window(sums, same_phase, radius) - baseline[same_phase],
                            tail_count + 1,
                        )
                value = baseline[centre] + FINAL_KNOT_WEIGHT * (value - tails / max(1, tail_count) - baseline[centre])
            if count < 2 or abs(value - baseline[centre]) < MAX_REST_OFFSET * amplitude:
                knot_frames[knot_count], knot_values[knot_count] = centre, value
                knot_count += 1
            frame += gap
        if index < len(upstrokes) and used < count and frames[used] == levels[TROUGH, index]:
            knot_frames[knot_count], knot_values[knot_count] = frames[used], values[used]
            knot_count, used = knot_count + 1, used + 1
    if knot_count > count:
        _interpolate_knots(knot_frames[:knot_count], knot_values[:knot_count], baseline)


@compile_kernel
def fit_envelope(levels: np.ndarray, baseline: np.ndarray) -> float:
    """Fill `baseline` through the lowest trough of each few beats. Return the mean range of those groups."""
    beat_count = levels.shape[1]
    count = max(1, beat_count // ENVELOPE_BEATS)
    frames, values, total = np.zeros(count), np.full(count, np.inf), 0.0
    for group in range(count):
        highest = -np.inf
        for index in range(group * beat_count // count, (group + 1) * beat_count // count):
            values[group], highest = min(values[group], levels[BASELINE, index]), max(highest, levels[HEIGHT, index])
        frames[group] = levels[TROUGH, (2 * group + 1) * beat_count // (2 * count)]
        total += highest - values[group]
    _interpolate_knots(frames, values, baseline)
    return total / count


@compile_leaf
def _interpolate_knots(frames: np.ndarray, values: np.ndarray, target: np.ndarray) -> None:
    """Beyond the ends the line has the mean slope of the three nearest segments."""
    last = len(frames) - 1
    for index in range(-1, last + 1):
        left, right = (
            (0, min(3, last)) if index < 0 else (max(0, last - 3), last) if index == last else (index, index + 1)
        )
        slope = np.float32((values[right] - values[left]) / max(1.0, frames[right] - frames[left]))
        first, anchor = 0 if index < 0 else int(frames[index]), max(index, 0)
        segment = target[first : len(target) if index == last else int(frames[index + 1])]
        origin = np.float32(values[anchor] + slope * (first - frames[anchor]))
        for offset in range(len(segment)):
            segment[offset] = origin + slope * np.float32(np.int32(offset))
