"""Export of a map to a mesh, a picture, a table or an array."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from cardioviz.analysis.maps import Map
from cardioviz.analysis.tables import write_table
from cardioviz.core.errors import InputError
from cardioviz.export.video import write_pictures
from cardioviz.export.vtk import write_mesh
from cardioviz.movies.meshes import to_pyvista
from cardioviz.storage.arrays import write_array
from cardioviz.storage.atomic import require_writable, write_atomically

MESH_MAP_SUFFIXES = (".vtp", ".vtu", ".png")
MAP_SUFFIXES = (".csv", *MESH_MAP_SUFFIXES, ".npy", ".tif", ".tiff")


def write_map(values: Map, path: Path, overwrite: bool, style: Any, points: int, onto: Any) -> None:
    require_writable(path, MAP_SUFFIXES, overwrite)
    suffix = path.suffix.lower()
    if onto is not None and suffix not in MESH_MAP_SUFFIXES:
        raise InputError(f"onto needs a file that ends with {', '.join(MESH_MAP_SUFFIXES)}, not {path.name}.")
    if suffix == ".csv":
        write_table(values, path, overwrite)
    elif suffix == ".png":
        from cardioviz.viz.pictures import render_map

        write_pictures(iter([render_map(values, style, onto)]), path, overwrite)
    elif suffix in MESH_MAP_SUFFIXES:
        write_mesh(to_pyvista(values, style, points=points, onto=onto), values.trust, path, overwrite)
    elif suffix != ".npy" and values.values.ndim == 1:
        raise InputError(f"A surface or particles are no image. End {path.name} with .vtp, .csv or .npy.")
    else:
        verdict = json.dumps(dataclasses.asdict(values.trust)) if values.trust else ""
        metadata = {"axes": "ZYX"[-values.values.ndim :], "Info": verdict}
        with write_atomically(path, overwrite) as temporary_path:
            write_array(temporary_path, values.values, metadata, values.grid.pixel_mm)
