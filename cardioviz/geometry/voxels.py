"""Conversion of triangles to a closed solid, and of a solid to voxels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import scipy

from cardioviz.core.arrays import label_components
from cardioviz.core.errors import InputError
from cardioviz.geometry.right_wall import build_right_wall, find_left_ventricle
from cardioviz.geometry.welding import get_edges, index_edges, separate_closed_runs, weld_points

if TYPE_CHECKING:
    import pyvista as pv

MAX_CAP_FRACTION = 0.6  # of a shell's area; the cap of a hemisphere has 0.5
MIN_SHELL_FRACTION = 1e-3  # of the whole area
MAX_SUBVOXELS = 40e6
MAX_RIGHT_CANDIDATES, RIGHT_WALL_VOXELS = 3, 80  # the largest shells, and the voxels across the heart to test them

type Shell = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Solid:
    """Shells and the caps that close them, as triangles (n, 3, xyz), the largest first.

    A shell inside others is subtracted from them; the rest are united.
    """

    shells: list[Shell]
    has_inferred_wall: bool = False  # around the right ventricle's blood pool

    @classmethod
    def from_triangles(cls, points: np.ndarray, triangles: np.ndarray) -> Solid:
        """Merge coincident vertices and cap each hole. The orientation of `triangles` does not matter."""
        # A part that is closed by itself stays separate from those that it touches.
        points, triangles = separate_closed_runs(points, triangles)
        part_of = label_components(get_edges(triangles), len(points))[triangles[:, 0]]
        areas = _compute_areas(points[triangles])
        is_open = np.bincount(part_of.repeat(3), index_edges(triangles)[1] % 2) > 0
        is_welded = (is_open | (np.bincount(part_of, areas) < MIN_SHELL_FRACTION * areas.sum()))[part_of]
        if is_welded.any():
            used, inverse = np.unique(triangles[is_welded], return_inverse=True)
            triangles[is_welded] = used[weld_points(points[used])][inverse]
        shell_of = label_components(get_edges(triangles), len(points))[triangles[:, 0]]
        shell_areas = np.bincount(shell_of, areas)
        shells = []
        for shell in np.flatnonzero(shell_areas > MIN_SHELL_FRACTION * areas.sum()):
            shell_triangles = triangles[shell_of == shell]
            shells.append((points[shell_triangles], _build_caps(points, shell_triangles)))
        shells.sort(key=lambda shell: -np.ptp(shell[0], axis=(0, 1)).prod())
        if not _remove_flat_shells(shells):
            fraction = min(map(_compute_cap_fraction, shells), default=None)
            cause = f"its holes have {fraction:.0%} of its area" if fraction else "it is loose triangles"
            raise InputError(f"The mesh cannot be closed: {cause}. Give a surface that encloses the wall.")
        replaced = _replace_right_pool(shells)
        return cls(_remove_flat_shells(replaced), replaced is not shells)

    @property
    def corners(self) -> np.ndarray:
        return np.concatenate([shell for shell, _ in self.shells]).reshape(-1, 3)

    def voxelize(self, affine: np.ndarray, shape: tuple[int, ...], max_subdivisions: int = 3) -> np.ndarray:
        """Return the mask on a grid. Walls thinner than a voxel fill each voxel they touch, to stay connected."""
        from cardioviz.geometry.rays import find_crossings

        fine = int(np.clip((MAX_SUBVOXELS / np.prod(shape, dtype=float)) ** (1 / 3), 1, max_subdivisions))
        inverse = np.linalg.inv(affine)

        def rasterize(*parts: np.ndarray) -> np.ndarray:
            corners = ((np.concatenate(parts) @ inverse[:3, :3].T + inverse[:3, 3]) + 0.5) * fine - 0.5
            inside = find_crossings(corners, *(side * fine for side in shape))
            for below, layer in pairwise(inside):
                layer ^= below
            return inside

        solid = np.zeros([side * fine for side in shape], bool)
        for shell, caps in self.shells:
            part = rasterize(shell, caps)
            if np.count_nonzero(part & solid) > 0.9 * np.count_nonzero(part):
                solid &= ~(rasterize(shell, _extrude_largest_cap(shell, caps)) if len(caps) else part)
            else:
                solid |= part
        filled = solid.view(np.uint8)
        for axis in range(3):
            filled = sum(np.moveaxis(np.moveaxis(filled, axis, 0)[offset::fine], 0, axis) for offset in range(fine))  # type: ignore[assignment]
        near_thick = scipy.ndimage.maximum_filter(filled == fine**3, 3)
        return (2 * filled > fine**3) | ((filled > 0) & ~near_thick)


def interpolate_slices(wall: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate thick slices of a segmentation to thin ones, so that a sloping wall has no gaps.

    The outline and the cavities are interpolated separately, which keeps the wall between them closed.
    """
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    axis, parts = int(sizes.argmax()), round(sizes.max() / np.median(sizes))
    if parts < 2:
        return wall, affine
    box = scipy.ndimage.find_objects(wall.view(np.uint8))[0]
    slices = np.moveaxis(wall[box], axis, 0)

    def interpolate(shapes: np.ndarray) -> np.ndarray:
        distance = scipy.ndimage.distance_transform_edt
        padded = np.pad(shapes, [(0, 0), (1, 1), (1, 1)])
        depths = np.array([distance(s) - distance(~s) if s.any() else s - float(parts) for s in padded], np.float32)
        return scipy.ndimage.zoom(depths[:, 1:-1, 1:-1], (parts, 1, 1), order=1, mode="nearest", grid_mode=True) > 0

    outlines = np.array([scipy.ndimage.binary_fill_holes(layer) for layer in slices])
    # One cavity at a time, or the two would merge through a sloping septum.
    cavities, count = scipy.ndimage.label(outlines & ~slices)
    joined = interpolate(outlines)
    for label in range(1, count + 1):
        joined &= ~interpolate(cavities == label)
    shift = np.eye(4)
    shift[:3, 3] = [side.start for side in box]
    shift[axis, axis], shift[axis, 3] = 1 / parts, shift[axis, 3] + (1 / parts - 1) / 2
    return np.moveaxis(joined, 0, axis), affine @ shift


def contour_mask(mask: np.ndarray, affine: np.ndarray) -> "pv.PolyData":
    """Return the closed surface of `mask`. `affine` maps array indices to (x, y, z)."""
    import pyvista as pv

    grid = pv.ImageData(dimensions=np.add(mask.shape, 2), origin=(-1, -1, -1))
    surface = grid.contour([0.5], np.pad(mask, 1).ravel("F").astype(np.float32), method="flying_edges")
    surface.clear_data()
    return surface.transform(affine, inplace=False)


def _replace_right_pool(shells: list[Shell]) -> list[Shell]:
    """Replace a shell that is the right ventricle's blood pool with a wall around it."""
    if len(shells) < 2:
        return shells
    corners = Solid(shells).corners
    voxel = np.ptp(corners, axis=0).max() / RIGHT_WALL_VOXELS
    affine, margin = np.diag([voxel] * 3 + [1]), 0.1 * RIGHT_WALL_VOXELS
    affine[:3, 3] = origin = corners.min(0) - margin * voxel
    shape = tuple((np.ptp(corners, axis=0)[::-1] / voxel + 2 * margin).astype(int).tolist())
    if not find_left_ventricle(Solid(_remove_flat_shells(shells)).voxelize(affine, shape, 2)):
        return shells
    for index, shell in enumerate(shells[:MAX_RIGHT_CANDIDATES]):
        others = _remove_flat_shells(shells[:index] + shells[index + 1 :])
        left_wall, pool = (Solid(parts).voxelize(affine, shape, 1) for parts in (others, [shell]))
        wall = build_right_wall(left_wall, pool, (shell[0] - origin)[..., ::-1] / voxel)
        if wall is not None and wall.any():
            surface = contour_mask(wall.T, affine)
            return [*others, (np.array(surface.points, float)[surface.regular_faces], np.zeros((0, 3, 3)))]
    return shells


def _remove_flat_shells(shells: list[Shell]) -> list[Shell]:
    """Remove those that enclose nothing, like a base in a separate file."""
    return [shell for shell in shells if _compute_cap_fraction(shell) <= MAX_CAP_FRACTION]


def _compute_cap_fraction(shell: Shell) -> float:
    return float(_compute_areas(shell[1]).sum() / _compute_areas(shell[0]).sum())


def _compute_areas(corners: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2


def _build_caps(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return a triangle fan from the centre of each hole to its boundary."""
    rim = np.unique(get_edges(triangles)[index_edges(triangles)[1] % 2 == 1], axis=0)
    hole = label_components(rim, len(points))[rim[:, 0]]
    centres = np.stack([np.bincount(hole, axis)[hole] for axis in points[rim].mean(1).T], 1)
    return np.concatenate([points[rim], (centres / np.bincount(hole)[hole, None])[:, None]], 1)


def _extrude_largest_cap(shell: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """Return `caps` with the largest extruded outwards, so that the outer shell's cap does not cover an open cavity."""
    centres, hole = np.unique(caps[:, 2], axis=0, return_inverse=True)
    areas = np.bincount(hole, _compute_areas(caps))
    if areas.max() < 0.03 * _compute_areas(shell).sum():
        return caps
    cap, centre = caps[hole == areas.argmax()], centres[areas.argmax()]
    normal = np.linalg.eigh(np.cov(cap[:, :2].reshape(-1, 3).T))[1][:, 0]
    extruded = cap + normal * np.sign(normal @ (centre - shell.mean((0, 1)))) * 0.3 * areas.max() ** 0.5
    start, end, top_start, top_end = cap[:, 0], cap[:, 1], extruded[:, 0], extruded[:, 1]
    sides = np.stack([start, end, top_end], 1), np.stack([start, top_end, top_start], 1)
    return np.concatenate([caps[hole != areas.argmax()], extruded, *sides])
