"""Reading of recordings and AF labels in any supported format."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.ppg.recording import Rate, Recording, require_rate
from cardioviz.storage.files import translate_read_errors

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, ".hea", ".edf", ".bdf", ".mat", ".npy", ".npz")
SECONDARY_TABLES = ("episodes", "beats", "variability")  # of a screening, exported beside its windows
OUTPUT_SUFFIXES = tuple(f".{name}.csv" for name in ("windows", *SECONDARY_TABLES))
Channel = Annotated[str | int | None, Parameter("Channel", "Name or zero-based index of the PPG, if ambiguous.")]


def read(path: str | Path, rate: Rate = None, channel: Channel = None) -> Recording:
    """Read the PPG from CSV, TSV or text (Empatica and Polar too), WFDB, EDF, MAT, npy or npz, with NaN in its gaps.

    Numbered PPG channels are combined, and three axes of acceleration are read too.
    If `rate` or `channel` is ambiguous, the error says so and lists the choices.

    Parameters
    ----------
    path : str or Path
        The recording.
    rate : float, optional
        Sampling rate in Hz, for a file without timestamps.
    channel : str, optional
        Name or zero-based index of the PPG, if ambiguous.

    Returns
    -------
    Recording

    Examples
    --------
    >>> import numpy as np
    >>> np.save("pulse.npy", cv.ppg.simulate(minutes=1).signal)
    >>> cv.ppg.read("pulse.npy", rate=32).duration
    60.0
    """
    from cardioviz.ppg.formats import arrays, biosignal, tables, text

    path = Path(path)
    suffix = path.suffix.lower()
    if rate is not None:
        require_rate(rate)
    with _name_file_in_errors(path):
        header = path.with_suffix(".hea")
        if suffix == ".hea" or (
            header.exists() and (suffix in ("", ".dat") or path in biosignal.list_wfdb_parts(header))
        ):
            return biosignal.read_wfdb(path, rate, channel)
        if suffix in (".edf", ".bdf"):
            return biosignal.read_edf(path, rate, channel)
        if suffix in (".mat", ".npz"):
            table, channel = arrays.read_named_arrays(path, channel)
        else:
            table = arrays.read_npy(path) if suffix == ".npy" else text.read_text(path)
        recording = tables.build_recording(table, rate, channel, path.stem)
    if path.name == "BVP.csv" and (companion := path.with_name("ACC.csv")).exists():
        with _name_file_in_errors(companion):
            return tables.attach_acceleration(recording, text.read_text(companion))
    return recording


def read_episodes(path: str | Path) -> np.ndarray:
    """Return rows of (start, end) in seconds for `Recording.labelled`, from the columns so named or the only two."""
    import pandas as pd

    from cardioviz.ppg.formats.text import read_text

    with _name_file_in_errors(Path(path)):
        table = read_text(Path(path))
        names = [name.lower() for name in table.names]
        columns = [index for word in ("start", "end") for index, name in enumerate(names) if name.startswith(word)]
        columns = columns if len(columns) == 2 else list(range(len(names)))
        if len(columns) != 2:
            raise InputError("The file needs two columns, start and end, in seconds.")
        return pd.concat(table.read_chunks(columns))[columns].to_numpy(float)


def find_recordings(paths: list[Path]) -> dict[str, Path]:
    """Map a unique name to each file in `paths`, searching directories recursively.

    In directories, the parts of another recording and the output tables of an earlier screening are skipped.
    """
    from cardioviz.ppg.formats.biosignal import list_wfdb_parts

    found: list[Path] = []
    for path in paths:
        files = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in SUFFIXES and file.is_file()]
        skipped = {part for file in files if file.suffix == ".hea" for part in list_wfdb_parts(file)}
        skipped |= {file.with_name("ACC.csv") for file in files if file.name == "BVP.csv"}
        for table in (file for file in files if file.name.endswith(OUTPUT_SUFFIXES)):
            skipped |= {table, table.with_name("summary.csv")}
        files = [file for file in files if file not in skipped and not file.name.startswith(".")]
        if path.is_dir() and not files:
            raise InputError(f"{path} contains no recording. The supported suffixes are {', '.join(SUFFIXES)}.")
        found += files if path.is_dir() else [path]
    found = list(dict.fromkeys(found))
    counts = Counter(file.stem.lower() for file in found)
    return {
        file.stem if counts[file.stem.lower()] == 1 else f"{number}-{file.absolute().parent.name}-{file.name}": file
        for number, file in enumerate(found, 1)
    }


@contextlib.contextmanager
def _name_file_in_errors(path: Path) -> Iterator[None]:
    """Convert read failures to an `InputError` that names `path`."""
    try:
        with translate_read_errors(path):
            yield
    except InputError as error:
        raise InputError(str(error) if path.name in str(error) else f"{path.name}: {error}") from error
    except (IndexError, KeyError, ZeroDivisionError) as error:
        raise InputError(f"{path.name} is corrupt, or its format does not match its suffix.") from error
