"""Resampling between the input's frames and pixels and the network's."""

import numpy as np
import scipy


def resample(values: np.ndarray, shape: tuple[int, ...], times: np.ndarray | None = None) -> np.ndarray:
    """Resample frames (t, y, x) to `shape` by cubic convolution, aligning the outer edges.

    `times` are the fractional indices of the new frames. By default the end frames are aligned.
    """
    for axis in np.argsort(np.divide(shape, values.shape)):  # axes that shrink come first
        old, new = values.shape[axis], shape[axis]
        if old != new:
            positions = np.linspace(0, old - 1, new) if axis == 0 else (np.arange(new) + 0.5) * old / new - 0.5
            positions = times if axis == 0 and times is not None else positions
            # Space is antialiased. Time is not, since the network was trained on instantaneous frames.
            along = np.moveaxis(values, axis, 0)
            mixed = _build_cubic_matrix(positions, old, max(1, old / new) if axis else 1) @ along.reshape(old, -1)
            values = np.moveaxis(mixed.reshape(new, *along.shape[1:]), 0, axis)
    return values


def _build_cubic_matrix(positions: np.ndarray, count: int, width: float) -> scipy.sparse.csr_array:
    """Return the matrix that interpolates `count` samples at `positions` with Keys' kernel, widened by `width`."""
    radius = int(np.ceil(2 * width))
    taps = np.floor(positions)[:, None].astype(int) + np.arange(1 - radius, radius + 1)
    x = np.minimum(abs(taps - positions[:, None]) / width, 2)
    weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    rows = np.repeat(np.arange(len(positions)), 2 * radius)
    return scipy.sparse.csr_array((weights.ravel(), (rows, taps.clip(0, count - 1).ravel())), (len(positions), count))
