"""The plain methods that the network is scored against: Gaussian filters and biharmonic interpolation."""

from collections.abc import Callable

import numpy as np
import scipy

from cardioviz.analysis.preprocessing.spatial import fill_nearest

MIN_WEIGHT = 1e-12  # of a Gaussian tap; smaller ones would make slow denormal products
SOLVE_FRAMES = 64


def build_gaussian_matrix(size: int, sigma: float) -> np.ndarray:
    distances = np.subtract.outer(np.arange(size), np.arange(size))
    weights = np.exp(-0.5 * (distances / max(sigma, 1e-3)) ** 2)
    return np.where(weights > MIN_WEIGHT, weights, 0).astype(np.float32)


def smooth_frames(frames: np.ndarray, observed: np.ndarray, sigma: float, temporal_sigma: float = 0) -> np.ndarray:
    """Return the Gaussian mean of the `observed` samples, (y, x) or (t, y, x), or `frames` where none is in reach."""
    rows, columns = (build_gaussian_matrix(side, sigma) for side in frames.shape[-2:])

    def convolve(values: np.ndarray) -> np.ndarray:
        if temporal_sigma and values.ndim == 3:
            values = scipy.ndimage.gaussian_filter1d(values, temporal_sigma, axis=0, truncate=3)
        return rows @ (values.reshape(-1, len(columns)) @ columns).reshape(values.shape) if sigma else values

    weights = convolve(observed.astype(np.float32))
    return np.divide(convolve(frames * observed), weights, out=frames.copy(), where=weights > MIN_WEIGHT)


def build_interpolator(known: np.ndarray, tissue: np.ndarray, order: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that fills frames (t, y, x) outside `known`: harmonic at `order` 1, and biharmonic at 2."""
    labels = scipy.ndimage.label(tissue | known)[0]
    domain = np.isin(labels, labels[known])  # a region without a known pixel has no solution
    unknown = (domain & ~known).ravel()
    if not unknown.any():
        return lambda frames: fill_nearest(frames, known)
    indices = np.arange(known.size).reshape(known.shape)
    vertical, horizontal = domain[1:] & domain[:-1], domain[:, 1:] & domain[:, :-1]
    pairs = (
        np.r_[indices[1:][vertical], indices[:, 1:][horizontal]],
        np.r_[indices[:-1][vertical], indices[:, :-1][horizontal]],
    )
    links = scipy.sparse.coo_array((np.ones(len(pairs[0])), pairs), (known.size,) * 2)
    laplacian = scipy.sparse.csgraph.laplacian(links + links.T).tocsr()
    equations = (laplacian @ laplacian if order == 2 else laplacian)[unknown]
    solver = scipy.sparse.linalg.splu(equations[:, unknown].tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
    boundary = equations[:, known.ravel()]

    def interpolate(frames: np.ndarray) -> np.ndarray:
        result = np.array(fill_nearest(frames, known), np.float32).reshape(len(frames), -1)
        for start in range(0, len(result), SOLVE_FRAMES):
            part = result[start : start + SOLVE_FRAMES]
            part[:, unknown] = solver.solve(-(boundary @ part[:, known.ravel()].T)).T
        return result.reshape(frames.shape)

    return interpolate
