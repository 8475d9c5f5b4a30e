"""A Myokit model as expression graphs in ms and mV, with our stimulus. Importing this module imports Myokit."""

import functools
import math
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import myokit
import numpy as np
from myokit.lib import guess

from cardioviz.cells.compiler import graph
from cardioviz.cells.compiler.graph import ONE, ZERO, Node, apply, as_node, make_input
from cardioviz.cells.compiler.system import STIMULUS, OdeSystem
from cardioviz.cells.currents import group_currents
from cardioviz.cells.reading import parse_source
from cardioviz.core.errors import InputError

MAX_STATE_COUNT = 500
PULSE_TIMES_MS = np.arange(0.005, 5000, 0.01)
MAX_PULSE_MV = 200  # of depolarisation; a larger pulse has a wrong unit
CALCIUM_NAME = re.compile(r"s?(ca|cal|calcium)_?(i|in|cyt|cyto|myo)", re.IGNORECASE)
TIME = make_input("time")

TRANSLATIONS: dict[type, Callable[..., Node]] = {
    myokit.PrefixPlus: lambda x: x,
    myokit.PrefixMinus: lambda x: -x,
    myokit.Plus: lambda x, y: x + y,
    myokit.Minus: lambda x, y: x - y,
    myokit.Multiply: lambda x, y: x * y,
    myokit.Divide: lambda x, y: x / y,
    myokit.Quotient: lambda x, y: apply("floor", x / y),
    myokit.Remainder: lambda x, y: x - y * apply("floor", x / y),
    myokit.Power: lambda x, y: x**y,
    myokit.Log: lambda x, base=math.e: apply("log", x) / apply("log", base),
    myokit.Log10: lambda x: apply("log", x) / math.log(10),
    myokit.Tan: lambda x: apply("sin", x) / apply("cos", x),
    myokit.More: lambda x, y: apply("lt", y, x),
    myokit.MoreEqual: lambda x, y: apply("le", y, x),
    myokit.NotEqual: lambda x, y: apply("not", apply("eq", x, y)),
}
TRANSLATIONS |= {
    getattr(myokit, name): functools.partial(apply, operation)
    for name, operation in (
        {"Abs": "fabs", "Less": "lt", "LessEqual": "le", "Equal": "eq", "If": "select"}
        | {name: name.lower() for name in "Exp Sqrt Floor Ceil Sin Cos ASin ACos ATan And Or Not".split()}  # noqa: SIM905
    ).items()
}


@functools.lru_cache(maxsize=16)
def parse_equations(source: str, name: str) -> Equations:
    try:
        with warnings.catch_warnings(action="ignore"):  # Myokit warns of deprecated syntax whenever it copies a model
            return Equations(parse_source(source, name), name)
    except myokit.MyokitError as error:
        raise InputError(f"{name} has an equation that cannot be evaluated. {error}") from error


class Equations:
    """What a model file defines. Variables go by their qualified names, but for "voltage" and "calcium"."""

    def __init__(self, model: myokit.Model, name: str) -> None:
        self.name, self.meta, self._model = name, dict(model.meta.items()), model
        self._variables = {variable.qname(): variable for variable in model.variables(deep=True)}
        self._voltage = guess.membrane_potential(model)
        if self._voltage is None or not self._voltage.is_state():
            raise InputError(
                f"{name} has no membrane potential among its states. Give that state the label membrane_potential."
            )
        if model.count_states() > MAX_STATE_COUNT:
            raise InputError(f"{name} has {model.count_states()} states, and the limit is {MAX_STATE_COUNT}.")
        self._stimulus = guess.stimulus_current(model)
        self._ms_per_unit = self._find_time_scale()
        self._aliases = {self._voltage: ("voltage", self._find_voltage_scale())}
        if (calcium := self._find_calcium()) is not None:
            self._aliases[calcium] = "calcium", self._find_calcium_scale(calcium)
        self.constants = {
            key: own.eval() for key, own in self._variables.items() if own.is_literal() and not own.is_bound()
        }
        self._states = sorted(model.states(), key=lambda state: (state is not self._voltage, state is not calcium))
        self.state_names = tuple(self._get_alias(state)[0] for state in self._states)
        self.default_fields = tuple(alias for alias, _ in self._aliases.values())
        self._is_current = functools.cache(self._has_constant_weight)
        self.currents = group_currents(self._list_terms(self._voltage), self._get_terms)
        self._stimulus_gain = self._find_stimulus_gain()
        self.build_system({}, {})  # refuses what cannot be compiled

    def find_variable(self, name: str) -> str:
        """Return the qualified name of the one variable called `name`."""
        matches = [own.qname() for own, (alias, _) in self._aliases.items() if alias == name]
        matches = matches or [key for key in self._variables if key == name or key.endswith(f".{name}")]
        if len(matches) > 1:
            raise InputError(f"{self.name} has several variables {name!r}. Give one of {', '.join(matches)}.")
        if not matches:
            raise KeyError(name)
        return matches[0]

    def get_unit(self, name: str) -> str:
        unit = {"voltage": "mV", "calcium": "mM"}.get(name) or self._variables[self.find_variable(name)].unit()
        return "" if unit in (None, myokit.units.dimensionless) else str(unit).strip("[]")

    def list_innermost_terms(self, qualified_name: str) -> list[str]:
        """Return the membrane currents that a variable is the sum of, or else the variable itself."""
        terms = {own for term in self._get_terms(qualified_name) for own in self.list_innermost_terms(term)}
        is_total = terms and terms <= {own for members in self.currents.values() for own in members}
        return sorted(terms) if is_total else [qualified_name]

    def is_state(self, qualified_name: str) -> bool:
        return bool(self._variables[qualified_name].is_state())

    def build_system(
        self, constants: Mapping[str, Node], factors: Mapping[str, Node], outputs: tuple[str, ...] = ()
    ) -> OdeSystem:
        """Return the rates and `outputs`, with other `constants` and with variables multiplied by `factors`."""
        replacements = dict(constants)
        if self._stimulus_gain:
            replacements[self._stimulus.qname()] = STIMULUS / self._stimulus_gain
        translate = self._make_translator(replacements, factors)
        rates = [translate(state.rhs()) * (self._get_alias(state)[1] / self._ms_per_unit) for state in self._states]
        if not self._stimulus_gain:
            rates[0] += STIMULUS
        values = [self._translate_output(name, translate) for name in outputs]
        if graph.differentiate(rates, TIME) != [ZERO] * len(rates):
            raise InputError(f"A rate of {self.name} changes with time itself. Only a stimulus may do so.")
        # A switch at a set time is part of the file's protocol, which ours replaces.
        nodes = graph.substitute([*rates, *values], {TIME: 0})
        states = tuple(map(make_input, self.state_names))
        return OdeSystem(
            states, tuple(nodes[: len(rates)]), self._translate_initial_values(constants), tuple(nodes[len(rates) :])
        )

    def compute_initial_values(self, constants: Mapping[str, Any]) -> list[Any]:
        """Return the initial value of each state, which may depend on `constants` and so be an array."""
        nodes = self._translate_initial_values({name: make_input(name) for name in constants})
        return graph.evaluate(nodes, {make_input(name): value for name, value in constants.items()})

    def find_published_pulse(self) -> tuple[float, float] | None:
        """Return the current in A/F and the duration in ms of the file's own first stimulus, if it has one."""
        if not self._stimulus_gain:
            return None
        pulse = self._make_translator({}, {})(myokit.Name(self._stimulus)) * self._stimulus_gain
        if graph.find_inputs(pulse) != {TIME}:
            return None
        currents = graph.evaluate([pulse], {TIME: PULSE_TIMES_MS / self._ms_per_unit})[0]
        start = int(np.argmax(currents > 0))
        duration = round(0.01 * int(np.argmin(currents[start:] > 0)), 2)
        return (float(currents[start]), duration) if 0 < currents[start] * duration <= MAX_PULSE_MV else None

    def _translate_output(self, name: str, translate: Callable[[Any], Node]) -> Node:
        if name in self.currents:
            return sum((translate(myokit.Name(self._variables[part])) for part in self.currents[name]), ZERO)
        if (variable := self._variables[self.find_variable(name)]).is_bound():
            raise InputError(f"{name} is an input of {self.name}, and cannot be recorded. A movie has its own time.")
        return translate(myokit.Name(variable)) * (self._get_alias(variable)[1] if name in self.default_fields else 1)

    def _translate_initial_values(self, constants: Mapping[str, Node]) -> tuple[Node, ...]:
        translate = self._make_translator(constants, {})
        return tuple(translate(state.initial_value()) * self._get_alias(state)[1] for state in self._states)

    def _get_alias(self, variable: myokit.Variable) -> tuple[str, float]:
        """Return the variable's name here, and the factor from the file's unit to ours."""
        return self._aliases.get(variable, (variable.qname(), 1.0))

    def _make_translator(self, replacements: Mapping[str, Node], factors: Mapping[str, Node]) -> Callable[[Any], Node]:
        @functools.cache
        def translate_variable(variable: myokit.Variable) -> Node:
            if variable.qname() in replacements:
                node = replacements[variable.qname()]
            elif variable.is_state():
                alias, scale = self._get_alias(variable)
                node = make_input(alias) / scale
            elif variable.binding() in ("time", "pace", "diffusion_current"):
                node = TIME if variable.binding() == "time" else ZERO
            else:
                node = translate(variable.rhs())
            return node * factors.get(variable.qname(), ONE)

        def translate(expression: myokit.Expression) -> Node:
            match expression:
                case myokit.Number():
                    return as_node(expression.eval())
                case myokit.Derivative():
                    return translate(expression.var().rhs())
                case myokit.Name():
                    return translate_variable(expression.var())
                case myokit.Piecewise():
                    *cases, result = map(translate, expression)
                    for condition, value in reversed(list(zip(cases[::2], cases[1::2], strict=True))):
                        result = apply("select", condition, value, result)
                    return result
            if type(expression) not in TRANSLATIONS:
                raise InputError(f"{self.name} uses {expression.code()[:80]}, which cannot be compiled.")
            return TRANSLATIONS[type(expression)](*map(translate, expression))

        return translate

    def _list_terms(self, variable: myokit.Variable) -> list[str]:
        references = (own.var() for own in variable.rhs().references() if not own.is_constant())
        return sorted(own.qname() for own in references if own is not self._stimulus and own.is_intermediary())

    def _get_terms(self, qualified_name: str) -> list[str]:
        """Return the variables that this one is a weighted sum of, if it is one."""
        variable = self._variables[qualified_name]
        names = self._list_terms(variable)
        symbols = {
            name: make_input(name)
            for name in [*names, *([self._stimulus.qname()] if self._stimulus is not None else [])]
        }
        total = self._make_translator(symbols, {})(variable.rhs())
        weights = [graph.differentiate([total], symbol)[0] for symbol in symbols.values()]
        is_sum = graph.substitute([total], dict.fromkeys(symbols.values(), 0)) == [ZERO]
        is_sum = is_sum and all(weight.is_constant for weight in weights) and ZERO not in weights[: len(names)]
        return names if is_sum and all(map(self._is_current, names)) else []

    def _has_constant_weight(self, qualified_name: str) -> bool:
        """Return whether a variable only adds to dV/dt, unlike a reversal potential or a scaled voltage."""
        symbol = make_input(qualified_name)
        rate = self._make_translator({qualified_name: symbol}, {})(self._voltage.rhs())
        return graph.differentiate([rate], symbol)[0].is_constant

    def _find_stimulus_gain(self) -> float:
        """Return the mV/ms that one unit of the file's stimulus adds to dV/dt, or 0 if it has no usable one."""
        if self._stimulus is None or self._stimulus.is_state():
            return 0.0
        rate = self._make_translator({self._stimulus.qname(): STIMULUS}, {})(self._voltage.rhs())
        (gain,) = graph.differentiate([rate], STIMULUS)
        return gain.value * self._aliases[self._voltage][1] / self._ms_per_unit if gain.is_constant else 0.0

    def _find_time_scale(self) -> float:
        unit = self._model.time_unit()
        if unit in (None, myokit.units.dimensionless):
            return 1.0
        if not myokit.Unit.can_convert(unit, myokit.units.s):
            raise InputError(f"The time of {self.name} is in {unit}, which is no unit of time.")
        return float(unit.multiplier() * 1000)

    def _find_voltage_scale(self) -> float:
        unit, initial_value = self._voltage.unit(), self._voltage.initial_value(True)
        has_unit = unit is not None and myokit.Unit.can_convert(unit, myokit.units.V)
        scale = float(myokit.Unit.conversion_factor(unit, myokit.parse_unit("mV"))) if has_unit else 1.0
        if not has_unit and not -120 < initial_value < -20:
            raise InputError(
                f"{self.name} has no membrane potential in a unit of voltage: {self._voltage.qname()} starts at "
                f"{initial_value:g} {unit or ''}. Give the model a state in mV, labelled membrane_potential."
            )
        return scale

    def _find_calcium(self) -> myokit.Variable | None:
        varying = [own for own in self._variables.values() if not own.is_constant()]
        candidates = [own for own in varying if own.label() == "calcium"]
        candidates += [own for own in varying if own.meta.get("oxmeta") == "cytosolic_calcium_concentration"]
        named = [own for own in varying if CALCIUM_NAME.fullmatch(own.name())]
        return next(iter(candidates + sorted(named, key=lambda own: not own.is_state())), None)

    def _find_calcium_scale(self, calcium: myokit.Variable) -> float:
        unit, millimolar = calcium.unit(), myokit.parse_unit("mmol/L")
        if unit is not None and myokit.Unit.can_convert(unit, millimolar):
            return float(myokit.Unit.conversion_factor(unit, millimolar))
        resting = calcium.initial_value(True) if calcium.is_state() else calcium.eval()
        return 1000.0 ** round(math.log(1e-4 / resting, 1000)) if resting > 0 else 1.0  # it is near 0.1 µM in any cell
