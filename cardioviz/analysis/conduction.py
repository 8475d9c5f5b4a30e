"""Conduction velocity, its anisotropy, and lines of block."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.beat_times import Beats, get_beats
from cardioviz.analysis.beats import After, Beat
from cardioviz.analysis.maps import Grid, Map, format_column_name, propagate_trust
from cardioviz.analysis.neighbours import diffuse_values, find_adjacent_pairs
from cardioviz.analysis.preprocessing.signals import sample_indices
from cardioviz.analysis.preprocessing.spatial import blur
from cardioviz.analysis.slowness import MIN_R_SQUARED, convert_to_velocity, fit_gradients, select_activation
from cardioviz.analysis.waves import PreprocessingOptions, Source, Waves, read_nodes
from cardioviz.core.arrays import label_components
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.geometry.sampling import Sampler

if TYPE_CHECKING:
    import pandas as pd

Radius = Annotated[int, Parameter("Radius", "Radius of the plane fit, in pixels.", low=1, high=10)]
Slowing = Annotated[float, Parameter("Slowing", "Block is this many times the median delay between pixels.", 2, 1000)]
REPOLARIZATION_LEVEL = 0.3
MAX_RESOLVED_STEP = 0.6  # of the amplitude in one frame; a steeper upstroke cannot be interpolated
MIN_EQUALIZED_FRAMES = 8
TARGET_GRADIENT_NOISE, MAX_AVERAGING = 0.12, 8.0  # relative to the gradient, and a sigma in pixels
MIN_COHERENCE = 0.7  # the length of the mean gradient, over the mean length
DIRECTION_COUNT, MIN_DIRECTION_COUNT, MIN_DIRECTION_SHARE = 18, 6, 0.01  # sectors of half a turn


@dataclass(frozen=True, eq=False, repr=False)
class Velocity(Map):
    """A map of speed, with `vectors` ``(*grid, ndim)`` in the same unit and the component order of `fibres`."""

    vectors: np.ndarray

    def sample_arrays(self, sampler: Sampler) -> dict[str, np.ndarray]:
        """Return the speed, and its `direction` as unit vectors (x, y, z) in the mesh's coordinates."""
        vectors = np.column_stack([sampler.interpolate_finite(self.vectors[..., axis]) for axis in range(3)])
        if self.tissue.is_grid:
            vectors = vectors[:, ::-1] @ self.tissue.directions.T.astype(np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return super().sample_arrays(sampler) | {"direction": vectors / lengths.clip(1e-30)}

    def _get_value_columns(self, finite: np.ndarray) -> dict[str, np.ndarray]:
        axes = "xyz" if finite.ndim == 1 else "zyx"[-finite.ndim :]
        parts = zip(axes, self.vectors[finite].T, strict=True)
        components = {format_column_name(f"v{axis}", self.unit): part for axis, part in parts}
        return super()._get_value_columns(finite) | components


@propagate_trust
@validate_arguments
def velocity(
    source: Source,
    mask: ArrayLike | None = None,
    after: After = 0.0,
    radius: Radius = 3,
    *,
    beat: Beat = None,
    **reading: Unpack[PreprocessingOptions],
) -> Velocity:
    """Map the conduction velocity of the wavefront of `activation_time`. It is NaN at sources and collisions.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    after : float
        Start of the measured interval, in ms, or in frames if the source has no time scale.
    radius : int
        Radius of the plane fit, in pixels.
    beat : int, optional
        A row of `detect_beats`. By default, paced beats are averaged.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Velocity
        Conduction velocity, in cm/s where both scales are known.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.velocity(movie, pixel_mm=0.5).unit
    'cm/s'
    """
    waves = read_nodes(source, mask, **reading)
    beats = get_beats(waves)
    rises, falls = beats.find_times(REPOLARIZATION_LEVEL)
    if is_undersampled := _is_undersampled(beats):
        rises = _equalize_phases(rises, waves.time)
    activation = select_activation(beats, rises, beat, after)
    pixels = np.flatnonzero(np.isfinite(activation.times))
    ends = falls if activation.rises is rises else None
    fitted, r_squared = fit_gradients(waves, activation.rises, ends, pixels, activation.slots[pixels], radius)
    gradient = np.full((fitted.shape[1], waves.mask.size), np.nan, np.float32)
    if sigma := _choose_averaging(waves, fitted, r_squared, radius, is_undersampled):
        gradient[:, pixels] = fitted.T
        gradient = _average_gradients(gradient, waves.grid, sigma)
    else:
        gradient[:, pixels] = np.where(r_squared > MIN_R_SQUARED, fitted.T, np.nan)
    vectors, unit = convert_to_velocity(waves, gradient.T)
    speeds, components = (waves.grid.expand(values) for values in (np.linalg.norm(vectors, axis=-1), vectors.T))
    return Velocity("Velocity", speeds, unit, waves.grid.full, np.ascontiguousarray(np.moveaxis(components, 0, -1)))


def _is_undersampled(beats: Beats) -> bool:
    pixels = np.flatnonzero(beats.counts)
    traces = beats.waves.flat.take(pixels[sample_indices(len(pixels), 128)], 1)
    return bool(len(pixels) and np.median(np.diff(traces, axis=0).max(0)) > MAX_RESOLVED_STEP)


def _equalize_phases(rises: np.ndarray, frame_times: np.ndarray) -> np.ndarray:
    """Spread the times evenly between frames, as true ones are. Interpolation of a steep upstroke bunches them."""
    frames, phases = np.divmod(np.interp(rises, frame_times, np.arange(len(frame_times))), 1)
    is_interpolated = phases > 0
    if len(np.unique(frames[is_interpolated])) < MIN_EQUALIZED_FRAMES:
        return rises
    ranks = np.linspace(0, 1, 33)
    phases = np.where(is_interpolated, np.interp(phases, np.quantile(phases[is_interpolated], ranks), ranks), phases)
    return np.interp(frames + phases, np.arange(len(frame_times)), frame_times)


def _choose_averaging(
    waves: Waves, gradient: np.ndarray, r_squared: np.ndarray, radius: int, is_undersampled: bool
) -> float:
    """Return the sigma in pixels that removes noise, or the stripes of a front that jumps from frame to frame."""
    is_fitted = np.isfinite(r_squared)
    if not (length := np.linalg.norm(gradient[is_fitted], axis=1)).any():
        return 0.0
    sigma, smoothing = 0.0, waves.preprocessing.smoothing if waves.preprocessing else 0
    if is_undersampled:
        sigma = 0.5 * np.diff(waves.time).mean() / np.mean(np.minimum(length, np.quantile(length, 0.99) or np.inf))
    if smoothing:  # the residual of the fit understates noise that is as smooth as the plane
        unexplained = np.clip(1 - np.median(r_squared[is_fitted]), 0, 0.9)
        noise = (unexplained / (1 - unexplained)) ** 0.5 * max(0.5, 1.5 * smoothing / radius)
        width = np.hypot(radius / 2, smoothing)
        sigma = max(sigma, width * max(0, noise / TARGET_GRADIENT_NOISE - 1) ** 0.5)
    return float(min(sigma, MAX_AVERAGING)) if sigma > 0.8 else 0.0


def _average_gradients(gradient: np.ndarray, grid: Grid, sigma: float) -> np.ndarray:
    """Smooth `gradient` (axis, pixels). It becomes NaN where the directions disagree, as at a collision or a source."""
    length = np.linalg.norm(gradient, axis=0)
    is_fitted = np.isfinite(length)
    layers = np.nan_to_num(np.concatenate([gradient, length[None]]))
    if grid.mask.ndim == 1:
        pairs = find_adjacent_pairs(grid, is_fitted)
        layers = diffuse_values(layers.T, pairs, sigma, 2 if grid.medium.is_thin else 3).T
    else:
        blur(layers, is_fitted.reshape(grid.mask.shape), sigma)
    return np.where(is_fitted & (np.linalg.norm(layers[:-1], axis=0) > MIN_COHERENCE * layers[-1]), layers[:-1], np.nan)


@propagate_trust
def fit_anisotropy(velocity: Velocity) -> "pd.DataFrame":
    """Fit the velocity along and across fibres to a sheet that is paced from a point.

    Parameters
    ----------
    velocity : Velocity
        A result of `velocity`.

    Returns
    -------
    DataFrame
        One row. The fibre angle is from x towards y. It is NaN unless the front travels in many directions.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> float(cv.analysis.fit_anisotropy(cv.analysis.velocity(movie))["ratio"].isna().mean())
    1.0
    """
    import pandas as pd

    if not isinstance(velocity, Velocity) or velocity.values.ndim != 2:
        raise InputError("velocity must be the result of `velocity` on a sheet (y, x).")
    is_finite = np.isfinite(velocity.values)
    angles, speeds = np.arctan2(*velocity.vectors[is_finite].T) % np.pi, velocity.values[is_finite]
    # Medians by direction, because most of the area conducts nearly across the fibres.
    sectors = pd.DataFrame({"angle": angles, "speed": speeds}).groupby((angles * DIRECTION_COUNT / np.pi).astype(int))
    angle, speed = sectors.median()[sectors.size() >= max(5, MIN_DIRECTION_SHARE * len(speeds))].to_numpy(float).T
    along = across = fibre_angle = np.nan
    if len(angle) >= MIN_DIRECTION_COUNT:  # the square of a front's speed is a quadratic form of its normal
        terms = np.column_stack([np.ones_like(angle), np.cos(2 * angle), np.sin(2 * angle)]) / speed[:, None] ** 2
        mean, cosine, sine = np.linalg.lstsq(terms, np.ones_like(speed))[0]
        if (half_range := np.hypot(cosine, sine)) < mean:
            along, across = (mean + half_range) ** 0.5, (mean - half_range) ** 0.5
            fibre_angle = np.degrees(np.arctan2(sine, cosine) / 2) % 180
    columns = {format_column_name("along", velocity.unit): along, format_column_name("across", velocity.unit): across}
    return pd.DataFrame([columns | {"ratio": along / across, "fibre_angle_degrees": fibre_angle}])


@propagate_trust
@validate_arguments
def find_conduction_block(
    source: Source,
    mask: ArrayLike | None = None,
    *,
    beat: Beat = None,
    slowing: Slowing = 6.0,
    **reading: Unpack[PreprocessingOptions],
) -> Map:
    """Map the lines of conduction block: the delay to an adjacent pixel, where it is far above the usual.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    beat : int, optional
        A row of `detect_beats`. By default, paced beats are averaged.
    slowing : float
        Block is this many times the median delay between adjacent pixels, and at least two frames.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Map
        In ms, or in frames if the source has no time scale. It is NaN off the lines.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> cv.analysis.find_conduction_block(movie).summary
    'Block delay: found at no pixel'
    """
    waves = read_nodes(source, mask, **reading)
    beats = get_beats(waves)
    activation = select_activation(beats, beats.find_times()[0], beat, 0.0)
    is_active = np.isfinite(activation.times)
    delays = np.zeros(len(is_active))
    if is_active.any():
        pairs = find_adjacent_pairs(waves.grid, np.ones_like(is_active))
        for pixel, other in (pairs.T, pairs.T[::-1]):  # to the nearest upstroke, so that a rotor's next turn is none
            np.fmax.at(delays, pixel, np.fmin.reduce(abs(activation.rises[:, other] - activation.times[pixel])))
        limit = max(slowing * np.median(delays[is_active]), 2 * np.diff(waves.time).mean())
        labels = label_components(pairs[(delays > limit)[pairs].all(1)], len(delays))
        delays[np.bincount(labels)[labels] <= (9 if waves.grid.medium.is_thin else 27)] = 0  # around one outlier
    return Map.from_flat("Block delay", np.where(delays > 0, delays, np.nan), waves.time_unit, waves.grid)
