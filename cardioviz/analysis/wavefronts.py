"""Grouping of the pixels' upstrokes into beats, each of which is one connected wavefront."""

from typing import NamedTuple

import numpy as np

from cardioviz.analysis.maps import Grid
from cardioviz.analysis.neighbours import find_adjacent_pairs

LANDMARK_COUNT = 63  # the bits of an int64
MIN_COVERAGE, FULL_COVERAGE = 0.2, 0.95  # of the active pixels for a beat, and of the widest beat for a whole one
MIN_PART_COVERAGE, MAX_PART_OVERLAP, MAX_PART_DELAY = 0.02, 0.35, 0.35  # of the pixels, a part, and a cycle
MIN_REPOLARIZED = 0.9  # of a whole beat's pixels


class Wavefronts(NamedTuple):
    """`slots` (beat, pixels) has the index of each pixel's upstroke in each beat, or -1.

    In re-entry one front never ends, so the beats are the cycles of one pixel, and the movie is not `is_paced`.
    """

    slots: np.ndarray
    is_paced: bool

    def select(self, values: np.ndarray) -> np.ndarray:
        """Rearrange `values` from (upstroke, pixels) to (beat, pixels), with NaN where a beat misses a pixel."""
        return np.where(self.slots >= 0, np.take_along_axis(values, self.slots, 0), np.nan)


def group_upstrokes(
    frames: np.ndarray, steps: np.ndarray, is_repolarized: np.ndarray, grid: Grid, first: float, last: float
) -> Wavefronts:
    """Group `frames` (upstroke, pixels), padded with NaN, whose heights are `steps`.

    Upstrokes are detectable from frame `first` to `last`. Beats that an end of the movie cuts are left out, unless
    there is no other.
    """
    from cardioviz.analysis.activation_kernels import label_wavefronts

    exists = np.isfinite(frames)
    counts = exists.sum(0)
    active = np.flatnonzero(counts)
    if counts.max() <= 1:
        return Wavefronts(np.where(exists[: counts.max()], 0, -1), True)
    landmarks = np.zeros(len(counts), np.int64)
    chosen = np.random.default_rng(0).permutation(active)[:LANDMARK_COUNT]
    landmarks[chosen] = 1 << np.arange(len(chosen))
    pairs = find_adjacent_pairs(grid, counts > 0)
    labels, conflicts = label_wavefronts(np.ascontiguousarray(frames.T, float), counts, pairs, landmarks)
    labels = labels.reshape(frames.shape[::-1]).T
    sizes = np.bincount(labels[exists], minlength=labels.size)
    roots = np.flatnonzero(sizes >= MIN_COVERAGE * len(active))
    # A front that meets its successor along a line from a rotor to the border is re-entrant.
    is_reentrant = conflicts[roots] >= max(3, 0.2 * len(active) ** 0.5)
    if not len(roots) or is_reentrant.mean() > 0.5 or 2 * sizes[roots].sum() < counts.sum():
        return _split_cycles(frames, counts)

    parts = np.flatnonzero(sizes >= MIN_PART_COVERAGE * len(active))
    beat_of_root = np.full(labels.size, -1)
    beat_of_root[parts] = np.arange(len(parts))
    cycle = np.nanmedian(np.diff(frames, axis=0))
    slots = _assign_slots(np.where(exists, beat_of_root[labels], -1), len(parts), steps)
    slots = _join_parts(Wavefronts(slots, True), frames, steps, cycle)
    slots = slots[(slots >= 0).sum(1) >= min(MIN_COVERAGE * len(active), int((slots >= 0).sum(1).max()))]
    fronts = Wavefronts(slots, True)
    times, coverage = fronts.select(frames), (slots >= 0).sum(1) / (slots >= 0).sum(1).max()
    is_complete = is_repolarized | (np.arange(len(frames))[:, None] < counts - 1)
    margin = cycle / 10
    touches_end = (np.nanmin(times, 1) < first + margin) | (np.nanmax(times, 1) > last - margin)
    is_whole = ~(touches_end & (coverage < FULL_COVERAGE)) & (
        np.nanmean(fronts.select(is_complete), 1) >= MIN_REPOLARIZED
    )
    if not is_whole.any():
        is_whole[(coverage >= FULL_COVERAGE).argmax()] = True
    return Wavefronts(slots[is_whole], True)


def _split_cycles(frames: np.ndarray, counts: np.ndarray) -> Wavefronts:
    repeating = np.flatnonzero(counts > 1)
    reference = repeating[np.argsort(counts[repeating], kind="stable")[len(repeating) // 2]]
    bounds = frames[: counts[reference], reference]
    beats = np.searchsorted(bounds, frames, "right") - 1
    return Wavefronts(_assign_slots(np.where(beats < len(bounds) - 1, beats, -1), len(bounds) - 1, -frames), False)


def _assign_slots(beats: np.ndarray, beat_count: int, priorities: np.ndarray) -> np.ndarray:
    """Invert `beats` (upstroke, pixels). Of a pixel's upstrokes in one beat, that of the highest priority stays."""
    slots = np.full((beat_count, beats.shape[1]), -1)
    for slot, row in enumerate(beats):
        pixels = np.flatnonzero(row >= 0)
        held = slots[row[pixels], pixels]
        pixels = pixels[(held < 0) | (priorities[slot, pixels] > priorities[held, pixels])]
        slots[row[pixels], pixels] = slot
    return slots


def _join_parts(parts: Wavefronts, frames: np.ndarray, steps: np.ndarray, cycle: float) -> np.ndarray:
    """Return the slots in order of time, after joining the parts of a beat on two sides of a line of block."""
    times, pixels = np.nanmean(parts.select(frames), 1), np.arange(frames.shape[1])
    joined, previous_time = list[np.ndarray](), -np.inf
    for index in np.argsort(times):
        slots = parts.slots[index]
        if times[index] - previous_time < MAX_PART_DELAY * cycle:
            has_old, has_new = joined[-1] >= 0, slots >= 0
            if (has_old & has_new).sum() <= MAX_PART_OVERLAP * min(has_old.sum(), has_new.sum()):
                is_new = has_new & (~has_old | (steps[slots, pixels] > steps[joined[-1], pixels]))
                joined[-1] = np.where(is_new, slots, joined[-1])
                continue
        joined.append(slots)
        previous_time = times[index]
    return np.array(joined)
