"""Calibrated 90% intervals for each pixel, from a few draws."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.networks.catalogue import Weights, find_weights
from cardioviz.storage.files import translate_read_errors

COVERAGE = 0.9
Z = 1.645  # the half width of the interval in spreads, as for a normal distribution
DRAW_COUNTS = (1, 2, 4, 8)  # each has its own fit, which is used up to the next count
FLOOR = 0.005
NEIGHBOURHOOD_SIGMA = 2.0  # pixels


def compute_predictors(draws: np.ndarray, features: Sequence[np.ndarray]) -> np.ndarray:
    """Return the predictors of each pixel's error, as (terms, *draws.shape[1:]).

    The terms are 1, the standard deviation of the draws at and around the pixel, the local slope of their mean, the
    mean, and `features`.
    """
    mean, variance = draws.mean(0), draws.var(0)
    slope = sum(np.square(part) for part in np.gradient(mean, axis=(-2, -1)))
    nearby = [scipy.ndimage.gaussian_filter(values, NEIGHBOURHOOD_SIGMA, axes=(-2, -1)) for values in (variance, slope)]
    sizes = [np.log(np.sqrt(values) + FLOOR) + 3 for values in (variance, *nearby)]
    return np.array(np.broadcast_arrays(1, *sizes, 4 * mean - 2, *features), np.float32)


def compute_half_width(terms: np.ndarray, form: np.ndarray) -> np.ndarray:
    """Return the half width of the intervals, whose logarithm is the quadratic `form` of `terms`."""
    return np.exp(np.minimum((np.tensordot(form.astype(np.float32), terms, 1) * terms).sum(0), 0))


def compute_bounds(mean: np.ndarray, spread: np.ndarray, normalized: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds, clipped to the range from 0 to 1 if `normalized`."""
    lower, upper = mean - Z * spread, mean + Z * spread
    return (lower.clip(np.minimum(mean, 0)), upper.clip(max=np.maximum(mean, 1))) if normalized else (lower, upper)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A network's calibration on simulations: a quadratic form for each case, and the limits of its checks.

    `caveat` is a sentence for the verdict if the calibration is for other weights, and otherwise empty.
    """

    forms: dict[str, np.ndarray]
    limits: dict[str, float]
    caveat: str = ""

    @staticmethod
    def get_path(weights: Weights) -> Path:
        return weights.path.with_suffix(".intervals.json")

    @classmethod
    def load(cls, kind: str, weights: Weights) -> Calibration:
        """Load the calibration file beside `weights`, or else that of the shipped network."""
        path = cls.get_path(weights) if cls.get_path(weights).exists() else cls.get_path(find_weights(kind))
        with translate_read_errors(path):
            stored = json.loads(path.read_text(encoding="utf-8"))
        if not isinstance(stored, dict) or stored.keys() != {"checksum", "forms", "limits"}:
            raise InputError(f"{path} holds no calibration. Delete it, or calibrate the weights again.")
        caveat = "" if stored["checksum"] == weights.checksum else " The intervals were calibrated for other weights."
        return cls({case: np.array(form) for case, form in stored["forms"].items()}, stored["limits"], caveat)

    def compute_spread(self, case: str, draws: np.ndarray, features: Sequence[np.ndarray]) -> np.ndarray:
        """Return the calibrated spread of `draws` (draw, t or z, y, x), computed in chunks to limit memory."""
        form = self.forms[f"{case}, {max(count for count in DRAW_COUNTS if count <= len(draws))}"]
        spread = np.empty(draws.shape[1:], np.float32)
        for part in (slice(start, start + 8) for start in range(0, len(spread), 8)):
            chunk_features = [np.broadcast_to(values, spread.shape)[part] for values in features]
            spread[part] = compute_half_width(compute_predictors(draws[:, part], chunk_features), form) / Z
        return spread
