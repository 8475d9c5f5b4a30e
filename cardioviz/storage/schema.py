"""The registry of saved types. A file holds their tags, so a class or an attribute can be renamed freely."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

GRID_DIMENSIONS = {0: (), 1: ("node",), 2: ("y", "x"), 3: ("z", "y", "x")}


@dataclass(frozen=True)
class SavedType:
    tag: str
    cls: type
    attributes: dict[str, str]  # by field tag
    dimensions: dict[str, str]  # by field tag
    lazy_fields: tuple[str, ...]
    restore: Callable[[Any], Any] | None

    def resolve_tag(self, tag: str) -> str:
        return tag if tag in self.attributes else "*"


TYPES_BY_TAG: dict[str, SavedType] = {}
TYPES_BY_CLASS: dict[type, SavedType] = {}
SNAPSHOT_GETTERS: dict[type, Callable[[Any], Any]] = {}  # for mutable objects, which are saved as an immutable state


def register_type(
    tag: str,
    cls: Any,
    fields: str,
    dimensions: dict[str, str] | None = None,
    lazy_fields: tuple[str, ...] = (),
    restore: Callable[[Any], Any] | None = None,
) -> None:
    """Make `cls` part of the saved format.

    Parameters
    ----------
    fields
        Field tags, separated by spaces. ``tag=attribute`` maps a tag to an attribute of another name. Each attribute
        is also an argument of `cls`. The entries of one tagged ``*`` are stored beside the others, by their keys.
    dimensions
        Dimension names of array fields. ``*`` stands for those of a sheet, a volume or particles.
    lazy_fields
        Array fields that stay on disk if they are large.
    restore
        Turns the loaded instance into what `load` returns.
    """
    attributes = {field.partition("=")[0]: field.rpartition("=")[2] for field in fields.split()}
    arguments = inspect.signature(cls.__init__, annotation_format=Format.FORWARDREF).parameters.keys() - {"self"}
    if unmatched := set(attributes.values()) ^ arguments:
        raise TypeError(f"{cls.__name__} and the saved type {tag!r} differ in the fields {sorted(unmatched)}.")
    TYPES_BY_TAG[tag] = TYPES_BY_CLASS[cls] = SavedType(tag, cls, attributes, dimensions or {}, lazy_fields, restore)


def get_dimension_names(path: str, ndim: int, pattern: str = "") -> tuple[str, ...]:
    """Return the names that `pattern` gives an array's axes, or if it does not fit, names unique to `path`."""
    before, wildcard, after = (part.split() for part in pattern.partition("*"))
    grid = GRID_DIMENSIONS.get(ndim - len(before) - len(after), ()) if wildcard else ()
    names = (*before, *grid, *after)
    return names if len(names) == ndim else tuple(f"{path.replace('/', '_')}_{axis}" for axis in range(ndim))
