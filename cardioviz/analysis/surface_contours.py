"""Contours of a map on triangles."""

from typing import TYPE_CHECKING

import numpy as np

from cardioviz.analysis.maps import Map
from cardioviz.core.errors import InputError
from cardioviz.geometry.meshing import build_outer_mesh

if TYPE_CHECKING:
    import pandas as pd


def find_contour_segments(
    points: np.ndarray, triangles: np.ndarray, values: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the segments (n, 2, 3) on which `values` equal one of the ascending `levels`, and the level of each.

    Unlike VTK's filter, this skips triangles with a NaN, and its time does not grow with the number of levels.
    """
    bands = np.searchsorted(levels, values, "right").astype(np.int16)
    first, second, third = bands[triangles.T]
    low, high = np.minimum(np.minimum(first, second), third), np.maximum(np.maximum(first, second), third)
    crossed = np.flatnonzero(high > low)
    crossed = crossed[np.isfinite(values[triangles[crossed]]).all(1)]
    counts = (high - low)[crossed]
    rows = crossed.repeat(counts)
    level = levels[low[rows] + np.arange(len(rows)) - (np.cumsum(counts) - counts).repeat(counts)]
    corners = np.take_along_axis(triangles[rows], values[triangles[rows]].argsort(1), 1)
    # One end is on the edge from the lowest corner to the highest, and the other on an edge at the middle corner.
    is_above = values[corners[:, 1]] < level
    starts = np.column_stack([corners[:, 0], np.where(is_above, corners[:, 1], corners[:, 0])])
    ends = np.column_stack([corners[:, 2], np.where(is_above, corners[:, 2], corners[:, 1])])
    fractions = (level[:, None] - values[starts]) / (values[ends] - values[starts])
    return points[starts] + fractions[..., None] * (points[ends] - points[starts]), level


def trace_surface_contours(values: Map, levels: np.ndarray) -> "pd.DataFrame":
    """Return a row for each point of each contour `line` on the surface of a 3D map's tissue."""
    import pandas as pd
    import pyvista as pv

    tissue = values.tissue
    if not (tissue.is_grid or tissue.is_thin):
        raise InputError("Contours need a grid or a surface, not particles. Use `cardioviz.transfer` first.")
    mesh, sampler = build_outer_mesh(tissue)
    points = np.array(mesh.points, float)
    segments, level = find_contour_segments(
        points, mesh.regular_faces, sampler.interpolate_finite(values.values), levels
    )
    lines = [
        (own, joined.points[indices])
        for own in np.unique(level)
        for joined in [pv.line_segments_from_points(segments[level == own].reshape(-1, 3)).clean().strip(join=True)]
        for indices in np.split(joined.line_connectivity, joined.line_offsets[1:-1])
        if len(indices)
    ]
    lengths = [len(line) for _, line in lines]
    columns = {"line": np.arange(len(lines)), values.column: np.array([own for own, _ in lines])}
    positions = np.concatenate([np.zeros((0, 3)), *(line for _, line in lines)])
    columns = {name: column.repeat(lengths) for name, column in columns.items()}
    return pd.DataFrame(columns | values.grid.get_point_columns(positions))
