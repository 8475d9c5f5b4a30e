"""The amplitude and the arrival time of each pulse, from the preceding beat intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator


@dataclass(frozen=True)
class Beats:
    """Times in seconds. An `ectopic` beat is premature or part of a run, and a `ventricular` one ejects less."""

    times: np.ndarray
    ventricular: np.ndarray
    ectopic: np.ndarray

    @property
    def intervals(self) -> np.ndarray:
        """The interval before each beat. That of the first is the median."""
        intervals = np.diff(self.times)
        return np.append(np.median(intervals), intervals)


@dataclass(frozen=True)
class Pulses:
    """One for each beat. `amplitude` is 1 in a steady rhythm, `arrival` is in seconds, and `respiration` in rad/s."""

    intervals: np.ndarray
    amplitude: np.ndarray
    arrival: np.ndarray
    respiration: float


def compute_filling(intervals: np.ndarray, delay: float, time_constant: float) -> np.ndarray:
    """Return the ventricle's filling after each of `intervals`, relative to that after the first."""
    volumes = 1 - np.exp(-np.maximum(intervals - min(delay, 0.6 * intervals[0]), 0) / time_constant)
    return volumes / volumes[0]


def compute_amplitudes(
    intervals: np.ndarray,
    efficiency: np.ndarray | float = 1.0,
    filling_delay: float = 0.24,
    filling_time: float = 0.3,
    potentiation: float = 0.2,
    afterload: float = 0.25,
    runoff_time: float = 1.0,
) -> np.ndarray:
    """Return each stroke volume, relative to a steady rhythm at `intervals[0]`. Times are in seconds.

    The ventricle ejects what has flowed in (Frank-Starling), more after a weak beat (post-extrasystolic potentiation),
    and against the pressure that remains in a Windkessel. A beat that cannot open the aortic valve has no pulse.
    """
    filling = compute_filling(intervals, filling_delay, filling_time)
    contraction = filling * efficiency * (1 + potentiation * (1 - np.append(1, filling[:-1]).clip(max=1.5)))
    decays = np.exp(-intervals / runoff_time).tolist()
    steady_pressure = decays[0] / (1 - decays[0])
    pressure, volumes = steady_pressure + 1, []
    for force, decay in zip(contraction.tolist(), decays, strict=True):
        volumes.append(max(0.0, (1 + afterload) * force - afterload * pressure * decay / steady_pressure))
        pressure = pressure * decay + volumes[-1]
    return np.array(volumes)


def simulate_pulses(beats: Beats, rng: Generator) -> Pulses:
    """Simulate the pulses of a random subject."""
    uniform, intervals = rng.uniform, beats.intervals
    noise = rng.standard_normal((3, len(intervals)))
    efficiency = np.where(beats.ventricular, uniform(0.35, 1) * np.exp(uniform(0, 0.15) * noise[0]), 1)
    filling = uniform(0.1, 0.38), np.exp(uniform(np.log(0.08), np.log(0.7)))
    amplitude = compute_amplitudes(intervals, efficiency, *filling, uniform(0, 0.4), uniform(0, 0.5), uniform(0.6, 1.6))
    amplitude = np.minimum(amplitude, amplitude ** uniform(0.4, 1))  # arteries stiffen as they fill
    respiration = 2 * np.pi * uniform(0.13, 0.45)
    amplitude *= 1 + uniform(0, 0.22) * np.sin(respiration * beats.times + uniform(0, 7))
    amplitude *= 1 + 0.07 * uniform(0, 1) ** 2 * noise[1]
    # A weak beat opens the valve late, and its pulse travels slowly.
    delay = uniform(-0.01, 0.08) * (1 - amplitude.clip(max=1.5)) + uniform(0, 0.06) * beats.ventricular
    return Pulses(intervals, amplitude, beats.times + delay + 0.007 * uniform(0, 1) ** 2 * noise[2], respiration)
