"""The tab with the Poincaré plot and the pulse-rate variability."""

from typing import Any

import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

import cardioviz as cv
from cardioviz.extension import colours, ppg_summary
from napari_cardioviz.forms import Column, Heading, Row
from napari_cardioviz.plots import ThemedPlot


class BeatCharts(QWidget):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.poincare = ThemedPlot(viewer, "Interval (ms)", "Next (ms)")
        self.poincare.setToolTip("The Poincaré plot of the accepted windows, coloured by the label of each pulse.")
        self.variability, self.counts = (QLabel(alignment=Qt.AlignmentFlag.AlignTop, wordWrap=True) for _ in range(2))
        layout = Row(self.poincare)
        for heading, label in (("Pulses", self.counts), ("Pulse-rate variability", self.variability)):
            layout.addLayout(column := Column(Heading(heading), label), 1)
            column.setStretchFactor(label, 1)
        self.setLayout(Column(layout, margin=2))

    def show_screening(self, result: cv.ppg.Screening) -> None:
        self.poincare.clear()
        for name, points in ppg_summary.get_poincare_points(result).items():
            self.poincare.addItem(pg.ScatterPlotItem(*points.T, size=3, pen=None, brush=colours.BEAT_COLOURS[name]))
        counts = result.beats["label"].value_counts()
        lines = (
            f'<span style="color: {colours.BEAT_COLOURS[name]}">●</span> {name}: {n:,}' for name, n in counts.items()
        )
        self.counts.setText("<br>".join(lines))
        heading, *measures = ppg_summary.describe_variability(result)
        self.variability.setText(f"{heading}\n{', '.join(measures)}")
