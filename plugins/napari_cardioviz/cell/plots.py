"""Plots of a treated cell over its control."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyqtgraph as pg

from cardioviz.extension import Chart, colours
from napari_cardioviz.plots import ThemedPlot

HISTOGRAM_BIN_COUNT = 20
PROBE_WINDOW_MS, VOLTAGE_RANGE_MV = 750, (-95, 45)


class ChartPlot(ThemedPlot):
    """Draws a `Chart` of a table, in one colour for each value of its column `cell`."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "", "")
        self._chart: Chart | None = None
        self.getAxis("left").setWidth(52)
        for side in ("left", "bottom"):
            self.hideAxis(side)  # until `setLabel` shows it

    def show_chart(self, table: pd.DataFrame, chart: Chart) -> None:
        """A plot without finite values is hidden, such as that of calcium in a model that has none."""
        self.clear()
        columns = [chart.x, *chart.y]
        values = np.column_stack(
            [table[name].to_numpy(float) if name in table else np.full(len(table), np.nan) for name in columns]
        )
        is_finite = np.isfinite(values).all(1)
        self.setVisible(bool(is_finite.any()))
        if chart != self._chart:
            self._chart = chart
            self.setLabel("bottom", chart.x_label)
            self.setLabel("left", chart.y_label)
        for side, colour in colours.CELL_COLOURS.items():
            x, *ys = values[is_finite & (table["cell"] == side).to_numpy()].T
            if not len(x):
                continue
            if chart.style == "histogram":
                counts, edges = np.histogram(x, np.histogram_bin_edges(values[is_finite, 0], HISTOGRAM_BIN_COUNT))
                self.plot(edges, counts, stepMode="center", pen=colour, fillLevel=0, brush=f"{colour}5a")
            for y in ys:  # `plot` would take 5 ms for each
                if chart.style == "scatter":
                    self.addItem(pg.ScatterPlotItem(x, y, size=5, brush=colour, pen=None))
                else:
                    self.addItem(pg.PlotCurveItem(x, y, pen=pg.mkPen(colour, width=2)))
        self.getViewBox().prepareForPaint()  # or the plot is painted twice


class VoltageProbePlot(ThemedPlot):
    """The voltage at the probe: orange for the treated cell, and grey for the control."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "Time (ms)", "mV", toolTip=self.__doc__)
        self.setYRange(*VOLTAGE_RANGE_MV, padding=0)
        self.getAxis("left").setTicks([[(value, str(value)) for value in (-80, -40, 0, 40)]])
        self.curves = {side: self.add_curve(colour) for side, colour in colours.CELL_COLOURS.items()}

    def show_history(self, history: Sequence[Any], shown: Any, pixel: tuple[int, int] | None) -> None:
        frames = [frame for frame in history if frame.time <= shown.time and pixel and frame.tissue.mask[pixel]]
        for side, curve in self.curves.items():
            fields = (frame.get_field("voltage", side == "control") for frame in frames)
            curve.setData([frame.time for frame in frames], [np.nan if own is None else own[pixel] for own in fields])
        self.setXRange(history[0].time, max(history[0].time + PROBE_WINDOW_MS, history[-1].time), padding=0.01)


class WindowPlot(ThemedPlot):
    """The outcome of S2 at each coupling interval."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "Coupling interval (ms)", "", toolTip=self.__doc__)
        self.getAxis("left").setTicks([list(enumerate(colours.OUTCOME_COLOURS))])
        self.getAxis("left").setWidth(115)
        self.setYRange(-0.5, len(colours.OUTCOME_COLOURS) - 0.5, padding=0)
        self.show_scan(None)

    def show_scan(self, table: pd.DataFrame | None) -> None:
        self.clear()
        title = "Click Scan to find the vulnerable window" if table is None else table["cell"].iloc[0]
        self.setTitle(html.escape(title), size="10px", color=colours.SCAR)
        if table is None:
            return
        for row, (outcome, colour) in enumerate(colours.OUTCOME_COLOURS.items()):
            couplings = table["coupling_ms"][table["outcome"] == outcome].to_numpy(float)
            self.plot(couplings, np.full(len(couplings), row), pen=None, symbol="o", symbolSize=7, symbolBrush=colour)
