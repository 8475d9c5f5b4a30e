"""Recognition and reading of the files that a front end opens."""

import contextlib
import zipfile
from pathlib import Path
from typing import Any

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.export.video import PICTURE_SUFFIXES
from cardioviz.geometry.mesh_readers import MESH_SUFFIXES
from cardioviz.movies.camera import CAMERA_SUFFIXES, read_camera_channels
from cardioviz.movies.loading import load_with_view
from cardioviz.ppg.reading import SUFFIXES, TEXT_SUFFIXES
from cardioviz.storage.files import SAVED_SUFFIXES, read_saved_metadata

FILE_SUFFIXES = {
    "saved": SAVED_SUFFIXES,  # what `save` writes
    "work": (*SAVED_SUFFIXES, ".npz"),  # what `load` reads
    "camera": CAMERA_SUFFIXES,
    "cell": (".cellml", ".mmt"),
    "mesh": MESH_SUFFIXES,
    "recording": SUFFIXES,
    "table": TEXT_SUFFIXES,
    "picture": PICTURE_SUFFIXES,
}
EXPORTED_ARRAYS = {f"{name}.npy" for name in ("time", *AlievPanfilov().state_names, "mask", "dt")}


def is_saved_work(path: Path) -> bool:
    """Return whether `save` or `export` wrote `path`. It reads only the table of contents."""
    if path.suffix.lower() == ".npz":
        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) >= EXPORTED_ARRAYS
    return path.suffix.lower() in SAVED_SUFFIXES and bool(read_saved_metadata(path))


def read_work(path: Path) -> tuple[Any, Any]:
    """Return the saved work, the movie or its channels by name, and the view settings saved with it or None."""
    if path.suffix.lower() in FILE_SUFFIXES["work"]:
        return load_with_view(path)
    channels = read_camera_channels(path)
    return channels if len(channels) > 1 else channels.popitem()[1], None
