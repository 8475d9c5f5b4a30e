"""Alternans of a single cell over a range of cycle lengths."""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.beats import Recovery
from cardioviz.analysis.trace_beats import find_captured_beats, parse_intervals, time_trace_beats
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress, scale_progress
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.simulation.ionic.cable import require_single_cell
from cardioviz.simulation.ionic.pacing import BeatCount, pace_cell

if TYPE_CHECKING:
    import pandas as pd

CycleStep = Annotated[float, Parameter("Step", "Between the default cycle lengths, in ms.", 1, 200, step=5)]
MEASURED_BEATS, FRAME_MS = 8, 0.1
LONGEST_MS, SHORTEST_MS = 600.0, 40.0
MIN_APD_ALTERNANS_MS, MIN_CALCIUM_ALTERNANS = 2.0, 0.05


@validate_arguments
def scan_alternans(
    cell: IonicModel,
    cycle_lengths: ArrayLike | None = None,
    beat_count: BeatCount = 100,
    step: CycleStep = 10.0,
    recovery: Recovery = 90,
    *,
    state: State | None = None,
    progress: Reporter = ignore_progress,
) -> "pd.DataFrame":
    """Pace a cell at falling cycle lengths, and measure the alternans of its APD and calcium transient at each.

    Parameters
    ----------
    cell : IonicModel
        From `load_cell_model`.
    cycle_lengths : array_like, optional
        In ms; each continues from the next longer one. By default from 600, or twice the APD, until capture is lost.
    beat_count : int
        Beats at each cycle length, before the eight that are measured.
    step : float
        Between the default cycle lengths, in ms.
    recovery : int
        Percentage of repolarisation that ends an action potential.
    state : State, optional
        The start, such as the last frame of `pace_to_steady_state`. By default, the model's initial values.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    DataFrame
        `cycle_length_ms`; `captured`, which is 1:1; `apd90_long_ms`, `apd90_short_ms` and their difference
        `apd_alternans_ms`; `calcium_alternans_ratio`, which is 1 - small / large transient; and `alternans`, true
        where either alternates on every beat, by over 2 ms or 0.05. What cannot be measured is NaN.

    Examples
    --------
    >>> cv.analysis.scan_alternans(cv.load_cell_model("mitchell-schaeffer"), [500, 300, 275]).alternans.tolist()
    [False, False, True]
    """
    import pandas as pd

    require_single_cell(cell)
    longest = max(LONGEST_MS, 100 * np.ceil(np.nan_to_num(cell.profile.features[0]) / 50) - 100)
    defaults = np.arange(longest, SHORTEST_MS, -step)[:1000]
    lengths = parse_intervals(defaults if cycle_lengths is None else cycle_lengths, "cycle_lengths")
    rows = []
    for index, length in enumerate(lengths):
        report = scale_progress(progress, index, len(lengths))
        state = pace_cell(cell, length, beat_count, length, state=state, progress=report)[-1]
        # One more beat lets the last measured one repolarise.
        movie = pace_cell(cell, length, MEASURED_BEATS + 1, length / np.ceil(length / FRAME_MS), state=state)
        rows.append({"cycle_length_ms": length} | _measure_alternans(movie, recovery))
        if cycle_lengths is None and not rows[-1]["captured"]:
            break
    return pd.DataFrame(rows)


def _measure_alternans(movie: Movie, recovery: int) -> dict[str, Any]:
    def split_beats(trace: np.ndarray) -> np.ndarray:
        return trace.ravel()[:-1].reshape(MEASURED_BEATS + 1, -1)[:-1].T

    voltage, (apds, transients) = movie.voltage[:, 0], np.full((2, MEASURED_BEATS), np.nan)
    rises, falls = time_trace_beats(voltage, movie.interval, voltage.min(), voltage.max() + 1e-6, recovery)
    is_regenerative = find_captured_beats(split_beats(voltage), movie.model, movie.stimuli[0]).all()
    if is_captured := bool(is_regenerative and np.isfinite(rises).sum() >= MEASURED_BEATS):
        apds = (falls - rises)[:MEASURED_BEATS, 0]
        if "calcium" in movie.fields:
            calcium = split_beats(movie["calcium"])
            transients = (calcium - np.minimum.accumulate(calcium)).max(0)
    (short, long), (small, large) = (np.sort(values.reshape(-1, 2).mean(0)) for values in (apds, transients))
    ratio = 1 - small / large if large > 0 else np.nan
    has_alternans = (long - short > MIN_APD_ALTERNANS_MS and _is_alternating(apds)) or (
        ratio > MIN_CALCIUM_ALTERNANS and _is_alternating(transients)
    )
    return {
        "captured": is_captured,
        f"apd{recovery}_long_ms": long,
        f"apd{recovery}_short_ms": short,
        "apd_alternans_ms": long - short,
        "calcium_alternans_ratio": ratio,
        "alternans": bool(has_alternans),
    }


def _is_alternating(values: np.ndarray) -> bool:
    changes = np.diff(values)
    return bool((changes[1:] * changes[:-1] < 0).all())
