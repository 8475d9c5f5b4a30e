"""Rule-based fibres: a helix whose angle changes with depth in the wall."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import scipy

from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.geometry.anatomy import find_anatomy
from cardioviz.geometry.tissue import Anatomy, Region, Tissue

HELIX = "Degrees by which fibres rise on the {}; above 0 they wind like a right-handed screw."
Endo = Annotated[float, Parameter("Endo", HELIX.format("endocardium"), low=-90, high=90, step=10)]
Epi = Annotated[float, Parameter("Epi", HELIX.format("epicardium"), low=-90, high=90, step=10)]
MAX_HELIX_ERROR = 1.0  # degrees
FACES = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])


@validate_arguments
def with_helix(tissue: Tissue, endo: Endo = 60.0, epi: Epi = -60.0) -> Tissue:
    """Assign rule-based fibres, whose helix angle changes from `endo` to `epi` degrees across the wall.

    The septum counts as wall of the left ventricle, so its right face has the angle `epi`.

    Parameters
    ----------
    tissue : Tissue
        Ventricles.
    endo : float
        Degrees by which fibres rise on the endocardium; above 0 they wind like a right-handed screw.
    epi : float
        Degrees by which fibres rise on the epicardium; above 0 they wind like a right-handed screw.

    Returns
    -------
    Tissue

    Examples
    --------
    >>> cv.with_helix(cv.ventricles(), endo=45, epi=-45).fibres.shape
    (64, 64, 64, 3)
    """
    anatomy = tissue.anatomy or find_anatomy(tissue.mask)
    depth, circumferential, longitudinal = _compute_wall_frame(anatomy, tissue.mask)
    angle = np.radians(endo + (epi - endo) * depth)[:, None]
    fibres = np.zeros((*tissue.shape, 3), np.float32)
    fibres[tissue.mask] = _normalize(circumferential * np.cos(angle) + longitudinal * np.sin(angle))[:, ::-1]
    return replace(tissue, fibres=fibres, anatomy=anatomy)


def fit_helix(tissue: Tissue) -> tuple[float, float] | None:
    """Return the angles of `with_helix` that gave the tissue's fibres, or None if they have another source."""
    if not tissue.anatomy or tissue.fibres is None:
        return None
    depth, *axes = _compute_wall_frame(tissue.anatomy, tissue.mask)
    around, along = (np.einsum("ni,ni->n", tissue.fibres[tissue.mask][:, ::-1], axis) for axis in axes)
    angles = np.degrees(np.arctan2(along, around))
    endo, epi = np.linalg.lstsq(np.stack([1 - depth, depth], 1), angles)[0].round(1).clip(-90, 90).tolist()
    return (endo, epi) if np.quantile(abs(endo + (epi - endo) * depth - angles), 0.9) < MAX_HELIX_ERROR else None


def _compute_wall_frame(anatomy: Anatomy, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each node's depth, and its circumferential and longitudinal direction in (x, y, z)."""
    depth, outward = solve_wall_depth(anatomy, mask)
    # Cross products use (x, y, z): in the arrays' (z, y, x) order they would flip the helix's handedness.
    outward = _normalize(outward[:, ::-1])
    circumferential = _normalize(np.cross(anatomy.long_axis[::-1], outward))
    return depth, circumferential, np.cross(outward, circumferential)


def solve_wall_depth(anatomy: Anatomy, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve Laplace's equation from 0 at the endocardium to 1 at the epicardium. Return it and its gradient."""
    regions = np.pad(anatomy.regions, 1, mode="edge")
    wall = np.pad(anatomy.regions == Region.WALL, 1) | np.pad(mask, 1)
    regions[(regions == Region.WALL) & ~wall] = Region.ABOVE_BASE  # no flux where the grid cuts the wall
    fixed = ((regions == Region.OUTSIDE) | _find_septal_side(regions)).ravel()
    nodes = np.flatnonzero(wall)
    node_index = np.full(wall.size, -1)
    node_index[nodes] = np.arange(len(nodes))
    neighbours = nodes[:, None] + FACES @ (np.array(wall.strides) // wall.itemsize)
    inner = node_index[neighbours] >= 0
    # A surface is half a voxel away, so its weight doubles. The base has no flux.
    weights = np.where(inner, 1.0, 2.0 * (regions.ravel()[neighbours] != Region.ABOVE_BASE))
    indices = inner.nonzero()[0], node_index[neighbours][inner]
    links = scipy.sparse.csr_array((np.ones(inner.sum()), indices), (len(nodes),) * 2)
    laplacian = scipy.sparse.diags_array(weights.sum(1) + 1e-6) - links
    depth, _ = scipy.sparse.linalg.cg(laplacian, (weights * (~inner & fixed[neighbours])).sum(1), rtol=1e-4)

    gradient = (weights * (np.where(inner, depth[node_index[neighbours]], fixed[neighbours]) - depth[:, None])) @ FACES
    for _ in range(2):  # smooths the voxel staircase
        gradient = gradient + links @ gradient
    in_mask = np.pad(mask, 1).ravel()[nodes]
    return depth[in_mask].clip(0, 1), gradient[in_mask]


def _find_septal_side(regions: np.ndarray) -> np.ndarray:
    """Return the boundary voxels of the right cavity that face the septum."""
    right, side = regions == Region.RIGHT, np.zeros(regions.shape, bool)
    if not right.any():
        return side
    rim = np.argwhere(right & ~scipy.ndimage.binary_erosion(right))
    left = regions == Region.LEFT
    left_rim = np.argwhere(left & ~scipy.ndimage.binary_erosion(left))
    towards_left = left_rim[scipy.spatial.KDTree(left_rim).query(rim)[1]] - rim
    neighbours = np.clip(rim[:, None] + FACES, 0, np.array(regions.shape) - 1)
    towards_wall = (regions[*np.moveaxis(neighbours, -1, 0)] == Region.WALL) @ FACES
    side[*rim.T] = (towards_left * towards_wall).sum(1) > 0
    return side


def _normalize(vectors: np.ndarray) -> np.ndarray:
    """Normalise `vectors`. A zero vector, as at the apex, gets an arbitrary direction."""
    vectors = vectors + np.array([1e-9, 2e-9, 3e-9])
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
