"""Clean, labelled windows: simulated from real or parametric beat times, or extracted from real subjects."""

from collections.abc import Iterator

import numpy as np
import scipy
from numpy.random import Generator

from cardioviz.ppg.haemodynamics import Beats, Pulses, compute_filling
from cardioviz.ppg.quality import detect_faults
from cardioviz.ppg.recording import Recording
from cardioviz.ppg.simulator import simulate_beats, simulate_waveform
from cardioviz.ppg.windows import WINDOW_SAMPLES, WINDOW_SECONDS, extract_rows, preprocess_windows
from cardioviz_training.ppg.data import RHYTHMS, SEGMENT_SECONDS, BeatRecord

# Half are AF. Premature beats are the hard negatives. "model" rhythms are parametric; the others are annotated.
RHYTHM_MIX = {"af": 0.46, "premature": 0.14, "other": 0.24}
RHYTHM_MIX |= {"model af": 0.04, "model premature": 0.08, "model sinus": 0.04}
SPEED_RANGE = (0.75, 1.3)  # so that the heart rate alone does not predict the label
RESAMPLING_RATE = 128


def simulate_windows(
    records: list[BeatRecord], count: int, rng: Generator, mix: dict[str, float] = RHYTHM_MIX, vary_speed: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return windows, their AF labels and their record names. `vary_speed` rescales the annotated beat times."""
    examples = [
        (simulate_waveform(_simulate_filling(beats, rng), WINDOW_SECONDS, rng), kind.endswith("af"), name)
        for kind, name, beats in draw_beats(records, count, rng, mix, vary_speed)
    ]
    waveforms, af, names = map(np.array, zip(*examples, strict=True))
    return preprocess_windows(waveforms), af, names


def draw_beats(
    records: list[BeatRecord], count: int, rng: Generator, mix: dict[str, float], vary_speed: bool = True
) -> Iterator[tuple[str, str, Beats]]:
    """Yield `count` segments, each with its kind, a key of `mix`, and its record name."""
    weights = {
        kind: _compute_record_weights(records, kind.partition(":")[0]) for kind in mix if not kind.startswith("model")
    }
    for kind in rng.choice(list(mix), count, p=list(mix.values())):
        if kind in weights:
            record = records[rng.choice(len(records), p=weights[kind])]
            first = rng.choice(record.starts[kind.partition(":")[0]])
            yield kind, record.name, record.get_segment(first, rng.uniform(*SPEED_RANGE) if vary_speed else 1)
        else:
            yield kind, kind, simulate_beats(kind.removeprefix("model "), SEGMENT_SECONDS, rng.uniform(40, 140), rng)


def _simulate_filling(beats: Beats, rng: Generator) -> Pulses:
    """The pulse model of the two-class experiment, which has no afterload."""
    uniform, intervals = rng.uniform, beats.intervals
    amplitude = compute_filling(intervals, uniform(0.1, 0.38), uniform(0.08, 0.6))
    amplitude *= np.where(beats.ventricular, uniform(0.25, 0.95), 1)
    amplitude[1:] *= 1 + uniform(0, 0.3) * np.maximum(1 - amplitude[:-1], 0)
    respiration = 2 * np.pi * uniform(0.13, 0.45)
    amplitude *= 1 + uniform(0, 0.22) * np.sin(respiration * beats.times + uniform(0, 7))
    amplitude *= 1 + uniform(0, 0.07) * rng.standard_normal(len(amplitude))
    arrival = beats.times + uniform(0, 0.07) * (1 - amplitude)
    return Pulses(intervals, amplitude, arrival + uniform(0, 0.006) * rng.standard_normal(len(amplitude)), respiration)


def _compute_record_weights(records: list[BeatRecord], kind: str) -> np.ndarray:
    """Weight subjects equally once they have some minutes of `kind`, as more of one subject adds little."""
    weights = np.minimum([len(record.starts[kind]) for record in records], 1000 if kind in RHYTHMS else 100)
    return weights / weights.sum()


def sample_real_windows(subjects: list[Recording], count: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return fault-free windows from random offsets, and their AF labels, which are balanced.

    Each is time-scaled and filtered at random, so that the networks learn rhythms and not these subjects' waveforms.
    """
    groups = [[subject for subject in subjects if bool(subject.af) == af] for af in (False, True)]
    labels, rows = rng.random(2 * count) < 0.5, []
    for af in labels:
        subject = groups[int(af)][rng.integers(len(groups[int(af)]))]
        length = round(WINDOW_SECONDS * subject.rate * rng.uniform(*SPEED_RANGE))
        start = rng.integers(len(subject.signal) - length)
        positions = np.linspace(0, length - 1, WINDOW_SECONDS * RESAMPLING_RATE)
        rows.append(np.interp(positions, np.arange(length), subject.signal[start : start + length]))
    valid = np.flatnonzero(detect_faults(np.array(rows)) == "")[:count]
    windows = preprocess_windows(np.array(rows)[valid])
    s = 2j * np.pi * np.arange(WINDOW_SAMPLES // 2 + 1) / WINDOW_SECONDS
    lead, lag, reflection, delay = rng.uniform((0, 0, -0.2, 0.1), (0.1, 0.12, 0.5, 0.35), (len(valid), 4)).T[..., None]
    vessels = (1 + s * lead) / (1 + s * lag) * (1 + reflection * np.exp(-s * delay))
    filtered = preprocess_windows(scipy.fft.irfft(scipy.fft.rfft(windows) * vessels))
    return np.where(rng.random((len(valid), 1)) < 0.7, filtered, windows), labels[valid]


def extract_consecutive_windows(subjects: list[Recording]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the gap-free windows that screening would extract, with their AF labels, subject names and faults."""
    rows = [extract_rows(s.signal, s.rate, s.window_starts, WINDOW_SECONDS) for s in subjects]
    windows = np.concatenate(list(map(preprocess_windows, rows)))
    faults = np.concatenate(list(map(detect_faults, rows)))
    af = np.repeat([bool(subject.af) for subject in subjects], list(map(len, rows)))
    names = np.repeat([subject.name for subject in subjects], list(map(len, rows)))
    valid = faults != "gap"
    return windows[valid], af[valid], names[valid], faults[valid]
