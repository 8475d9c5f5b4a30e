"""The base class of both panels: streamed draws, a slider over them, the verdict and export."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox
from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider

import cardioviz as cv
from cardioviz.extension import InpaintingStudy, Reporter, get_parameters, write_estimate
from napari_cardioviz.dialogs import Formats, show_save_dialog
from napari_cardioviz.forms import Button, ProgressRow, Row, field, format_trust
from napari_cardioviz.inpainting.panes import PANE_KEY, PaneSession
from napari_cardioviz.layers import LayerData, add_layers, get_finest_data, link_work
from napari_cardioviz.panel import Panel
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script, format_call

INTERVAL = replace(get_parameters(cv.inpaint)["interval"], positive=False, low=0, default=0.0)
FORMATS: Formats = {"Everything": [".npz"], "The mean as a TIFF stack": [".tif", ".tiff"], "The mean": [".npy"]}


class EstimatePanel(Panel):
    """A subclass implements `run_main_action` and `show_panes`."""

    session: PaneSession
    accepts_movies = True

    def __init__(self, napari_viewer: Any, titles: tuple[str, ...], ndisplay: int, hint: str) -> None:
        super().__init__(napari_viewer)
        self.session, self.study = PaneSession(self.viewer, self, titles, ndisplay), InpaintingStudy()
        self._selectors: list[ComboBox] = []
        self._hint, self._script = hint, Script()
        self.verdict = QLabel(hint, wordWrap=True, alignment=Qt.AlignmentFlag.AlignTop)
        self.verdict.setMinimumHeight(5 * self.fontMetrics().lineSpacing())  # keeps the controls from moving
        self.interval = field(INTERVAL)
        self.interval.native.setSpecialValueText("estimate")
        self.draws, self.seed = (field(get_parameters(cv.inpaint)[name]) for name in ("draws", "seed"))
        self.draw, self._draw_label = self.make_slider("The mean, or any one draw."), QLabel("Mean", minimumWidth=56)
        self.export = Button("Export…", "Write the result as arrays or a TIFF stack.", self._prompt_export)
        self.export.setEnabled(False)
        self.session.halted.connect(self._on_stopped)

    @property
    def result(self) -> Any:
        return self.study.result

    def show_panes(self, arrays: list[Any]) -> None:
        raise NotImplementedError

    def make_run_controls(self, start: Button) -> list[Any]:
        self.progress = ProgressRow([start, self.export], self._cancel_job)
        self.session.background.progressed.connect(self.progress.set_progress)
        return [Row(self.draws, self.seed), self.progress, Row(self._draw_label, self.draw)]

    def make_slider(self, tooltip: str, maximum: int = 0) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal, toolTip=tooltip, maximum=maximum, pageStep=1)
        slider.valueChanged.connect(lambda value: self.show_draw())
        return slider

    # Inputs

    def make_selector(self, label: str, tooltip: str, list_others: Callable[[], list[Any]] = list) -> ComboBox:
        """Return a combo box of the (name, value) pairs from `list_others`, followed by the user's image layers."""

        def list_choices(control: Any) -> list[tuple[str, Any]]:
            return [*list_others(), *((layer.name, layer) for layer in self.viewer.layers if _is_input(layer))]

        self._selectors.append(ComboBox(choices=list_choices, label=label, tooltip=tooltip))
        return self._selectors[-1]

    def select_movie(self, layer: Image) -> None:
        self.on_layers_changed()
        if layer in self._selectors[0].choices:
            self._selectors[0].value = layer

    def on_layers_changed(self, event: Any = None) -> None:
        for selector in self._selectors:
            selector.reset_choices()

    def add_sample(self, simulate: Callable[[Reporter], list[LayerData]], use_layers: Callable[..., None]) -> None:
        self.verdict.setText("Simulating…")
        self.session.background.run(simulate, lambda layers: use_layers(*add_layers(self.viewer, layers)))

    # Jobs

    def start_task(self, task: Callable[..., Any], inputs: dict[str, Any], **options: Any) -> None:
        """Run `task(*inputs.values(), **options)`, and record it as a script with the names of the `inputs`.

        An input may be an image layer. If no interval is set, that is read as a camera's movie.
        """
        interval = self.interval.value or None
        options = {"interval": interval, "draws": self.draws.value, "seed": self.seed.value, **options}
        options["weights"] = self.weights
        layers = {name: value for name, value in inputs.items() if isinstance(value, Image)}
        arrays = {name: get_frames(layer) for name, layer in layers.items()}

        def format_argument(name: str) -> str:
            is_camera_movie = name in layers and not interval
            return "None" if inputs[name] is None else f"cv.CameraMovie({name})" if is_camera_movie else name

        def run_task(progress: Reporter) -> Any:
            frames = {name: np.asarray(array) for name, array in arrays.items()}
            movies = frames if interval else {name: cv.CameraMovie(array) for name, array in frames.items()}
            return task(*(inputs | movies).values(), **options, progress=progress)

        self.clear_result()
        call = format_call(f"cv.{task.__name__}", *map(format_argument, inputs), **options)
        self._script = Script(f"result = {call}", "print(result.trust)", **inputs)
        for name, layer in layers.items():
            self._script.add_layer_input(name, layer)
        link_work(self.session.images, self.work)
        self.verdict.setText("Drawing…")
        self.session.background.run(run_task, self.show_result, self._on_progress)

    def clear_result(self) -> None:
        """Discard the job and the result, which no longer match the inputs."""
        self.study.set_result(None)
        self._cancel_job()
        self.export.setEnabled(False)
        self.draw.setMaximum(0)
        self.show_draw()

    def _cancel_job(self) -> None:
        self.session.background.cancel()
        self._on_stopped()

    def _on_stopped(self) -> None:
        if not self.result:
            self.verdict.setText("Stopped. The draws so far have not been checked." if self.study.draws else self._hint)

    def _on_progress(self, progress: cv.Progress) -> None:
        if progress.preview is not None:
            self.study.draws.append(progress.preview)
            self.draw.setMaximum(len(self.study.draws))
            if not self.draw.value() and (len(self.study.draws) == 1 or progress.preview.size < 2**20):
                self.show_draw()

    def show_result(self, result: Any) -> None:
        self.study.set_result(result)
        self.export.setEnabled(True)
        self.draw.setMaximum(len(self.study.draws))
        self.verdict.setText(format_trust(result.trust))
        self.show_draw()

    def show_draw(self) -> None:
        draw_number = self.draw.value()
        self._draw_label.setText(f"Draw {draw_number}" if draw_number else "Mean")
        if self.session.images:
            self.show_panes(self.study.compute_panes(draw_number))

    def _prompt_export(self) -> None:
        show_save_dialog(self, "Export the result", self.stem, FORMATS, self.export_to)

    def export_to(self, path: Path, overwrite: bool = False) -> None:
        result = self.work()
        self.bar.write_work(path, lambda progress: write_estimate(result, path, overwrite=overwrite))

    # The interface to the bar

    def work(self) -> Any:
        return self.result or super().work()

    def get_edit_state(self) -> EditState:
        return (self.result,) if self.result else ()

    def script(self) -> Script:
        return self._script if self.result else super().script()

    def set_weights(self, path: Path | None) -> None:
        super().set_weights(path)
        if self.result:
            self.run_main_action()
        else:
            self.clear_result()


def _is_input(layer: Any) -> bool:
    if not isinstance(layer, Image) or PANE_KEY in layer.metadata:
        return False
    return isinstance(layer.data, np.ndarray) or hasattr(layer.data, "chunks") or layer.multiscale


def get_frames(layer: Image) -> Any:
    """Return the data of a single-channel `layer`, which may be lazy."""
    if layer.rgb or layer.ndim > 3:
        raise cv.InputError(f"{layer.name} is RGB, or has more axes than (t, y, x). Extract one channel or slice.")
    return get_finest_data(layer)
