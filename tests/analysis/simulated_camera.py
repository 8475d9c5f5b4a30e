"""Optical mapping of simulated tissue, with the truth that it should recover."""

import functools
from typing import NamedTuple

import numpy as np
import scipy

import cardioviz as cv


class PacedTruth(NamedTuple):
    signal: np.ndarray  # from 0 to 1
    activation: np.ndarray  # of the first beat, in ms
    apd80: np.ndarray  # the mean of the beats
    velocity: float  # the median, in cm/s


@functools.cache
def simulate_paced(cell_name, cycle_length, side=48, pixel_mm=0.25, speed=45, interval_ms=1.0, beat_count=4):
    """Pace a corner. The truth is measured at a quarter of the frame interval, and the camera integrates its frames."""
    cell = cv.load_cell_model(cell_name)
    tissue = cv.Tissue.from_size(((side + 11) * pixel_mm,) * 2, pixel_mm).assign_velocity(speed, speed * 0.6)
    electrode = np.hypot(*np.moveaxis(tissue.coordinates[..., :2], -1, 0)) < 1.5
    stimuli = [cv.Stimulus(electrode, 40 + beat * cycle_length) for beat in range(beat_count)]
    start = cv.pace_cell(cell, cycle_length, 8)[-1]
    movie = cv.simulate(tissue, cell, start, beat_count * cycle_length + 30, interval_ms / 4, stimuli=stimuli)
    voltage = movie.voltage[:, 9 : 9 + side, 9 : 9 + side]
    signal = (voltage - voltage.min()) / np.ptp(voltage)
    signal = scipy.ndimage.uniform_filter1d(signal, 5, axis=0)
    rises, durations = [], []
    for beat in range(beat_count):
        first = int((35 + beat * cycle_length) * 4 / interval_ms)
        cycle = signal[first : first + int((cycle_length - 6) * 4 / interval_ms)]
        cycle = (cycle - cycle[0]) / (cycle.max(0) - cycle[0])
        rises.append((first + _find_crossing(cycle - 0.5)) * interval_ms / 4)
        fall = len(cycle) - 1 - _find_crossing(cycle[::-1] - 0.2)
        durations.append((first + fall) * interval_ms / 4 - rises[-1])
    speeds = 100 * pixel_mm / np.hypot(*np.gradient(np.mean(rises, 0)))
    activation = np.mean(rises, 0) - np.median(np.mean(rises, 0) - rises[0])
    return PacedTruth(signal[::4], activation, np.mean(durations, 0), float(np.median(speeds)))


def _find_crossing(values):
    after = (values > 0).argmax(0)[None]
    low, high = np.take_along_axis(values, after - 1, 0), np.take_along_axis(values, after, 0)
    return (after - high / (high - low))[0]


def record(signal, snr, seed=0, drift=0.5):
    """Return counts of a dye that dims by 5%, unevenly lit. Bleaching and a slow wander reach `drift` of a beat."""
    random, (frame_count, *shape) = np.random.default_rng(seed), signal.shape
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    brightness = (20_000 * (1 - 0.15 * (y**2 + x**2)) * (1 + 0.05 * random.standard_normal(shape))).astype(np.float32)
    time = np.linspace(0, 1, frame_count, dtype=np.float32)[:, None, None]
    baseline = 1 + 0.05 * drift * (np.exp(-1.5 * time) + 0.2 * np.sin(5 * time + random.uniform(0, 6)))
    noise = random.standard_normal(signal.shape, np.float32) * np.float32(0.05 / snr)
    return (brightness * (baseline * (1 - 0.05 * signal) + noise)).astype(np.uint16)


def match_rotors(found, expected, tolerance):
    """Return which rows of the table `expected` have a row of `found` with their frame and sense within `tolerance`."""
    found, expected = (
        table[["y_px", "x_px", "frame", "sense"]].to_numpy(float) * [1, 1, 10 * tolerance, 10 * tolerance]
        for table in (found, expected)
    )
    return scipy.spatial.KDTree(found).query(expected)[0] <= tolerance


@functools.cache
def simulate_reentry(cell_name, side_mm, speed, spacing, duration=1200, interval_ms=2.0):
    """Return the voltage of a settled spiral from 0 to 1, at every second node."""
    cell = cv.load_cell_model(cell_name)
    tissue = cv.Tissue.from_size((side_mm, side_mm), spacing).assign_velocity(speed, speed)
    settled = cv.simulate(tissue, cell, cv.spiral(tissue, cell), 300, 300)[-1]
    voltage = cv.simulate(tissue, cell, settled, duration, interval_ms).voltage[:, ::2, ::2]
    return (voltage - voltage.min()) / np.ptp(voltage)
