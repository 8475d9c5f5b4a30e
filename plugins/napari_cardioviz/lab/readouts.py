"""The plots of the error and of the probe over time."""

import math
from collections.abc import Sequence
from typing import Any

import pyqtgraph as pg
from qtpy.QtCore import Qt

import cardioviz as cv
from cardioviz.extension import DIVERGENCE_ERROR, colours
from napari_cardioviz.plots import ThemedPlot

PROBE_FRAME_COUNT = 80  # about six beats
MAX_ERROR = 0.65  # unrelated waves score about 0.55


class ErrorPlot(ThemedPlot):
    """The RMSE of the voltage between the two panes. Above the dashed line they no longer show the same waves."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "", "error", toolTip=self.__doc__)
        # A square-root scale resolves both the small errors of a match and the large ones after divergence.
        self.getAxis("left").setTicks([[(error**0.5, f"{error:g}") for error in (0, 0.02, DIVERGENCE_ERROR, 0.5)]])
        self.setYRange(0, MAX_ERROR**0.5, padding=0.06)
        dashed_pen = pg.mkPen(colours.STATUS_COLOURS["parted"], style=Qt.PenStyle.DashLine)
        self.addLine(y=DIVERGENCE_ERROR**0.5, pen=dashed_pen)
        self.curve = self.add_curve(colours.STATUS_COLOURS["carried"])
        self._cursor = self.addLine(x=0, pen=colours.SCAR)

    def show_history(self, history: Sequence[cv.Frame], shown: cv.Frame, duration: float) -> None:
        self.curve.setData([frame.time for frame in history], [frame.error**0.5 for frame in history])
        self.setXRange(history[0].time, max(history[0].time + duration, history[-1].time), padding=0.01)
        self._cursor.setValue(shown.time)


class ProbePlot(ThemedPlot):
    """The voltage (orange) and recovery (blue) at the probe. The solver's lines are solid, and the model's dotted."""

    def __init__(self, viewer: Any, fields: Sequence[str]) -> None:
        super().__init__(viewer, "", ", ".join(fields), toolTip=self.__doc__)
        self.setYRange(0, max(colours.FIELD_PEAKS[field] for field in fields))
        self.getAxis("left").setTicks([[(value, str(value)) for value in range(3)]])
        self.curves = {}
        for field, status in zip(fields, ("parted", "carried"), strict=False):
            colour = pg.mkColor(colours.STATUS_COLOURS[status])
            self.curves["solver", field] = self.add_curve(colour)
            self.curves["network", field] = self.add_curve(pg.mkPen(colour.lighter(150), style=Qt.PenStyle.DotLine))

    def show_history(self, history: Sequence[cv.Frame], shown: cv.Frame, pixel: tuple[int, int]) -> None:
        frames = [frame for frame in history if frame.time <= shown.time][-PROBE_FRAME_COUNT:]
        for (side, field), curve in self.curves.items():
            states = (getattr(frame, side) for frame in frames)
            values = [state[field][pixel] if state else math.nan for state in states]
            curve.setData([frame.time for frame in frames], values)
