"""Runs long jobs off the GUI thread."""

import atexit
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

import cardioviz as cv
from cardioviz.extension import Reporter, WorkerProcess
from napari_cardioviz.errors import reported

WORKER = WorkerProcess()  # runs the lab's network
atexit.register(WORKER.stop)


def ignore(value: Any) -> None:
    """A callback that does nothing."""


class _CancelledError(Exception):
    """Raised in a job by its progress reporter."""


@dataclass(eq=False)
class _Job:
    done: Callable[[Any], None]
    progress: Reporter
    is_silent: bool


class Background(QObject):
    """Runs one job at a time on its own thread. A job is any function that takes a progress reporter.

    Callbacks run on the GUI thread, and never for a job that was cancelled or replaced.
    """

    failed = Signal()
    progressed = Signal(object)  # for `ProgressRow.set_progress`: the fraction done, or None when the job has ended
    _reported = Signal(object, object)
    _finished = Signal(object, object)

    def __init__(self, parent: QObject | None = None, thread_name: str = "cardioviz") -> None:
        super().__init__(parent)
        self._thread_name = thread_name
        self._job: _Job | None = None
        self._pool: ThreadPoolExecutor | None = None
        self._reported.connect(self._on_progress, Qt.ConnectionType.QueuedConnection)
        self._finished.connect(self._on_finished, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def run(
        self,
        job: Callable[[Reporter], Any],
        done: Callable[[Any], None] = ignore,
        progress: Reporter = ignore,
        is_silent: bool = False,
    ) -> None:
        """Start `job`, and cancel any other. If `is_silent`, `progressed` shows no progress for it."""
        self._job = current = _Job(done, progress, is_silent)
        self.progressed.emit(None if is_silent else 0.0)

        def report(state: cv.Progress) -> None:
            if self._job is not current:
                raise _CancelledError
            self._reported.emit(current, state)

        self._pool = self._pool or ThreadPoolExecutor(1, self._thread_name)
        future = self._pool.submit(lambda: job(report) if self._job is current else None)
        future.add_done_callback(lambda future: self._finished.emit(current, future))

    def cancel(self) -> None:
        """Discard the job. Its thread stops at its next progress report."""
        self._job = None
        self.progressed.emit(None)

    def stop(self) -> None:
        """Cancel the job, and join the thread."""
        self.cancel()
        self.wait()

    def wait(self) -> None:
        """Let the job finish, and join the thread."""
        if self._pool:
            self._pool.shutdown()
            self._pool = None

    def _on_progress(self, job: _Job, state: cv.Progress) -> None:
        if job is self._job:
            self.progressed.emit(None if job.is_silent else state.done)
            try:
                job.progress(state)
            except BaseException:
                self.cancel()  # the job may be waiting for this callback
                raise

    def _on_finished(self, job: _Job, future: Future[Any]) -> None:
        if job is not self._job:
            return
        self.cancel()
        if future.exception():
            self.failed.emit()
        with reported():
            job.done(future.result())
