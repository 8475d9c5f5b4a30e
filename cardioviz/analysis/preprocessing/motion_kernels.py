"""Compiled passes of motion correction. Inner loops are contiguous or have unsigned indices, so that they vectorise."""

from functools import partial

import numpy as np

from cardioviz.core.compilation import compile_kernel

RADIUS = 4  # of both filters, in pixels
PADDING = RADIUS + 2  # the cubic spline reads 2 pixels past the frame

_OFFSETS = np.arange(RADIUS + 1)
# Symmetric filters, from the centre tap outwards: the inverse of the cubic B-spline, and the window of the local gain.
SPLINE_TAPS, GAIN_TAPS = (
    (taps / (2 * taps.sum() - taps[0])).astype(np.float32)
    for taps in ((3**0.5 - 2) ** _OFFSETS * [1, 1, 1, 1, 0.85], np.exp(-0.5 * (_OFFSETS / 1.8) ** 2))
)

_compile_fast = partial(compile_kernel, fastmath=True, error_model="numpy")


@_compile_fast
def convolve(source: np.ndarray, taps: np.ndarray, target: np.ndarray) -> None:
    """Filter both axes of `source` into `target`, which is smaller by `RADIUS` on each side."""
    line = np.empty(source.shape[1], np.float32)
    for y in range(len(target)):
        for x in range(len(line)):
            total = taps[0] * source[y + RADIUS, x]
            for tap in range(1, RADIUS + 1):
                total += taps[tap] * (source[y + RADIUS - tap, x] + source[y + RADIUS + tap, x])
            line[x] = total
        for x in range(target.shape[1]):
            total = taps[0] * line[x + RADIUS]
            for tap in range(1, RADIUS + 1):
                total += taps[tap] * (line[np.uint64(x + RADIUS - tap)] + line[np.uint64(x + RADIUS + tap)])
            target[y, x] = total


@_compile_fast
def warp(
    padded: np.ndarray,
    flow: np.ndarray,
    mask: np.ndarray,
    nearest: np.ndarray,
    reference: np.ndarray,
    warped: np.ndarray,
    valid: np.ndarray,
) -> None:
    """Sample `padded` frames at each pixel plus its `flow` (t, 2, y, x) by cubic spline, into `warped`.

    `nearest` (2, y, x) is the closest pixel of `mask`. Where a sample is outside `mask`, `valid` is False and
    `warped` has the texture of `reference` at the relative brightness of the closest visible tissue.
    """
    height, width = reference.shape
    spline = np.empty((height + 4, width + 4), np.float32)
    values, stride = spline.reshape(-1), np.uint64(width + 4)
    last_start = np.uint64(height * (width + 4) + width)
    starts, weights = np.empty(width, np.uint32), np.empty((8, width), np.float32)
    rounded = np.empty((2, width), np.int32)
    zero, half, one, sixth = np.float32(0), np.float32(0.5), np.float32(1), np.float32(1 / 6)
    for frame in range(len(padded)):
        convolve(padded[frame], SPLINE_TAPS, spline)
        for y in range(height):
            for x in range(width):
                starts[x] = width + 5
            for axis in range(2):
                limit, step = np.float32(reference.shape[axis] - 1), np.int32(1 if axis else width + 4)
                for x in range(width):
                    position = np.float32(np.int32(x * axis + y * (1 - axis))) + flow[frame, axis, y, x]
                    position = min(max(position, zero), limit)
                    index = np.int32(position)
                    after = position - np.float32(index)
                    before = one - after
                    starts[x] += index * step
                    weights[4 * axis, x] = sixth * before * before * before
                    weights[4 * axis + 1, x] = sixth + half * before * (one + before * after)
                    weights[4 * axis + 2, x] = sixth + half * after * (one + before * after)
                    weights[4 * axis + 3, x] = sixth * after * after * after
            for x in range(width):
                start, total = min(np.uint64(starts[x]), last_start), zero  # in bounds for a NaN flow too
                for row in range(4):
                    subtotal = zero
                    for column in range(4):
                        subtotal += weights[4 + column, x] * values[start + np.uint64(column)]
                    total += weights[row, x] * subtotal
                    start += stride
                warped[frame, y, x] = total
            for x in range(width):
                rounded[0, x] = np.int32(np.floor(flow[frame, 0, y, x] + half)) + y
                rounded[1, x] = np.int32(np.floor(flow[frame, 1, y, x] + half)) + x
            for x in range(width):
                row, column = rounded[0, x], rounded[1, x]
                valid[frame, y, x] = is_valid = (
                    np.uint32(row) < height and np.uint32(column) < width and mask[np.uint32(row), np.uint32(column)]
                )
                if not is_valid:
                    source = min(max(row, 0), height - 1), min(max(column, 0), width - 1)
                    row = min(max(y + nearest[0][source] - row, 0), height - 1)
                    column = min(max(x + nearest[1][source] - column, 0), width - 1)
                    warped[frame, y, x] *= reference[y, x] / reference[row, column]


@_compile_fast
def sum_residuals(
    warped: np.ndarray, valid: np.ndarray, reference: np.ndarray, terms: np.ndarray, cell_side: int, sums: np.ndarray
) -> None:
    """Replace `warped` by its residual against `reference` after division by a local gain, and sum it over cells.

    `terms` holds the masked reference, the reciprocal of its filtered square, and its two derivatives. To `sums`
    (t, 3, cell rows, x) are added the residual's products with both derivatives and with itself.
    """
    height, width = reference.shape
    product = np.zeros((height + 2 * RADIUS, width + 2 * RADIUS), np.float32)
    gain = np.empty((height, width), np.float32)
    for frame in range(len(warped)):
        for y in range(height):
            for x in range(width):
                product[y + RADIUS, x + RADIUS] = warped[frame, y, x] * terms[0, y, x]
        convolve(product, GAIN_TAPS, gain)
        for y in range(height):
            for x in range(width):
                residual = warped[frame, y, x] / max(gain[y, x] * terms[1, y, x], np.float32(0.05)) - reference[y, x]
                warped[frame, y, x] = residual * np.float32(valid[frame, y, x] & (terms[0, y, x] > 0))
            for term in range(3):
                factors = terms[2 + term, y] if term < 2 else warped[frame, y]
                totals = sums[frame, term, y // cell_side]
                for x in range(width):
                    totals[x] += warped[frame, y, x] * factors[x]
