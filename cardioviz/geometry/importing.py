"""Conversion of a mesh or segmentation to an upright tissue with an affine to the source's coordinates."""

import warnings
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.core.arrays import as_numbers
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.units import SPACING
from cardioviz.geometry.anatomy import find_anatomy
from cardioviz.geometry.fibres import with_helix
from cardioviz.geometry.scar_arrays import apply_scar_arrays
from cardioviz.geometry.shells import build_surface, is_surface_source, is_thin_wall
from cardioviz.geometry.template import remove_small_components
from cardioviz.geometry.tissue import Tissue, import_tissue, require_grid
from cardioviz.geometry.voxels import Solid

NETWORK_WIDTH, NETWORK_LENGTH = 58, 54  # in voxels
UP = np.array([1.0, 0, 0])
MM_PER_UNIT = {"um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3}
# Heart sizes that imply one unit. 0.5 to 30 is ambiguous: a mouse's in mm, or a human's in cm.
UNAMBIGUOUS_SIZES = {"m": (0.004, 0.5), "mm": (30, 500), "um": (4000, 500_000)}

Resolution = Annotated[float | None, Parameter("Resolution", "Distance between nodes, in mm.", positive=True)]
Kind = Annotated[
    Literal["auto", "solid", "surface"], Parameter("Kind", "Whether the mesh bounds the muscle, or is a thin wall.")
]
Unit = Annotated[Literal["auto", "um", "mm", "cm", "m"], Parameter("Unit", "The unit of the mesh's coordinates.")]
Base = Annotated[
    float, Parameter("Base", "Fraction of the height to keep: less cuts the base lower.", low=0.3, high=1, step=0.05)
]


@import_tissue.register
@validate_arguments
def from_mesh(
    source: Any,
    resolution: Resolution = None,
    *,
    unit: Unit = "auto",
    label: int | list[int] | None = None,
    long_axis: ArrayLike | None = None,
    base: Base = 1.0,
    swap: bool = False,
    kind: Kind = "auto",
    scar: str | None = None,
    fibrosis: str | None = None,
) -> Tissue:
    """Voxelise ventricles, with the apex at low z, or remesh a thin wall such as an atrium as a `Surface`.

    Fibres that come with the mesh are used. `long_axis`, `base` and `swap` correct the detected anatomy of ventricles.
    A non-cardiac solid has none, and gives a warning.

    Parameters
    ----------
    source : path, list of paths, PyVista mesh or napari Labels layer
        A surface or volume mesh, its parts, or a segmentation.
    resolution : float, optional
        Distance between nodes in mm. By default the heart network's for voxels, and 0.5 for a surface.
    unit : {'auto', 'um', 'mm', 'cm', 'm'}
        The unit of the mesh's coordinates.
    label : int, optional
        The wall's label in a segmentation.
    long_axis : array_like, optional
        The direction from apex to base as (x, y, z). By default it is detected.
    base : float
        Fraction of the height to keep: less cuts the base lower.
    swap : bool
        Whether to exchange the left and right ventricle.
    kind : {'auto', 'solid', 'surface'}
        Whether the mesh bounds the muscle or is the muscle. auto takes a smooth shell without a cavity as a surface.
    scar : str, optional
        The name of a point or cell array of the mesh that is not zero on scar.
    fibrosis : str, optional
        The name of an array with the probability, from 0 to 1, that a node is scar.

    Returns
    -------
    Tissue
        Voxels or a `Surface`, in the mesh's coordinates.

    Examples
    --------
    >>> surface = cv.to_pyvista(cv.Heart.of_rotors(cv.ventricles(), 0.1, 0))
    >>> cv.from_mesh(surface).anatomy.cavity_count
    2
    """
    from cardioviz.geometry.mesh_readers import read_meshes, read_surface

    meshes = read_meshes(source, label)
    surface = read_surface(meshes)
    size = float(np.ptp(surface.points, axis=0).max())
    mm_per_unit = _infer_mm_per_unit(unit if unit != "auto" else surface.unit, size)
    if resolution and not mm_per_unit:
        raise InputError(f"The mesh is {size:.3g} across, in an unknown unit. Give unit= too.")
    spacing = resolution / mm_per_unit if resolution and mm_per_unit else None
    may_be_surface = kind == "auto" and long_axis is None and is_surface_source(source, meshes)
    tissue: Tissue
    if kind == "surface" or (may_be_surface and is_thin_wall(surface)):
        if (long_axis is not None, base, swap) != (False, 1, False):
            raise InputError("long_axis, base and swap apply to ventricles, and this mesh is a surface. Omit them.")
        tissue = build_surface(surface, spacing, mm_per_unit)
    else:
        tissue = _build_volume(surface, spacing, mm_per_unit, long_axis, base, swap)
    return apply_scar_arrays(tissue, meshes, scar, fibrosis)


def _build_volume(
    surface: Any, voxel: float | None, mm_per_unit: float | None, long_axis: ArrayLike | None, base: float, swap: bool
) -> Tissue:
    solid = Solid.from_triangles(surface.points, surface.triangles)
    corners = solid.corners
    anatomy_error, axes = None, np.eye(3)
    try:
        up = _detect_axis(solid, corners) if long_axis is None else _parse_axis(long_axis)
        axes = compute_upright_axes(corners, up)
    except InputError as error:
        if long_axis is not None:
            raise
        anatomy_error = error
    low, high = (extreme(corners @ axes, axis=0) for extreme in (np.min, np.max))
    high[2] = low[2] + base * (high[2] - low[2])
    network_voxel = max(max((high - low)[:2]) / NETWORK_WIDTH, (high - low)[2] / NETWORK_LENGTH)
    voxel = voxel or network_voxel
    affine, shape = fit_grid(low, high, axes, voxel)
    mask = solid.voxelize(affine, shape)
    mask[-1] = False  # above the cut
    if not mask.any():
        raise InputError("The mesh encloses no volume at this resolution. Give a closed wall, or smaller voxels.")
    spacing = SPACING * voxel / network_voxel
    tissue = Tissue(remove_small_components(mask), spacing, affine=affine, mm_per_unit=mm_per_unit)

    try:
        tissue = tissue if anatomy_error else replace(tissue, anatomy=find_anatomy(tissue.mask, UP, swap))
    except InputError as error:
        anatomy_error = error
    if anatomy_error:
        warnings.warn(f"{anatomy_error} The solver can still run on it.", stacklevel=4)
    if surface.fibres is not None:
        nearest = scipy.spatial.KDTree(surface.fibre_points).query(tissue.get_node_points())[1]
        fibres = np.zeros((*shape, 3), np.float32)
        fibres[tissue.mask] = (surface.fibres[nearest] @ axes)[:, ::-1]
        return replace(tissue, fibres=fibres)
    return tissue if anatomy_error else with_helix(tissue)


def compute_upright_axes(points: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return right-handed axes as columns: z is `up`, and x is the principal axis of `points` perpendicular to it."""
    projected = points - np.outer(points @ up, up)
    across = np.linalg.eigh(np.cov(projected.T))[1][:, -1]
    across *= np.sign((((projected - projected.mean(0)) @ across) ** 3).mean() or 1)  # a sign independent of the pose
    return np.stack([across, np.cross(up, across), up], 1)


def fit_grid(low: np.ndarray, high: np.ndarray, axes: np.ndarray, voxel: float) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return the affine and shape of a grid over a box along `axes`, padded by a voxel and aligned with its top."""
    sides = np.ceil((high - low) / voxel - 1e-6) + 2
    shape = tuple(int(side) for side in sides[::-1])
    require_grid(shape)
    first = (low + high) / 2 - voxel * (sides - 1) / 2
    first[2] = high[2] - voxel * (sides[2] - 1.5)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes * voxel, axes @ first
    return affine, shape


def _detect_axis(solid: Solid, corners: np.ndarray) -> np.ndarray:
    low, high = corners.min(0), corners.max(0)
    mask = solid.voxelize(*fit_grid(low, high, np.eye(3), max(high - low) / 72))
    return find_anatomy(mask).long_axis[::-1]


def _parse_axis(values: ArrayLike) -> np.ndarray:
    vector = as_numbers(values, "long_axis").astype(float)
    if vector.shape != (3,) or not 0 < np.linalg.norm(vector) < np.inf:
        raise InputError("long_axis must be a direction (x, y, z) from the apex to the base.")
    return vector / np.linalg.norm(vector)


def _infer_mm_per_unit(unit: str | None, size: float) -> float | None:
    unit = unit or next((name for name, (low, high) in UNAMBIGUOUS_SIZES.items() if low <= size <= high), None)
    return MM_PER_UNIT[unit] if unit else None
