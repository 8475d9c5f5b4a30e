"""A worker process for jobs that would compete with a GUI thread for the GIL.

Eager torch reacquires the GIL about 350 times in each network pass. `multiprocessing` is not used, because it imports
the user's script again in the child. The worker exits when its input pipe closes, so it never outlives its parent.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from typing import IO, Any

from cardioviz.core.errors import ResourceError
from cardioviz.core.progress import Progress, Reporter
from cardioviz.core.resources import reserve_one_core


class _JobCancelledError(Exception):
    """The parent's progress callback raised."""


class WorkerProcess:
    """Runs picklable jobs one at a time, for any thread. The process starts on first use, and again if it dies."""

    def __init__(self) -> None:
        self._process: Any = None
        self._lock = threading.Lock()

    def run_job[Result](self, job: Callable[..., Result], progress: Reporter, spare_core: bool = False) -> Result:
        """Return `job(progress=progress)`. With `spare_core`, torch leaves one core to the calling process."""
        with self._lock:
            self.start()
            kind, value = self._exchange((job, spare_core))
            while kind == "progress":
                try:
                    progress(value)
                except BaseException:
                    self._exchange(False)
                    raise
                kind, value = self._exchange(True)
        if kind == "error":
            raise value
        return value

    def start(self) -> None:
        """Start the process unless it is running. It imports torch at once, while the caller continues."""
        if self._process is None or self._process.poll() is not None:
            self.stop()
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve_jobs; serve_jobs()"]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def _exchange(self, message: Any) -> tuple[str, Any]:
        process, reply = self._process, None
        try:
            _send_message(process.stdin, message)
            reply = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ResourceError("The worker process stopped, possibly for lack of memory. Try again.") from error
        finally:
            if reply is None:  # an interrupted exchange leaves the pipes unsynchronised
                self.stop()
        return reply


def _send_message(stream: IO[bytes], message: Any) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def serve_jobs() -> None:
    """Run the jobs that arrive on standard input, until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in a terminal is for the parent
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's output must not reach the reply pipe
    import torch  # noqa: F401

    def report_progress(progress: Progress) -> None:
        _send_message(replies, ("progress", progress))
        if not pickle.load(requests):
            raise _JobCancelledError

    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            job, spare_core = pickle.load(requests)
            try:
                with reserve_one_core() if spare_core else contextlib.nullcontext():
                    reply = "result", job(progress=report_progress)
            except Exception as error:
                error.add_note(f"In the worker process:\n{traceback.format_exc()}")
                reply = "error", error
            _send_message(replies, reply)
    os._exit(0)  # a normal exit would flush the closed pipe
