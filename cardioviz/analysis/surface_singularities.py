"""Phase singularities in the triangles of a surface."""

import numpy as np
import scipy

from cardioviz.analysis.phase_singularities import PhaseSingularities, merge_within_holes
from cardioviz.analysis.phases import PhasePlane
from cardioviz.core.arrays import label_components
from cardioviz.geometry.meshing import build_triangle_mesh
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.welding import get_edges, index_edges
from cardioviz.movies.checks import EXCITATION_THRESHOLD


def find_surface_singularities(surface: Surface, mask: np.ndarray, fields: PhasePlane) -> PhaseSingularities:
    """Return singularities whose `corner` is the nearest node, and whose `position` is (x, y, z) in edge lengths.

    The sense is +1 for anticlockwise rotation, seen from outside. Re-entry around a hole in `mask` counts once, unless
    that hole reaches an opening such as a vein.
    """
    from cardioviz.analysis.winding import find_triangle_singularities

    triangles = build_triangle_mesh(surface).regular_faces.astype(np.int64)
    edges, donors = get_edges(triangles), np.arange(len(mask))
    holes = np.where(mask, 0, 1 + label_components(edges[~mask[edges].any(1)], len(mask)))
    if not mask.all():
        open_holes = holes[edges[index_edges(triangles)[1] == 1]]
        triangles = triangles[~np.isin(holes[triangles].max(1), open_holes[open_holes > 0])]
        donors[~mask] = donors[mask][scipy.spatial.KDTree(surface.points[mask]).query(surface.points[~mask])[1]]
    rows = find_triangle_singularities(*fields, EXCITATION_THRESHOLD, donors[triangles])
    (frame, triangle, winding), weights = rows[:, :3].astype(int).T, rows[:, 3:]
    corners = triangles[triangle]
    position = np.einsum("pc,pci->pi", weights, surface.points[corners]) / surface.distance
    nearest = np.take_along_axis(corners, weights.argmax(1)[:, None], 1)[:, 0]
    return merge_within_holes(PhaseSingularities(frame, nearest, position, -winding), holes[corners].max(1))
