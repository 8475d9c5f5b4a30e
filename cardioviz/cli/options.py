"""Command-line options, generated from the library's parameter annotations."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args, get_origin

import numpy as np
import typer

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, get_parameters

VALUES_HELP = "One value, a list such as 7,8.5, or FROM:TO:COUNT"
MAX_VALUE_COUNT = 10_000
MAX_METAVAR_LENGTH = 22  # longer choices are listed in the help text, where they wrap between words


@dataclass(frozen=True)
class OptionsOf:
    """Marks a command's argument as a dict of the annotated parameters of `source`, each of them an option.

    The dict holds only those that the user gave. If `source` is a dict of alternatives, the help of each option names
    those that take it.
    """

    source: Callable[..., Any] | tuple[Callable[..., Any], ...] | dict[str, Callable[..., Any]]
    heading: str
    show_defaults: bool = True

    @property
    def parameters(self) -> dict[str, Parameter]:
        if isinstance(self.source, dict):
            return _merge_alternatives(self.source)
        sources = self.source if isinstance(self.source, tuple) else (self.source,)
        return {name: parameter for source in sources for name, parameter in get_parameters(source).items()}


def expand_options(function: Callable[..., None]) -> Callable[..., None]:
    """Expand the `OptionsOf` arguments of `function` into Typer options. Groups share options of the same name."""
    groups: dict[str, OptionsOf] = {}
    arguments: dict[str, inspect.Parameter] = {}
    for name, argument in inspect.signature(function).parameters.items():
        group = get_args(argument.annotation)[-1] if get_origin(argument.annotation) is Annotated else None
        if isinstance(group, OptionsOf):
            groups[name] = group
            for option, parameter in group.parameters.items():
                arguments.setdefault(option, _make_option(option, parameter, group))
        else:
            arguments[name] = argument.replace(kind=argument.KEYWORD_ONLY)

    @functools.wraps(function)
    def wrapper(**values: Any) -> None:
        grouped = {
            name: {option: values[option] for option in group.parameters if values[option] is not None}
            for name, group in groups.items()
        }
        function(**grouped, **{name: values[name] for name in function.__annotations__.keys() - {*groups, "return"}})

    wrapper.__signature__ = inspect.Signature(list(arguments.values()))  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: argument.annotation for name, argument in arguments.items()}
    return wrapper


def parse_values(text: str, option: str, is_geometric: bool = False) -> np.ndarray:
    """Return the numbers in `text`. A range has equal steps, or with `is_geometric` equal ratios."""
    try:
        if ":" not in text:
            return np.array(text.split(","), float)
        first, last, count = text.split(":")
        if int(count) > MAX_VALUE_COUNT:
            raise ValueError(f"COUNT is above {MAX_VALUE_COUNT:,}")
        values = (np.geomspace if is_geometric else np.linspace)(float(first), float(last), int(count))
    except ValueError as error:
        raise InputError(f"Cannot parse {option} {text}: {error}. {VALUES_HELP} is expected.") from error
    return np.array([float(f"{value:.6g}") for value in values])  # so that a row's values reproduce its run


def refuse_options(names: Iterable[str], reason: str) -> None:
    """Raise `InputError` for the first of `names`, if there is any. `reason` follows the option's flag."""
    for name in sorted(names):
        raise InputError(f"--{name.replace('_', '-')} {reason}.")


def _merge_alternatives(functions: dict[str, Callable[..., Any]]) -> dict[str, Parameter]:
    uses: dict[str, dict[str, Parameter]] = {}
    for label, function in functions.items():
        for name, parameter in get_parameters(function).items():
            uses.setdefault(name, {})[label] = parameter
    merged = {}
    for name, by_label in uses.items():
        first = next(iter(by_label.values()))
        labels = (
            label if parameter.default == first.default else f"{label} (default {parameter.default})"
            for label, parameter in by_label.items()
        )
        merged[name] = replace(first, help=f"{first.help} For {', '.join(labels)}.")
    return merged


def _make_option(name: str, parameter: Parameter, group: OptionsOf) -> inspect.Parameter:
    # Typer takes choices as strings only; the library checks the others.
    numeric_choice = parameter.choices and not isinstance(parameter.choices[0], str)
    option_type = type(parameter.choices[0]) if numeric_choice else parameter.type
    default_text = group.show_defaults and parameter.default is not None and str(parameter.default)
    flag = f"--{name.replace('_', '-')}"
    choices, help_text, metavar = [str(choice) for choice in parameter.choices], parameter.help, None
    if len("|".join(choices)) > MAX_METAVAR_LENGTH:
        help_text, metavar = f"{help_text} One of {', '.join(choices)}.", "<choice>"
    option = typer.Option(
        flag, help=help_text, metavar=metavar, rich_help_panel=group.heading, show_default=default_text
    )
    annotation = Annotated[option_type, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
