"""Merging of coincident vertices, and removal of cells that a mesh lists twice."""

import numpy as np
import scipy

from cardioviz.core.arrays import label_components

MERGE_TOLERANCE = 1e-5  # of the mesh's size; closer vertices are merged


def weld_points(points: np.ndarray) -> np.ndarray:
    """Return for each point the index of the first one that coincides with it."""
    tolerance = MERGE_TOLERANCE * float(np.ptp(points, axis=0).max())
    labels = label_components(scipy.spatial.KDTree(points).query_pairs(tolerance, output_type="ndarray"), len(points))
    return np.unique(labels, return_index=True)[1][labels]


def find_distinct_cells(corners: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first cell of each set of corners, and how often it occurs. Cell i starts at `corners[offsets[i]]`."""
    keys = _draw_keys(corners.max() + 1)
    return np.unique(np.add.reduceat(keys[corners], offsets), return_index=True, return_counts=True)[1:]


def remove_duplicate_triangles(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return `triangles` with each listed once, except on an interface, which belongs to both adjacent solids."""
    welded = weld_points(points)[triangles]
    first, counts = find_distinct_cells(welded.ravel(), np.arange(0, welded.size, 3))
    if counts.max() == 1:
        return triangles
    edge, valence = index_edges(welded[first])
    owner, is_repeated = np.arange(len(first)).repeat(3), counts.repeat(3) > 1
    # A patch of repeated triangles is an interface if other triangles continue on two sides of its border.
    is_inner = is_repeated & (valence == 2)
    links = np.column_stack([owner, len(first) + edge])[is_inner]
    patch = label_components(links, len(first) + edge.max() + 1)[owner]
    is_border = is_repeated & ((valence != 2) | (np.bincount(edge, is_repeated)[edge] == 1))
    is_interface = np.bincount(patch, is_border * np.where(valence > 2, 1, -1))[patch[::3]] > 0
    is_kept = np.isin(np.arange(len(triangles)), first)
    last = len(triangles) - 1 - find_distinct_cells(welded[::-1].ravel(), np.arange(0, welded.size, 3))[0]
    is_kept[last[is_interface]] = True
    return triangles[is_kept]


def separate_closed_runs(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each closed run of consecutive `triangles` its own points. An STL file's solids share those that touch."""
    keys = _draw_keys(len(points))[get_edges(triangles)]
    edge_keys = (keys[:, 0] * keys[:, 1]) * (keys[:, 0] != keys[:, 1])
    is_end = np.bitwise_xor.accumulate(edge_keys)[2::3] == 0  # every edge so far has occurred twice
    codes = (np.cumsum(is_end) - is_end)[:, None] * len(points) + triangles
    used, inverse = np.unique(codes, return_inverse=True)
    return points[used % len(points)], inverse


def _draw_keys(count: int) -> np.ndarray:
    """Return random odd numbers, whose sums and products identify sets of points."""
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def get_edges(triangles: np.ndarray) -> np.ndarray:
    """Return the three edges of each triangle as rows, the lower index first."""
    return np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)


def index_edges(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each row of `get_edges` the index of its edge, and the number of triangles at that edge."""
    codes = get_edges(triangles).astype(np.int64) @ [triangles.max() + 1, 1]
    _, edge, valence = np.unique(codes, return_inverse=True, return_counts=True)
    return edge, valence[edge]
