"""A movie's beats: their table, their fiducial points at a pixel, and their average."""

from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.beat_times import align_beats, compute_censored_median, get_beats
from cardioviz.analysis.maps import propagate_trust
from cardioviz.analysis.waves import PreprocessingOptions, Source, Waves, read, read_nodes
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import validate_arguments

if TYPE_CHECKING:
    import pandas as pd

RECOVERIES = (50, 80, 90)
BASELINE_FRACTION = 0.15  # of the cycle, which the average beat keeps before its first upstroke


@propagate_trust
@validate_arguments
def detect_beats(
    source: Source, mask: ArrayLike | None = None, **reading: Unpack[PreprocessingOptions]
) -> "pd.DataFrame":
    """Tabulate each whole beat, with medians over its pixels.

    A beat is one wavefront that reaches a fifth of the active pixels or more; `coverage` is the fraction. In re-entry
    the beats are the cycles of one pixel. A duration is NaN if the next beat comes first in most pixels.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    DataFrame
        Times are in ms, or in frames if the source has no time scale. A typical beat has an `amplitude` of 1.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> cv.analysis.detect_beats(movie)["cycle_length_ms"].round(-1).tolist()
    [nan, 1040.0, 1030.0]
    """
    import pandas as pd

    waves = read_nodes(source, mask, **reading)
    beats, unit = get_beats(waves), waves.time_unit
    select, ends = beats.fronts.select, [1 - recovery / 100 for recovery in RECOVERIES]
    amplitudes, _, *times = beats.measure([beats.threshold], ends)
    rises, *falls = map(select, beats.find_times(*ends) if beats.has_fixed_levels else times)
    columns = {f"time_{unit}": rises, f"cycle_length_{unit}": np.diff(rises, axis=0, prepend=np.nan)}
    columns |= {"amplitude": select(amplitudes)}
    columns |= {f"apd{recovery}_{unit}": fall - rises for recovery, fall in zip(RECOVERIES, falls, strict=True)}
    medians = {name: compute_censored_median(values) for name, values in columns.items()}
    coverage = (beats.fronts.slots >= 0).sum(1) / max(1, int(np.count_nonzero(beats.counts)))
    return pd.DataFrame({"beat": range(len(rises))} | medians | {"coverage": coverage})


def measure_fiducial_times(waves: Waves, recovery: int) -> dict[str, np.ndarray]:
    """Return the times (beat, pixels) of each whole beat's activation, peak and repolarisation."""
    beats = get_beats(waves)
    (rises, falls), peaks = beats.find_times(1 - recovery / 100), beats.measure()[1]
    times = {"activation": rises, "peak": peaks, "repolarisation": np.where(np.isfinite(falls), falls, np.nan)}
    return {name: beats.fronts.select(values) for name, values in times.items()}


@validate_arguments
def average_beats(source: Source, mask: ArrayLike | None = None, **reading: Unpack[PreprocessingOptions]) -> Waves:
    """Align the paced beats that share an activation sequence, and average them into one cycle with less noise.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Waves
        At the times of the first of those beats. Every measurement takes it.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> len(cv.analysis.detect_beats(cv.analysis.average_beats(movie)))
    1
    """
    waves = read(source, mask, **reading)
    beats = get_beats(waves)
    rises = beats.find_times()[0]
    if not (fronts := beats.select(rises, None, 0.0)) or len(fronts.slots) < 2:
        raise InputError("source has no train of paced beats to average. `detect_beats` lists what it has.")
    times, shifts = align_beats(fronts.select(rises))
    (earliest, latest), cycle = np.nanquantile(times, [0.01, 0.99]), np.median(np.diff(shifts))
    first, last = np.searchsorted(
        waves.time, [earliest - BASELINE_FRACTION * cycle, latest + (1 - BASELINE_FRACTION) * cycle]
    )
    positions = np.arange(first, last)[:, None] + shifts / waves.interval
    voltage = np.empty((last - first, *waves.mask.shape), np.float32)
    for frame, frames in zip(voltage, positions, strict=True):
        lower, fraction = np.divmod(frames[frames <= len(waves) - 1], 1)
        neighbours = waves.voltage[np.minimum(np.concatenate([lower, lower + 1]).astype(int), len(waves) - 1)]
        frame[:] = np.tensordot(np.concatenate([1 - fraction, fraction]).astype(np.float32) / len(lower), neighbours, 1)
    if record := waves.preprocessing:
        record = replace(record, noise=record.noise / len(shifts) ** 0.5, snr=record.snr * len(shifts) ** 0.5)
    fields = {next(iter(waves.fields)): voltage}
    return waves.replace_attributes(time=waves.time[first:last], fields=fields, model=None, preprocessing=record)
