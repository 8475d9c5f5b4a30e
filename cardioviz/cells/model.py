"""The interface between a cell model and the solvers, measurements and figures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

type Fields = dict[str, Any]  # arrays by name, the membrane potential first


@dataclass(frozen=True)
class StateVariable:
    """A state of a cell model. A beat takes it from `rest` to about `peak`, and a start must lie within `limits`."""

    name: str
    description: str
    unit: str
    rest: float
    peak: float
    limits: tuple[float, float] = (-np.inf, np.inf)
    hint: str = ""  # for a value outside the limits


class CellModel(ABC):
    """Named states, their rates, parameters and units. A model is immutable, and a parameter may vary by node."""

    variables: tuple[StateVariable, ...]  # the membrane potential first
    ms_per_unit: float  # of the model's time
    time_unit: Literal["model", "ms"] = "model"

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """Numbers, or arrays in the tissue's shape."""

    @abstractmethod
    def replace_parameters(self, **changes: Any) -> Self:
        """Return this model with other values for some `parameters`."""

    @abstractmethod
    def make_reentrant_fields(self, phase: np.ndarray) -> Fields:
        """Return a wave that runs along `phase`, in radians, with refractory tissue behind it."""

    def get_initial_fields(self) -> Fields:
        """Return each state's initial value, as the model's definition gives it."""
        return {variable.name: variable.rest for variable in self.variables}

    def get_resting_fields(self) -> Fields:
        """Return the start of a run from rest. Changed parameters can move it from the initial values."""
        return self.get_initial_fields()

    def compute_phase_lag(self, fields: Fields) -> np.ndarray | None:
        """Return a field that is positive in repolarisation and zero at a spiral's tip, if the model has one."""
        return None

    def find_stimulated_nodes(self, fields: Fields) -> np.ndarray:
        """Return where a frame shows no trace of an earlier beat, so that any excitation there was just applied."""
        return np.zeros(next(iter(fields.values())).shape, bool)

    @property
    def state_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def is_uniform(self) -> bool:
        return not any(isinstance(value, np.ndarray) for value in self.parameters.values())

    def transform_maps(self, transform: Callable[[np.ndarray], Any]) -> Self:
        """Return this model with `transform` applied to each parameter that varies by node."""
        maps = {name: value for name, value in self.parameters.items() if isinstance(value, np.ndarray)}
        return self.replace_parameters(**{name: transform(value) for name, value in maps.items()})

    def name_fields(self, arrays: Any) -> Fields:
        """Return one array for each state, or the rows of a stack, by name."""
        return dict(zip(self.state_names, arrays, strict=True))

    def get_state_arrays(self, fields: Mapping[str, Any]) -> list[Any]:
        """The inverse of `name_fields`."""
        return [fields[name] for name in self.state_names]
