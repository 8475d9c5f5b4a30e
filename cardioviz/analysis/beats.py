"""Activation time, action potential duration and isochrones."""

from typing import TYPE_CHECKING, Annotated, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.beat_times import get_beats
from cardioviz.analysis.maps import Map, propagate_trust, trace_contours
from cardioviz.analysis.slowness import select_activation, undo_blur_shift
from cardioviz.analysis.surface_contours import trace_surface_contours
from cardioviz.analysis.waves import PreprocessingOptions, Source, read_nodes
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.movies.checks import EXCITATION_THRESHOLD

if TYPE_CHECKING:
    import pandas as pd

After = Annotated[
    float,
    Parameter("After", "Start of the measured interval: in ms, or in frames without a time scale.", low=0),
]
Threshold = Annotated[
    float, Parameter("Threshold", "Fraction of the upstroke that defines activation.", 0.05, 0.95, step=0.05)
]
Recovery = Annotated[
    int, Parameter("APD at %", "Percentage of repolarisation that ends a beat.", low=10, high=95, step=10)
]
Beat = Annotated[int | None, Parameter("Beat", "One whole beat, counted from 0. By default, the average.", low=0)]
Fiducial = Annotated[
    Literal["threshold", "steepest"], Parameter("Activation at", "The threshold crossing, or the steepest upstroke.")
]
IsochroneStep = Annotated[float | None, Parameter("Step", "Time between lines; about ten if left out.", positive=True)]
MAX_ISOCHRONES = 1000


@propagate_trust
@validate_arguments
def activation_time(
    source: Source,
    mask: ArrayLike | None = None,
    after: After = 0.0,
    threshold: Threshold = EXCITATION_THRESHOLD,
    *,
    beat: Beat = None,
    fiducial: Fiducial = "threshold",
    **reading: Unpack[PreprocessingOptions],
) -> Map:
    """Map the time at which each pixel rises through `threshold`.

    Paced beats are aligned to the first whole one from `after` on, and averaged. In re-entry, each pixel's first
    upstroke is mapped.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    after : float
        Start of the measured interval, in ms, or in frames if the source has no time scale.
    threshold : float
        Fraction of the upstroke that defines activation.
    beat : int, optional
        A row of `detect_beats`. By default, paced beats are averaged.
    fiducial : {'threshold', 'steepest'}
        Whether activation is the crossing of `threshold`, or the steepest point of the upstroke.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Map
        In ms, or in frames if the source has no time scale.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.activation_time(movie).unit
    'ms'
    """
    waves = read_nodes(source, mask, **reading)
    beats = get_beats(waves, threshold)
    times = beats.find_times(is_steepest=fiducial == "steepest")[0]
    activation = select_activation(beats, times, beat, after)
    return Map.from_flat("Activation time", undo_blur_shift(waves, activation), waves.time_unit, waves.grid)


@propagate_trust
@validate_arguments
def apd(
    source: Source,
    mask: ArrayLike | None = None,
    after: After = 0.0,
    recovery: Recovery = 90,
    *,
    beat: Beat = None,
    **reading: Unpack[PreprocessingOptions],
) -> Map:
    """Map the duration of the action potential or calcium transient from 50% upstroke, averaged from `after` on.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    after : float
        Start of the measured interval, in ms, or in frames if the source has no time scale.
    recovery : int
        Percentage of repolarisation that ends an action potential.
    beat : int, optional
        A row of `detect_beats`. By default, paced beats are averaged.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Map
        In ms, or in frames if the source has no time scale.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.apd(movie, recovery=80).name
    'APD80'
    """
    waves = read_nodes(source, mask, **reading)
    beats = get_beats(waves)
    rises, falls = beats.find_times(1 - recovery / 100)
    mean = beats.average(falls - rises, rises, beat, after)
    return Map.from_flat(f"APD{recovery}", mean, waves.time_unit, waves.grid)


@propagate_trust
@validate_arguments
def isochrones(activation: Map, step: IsochroneStep = None) -> "pd.DataFrame":
    """Contour `activation_time` at multiples of `step`, with a row for each point of each `line`.

    Those of a volume lie on its surface.

    Parameters
    ----------
    activation : Map
        A result of `activation_time`.
    step : float, optional
        Time between lines, in the map's unit. By default there are about ten.

    Returns
    -------
    DataFrame
        Positions are in pixels, and in mm where the scale is known.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.isochrones(cv.analysis.activation_time(movie), step=50).columns.tolist()
    ['line', 'activation_time_ms', 'y_px', 'x_px']
    """
    if not isinstance(activation, Map) or (activation.values.ndim == 2 and min(activation.values.shape) < 2):
        raise InputError("activation must be the `activation_time` of a sheet, a volume or a surface.")
    levels = choose_isochrone_levels(activation.values, step)[0]
    return (trace_contours if activation.values.ndim == 2 else trace_surface_contours)(activation, levels)


def choose_isochrone_levels(times: np.ndarray, step: float | None) -> tuple[np.ndarray, float]:
    """Return the multiples of `step` within the range of `times`, and `step`, which by default gives about ten."""
    from matplotlib.ticker import MaxNLocator

    finite = times[np.isfinite(times)]
    low, early, late, high = np.quantile(finite, [0, 0.01, 0.99, 1]).tolist() if finite.size else [0] * 4
    typical_range = max(late - early, (high - low) / 20)  # a few pixels at a rotor's core activate very late
    step = step or float(np.diff(MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(0, typical_range or 1))[0])
    if (high - low) / step > MAX_ISOCHRONES:
        raise InputError(
            f"step={step:g} gives more than {MAX_ISOCHRONES} isochrones. The times span {low:g} to {high:g}."
        )
    return step * np.arange(np.floor(low / step) + 1, np.ceil(high / step)), step
