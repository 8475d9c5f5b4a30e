"""SciMedia MiCAM recordings: .rsh with .rsm and .rsd, and .gsd with .gsh."""

import re
import struct
import warnings
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.movies.camera.channels import count_interleaved_channels
from cardioviz.movies.camera.stack import Frames, Stack, concatenate_frames, map_frames, open_raw_frames, select_frames

OpenPart = Callable[[Path, int], Frames]
SAMPLE_TYPE = np.dtype("<i2")
GSD_FORMAT_OFFSET, GSD_DATA_OFFSET = 256, 972
GSD_FORMAT = struct.Struct("<7H14xf")  # stored size, skipped columns and rows, image size, frame count, interval in ms


def open_rsh(path: Path) -> list[Stack]:
    """Return a stack for each camera."""
    path = _find_sibling(path, ".rsh")
    header, _, file_list = path.read_text("latin-1").partition("Data-File-List")
    values = dict(reversed(re.findall(r"(\w+)[ \t]*=[ \t]*([^/\n]*)", header)))
    paths = [path.with_name(PureWindowsPath(name).name) for line in file_list.splitlines() if (name := line.strip())]
    data_paths = [part for part in paths if part.suffix.lower() == ".rsd"]
    if not data_paths:
        raise InputError(f"{path.name} is not a MiCAM header: it has no Data-File-List of .rsd files.")
    if not data_paths[0].exists():  # the files were renamed together
        renamed = [path.with_name(f"{path.stem}({index}).rsd") for index in range(len(data_paths))]
        data_paths = renamed if renamed[0].exists() else data_paths
    if missing := [part.name for part in data_paths if not part.exists()]:
        raise InputError(f"{path.name} needs {', '.join(missing)}. Put all of the recording's files in one directory.")
    width, height, left, right = (
        int(values.get(key, default)) for key, default in {"x": 128, "y": 100, "lskp": 20, "rskp": 8}.items()
    )
    if not (height > 0 and 0 <= left < width - right):
        raise InputError(f"{path.name} gives an empty image: x={width}, y={height}, lskp={left}, rskp={right}.")

    def open_part(part: Path, frame_count: int) -> Frames:
        frames = open_raw_frames(part, 0, (max(1, frame_count), height, width), SAMPLE_TYPE)
        return map_frames(frames, lambda block: block[..., left : width - right])  # the margins hold analogue inputs

    counts = [part.stat().st_size // (2 * width * height) for part in data_paths]
    frames = concatenate_frames(
        [open_part(part, max(counts)) for part in data_paths[:-1]] + [open_part(data_paths[-1], counts[-1])]
    )
    if len(frames) < int(values.get("page_frames", 0)):
        warnings.warn(f"{path.name} counts {values['page_frames']} frames, but has {len(frames)}.", stacklevel=2)
    is_dual = int(values.get("dual_cam", 0)) > 1
    if not re.search("DIF|DEF", values.get("sample_mode", "DIF")):  # CDS and FPN are absolute
        cameras = [select_frames(frames, slice(index, None, 1 + is_dual)) for index in range(1 + is_dual)]
    else:
        listed = [part for part in paths if part.suffix.lower() == ".rsm" and part.exists()]
        cameras = _restore_cameras(frames, is_dual, listed[0] if listed else _find_sibling(path, ".rsm"), open_part)
    interval_ms = _parse_interval(header)
    return [Stack(camera, "TYX", f"camera {index + 1}", interval_ms) for index, camera in enumerate(cameras)]


def _restore_cameras(frames: Frames, is_dual: bool, background_path: Path, open_part: OpenPart) -> list[Frames]:
    """Add the backgrounds to differential frames. Each camera's first frame is its background, if it is absolute."""
    levels = np.abs(frames[:4].astype(float)).mean((1, 2))
    reference_count = int(np.cumprod(levels[: 1 + is_dual] > 5 * levels[-1] + 10).sum())
    camera_count = reference_count or (2 if is_dual and count_interleaved_channels(frames) == 2 else 1)
    cameras: list[Frames] = []
    for index in range(camera_count):
        camera = select_frames(frames, slice(index, None, camera_count))
        background = camera[0] if reference_count else open_part(background_path, 1)[0]
        if reference_count:  # repeat the next frame in place of the background, which keeps the time axis
            camera = concatenate_frames([camera[1:2], select_frames(camera, slice(1, None))])
        cameras.append(_add_background(camera, background))
    return cameras


def open_gsd(path: Path) -> list[Stack]:
    header_path, path = _find_sibling(path, ".gsh"), _find_sibling(path, ".gsd")
    with path.open("rb") as file:
        data = file.read(GSD_DATA_OFFSET).ljust(GSD_DATA_OFFSET, b"\0")
    width, height, left, top, columns, rows, frame_count, interval_ms = GSD_FORMAT.unpack_from(data, GSD_FORMAT_OFFSET)
    header = header_path.read_text("latin-1") if header_path.exists() else ""
    frame_count = int(_find_number(header, "Number of frames|frame_number") or frame_count)  # the binary one overflows
    width = width or int(_find_number(header, "Image width") or 0)
    height = height or int(_find_number(header, "Image height") or 0)
    columns, rows = columns or width, rows or height
    if not (frame_count and 0 < left + columns <= width and 0 < top + rows <= height):
        raise InputError(f"{path.name} is not a MiCAM recording: it states {frame_count} frames of {width} × {height}.")
    stored = open_raw_frames(path, GSD_DATA_OFFSET, (frame_count + 1, height, width), SAMPLE_TYPE)
    stored_images = map_frames(stored, lambda block: block[:, top : top + rows, left : left + columns])
    frames = _add_background(select_frames(stored_images, slice(1, None)), stored_images[0])
    interval_ms = _parse_interval(header) or (float(f"{interval_ms:.7g}") if 0 < interval_ms < np.inf else None)
    return [Stack(frames, "TYX", interval_ms=interval_ms)]


def _add_background(differences: Frames, background: np.ndarray) -> Frames:
    counts = background.astype(np.uint16).astype(np.int32)
    return map_frames(differences, lambda block: block + counts)


def _find_sibling(path: Path, suffix: str) -> Path:
    """Return the file of the same recording with `suffix`, in the letter case of `path`."""
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def _find_number(header: str, key: str) -> float | None:
    match = re.search(rf"(?:{key})\s*[:=]\s*([0-9]+[.,]?[0-9]*)", header, re.IGNORECASE)
    return float(match[1].replace(",", ".")) if match else None


def _parse_interval(header: str) -> float | None:
    if rate_hz := _find_number(header, r"Frame rate \(Hz\)"):
        return 1000 / rate_hz
    match = re.search(r"sampl(?:e|ing)[_ ]time\s*[:=]\s*([0-9]+[.,]?[0-9]*)\s*([mu]?)s", header, re.IGNORECASE)
    return float(match[1].replace(",", ".")) * {"": 1e3, "m": 1, "u": 1e-3}[match[2].lower()] or None if match else None
