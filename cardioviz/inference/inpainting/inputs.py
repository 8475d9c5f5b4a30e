"""Validation of input frames and masks."""

from typing import Annotated, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.arrays import as_mask
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.core.resources import require_memory
from cardioviz.core.units import MS_PER_UNIT
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.inpainting.masked_movie import MaskedMovie
from cardioviz.movies.camera import as_frames
from cardioviz.movies.checks import EXCITATION_THRESHOLD
from cardioviz.movies.movie import Movie

Frames = Movie | ArrayLike
FrameInterval = Annotated[
    float | None,
    Parameter("Interval", "Time between the frames of an array of u. One unit is 12.9 ms.", positive=True),
]
Draws = Annotated[int, Parameter("Draws", "More draws improve the mean and the spread.", low=1, high=256)]
MIN_SIDE, MIN_OBSERVED = 16, 16
BYTES_PER_SAMPLE = 56  # results and temporary arrays, excluding the draws
U_RANGE = (-0.6, 1.6)  # allows for the noise used in training
MIN_BACKGROUND_FRACTION = 0.01  # a larger NaN region that touches the border is background, not dead pixels


def is_normalized(values: np.ndarray) -> bool:
    """Return whether `values` span the range of the model's u without normalisation."""
    low, high = np.quantile(values.ravel()[:: values.size // 100_000 | 1].astype(float), [0.001, 0.999])
    return bool(U_RANGE[0] < low < EXCITATION_THRESHOLD < high < U_RANGE[1])


def get_frames_and_interval(source: Frames, interval: float | None, name: str) -> tuple[Any, float | None]:
    """Return the frames of `source`, which may be lazy, and their interval in model units if it is known."""
    if isinstance(source, Movie) and source.time_unit != "model":
        interval_ms = source.interval if source.time_unit == "ms" and len(source) > 1 else None
        return source.voltage, interval or (interval_ms and round(interval_ms / MS_PER_UNIT, 4))
    if not isinstance(source, Movie):
        if interval is None:
            raise InputError(
                f"{name} is a bare array, so give interval=, the time between its frames in units of {MS_PER_UNIT} ms. "
                "To have it estimated from a recording, give cv.CameraMovie(array)."
            )
        return as_frames(source, name), interval
    if len(source) < 2:
        return source.voltage, interval
    if interval is not None and not np.isclose(interval, source.interval):
        raise InputError(f"interval is {interval:g}, but the frames of {name} lie {source.interval:g} apart. Omit it.")
    return source.voltage, round(source.interval, 6)


def read_masked_movie(
    frames: Frames, hidden: ArrayLike | None, interval: float | None, tissue: Tissue | None, model: AlievPanfilov | None
) -> MaskedMovie:
    values, interval = get_frames_and_interval(frames, interval, "frames")
    values = as_frames(values, "frames")
    shape = values.shape[1:]
    marked = np.zeros(shape, bool) if hidden is None else as_mask(hidden, "hidden")
    if marked.shape not in (shape, values.shape):
        if marked.shape == values.shape[:2]:
            raise InputError(
                f"frames has the shape {values.shape} and hidden has {marked.shape}, so time seems to be the last "
                "axis. Put it first, with np.moveaxis(frames, -1, 0)."
            )
        raise InputError(f"hidden has the shape {marked.shape}, but must have that of one frame, {shape}, or of all.")
    require_sides(values.shape)
    is_finite, always_marked = np.isfinite(values), marked.reshape(-1, *shape).all(0)
    if tissue:
        tissue.require_shape(always_marked, "A frame")
    mask = tissue.mask if tissue else ~find_background(~is_finite.any(0) & ~always_marked & (hidden is not None))
    is_measured = mask & ~marked & is_finite
    if (count := is_measured.any(0).sum()) < MIN_OBSERVED:
        extent = f"all but {count} pixels of the tissue" if count else "everything"
        raise InputError(
            f"The mask, with any NaN, hides {extent}. It must be true only on what was not measured, and leave "
            f"{MIN_OBSERVED} pixels or more. Without measurements, use generate."
        )
    return MaskedMovie(values, is_measured.all(0), Tissue(mask), interval, model, marked)


def require_inpainting_memory(shape: tuple[int, ...], draws: int, bytes_per_pixel: int) -> None:
    require_memory(
        (4 * draws + BYTES_PER_SAMPLE) * np.prod(shape, dtype=float) + bytes_per_pixel * np.prod(shape[-2:]),
        f"Filling {' × '.join(map(str, shape))} pixels",
        lambda fraction: f"Crop the movie or cut it to {fraction:.0%} of its size, or ask for fewer draws.",
    )


def require_sides(shape: tuple[int, ...]) -> None:
    if min(shape[1:]) < MIN_SIDE:
        raise InputError(
            f"Frames of {shape[1]} × {shape[2]} are too small to show waves: each side needs {MIN_SIDE} pixels. "
            "The axes must be (t, y, x), with no colours. Place electrodes on a finer grid, and hide the rest."
        )


def find_background(missing: np.ndarray) -> np.ndarray:
    """Return the background of the `missing` pixels. Optical mapping software masks it with NaN."""
    labels = scipy.ndimage.label(missing)[0]
    border = np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]
    large = np.bincount(labels.ravel()) > MIN_BACKGROUND_FRACTION * missing.size
    return missing & large[labels] & np.isin(labels, border)
