"""Beat timing and pacing intervals, shared by the protocols for loaded cell models."""

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.beat_times import BeatTimes
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.arrays import as_numbers
from cardioviz.core.errors import InputError
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.ionic.cable import ACTIVATION_LEVEL, compute_voltage_level

MAX_INTERVAL_COUNT, MAX_INTERVAL_MS = 1000, 60_000.0


def time_trace_beats(voltage: np.ndarray, interval: float, rest: float, peak: float, recovery: float) -> BeatTimes:
    """Return the beats of `voltage` (t, trace) in ms, at fixed levels between `rest` and `peak`."""
    from cardioviz.analysis.activation_kernels import find_threshold_crossings

    normalized = np.ascontiguousarray((voltage - rest) / (peak - rest), np.float32)
    is_active, mask = normalized > ACTIVATION_LEVEL, np.ones(voltage.shape[1], bool)
    capacity = int((is_active[1:] & ~is_active[:-1]).sum(0).max()) + 1  # so each trace ends with NaN
    rises, falls, _ = find_threshold_crossings(normalized, mask, ~mask, ACTIVATION_LEVEL, 1 - recovery / 100, capacity)
    return BeatTimes(rises * interval, falls * interval)


def find_captured_beats(voltage: np.ndarray, cell: IonicModel, stimulus: Stimulus) -> np.ndarray:
    """Return which cycles of `voltage` (t, cycle) start repolarised, and rise further than the pulse alone explains."""
    rest, peak = compute_voltage_level(cell, 0), compute_voltage_level(cell, 1)
    passive_mv = min((stimulus.current or 0) * (stimulus.duration or 0), 0.7 * (peak - rest))
    level = np.maximum(voltage[0] + passive_mv, compute_voltage_level(cell, ACTIVATION_LEVEL))
    return (voltage[0] < compute_voltage_level(cell, 0.3)) & (voltage.max(0) > level)


def parse_intervals(values: ArrayLike, name: str) -> list[float]:
    """Return pacing intervals in ms, unique and the longest first."""
    intervals = np.unique(as_numbers(values, name).astype(float))
    if not 0 < len(intervals) <= MAX_INTERVAL_COUNT:
        raise InputError(f"{name} must have 1 to {MAX_INTERVAL_COUNT} values, not {len(intervals)}.")
    if len(invalid := intervals[~((intervals >= 10) & (intervals <= MAX_INTERVAL_MS))]):
        raise InputError(f"{name} must be in ms, from 10 to {MAX_INTERVAL_MS:g}, not {invalid[0]:g}.")
    return intervals[::-1].tolist()
