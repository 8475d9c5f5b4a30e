"""The 3D view of a generated heart beside the solver's run."""

from typing import Any

import numpy as np
from napari.utils.theme import get_theme
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QLabel

from cardioviz.extension import HeartScene, HeartStudy
from napari_cardioviz.forms import Row
from napari_cardioviz.plotter_view import PlotterView


class HeartView(PlotterView):
    """Points are in the mesh's coordinates."""

    def __init__(self, viewer: Any, study: HeartStudy) -> None:
        super().__init__(viewer, column_count=2)
        # Qt labels, because VTK would render its text again for every frame.
        titles = [QLabel(title, alignment=Qt.AlignmentFlag.AlignCenter) for title in ("Generated", "Solver")]
        self.layout().addLayout(Row(*titles))
        self._study = study

    @property
    def has_scene(self) -> bool:
        return bool(self.scene and self.scene.sides)

    def open_plotter(self) -> None:
        super().open_plotter()
        self.scene = HeartScene(self.plotter, self._study)

    def build_scene(self, clip: bool, **options: Any) -> None:
        self.scene.build(**options)
        if clip:
            self.scene.add_clip_plane(get_theme(self._viewer.theme).text.as_rgb_tuple())

    def pick_point(self, x: float, y: float) -> np.ndarray | None:
        return self.scene.pick_point(int(x > self.plotter.devicePixelRatioF() * self.plotter.width() / 2), x, y)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:  # a saved heart is built before the panel has its size
            QTimer.singleShot(0, self, lambda: self.scene and self.scene.refit_camera())
        return super().eventFilter(watched, event)
