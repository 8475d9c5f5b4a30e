"""Conversion of any simulated, generated or recorded movie to the normalised form that measurements use."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.maps import Grid, PackedGrid
from cardioviz.analysis.preprocessing.frames import bin_pixels, load_frames
from cardioviz.analysis.preprocessing.record import Preprocessing
from cardioviz.analysis.preprocessing.spatial import blur
from cardioviz.core.arrays import as_mask, as_numbers, format_shape
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.trust import get_trust
from cardioviz.movies.camera import FrameTime, PixelSize
from cardioviz.movies.camera.channels import require_single_channel
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.simulation.initial_conditions import DEFAULT_MODEL

TYPICAL_RANGE_MV = (-85.0, 25.0)
MAX_PACKED_SHARE = 0.5  # of a volume's voxels; a fuller one is measured in place

Smoothing = Annotated[
    float | None,
    Parameter("Smoothing", "Gaussian sigma in pixels. By default, set from the noise level.", 0, 20, step=0.5),
]
Polarity = Annotated[
    Literal["auto", "up", "down"],
    Parameter("Upstroke", "Direction of the upstroke in a recording. auto detects it from the slope."),
]
TemporalSmoothing = Annotated[
    float,
    Parameter("Time filter", "Gaussian sigma in frames. The measurements already average as needed.", 0, 100, step=0.5),
]
Binning = Annotated[int, Parameter("Binning", "Average squares of this many pixels a side.", 1, 64)]
Motion = Annotated[
    Literal["auto", "correct", "keep"], Parameter("Motion", "auto corrects motion by optical flow if it detects any.")
]
Drift = Annotated[
    Literal["remove", "keep"], Parameter("Drift", "Whether to subtract a baseline through the diastolic levels.")
]


class PreprocessingOptions(TypedDict, total=False):
    """The keywords of `read`, which every measurement also accepts."""

    interval_ms: float | None
    pixel_mm: float | None
    smoothing: float | None
    upstroke: Literal["auto", "up", "down"]
    temporal_smoothing: float
    binning: int
    motion: Literal["auto", "correct", "keep"]
    drift: Literal["remove", "keep"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Waves(Movie):
    """A preprocessed `Movie`: its voltage ranges from 0 at rest to 1, and its time is in ms or frames."""

    grid: Grid
    is_state: bool = False  # if true, results have no time axis
    preprocessing: Preprocessing | None = None  # of a recording

    def __repr__(self) -> str:
        steps = f"\n{self.preprocessing}" if self.preprocessing else ""
        return f"Waves({len(self)} frames of {format_shape(self.mask.shape)}, {self.mask.sum()} pixels){steps}"

    @property
    def mask(self) -> np.ndarray:
        return self.grid.mask

    @property
    def flat(self) -> np.ndarray:
        """The voltage as (t, pixels)."""
        return self.voltage.reshape(len(self), -1)

    @property
    def active_pixel_mask(self) -> np.ndarray:
        """`mask` without constant pixels, whose borders cause false phase singularities."""
        if self.grid.tissue:
            return self.mask
        if self.is_state:
            return self.mask & self[0].stack_fields().any(0)
        flat = self.flat
        varies = (flat[:: 1 + len(flat) // 8] != flat[0]).any(0)
        candidates = np.flatnonzero(~varies & self.mask.ravel())
        varies[candidates] = (flat.take(candidates, 1) != flat[0, candidates]).any(0)
        return self.mask & varies.reshape(self.mask.shape)

    def interpolate_time(self, frames: np.ndarray) -> np.ndarray:
        """Return the times of fractional frame indices, which may lie beyond the last."""
        overrun = np.maximum(frames - (len(self) - 1), 0) * (self.time[-1] - self.time[-2:][0])
        return np.interp(frames, np.arange(len(self.time)), self.time) + overrun

    def require_frames(self, minimum: int, operation: str) -> None:
        if len(self) < minimum:
            raise InputError(f"{operation} needs {minimum} frames or more, not {len(self)}.")

    def get_time_columns(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """Return the frame and time columns of a table with rows at `frames`."""
        return {"frame": frames} | ({"time_ms": self.time[frames]} if self.time_unit == "ms" else {})


Source = Movie | State | ArrayLike


@validate_arguments
def read(
    source: Source,
    mask: ArrayLike | None = None,
    *,
    interval_ms: FrameTime = None,
    pixel_mm: PixelSize = None,
    smoothing: Smoothing = None,
    upstroke: Polarity = "auto",
    temporal_smoothing: TemporalSmoothing = 0.0,
    binning: Binning = 1,
    motion: Motion = "auto",
    drift: Drift = "remove",
) -> Waves:
    """Preprocess a movie, a state or an array for measurement.

    Every measurement calls this. Call it once beforehand to take several measurements from a long recording. A
    recording is smoothed and normalised pixel by pixel, and pixels that are NaN or have no signal are masked.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    interval_ms : float, optional
        Time between frames in ms.
    pixel_mm : float, optional
        Distance between pixels in mm.
    smoothing : float, optional
        Gaussian sigma in pixels. By default, set from the noise level.
    upstroke : {'auto', 'up', 'down'}
        Direction of the upstroke in a recording. auto detects it from the slope.
    temporal_smoothing : float
        Gaussian sigma in frames.
    binning : int
        Average squares of this many pixels a side. Results are on the coarser grid.
    motion : {'auto', 'correct', 'keep'}
        auto corrects motion by optical flow if it detects any.
    drift : {'remove', 'keep'}
        Whether to subtract a baseline through the diastolic levels.

    Returns
    -------
    Waves
        Every measurement takes it as its `source`. Its `preprocessing` says what was done to a recording.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.read(3000 - 200 * movie.voltage, interval_ms=2, pixel_mm=0.5).time_unit
    'ms'
    """
    has_recording_options = (temporal_smoothing, binning, motion == "correct", upstroke == "down") != (
        0,
        1,
        False,
        False,
    )
    if isinstance(source, Waves):
        is_changed = has_recording_options or (upstroke, motion, drift) != ("auto", "auto", "remove")
        if is_changed or any(option is not None for option in (mask, interval_ms, pixel_mm, smoothing)):
            raise InputError("source was read already. Pass mask and the other options to `analysis.read`.")
        if isinstance(grid := source.grid, PackedGrid):
            fields = source.map_fields(lambda frames: grid.expand(frames, 0))
            return source.replace_attributes(fields=fields, grid=replace(grid.box, mask=grid.expand(grid.mask, False)))
        return source
    source = source.as_movie() if hasattr(source, "as_movie") else source  # a heart or a lab
    if hasattr(source, "hidden") and not cast(Any, source).fitted:  # an inpainted recording keeps its scales
        source = cast(Any, source).movie
    if isinstance(source, State) or (isinstance(source, Movie) and source.model):
        if interval_ms is not None or has_recording_options:
            raise InputError(
                "interval_ms, upstroke, temporal_smoothing, binning and motion apply to recordings only. "
                "Omit them for a simulated source."
            )
        return _read_model_fields(source, mask, pixel_mm, smoothing)
    from cardioviz.analysis.preprocessing.pipeline import Settings, preprocess_frames

    trust, time, is_movie = get_trust(source), None, isinstance(source, Movie) or hasattr(source, "hidden")
    if isinstance(source, Movie):
        pixel_mm = pixel_mm or getattr(source, "pixel_mm", None)
        source, time = source.voltage, None if interval_ms else source.time_ms
    elif hasattr(source, "hidden"):  # an inpainting result, whose mean is on the input grid
        source = cast(Any, source).mean
    elif hasattr(source, "draws"):
        raise InputError("source is a reconstruction, which has one frame of one field. Measure a movie or a state.")

    frames: Any = source if hasattr(source, "shape") else as_numbers(source, "The movie")  # a lazy array stays unread
    shape = frames.shape
    if len(shape) not in (3, 4) or 0 in shape:
        raise InputError(f"An array of frames has the axes (t, y, x) or (t, z, y, x), not the shape {shape}.")
    voltage = load_frames(frames, binning)
    if not is_movie:
        require_single_channel(voltage, "source")
    valid = bin_pixels(_intersect_mask(mask, np.ones(shape[1:], bool)), binning) == 1
    if not valid.any():
        raise InputError(f"The mask leaves no whole square at binning={binning}.")
    valid, record = preprocess_frames(voltage, valid, Settings(smoothing, temporal_smoothing, upstroke, motion, drift))
    unit: Any = "ms" if interval_ms or time is not None else "frames"
    time = np.arange(len(voltage)) * float(interval_ms or 1) if time is None else time
    fields, grid = {DEFAULT_MODEL.state_names[0]: voltage}, Grid(valid, pixel_mm and pixel_mm * binning)
    return Waves(time, fields, grid.medium, None, time_unit=unit, trust=trust, grid=grid, preprocessing=record)


def read_nodes(source: Source, mask: ArrayLike | None = None, **reading: Unpack[PreprocessingOptions]) -> Waves:
    """Like `read`, but the frames of a simulated heart are (t, nodes), on a `PackedGrid`."""
    source = source.as_movie() if hasattr(source, "as_movie") else source
    if isinstance(source, Waves) and isinstance(source.grid, PackedGrid):
        return source
    if not (isinstance(source, Movie) and source.tissue.mask.ndim == 3 and (source.model or isinstance(source, Waves))):
        return read(source, mask, **reading)
    # One frame validates the arguments, and gives the grid.
    grid = read(source[:1], mask, **reading).grid
    if not grid.tissue or grid.mask.ndim != 3 or grid.mask.mean() > MAX_PACKED_SHARE or reading.get("smoothing"):
        return read(source, mask, **reading)
    packed = PackedGrid.from_box(grid)
    if isinstance(source, Waves):
        return source.replace_attributes(fields=source.map_fields(packed.pack), grid=packed)
    return _read_model_fields(source, None, None, None, packed)


def _read_model_fields(
    source: Movie | State,
    mask: ArrayLike | None,
    pixel_mm: float | None,
    sigma: float | None,
    packed: PackedGrid | None = None,
) -> Waves:
    """Wrap a model's fields, which have a known range and no noise."""
    if isinstance(source, Movie):
        tissue, model, time = source.tissue, source.model, cast(np.ndarray, source.time_ms)
        fields = source.map_fields(packed.pack if packed else lambda frames: np.ascontiguousarray(frames, np.float32))
        valid, pixel_mm = packed.mask if packed else _intersect_mask(mask, tissue.mask), pixel_mm or tissue.voxel_mm
    else:
        tissue, time, fields = None, np.zeros(1), source.map_fields(lambda values: values[None])
        model = DEFAULT_MODEL if tuple(fields) == DEFAULT_MODEL.state_names else None
        valid = _intersect_mask(mask, np.ones(source.voltage.shape, bool))
    if not len(time):
        raise InputError("The movie has no frames.")
    name, voltage = next(iter(fields.items()))
    if not (finite := np.isfinite(voltage.sum(0))).all():
        fields[name], valid = np.where(finite, voltage, 0), _intersect_mask(finite, valid)
    if name == "voltage":  # in mV
        rest, peak = (model.variables[0].rest, model.variables[0].peak) if model else TYPICAL_RANGE_MV
        fields[name], model = _normalize_millivolts(fields[name], valid, rest, peak, bool(packed)), None
    if sigma:
        fields = {name: frames.copy() for name, frames in fields.items()}
        for frames in fields.values():
            blur(frames, valid, sigma)
    grid = replace(packed, mask=valid) if packed else Grid(valid, pixel_mm, tissue)
    return Waves(time, fields, grid.medium, model, time_unit="ms", trust=source.trust, grid=grid, is_state=not tissue)


def _normalize_millivolts(
    voltage: np.ndarray, mask: np.ndarray, rest: float, peak: float, in_place: bool
) -> np.ndarray:
    """Use the movie's own range where it shows one, because coupling, drugs and pacing move that of a lone cell."""
    minima, maxima, span = voltage.min(0), voltage.max(0)[mask], peak - rest
    is_recovered, maxima = mask & (minima < rest + 0.3 * span), maxima[maxima > rest + 0.55 * span]
    typical = np.median(minima[is_recovered]) if is_recovered.any() and len(voltage) > 1 else rest
    resting_counts, limits = np.zeros(mask.shape, np.int32), minima + 0.01 * span
    for frame in voltage:
        resting_counts += frame < limits
    has_own_rest = is_recovered & (resting_counts > 2)  # it dwells at its minimum
    low, high = np.where(has_own_rest, minima, np.float32(typical)), np.median(maxima) if len(maxima) else peak
    normalized = np.subtract(voltage, low, out=voltage if in_place else None)
    normalized /= np.float32(high) - low
    return normalized


def _intersect_mask(mask: ArrayLike | None, tissue: np.ndarray) -> np.ndarray:
    if mask is None:
        return tissue
    mask = as_mask(mask, "mask")
    if mask.shape != tissue.shape:
        raise InputError(f"mask has the shape {mask.shape}, but must have that of one frame: {tissue.shape}.")
    if not (mask & tissue).any():
        raise InputError("The mask leaves no pixel. It must be true on the pixels to measure.")
    return mask & tissue
