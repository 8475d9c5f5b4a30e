"""Readers that reduce meshes and segmentations to triangles and fibres. Importing this module imports VTK."""

import contextlib
import re
import subprocess
import sys
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv

from cardioviz.core.errors import InputError
from cardioviz.geometry.carp import CARP_SUFFIXES, read_carp
from cardioviz.geometry.segmentations import read_layer, read_nifti
from cardioviz.geometry.welding import find_distinct_cells, remove_duplicate_triangles, weld_points
from cardioviz.storage.files import translate_read_errors

# An allowlist, because PyVista's generic reader would also open pickles.
VTK_SUFFIXES = (".vtk", ".vtp", ".vtu", ".stl", ".ply", ".obj")
MESH_SUFFIXES = (*VTK_SUFFIXES, ".msh", *CARP_SUFFIXES, ".nii", ".nii.gz")
FIBRE_NAME = re.compile(r"fib(er|re)s?([ _-]?(dir(ection)?|orientation|vector|field)s?)?|f0?|lon", re.IGNORECASE)
GMSH_ENTITIES = re.compile(rb"^\$Entities\s.*?^\$EndEntities\s*?\n", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Surface:
    points: np.ndarray
    triangles: np.ndarray
    unit: str | None  # where the format states one
    fibre_points: np.ndarray | None
    fibres: np.ndarray | None


def read_surface(source: Any, label: int | list[int] | None = None) -> Surface:
    meshes = read_meshes(source, label)
    surface = pv.merge([_extract_boundary(mesh) for mesh in _merge_volumes(meshes)], merge_points=False)
    if not surface.n_cells or not np.ptp(surface.points, axis=0).any():
        raise InputError("The mesh cannot be closed: it has points but no faces. Give a surface or a volume mesh.")
    fibre_rows = [np.hstack(pair) for mesh in meshes if (pair := _find_fibres(mesh))]
    fibre_points, fibres = np.hsplit(np.concatenate(fibre_rows), 2) if fibre_rows else (None, None)
    unit = str(meshes[0].field_data["unit"][0]) if "unit" in meshes[0].field_data else None
    points = np.array(surface.points, float)
    return Surface(points, remove_duplicate_triangles(points, surface.regular_faces), unit, fibre_points, fibres)


def read_meshes(source: Any, label: int | list[int] | None = None) -> list[pv.DataSet]:
    """Return the parts of `source` as PyVista meshes. A segmentation becomes the surface of its wall."""
    if isinstance(source, list | tuple | pv.MultiBlock):
        # openCARP's three files are one mesh.
        paths = [Path(part) if isinstance(part, str) else part for part in source]
        parts = {part.with_suffix(".pts") if _is_carp(part) else id(part): part for part in paths}
        if not parts:
            raise InputError("The list of meshes is empty.")
        return [mesh for part in parts.values() for mesh in read_meshes(part, label)]
    if isinstance(source, str | Path):
        with translate_read_errors(Path(source)):
            return [_validate_mesh(_read_file(Path(source), label), str(source))]
    if isinstance(source, pv.DataSet):
        return [_validate_mesh(source, "The mesh")]
    if hasattr(source, "data_to_world"):
        return [read_layer(source, label)]
    raise InputError(f"A heart comes from a path, a PyVista mesh or a Labels layer, not from {type(source).__name__}.")


def _is_carp(part: Any) -> bool:
    return isinstance(part, Path) and part.suffix.lower() in CARP_SUFFIXES


def _read_file(path: Path, label: int | list[int] | None) -> pv.DataSet:
    suffix = next((suffix for suffix in MESH_SUFFIXES if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise InputError(f"Cannot read {path.name}: a mesh's name ends with one of {', '.join(MESH_SUFFIXES)}.")
    path.stat()
    if suffix in CARP_SUFFIXES:
        return read_carp(path)
    if suffix == ".ply":
        return _read_ply(path)
    if suffix in VTK_SUFFIXES:
        with pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False, emit_warnings=False) as catcher:
            try:
                mesh = pv.get_reader(path, force_ext=suffix).read()
            except RuntimeError:
                mesh = None
        if mesh is None or catcher.error_events or (catcher.events and suffix == ".vtk"):  # which only warns
            raise InputError(f"Cannot read {path}: it is damaged, or not a {suffix} file.")
        return mesh
    import meshio
    from nibabel.filebasedimages import ImageFileError

    try:
        return _read_gmsh(path) if suffix == ".msh" else read_nifti(path, label)
    except (meshio.ReadError, ImageFileError, LookupError, zlib.error) as error:
        cause = f" ({error})" if isinstance(error, meshio.ReadError) and str(error) else ""
        raise InputError(f"Cannot read {path}: it is damaged, or not a {suffix} file{cause}.") from error


def _read_gmsh(path: Path) -> pv.DataSet:
    """meshio fails on entities that are partitioned or in no physical group, and takes the version "4" for 4.1."""
    import meshio

    with contextlib.suppress(ValueError, LookupError, OverflowError, meshio.ReadError):
        return pv.from_meshio(meshio.gmsh.read(path))
    content = re.sub(rb"(?<=\$MeshFormat)(\s+)4 ", rb"\g<1>4.0 ", GMSH_ENTITIES.sub(b"", path.read_bytes(), 1), count=1)
    with tempfile.TemporaryDirectory() as directory:
        (untagged := Path(directory, path.name)).write_bytes(content)
        return pv.from_meshio(meshio.gmsh.read(untagged))


def _read_ply(path: Path) -> pv.DataSet:
    """Convert a PLY file in a subprocess, because VTK's reader crashes on a truncated one."""
    script = "import pyvista, sys; pyvista.get_reader(sys.argv[1], force_ext='.ply').read().save(sys.argv[2])"
    with tempfile.TemporaryDirectory() as directory:
        converted = Path(directory, "mesh.vtp")
        if subprocess.run([sys.executable, "-c", script, path, converted], capture_output=True).returncode:
            raise InputError(f"Cannot read {path}: it is damaged, or not a .ply file.")
        return _read_file(converted, None)


def _validate_mesh(mesh: pv.DataSet, name: str) -> pv.DataSet:
    """Validate `mesh`, because VTK's filters crash on a cell with a point index out of range."""
    if not isinstance(mesh, pv.PolyData | pv.UnstructuredGrid):
        mesh = mesh.cast_to_unstructured_grid()
    if not mesh.n_points:
        raise InputError(f"{name} is empty or damaged: it has no points.")
    if not np.isfinite(mesh.points).all():
        raise InputError(f"{name} has points that are NaN or infinite.")
    if isinstance(mesh, pv.PolyData):
        cell_arrays = [mesh.GetPolys(), mesh.GetStrips(), mesh.GetLines(), mesh.GetVerts()]
    else:
        cell_arrays = [mesh.GetCells()]
    for cells in cell_arrays:
        corners = pv.convert_array(cells.GetConnectivityArray()) if cells else np.zeros(0)
        if corners.size and not (cells.IsValid() and 0 <= corners.min() <= corners.max() < mesh.n_points):
            raise InputError(f"{name} is damaged: its cells have point indices out of range.")
    return mesh


def _merge_volumes(meshes: list[pv.DataSet]) -> list[pv.DataSet]:
    """Join the volume meshes and list each cell once, because the faces of a repeated cell would count as interior."""
    surfaces, volumes = [], []
    for mesh in meshes:
        # gmsh lists a volume's tagged faces and edges beside its cells.
        kinds = np.unique(mesh.celltypes) if isinstance(mesh, pv.UnstructuredGrid) and mesh.n_cells else ()
        if solid := [kind for kind in kinds if pv.CellType(kind).dimension == 3]:
            volumes.append(mesh.extract_cells_by_type(solid))
        else:
            surfaces.append(mesh)
    if not volumes:
        return surfaces
    volume = pv.merge(volumes, merge_points=False)
    corners = volume.cell_connectivity
    corners[:] = weld_points(volume.points)[corners]
    return [volume.extract_cells(find_distinct_cells(corners, volume.cell_offsets[:-1])[0]), *surfaces]


def _extract_boundary(mesh: pv.DataSet) -> pv.PolyData:
    surface = mesh.extract_surface(pass_pointid=False, pass_cellid=False, algorithm="dataset_surface").triangulate()
    return pv.PolyData.from_regular_faces(surface.points, surface.faces.reshape(-1, 4)[:, 1:])


def _find_fibres(mesh: pv.DataSet) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the positions and directions of the first array with a fibre name, without zero or NaN vectors."""
    for data in (mesh.cell_data, mesh.point_data):
        for name in filter(FIBRE_NAME.fullmatch, data.keys()):
            vectors = np.asarray(data[name], float)
            if vectors.ndim == 2 and vectors.shape[1] == 3:
                positions = mesh.points if data.association == pv.FieldAssociation.POINT else mesh.cell_centers().points
                length = np.linalg.norm(vectors, axis=1)
                valid = np.isfinite(length) & (length > 0)
                return (np.asarray(positions)[valid], vectors[valid]) if valid.any() else None
    return None
