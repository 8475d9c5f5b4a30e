"""The polarity and time scales of a recording's beats, from a sample of its traces."""

from typing import NamedTuple

import numpy as np

from cardioviz.analysis.preprocessing.signals import MIN_SKEW

MAX_TRACES, MAX_REACH = 128, 1500  # the reach is in frames, on each side of an upstroke
MIN_STEP_TO_NOISE = 10


class BeatShape(NamedTuple):
    is_inverted: bool
    rise_frames: float
    duration_frames: float


def estimate_beat_shape(traces: np.ndarray, noise: np.ndarray, upstroke: str) -> BeatShape:
    """Align `traces` (t, pixels) at their largest step, and measure their mean. `noise` is that of each."""
    span = np.ptp(traces, axis=0)
    pixels = np.flatnonzero(span > 0.3 * np.quantile(span, 0.9))
    if not len(pixels) or len(traces) < 8:
        return BeatShape(upstroke == "down", 1.0, max(1.0, len(traces) / 4))
    pixels = pixels[:: -(-len(pixels) // MAX_TRACES)]
    traces, noise = ((traces[:, pixels] - traces[0, pixels]) / span[pixels]).T, noise[pixels] / span[pixels]
    sums = np.pad(traces.cumsum(1, dtype=float), ((0, 0), (1, 0)))

    # Noise hides the steps at a short width, and a long one blurs the upstroke and the downstroke alike.
    widths, candidates = 2 ** np.arange(max(1, int(np.log2(traces.shape[1] / 8)) + 1)), []
    for width in widths:
        steps = (sums[:, 2 * width :] - 2 * sums[:, width:-width] + sums[:, : -2 * width]).astype(np.float32)
        steps -= steps.mean(1, keepdims=True)
        step_to_noise = np.median(abs(steps).max(1) / (noise * (2 * width) ** 0.5 + 1e-9))
        candidates.append((step_to_noise, width, steps))
        if step_to_noise > MIN_STEP_TO_NOISE or step_to_noise < 0.9 * max(ratio for ratio, *_ in candidates) > 5:
            break
    _, width, steps = max(candidates, key=lambda candidate: candidate[0])
    squares = np.square(steps)
    skew = float((squares * steps).mean() / (squares.mean() ** 1.5 or 1))
    is_inverted = upstroke == "down" or (upstroke == "auto" and skew < -MIN_SKEW)
    if is_inverted:
        traces, steps = -traces, -steps

    reach = min(MAX_REACH, traces.shape[1])
    starts = steps.argmax(1)
    response, beat = _average_aligned(steps, starts, reach), _average_aligned(traces, starts + width, reach)
    half = response[reach] / 2
    sides = (np.minimum.accumulate(side)[::-1] for side in (response[reach:], response[reach::-1]))
    observed_width = sum(np.interp(half, side, np.arange(reach, -1, -1)) for side in sides)
    rise = max(1.0, observed_width**2 - 0.5 * width**2) ** 0.5
    low = beat[max(0, reach - int(2 * rise) - 1) : reach].min()
    peak = reach + int(beat[reach : reach + int(2 * rise) + 1].argmax())
    falls = np.flatnonzero(beat[peak:] < (low + beat[peak]) / 2)
    return BeatShape(is_inverted, rise, max(rise, float(peak - reach + falls[0] if len(falls) else reach)))


def _average_aligned(traces: np.ndarray, centres: np.ndarray, reach: int) -> np.ndarray:
    frames = centres[:, None] + np.arange(-reach, reach + 1)
    return np.take_along_axis(traces, frames.clip(0, traces.shape[1] - 1), 1).mean(0, dtype=float)
