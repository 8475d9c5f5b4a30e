"""AVI, MP4 and GIF. Their playback rate is rarely the camera's, so they give no frame interval."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.movies.camera.stack import Stack, spool_frames

CONTAINERS = {".avi": "avi", ".mp4": "mov", ".mov": "mov"}  # ffmpeg's names


def open_video(path: Path) -> list[Stack]:
    """Decode the video once to a temporary file, because seeking in it is slow and inexact."""

    def write(file: Any) -> tuple[tuple[int, ...], np.dtype]:
        frame_count = 0
        for frame in _decode_gif(path) if path.suffix.lower() == ".gif" else _decode_video(path):
            file.write(frame)
            frame_count += 1
        if not frame_count:
            raise InputError(f"{path.name} holds no frames.")
        return (frame_count, *frame.shape), frame.dtype

    frames = spool_frames(write)
    return [Stack(frames, "TYXS"[: frames.ndim])]


def _decode_video(path: Path) -> Iterator[np.ndarray]:
    import imageio_ffmpeg

    def start_decoder(pixel_format: str, bit_count: int) -> Any:
        options = ["-xerror", "-f", CONTAINERS[path.suffix.lower()]]  # a playlist under a video's name is not followed
        return contextlib.closing(imageio_ffmpeg.read_frames(str(path), pixel_format, None, options, None, bit_count))

    try:
        with start_decoder("rgb24", 24) as decoder:
            metadata = next(decoder)
        stored_format, (width, height) = metadata["pix_fmt"], metadata["size"]
        is_grey, is_deep = stored_format.startswith("gray"), stored_format.split("(")[0].endswith(("le", "be"))
        pixel_format = (("rgb24", "rgb48le"), ("gray", "gray16le"))[is_grey][is_deep]
        dtype, shape = np.dtype("<u2" if is_deep else "u1"), (height, width, 3)[: 3 - is_grey]
        frame_count = 0
        with start_decoder(pixel_format, 8 * dtype.itemsize * (1 if is_grey else 3)) as decoder:
            next(decoder)
            for data in decoder:
                frame_count += 1
                yield np.frombuffer(data, dtype).reshape(shape)
    except (OSError, RuntimeError, IndexError, KeyError) as error:
        raise InputError(f"{path.name} is not a video, or is corrupt or truncated.") from error
    if frame_count < (metadata["duration"] - 0.01) * metadata["fps"] * 0.98 - 1:
        warnings.warn(f"{path.name} is truncated. Its first {frame_count} frames are read.", stacklevel=2)


def _decode_gif(path: Path) -> Iterator[np.ndarray]:
    from PIL import Image, ImageSequence

    with Image.open(path, formats=["GIF"]) as image:
        durations = [frame.info.get("duration", 0) for frame in ImageSequence.Iterator(image)]
        shortest = min(filter(None, durations), default=1)
        for frame, duration in zip(ImageSequence.Iterator(image), durations, strict=True):
            # Encoders merge identical frames into one of a longer duration.
            yield from [np.asarray(frame.convert("RGB"))] * max(1, round(duration / shortest))
