"""Preprocessing of a wall's simulated or recorded surfaces into the five frames that the bulk network reads."""

from dataclasses import dataclass, replace

import numpy as np

from cardioviz.analysis.preprocessing import signals
from cardioviz.analysis.preprocessing.normalization import RESTING_FRACTION, find_signal_masks, fit_baseline_and_gain
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import InputError, OutOfRangeError
from cardioviz.core.resources import require_memory
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.inpainting.inputs import Frames, get_frames_and_interval, is_normalized, require_sides
from cardioviz.inference.inpainting.resampling import resample
from cardioviz.inference.inpainting.results import Scale
from cardioviz.movies.camera import CameraMovie, as_frames
from cardioviz.movies.movie import Movie
from cardioviz.networks.catalogue import FRAMES

LAYERS, BULK_INTERVAL = 40, 8
PERIOD, WAVELENGTH = 43.0, 52.0  # on the surface of the training bulk, in time units and pixels
ZOOM_TOLERANCE = 1.3  # the training wavelength varies by about this factor, so a smaller zoom only blurs
MAX_TWIST_ERROR = 15  # degrees
MAX_CONSTANT_FRACTION = 0.02  # of the surface, which may be constant at the ends of filaments


@dataclass(frozen=True, eq=False)
class Surfaces:
    """`u` is (surface, 5, y, x) on the input's grid, the top first."""

    u: np.ndarray
    scale: Scale
    moving: bool

    def to_network_grid(self) -> list[np.ndarray]:
        grid = [max(16, round(side * self.scale.zoom)) for side in self.u.shape[2:]]
        return [resample(frames, (FRAMES, *grid)) for frames in self.u]

    def to_input_grid(self, volume: np.ndarray) -> np.ndarray:
        """Resample the network's layers to the input's grid."""
        return resample(volume, (LAYERS, *self.u.shape[2:])).clip(0, 1)


def read_surfaces(top: Frames, bottom: Frames | None, interval: float | None) -> Surfaces:
    sources = {"top": top} if bottom is None else {"top": top, "bottom": bottom}
    movies, intervals = zip(*(_read_frames(source, interval, name) for name, source in sources.items()), strict=True)
    if movies[0].shape != movies[-1].shape or intervals[0] != intervals[-1]:
        raise InputError(
            f"top has the shape {movies[0].shape} and bottom {movies[-1].shape}. They must have the same frames, at "
            "the same interval and on the same grid."
        )
    all_pixels, count = np.ones(movies[0].shape[1:], bool), len(movies[0])
    stride = BULK_INTERVAL / (intervals[0] or np.nan)
    samples = [signals.sample_traces(frames, all_pixels) for frames in movies]
    if is_normalized(np.hstack(samples)) and (np.isclose(stride, np.round(stride)) or not isinstance(top, CameraMovie)):
        if not np.isclose(stride, round(stride) or 1):
            raise OutOfRangeError(
                f"The network reads frames {BULK_INTERVAL} units apart, which an interval of {intervals[0]:g} does not "
                "give. Use 8, 4, 2, 1 or another that divides 8."
            )
        u = np.array([_select_window(frames, round(stride)) for frames in movies])
        return Surfaces(u, Scale(BULK_INTERVAL, round(stride)), bool(np.ptp(u, axis=1).max() > 0.3))

    if not all(map(signals.detect_motion, samples)):
        u = np.array([_select_window(frames, 1) for frames in movies])
        return Surfaces((u - u.min()) / (np.ptp(u) or 1), Scale(BULK_INTERVAL, 1, min(1, 128 / max(u.shape))), False)
    if not (period := signals.find_period(np.hstack(samples))):
        raise InputError(
            f"Nothing repeats in these {count} frames: too few frames to find the waves' period and levels, or not "
            f"wave data. Give two beats or more, or u from 0 to 1 with an interval that divides {BULK_INTERVAL}."
        )
    stride, inverted = period * BULK_INTERVAL / PERIOD, [bool(signals.detect_inversion(part, 0)) for part in samples]
    wavelength = float(np.mean([signals.find_wavelength(frames, all_pixels, period) for frames in movies]))
    zoom = float(np.clip(WAVELENGTH / wavelength, 0, 3))
    scale = Scale(BULK_INTERVAL, stride, zoom, inverted[0], period, wavelength)
    normalized = (_normalize_surface(*pair, count / period) for pair in zip(movies, inverted, strict=True))
    u = np.array([_select_window(frames, stride) for frames in normalized])
    return Surfaces(u, replace(scale, zoom=1.0) if 1 / ZOOM_TOLERANCE < zoom < ZOOM_TOLERANCE else scale, True)


def _read_frames(source: Frames, interval: float | None, name: str) -> tuple[np.ndarray, float | None]:
    values, interval = get_frames_and_interval(source, interval, name)
    if isinstance(source, Movie) and source.model:
        require_trained_wall(source.tissue, source.model)
        values = values[:, 0 if name == "top" else -1] if source.tissue.mask.ndim == 3 else values
    frames = as_frames(values, name)
    require_sides(frames.shape)
    byte_count = frames.size + 12 * LAYERS * frames[0].size
    require_memory(byte_count, f"A wall beneath {name}", lambda fraction: f"Crop it to {fraction:.0%} of its area.")
    if len(frames) < FRAMES:
        raise InputError(f"{name} has too few frames: {len(frames)}. The network reads {FRAMES}, with time first.")
    if not np.isfinite(frames).all():
        raise InputError(f"{name} holds NaN or infinity. The bulk network needs the whole surface: crop it.")
    return frames, interval


def _normalize_surface(frames: np.ndarray, inverted: bool, beats: float) -> np.ndarray:
    all_pixels = np.ones(frames.shape[1:], bool)
    if (background := 1 - find_signal_masks(frames, all_pixels, beats)[1].mean()) > MAX_CONSTANT_FRACTION:
        raise OutOfRangeError(
            f"{background:.0%} of the pixels show no signal, and the bulk network supports no background. "
            "Crop the movie to whole tissue."
        )
    u = fit_baseline_and_gain(frames, all_pixels, beats, inverted).normalize(frames)
    # The network mistakes a baseline of 0.02 for an intramural wave, while -0.02 has no effect.
    return u - np.median(u[u < RESTING_FRACTION / 2]) - np.float32(0.005)


def _select_window(frames: np.ndarray, stride: float) -> np.ndarray:
    positions = len(frames) - 1 - stride * np.arange(FRAMES)[::-1]
    if positions[0] < 0:
        raise InputError(
            f"The movie has too few frames: {len(frames)}, where {len(frames) - positions[0]:.0f} are needed to span "
            f"{FRAMES} that lie {BULK_INTERVAL} units apart."
        )
    before, after = (frames[side(positions).astype(int)].astype(np.float32) for side in (np.floor, np.ceil))
    return before + (positions % 1).astype(np.float32)[:, None, None] * (after - before)


def require_trained_wall(tissue: Tissue, model: CellModel) -> None:
    if model != AlievPanfilov.preset("bulk"):
        raise OutOfRangeError("The bulk network was trained on the bulk preset only. Use the solver for others.")
    if not tissue.mask.all():
        raise OutOfRangeError("The bulk network supports no scar or fibrosis. Crop the movie to whole tissue.")
    if tissue.mask.ndim == 3 and (tissue.shape[0], tissue.spacing) != (LAYERS, 1):
        raise OutOfRangeError(
            f"The bulk network needs {LAYERS} layers at spacing 1, not {tissue.shape[0]} at {tissue.spacing:g}. "
            "Use Tissue.bulk()."
        )
    if tissue.mask.ndim == 3:
        fibres = np.zeros((2, 3)) + 1 / 3**0.5 if tissue.fibres is None else tissue.fibres[:, 0, 0]
        twist = np.degrees(np.arccos(abs((fibres[1:] * fibres[:-1]).sum(1)).clip(max=1)).sum())
        if abs(twist - 90) > MAX_TWIST_ERROR or not 0.2 <= tissue.d_across / tissue.d_along <= 0.3:
            raise OutOfRangeError(
                f"The bulk network needs fibres with a twist of 90° and d_across=0.25, not {twist:.0f}° and "
                f"{tissue.d_across:g}. Use Tissue.bulk()."
            )
