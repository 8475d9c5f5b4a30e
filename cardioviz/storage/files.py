"""Recognition of saved work, and one error for all unreadable files."""

import contextlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cardioviz.core.errors import CardiovizError, InputError

SAVED_SUFFIXES = (".cardioviz", ".zarr", ".zip")


def read_saved_metadata(path: Path) -> dict[str, Any] | None:
    """Return the root metadata of a saved result, or None for any other path. No array is read."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        root = path if path.is_dir() else zipfile.Path(path)
        return dict(json.loads((root / "zarr.json").read_bytes())["attributes"]["cardioviz"])
    return None


@contextlib.contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert the exceptions for a missing, unsupported or corrupt file to `InputError`."""
    try:
        yield
    except CardiovizError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or str(error).split(". ")[0].rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}.") from error
