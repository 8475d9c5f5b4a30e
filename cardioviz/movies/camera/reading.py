"""The reader of optical mapping recordings in any format."""

import contextlib
import functools
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_values
from cardioviz.movies.camera.arrays import open_matlab, open_npy
from cardioviz.movies.camera.axes import Axes, order_axes
from cardioviz.movies.camera.directory import find_sequences, open_directory
from cardioviz.movies.camera.micam import open_gsd, open_rsh
from cardioviz.movies.camera.movie import CameraMovie, FrameTime, PixelSize
from cardioviz.movies.camera.splitting import select_channel, split_channels, split_interleaved
from cardioviz.movies.camera.stack import Stack
from cardioviz.movies.camera.tiff import open_tiff
from cardioviz.movies.camera.video import CONTAINERS, open_video
from cardioviz.storage.files import translate_read_errors
from cardioviz.storage.lazy import LazyFrames

OPENERS: dict[str, Callable[[Path], list[Stack]]] = {
    **dict.fromkeys((".tif", ".tiff"), open_tiff),
    ".npy": open_npy,
    ".mat": open_matlab,
    ".rsh": open_rsh,
    **dict.fromkeys((".gsd", ".gsh"), open_gsd),
    **dict.fromkeys((*CONTAINERS, ".gif"), open_video),
}
CAMERA_SUFFIXES = tuple(OPENERS)
LAZY_BYTES = 2**28

Variable = Annotated[str | None, Parameter("Variable", "The movie's name in a MATLAB file that holds several.")]
Channel = Annotated[
    str | int | None, Parameter("Channel", "The index, from 0, or the name of one of several channels.")
]
InterleavedCount = Annotated[
    int | None,
    Parameter("Interleaved", "How many channels alternate from frame to frame. Detected if not given.", 1, 8),
]


def read_camera_movie(
    path: str | Path,
    axes: Axes = "auto",
    variable: Variable = None,
    *,
    channel: Channel = None,
    interval_ms: FrameTime = None,
    pixel_mm: PixelSize = None,
    interleaved_count: InterleavedCount = None,
) -> CameraMovie:
    """Read one channel of a recording from a file or a directory of numbered frames, with the file's dtype.

    A recording over 256 MB stays on disk, and indexing its `frames` reads only the selected ones.

    Parameters
    ----------
    path : str or Path
        A TIFF, .npy, .mat, MiCAM .rsh or .gsd, .avi, .mp4 or .gif file, or a directory of images.
    axes : {'auto', 'tyx', 'yxt', 'tcyx', 'tyxc', 'ctyx', 'yxtc', 'yxct'}
        The axis order; c is channels. auto goes by the file, or else by the shape and the data.
    variable : str, optional
        The movie's name in a MATLAB file that holds several.
    channel : int or str, optional
        The index, from 0, or the name of a channel, colour, series or camera. Required if there are several.
    interval_ms : float, optional
        Time from one stored frame to the next in ms, in place of the file's. Each of two interleaved channels has
        twice this interval.
    pixel_mm : float, optional
        Distance between pixels in mm, in place of the file's.
    interleaved_count : int, optional
        How many channels alternate from frame to frame. By default, two or three are detected.

    Returns
    -------
    CameraMovie
        Frames (t, y, x), with `interval_ms` and `pixel_mm` where they are known.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.export(movie, "wave.npy")
    >>> cv.read_camera_movie("wave.npy", interval_ms=2, pixel_mm=0.5).frames.shape
    (31, 32, 32)
    """
    options = {"interval_ms": interval_ms, "pixel_mm": pixel_mm, "interleaved_count": interleaved_count}
    movie = read_sheet_or_volume(Path(path), channel, axes=axes, variable=variable, **options)
    if movie.tissue.dimensions != 2:
        raise InputError(
            f"{Path(path).name} has four axes, {movie.frames.shape}. Set axes, as in 'tcyx', or save one layer."
        )
    return movie


def read_sheet_or_volume(path: Path, channel: str | int | None = None, **options: Any) -> CameraMovie:
    """Like `read_camera_movie`, but the frames may be (t, z, y, x)."""
    stack = select_channel(_open_channels(path, channel is not None, **options), channel, path.name)
    return _make_movie(stack, path, channel, options)


def read_camera_channels(path: Path, **options: Any) -> dict[str, CameraMovie]:
    """Return every channel by its name or else its index. `options` are those of `read_camera_movie`."""
    stacks = _open_channels(path, False, **options)
    names = [stack.name for stack in stacks]
    return {
        name if name and names.count(name) == 1 else f"channel {index}": _make_movie(
            stack, path, index if len(stacks) > 1 else None, options
        )
        for index, (name, stack) in enumerate(zip(names, stacks, strict=True))
    }


def has_recording_metadata(path: Path) -> bool:
    """Return whether `path` is a directory of frames, or a TIFF stack with a scale or channels. It reads no stack."""
    with contextlib.suppress(InputError), translate_read_errors(path), warnings.catch_warnings(action="ignore"):
        if path.is_dir():
            return bool(find_sequences(path))
        if OPENERS.get(path.suffix.lower()) is open_tiff:
            stack, *others = open_tiff(path)
            return len(stack.frames) > 1 and bool(others or stack.interval_ms or stack.pixel_mm or "C" in stack.axes)
    return False


def _open_channels(path: Path, keep_redundant: bool, **options: Any) -> list[Stack]:
    validate_values(read_camera_movie, options)
    opener = open_directory if path.is_dir() else OPENERS.get(path.suffix.lower())
    if opener is None and path.exists():
        raise InputError(f"Cannot read {path.name} as a movie. Give one of {', '.join(OPENERS)}, or a directory.")
    with translate_read_errors(path):
        path = path.absolute()
        path.stat()
        assert opener
        stacks = open_matlab(path, options.get("variable")) if opener is open_matlab else opener(path)
        is_small = sum(stack.frames.nbytes for stack in stacks) <= LAZY_BYTES
        scales = {name: options[name] for name in ("interval_ms", "pixel_mm") if options.get(name)}
        channels = []
        for stack in stacks:
            stack = replace(stack, frames=stack.frames[:] if is_small else stack.frames, **scales)
            channels += split_channels(order_axes(stack, options.get("axes", "auto"), path.name), keep_redundant)
        count = options.get("interleaved_count")
        if len(channels) > 1 and not count:
            return channels
        return [part for stack in channels for part in split_interleaved(stack, count, path.name)]


def _make_movie(stack: Stack, path: Path, channel: str | int | None, options: dict[str, Any]) -> CameraMovie:
    frames, path = stack.frames, path.absolute()
    if isinstance(frames, LazyFrames):
        frames = _guard_frames(frames, path, functools.partial(_reopen_frames, path, channel, options))
    else:
        frames = np.ascontiguousarray(frames, frames.dtype.newbyteorder("="))
    time = (np.arange(len(frames)) + stack.offset) * (stack.interval_ms or 1.0)
    return CameraMovie(frames, stack.interval_ms, stack.pixel_mm, time=time, trust=stack.trust)


def _guard_frames(frames: LazyFrames, path: Path, reopen: Callable[[], LazyFrames]) -> LazyFrames:
    """Return `frames` that raise `InputError` once their file is replaced, as they hold no handle to it."""

    def get_signature() -> tuple[int, int]:
        status = path.stat()
        return status.st_ino, 0 if path.is_dir() else status.st_mtime_ns

    def read_slice(key: tuple[Any, ...]) -> np.ndarray:
        with translate_read_errors(path):
            if get_signature() != signature:
                raise InputError(f"{path.name} was replaced after it was opened. Read it again.")
            return np.asarray(frames[key])

    signature = get_signature()
    return LazyFrames(frames.shape, frames.dtype, read_slice, reopen=reopen)


def _reopen_frames(path: Path, channel: str | int | None, options: dict[str, Any]) -> LazyFrames:
    return read_sheet_or_volume(path, channel, **options).frames
