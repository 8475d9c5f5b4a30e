"""TIFF stacks: plain, ImageJ and OME, with any compression."""

import functools
import math
import struct
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.movies.camera.stack import (
    Stack,
    concatenate_frames,
    decode_frames,
    make_lazy_frames,
    open_raw_frames,
    sample_frames,
    to_slice,
)
from cardioviz.movies.camera.tiff_metadata import read_tiff_metadata
from cardioviz.movies.camera.tiff_small_pages import read_small_pages
from cardioviz.storage.lazy import LazyFrames

# tifffile raises these for damaged page headers.
HEADER_ERRORS = (struct.error, RuntimeError, LookupError, ArithmeticError, TypeError, AttributeError, MemoryError)


def open_tiff(path: Path) -> list[Stack]:
    """Return a stack for each series that is a recording of its own."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            if not file.pages:
                raise InputError(f"{path.name} holds no images.")
            if (frames := read_small_pages(file, path)) is not None:
                return [Stack(frames, "" if file.is_shaped else "TYX", is_paged=True, **read_tiff_metadata(file)[0])]
            file.filehandle.seek(file.pages.next_page_offset or 0)
            if any(file.filehandle.read(file.tiff.offsetsize)):  # tifffile only logs this, and omits the later pages
                raise InputError(f"{path.name} is truncated after page {len(file.pages)}.")
            if split_stack := _open_split_stack(file, path):
                return [replace(split_stack, **read_tiff_metadata(file)[0])]
            metadata = read_tiff_metadata(file)
            stacks = [
                replace(_open_series(series, path), **metadata[min(index, len(metadata) - 1)])
                for index, series in enumerate(file.series)
                if not series.keyframe.is_reduced
            ]
            return _join_series(stacks, path)
    except HEADER_ERRORS as error:
        raise InputError(f"{path.name} is corrupt or truncated.") from error


def _open_split_stack(file: Any, path: Path) -> Stack | None:
    """Return the pages of an intact file whose ImageJ header has another count, as in a split recording."""
    header, page_count = file.imagej_metadata or {}, len(file.pages)
    if file.is_ome or header.get("images", page_count) in (page_count, page_count * file.pages.first.samplesperpixel):
        return None
    if page_count == 1:  # over 4 GB, ImageJ writes one page header, and all frames after it
        if not file.series[0].is_truncated:
            raise InputError(f"{path.name} is truncated: its header counts {header['images']} images.")
        return None
    if page_count < header["images"]:
        _warn_of_missing_pages(path, page_count, header["images"])
    channel_count = header.get("channels", 1)
    pages: np.ndarray = np.fromiter(file.pages, object)[: page_count - page_count % channel_count].reshape(
        -1, channel_count
    )
    if channel_count == 1:
        pages = pages.ravel()
    return Stack(_make_page_frames(pages, file.pages.first.shape, path), "TC"[: pages.ndim] + file.pages.first.axes)


def _warn_of_missing_pages(path: Path, page_count: int, expected_count: int) -> None:
    warnings.warn(
        f"{path.name} holds {page_count} of the {expected_count} images that its header counts, as one part of a "
        "split recording does. Only those are read.",
        stacklevel=2,
    )


def _open_series(series: Any, path: Path) -> Stack:
    dimensions = [pair for pair in zip(series.shape, series.axes, strict=True) if pair[0] > 1 or pair[1] in "YX"]
    shape, axes = zip(*dimensions, strict=True)
    labels = _label_axes("".join(axes), shape, path)
    if "T" not in labels:
        shape, labels = (1, *shape), "T" + labels
    labels = "" if "Q" in axes else labels  # tifffile's letter for the axes of an array that was saved without names
    if series.dataoffset is not None and series.transform is None and (labels[:1] != "C" or series.kind != "ome"):
        dtype = series.dtype.newbyteorder(series.parent.byteorder)
        return Stack(open_raw_frames(path, series.dataoffset, shape, dtype), labels, is_paged=True)
    pages = np.fromiter(series, object)
    if len(pages) == 1:
        return Stack(_read_pages(pages, path).reshape(shape), labels, is_paged=True)
    leading_count = next(count for count in range(1, len(shape) + 1) if math.prod(shape[:count]) == len(pages))
    time_axis = max(0, labels.find("T", 0, leading_count))
    grid = np.moveaxis(pages.reshape(shape[:leading_count]), time_axis, 0)
    is_complete = np.array([all(page is not None for page in row) for row in grid.reshape(len(grid), -1)])
    if not is_complete.all():
        if not is_complete.any() or np.ptp(np.flatnonzero(is_complete)) >= is_complete.sum():
            raise InputError(f"{path.name} lacks frame {is_complete.argmin()}. Put all of its parts in one directory.")
        _warn_of_missing_pages(path, grid[is_complete].size, grid.size)
    frames = _make_page_frames(grid[is_complete], shape[leading_count:], path)
    return Stack(frames, labels and labels[time_axis] + labels[:time_axis] + labels[time_axis + 1 :], is_paged=True)


def _label_axes(axes: str, shape: tuple[int, ...], path: Path) -> str:
    """Return `axes` in the letters of `Stack`. Without a time axis, slices or else the longest axis are time."""
    others = [index for index, axis in enumerate(axes) if axis not in "YX" and (axis != "S" or index < len(axes) - 1)]
    labels = list(axes)
    if "T" not in axes and others:
        labels[max(others, key=lambda index: (axes[index] not in "CS" or shape[index] > 4, shape[index]))] = "T"
    labels = [label if label in "TZYXS" else "C" for label in labels]
    if "Q" not in axes and len(set(labels)) < len(labels):
        raise InputError(f"{path.name} has the axes {axes}, {shape}. Save one position or layer.")
    return "".join(labels)


def _make_page_frames(grid: np.ndarray, page_shape: tuple[int, ...], path: Path) -> LazyFrames:
    shape = (*grid.shape, *page_shape)
    for keyframe in {id(page.keyframe): page.keyframe for page in grid.flat}.values():
        _ = keyframe.decode  # a JPEG decoder is built from the open file, and cached

    def read(indices: range) -> np.ndarray:
        return _read_pages(grid[to_slice(indices)].ravel(), path).reshape(-1, *shape[1:])

    return make_lazy_frames(shape, grid.flat[0].dtype, read)


def _read_pages(pages: Any, path: Path) -> np.ndarray:
    """Decode pages without an open `TiffFile`, so that a lazy movie holds no file handle."""
    items, open_files = [], dict[Any, Any]()
    try:
        for page in pages:
            if (file := open_files.get(page.parent)) is None:
                file = open_files[page.parent] = Path(page.parent.filehandle.path).open("rb")  # noqa: SIM115
            segments = []
            for offset, byte_count in zip(page.dataoffsets, page.databytecounts, strict=True):
                file.seek(offset)
                segments.append(file.read(byte_count))
                if len(segments[-1]) < byte_count:
                    raise InputError(f"{path.name} is truncated at page {page.index}.")
            items.append((page, segments))
        return decode_frames(_decode_page, items, pages[0].keyframe.shaped, pages[0].dtype)
    except HEADER_ERRORS as error:  # each codec's exception is a RuntimeError
        raise InputError(f"{path.name} is corrupt or truncated.") from error
    finally:
        for file in open_files.values():
            file.close()


def _decode_page(item: tuple[Any, list[bytes]]) -> np.ndarray:
    page, segments = item
    keyframe = page.keyframe
    decode = functools.partial(keyframe.decode, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader)
    result = np.zeros(keyframe.shaped, keyframe.dtype)
    for index, data in enumerate(segments):
        if data:
            segment, (sample, z, y, x, _), (depth, height, width, _) = decode(data, index)
            target = result[sample, z : z + depth, y : y + height, x : x + width]
            target[...] = segment[: target.shape[0], : target.shape[1], : target.shape[2]]
    return result


def _join_series(stacks: list[Stack], path: Path) -> list[Stack]:
    """Concatenate a recording that was saved frame by frame or in blocks. Other series are channels."""
    if not stacks:
        raise InputError(f"{path.name} holds no full-size image.")
    if len(stacks) == 1:
        return stacks
    longest = max(stacks, key=lambda stack: len(stack.frames))
    frame_shape = longest.frames.shape[1:]
    if len(longest.frames) > 1:  # omit snapshots
        stacks = [s for s in stacks if len(s.frames) > 1 or (s.frames.shape[1:] == frame_shape and not s.name)]
        if len(stacks) == 1 or len({stack.name for stack in stacks}) > 1:
            return stacks
    if any((s.frames.shape[1:], s.frames.dtype) != (frame_shape, longest.frames.dtype) for s in stacks):
        if len(longest.frames) > 1:
            return stacks
        raise InputError(f"The images in {path.name} differ in size or type. Save the movie alone.")
    if len(stacks[0].frames) > 1:
        variance = max(sample_frames(stack.frames, 32).astype(np.float32).var(0).mean() for stack in stacks[:2])
        junction = np.float32(stacks[1].frames[0]) - stacks[0].frames[-1]
        if np.square(junction).mean() > 16 * variance:  # a step that no beat explains
            return stacks
    return [replace(stacks[0], frames=concatenate_frames([stack.frames for stack in stacks]), name="")]
