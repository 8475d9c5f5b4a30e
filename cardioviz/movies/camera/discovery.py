"""The search of a directory tree for recordings and their masks."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cardioviz.core.errors import InputError
from cardioviz.movies.camera.directory import AUXILIARY_PATTERN, FRAME_SUFFIXES, NUMBER_PATTERN, find_sequences
from cardioviz.movies.camera.reading import OPENERS
from cardioviz.storage.files import read_saved_metadata, translate_read_errors

MASK_SUFFIXES = (*FRAME_SUFFIXES, ".npy")
IMAGE_OR_STACK_SUFFIXES = (".tif", ".tiff", ".npy")
MIN_SEQUENCE_LENGTH = 16  # fewer numbered images are snapshots
AUXILIARY_STEM_PATTERN = re.compile(rf"{AUXILIARY_PATTERN.pattern}[^a-z]?\d?$", re.I)


class RecordingFiles(NamedTuple):
    """A camera file or directory of frames, and the files that are named as its mask."""

    path: Path
    mask_paths: list[Path]


def find_recordings(directory: Path) -> tuple[list[RecordingFiles], list[Path]]:
    """Return the recordings under `directory` in natural order, and the skipped files that have a camera's suffix."""
    with translate_read_errors(directory):
        next(directory.iterdir(), None)
    skipped: list[Path] = []
    recordings = list(_search_directory(directory, {}, set(), skipped))
    mask_paths = {path for recording in recordings for path in recording.mask_paths}
    return recordings, [path for path in skipped if path not in mask_paths]


def _search_directory(
    directory: Path, parent_masks: dict[str, list[Path]], visited: set[Path], skipped: list[Path]
) -> Iterator[RecordingFiles]:
    if directory.resolve() in visited or read_saved_metadata(directory) is not None:
        return
    visited.add(directory.resolve())
    try:
        paths = sorted((path for path in directory.iterdir() if path.name[0] != "."), key=_make_natural_key)
    except OSError:  # the reader states the cause
        yield RecordingFiles(directory, [])
        return
    masks: dict[str, list[Path]] = {}  # by the recording's name, or "" for all
    for path in paths:
        if path.suffix.lower() in MASK_SUFFIXES and (match := re.fullmatch(r"(?:(.+)[-_. ])?mask", path.stem.lower())):
            masks.setdefault(match[1] or "", []).append(path)
    if frame_names := _find_frame_names(directory, paths):
        yield RecordingFiles(directory, parent_masks.get(directory.name.lower()) or masks.get("", []))
    for path in (path for path in paths if path.name not in frame_names):
        if path.is_dir():
            yield from _search_directory(path, masks, visited, skipped)
        elif path.suffix.lower() in OPENERS and not _is_gsd_header(path):
            is_special = path.exists() and not path.is_file()
            if is_special or AUXILIARY_STEM_PATTERN.search(path.stem) or _is_single_image(path):
                skipped.append(path)
            else:
                stem = path.stem.lower()
                yield RecordingFiles(path, masks.get(stem) or masks.get(stem.removesuffix(".ome")) or masks.get("", []))


def _find_frame_names(directory: Path, paths: list[Path]) -> set[str]:
    """Return the names of the numbered images that are frames, and not stacks, masks or other files' previews."""
    movie_stems = {path.stem for path in paths if path.suffix.lower() in OPENERS.keys() - FRAME_SUFFIXES}
    frame_names: set[str] = set()
    for pattern, frames in find_sequences(directory).items():
        members = [directory / name for _, name in frames]
        sample = members[:: max(1, len(members) // 3)]
        if len(members) < MIN_SEQUENCE_LENGTH or "mask" in pattern.lower():
            continue
        # By majority, because a frame may be corrupt.
        if members[0].suffix.lower() in OPENERS and 2 * sum(map(_is_single_image, sample)) <= len(sample):
            movie_stems |= {path.stem for path in members}
        else:
            frame_names |= {path.name for path in members}
    return {name for name in frame_names if name.rpartition(".")[0] not in movie_stems}


def _is_single_image(path: Path) -> bool:
    """Return whether a TIFF or .npy file holds one frame. An unreadable file may be a recording."""
    if path.suffix.lower() in IMAGE_OR_STACK_SUFFIXES:
        with contextlib.suppress(InputError), translate_read_errors(path), warnings.catch_warnings(action="ignore"):
            stacks = OPENERS[path.suffix.lower()](path)
            return all(len(stack.frames) == 1 or stack.frames.ndim == 2 for stack in stacks)
    return False


def _is_gsd_header(path: Path) -> bool:
    return path.suffix.lower() == ".gsh" and any(path.with_suffix(suffix).exists() for suffix in (".gsd", ".GSD"))


def _make_natural_key(path: Path) -> tuple[list[str | int], str]:
    parts = NUMBER_PATTERN.split(path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
