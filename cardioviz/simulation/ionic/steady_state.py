"""Pacing of a cell until its beats repeat."""

import collections
import functools
import warnings
from collections.abc import Iterable
from typing import Annotated

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress, scale_progress
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Current, PulseDuration
from cardioviz.simulation.ionic.pacing import BeatCount, CycleLength, SampleInterval, arrange_population, pace_cell

BLOCK_BEATS = 12  # a multiple of the periods of alternans and of 2:1, 3:1 and 4:1 block
WINDOW_BLOCKS = 10
# A drift that keeps this share of its rate for this many blocks will not end, as where charge is not conserved.
PERSISTENT_SHARE, PERSISTENT_BLOCKS = 0.9, 20
MAX_PERSISTENT_DRIFT = 2.5  # in tolerances
MaxBeats = Annotated[int, Parameter("Beat limit", "The most beats to pace for a steady state.", 24, 1_000_000)]
Tolerance = Annotated[
    float, Parameter("Tolerance", "Drift allowed in 120 beats, relative to each state's size.", 1e-5, 1, step=0.001)
]


@validate_arguments
def pace_to_steady_state(
    cell: IonicModel,
    cycle_length: CycleLength = 1000.0,
    beat_count: BeatCount = 1,
    interval: SampleInterval = 0.5,
    *,
    tolerance: Tolerance = 0.002,
    max_beats: MaxBeats = 5000,
    current: Current = None,
    duration: PulseDuration = None,
    state: State | None = None,
    record: str | Iterable[str] = (),
    progress: Reporter = ignore_progress,
) -> Movie:
    """Pace a cell until every state repeats, slow ion concentrations included, and return the last beat.

    Alternans and 2:1 block count as steady, with a warning if `beat_count` is too low to show them. A drift that does
    not decay, of up to 2.5 times `tolerance`, ends the pacing with a warning that there is no exact steady state. Any
    other cell that still drifts after `max_beats` raises `InputError`.

    Parameters
    ----------
    cell : IonicModel
        From `load_cell_model`. Parameters that are arrays make it a population.
    cycle_length : float
        Time from one beat to the next, in ms.
    beat_count : int
        Number of steady beats to return.
    interval : float
        Time between samples, in ms. It is shortened if it does not divide `cycle_length`.
    tolerance : float
        The drift allowed in 120 beats, relative to a state's value at rest, or to its range in a beat if that is more.
    max_beats : int
        The most beats to pace.
    current : float, optional
        Of the stimulus, in A/F. By default as in `pace_cell`.
    duration : float, optional
        Of the stimulus, in ms.
    state : State, optional
        The start. By default, the model's initial values.
    record : str or iterable of str
        States, currents or other variables to keep, besides the voltage and calcium.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Movie
        As from `pace_cell`, from time 0. Its last frame is a `state` for `simulate` and for the other protocols.

    Examples
    --------
    >>> beat = cv.pace_to_steady_state(cv.load_cell_model("mitchell-schaeffer"), cycle_length=500)
    >>> float(beat.time[-1])
    500.0
    """
    arrange_population(cell)[1].build_system(record := (record,) if isinstance(record, str) else tuple(record))
    pace = functools.partial(pace_cell, cell, cycle_length, current=current, duration=duration)
    history: collections.deque[State] = collections.deque(maxlen=WINDOW_BLOCKS)
    rates: collections.deque[float] = collections.deque([np.inf], maxlen=PERSISTENT_BLOCKS)
    block_count = max_beats // BLOCK_BEATS
    for block in range(block_count):
        state = pace(BLOCK_BEATS, cycle_length, state=state, progress=scale_progress(progress, block, block_count))[-1]
        # The short lags end a model without slow states early, and the long ones see past the solver's noise.
        drifts = [_measure_change(cell, state, past) * WINDOW_BLOCKS / lag for lag, past in enumerate(history, 1)]
        history.appendleft(state)
        if not drifts:
            continue
        drift = min(drifts, key=np.max)
        description = f"{cell.state_names[drift.argmax()]} still changes by {drift.max():.2%} in 120 beats"
        if drift.max() <= tolerance:
            break
        if PERSISTENT_SHARE * rates[0] < drift.max() <= MAX_PERSISTENT_DRIFT * tolerance:
            warnings.warn(
                f"{cell} has no exact steady state at cycle_length={cycle_length:g}: after {(block + 1) * BLOCK_BEATS} "
                f"beats, {description}, at a constant rate. The result is quasi-steady.",
                stacklevel=3,
            )
            break
        rates.append(drift.max())
    else:
        raise InputError(
            f"{cell} reached no steady state in {block_count * BLOCK_BEATS} beats at cycle_length={cycle_length:g}: "
            f"{description}. Raise max_beats or tolerance={tolerance:g}, or pace a fixed number of beats."
        )
    interval = cycle_length / np.ceil(cycle_length / interval - 1e-9)
    movie = pace(beat_count, interval, state=state, record=record, progress=scale_progress(progress, 99, 100))
    if beat_count == 1 and _measure_change(cell, movie[-1], state).max() > max(2 * tolerance, 0.01):
        warnings.warn(
            f"At cycle_length={cycle_length:g}, successive beats of {cell} differ, as in alternans or 2:1 block. "
            "Use beat_count=2 or more to see them.",
            stacklevel=3,
        )
    return movie


def _measure_change(cell: IonicModel, state: State, earlier: State) -> np.ndarray:
    scales = np.maximum(cell.profile.scales, abs(cell.profile.rest))
    return np.array([abs(state[name] - earlier[name]).max() for name in cell.state_names]) / scales
