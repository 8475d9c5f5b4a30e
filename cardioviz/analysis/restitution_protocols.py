"""S1-S2 and dynamic restitution of a loaded cell model, on a cable."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.beat_times import BeatTimes
from cardioviz.analysis.beats import Recovery
from cardioviz.analysis.maps import format_column_name
from cardioviz.analysis.trace_beats import parse_intervals, time_trace_beats
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.movies.state import State
from cardioviz.simulation.ionic.cable import (
    ACTIVATION_LEVEL,
    DEFAULT_DIFFUSIVITY,
    PROBES,
    Diffusivity,
    PacedCable,
    compute_voltage_level,
    require_single_cell,
)
from cardioviz.simulation.ionic.pacing import CycleLength, pace_cell

if TYPE_CHECKING:
    import pandas as pd

RestitutionProtocol = Annotated[
    Literal["s1s2", "dynamic"],
    Parameter("Protocol", "One premature beat after a train (s1s2), or trains at falling cycle lengths (dynamic)."),
]
TrainLength = Annotated[int, Parameter("Beats", "Beats of each train on the cable.", 4, 200)]
PREPACING_BEATS = 100
NEAR, MIDDLE, FAR = 6, 10, len(PROBES) - 1  # probe indices, clear of the electrode and of the sealed end
STEP_SHARE, MIN_STEP_MS = 0.2, 4.0  # a step down is a share of the last diastolic interval
BISECTION_MS, EXPECTED_TRIALS = 1.0, 25


@validate_arguments
def measure_restitution(
    cell: IonicModel,
    protocol: RestitutionProtocol = "s1s2",
    cycle_length: CycleLength = 1000.0,
    intervals: ArrayLike | None = None,
    beat_count: TrainLength = 10,
    diffusivity: Diffusivity = DEFAULT_DIFFUSIVITY,
    recovery: Recovery = 90,
    *,
    state: State | None = None,
    progress: Reporter = ignore_progress,
) -> "pd.DataFrame":
    """Measure APD and conduction velocity against the diastolic interval, on a finely resolved cable.

    APD and the diastolic interval are timed at fixed voltages, from the amplitude of a beat at `cycle_length`.

    Parameters
    ----------
    cell : IonicModel
        From `load_cell_model`.
    protocol : {'s1s2', 'dynamic'}
        One premature beat after the same S1 train, or a train at each cycle length, continued from the previous one.
    cycle_length : float
        Of the S1 train, or of the first dynamic train, in ms.
    intervals : array_like, optional
        The coupling intervals or cycle lengths, in ms. By default they fall until capture is lost, found within 1 ms.
    beat_count : int
        Beats of each train.
    diffusivity : float
        Of the cable, in mm²/ms. Velocities are proportional to its square root.
    recovery : int
        Percentage of repolarisation that ends an action potential.
    state : State, optional
        The start, such as the last frame of `pace_to_steady_state`. By default, the cell after 100 beats.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    DataFrame
        `interval_ms`, `captured`, `di_ms`, `apd90_ms` and `velocity_cm_per_s`, the longest interval first. A dynamic
        train has a row for each of its last two beats, which differ in alternans. Without 1:1 conduction an interval
        has one row, with `captured` false and NaN.

    Examples
    --------
    >>> table = cv.analysis.measure_restitution(cv.load_cell_model("mitchell-schaeffer"), intervals=[500, 200])
    >>> table.captured.tolist()
    [True, False]
    """
    import pandas as pd

    require_single_cell(cell)
    parse_intervals(cycle_length, "cycle_length")
    requested = None if intervals is None else parse_intervals(intervals, "intervals")
    rows: dict[float, np.ndarray] = {}

    def report(_: Progress) -> None:
        progress(Progress(min(0.99, len(rows) / (len(requested) if requested else EXPECTED_TRIALS))))

    state = state or pace_cell(cell, cycle_length, PREPACING_BEATS, cycle_length, progress=report)[-1]
    cable = PacedCable(cell, diffusivity, state)
    frame_ms, distance_mm = cable.run.interval, (PROBES[FAR] - PROBES[NEAR]) * cable.run.tissue.spacing
    times = cycle_length * np.arange(beat_count - 1)
    voltage, cable.start = cable.pace(times.tolist(), (beat_count - 1) * cycle_length, report)
    last_beat = voltage[round(times[-1] / frame_ms) :, MIDDLE]
    levels = float(last_beat.min()), float(last_beat.max())
    if not levels[0] < compute_voltage_level(cell, ACTIVATION_LEVEL) < levels[1]:
        raise InputError(
            f"{cell} conducts no train of beats at cycle_length={cycle_length:g}. Use a longer one, or less block."
        )

    def try_interval(interval: float) -> bool:
        """Store the rows of `interval`. A dynamic train that is conducted 1:1 starts the next one."""
        is_dynamic = protocol == "dynamic"
        times = interval * np.arange(beat_count if is_dynamic else 2)
        voltage, end = cable.pace(times.tolist(), times[-1] + is_dynamic * interval, report)
        beats = time_trace_beats(voltage, frame_ms, *levels, recovery)
        measured = _measure_waves(beats, times, distance_mm)
        is_captured = bool(np.isfinite(measured[-4:, -1]).all())
        rows[interval] = measured[-1 - is_dynamic :] if is_captured else np.full((1, 3), np.nan)
        if is_dynamic and is_captured:
            cable.start = end
        return is_captured

    if requested:
        for interval in requested:
            try_interval(interval)
    else:
        low, high = cycle_length, np.inf
        while try_interval(low):
            step = np.fmax(MIN_STEP_MS, STEP_SHARE * rows[low][:, 0].mean())
            low, high = float(max(np.floor(low - step), low / 2)), low
        if high == np.inf:
            raise InputError(f"{cell} is not conducted 1:1 at cycle_length={cycle_length:g}. Use a longer one.")
        while high - low > BISECTION_MS:
            if try_interval(middle := float(np.ceil((low + high) / 2)) if high - low >= 2 else (low + high) / 2):
                high = middle
            else:
                del rows[low]
                low = middle
    progress(Progress(1.0))
    names = "di_ms", f"apd{recovery}_ms", format_column_name("velocity", "cm/s")
    records = [(key, np.isfinite(row[-1]), *row) for key in sorted(rows, reverse=True) for row in rows[key]]
    return pd.DataFrame(records, columns=["interval_ms", "captured", *names])


def _measure_waves(beats: BeatTimes, times: np.ndarray, distance_mm: float) -> np.ndarray:
    """Return the diastolic interval, APD and velocity of the wave of each stimulus, or NaN where it was blocked.

    Each wave is followed back from the last probe, since the next stimulus may come before it arrives there.
    """
    rises, falls = beats
    measured = np.full((len(times), 3), np.nan)
    for arrival in rises[np.isfinite(rises[:, FAR]), FAR]:
        path, time = {}, arrival
        for probe in range(FAR, -1, -1):
            path[probe] = np.searchsorted(rises[:, probe], time, "right") - 1
            time = rises[path[probe], probe]
        if min(path.values()) >= 0 and (stimulus := np.searchsorted(times, time) - 1) >= 0:
            beat, rise = path[MIDDLE], rises[path[MIDDLE], MIDDLE]
            velocity = 100 * distance_mm / (arrival - rises[path[NEAR], NEAR])
            measured[stimulus] = rise - falls[beat - 1, MIDDLE], falls[beat, MIDDLE] - rise, velocity
    return measured
