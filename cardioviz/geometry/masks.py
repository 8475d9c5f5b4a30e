"""Reading of masks from arrays and images."""

import warnings
from pathlib import Path
from typing import Literal

import numpy as np
import scipy

from cardioviz.core.arrays import as_mask
from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import require_grid
from cardioviz.storage.arrays import read_array
from cardioviz.storage.files import translate_read_errors

Foreground = Literal["bright", "dark", "nonzero"]
MAX_LABEL = 32  # an image with no brighter pixel looks black, so it is not a drawing


def read_mask(path: Path, foreground: Foreground | None = None, *, strict: bool = False) -> np.ndarray:
    """Read the non-zero pixels of an array, grey TIFF or label image, or the bright or opaque pixels of a drawing.

    An image that may mean other pixels gives a warning, or with `strict` an error, unless `foreground` names them.
    """
    with translate_read_errors(path):
        values, mask = _read_values(path, foreground)
    if foreground:
        return {"bright": mask, "dark": ~mask, "nonzero": values != 0}[foreground]
    if path.suffix.lower() != ".npy" and mask.ndim == 2 and (problem := _find_ambiguity(values, mask)):
        if strict:
            raise InputError(f"{path.name} is ambiguous: {problem}. Set --mask-foreground to bright, dark or nonzero.")
        warnings.warn(f"{path.name}: {problem}. Its bright pixels are selected.", stacklevel=2)
    return mask


def _read_values(path: Path, foreground: Foreground | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the grey values, and the pixels that they select by default."""
    import tifffile
    from PIL import Image

    values = read_array(path) if path.suffix.lower() == ".npy" else None
    if path.suffix.lower() in (".tif", ".tiff"):
        with tifffile.TiffFile(path) as file:
            if not file.series[0].axes.endswith("S"):  # S is the axis of colours
                require_grid(file.series[0].shape)
                values = file.asarray()
    if values is not None:
        require_grid(values.shape)
        return values, as_mask(values != 0 if foreground == "nonzero" else values, path.name)
    with Image.open(path) as image:
        if image.mode.startswith(("I", "F")):  # converting these would clip them at 255
            values, is_opaque = np.asarray(image), True
        else:
            colours = np.asarray(image.convert("RGBA"))
            grey, opacity = np.moveaxis(np.asarray(image.convert("RGBA").convert("LA")), -1, 0)
            is_ink = opacity.min() < opacity.max() / 2 and not (grey[opacity > 0] > 127).any()
            values, is_opaque = opacity if is_ink else grey, opacity > opacity.max() / 2
            if image.mode == "P" and np.ptp(colours[..., :3], axis=-1).any():  # labels, each shown in a colour
                indices = np.asarray(image)
                is_labelled = indices.max() <= MAX_LABEL and np.array_equal(indices == 0, grey * is_opaque == 0)
                values = indices if is_labelled else values
    is_label_image = values.min() == 0 and values.max() <= MAX_LABEL and not (values % 1).any()
    return values * is_opaque, (values > (0 if is_label_image else values.max() / 2)) & is_opaque


def _find_ambiguity(values: np.ndarray, mask: np.ndarray) -> str | None:
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
    if border >= 0.75 and border > mask.mean():
        return "it may be drawn dark on white, or be white with holes"
    levels = np.unique(values[~mask])
    is_area = (scipy.ndimage.binary_erosion(values == level, np.ones((3, 3))).any() for level in levels[1:])
    if len(levels) <= MAX_LABEL and any(is_area) and levels[-1] - levels[0] > 0.05 * values.max():
        return f"it has areas of several grey levels, and those up to {levels[-1]:g} may be labels or background"
    return None
