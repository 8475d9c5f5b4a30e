"""Access to the named fields of a state, a movie or a batch."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.model import Fields
from cardioviz.core.errors import InputError


class FieldContainer:
    """Each of `fields` is also an attribute, and `voltage` is the first."""

    fields: Fields

    @property
    def voltage(self) -> Any:
        """The membrane potential in the model's unit, or a recording's signal."""
        return next(iter(self.fields.values()))

    def get_field(self, name: str | None = None) -> Any:
        """Return the field `name`, by default `voltage`."""
        if name is not None and name not in self.fields:
            raise InputError(f"There is no field {name!r}. This {type(self).__name__} has {', '.join(self.fields)}.")
        return self.voltage if name is None else self.fields[name]

    def map_fields(self, transform: Callable[[Any], Any]) -> Fields:
        return {name: transform(values) for name, values in self.fields.items()}

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("fields", ()):
            return self.fields[name]
        return object.__getattribute__(self, name)


def accept_separate_fields[Container: type](cls: Container) -> Container:
    """Let a dataclass take its `fields` one by one: as keywords, or as Aliev-Panfilov's states in place of the dict."""
    initialize, attribute_names = cls.__init__, [field.name for field in dataclasses.fields(cls)]  # type: ignore[misc]
    start, state_names = attribute_names.index("fields"), [variable.name for variable in AlievPanfilov.variables]

    @functools.wraps(initialize)
    def collect_fields(self: Any, *args: Any, **kwargs: Any) -> None:
        separate = {name: kwargs.pop(name) for name in list(kwargs) if name not in attribute_names}
        if len(args) > start and not isinstance(args[start], Mapping):
            separate = dict(zip(state_names, args[start:], strict=False)) | separate
            args = (*args[:start], {}, *args[start + len(state_names) :])
        if separate.keys() == set(state_names):
            separate = {name: separate[name] for name in state_names}  # the voltage comes first
        if len(args) > start:
            args = (*args[:start], {**args[start], **separate}, *args[start + 1 :])
        else:
            kwargs["fields"] = {**kwargs.get("fields", {}), **separate}
        initialize(self, *args, **kwargs)

    cls.__init__ = collect_fields  # type: ignore[misc]
    return cls
