"""Idealised ventricles: two nested ellipsoids, cut at the base and warped at random."""

from typing import Annotated

import numpy as np
import scipy

from cardioviz.core.parameters import Parameter, Seed, validate_arguments
from cardioviz.core.units import HEART_GRID
from cardioviz.geometry.fibres import with_helix
from cardioviz.geometry.tissue import Tissue

VOXEL_MM = 1.9  # makes the network's ventricles as large as an adult's

Length = Annotated[float, Parameter("Length", "Apex to base, in mm.", low=70, high=105, step=5)]
Width = Annotated[float, Parameter("Width", "Outer diameter of the left ventricle, in mm.", low=58, high=82, step=2)]
LeftWall = Annotated[float, Parameter("Left wall", "Thickness of the left wall, in mm.", low=7, high=18)]
RightWall = Annotated[float, Parameter("Right wall", "Thickness of the right wall, in mm.", low=5, high=10)]
Bulge = Annotated[float, Parameter("Bulge", "How far the right ventricle stands out, in mm.", low=22, high=32)]
Irregularity = Annotated[float, Parameter("Irregularity", "Size of the random warp.", low=0, high=1.5, step=0.1)]


@validate_arguments
def ventricles(
    length: Length = 90.0,
    width: Width = 72.0,
    left_wall: LeftWall = 12.0,
    right_wall: RightWall = 7.0,
    bulge: Bulge = 27.0,
    irregularity: Irregularity = 1.0,
    seed: Seed = 0,
) -> Tissue:
    """Build ventricles with rule-based fibres on the network's grid: apex at low z, right ventricle at high x.

    Parameters
    ----------
    length : float
        Apex to base, in mm.
    width : float
        Outer diameter of the left ventricle, in mm.
    left_wall : float
        Thickness of the left wall, in mm.
    right_wall : float
        Thickness of the right wall, in mm.
    bulge : float
        How far the right ventricle stands out, in mm.
    irregularity : float
        Size of the random warp.
    seed : int
        The same seed gives the same result.

    Returns
    -------
    Tissue

    Examples
    --------
    >>> cv.ventricles(left_wall=14).anatomy.cavity_count
    2
    """
    random, coordinates = np.random.default_rng(seed), (np.arange(HEART_GRID) - (HEART_GRID - 1) / 2) * VOXEL_MM

    def draw_warp() -> np.ndarray:
        coarse = 3.0 * random.standard_normal((3, 3, 3))
        fine = 1.2 * random.standard_normal((6, 6, 6))
        coarse, fine = (scipy.ndimage.zoom(knots, HEART_GRID / len(knots), order=1) for knots in (coarse, fine))
        return irregularity * (coarse + fine)

    radius, depth = width / 2, 0.83 * length
    grid = np.meshgrid(coordinates + length / 2 - depth, coordinates, coordinates + bulge / 2, indexing="ij")
    z, y, x = (axis + draw_warp() for axis in grid)

    def is_inside(centre: float, radii: tuple[float, float, float], inset: float = 0) -> np.ndarray:
        return np.sum([(axis / (r - inset)) ** 2 for axis, r in zip((x - centre, y, z), radii, strict=True)], 0) < 1

    left, right = (0, (radius, radius, depth)), (bulge - 0.26 * radius, (1.26 * radius, radius + 1, 0.85 * depth))
    wall = (is_inside(*left) & ~is_inside(*left, left_wall)) | (
        is_inside(*right) & ~is_inside(*right, right_wall) & ~is_inside(*left)
    )
    return with_helix(build_network_tissue(wall & (z < length - depth)))


def build_network_tissue(mask: np.ndarray) -> Tissue:
    """Return `mask` as a tissue without small components, in mm about the centre of the network's grid."""
    affine = np.diag([VOXEL_MM] * 3 + [1.0])
    affine[:3, 3] = -VOXEL_MM * (HEART_GRID - 1) / 2
    return Tissue(remove_small_components(mask), affine=affine, mm_per_unit=1.0)


def remove_small_components(mask: np.ndarray) -> np.ndarray:
    """Return `mask` without the connected components that hold under 3% of it."""
    labels, _ = scipy.ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    return mask & (sizes >= 0.03 * np.count_nonzero(mask))[labels]
