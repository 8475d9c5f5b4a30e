"""Scar and fibrosis from a mesh's own arrays."""

from typing import Any

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Tissue


def apply_scar_arrays(tissue: Tissue, meshes: list[Any], scar: str | None, fibrosis: str | None) -> Tissue:
    """Return `tissue` without the nodes where the array `scar` is not zero, and a seeded share `fibrosis` of them."""
    if scar is None and fibrosis is None:
        return tissue
    points, mask = tissue.get_node_points(), np.zeros(tissue.shape, bool)
    if scar is not None:
        values = _sample_array(meshes, scar, "scar", points)
        if len(np.unique(values)) > 2 or (np.isfinite(values).all() and values.all()):
            raise InputError(
                f"scar={scar!r} ranges from {np.nanmin(values):g} to {np.nanmax(values):g}, but must be 0 on "
                "muscle and one other value on scar. Add a thresholded array to the mesh."
            )
        mask[tissue.mask] = np.nan_to_num(values) != 0
    if fibrosis is not None:
        values = np.nan_to_num(_sample_array(meshes, fibrosis, "fibrosis", points))
        if values.min() < 0 or values.max() > 1:
            raise InputError(f"fibrosis={fibrosis!r} ranges from {values.min():g} to {values.max():g}, not 0 to 1.")
        mask[tissue.mask] |= np.random.default_rng(0).random(len(values)) < values
    return tissue.with_scar(mask)


def _sample_array(meshes: list[Any], name: str, parameter: str, points: np.ndarray) -> np.ndarray:
    """Return the value of the nearest point or cell. A part without the array counts as 0."""
    names = {
        own for mesh in meshes for data in (mesh.point_data, mesh.cell_data) for own in data if data[own].ndim == 1
    }
    matches = [own for own in sorted(names) if own == name] or [own for own in names if own.lower() == name.lower()]
    if not matches:
        raise InputError(
            f"{parameter}={name!r} is no scalar array of the mesh. It has {', '.join(sorted(names)) or 'none'}."
        )
    positions, values = [], []
    for mesh in meshes:
        is_on_cells = matches[0] in mesh.cell_data
        positions.append(mesh.cell_centers().points if is_on_cells else mesh.points)
        values.append((mesh.cell_data if is_on_cells else mesh.point_data).get(matches[0], np.zeros(mesh.n_points)))
    return np.concatenate(values).astype(float)[scipy.spatial.KDTree(np.concatenate(positions)).query(points)[1]]
