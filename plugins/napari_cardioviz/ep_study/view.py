"""The 3D view of a study, and the mouse on it."""

from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt, Signal

from cardioviz.extension import colours
from napari_cardioviz.plotter_view import PlotterView

MIN_STROKE_STEP_MM = 1.5


class StudyView(PlotterView):
    """Points are in mm. While `is_drawing`, a drag that starts on the tissue is a stroke, and any other rotates."""

    hovered = Signal(object)  # a point, or None off the tissue
    stroked = Signal(object)

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, column_count=1)
        self.is_drawing, self._stroke = False, list[np.ndarray]()

    def pick_point(self, x: float, y: float) -> np.ndarray | None:
        return self.scene.pick_point(x, y)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind, types = event.type(), QEvent.Type
        if kind == types.Leave:
            self.hovered.emit(None)
        elif kind == types.MouseMove and not event.buttons() and not self.is_drawing:
            self.hovered.emit(self.locate_mouse(event))
        elif kind == types.MouseButtonRelease and self._stroke:
            stroke, self._stroke = self._stroke, []
            self.scene.mark_points("stroke", [], colours.SCAR)
            self.stroked.emit(np.round(stroke, 2))
            return True
        elif (kind == types.MouseMove and self._stroke) or (
            kind == types.MouseButtonPress and self.is_drawing and event.button() == Qt.MouseButton.LeftButton
        ):
            point = self.locate_mouse(event)
            if point is not None and not (
                self._stroke and np.linalg.norm(point - self._stroke[-1]) < MIN_STROKE_STEP_MM
            ):
                self._stroke.append(point)
                self.scene.mark_points("stroke", self._stroke, colours.SCAR)
                self.plotter.render()
            if self._stroke:
                return True
        return super().eventFilter(watched, event)
