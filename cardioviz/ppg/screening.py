"""The result of a screening: the verdict of each window, and the findings that they support."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.entropy import Costs, compute_entropy
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.trust import Origin, Trust
from cardioviz.ppg.recording import Recording
from cardioviz.ppg.rhythm import (
    RHYTHMS,
    TACHYCARDIA_INTERVAL,
    Burden,
    compute_median,
    estimate_burden,
    find_episodes,
    find_isolated_af,
)
from cardioviz.ppg.variability import compute_variability
from cardioviz.ppg.windows import WINDOW_SAMPLES, WINDOW_SECONDS, build_inputs

if TYPE_CHECKING:
    import pandas as pd

DISCLAIMER = "A research tool, not a medical device: it diagnoses nothing."
MAX_CHANGED_FRACTION = 0.15
MAX_INTERVAL = 3.0  # seconds between pulses
MIN_ACCEPTED_FRACTION, MAX_UNKNOWN_FRACTION = 0.25, 0.25
REASONS = {
    "AF": "accepted",
    "not AF": "accepted",
    "uncertain": "uncertain: the classifier's entropy is too high",
    "isolated": "isolated: too little AF around this window to outweigh its rarity",
    "excluded": "excluded: by a correction",
    "changed": "changed: denoising added or removed beats",
    "pulseless": "pulseless: no pulse can be made out",
    "motion": "motion: the accelerometer shows movement",
    "clipped": "clipped: the signal is at the sensor's limit",
    "flat": "flat: the signal stands still for 3 s or more",
    "gap": "gap: samples are missing",
}
CORRECTIONS = (*RHYTHMS, "excluded")
RHYTHM_NAMES = dict(zip(RHYTHMS, ("sinus rhythm", "premature beats", "tachycardia", "AF"), strict=True))

Noise = Annotated[
    float, Parameter("Noise", "Standard deviation of Gaussian noise added for experiments.", low=0, high=1, step=0.01)
]
Retain = Annotated[
    float | None,
    Parameter("Retain", "Accept entropies up to this quantile of the validation windows.", positive=True, high=1),
]
Threshold = Annotated[float | None, Parameter("Threshold", "Maximum accepted entropy, in bits.", low=0, high=1)]


@dataclass(frozen=True, eq=False, repr=False)
class Screening(NotebookDisplayMixin):
    """Results for each window. `p_af` is NaN for windows with a `fault`, which are not classified.

    The arrays from `p_rhythms` on are None in a screening that release 0.3.0 saved.
    """

    recording: Recording
    p_af: np.ndarray
    p_af_raw: np.ndarray  # without denoising; only for a recording with labels
    fault: np.ndarray
    heart_rate: np.ndarray
    beats_changed: np.ndarray
    validation_entropies: tuple[float, ...]  # percentiles
    rule: Costs | float  # costs, or the maximum entropy
    noise: float = 0.0
    seed: int = 0
    weights: Path | None = None
    origin: Origin | None = None
    p_rhythms: np.ndarray | None = None  # (window, rhythm)
    heart_rate_confidence: np.ndarray | None = None
    motion: np.ndarray | None = None
    pulse_times: np.ndarray | None = None
    p_ectopic: np.ndarray | None = None  # of each pulse
    corrections: tuple[tuple[int, str], ...] = ()  # window and label

    @validate_arguments
    def judged(self, retain: Retain = None, threshold: Threshold = None, costs: Costs | None = None) -> Screening:
        """Return a copy with another acceptance rule, without running the networks again."""
        require_one_rule(retain, threshold, costs)
        if costs is not None and not isinstance(costs, Costs):
            raise InputError(f"costs must be Costs(miss, false_alarm, rejection), not {type(costs).__name__}.")
        if retain is not None:
            threshold = 1.0 if retain == 1 else np.quantile(self.validation_entropies, retain)
        return replace(self, rule=costs or Costs() if threshold is None else float(threshold))

    def correct_window(self, window: int, label: str | None) -> Screening:
        """Return a copy in which `window` has the rhythm `label`, or is "excluded". None removes the correction."""
        if not isinstance(window, int | np.integer) or not 0 <= window < len(self.p_af):
            raise InputError(f"window must be an index from 0 to {len(self.p_af) - 1}, not {window!r}.")
        if label not in (*CORRECTIONS, None):
            raise InputError(f"label must be None or one of {', '.join(CORRECTIONS)}, not {label!r}.")
        corrections = dict(self.corrections) | {int(window): label}
        return replace(self, corrections=tuple((index, name) for index, name in sorted(corrections.items()) if name))

    @cached_property
    def _corrected_labels(self) -> np.ndarray:
        labels = np.full(len(self.p_af), "", "U11")
        for window, label in self.corrections:
            labels[window] = label
        return labels

    @property
    def durations(self) -> np.ndarray:
        """The seconds of each window."""
        return np.resize(self.recording.window_durations, len(self.p_af))

    @cached_property
    def verdicts(self) -> np.ndarray:
        """For each window, a key of `REASONS`."""
        if isinstance(self.rule, Costs):
            af, confident = self.rule.decide(self.p_af)
        else:
            af, confident = self.p_af > 0.5, compute_entropy(self.p_af) <= self.rule
        conditions = [self.fault != "", self.beats_changed > MAX_CHANGED_FRACTION, ~confident, af]
        verdicts = np.select(conditions, [self.fault, "changed", "uncertain", "AF"], "not AF")
        labels = self._corrected_labels
        verdicts = np.select([labels == "", labels == "af", labels == "excluded"], [verdicts, "AF", labels], "not AF")
        cost_ratio = self.rule.miss / self.rule.false_alarm if isinstance(self.rule, Costs) else 1
        isolated = find_isolated_af(verdicts, np.where(labels == "af", 1, self.p_af), cost_ratio)
        return np.where(isolated & (labels == ""), "isolated", verdicts)

    @cached_property
    def rhythms(self) -> np.ndarray:
        """For each window, "sinus", "premature", "tachycardia" or "af", or "" if it is rejected."""
        non_af = "" if self.p_rhythms is None else np.take(RHYTHMS, self.p_rhythms[:, :-1].argmax(1))
        labels = self._corrected_labels
        return np.select([~self.accepted, labels != "", self.verdicts == "AF"], ["", labels, "af"], non_af)

    @property
    def threshold(self) -> float:
        """The maximum entropy that the rule accepts."""
        if not isinstance(self.rule, Costs):
            return self.rule
        return float(compute_entropy(min(0.5, self.rule.rejection / min(self.rule.miss, self.rule.false_alarm))))

    def describe_window(self, window: int) -> str:
        verdict, p_af, rate = self.verdicts[window], self.p_af[window], self.heart_rate[window]
        name = RHYTHM_NAMES.get(self.rhythms[window], verdict)
        if self._corrected_labels[window]:
            name += " (corrected)"
        elif self.fault[window]:
            name = REASONS[verdict]
        else:
            name += f": chance of AF {p_af:.0%}, {compute_entropy(p_af):.2f} bits"
        return name + f", pulse {rate:.0f} a minute" * bool(np.isfinite(rate))

    @property
    def accepted(self) -> np.ndarray:
        return np.isin(self.verdicts, ["AF", "not AF"])

    @property
    def burden(self) -> float:
        """The fraction of the time in AF, excluding long runs of rejected windows; NaN if the recording is rejected."""
        return self._supported_burden.estimate

    @property
    def burden_range(self) -> tuple[float, float]:
        """The burden if none, or all, of the rejected windows were AF, excluding long runs without a pulse."""
        return self._supported_burden.low, self._supported_burden.high

    @property
    def _supported_burden(self) -> Burden:
        return Burden() if self._rejection or self.verdicts.tolist() == ["AF"] else self._burden

    @cached_property
    def _burden(self) -> Burden:
        return estimate_burden(self.verdicts, self.fault == "", self.durations)

    @cached_property
    def _rejection(self) -> str:
        """Why the accepted windows do not represent the recording, or ""."""
        if self.accepted.mean() < MIN_ACCEPTED_FRACTION:
            return "That is too few to represent the recording."
        if (unknown := self._burden.unknown) > MAX_UNKNOWN_FRACTION:
            return f"For {unknown:.0%} of the time there is a pulse, but the rhythm is uncertain for minutes."
        return ""

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each window. `start` and `duration` are in seconds, `entropy` in bits, and `motion_g` RMS."""
        import pandas as pd

        start, began = np.arange(len(self.p_af)) * float(WINDOW_SECONDS), self.recording.began
        columns = {
            "start": start,
            "p_af": self.p_af,
            "entropy": compute_entropy(self.p_af),
            "accepted": self.accepted,
            "reason": pd.Series(self.verdicts).map(REASONS),
            "verdict": self.verdicts,
            "heart_rate": self.heart_rate,
            "beats_changed": self.beats_changed,
            **self._get_rhythm_columns(),
            "heart_rate_confidence": self.heart_rate_confidence,
            "motion_g": None if self.recording.acceleration is None else self.motion,
            "corrected": self._corrected_labels != "" if self.corrections else None,
            "clock": began and pd.Timestamp(began) + pd.to_timedelta(start, "s"),
            "true_af": self.true_af,
        }
        return pd.DataFrame({name: column for name, column in columns.items() if column is not None})

    def _get_rhythm_columns(self) -> dict[str, object]:
        import pandas as pd

        if self.p_rhythms is None:
            return {}
        rhythms = pd.Series(self.rhythms).where(self.rhythms != "")
        probabilities = {f"p_{name}": self.p_rhythms[:, index] for index, name in enumerate(RHYTHMS[:-1])}
        return {"duration": self.durations, "rhythm": rhythms, **probabilities}

    @property
    def true_af(self) -> np.ndarray | None:
        """Whether each window is mostly AF, or None without ground truth."""
        labels = self.recording.get_window_labels()
        return None if labels is None else labels[: len(self.p_af)]

    @cached_property
    def beats(self) -> "pd.DataFrame":
        """A row for each pulse: the `time` of its steepest rise in seconds, the `interval_ms` before it, its `window`
        and its `label`: "normal", "premature", "tachycardia", "af", or "unclassified" in a rejected window.
        """
        import pandas as pd

        times, p_ectopic = (np.empty(0) if array is None else array for array in (self.pulse_times, self.p_ectopic))
        windows = (times // WINDOW_SECONDS).astype(int).clip(0, len(self.p_af) - 1)
        intervals, rhythms = np.diff(times, prepend=np.nan), self.rhythms[windows]
        is_fast = (rhythms == "tachycardia") & ~(intervals >= TACHYCARDIA_INTERVAL)
        is_premature = (p_ectopic > 0.5) & (self._corrected_labels[windows] != "sinus")
        conditions = [rhythms == "", rhythms == "af", is_fast, is_premature]
        labels = np.select(conditions, ["unclassified", "af", "tachycardia", "premature"], "normal")
        intervals[intervals > MAX_INTERVAL] = np.nan
        return pd.DataFrame({"time": times, "interval_ms": 1000 * intervals, "window": windows, "label": labels})

    @cached_property
    def variability(self) -> "pd.DataFrame":
        """Pulse-rate variability, with a row for each run of accepted sinus windows, or for each 5 min of one."""
        edges = np.flatnonzero(np.diff(self.rhythms == "sinus", prepend=False, append=False))
        return compute_variability(self.beats, np.append(0, self.durations.cumsum())[edges].reshape(-1, 2))

    @cached_property
    def episodes(self) -> "pd.DataFrame":
        """Runs of AF windows with no other rhythm among them, in seconds. A rejected recording has none."""
        return find_episodes(self.verdicts[: 0 if self._rejection else None], self.heart_rate, self.durations)

    @property
    def trust(self) -> Trust:
        """Whether enough windows are accepted for the burden to represent the recording."""
        verdicts, counts = np.unique(self.verdicts[~self.accepted], return_counts=True)
        rejections = ", ".join(f"{count:,} {name}" for count, name in sorted(zip(counts, verdicts, strict=True))[::-1])
        fraction = float(self.accepted.mean())
        details = f" ({rejections})" if rejections else ""
        reason = f"{self.accepted.sum():,} of {len(self.p_af):,} windows can be trusted{details}."
        scores = {"accepted_share": fraction, "burden": self.burden, "episodes": len(self.episodes)}
        scores["burden_low"], scores["burden_high"] = self.burden_range
        corrections = f"Corrected windows: {len(self.corrections):,}." * bool(self.corrections)
        return Trust(not self._rejection, " ".join(filter(None, [reason, self._rejection, corrections])), scores)

    @property
    def findings(self) -> str:
        if not self.trust.accepted:
            return "No finding."
        rate = compute_median(self.heart_rate[self.accepted])
        pulse = f"; pulse {rate:.0f} a minute" * bool(np.isfinite(rate))
        if len(self.p_af) == 1:
            rhythm = RHYTHM_NAMES.get(self.rhythms[0], self.verdicts[0])
            return f"The one window reads as {rhythm}{pulse}. A burden needs a longer recording."
        counts = {RHYTHM_NAMES[name]: int((self.rhythms == name).sum()) for name in ("premature", "tachycardia")}
        others = "".join(f"; {name} in {count:,} windows" for name, count in counts.items() if count > 1)
        episodes = f"{len(self.episodes)} episode{'s' * (len(self.episodes) != 1)}"
        low, high = self.burden_range
        caveat = f" ({low:.1%} to {high:.1%}, by the rejected windows)" * (low < high)
        return f"AF in {self.burden:.1%} of the time{caveat}, {episodes}{others}{pulse}."

    def __repr__(self) -> str:
        return f"Screening of {self.recording}\n{self.trust}\n{self.findings} {DISCLAIMER}"

    def waveforms(self, first: int, stop: int) -> dict[str, np.ndarray]:
        """Return windows `first` up to `stop` as rows of 25 s at 32 Hz: "raw", "denoised", and "clean" if known.

        A last window of another duration is padded with NaN, to two rows if it is longer. The rows are recomputed on
        each call, to save memory on long recordings.
        """
        from cardioviz.ppg.screener import load_rhythm_classifier, load_screener

        classifier, denoise = load_rhythm_classifier(self.weights), load_screener(self.weights).denoise
        indices = np.arange(len(self.p_af))[first:stop]
        parts: dict[str, list[np.ndarray]] = {"raw": [], "denoised": []}
        for group, seconds, rows in self.recording.iter_windows(indices):
            raw = build_inputs(rows, seconds, group, self.noise, self.seed)
            denoised = classifier.detect_pulses(raw, denoise).denoised
            is_missing = ~np.isfinite(rows[:, np.arange(raw.shape[1]) * rows.shape[1] // raw.shape[1]])
            parts["raw"].append(np.where(is_missing, np.nan, raw))
            parts["denoised"].append(np.where(self.fault[group, None] == "", denoised, np.nan))
        if self.noise or self.recording.clean is not None:
            groups = self.recording.iter_windows(indices, clean=True)
            parts["clean"] = [build_inputs(rows, seconds, group, 0, 0) for group, seconds, rows in groups]
        return {name: _arrange_rows(arrays) for name, arrays in parts.items()}


def _arrange_rows(arrays: list[np.ndarray]) -> np.ndarray:
    samples = np.concatenate([np.empty(0, np.float32), *arrays], axis=None)
    return np.pad(samples, (0, -len(samples) % WINDOW_SAMPLES), constant_values=np.nan).reshape(-1, WINDOW_SAMPLES)


def require_one_rule(*rules: object) -> None:
    if sum(rule is not None for rule in rules) > 1:
        raise InputError("Set one rule only: retain, threshold or costs.")
