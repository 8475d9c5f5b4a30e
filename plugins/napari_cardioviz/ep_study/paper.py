"""The ECG on its paper."""

from typing import Any

import pyqtgraph as pg
from qtpy.QtWidgets import QSizePolicy

from cardioviz.extension import ecg_paper

MAX_FINE_WIDTH_MM = 200  # on wider paper the millimetre lines would merge


class EcgPaper(pg.PlotWidget):
    """Paper keeps its colours in both themes. `caption` holds the scales and the measured intervals."""

    def __init__(self) -> None:
        super().__init__(enableMenu=False, background=ecg_paper.PAPER, minimumHeight=200)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setStyleSheet("padding: 0px")
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setAspectLocked()
        for side in ("left", "bottom"):
            self.hideAxis(side)
        self.caption = ""

    def show_ecg(self, ecg: Any) -> None:
        layout = ecg_paper.arrange_leads(ecg)
        self.clear()
        self.caption = layout.caption
        for step, colour in ((1, ecg_paper.FINE_LINE), (5, ecg_paper.BOLD_LINE))[layout.width > MAX_FINE_WIDTH_MM :]:
            x, y = ecg_paper.list_grid_lines(layout, step).reshape(-1, 2).T
            self.addItem(pg.PlotCurveItem(x, y, connect="pairs", pen=colour))
        for curve in layout.curves:
            self.addItem(pg.PlotCurveItem(curve.x, curve.y, pen=ecg_paper.INK, antialias=True))
            label = pg.TextItem(curve.name, ecg_paper.INK, anchor=(0, 1))
            label.setPos(*curve.label_position)
            self.addItem(label)
        self.setRange(xRange=(0, layout.width), yRange=(-layout.height, 0), padding=0)
