"""The panel that screens a PPG recording for arrhythmias."""

from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from magicgui.widgets import ComboBox, FloatSpinBox, LineEdit
from napari.utils.notifications import show_info
from qtpy.QtGui import QKeySequence, QShortcut, QShowEvent
from qtpy.QtWidgets import QTabWidget

import cardioviz as cv
from cardioviz.extension import (
    CORRECTIONS,
    DISCLAIMER,
    FILE_SUFFIXES,
    MAX_RATE,
    PPGReview,
    RecordingSource,
    get_parameters,
    is_saved_work,
)
from napari_cardioviz.capture import VideoFrames, grab_widget
from napari_cardioviz.dialogs import show_open_dialog, show_save_dialog
from napari_cardioviz.docks import get_viewer_state
from napari_cardioviz.errors import make_slot, reported
from napari_cardioviz.forms import Button, ProgressRow, Row, field, format_trust, set_value_silently
from napari_cardioviz.notices import VerdictLabel
from napari_cardioviz.panel import Panel
from napari_cardioviz.ppg.beats import BeatCharts
from napari_cardioviz.ppg.browser import Browser
from napari_cardioviz.ppg.charts import ScoreCharts
from napari_cardioviz.ppg.rules import RuleControls
from napari_cardioviz.reading import is_mesh
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script


class PPGWidget(Panel):
    """Pass `recording` to screen one that a script has created."""

    network, covers_canvas, captures_controls = "ppg", True, True

    def __init__(self, napari_viewer: napari.Viewer, recording: cv.ppg.Recording | None = None) -> None:
        super().__init__(napari_viewer)
        self.review = self.init_work(PPGReview(pending=recording) if recording else None, PPGReview)
        if self.review.result:
            get_viewer_state(self.viewer)[type(self), "weights"] = self.review.result.weights
        self.background.failed.connect(self._reset_progress)

        self.open = Button("Open…", "Open or drop a CSV, text, WFDB, EDF, MAT, npy or npz file.", self._prompt_open)
        self.sample = Button("Simulate", "Simulate this rhythm, with a new seed each time.", self._simulate)
        self.labels = Button("Labels…", "A CSV of true AF episodes: start and end, in seconds.", self._prompt_labels)
        self.export = Button(
            "Export…", "Write the windows, episodes, beats and variability as CSV.", self._prompt_export
        )
        self.report = Button("Report…", "Write a one-page PDF report.", self._prompt_report)
        self.actions_row = ProgressRow([self.open, self.sample, self.labels, self.export, self.report], self._cancel)
        self.rhythm = field(get_parameters(cv.ppg.simulate)["rhythm"], lambda _: self._simulate())
        options = get_parameters(cv.ppg.read)
        self.rate = FloatSpinBox(max=MAX_RATE, label=options["rate"].label, tooltip=options["rate"].help)
        self.rate.native.setSpecialValueText("the file's")
        self.channel = LineEdit(label="Channel", tooltip=options["channel"].help)
        self.channel.native.setPlaceholderText("the PPG")
        self.rate.value = self.review.read_options.get("rate") or 0
        self.channel.value = self.review.read_options.get("channel") or ""
        for control in (self.rate, self.channel):
            control.native.editingFinished.connect(self._reread_file)

        self.verdict = VerdictLabel(DISCLAIMER)
        self.browser, self.scores = Browser(self.viewer), ScoreCharts(self.viewer)
        self.rules, self.beats = RuleControls(self.viewer, self._set_rule), BeatCharts(self.viewer)
        self.rules.noise.changed.connect(self._rescreen)
        self.rules.episodes.currentRowChanged.connect(self._seek_episode)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.rules, "Trust")
        self.tabs.addTab(self.scores, "Against the labels")
        self.tabs.addTab(self.beats, "Beats")
        choices = [("as classified", None), *((name, name) for name in CORRECTIONS)]
        self.correction = ComboBox(choices=choices, label="Window", tooltip="Correct the window in the view's middle.")
        self.correction.changed.connect(self._correct_window)
        self.browser.moved.connect(self._show_correction)
        self.undo = Button("Undo", "Undo the last correction (Ctrl+Z).", self._undo_correction)
        QShortcut(QKeySequence.StandardKey.Undo, self).activated.connect(make_slot(self._undo_correction))
        self.browser.navigation.addLayout(Row(self.correction, self.undo), 1)
        self.tabs.currentChanged.connect(self._refresh)
        sources = Row(self.rhythm, self.rate, self.channel)
        sources.insertWidget(0, self.actions_row, 3)
        self.set_controls(sources, self.verdict, self.browser, self.tabs)
        for widget, stretch in ((self.browser, 7), (self.tabs, 4)):
            self.controls.layout().setStretchFactor(widget, stretch)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if event.spontaneous() or self.background.busy:
            return
        if source := self.review.request_pending():
            self._screen(source)
        elif self.review.result:
            self._refresh()
        else:
            self._simulate()

    # Recordings

    def open_file(self, path: str | Path) -> None:
        """Screen a file. Editing the rate or the channel afterwards reads it again, and they stay for the next."""
        if Path(path).suffix.lower() in FILE_SUFFIXES["saved"] or is_saved_work(Path(path)) or is_mesh(Path(path)):
            super().open_file(Path(path))
            return
        self._screen(self.review.request_file(Path(path), **self._get_read_options()))

    def _get_read_options(self) -> dict[str, Any]:
        return {"rate": self.rate.value or None, "channel": self.channel.value.strip() or None}

    def _reread_file(self) -> None:
        if self.review.path and (options := self._get_read_options()) != self.review.read_options:
            self._screen(self.review.request_file(self.review.path, **options))

    def _prompt_open(self) -> None:
        show_open_dialog(self, "Open a recording", {"Recordings": FILE_SUFFIXES["recording"]}, self.open_file)

    def _simulate(self) -> None:
        self._screen(self.review.request_simulation(self.rhythm.value))

    def _prompt_labels(self) -> None:
        show_open_dialog(self, "True AF episodes", {"Tables": FILE_SUFFIXES["table"]}, self.load_labels)

    def load_labels(self, path: str | Path) -> None:
        if self.review.result:
            self._screen(self.review.request_labels(path))

    def _rescreen(self) -> None:
        if self.review.result:
            self._screen(self.review.request_current())

    def _screen(self, source: RecordingSource) -> None:
        def show_result(result: cv.ppg.Screening) -> None:
            is_new_signal = self.review.set_result(result, source)
            self._refresh()
            if is_new_signal:
                self.browser.seek(0)

        self.actions_row.set_progress(0)
        job = partial(source.screen, self.rules.noise.value, self.weights)
        self.background.run(job, show_result, lambda progress: self.actions_row.set_progress(progress.done))

    def _cancel(self) -> None:
        self.background.cancel()
        self._reset_progress()

    def _reset_progress(self) -> None:
        self.actions_row.set_progress(None)
        set_value_silently(self.rules.noise, self.review.result.noise if self.review.result else 0)

    def _prompt_export(self) -> None:
        stem = f"{self.review.require_result().recording.name} windows"
        show_save_dialog(self, "Export the windows", stem, {"Table": [".csv"]}, self.export_to)

    def export_to(self, path: Path, overwrite: bool = False) -> None:
        if self.review.result:
            mark_saved = self.autosave.prepare_save()
            paths = self.review.export_tables(path, overwrite)
            mark_saved()
            show_info(f"Wrote {', '.join(written.name for written in paths)}.")

    def _prompt_report(self) -> None:
        stem = f"{self.review.require_result().recording.name} report"
        show_save_dialog(self, "Write the report", stem, {"Report": [".pdf"]}, self.write_report)

    def write_report(self, path: Path, overwrite: bool = False) -> None:
        job = partial(cv.write_ppg_report, self.review.require_result(), path, overwrite)
        self.bar.run_job(lambda _: job(), lambda _: show_info(f"Wrote {path.name}."))

    # The Panel interface

    @classmethod
    def resumed(cls, work: cv.ppg.Screening | cv.ppg.Recording) -> PPGReview:
        return PPGReview(work) if isinstance(work, cv.ppg.Screening) else PPGReview(pending=work)

    def run_main_action(self) -> None:
        self._rescreen()

    def work(self) -> cv.ppg.Screening:
        return self.review.require_result()

    def get_edit_state(self) -> EditState:
        result = self.review.result
        return (result,) if result and (result.corrections or not self.review.is_simulated) else ()

    def script(self) -> Script:
        lines, recording = self.review.format_script(self.browser.window_index)
        return Script(*lines, recording=recording)

    def picture(self) -> np.ndarray:
        return grab_widget(self.controls)

    def scenes(self) -> VideoFrames:
        return self.browser.scenes()

    def validate_weights(self, path: Path) -> Path:
        return self.review.validate_weights(path)

    def set_weights(self, path: Path | None) -> None:
        super().set_weights(path)
        self._rescreen()

    # Display

    def _set_rule(self, **rule: Any) -> None:
        with reported():
            self.review.set_rule(**rule)
            self._refresh()

    def _correct_window(self, label: str | None) -> None:
        with reported():
            self.review.correct_window(self.browser.window_index, label)
            self._refresh()

    def _undo_correction(self) -> None:
        self.review.undo()
        self._refresh()

    def _show_correction(self) -> None:
        corrections = dict(self.review.require_result().corrections)
        set_value_silently(self.correction, corrections.get(self.browser.window_index))
        self.undo.setEnabled(bool(self.review.undo_stack))

    def _seek_episode(self, index: int) -> None:
        if self.review.result and index >= 0:
            self.browser.seek(self.review.result.episodes["start"][index])

    def _refresh(self) -> None:
        if result := self.review.result:
            if not self.background.busy:
                self._reset_progress()
            self.tabs.setTabEnabled(1, result.recording.af is not None)
            summary = result.recording.summary
            self.verdict.show_verdict(format_trust(result.trust, f"{summary}. {result.findings} {DISCLAIMER}"), summary)
            self.browser.show_screening(result)
            self.tabs.currentWidget().show_screening(result)
