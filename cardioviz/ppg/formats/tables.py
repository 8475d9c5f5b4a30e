"""Conversion of a table in any file format to a recording."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from cardioviz.core.errors import InputError
from cardioviz.ppg.formats import clocks
from cardioviz.ppg.formats.channels import OTHER_SENSOR_NAME, PPG_NAME, find_acceleration, select_channels
from cardioviz.ppg.formats.resampling import resample_chunks
from cardioviz.ppg.recording import (
    MAX_RATE,
    Recording,
    assemble_recording,
    require_capacity,
    require_length,
    resolve_rate,
)
from cardioviz.ppg.sensors import convert_to_g

HEAD_ROWS, CHUNK_ROWS = 5000, 500_000
POLAR_COLUMNS = ["channel 0", "channel 1", "channel 2", "ambient"]  # three photodiodes at one site, and ambient light
TIME_NAME = re.compile(r"time|clock|date|stamp|elapsed|epoch|^(t|s|ms|sec\w*|milli\w*)(?![a-z])", re.I)
COUNTER_NAME = re.compile(
    r"(#|n|i|no\.?|nr\.?|id|unnamed: 0|(sample|packet|frame|row|seq\w*)s?(.?(no\.?|nr\.?|#|id|num\w*))?"
    r"|(\w+.)?(idx|index|count|counter|ticks?))$",
    re.I,
)
HEART_RATE_NAME = re.compile(r"bpm|heart.?rate|pulse.?rate|(?<![a-z])(ibi|ppi|rri?)(?![a-z])", re.I)
AMBIGUOUS_NAME = re.compile(r"(?<![a-z])(hr|pulse)(?![a-z])", re.I)  # HeartPy names its PPG column "hr"
HEART_RATE_RANGE = (25, 250)


@dataclass(frozen=True)
class Table:
    """Columns are labelled by index. `head` is the first rows of all, and `read_chunks` yields all rows of some."""

    names: list[str]
    head: pd.DataFrame
    read_chunks: Callable[[list[int]], Iterable[pd.DataFrame]]
    min_row_count: float
    rate: float | None = None
    began: datetime | None = None


class Column:
    """The role of a column, inferred from its name and its first rows."""

    def __init__(self, table: Table, index: int) -> None:
        self.index, self.name, self.head = index, table.names[index], table.head[index]
        self.is_numeric = self.head.dtype.kind in "iuf"
        self.is_counter = self.is_numeric and bool(COUNTER_NAME.match(self.name))
        values = self.head.dropna()
        steps = np.diff(values.to_numpy(float)) if self.is_numeric else np.empty(0)
        rises, falls = (steps > 0).sum(), (steps < 0).sum()
        self.is_sequence = self.is_counter and rises > 4 * falls
        if values.empty or not self.is_numeric:
            self.is_timing = not values.empty and bool(clocks.TIMESTAMP.match(str(values.iloc[0])))
        else:
            is_named_clock = TIME_NAME.search(self.name) and min(rises, falls) / max(len(steps), 1) < 0.2
            is_rising_index = index == 0 and rises and not falls
            self.is_timing = len(table.names) > 1 and bool(is_named_clock or self.is_counter or is_rising_index)

    def is_heart_rate(self) -> bool:
        in_range = self.head[self.head != 0].dropna().between(*HEART_RATE_RANGE).all()
        return bool(HEART_RATE_NAME.search(self.name) or (AMBIGUOUS_NAME.search(self.name) and in_range))

    def get_clock_rank(self) -> tuple[bool, int]:
        """Prefer the PPG's own clock; then a stated unit (a sensor's clock), text (a phone's), and an unknown unit."""
        precision = 1 if not self.is_numeric else 0 if clocks.find_stated_unit(self.name, self.head) else 2
        return not PPG_NAME.search(self.name), precision


def build_recording(table: Table, rate: float | None, channel: str | int | None, name: str) -> Recording:
    columns = [Column(table, index) for index in table.head]
    requested = None if channel is None else str(channel).lower()  # a signal, even if it resembles a clock
    timing = [column for column in columns if column.is_timing and column.name.lower() != requested]
    numeric = [column for column in columns if column.is_numeric and column not in timing]
    signals = _select_signals(numeric, channel)
    others = [column for column in numeric if column not in signals]
    labels = [column.name for column in signals]
    indices = [column.index for column in signals + [others[i] for i in find_acceleration([c.name for c in others])]]
    rate = resolve_rate(rate, table.rate) if table.rate is not None else rate
    require_capacity(table.min_row_count, rate or MAX_RATE, len(indices))

    timing = [column for column in timing if not OTHER_SENSOR_NAME.search(column.name)] or timing
    sequence = next((column for column in timing if column.is_sequence), None)
    timing = sorted((column for column in timing if not column.is_counter), key=Column.get_clock_rank)
    date = next(filter(None, (clocks.find_date(column.head) for column in columns)), "")
    start_times = (clocks.find_start_time(column.name, column.head, date) for column in timing)
    began = table.began or next(filter(None, start_times), None)
    try:
        for column in timing:
            if clock := clocks.build_clock(column.name, column.head, rate):
                samples, file_rate = resample_chunks(_read_samples(table, indices, sequence, {column.index: clock}))
                return assemble_recording(samples, resolve_rate(rate, file_rate), name, labels, began)
    except clocks.ClockError as error:
        if rate is None:
            raise InputError(f"{error} Set rate to ignore them and treat the rows as evenly spaced.") from error
        warnings.warn(f"{name}: {error} The rows are treated as evenly spaced, so gaps are undetected.", stacklevel=3)
    if rate is None:
        raise InputError("The rate is unknown: the file has no timestamps with a known unit. Set rate, in Hz.")
    buffer = bytearray()
    for (values,) in _read_samples(table, indices, sequence, {}):
        buffer += np.ascontiguousarray(values, np.float32).data
        require_length(len(buffer) // (4 * len(indices)), rate)
    samples = np.frombuffer(buffer, np.float32).reshape(-1, len(indices))
    footer_rows = np.isfinite(samples[: -HEAD_ROWS - 1 : -1, 0]).argmax() if len(samples) else 0  # blank rows or text
    return assemble_recording(samples[: len(samples) - footer_rows], rate, name, labels, began)


def attach_acceleration(recording: Recording, table: Table) -> Recording:
    """Return `recording` with the acceleration of Empatica's `table`, which has its own rate and start time."""
    if len(table.names) != 3 or not (table.rate and table.began and recording.began):
        raise InputError("The file needs three columns, below rows of the start time and the rate. Correct or move it.")
    axes = pd.concat(table.read_chunks([0, 1, 2])).to_numpy(float)
    offset = recording.began.timestamp() - table.began.timestamp()
    positions = (np.arange(len(recording.signal)) / recording.rate + offset) * table.rate
    resampled = np.stack([np.interp(positions, np.arange(len(axes)), axis) for axis in axes.T], 1)
    return replace(recording, acceleration=convert_to_g(resampled, recording.rate))


def _select_signals(columns: list[Column], channel: str | int | None) -> list[Column]:
    if channel is None and [column.name.lower() for column in columns] == POLAR_COLUMNS:
        return columns[:3]
    if channel is None and columns and all(column.is_heart_rate() for column in columns):
        raise InputError(
            f"'{columns[0].name}' looks like a heart-rate series. Screening needs the pulse waveform "
            "(PPG, BVP or pleth). If it is one, set channel to its name."
        )
    return [columns[index] for index in select_channels([column.name for column in columns], channel)]


def _read_samples(
    table: Table, signals: list[int], sequence: Column | None, clock_by_index: dict[int, clocks.Clock]
) -> Iterator[list[np.ndarray]]:
    """Yield the values of each chunk, followed by its times if there is a clock."""
    counter = sequence and clocks.SequenceCounter(sequence.head)
    for chunk in table.read_chunks([*clock_by_index, *([sequence.index] if sequence else []), *signals]):
        arrays = [chunk[signals].to_numpy(float), *(clock(chunk[i]) for i, clock in clock_by_index.items())]
        yield counter.insert_lost_rows(chunk[sequence.index], *arrays) if sequence and counter else arrays
