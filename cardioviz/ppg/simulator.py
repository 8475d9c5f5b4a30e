"""Simulation of beat times from a parametric rhythm, and of the PPG from beat times."""

from typing import Annotated, Literal

import numpy as np
import scipy
from numpy.random import Generator

from cardioviz.core.parameters import Parameter, Seed, validate_arguments
from cardioviz.ppg.haemodynamics import Beats, Pulses, simulate_pulses
from cardioviz.ppg.recording import Recording
from cardioviz.ppg.windows import WINDOW_RATE

Rhythm = Literal["sinus", "af", "premature", "tachycardia", "paroxysmal"]
OVERSAMPLING = 4  # of the grid for beat times
LEAD_IN = 4.0  # seconds of beats before the first sample, so that the start-up transient has decayed


def simulate_beats(rhythm: str, seconds: float, heart_rate: float, rng: Generator) -> Beats:
    """Simulate "sinus" rhythm, "af", or sinus rhythm with "premature" beats or with runs of "tachycardia"."""
    period = 60 / heart_rate
    count = int(2 * seconds / period) + 8
    ventricular = premature = np.zeros(count, bool)
    if rhythm == "af":  # the AV node conducts one of many impulses, at a random delay after its refractory period
        delay, shape = rng.uniform(0.3, 0.5), rng.uniform(1.5, 4)
        intervals = period * (1 - delay + delay * rng.gamma(shape, 1 / shape, count))
        return Beats(np.cumsum(intervals), ventricular, premature)
    frequencies = rng.uniform([[0.15], [0.04]], [[0.35], [0.12]])  # respiratory and Mayer waves
    cycles = 2 * np.pi * (np.arange(count) * period * frequencies + rng.random((2, 1)))
    depth = rng.uniform(0.003, 0.05) * period
    intervals = period * (1 + depth * (np.sin(cycles).sum(0) + 0.3 * rng.standard_normal(count)))
    if rhythm == "premature":
        premature = rng.random(count) < rng.uniform(0.08, 0.35)
        if rng.random() < 0.3:  # runs of bigeminy, trigeminy or quadrigeminy
            premature = (np.arange(count) % rng.integers(2, 5) == 0) & (rng.random(count) < rng.uniform(0.7, 1.2))
        premature[1:] &= ~premature[:-1] | (rng.random(count - 1) < rng.uniform(-0.3, 0.3))
        from_ventricle = rng.random() < 0.6
        shortening = premature * intervals * rng.normal(rng.uniform(0.2, 0.45), rng.uniform(0.005, 0.04), count)
        pause = 1 if from_ventricle else rng.uniform(0.1, 0.8)  # an atrial beat resets the sinus node
        intervals, ventricular = intervals - shortening + pause * np.roll(shortening, 1), premature & from_ventricle
    if rhythm == "tachycardia":
        return insert_runs(np.tile(intervals, 4), rng)
    return Beats(np.cumsum(intervals), ventricular, premature)


def insert_runs(intervals: np.ndarray, rng: Generator) -> Beats:
    """Replace most sinus `intervals` with runs of 110 to 220 beats a minute, each of which ends in a pause."""
    count, period = len(intervals), np.median(intervals)
    mean_lengths = np.exp(rng.uniform(0, [2, 3.5]))
    lengths = rng.geometric(1 / mean_lengths, (count // 4 + 1, 2)) + np.array([0, 3])
    ectopic = np.repeat(np.arange(lengths.size) % 2 == 1, lengths.ravel())[:count]
    cycle = np.clip(rng.uniform(0.27, 0.55), 0.25 * period, 0.8 * period)
    drift = rng.uniform(0, 0.05) * (np.sin(np.arange(count) * rng.uniform(0.1, 0.6)) + rng.standard_normal(count))
    pauses = np.where(np.roll(ectopic, 1), rng.uniform(0.9, 1.8) * rng.uniform(0.85, 1.15, count), 1)
    intervals = np.where(ectopic, cycle * (1 + drift), intervals * pauses)
    return Beats(np.cumsum(intervals), ectopic & (rng.random() < 0.5), ectopic)


def simulate_waveform(pulses: Pulses, seconds: float, rng: Generator) -> np.ndarray:
    """Simulate the 32 Hz PPG of a random subject and sensor site, starting `LEAD_IN` seconds into `pulses`."""
    uniform = rng.uniform
    length = scipy.fft.next_fast_len(round((seconds + 2 * LEAD_IN) * WINDOW_RATE), real=True)
    intervals, amplitude, arrival, respiration = pulses.intervals, pulses.amplitude, pulses.arrival, pulses.respiration
    median_interval = intervals[0]
    positions = np.round(arrival * WINDOW_RATE * OVERSAMPLING).astype(int)
    inside = (positions >= 0) & (positions < (seconds + LEAD_IN + 1) * WINDOW_RATE * OVERSAMPLING)
    deviation = np.clip(intervals / median_interval - 1, -0.5, 0.5)
    weights = amplitude[inside], (amplitude * deviation)[inside]
    trains = [np.bincount(positions[inside], weight, length * OVERSAMPLING) for weight in weights]
    steady, varying = scipy.fft.rfft(trains)[:, : length // 2 + 1]

    s = 2j * np.pi * scipy.fft.rfftfreq(length, 1 / WINDOW_RATE)
    time_scale, order = min(median_interval / 0.8, 1.2) ** 0.5, uniform(2.5, 9)
    ejection = (1 + s * time_scale * uniform(0.04, 0.095) / order**0.5) ** -order
    reflection = uniform(0, 0.6) * np.exp(-s * time_scale * uniform(0.18, 0.36)) / (1 + s * uniform(0, 0.07)) ** 2
    shoulder = uniform(0, 1) ** 2 * np.exp(-s * time_scale * uniform(0.08, 0.16))
    compliance, decay_time = uniform(0, 1) ** 0.5, np.exp(uniform(np.log(0.12), np.log(1.2)))
    vessels = (1 - compliance) * 0.2 + compliance * decay_time / (1 + s * decay_time)
    sensor = s / (s + 2 * np.pi * np.exp(uniform(np.log(0.02), np.log(0.8))))
    if rng.random() < 0.2:  # a narrow analogue filter, which turns each pulse into a spike that rings
        corner = 2 * np.pi * uniform(0.5, 2.2)
        sensor = s**2 / (s**2 + uniform(0.8, 2) * corner * s + corner**2) / (1 + s / uniform(15, 60)) ** 2
    excitation = steady * (1 + reflection + shoulder) + varying * (reflection + shoulder) * uniform(0, 1)
    spectrum = excitation * ejection * vessels * sensor
    wave = scipy.fft.irfft(spectrum, length)[round(LEAD_IN * WINDOW_RATE) :][: round(seconds * WINDOW_RATE)]

    wave = (wave - wave.mean()) / (wave.std() + 1e-12)
    wave += uniform(-0.6, 0.3) * np.logaddexp(0, wave)  # arteries stiffen as they fill
    time = np.arange(len(wave)) / WINDOW_RATE
    wave *= np.exp(uniform(0, 0.3) * _draw_smooth_noise(len(wave), 0.12, rng))
    baseline = uniform(0, 0.5) * np.sin(respiration * time + uniform(0, 7))
    wave += baseline + uniform(0, 0.6) * _draw_smooth_noise(len(wave), 0.5, rng)
    return wave.astype(np.float32)


def _draw_smooth_noise(sample_count: int, knot_rate: float, rng: Generator) -> np.ndarray:
    """Return unit-scale noise at 32 Hz, interpolated between random knots at `knot_rate` Hz."""
    positions = np.arange(sample_count) * knot_rate / WINDOW_RATE + rng.random()
    knots, index = rng.standard_normal(int(positions[-1]) + 2), positions.astype(int)
    return knots[index] + (knots[index + 1] - knots[index]) * np.sin((positions - index) * np.pi / 2) ** 2


@validate_arguments
def simulate(
    rhythm: Annotated[Rhythm, Parameter("Rhythm", "paroxysmal alternates between the first three.")] = "paroxysmal",
    minutes: Annotated[float, Parameter("Minutes", "Length of the recording.", low=0.5, high=2880)] = 30.0,
    heart_rate: Annotated[float, Parameter("Heart rate", "Beats per minute.", low=35, high=170, step=5)] = 75.0,
    noise: Annotated[float, Parameter("Noise", "White noise, relative to the pulse amplitude.", low=0, high=1)] = 0.02,
    seed: Seed = 0,
) -> Recording:
    """Simulate a recording at 32 Hz, with its ground truth in `af` and `clean`.

    Parameters
    ----------
    rhythm : {'sinus', 'af', 'premature', 'tachycardia', 'paroxysmal'}
        tachycardia is fast runs within sinus rhythm. paroxysmal alternates between the first three.
    minutes : float
        Length of the recording.
    heart_rate : float
        Beats per minute.
    noise : float
        White noise, relative to the pulse amplitude.
    seed : int
        The same seed gives the same result.

    Returns
    -------
    Recording

    Examples
    --------
    >>> cv.ppg.simulate("sinus", minutes=2, heart_rate=60).duration
    120.0
    """
    rng, seconds = np.random.default_rng(seed), 60 * minutes
    order = ["sinus", "af", "sinus", "premature", "af", "sinus"] if rhythm == "paroxysmal" else [rhythm]
    boundaries = np.cumsum(rng.uniform(1, 2, len(order)))
    ends = (seconds + 2 * LEAD_IN) * boundaries / boundaries[-1]
    times, ventricular, ectopic = [np.zeros(1)], [np.zeros(1, bool)], [np.zeros(1, bool)]
    for kind, end in zip(order, ends, strict=True):
        start, rate_factor = times[-1][-1], 1.2 if kind == "af" and len(order) > 1 else 1
        beats = simulate_beats(kind, end - start, heart_rate * rate_factor, rng)
        count = np.searchsorted(beats.times, end - start) + 1
        times.append(start + beats.times[:count])
        ventricular.append(beats.ventricular[:count])
        ectopic.append(beats.ectopic[:count])
    beats = Beats(np.concatenate(times), np.concatenate(ventricular), np.concatenate(ectopic))
    clean = simulate_waveform(simulate_pulses(beats, rng), seconds, rng)
    af = (np.array(order) == "af")[np.searchsorted(ends, LEAD_IN + np.arange(len(clean)) / WINDOW_RATE)]
    amplitude = np.ptp(np.quantile(clean, [0.01, 0.99])).item()
    signal = clean + noise * amplitude * rng.standard_normal(len(clean), np.float32)
    return Recording(signal, WINDOW_RATE, f"simulated {rhythm}", af=af, clean=clean)
