"""The blend of candidate estimates that best predicts held-out samples, its calibration, and the verdict."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from cardioviz.core.trust import Trust
from cardioviz.inference.inpainting.checks import HELD_OUT_LIMIT, MAX_ERROR, NOT_WAVES
from cardioviz.inference.inpainting.intervals import COVERAGE, Z

if TYPE_CHECKING:
    from cardioviz.inference.inpainting.recordings.windows import WindowScale

MIN_WEIGHT = 0.06  # a candidate with less is not worth its time
MAX_PLAIN_SHARE, TOLERANCE = 0.4, 1.004
MAX_SAMPLES = 20_000  # for the fit of the intervals


@dataclass(frozen=True)
class Candidate:
    """A method, which uses the network if it has a `scale`. `options` are its own."""

    name: str
    scale: "WindowScale | None" = None
    options: tuple[Any, ...] = ()


@dataclass
class HeldOutSamples:
    """Columns with a value for each held-out sample, collected trial by trial."""

    chunks: dict[Hashable, list[np.ndarray]] = field(default_factory=dict)

    def append(self, key: Hashable, values: np.ndarray) -> None:
        self.chunks.setdefault(key, []).append(values)

    def __getitem__(self, key: Hashable) -> np.ndarray:
        return np.concatenate(self.chunks[key])


def compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean(dtype=float))) if values.size else 0.0


@dataclass(frozen=True)
class Blend:
    """The `weights` of the candidates in use, which sum to 1, and the held-out RMSE of every candidate."""

    weights: dict[Candidate, float]
    errors: dict[Candidate, float]
    error: float

    @classmethod
    def fit(cls, samples: HeldOutSamples, candidates: list[Candidate], max_count: int = 6) -> Blend:
        """Fit by non-negative least squares. Each candidate's column is its estimate, and "truth" the measurement."""
        errors = np.stack([samples[candidate] - samples["truth"] for candidate in candidates], 1).astype(float)
        gram = errors.T @ errors / len(errors)
        values, vectors = np.linalg.eigh(gram / (np.diag(gram).min() or 1))
        root, active = np.sqrt(values.clip(1e-12))[:, None] * vectors.T, list(range(len(candidates)))
        while True:
            system = np.vstack([root[:, active], np.ones(len(active))])
            weights = scipy.optimize.nnls(system, np.eye(len(system))[-1], maxiter=1000)[0]
            weights /= weights.sum()  # with which this minimises the error under that constraint
            if weights.min() >= MIN_WEIGHT and len(active) <= max_count:
                break
            active.pop(int(weights.argmin()))
        used = dict(zip((candidates[index] for index in active), weights.tolist(), strict=True))
        all_errors = dict(zip(candidates, np.sqrt(np.diag(gram)).tolist(), strict=True))
        return cls(used, all_errors, compute_rms(errors[:, active] @ weights))

    def favour_plain(self, samples: HeldOutSamples) -> Blend:
        """Add as much of the best plain method as held-out samples cannot object to, as real gaps differ from them."""
        plain = self.get_best(False)
        errors = self.combine(samples.__getitem__) - samples["truth"], samples[plain] - samples["truth"]
        for share in np.arange(MAX_PLAIN_SHARE, MIN_WEIGHT, -0.05).tolist():
            if (error := compute_rms((1 - share) * errors[0] + share * errors[1])) <= TOLERANCE * self.error:
                weights = {candidate: (1 - share) * weight for candidate, weight in self.weights.items()}
                return Blend(weights | {plain: weights.get(plain, 0) + share}, self.errors, error)
        return self

    def combine(self, get_estimate: Callable[[Candidate], np.ndarray]) -> np.ndarray:
        total = None
        for candidate, weight in self.weights.items():
            term = np.float32(weight) * get_estimate(candidate)
            total = term if total is None else np.add(total, term, out=total)
        assert total is not None
        return total

    def get_best(self, uses_network: bool) -> Candidate:
        return min((own for own in self.errors if bool(own.scale) == uses_network), key=self.errors.__getitem__)

    @property
    def main_scale(self) -> "WindowScale":
        """The scale whose spread predicts the error: that with the most weight, or else the best."""
        used = [candidate for candidate in self.weights if candidate.scale]
        scale = (max(used, key=self.weights.__getitem__) if used else self.get_best(True)).scale
        assert scale
        return scale

    @property
    def scores(self) -> dict[str, float]:
        return {
            "network_weight": sum(weight for candidate, weight in self.weights.items() if candidate.scale),
            "held_out_error": self.error,
            "network_error": self.errors[self.get_best(True)],
            "plain_error": self.errors[self.get_best(False)],
        }

    def __str__(self) -> str:
        shares: dict[str, float] = {}
        for candidate, weight in sorted(self.weights.items(), key=lambda item: -item[1]):
            shares[candidate.name] = shares.get(candidate.name, 0) + weight
        parts = [f"{share:.0%} {name}" for name, share in shares.items()]
        return (
            f"It is {' and '.join(filter(None, [', '.join(parts[:-1]), parts[-1]]))}, with a held-out error of "
            f"{self.error:.3f} against {self.scores['plain_error']:.3f} for {self.get_best(False).name} alone."
        )


def fit_spread_factors(
    error: np.ndarray, terms: list[np.ndarray], minima: list[float], maxima: list[float | None] | None = None
) -> np.ndarray:
    """Return the factors, from `minima` to `maxima`, with which the root sum of squares of `terms` covers `error`.

    They are fitted by quantile regression (Koenker and Bassett 1978).
    """
    stride = error.size // MAX_SAMPLES | 1
    sizes, squares = abs(error[::stride]), np.square([term[::stride] for term in terms], dtype=float)

    def compute_loss(factors: np.ndarray) -> float:
        excess = sizes - Z * np.sqrt(np.square(factors) @ squares)
        return float(np.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).mean())

    start = np.maximum(minima, compute_rms(sizes) / np.sqrt(len(terms) * squares.mean(1) + 1e-8))
    upper = np.array([np.inf if own is None else own for own in maxima or [None] * len(terms)])
    bounds, options = scipy.optimize.Bounds(minima, upper), {"xatol": 0.01, "fatol": np.inf}
    return scipy.optimize.minimize(
        compute_loss, start.clip(max=upper), method="Nelder-Mead", bounds=bounds, options=options
    ).x


def assess_restoration(blend: Blend, scores: dict[str, float], is_moving: bool, remedy: str) -> Trust:
    """`scores` has the `expected_error`, the `noise`, and the `held_out_range`, which is a constant's error."""
    scores = blend.scores | scores
    expected = f"expect an error of {scores['expected_error']:.2f} of the waves' height"
    excess, signal = (max(scores[name] ** 2 - scores["noise"] ** 2, 0) for name in ("held_out_error", "held_out_range"))
    if not is_moving:
        return Trust(False, f"{NOT_WAVES}: it is still, or nothing but noise changes in it.", scores)
    if excess >= HELD_OUT_LIMIT**2 * signal:
        return Trust(False, f"Measured samples, hidden as a test, were not recovered. {NOT_WAVES}, or {remedy}", scores)
    if not scores["expected_error"] <= MAX_ERROR:
        return Trust(False, f"The result is mostly a guess: {expected}, as {remedy}", scores)
    return Trust(True, f"Measured samples, hidden as a test, were recovered; {expected} besides noise. {blend}", scores)
