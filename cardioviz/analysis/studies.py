"""The measurement of every recording in a directory, as one table."""

import importlib.metadata
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from cardioviz.analysis.recording_summary import RecordingSummary, summarize_recording
from cardioviz.analysis.waves import read
from cardioviz.core.errors import CardiovizError, InputError
from cardioviz.core.parameters import get_parameters, validate_values
from cardioviz.core.progress import Progress, Reporter, ignore_progress, scale_progress
from cardioviz.core.trust import Trust
from cardioviz.geometry.masks import Foreground, read_mask
from cardioviz.movies.camera import CAMERA_SUFFIXES, CameraMovie, read_camera_channels, read_camera_movie
from cardioviz.movies.camera.discovery import RecordingFiles, find_recordings

if TYPE_CHECKING:
    import pandas as pd

UNIT_PATTERN = re.compile(r"_((cm|mm|px|cycles)_per_\w+|ms|frames|hz)$")
COUNT_COLUMNS = ("beat", "frame_count", "pixel_count", "repaired_frame_count")


@dataclass(frozen=True, eq=False, repr=False)
class StudyEntry:
    """One channel of a recording, with its `summary` or else the `error` that prevented it."""

    recording: str
    channel: str = ""
    mask: str = ""
    summary: RecordingSummary | None = None
    error: str = ""
    warning: str = ""
    trust: Trust | None = None

    @property
    def label(self) -> str:
        return f"{self.recording} [{self.channel}]" if self.channel else self.recording


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A `table` with a row for each recording, channel and beat, and the `settings` of `measure_study` that repeat it.

    `entries` holds each channel's maps or error, and `skipped_files` the images and arrays that are no recordings.
    """

    table: "pd.DataFrame"
    settings: dict[str, Any]
    version: str
    entries: list[StudyEntry]
    skipped_files: list[str]

    @property
    def failures(self) -> list[StudyEntry]:
        return [entry for entry in self.entries if entry.error]

    def __repr__(self) -> str:
        return f"Study({len(self.entries)} recordings, {len(self.failures)} failed, {self.table['beat'].count()} beats)"


def measure_study(
    directory: str | Path,
    *,
    mask_foreground: Foreground | None = None,
    progress: Reporter = ignore_progress,
    **options: Any,
) -> Study:
    """Measure each beat of every optical mapping recording under a directory, one recording at a time.

    A recording that is unreadable or has no beat gets one row, with the cause in the column `error`.

    Parameters
    ----------
    directory : str or Path
        Searched recursively for camera files and directories of frames. The mask of NAME.tif is an image NAME_mask
        beside it, or else one named mask.
    mask_foreground : {'bright', 'dark', 'nonzero'}, optional
        The pixels of each mask that are tissue. Required if an image is ambiguous.
    progress : callable, optional
        Receives a `Progress` before each channel.
    **options
        The keywords of `read_camera_movie` and `analysis.read`, such as `interval_ms` and `pixel_mm`. They apply to
        every recording. Without `channel`, all channels are measured.

    Returns
    -------
    Study
        Each column of its `table` names its unit: ms and cm/s where the scales are known.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (10, 90, 170)]
    >>> cv.export(cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=250, stimuli=stimuli), "paced.tif")
    >>> cv.measure_study(".", pixel_mm=0.5).table["beat"].tolist()
    [0, 1, 2]
    """
    directory = Path(directory).resolve()
    settings = _complete_settings(options, mask_foreground)
    recordings, skipped_paths = find_recordings(directory)
    if not recordings:
        raise InputError(
            f"{directory} contains no recording. It needs {', '.join(CAMERA_SUFFIXES)} files, or numbered frames."
        )
    entries = [
        entry
        for index, files in enumerate(recordings)
        for entry in _measure_files(files, directory, settings, scale_progress(progress, index, len(recordings)))
    ]
    progress(Progress(1))
    settings, version = {"directory": str(directory)} | settings, importlib.metadata.version("cardioviz")
    table = _join_tables(entries).assign(version=version, settings=json.dumps(settings, default=lambda x: x.item()))
    return Study(table, settings, version, entries, [_format_path(path, directory) for path in skipped_paths])


def _complete_settings(options: dict[str, Any], mask_foreground: Foreground | None) -> dict[str, Any]:
    """Validate `options` before any file is read, and add the defaults, which another version may change."""
    parameters = get_parameters(read) | get_parameters(read_camera_movie)
    if unknown := sorted(options.keys() - parameters):
        raise InputError(f"{', '.join(unknown)} is not an option of a study. The options are {', '.join(parameters)}.")
    if mask_foreground not in (None, *get_args(Foreground)):
        raise InputError(f"mask_foreground must be one of {get_args(Foreground)}, not {mask_foreground!r}.")
    for function in (read, read_camera_movie):
        validate_values(function, options | {"channel": None})  # which depends on the file
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    return defaults | options | {"mask_foreground": mask_foreground}


def _measure_files(
    files: RecordingFiles, directory: Path, settings: dict[str, Any], progress: Reporter
) -> Iterator[StudyEntry]:
    progress(Progress(0))
    reader_options = {name: settings[name] for name in get_parameters(read_camera_movie)}
    # The reader applies the scales, because an interleaved channel has its own interval.
    preprocessing_options = {name: settings[name] for name in get_parameters(read).keys() - reader_options}
    mask_names = ", ".join(_format_path(path, directory) for path in files.mask_paths)
    entry = StudyEntry(_format_path(files.path, directory), mask=mask_names)

    def read_files() -> tuple[dict[str, CameraMovie], Any]:
        if len(files.mask_paths) > 1:
            raise InputError(f"There are several masks: {mask_names}. Keep one.")
        mask = read_mask(files.mask_paths[0], settings["mask_foreground"], strict=True) if mask_names else None
        if settings["channel"] is not None:
            return {str(settings["channel"]): read_camera_movie(files.path, **reader_options)}, mask
        del reader_options["channel"]
        movies = read_camera_channels(files.path, **reader_options)
        return movies if len(movies) > 1 else dict.fromkeys([""], *movies.values()), mask

    def measure_channel(movie: CameraMovie) -> RecordingSummary:
        if movie.tissue.dimensions != 2:
            raise InputError(f"The frames are a volume, {movie.frames.shape}. Set axes, as in 'tcyx', or save a layer.")
        return summarize_recording(read(movie, mask, **preprocessing_options))

    contents, entry = _call_and_record(entry, read_files)
    if entry.error:
        yield entry
        return
    movies, mask = contents
    for index, (channel, movie) in enumerate(movies.items()):
        progress(Progress(index / len(movies)))
        summary, result = _call_and_record(entry, measure_channel, movie)
        yield replace(result, channel=_escape_surrogates(channel), summary=summary, trust=movie.trust)


def _call_and_record(entry: StudyEntry, function: Any, *arguments: Any) -> tuple[Any, StudyEntry]:
    """Return the result of `function` or None, and `entry` with its error and warnings."""
    result, message = None, ""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        try:
            result = function(*arguments)
        except Exception as error:  # no fault in one recording may lose the others
            message = str(error) if isinstance(error, CardiovizError) else f"{type(error).__name__}: {error}"
    notes = [entry.warning, *(str(warning.message) for warning in caught if warning.category is UserWarning)]
    warning = " ".join(dict.fromkeys(filter(None, notes)))
    return result, replace(entry, error=_escape_surrogates(message), warning=_escape_surrogates(warning))


def _join_tables(entries: list[StudyEntry]) -> "pd.DataFrame":
    """Concatenate the rows. A quantity has a column for each unit in which it occurs, and those are adjacent."""
    import pandas as pd

    tables = []
    for entry in entries:
        columns = {name: getattr(entry, name) for name in ("recording", "channel", "mask", "warning", "error")}
        if entry.trust:
            columns |= {"trust": "accepted" if entry.trust.accepted else "rejected", "trust_reason": entry.trust.reason}
        tables.append(
            (entry.summary.table if entry.summary else pd.DataFrame({"beat": [float("nan")]})).assign(**columns)
        )
    table = pd.concat(tables, ignore_index=True)
    widest = max(tables, key=lambda part: len(part.columns))
    quantities = [UNIT_PATTERN.sub("", name) for name in ("recording", "channel", *widest.columns, *table.columns)]
    table = table[sorted(table.columns, key=lambda name: quantities.index(UNIT_PATTERN.sub("", name)))]
    return table.astype({name: "Int64" for name in COUNT_COLUMNS if name in table})


def _format_path(path: Path, directory: Path) -> str:
    return _escape_surrogates(directory.name if path == directory else path.relative_to(directory).as_posix())


def _escape_surrogates(text: str) -> str:
    """Make a file name that is not valid Unicode writable as UTF-8."""
    return text.encode(errors="backslashreplace").decode()
