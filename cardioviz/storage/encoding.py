"""Encoding of a result as a JSON tree, with its arrays stored separately under the paths of their fields.

Anything but a number, string, boolean, null or list is an object with a "kind". An object that occurs twice is
written once, and then referenced as {"kind": "same"}.
"""

import math
import re
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.trust import attach_trust, get_trust
from cardioviz.storage.schema import SNAPSHOT_GETTERS, TYPES_BY_CLASS, TYPES_BY_TAG, get_dimension_names

MAX_ROW_BYTES = 2**22  # a stack's row is never split into chunks, and Blosc refuses one over 2 GiB
Reader = Callable[[str, bool], Any]  # takes an array's path, and whether it may be lazy


class Encoder:
    """Small arrays in containers become rows of `stacks`, one for each shape and dtype: a lab has over a thousand."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.stacks: dict[str, list[np.ndarray]] = {}
        self._patterns: dict[str, str] = {}  # of dimension names, by path
        self._seen: dict[int, tuple[str, Any]] = {}  # keeps the objects alive, so that no id is reused

    def get_dimensions(self, name: str, ndim: int) -> tuple[str, ...]:
        """Return the dimension names of one of the `arrays` or `stacks`."""
        return get_dimension_names(name, ndim, self._patterns.get(f"/{name}", ""))

    def encode(self, value: Any, path: str = "", in_container: bool = False) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"kind": "float", "text": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, Path | datetime):
            return {"kind": "path" if isinstance(value, Path) else "datetime", "text": str(value)}
        if isinstance(value, list | tuple):
            items = [self.encode(item, f"{path}/{index}", True) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"kind": "tuple", "items": items}
        if id(value) in self._seen:
            return {"kind": "same", "as": self._seen[id(value)][0]}
        self._seen[id(value)] = path, value
        return self._encode_object(value, path, in_container)

    def _encode_object(self, value: Any, path: str, in_container: bool) -> dict[str, Any]:
        for cls, get_snapshot in SNAPSHOT_GETTERS.items():
            if isinstance(value, cls):
                return self._encode_object(get_snapshot(value), path, in_container)
        if isinstance(value, np.ma.MaskedArray):
            raise InputError("Cannot save a masked array. Fill it, or save its mask beside it.")
        if isinstance(value, dict):
            if not all(isinstance(key, str) for key in value):
                raise InputError("Cannot save this dict: its keys must be strings.")
            items = {key: self.encode(item, f"{path}/{index}", True) for index, (key, item) in enumerate(value.items())}
            return {"kind": "dict", "items": items}
        if saved := TYPES_BY_CLASS.get(type(value)):
            values = {tag: getattr(value, name) for tag, name in saved.attributes.items()}
            named_fields = values.pop("*", {})
            if reserved := [name for name in named_fields if name in values or not re.fullmatch(r"\w[\w.]*", name)]:
                raise InputError(f"Cannot save a field named {reserved[0]!r}. Rename it.")
            values |= named_fields
            self._patterns |= {f"{path}/{tag}": saved.dimensions.get(saved.resolve_tag(tag), "") for tag in values}
            fields = {tag: self.encode(item, f"{path}/{tag}", in_container) for tag, item in values.items()}
            return {"kind": saved.tag, "fields": fields}
        if "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame):
            return self._encode_table(value, path)
        if not (hasattr(value, "shape") and hasattr(value, "dtype")):
            raise InputError(f"Cannot save {type(value).__name__}. Pass a result, or a list or dict of results.")
        array = value.cpu().numpy() if hasattr(value, "cpu") else value
        if array.dtype.kind == "U":  # Zarr has no stable dtype for fixed-width strings
            return {"kind": "text", "dtype": array.dtype.str, "items": array.tolist()}
        if array.dtype.kind not in "buif":
            raise InputError(f"Cannot save an array of {array.dtype}.")
        if in_container and isinstance(array, np.ndarray) and 0 < array.nbytes <= MAX_ROW_BYTES:
            name = f"stacks/{array.dtype.name}-{'x'.join(map(str, array.shape))}"
            self.stacks.setdefault(name, []).append(array)
            return {"kind": "array", "path": name, "row": len(self.stacks[name]) - 1}
        self.arrays[name := path.strip("/") or "values"] = array
        return {"kind": "array", "path": name}

    def _encode_table(self, table: Any, path: str) -> dict[str, Any]:
        flat_table, columns = table.reset_index(allow_duplicates=True), []
        for index, (name, column) in enumerate(flat_table.items()):
            column_node = {"name": self.encode(name), "dtype": str(column.dtype)}
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "buif":
                values = column.to_numpy(copy=True)
            elif column.dtype == object:
                values = column.tolist()
            else:  # as strings, timestamps keep their nanoseconds
                items = column.astype(str) if column.dtype.kind in "mM" else column
                values = items.astype(object).where(column.notna(), None).tolist()
            if column.dtype == "category":
                column_node |= {
                    "categories": self.encode(column.cat.categories.tolist(), "-"),
                    "ordered": column.cat.ordered,
                }
            columns.append(column_node | {"values": self.encode(values, f"{path}/{index}")})
        return {
            "kind": "table",
            "index": list(table.index.names),
            "heads": list(table.columns.names),
            "columns": columns,
            "trust": self.encode(get_trust(table), f"{path}/trust"),
        }


class Decoder:
    def __init__(self, read: Reader) -> None:
        self._read, self._decoded = read, dict[str, Any]()
        self._stacks: dict[str, np.ndarray] = {}

    def decode(self, node: Any, path: str = "", lazy: bool = False) -> Any:
        if isinstance(node, list):
            return [self.decode(item, f"{path}/{index}") for index, item in enumerate(node)]
        if not isinstance(node, dict):
            return node
        self._decoded[path] = self._decode_object(node, path, lazy)
        return self._decoded[path]

    def _decode_object(self, node: dict[str, Any], path: str, lazy: bool) -> Any:
        match node["kind"]:
            case "float" | "path" | "datetime":
                return {"float": float, "path": Path, "datetime": datetime.fromisoformat}[node["kind"]](node["text"])  # type: ignore[operator]
            case "same":
                return self._decoded[node["as"]]
            case "tuple":
                return tuple(self.decode(node["items"], path))
            case "dict":
                return dict(zip(node["items"], self.decode(list(node["items"].values()), path), strict=True))
            case "text":
                return np.array(node["items"], np.dtype(f"U{np.dtype(node['dtype']).itemsize // 4}"))
            case "array" if "row" in node:
                if node["path"] not in self._stacks:
                    self._stacks[node["path"]] = self._read(node["path"], False)
                return self._stacks[node["path"]][node["row"], ...]
            case "array":
                return self._read(node["path"], lazy)
            case "table":
                return self._decode_table(node, path)
        saved = TYPES_BY_TAG[node["kind"]]
        fields: dict[str, Any] = {}
        for tag, child in node["fields"].items():
            value = self.decode(child, f"{path}/{tag}", saved.resolve_tag(tag) in saved.lazy_fields)
            if tag in saved.attributes:
                fields[saved.attributes[tag]] = value
            else:
                fields.setdefault(saved.attributes["*"], {})[tag] = value
        return saved.restore(saved.cls(**fields)) if saved.restore else saved.cls(**fields)

    def _decode_table(self, node: dict[str, Any], path: str) -> Any:
        import pandas as pd

        columns, levels = [], len(node["index"])
        for index, column_node in enumerate(node["columns"]):
            values = self.decode(column_node["values"], f"{path}/{index}")
            name, dtype = self.decode(column_node["name"], "-"), column_node["dtype"]
            if "ordered" in column_node:
                dtype = pd.CategoricalDtype(self.decode(column_node["categories"], "-"), column_node["ordered"])
            columns.append(pd.Series(values, name=name, dtype=getattr(values, "dtype", object)).astype(dtype))
        table = pd.concat(columns, axis=1).iloc[:, levels:].set_index(columns[:levels]).rename_axis(node["index"])
        return attach_trust(table.rename_axis(columns=node["heads"]), self.decode(node["trust"], f"{path}/trust"))
