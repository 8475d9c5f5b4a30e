"""A control cell, and the changes of its currents that are compared with it."""

import keyword
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Self

from cardioviz.cells.ionic import IonicModel, list_cell_models, load_cell_model
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments

DEFAULT_CELL_MODEL = "tentusscher-2006"
Concentration = Annotated[float, Parameter("Concentration", "Of the drug, in the unit of its IC50.", low=0, step=0.1)]
Ic50 = Annotated[float, Parameter("IC50", "The concentration that blocks half of the current.", low=0, step=0.1)]
Hill = Annotated[float, Parameter("Hill", "The Hill coefficient of the block.", low=0.1, high=10, step=0.1)]


@dataclass(frozen=True, eq=False)
class Treatment:
    """A `control` cell, `factors` on its currents, and a drug with an (IC50, Hill coefficient) for some of them.

    `cell` is the result. Unlike a cell's own factors, each part can be replaced, as by a slider.
    """

    control: IonicModel
    factors: dict[str, float] = field(default_factory=dict)
    concentration: Concentration = 1.0
    potencies: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.control, IonicModel):
            raise InputError(f"control must come from load_cell_model, not be a {type(self.control).__name__}.")
        _ = self.cell  # validates the names and values

    @cached_property
    def cell(self) -> IonicModel:
        return self.control.scale_currents(**self.factors).block_currents(self.concentration, **self.potencies)

    @property
    def has_effect(self) -> bool:
        return self.cell != self.control

    @property
    def is_built_in(self) -> bool:
        """Whether `load_cell_model` returns the control for its name."""
        return self.control.name in list_cell_models() and load_cell_model(self.control.name) == self.control

    def get_compared_cells(self) -> dict[str, IonicModel]:
        return {"control": self.control} | ({"treated": self.cell} if self.has_effect else {})

    def replace_factor(self, current: str, factor: float) -> Self:
        factors = self.factors | {current: factor}
        return replace(self, factors={name: value for name, value in factors.items() if value != 1})

    @validate_arguments
    def replace_potency(self, current: str, ic50: Ic50 = 0.0, hill: Hill = 1.0) -> Self:
        """An `ic50` of 0 removes the drug's effect on `current`."""
        potencies = self.potencies | {current: (ic50, hill)}
        return replace(self, potencies={name: potency for name, potency in potencies.items() if potency[0]})

    def describe_changes(self) -> str:
        """Return the total factor on each changed current, such as "IKr × 0.5"."""
        names = dict.fromkeys([*self.factors, *self.potencies])
        changes = {name: self.factors.get(name, 1) * self._compute_unblocked_fraction(name) for name in names}
        return ", ".join(f"{name} × {factor:.2g}" for name, factor in changes.items() if factor != 1)

    def describe_cell(self) -> str:
        return ", ".join(filter(None, [self.control.name, self.describe_changes()]))

    def _compute_unblocked_fraction(self, current: str) -> float:
        ic50, hill = self.potencies.get(current, (float("inf"), 1))
        return float(1 / (1 + (self.concentration / ic50) ** hill))

    def format_script(self, prefix: str = "") -> tuple[list[str], dict[str, IonicModel]]:
        """Return the lines that define `control` and `cell` after `prefix`, and the cells to load from files."""
        expression = control = f"{prefix}control"
        if self.factors:
            expression += f".scale_currents({_format_keywords(self.factors)})"
        if self.potencies:
            expression += f".block_currents({self.concentration!r}, {_format_keywords(self.potencies)})"
        lines = [f"{prefix}cell = {expression}"]
        if self.is_built_in:
            return [f"{control} = cv.load_cell_model({self.control.name!r})", *lines], {}
        return lines, {control: self.control}


def _format_keywords(values: dict[str, float] | dict[str, tuple[float, float]]) -> str:
    if all(name.isidentifier() and not keyword.iskeyword(name) for name in values):
        return ", ".join(f"{name}={value!r}" for name, value in values.items())
    return f"**{values!r}"
