"""The movie type of recordings."""

from typing import Annotated, Any, cast

import numpy as np

from cardioviz.core.arrays import as_numbers, format_shape
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_values
from cardioviz.core.trust import Trust
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.storage.lazy import LazyFrames

FrameTime = Annotated[
    float | None, Parameter("Frame (ms)", "Time from one stored frame to the next.", positive=True, step=0.1)
]
PixelSize = Annotated[float | None, Parameter("Pixel (mm)", "Distance between pixels.", positive=True, step=0.05)]


class CameraMovie(Movie[None]):
    """A `Movie` of `frames` (t, y, x) in any unit. `interval_ms` and `pixel_mm` are its scales, where known."""

    pixel_mm: float | None

    def __init__(
        self,
        frames: Any,
        interval_ms: FrameTime = None,
        pixel_mm: PixelSize = None,
        *,
        time: Any = None,
        trust: Trust | None = None,
    ) -> None:
        validate_values(CameraMovie.__init__, {"interval_ms": interval_ms, "pixel_mm": pixel_mm})
        if not isinstance(frames, LazyFrames):
            frames = as_frames(frames, "frames", volumes=True)
        time = np.arange(len(frames)) * float(interval_ms or 1) if time is None else np.asarray(time)
        tissue, unit = Tissue(np.ones(frames.shape[1:], bool)), "ms" if interval_ms else "frames"
        super().__init__(time, {"frames": frames}, tissue, None, time_unit=cast(Any, unit), trust=trust)
        vars(self).update(_interval_ms=interval_ms, pixel_mm=pixel_mm)

    @property
    def interval_ms(self) -> float | None:
        return self._interval_ms and (float(self.time[1] - self.time[0]) if len(self) > 1 else self._interval_ms)

    def __repr__(self) -> str:
        return f"CameraMovie({len(self)} frames of {format_shape(self.tissue.shape)}, {self.frames.dtype})"


def as_frames(values: Any, name: str, volumes: bool = False) -> np.ndarray:
    """Return `values` as (t, y, x), or with `volumes` also (t, z, y, x). Masked values become NaN."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.result_type(values, np.float32)), np.nan)
    frames = as_numbers(values, name)
    if not 2 <= frames.ndim <= 3 + volumes or not frames.size:
        raise InputError(f"{name} must have the axes (t, y, x), none of them empty, not the shape {frames.shape}.")
    return frames[None] if frames.ndim == 2 else frames
