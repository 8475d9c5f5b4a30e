"""Tables in CSV, TSV and plain text, with an optional preamble and header. pandas parses the detected dialect.

`csv.Sniffer` cannot supply the dialect: it fails on preambles and takes decimal commas for delimiters.
"""

import contextlib
import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import compress, islice
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from cardioviz.core.errors import InputError
from cardioviz.ppg.formats.channels import OTHER_SENSOR_NAME, PPG_NAME
from cardioviz.ppg.formats.clocks import ISO_TIMESTAMP, MAX_UNIX_TIME, MIN_UNIX_TIME, TIMESTAMP
from cardioviz.ppg.formats.tables import CHUNK_ROWS, HEAD_ROWS, Table

SNIFFED_LINES, MAX_LINE_LENGTH = 400, 100_000
NUMBER = re.compile(r"([-+]?[\d.,]+(e[-+]?\d+)?|nan|n/?a|#n/a|null|none|-|[-+]?inf|)$", re.I)
DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*,\d+(e[-+]?\d+)?$", re.I)
THOUSANDS_COMMA, DIGIT_GROUPING = re.compile(r",\d{3}[.,]"), re.compile(r"\d,\d{3}[.,]|\d\.\d{3},")
STATED_RATE = re.compile(r"\b(?:fs|sampl\w*[ _]?(?:rate|freq\w*))\W+(?:hz\W+)?(\d+(?:[.,]\d+)?)(?![\d.,]*\s*k)", re.I)


def read_text(path: Path) -> Table:
    with path.open("rb") as binary:
        encoding = json.detect_encoding(binary.read(4))
    with path.open(encoding=encoding, errors="replace") as file:
        lines = [line.strip("\n") for line in islice(iter(partial(file.readline, MAX_LINE_LENGTH), ""), SNIFFED_LINES)]
    if any("\0" in line for line in lines):
        raise InputError("The file is not text. Use CSV, TSV, text, WFDB (.hea), EDF, MAT, npy or npz.")
    delimiter = _detect_delimiter([line for line in lines if line.strip()])
    rows = [_split_fields(line, delimiter) for line in lines]
    start, names = _detect_header(rows)
    rate, began = None, None
    if rates := _find_stated_rates(lines[:start]):
        rate = rates.pop() if len(rates) == 1 else None
    elif empatica := _parse_empatica_header(rows, start):
        start, rate, began = empatica

    rows, indices = rows[start:], range(len(names))
    cells = [cell for row in rows for cell in row]
    decimal = "," if any(map(DECIMAL_COMMA.match, cells)) and not any(map(THOUSANDS_COMMA.search, cells)) else "."
    thousands = {",": ".", ".": ","}[decimal] if any(map(DIGIT_GROUPING.search, cells)) else None
    numeric = {index for index in indices if _is_majority([NUMBER.match(row[index]) for row in rows if row[index:]])}
    read_csv = partial(
        pd.read_csv,
        path,
        sep=r"\s+" if delimiter == " " else delimiter,
        decimal=decimal,
        thousands=thousands,
        skiprows=start,
        names=indices,
        index_col=False,  # otherwise a trailing delimiter shifts the columns
        skipinitialspace=True,
        na_values=["inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity"],
        encoding=encoding,
        encoding_errors="replace",
        low_memory=False,
    )

    def coerce_numbers(chunk: pd.DataFrame) -> pd.DataFrame:
        for index in numeric & {index for index in chunk if chunk[index].dtype.kind not in "iuf"}:
            text = chunk[index].astype(str).str.replace(thousands or " ", "").str.replace(decimal, ".")
            chunk[index] = pd.to_numeric(text, errors="coerce")  # text among the samples becomes a gap
        return chunk

    def read_chunks(columns: list[int]) -> Iterator[pd.DataFrame]:
        if len(columns) > 1:
            with read_csv(usecols=columns, chunksize=CHUNK_ROWS) as reader:
                yield from (coerce_numbers(chunk.dropna(how="all")) for chunk in reader)
            return
        # Without timestamps, only the other columns distinguish a blank row from a missing sample.
        options = {"skip_blank_lines": False, "keep_default_na": False, "na_values": [""]}
        with read_csv(usecols=sorted({0, indices[-1], *columns}), chunksize=CHUNK_ROWS, **options) as reader:
            yield from (coerce_numbers(_drop_spacer_rows(chunk)) for chunk in reader)

    head = coerce_numbers(read_csv(usecols=indices, nrows=HEAD_ROWS)).dropna(how="all")
    min_row_count = path.stat().st_size / (2 * max(len(line.encode(encoding, "replace")) + 2 for line in lines))
    return Table(names, head, read_chunks, min_row_count, rate, began)


def _drop_spacer_rows(chunk: pd.DataFrame) -> pd.DataFrame:
    """Drop runs of one or two blank rows. Longer runs are lost samples."""
    blank = chunk.isna().all(axis=1).to_numpy()
    return chunk[~blank | scipy.ndimage.binary_opening(blank, np.ones(3))] if blank.any() else chunk


def _is_majority(flags: list) -> bool:
    return sum(map(bool, flags)) > len(flags) / 2


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter, where a space stands for any run of whitespace."""
    text = [line for line in lines if not DECIMAL_COMMA.match(line.strip()) and not NUMBER.match(line.strip())]
    # A comma is a decimal mark below a single column name, or in numbers that spaces separate.
    has_one_name = 0 < len(text) < len(lines) / 2 and "," not in text[-1] and len(text[-1].split()) == 1
    is_spaced = _is_majority([" " in line.strip() and all(map(DECIMAL_COMMA.match, line.split())) for line in lines])
    for delimiter in "\t;|" if has_one_name or is_spaced else "\t;|,":
        if _is_majority([delimiter in line for line in lines]):
            return delimiter
    return " " if _is_majority([len(line.split()) > 1 for line in lines]) else "\t"


def _split_fields(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    return [cell.strip(" '\t") for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _flag_data_cells(row: list[str]) -> tuple[bool, ...]:
    """Return whether each cell, up to the last non-empty one, is a number or a timestamp."""
    length = max((number for number, cell in enumerate(row, 1) if cell), default=0)
    return tuple(bool(NUMBER.match(cell) or (TIMESTAMP.match(cell) and cell[0].isdigit())) for cell in row[:length])


def _detect_header(rows: list[list[str]]) -> tuple[int, list[str]]:
    """Return the index of the first data row, and the column names."""
    patterns = [_flag_data_cells(row) for row in rows]
    counts = Counter(p for p, row in zip(patterns, rows, strict=True) if any(p) and any(map(str.isdigit, "".join(row))))
    if not counts:
        raise InputError("The file has no numeric rows.")
    typical = counts.most_common(1)[0][0]
    width = max(len(pattern) for pattern, count in counts.items() if count > 1 or pattern == typical)
    if width > 1000 > len(rows):
        raise InputError("The samples are in a row. Save them as a column.")

    def is_data_row(index: int) -> bool:
        flags = list(compress(patterns[index], typical))
        return len(rows[index]) >= len(typical) and any(flags) and all(flags) and not rows[index][0].startswith("#")

    start = next(filter(is_data_row, range(len(rows))))
    preamble = [row[1:] if row[0] == "#" and len(row) > width else row for row in rows[:start] if any(row)]
    # A row of units may follow the names. A title has fewer cells than either.
    candidates = [row for row in preamble if not STATED_RATE.search(" ".join(row))][-2 if width > 1 else -1 :]
    headers = [row for row in candidates if len(row) >= len(typical) and all(row[1 : len(typical)])]
    names = [" ".join(row[index].lstrip("#% ") for row in headers if row[index:]).strip() for index in range(width)]
    if headers and width > 1 and not names[0]:  # pandas and R leave the index column unnamed
        names[0] = "index"
    return start, [name or f"column {number}" for number, name in enumerate(names, 1)]


def _find_stated_rates(preamble: list[str]) -> set[float]:
    """Return the rates stated for the PPG, or failing that, those not stated for another sensor."""
    lines = [line for line in preamble if STATED_RATE.search(line)]
    lines = list(filter(PPG_NAME.search, lines)) or [line for line in lines if not OTHER_SENSOR_NAME.search(line)]
    numbers = [number for line in lines for number in STATED_RATE.findall(line)]
    return {float(re.sub(r",(?=\d{3}$)", "", number).replace(",", ".")) for number in numbers}


def _parse_empatica_header(rows: list[list[str]], start: int) -> tuple[int, float, datetime] | None:
    """Return the index of the first data row, the rate (row 2) and the start time (row 1) of an Empatica file."""
    indices = [index for index in range(start, len(rows)) if any(rows[index])][:3]
    with contextlib.suppress(ValueError, OverflowError, OSError):
        time, rate, sample = (rows[index][0].replace(",", ".") for index in indices)
        began = datetime.fromisoformat(time) if ISO_TIMESTAMP.match(time) else datetime.fromtimestamp(float(time), UTC)
        is_unix_time = MIN_UNIX_TIME < began.timestamp() < MAX_UNIX_TIME
        if is_unix_time and 0 < float(rate) < 1e4 and abs(float(sample)) < MIN_UNIX_TIME:
            return indices[2], float(rate), began
    return None
