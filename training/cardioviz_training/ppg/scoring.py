"""Out-of-fold predictions for every real window, and the paper's metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

from cardioviz.core.calibration import compute_brier_score, compute_ece, compute_uce, select_most_certain
from cardioviz.core.entropy import compute_entropy
from cardioviz.ppg.screener import load_screener
from cardioviz.ppg.windows import WINDOW_RATE, add_noise, apply_low_pass
from cardioviz_training.ppg import examples
from cardioviz_training.ppg.data import load_subjects, split_subjects
from cardioviz_training.ppg.pipeline import PAPER_NOISE
from cardioviz_training.report import compute_bootstrap_interval

NOISE_LEVELS = (0.0, 0.05, 0.1, 0.15, 0.3)
REFERENCE_METHOD = "NeuroKit2"
OPERATING_POINT = 0.8


@dataclass(frozen=True)
class Predictions:
    """The predicted probability of AF, the label and the subject of each window."""

    p_af: np.ndarray
    af: np.ndarray
    subject: np.ndarray

    def select(self, selected: np.ndarray) -> Predictions:
        return Predictions(self.p_af[selected], self.af[selected], self.subject[selected])

    def select_confident(self, fraction: float) -> Predictions:
        return self.select(select_most_certain(compute_entropy(self.p_af), fraction))

    def compute_auroc(self) -> float:
        return float(metrics.roc_auc_score(self.af, self.p_af)) if 0 < self.af.sum() < len(self.af) else np.nan

    def bootstrap_subjects(self, statistic: Callable[[np.ndarray], float]) -> tuple[float, float, float]:
        """Return a `statistic` of window indices and its interval, resampling subjects, whose windows correlate."""
        windows = [np.flatnonzero(self.subject == name) for name in np.unique(self.subject)]
        subjects = range(len(windows))
        return compute_bootstrap_interval(subjects, lambda draw: statistic(np.concatenate([windows[i] for i in draw])))

    def compute_auroc_interval(self) -> dict[str, float]:
        values = self.bootstrap_subjects(lambda selected: self.select(selected).compute_auroc())
        return dict(zip(("AUROC", "low", "high"), values, strict=True))

    def compute_metrics(self) -> dict[str, float]:
        """Return the metrics of Table III other than AUROC."""
        false_positive_rate, sensitivity, thresholds = metrics.roc_curve(self.af, self.p_af, drop_intermediate=False)
        sensitive = int(np.argmax(sensitivity >= OPERATING_POINT))
        specific = int(np.searchsorted(false_positive_rate, 1 - OPERATING_POINT + 1e-9, "right")) - 1
        return {
            "F1": metrics.f1_score(self.af, self.p_af > 0.5),
            "MCC at 80% sens.": metrics.matthews_corrcoef(self.af, self.p_af >= thresholds[sensitive]),
            "MCC at 80% spec.": metrics.matthews_corrcoef(self.af, self.p_af >= thresholds[specific]),
            "Sens. at 80% spec.": sensitivity[specific],
            "Spec. at 80% sens.": 1 - false_positive_rate[sensitive],
            "Bal. acc.": metrics.balanced_accuracy_score(self.af, self.p_af > 0.5),
        }

    def compute_calibration(self) -> dict[str, float]:
        """Return the metrics of Table IV, and ECE and Brier score, which calibrated probabilities minimise."""
        classes = {"UCE": self, "UCE, AF": self.select(self.af), "UCE, not AF": self.select(~self.af)}
        errors = {name: compute_uce(subset.p_af, subset.af) for name, subset in classes.items()}
        return errors | {"ECE": compute_ece(self.p_af, self.af), "Brier": compute_brier_score(self.p_af, self.af)}


@dataclass(frozen=True)
class CrossValidation:
    """`windows` has a row for each window, noise and treatment. `waveforms` are from one fold, at the paper's noise."""

    windows: pd.DataFrame
    waveforms: dict[str, np.ndarray]

    def get_predictions(self, noise: float, treatment: str, retained_only: bool = False) -> Predictions:
        """Select a condition and, with `retained_only`, the windows under the 75% threshold from validation."""
        rows = self.windows[(self.windows["noise"] == noise) & (self.windows["treatment"] == treatment)]
        rows = rows[rows["retained"]] if retained_only else rows
        return Predictions(*(rows[name].to_numpy() for name in ("p_af", "af", "subject")))


def cross_validate(data: Path, weights: list[Path], seed: int) -> CrossValidation:
    tables, rng = [], np.random.default_rng(seed)
    for fold, path in enumerate(weights):
        screener = load_screener(path)
        clean, af, names, _ = examples.extract_consecutive_windows(split_subjects(load_subjects(data), fold).test)
        for noise in NOISE_LEVELS:
            noisy = add_noise(clean, noise, rng)
            pulse = screener.detect_pulse(noisy)
            treated = {"none": noisy, "low-pass": apply_low_pass(noisy), "GAN": screener.denoise(noisy)}
            shared = {"noise": noise, "af": af, "subject": names, "retained": False}
            for name, windows in treated.items():
                p_af, error = screener.predict_af(windows, pulse), abs(windows - clean).mean(1)
                retained = compute_entropy(p_af) <= np.quantile(screener.entropies, 0.75)
                values = {"treatment": name, "p_af": p_af, "error": error, "retained": retained}
                tables.append(pd.DataFrame(shared | values))
            unscaled = screener.predict_af(treated["GAN" if noise else "none"], 1.0)
            tables.append(pd.DataFrame(shared | {"treatment": "no pulse check", "p_af": unscaled}))
            if find_spec("neurokit2"):
                scores = list(map(compute_irregularity, noisy))
                tables.append(pd.DataFrame(shared | {"treatment": REFERENCE_METHOD, "p_af": scores}))
            if noise == PAPER_NOISE:
                waveforms = {"noisy": noisy, "denoised": treated["GAN"], "clean": clean, "af": af}
    return CrossValidation(pd.concat(tables, ignore_index=True), waveforms)


def compute_irregularity(window: np.ndarray) -> float:
    """Return the median absolute change of NeuroKit2's peak intervals, relative to the median interval."""
    import neurokit2

    try:
        peaks = neurokit2.ppg_findpeaks(neurokit2.ppg_clean(window, WINDOW_RATE), WINDOW_RATE)["PPG_Peaks"]
    except IndexError:  # raised when there is no peak
        return 0.0
    intervals = np.diff(peaks)
    return float(np.median(abs(np.diff(intervals))) / np.median(intervals)) if len(intervals) > 1 else 0.0
