"""The cell panel: a paced cell over its control, and its protocols."""

import html
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget

import cardioviz as cv
from cardioviz.extension import (
    CELL_PROTOCOLS,
    TRACE_CHARTS,
    CellStudy,
    Reporter,
    colours,
    get_parameters,
    measure_beats,
)
from napari_cardioviz.background import Background
from napari_cardioviz.capture import VideoFrames, grab_widget
from napari_cardioviz.cell.controls import TreatmentControls, TreatmentLoader
from napari_cardioviz.cell.plots import ChartPlot
from napari_cardioviz.dialogs import show_save_dialog
from napari_cardioviz.docks import open_panel
from napari_cardioviz.forms import Button, Column, Heading, ProgressRow, Row, field
from napari_cardioviz.panel import Panel
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script

CONTROLS_WIDTH = 340
MAX_BEAT_COUNT, MAX_VIDEO_BEATS = 1000, 100
COMPILING_TEXT = "Compiling the model. Its first use takes some seconds…"


class CellWidget(Panel):
    """`traces` is the table of the beats that are shown. Pass a `cell` to show one that a script has set up."""

    covers_canvas = True

    def __init__(self, napari_viewer: napari.Viewer, cell: cv.IonicModel | None = None) -> None:
        super().__init__(napari_viewer)
        study = self.init_work(self.resumed(cell) if cell else None, CellStudy)
        self.traces: pd.DataFrame | None = None
        self.pacer = Background(self)  # so that the sliders act while a protocol runs in `background`
        self._paced_study = study
        self.treatment_controls = TreatmentControls(self.viewer, self._change_treatment, self.load_treatment)
        parameters = get_parameters(CellStudy)
        self.cycle_length = field(
            replace(parameters["cycle_length"], default=study.cycle_length, high=60_000),
            lambda value: self._change_pacing(cycle_length=value),
        )
        self.beat_count = field(
            replace(parameters["beat_count"], default=study.beat_count, high=MAX_BEAT_COUNT),
            lambda value: self._change_pacing(beat_count=value),
        )
        self.features = QLabel(wordWrap=True, textInteractionFlags=Qt.TextInteractionFlag.TextSelectableByMouse)
        self.protocols = {name: Button(name, own.help, self.run_protocol, name) for name, own in CELL_PROTOCOLS.items()}
        self.progress = ProgressRow([], self.background.cancel)
        self.export = Button("Export CSV…", "Write the protocol's table, or else the traces.", self._prompt_export)
        self.to_lab = Button("Run in the lab", "Run this cell on a sheet, beside its control.", self._open_lab)
        steady, s1s2, dynamic, *others = self.protocols.values()
        sidebar = QWidget(minimumWidth=CONTROLS_WIDTH, maximumWidth=CONTROLS_WIDTH)
        pacing = Row(Heading("Pace"), self.cycle_length), Row(Heading(""), self.beat_count), self.features
        protocols = Heading("Protocols"), Row(s1s2, dynamic), Row(steady, *others), self.progress
        sidebar.setLayout(Column(self.treatment_controls, *pacing, *protocols))
        sidebar.layout().addStretch()
        sidebar.layout().addLayout(Row(self.export, self.to_lab))

        self.trace_plots = [ChartPlot(self.viewer) for _ in TRACE_CHARTS]
        self.protocol_plots = [ChartPlot(self.viewer) for _ in TRACE_CHARTS]
        self.trace_title, self.protocol_title = QLabel(COMPILING_TEXT, wordWrap=True), QLabel(wordWrap=True)
        self.figure, page = QWidget(), QHBoxLayout()
        rows = Column(self.trace_title, Row(*self.trace_plots), self.protocol_title, Row(*self.protocol_plots))
        for plot_row in (1, 3):
            rows.setStretch(plot_row, 1)
        self.figure.setLayout(rows)
        page.addWidget(sidebar)
        page.addWidget(self.figure, 1)
        self.set_controls(page)
        self.background.progressed.connect(self.progress.set_progress)
        self.background.failed.connect(self._show_study)
        self.pacer.failed.connect(self._on_pacing_failed)
        self._show_result()

    @property
    def study(self) -> CellStudy:
        return self.viewer_state[type(self)]

    # Actions

    def load_treatment(self, load: TreatmentLoader) -> None:
        """Switch to the result of `load`, once it has been paced without an error."""

        def prepare_treatment(progress: Reporter) -> cv.Treatment:
            replace(study, treatment=(treatment := load())).pace_cells(progress)
            return treatment

        study = self.study
        self.trace_title.setText(COMPILING_TEXT)
        self.background.run(prepare_treatment, self._change_treatment)

    def _change_treatment(self, treatment: cv.Treatment) -> None:
        self._set_study(replace(self.study, treatment=treatment))

    def _change_pacing(self, **changes: Any) -> None:
        self.pacer.cancel()
        self._set_study(replace(self.study, **changes))

    def _set_study(self, study: CellStudy) -> None:
        self.viewer_state[type(self)] = study
        self._show_study()

    def _show_study(self) -> None:
        """A running job is not replaced, or a slider's drag would cancel every one before it is shown."""
        self.treatment_controls.show_treatment(self.study.treatment)
        if not self.pacer.busy:
            self._paced_study = study = self.study
            self.pacer.run(study.pace_cells, self._on_paced)

    def _on_paced(self, traces: pd.DataFrame) -> None:
        self._show_traces(self._paced_study, traces)
        if self._paced_study is not self.study:
            self._show_study()

    def _on_pacing_failed(self) -> None:
        self.traces = None
        self.trace_title.setText("The cell could not be paced with these settings.")
        self.features.clear()
        for plot in self.trace_plots:
            plot.clear()
        if self._paced_study is not self.study:
            self._show_study()

    def run_protocol(self, name: str) -> None:
        def add_result(result: Any) -> None:
            self._set_study(self.study.add_result(result))
            self._show_result()

        self.background.run(partial(self.study.run_protocol, name), add_result)

    def _open_lab(self) -> None:
        treatment = self.study.treatment
        open_panel(self.viewer, "Cell lab").load_treatment(lambda: treatment)

    def _prompt_export(self) -> None:
        show_save_dialog(self, "Export", self.stem, {"Table": [".csv"]}, self.export_to)

    def export_to(self, path: Path, overwrite: bool = False) -> None:
        study, result = self.study, self.study.last_result

        def write_table(progress: Reporter) -> None:
            cv.analysis.write_table(result.table if result else study.pace_cells(progress), path, overwrite)

        self.bar.write_file(path, write_table)

    # The interface to the bar

    @classmethod
    def resumed(cls, work: CellStudy | cv.Treatment | cv.IonicModel) -> CellStudy:
        if isinstance(work, CellStudy):
            return work
        return CellStudy(work if isinstance(work, cv.Treatment) else cv.Treatment(work))

    def work(self) -> CellStudy:
        return self.study

    def get_edit_state(self) -> EditState:
        return (self.study,)

    def script(self) -> Script:
        lines, inputs = self.study.format_script()
        return Script(*lines, **inputs)

    def picture(self) -> np.ndarray:
        return grab_widget(self.figure)

    def scenes(self) -> VideoFrames:
        """A video shows the successive beats, up to the one that is shown."""
        study = self.study

        def show_beat(beat_count: int) -> None:
            earlier = replace(study, beat_count=beat_count)
            self._show_traces(earlier, earlier.pace_cells())

        return np.unique(np.linspace(1, study.beat_count, MAX_VIDEO_BEATS).round().astype(int)).tolist(), show_beat

    # Display

    def _show_traces(self, study: CellStudy, traces: pd.DataFrame) -> None:
        self.traces, treatment = traces, study.treatment
        for plot, chart in zip(self.trace_plots, TRACE_CHARTS, strict=True):
            plot.show_chart(traces, chart)
        features = measure_beats(traces)
        names = {"control": "control", "treated": treatment.describe_changes()}
        legend = [
            _format_side(side, f"{names[side]}, APD90 {_format_value(own['APD90 (ms)'])} ms")
            for side, own in features.items()
        ]
        title = f"<b>Beat {study.beat_count} of {html.escape(treatment.control.name)} at {study.cycle_length:g} ms</b>"
        self.trace_title.setText(f"{title}<br>{'; '.join(legend)}")
        rows = [["", *(_format_side(side, side.capitalize()) for side in features)]]
        rows += [[name, *(_format_value(own[name]) for own in features.values())] for name in features["control"]]
        cells = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
        self.features.setText(f'<table width="100%">{cells}</table>')

    def _show_result(self) -> None:
        result = self.study.last_result
        self.protocol_title.setText(
            f"<b>{html.escape(result.title)}</b>" if result else "A protocol's result appears here."
        )
        for index, plot in enumerate(self.protocol_plots):
            if result:
                plot.show_chart(result.table, CELL_PROTOCOLS[result.name].charts[index])

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._show_study()

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        if not event.spontaneous():
            self.pacer.stop()


def _format_side(side: str, text: str) -> str:
    return f'<span style="color: {colours.CELL_COLOURS[side]}">{html.escape(text)}</span>'


def _format_value(value: float) -> str:
    return "none" if math.isnan(value) else f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"
