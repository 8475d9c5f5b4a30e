"""Saving of any result. `movies.loading` reads it back."""

from itertools import chain
from pathlib import Path
from typing import Any

from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.storage.atomic import require_writable
from cardioviz.storage.encoding import Encoder
from cardioviz.storage.files import SAVED_SUFFIXES

VIEW_PATH = "/_view"


def save(result: Any, path: str | Path, overwrite: bool = False, progress: Reporter = ignore_progress) -> None:
    """Save any result, a lab, or a list or dict of them, losslessly, as Zarr.

    NAME.cardioviz and NAME.zip are one zip file, and NAME.zarr is a directory. A failed save changes no file.

    Parameters
    ----------
    result : object
        A result, a lab, a table, or a list or dict of them.
    path : str or Path
        A .cardioviz, .zip or .zarr name.
    overwrite : bool
        Whether to replace an existing file.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Examples
    --------
    >>> cv.save({"tissue": cv.Tissue.sheet(8)}, "work.cardioviz")
    """
    save_with_view(result, None, path, overwrite, progress)


def save_with_view(
    result: Any, view: Any, path: str | Path, overwrite: bool, progress: Reporter = ignore_progress
) -> None:
    """Save `result`, and beside it a viewer's settings, which `load` ignores."""
    from cardioviz.storage.store import create_store

    require_writable(Path(path), SAVED_SUFFIXES, overwrite)
    encoder = Encoder()
    trees = {"result": encoder.encode(result)} | ({"view": encoder.encode(view, VIEW_PATH)} if view else {})
    total, done = sum(array.size for array in chain(encoder.arrays.values(), *encoder.stacks.values())), 0

    def report_progress(element_count: int) -> None:
        nonlocal done
        done += element_count
        progress(Progress(done / max(total, 1)))

    with create_store(Path(path), overwrite, encoder, **trees) as writer:
        writer.write_arrays(report_progress)
