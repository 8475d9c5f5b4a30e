"""Restitution: APD and conduction velocity as functions of the diastolic interval."""

from typing import TYPE_CHECKING, Annotated, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.beat_times import compute_censored_median, get_beats
from cardioviz.analysis.beats import Recovery
from cardioviz.analysis.conduction import Radius
from cardioviz.analysis.maps import format_column_name, propagate_trust
from cardioviz.analysis.preprocessing.signals import sample_indices
from cardioviz.analysis.slowness import MIN_R_SQUARED, convert_to_velocity, fit_gradients
from cardioviz.analysis.waves import PreprocessingOptions, Source, read
from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.initial_conditions import make_left_edge_mask, rest
from cardioviz.simulation.ionic.cable import plan_cable_run
from cardioviz.simulation.ionic.runs import solve_run
from cardioviz.simulation.protocols import Beats
from cardioviz.simulation.simulate import require_tissue_and_model, simulate, stable_dt

if TYPE_CHECKING:
    import pandas as pd

CABLE_LENGTH, SPACING, DT, INTERVAL = 40.0, 0.2, 0.004, 0.2  # conduction velocity is within 1% of convergence
MAX_PROBES = 400


@validate_arguments
def paced_cable(
    model: CellModel,
    longest: Annotated[
        float | None, Parameter("Longest", "The first period; by default 200 units of 12.9 ms.", positive=True)
    ] = None,
    shortest: Annotated[float | None, Parameter("Shortest", "The last period; by default 20.", positive=True)] = None,
    periods: Annotated[int, Parameter("Periods", "Number of cycle lengths, geometrically spaced.", 1, 1000)] = 16,
    beats: Beats = 3,
    *,
    progress: Reporter = ignore_progress,
) -> Movie:
    """Run the dynamic restitution protocol: pace one end of a finely resolved cable at decreasing cycle lengths.

    Parameters
    ----------
    model : CellModel
        A loaded cell runs on the cable of `measure_restitution`, at 0.1 mm²/ms.
    longest : float, optional
        The first cycle length: by default 1000 ms, or for `AlievPanfilov` 200 model units of 12.9 ms.
    shortest : float, optional
        The last cycle length: by default 250 ms, or 20 model units.
    periods : int
        Number of cycle lengths, geometrically spaced.
    beats : int
        Beats at each cycle length.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Movie

    Examples
    --------
    >>> cv.analysis.paced_cable(cv.AlievPanfilov(), longest=100, shortest=80, periods=2, beats=1).tissue.shape
    (1, 200)
    """
    is_loaded = isinstance(model, IonicModel)
    longest, shortest = longest or (1000.0 if is_loaded else 200.0), shortest or (250.0 if is_loaded else 20.0)
    if shortest > longest:
        raise InputError(f"shortest={shortest:g} must not be above longest={longest:g}.")
    times = np.cumsum([0, *np.geomspace(longest, shortest, periods).repeat(beats)])
    if isinstance(model, IonicModel):
        return solve_run(plan_cable_run(model, times.tolist()), times[-1] + longest, "cpu", progress)
    cable = Tissue.sheet(1, round(CABLE_LENGTH / SPACING), SPACING)
    require_tissue_and_model(cable, model)
    electrode = Stimulus(make_left_edge_mask(cable)).mask
    stimuli = (Stimulus(electrode, time) for time in times)
    duration, dt = times[-1] + longest + CABLE_LENGTH, min(DT, stable_dt(cable, model))
    return simulate(cable, model, rest(cable), duration, INTERVAL, dt, "cpu", stimuli=stimuli, progress=progress)


@propagate_trust
@validate_arguments
def restitution(
    source: Source,
    mask: ArrayLike | None = None,
    recovery: Recovery = 90,
    radius: Radius = 3,
    **reading: Unpack[PreprocessingOptions],
) -> "pd.DataFrame":
    """Tabulate the cycle length, diastolic interval, APD and conduction velocity of each beat of a paced movie.

    Values are medians over the pixels of each whole beat that reaches most of them. The first beat has no preceding
    interval.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    recovery : int
        Percentage of repolarisation that ends an action potential.
    radius : int
        Radius of the plane fit, in pixels.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    DataFrame
        Its column names state the units.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.restitution(movie).columns.tolist()
    ['beat', 'time_ms', 'cycle_ms', 'di_ms', 'apd90_ms', 'velocity_model_units']
    """
    import pandas as pd

    waves = read(source, mask, **reading)
    beats = get_beats(waves)
    if not beats.counts.any():
        raise InputError("source has no activation. Restitution needs paced beats, as from `paced_cable`.")
    times, slots = beats.find_times(1 - recovery / 100), beats.fronts.slots
    coverage = (slots >= 0).sum(1)
    fronts = beats.fronts._replace(slots=slots[2 * coverage > coverage.max()])
    counts = (fronts.slots >= 0).sum(0)
    pixels = np.flatnonzero(counts == counts.max())
    pixels = pixels[sample_indices(len(pixels), MAX_PROBES)]
    rises, falls = (fronts.select(values)[:, pixels] for values in times)
    probes = np.tile(pixels, len(rises)), fronts.slots[:, pixels].ravel()
    gradient, r_squared = fit_gradients(waves, times[0], times[1], *probes, radius)
    is_valid = (r_squared > MIN_R_SQUARED) & (probes[1] >= 0)
    vectors, speed_unit = convert_to_velocity(waves, np.where(is_valid[:, None], gradient, np.nan))
    unit, padding = waves.time_unit, np.full((1, len(pixels)), np.nan)
    columns = {
        f"time_{unit}": rises,
        f"cycle_{unit}": np.diff(rises, axis=0, prepend=padding),
        f"di_{unit}": rises - np.vstack([padding, falls[:-1]]),
        f"apd{recovery}_{unit}": falls - rises,
        format_column_name("velocity", speed_unit): np.linalg.norm(vectors, axis=1).reshape(len(rises), -1),
    }
    return pd.DataFrame(
        {"beat": range(len(rises))} | {name: compute_censored_median(values) for name, values in columns.items()}
    )
