"""Export of movies and maps on 3D tissue to VTK files, for ParaView and meshio."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.progress import Progress, Reporter
from cardioviz.core.trust import Trust
from cardioviz.geometry.meshing import build_mesh_and_sampler
from cardioviz.movies.meshes import sample_frame, set_point_arrays, set_verdict
from cardioviz.movies.movie import Movie
from cardioviz.storage.atomic import flush_to_disk, move_to_unused_path, write_atomically

if TYPE_CHECKING:
    import pyvista as pv

VTK_SUFFIXES = (".vtp", ".vtu", ".pvd")


def write_vtk(
    movie: Movie, path: Path, overwrite: bool, style: str, points: int, onto: Any, progress: Reporter
) -> None:
    """Write the last frame as .vtp or .vtu, or all frames to a new directory beside a .pvd index."""
    import pyvista as pv

    mesh, sampler = build_mesh_and_sampler(movie.tissue, style, points, onto)
    if path.suffix.lower() != ".pvd":
        set_point_arrays(mesh, sample_frame(movie, -1, sampler))
        write_mesh(mesh, movie.trust, path, overwrite)
        return
    suffix = ".vtp" if isinstance(mesh, pv.PolyData) else ".vtu"
    mesh = _prepare_mesh(mesh, movie.trust, path.with_suffix(suffix))
    with write_atomically(path, overwrite) as output:
        target, directory = path.resolve(), output.with_name("frames")
        mode = target.stat().st_mode & 0o666 if target.exists() else 0o666
        directory.mkdir(0o700 | mode | (mode & 0o444) >> 2)  # no more readable than the index that it replaces
        names = [f"{index:05}{suffix}" for index in range(len(movie))]
        for index, name in enumerate(names):
            set_point_arrays(mesh, sample_frame(movie, index, sampler))
            _write_xml(mesh, directory / name)
            progress(Progress((index + 1) / len(movie)))
        flush_to_disk(directory)
        # The directory is always new, so the old index stays valid until it is replaced.
        directory = move_to_unused_path(directory, target.with_name(f"{target.stem}_frames"))
        prefix = directory.name if target.parent == path.parent.resolve() else directory.as_posix()
        root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
        collection = ElementTree.SubElement(root, "Collection")
        for time, name in zip(movie.time, names, strict=True):
            ElementTree.SubElement(collection, "DataSet", timestep=f"{time:.10g}", part="0", file=f"{prefix}/{name}")
        try:
            ElementTree.ElementTree(root).write(output, "utf-8", xml_declaration=True)
        except OSError:
            shutil.rmtree(directory)
            raise


def write_mesh(mesh: "pv.DataSet", trust: Trust | None, path: Path, overwrite: bool) -> None:
    """Write `mesh` as .vtp or .vtu, with any verdict as field data."""
    mesh = _prepare_mesh(mesh, trust, path)
    with write_atomically(path, overwrite) as output:
        _write_xml(mesh, output)


def _prepare_mesh(mesh: Any, trust: Trust | None, path: Path) -> "pv.DataSet":
    import pyvista as pv

    if path.suffix.lower() == ".vtp" and not isinstance(mesh, pv.PolyData):
        raise InputError(f"{path.name} cannot hold the cells of a volume. End its name with .vtu.")
    set_verdict(mesh, trust)
    if path.suffix.lower() == ".vtp":
        return mesh
    mesh = mesh.cast_to_unstructured_grid()
    for name, values in mesh.field_data.items():
        if values.dtype.kind == "U":  # meshio reads no text
            mesh.field_data.remove(name)
            mesh.field_data[name] = np.frombuffer("\n".join(values).encode(), np.uint8)
    return mesh


def _write_xml(mesh: "pv.DataSet", path: Path) -> None:
    """VTK's own file output crashes the process on a full disk, so Python writes the file."""
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter, vtkXMLUnstructuredGridWriter

    writer = (vtkXMLPolyDataWriter if mesh.IsA("vtkPolyData") else vtkXMLUnstructuredGridWriter)()
    writer.SetInputData(mesh)
    writer.SetDataModeToBinary()
    writer.SetCompressorTypeToZLib()  # meshio reads no LZ4
    writer.SetCompressionLevel(1)
    writer.WriteToOutputStringOn()
    if not writer.Write():
        raise OSError("VTK could not encode the mesh")
    path.write_text(writer.GetOutputString(), "utf-8")
