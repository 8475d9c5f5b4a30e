"""The heart panel."""

import html
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from magicgui.widgets import ComboBox
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QCheckBox, QLabel, QWidget

import cardioviz as cv
from cardioviz.extension import EP_MAPS, Reporter, format_ep_script, get_parameters
from napari_cardioviz.capture import VideoFrames, grab_widget
from napari_cardioviz.dialogs import Formats, show_save_dialog
from napari_cardioviz.ep_study.controls import StudyControls
from napari_cardioviz.ep_study.display import PREDICTED, VOLTAGE, StudyDisplay
from napari_cardioviz.errors import make_slot
from napari_cardioviz.forms import (
    Button,
    Column,
    Heading,
    MenuButton,
    ProgressRow,
    Row,
    field,
    format_trust,
    set_value_silently,
)
from napari_cardioviz.heart.shapes import OWN, TEMPLATE, ShapeControls
from napari_cardioviz.panel import Panel
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script

PACE, RECORD, ABLATE, FIBROSE = "paces", "records", "ablates", "fibroses"
INDUCIBILITY, SIDEBAR_WIDTH = "inducibility", 335
MESH_FORMATS: Formats = {"Surface": [".vtp"], "Volume": [".vtu"], "Picture": [".png"], "Table": [".csv"]}
MOVIE_FORMATS: Formats = {"Time series for ParaView": [".pvd"], "Last frame": [".vtu", ".vtp"], "Arrays": [".npz"]}
ECG_FORMATS: Formats = {"Paper": [".pdf", ".svg", ".png"], "Table": [".csv"]}


@dataclass
class StudyWork:
    """The panel's `study`, and how its shape was made: the user's `source`, its `code`, and the `mesh` to export on."""

    study: cv.EpStudy
    source: Any = None
    code: str | None = None
    mesh: Any = None
    seed: int = 0


class HeartWidget(Panel):
    covers_canvas, captures_controls = True, True

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._work = self.init_work(None, lambda: StudyWork(cv.EpStudy(cv.ventricles()), code="cv.ventricles()"))
        self.display = StudyDisplay(self.viewer)
        self.view = self.display.view
        self.shapes = ShapeControls(self.viewer, self._work, self.load_shape, lambda: self.view.plotter.camera.up)
        self.shapes.kind.value = TEMPLATE if self._work.code == "cv.ventricles()" else OWN
        self.shapes.add_apply_button()
        self.settings = StudyControls(self._change_heart, self._change_protocol)
        self.run = Button("Run", "Run the protocol with the monodomain solver.", self.run_protocol)
        self.sweep = Button("Map inducibility", "Try induction at eight sites.", self.sweep_sites)
        self.progress, self.report = ProgressRow([self.run, self.sweep], self.background.cancel), QLabel(wordWrap=True)
        self.tool = ComboBox(
            choices=[PACE, RECORD, ABLATE, FIBROSE],
            label="Mouse",
            tooltip="A click paces or records. A drag ablates a line, or paints fibrosis.",
        )
        self.line_width = field(replace(get_parameters(cv.Tissue.ablate_line)["width"], positive=False, low=1))
        self.undo = Button("Undo", "Remove the last lesion.", self._edit_lesions, cv.EpStudy.undo)
        self.redo = Button("Redo", "Restore it.", self._edit_lesions, cv.EpStudy.redo)
        self.shown = ComboBox(choices=[PREDICTED], label="Show", tooltip="Run a protocol for the solver's maps.")
        self.clip = QCheckBox("Cut open", toolTip="Remove the half that faces the camera.", toggled=self._set_clipping)
        self.electrodes = QCheckBox("Electrodes", toolTip="Show them, to drag them.", toggled=self._show_electrodes)
        exports = {"The ECG…": self._prompt_ecg, "The map or movie…": self._prompt_result}
        self.export = MenuButton("Export", "Write the ECG, or what the heart shows.", exports)
        sidebar = QWidget(minimumWidth=SIDEBAR_WIDTH, maximumWidth=SIDEBAR_WIDTH)
        mouse = Row(self.tool, self.line_width), Row(self.undo, self.redo)
        view = Row(Heading("View"), self.shown), Row(self.clip, self.electrodes, self.export)
        sidebar.setLayout(Column(self.shapes, self.settings, self.progress, *mouse, *view, self.report))
        sidebar.layout().addStretch()
        self.set_controls(Row(self.display, sidebar))
        self.setMinimumWidth(700)

        self.background.progressed.connect(self.progress.set_progress)
        self.background.failed.connect(self._show_study)
        self.tool.changed.connect(lambda tool: setattr(self.view, "is_drawing", tool in (ABLATE, FIBROSE)))
        self.shown.changed.connect(make_slot(self._show_study))
        self.view.hovered.connect(self._preview_site)
        self.view.clicked.connect(lambda point: make_slot(self._on_click, point)())
        self.view.stroked.connect(lambda points: make_slot(self.add_lesion, points)())
        self._is_previewing = False

    @property
    def study(self) -> cv.EpStudy:
        return self._work.study

    # Actions

    def load_shape(self) -> None:
        make_tissue, code, mesh = self.shapes.plan_tissue()
        study, seed = self.study, self._work.seed + (code == "None")

        def make_study(progress: Reporter) -> cv.EpStudy:
            source = make_tissue() or cv.generate_heart(seed=seed, progress=progress).tissue
            return _prepare_study(cv.EpStudy(source, study.cell, study.velocity, study.across, study.endocardium))

        def replace_study(new: cv.EpStudy) -> None:
            self.viewer_state[type(self), "replaced"] = replace(self._work)
            self._work.code = f"cv.generate_heart(seed={seed}).tissue" if code == "None" else code
            self._work.mesh, self._work.seed = mesh, seed
            self._set_study(new)

        self.background.run(make_study, replace_study)

    def _change_heart(self, **changes: Any) -> None:
        study = self.study.change_heart(**changes)
        self.background.run(lambda _: _prepare_study(study), self._set_study)

    def _change_protocol(self, **changes: Any) -> None:
        try:
            study = self.study.change_protocol(**changes)
            if study.protocol != self.study.protocol:
                self.background.cancel()
                self._set_study(study, PREDICTED)
        finally:
            self.settings.show_study(self.study)

    def run_protocol(self) -> None:
        self.background.run(self.study.run, lambda study: self._set_study(study, VOLTAGE))

    def run_main_action(self) -> None:
        self.run.click()

    def sweep_sites(self) -> None:
        study = self.study
        self.background.run(
            lambda report: study.sweep_sites(progress=report), lambda new: self._set_study(new, INDUCIBILITY)
        )

    def add_lesion(self, points: np.ndarray) -> None:
        """If an arrhythmia is shown, the lesion is tested on it at once."""
        self._edit_lesions(lambda study: study.add_lesion(points, self.line_width.value, self.tool.value == FIBROSE))
        if self.study.result and self.study.result.is_sustained:
            self.report.setText("Testing the lesion…")
            self.background.run(self.study.test_ablation, lambda study: self._set_study(study, VOLTAGE))

    def _edit_lesions(self, edit: Callable[[cv.EpStudy], cv.EpStudy]) -> None:
        self.background.cancel()
        self._set_study(edit(self.study))

    def _on_click(self, point: np.ndarray) -> None:
        if self.tool.value == RECORD:
            self.display.place_catheter(point)
        elif self.tool.value == PACE and not self.background.busy:
            rhythm = "induction" if self.study.protocol.rhythm == "induction" else "pacing"
            self._change_protocol(rhythm=rhythm, site=point.round(2))

    def _preview_site(self, point: np.ndarray | None) -> None:
        is_previewing = point is not None and (self.tool.value, self.shown.value) == (PACE, PREDICTED)
        if is_previewing or self._is_previewing:
            self.display.show_study(self.study, self.shown.value, point if is_previewing else None)
        self._is_previewing = is_previewing

    def _move_electrode(self, name: str, point: np.ndarray) -> None:
        self.background.cancel()
        self._set_study(self.study.move_electrode(name, point))
        self.view.scene.show_electrodes(self.study.electrodes, self._move_electrode)

    def _prompt_ecg(self) -> None:
        show_save_dialog(self, "Export the ECG", "ecg", ECG_FORMATS, self.export_ecg)

    def export_ecg(self, path: Path, overwrite: bool = False) -> None:
        ecg = self.display.ecg
        self.bar.write_file(path, lambda _: cv.export(ecg, path, overwrite=overwrite))

    def _prompt_result(self) -> None:
        formats = MOVIE_FORMATS if self.shown.value == VOLTAGE else MESH_FORMATS
        show_save_dialog(self, "Export", self.shown.value.replace(" ", "-"), formats, self.export_result)

    def export_result(self, path: Path, overwrite: bool = False) -> None:
        """VTK files lie on the user's own mesh."""
        result: Any = self.display.values or (self.study.result and self.study.result.movie)
        if path.suffix.lower() == ".png":  # VTK draws on this thread alone
            self.bar.export_to(path, overwrite)
            return
        source, label = self._work.mesh or (None, None)
        onto = source if path.suffix.lower() in (".vtp", ".vtu", ".pvd") and not label else None
        self.bar.write_file(path, lambda report: cv.export(result, path, None, overwrite, report, onto=onto))

    # The interface to the bar

    @classmethod
    def resumed(cls, work: cv.EpStudy | StudyWork) -> StudyWork:
        return work if isinstance(work, StudyWork) else StudyWork(work)

    def work(self) -> cv.EpStudy:
        return self.study

    def get_edit_state(self) -> EditState:
        return *self.study.lesions, *self.study.electrodes.values(), self.study.sites

    def get_recovery_work(self) -> cv.EpStudy:
        return replace(self.study, result=None, report="")  # a run can be repeated, and its frames are large

    def script(self) -> Script:
        lines, inputs = format_ep_script(self.study, self._work.code)
        return Script(*lines, **inputs)

    def picture(self) -> np.ndarray:
        if not self.view.has_scene:
            raise cv.InputError("The heart is not drawn yet.")
        heart, paper = self.view.plotter.screenshot()[..., :3], grab_widget(self.display.paper)[..., :3]
        width = min(heart.shape[1], paper.shape[1])
        return np.concatenate([heart[:, :width], paper[:, :width]])

    def scenes(self) -> VideoFrames:
        if self.shown.value != VOLTAGE:
            raise cv.InputError(
                "This view has only one frame. Run a protocol and show its voltage, or export a picture."
            )
        self.display.set_playing(False)
        return range(self.display.slider.maximum() + 1), self.display.show_frame

    # Display

    def _set_study(self, study: cv.EpStudy, shown: str | None = None) -> None:
        if study.source is not self.study.source:
            self.clip.setChecked(False)
            self.electrodes.setChecked(False)
        self._work.study = study
        self._show_study(shown)

    def _show_study(self, shown: str | None = None) -> None:
        study, shown = self.study, shown or self.shown.value
        choices = [PREDICTED, *[VOLTAGE, *EP_MAPS] * bool(study.result), *[INDUCIBILITY] * (study.sites is not None)]
        with self.shown.changed.blocked():
            self.shown.choices = choices
        set_value_silently(self.shown, shown if shown in choices else PREDICTED)
        self.settings.show_study(study)
        self.undo.setEnabled(bool(study.lesions))
        self.redo.setEnabled(bool(study.undone))
        trust = study.result and study.result.movie.trust
        hint = "Point at the heart to preview a paced beat, and click to set the site."
        self.report.setText(html.escape(study.report or hint) + (f"<p>{format_trust(trust)}</p>" if trust else "<br>"))
        self.display.show_study(study, self.shown.value)

    def _set_clipping(self, is_clipped: bool) -> None:
        if self.view.has_scene:
            self.view.scene.set_clipping(is_clipped)
            self.view.plotter.render()

    def _show_electrodes(self, is_shown: bool) -> None:
        if self.view.has_scene:
            self.view.scene.show_electrodes(self.study.electrodes, self._move_electrode if is_shown else None)
            self.view.plotter.reset_camera()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not self.view.plotter:
            self.view.open_plotter()
            self._show_study(VOLTAGE if self.shown.value == PREDICTED and not self.display.values else None)

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        if not event.spontaneous() and self.view.plotter:
            self.clip.setChecked(False)
            self.electrodes.setChecked(False)
            self.display.close_view()


def _prepare_study(study: cv.EpStudy) -> cv.EpStudy:
    """Build the study's grid and cell, which refuses settings that they cannot meet."""
    study.make_cell()
    return study
