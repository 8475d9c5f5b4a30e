"""Conversion of a segmentation to the surface of its wall. Importing this module imports VTK."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv

from cardioviz.core.errors import InputError
from cardioviz.geometry.voxels import MAX_RIGHT_CANDIDATES, Solid, contour_mask, interpolate_slices

NIFTI_UNITS = {1: "m", 2: "mm", 3: "um"}  # by the low bits of xyzt_units
MM_PER_NIFTI_UNIT = {"m": 1e3, "mm": 1.0, "um": 1e-3}
HEART_SIZES_MM = 0.5, 500
LABEL_TOLERANCE = 0.05  # scl_slope rounds a label to a multiple of itself
MAX_LABEL_COUNT = 64  # fractional values beyond this many are probabilities or interpolated labels

type Label = int | list[int] | None


def read_nifti(path: Path, label: Label) -> pv.PolyData:
    """Return the wall's surface. It has the field `unit`, unless that is to be inferred from its size."""
    import nibabel

    image: Any = nibabel.load(path)
    surface = contour_labels(np.squeeze(image.dataobj), image.affine, label)
    unit, size = NIFTI_UNITS.get(int(image.header["xyzt_units"]) % 8), float(np.ptp(surface.points, axis=0).max())
    if HEART_SIZES_MM[0] <= size * MM_PER_NIFTI_UNIT[unit or "mm"] <= HEART_SIZES_MM[1]:
        surface.field_data["unit"] = [unit or "mm"]
    elif unit:  # ITK writes mm whatever the spacing means
        message = f"{path.name} states a heart of {size:.3g} {unit}, so the unit is inferred unless unit= is given."
        warnings.warn(message, stacklevel=2)
    return surface


def read_layer(layer: Any, label: Label) -> pv.PolyData:
    """Return the wall's surface in a napari layer, whose axes are (z, y, x). Units of length become mm."""
    if layer.ndim != 3:
        raise InputError(f"The layer {layer.name!r} has {layer.ndim} axes, and a heart needs (z, y, x).")
    has_units = all(unit.is_compatible_with("mm") for unit in layer.units)
    factors = [(1 * unit).m_as("mm") if has_units else 1 for unit in layer.units]
    origin, *steps = (np.multiply(layer.data_to_world(index), factors)[::-1] for index in np.eye(4, 3, -1))
    affine = np.vstack([np.column_stack([*(step - origin for step in steps), origin]), [0, 0, 0, 1]])
    surface = contour_labels(np.asarray(layer.data[0] if layer.multiscale else layer.data), affine, label)
    if has_units:
        surface.field_data["unit"] = ["mm"]
    return surface


def contour_labels(labels: np.ndarray, affine: np.ndarray, label: Label) -> pv.PolyData:
    """Return the surface of a segmentation's wall. `affine` maps array indices to (x, y, z)."""
    if labels.ndim != 3 or labels.dtype.kind not in "buif":
        raise InputError(
            f"The segmentation has the shape {labels.shape} and the type {labels.dtype}, but a heart needs three axes "
            "of labels. Save one frame as a label volume."
        )
    labels = _round_labels(labels) if labels.dtype.kind == "f" else labels
    present = np.unique(labels[labels != 0])
    wall = labels != 0 if label is None else np.isin(labels, label)
    if (label is None and len(present) > 1) or not wall.any():
        listing = ", ".join(f"{value:g}" for value in present[:12]) + ", …" * (len(present) > 12)
        raise InputError(
            f"The segmentation holds the labels {listing or 'of background only'}. Pass the wall's as label=."
        )
    selected = np.intersect1d(present, [] if label is None else label)
    for value in selected if 1 < len(selected) <= MAX_RIGHT_CANDIDATES else ():  # one may be the right blood pool
        parts = [
            contour_mask(*interpolate_slices(wall & test(labels, value), affine)) for test in (np.equal, np.not_equal)
        ]
        surface = pv.merge(parts, merge_points=False)
        if Solid.from_triangles(np.array(surface.points, float), surface.regular_faces).has_inferred_wall:
            return surface
    return contour_mask(*interpolate_slices(wall, affine))


def _round_labels(labels: np.ndarray) -> np.ndarray:
    labels = np.nan_to_num(labels, nan=0, posinf=0, neginf=0)
    rounded = np.rint(labels)
    is_fractional = abs(labels - rounded) > LABEL_TOLERANCE
    if len(np.unique(labels[is_fractional])) > MAX_LABEL_COUNT:
        return rounded
    return np.where(is_fractional, labels, rounded)
