"""A wall for a right ventricle that is one surface, as in MRI atlases, which do not resolve its thickness."""

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.geometry.anatomy import find_anatomy
from cardioviz.geometry.tissue import Anatomy, Region

RELATIVE_THICKNESS = 0.05  # of the left ventricle's outer diameter: 3.5 mm in an adult
MIN_RELATIVE_VOLUME = 0.15  # of the left cavity
LID_COSINE, LID_HEIGHT = 0.9, 0.8  # the lid faces along the long axis, above this fraction of the height


def find_left_ventricle(mask: np.ndarray) -> Anatomy | None:
    """Return the anatomy of `mask` if it has exactly one cavity."""
    try:
        anatomy = find_anatomy(mask)
    except InputError:
        return None
    return anatomy if anatomy.cavity_count == 1 else None


def build_right_wall(left_wall: np.ndarray, pool: np.ndarray, corners: np.ndarray) -> np.ndarray | None:
    """Return a thin wall around `pool`, or None unless that is a solid beside the only cavity of `left_wall`.

    Both are masks. `corners` (n, 3, zyx) are the triangles of the pool's surface, in voxels.
    """
    if not (anatomy := find_left_ventricle(left_wall)):
        return None
    axis, cavity = anatomy.long_axis, anatomy.regions == Region.LEFT
    left, right = np.argwhere(left_wall | cavity), np.argwhere(pool & ~left_wall & ~cavity)
    if len(right) < MIN_RELATIVE_VOLUME * cavity.sum():
        return None
    offset, centred = right.mean(0) - left.mean(0), left - left.mean(0)
    diameter = 2 * np.quantile(np.linalg.norm(np.cross(centred, axis), axis=1), 0.99)
    if np.linalg.norm(np.cross(offset, axis)) < max(abs(offset @ axis), 0.3 * diameter):
        return None

    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    heights = corners.mean(1) @ axis
    is_lid = abs(normals @ axis) > LID_COSINE * np.linalg.norm(normals, axis=1)
    is_lid &= heights > heights.min() + LID_HEIGHT * np.ptp(heights)
    thickness, candidates = RELATIVE_THICKNESS * diameter, np.argwhere(~pool & ~cavity)
    candidates = candidates[candidates @ axis < (corners @ axis).max()]
    tree = scipy.spatial.KDTree(_sample_triangles(corners[~is_lid]))
    wall = np.zeros_like(pool)
    wall[*candidates.T] = tree.query(candidates, distance_upper_bound=thickness)[0] < thickness
    return wall


def _sample_triangles(corners: np.ndarray) -> np.ndarray:
    """Return points on the triangles, about a voxel apart."""
    divisions = np.ceil(np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2).max(1)).astype(int).clip(1)
    samples = []
    for count in np.unique(divisions):
        steps = np.argwhere(np.add.outer(*[np.arange(count + 1)] * 2) <= count) / count
        samples.append((np.column_stack([steps, 1 - steps.sum(1)]) @ corners[divisions == count]).reshape(-1, 3))
    return np.unique(np.concatenate(samples).round(1), axis=0)
