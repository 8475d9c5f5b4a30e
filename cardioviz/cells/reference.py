"""A cell's beats from a stiff solver in float64, which the fast step is built from and measured against."""

import ctypes
import io
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from cardioviz.cells.compiler import graph
from cardioviz.cells.compiler.system import STIMULUS, OdeSystem
from cardioviz.core.errors import InputError

CYCLE_LENGTH_MS, BEAT_COUNT, INTERVAL_MS = 1000.0, 10, 0.1
PHASE_SAMPLE_COUNT = 200
STIFF_RATE = 0.02  # per ms: an explicit step of up to 1 ms is accurate for a state that relaxes more slowly
MIN_AMPLITUDE_MV, MAX_INITIAL_OFFSET_MV = 40.0, 10.0


class BeatProfile(NamedTuple):
    """What ten beats at 1 Hz show of a cell. Arrays but `features` and `cycle` have a value for each state."""

    threshold: float  # the least current in A/F that fires the cell within 1 ms
    current: float  # with `duration`, the default pulse
    duration: float
    upstroke_velocity: float  # mV/ms
    features: np.ndarray  # of the last beat, from `measure_features`
    rest: np.ndarray
    peak: np.ndarray  # the value that is furthest from rest
    scales: np.ndarray
    is_stiff: np.ndarray
    cycle: np.ndarray  # (sample, state), from the upstroke until the cell is excitable again

    @property
    def upstroke_ms(self) -> float:
        """The duration of the upstroke, or 1 ms if that is longer. A wavefront is about sqrt(D × this) wide."""
        return max(1.0, float(np.ceil((self.peak[0] - self.rest[0]) / max(self.upstroke_velocity, 5) - 0.5)))

    def to_bytes(self) -> bytes:
        np.savez(stream := io.BytesIO(), **self._asdict())
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> BeatProfile:
        with np.load(io.BytesIO(content)) as arrays:
            return cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})


def measure_apd(voltage: np.ndarray, interval: float, recovery: float = 90) -> float:
    """Return the time from half the upstroke to `recovery` percent for the first whole beat of a trace, or NaN."""
    low, high = voltage.min(), voltage.max()
    rise_level, fall_level = (low + high) / 2, high - recovery / 100 * (high - low)
    rises = np.flatnonzero((voltage[:-1] < rise_level) & (voltage[1:] >= rise_level))
    falls = np.flatnonzero((voltage[:-1] > fall_level) & (voltage[1:] <= fall_level))
    if not high - low > MIN_AMPLITUDE_MV or not len(rises) or not len(falls := falls[falls > rises[0]]):
        return np.nan
    rise, fall = (
        index + (level - voltage[index]) / (voltage[index + 1] - voltage[index])
        for index, level in ((rises[0], rise_level), (falls[0], fall_level))
    )
    return float((fall - rise) * interval)


def measure_features(voltage: np.ndarray, calcium: np.ndarray, interval: float = INTERVAL_MS) -> np.ndarray:
    """Return APD90, the lowest voltage and the calcium peak of one cycle."""
    return np.array([measure_apd(voltage, interval), voltage.min(), calcium.max()])


def compute_beat_profile(system: OdeSystem, pulse: tuple[float, float] | None, name: str) -> BeatProfile:
    """The default pulse is the file's own `pulse` if that captures, and else twice the threshold for 1 ms."""
    solve = _make_solver(system, name)
    start = np.array(graph.evaluate(system.initial_values, {}))

    def fire(state: np.ndarray, current: float, duration: float, length: float) -> np.ndarray:
        during = solve(state, current, np.append(np.arange(0, duration - 1e-9, INTERVAL_MS), duration))
        after = solve(
            during[-1], 0, [duration, *INTERVAL_MS * np.arange(len(during) - 1, round(length / INTERVAL_MS) + 1)]
        )
        return np.concatenate([during[:-1], after[1:]])

    # Some files start far from rest, where a threshold would mean nothing.
    unpaced = solve(start, 0, np.linspace(0, 2 * CYCLE_LENGTH_MS, 101))[50:]
    is_offset = np.ptp(unpaced[:, 0]) < 2 and abs(unpaced[-1, 0] - start[0]) > MAX_INITIAL_OFFSET_MV
    start = unpaced[-1] if is_offset else start

    def captures(current: float, duration: float = 1.0) -> bool:
        voltage = fire(start, current, duration, duration + 30)[round(duration / INTERVAL_MS) :, 0]
        return bool(voltage.max() > max(start[0] + MIN_AMPLITUDE_MV, -15) and voltage[20:].max() > -35)

    low, high = 0.0, 8.0
    while not captures(high):
        if high > 100:
            raise InputError(f"{name} does not fire at {high:g} A/F for 1 ms. Check the units of its time and voltage.")
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) / 2
        low, high = (low, middle) if captures(middle) else (middle, high)
    current, duration = pulse if pulse and captures(*pulse) else (2 * high, 1.0)
    beat = start[None]
    for _ in range(BEAT_COUNT - 1):
        beat = solve(solve(beat[-1], current, [0, duration])[-1], 0, [duration, CYCLE_LENGTH_MS])
    beat = fire(beat[-1], current, duration, CYCLE_LENGTH_MS)

    inputs = dict(zip(system.states, beat.T, strict=True)) | {STIMULUS: 0.0}
    voltage_rate, *outputs = graph.evaluate([system.rates[0], *system.outputs], inputs)
    features = measure_features(beat[:, 0], outputs[-1])
    slopes = [graph.differentiate([rate], state)[0] for state, rate in zip(system.states, system.rates, strict=True)]
    samples = np.concatenate([beat[:100], beat[100::20]])
    slope_values = graph.evaluate(slopes, dict(zip(system.states, samples.T, strict=True)) | {STIMULUS: 0.0})
    is_stiff = np.array([np.nanmax(np.abs(values)) > STIFF_RATE for values in slope_values])
    rest = beat[-1] if beat[-1, 0] < beat[:, 0].min() + 10 else beat[beat[:, 0].argmin()]
    peak = np.take_along_axis(beat, abs(beat - rest).argmax(0)[None], 0)[0]
    scales = np.maximum(np.ptp(beat, axis=0), 0.05 * abs(beat).max(0) + 1e-30)
    upstroke = int(np.argmax(beat[:, 0] > rest[0] + MIN_AMPLITUDE_MV))
    length = (1.2 * np.nan_to_num(features[0], nan=CYCLE_LENGTH_MS) + 10) / INTERVAL_MS
    cycle = beat[np.linspace(upstroke, upstroke + length, PHASE_SAMPLE_COUNT).astype(int).clip(max=len(beat) - 1)]
    upstroke_velocity = float(np.nanmax(voltage_rate))
    return BeatProfile(high, current, duration, upstroke_velocity, features, rest, peak, scales, is_stiff, cycle)


def _make_solver(system: OdeSystem, name: str) -> Callable[..., np.ndarray]:
    from cardioviz.cells.compiler.assembly import Buffer
    from cardioviz.cells.compiler.native import compile_function

    buffers = Buffer("float64", (*system.states, STIMULUS)), Buffer("float64", outputs=system.rates)
    evaluate = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(compile_function(buffers, "float64", 1))
    inputs, rates = np.zeros(len(system.states) + 1), np.zeros(len(system.states))
    states, addresses = inputs[:-1], (inputs.ctypes.data, rates.ctypes.data)
    tolerances = 1e-7 * np.clip(np.abs(graph.evaluate(system.initial_values, {})), 1e-5, 1)

    def compute_rates(state: np.ndarray, _: float) -> np.ndarray:
        states[:] = state
        evaluate(*addresses)
        return rates

    def solve(start: np.ndarray, current: float, times: np.ndarray) -> np.ndarray:
        inputs[-1] = current
        with warnings.catch_warnings(action="ignore"):
            trajectory, report = scipy.integrate.odeint(
                compute_rates,
                start + 1e-11 * start,
                times,
                rtol=1e-6,
                atol=tolerances,
                hmax=5,
                mxstep=200_000,
                full_output=True,
            )
        if report["message"] != "Integration successful." or not np.isfinite(trajectory).all():
            raise InputError(f"{name} cannot be solved from its initial values: its states diverge.")
        return trajectory

    return solve
