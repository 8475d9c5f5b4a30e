"""Tables in npy, npz and MATLAB files."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from cardioviz.core.errors import InputError
from cardioviz.core.resources import require_memory
from cardioviz.ppg.formats.channels import find_acceleration, select_channels
from cardioviz.ppg.formats.tables import CHUNK_ROWS, HEAD_ROWS, TIME_NAME, Table
from cardioviz.ppg.sensors import resample_to_length
from cardioviz.storage.arrays import read_array
from cardioviz.storage.matlab import read_matlab_arrays

RATE_NAME = re.compile(r"(^|\.)(fs|sr|srate|rate|hz|sampl\w*(rate|freq\w*))$", re.I)
MIN_SAMPLES, MAX_CHANNELS = 64, 256


def read_npy(path: Path) -> Table:
    return _build_table(_split_columns({"column": read_array(path)}))


def read_named_arrays(path: Path, channel: str | int | None) -> tuple[Table, str | int | None]:
    """Return the table of an npz or MAT file, and `channel` in it. Only the channel's length and rate apply."""
    arrays, selected = _read_npz(path) if path.suffix.lower() == ".npz" else read_matlab_arrays(path), ""
    columns = _split_columns({name: array for name, array in arrays.items() if array.size > MIN_SAMPLES})
    scalars = {name: array.item() for name, array in arrays.items() if array.size == 1 and array.dtype.kind in "iuf"}
    rates = {name: float(value) for name, value in scalars.items() if RATE_NAME.search(name)}
    signals = [name for name in columns if not TIME_NAME.search(name.rpartition(".")[2])]
    if any("." in name for name in (*rates, *columns)) or len({len(column) for column in columns.values()}) > 1:
        selected, *others = (signals[index] for index in select_channels(signals, channel))
        channel, length = channel if others else selected, len(columns[selected])
        # Each element of a struct array has its own clock, and may be another recording.
        element = selected[: selected.rfind(")") + 1]
        signals = [name for name in signals if name.startswith(element) or not re.search(r"\(\d+\)", name)]
        axes = [signals[index] for index in find_acceleration(signals)]
        columns |= {name: resample_to_length(columns[name], length) for name in axes}
        columns = {name: column for name, column in columns.items() if name in signals or name.startswith(element)}
    else:
        length = len(next(iter(columns.values())))
    in_scope = [name for name in rates if selected.startswith(name[: name.rfind(".") + 1])]
    innermost = max(in_scope, key=lambda name: name.count("."), default="")
    table_columns = {name: column for name, column in columns.items() if len(column) == length}
    is_unambiguous = len(table_columns) == len(columns) or innermost.count(".") == selected.count(".") > 0
    return _build_table(table_columns, rates.get(innermost) if is_unambiguous else None), channel


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        byte_count = sum(entry.file_size for entry in archive.infolist())
    require_memory(byte_count, f"Reading {path.name}", lambda _: "Save the required arrays in a separate file.")
    with np.load(path, allow_pickle=False) as arrays:
        return {name: np.asarray(array) for name, array in arrays.items()}


def _split_columns(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Split numeric and structured arrays into columns. Time is the longer axis."""
    columns, fields = {}, {name: array[name] for array in arrays.values() for name in array.dtype.names or ()}
    for name, array in (arrays | fields).items():
        array = array.squeeze()
        if array.dtype.kind in "mM" and array.ndim == 1:
            elapsed = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
            columns["time [us]"] = elapsed / np.timedelta64(1, "us")
        elif array.dtype.kind not in "iuf" or not array.size:
            continue
        elif array.ndim == 1:
            columns[name] = array
        elif array.ndim == 2 and min(array.shape) <= MAX_CHANNELS:
            rows = array if len(array) < array.shape[1] else array.T
            columns |= {f"{name} {number}": row for number, row in enumerate(rows, 1)}
    if not columns:
        raise InputError(f"The file has no numeric array that is 1D, or 2D with at most {MAX_CHANNELS} channels.")
    return columns


def _build_table(columns: dict[str, np.ndarray], rate: float | None = None) -> Table:
    arrays = list(columns.values())

    def read_chunks(indices: Iterable[int], row_count: int = CHUNK_ROWS) -> Iterator[pd.DataFrame]:
        for start in range(0, len(arrays[0]), row_count):
            chunk = {index: arrays[index][start : start + row_count] for index in indices}
            yield pd.DataFrame({index: rows.astype(np.result_type(rows, np.int64)) for index, rows in chunk.items()})

    return Table(list(columns), next(read_chunks(range(len(arrays)), HEAD_ROWS)), read_chunks, len(arrays[0]), rate)
