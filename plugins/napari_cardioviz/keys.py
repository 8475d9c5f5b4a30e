"""Keyboard shortcuts. Qt ignores those of a hidden panel, and napari binds none of these keys."""

from collections.abc import Callable

from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QWidget

from napari_cardioviz.errors import make_slot

KEYS = {"start": "F1", "run": "F5", "step": "F6", "save": "F7", "picture": "F8", "python": "F9"}


def bind_keys(panel: QWidget, **actions: Callable[[], None]) -> None:
    for name, action in actions.items():
        QShortcut(QKeySequence(KEYS[name]), panel).activated.connect(make_slot(action))
