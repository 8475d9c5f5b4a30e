"""NumPy and MATLAB files."""

import tokenize
from pathlib import Path

import numpy as np

from cardioviz.core.arrays import as_numbers, format_shape
from cardioviz.core.errors import InputError
from cardioviz.movies.camera.stack import Stack, make_lazy_frames, open_raw_frames, to_slice
from cardioviz.storage.matlab import list_matlab_datasets, read_matlab_arrays


def open_npy(path: Path) -> list[Stack]:
    with path.open("rb") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        try:
            shape, is_reversed, dtype = read_header(file)
        except tokenize.TokenError as error:
            raise InputError(f"The header of {path.name} is corrupt.") from error
        offset = file.tell()
    if dtype.hasobject:
        raise InputError(f"{path.name} holds pickled Python objects, which are never opened. Save a numeric array.")
    as_numbers(np.empty(0, dtype), path.name)
    shape = _squeeze_shape(path, shape)
    return [Stack(open_raw_frames(path, offset, shape[::-1] if is_reversed else shape, dtype), is_reversed=is_reversed)]


def open_matlab(path: Path, variable: str | None = None) -> list[Stack]:
    import h5py

    if not h5py.is_hdf5(path):
        arrays = read_matlab_arrays(path)
        array = arrays[_select_variable(path, {name: array.shape for name, array in arrays.items()}, variable)]
        return [Stack(array.reshape(_squeeze_shape(path, array.shape)).T, is_reversed=True)]
    with h5py.File(path, "r") as file:
        datasets = list_matlab_datasets(file)
        dataset = datasets[
            _select_variable(path, {name: data.shape[::-1] for name, data in datasets.items()}, variable)
        ]
        name, shape, dtype = dataset.name, _squeeze_shape(path, dataset.shape), dataset.dtype.newbyteorder("=")
        leading = (0,) * next(axis for axis, length in enumerate(dataset.shape) if length == shape[0])

    def read(indices: range) -> np.ndarray:
        with h5py.File(path, "r") as file:
            return file[name][*leading, to_slice(indices)].reshape(-1, *shape[1:]).astype(dtype, copy=False)

    return [Stack(make_lazy_frames(shape, dtype, read), is_reversed=True)]


def _squeeze_shape(path: Path, shape: tuple[int, ...]) -> tuple[int, ...]:
    squeezed = shape if len(shape) == 3 else tuple(length for length in shape if length != 1)
    if not 2 <= len(squeezed) <= 4 or 0 in shape:
        raise InputError(f"{path.name} must have the axes (t, y, x), none of them empty, not the shape {shape}.")
    return squeezed


def _select_variable(path: Path, shapes: dict[str, tuple[int, ...]], variable: str | None) -> str:
    """Return `variable`, or by default the name of the only array with three or four axes."""
    movies = [name for name, shape in shapes.items() if sum(side > 1 for side in shape) in (3, 4)]
    if variable is None and len(movies) == 1:
        variable = movies[0]
    if variable not in shapes:
        available = ", ".join(f"{name} ({format_shape(shape)})" for name, shape in shapes.items())
        if not available:
            raise InputError(f"{path.name} holds no plain array. Save the movie outside any cell array.")
        problem = f"has no array {variable!r}" if variable else "holds several movies" if movies else "holds no movie"
        raise InputError(f"{path.name} {problem}. Set variable to one of {available}.")
    return variable
