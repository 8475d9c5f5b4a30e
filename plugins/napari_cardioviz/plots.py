"""pyqtgraph plots in napari's theme."""

from typing import Any

import pyqtgraph as pg
from napari.utils.theme import get_theme
from qtpy.QtGui import QFont, QHideEvent, QShowEvent
from qtpy.QtWidgets import QSizePolicy


class ThemedPlot(pg.PlotWidget):
    """A plot with fixed axes that takes its colours from the viewer's theme."""

    def __init__(self, viewer: Any, bottom: str, left: str, **options: Any) -> None:
        super().__init__(enableMenu=False, **options)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)  # pyqtgraph asks for 600 × 480
        self.setStyleSheet("padding: 0px")  # napari's padding would cut the axes off
        self.small_font = QFont()
        self.small_font.setPixelSize(10)
        for side, label in (("bottom", bottom), ("left", left)):
            self.getAxis(side).setLabel(label, **{"font-size": "10px"})
            self.getAxis(side).setTickFont(self.small_font)
            self.getAxis(side).enableAutoSIPrefix(False)
        self._viewer = viewer

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._viewer.events.theme.connect(self._apply_theme)
        self._apply_theme()

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        self._viewer.events.theme.disconnect(self._apply_theme)

    def _apply_theme(self, event: Any = None) -> None:
        theme = get_theme(self._viewer.theme)
        self.setBackground(theme.background.as_hex())
        for side in ("bottom", "left"):
            self.getAxis(side).setPen(theme.secondary.as_hex())
            self.getAxis(side).setTextPen(theme.text.as_hex())

    def add_curve(self, pen: Any) -> pg.PlotCurveItem:
        """Add a curve that has gaps at NaN."""
        curve = pg.PlotCurveItem(pen=pen, connect="finite")
        self.addItem(curve)
        return curve

    def add_text(self, text: str, colour: str, x: float, y: float, anchor: tuple[float, float]) -> pg.TextItem:
        item = pg.TextItem(text, colour, anchor=anchor)
        item.setFont(self.small_font)
        item.setPos(x, y)
        self.addItem(item, ignoreBounds=True)
        return item
