"""A heart's surface as plain arrays, for viewers other than PyVista."""

from typing import Any

import numpy as np

from cardioviz.analysis.beats import choose_isochrone_levels
from cardioviz.analysis.surface_contours import find_contour_segments
from cardioviz.geometry.meshing import build_outer_mesh
from cardioviz.geometry.tissue import Tissue
from cardioviz.viz.scene import is_drawn_in_3d


def has_heart_surface(result: Any) -> bool:
    """Return whether `result` is a movie or a map on the voxels of a mesh, or on a `Surface`."""
    tissue = getattr(result, "tissue", None)
    return isinstance(tissue, Tissue) and is_drawn_in_3d(tissue) and (tissue.is_grid or tissue.is_thin)


class HeartSurface:
    """`vertices` are (z, y, x) in units of the tissue's `voxel_size`: for a grid, they are its indices.

    That order mirrors the `triangles`, so their corners are reversed.
    """

    def __init__(self, tissue: Tissue) -> None:
        mesh, self.sampler = build_outer_mesh(tissue)
        points, self.triangles = np.array(mesh.points, float), mesh.regular_faces[:, ::-1].copy()
        self.vertices = tissue.to_grid(points) if tissue.is_grid else points[:, ::-1] / tissue.voxel_size

    def trace_isochrones(self, times: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the segments (n, 2, zyx) of about ten contours of `times` at the vertices, and their step."""
        levels, step = choose_isochrone_levels(times, None)
        return find_contour_segments(self.vertices, self.triangles, times, levels)[0], step
