"""What a sweep varies: its axes, and the cell model and seed of each run."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.populations import draw_factors, require_complete_drug
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.arrays import as_numbers
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import validate_values

FACTOR_SUFFIX, CONCENTRATION = "_factor", "concentration"
type Point = dict[str, float]  # a value on each axis


def derive_run_seed(seed: int, *key: float) -> int:
    """Return a 31-bit seed, which fits a spreadsheet cell and the app's seed field."""
    text = " ".join([str(seed), *(f"{value:.12g}" for value in key)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) >> 1


class AlievPanfilovDesign:
    """A grid over k and eps0. An axis that is not given holds the model's value, or the median of its map."""

    def __init__(self, model: AlievPanfilov, **requested: ArrayLike | None) -> None:
        self.model, self._swept = model, [name for name, values in requested.items() if values is not None]
        self.axes = {
            name: _parse_axis(name, np.median(getattr(model, name)) if values is None else values)
            for name, values in requested.items()
        }
        validate_values(AlievPanfilov, {name: np.array(values) for name, values in self.axes.items()})
        self.settings: dict[str, Any] = {}

    def derive_seed(self, seed: int, point: Point, run: int) -> int:
        return derive_run_seed(seed, *point.values(), run)

    def draw_columns(self, run_seed: int) -> Point:
        return {}

    def make_model(self, point: Point, run_seed: int) -> AlievPanfilov:
        return replace(self.model, **{name: point[name] for name in self._swept})


@dataclass
class IonicDesign:
    """A grid over a loaded cell's currents, constants and drug. With `sigma`, each run is a model of a population."""

    model: IonicModel
    factors: Mapping[str, ArrayLike]
    parameters: Mapping[str, ArrayLike]
    concentrations: ArrayLike | None
    potencies: Mapping[str, Any]
    sigma: float
    currents: str | Iterable[str] | None

    def __post_init__(self) -> None:
        require_complete_drug(self.concentrations, self.potencies)
        if self.currents is not None and not self.sigma:
            raise InputError("currents names those that get random factors, and needs a sigma above 0.")
        names = [self.currents] if isinstance(self.currents, str) else self.currents or self.model.currents
        self._random_names = list(names) if self.sigma else []
        requested = {name + FACTOR_SUFFIX: values for name, values in self.factors.items()} | dict(self.parameters)
        if self.concentrations is not None:
            requested[CONCENTRATION] = self.concentrations
        self.axes = {name: _parse_axis(name, values) for name, values in requested.items()}
        potencies = {name: np.ravel(own).tolist() for name, own in self.potencies.items()}
        self.settings = {"axes": list(self.axes), "potencies": potencies}
        self.settings |= {"sigma": self.sigma, "currents": self._random_names}  # type: ignore[dict-item]

    def derive_seed(self, seed: int, point: Point, run: int) -> int:
        """Runs of one index share a seed, so that the grid's points are compared on the same tissues and models."""
        return derive_run_seed(seed, run)

    def draw_columns(self, run_seed: int) -> Point:
        return {f"{name}_random{FACTOR_SUFFIX}": value for name, value in self._draw_factors(run_seed).items()}

    def make_model(self, point: Point, run_seed: int) -> IonicModel:
        model = self.model.replace_parameters(**{name: point[name] for name in self.parameters})
        model = model.scale_currents(**{name: point[name + FACTOR_SUFFIX] for name in self.factors})
        model = model.scale_currents(**self._draw_factors(run_seed))
        return model.block_currents(point.get(CONCENTRATION, 0), **self.potencies)

    def _draw_factors(self, run_seed: int) -> Point:
        # `rotors` and the fibrosis draw from `run_seed` itself.
        factors = draw_factors(self._random_names, self.sigma, derive_run_seed(run_seed), 1)
        return {name: float(values[0]) for name, values in factors.items()}


def _parse_axis(name: str, requested: ArrayLike) -> list[float]:
    """Return the sorted, unique values to sweep."""
    values = np.ravel(as_numbers(requested, name)).astype(float)
    if not values.size:
        raise InputError(f"{name} is empty. Give the values to sweep, or None for the model's own.")
    return sorted({float(f"{value:.12g}") for value in values})
