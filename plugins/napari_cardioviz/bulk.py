"""Scroll waves in a slab of heart wall, live in napari's 3D view."""

from typing import Any

import napari
from magicgui.widgets import ComboBox
from napari.layers import Image

import cardioviz as cv
from cardioviz.extension import PRESETS, BulkStudy, colours, format_model_time, get_parameters
from napari_cardioviz.capture import VideoFrames
from napari_cardioviz.docks import open_panel
from napari_cardioviz.forms import Button, Heading, Row, field, make_field_selector, set_value_silently
from napari_cardioviz.inpainting.panes import PANE_KEY
from napari_cardioviz.layers import get_field_colours, link_work, show_bounding_box
from napari_cardioviz.panel import Panel
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script
from napari_cardioviz.session import Session

INITIAL_CONDITIONS = {
    "rotors": ("Rotors", "Start from random broken waves; each click gives others."),
    "spiral": ("Scroll", "Start one scroll wave through the wall."),
    "plane": ("Plane wave", "Start a plane wave at the left face."),
}
RENDERINGS = [("Faces", "translucent"), ("Waves inside", "iso")]
VIDEO_FRAME_COUNT = 100


class BulkWidget(Panel):
    """Pass a `run` to show any volume that a script has set up."""

    session: Session

    def __init__(self, napari_viewer: napari.Viewer, run: cv.LiveRun | None = None) -> None:
        super().__init__(napari_viewer)
        self.study = self.init_work(self.resumed(run) if run else None, BulkStudy.make_default)
        self.run = run = self.study.run
        self.session = session = Session(self.viewer, run, self, ndisplay=3)
        self.image = Image(
            run.now.state.voltage, name="Bulk", rendering="translucent", contrast_limits=(0, 1), rgb=False
        )
        self.image.metadata[PANE_KEY] = True  # its first axis is depth, so it is no movie
        show_bounding_box(self.image)
        session.layers = [self.image]
        link_work(session.layers, run.get_state)

        self.starts = {name: Button(*texts, self._restart_run, name) for name, texts in INITIAL_CONDITIONS.items()}
        self.preset = ComboBox(choices=list(PRESETS), label="Preset", tooltip="The paper's parameter sets.")
        self.preset.value = run.now.model.preset_name or "bulk"
        self.preset.changed.connect(self._set_preset)
        self.twist = field(get_parameters(cv.Tissue.bulk)["twist"], self._rebuild_tissue)
        self.twist.enabled = self.study.twist is not None
        self.across = field(get_parameters(cv.Tissue)["d_across"], self._rebuild_tissue)
        self.fibrosis = field(get_parameters(cv.Tissue.with_fibrosis)["fibrosis"], self._rebuild_tissue)
        self.view = ComboBox(choices=RENDERINGS, label="View", tooltip="Look into the wall, or at its faces.")
        self.view.changed.connect(lambda rendering: setattr(self.image, "rendering", rendering))
        self.shown_field = make_field_selector(self._show_field)
        tooltip = "Estimate the inside of this wall from its two surfaces, in the Reconstruct panel."
        self.reconstruct = Button("Reconstruct", tooltip, self._reconstruct_wall)
        playback = self.make_playback_controls()
        self.set_controls(
            Row(Heading("Waves"), *self.starts.values()),
            Row(Heading("Cell"), self.preset),
            Row(Heading("Wall"), self.twist),
            Row(self.across, self.fibrosis),
            Row(Heading("Run"), self.speed, self.shown_field),
            Row(self.view, self.reconstruct),
            playback,
        )
        self.controls.layout().addStretch()
        session.changed.connect(self._show_frame)
        session.player.stepped.connect(self._show_frame)
        session.layers_added.connect(self._set_oblique_view)
        self._show_tissue_parameters()
        self._show_field(self.shown_field.value)

    @classmethod
    def resumed(cls, work: cv.LiveRun) -> BulkStudy:
        return BulkStudy(work, work.now.tissue)

    def work(self) -> Any:
        return self.run.get_state()

    def get_edit_state(self) -> EditState:
        return self.run.now.tissue, self.run.now.model

    def script(self) -> Script:
        return Script(f"shown = run.now.state[{self.shown_field.value!r}]  # run.step() continues", run=self.work())

    def scenes(self) -> VideoFrames:
        """The run keeps no history, so a video shows its next frames."""

        def show_frame(index: int) -> None:
            if index:
                self.run.step()
                self._show_frame()

        self.session.activate()
        self.session.halt()
        return range(VIDEO_FRAME_COUNT), show_frame

    def _restart_run(self, initial_condition: str) -> None:
        self.session.apply_edit(lambda: self.study.restart_run(initial_condition))
        self.session.play()

    def _reconstruct_wall(self) -> None:
        self.study.plan_wall_movie()  # refuses an unsuitable wall while its controls are still shown
        open_panel(self.viewer, "Reconstruct").reconstruct_bulk()

    def _set_preset(self, name: str) -> None:
        self.session.apply_edit(lambda: self.run.update(model=cv.AlievPanfilov.preset(name)))

    def _rebuild_tissue(self, value: float) -> None:
        values = self.twist.value, self.across.value, self.fibrosis.value
        try:
            self.session.apply_edit(lambda: self.study.rebuild_tissue(*values))
        finally:
            self._show_tissue_parameters()

    def _show_tissue_parameters(self) -> None:
        set_value_silently(self.twist, self.study.twist or 0)
        set_value_silently(self.across, self.study.intact_tissue.d_across)
        set_value_silently(self.fibrosis, self.study.fibrosis)

    def _show_field(self, name: str) -> None:
        self.image.colormap, self.image.contrast_limits = get_field_colours(name)
        self.image.iso_threshold = colours.FIELD_PEAKS[name] / 2
        self._show_frame()

    def _show_frame(self) -> None:
        self.image.data = self.run.now.state[self.shown_field.value]
        self.time.setText(format_model_time(self.run.now.time))

    def _set_oblique_view(self) -> None:
        self.viewer.scene.camera.set_view_direction((0.75, -0.6, 0.28), (-1, 0, 0))
