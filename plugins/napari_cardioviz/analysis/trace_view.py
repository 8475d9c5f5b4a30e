"""The trace under the cursor, with its beats and fiducial points, and the choice of a beat."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyqtgraph as pg
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QSizePolicy, QSpinBox, QWidget

import cardioviz as cv
from cardioviz.extension import Trace, colours
from napari_cardioviz.analysis.inputs import MovieView
from napari_cardioviz.forms import SPIN_BOX_MAX, Button, Column, Row
from napari_cardioviz.layers import wait_for_release
from napari_cardioviz.plots import ThemedPlot

AVERAGE = -1  # the value of the beat control
MAX_BEAT_LABEL_COUNT = 14
MAX_CLICK_DISTANCE = 4  # in screen pixels; a longer move is a drag
NORMALISED_RANGE = -0.2, 1.25
SYMBOLS = {"activation": "t1", "peak": "o", "repolarisation": "t"}
HINT = "Preprocess or measure, then point at the movie."
PLOT_HELP = (
    "Green marks activation, red the peak, and blue repolarisation at the APD's level. Click a beat to map it, and "
    "scroll to zoom. A click on the movie pins the pixel, and another releases it."
)


class TraceView(QWidget):
    """`view` and `pixel` identify the `trace` that is shown."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self._is_pinned = viewer, False
        self.views: list[MovieView] = []
        self.view: MovieView | None = None
        self.pixel: tuple[int, ...] = ()
        self.trace: Trace | None = None
        self.recovery = 90
        self._reference: cv.MovieInspector | None = None
        self._region_curves: list[pg.PlotDataItem] = []

        self.raw = QCheckBox("Raw", toolTip="Show the movie's own values. It needs a movie in memory.")
        self.beat = QSpinBox(minimum=AVERAGE, maximum=SPIN_BOX_MAX, value=AVERAGE, keyboardTracking=False)
        self.beat.setPrefix("Beat ")
        self.beat.setSpecialValueText("All beats")
        self.beat.setToolTip("The beat to map. You can also click it in the trace, or its row under Beats.")
        self.beat.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.average = Button("Average", "Map the average of the beats again.", self.select_beat, None, enabled=False)
        self.label = QLabel(HINT, textFormat=Qt.TextFormat.PlainText, styleSheet="font-size: 11px")
        self.label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.plot = plot = ThemedPlot(viewer, "", "", minimumHeight=100, toolTip=PLOT_HELP)
        plot.setMouseEnabled(True, False)
        plot.getAxis("left").setWidth(38)
        plot.getAxis("bottom").showLabel(False)
        plot.getAxis("left").showLabel(False)
        self._highlight = pg.LinearRegionItem(movable=False, brush=f"{colours.SCAR}50", pen=pg.mkPen(None))
        self._time_line = pg.InfiniteLine(pen=colours.SCAR)
        for item in (self._highlight, self._time_line):
            plot.addItem(item, ignoreBounds=True)
        self._reference_curve = self._add_curve(colours.CELL_COLOURS["control"])
        self.curve = self._add_curve(colours.CELL_COLOURS["treated"])
        self.markers = {
            name: pg.ScatterPlotItem(symbol=SYMBOLS[name], brush=colour, pen=None, size=8)
            for name, colour in colours.FIDUCIAL_COLOURS.items()
        }
        for item in self.markers.values():
            plot.addItem(item)
        self._beat_labels: list[pg.TextItem] = []
        row = Row(self.raw, self.beat, self.average)
        row.setStretchFactor(self.raw, 0)
        self.setLayout(Column(row, self.label, plot))
        self.layout().setStretchFactor(plot, 1)

        plot.scene().sigMouseClicked.connect(self._on_plot_clicked)
        plot.getViewBox().sigYRangeChanged.connect(self._position_beat_labels)
        self.raw.toggled.connect(self._show_trace)
        self.beat.valueChanged.connect(self._show_beat)
        self.set_views([])

    def _add_curve(self, colour: Any) -> pg.PlotDataItem:
        curve = self.plot.plot(pen=pg.mkPen(colour), connect="finite")
        curve.setDownsampling(auto=True, method="peak")
        return curve

    @property
    def is_raw(self) -> bool:
        return self.raw.isEnabled() and self.raw.isChecked()

    @property
    def selected_beat(self) -> int | None:
        return None if self.beat.value() == AVERAGE else self.beat.value()

    def select_beat(self, beat: int | None) -> None:
        self.beat.setValue(AVERAGE if beat is None else beat)

    def set_views(self, views: list[MovieView], reference: cv.MovieInspector | None = None) -> None:
        """Show `views`, whose beats are detected already. The same pixel of `reference` is drawn behind the trace."""
        previous, index = self.view, self.views.index(self.view) if self.view else 0
        self.views, self._reference, self.view = views, reference, None
        self.raw.setEnabled(all(isinstance(view.inspector.raw, np.ndarray) for view in views))
        with QSignalBlocker(self.beat):
            self.beat.setMaximum(min((len(view.inspector.beats) - 1 for view in views), default=SPIN_BOX_MAX))
        if not views:
            self.trace, self._is_pinned = None, False
            self.label.setText(HINT)
        elif previous and (view := views[min(index, len(views) - 1)]).inspector is previous.inspector:
            self.view = view
            self._show_trace()
        else:
            view = views[min(index, len(views) - 1)]
            position = previous.matrix[1:-1, 1:] @ [*self.pixel, 1] if previous else ()
            pixel = view.find_pixel(position) or _find_central_pixel(view.inspector.signal_mask)
            self._show_pixel(view, pixel)
        self._show_beat()
        self._show_items()

    def reset_beat(self) -> None:
        with QSignalBlocker(self.beat):
            self.beat.setValue(AVERAGE)
        self.beat.setMaximum(SPIN_BOX_MAX)
        self._show_beat()

    def show_region_traces(self, curves: list[tuple[pd.DataFrame, Any]]) -> None:
        """Show (time, values) tables in their colours instead of the pixel's trace, which returns if there are none."""
        for curve in self._region_curves:
            self.plot.removeItem(curve)
        self._region_curves = [self._add_curve(colour) for _, colour in curves]
        for curve, (table, _) in zip(self._region_curves, curves, strict=True):
            curve.setData(*table.to_numpy(float).T)
        self._show_trace()
        self._show_items()

    def _show_items(self) -> None:
        for item in (self.curve, *self.markers.values()):
            item.setVisible(bool(self.view and not self._region_curves))
        self._reference_curve.setVisible(bool(self.curve.isVisible() and self._reference and not self.is_raw))
        for item in (self._time_line, *self._beat_labels):
            item.setVisible(bool(self.view))

    # The canvas

    def on_mouse_moved(self, viewer: Any, event: Any) -> None:
        if not self._is_pinned and not self._region_curves and viewer.dims.ndisplay == 2:
            self._show_position(event.position)

    def on_mouse_pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        start, layer = np.array(event.pos), viewer.layers.selection.active
        yield from wait_for_release(event)
        is_click = abs(event.pos - start).max() <= MAX_CLICK_DISTANCE and viewer.dims.ndisplay == 2
        if is_click and (layer is None or layer.mode == "pan_zoom"):
            self._is_pinned = self._show_position(event.position) and not self._is_pinned
            self._show_trace()

    def _show_position(self, position: Any) -> bool:
        for view in self.views:
            if pixel := view.find_pixel(position):
                if (view, pixel) != (self.view, self.pixel):
                    self._show_pixel(view, pixel)
                return True
        return False

    def show_time(self, event: Any = None) -> None:
        if (view := self.view) and len(point := self._viewer.dims.point) >= (ndim := len(view.matrix) - 1):
            frame = (point[-ndim] - view.matrix[0, -1]) / view.matrix[0, 0]
            self._time_line.setValue(float(view.inspector.waves.interpolate_time(np.array(frame))))

    # The plot

    def _show_pixel(self, view: MovieView, pixel: tuple[int, ...]) -> None:
        is_new, self.view, self.pixel = view is not self.view, view, pixel
        if is_new:
            time, beat_times = view.inspector.waves.time, view.inspector.beats.iloc[:, 1]
            self.plot.setLimits(xMin=time[0], xMax=time[-1])
            self.plot.setXRange(time[0], time[-1], padding=0)
            for item in self._beat_labels:
                self.plot.removeItem(item)
            labelled = beat_times.iloc[:: 1 + len(beat_times) // MAX_BEAT_LABEL_COUNT].dropna()
            self._beat_labels = [
                self.plot.add_text(str(beat), colours.SCAR, x, 0, (0.5, 0.2)) for beat, x in labelled.items()
            ]
            self._position_beat_labels()
            self.show_time()
        self._show_trace()

    def _position_beat_labels(self) -> None:
        for item in self._beat_labels:
            item.setY(self.plot.viewRange()[1][1])

    def _show_trace(self) -> None:
        if not (view := self.view):
            return
        self.trace = trace = view.inspector.compute_trace(self.pixel, self.is_raw, self.recovery)
        self.curve.setData(trace.time, trace.values)
        for name, times in trace.fiducial_times.items():
            times = times[np.isfinite(times)]
            self.markers[name].setData(times, np.nan_to_num(np.interp(times, trace.time, trace.values)))
        if self._reference:
            waves = self._reference.waves
            self._reference_curve.setData(waves.time, waves.voltage[:, *self.pixel])
        if self.is_raw:
            self.plot.enableAutoRange(y=True)
        else:
            self.plot.setYRange(*NORMALISED_RANGE, padding=0)
        self.label.setText(self._describe_trace(view))
        self._show_beat()
        self._show_items()

    def _describe_trace(self, view: MovieView) -> str:
        time = f"time in {view.inspector.waves.time_unit}"
        if self._region_curves:
            return f"Mean of each region; {time}"
        side = ("Left ", "Right ")[self.views.index(view)] if len(self.views) > 1 else "Pixel "
        text = f"{side}{self.pixel}{', pinned' * self._is_pinned}"
        if not view.inspector.signal_mask[self.pixel]:
            text += ": masked"
        elif isinstance(view.output, cv.analysis.Map) and np.isfinite(value := view.output[self.pixel]):
            text += f": {value:.4g} {view.output.unit}"
        return f"{text}; {time}"

    def _show_beat(self) -> None:
        beat = self.selected_beat
        self.average.setEnabled(beat is not None)
        edges = self.trace.beat_edges[beat : beat + 2] if self.trace and beat is not None else ()
        self._highlight.setVisible(len(edges) == 2)
        if len(edges) == 2:
            self._highlight.setRegion(edges)

    def _on_plot_clicked(self, event: Any) -> None:
        if self.trace and event.button() == Qt.MouseButton.LeftButton:
            beat = self.trace.find_beat(self.plot.getViewBox().mapSceneToView(event.scenePos()).x())
            self.select_beat(None if beat == self.selected_beat else beat)


def _find_central_pixel(mask: np.ndarray) -> tuple[int, ...]:
    indices = np.argwhere(mask | ~mask.any())
    return tuple(indices[((indices - indices.mean(0)) ** 2).sum(1).argmin()].tolist())
