"""Encoding of RGB image streams as video."""

import contextlib
import itertools
import subprocess
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cardioviz.core.units import FRAMES_PER_SECOND
from cardioviz.storage.atomic import write_atomically

PICTURE_SUFFIXES = (".mp4", ".gif", ".png")
# A palette for each frame keeps ffmpeg from buffering the whole GIF.
GIF_FILTER = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
ENCODER_OPTIONS = {
    ".mp4": ["-vcodec", "libx264", "-pix_fmt", "yuv420p", "-preset", "veryfast", "-crf", "20"],
    ".gif": ["-vcodec", "gif", "-pix_fmt", "pal8", "-vf", GIF_FILTER],
}


def write_pictures(images: Iterator[np.ndarray], path: Path, overwrite: bool) -> None:
    """Stream `images` to .mp4 or .gif, or write the last one as .png."""
    from PIL import Image

    with write_atomically(path, overwrite) as temporary_path:
        if temporary_path.suffix == ".png":
            Image.fromarray(deque(images, maxlen=1)[0]).save(temporary_path)
        else:
            _encode_video(images, temporary_path)


def _encode_video(images: Iterator[np.ndarray], path: Path) -> None:
    """ffmpeg is run directly, because `imageio_ffmpeg.write_frames` ignores its exit status."""
    from imageio_ffmpeg import get_ffmpeg_exe

    first = next(images)
    height, width, _ = first.shape
    command = [get_ffmpeg_exe(), "-v", "error", "-xerror", "-f", "rawvideo", "-pix_fmt", "rgb24"]
    command += ["-s", f"{width}x{height}", "-r", str(FRAMES_PER_SECOND), "-i", "-", *ENCODER_OPTIONS[path.suffix]]
    # With Python's signal settings, a file size limit gives an error message in place of SIGXFSZ.
    ffmpeg: Any = subprocess.Popen(
        [*command, str(path)], stdin=subprocess.PIPE, stderr=subprocess.PIPE, restore_signals=False
    )
    try:
        with contextlib.suppress(BrokenPipeError):  # ffmpeg has failed, and its log has the cause
            for image in itertools.chain([first], images):
                ffmpeg.stdin.write(np.ascontiguousarray(image))
    finally:
        log = ffmpeg.communicate()[1].decode(errors="replace").strip()
    if ffmpeg.returncode or log:
        cause = log.partition("\n")[0].rpartition(": ")[2]
        raise OSError(f"ffmpeg failed ({cause or f'exit status {ffmpeg.returncode}'})")
