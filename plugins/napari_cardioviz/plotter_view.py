"""A PyVista plotter in a panel."""

from typing import Any

import numpy as np
from napari.utils.theme import get_theme
from pyvistaqt import QtInteractor
from qtpy.QtCore import QEvent, QObject, QPointF, Qt, Signal
from qtpy.QtWidgets import QWidget

from napari_cardioviz.forms import Column

CLICK_TOLERANCE_PX = 4  # a press that moves further rotates the camera


class PlotterView(QWidget):
    """`plotter` exists only while the panel is open, because VTK must release its window before Qt does."""

    clicked = Signal(object)  # a point on the tissue

    def __init__(self, viewer: Any, column_count: int) -> None:
        super().__init__(minimumWidth=340)
        self.setLayout(Column())
        self._viewer, self._column_count, self._press_position = viewer, column_count, QPointF()
        self.plotter: Any = None
        self.scene: Any = None

    @property
    def has_scene(self) -> bool:
        return self.scene is not None

    def open_plotter(self) -> None:
        shape = (1, self._column_count)
        self.plotter = QtInteractor(self, shape=shape, border=False, auto_update=False, multi_samples=0)
        self.plotter.disable_anti_aliasing()
        self.plotter.installEventFilter(self)
        self.layout().addWidget(self.plotter, 1)
        self._viewer.events.theme.connect(self._apply_theme)
        self._apply_theme()

    def close_plotter(self) -> None:
        self._viewer.events.theme.disconnect(self._apply_theme)
        self.plotter.close()
        self.plotter.deleteLater()
        self.plotter = self.scene = None

    def pick_point(self, x: float, y: float) -> np.ndarray | None:
        """Return the point of the tissue at VTK's display position (x, y), if there is one."""
        raise NotImplementedError

    def locate_mouse(self, event: QEvent) -> np.ndarray | None:
        if not self.has_scene:
            return None
        scale, position = self.plotter.devicePixelRatioF(), event.position()
        return self.pick_point(scale * position.x(), scale * (self.plotter.height() - position.y()))

    def _apply_theme(self, event: Any = None) -> None:
        self.plotter.set_background(get_theme(self._viewer.theme).canvas.as_rgb_tuple())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseButtonPress:
            self._press_position = event.position()
        elif event.type() == QEvent.Type.MouseButtonRelease and event.button() == Qt.MouseButton.LeftButton:
            is_click = (event.position() - self._press_position).manhattanLength() <= CLICK_TOLERANCE_PX
            if is_click and (point := self.locate_mouse(event)) is not None:
                self.clicked.emit(point)
        return False
