"""A live run on a sheet whose brush strokes can be undone."""

from abc import abstractmethod
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.core.arrays import as_mask
from cardioviz.sessions.stream import Stream

MAX_UNDO_STEPS = 50


@dataclass(frozen=True)
class UndoEntry:
    before: Any  # a frame
    rewinds_time: bool  # undoing a stimulus needs the earlier frame


class UndoableStream[FrameType](Stream[FrameType]):
    """Its frames are dataclasses with a `time` and a `tissue`."""

    capacity: int  # of `history`

    def _allocate_history(self, capacity: int, undo_capacity: int) -> None:
        self.capacity, self.history = capacity, deque(maxlen=capacity)
        self._undo: deque[UndoEntry] = deque(maxlen=min(MAX_UNDO_STEPS, undo_capacity))
        self._redo: deque[UndoEntry] = deque()

    @property
    def last_edit(self) -> UndoEntry | None:
        return self._undo[-1] if self._undo else None

    def undo(self) -> None:
        """Undo the last edit. The waves continue, except that undoing a stimulus rewinds to just before it."""
        if self._undo:
            self._revert_entry(self._undo.pop(), self._redo)

    def redo(self) -> None:
        if self._redo:
            self._revert_entry(self._redo.pop(), self._undo)

    @abstractmethod
    def _revert_entry(self, entry: UndoEntry, target: deque[UndoEntry]) -> None:
        """Restore `entry`, and append its inverse to `target`."""

    def _record_edit(self, entry: UndoEntry, same_stroke: bool) -> None:
        self._redo.clear()
        if not (same_stroke and self._undo):
            self._undo.append(entry)

    def _discard_stimulus_edits(self) -> None:
        """After a restart there is no earlier frame to rewind to."""
        for entries in (self._undo, self._redo):
            retained = [replace(entry.before, time=np.nan) for entry in entries if not entry.rewinds_time]
            entries.clear()
            entries.extend(UndoEntry(frame, False) for frame in retained)

    def _rewind_history(self, frame: Any) -> None:
        frames: deque[Any] = self.history
        while frames and frames[-1].time >= frame.time:
            frames.pop()
        frames.append(frame)

    def _validate_mask(self, name: str, values: ArrayLike | None) -> np.ndarray:
        now: Any = self.now
        mask = np.zeros(now.tissue.shape, bool) if values is None else as_mask(values, name)
        now.tissue.require_shape(mask, name)
        return mask
