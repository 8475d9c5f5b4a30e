"""The lab panel."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import ComboBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QWidget

import cardioviz as cv
from cardioviz.extension import PANES, PRESETS, TRAINED_MU2, find_weights, format_model_time, get_parameters
from napari_cardioviz.dialogs import show_open_dialog
from napari_cardioviz.docks import open_panel
from napari_cardioviz.errors import reported
from napari_cardioviz.forms import (
    Button,
    Column,
    Heading,
    ProgressRow,
    Row,
    field,
    format_verdict,
    make_field_selector,
    set_value_silently,
)
from napari_cardioviz.lab.pad import ParameterPad
from napari_cardioviz.lab.readouts import ErrorPlot, ProbePlot
from napari_cardioviz.lab.serialization import make_lab, make_script
from napari_cardioviz.lab.session import LabSession
from napari_cardioviz.lab.sheet_panel import INITIAL_CONDITIONS, SheetPanel
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script

CUSTOM_PRESET = "custom"


class LabWidget(SheetPanel):
    """Pass a `lab` to show one that a script has set up."""

    session: LabSession
    network = "sheet"
    resumed = staticmethod(make_lab)

    def __init__(self, napari_viewer: napari.Viewer, lab: cv.Lab | None = None) -> None:
        super().__init__(napari_viewer)
        self.lab = self.init_work(lab, cv.Lab)
        self.shown_field = make_field_selector(lambda name: self.session.panes.show_field(name))
        self.session = LabSession(self.viewer, self.lab, self.shown_field.value, self)

        self.verdict = QLabel(wordWrap=True, alignment=Qt.AlignmentFlag.AlignTop)
        self.verdict.setToolTip("Each pass of the network is checked against the solver, run from the same state.")
        self.verdict.setMinimumHeight(4 * self.verdict.fontMetrics().lineSpacing())  # keeps the controls from moving
        self.plot, self.trace = ErrorPlot(self.viewer), ProbePlot(self.viewer, list(self.lab.now.solver.fields))
        rows = self._make_start_controls() + self._make_cell_controls() + self._make_brush_controls()
        self.set_controls(self.verdict, self.plot, self.trace, *rows, *self._make_run_controls())
        self.trace.hide()
        for plot, min_height in ((self.pad, 110), (self.plot, 75), (self.trace, 75)):
            plot.setMinimumHeight(min_height)
            self.controls.layout().setStretchFactor(plot, min_height)

        self._connect_session()

    # Controls

    def _make_start_controls(self) -> list[Any]:
        self.generate = Button("Generate", "Denoise new waves, and start both panes from them.", self._generate_waves)
        self.starts = {name: Button(*texts, self._start_waves, name) for name, texts in INITIAL_CONDITIONS.items()}
        self.seed = field(get_parameters(cv.Lab)["seed"], self._set_seed)
        self.side = field(get_parameters(cv.Lab.resize)["side"], self.session.resize_sheet)
        self._used_seed: int | None = None
        self.progress = ProgressRow([self.generate, *self.starts.values()], self.session.cancel_job)
        return [Row(Heading("Waves"), self.seed, self.side), self.progress]

    def _make_cell_controls(self) -> list[Any]:
        self.preset = ComboBox(
            choices=[*PRESETS, CUSTOM_PRESET], label="", tooltip="Presets: the paper's parameter sets."
        )
        self.preset.changed.connect(self._set_preset)
        self.k = field(get_parameters(cv.AlievPanfilov)["k"], lambda k: self._set_parameters(k=k))
        self.eps0 = field(get_parameters(cv.AlievPanfilov)["eps0"], lambda eps0: self._set_parameters(eps0=eps0))
        self.pad = ParameterPad(self.viewer)
        self.pad.picked.connect(self._on_pad_picked)
        self._show_trained_range()
        self.load_map = Button("Map…", "Show the table of your own `cardioviz sweep` on the pad.", self._prompt_sweep)
        tooltip = "Run another cell model, or a CellML file, in the cell lab. The network knows only Aliev-Panfilov."
        self.other_cell = Button("Other…", tooltip, open_panel, self.viewer, "Cell lab")
        cell_row = Row(Heading("Cell"), self.preset, self.other_cell, self.load_map)
        cell_row.setStretchFactor(self.preset.native, 2)
        return [cell_row, self.pad, Row(self.k, self.eps0)]

    def _make_brush_controls(self) -> list[Any]:
        parameters, zone = get_parameters(cv.AlievPanfilov), self.lab.now.zone
        self.zone_k = field(replace(parameters["k"], default=zone.k), self._set_zone)
        self.zone_eps0 = field(replace(parameters["eps0"], default=zone.eps0), self._set_zone)
        self._zone_controls = QWidget(visible=False)
        self._zone_controls.setLayout(Column(Row(QLabel("Border"), self.zone_k, self.zone_eps0)))
        # Above the brushes, which then stay under the mouse when it appears.
        return [self._zone_controls, *super()._make_brush_controls()]

    def _make_run_controls(self) -> list[Any]:
        playback = self.make_playback_controls()
        texts = "Restart the model from the solver", "Copy the solver's waves to the model's pane."
        self.restart = Button(*texts, self.session.apply_edit, self.lab.restart_model)
        self.rotors = QCheckBox("Rotors", toolTip="Mark phase singularities: green turn clockwise, blue the other way.")
        self.rotors.toggled.connect(self._show_rotors)
        return [Row(Heading("Run"), self.speed, self.shown_field), playback, Row(self.restart, self.rotors)]

    # Actions

    def _generate_waves(self) -> None:
        """A second click takes the next seed, so the seed field always matches the displayed waves."""
        if self.lab.now.network:
            if self._used_seed == self.lab.seed:
                self.seed.value = (self.seed.value + 1) % self.seed.max
            self._used_seed = self.lab.seed
        self.session.play()
        self.session.generate_waves()

    def _start_waves(self, initial_condition: str) -> None:
        self.session.start_waves(initial_condition)
        self.session.play()

    def _set_seed(self, seed: int) -> None:
        self.lab.seed, self._used_seed = seed, None

    def _set_preset(self, name: str) -> None:
        if name != CUSTOM_PRESET:
            self.session.set_model(cv.AlievPanfilov.preset(name))
            self._show_settings()

    def _set_parameters(self, **changes: Any) -> None:
        self.session.set_model(replace(self.session.model, **changes))
        self._show_settings()

    def _on_pad_picked(self, k: float, eps0: float) -> None:
        self._set_parameters(k=k, eps0=eps0, a=self._trained_range.a, mu1=self._trained_range.mu1, mu2=TRAINED_MU2)

    def _prompt_sweep(self) -> None:
        show_open_dialog(self, "A sweep's table", {"Tables": [".csv"]}, self.pad.show_sweep)

    def _show_rotors(self, is_shown: bool) -> None:
        """The first search compiles a kernel, so it runs in the background."""
        frame = self.lab.now
        self.background.run(lambda progress: frame.rotors, lambda _: self.session.show_rotors(self.rotors.isChecked()))

    def _erase_drawing(self) -> None:
        self.lab.paint(erase=~self.lab.now.tissue.mask | self.lab.now.border_mask)

    def _set_zone(self, value: float) -> None:
        self.session.apply_edit(lambda: self.lab.set_zone(self.zone_k.value, self.zone_eps0.value))

    # The interface to the bar

    def get_edit_state(self) -> EditState:
        now = self.lab.now
        return now.tissue, now.model, now.zone, self.lab.last_edit

    def script(self) -> Script:
        return make_script(self.work(), self.session.panes.shown_frame, self.session.panes.field)

    @property
    def weights(self) -> Path | None:
        return self.lab.weights

    def set_weights(self, path: Path | None) -> None:
        self.session.cancel_job()
        self.session.apply_edit(lambda: self.lab.set_weights(path))
        self._show_trained_range()

    # Showing the lab's state

    def _show_trained_range(self) -> None:
        self._trained_range = find_weights("sheet").range
        with reported():  # the weights of a saved lab may have been deleted
            self._trained_range = find_weights("sheet", self.lab.weights).range
        self.pad.show_trained_range(self._trained_range.k, self._trained_range.eps0)

    def _show_brush(self, event: Any = None) -> None:
        super()._show_brush(event)
        self._zone_controls.setVisible(self.session.drawing.brush == "Border")

    def _show_settings(self) -> None:
        set_value_silently(self.seed, min(self.lab.seed, self.seed.max))
        set_value_silently(self.side, min(max(*self.lab.now.tissue.shape, self.side.min), self.side.max))
        model = self.session.model
        set_value_silently(self.preset, model.preset_name or CUSTOM_PRESET)
        if model.is_uniform:
            set_value_silently(self.k, model.k)
            set_value_silently(self.eps0, model.eps0)
            self.pad.show_point(float(model.k), float(model.eps0))

    def _show_frame(self, frame: cv.Frame) -> None:
        panes, player = self.session.panes, self.session.player
        self.time.setText(format_model_time(frame.time))
        verdict = "Generating waves…" if player.suspended else format_verdict(frame.status, frame.trust.reason)
        self.verdict.setText(verdict)
        self.plot.show_history(self.lab.history, frame, self.lab.capacity * self.lab.interval)
        if pixel := panes.markers.probe:
            self.trace.show_history(self.lab.history, frame, pixel)
        self.trace.setVisible(bool(pixel))
        panes.show_captions(PANES, f"Stopped. {frame.fault}" if frame.status == "stopped" else "")
