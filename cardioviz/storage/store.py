"""The Zarr store under a saved result: a directory if its name ends in .zarr, and otherwise one zip file."""

import contextlib
import functools
import math
import zipfile
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import LocalStore, ZipStore

from cardioviz.core.errors import CardiovizError, InputError
from cardioviz.core.resources import require_memory
from cardioviz.storage.atomic import get_backup_path, write_atomically
from cardioviz.storage.encoding import Encoder
from cardioviz.storage.files import read_saved_metadata
from cardioviz.storage.lazy import LazyFrames
from cardioviz.storage.migrations import FORMAT, migrate_tree

CHUNK_BYTES, LAZY_BYTES = 2**22, 2**27


def compute_chunk_length(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return max(1, min(shape[0], CHUNK_BYTES // max(1, math.prod(shape[1:]) * dtype.itemsize)))


class StoreWriter:
    def __init__(self, group: zarr.Group, encoder: Encoder) -> None:
        self._group, self._encoder = group, encoder

    def write_arrays(self, progress: Callable[[int], None] = lambda element_count: None) -> None:
        """Write all arrays and stacks of the encoder."""
        for path, rows in self._encoder.stacks.items():
            self.write_rows(self.create_array(path, (len(rows), *rows[0].shape), rows[0].dtype), rows, 0, progress)
        for path, source in self._encoder.arrays.items():
            array = self.create_array(path, source.shape, source.dtype)
            if source.shape:
                self.write_rows(array, source, 0, progress)
            else:
                array[...] = source

    def create_array(self, path: str, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        return self._group.create_array(
            path,
            shape=shape,
            dtype=dtype.str,
            dimension_names=self._encoder.get_dimensions(path, len(shape)),
            chunks=(compute_chunk_length(shape, dtype), *(max(side, 1) for side in shape[1:])) if shape else (),
            compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()],
            config={"write_empty_chunks": True},  # so that a missing chunk means data loss
        )

    @staticmethod
    def write_rows(array: Any, rows: Any, first: int, progress: Callable[[int], None] = lambda _: None) -> None:
        """Write `rows` from row `first`, which must start a chunk, because a zip file cannot replace one."""
        # One chunk at a time, because Zarr would continue with the others after one had failed.
        for start in range(0, len(rows), array.chunks[0]):
            chunk = np.asarray(rows[start : start + array.chunks[0]])
            array[first + start : first + start + len(chunk)] = chunk
            progress(chunk.size)


@contextlib.contextmanager
def create_store(path: Path, overwrite: bool, encoder: Encoder, **trees: Any) -> Iterator[StoreWriter]:
    """Yield a writer for the arrays of `trees`. The store replaces `path` once it is complete and flushed."""
    with write_atomically(path, overwrite) as temporary:
        store = LocalStore(temporary) if temporary.suffix == ".zarr" else ZipStore(temporary, mode="w")
        with contextlib.closing(store):
            metadata = {"format": FORMAT, "written_by": version("cardioviz")} | trees
            yield StoreWriter(zarr.create_group(store, attributes={"cardioviz": metadata}), encoder)


class StoreReader:
    def __init__(self, path: Path) -> None:
        backup = get_backup_path(path.resolve())
        self.path = path = backup if backup.exists() and not path.exists() else path.absolute()
        if not path.exists():
            raise InputError(f"There is no file {path}.")
        metadata = read_saved_metadata(path)
        if metadata is None:
            raise InputError(f"{path.name} is truncated, or was not saved by cardioviz. Use another copy of it.")
        if not isinstance(metadata.get("format"), int) or metadata["format"] > FORMAT:
            raise InputError(
                f"{path.name} has format {metadata.get('format')}, from cardioviz {metadata.get('written_by')}, and "
                f"this version reads up to {FORMAT}. Upgrade cardioviz."
            )
        migrate_tree([metadata.get("result"), metadata.get("view")], metadata["format"])
        self.attributes, self._signature = metadata, self._get_signature()
        self._has_lazy_frames = self._closed = False
        self._store = LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")
        self._group = zarr.open_group(self._store, mode="r")

    def read(self, name: str, allow_lazy: bool) -> Any:
        array: Any = self._group[name]
        if self._count_chunks(name) != array.nchunks and array.size:
            raise InputError(f"{self.path.name} is truncated: a chunk of {name} is missing. Use another copy of it.")
        if allow_lazy and array.nbytes > LAZY_BYTES:
            self._has_lazy_frames = True
            reopen = functools.partial(_reopen_frames, self.path, name)
            return LazyFrames(array.shape, array.dtype, functools.partial(self.read_slice, array), self.close, reopen)
        require_memory(array.nbytes, f"Reading {self.path.name}", lambda _: "Open it on a larger machine.")
        return np.asarray(array[...])

    def close(self) -> None:
        self._closed = True
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        """Close the file, unless lazy frames that were read from it still need it."""
        if error_type or not self._has_lazy_frames:
            self.close()

    def _count_chunks(self, name: str) -> int:
        """Count an array's stored chunks. Zarr's count is wrong in a zip file if one name is a prefix of another."""
        if self.path.is_dir():
            files = filter(Path.is_file, (self.path / name).rglob("*"))
            return sum(file.name.isdigit() or file.name == "c" for file in files)
        with zipfile.ZipFile(self.path) as archive:
            return sum(entry.startswith(f"{name}/c") for entry in archive.namelist())

    def read_slice(self, array: Any, key: Any) -> np.ndarray:
        if self._closed:
            raise InputError(f"{self.path.name} was closed. Load it again to read its frames.")
        # An open zip file outlives its name, but a directory would silently give the frames of what replaced it.
        if isinstance(self._store, LocalStore) and self._get_signature() != self._signature:
            raise InputError(f"{self.path.name} was replaced or moved after it was opened. Load it again.")
        with translate_corruption_errors(self.path):
            return np.asarray(array[key])

    def _get_signature(self) -> tuple[int, int] | None:
        root = self.path / "zarr.json"
        return (root.stat().st_ino, root.stat().st_mtime_ns) if root.exists() else None


@contextlib.contextmanager
def translate_corruption_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except CardiovizError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is corrupt ({str(error)[:80]}). Use another copy of it.") from error


def _reopen_frames(path: Path, name: str) -> LazyFrames:
    return StoreReader(path).read(name, allow_lazy=True)
