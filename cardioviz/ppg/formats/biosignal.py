"""WFDB and EDF, whose headers state the rates and channels. Only the selected channels are read, in chunks."""

import contextlib
import warnings
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.resources import require_memory
from cardioviz.ppg.formats.channels import find_acceleration, select_channels
from cardioviz.ppg.recording import Recording, assemble_recording, require_capacity, resolve_rate
from cardioviz.ppg.sensors import resample_to_length

CHUNK_SAMPLES = 2**21
WFDB_SAMPLE_BITS = {"8": 8, "80": 8, "212": 12, "16": 16, "61": 16, "160": 16, "24": 24, "32": 32}
EDF_HEADER_BYTES = 256  # for the file, and again for each signal


def _read_columns(indices: list[int], names: list[str], read_channel: Callable[[int], np.ndarray]) -> np.ndarray:
    """Return the channels at `indices` and then any acceleration as columns, at the rate of the first."""
    first, *others = map(read_channel, indices + [index for index in find_acceleration(names) if index not in indices])
    return (
        np.stack([first, *(resample_to_length(other, len(first)) for other in others)], 1) if others else first[:, None]
    )


def read_wfdb(path: Path, rate: float | None, channel: str | int | None) -> Recording:
    import wfdb

    path = path.absolute().with_suffix(".hea")
    header, layout = wfdb.read_header(path), wfdb.read_channel_header(path)
    signals = layout.signals if layout else ()
    names = [(signal.name or "").strip() for signal in signals]
    indices = select_channels(names, channel)
    rate = resolve_rate(rate, header.fs * (signals[indices[0]].samples_per_frame or 1))
    frame_count = _count_wfdb_frames(path, header)

    def read_frames(index: int, start: int, stop: int | None) -> np.ndarray:
        record = wfdb.read_record(path, layout="expanded", start=start, stop=stop, channels=[index], resolution=32)
        return record.signals.values[0]

    def read_channel(index: int) -> np.ndarray:
        if not frame_count:
            return read_frames(index, 0, None)
        frame_size = signals[index].samples_per_frame or 1
        require_capacity(frame_count * frame_size, header.fs * frame_size)
        samples = np.empty(frame_count * frame_size, np.float32)
        for start in range(0, frame_count, CHUNK_SAMPLES):
            stop = min(start + CHUNK_SAMPLES, frame_count)
            samples[start * frame_size : stop * frame_size] = read_frames(index, start, stop)
        return samples

    began = datetime.combine(header.base_date, header.base_time) if header.base_date and header.base_time else None
    labels = [names[index].split(",")[0] for index in indices]
    return assemble_recording(_read_columns(indices, names, read_channel), rate, path.stem, labels, began)


def _count_wfdb_frames(path: Path, header: Any) -> int:
    """Return the header's number of frames, or with a warning the number that its signal files hold, if fewer."""
    count, signals = header.n_frames or 0, getattr(header, "signals", ())
    for signal in signals:
        if signal.format in WFDB_SAMPLE_BITS and (file := path.parent / signal.file_name).is_file():
            frame_size = sum(other.samples_per_frame or 1 for other in signals if other.file_name == signal.file_name)
            bit_count = 8 * (file.stat().st_size - (signal.byte_offset or 0))
            count = min(count, bit_count // (WFDB_SAMPLE_BITS[signal.format] * frame_size))
    if 0 < count < header.n_frames:
        message = f"{path.name} states {header.n_frames:,} frames, but its signal file has {count:,}, which are read."
        warnings.warn(message, stacklevel=4)
    return count


def list_wfdb_parts(path: Path) -> list[Path]:
    """Return the segment headers or signal files of a record. A corrupt header has none, and fails in `read_wfdb`."""
    import wfdb

    with contextlib.suppress(OSError, ValueError, IndexError):
        header = wfdb.read_header(path.absolute())
        names = [f"{segment.name}.hea" for segment in getattr(header, "segments", ())]
        return [path.parent / name for name in names or (signal.file_name for signal in header.signals)]
    return []


def _repair_edf_padding(path: Path) -> Path | bytes:
    """Return `path`, or if its header is padded with NUL, its contents padded with the spaces that edfio requires."""
    with path.open("rb") as file:
        header = file.read(EDF_HEADER_BYTES)
        header += file.read(EDF_HEADER_BYTES * max(0, int(header[-4:].replace(b"\0", b" "))))
        if b"\0" not in header:
            return path
        require_memory(2 * path.stat().st_size, f"Reading {path.name}", lambda _: "Pad its header with spaces.")
        return header.replace(b"\0", b" ") + file.read()


def read_edf(path: Path, rate: float | None, channel: str | int | None) -> Recording:
    import edfio

    read = edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf
    with warnings.catch_warnings(record=True, action="always") as caught:
        file = read(_repair_edf_padding(path), header_encoding="latin-1")
    if any("data record" in str(warning.message).lower() for warning in caught):
        warnings.warn(f"{path.name} is truncated or was not closed. Its complete data records are read.", stacklevel=4)
    names = [label.strip() for label in file.labels]
    indices = select_channels(names, channel)
    rate = resolve_rate(rate, file.signals[indices[0]].sampling_frequency)
    steps = np.ones(max(file.num_data_records - 1, 0))  # between onsets, in data records
    if file.reserved[3:5] == "+D":  # discontinuous; edfio has no public accessor for the onsets of data records
        annotations = file._timekeeping_signal.digital.reshape(file.num_data_records, -1)
        onsets = np.array([float(annotation.tobytes().split(b"\x14")[0]) for annotation in annotations])
        steps = np.diff(onsets) / file.data_record_duration
    if not file.num_data_records or (steps < 0.99).any():
        raise InputError("The file has no data records, or they overlap in time.")

    def read_channel(index: int) -> np.ndarray:
        signal = file.signals[index]
        record_size = signal.samples_per_data_record
        require_capacity((steps.sum() + 1) * record_size, signal.sampling_frequency)
        offsets = np.append(0, np.round(steps * record_size).clip(record_size).cumsum()).astype(int)
        samples = np.full(offsets[-1] + record_size, np.nan, np.float32)
        chunk_records = max(1, CHUNK_SAMPLES // record_size)
        for start in range(0, len(offsets), chunk_records):
            stop = min(start + chunk_records, len(offsets))
            chunk = signal.get_data_slice(start * file.data_record_duration, stop * file.data_record_duration)
            samples[(offsets[start:stop, None] + np.arange(record_size)).ravel()] = chunk
        return samples

    began = None
    with contextlib.suppress(ValueError):  # an anonymised file has no date
        began = file.startdatetime
    labels = [names[index] for index in indices]
    return assemble_recording(_read_columns(indices, names, read_channel), rate, path.stem, labels, began)
