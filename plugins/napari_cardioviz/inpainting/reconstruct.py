"""The reconstruction panel, which estimates the inside of a wall from its surfaces."""

from collections.abc import Callable
from typing import Any

import napari
import numpy as np
import pyqtgraph as pg
from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

import cardioviz as cv
from cardioviz.extension import MAX_RELIABLE_SPREAD, WALL_LAYER_COUNT, BulkStudy, Reporter, colours, get_parameters
from napari_cardioviz.capture import VideoFrames
from napari_cardioviz.forms import Button, Heading, Row, field
from napari_cardioviz.inpainting.base import EstimatePanel, get_frames
from napari_cardioviz.layers import LayerData, get_field_colours, get_world_matrix, show_bounding_box
from napari_cardioviz.plots import ThemedPlot
from napari_cardioviz.samples import make_wall_layers, simulate_wall

TITLES = ("Truth", "Estimate", "Spread", "Error")
HINT = "Choose the movie of a wall's top, and perhaps of its bottom, or try the sample."
NO_LAYER = [("none", None)]


class DepthPlot(ThemedPlot):
    """The spread of each layer, and its error where the truth is known. Above the dashed line it is mostly a guess."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "depth", "voltage", toolTip=self.__doc__, minimumHeight=130)
        self.setRange(xRange=(0, WALL_LAYER_COUNT - 1), yRange=(0, 0.42), padding=0.02)
        self.addLine(y=MAX_RELIABLE_SPREAD, pen=pg.mkPen(colours.SCAR, style=Qt.PenStyle.DashLine))
        self.depth, self.curves = self.addLine(x=0, pen=colours.SCAR), {}
        for index, (name, status) in enumerate({"spread": "carried", "error": "parted"}.items()):
            self.curves[name] = self.plot(pen=pg.mkPen(colours.STATUS_COLOURS[status], width=2))
            self.add_text(name, colours.STATUS_COLOURS[status], 1 + 7 * index, 0.42, (0, 0))


class ReconstructWidget(EstimatePanel):
    network = "bulk"

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, TITLES, 3, HINT)
        self.top = self.make_selector("Top", "Frames (t, y, x) of the top surface.")
        self.bottom = self.make_selector("Bottom", "Frames of the bottom, as seen from above.", lambda: NO_LAYER)
        self.truth = self.make_selector("Truth", "The true volume (z, y, x), to score against.", lambda: NO_LAYER)
        self.top.changed.connect(self._read_interval)
        self.method = field(get_parameters(cv.reconstruct)["method"])
        self.sample = Button("Scroll waves", "Simulate a wall, and reconstruct it from both sides.", self.run_demo)
        self.bulk = Button("The bulk", "Reconstruct the Bulk panel's waves from both sides.", self.reconstruct_bulk)
        self.depth = self.make_slider("Hide the layers above this one.", WALL_LAYER_COUNT - 2)
        self._depth_label, self.plot = QLabel("Depth 0", minimumWidth=56), DepthPlot(self.viewer)
        self.reconstruct = Button("Reconstruct", "Estimate the 40 layers at the last frame.", self.run_main_action)
        self.set_controls(
            Row(Heading("Sample"), self.sample, self.bulk),
            Row(self.top, self.bottom),
            Row(self.truth, self.interval),
            Row(self.method),
            *self.make_run_controls(self.reconstruct),
            Row(self._depth_label, self.depth),
            self.verdict,
            self.plot,
        )
        self.controls.layout().setStretchFactor(self.plot, 1)
        self.session.layers_added.connect(self._set_oblique_view)
        self._read_interval()

    def select_movie(self, layer: Image) -> None:
        """A second movie may be the top of another wall, the bottom or the truth, so the user selects its role."""

    def _read_interval(self, *_: Any) -> None:
        if self.top.value is not None:
            self.interval.value = self.top.value.metadata.get("interval", 0)

    def reconstruct_bulk(self) -> None:
        study = next((work for work in self.viewer_state.values() if isinstance(work, BulkStudy)), None)
        if study is None:
            raise cv.InputError("There is no bulk to reconstruct. Open the Bulk panel first.")
        simulate_movie = study.plan_wall_movie()
        self.run_demo(lambda progress: make_wall_layers(simulate_movie(progress)))

    def run_demo(self, simulate: Callable[[Reporter], list[LayerData]] = simulate_wall) -> None:
        def reconstruct_sample(inside: Image, bottom: Image, top: Image) -> None:
            self.top.value, self.bottom.value, self.truth.value = top, bottom, inside
            self.depth.setValue(WALL_LAYER_COUNT // 4)
            self.run_main_action()

        self.add_sample(simulate, reconstruct_sample)

    def run_main_action(self) -> None:
        top, truth = self.top.value, self.truth.value
        if top is None:
            raise cv.InputError("There is no movie of the top. Open one, or try the sample.")
        shape = (WALL_LAYER_COUNT, *get_frames(top).shape[-2:])
        if truth is not None and (truth_shape := get_frames(truth).shape) != shape:
            raise cv.InputError(f"{truth.name} has the shape {truth_shape}, but the truth must have {shape}.")
        self.clear_result()
        self.study.truth = None if truth is None else np.asarray(get_frames(truth))
        matrix = np.eye(4)
        matrix[1:, 1:] = get_world_matrix(top, 2)
        # Voxels are cubic. Depth points away from the camera, or the top surface would be mirrored.
        matrix[0, 0] = -(abs(np.linalg.det(matrix)) ** 0.5)
        self.session.lay_out(shape, matrix, (top.units[-1], *top.units[-2:]))
        self.session.set_colours(*get_field_colours(), 1)
        self.start_task(cv.reconstruct, {"top": top, "bottom": self.bottom.value}, method=self.method.value)

    def scenes(self) -> VideoFrames:
        """A video removes the layers one by one."""
        self.work()  # raises if there is no result
        return range(self.depth.maximum() + 1), self.depth.setValue

    def show_panes(self, arrays: list[Any]) -> None:
        depth = self.depth.value()
        self.session.show_arrays(arrays, depth)
        self._depth_label.setText(f"Depth {depth}")
        self.plot.depth.setValue(depth)
        self.plot.curves["spread"].setData(self.result.spread_by_depth if self.result else [])
        self.plot.curves["error"].setData(self.study.compute_error_by_depth(self.draw.value()))

    def _set_oblique_view(self) -> None:
        self.viewer.scene.camera.set_view_direction((-0.8, -0.6, -0.07), (1, 0, 0))
        for layer in self.session.images:
            show_bounding_box(layer)
