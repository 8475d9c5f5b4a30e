"""openCARP's text meshes: NAME.pts, NAME.elem and, for fibres, NAME.lon."""

from pathlib import Path

import numpy as np
import pyvista as pv

from cardioviz.core.errors import InputError

CARP_SUFFIXES = (".pts", ".elem", ".lon")
# Each element's VTK type and corner order. Only faces are used, so orientation does not matter.
ELEMENTS = {
    "tt": (pv.CellType.TETRA, [0, 1, 2, 3]),
    "hx": (pv.CellType.HEXAHEDRON, [0, 1, 2, 3, 4, 7, 6, 5]),
    "py": (pv.CellType.PYRAMID, [0, 1, 2, 3, 4]),
    "pr": (pv.CellType.WEDGE, [0, 1, 2, 3, 5, 4]),
    "tr": (pv.CellType.TRIANGLE, [0, 1, 2]),
    "qd": (pv.CellType.QUAD, [0, 1, 2, 3]),
    "ln": (pv.CellType.LINE, [0, 1]),
}


def read_carp(path: Path) -> pv.UnstructuredGrid:
    """Read the mesh that `path`, any one of its files, belongs to."""
    siblings = {file.suffix.lower(): file for file in path.parent.iterdir() if file.stem == path.stem}
    for suffix in CARP_SUFFIXES[:2]:
        if suffix not in siblings:
            raise InputError(f"Cannot read {path}: an openCARP mesh needs {path.stem}{suffix} beside it.")
    points = _parse_vectors(siblings[".pts"], _read_rows(siblings[".pts"]))
    rows = _read_rows(siblings[".elem"])
    kinds = np.array([row.split(None, 1)[0].lower() for row in rows])
    cells, order = {}, []
    for kind in np.unique(kinds):
        if kind not in ELEMENTS:
            raise InputError(f"{siblings['.elem']} has the unknown element {str(kind)!r}.")
        vtk_type, corners = ELEMENTS[kind]
        order.append(np.flatnonzero(kinds == kind))
        cells[vtk_type] = np.loadtxt([rows[i] for i in order[-1]], np.int64, usecols=[c + 1 for c in corners], ndmin=2)
        if not 0 <= cells[vtk_type].min() <= cells[vtk_type].max() < len(points):
            raise InputError(f"{siblings['.elem']} has point indices beyond the end of {siblings['.pts'].name}.")
    mesh = pv.UnstructuredGrid(cells, points)
    if ".lon" in siblings:
        fibres = _parse_vectors(siblings[".lon"], _read_rows(siblings[".lon"], counted=False))
        if len(fibres) != len(rows):
            raise InputError(f"{siblings['.lon']} has {len(fibres)} fibres for {len(rows)} elements.")
        mesh.cell_data["fibres"] = fibres[np.concatenate(order)]
    return mesh


def _read_rows(path: Path, counted: bool = True) -> list[str]:
    """Return the rows after the header. It is the row count if `counted`, and otherwise optional, as in .lon."""
    lines = [line for line in map(str.strip, path.read_text("utf-8-sig").splitlines()) if line[:1] not in ("", "#")]
    header = lines[0].split("#")[0].strip() if lines else ""
    if not lines:
        raise InputError(f"{path} is empty.")
    if not counted:
        return lines[header.isdigit() :]
    if not header.isdigit() or not 0 < int(header) == len(lines) - 1:
        raise InputError(f"{path} must start with its number of rows, {len(lines) - 1}, but starts with {header!r}.")
    return lines[1:]


def _parse_vectors(path: Path, rows: list[str]) -> np.ndarray:
    try:
        return np.loadtxt(rows, usecols=(0, 1, 2), ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} must have three numbers a row, separated by spaces: {error}") from error
