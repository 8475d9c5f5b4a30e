"""Calibration metrics and selective prediction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.core.entropy import compute_entropy

BIN_COUNT = 10


@dataclass(frozen=True)
class Reliability:
    """The mean `predicted` and `observed` value in each non-empty bin, and its `share` of the samples."""

    predicted: np.ndarray
    observed: np.ndarray
    share: np.ndarray

    @classmethod
    def from_predictions(cls, predicted: np.ndarray, observed: np.ndarray, bins: int = BIN_COUNT) -> Reliability:
        """Group the samples into equal bins of `predicted` from 0 to 1."""
        index = np.minimum((predicted * bins).astype(int), bins - 1)
        counts, *sums = (np.bincount(index, weights, bins) for weights in (None, predicted, observed))
        used = counts > 0
        return cls(sums[0][used] / counts[used], sums[1][used] / counts[used], counts[used] / len(index))

    def compute_gap(self, slope: float = 1.0) -> float:
        return float(self.share @ abs(self.observed - slope * self.predicted))


def find_misclassified(probability: ArrayLike, labels: ArrayLike) -> np.ndarray:
    return (np.asarray(probability) > 0.5) != np.asarray(labels, bool)


def bin_error_by_entropy(probability: ArrayLike, labels: ArrayLike) -> Reliability:
    return Reliability.from_predictions(compute_entropy(probability), find_misclassified(probability, labels))


def compute_uce(probability: ArrayLike, labels: ArrayLike) -> float:
    """Return the uncertainty calibration error (Laves et al. 2020): the distance from error = entropy / 2.

    Calibrated probabilities lie below that line, so report it with the ECE and the Brier score.
    """
    return bin_error_by_entropy(probability, labels).compute_gap(0.5)


def compute_ece(probability: ArrayLike, labels: ArrayLike) -> float:
    """Return the expected calibration error: the mean gap between observed and predicted probability."""
    return Reliability.from_predictions(np.asarray(probability, float), np.asarray(labels, float)).compute_gap()


def compute_brier_score(probability: ArrayLike, labels: ArrayLike) -> float:
    return float(np.square(np.asarray(probability, float) - np.asarray(labels, float)).mean())


def select_most_certain(uncertainty: ArrayLike, fraction: float) -> np.ndarray:
    """Return a mask of the `fraction` of samples with the lowest `uncertainty`."""
    uncertainty = np.asarray(uncertainty)
    selected = np.zeros(uncertainty.size, bool)
    selected[np.argsort(uncertainty, axis=None, kind="stable")[: round(fraction * uncertainty.size)]] = True
    return selected.reshape(uncertainty.shape)


def compute_risk_coverage(uncertainty: ArrayLike, loss: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return each coverage, in order of increasing `uncertainty`, and the mean `loss` at that coverage."""
    ordered = np.ravel(loss)[np.argsort(uncertainty, axis=None, kind="stable")]
    counts = np.arange(1, len(ordered) + 1)
    return counts / len(ordered), ordered.cumsum(dtype=float) / counts
