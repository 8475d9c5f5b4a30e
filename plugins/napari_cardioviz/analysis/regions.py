"""Regions of interest from a shapes or labels layer, with their statistics and mean traces."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyqtgraph as pg
from magicgui.widgets import ComboBox
from napari.layers import Labels, Shapes
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

import cardioviz as cv
from cardioviz.extension import colours, concatenate_tables
from napari_cardioviz.analysis.inputs import MovieView
from napari_cardioviz.analysis.readouts import TableView
from napari_cardioviz.analysis.sources import list_layers
from napari_cardioviz.analysis.trace_view import TraceView
from napari_cardioviz.errors import make_slot
from napari_cardioviz.forms import Button, Column, Row
from napari_cardioviz.layers import get_finest_data, get_world_matrix

UPDATE_DELAY_MS = 150  # after the last edit of the layer
MAX_REGION_COUNT = 200
DRAWN_KEY = "cardioviz regions"  # in the metadata of a layer whose shapes the panel numbers and colours


def rasterize_regions(layer: Shapes | Labels, view: MovieView) -> dict[str, np.ndarray]:
    """Return a mask on the grid of `view` for each region of `layer` that contains a pixel's centre, in any frame."""
    shape = view.inspector.signal_mask.shape
    ndim = 2 if isinstance(layer, Shapes) else min(layer.ndim, len(shape))
    world = view.matrix[1:, 1:] @ np.vstack([np.indices(shape).reshape(len(shape), -1), np.ones(shape).ravel()])
    points = np.linalg.solve(get_world_matrix(layer, ndim), world[-ndim - 1 :])[:-1].T
    if isinstance(layer, Shapes):
        outlines = enumerate(zip(layer.data, layer.shape_type, strict=True), 1)
        masks = {str(number): _find_inside(points, vertices[:, -2:], kind) for number, (vertices, kind) in outlines}
    else:
        labels, indices = np.asarray(get_finest_data(layer)), points.round().astype(int)
        labels = labels.max(tuple(range(labels.ndim - ndim)))
        is_inside = ((indices >= 0) & (indices < labels.shape)).all(1)
        values = np.where(is_inside, labels[*np.where(is_inside, indices.T, 0)], 0)
        if len(numbers := np.unique(values[values != 0])) > MAX_REGION_COUNT:
            raise cv.InputError(
                f"{layer.name} has {len(numbers):,} labels, and the limit is {MAX_REGION_COUNT} regions."
            )
        masks = {str(int(number)): values == number for number in numbers}
    return {name: mask.reshape(shape) for name, mask in masks.items() if mask.any()}


def _find_inside(points: np.ndarray, vertices: np.ndarray, shape_type: str) -> np.ndarray:
    from matplotlib.path import Path

    if shape_type == "ellipse":  # the vertices are the corners of its bounding box
        angles = np.linspace(0, 2 * np.pi, 64)
        axes = (vertices[[1, 3]] - vertices[0]) / 2
        vertices = vertices.mean(0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ axes
    return Path(vertices).contains_points(points) & (shape_type not in ("line", "path"))


class RegionsTab(QWidget):
    """While it is visible, the trace view shows the regions' mean traces. `masks` has those of each view."""

    def __init__(self, viewer: Any, trace_view: TraceView, export_traces: Callable[[], None]) -> None:
        super().__init__()
        self._viewer, self._trace_view = viewer, trace_view
        self.masks: list[dict[str, np.ndarray]] = []
        self.traces: pd.DataFrame | None = None
        self.layer = ComboBox(
            choices=lambda _: [("No layer", None), *list_layers(viewer, Shapes | Labels)],
            label="",
            tooltip="Each closed shape, or each label, is a region.",
        )
        self.draw = Button("Draw", "Drag rectangles on the movie. The layer has other shapes too.", self._start_drawing)
        self.export = Button("Traces…", "Write the mean trace of each region as CSV.", export_traces, enabled=False)
        self.table = TableView()
        self.setLayout(Column(Row(self.layer, self.draw, self.export), self.table))
        self._timer = QTimer(self, singleShot=True, interval=UPDATE_DELAY_MS, timeout=make_slot(self.update_regions))
        self.layer.changed.connect(self._watch_layer)
        trace_view.raw.toggled.connect(self.schedule_update)

    def _start_drawing(self) -> None:
        if not self._trace_view.views:
            raise cv.InputError("There is no movie to draw on. Click Preprocess or Measure first.")
        if not isinstance(layer := self.layer.value, Shapes):
            view = self._trace_view.views[0]
            style = {"face_color": "transparent", "edge_width": max(view.inspector.signal_mask.shape) / 80}
            transform = {"affine": view.matrix[-3:, -3:], "units": self._viewer.layers[-1].units[-2:]}
            layer = self._viewer.add_shapes(
                ndim=2, name="Regions", opacity=1, edge_color="white", metadata={DRAWN_KEY: True}, **style, **transform
            )
            self.layer.reset_choices()
            self.layer.value = layer
        self._viewer.dims.ndisplay, self._viewer.layers.selection.active = 2, layer
        layer.visible, layer.mode = True, "add_rectangle"

    def _watch_layer(self) -> None:
        if (layer := self.layer.value) is not None:
            # Undo and redo of labels emit only set_data.
            for name in ("data", "paint", "set_data") if isinstance(layer, Labels) else ("data",):
                getattr(layer.events, name).connect(self.schedule_update)
        self.schedule_update()

    def schedule_update(self, event: Any = None) -> None:
        self._timer.start()

    def update_regions(self) -> None:
        layer, views = self.layer.value, self._trace_view.views
        if layer is not None and layer not in self._viewer.layers:
            layer = None
        if getattr(layer, "_is_creating", False):  # the unfinished shape emits an event when it is finished
            return
        self._timer.stop()
        self.masks = [{} if layer is None else rasterize_regions(layer, view) for view in views]
        statistics, traces, curves = {}, {}, []
        for view, masks in zip(views, self.masks, strict=True):
            if masks:
                traces[view.name] = table = view.inspector.compute_region_traces(masks, self._trace_view.is_raw)
                curves += [(table.iloc[:, [0, index]], _get_colour(layer, name)) for index, name in enumerate(masks, 1)]
                if isinstance(view.output, cv.analysis.Map):
                    statistics[view.name] = view.inspector.summarize_regions(view.output, masks)
        self.traces = concatenate_tables(traces) if traces else None
        self.table.show_table(concatenate_tables(statistics) if statistics else None)
        self.export.setEnabled(bool(traces))
        self._trace_view.show_region_traces(curves if self.isVisible() else [])
        if layer is not None and DRAWN_KEY in layer.metadata and layer.nshapes:
            names = [str(number) for number in range(1, layer.nshapes + 1)]
            layer.edge_color = [_get_colour(layer, name).name() for name in names]
            layer.text = {"string": names, "color": "white", "size": 12}


def _get_colour(layer: Shapes | Labels, name: str) -> Any:
    if isinstance(layer, Labels):
        return pg.mkColor(*(int(255 * value) for value in layer.get_color(int(name))[:3]))
    return pg.mkColor(colours.REGION_COLOURS[(int(name) - 1) % len(colours.REGION_COLOURS)])
