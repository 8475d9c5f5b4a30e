"""The inputs of the analysis panel: image layers with a time axis, and the runs of the live panels."""

from typing import Any

import numpy as np
from napari.layers import Image, Layer

import cardioviz as cv
from cardioviz.extension import RunSource
from napari_cardioviz.lab.panes import HistoryArray
from napari_cardioviz.layers import get_heart_work, get_world_matrix
from napari_cardioviz.panel import Panel


def find_live_panels(panel: Panel) -> list[Panel]:
    return [other for other in panel.window().findChildren(Panel) if other.session]


def list_sources(panel: Panel) -> list[tuple[str, Image | RunSource]]:
    runs, live_layers = [], []
    for other in find_live_panels(panel):
        stream = other.session.player.stream
        live_layers += other.session.layers
        if stream and stream.now.tissue.mask.size > 1:
            runs.append((f"{other.title}: the solver", RunSource(stream)))
        if isinstance(stream, cv.Lab):
            runs.append((f"{other.title}: the diffusion model", RunSource(stream, is_generated=True)))
        if isinstance(stream, cv.CellLab) and stream.shows_control:
            runs.append((f"{other.title}: the control", RunSource(stream, is_control=True)))
    names = {get_source(layer): layer.name for layer in panel.viewer.layers if _is_movie(layer, live_layers)}
    return [(name, source) for source, name in reversed(names.items())] + runs


def get_source(layer: Layer) -> Any:
    """Return `layer`, or for one of a heart's movie that movie, which has the mesh."""
    return RunSource(movie) if isinstance(movie := get_heart_work(layer), cv.Movie) else layer


def list_layers(viewer: Any, layer_type: Any) -> list[tuple[str, Layer]]:
    return [(layer.name, layer) for layer in viewer.layers if isinstance(layer, layer_type)]


def _is_movie(layer: Layer, live_layers: list[Layer]) -> bool:
    if (work := get_heart_work(layer)) is not None:
        return isinstance(work, cv.Movie)
    is_stack = isinstance(layer, Image) and layer.ndim in (3, 4) and not layer.rgb
    return is_stack and layer not in live_layers and not isinstance(layer.data, HistoryArray)


def _get_step_sizes(layer: Layer, unit: str | None = None) -> list[float]:
    """Return the step along each axis. In a `unit`, it is 0 for an axis whose own unit is incompatible."""
    sizes = np.linalg.norm(get_world_matrix(layer, layer.ndim)[:-1, :-1], axis=0).tolist()
    if unit is None:
        return sizes
    steps = [size * axis_unit for size, axis_unit in zip(sizes, layer.units, strict=True)]
    return [float(step.m_as(unit)) if step.is_compatible_with(unit) else 0.0 for step in steps]


def get_scales(layer: Layer) -> dict[str, float | None]:
    """Return the keywords of `cardioviz.analysis.read` that follow from the scale and units of `layer`."""
    interval = _get_step_sizes(layer, "ms")[0] or layer.metadata.get("interval_ms")
    pixel_mm = _get_step_sizes(layer, "mm")[-1] or layer.metadata.get("pixel_mm")
    return {"interval_ms": interval or None, "pixel_mm": pixel_mm or None}


def get_start_ms(layer: Layer) -> float:
    """Return the time of the first frame, which differs between interleaved channels, or 0 without a unit of time."""
    start = get_world_matrix(layer, layer.ndim)[0, -1] * layer.units[0]
    return float(start.m_as("ms")) if start.is_compatible_with("ms") else 0.0


def has_square_pixels(layer: Layer) -> bool:
    sides = _get_step_sizes(layer, "mm" if _get_step_sizes(layer, "mm")[-1] else None)[1:]
    return bool(np.allclose(sides, sides[-1], rtol=0.01, atol=0))
