"""The search for upstrokes and fiducial points in a whole recording."""

from collections.abc import Sequence

import numpy as np

from cardioviz.analysis.threads import CACHE_LINE, run_in_blocks

MIN_FRAMES = 32  # needed to tell beats, drift and noise apart
MIN_WEAK_STEP, MIN_WEAK_STEP_TO_NOISE = 0.06, 2.5  # of the amplitude, and of the filtered noise


def scan_upstrokes(
    flat: np.ndarray,
    noise: np.ndarray,
    rise: float,
    duration: float,
    baseline_kind: int = 0,
    amplitudes: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the upstroke frames (pixels, beat) and their counts. With `amplitudes`, also normalise `flat` in place."""
    from cardioviz.analysis.trace_kernels.detection import find_upstrokes

    counts, found = np.zeros(len(noise), np.int64), {}
    settings = noise.astype(float), float(rise), float(duration), baseline_kind
    outputs = np.zeros(0, np.float32) if amplitudes is None else amplitudes, counts

    def scan_block(pixels: slice) -> None:
        found[pixels.start] = find_upstrokes(flat, pixels.start, min(pixels.stop, len(noise)), *settings, *outputs)

    run_in_blocks(scan_block, len(noise), len(flat), 4 * CACHE_LINE)
    upstrokes = np.zeros((len(noise), max(1, int(counts.max()))), np.int64)
    upstrokes[np.arange(upstrokes.shape[1]) < counts[:, None]] = np.concatenate([found[key] for key in sorted(found)])
    return upstrokes, counts


def find_weak_upstrokes(
    flat: np.ndarray, pixels: np.ndarray, expected: np.ndarray, noise: np.ndarray, rise: float
) -> np.ndarray:
    """Return the frame of a step near each of `expected` that stands out from the slope around it, or NaN."""
    width = int(np.ceil(1.5 * rise))
    first = np.rint(expected).astype(int) - 4 * width
    frames = first + np.arange(8 * width + 1)[:, None]
    sums = flat[frames.clip(0, len(flat) - 1), pixels].cumsum(0)
    steps = (sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width]) / width
    best, columns = 2 * width + steps[2 * width : 4 * width + 1].argmax(0), np.arange(len(pixels))
    height = steps[best, columns] - np.minimum(
        (steps[best - 2 * width, columns] + steps[best + 2 * width, columns]) / 2, 0
    )
    is_step = height > np.maximum(MIN_WEAK_STEP, MIN_WEAK_STEP_TO_NOISE * noise * (3 / width) ** 0.5)
    return np.where(is_step & (first >= 0) & (frames[-1] < len(flat)), first + best + width + 1, np.nan)


def measure_fiducial_points(
    flat: np.ndarray,
    upstrokes: np.ndarray,
    counts: np.ndarray,
    noise: np.ndarray,
    rise: float,
    duration: float,
    rising_levels: Sequence[float],
    falling_levels: Sequence[float],
) -> np.ndarray:
    """Return (quantity, beat, pixels): the amplitude, the peak's frame, and the frame at each level."""
    from cardioviz.analysis.trace_kernels.fiducials import measure_beats

    levels = np.array(rising_levels, float), np.array(falling_levels, float)
    result = np.full((2 + len(rising_levels) + len(falling_levels), *upstrokes.shape[::-1]), np.nan, np.float32)
    arguments = upstrokes, counts, noise.astype(float), float(rise), float(duration), *levels, result

    def measure_block(pixels: slice) -> None:
        measure_beats(flat, pixels.start, min(pixels.stop, len(counts)), *arguments)

    run_in_blocks(measure_block, len(counts), len(flat), 4 * CACHE_LINE)
    return result
