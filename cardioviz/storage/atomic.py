"""Atomic output: a write that fails, is killed or loses a race leaves the existing file intact."""

import contextlib
import errno
import itertools
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from cardioviz.core.errors import InputError, ResourceError
from cardioviz.storage.files import read_saved_metadata


def require_writable(path: Path, suffixes: Collection[str], overwrite: bool) -> None:
    """Raise `InputError` for an unusable output `path`, before any work is done."""
    target = path.resolve()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path.name}: end its name with one of {', '.join(suffixes)}.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no directory {target.parent}. Create it first.")
    if target.exists() and not _is_replaceable(target, path.suffix.lower() == ".zarr"):
        raise InputError(f"Cannot write {path}: it is a directory or a device, not a result. Choose another name.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {path}: it or its directory is read-only. Choose another name.")
    if not overwrite and (target.exists() or get_backup_path(target).exists()):
        raise InputError(f"{path} exists. Choose another name, or set overwrite.")


def get_backup_path(path: Path) -> Path:
    """Return where a directory is kept while it is being replaced, and after a kill at that moment."""
    return path.with_name(f".{path.name}.earlier")


def find_unused_path(path: Path) -> Path:
    """Return `path`, or if that exists, the first free name with a number appended."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists(follow_symlinks=False))


@contextlib.contextmanager
def write_atomically(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which becomes `path` once it is complete and on disk.

    A symbolic link is followed, and a replaced file keeps its permissions. If `path` has meanwhile become something
    that may not be replaced, both are kept: the result gets another name, which an `InputError` states.
    """
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".cardioviz-") as directory:
            temporary = Path(directory, "output" + path.suffix.lower())
            yield temporary
            flush_to_disk(temporary)
            if overwrite and _is_replaceable(target, temporary.is_dir()):
                _replace_existing(temporary, target)
            elif (final_path := move_to_unused_path(temporary, target)) != target:
                raise make_conflict_error(path, final_path)
    except OSError as error:
        raise ResourceError(f"Cannot write {path}: {error.strerror or error}.") from error


def make_conflict_error(path: Path, alternative: Path) -> InputError:
    return InputError(f"{path} was created during this run, and was kept. The result is in {alternative}.")


def flush_to_disk(path: Path) -> None:
    """Flush a file, or all files of a directory. Some file systems report a full disk only here."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


def move_to_unused_path(source: Path, target: Path) -> Path:
    """Move `source` to `target`, or if that exists to a numbered name, and return the name. Nothing is replaced."""
    while True:
        candidate = find_unused_path(target)
        try:
            _move_exclusively(source, candidate)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                raise
        else:
            return candidate


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the mode, access control list and, as far as allowed, the owner of `source`."""
    status = source.stat()
    if hasattr(os, "chown"):
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(target, *owner)
    with contextlib.suppress(PermissionError):  # FAT and some network shares have one fixed mode
        shutil.copystat(source, target)
        os.utime(target)


def _is_replaceable(target: Path, is_directory: bool) -> bool:
    """Return whether `target` is a file or a saved result. No other directory is ever replaced."""
    return target.is_file() or (is_directory and read_saved_metadata(target) is not None)


def _move_exclusively(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)  # unlike a rename, this fails if `target` exists
    except FileExistsError:
        raise
    except OSError:  # a directory, whose rename replaces no contents, or a file system without hard links
        source.rename(target)


def _replace_existing(temporary: Path, target: Path) -> None:
    if not temporary.is_dir():
        copy_permissions(target, temporary)
        temporary.replace(target)
        return
    if target.is_dir():
        for entry in [*temporary.rglob("*"), temporary]:
            copy_permissions(target if entry.is_dir() else target / "zarr.json", entry)
    # One rename cannot replace a directory. After a kill between the two, readers open the backup.
    backup = get_backup_path(target)
    shutil.rmtree(backup, ignore_errors=True)
    target.replace(backup)
    try:
        temporary.replace(target)
    except BaseException:
        backup.replace(target)
        raise
    backup.replace(temporary)
