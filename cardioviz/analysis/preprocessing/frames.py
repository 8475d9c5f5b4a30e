"""Conversion of a recording to float32, and repair of its dropped and dark frames."""

import math
from typing import Any

import numpy as np
import scipy

from cardioviz.analysis.threads import run_in_blocks
from cardioviz.core.arrays import as_numbers
from cardioviz.core.errors import InputError
from cardioviz.core.resources import require_memory

BYTES_PER_SAMPLE = 4.2  # the preprocessed copy, and the times of its beats
CHUNK_SAMPLES = 2**24  # read from disk at a time
MIN_JUMP, MIN_JUMP_TO_NOISE = 0.75, 10  # of a bad frame's mean, to the range of the others and to their noise
MAX_BAD_FRACTION, SHUTTER_FRAMES, MIN_BLANK_PIXELS = 0.05, 3, 16


def load_frames(frames: Any, binning: int) -> np.ndarray:
    """Return a float32 copy of `frames`, with squares of `binning` pixels averaged. Masked values become NaN."""
    if binning > min(frames.shape[-2:]):
        raise InputError(f"binning={binning} exceeds the frames, which have the shape {frames.shape[1:]}.")
    shape = (*frames.shape[:-2], *(side // binning for side in frames.shape[-2:]))
    require_memory(
        BYTES_PER_SAMPLE * math.prod(shape),
        f"Measuring {shape[0]:,} frames",
        lambda fraction: (
            f"Take {int(fraction * shape[0]):,} frames at a time, or set binning={math.ceil(binning / fraction**0.5)}."
        ),
    )
    result, step = np.empty(shape, np.float32), max(1, CHUNK_SAMPLES // math.prod(frames.shape[1:]))
    for start in range(0, len(result), step):
        chunk = frames[start : start + step]
        if isinstance(chunk, np.ma.MaskedArray):
            chunk = np.ma.filled(chunk.astype(np.float32), np.nan)
        _copy_binned(as_numbers(chunk, "The movie"), result[start : start + step], binning)
    return result


def _copy_binned(source: np.ndarray, target: np.ndarray, binning: int) -> None:
    def copy_block(block: slice) -> None:
        target[block] = bin_pixels(source[block], binning)

    run_in_blocks(copy_block, len(source), source[0].size // 4 + 1)


def bin_pixels(values: np.ndarray, binning: int) -> np.ndarray:
    """Average squares of the last two axes. Rows and columns that fill no square are dropped."""
    if binning == 1:
        return values
    rows, columns = (side - side % binning for side in values.shape[-2:])
    total = np.zeros((*values.shape[:-2], rows // binning, columns // binning), np.float32)
    for row, column in np.ndindex(binning, binning):
        total += values[..., row:rows:binning, column:columns:binning]
    return total / binning**2


def find_bad_frames(traces: np.ndarray, is_noisy: bool) -> np.ndarray:
    """Return the frames of `traces` (t, pixels) that are dropped, dark or lit by a flash."""
    means = traces.mean(1, dtype=float)
    is_bad, typical = np.zeros(len(means), bool), np.median(means)
    if typical > 0:  # a closed shutter or a lamp that is off, for any time
        is_dark = scipy.ndimage.binary_dilation(means < typical / 2, iterations=SHUTTER_FRAMES)
        if is_dark.any() and not is_dark.all() and means[~is_dark].min() > 0.75 * typical:
            lit = means[~is_dark]
            is_bad = is_dark & (means < lit.min() - 0.1 * np.ptp(lit))
    if is_noisy and traces.shape[1] >= MIN_BLANK_PIXELS:
        is_bad |= np.ptp(traces, axis=1) == 0
    if is_bad.all():
        return np.zeros(0, int)
    frames = np.flatnonzero(~is_bad)
    smooth = scipy.ndimage.median_filter(means[frames], 5, mode="mirror")
    jumps = abs(means[frames] - smooth)
    limit = max(
        MIN_JUMP * np.median(np.ptp(traces[frames[jumps <= np.quantile(jumps, 1 - MAX_BAD_FRACTION)]], axis=0)),
        MIN_JUMP_TO_NOISE * np.median(abs(np.diff(means))),
    )
    is_bad[frames[jumps > limit]] = True
    return np.flatnonzero(is_bad)


def replace_frames(frames: np.ndarray, bad: np.ndarray) -> None:
    """Interpolate the frames at the indices `bad` in place. At an end, the nearest good frame is repeated."""
    good = np.delete(np.arange(len(frames)), bad)
    for index, position in zip(bad, np.interp(bad, good, np.arange(len(good))), strict=True):
        before, after = frames[good[int(position)]], frames[good[math.ceil(position)]]
        frames[index] = before + np.float32(position % 1) * (after - before)
