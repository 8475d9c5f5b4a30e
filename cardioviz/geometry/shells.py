"""Meshes that are a thin wall: their detection, and their conversion to a `Surface`."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.core.units import SPACING
from cardioviz.geometry.anatomy import has_cavity
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.voxels import Solid

DEFAULT_EDGE_MM, EDGES_ACROSS = 0.5, (130, 400)  # the second bounds the number of edges across the mesh
NETWORK_EDGES_ACROSS = 58
# The radius of the largest ball inside a mesh, over that of the ball with its convex hull's volume.
MIN_CHAMBER_RADIUS, MAX_WALL_RADIUS = 0.3, 0.45
DETECTION_VOXELS = 48


def is_surface_source(source: Any, meshes: list[Any]) -> bool:
    """Return whether `meshes` hold faces alone, and are no segmentation."""
    import pyvista as pv

    parts = source if isinstance(source, list | tuple) else [source]
    is_segmentation = any(hasattr(own, "data_to_world") or ".nii" in Path(str(own)[-12:]).suffixes for own in parts)
    has_faces_alone = all(
        isinstance(mesh, pv.PolyData) or all(kind.dimension < 3 for kind in mesh.distinct_cell_types) for mesh in meshes
    )
    return has_faces_alone and not is_segmentation and not any("unit" in mesh.field_data for mesh in meshes)


def is_thin_wall(surface: Any) -> bool:
    """Return whether a mesh encloses a chamber or nothing. What a ventricular mesh encloses is a wall."""
    from cardioviz.geometry.remeshing import clean_triangles, is_block

    low, size = surface.points.min(0), np.ptp(surface.points, axis=0)
    try:
        solid = Solid.from_triangles(surface.points, surface.triangles)
    except InputError:  # it is too open to enclose anything
        return True
    voxel, affine = size.max() / DETECTION_VOXELS, np.eye(4)
    affine[:3] = np.column_stack([voxel * np.eye(3), low - 2 * voxel])
    mask = solid.voxelize(affine, tuple((size[::-1] / voxel).astype(int) + 5))
    hull_radius = (scipy.spatial.ConvexHull(surface.points, qhull_options="QJ").volume * 3 / (4 * np.pi)) ** (1 / 3)
    radius = scipy.ndimage.distance_transform_edt(mask).max() * voxel / hull_radius
    if radius < MAX_WALL_RADIUS and has_cavity(mask):
        return False
    mesh = clean_triangles(surface.points, surface.triangles)
    if not mesh.n_open_edges:
        if radius < MIN_CHAMBER_RADIUS or is_block(mesh):
            return False
        warnings.warn(
            "The mesh is closed and has no cavity, so it is taken as a thin wall. Pass kind='surface' to confirm that, "
            "or kind='solid' to fill it.",
            stacklevel=4,
        )
    return True


def build_surface(surface: Any, edge: float | None, mm_per_unit: float | None) -> Surface:
    """Remesh `surface` with edges of `edge` in its own unit."""
    from cardioviz.geometry.remeshing import clean_triangles, remesh_surface

    mesh = clean_triangles(surface.points, surface.triangles)
    size = float(np.ptp(mesh.points, axis=0).max())
    coarsest, finest = (size / count for count in EDGES_ACROSS)
    edge = edge or (max(finest, min(2 * coarsest, DEFAULT_EDGE_MM / mm_per_unit)) if mm_per_unit else coarsest)
    points, triangles = remesh_surface(mesh, edge)
    fibres = None
    if surface.fibres is not None:
        fibres = surface.fibres[scipy.spatial.KDTree(surface.fibre_points).query(points)[1]]
    spacing = SPACING * edge * NETWORK_EDGES_ACROSS / size
    mask = np.ones(len(points), bool)
    return Surface(mask, spacing, fibres, mm_per_unit=mm_per_unit, points=points, distance=edge, triangles=triangles)
