"""The reader of numeric arrays in MATLAB files, including version 7.3."""

import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.core.resources import require_memory

MAX_STRUCT_ELEMENTS = 1000  # of a version 7.3 file, which stores each as a dataset


def read_matlab_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return every numeric array by name, in MATLAB's axis order. A struct's fields are named as in `data.ppg`.

    An element of a struct array is named by its own label or by its number, as in `data(2).ppg`.
    """
    import h5py

    def require_read_memory(byte_count: int) -> None:
        require_memory(byte_count, f"Reading {path.name}", lambda _: "Save the required variables in a separate file.")

    if not h5py.is_hdf5(path):
        try:
            variables = scipy.io.whosmat(str(path), appendmat=False)
            require_read_memory(8 * sum(math.prod(shape) for _, shape, _ in variables))
            return dict(_iter_numeric_fields(scipy.io.loadmat(str(path), appendmat=False, simplify_cells=True)))
        except (scipy.io.matlab.MatReadError, zlib.error, IndexError, TypeError, NotImplementedError) as error:
            raise InputError(f"{path.name} is not a MATLAB file, or is corrupt.") from error
    with h5py.File(path, "r") as file:
        datasets = list_matlab_datasets(file)
        require_read_memory(sum(array.nbytes for array in datasets.values()))
        return {name: np.transpose(array[()]) for name, array in datasets.items()}


def list_matlab_datasets(file: Any) -> dict[str, Any]:
    """Return the numeric datasets of an open version 7.3 file by name. Their axes are in reverse order."""
    import h5py

    names: list[str] = []
    file.visit(names.append)
    # Text is stored as numbers, and internal data under names that start with #.
    datasets = {name: file[name] for name in names if name[0] != "#" and isinstance(file[name], h5py.Dataset)}
    for name, dataset in list(datasets.items()):
        struct, _, field = name.rpartition("/")
        if struct and h5py.check_ref_dtype(dataset.dtype) and dataset.size <= MAX_STRUCT_ELEMENTS:
            elements = {f"{struct}({number})/{field}": file[own] for number, own in enumerate(dataset[()].flat, 1)}
            datasets |= {key: element for key, element in elements.items() if isinstance(element, h5py.Dataset)}
    return {
        name.replace("/", "."): dataset
        for name, dataset in datasets.items()
        if dataset.dtype.kind in "iuf" and dataset.attrs.get("MATLAB_class") != b"char"
    }


def _flatten_struct_array(name: str, elements: list[dict[str, Any]]) -> dict[str, Any]:
    if all(np.isscalar(field) for element in elements for field in element.values()):  # one sample in each element
        return {name: {key: np.array([element.get(key) for element in elements]) for key in elements[0]}}
    labels = [str(element.get("label", element.get("name", ""))) for element in elements]
    keys = labels if all(labels) and len(set(labels)) == len(labels) else range(1, len(labels) + 1)
    return {f"{name}({key})": element for key, element in zip(keys, elements, strict=True)}


def _iter_numeric_fields(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in struct.items():
        if name.startswith("__"):
            continue
        if isinstance(value, dict):
            yield from _iter_numeric_fields(value, f"{prefix}{name}.")
        elif isinstance(value, list) and value and all(isinstance(element, dict) for element in value):
            yield from _iter_numeric_fields(_flatten_struct_array(name, value), prefix)
        elif isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "iuf":
            yield prefix + name, np.asarray(value)
