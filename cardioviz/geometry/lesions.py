"""The nodes within a transmural line of ablation."""

import itertools

import numpy as np
import scipy

END_MARGIN_MM = 0.75  # beyond each end, so that a line joins what it was drawn up to
WALL_RADIUS, MAX_WALL = 0.13, 0.2  # of the tissue's size: the region that gives the wall's normal, and its thickness
MAX_HALVINGS = 12


def find_line_nodes(nodes: np.ndarray, spacing: float, is_thin: bool, points: np.ndarray, width: float) -> np.ndarray:
    """Return which of `nodes` (n, xyz) lie in a line of `width` through `points`, which follows the tissue.

    Its ends are square, so a gap between two lines is as wide as it was drawn. One point makes a round lesion.
    """
    tree = scipy.spatial.KDTree(nodes, balanced_tree=False)
    path = _trace_path(tree, spacing, points)
    samples, owners = (path, np.arange(len(path))) if is_thin else _extend_through_wall(tree, spacing, path)
    radius = max(width / 2, 0.9 * spacing)  # a thinner line would leak between diagonal neighbours
    distances, nearest = scipy.spatial.KDTree(samples).query(nodes, distance_upper_bound=radius)
    is_inside = np.isfinite(distances)
    travelled = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    if travelled[-1] > radius and np.linalg.norm(path[0] - path[-1]) > 2 * END_MARGIN_MM:
        inside = np.flatnonzero(is_inside)
        offsets, owner = nodes[inside] - samples[nearest[inside]], owners[nearest[inside]]
        for end, inner in zip(
            (0, len(path) - 1), travelled.searchsorted([radius, travelled[-1] - radius]), strict=True
        ):
            outward = path[end] - path[min(inner, len(path) - 2) if end else inner]
            is_beyond = offsets @ outward > END_MARGIN_MM * np.linalg.norm(outward)
            is_inside[inside[is_beyond & (abs(travelled[owner] - travelled[end]) < radius)]] = False
    return is_inside


def _trace_path(tree: scipy.spatial.KDTree, spacing: float, points: np.ndarray) -> np.ndarray:
    """Halve the segments between `points` until they are short, and move each point that is off the tissue onto it."""

    def snap(points: np.ndarray) -> np.ndarray:
        distances, nearest = tree.query(points)
        return np.where(distances[:, None] > 0.87 * spacing, tree.data[nearest], points)

    path = snap(points)
    for _ in range(MAX_HALVINGS):
        long = np.flatnonzero(np.linalg.norm(np.diff(path, axis=0), axis=1) > spacing / 2)
        path = np.insert(path, long + 1, snap((path[long] + path[long + 1]) / 2), axis=0)
        path = path[np.append(True, np.diff(path, axis=0).any(1))]
    return path


def _extend_through_wall(tree: scipy.spatial.KDTree, spacing: float, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points on the wall's normals through `path`, and the index in `path` of each."""
    size = float(np.ptp(tree.data, axis=0).max())
    is_box = len(tree.data) * spacing**3 > 0.99 * np.prod(np.ptp(tree.data, axis=0) + spacing)
    sparse = scipy.spatial.KDTree(tree.data[np.random.default_rng(0).permutation(len(tree.data))[:20_000]])
    regions = [slice(None)] * len(path) if is_box else sparse.query_ball_point(path, WALL_RADIUS * size)
    tensors = np.array(
        [np.cov(np.vstack([sparse.data[own], [point] * 2]).T) for own, point in zip(regions, path, strict=True)]
    )
    normals = np.linalg.eigh(scipy.ndimage.gaussian_filter1d(tensors, 4, 0, mode="nearest"))[1][..., 0]
    for previous, normal in itertools.pairwise(normals):
        normal *= -1 if normal @ previous < 0 else 1
    depths = np.arange(0, size if is_box else MAX_WALL * size, spacing / 2)[:, None, None]
    samples = np.stack([path + depths * normals, path - depths * normals], 1)
    is_in_wall = np.isfinite(tree.query(samples, distance_upper_bound=1.5 * spacing)[0])
    is_in_wall = np.logical_and.accumulate(is_in_wall)
    return samples[is_in_wall], is_in_wall.nonzero()[-1]
