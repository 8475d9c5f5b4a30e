"""Captures a view as a picture or a video."""

import contextlib
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage
from qtpy.QtWidgets import QWidget

import cardioviz as cv
from cardioviz.extension import Reporter, write_pictures

VideoFrames = tuple[Sequence[Any], Callable[[Any], None]]  # a key for each frame, and the function that shows one


def grab_widget(widget: QWidget) -> np.ndarray:
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBA8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)


def grab_offscreen(widget: QWidget) -> np.ndarray:
    """Return a picture of a new `widget`, which is then deleted."""
    widget.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    widget.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    widget.show()
    widget.grab()  # pyqtgraph sizes its axes while it paints
    picture = grab_widget(widget)
    widget.close()
    return picture


def write_frames(frames: Iterable[np.ndarray], path: Path, overwrite: bool) -> None:
    """Write RGB(A) `frames` at the size of the first, since the window may be resized. MP4 needs even sides."""

    def resize_frames() -> Iterator[np.ndarray]:
        size = None
        for frame in frames:
            if path.suffix.lower() == ".mp4":
                frame = np.pad(frame, [(0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
            image = Image.fromarray(frame[..., :3])
            size = size or image.size
            yield np.asarray(image.resize(size))

    write_pictures(resize_frames(), path, overwrite)


class VideoRecorder:
    """Run `write_video` as a background job. Its progress callback, `capture_frame`, draws on the GUI thread."""

    def __init__(self, frames: VideoFrames, grab: Callable[[], np.ndarray], path: Path, overwrite: bool) -> None:
        (self._keys, self._show_frame), self._grab = frames, grab
        self._path, self._overwrite = path, overwrite
        self._pictures: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
        self._captured_count = 0

    def write_video(self, progress: Reporter) -> None:
        def request_frame(index: int) -> np.ndarray:
            while True:
                progress(cv.Progress(index / len(self._keys)))  # repeated, because it raises if the job is cancelled
                with contextlib.suppress(queue.Empty):
                    return self._pictures.get(timeout=0.2)

        write_frames(map(request_frame, range(len(self._keys))), self._path, self._overwrite)

    def capture_frame(self, progress: cv.Progress) -> None:
        if round(progress.done * len(self._keys)) == self._captured_count:
            self._show_frame(self._keys[self._captured_count])
            self._captured_count += 1
            self._pictures.put(self._grab())
