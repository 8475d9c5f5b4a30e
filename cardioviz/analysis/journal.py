"""The checkpoint file of a sweep: a JSON line of settings, then one line for each finished run."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cardioviz.core.errors import InputError, ResourceError
from cardioviz.storage.atomic import write_atomically
from cardioviz.storage.files import translate_read_errors

KIND = "cardioviz sweep 1"
MAX_HEADER_BYTES = 2**24


def read_journal_settings(path: Path) -> dict[str, Any] | None:
    """Return the settings of the sweep that wrote `path`, or None if the file does not exist."""
    if not path.exists():
        return None
    with translate_read_errors(path), path.open("rb") as file:
        header = file.readline(MAX_HEADER_BYTES)
        if not header.startswith(json.dumps({"kind": KIND})[:-1].encode()):
            raise InputError(f"{path} is not the journal of a sweep. Choose another name.")
        return json.loads(header)


def resume_journal(path: Path, settings: dict[str, Any], on_entry: Callable[..., None]) -> Callable[..., None]:
    """Replay each entry of `path` to `on_entry`, and return a function that appends an entry."""
    settings, saved_settings = {"kind": KIND} | settings, read_journal_settings(path)
    if saved_settings is None:
        with write_atomically(path, overwrite=False) as temporary_path:
            temporary_path.write_text(json.dumps(settings) + "\n")
    elif differing := [name for name in settings if settings[name] != saved_settings.get(name)]:
        raise InputError(
            f"{path} belongs to a sweep that differs in {', '.join(differing)}. Give the same settings to resume it, "
            "or delete it, or choose another name."
        )
    with translate_read_errors(path), path.open("rb") as file:
        valid_bytes = len(file.readline())
        for line_number, line in enumerate(file, 2):
            if line.endswith(b"\n"):  # a killed process may have left a partial last line
                try:
                    on_entry(*json.loads(line))
                except (ValueError, TypeError, IndexError) as error:
                    raise InputError(f"Line {line_number} of {path} is damaged. Delete that line to resume.") from error
                valid_bytes += len(line)
        os.truncate(path, valid_bytes)

    def append_entry(*entry: Any) -> None:
        try:
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "w") as file:
                file.write(json.dumps(entry) + "\n")
        except FileNotFoundError:
            pass  # a concurrent run of this sweep has finished and removed the journal
        except OSError as error:
            raise ResourceError(f"Cannot write {path}: {error.strerror}.") from error

    return append_entry
