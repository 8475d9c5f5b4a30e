"""Loading of saved work, and of the .npz files of `export`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from numpy.lib.npyio import NpzFile

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import FACTOR_PREFIX, IonicModel
from cardioviz.core.errors import InputError
from cardioviz.core.trust import Trust
from cardioviz.geometry.particles import Particles
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.tissue import Anatomy, Tissue
from cardioviz.movies.camera import CAMERA_SUFFIXES, CameraMovie, read_camera_movie
from cardioviz.movies.camera.reading import read_sheet_or_volume
from cardioviz.movies.movie import Movie
from cardioviz.storage.encoding import Decoder
from cardioviz.storage.files import SAVED_SUFFIXES, translate_read_errors
from cardioviz.storage.saving import VIEW_PATH

RUN_SUFFIXES = (*SAVED_SUFFIXES, ".npz")  # those that hold every state variable


def read_movie(path: Path, allow_volumes: bool = False, **options: Any) -> Movie:
    """Return the movie in any file: saved work, an .npz of `export`, or a camera's, with its reader's `options`."""
    if path.suffix.lower() in RUN_SUFFIXES:
        return _extract_movie(load(path), path)
    return read_sheet_or_volume(path, **options) if allow_volumes else read_camera_movie(path, **options)


def _read_npz(path: Path) -> Movie:
    with translate_read_errors(path), path.open("rb") as stream, NpzFile(stream, allow_pickle=False) as file:
        is_recording, cell = "frames" in file, json.loads(str(file["cell"])) if "cell" in file else None
        field_names = cell["fields"] if cell else AlievPanfilov().state_names
        parameter_names = cell["parameters"] if cell else AlievPanfilov().parameters
        required = ("time", "time_unit") if is_recording else ("time", *field_names, *parameter_names, "mask", "dt")
        if missing := [name for name in required if name not in file]:
            raise InputError(f"{path.name} lacks {', '.join(missing)}. Pass an .npz file from `export`.")
        trust = Trust(**json.loads(str(file["trust"]))) if "trust" in file else None
        if is_recording:
            time = file["time"]
            interval_ms = float(time[1] - time[0]) if file["time_unit"] == "ms" and len(time) > 1 else None
            pixel_mm = float(file["pixel_mm"]) if "pixel_mm" in file else None
            return CameraMovie(file["frames"], interval_ms, pixel_mm, time=time, trust=trust)
        tissue = _build_from_arrays(Surface if "triangles" in file else Particles if "points" in file else Tissue, file)
        if cell:
            parameters = {
                name: file[name]
                for name in parameter_names
                if not name.startswith(FACTOR_PREFIX) or (file[name] != 1).any()
            }
            model = IonicModel(cell["name"], cell["source"], cell["variant"]).replace_parameters(**parameters)
        else:
            model = _build_from_arrays(AlievPanfilov, file)
        if "regions" in file:
            tissue = dataclasses.replace(tissue, anatomy=_build_from_arrays(Anatomy, file))
        fields = {name: file[name] for name in field_names}
        movie = Movie(file["time"], fields, tissue, model, float(file["dt"]), time_unit=model.time_unit, trust=trust)
        if trust and "seed" in file:
            movie = movie.as_generated(trust, int(file["seed"]), None)
    if not len(movie) or {frames.shape for frames in fields.values()} != {(len(movie), *tissue.shape)}:
        raise InputError(f"In {path.name}, {' and '.join(fields)} must hold a frame of the mask's shape for each time.")
    return movie


def _build_from_arrays(cls: Any, file: Any) -> Any:
    arrays = {field.name: file[field.name] for field in dataclasses.fields(cls) if field.name in file}
    return cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})


def load(path: str | Path) -> Any:
    """Load a result of `save`, or a movie from an .npz of `export`. Fields over 128 MB are read lazily.

    Parameters
    ----------
    path : str or Path
        A .cardioviz, .zip, .zarr or .npz file.

    Returns
    -------
    object
        The saved result.

    Examples
    --------
    >>> cv.save(cv.AlievPanfilov(k=8), "model.cardioviz")
    >>> cv.load("model.cardioviz").k
    8.0
    """
    return load_with_view(Path(path))[0]


def load_with_view(path: Path) -> tuple[Any, Any]:
    """Return the saved result, and the viewer's settings or None."""
    from cardioviz.storage.store import StoreReader, translate_corruption_errors

    if path.suffix.lower() == ".npz":
        return _read_npz(path), None
    if path.suffix.lower() in CAMERA_SUFFIXES:
        raise InputError(f"{path.name} holds frames, and no saved work. Use read_camera_movie.")
    with translate_corruption_errors(path), StoreReader(path) as reader:
        decoder = Decoder(reader.read)
        return decoder.decode(reader.attributes["result"]), decoder.decode(reader.attributes.get("view"), VIEW_PATH)


def _extract_movie(result: Any, path: Path) -> Movie:
    """Return the movie in a saved result: itself, a heart's state, inpainted frames, or a lab's solver frames."""
    result = result.get("run", result) if isinstance(result, dict) else result  # as the heart panel saves it
    movie = result.as_movie() if hasattr(result, "as_movie") else getattr(result, "movie", result)
    if not isinstance(movie, Movie):
        raise InputError(f"{path.name} holds a {type(result).__name__}, and no movie.")
    return movie
