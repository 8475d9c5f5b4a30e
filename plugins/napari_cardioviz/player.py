"""Plays a live run: prefetches frames in the background, and shows them on a timer."""

from typing import Any

from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_cardioviz.background import Background

STALL_TIMEOUT_MS = 700
MAX_PREFETCH_NODES = 2_000_000


class Player(QObject):
    """`stream` is a `Lab`, a `CellLab` or a `LiveRun`."""

    stepped = Signal()
    stalled = Signal()  # a frame is overdue, as while torch loads or a kernel compiles
    playing_changed = Signal(bool)

    def __init__(self, stream: Any, background: Background, parent: QObject) -> None:
        super().__init__(parent)
        self.stream, self._background = stream, background
        self.playing = self.suspended = False
        self._due_count = 0  # frames that are due but not yet computed
        self._frame_timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer, timeout=self._on_tick)
        self._stall_timer = QTimer(self, singleShot=True, interval=STALL_TIMEOUT_MS)
        self._stall_timer.timeout.connect(lambda: self._due_count and self.stalled.emit())
        self.stepped.connect(self._stall_timer.stop)

    def set_speed(self, frames_per_second: int) -> None:
        self._frame_timer.setInterval(1000 // frames_per_second)

    def set_playing(self, playing: bool) -> None:
        if playing != self.playing:
            self.playing, self._due_count = playing, 0
            (self._frame_timer.start if playing else self._frame_timer.stop)()
            self.playing_changed.emit(playing)

    def step(self) -> None:
        self.set_playing(False)
        self._due_count += 1
        self._deliver_frames()

    def set_suspended(self, suspended: bool) -> None:
        """While `suspended`, the run does not advance, and another job may use the background thread."""
        self.suspended, self._due_count = suspended, 0

    def invalidate(self) -> None:
        """Restart prefetching after an edit of the run."""
        if not self.suspended:
            self._background.cancel()
            self._deliver_frames()

    def _on_tick(self) -> None:
        self._due_count = 1
        self._deliver_frames()

    def _deliver_frames(self) -> None:
        if self.suspended:
            return
        while self._due_count and self.stream.prefetched:
            self._due_count -= 1
            self.stream.step()
            self.stepped.emit()
        if self._due_count and not self._stall_timer.isActive():
            self._stall_timer.start()
        prefetch_count = min(self.stream.max_prefetch_count, 1 + MAX_PREFETCH_NODES // self.stream.now.tissue.mask.size)
        needs_frames = (self._due_count or self.playing) and len(self.stream.prefetched) < prefetch_count
        if needs_frames and not self._background.busy:
            self._background.run(self.stream.plan_prefetch(), self._on_prefetched)

    def _on_prefetched(self, frames: Any) -> None:
        self.stream.accept_prefetch(frames)
        self._deliver_frames()
