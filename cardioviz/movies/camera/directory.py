"""Directories of numbered images."""

import collections
import io
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.movies.camera.stack import Stack, decode_frames, make_lazy_frames, to_slice
from cardioviz.movies.camera.tiff import open_tiff

TIFF_SUFFIXES = (".tif", ".tiff")
FRAME_SUFFIXES = (".png", *TIFF_SUFFIXES, ".bmp", ".jpg", ".jpeg", ".pgm")
NUMBER_PATTERN = re.compile(r"([0-9]+)")
AUXILIARY_PATTERN = re.compile(r"(?<![a-z])(background|bg|mask|dark|flat|ref|reference|thumb|thumbnail)(?![a-z])", re.I)
Sequences = dict[str, list[tuple[int, str]]]  # by name pattern: each frame's number and file name, in order


def open_directory(path: Path) -> list[Stack]:
    """Return a stack for each sequence of images."""
    sequences = find_sequences(path)
    if not sequences:
        raise InputError(f"{path.name} holds no numbered images, such as 0.png and 1.png. Give the movie's own file.")
    return [_open_sequence(path, pattern, frames) for pattern, frames in sequences.items()]


def find_sequences(path: Path) -> Sequences:
    """Group the file names that differ only in their frame number. Backgrounds, masks and sidecars are omitted."""
    groups = collections.defaultdict(list)
    for name in os.listdir(path):  # noqa: PTH208  # a Path for each of many files is slow
        parts = NUMBER_PATTERN.split(name)
        if len(parts) > 1 and name[0] != "." and name.lower().endswith(FRAME_SUFFIXES):
            groups[tuple(text.lower() for text in parts[::2])].append(parts)
    sequences: Sequences = collections.defaultdict(list)
    for members in groups.values():
        columns = {index: {int(parts[index]) for parts in members} for index in range(1, len(members[0]), 2)}
        # A counter has a smaller range than a time stamp.
        counter = max(columns, key=lambda i: (len(columns[i]), min(columns[i]) - max(columns[i]), i))
        for parts in members:
            pattern = members[0] if len(columns[counter]) == len(members) else parts
            key = "".join([*pattern[:counter], "*", *pattern[counter + 1 :]])
            sequences[key].append((int(parts[counter]), "".join(parts)))
    longest = max(map(len, sequences.values()), default=0)
    return {
        pattern: sorted(frames)
        for pattern, frames in sorted(sequences.items())
        if len(frames) > 1 and (len(frames) == longest or not AUXILIARY_PATTERN.search(pattern))
    }


def _open_sequence(path: Path, pattern: str, frames: list[tuple[int, str]]) -> Stack:
    numbers, names = zip(*frames, strict=True)
    first_path = path / names[0]
    stack = open_tiff(first_path)[0] if first_path.suffix.lower() in TIFF_SUFFIXES else None
    if stack and len(stack.frames) > 1:
        raise InputError(f"{names[0]} in {path.name} is a stack, and not one frame. Give the path of one file.")
    steps = np.diff(numbers)
    if (irregular := np.flatnonzero((steps != steps.min()) | (steps == 0))).size:
        index = steps.argmin() if not steps.min() else irregular[0]
        problem = "a gap" if steps.min() else "a repeated number"
        raise InputError(
            f"The numbering in {path.name} has {problem} between {names[index]} and {names[index + 1]}, which would "
            "shift the later frames in time. Restore the sequence, or move the frames on one side elsewhere."
        )
    decode, directory = _get_decoder(first_path.suffix.lower()), str(path)

    def read_image(name: str) -> np.ndarray:
        with io.FileIO(f"{directory}/{name}") as file:
            try:
                return decode(file.readall())
            except (OSError, ValueError, RuntimeError, IndexError) as error:
                raise InputError(f"{name} is corrupt or truncated, in {path.name}.") from error

    first = read_image(names[0])

    def read_frame(name: str) -> np.ndarray:
        frame = read_image(name)
        if (frame.shape, frame.dtype) != (first.shape, first.dtype):
            raise InputError(f"{name} is {frame.shape}, {frame.dtype}, but {names[0]} is {first.shape}, {first.dtype}.")
        return frame

    lazy = make_lazy_frames(
        (len(names), *first.shape),
        first.dtype,
        lambda indices: decode_frames(read_frame, names[to_slice(indices)], first.shape, first.dtype),
    )
    axes, name = "TYXS"[: lazy.ndim], pattern.rpartition(".")[0].replace("*", "").strip("_-. ") or pattern
    return replace(stack, frames=lazy, axes=stack.axes, name=name) if stack else Stack(lazy, axes, name)


def _get_decoder(suffix: str) -> Callable[[bytes], np.ndarray]:
    import imagecodecs
    import tifffile
    from PIL import Image

    def decode_with_pillow(data: bytes) -> np.ndarray:
        with Image.open(io.BytesIO(data)) as image:
            return np.asarray(image.convert("RGB") if image.mode == "P" else image)

    if suffix in TIFF_SUFFIXES:
        return lambda data: tifffile.imread(io.BytesIO(data), key=0, maxworkers=1)
    return imagecodecs.png_decode if suffix == ".png" else decode_with_pillow  # Pillow reads 16-bit colour as 8-bit
