"""Which of a grid's pixels or a tissue's nodes are adjacent, and smoothing along those links."""

from typing import Any

import numpy as np
import scipy

from cardioviz.analysis.maps import Grid, PackedGrid
from cardioviz.geometry.nodes import NodeTissue
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.welding import get_edges

PARTICLE_NEIGHBOURS = 8


def find_adjacent_pairs(grid: Grid, is_active: np.ndarray) -> np.ndarray:
    """Return the flat indices (n, 2) of neighbours among the active pixels. In a recording they also span gaps."""
    if isinstance(grid.tissue, Surface):
        codes = np.unique(get_edges(grid.tissue.triangles).astype(np.int64) @ [len(is_active), 1])
        pairs = np.column_stack(np.divmod(codes, len(is_active)))
        return pairs[is_active[pairs].all(1)]
    if isinstance(grid.tissue, NodeTissue):
        nodes = np.flatnonzero(is_active)
        points, count = grid.tissue.points[nodes], min(len(nodes), PARTICLE_NEIGHBOURS + 1)
        neighbours = nodes[scipy.spatial.KDTree(points).query(points, range(1, count + 1))[1]]
        return np.column_stack([nodes.repeat(count - 1), neighbours[:, 1:].ravel()])
    if isinstance(grid, PackedGrid):
        return find_face_pairs(grid, is_active)
    shape = grid.mask.shape
    nearest = np.arange(is_active.size).reshape(shape)
    if not is_active.all():
        indices = scipy.ndimage.distance_transform_edt(
            ~is_active.reshape(shape), return_distances=False, return_indices=True
        )
        nearest = nearest[tuple(indices)]
    pairs = _pair_along_axes(nearest)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def find_face_pairs(grid: Grid, is_active: np.ndarray) -> np.ndarray:
    """Return the pairs of active pixels of a sheet or a volume that share a face."""
    return _pair_along_axes(grid.expand(np.where(is_active, np.arange(len(is_active)), -1), -1))


def _pair_along_axes(indices: np.ndarray) -> np.ndarray:
    """Pair adjacent `indices`, except those that are negative."""
    parts = []
    for axis in range(indices.ndim):
        view = indices.swapaxes(0, axis)
        is_pair = (view[:-1] | view[1:]) >= 0
        parts.append(np.column_stack([view[:-1][is_pair], view[1:][is_pair]]))
    return np.concatenate(parts)


def build_link_matrix(pairs: np.ndarray, weights: np.ndarray, count: int) -> Any:
    """Return the symmetric sparse matrix with `weights` at `pairs`."""
    matrix = scipy.sparse.csr_array((weights, pairs.T), (count, count))
    return matrix + matrix.T


def diffuse_values(values: np.ndarray, pairs: np.ndarray, sigma: float, dimensions: int) -> np.ndarray:
    """Smooth `values` (nodes, k) by about a Gaussian of `sigma` links. It keeps their sum, and crosses no gap."""
    degrees = np.bincount(pairs.ravel(), minlength=len(values))
    links = build_link_matrix(pairs, (1 / (1 + degrees[pairs].max(1))).astype(np.float32), len(values))
    step, typical = links + scipy.sparse.diags_array(1 - links.sum(1)), max(1.0, float(np.median(degrees[degrees > 0])))
    for _ in range(round(sigma**2 * dimensions * (1 + 1 / typical))):
        values = step @ values
    return values


def find_surface_patches(surface: Surface, mask: np.ndarray, nodes: np.ndarray, radius: int) -> np.ndarray:
    """Return for each of `nodes` a row of those within `radius` edges in `mask`, padded with -1."""
    pairs = find_adjacent_pairs(Grid(mask, tissue=surface), mask)
    step = build_link_matrix(pairs, np.ones(len(pairs), bool), len(mask)) + scipy.sparse.eye_array(
        len(mask), dtype=bool
    )
    reached = step[nodes]
    for _ in range(radius - 1):
        reached = reached @ step
    counts = np.diff(reached.indptr)
    patches = np.full((len(nodes), counts.max(initial=1)), -1)
    patches[np.arange(patches.shape[1]) < counts[:, None]] = reached.indices
    return patches
