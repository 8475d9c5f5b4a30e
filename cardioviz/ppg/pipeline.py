"""The screening of a recording: signal checks, denoising, pulse detection, classification and the heart rate."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cardioviz.core.entropy import Costs
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Seed, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.core.trust import Origin
from cardioviz.networks.catalogue import WeightsPath
from cardioviz.ppg.beats import compute_changed_fraction, compute_slopes
from cardioviz.ppg.motion import measure_motion, track_heart_rate
from cardioviz.ppg.quality import detect_faults
from cardioviz.ppg.recording import Recording
from cardioviz.ppg.rhythm import RHYTHMS
from cardioviz.ppg.screening import MAX_CHANGED_FRACTION, Noise, Retain, Screening, Threshold
from cardioviz.ppg.windows import MIN_SECONDS, WINDOW_SECONDS, build_inputs

if TYPE_CHECKING:
    from cardioviz.ppg.pulses import PulseTrains

MIN_PULSE_PROBABILITY = 0.8
MIN_RATE_CONFIDENCE = 0.8
MAX_MOTION = 0.05  # g, RMS; walking is 0.1 or more
MIN_PULSE_SPACING = 0.18  # seconds; two windows may both find the pulse at their boundary
CHUNK_SAMPLES = 2**20
WINDOW_FIELDS = "p_af", "p_af_raw", "heart_rate", "beats_changed", "heart_rate_confidence", "motion"


@validate_arguments
def screen(
    recording: Recording,
    retain: Retain = None,
    threshold: Threshold = None,
    costs: Costs | None = None,
    *,
    noise: Noise = 0.0,
    seed: Seed = 0,
    weights: WeightsPath = None,
    progress: Reporter = ignore_progress,
) -> Screening:
    """Classify each 25 s as sinus rhythm, premature beats, tachycardia or atrial fibrillation, or reject it.

    One acceptance rule applies. The default is `Costs()`, which accepts a probability of AF under 10% or over 90%.

    Parameters
    ----------
    recording : Recording
        At least 10 s of PPG.
    retain : float, optional
        Accept entropies up to this quantile of the validation windows.
    threshold : float, optional
        Maximum accepted entropy, in bits.
    costs : Costs, optional
        The costs that set the decision rule.
    noise : float
        Standard deviation of Gaussian noise added for experiments.
    seed : int
        The same seed gives the same result.
    weights : str or Path, optional
        A file from `cardioviz-train`, whose networks replace the shipped ones.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Screening
        A row per window in `table`, a row per pulse in `beats`, and the `trust` of the whole recording.

    Examples
    --------
    >>> cv.ppg.screen(cv.ppg.simulate("af", minutes=1.25)).table["rhythm"].tolist()
    ['af', 'af', 'af']
    """
    if not isinstance(recording, Recording):
        raise InputError(f"recording must be a Recording, as from cv.ppg.read(path), not {type(recording).__name__}.")
    if not (count := recording.window_count):
        duration = np.floor(10 * recording.duration) / 10
        raise InputError(
            f"recording is too short to screen: it lasts {duration} s, and the minimum is {MIN_SECONDS} s."
        )
    from cardioviz.ppg.screener import load_rhythm_classifier

    classifier = load_rhythm_classifier(weights)
    result = Screening(
        recording,
        fault=np.full(count, "", "U9"),
        p_rhythms=np.full((count, len(RHYTHMS)), np.nan),
        validation_entropies=classifier.entropies,
        rule=Costs(),
        noise=noise,
        seed=seed,
        weights=Path(weights).absolute() if weights else None,
        origin=Origin("screen", classifier.checksum),
        **{name: np.full(count, np.nan) for name in WINDOW_FIELDS},  # type: ignore[arg-type]
    ).judged(retain, threshold, costs)  # validates the rule before the arrays are filled
    chunk_size, pulses = max(1, int(CHUNK_SAMPLES / (WINDOW_SECONDS * max(recording.rate, 128)))), []
    for indices in np.array_split(np.arange(count), -(-count // chunk_size)):
        pulses += [_screen_windows(result, *group) for group in recording.iter_windows(indices)]
        _complete_heart_rate(result, indices)
        progress(Progress((indices[-1] + 1) / count))
    times, p_ectopic = np.concatenate(pulses, axis=1)
    is_distinct = np.diff(times, prepend=-np.inf) > MIN_PULSE_SPACING
    return replace(result, pulse_times=times[is_distinct], p_ectopic=p_ectopic[is_distinct].astype(np.float32))


def _screen_windows(result: Screening, indices: np.ndarray, seconds: float, rows: np.ndarray) -> np.ndarray:
    """Fill the arrays of `result` at `indices`. Return two rows: the pulse times, and the probabilities of ectopy."""
    from cardioviz.ppg.screener import load_rhythm_classifier, load_screener

    classifier, starts = load_rhythm_classifier(result.weights), indices * float(WINDOW_SECONDS)
    faults, motion = detect_faults(rows, seconds), measure_motion(result.recording, starts, seconds)
    windows = build_inputs(rows, seconds, indices, result.noise, result.seed)
    detection = classifier.detect_pulses(windows, lambda noisy: load_screener(result.weights).denoise(noisy))
    p_rhythms, p_readable, p_ectopic = classifier.classify(detection)
    changed, is_denoised = np.zeros(len(rows)), detection.is_denoised
    changed[is_denoised] = compute_changed_fraction(
        *(compute_slopes(w[is_denoised]) for w in (windows, detection.denoised))
    )

    is_moving, is_pulseless = motion > MAX_MOTION, p_readable < MIN_PULSE_PROBABILITY
    is_countable = np.isin(faults, ["", "clipped"]) & ~is_moving & (changed <= MAX_CHANGED_FRACTION)
    # Noise adds and hides pulses, which then resemble premature beats.
    confidence = p_readable * is_countable * np.where(is_denoised, 1 - p_rhythms[:, RHYTHMS.index("premature")], 1)
    faults = np.select([faults != "", is_moving, is_pulseless], [faults, "motion", "pulseless"], "")
    p_rhythms[faults != ""] = changed[faults != ""] = np.nan
    columns = {"fault": faults, "p_rhythms": p_rhythms, "p_af": p_rhythms[:, -1], "beats_changed": changed}
    columns |= {"motion": motion, "heart_rate": _compute_pulse_rate(detection.trains)}
    columns["heart_rate_confidence"] = confidence
    if result.recording.af is not None:
        raw = classifier.classify(classifier.detect_pulses(windows, None)) if is_denoised.any() else (p_rhythms,)
        columns["p_af_raw"] = np.where(faults == "", raw[0][:, -1], np.nan)
    for name, column in columns.items():
        getattr(result, name)[indices] = column
    return np.stack([starts[:, None] + detection.trains.times, p_ectopic])[:, detection.trains.mask]


def _compute_pulse_rate(trains: PulseTrains) -> np.ndarray:
    interval_counts = trains.mask.sum(1) - 1
    spans = trains.times[np.arange(len(trains.times)), interval_counts] - trains.times[:, 0]
    return 60 * interval_counts / np.where(interval_counts > 1, spans, np.nan)


def _complete_heart_rate(result: Screening, indices: np.ndarray) -> None:
    """Track the rate where pulses cannot be counted and there is an accelerometer. Remove unreliable rates."""
    rate, confidence = result.heart_rate, result.heart_rate_confidence
    assert confidence is not None
    assert result.motion is not None
    is_tracked = (confidence[indices] < MIN_RATE_CONFIDENCE) & ~np.isin(result.fault[indices], ["gap", "flat"])
    is_tracked &= result.motion[indices] > 0  # a missing or constant acceleration cannot cancel the gait
    if is_tracked.any():
        tracked = track_heart_rate(result.recording, indices)
        rate[indices[is_tracked]], confidence[indices[is_tracked]] = (values[is_tracked] for values in tracked)
    rate[indices[confidence[indices] < MIN_RATE_CONFIDENCE]] = np.nan
