"""Recovery copies of unsaved work: written after each edit, and offered at the next start.

Each process has a locked directory of copies. A directory whose process has ended is an earlier session's.
"""

import functools
import operator
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtpy.QtCore import QLockFile, QObject, Signal

import cardioviz as cv
from cardioviz.extension import save_with_view
from napari_cardioviz import script
from napari_cardioviz.background import Background

RETRY_INTERVAL_S = 30
EditState = tuple[Any, ...]  # objects that an edit replaces, compared by identity; empty if there is nothing to keep


def list_copies(directory: Path | None) -> list[Path]:
    """Return the copies in a session's `directory`, oldest first."""
    copies = directory.glob("[!.]*.cardioviz") if directory else ()
    return sorted(copies, key=lambda path: path.stat().st_mtime)


def describe_copies(copies: list[Path]) -> str:
    return ", ".join(dict.fromkeys(map(get_copy_name, copies)))


def get_copy_name(path: Path) -> str:
    return path.stem.partition("-")[0]


class RecoveryStore(QObject):
    """This process's `directory` of copies, and the `offered` one of an earlier session."""

    offer_changed = Signal()

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root, self._locks = root, dict[Path, QLockFile]()
        self.directory: Path | None = None
        self.offered: Path | None = None
        self._find_offer()

    def make_path(self, name: str) -> Path:
        """Return an unused path for a copy of the work that `name` describes."""
        if self.directory is None:
            try:
                self._root.mkdir(parents=True, exist_ok=True)
                self.directory = Path(tempfile.mkdtemp(dir=self._root))  # readable by this user alone
            except OSError as error:
                raise cv.ResourceError(f"Cannot keep a recovery copy in {self._root}: {error.strerror}.") from error
            self._try_lock(self.directory)
        return self.directory / f"{name}-{uuid.uuid4().hex}.cardioviz"

    def adopt_copy(self, path: Path) -> Path:
        """Move an offered copy into this session, where it stays until its work is saved."""
        return path.rename(self.make_path(get_copy_name(path)))

    def discard_offer(self) -> None:
        if self.offered:
            self._remove_session(self.offered)
        self._find_offer()

    def _find_offer(self) -> None:
        self.offered = None
        for directory in sorted(self._root.glob("*/"), key=lambda path: -path.stat().st_mtime):
            if directory not in self._locks and self._try_lock(directory):
                if list_copies(directory):
                    self.offered = directory
                    break
                self._remove_session(directory)
        self.offer_changed.emit()

    def _try_lock(self, directory: Path) -> bool:
        lock = QLockFile(str(directory / "lock"))
        lock.setStaleLockTime(0)  # stale only once its process has ended
        if lock.tryLock(0):
            self._locks[directory] = lock
        return directory in self._locks

    def _remove_session(self, directory: Path) -> None:
        self._locks.pop(directory).unlock()
        shutil.rmtree(directory, ignore_errors=True)


_open_store = functools.cache(RecoveryStore)


def get_recovery_store() -> RecoveryStore:
    return _open_store(script.get_data_directory() / "recovery")


@dataclass
class RecoveryCopy:
    """The copy of one piece of work. `state` is the one last copied or saved; `path` is None if it was saved."""

    name: str
    state: EditState
    path: Path | None = None
    failure_time: float | None = None  # of the last write, if it failed

    def update(
        self, state: EditState, get_contents: Callable[[], tuple[Any, Any]], writer: Background, is_last: bool
    ) -> None:
        """Write the (result, view) of `get_contents` if `state` is new, or if a failed write is due for a retry."""
        is_due = self.failure_time is not None and (is_last or time.monotonic() > self.failure_time + RETRY_INTERVAL_S)
        if not state or (self._matches(state) and not is_due):
            return
        self.state, self.failure_time = state, time.monotonic()
        self.path = path = self.path or get_recovery_store().make_path(self.name)
        result, view = get_contents()
        self.failure_time = None

        def write_copy(progress: Any) -> None:
            try:
                save_with_view(result, view, path, overwrite=True)
            except Exception:
                self.failure_time = time.monotonic()
                raise

        writer.run(write_copy)

    def prepare_removal(self, saved_state: EditState, writer: Background) -> Callable[[], None]:
        """Return what to call once `saved_state` is saved. It removes the copy, unless that has a later edit."""
        copied_state = self.state

        def remove_copy() -> None:
            if self._matches(copied_state):
                writer.wait()
                if self.path:
                    self.path.unlink(missing_ok=True)
                self.state, self.path, self.failure_time = saved_state, None, None

        return remove_copy

    def _matches(self, state: EditState) -> bool:
        return len(state) == len(self.state) and all(map(operator.is_, state, self.state, strict=True))
