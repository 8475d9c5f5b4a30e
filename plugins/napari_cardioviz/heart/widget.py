"""The panel of the paper's dimensionless heart."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from magicgui.widgets import ComboBox
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QCheckBox, QWidget

import cardioviz as cv
from cardioviz.extension import HeartStudy, get_parameters
from napari_cardioviz.background import Background
from napari_cardioviz.capture import VideoFrames
from napari_cardioviz.dialogs import Formats, show_save_dialog
from napari_cardioviz.errors import make_slot, reported
from napari_cardioviz.forms import Button, Column, Heading, ProgressRow, Row, field, set_value_silently
from napari_cardioviz.heart.display import HeartDisplay
from napari_cardioviz.heart.gallery import Gallery
from napari_cardioviz.heart.session import HeartSession
from napari_cardioviz.heart.shapes import ShapeControls
from napari_cardioviz.panel import Panel
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script, format_call

PROBE, STIMULATE, ABLATE = "plots a point", "stimulates", "burns a lesion"
FORMATS: Formats = {"Time series for ParaView": [".pvd"], "Last frame": [".vtu", ".vtp"], "Arrays": [".npz"]}
ANATOMY_HELP = "anatomy is what was found: the base yellow, the left ventricle red, the right one blue."


class PaperHeartWidget(Panel):
    session: HeartSession
    title, network, covers_canvas = "Paper heart", "heart", True
    resumed = staticmethod(HeartStudy.from_saved_work)

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.study = self.init_work(None, HeartStudy)
        self.session = session = HeartSession(self.viewer, self.study, self)
        self._compiler, self.display = Background(self), HeartDisplay(session, self.background, self._get_view_options)
        self.view, self.verdict = self.display.view, self.display.verdict
        controls = QWidget(minimumWidth=335, maximumWidth=335)
        controls.setLayout(Column(*self._make_heart_controls(), *self._make_view_controls()))
        controls.layout().addWidget(self.display.ecg, 1)
        self.set_controls(Row(self.display, controls))
        self.setMinimumWidth(700)

        self.display.time_changed.connect(self.time.setText)
        self.view.clicked.connect(self._on_click)
        self.gallery.currentRowChanged.connect(make_slot(self._pick_heart))
        session.heart_added.connect(self._on_heart_added)
        session.generator.progressed.connect(self.progress.set_progress)
        session.changed.connect(self._show_gallery)
        self._show_gallery()

    def _make_heart_controls(self) -> list[Any]:
        self.shapes = ShapeControls(self.viewer, self.study, self._generate_hearts, lambda: self.view.plotter.camera.up)
        parameters = get_parameters(cv.generate_heart)
        self._helix: dict[str, float] = {}  # empty until an angle is edited, so that a mesh keeps its own fibres
        self.a = field(parameters["a"])
        self.seed = field(parameters["seed"], lambda seed: setattr(self.study, "seed", seed))
        self.endo, self.epi = (field(get_parameters(cv.with_helix)[name], self._set_helix) for name in ("endo", "epi"))
        self.generate = Button("Generate", "Fill the gallery with fibrillating hearts.", self._generate_hearts)
        self.progress, self.gallery = ProgressRow([self.generate], self.session.generator.cancel), Gallery()
        rows = Row(Heading("Fibres"), self.endo, self.epi), Row(Heading("Waves"), self.a, self.seed)
        return [self.shapes, *rows, self.progress, self.gallery]

    def _make_view_controls(self) -> list[Any]:
        playback, apply_edit = self.make_playback_controls(), self.session.apply_edit
        self.solver = field(get_parameters(cv.Heart.evolve)["solver"], lambda _: self._pick_heart())
        self.mesh_style = field(get_parameters(cv.view)["style"], self.display.rebuild_scene)
        colouring = get_parameters(cv.view)["field"]
        tooltip = f"{colouring.help}\n{ANATOMY_HELP}"
        self.shown_field = ComboBox(choices=[*colouring.choices, "anatomy"], label="Show", tooltip=tooltip)
        self.clip = QCheckBox("Clip plane", toolTip="Drag the plane or its arrow in the left view.")
        self.fibres = QCheckBox("Fibres")
        self.filaments = QCheckBox("Filaments", toolTip="The lines that the waves turn around; not on particles.")
        self.filaments.toggled.connect(self._show_filaments)
        for signal in (self.shown_field.changed, self.clip.toggled, self.fibres.toggled):
            signal.connect(lambda _: self.display.rebuild_scene())
        self.click_action = ComboBox(choices=[PROBE, STIMULATE, ABLATE], label="A click", tooltip="Drag to rotate.")
        self.restart = Button("Restart", "Run this heart again without lesions; Undo restores them.", self._restart_run)
        self.undo = Button("Undo", "Undo the last change of this heart's lesions.", apply_edit, self.study.undo)
        self.redo = Button("Redo", "Redo the change that was undone.", apply_edit, self.study.redo)
        self.export = Button("Export…", "Write the frames under the slider as meshes or arrays.", self._prompt_export)
        return [
            Row(Heading("Run"), self.solver, self.speed),
            playback,
            Row(Heading("View"), self.mesh_style),
            Row(self.shown_field),
            Row(self.clip, self.fibres, self.filaments),
            Row(self.click_action),
            Row(self.undo, self.redo, self.restart, self.export),
        ]

    # Actions

    def _generate_hearts(self) -> None:
        set_value_silently(self.seed, self.study.seed)
        self.session.generate_gallery(*self.shapes.plan_tissue(), self.a.value, self.weights)

    def _set_helix(self, angle: float) -> None:
        self._helix = {"endo": self.endo.value, "epi": self.epi.value}
        self._pick_heart()

    def _pick_heart(self) -> None:
        index = self.gallery.currentRow()
        if heart := self.study.hearts[index] if index >= 0 else self.study.selected:
            self.session.pick_heart(heart, self.solver.value, self._helix)

    def _restart_run(self) -> None:
        self.study.history.set_lesions(())
        self._show_gallery()
        self._pick_heart()

    def _on_heart_added(self, is_first: bool) -> None:
        self._show_gallery()
        if is_first:
            self.gallery.setCurrentRow(len(self.study.hearts) - 1)

    def _show_gallery(self) -> None:
        study = self.study
        self.gallery.show_hearts({heart: len(study.histories[heart].lesions) for heart in study.hearts}, study.selected)

    def _on_click(self, point: np.ndarray) -> None:
        with reported():
            if self.click_action.value == PROBE:
                self.study.probe_point(point)
                self.display.show_trace()
            else:
                edit = self.study.stimulate_point if self.click_action.value == STIMULATE else self.study.ablate_point
                self.session.apply_edit(lambda: edit(point))

    def _show_filaments(self, is_shown: bool) -> None:
        if is_shown and (heart := self.study.picked):  # the first search compiles a kernel
            self._compiler.run(lambda progress: cv.analysis.filaments(heart.as_movie()), self.display.rebuild_scene)
        else:
            self.display.rebuild_scene()

    def _get_view_options(self) -> dict[str, Any]:
        flags = {name: getattr(self, name).isChecked() for name in ("fibres", "filaments", "clip")}
        return {"style": self.mesh_style.value, "field": self.shown_field.value} | flags

    def _prompt_export(self) -> None:
        self.study.require_picked()
        show_save_dialog(self, "Export", self.stem, FORMATS, self.export_to)

    def export_to(self, path: Path, overwrite: bool = False) -> None:
        self.session.play(False)
        self.bar.write_file(path, self.study.plan_export(path, self.mesh_style.value, overwrite))

    # The interface to the bar

    def work(self) -> Any:
        return self.study.to_saved_work()

    def get_edit_state(self) -> EditState:
        return tuple(self.study.histories[heart].lesions for heart in self.study.ablated_hearts)

    def get_recovery_work(self) -> Any:
        work = self.work()
        return work | {"run": replace(work["run"], history=work["run"].history[-1:])}

    def script(self) -> Script:
        heart, options, run = self.study.require_picked(), self._get_view_options(), self.study.run.get_state()
        code, frames = self.study.code.get(heart) if heart.origin else None, run.history[: self.display.frame_index + 1]
        if options["field"] == "anatomy":
            del options["field"]
        return Script(
            *[f"heart = {code}"] if code else [],
            "print(heart.trust)",
            "movie = run.as_movie()  # it ends on the displayed frame, with any lesions; run.step() continues",
            f"# To draw it: {format_call('cv.view', 'movie', **options)}.show()",
            heart=None if code else heart,
            run=replace(run, history=frames if self.shown_field.value == "activation" else frames[-1:]),
        )

    def picture(self) -> np.ndarray:
        return self.view.plotter.screenshot()

    def scenes(self) -> VideoFrames:
        self.study.require_picked()
        self.session.halt()
        return range(len(self.study.run.history)), self.display.seek_frame

    def set_weights(self, path: Path | None) -> None:
        super().set_weights(path)
        self._generate_hearts()

    def showEvent(self, event: QShowEvent) -> None:
        if not self.view.plotter:
            self.view.open_plotter()
        super().showEvent(event)
        if not self.study.picked:
            self.verdict.show_verdict("Generating hearts…")
            with reported():
                self._generate_hearts()
        elif not self.view.has_scene:
            self.display.show_picked()

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        if self.view.plotter and not event.spontaneous():  # a minimised window keeps its view
            self._compiler.stop()
            self.display.close_view()
