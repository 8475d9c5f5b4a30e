"""Interpolation of a volume, a surface or particles at arbitrary points, and grid refinement."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.tissue import Anatomy, Tissue, require_grid

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
NEAREST_PARTICLES, NEAREST_TRIANGLES = 4, 6
MIN_WEIGHT, MIN_KNOWN_WEIGHT = 1e-6, 0.1
MAX_DISTANCE = 2.5  # voxels
MAX_OUTSIDE_FRACTION = 0.8  # of the points; more implies another object, while a cut base leaves fewer


class Sampler:
    """Interpolates fields of `tissue` at `points` (x, y, z), from the nodes of `mask`: by default the tissue's.

    Points further than `MAX_DISTANCE` from any node are `outside`, and get NaN.
    """

    def __init__(self, tissue: Tissue, points: np.ndarray, mask: np.ndarray | None = None) -> None:
        if tissue.dimensions != 3:
            raise InputError("tissue must be a volume (z, y, x), a surface or particles, not a sheet.")
        self._tissue, self._points = tissue, np.array(points, float).reshape(-1, 3)
        points, mask = self._points, tissue.mask if mask is None else mask
        if tissue.is_grid or isinstance(tissue, Surface):
            self._nodes, weights = (
                _weigh_triangle_corners(tissue, points)
                if isinstance(tissue, Surface)
                else _weigh_voxels(tissue, points)
            )
            weights *= mask.ravel()[self._nodes]
            if (off_tissue := weights.sum(1) < MIN_WEIGHT).any():
                self._nodes[off_tissue], weights[off_tissue] = _find_nearest(tissue, mask, points[off_tissue], 1)
        else:
            self._nodes, weights = _find_nearest(tissue, mask, points, NEAREST_PARTICLES)
        self._weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        self.outside = np.isnan(self._weights[:, 0])

    def __call__(self, field: np.ndarray) -> np.ndarray:
        return np.einsum("pn,pn->p", field.ravel()[self._nodes], self._weights)

    def interpolate_finite(self, field: np.ndarray) -> np.ndarray:
        """Interpolate from the nodes where `field` is finite. The result is NaN on scar, and away from those nodes."""
        values = self._matrix @ (known := np.asarray(field, np.float32).ravel())
        rows = np.flatnonzero(np.isnan(values))
        corners = known[self._nodes[rows]]
        weights = self._weights[rows] * np.isfinite(corners)
        totals = weights.sum(1)
        values[rows] = (np.nan_to_num(corners) * weights).sum(1) / np.where(totals > MIN_KNOWN_WEIGHT, totals, np.nan)
        values[self.is_scar] = np.nan
        return values

    @cached_property
    def _matrix(self) -> Any:
        """Without the zero weights, which would spread the NaN beside a tissue."""
        count, corner_count = self._nodes.shape
        parts = self._weights.ravel(), self._nodes.ravel(), np.arange(count + 1) * corner_count
        matrix = scipy.sparse.csr_array(parts, (count, self._tissue.mask.size), copy=True)
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def is_scar(self) -> np.ndarray:
        """Whether each point lies in a scar of a heart or a surface."""
        wall = get_wall_mask(self._tissue)
        if not (scar := wall & ~self._tissue.mask).any():
            return np.zeros(len(self._points), bool)
        return Sampler(self._tissue, self._points, wall)(scar) > 0.5

    @cached_property
    def nearest(self) -> np.ndarray:
        """The flat index of the node with the largest weight at each point."""
        return np.take_along_axis(self._nodes, self._weights.argmax(1)[:, None], 1)[:, 0]


def get_wall_mask(tissue: Tissue) -> np.ndarray:
    """Return the nodes to draw: the muscle, and the scar where the tissue's outline is known."""
    return tissue.intact_mask if tissue.anatomy or isinstance(tissue, Surface) else tissue.mask


def _weigh_voxels(tissue: Tissue, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    indices = tissue.to_grid(points)[:, None]
    corners = np.floor(indices).astype(int) + CORNERS
    nodes = np.ravel_multi_index(tuple(np.moveaxis(corners, -1, 0)), tissue.shape, "clip")
    return nodes, (1 - abs(indices - corners)).prod(-1)


def _weigh_triangle_corners(surface: Surface, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners and barycentric weights of the closest of the nearest triangles, or zero if it is far."""
    tree = scipy.spatial.KDTree(surface.points[surface.triangles].mean(1))
    nodes, weights = np.zeros((len(points), 3), int), np.zeros((len(points), 3))
    best = np.full(len(points), MAX_DISTANCE * surface.distance)
    for nearest in tree.query(points, range(1, 1 + min(NEAREST_TRIANGLES, tree.n)))[1].T:
        rows = np.flatnonzero(best > MIN_WEIGHT * surface.distance)
        corners = surface.triangles[nearest[rows]]
        offsets = (surface.points[corners] - points[rows, None]) / surface.distance
        normals = np.cross(np.roll(offsets, -1, 1), np.roll(offsets, -2, 1))
        areas = np.einsum("pci,pi->pc", normals, normals.sum(1)).clip(1e-30)
        areas /= areas.sum(1, keepdims=True)
        distances = np.linalg.norm(np.einsum("pc,pci->pi", areas, offsets), axis=1) * surface.distance
        is_closer = distances < best[rows]
        rows = rows[is_closer]
        nodes[rows], weights[rows], best[rows] = corners[is_closer], areas[is_closer], distances[is_closer]
    return nodes, weights


def _find_nearest(tissue: Tissue, mask: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.flatnonzero(mask)
    tree = scipy.spatial.KDTree(tissue.locate_nodes(nodes) / (tissue.mm_per_unit or 1), balanced_tree=False)
    distances, neighbours = tree.query(points, range(1, 1 + min(count, len(nodes))))
    weights = 1 / (distances / tissue.voxel_size + 1e-3) ** 2
    return nodes[neighbours], np.where(distances[:, :1] > MAX_DISTANCE * tissue.voxel_size, np.nan, weights)


@validate_arguments
def refine(
    tissue: Tissue, factor: Annotated[int, Parameter("Refine", "Subdivisions of each voxel's side.", low=1)] = 2
) -> Tissue:
    """Subdivide a volume's voxels for a more accurate solution. The outline is unchanged.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    factor : int
        Subdivisions of each voxel's side.

    Returns
    -------
    Tissue

    Examples
    --------
    >>> tissue = cv.Tissue.bulk((4, 32, 32))
    >>> cv.refine(tissue, 2).shape
    (8, 64, 64)
    """
    if tissue.mask.ndim != 3:
        raise InputError("Only a volume (z, y, x) can be refined.")
    require_grid(tuple(side * factor for side in tissue.shape))

    def subdivide(array: np.ndarray) -> np.ndarray:
        return array.repeat(factor, 0).repeat(factor, 1).repeat(factor, 2)

    scaling = np.diag([1 / factor] * 3 + [1])
    scaling[:3, 3] = (1 / factor - 1) / 2
    return replace(
        tissue,
        mask=subdivide(tissue.mask),
        spacing=tissue.spacing / factor,
        fibres=None if tissue.fibres is None else subdivide(tissue.fibres),
        affine=tissue.effective_affine @ scaling,
        anatomy=tissue.anatomy and Anatomy(subdivide(tissue.anatomy.regions), tissue.anatomy.long_axis),
    )
