"""The entropy histogram of a screening, and its scores against labels."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QWidget

import cardioviz as cv
from cardioviz.extension import colours, count_entropies, score_against_labels
from napari_cardioviz.forms import Column, Row
from napari_cardioviz.plots import ThemedPlot

BIN_EDGES = np.linspace(0, 1, 51)
MAX_POINTS = 3000


class EntropyHistogram(ThemedPlot):
    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "Entropy (bits)", "Windows")
        rejected, accepted = colours.VERDICT_COLOURS["uncertain"], colours.VERDICT_COLOURS["not AF"]
        bins = {"x0": BIN_EDGES[:-1], "x1": BIN_EDGES[1:], "height": 0, "pen": pg.mkPen(None)}
        self.bars = [pg.BarGraphItem(brush=colour, **bins) for colour in (rejected, accepted)]
        self.threshold_line = pg.InfiniteLine(pen=pg.mkPen(rejected, width=2))
        for item in (*self.bars, self.threshold_line):
            self.addItem(item)
        self.setXRange(0, 1, padding=0.01)

    def show_screening(self, result: cv.ppg.Screening) -> None:
        """The counts are on a log scale, since nearly all windows are in the first bin."""
        counts = count_entropies(result, BIN_EDGES)
        for bars, count in zip(self.bars, counts, strict=True):
            bars.setOpts(height=np.log10(1 + count))
        self.getAxis("left").setTicks([[(np.log10(1 + 10**power), f"{10**power:,}") for power in range(6)]])
        self.setYRange(0, np.log10(2 + counts[0].max()), padding=0.03)
        self.threshold_line.setValue(result.threshold)


class ScoreCharts(QWidget):
    """ROC, reliability for each class, risk against coverage, and entropy before and after denoising."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.roc = ThemedPlot(viewer, "False alarms", "Sensitivity")
        self.reliability = ThemedPlot(viewer, "Entropy", "Share wrong")
        self.risk = ThemedPlot(viewer, "Share retained", "Share wrong")
        self.scatter = ThemedPlot(viewer, "Entropy, raw", "Entropy, denoised")
        self.plots = self.roc, self.reliability, self.risk, self.scatter
        self.setLayout(Column(Row(*self.plots)))

    def show_screening(self, result: cv.ppg.Screening) -> None:
        for plot in self.plots:
            plot.clear()
            plot.setRange(xRange=(0, 1), yRange=(0, 1), padding=0.04)
        if not (scores := score_against_labels(result)):
            return
        for index, (name, roc) in enumerate(scores.roc.items()):
            colour = colours.WAVEFORM_COLOURS.get(name, colours.VERDICT_COLOURS["not AF"])
            if roc:
                self.roc.plot(*roc[0], pen=colour)
            text = f"{name} {roc[1]:.3f}" if roc else f"{name} needs both rhythms"
            self.roc.add_text(text, colour, 1, 0.32 - 0.16 * index, (1, 1))
        for plot, slope in ((self.reliability, 0.5), (self.scatter, 1)):
            plot.plot([0, 1], [0, slope], pen=pg.mkPen("#888", dash=[3, 3]))
        for name, (curve, uce) in scores.reliability.items():
            colour = colours.VERDICT_COLOURS[name]
            self.reliability.plot(*curve, pen=colour, symbolBrush=colour, symbolSize=5)
            self.reliability.add_text(f"{name}: UCE {uce:.3f}", colour, 0, 1 if name == "AF" else 0.84, (0, 0))
        colour = colours.WAVEFORM_COLOURS["denoised"]
        self.risk.plot(*scores.risk_by_coverage, pen=colour)
        self.risk.setYRange(0, max(0.02, scores.risk_by_coverage[1].max()), padding=0.04)
        points = (values[:: 1 + len(values) // MAX_POINTS] for values in scores.entropies)
        self.scatter.addItem(pg.ScatterPlotItem(*points, size=4, pen=None, brush=colour))
