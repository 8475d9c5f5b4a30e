"""The cell lab's panel: any cell model on a sheet, beside its control."""

import itertools
import textwrap
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import napari
from magicgui.widgets import ComboBox
from napari.utils.notifications import show_info, show_warning
from qtpy.QtCore import QTimer
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QCheckBox, QLabel, QTabWidget

import cardioviz as cv
from cardioviz.extension import Reporter, get_parameters
from napari_cardioviz.cell.controls import TreatmentControls, TreatmentLoader
from napari_cardioviz.cell.lab_session import CellLabSession
from napari_cardioviz.cell.plots import VoltageProbePlot, WindowPlot
from napari_cardioviz.docks import open_panel
from napari_cardioviz.forms import Button, ProgressRow, Row, field, set_value_silently
from napari_cardioviz.lab.sheet_panel import INITIAL_CONDITIONS, SheetPanel
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script

FRAMES_PER_SECOND = 60  # the solver usually sets the rate


class CellLabWidget(SheetPanel):
    """Pass a `lab` to show one that a script has set up."""

    lab: cv.CellLab
    session: CellLabSession

    def __init__(self, napari_viewer: napari.Viewer, lab: cv.CellLab | None = None) -> None:
        super().__init__(napari_viewer)
        self.title, self.stem, is_new = "Cell lab", "cell-lab", not (lab or type(self) in self.viewer_state)
        self.lab = self.init_work(lab, cv.CellLab)
        self.session = CellLabSession(self.viewer, self.lab, "voltage", self)
        self._initial_condition, self._job_text, self._shown_scan = "spiral", "", None
        self._seeds = itertools.count()
        self.treatment_controls = TreatmentControls(self.viewer, self._change_treatment, self.load_treatment)
        self.trace, self.window_plot = VoltageProbePlot(self.viewer), WindowPlot(self.viewer)
        self.plots = QTabWidget(minimumHeight=105, tabPosition=QTabWidget.TabPosition.West)
        self.plots.addTab(self.trace, "Probe")
        self.plots.addTab(self.window_plot, "Scan")
        rows = self._make_start_controls() + self._make_brush_controls() + self._make_run_controls()
        self.set_controls(self.treatment_controls, *rows, self.plots)
        self.controls.layout().setStretchFactor(self.plots, 1)
        self._connect_session()
        self.session.progressed.connect(lambda fraction: self._show_settings())
        # Deferred, so that a cell that another panel hands over replaces the default one before it compiles.
        self._start_timer = QTimer(self, singleShot=True, timeout=self._restart_lab)
        if is_new:
            self.session.player.set_suspended(True)
            self._start_timer.start(0)

    # Controls

    def _make_start_controls(self) -> list[Any]:
        parameters = get_parameters(cv.CellLab.make_sheet)
        self.sheet_fields = {name: field(own, self._rebuild_sheet) for name, own in parameters.items()}
        size, spacing, velocity = self.sheet_fields.values()
        velocity.label = "Velocity (cm/s)"
        velocity.tooltip = "The conduction velocity of the control cell from rest. A treatment may change it."
        spacing.native.setDecimals(2)
        self.control = QCheckBox(
            "Beside control", toolTip="Run the cell without the treatment beside it, at half the speed."
        )
        self.control.clicked.connect(lambda is_shown: self.session.apply_edit(partial(self.lab.show_control, is_shown)))
        self.starts = {name: Button(*texts, self._start_waves, name) for name, texts in INITIAL_CONDITIONS.items()}
        tooltip = "Induce re-entry: a plane wave, and then a premature stimulus across its tail."
        self.cross_field = Button("S1-S2", tooltip, self._start_cross_field)
        tooltip = "Scan the vulnerable window: the outcome of S2 at each coupling interval. This can take minutes."
        self.scan = Button("Scan", tooltip, self._scan_window)
        coupling = get_parameters(cv.make_cross_field_stimuli)["coupling"]
        self.coupling = field(replace(coupling, label="S2 at (ms)", default=0, low=0, positive=False))
        self.coupling.native.setSpecialValueText("auto")
        tooltip = "Start from generated re-entry at this cell's wavelength. Each click draws other rotors."
        self.generate = Button("Generate", tooltip, self._generate_waves)
        self.replay = Button(
            "Recording", "Restart from the fitted recording's first frame.", self._start_waves, "recording"
        )
        self.progress = ProgressRow([self.generate, *self.starts.values()], self.session.cancel_job)
        rows = Row(size, spacing, QLabel("mm")), Row(velocity, self.control), self.progress
        return [*rows, Row(self.coupling, self.cross_field, self.scan), Row(self.replay)]

    def _make_run_controls(self) -> list[Any]:
        playback = self.make_playback_controls()
        self.speed.value = FRAMES_PER_SECOND
        self.shown_field = ComboBox(choices=lambda _: list(self.lab.now.sides[0].fields), label="Show")
        self.shown_field.changed.connect(lambda name: self.session.panes.show_field(name))
        self.to_cell = Button("Pace", "Show this cell's action potential in the Cell panel.", self._open_cell)
        playback.insertWidget(2, self.to_cell, 1)
        return [Row(self.speed, self.shown_field), playback]

    # Actions

    def load_treatment(self, load: TreatmentLoader) -> None:
        """Switch to the result of `load`. The waves continue if its control cell is the same."""
        tissue = self.lab.now.tissue

        def prepare_treatment(progress: Reporter) -> cv.Treatment:
            cv.CellLab.compile_solver(tissue, (treatment := load()).control)
            return treatment

        def apply_treatment(treatment: cv.Treatment) -> None:
            if treatment.control == self.lab.now.treatment.control and self.lab.now.time:
                self._change_treatment(treatment)
            else:
                self._start_lab(self._initial_condition, cell=treatment)

        self._run_job("Compiling…", prepare_treatment, apply_treatment)

    def _change_treatment(self, treatment: cv.Treatment) -> None:
        self.session.apply_edit(lambda: self.lab.set_treatment(treatment))
        self.treatment_controls.show_treatment(treatment)

    def _start_waves(self, initial_condition: str) -> None:
        self._initial_condition = initial_condition
        self._restart_lab()

    def _rebuild_sheet(self, value: float) -> None:
        try:
            sheet = cv.CellLab.make_sheet(**{name: control.value for name, control in self.sheet_fields.items()})
        except cv.CardiovizError:
            self._show_settings()
            raise
        self._restart_lab(self.lab.copy_scars(sheet))

    def _restart_lab(self, tissue: cv.Tissue | None = None) -> None:
        now = self.lab.now
        self._run_job(
            "Compiling…",
            lambda _: cv.CellLab.compile_solver(tissue or now.tissue, now.treatment.control),
            lambda _: self._start_lab(self._initial_condition, tissue=tissue),
        )

    def _start_lab(self, initial_condition: str | cv.Movie, **changes: Any) -> None:
        self.session.apply_edit(lambda: self.lab.start(initial_condition, **changes))
        self.session.play()

    def _start_cross_field(self) -> None:
        def start_stimuli(stimuli: list[cv.Stimulus]) -> None:
            show_info(f"S2 follows S1 after {stimuli[-1].time:g} ms.")
            self.session.apply_edit(lambda: self.lab.start("rest", stimuli=stimuli))
            self.session.play()

        self._run_job("Timing S2…", self.lab.plan_cross_field(self.coupling.value or None), start_stimuli)

    def _generate_waves(self) -> None:
        def start_waves(movie: cv.GeneratedMovie) -> None:
            (show_info if movie.trust.accepted else show_warning)(str(movie.trust))
            self._start_lab(movie)

        self._run_job("Generating…", self.lab.plan_generation(next(self._seeds)), start_waves)

    def _scan_window(self) -> None:
        def show_scan(table: Any) -> None:
            self.session.apply_edit(lambda: setattr(self.lab, "scan", table))
            self.plots.setCurrentWidget(self.window_plot)

        self._run_job("Scanning…", self.lab.plan_window_scan(), show_scan)

    def _run_job(self, text: str, job: Callable[[Reporter], Any], done: Callable[[Any], None]) -> None:
        self._start_timer.stop()
        self._job_text = text
        self.session.run_exclusive_job(job, done)

    def _open_cell(self) -> None:
        treatment = self.lab.now.treatment
        open_panel(self.viewer, "Cell").load_treatment(lambda: treatment)

    # The interface to the bar

    def get_edit_state(self) -> EditState:
        return self.lab.now.tissue, self.lab.now.treatment, self.lab.last_edit, self.lab.scan

    def script(self) -> Script:
        """Strokes are not replayed, so the script has the shown frame, and a lab that continues from the last one."""
        state, panes = self.get_recovery_work(), self.session.panes
        lines, inputs = panes.shown_frame.treatment.format_script()
        return Script(
            *lines,
            "tissue = cv.calibrate_tissue(frame.tissue, control)  # for cv.simulate(tissue, cell, ...)",
            f"shown = frame.get_field({panes.field!r})  # lab.step() continues; lab.paint() is the brushes",
            *["scan = lab.scan  # from cv.analysis.scan_vulnerable_window"] * (state.scan is not None),
            **inputs,
            frame=panes.shown_frame,
            lab=replace(state, undo=[], redo=[]),
        )

    # Showing the lab's state

    def _show_settings(self) -> None:
        if self.session.player.suspended:
            return  # the controls show what the running job is about to apply
        self.treatment_controls.show_treatment(self.lab.now.treatment)
        self.replay.setVisible(self.lab.fit is not None)
        self.control.setChecked(self.lab.shows_control)
        with self.shown_field.changed.blocked():
            self.shown_field.reset_choices()
            self.shown_field.value = self.session.panes.field
        tissue = self.lab.now.tissue
        is_square_sheet = bool(tissue.velocity) and tissue.fibres is None and len(set(tissue.shape)) == 1
        values = (tissue.shape[1] - 1) * tissue.spacing, tissue.spacing, (tissue.velocity or (0,))[0]
        for control, value in zip(self.sheet_fields.values(), values, strict=True):
            control.enabled = is_square_sheet  # a script's own tissue is kept as it is
            set_value_silently(control, round(min(max(value, control.min), control.max), 2))
        if self._shown_scan is not self.lab.scan:
            self._shown_scan = self.lab.scan
            self.window_plot.show_scan(self.lab.scan)

    def _show_frame(self, frame: Any) -> None:
        panes, is_busy = self.session.panes, self.session.player.suspended
        self.time.setText(self._job_text if is_busy else f"t = {frame.time:.7g} ms")
        self.trace.show_history(self.lab.history, frame, panes.markers.probe)
        treated = frame.treatment.describe_changes() or "No treatment"
        titles = ["Control", treated] if len(panes.images) > 1 else [frame.treatment.describe_cell()]
        titles = ["Recording", frame.treatment.describe_changes() or "Simulation"] if panes.fit else titles
        panes.show_captions([textwrap.shorten(title, 56 // len(titles), placeholder="…") for title in titles])

    def hideEvent(self, event: QHideEvent) -> None:
        """A scan takes minutes, so it continues while the window is minimised."""
        if not (event.spontaneous() and self.session.player.suspended):
            self._start_timer.stop()
            super().hideEvent(event)
