"""The state and the operations of an interactive review of a PPG screening, independent of any GUI."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cardioviz.core.calibration import bin_error_by_entropy, compute_risk_coverage, compute_uce, find_misclassified
from cardioviz.core.entropy import Costs, compute_entropy
from cardioviz.core.errors import InputError
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.ppg import Recording, Screening, read, screen, simulate
from cardioviz.ppg.reading import SECONDARY_TABLES, read_episodes
from cardioviz.ppg.simulator import Rhythm
from cardioviz.storage.atomic import find_unused_path
from cardioviz.storage.tables import write_table

Curve = tuple[np.ndarray, np.ndarray]


@dataclass
class RecordingSource:
    """`load` returns the recording. `expression` is the equivalent Python, or "" if there is none."""

    load: Callable[[], Recording]
    expression: str = ""

    def screen(
        self, noise: float = 0.0, weights: Path | None = None, progress: Reporter = ignore_progress
    ) -> Screening:
        """Load and screen the recording. This changes no review, so it may run on any thread."""
        result = screen(self.load(), noise=noise, weights=weights, progress=progress)
        result.waveforms(0, 1), result.table, result.beats  # keeps first-use imports off the GUI thread
        return result


@dataclass
class PPGReview:
    """Each `request_*` method returns a source. Screen it, and pass the result to `set_result`.

    `pending` is a recording that is yet to be screened. `path` and `read_options` are those of the last file requested.
    """

    result: Screening | None = None
    pending: Recording | None = None
    expression: str = ""
    path: Path | None = None
    read_options: dict[str, Any] = field(default_factory=dict)
    next_seed: int = 0
    undo_stack: list[tuple[tuple[int, str], ...]] = field(default_factory=list)  # earlier corrections

    @property
    def is_simulated(self) -> bool:
        return self.expression.startswith("cv.ppg.simulate")

    def require_result(self) -> Screening:
        if self.result is None:
            raise InputError("Nothing has been screened yet. Open a recording, or simulate one.")
        return self.result

    def request_file(self, path: Path, **options: Any) -> RecordingSource:
        """`options` that are unchanged since the previous file apply only as far as this one has a use for them."""
        attempts = _list_attempts(**options) if options == self.read_options and path != self.path else []
        self.path, self.read_options = path, options

        def read_with(selected: dict[str, Any]) -> Recording:
            arguments = "".join(f", {name}={value!r}" for name, value in selected.items() if value is not None)
            source.expression = f"cv.ppg.read({str(path.absolute())!r}{arguments})"
            return read(path, **selected)

        def load() -> Recording:
            for attempt in attempts:
                with contextlib.suppress(InputError):
                    return read_with(attempt)
            return read_with(options)

        return (source := RecordingSource(load))

    def request_simulation(self, rhythm: Rhythm) -> RecordingSource:
        seed = self.next_seed
        self.next_seed, self.path = seed + 1, None
        return RecordingSource(lambda: simulate(rhythm, seed=seed), f"cv.ppg.simulate({rhythm!r}, seed={seed})")

    def request_pending(self) -> RecordingSource | None:
        recording, self.pending = self.pending, None
        return RecordingSource(lambda: recording) if recording else None

    def request_current(self) -> RecordingSource:
        recording = self.require_result().recording
        return RecordingSource(lambda: recording, self.expression)

    def request_labels(self, path: str | Path) -> RecordingSource:
        recording, episodes = self.require_result().recording, read_episodes(path)
        expression = self.expression and f"{self.expression}.labelled({episodes.tolist()})"
        return RecordingSource(lambda: recording.labelled(episodes), expression)

    def set_result(self, result: Screening, source: RecordingSource) -> bool:
        """Store `result` under the current acceptance rule, and return whether its signal is a new one."""
        previous, self.expression = self.result, source.expression
        self.result = replace(result, rule=previous.rule) if previous else result
        if previous and previous.recording.signal is result.recording.signal:
            self.result = replace(self.result, corrections=previous.corrections)
            return False
        self.undo_stack.clear()
        return True

    def correct_window(self, window: int, label: str | None) -> None:
        """Apply `Screening.correct_window`, so that `undo` reverts it."""
        previous = self.require_result()
        self.result = previous.correct_window(window, label)
        if self.result.corrections != previous.corrections:
            self.undo_stack.append(previous.corrections)

    def undo(self) -> None:
        if self.undo_stack:
            self.result = replace(self.require_result(), corrections=self.undo_stack.pop())

    def set_rule(self, **rule: Any) -> None:
        """Apply one keyword of `Screening.judged`."""
        self.result = self.require_result().judged(**rule)

    def export_tables(self, path: Path, overwrite: bool = False) -> list[Path]:
        """Write the windows to `path` and the other tables to unused paths beside it, and return all paths."""
        result = self.require_result()
        paths = [path if path.suffix.lower() == ".csv" else path.with_name(path.name + ".csv")]
        write_table(result.table, paths[0], overwrite and paths[0] == path)
        for name in SECONDARY_TABLES:
            paths.append(find_unused_path(path.with_name(f"{paths[0].stem.removesuffix(' windows')} {name}.csv")))
            write_table(getattr(result, name), paths[-1])
        return paths

    def format_script(self, window: int) -> tuple[list[str], Recording | None]:
        """Return Python lines that reproduce the result, and the `recording` that they need as input, if any."""
        result = self.require_result()
        rule = f"costs=cv.ppg.{result.rule!r}" if isinstance(result.rule, Costs) else f"threshold={result.rule!r}"
        options = {"noise": float(result.noise), "seed": int(result.seed), "weights": str(result.weights or "")}
        arguments = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        lines = [
            f"result = cv.ppg.screen(recording, {rule}{arguments})",
            *(f"result = result.correct_window({index}, {label!r})" for index, label in result.corrections),
            f"waveforms = result.waveforms({window}, {window + 2})",
            "print(result.trust, result.findings)",
        ]
        return ([f"recording = {self.expression}", *lines], None) if self.expression else (lines, result.recording)

    @staticmethod
    def validate_weights(path: Path) -> Path:
        from cardioviz.ppg.screener import load_screener

        load_screener(path)
        return path.absolute()


def _list_attempts(rate: float | None = None, channel: str | int | None = None) -> list[dict[str, Any]]:
    """Order the uses of remembered options. A channel's name precedes detection, but an index and a rate follow it."""
    channels = [None, channel] if str(channel).isdigit() else [channel, None]
    pairs = dict.fromkeys((own_rate, own_channel) for own_channel in channels for own_rate in (None, rate))
    return [{"rate": own_rate, "channel": own_channel} for own_rate, own_channel in pairs] if len(pairs) > 1 else []


def count_entropies(result: Screening, edges: np.ndarray) -> list[np.ndarray]:
    """Return the entropy histograms of the classified windows and of the accepted windows."""
    entropies = compute_entropy(result.p_af)
    return [np.histogram(entropies[mask], edges)[0] for mask in (result.fault == "", result.accepted)]


class LabelScores(NamedTuple):
    """`roc` (None with one class) and `reliability` map a name to a curve and its AUROC or UCE."""

    roc: dict[str, tuple[Curve, float] | None]
    reliability: dict[str, tuple[Curve, float]]
    risk_by_coverage: Curve
    entropies: Curve  # raw and denoised


def score_against_labels(result: Screening) -> LabelScores | None:
    """Compare the classified windows with the ground truth. Return None if there are none, or no labels."""
    from sklearn.metrics import auc, roc_curve

    all_labels, classified = result.true_af, result.fault == ""
    if all_labels is None or not classified.any():
        return None
    labels, p_af, p_af_raw = all_labels[classified], result.p_af[classified], result.p_af_raw[classified]
    risk = compute_risk_coverage(compute_entropy(p_af), find_misclassified(p_af, labels))
    scores = LabelScores({}, {}, risk, (compute_entropy(p_af_raw), compute_entropy(p_af)))
    accepted = all_labels[result.accepted], result.p_af[result.accepted]
    conditions = {"raw": (labels, p_af_raw), "denoised": (labels, p_af), "accepted": accepted}
    for name, (expected, predicted) in conditions.items():
        curve = roc_curve(expected, predicted)[:2] if 0 < expected.sum() < len(expected) else None
        scores.roc[name] = curve and (curve, auc(*curve))
    for name, mask in {"AF": labels, "not AF": ~labels}.items():
        if mask.any():
            bins = bin_error_by_entropy(p_af[mask], labels[mask])
            scores.reliability[name] = (bins.predicted, bins.observed), compute_uce(p_af[mask], labels[mask])
    return scores
