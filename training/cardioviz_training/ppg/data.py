"""Loading of real PPG subjects and annotated beat times, split so that no subject is in two subsets."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.ppg.haemodynamics import Beats
from cardioviz.ppg.reading import read
from cardioviz.ppg.recording import Recording
from cardioviz.storage.files import translate_read_errors

FOLD_COUNT = 5
BEAT_SYMBOLS, PREMATURE, VENTRICULAR = list("NLRV/AfFjaEJQeS"), list("VAaJS"), list("VEF")
EXCLUDED_RHYTHMS = ("(AFL", "(VFL", "(J")  # flutter is neither class, and afdb's junctional rhythm is often irregular
SAME_SUBJECT = {"202": "201"}
SEGMENT_SECONDS, MAX_PAUSE_SECONDS = 45.0, 3.0
MIN_PREMATURE_FRACTION = 0.1  # of the beats in a "premature" segment
MIN_RUN_BEATS = 4
RHYTHMS = ("af", "premature", "other")


@dataclass(frozen=True, eq=False)
class BeatRecord:
    """A MIT-BIH record. `starts` maps each kind of segment to the indices of the beats that start one."""

    name: str
    beats: Beats
    starts: dict[str, np.ndarray]

    def get_segment(self, first: int, speed: float = 1.0) -> Beats:
        selected = slice(first, np.searchsorted(self.beats.times, self.beats.times[first] + SEGMENT_SECONDS) + 1)
        times = (self.beats.times[selected] - self.beats.times[first]) / speed
        return Beats(times, self.beats.ventricular[selected], self.beats.ectopic[selected])


@dataclass(frozen=True)
class Split:
    train: list
    validation: list
    test: list


def _find_files(directory: Path, pattern: str) -> list[Path]:
    files = sorted(directory.glob(pattern))
    if not files:
        raise InputError(f"No file in {directory} matches {pattern}. docs/training.md lists the required data.")
    return files


@functools.cache
def load_subjects(directory: Path) -> list[Recording]:
    """Load the subjects of MIMIC PERform AF, whose file names contain their labels."""
    recordings = map(read, _find_files(directory, "mimic_perform_af/*.hea"))
    return [replace(recording, af="non_af" not in recording.name) for recording in recordings]


def split_subjects(subjects: list[Recording], fold: int | None) -> Split:
    """Use fold `fold` for testing and the next for validation. With None, the test set is empty."""
    ordered = sorted(subjects, key=lambda subject: (bool(subject.af), subject.name))
    test = [] if fold is None else ordered[fold::FOLD_COUNT]
    validation = ordered[0 if fold is None else (fold + 1) % FOLD_COUNT :: FOLD_COUNT]
    return Split([subject for subject in ordered if subject not in test + validation], validation, test)


@functools.cache
def load_beat_records(directory: Path, databases: tuple[str, ...] = ("afdb", "mitdb", "nsrdb")) -> Split:
    """Sort each database's subjects by arrhythmia; use every fourth for testing and every eighth for validation."""
    split = Split([], [], [])
    for database in databases:
        records = [_read_record(path) for path in _find_files(directory, f"{database}/*.atr")]
        subjects = [record for record in records if record.name not in SAME_SUBJECT]
        subjects.sort(key=lambda record: [-len(record.starts[kind]) for kind in RHYTHMS])
        rank = {record.name: index for index, record in enumerate(subjects)}
        for record in records:
            index = rank.get(SAME_SUBJECT.get(record.name, record.name), 0)
            (split.test if index % 4 == 1 else split.validation if index % 8 == 3 else split.train).append(record)
    return split


def _read_record(path: Path) -> BeatRecord:
    import wfdb

    with translate_read_errors(path):
        annotations = wfdb.read_annotations(path.with_suffix(""), annotator="atr")
        detected = next((suffix for suffix in ("qrsc", "qrs") if path.with_suffix(f".{suffix}").exists()), None)
        detections = wfdb.read_annotations(path.with_suffix(""), annotator=detected) if detected else annotations
    symbols, changes = np.array(detections.symbol), np.array([note.strip("\0") for note in annotations.aux_note])
    is_beat, is_change = np.isin(symbols, BEAT_SYMBOLS), np.strings.startswith(changes, "(")
    times, symbols = detections.sample[is_beat] / annotations.fs, symbols[is_beat]
    change_times = annotations.sample[is_change] / annotations.fs
    rhythm = np.append("(N", changes[is_change])[np.searchsorted(change_times, times, "right")]

    ends = np.searchsorted(times, times + SEGMENT_SECONDS)
    candidates = np.flatnonzero(ends < len(times))

    def compute_fraction(flags: np.ndarray) -> np.ndarray:
        total = np.append(0, flags.cumsum())
        return (total[ends[candidates] + 1] - total[candidates]) / (ends[candidates] + 1 - candidates)

    usable = compute_fraction((np.diff(times, prepend=0) > MAX_PAUSE_SECONDS) | np.isin(rhythm, EXCLUDED_RHYTHMS)) == 0
    af = compute_fraction(rhythm == "(AFIB")
    frequent = compute_fraction(np.isin(symbols, PREMATURE)) >= MIN_PREMATURE_FRACTION
    flags = (af == 1, (af == 0) & frequent, (af == 0) & ~frequent)
    starts = {kind: candidates[usable & flag] for kind, flag in zip(RHYTHMS, flags, strict=True)}
    ectopic = np.isin(symbols, PREMATURE)
    non_af = candidates[usable & (af == 0) & (not detected)]  # an automatic detector labels every beat as normal
    early = np.searchsorted(times, times[non_af] + 9)  # a beat that even the shortest window contains
    starts |= {"sinus": non_af[~ectopic[early]], "ectopic": non_af[ectopic[early]]}
    starts["isolated"] = np.setdiff1d(starts["ectopic"], starts["premature"])
    starts["run"] = non_af[find_runs(ectopic)[early]]
    return BeatRecord(path.stem, Beats(times, np.isin(symbols, VENTRICULAR), ectopic), starts)


def find_runs(flags: np.ndarray) -> np.ndarray:
    """Return the `flags` that are among `MIN_RUN_BEATS` or more in succession."""
    return scipy.ndimage.binary_opening(flags, np.ones(MIN_RUN_BEATS))
