"""Spatial filters that ignore masked pixels."""

import numpy as np
import scipy

from cardioviz.analysis.threads import run_in_blocks
from cardioviz.core.errors import InputError


def blur(frames: np.ndarray, mask: np.ndarray, sigma: float, offset: np.ndarray | None = None) -> None:
    """Smooth each frame less `offset` in place with a Gaussian that is normalised over the pixels of `mask`."""
    from cardioviz.analysis.preprocessing import kernels

    if mask.ndim == 1:
        raise InputError("Smoothing needs a grid, not particles.")
    offsets = np.arange(-np.ceil(2.5 * sigma), np.ceil(2.5 * sigma) + 1)
    taps = np.exp(-0.5 * (offsets / sigma) ** 2).astype(np.float32)
    volume = (1,) * (3 - mask.ndim) + mask.shape
    inside, weight = mask.reshape(volume).copy(), np.ones(volume, np.float32)
    kernels.blur(weight.reshape(1, *volume), inside, taps, weight.copy(), np.zeros_like(weight))
    offset = np.zeros_like(weight) if offset is None else offset.reshape(volume)
    gain = np.divide(1, weight, out=np.zeros_like(weight), where=inside)
    volumes = frames.reshape(-1, *volume)
    run_in_blocks(lambda block: kernels.blur(volumes[block], inside, taps, gain, offset), len(frames), mask.size)


def compute_blur_shift(mask: np.ndarray, sigma: float) -> np.ndarray:
    """Return (pixels, 3): how far inwards of each pixel lies the centre of what `blur` averages, in (z, y, x)."""
    indices = np.indices(mask.shape, np.float32)
    centres = indices.copy()
    blur(centres, mask, sigma)
    return np.pad(((centres - indices) * mask).reshape(mask.ndim, -1).T, [(0, 0), (3 - mask.ndim, 0)]).astype(float)


def label_blocks(mask: np.ndarray, side: int) -> np.ndarray:
    """Return for each pixel of `mask` the consecutive label of its square block of `side` pixels."""
    rows, columns = np.nonzero(mask)
    return np.unique(rows // side * mask.shape[1] + columns // side, return_inverse=True)[1]


def fill_nearest(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return `values` (..., y, x) with each pixel outside `known` copied from the nearest known pixel."""
    if known.all():
        return values
    rows, columns = scipy.ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return values.reshape(*values.shape[:-2], -1).take(rows * known.shape[1] + columns, -1)
