"""The inpainting panel, which masks part of a movie and fills it in."""

import html
from collections.abc import Callable, Iterator
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QTimer
from qtpy.QtGui import QShowEvent

import cardioviz as cv
from cardioviz.extension import InpaintingStudy, get_parameters
from napari_cardioviz.errors import reported
from napari_cardioviz.forms import Button, Heading, Row, field
from napari_cardioviz.inpainting.base import EstimatePanel, get_frames
from napari_cardioviz.layers import get_field_colours, get_world_matrix, hide_brush_box, wait_for_release
from napari_cardioviz.samples import simulate_camera_movie, simulate_rotors

TITLES = ("Truth", "Fill", "Spread", "Error")
HINT = "Choose a movie or a sample, and paint over what to hide."
MASK_COLORMAP = CyclicLabelColormap(colors=["transparent", "#3fc6ff"])


class InpaintWidget(EstimatePanel):
    """Works on any image layer, and on the last frames of the lab."""

    network = "sheet"

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, TITLES, 2, HINT)
        self.hidden: Labels | None = None
        self.source = self.make_selector("Movie", "An image layer (t, y, x), or the lab's last clip.", self._list_labs)
        self.source.changed.connect(self._on_source_changed)
        self.samples = [
            Button("Rotors", "Fill a square in five simulated frames.", self.run_demo),
            Button("Camera", "Fill a square in a noisy camera's movie.", self.run_demo, simulate_camera_movie),
        ]
        self.run_lab = Button("Run the lab", "Advance the lab, and fill each clip.", self._advance_lab, checkable=True)
        self.brushes = {
            "paint": Button("Paint", "Hide pixels with the brush, in the first pane.", self._select_brush, "paint"),
            "erase": Button("Erase", "Show pixels again.", self._select_brush, "erase"),
        }
        self.share = field(get_parameters(cv.centred_square)["share"])
        self.pitch = field(get_parameters(cv.between_electrodes)["pitch"])
        self.clear = Button("Clear", "Hide nothing.", self._set_mask, np.zeros)
        self.square = Button("Square", "The paper's hole.", self._set_mask, cv.centred_square, self.share)
        self.dead = Button("Dead pixels", "Pixels at random.", self._set_mask, cv.dead_pixels, self.share)
        self.grid = Button("Electrodes", "All but a grid.", self._set_mask, cv.between_electrodes, self.pitch)
        self.fill = Button("Fill", "Fill in what is hidden or NaN.", self.run_main_action)
        self.set_controls(
            Row(Heading("Sample"), *self.samples),
            Row(self.source, self.run_lab),
            Row(self.interval),
            Row(Heading("Hide"), *self.brushes.values(), self.clear),
            Row(self.square, self.dead, self.grid),
            Row(self.share, self.pitch),
            *self.make_run_controls(self.fill),
            self.verdict,
        )
        self.controls.layout().addStretch()
        self._refill_timer = QTimer(self, singleShot=True, timeout=self._refill_mask)
        for signal in (self.session.halted, self.progress.cancel.clicked):
            signal.connect(lambda: self.run_lab.setChecked(False))
        self._on_source_changed()
        self.session.background.run(lambda progress: InpaintingStudy.preload_network(), is_silent=True)

    # The movie

    def _list_labs(self) -> list[tuple[str, Any]]:
        return [("The lab", work) for work in self.viewer_state.values() if isinstance(work, cv.Lab)]

    def _on_source_changed(self, *_: Any) -> None:
        source = self.source.value
        self.run_lab.setEnabled(isinstance(source, cv.Lab))
        self.run_lab.setChecked(False)
        self.interval.enabled = is_layer = isinstance(source, Image)
        self.interval.value = source.metadata.get("interval", 0) if is_layer else getattr(source, "interval", 0)
        self.clear_result()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous() and isinstance(self.source.value, cv.Lab):
            self.clear_result()  # the lab may have advanced
            QTimer.singleShot(0, self, lambda: self._select_brush("paint"))

    def _show_source(self) -> Labels:
        """Show the selected movie, and return the mask layer over it, which is reused while its shape fits."""
        source = self.source.value
        if source is None:
            raise cv.InputError("There is no movie. Open one, try a sample, or start the lab.")
        layer = source if isinstance(source, Image) else None
        truth = get_frames(layer) if layer is not None else InpaintingStudy.get_last_clip(source).voltage
        truth, matrix = truth if truth.ndim == 3 else truth[None], get_world_matrix(layer, 3)
        units = layer and (layer.units if layer.ndim == 3 else ("pixel", *layer.units))
        if self.hidden is None or self.hidden.data.shape != truth.shape[1:]:
            mask = np.zeros(truth.shape[1:], np.uint8)
            self.hidden = Labels(mask, name="Hidden", colormap=MASK_COLORMAP, opacity=0.45)
            self.hidden.brush_size = max(mask.shape) // 8
            self.hidden.mouse_drag_callbacks.append(self._on_drag)
        self.hidden.affine, self.hidden.units = matrix[1:, 1:], units and units[1:]
        self.study.truth = truth
        self.session.lay_out(truth.shape, matrix, units, self.hidden)
        if layer is None:
            self.session.set_colours(*get_field_colours(), 1)
        else:
            self.session.set_colours(layer.colormap, layer.contrast_limits, np.ptp(layer.contrast_limits))
        self.show_draw()
        return self.hidden

    def run_demo(self, simulate: Callable[..., Any] = simulate_rotors) -> None:
        def fill_square(layer: Image) -> None:
            self.source.value = layer
            self._set_mask(cv.centred_square, self.share)

        self.add_sample(simulate, fill_square)

    # The mask

    def _select_brush(self, mode: str) -> None:
        self.viewer.layers.selection.active = hidden = self._show_source()
        self.viewer.dims.ndisplay, hidden.mode = 2, mode
        hide_brush_box(self.viewer)

    def _set_mask(self, make_mask: Callable[..., np.ndarray], *controls: Any) -> None:
        hidden = self._show_source()
        hidden.data = make_mask(hidden.data.shape, *(control.value for control in controls)).astype(np.uint8)
        self._select_brush("paint")
        self._refill_mask()

    def _on_drag(self, layer: Labels, event: Any) -> Iterator[None]:
        yield from wait_for_release(event)
        if layer.mode in ("paint", "erase", "fill") and self.isVisible():
            self._refill_timer.start(0)

    def _refill_mask(self) -> None:
        self.clear_result()
        if self.hidden is not None and self.hidden.data.any():
            with reported():
                self.run_main_action()
        else:
            self._advance_lab()

    # Inpainting

    def run_main_action(self) -> None:
        self.clear_result()
        mask, source = self._show_source().data > 0, self.source.value
        movie = {"movie": InpaintingStudy.get_last_clip(source)} if isinstance(source, cv.Lab) else {"frames": source}
        self.start_task(cv.inpaint, movie | {"hidden": mask if mask.any() else None})

    def show_result(self, result: cv.Filled) -> None:
        super().show_result(result)
        self.verdict.setText(f"{self.verdict.text()}<p>{html.escape(result.findings)}")
        if amplitude := self.study.estimate_amplitude():  # a camera's waves span a small part of its range
            self.session.set_colours(self.session.images[0].colormap, self.session.images[0].contrast_limits, amplitude)
        self._advance_lab()

    def show_panes(self, arrays: list[Any]) -> None:
        *others, error = arrays
        self.session.show_arrays([*others, None if error is None else np.nan_to_num(error)])

    def _advance_lab(self, frame_count: int = InpaintingStudy.CLIP_FRAME_COUNT) -> None:
        lab = self.source.value
        if not self.run_lab.isChecked() or self.session.background.busy:
            return
        while frame_count and lab.prefetched:
            lab.step()
            frame_count -= 1

        def accept_frames(frames: Any) -> None:
            lab.accept_prefetch(frames)
            self._advance_lab(frame_count)

        if frame_count:
            self.session.background.run(lab.plan_prefetch(), accept_frames, is_silent=True)
        elif self._show_source().data.any():
            self.run_main_action()
        else:
            QTimer.singleShot(300, self, self._advance_lab)
