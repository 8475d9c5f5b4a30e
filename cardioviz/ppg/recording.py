"""A uniformly sampled PPG, with its acceleration and ground truth if known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.core.arrays import as_numbers
from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.core.resources import require_memory
from cardioviz.ppg.sensors import MAX_PPG_CHANNELS, combine_channels, convert_to_g
from cardioviz.ppg.windows import (
    MIN_SECONDS,
    WINDOW_SECONDS,
    compute_window_durations,
    extract_rows,
    preprocess_windows,
)

MIN_RATE, MAX_RATE = 10, 8000
MAX_DAYS, MAX_SAMPLES = 31, 700_000_000
POLARITY_WINDOWS = 100
UPRIGHT_LOG_ODDS = 2.0  # the prior, which decides for a short strip with a nearly symmetric pulse
RATE_TOLERANCE = 0.03
_RATE = Parameter("Rate", "Sampling rate in Hz, for a file without timestamps.", positive=True, type=float)
Rate = Annotated[float | None, _RATE]


@dataclass(frozen=True, eq=False, repr=False)
class Recording(NotebookDisplayMixin):
    """A PPG `signal` in any unit and polarity, with NaN in gaps, sampled at `rate` Hz.

    A `signal` of (n, channels) from one site is combined into one. `acceleration` is (n, 3), in g.
    `af` is the ground truth if known: one value, or one per sample. `clean` is the noise-free signal, if known.
    A recording shares the memory of a float `signal`, and never modifies it.
    """

    signal: np.ndarray
    rate: float
    name: str = ""
    channel: str = ""
    began: datetime | None = None
    af: np.ndarray | bool | None = None
    clean: np.ndarray | None = None
    acceleration: np.ndarray | None = None

    def __post_init__(self) -> None:
        signal = np.ma.filled(self.signal.astype(float), np.nan) if np.ma.isMaskedArray(self.signal) else self.signal
        signal = np.squeeze(as_numbers(signal, "signal"))
        if signal.ndim != 1 and not (signal.ndim == 2 and 0 < signal.shape[1] <= min(MAX_PPG_CHANNELS, len(signal))):
            raise InputError(
                f"signal must be one channel, or (samples, channels) with at most {MAX_PPG_CHANNELS} channels, "
                f"not an array of shape {signal.shape}."
            )
        require_rate(self.rate)
        require_length(len(signal), self.rate)
        signal = combine_channels(signal, self.rate) if signal.ndim == 2 else signal
        object.__setattr__(self, "signal", signal.astype(np.result_type(signal, np.float32), copy=False))
        object.__setattr__(self, "rate", float(self.rate))
        for name in ("af", "clean"):
            if np.ndim(getattr(self, name)):
                object.__setattr__(self, name, as_numbers(getattr(self, name), name))
                if getattr(self, name).shape != signal.shape:
                    raise InputError(f"{name} must have a value for each of the {len(signal)} samples.")
        if self.acceleration is not None:
            acceleration = as_numbers(self.acceleration, "acceleration")
            if acceleration.shape != (len(signal), 3):
                raise InputError(
                    f"acceleration must have shape ({len(signal)}, 3), not {acceleration.shape}. "
                    "Give x, y and z as columns, resampled to the signal's rate."
                )
            object.__setattr__(self, "acceleration", acceleration.astype(np.float32, copy=False))

    def __repr__(self) -> str:
        return f"Recording({self.summary})"

    @property
    def summary(self) -> str:
        length = f"{self.duration / 3600:.1f} h" if self.duration > 7200 else f"{self.duration / 60:.1f} min"
        sensors = "" if self.acceleration is None else "with acceleration"
        return ", ".join(filter(None, [self.name, self.channel, f"{length} at {self.rate:.5g} Hz", sensors]))

    @property
    def duration(self) -> float:
        return len(self.signal) / self.rate

    @cached_property
    def window_durations(self) -> np.ndarray:
        """The seconds of each window: 25, but from 10 to 35 for the last."""
        return compute_window_durations(len(self.signal), self.rate)

    @property
    def window_starts(self) -> np.ndarray:
        return np.arange(self.window_count) * float(WINDOW_SECONDS)

    @property
    def window_count(self) -> int:
        return len(self.window_durations)

    @cached_property
    def inverted(self) -> bool:
        """Whether pulses point down, as they do in raw light intensity."""
        from cardioviz.ppg.screener import load_rhythm_classifier

        if self.duration < MIN_SECONDS / 2:
            return False
        seconds = min(int(self.duration), WINDOW_SECONDS)
        count = min(POLARITY_WINDOWS, round(self.duration / seconds))
        rows = extract_rows(self.signal, self.rate, np.linspace(0, self.duration - seconds, count), seconds)
        windows = preprocess_windows(rows, seconds=seconds)
        return bool(
            load_rhythm_classifier().score_polarity(windows[np.isfinite(windows[:, 0])]).sum() < -UPRIGHT_LOG_ODDS
        )

    def iter_windows(self, indices: np.ndarray, clean: bool = False) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
        """Group the ascending `indices` by duration, and yield each group, its seconds and its upright raw rows."""
        signal, durations = (
            self.clean if clean and self.clean is not None else self.signal,
            self.window_durations[indices],
        )
        for seconds in dict.fromkeys(durations.tolist()):
            group = indices[durations == seconds]
            rows = extract_rows(signal, self.rate, group * WINDOW_SECONDS, seconds)
            yield group, seconds, -rows if self.inverted else rows

    def labelled(self, episodes: ArrayLike) -> Recording:
        """Return a copy labelled as AF within `episodes`, rows of (start, end) in seconds, and as not AF elsewhere."""
        spans, af = as_numbers(episodes, "episodes"), np.zeros(len(self.signal), bool)
        if spans.size and (spans.ndim != 2 or spans.shape[1] != 2):
            raise InputError(f"episodes must be rows of start and end, not an array of shape {spans.shape}.")
        for start, end in spans.reshape(-1, 2):
            if not (0 <= start < min(end, self.duration) and np.isfinite(end)):
                raise InputError(f"The episode {start:g} to {end:g} s does not lie within 0 to {self.duration:g} s.")
            af[round(start * self.rate) : round(end * self.rate)] = True
        return replace(self, af=af)

    def get_window_labels(self) -> np.ndarray | None:
        """Return whether each window is mostly AF, or None without ground truth."""
        if not isinstance(self.af, np.ndarray):
            return None if self.af is None else np.full(self.window_count, bool(self.af))
        fractions = (np.arange(WINDOW_SECONDS) + 0.5) / WINDOW_SECONDS
        times = self.window_starts[:, None] + self.window_durations[:, None] * fractions
        return self.af[(times * self.rate).astype(int)].mean(1) > 0.5


def assemble_recording(
    samples: np.ndarray, rate: float, name: str, channels: list[str], began: datetime | None
) -> Recording:
    """Return a recording of a file's `samples`: a column for each of `channels`, and then any axes of acceleration."""
    require_rate(rate)
    signal, acceleration = np.split(samples, [len(channels)], axis=1)
    in_g = convert_to_g(acceleration, rate) if acceleration.size else None
    return Recording(signal, rate, name, " + ".join(channels), began, acceleration=in_g)


def require_rate(rate: float) -> None:
    if rate is None:
        raise InputError("The rate is unknown. Set rate, in Hz.")
    _RATE.validate("rate", rate)
    if rate < MIN_RATE:
        raise InputError(
            f"A rate of {rate:.3g} Hz suggests a heart-rate series. Screening needs the pulse waveform "
            f"(PPG, BVP or pleth), at {MIN_RATE} Hz or more."
        )
    if rate > MAX_RATE:
        raise InputError(f"A rate of {rate:.6g} Hz exceeds the limit of {MAX_RATE} Hz. Check the timestamps' unit.")


def resolve_rate(rate: float | None, file_rate: float) -> float:
    """Return `file_rate`, or raise if the user's `rate` contradicts it."""
    require_rate(file_rate)
    if rate and abs(rate / file_rate - 1) > RATE_TOLERANCE:
        raise InputError(f"rate={rate:g} contradicts the file's {file_rate:.5g} Hz. Omit rate, or correct the file.")
    return file_rate


def require_length(sample_count: float, rate: float) -> None:
    if sample_count > min(MAX_SAMPLES, MAX_DAYS * 86400 * rate):
        raise InputError(
            f"The recording spans {sample_count / rate / 86400:,.1f} days in {sample_count:,.0f} samples. "
            f"The limits are {MAX_DAYS} days and {MAX_SAMPLES:,} samples. Split it, or correct its timestamps."
        )


def require_capacity(sample_count: float, rate: float, channel_count: int = 1) -> None:
    """Check the length limits and the available memory before allocating `sample_count` samples."""
    require_length(sample_count, rate)
    require_memory(4 * sample_count * channel_count, "The recording", "Split it into parts of {:.0%} or less.".format)
