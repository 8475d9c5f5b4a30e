"""The shape of an action potential or calcium transient, and the delay between the two."""

from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.beat_times import get_beats
from cardioviz.analysis.beats import Beat
from cardioviz.analysis.maps import Map, propagate_trust
from cardioviz.analysis.preprocessing.frames import load_frames
from cardioviz.analysis.waves import PreprocessingOptions, Source, read, read_nodes
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import validate_arguments
from cardioviz.movies.camera import CameraMovie
from cardioviz.movies.movie import Movie

RISE_LEVELS, DECAY_LEVELS = (0.1, 0.9), (0.7, 0.7 / np.exp(1))


@propagate_trust
@validate_arguments
def compute_rise_time(
    source: Source, mask: ArrayLike | None = None, *, beat: Beat = None, **reading: Unpack[PreprocessingOptions]
) -> Map:
    """Map the time from 10% to 90% of the upstroke.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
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
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> cv.analysis.compute_rise_time(movie).unit
    'ms'
    """
    beats = get_beats(waves := read_nodes(source, mask, **reading))
    _, peaks, start, end = beats.measure(RISE_LEVELS)
    return Map.from_flat("Rise time", beats.average(end - start, peaks, beat, 0.0), waves.time_unit, waves.grid)


@propagate_trust
@validate_arguments
def compute_decay_time(
    source: Source, mask: ArrayLike | None = None, *, beat: Beat = None, **reading: Unpack[PreprocessingOptions]
) -> Map:
    """Map the time from 70% of the amplitude to 1/e of that, which is the time constant of an exponential decay.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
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
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> cv.analysis.compute_decay_time(movie).unit
    'ms'
    """
    beats = get_beats(waves := read_nodes(source, mask, **reading))
    _, peaks, start, end = beats.measure((), DECAY_LEVELS)
    durations = end - np.where(np.isfinite(start), start, np.nan)
    return Map.from_flat("Decay time", beats.average(durations, peaks, beat, 0.0), waves.time_unit, waves.grid)


@propagate_trust
@validate_arguments
def compute_amplitude(
    source: Source, mask: ArrayLike | None = None, *, beat: Beat = None, **reading: Unpack[PreprocessingOptions]
) -> Map:
    """Map the height of a beat's peak above the level just before it.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    beat : int, optional
        A row of `detect_beats`. By default, paced beats are averaged.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Map
        In a recording's own unit, or for a simulation as a fraction of the normal amplitude.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> cv.analysis.compute_amplitude(movie).unit
    'relative'
    """
    beats = get_beats(waves := read_nodes(source, mask, **reading))
    amplitudes, peaks = beats.measure()
    mean, record = beats.average(amplitudes, peaks, beat, 0.0), waves.preprocessing
    if record and not record.is_normalized:
        return Map.from_flat("Amplitude", mean * record.amplitude.ravel(), "a.u.", waves.grid)
    return Map.from_flat("Amplitude", mean, "relative", waves.grid)


@propagate_trust
@validate_arguments
def compute_snr(source: Source, mask: ArrayLike | None = None, **reading: Unpack[PreprocessingOptions]) -> Map:
    """Map a recording's signal-to-noise ratio: a beat's amplitude over the standard deviation of the unfiltered noise.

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
    Map
        NaN where there is no signal, or no noise.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> import numpy as np
    >>> counts = np.random.default_rng(0).normal(3000 - 200 * movie.voltage, 20)
    >>> round(float(np.median(cv.analysis.compute_snr(counts))))
    10
    """
    waves = read(source, mask, **reading)
    if not waves.preprocessing:
        raise InputError("source is a simulation, which has no noise. The signal-to-noise ratio needs a recording.")
    snr = waves.preprocessing.snr
    return Map.from_flat("Signal to noise", np.where(np.isfinite(snr), snr, np.nan), "ratio", waves.grid)


@validate_arguments
def compute_latency(
    voltage: Source,
    calcium: Source,
    mask: ArrayLike | None = None,
    *,
    beat: Beat = None,
    **reading: Unpack[PreprocessingOptions],
) -> Map:
    """Map the delay from the midpoint of the voltage upstroke to that of the calcium transient.

    Parameters
    ----------
    voltage : Movie or array_like
        The voltage channel.
    calcium : Movie or array_like
        The calcium channel, on the same pixels and clock.
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    beat : int, optional
        A row of `detect_beats`. By default, paced beats are averaged.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Map
        In ms, or in frames if the source has no time scale. Interleaved channels keep their time offset.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> import numpy as np
    >>> delayed = np.roll(movie.voltage, 2, axis=0)
    >>> round(float(np.nanmedian(cv.analysis.compute_latency(movie.voltage[10:], delayed[10:], beat=0))))
    2
    """
    first, second = (read(source, mask, **reading) for source in (voltage, calcium))
    _require_matching_channels(first, second, "voltage and calcium")
    beats = get_beats(first)
    rises, delays = beats.find_times()[0], np.full(beats.frames.shape, np.inf)
    calcium_rises = get_beats(second).find_times()[0]
    for slot, times in enumerate(rises):
        differences = np.nan_to_num(calcium_rises - times, nan=np.inf)
        delays[slot] = np.take_along_axis(differences, abs(differences).argmin(0)[None], 0)[0]
    cycles = np.diff(rises, axis=0)
    if np.isfinite(cycles).any():  # a transient that is missing must not pair with the next
        delays[abs(delays) > np.nanmedian(cycles) / 3] = np.nan
    latency = Map.from_flat("Calcium latency", beats.average(delays, rises, beat, 0.0), first.time_unit, first.grid)
    return replace(latency, trust=first.trust or second.trust)


def compute_ratio(numerator: Movie | ArrayLike, denominator: Movie | ArrayLike) -> CameraMovie:
    """Divide two channels of a ratiometric dye, which cancels what they share: illumination and much of the motion.

    Parameters
    ----------
    numerator : Movie or array_like
        The frames (t, y, x) of one channel.
    denominator : Movie or array_like
        Those of the other.

    Returns
    -------
    CameraMovie
        At the numerator's times, to which an interleaved denominator is interpolated. NaN where that is not positive.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> float(cv.analysis.compute_ratio(2 + 2 * movie.voltage, 1 + movie.voltage).frames.mean())
    2.0
    """
    top, bottom = (source if isinstance(source, Movie) else CameraMovie(source) for source in (numerator, denominator))
    _require_matching_channels(top, bottom, "numerator and denominator")
    if abs(len(top) - len(bottom)) > 1:
        raise InputError(
            f"numerator has {len(top)} frames and denominator {len(bottom)}. Pass two channels of one recording."
        )
    ratio = load_frames(top.voltage, 1)
    for frame, position in zip(ratio, np.interp(top.time, bottom.time, np.arange(len(bottom))), strict=True):
        before, after = (
            np.asarray(bottom.voltage[index], np.float32) for index in (int(position), int(np.ceil(position)))
        )
        divisor = before + np.float32(position % 1) * (after - before)
        frame /= np.where(divisor > 0, divisor, np.nan)
    scales = (getattr(top, name, None) for name in ("interval_ms", "pixel_mm"))
    return CameraMovie(ratio, *scales, time=top.time, trust=top.trust or bottom.trust)


def _require_matching_channels(first: Movie, second: Movie, names: str) -> None:
    if first.voltage.shape[1:] != second.voltage.shape[1:] or first.time_unit != second.time_unit:
        descriptions = " and ".join(f"{movie.voltage.shape[1:]} in {movie.time_unit}" for movie in (first, second))
        raise InputError(f"{names} must have the same pixels and unit of time, not {descriptions}.")
