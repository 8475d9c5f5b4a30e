"""The times of each pixel's beats, and their selection and averaging for a map."""

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cardioviz.analysis.preprocessing.signals import sample_indices
from cardioviz.analysis.upstrokes import MIN_FRAMES, find_weak_upstrokes, measure_fiducial_points, scan_upstrokes
from cardioviz.analysis.wavefronts import Wavefronts, group_upstrokes
from cardioviz.analysis.waves import Waves
from cardioviz.core.errors import InputError
from cardioviz.movies.checks import EXCITATION_THRESHOLD

INITIAL_BEAT_CAPACITY = 48
USUAL_ENDS = (0.1, 0.2, 0.3)  # of APD90, APD80 and velocity
STEEPEST = 0.0  # as a rising level
MAX_CYCLE_DIFFERENCE = 0.15  # from the most common cycle length; a premature beat is not averaged
COMPARED_PIXELS, COMPARED_BEATS = 512, 32
MAX_SEQUENCE_DIFFERENCE = 0.35  # between two beats, relative to the spread of the activation times in one


class BeatTimes(NamedTuple):
    """Upstroke and repolarisation times, (beat, pixels), padded with NaN."""

    rises: np.ndarray
    falls: np.ndarray


def find_crossings(waves: Waves, threshold: float, end: float) -> BeatTimes:
    """Return the frames at fixed levels. Nodes stimulated in the initial condition activate at the first frame."""
    from cardioviz.analysis.activation_kernels import find_threshold_crossings

    mask, stimulated = waves.mask.ravel(), np.zeros(waves.mask.size, bool)
    if waves.model:
        stimulated = waves.model.find_stimulated_nodes(waves[0].fields).ravel()
    capacity, counts = 0, np.array([min(INITIAL_BEAT_CAPACITY, len(waves) // 8 + 1)])
    while counts.max() > capacity:
        capacity = int(counts.max())
        rises, falls, counts = find_threshold_crossings(waves.flat, mask, stimulated, threshold, end, capacity)
    return BeatTimes(*(frames[: max(1, counts.max())] for frames in (rises, falls)))


class Beats:
    """The upstrokes of a movie. Arrays are (upstroke, pixels) unless stated, and `fronts` groups them into beats.

    A recording's beats are each measured against their own baseline and peak. A simulation's levels are fixed.
    """

    upstrokes: np.ndarray  # (pixels, upstroke), in whole frames
    counts: np.ndarray
    frames: np.ndarray  # padded with NaN

    def __init__(self, waves: Waves, threshold: float = EXCITATION_THRESHOLD) -> None:
        waves.require_frames(2, "Timing beats")
        self.waves, self.threshold, self.has_fixed_levels = waves, threshold, True
        self.noise, self.scales = np.zeros(waves.mask.size), (float(len(waves)),) * 2
        self._times: dict[tuple[bool, float], np.ndarray] = {}
        if (record := waves.preprocessing) and len(waves) >= MIN_FRAMES:
            self.noise, self.scales = record.noise.ravel(), (record.rise_frames, record.duration_frames)
            self.has_fixed_levels = False
            self._set_upstrokes(*scan_upstrokes(waves.flat, self.noise, *self.scales))
            if self.counts.max() > 1 and self.fronts.is_paced:
                self._add_weak_upstrokes()
                return
            if not record.is_normalized:
                return
            # An array from a simulation gives what its movie gives, unless it has a train of beats.
            self.has_fixed_levels = True
            vars(self).pop("fronts", None)
        self._crossings = {0.1: find_crossings(waves, threshold, 0.1)}
        self.frames = self._crossings[0.1].rises
        self.upstrokes = np.ascontiguousarray(np.ceil(np.nan_to_num(self.frames.T)), np.int64)
        self.counts = np.isfinite(self.frames).sum(0)

    def _set_upstrokes(self, upstrokes: np.ndarray, counts: np.ndarray) -> None:
        self.upstrokes, self.counts = upstrokes, counts
        self.frames = np.where(np.arange(upstrokes.shape[1])[:, None] < counts, upstrokes.T, np.nan)
        vars(self).pop("fronts", None)

    def _add_weak_upstrokes(self) -> None:
        """Search each beat where it is missing, since less evidence is needed once its time is known."""
        frames, is_active, rise = self.fronts.select(self.frames), self.counts > 0, self.scales[0]
        if not np.isnan(frames[:, is_active]).any():
            return
        pattern, shifts = align_beats(frames)
        added = np.full(frames.shape, np.nan)
        for beat, shift in enumerate(shifts):
            pixels = np.flatnonzero(np.isnan(frames[beat]) & np.isfinite(pattern + shift) & is_active)
            found = find_weak_upstrokes(self.waves.flat, pixels, pattern[pixels] + shift, self.noise[pixels], rise)
            added[beat, pixels] = np.where((abs(self.frames[:, pixels] - found) < 3 * rise + 2).any(0), np.nan, found)
        if np.isfinite(added).any():
            merged = np.sort(np.vstack([self.frames, added]), 0)
            counts = np.isfinite(merged).sum(0)
            self._set_upstrokes(np.ascontiguousarray(np.nan_to_num(merged[: counts.max()].T), np.int64), counts)

    @cached_property
    def fronts(self) -> Wavefronts:
        last, (rise, duration) = len(self.waves) - 1, self.scales
        margin = 0.0 if self.has_fixed_levels else rise
        is_repolarized = (self.waves.flat[last] < self.threshold) | (self.frames < last - 2 * duration)
        reach, pixels = 1 if self.has_fixed_levels else int(rise) + 1, np.arange(len(self.counts))
        before, after = (self.waves.flat[(self.upstrokes.T + shift).clip(0, last), pixels] for shift in (-reach, reach))
        return group_upstrokes(self.frames, after - before, is_repolarized, self.waves.grid, margin, last - margin)

    def measure(self, rising: Sequence[float] = (), falling: Sequence[float] = ()) -> list[np.ndarray]:
        """Return the amplitude, the time of the peak, and the time at each fraction of the beat's own amplitude.

        The time is infinite where the next beat or the end of the movie comes first.
        """
        arguments = self.upstrokes, self.counts, self.noise, *self.scales, rising, falling
        amplitude, *frames = measure_fiducial_points(self.waves.flat, *arguments)
        return [amplitude, *map(self.waves.interpolate_time, frames)]

    def find_times(self, *ends: float, is_steepest: bool = False) -> list[np.ndarray]:
        """Return the time of activation, and of repolarisation to each of `ends`, which may be infinite."""
        if not self.has_fixed_levels:
            levels = [(True, STEEPEST if is_steepest else self.threshold), *((False, round(end, 6)) for end in ends)]
            if any(level not in self._times for level in levels):  # one pass for all the usual maps
                rising, falling = [levels[0][1]], sorted({*USUAL_ENDS, *(end for _, end in levels[1:])})
                keys = [(True, rising[0]), *((False, end) for end in falling)]
                self._times = dict(zip(keys, self.measure(rising, falling)[2:], strict=True))
            return [self._times[level] for level in levels]
        times = [self.waves.interpolate_time(self.frames)]
        if is_steepest:
            times[0] = np.where(self.frames == 0, times[0], self.measure([STEEPEST])[2])
        for end in ends:
            falls = (self._crossings.get(end) or find_crossings(self.waves, self.threshold, end)).falls
            times.append(self.waves.interpolate_time(np.where(np.isnan(falls), self.frames + np.inf, falls)))
        return times

    def select(self, times: np.ndarray, beat: int | None, after: float) -> Wavefronts | None:
        """Return `beat`, or the usual paced beats from `after` on, or None if there is no train of them."""
        if beat is not None:
            if after:
                raise InputError(f"beat={beat} and after={after:g} both select a beat. Pass one of them.")
            if beat >= (count := len(self.fronts.slots)):
                raise InputError(f"beat={beat} is not among the movie's {count} whole beats, which count from 0.")
            return self.fronts._replace(slots=self.fronts.slots[[beat]])
        if self.counts.max() <= 1 or not self.fronts.is_paced:
            return None
        times = self.fronts.select(times)
        is_later = (times < after).sum(1) <= 0.02 * np.isfinite(times).sum(1)
        if not is_later.any():
            return None
        indices = np.flatnonzero(find_regular_beats(times, is_later))
        return Wavefronts(self.fronts.slots[indices[self._find_usual_beats(times[indices])]], True)

    def _find_usual_beats(self, times: np.ndarray) -> np.ndarray:
        """Return which of `times` (beat, pixels) have the most common activation sequence."""
        is_finite = np.isfinite(times)
        is_wide = 2 * is_finite.sum(1) >= is_finite.sum(1).max()
        pixels = np.flatnonzero(is_finite[is_wide].mean(0) > 0.5)
        if len(times) < 2 or len(pixels) < 2:
            return is_wide
        sample = times[:, pixels[sample_indices(len(pixels), COMPARED_PIXELS)]]
        candidates = np.flatnonzero(is_wide)[sample_indices(int(is_wide.sum()), COMPARED_BEATS)]
        differences = np.array([_compute_spread(sample - sample[index]) for index in candidates])
        typical = np.sort(differences[:, is_wide], 1)[:, len(times[is_wide]) // 2]
        best = typical.argmin()
        interval = (self.waves.time[-1] - self.waves.time[0]) / (len(self.waves) - 1)
        # Two beats cannot show their own jitter, so theirs is predicted.
        jitter = (
            2 * typical[best] if is_wide.sum() > 2 else interval * (0.3 + 4 * np.nanmedian(self.noise) * self.scales[0])
        )
        return is_wide & (
            differences[best] <= max(jitter, MAX_SEQUENCE_DIFFERENCE * _compute_spread(sample[candidates[[best]]])[0])
        )

    def average(self, values: np.ndarray, times: np.ndarray, beat: int | None, after: float) -> np.ndarray:
        """Return each pixel's mean of `values` over the selected beats. It is NaN where many are infinite."""
        if fronts := self.select(times, beat, after):
            values = fronts.select(values)
            is_usable = np.isinf(values).sum(1) <= np.isfinite(values).sum(1)
            values = values[is_usable] if is_usable.any() else values
            return np.where(2 * np.isinf(values).sum(0) > np.isfinite(values).sum(0), np.nan, average_finite(values))
        return average_finite(np.where(times >= after, values, np.nan))


def get_beats(waves: Waves, threshold: float = EXCITATION_THRESHOLD) -> Beats:
    """Return the beats of `waves`. A recording's are kept, as several measurements usually follow one `read`."""
    if not waves.preprocessing:
        return Beats(waves, threshold)
    cache = _CACHE.setdefault(waves, {})
    if threshold not in cache:
        cache.clear()
        cache[threshold] = Beats(waves.replace_attributes(), threshold)  # a copy, so that the key can be collected
    return cache[threshold]


_CACHE: weakref.WeakKeyDictionary[Waves, dict[float, Beats]] = weakref.WeakKeyDictionary()


def average_finite(values: np.ndarray) -> np.ndarray:
    """Return the mean of the finite values along the first axis, or NaN."""
    is_finite = np.isfinite(values)
    return values.sum(0, where=is_finite) / np.where(is_finite.any(0), is_finite.sum(0), np.nan)


def _compute_spread(values: np.ndarray) -> np.ndarray:
    """Return the standard deviation of each row's finite values, or infinity."""
    return np.nan_to_num(average_finite(np.square(values.T - average_finite(values.T))) ** 0.5, nan=np.inf)


def compute_censored_median(values: np.ndarray) -> np.ndarray:
    """Return the median of each row without its NaNs. Infinite values count, or short beats would be favoured."""
    rows = (row[~np.isnan(row)] for row in values)
    medians = np.array([np.median(row) if len(row) else np.nan for row in rows])
    return np.where(np.isfinite(medians), medians, np.nan)


def find_regular_beats(times: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
    """Return which eligible beats of `times` (beat, pixels) end a cycle of their most common length, or come first."""
    cycles = compute_censored_median(np.diff(times, axis=0, prepend=np.nan))
    eligible = cycles[is_eligible]
    usual = eligible[(abs(eligible[:, None] - eligible) <= MAX_CYCLE_DIFFERENCE * eligible[:, None]).sum(1).argmax()]
    return is_eligible & ~(abs(cycles - usual) > MAX_CYCLE_DIFFERENCE * usual)


def align_beats(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `times` (beat, pixels), each shifted onto the first, and the shifts."""
    shifts = compute_censored_median(times - times[np.isfinite(times).sum(1).argmax()])
    shifts -= shifts[0]
    is_supported = 2 * np.isfinite(times).sum(0) >= len(times) - 1
    return np.where(is_supported, average_finite(times - shifts[:, None]), np.nan), shifts
