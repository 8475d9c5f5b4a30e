"""A file's array with its metadata, and operations that leave it on disk."""

import itertools
import math
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.trust import Trust
from cardioviz.storage.lazy import LazyFrames

Frames = np.ndarray | LazyFrames
CHUNK_BYTES = 2**25
MIN_THREADED_FRAME_BYTES = 2**14  # smaller frames decode faster than threads exchange the GIL


@dataclass(frozen=True)
class Stack:
    """`axes` has a letter for each axis of `frames`: T, Z, Y, X, C for channels and S for colours. It may be empty."""

    frames: Frames
    axes: str = ""
    name: str = ""
    interval_ms: float | None = None
    pixel_mm: float | None = None
    trust: Trust | None = None
    channel_names: tuple[str, ...] = ()
    is_reversed: bool = False  # the user sees the axes in reverse, as in MATLAB
    is_paged: bool = False  # the first axis is time, unless the data contradict it
    offset: float = 0  # the time of the first frame, in intervals


def make_lazy_frames(shape: tuple[int, ...], dtype: np.dtype, read: Callable[[range], np.ndarray]) -> LazyFrames:
    """Return the frames that `read` gives for any ascending, non-empty range of indices."""

    def read_slice(key: tuple[Any, ...]) -> np.ndarray:
        first, *rest = key or (slice(None),)
        indices = range(shape[0])[first]
        if isinstance(indices, int):
            return read(range(indices, indices + 1))[0][*rest, ...]
        length = max(1, CHUNK_BYTES // (math.prod(shape[1:]) * dtype.itemsize))
        if 0 < len(indices) <= length:
            return np.ascontiguousarray(read(indices)[:, *rest])
        result = np.empty(np.broadcast_to(0, shape)[key].shape, dtype)
        for start in range(0, len(indices), length):
            result[start : start + length] = read(indices[start : start + length])[:, *rest]
        return result

    return LazyFrames(shape, dtype, read_slice)


def to_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop, indices.step)


def map_frames(frames: Frames, transform: Callable[[np.ndarray], np.ndarray]) -> Frames:
    """Apply `transform`, which keeps the first axis, to each block that is read."""
    if isinstance(frames, np.ndarray):
        return transform(frames)
    first = transform(frames[:1])
    shape = (len(frames), *first.shape[1:])
    return make_lazy_frames(shape, first.dtype, lambda indices: transform(frames[to_slice(indices)]))


def select_frames(frames: Frames, selection: slice) -> Frames:
    if isinstance(frames, np.ndarray):
        return frames[selection]
    selected = range(len(frames))[selection]
    shape = (len(selected), *frames.shape[1:])
    return make_lazy_frames(shape, frames.dtype, lambda indices: frames[to_slice(selected[to_slice(indices)])])


def concatenate_frames(parts: Sequence[Frames]) -> LazyFrames:
    starts = np.cumsum([0, *map(len, parts)])

    def read(indices: range) -> np.ndarray:
        blocks = []
        for part, group in itertools.groupby(indices, lambda index: starts.searchsorted(index, "right") - 1):
            local = np.array(list(group)) - starts[part]
            blocks.append(parts[part][local[0] : local[-1] + 1 : indices.step])
        return np.concatenate(blocks)

    return make_lazy_frames((int(starts[-1]), *parts[0].shape[1:]), parts[0].dtype, read)


def sample_frames(frames: Frames, count: int) -> np.ndarray:
    """Return at most `count` evenly spaced frames, and fewer if they are large."""
    count = min(count, max(4, CHUNK_BYTES * len(frames) // frames.nbytes))
    return frames[:: math.ceil(len(frames) / count)]


def decode_frames(
    decode: Callable[[Any], np.ndarray], items: Sequence[Any], frame_shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    """Return the stacked `decode(item)` of all `items`, on several cores if the frames are large."""
    block = np.empty((len(items), *frame_shape), dtype)

    def decode_part(indices: Iterable[int]) -> None:
        for index in indices:
            block[index] = decode(items[index])

    thread_count = min(len(items), os.process_cpu_count() or 1, 8) if block[0].nbytes >= MIN_THREADED_FRAME_BYTES else 1
    if thread_count == 1:
        decode_part(range(len(items)))
    else:
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(decode_part, np.array_split(np.arange(len(items)), thread_count)))
    return block


def open_raw_frames(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> LazyFrames:
    """Return the uncompressed frames at byte `offset`. A memory map would count against an address-space limit."""
    frame_bytes, native, path = math.prod(shape[1:]) * dtype.itemsize, dtype.newbyteorder("="), path.absolute()
    if (available := (path.stat().st_size - offset) // frame_bytes) < shape[0]:
        raise InputError(f"{path.name} is truncated: it holds {max(0, available)} of its {shape[0]} frames.")

    def read(indices: range) -> np.ndarray:
        block = np.empty((len(indices), *shape[1:]), dtype)
        with path.open("rb") as file:
            for index, target in zip(indices, [block] if indices.step == 1 else block, strict=False):
                file.seek(offset + index * frame_bytes)
                if file.readinto(target.reshape(-1).view(np.uint8)) != target.nbytes:
                    raise InputError(f"{path.name} was truncated after it was opened.")
        return block.astype(native, copy=False)

    return make_lazy_frames(shape, native, read)


def spool_frames(write: Callable[[Any], tuple[tuple[int, ...], np.dtype]]) -> LazyFrames:
    """Return the frames that `write` puts in a temporary file. It receives the file, and returns shape and dtype."""
    with tempfile.NamedTemporaryFile(prefix="cardioviz-", delete=False) as file:
        path = Path(file.name)
        weakref.finalize(write, path.unlink, missing_ok=True)
        shape, dtype = write(file)
    frames = open_raw_frames(path, 0, shape, dtype)
    frames.owner = write  # type: ignore[attr-defined]  # the file lives as long as the frames
    return frames


def transpose_frames(frames: Frames, order: Sequence[int]) -> Frames:
    """Permute the axes. Frames on disk are copied to a temporary file if their first axis moves."""
    if list(order) == sorted(order):
        return frames
    if order[0] == 0 or isinstance(frames, np.ndarray):
        return map_frames(frames, lambda block: block.transpose(order))
    stored_order = [order[0], 0, *(axis for axis in order[1:] if axis)]
    row_bytes = frames.nbytes // len(frames) // frames.shape[order[0]]

    def write(file: Any) -> tuple[tuple[int, ...], np.dtype]:
        length = max(1, 2 * CHUNK_BYTES * len(frames) // frames.nbytes)
        for start in range(0, len(frames), length):
            for index, rows in enumerate(np.ascontiguousarray(frames[start : start + length].transpose(stored_order))):
                file.seek((index * len(frames) + start) * row_bytes)
                file.write(rows)
        return tuple(frames.shape[axis] for axis in stored_order), frames.dtype

    return transpose_frames(spool_frames(write), [stored_order.index(axis) for axis in order])
