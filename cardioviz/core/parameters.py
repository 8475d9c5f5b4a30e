"""One declaration for each parameter, which serves the library, the widgets and the command line.

Annotate an argument or a dataclass field as ``Annotated[float, Parameter(...)]``. `validate_arguments` then checks
it, and `get_parameters` gives a form or a command its type, default, limits and help.
"""

import functools
import inspect
import math
import numbers
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np

from cardioviz.core.errors import InputError


@dataclass(frozen=True)
class Parameter:
    """A parameter's label, help text and valid range. `get_parameters` fills in `type` and `default`."""

    label: str
    help: str
    low: float = -math.inf
    high: float = math.inf
    positive: bool = False
    step: float = 1
    per_node: bool = False  # an array with one value for each node is allowed too
    any_text: bool = False  # the choices are the usual values, and other text is allowed too
    type: Any = None
    default: Any = None

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    def validate(self, name: str, value: Any) -> None:
        if value is None and self.default is None:
            return
        if self.per_node and isinstance(value, np.ndarray) and value.size:
            self.validate(name, value.min())
            self.validate(name, value.max())
        elif not self._is_valid(value):
            scalar = value.item() if isinstance(value, np.generic) else value
            raise InputError(f"{name} must be {self._describe_constraint()}, not {scalar!r}.")

    def _is_valid(self, value: Any) -> bool:
        if self.choices:
            return np.isscalar(value) and (value in self.choices or (self.any_text and isinstance(value, str)))
        if self.type in (Path, str):
            return isinstance(value, str | self.type)
        if not isinstance(value, numbers.Integral if self.type is int else numbers.Real):
            return False
        number: Any = value
        return self.low <= number <= self.high and abs(number) < math.inf and (number > 0 or not self.positive)

    def _describe_constraint(self) -> str:
        if self.choices:
            return "one of " + ", ".join(map(repr, self.choices))
        if self.type in (Path, str):
            return "a path" if self.type is Path else "a string"
        limits = ["above 0"] if self.positive else [f"at least {self.low:.10g}"] if self.low > -math.inf else []
        limits += [f"at most {self.high:.10g}"] if self.high < math.inf else []
        return ", ".join(["an integer" if self.type is int else "a finite number", *limits])


@functools.cache
def get_parameters(target: Callable[..., Any]) -> dict[str, Parameter]:
    """Return the annotated parameters of a function or class, by name."""
    parameters = {}
    for name, argument in inspect.signature(target).parameters.items():
        if get_origin(argument.annotation) is Annotated:
            annotation, parameter = get_args(argument.annotation)
            is_union = get_origin(annotation) not in (None, Literal)
            value_type = get_args(annotation)[0] if is_union else annotation
            parameters[name] = replace(parameter, type=value_type, default=argument.default)
    return parameters


def validate_values(target: Callable[..., Any], values: dict[str, Any]) -> None:
    """Raise `InputError` if any of `values` violates its annotation in `target`."""
    for name, parameter in get_parameters(target).items():
        if name in values:
            parameter.validate(name, values[name])


def validate_arguments[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate `function` to validate its annotated arguments on each call."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)  # a method may name its own class

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        validate_values(function, signature.bind(*args, **kwargs).arguments)
        return function(*args, **kwargs)

    return wrapper


Duration = Annotated[
    float, Parameter("Duration", "Time to run for: in units of 12.9 ms, or in ms for a loaded cell.", positive=True)
]
Seed = Annotated[int, Parameter("Seed", "The same seed gives the same result again.", low=0, high=2**63 - 1)]
Device = Annotated[
    Literal["auto", "cpu", "cuda", "mps"],
    Parameter("Device", "Where to compute: cuda is an NVIDIA GPU, mps is Apple's, auto takes the fastest."),
]
