"""Volumes, surfaces and particles as PyVista meshes, in world coordinates."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.core.units import SPACING
from cardioviz.geometry.particles import sample_points
from cardioviz.geometry.sampling import MAX_OUTSIDE_FRACTION, Sampler, get_wall_mask
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.tissue import Region, Tissue

if TYPE_CHECKING:
    import pyvista as pv


Style = Annotated[
    Literal["surface", "points", "voxels"], Parameter("Style", "A smooth surface, a point cloud, or the grid's cells.")
]
BASE, EPICARDIUM, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM = 1, 2, 3, 4


def build_mesh_and_sampler(
    tissue: Tissue, style: str, points: int = 16_384, onto: Any = None
) -> "tuple[pv.DataSet, Sampler]":
    """Return a mesh of `tissue`, and the sampler that interpolates its fields at the mesh's points."""
    import pyvista as pv

    if tissue.dimensions != 3:
        raise InputError("A sheet has no 3D form. Show or export it as an array, a picture or a video.")
    if onto is not None:
        from cardioviz.geometry.mesh_readers import read_meshes

        parts = read_meshes(onto)
        mesh = parts[0].copy() if len(parts) == 1 else pv.merge(parts, merge_points=False)
    elif isinstance(tissue, Surface):
        mesh = pv.PolyData(tissue.points, deep=True) if style == "points" else build_triangle_mesh(tissue)
    elif not tissue.is_grid:
        mesh = pv.PolyData(tissue.get_node_points())
    elif style == "points":
        mesh = pv.PolyData(sample_points(tissue, points))
    elif style == "surface":
        surface = build_occupancy_image(tissue).contour([0.5], method="flying_edges", compute_scalars=False)
        surface = surface.smooth_taubin(n_iter=40, pass_band=0.03)
        mesh = surface.compute_normals(cell_normals=False, auto_orient_normals=True)
    else:
        voxels = _build_image(tissue, np.add(tissue.shape, 1), -0.5).extract_cells(
            np.flatnonzero(get_wall_mask(tissue))
        )
        # VTK's voxel type must be axis-aligned, and meshio does not read it.
        hexahedra = voxels.cell_connectivity.reshape(-1, 8)[:, [0, 1, 3, 2, 4, 5, 7, 6]]
        mesh = pv.UnstructuredGrid({pv.CellType.HEXAHEDRON: hexahedra}, np.array(voxels.points))
    sampler = Sampler(tissue, mesh.points)
    if (sampler.outside & ~sampler.is_scar).mean() > MAX_OUTSIDE_FRACTION:
        raise InputError("The mesh `onto` does not overlap the tissue. Give the tissue's source mesh.")
    if tissue.fibres is not None:
        if "fibres" in mesh.array_names:
            mesh.rename_array("fibres", "original_fibres")
        fibres = tissue.get_world_fibres(sampler.nearest)
        mesh.point_data["fibres"] = np.where(sampler.outside[:, None], 0, fibres).astype(np.float32)
    if sampler.is_scar.any():
        mesh.point_data["is_scar"] = sampler.is_scar.astype(np.uint8)
    return mesh, sampler


def build_outer_mesh(tissue: Tissue, style: str = "surface", onto: Any = None) -> "tuple[pv.PolyData, Sampler]":
    """Like `build_mesh_and_sampler`, but a volume mesh is reduced to its boundary, and faces are triangles."""
    import pyvista as pv

    mesh: Any
    mesh, sampler = build_mesh_and_sampler(tissue, style, onto=onto)
    if isinstance(mesh, pv.PolyData) and (mesh.is_all_triangles or not mesh.faces.size):
        return mesh, sampler
    mesh = mesh.extract_surface(algorithm="dataset_surface").triangulate(pass_verts=False, pass_lines=False)
    return mesh, Sampler(tissue, mesh.points)


def build_triangle_mesh(surface: Surface) -> "pv.PolyData":
    """Return all triangles of `surface` with `Normals`, anticlockwise when seen from its convex side."""
    import pyvista as pv

    mesh = pv.PolyData.from_regular_faces(surface.points, surface.triangles, deep=True)
    options: dict[str, Any] = {"cell_normals": False, "non_manifold_traversal": False}
    oriented = mesh.compute_normals(**options)
    outwardness = np.einsum("pi,pi", oriented["Normals"], mesh.points - mesh.points.mean(0)) / mesh.n_points
    return oriented.flip_faces().compute_normals(**options) if outwardness < -0.01 * surface.distance else oriented


def build_occupancy_image(tissue: Tissue) -> "pv.ImageData":
    """Return an image that is 1 on tissue and its scar, and 0 around it."""
    image = _build_image(tissue, np.add(tissue.shape, 2), -1)
    image.point_data["tissue"] = np.pad(get_wall_mask(tissue), 1).ravel().astype(np.float32)
    return image


def _build_image(tissue: Tissue, shape: np.ndarray, first: float) -> "pv.ImageData":
    import pyvista as pv

    origin, spacing = tissue.to_world(np.full(3, first)), [tissue.voxel_size] * 3
    return pv.ImageData(dimensions=shape[::-1], spacing=spacing, origin=origin, direction_matrix=tissue.directions)


def surface_classes(tissue: Tissue, surface: "pv.PolyData") -> np.ndarray:
    """Classify the points of a closed surface: 1 base, 2 epicardium, 3 left and 4 right endocardium.

    Parameters
    ----------
    tissue : Tissue
        Ventricles with an anatomy.
    surface : pyvista.PolyData
        A closed surface in the tissue's coordinates.

    Returns
    -------
    ndarray of int
        One class for each point.

    Examples
    --------
    >>> tissue = cv.ventricles()
    >>> surface = cv.to_pyvista(cv.Heart.of_rotors(tissue, 0.1, 0))
    >>> sorted(set(cv.surface_classes(tissue, surface).tolist()))
    [1, 2, 3, 4]
    """
    if not tissue.anatomy:
        raise InputError("This tissue has no anatomy. Make it with Tissue.from_mesh or with_helix.")
    if not hasattr(surface, "compute_normals"):
        raise InputError("surface_classes takes a surface. For a volume mesh, pass .extract_surface().")
    regions, axis = tissue.anatomy.regions, tissue.anatomy.long_axis
    normals = surface.compute_normals(cell_normals=False, auto_orient_normals=True).point_data["Normals"]
    indices = tissue.to_grid(np.asarray(surface.points))
    outward = tissue.to_grid(surface.points + normals * tissue.voxel_size) - indices
    classes = np.zeros(len(Region), np.uint8)
    classes[[Region.OUTSIDE, Region.LEFT, Region.RIGHT]] = EPICARDIUM, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM
    nearest = scipy.ndimage.distance_transform_edt(classes[regions] == 0, return_distances=False, return_indices=True)
    facing = np.clip((indices + outward).round().astype(int), 0, np.subtract(regions.shape, 1))
    height = indices @ axis
    on_base = (outward @ axis > 0.5) & (height > height.max() - 5 * SPACING / tissue.spacing)
    return np.where(on_base, BASE, classes[regions[*nearest[:, *facing.T]]])
