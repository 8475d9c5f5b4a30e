"""Plots over time: the verdicts of the whole recording, and the waveforms of one interval."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QMouseEvent, QWheelEvent

import cardioviz as cv
from cardioviz.extension import WINDOW_RATE, WINDOW_SECONDS, colours, ppg_summary
from napari_cardioviz.plots import ThemedPlot

LANE_NAMES = list(colours.LANE_COLOURS)
AXIS_WIDTH = 74
RAW_OFFSET, MIN_LABEL_SECONDS = 1.15, 8


def get_window_at(result: cv.ppg.Screening, seconds: float) -> int:
    return min(int(seconds // WINDOW_SECONDS), len(result.p_af) - 1)


class ElapsedAxis(pg.AxisItem):
    STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800)

    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[int, int]]:
        return [(next((step for step in self.STEPS if step * size > 90 * (high - low)), self.STEPS[-1]), 0)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [ppg_summary.format_elapsed(value) for value in values]


class TimePlot(ThemedPlot):
    """A click or a drag selects a time, and the wheel scrolls."""

    time_selected, scrolled = Signal(float), Signal(float)

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "", "", axisItems={"bottom": ElapsedAxis("bottom")})
        self.getAxis("left").setWidth(AXIS_WIDTH)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.time_selected.emit(self.getViewBox().mapSceneToView(self.mapToScene(event.position().toPoint())).x())

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.scrolled.emit(-(event.angleDelta().y() + event.angleDelta().x()) / 120)


class Timeline(TimePlot):
    """A lane for each rhythm and each cause of rejection, and the heart rate above them."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self.setToolTip("The whole recording. Click or drag to see the waveforms there.")
        self.lanes, self.cursor = pg.ImageItem(axisOrder="row-major"), pg.InfiniteLine(pen=pg.mkPen("#888", width=2))
        self.heart_rate = pg.PlotCurveItem(pen=colours.WAVEFORM_COLOURS["denoised"], connect="finite")
        self.isolated_rates = pg.ScatterPlotItem(size=4, pen=None, brush=colours.WAVEFORM_COLOURS["denoised"])
        self._ticks = [(-0.5 - lane, name) for lane, name in enumerate(LANE_NAMES)]
        self.getAxis("left").setTicks([self._ticks])
        for item in (self.lanes, self.heart_rate, self.isolated_rates, self.cursor):
            self.addItem(item)
        self.setYRange(-len(LANE_NAMES), 4, padding=0)

    def show_screening(self, result: cv.ppg.Screening) -> None:
        (image, duration), (times, heart_rate) = ppg_summary.render_lanes(result), ppg_summary.bin_heart_rate(result)
        self.lanes.setImage(image[::-1], levels=(0, 255), rect=(0, -len(LANE_NAMES), duration, len(LANE_NAMES)))
        low, high = 10 * (np.nanmin(heart_rate, initial=60) // 10), 10 * (np.nanmax(heart_rate, initial=90) // 10 + 1)
        heights = 0.6 + 3 * (heart_rate - low) / (high - low)
        self.heart_rate.setData(times, heights)
        is_known = np.pad(np.isfinite(heights), 1)
        is_isolated = is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]  # a curve draws no single point
        self.isolated_rates.setData(times[is_isolated], heights[is_isolated])
        self.getAxis("left").setTicks([[*self._ticks, (0.6, f"{low:.0f} /min"), (3.6, f"{high:.0f} /min")]])
        self.setXRange(0, duration, padding=0)


class Waveforms(TimePlot):
    """25 s of waveforms, with a mark on each pulse and the verdict of each overlapping window."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self.setToolTip("Each window is filtered and scaled on its own. Scroll with the wheel.")
        pens = colours.WAVEFORM_COLOURS.items()
        self.curves = {name: pg.PlotCurveItem(pen=pg.mkPen(colour), connect="finite") for name, colour in pens}
        self.labels, self.boundary = [pg.TextItem(anchor=(0, 0)) for _ in range(2)], pg.InfiniteLine(pen="#888")
        brushes = colours.BEAT_COLOURS.items()
        self.beat_marks = {name: pg.ScatterPlotItem(size=6, pen=None, brush=colour) for name, colour in brushes}
        for item in (*self.curves.values(), *self.beat_marks.values(), *self.labels, self.boundary):
            self.addItem(item)
        self.getAxis("left").setTicks([[(0.5, "denoised"), (1.65, "raw")]])
        self.setYRange(-0.05, 2.6, padding=0)
        self._cache: tuple[Any, int, dict[str, np.ndarray]] = None, 0, {}

    def show_at(self, result: cv.ppg.Screening, start: float) -> None:
        first = get_window_at(result, start)
        if self._cache[0] is not result.p_af or self._cache[1] != first:
            self._cache = result.p_af, first, result.waveforms(first, first + 2)
        waveforms = {name: rows.ravel() + RAW_OFFSET * (name == "raw") for name, rows in self._cache[2].items()}
        times = first * WINDOW_SECONDS + (np.arange(len(waveforms["raw"])) + 0.5) / WINDOW_RATE
        for name, curve in self.curves.items():
            curve.setData(*((times, waveforms[name]) if name in waveforms else ([], [])))
        for name, points in ppg_summary.locate_beat_marks(result, times, waveforms["raw"]).items():
            self.beat_marks[name].setData(*points.T)
        for window, label in enumerate(self.labels, first):
            label.setPos(left := max(start, window * WINDOW_SECONDS), 2.6)
            if (
                window < len(result.p_af)
                and window * WINDOW_SECONDS + result.durations[window] - left > MIN_LABEL_SECONDS
            ):
                label.setText(
                    result.describe_window(window), colours.LANE_COLOURS[ppg_summary.get_lanes(result, window).item()]
                )
            else:
                label.setText("")
        self.boundary.setValue(first * WINDOW_SECONDS + result.durations[first])
        self.setXRange(start, start + WINDOW_SECONDS, padding=0)
