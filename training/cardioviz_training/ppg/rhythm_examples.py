"""Simulated windows of any duration, labelled with their rhythm, their pulses and their readability."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from numpy.random import Generator

from cardioviz.ppg.beats import compute_slopes
from cardioviz.ppg.haemodynamics import Beats, simulate_pulses
from cardioviz.ppg.rhythm import RHYTHMS, TACHYCARDIA_INTERVAL
from cardioviz.ppg.simulator import LEAD_IN, insert_runs, simulate_waveform
from cardioviz.ppg.windows import WINDOW_RATE, add_noise, preprocess_windows
from cardioviz_training.ppg.corruption import Corruption
from cardioviz_training.ppg.data import BeatRecord, find_runs
from cardioviz_training.ppg.examples import draw_beats

DATABASES = ("afdb", "mitdb", "nsrdb", "svdb")
# Each key is a kind of annotated segment or a parametric rhythm, and after a colon any change to its intervals.
AF_MIX = {"af": 0.32, "model af": 0.02, "af:runs": 0.01, "af:flutter": 0.01}
RHYTHM_MIX = AF_MIX | {"sinus": 0.15, "isolated": 0.13, "ectopic": 0.04, "run": 0.02}
RHYTHM_MIX |= {"model sinus": 0.08, "model premature": 0.03, "model tachycardia": 0.09, "sinus:salvos": 0.1}
SINUS, PREMATURE, TACHYCARDIA, AF = range(len(RHYTHMS))
MIN_AMPLITUDE = 0.1  # of a beat that counts as a pulse
MAX_UPSTROKE_DELAY = 14  # samples
CONDITIONS = {"clean": 0.45, "artefacts": 0.12, "white noise": 0.12, "wrist motion": 0.23, "pulseless": 0.08}


class Examples(NamedTuple):
    """`pulses` is 1 at the upstroke of a normal pulse, 2 at that of an ectopic one, and 0 elsewhere."""

    windows: np.ndarray
    pulses: np.ndarray
    rhythm: np.ndarray  # indices into RHYTHMS
    readable: np.ndarray  # 0 to 1, from the correlation of the window's slope with that of the clean pulse


def simulate_examples(records: list[BeatRecord], count: int, seconds: float, rng: Generator) -> Examples:
    """Simulate `count` preprocessed windows of `seconds`, from annotated and parametric beat times."""
    waveforms, labels = [], []
    trains = np.zeros((count, round(seconds * WINDOW_RATE) + MAX_UPSTROKE_DELAY), np.int8)
    for train, (kind, _, beats) in zip(trains, draw_beats(records, count, rng, RHYTHM_MIX), strict=True):
        beats = _modify_beats(beats, kind, rng)
        pulses = simulate_pulses(beats, rng)
        waveforms.append(simulate_waveform(pulses, seconds, rng))
        samples = np.round((pulses.arrival - LEAD_IN) * WINDOW_RATE).astype(int) + MAX_UPSTROKE_DELAY
        visible = (samples >= 0) & (samples < len(train)) & (pulses.amplitude > MIN_AMPLITUDE)
        train[samples[visible]] = 1 + beats.ectopic[visible]
        labels.append(AF if kind in AF_MIX else _label_rhythm(beats, seconds))
    clean, rhythm = _apply_device_filters(np.array(waveforms), Corruption(count, rng, seconds)), np.array(labels)
    slopes = compute_slopes(clean)
    shifted = np.lib.stride_tricks.sliding_window_view(trains, clean.shape[1], axis=1)
    delays = np.einsum("wdt,wt->wd", shifted > 0, slopes).argmax(1)  # from the arrival to the steepest rise
    pulses_by_sample = shifted[np.arange(count), delays]

    conditions, windows = rng.choice(list(CONDITIONS), count, p=list(CONDITIONS.values())), clean.copy()
    # Few people in motion have AF, so an irregular pulse with signs of motion must count against it.
    conditions[(conditions == "wrist motion") & (rhythm == AF) & (rng.random(count) < 0.7)] = "clean"
    for condition in np.unique(conditions[conditions != "clean"]):
        windows[conditions == condition] = _corrupt(clean[conditions == condition], condition, rng)
    pulses_by_sample[conditions == "pulseless"] = 0
    observed = compute_slopes(windows)
    fidelity = (observed * slopes).mean(1) / (observed.std(1) * slopes.std(1))
    # The denoiser removes white noise, but not what resembles a pulse.
    readable = (fidelity - np.where(conditions == "white noise", 0.45, 0.68)) / 0.2
    return Examples(windows, pulses_by_sample, rhythm, readable.clip(0, 1))


def _modify_beats(beats: Beats, kind: str, rng: Generator) -> Beats:
    intervals = beats.intervals
    match kind:
        case "model sinus":  # up to 196 beats a minute, as in exercise
            return replace(beats, times=beats.times / rng.uniform(1, 1.4))
        case "sinus" | "isolated" | "ectopic" | "run" if rng.random() < 0.6:
            # Age, illness and sedation reduce sinus variability, and annotations at 128 Hz add to it.
            is_sinus = ~beats.ectopic & ~np.roll(beats.ectopic, 1) & (abs(intervals / intervals[0] - 1) < 0.15)
            intervals = intervals - is_sinus * rng.uniform(0.5, 1) * (intervals - intervals[0])
            return replace(beats, times=intervals.cumsum() - intervals[0])
        case "sinus:salvos":
            return _insert_salvos(intervals * rng.uniform(0.58, 1.15) / intervals[0], rng)
        case "af:runs":
            return insert_runs(np.tile(intervals, 4), rng)
        case "af:flutter":  # the AV node conducts every second to fourth wave, later after a short recovery
            has_changed = rng.random(150) < rng.uniform(0.06, 0.8)
            ratios = rng.choice([2, 3, 4], 151, p=rng.dirichlet([1.5, 1, 1]))[has_changed.cumsum()]
            delays = rng.uniform(0, 0.3) / ratios + rng.uniform(0, 0.015) * rng.standard_normal(150)
            intervals = ratios * rng.uniform(0.19, 0.32) + np.diff(delays, prepend=delays[0])
        case _:
            return beats
    return Beats(intervals.cumsum(), *np.zeros((2, len(intervals)), bool))


def _insert_salvos(sinus_intervals: np.ndarray, rng: Generator) -> Beats:
    """Insert single and repeated ectopic beats of varied coupling. They suppress the sinus node for some beats."""
    uniform, intervals, ectopic, suppression = rng.uniform, [], [], 0.0
    incidence, mean_length, coupling, scatter = rng.uniform((0.1, 1, 0.5, 0.02), (0.35, 2.5, 0.85, 0.22))
    gain, recovery, is_ventricular = uniform(0, 0.35), uniform(0.4, 0.8), rng.random() < 0.5
    for interval in np.tile(sinus_intervals, 2)[:60]:
        if rng.random() < incidence:
            length = rng.geometric(1 / mean_length)
            salvo = interval * rng.lognormal(np.log(coupling), scatter, length).clip(0.35, 0.9)
            prematurity = 1 - salvo / interval
            suppression = min(0.3, suppression + gain * prematurity.sum())
            pause = prematurity[-1] if is_ventricular else uniform(0, 0.35)
            intervals += [*salvo, interval * (1 + max(pause, suppression))]
            ectopic += [True] * len(salvo) + [False]
        else:
            intervals.append(interval * (1 + suppression))
            ectopic.append(False)
        suppression *= recovery
    return Beats(np.cumsum(intervals), np.array(ectopic) & is_ventricular, np.array(ectopic))


def _label_rhythm(beats: Beats, seconds: float) -> int:
    inside = (beats.times > LEAD_IN) & (beats.times < LEAD_IN + seconds - 0.5)
    intervals, ectopic = beats.intervals[inside], beats.ectopic[inside]
    if (in_run := find_runs(ectopic)).any() and intervals[in_run].mean() < TACHYCARDIA_INTERVAL:
        return TACHYCARDIA
    return PREMATURE if ectopic.any() else TACHYCARDIA if intervals.mean() < TACHYCARDIA_INTERVAL else SINUS


def _apply_device_filters(waveforms: np.ndarray, draw: Corruption) -> np.ndarray:
    """Damp and band-pass some waveforms, as stiff vessels, monitors and published data sets do, and preprocess all."""
    decays = draw.bernoulli(0.4) * np.exp(-1 / (WINDOW_RATE * draw.uniform(0.05, 0.8)))
    for waveform, (decay,) in zip(waveforms, decays, strict=True):
        waveform[:] = scipy.signal.lfilter([1 - decay], [1, -decay], waveform - waveform.mean())
    frequency = np.arange(waveforms.shape[1]) / (2 * draw.seconds)
    low_pass = 1 / (1 + draw.bernoulli(0.5) * (frequency / draw.uniform(2.5, 8)) ** draw.uniform(2, 6))
    high_pass = 1 - draw.bernoulli(0.3) / (1 + (frequency / draw.uniform(0.3, 0.8)) ** 4)
    return preprocess_windows(scipy.fft.idct(scipy.fft.dct(waveforms) * low_pass * high_pass), seconds=draw.seconds)


def _corrupt(clean: np.ndarray, condition: str, rng: Generator) -> np.ndarray:
    draw = Corruption(len(clean), rng, clean.shape[1] / WINDOW_RATE)
    if condition == "white noise":
        noisy = add_noise(clean, (draw.uniform(0.1, 0.62) ** 2).astype(np.float32), rng)
        return np.where(draw.bernoulli(0.5), noisy, preprocess_windows(noisy, seconds=draw.seconds))
    if condition == "pulseless":
        return draw.draw_pulseless()
    return draw.add_artefacts(clean, 1.5) if condition == "artefacts" else draw.add_wrist_motion(clean)
