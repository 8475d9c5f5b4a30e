"""Pacing of a single cell, or of a population of them."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Current, PulseDuration, Stimulus
from cardioviz.simulation.ionic.accuracy import make_cell_population
from cardioviz.simulation.ionic.resting import measure_threshold_factor, select_reference_cell
from cardioviz.simulation.ionic.runs import MAX_CHARGING_TIME, plan_run, solve_run

CycleLength = Annotated[
    float, Parameter("Cycle length", "Time from one beat to the next, in ms.", positive=True, step=50)
]
BeatCount = Annotated[int, Parameter("Beats", "Number of paced beats.", low=1, high=100_000)]
SampleInterval = Annotated[float, Parameter("Interval", "Time between samples, in ms.", positive=True, step=0.1)]


@validate_arguments
def pace_cell(
    cell: IonicModel,
    cycle_length: CycleLength = 1000.0,
    beat_count: BeatCount = 10,
    interval: SampleInterval = 0.5,
    *,
    current: Current = None,
    duration: PulseDuration = None,
    state: State | None = None,
    record: str | Iterable[str] = (),
    progress: Reporter = ignore_progress,
) -> Movie:
    """Pace one cell, with a stimulus at the start of each cycle. Parameters that are arrays make it a population.

    Parameters
    ----------
    cell : IonicModel
        From `load_cell_model`.
    cycle_length : float
        Time from one beat to the next, in ms.
    beat_count : int
        Number of beats.
    interval : float
        Time between samples, in ms.
    current : float, optional
        Of the stimulus, in A/F. By default that of the model's file, or twice the threshold. 0 leaves the cell unpaced.
    duration : float, optional
        Of the stimulus, in ms.
    state : State, optional
        The start, such as the last frame of an earlier result. By default, rest.
    record : str or iterable of str
        States, currents or other variables to keep, besides the voltage and calcium.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Movie
        Its fields are (t, 1, cell), over all beats: `voltage` in mV, and any "calcium" in mM.

    Examples
    --------
    >>> cv.pace_cell(cv.load_cell_model("beeler-reuter"), cycle_length=500, beat_count=2).voltage.shape
    (2001, 1, 1)
    """
    tissue, cell = arrange_population(cell)
    stimulus = make_cell_stimulus(tissue, cell, current, duration)
    if stimulus.duration and stimulus.duration >= cycle_length:
        raise InputError(f"cycle_length={cycle_length:g} must exceed the stimulus's {stimulus.duration:g} ms.")
    stimuli = tuple(stimulus.shift_time(beat * cycle_length) for beat in range(beat_count))
    run = plan_run(tissue, cell, state, interval, None, stimuli, record, is_population=True)
    return solve_run(run, beat_count * cycle_length, "cpu", progress)


def arrange_population(cell: IonicModel) -> tuple[Tissue, IonicModel]:
    """Return uncoupled nodes for the values of the cell's arrays, and the cell with its arrays in their shape."""
    if not isinstance(cell, IonicModel):
        raise InputError(f"cell must come from load_cell_model, not be of the type {type(cell).__name__}.")
    try:
        shape = np.broadcast_shapes(*map(np.shape, cell.parameters.values()))
    except ValueError as error:
        raise InputError(f"The arrays in {cell} must have one value for each cell of the population.") from error
    population = cell.transform_maps(lambda values: np.broadcast_to(values, shape).reshape(1, -1))
    return make_cell_population(int(np.prod(shape))), population


def make_cell_stimulus(tissue: Tissue, cell: IonicModel, current: float | None, duration: float | None) -> Stimulus:
    """Return a stimulus of all cells. Without a `current`, it has the charge of the cell's default pulse."""
    profile = cell.profile
    if current is None:
        current = (
            profile.current
            * profile.duration
            / min(duration or profile.duration, max(profile.duration, MAX_CHARGING_TIME * profile.upstroke_ms))
        )
        resting = np.broadcast_to(cell.get_resting_fields()["voltage"], tissue.shape)
        current *= measure_threshold_factor(select_reference_cell(cell, resting == resting.min()))
    return Stimulus(tissue.mask, 0.0, duration or profile.duration, current)
