"""Opens files: saved work in its panel or as layers, meshes in the heart panel, and recordings in the PPG panel.

napari selects a reader by file name alone, and prompts whenever two readers match. So the manifest lists only suffixes
that napari cannot read, and an open panel intercepts the other drops for which `is_supported` is true.
It also reopens a recording that napari's own reader opened without its scales and channels.
"""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QTimer

import cardioviz as cv
from cardioviz.extension import (
    FILE_SUFFIXES,
    CellStudy,
    has_heart_surface,
    has_recording_metadata,
    is_saved_work,
    read_work,
)
from napari_cardioviz.dialogs import Formats
from napari_cardioviz.docks import open_panel, unwrap_viewer
from napari_cardioviz.errors import make_slot, reported
from napari_cardioviz.heart_layers import show_in_3d
from napari_cardioviz.layer_files import decode_layers
from napari_cardioviz.layers import LayerData, add_layers, create_layer, make_layers, remove_layers

# napari has no reader for these.
EXCLUSIVE_MESH_SUFFIXES = (".vtp", ".vtu", ".stl", ".ply", ".msh", ".pts", ".elem", ".lon")
BIOSIGNAL_SUFFIXES = (".hea", ".edf", ".bdf")
MICAM_SUFFIXES = (".rsh", ".gsd", ".gsh")
READER_SUFFIXES = (".cardioviz", *EXCLUSIVE_MESH_SUFFIXES, *BIOSIGNAL_SUFFIXES, *MICAM_SUFFIXES, *FILE_SUFFIXES["cell"])
OPEN_SUFFIXES = {suffix for kind in ("work", "camera", "mesh", "recording", "cell") for suffix in FILE_SUFFIXES[kind]}
OPEN_FORMATS: Formats = {"Work, movies, cells, meshes and recordings": sorted(OPEN_SUFFIXES)}
PPG_COLUMN_PATTERN = re.compile(rb"(?<![a-z])(ppg|pleth|bvp)", re.IGNORECASE)


def is_supported(path: Path) -> bool:
    """Return whether `path` is certainly for cardioviz. It reads only a table of contents or a header line."""
    if path.suffix.lower() in FILE_SUFFIXES["table"]:
        with contextlib.suppress(OSError), path.open("rb") as file:
            header = file.readline(1000)
            return b"axis-0" not in header and (path.name == "BVP.csv" or bool(PPG_COLUMN_PATTERN.search(header)))
    return (
        path.suffix.lower() in (*READER_SUFFIXES, ".avi", ".mp4") or is_saved_work(path) or has_recording_metadata(path)
    )


def is_mesh(path: Path) -> bool:
    return path.name.lower().endswith(FILE_SUFFIXES["mesh"])


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in (*BIOSIGNAL_SUFFIXES, *FILE_SUFFIXES["table"])


def is_cell_model(path: Path) -> bool:
    return path.suffix.lower() in FILE_SUFFIXES["cell"]


def _get_panel_name(work: Any) -> str | None:
    match work:
        case cv.LiveRun():
            tissue = work.now.tissue
            return "Paper heart" if tissue.anatomy or not tissue.is_grid else "Bulk" if tissue.mask.ndim == 3 else "Lab"
        case cv.Heart() | {"heart": cv.Heart(), "run": cv.LiveRun()}:
            return "Paper heart"
        case cv.EpStudy():
            return "Heart"
        case cv.Lab():
            return "Lab"
        case cv.CellLab() | cv.SimulationFit():
            return "Cell lab"
        case CellStudy() | cv.Treatment() | cv.IonicModel():
            return "Cell"
        case cv.ppg.Screening() | cv.ppg.Recording():
            return "PPG"
    is_heart_map = isinstance(work, cv.analysis.Map) and (work.values.ndim == 1 or has_heart_surface(work))
    return "Analysis" if is_heart_map or hasattr(work, "columns") else None


def _open_work(viewer: Any, work: Any, view: Any, name: str) -> tuple[Any, list[LayerData]]:
    """Open `work` in its panel, if it has one. Return that panel or None, and the layers that remain to be added."""
    if view and len(view) > 1:
        parts = zip(work.items(), view, strict=True)
        return None, [layer for (key, part), states in parts for layer in _open_work(viewer, part, [states], key)[1]]
    panel_name = _get_panel_name(work)
    work = cv.CellLab.from_fit(work) if isinstance(work, cv.SimulationFit) else work
    panel = open_panel(viewer, panel_name, work) if panel_name else None
    if panel and not (panel_name == "Analysis" and (view or has_heart_surface(work))):  # else it has its own layers
        return panel, []
    if has_heart_surface(work):
        QTimer.singleShot(0, make_slot(show_in_3d, viewer))  # once the layers are added
    return panel, decode_layers(work, view[0], name) if view else make_layers(work, name)


def show_work(viewer: Any, contents: tuple[Any, Any], name: str) -> Any:
    """Show the `contents` that `read_work` returned, and return their panel or None."""
    panel, layers = _open_work(viewer, *contents, name)
    add_layers(viewer, layers)
    return panel


def reopen_recording(viewer: Any, layer: Any) -> None:
    """Replace a `layer` of napari's own reader with a scaled layer for each channel, if its file is a recording."""
    if layer.source.reader_plugin != "napari" or not has_recording_metadata(path := Path(layer.source.path)):
        return
    layers = make_layers(read_work(path)[0], path.stem)
    is_file_stack = layer.ndim > layers[0][0].ndim + (len(layers) > 1)  # several files, opened as one layer
    if not is_file_stack and remove_layers(viewer, [layer]):
        add_layers(viewer, layers)


def get_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    """Return napari's reader. Meshes that are opened as a stack are the parts of one heart."""
    paths = [Path(name) for name in ([path] if isinstance(path, str) else path)]

    def read_layers(_: Any) -> list[Any]:
        viewer, layers = unwrap_viewer(napari.current_viewer()), []
        with reported():
            if is_mesh(paths[0]) or is_recording(paths[0]):
                open_panel(viewer, "Heart" if is_mesh(paths[0]) else "PPG").open_files(paths)
                return [(None,)]
            if is_cell_model(paths[0]):
                open_panel(viewer, "Cell").open_files(paths)
                return [(None,)]
            for file_path in paths:
                layers += _open_work(viewer, *read_work(file_path), file_path.stem)[1]
        return [create_layer(layer) if layer[2] == "surface" else layer for layer in layers] or [(None,)]

    return read_layers if all(map(is_supported, paths)) else None
