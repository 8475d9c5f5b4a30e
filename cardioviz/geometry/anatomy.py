"""Detection of the long axis, base and cavities of a solid from its shape."""

import itertools

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Anatomy, Region

RAYS = np.array([ray for ray in itertools.product((-1, 0, 1), repeat=3) if any(ray)])
UNIT_RAYS = RAYS / np.linalg.norm(RAYS, axis=1, keepdims=True)
MIN_HITS = 19  # of 26 rays that must hit the wall; in an exterior groove up to 17 do
MIN_CAVITY_FRACTION = 0.015  # of the wall's volume
MIN_ENCLOSED_FRACTION = 0.04
MAX_CAVITIES = 2


def find_anatomy(mask: np.ndarray, long_axis: np.ndarray | None = None, swap: bool = False) -> Anatomy:
    """Label the regions of `mask`. `long_axis` is apex to base in (z, y, x); `swap` exchanges left and right."""
    if mask.ndim != 3:
        raise InputError("A heart must be a volume (z, y, x), but the tissue is a sheet or particles.")
    from cardioviz.geometry.rays import cast_rays

    hits = cast_rays(np.pad(mask, 1), RAYS)[1:-1, 1:-1, 1:-1]
    enclosed = ~mask & (np.bitwise_count(hits) >= MIN_HITS)
    if long_axis is None:
        long_axis = _find_long_axis(mask, hits, _find_cavities(enclosed, mask))
    # Near the opening half the rays escape, but those perpendicular to the axis still hit.
    radial_bits = np.uint32(sum(1 << ray for ray in np.flatnonzero(abs(UNIT_RAYS @ long_axis) < 0.4).tolist()))
    cavities = _find_cavities(enclosed | (~mask & (hits & radial_bits == radial_bits)), mask)
    if len(cavities) == 1:
        cavities = _split_cavity(cavities[0], hits)
    if len(cavities) > MAX_CAVITIES:
        raise InputError(
            f"The solid has {len(cavities)} cavities, but at most 2 are allowed. Remove atria and vessels."
        )
    cavities.sort(key=lambda cavity: _compute_roundness(cavity, long_axis), reverse=not swap)

    height = np.einsum("i,i...", long_axis.astype(np.float32), np.indices(mask.shape, np.float32))
    base = max(height[cavity].max() for cavity in cavities)
    regions = np.where(height > base - 1.5, np.uint8(Region.ABOVE_BASE), np.uint8(Region.OUTSIDE))
    regions[mask] = Region.WALL
    for cavity, region in zip(cavities, (Region.LEFT, Region.RIGHT), strict=False):
        regions[cavity] = region
    return Anatomy(regions, long_axis)


def has_cavity(mask: np.ndarray) -> bool:
    """Return whether `mask` nearly surrounds some volume. The grooves between veins hold less."""
    from cardioviz.geometry.rays import cast_rays

    is_enclosed = ~mask & (np.bitwise_count(cast_rays(np.pad(mask, 1), RAYS)[1:-1, 1:-1, 1:-1]) >= MIN_HITS)
    return bool(np.count_nonzero(is_enclosed) > MIN_ENCLOSED_FRACTION * np.count_nonzero(mask))


def _find_cavities(enclosed: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
    """Return the large connected components of `enclosed`, the largest first."""
    labels, _ = scipy.ndimage.label(enclosed)
    sizes = np.bincount(labels.ravel())[1:]
    min_size = max(MIN_CAVITY_FRACTION * np.count_nonzero(mask), 0.1 * sizes.max(initial=0))
    cavities = [labels == label + 1 for label in np.argsort(-sizes) if sizes[label] >= min_size]
    if not cavities:
        raise InputError("The solid has no cavity, so it is not a heart. Give the wall alone, with its inner surfaces.")
    return cavities


def _split_cavity(cavity: np.ndarray, hits: np.ndarray) -> list[np.ndarray]:
    """Split `cavity` in two if its parts connect only near the opening, above a short septum."""
    for min_hits in (MIN_HITS + 2, MIN_HITS + 5):
        labels, count = scipy.ndimage.label(cavity & (np.bitwise_count(hits) >= min_hits))
        sizes = np.bincount(labels.ravel())[1:]
        if count > 1 and np.sort(sizes)[-2] >= 0.1 * sizes.max():
            cores = labels * np.isin(labels, np.argsort(sizes)[-2:] + 1)
            nearest = cores[*scipy.ndimage.distance_transform_edt(cores == 0, None, False, True)]
            return [cavity & (nearest == core) for core in np.unique(nearest)]
    return [cavity]


def _find_long_axis(mask: np.ndarray, hits: np.ndarray, cavities: list[np.ndarray]) -> np.ndarray:
    """Return the normal of the cap over the cavities, or if they are closed, the direction in which they widen."""
    inside = hits[np.any(cavities, 0)]
    escaping = np.array([np.count_nonzero(~inside & np.uint32(1 << ray)) for ray in range(len(RAYS))]) / len(inside)
    opening = escaping @ UNIT_RAYS
    if np.linalg.norm(opening) < 0.5 * escaping.sum() and escaping.sum() > 0.2:
        raise InputError("The solid is open at several ends, like a tube. If it is a heart, give long_axis.")
    if escaping.sum() <= 0.2:
        principal_axes = [np.linalg.eigh(np.cov(np.argwhere(cavity).T))[1][:, -1] for cavity in cavities]
        pairs = zip(cavities, principal_axes, strict=True)
        _, axis = max(pairs, key=lambda pair: _compute_roundness(*pair))  # the left cavity's
        height = np.argwhere(mask | np.any(cavities, 0)) @ axis
        return axis * -np.sign(((height - height.mean()) ** 3).mean() or 1)

    surface = np.argwhere(mask & ~scipy.ndimage.binary_erosion(mask))
    hull = scipy.spatial.ConvexHull(surface)
    corners, normals = surface[hull.simplices], hull.equations[:, :3]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    axis = opening / np.linalg.norm(opening)
    for cone in np.cos(np.radians([50, 30, 15, 8])):
        cap = (areas * (normals @ axis > cone)) @ normals
        axis = cap / np.linalg.norm(cap) if cap.any() else axis
    return axis


def _compute_roundness(cavity: np.ndarray, axis: np.ndarray) -> float:
    """Return 1 for a circular cross-section, as of the left ventricle, and less for the right one's crescent."""
    points = np.argwhere(cavity)
    _, narrow, wide = np.linalg.eigvalsh(np.cov((points - np.outer(points @ axis, axis)).T))
    return float(narrow / max(wide, 1e-9))


def count_hole_voxels(anatomy: Anatomy) -> int:
    """Count the cavity voxels that touch the exterior well below the base. An intact wall has none."""
    regions = anatomy.regions
    indices = np.argwhere(np.isin(regions, (Region.LEFT, Region.RIGHT)))
    height, outside = indices @ anatomy.long_axis, scipy.ndimage.binary_dilation(regions == Region.OUTSIDE)
    return int((outside[*indices.T] & (height < height.max() - 5)).sum())
