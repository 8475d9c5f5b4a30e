"""The state of a tissue at one time."""

from dataclasses import dataclass, field, replace

import numpy as np

from cardioviz.cells.model import CellModel, Fields
from cardioviz.core.arrays import as_numbers, format_shape
from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.errors import InputError
from cardioviz.core.trust import Trust
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.fields import FieldContainer, accept_separate_fields


@accept_separate_fields
@dataclass(frozen=True, eq=False, repr=False)
class State(FieldContainer, NotebookDisplayMixin):
    """One frame of named `fields`, as float32 copies. They may be given one by one, as in ``State(u, r)``."""

    fields: Fields
    trust: Trust | None = field(default=None, kw_only=True)  # of the generated result that it comes from

    def __post_init__(self) -> None:
        copies = {
            name: np.array(as_numbers(values, name), np.float32, order="C") for name, values in self.fields.items()
        }
        object.__setattr__(self, "fields", copies)
        if len({values.shape for values in copies.values()}) != 1:
            shapes = " and ".join(f"{name} has the shape {values.shape}" for name, values in copies.items())
            raise InputError(f"{shapes or 'There is no field'}, but a state's fields must have the same shape.")

    def __repr__(self) -> str:
        return f"State({format_shape(self.voltage.shape)})"

    def __getitem__(self, name: str) -> np.ndarray:
        return self.get_field(name)

    def stack_fields(self) -> np.ndarray:
        """Return the fields as one array, ``(field, *grid)``."""
        return np.stack(list(self.fields.values()))

    def apply_mask(self, mask: np.ndarray) -> State:
        """Return this state where `mask` is true, and zero elsewhere."""
        return replace(self, fields=self.map_fields(lambda values: values * mask))


def require_state(state: State, tissue: Tissue, model: CellModel) -> list[float]:
    """Raise `InputError` unless `model` can start from `state` on `tissue`. Return each variable's maximum."""
    if not isinstance(state, State):
        raise InputError(f"state must be a State, such as the frame movie[-1], not {type(state).__name__}.")
    if missing := [name for name in model.state_names if name not in state.fields]:
        listed = ", ".join(missing[:3]) + ", …" * (len(missing) > 3)
        raise InputError(
            f"state has the fields {', '.join(state.fields)}, and lacks the model's {listed}. "
            "To continue a run, use its last frame."
        )
    tissue.require_shape(state.voltage, "The state")
    maxima = []
    for variable in model.variables:
        name, values, (low, high) = variable.name, state[variable.name], variable.limits
        minimum, maximum = float(values.min()), float(values.max())
        if not np.isfinite([minimum, maximum]).all():
            index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
            raise InputError(f"{name} holds NaN or infinity, first at {index}. Use {variable.rest:g} for rest.")
        if minimum < low or maximum > high:
            raise InputError(
                f"{name} runs from {minimum:g} to {maximum:g}, but must lie within {low} to {high:g}. {variable.hint}"
            )
        maxima.append(maximum)
    return maxima
