"""Arrays to and from .npy files, and to ImageJ TIFF stacks."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from cardioviz.storage.files import translate_read_errors


class _CheckedWriter(io.BufferedWriter):
    """Hides its descriptor from `ndarray.tofile`, which ignores a failure to write its last buffer."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def write_array(path: Path, array: Any, tiff_metadata: dict[str, Any], pixel_mm: float | None = None) -> None:
    """Write `array` as .npy, or else as a float32 TIFF stack."""
    with _CheckedWriter(io.FileIO(path, "w")) as stream:
        if path.suffix == ".npy":
            np.save(stream, array)
            return
        import tifffile

        frames = array if array.ndim > 2 else [array]
        pages = (page.astype(np.float32) for frame in frames for page in frame.reshape(-1, *array.shape[-2:]))
        options: dict[str, Any] = {"metadata": tiff_metadata}
        if pixel_mm:
            scale = {"unit": "mm"} | ({"spacing": pixel_mm} if "Z" in tiff_metadata.get("axes", "") else {})
            options = {"metadata": tiff_metadata | scale, "resolution": (1 / pixel_mm, 1 / pixel_mm)}
        tifffile.imwrite(stream, pages, shape=array.shape, dtype=np.float32, imagej=True, **options)


def read_array(path: Path) -> np.ndarray:
    """Memory-map a .npy file, so that its size can be checked before it is read. Pickled objects are refused."""
    with translate_read_errors(path):
        return np.lib.format.open_memmap(path, "r")
