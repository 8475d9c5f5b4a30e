"""The pad that selects k and ε0."""

import inspect
import math
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QGraphicsRectItem

import cardioviz as cv
from cardioviz.extension import REGIME_LEGEND, colours, render_regime_image
from napari_cardioviz.plots import ThemedPlot

K_RANGE, LOG_EPS0_RANGE = (6.0, 10.0), (-4.6, -1.0)
PRESET_COLOUR, TRAINED_COLOUR, MIN_EPS0 = "#b4bec9", colours.STATUS_COLOURS["matching"], 1e-9


class ParameterPad(ThemedPlot):
    """Click or drag to pick k and ε0, at the network's a and μ1. The green box is what it was trained on.

    The background is a sweep's regime map: the outcome of random rotors at those parameters.
    """

    picked = Signal(float, float)

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "k", "ε0", toolTip=inspect.getdoc(type(self)))
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._k_range, self._log_eps0_range, self._point = K_RANGE, LOG_EPS0_RANGE, (8.0, 0.01)
        self.regimes = pg.ImageItem(axisOrder="row-major", opacity=0.35)
        self.addItem(self.regimes)
        self.show_sweep(None)
        self._legend = [
            self.add_text(f"■ {label}", colour, 0, 0, (anchor_x, 0.1))
            for (label, colour), anchor_x in zip(REGIME_LEGEND.items(), (0, 0.5, 1), strict=True)
        ]
        self.trained = QGraphicsRectItem()
        self.trained.setPen(pg.mkPen(TRAINED_COLOUR, width=2))
        self.addItem(self.trained)
        self._caption = self.add_text("trained range", TRAINED_COLOUR, 0, 0, (1, 1))
        for name in ("single", "chaotic"):
            model = cv.AlievPanfilov.preset(name)
            k, log_eps0 = float(model.k), math.log10(model.eps0)
            self.addItem(pg.ScatterPlotItem([k], [log_eps0], size=4, pen=None, brush=PRESET_COLOUR))
            self.add_text(name, PRESET_COLOUR, k, log_eps0, (0.5, 1.1))
        self._marker = pg.ScatterPlotItem(size=11, pen=pg.mkPen("black"), brush="white")
        self.addItem(self._marker)

    def show_trained_range(self, k_range: tuple[float, float], eps0_range: tuple[float, float]) -> None:
        """The axes grow to include a range that is wider than the default."""
        (left, right), (low, high) = k_range, np.log10(np.maximum(eps0_range, MIN_EPS0))
        self._k_range = min(K_RANGE[0], left - 0.5), max(K_RANGE[1], right + 0.5)
        self._log_eps0_range = min(LOG_EPS0_RANGE[0], low - 0.4), max(LOG_EPS0_RANGE[1], high + 0.6)
        self.setRange(xRange=self._k_range, yRange=self._log_eps0_range, padding=0)
        ranges = self._log_eps0_range, self._k_range
        powers, k_ticks = (range(math.floor(start) + 1, math.ceil(end)) for start, end in ranges)
        self.getAxis("left").setTicks([[(power, f"{10.0**power:g}") for power in powers]])
        self.getAxis("bottom").setTicks([[(k, str(k)) for k in k_ticks]])
        self.trained.setRect(QRectF(left, low, right - left, high - low))
        self._caption.setPos(right, low)
        for item, k in zip(self._legend, np.linspace(*self._k_range, 3), strict=True):
            item.setPos(k, self._log_eps0_range[1])
        self.show_point(*self._point)

    def show_sweep(self, path: Path | None) -> None:
        self.regimes.setImage(render_regime_image(path, K_RANGE, LOG_EPS0_RANGE), levels=None, autoLevels=False)
        self.regimes.setRect(K_RANGE[0], LOG_EPS0_RANGE[0], np.ptp(K_RANGE), np.ptp(LOG_EPS0_RANGE))

    def show_point(self, k: float, eps0: float) -> None:
        self._point = k, eps0
        log_eps0 = math.log10(max(eps0, MIN_EPS0))
        self._marker.setData([np.clip(k, *self._k_range)], [np.clip(log_eps0, *self._log_eps0_range)])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            point = self.getViewBox().mapSceneToView(self.mapToScene(event.position().toPoint()))
            k, eps0 = np.clip(point.x(), *self._k_range), 10 ** np.clip(point.y(), *self._log_eps0_range)
            self.picked.emit(round(float(k), 2), float(f"{eps0:.1e}"))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()  # pyqtgraph received no press, so it must not receive the release
