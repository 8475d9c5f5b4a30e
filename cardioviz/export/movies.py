"""Export of movies to arrays, TIFF stacks, videos and VTK files."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from cardioviz.analysis.episodes import Episode
from cardioviz.analysis.maps import Map
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.export.ecg import write_ecg
from cardioviz.export.maps import write_map
from cardioviz.export.video import PICTURE_SUFFIXES, write_pictures
from cardioviz.export.vtk import VTK_SUFFIXES, write_vtk
from cardioviz.geometry.meshing import Style
from cardioviz.geometry.particles import PointCount
from cardioviz.inference.heart import Heart
from cardioviz.movies.movie import Movie
from cardioviz.storage.arrays import write_array
from cardioviz.storage.atomic import require_writable, write_atomically
from cardioviz.storage.files import SAVED_SUFFIXES
from cardioviz.storage.saving import save
from cardioviz.viz.colours import FIELD_HELP

FieldName = Annotated[str | None, Parameter("Field", f"The voltage if not given; {FIELD_HELP}.")]
SUFFIXES = (*SAVED_SUFFIXES, ".npy", ".npz", ".tif", ".tiff", *PICTURE_SUFFIXES, *VTK_SUFFIXES)


@validate_arguments
def export(
    movie: Any,
    path: str | Path,
    field: FieldName = None,
    overwrite: bool = False,
    progress: Reporter = ignore_progress,
    *,
    style: Style = "surface",
    points: PointCount = 16_384,
    onto: Any = None,
) -> None:
    """Write a movie, a heart, a map or an ECG in the format that `path` ends with.

    .npy and TIFF hold one `field`, .mp4 and .gif show it, and .png shows its last frame.
    .cardioviz, .zarr and .zip are `save`. .npz holds the time, every field, the tissue, the model and any verdict.
    .vtp and .vtu hold a volume's last frame and .pvd all of them, in a `style` or `onto` the user's own mesh.
    A map goes to .vtp, .vtu, .png, .csv, .npy or TIFF, and an ECG to .csv, or on paper to .pdf, .svg or .png.

    Parameters
    ----------
    movie : Movie, Heart, Map or DataFrame
        The result to write.
    path : str or Path
        The output file, whose suffix selects the format.
    field : str, optional
        The name of a field. By default, the voltage.
    overwrite : bool
        Whether to replace an existing file.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.
    style : {'surface', 'points', 'voxels'}
        A smooth surface, a point cloud, or the grid's cells.
    points : int
        Number of points in the cloud.
    onto : mesh, path or list of paths, optional
        A mesh to interpolate the fields onto.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.export(movie, "wave.tif")
    """
    if Path(path).suffix.lower() in SAVED_SUFFIXES:
        save(movie, path, overwrite, progress)
        return
    if hasattr(movie, "columns"):
        write_ecg(movie, Path(path), overwrite)
        return
    if isinstance(movie, Map):
        if field is not None:
            raise InputError(f"field={field!r} applies to a movie, and a map has one value. Omit it.")
        write_map(movie, Path(path), overwrite, style, points, onto)
        return
    movie = movie.as_movie() if isinstance(movie, Heart | Episode) else movie
    if not isinstance(movie, Movie):
        raise InputError(f"export takes a map, a heart or a movie, such as batch[0], not {type(movie).__name__}.")
    path = Path(path)
    require_writable(path, SUFFIXES, overwrite)
    suffix = path.suffix.lower()
    movie.get_field(field)  # rejects an unknown name for every format
    if suffix in VTK_SUFFIXES:
        write_vtk(movie, path, overwrite, style, points, onto, progress)
    elif suffix in PICTURE_SUFFIXES:
        from cardioviz.viz.pictures import render_frames

        frames = range(len(movie) - 1 if suffix == ".png" else 0, len(movie))
        write_pictures(render_frames(movie, frames, field, style, progress), path, overwrite)
    else:
        _write_arrays(movie, path, overwrite, field)


def _write_arrays(movie: Movie, path: Path, overwrite: bool, field: str | None) -> None:
    suffix = path.suffix.lower()
    if not movie.tissue.is_grid and suffix not in (".npy", ".npz"):
        raise InputError(f"A surface or particles are no image stack. End {path.name} with .pvd, .npz or .mp4.")
    verdict: dict[str, Any] = {}
    if movie.trust:
        verdict["trust"] = json.dumps(dataclasses.asdict(movie.trust))
    if movie.seed is not None:
        verdict["seed"] = movie.seed
    with write_atomically(path, overwrite) as temporary_path:
        if suffix == ".npz":
            np.savez(temporary_path, time=movie.time, **_get_npz_entries(movie) | verdict)
        else:
            time_ms = movie.time_ms
            seconds = float(time_ms[1] - time_ms[0]) / 1000 if time_ms is not None and len(movie) > 1 else 0.0
            axes = "TYX" if movie.tissue.mask.ndim == 2 else "TZYX"
            metadata = {"axes": axes, "finterval": seconds, "Info": verdict.get("trust", "")}
            pixel_mm = getattr(getattr(movie, "grid", movie), "pixel_mm", None) or movie.tissue.voxel_mm
            write_array(temporary_path, movie.get_field(field), metadata, pixel_mm)


def _get_npz_entries(movie: Movie) -> dict[str, Any]:
    """Return the fields, tissue and cell of a simulation, or the frames of a recording."""
    is_ionic = isinstance(movie.model, IonicModel)
    if movie.time_unit != "model" and not is_ionic:
        scale = {"pixel_mm": pixel_mm} if (pixel_mm := getattr(movie, "pixel_mm", None)) else {}
        return {"frames": movie.voltage, "time_unit": movie.time_unit} | scale
    values = movie.fields | vars(movie.tissue) | movie.model.parameters | {"dt": movie.dt}
    if is_ionic:
        cell = {"name": movie.model.name, "source": movie.model.source, "variant": movie.model.variant}
        values["cell"] = json.dumps(cell | {"fields": list(movie.fields), "parameters": list(movie.model.parameters)})
    if anatomy := values.pop("anatomy", None):
        values |= vars(anatomy)
    return {name: value for name, value in values.items() if value is not None}
