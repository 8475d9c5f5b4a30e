"""Any triangle mesh as one with even, nearly equilateral triangles. Importing this module imports VTK."""

import numpy as np
import pyvista as pv
import scipy

from cardioviz.core.arrays import label_components
from cardioviz.core.errors import InputError
from cardioviz.core.resources import require_memory

MERGE_TOLERANCE = 1e-5  # of the mesh's size
SAMPLE_EDGE = 0.55  # of the new edge; each new node then averages about ten points
LLOYD_ITERATIONS = 6
BYTES_PER_NODE = 8000
MIN_NODE_COUNT, MIN_PART_SHARE = 50, 0.03
PLANE_COUNT, PLANE_TOLERANCE, MIN_PLANAR_SHARE = 8, 0.01, 0.5


def clean_triangles(points: np.ndarray, triangles: np.ndarray) -> pv.PolyData:
    """Merge coincident points, and drop duplicate and degenerate triangles, and disconnected parts under 3%."""
    mesh = pv.PolyData.from_regular_faces(points, triangles)
    mesh = mesh.clean(tolerance=MERGE_TOLERANCE, absolute=False, polys_to_lines=False)
    faces = mesh.regular_faces
    mesh = pv.PolyData.from_regular_faces(mesh.points, faces[np.unique(np.sort(faces), axis=0, return_index=True)[1]])
    mesh = mesh.connectivity().compute_cell_sizes(length=False, volume=False)
    parts, areas = mesh.cell_data["RegionId"], mesh.cell_data["Area"]
    is_kept = (np.bincount(parts, areas) >= MIN_PART_SHARE * areas.sum())[parts]
    if not (is_kept.any() and areas.sum()):
        raise InputError("The mesh is loose triangles. Give a connected surface.")
    return pv.PolyData.from_regular_faces(mesh.points, mesh.regular_faces[is_kept]).clean()


def is_block(mesh: pv.PolyData) -> bool:
    """Return whether a few planes hold most of the area of `mesh`, as in a cut block and not in a chamber."""
    corners = (np.array(mesh.points, float)[mesh.regular_faces] - mesh.center) / mesh.length
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1).clip(1e-30)
    feet = normals * (np.einsum("ti,ti->t", normals, corners[:, 0]) / areas**2)[:, None]  # whatever the orientation
    planes = np.unique(np.round(feet / PLANE_TOLERANCE).astype(int), axis=0, return_inverse=True)[1]
    return bool(np.sort(np.bincount(planes, areas))[-PLANE_COUNT:].sum() > MIN_PLANAR_SHARE * areas.sum())


def remesh_surface(mesh: pv.PolyData, edge: float) -> tuple[np.ndarray, np.ndarray]:
    """Return points and triangles with edges of about `edge`, by centroidal Voronoi clustering. Holes stay open."""
    count = round(mesh.area / (edge**2 * 3**0.5 / 2))
    require_memory(
        BYTES_PER_NODE * float(count),
        f"A surface of {count:,} nodes",
        lambda share: f"A resolution {share**-0.5:.2g} times as coarse would fit.",
    )
    if count < MIN_NODE_COUNT:
        raise InputError(f"At this resolution the surface has {count} nodes. Give a smaller resolution.")
    dense = mesh.subdivide_adaptive(max_edge_len=SAMPLE_EDGE * edge, max_tri_area=edge**2).compute_cell_sizes(
        length=False, volume=False
    )
    points, faces = np.array(dense.points, float), dense.regular_faces
    areas = np.bincount(faces.ravel(), dense.cell_data["Area"].repeat(3), len(points)).clip(1e-12 * edge**2)
    cells = _connect_cells(_cluster_points(points, areas, count), faces)
    corners = cells[faces]
    result = clean_triangles(_average_cells(points, areas, cells), corners[(corners != np.roll(corners, 1, 1)).all(1)])
    result = result.compute_normals(point_normals=False, split_vertices=False)  # one orientation, for shading
    return np.array(result.points, float), np.array(result.regular_faces, np.int32)


def _cluster_points(points: np.ndarray, areas: np.ndarray, count: int) -> np.ndarray:
    """Return each point's cell: at equal steps of area along a k-d tree's order, then by Lloyd's iteration."""
    order = scipy.spatial.KDTree(points, 1).indices
    points, areas = points[order], areas[order]
    cells = ((areas.cumsum() - areas / 2) * (count / areas.sum())).astype(int)
    for _ in range(LLOYD_ITERATIONS):
        centres = _average_cells(points, areas, np.unique(cells, return_inverse=True)[1])
        cells = scipy.spatial.KDTree(centres).query(points, workers=-1)[1]
    return cells[np.argsort(order)]


def _connect_cells(cells: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Give all but each cell's largest part to its neighbours on the mesh, so that no cell joins two close walls."""
    ends = np.stack([faces.ravel(), np.roll(faces, 1, 1).ravel()])
    parts = label_components(ends[:, cells[ends[0]] == cells[ends[1]]].T, len(cells))
    sizes, largest = np.bincount(parts)[parts], np.zeros(cells.max() + 1, int)
    np.maximum.at(largest, cells, sizes * len(cells) + parts)
    is_kept = parts == largest[cells] % len(cells)
    while len((ends := ends[:, ~is_kept[ends].all(0)]).T) and is_kept[ends].any():
        for sources, targets in (ends, ends[::-1]):
            is_next = is_kept[sources] & ~is_kept[targets]
            cells[targets[is_next]], is_kept[targets[is_next]] = cells[sources[is_next]], True
    return np.unique(cells, return_inverse=True)[1]


def _average_cells(points: np.ndarray, areas: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(cells, areas * own) for own in points.T], 1) / np.bincount(cells, areas)[:, None]
