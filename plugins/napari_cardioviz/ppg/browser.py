"""Navigation through a screened recording."""

from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QScrollBar, QWidget

import cardioviz as cv
from cardioviz.extension import WINDOW_SECONDS
from napari_cardioviz.capture import VideoFrames
from napari_cardioviz.errors import reported
from napari_cardioviz.forms import Column, Row
from napari_cardioviz.ppg.traces import Timeline, Waveforms, get_window_at

STEPS_PER_SECOND, WHEEL_SECONDS = 10, 2.5
VIDEO_SECONDS, VIDEO_STEP = 60, 0.25  # of the recording


class Browser(QWidget):
    moved = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._result: cv.ppg.Screening | None = None
        self.timeline, self.waveforms = Timeline(viewer), Waveforms(viewer)
        self.scroll_bar = QScrollBar(Qt.Orientation.Horizontal, singleStep=STEPS_PER_SECOND, maximum=0)
        self.scroll_bar.setPageStep(WINDOW_SECONDS * STEPS_PER_SECOND)
        self.scroll_bar.valueChanged.connect(self._show_waveforms)
        self.timeline.time_selected.connect(lambda time: self.seek(time // WINDOW_SECONDS * WINDOW_SECONDS))
        for plot in (self.timeline, self.waveforms):
            plot.scrolled.connect(lambda notches: self.seek(self.start + WHEEL_SECONDS * notches))
        self.navigation = Row()
        self.navigation.addWidget(self.scroll_bar, 2)
        self.setLayout(Column(self.timeline, self.waveforms, self.navigation))
        self.layout().setStretch(0, 4)
        self.layout().setStretch(1, 4)

    @property
    def start(self) -> float:
        return self.scroll_bar.value() / STEPS_PER_SECOND

    @property
    def window_index(self) -> int:
        """The window in the middle of the view."""
        return get_window_at(self._result, self.start + WINDOW_SECONDS / 2) if self._result else 0

    def seek(self, seconds: float) -> None:
        self.scroll_bar.setValue(round(seconds * STEPS_PER_SECOND))

    def scenes(self) -> VideoFrames:
        """Return the next minute as video frames."""
        duration = min(VIDEO_SECONDS, self.scroll_bar.maximum() / STEPS_PER_SECOND - self.start)
        return [self.start + VIDEO_STEP * step for step in range(int(duration / VIDEO_STEP) + 1)], self.seek

    def show_screening(self, result: cv.ppg.Screening) -> None:
        self._result = result
        last_start = (len(result.p_af) - 1) * WINDOW_SECONDS + max(0, result.durations[-1] - WINDOW_SECONDS)
        self.scroll_bar.setMaximum(round(last_start * STEPS_PER_SECOND))
        self.timeline.show_screening(result)
        self._show_waveforms()

    def _show_waveforms(self) -> None:
        if self._result:
            self.timeline.cursor.setValue(self.start + WINDOW_SECONDS / 2)
            with reported():  # a saved screening's weight file may no longer exist
                self.waveforms.show_at(self._result, self.start)
            self.moved.emit()
