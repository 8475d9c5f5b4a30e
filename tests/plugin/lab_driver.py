"""Drives either lab's panel with the mouse."""

import numpy as np
from qtpy.QtCore import QPoint, Qt

LEFT, TIMEOUT_MS = Qt.MouseButton.LeftButton, 60_000


class LabDriver:
    def __init__(self, qtbot, viewer, panel):
        self.qtbot, self.viewer, self.panel, self.lab = qtbot, viewer, panel, panel.lab
        self.canvas = viewer.window._qt_viewer.canvas.native

    def click(self, button):
        self.qtbot.mouseClick(button, LEFT)

    def wait_until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    def wait_for_frames(self, count=3):
        end_time = self.lab.now.time + count * self.lab.interval
        self.wait_until(lambda: self.lab.now.time >= end_time)

    def to_canvas(self, pane, position):
        camera, corner = self.viewer.scene.camera, self.panel.session.panes.layout.corners[pane]
        y, x = (np.add(corner, position) - camera.center[-2:]) * camera.zoom
        return self.canvas.rect().center() + QPoint(round(x), round(y))

    def draw(self, brush, pane, *positions, on_move=lambda: None):
        self.click(self.panel.brushes[brush])
        self.qtbot.mousePress(self.canvas, LEFT, pos=self.to_canvas(pane, positions[0]))
        for position in positions[1:]:
            self.qtbot.wait(20)  # napari drops moves that come faster
            self.qtbot.mouseMove(self.canvas, self.to_canvas(pane, position))
            on_move()
        self.qtbot.mouseRelease(self.canvas, LEFT, pos=self.to_canvas(pane, positions[-1]))
        self.wait_until(lambda: not self.panel.session.drawing.has_changes)

    def get_brightness(self, pane, position):
        point, picture = self.to_canvas(pane, position), self.viewer.screenshot(flash=False)
        scale = picture.shape[1] / self.canvas.width()
        return picture[round(scale * point.y()), round(scale * point.x()), :3].mean()
