"""Conversion of timestamp and counter columns. Each stateful converter takes a file's chunks in order."""

import contextlib
import re
import warnings
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from dateutil.parser import parse as parse_date

from cardioviz.core.errors import InputError
from cardioviz.ppg.recording import MAX_RATE, MIN_RATE, require_capacity

UNIT_SECONDS = {
    "ns|nanos(econds?)?": 1e-9,
    "us|[µμ]s|micros(econds?)?": 1e-6,
    "ms(ecs?)?|millis(econds?)?": 1e-3,
    "s(ecs?|econds?)?": 1.0,
    "min(s|utes?)?": 60.0,
    "h(ours?)?": 3600.0,
}
INFERABLE_UNITS = (1.0, 1e-3, 1e-6, 1e-9)
MAX_INFERRED_RATE = 2100  # under 1000 * MIN_RATE, so that at most one unit fits
TIMESTAMP = re.compile(r"^(.*?)(?:(\d{1,2}):)?(\d{1,2}):(\d\d(?:[.,]\d+)?)\s*([ap]m)?", re.I)
ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")
DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ](\d{4}|\d\d)", re.I)
MIN_UNIX_TIME, MAX_UNIX_TIME = 1e9, 4e9
DAY_SECONDS = 86400
Clock = Callable[[pd.Series], np.ndarray]  # converts a chunk of a column to seconds since the first row


class ClockError(InputError):
    """The timestamps are unusable, although the samples may be valid."""


def _compute_typical_step(head: pd.Series) -> float:
    """Return the mean absolute step without the largest steps, which may be gaps."""
    offsets = (head - head.dropna().iloc[0]).to_numpy(float)
    steps = abs(np.diff(offsets[np.isfinite(offsets)]))
    limit = 3 * np.quantile(steps[steps > 0], 0.9, method="lower") if steps.any() else None
    return float(steps[steps <= limit].mean()) if limit else np.nan


def find_stated_unit(name: str, head: pd.Series) -> float | None:
    """Return the unit of a numeric clock in seconds, from its `name` or from its magnitude as a Unix time."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    for pattern, unit in UNIT_SECONDS.items():
        if re.search(rf"(?<![a-z])({pattern})(?![a-z])", words):
            return unit
    first, step = head.dropna().iloc[0], _compute_typical_step(head)
    units = (unit for unit in INFERABLE_UNITS if MIN_UNIX_TIME < first * unit < MAX_UNIX_TIME and step * unit < 300)
    return next(units, None)


def find_date(head: pd.Series) -> str:
    """Return the first value of a column of dates without times, or ""."""
    first = str(next(iter(head.dropna()), "")).strip()
    return first if DATE.fullmatch(first) else ""


def find_start_time(name: str, head: pd.Series, date: str = "") -> datetime | None:
    """Return the first timestamp, if it or another column has a `date`. A Unix time gives UTC."""
    first = head.dropna().iloc[0]
    if not isinstance(first, str):
        seconds = first * (find_stated_unit(name, head) or 0)
        return datetime.fromtimestamp(seconds, UTC) if MIN_UNIX_TIME < seconds < MAX_UNIX_TIME else None
    fields = TIMESTAMP.match(first)
    if not (own_date := DATE.search(first)) and not (date and fields and fields[2]):
        return None
    last = next(text for text in head.dropna()[::-1] if TIMESTAMP.match(text))  # a footer may follow
    texts = [f"{'' if own_date else date} {text}".strip(" '[]").replace("_", " ") for text in (first, last)]
    orders = [False] if re.match(r"\d{4}", texts[0]) else [True] if re.match(r"\d+\.", texts[0]) else [False, True]
    with contextlib.suppress(ValueError, OverflowError):
        # If the first rows pass midnight, only the correct order of day and month gives a short span.
        spans = {tuple(parse_date(text, dayfirst=order) for text in texts) for order in orders}
        shortest = min(abs(end - start) for start, end in spans)
        if len(starts := {start for start, end in spans if abs(end - start) == shortest}) == 1:
            return starts.pop()
        message = f"'{texts[0]}' may be day-first or month-first, so the start time is omitted. Write the year first."
        warnings.warn(message, stacklevel=2)
    return None


def build_clock(name: str, head: pd.Series, rate: float | None) -> Clock | None:
    """Return the converter for the column that starts with `head`, or None if its unit is unknown."""
    first = head.dropna().iloc[0]
    if head.dtype.kind not in "iuf":
        return TextClock(bool(ISO_TIMESTAMP.match(first.strip())))
    if not (step := _compute_typical_step(head)) > 0:
        return None
    unit = find_stated_unit(name, head)
    if unit is None and abs(step - 1) >= 0.05:  # a step of 1 may be a sample counter
        units = (unit for unit in INFERABLE_UNITS if MIN_RATE <= 1 / (step * unit) <= MAX_INFERRED_RATE)
        unit = next(units, 1.0 if 1e-3 < step < 1 else None)
    if unit is None and rate is not None:  # the column still locates lost samples
        unit = 1 / (rate * ((head - first).astype(float).diff().abs().median() or step))
    # Subtract before the conversion to float, which cannot hold a Unix time in nanoseconds.
    return (lambda values: (values - first).to_numpy(float) * unit) if unit else None


class TextClock:
    """A `Clock` for dates with times, or for times alone, which wrap around at midnight."""

    def __init__(self, is_iso: bool) -> None:
        self._is_iso = is_iso
        self._day_offsets: dict[str, int] = {}
        self._origin: float | None = None
        self._previous: float | None = None

    def __call__(self, text: pd.Series) -> np.ndarray:
        if self._is_iso:
            timestamps = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
            seconds = (timestamps - pd.Timestamp("2000", tz="UTC")).dt.total_seconds().to_numpy()
        else:
            seconds = self._parse_fields(text)
        if self._origin is None:
            self._origin = seconds[np.isfinite(seconds).argmax()]
        return seconds - self._origin

    def _parse_fields(self, text: pd.Series) -> np.ndarray:
        date, hour, minute, second, meridiem = (field for _, field in text.astype(str).str.extract(TIMESTAMP).items())
        if hour.isna().all() and not second.str.contains("[.,]").any():
            raise ClockError("The timestamps have no seconds field.")
        hours = hour.astype(float).fillna(0)
        hours = hours.where(meridiem.isna(), hours % 12 + 12 * (meridiem.str.lower() == "pm"))
        seconds = np.array(3600 * hours + 60 * minute.astype(float) + second.str.replace(",", ".").astype(float))
        valid = np.isfinite(seconds)
        date = date[valid].str.strip(" T,_['")
        if (date != "").all():
            offsets = {value: self._get_day_offset(value) for value in date.unique()}
            seconds[valid] += DAY_SECONDS * date.map(offsets).to_numpy(float)
        else:
            period = DAY_SECONDS if hour.notna().any() else 3600  # spreadsheets format sub-second times as mm:ss.f
            steps = np.diff(seconds[valid], prepend=seconds[valid][0] if self._previous is None else self._previous)
            seconds[valid] += period * np.round(-steps / period).clip(0).cumsum()
            self._previous = seconds[valid][-1]
        return seconds

    def _get_day_offset(self, date: str) -> int:
        """Return the days since the first date. Of day-first and month-first order, the smaller step is correct."""
        if elapsed := re.fullmatch(r"(\d+) days?", date):
            return int(elapsed[1])
        if date not in self._day_offsets:
            previous, offset = next(reversed(self._day_offsets.items()), (date, 0))
            try:
                steps = [
                    parse_date(date, dayfirst=flag) - parse_date(previous, dayfirst=flag) for flag in (False, True)
                ]
            except (ValueError, OverflowError) as error:
                raise ClockError(f"'{date}' in the timestamps is not a valid date.") from error
            self._day_offsets[date] = offset + min(steps, key=abs).days
        return self._day_offsets[date]


class SequenceCounter:
    """Locates lost rows from a sample or packet counter, which may wrap around and is constant within a packet."""

    def __init__(self, head: pd.Series) -> None:
        steps = np.diff(head.dropna().to_numpy(float))
        self._step = np.median(steps[steps > 0])
        self._packet_rows = np.median(np.diff(np.flatnonzero(steps), prepend=-1))
        self._previous = np.nan

    def insert_lost_rows(self, counts: pd.Series, *columns: np.ndarray) -> list[np.ndarray]:
        """Return `columns` with NaN inserted for each lost row."""
        sequence = np.append(self._previous, counts.to_numpy(float))
        steps, self._previous = np.diff(sequence), sequence[-1]
        steps[steps < 0] += 2 ** np.ceil(np.log2(sequence[:-1][steps < 0] + 1))
        lost = np.nan_to_num(np.round((np.round(steps / self._step) - 1).clip(0) * self._packet_rows))
        if not lost.any():
            return list(columns)
        require_capacity(4 * lost.sum(), MAX_RATE)
        return [np.insert(column, np.repeat(np.arange(len(lost)), lost.astype(int)), np.nan, 0) for column in columns]
