"""Reports the library's errors as napari notifications."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from napari.utils.notifications import show_error

import cardioviz as cv


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Show a `CardiovizError` as a notification. Any other exception is a bug, and keeps its traceback."""
    try:
        yield
    except cv.CardiovizError as error:
        show_error(str(error))


def make_slot(action: Callable[..., Any], *arguments: Any) -> Callable[..., None]:
    """Return a slot that ignores its signal's arguments, calls `action(*arguments)` and reports errors."""
    return lambda *_: reported()(action)(*arguments)
