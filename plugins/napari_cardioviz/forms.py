"""Controls built from the library's parameter declarations, and the widgets and layouts that all panels use."""

import html
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, FileEdit, FloatSpinBox, SpinBox
from qtpy import QtWidgets

import cardioviz as cv
from cardioviz.extension import Parameter, colours
from napari_cardioviz.errors import make_slot

SPIN_BOX_MAX = 2**31 - 1


def field(parameter: Parameter, changed: Callable[[Any], None] | None = None) -> Any:
    """Return a magicgui control with the label, default, limits and help of `parameter`."""
    options = {"label": parameter.label, "tooltip": parameter.help, "value": parameter.default}
    control: Any
    if parameter.choices:
        control = ComboBox(choices=parameter.choices, **options)
    elif parameter.type is Path:
        control = FileEdit(nullable=True, **options)
    else:
        low = parameter.step / 100 if parameter.positive else max(parameter.low, -SPIN_BOX_MAX)
        box_type = SpinBox if parameter.type is int else FloatSpinBox
        control = box_type(min=low, max=min(parameter.high, SPIN_BOX_MAX), step=parameter.step, **options)
        if box_type is FloatSpinBox:
            control.native.setDecimals(math.ceil(-math.log10(parameter.step)) + 1)
            control.value = parameter.default
        control.native.setKeyboardTracking(False)  # typing 256 would otherwise emit 25 first
    if changed:
        control.changed.connect(lambda value: make_slot(changed, value)())
    return control


def make_field_selector(changed: Callable[[str], None]) -> ComboBox:
    """Return a combo box of the cell model's state variables."""
    control = ComboBox(choices=colours.FIELD_NAMES, label="Show", tooltip=f"{colours.FIELD_HELP}.")
    control.changed.connect(changed)
    return control


def set_value_silently(control: Any, value: Any) -> None:
    """Set the `value` of a magicgui control without emitting its signal."""
    if control.value != value:  # an assignment would erase text that the user is typing
        with control.changed.blocked():
            control.value = value


class Button(QtWidgets.QPushButton):
    """Calls `action(*arguments)` when clicked, and reports the library's errors."""

    def __init__(self, text: str, tooltip: str, action: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        super().__init__(text, toolTip=tooltip, **options)
        self.clicked.connect(make_slot(action, *arguments))


class MenuButton(QtWidgets.QPushButton):
    def __init__(self, text: str, tooltip: str, actions: dict[str, Callable[[], None]]) -> None:
        super().__init__(text, toolTip=tooltip)
        self.setMenu(QtWidgets.QMenu(self))
        for name, action in actions.items():
            self.menu().addAction(name).triggered.connect(make_slot(action))


class Heading(QtWidgets.QLabel):
    def __init__(self, text: str) -> None:
        super().__init__(f"<b>{text}</b>", minimumWidth=44)


class Row(QtWidgets.QHBoxLayout):
    """Qt widgets, and magicgui controls with their labels, side by side."""

    def __init__(self, *controls: Any) -> None:
        super().__init__()
        self.setSpacing(4)
        policy = QtWidgets.QSizePolicy.Policy
        for control in controls:
            if not isinstance(control, QtWidgets.QWidget):
                self.addWidget(QtWidgets.QLabel(control.label, toolTip=control.tooltip))
                control = control.native
                control.setSizePolicy(policy.Ignored, policy.Fixed)  # its size hint fits its maximum value
            self.addWidget(control, 0 if isinstance(control, QtWidgets.QLabel) else 1)


class Column(QtWidgets.QVBoxLayout):
    def __init__(self, *parts: QtWidgets.QWidget | QtWidgets.QLayout, margin: int = 0) -> None:
        super().__init__()
        self.setContentsMargins(*[margin] * 4)
        self.setSpacing(4)
        for part in parts:
            (self.addWidget if isinstance(part, QtWidgets.QWidget) else self.addLayout)(part)


class ProgressRow(QtWidgets.QWidget):
    """Buttons that a progress bar and a Cancel button replace while a job runs."""

    def __init__(self, buttons: list[QtWidgets.QPushButton], cancel: Callable[[], None]) -> None:
        super().__init__()
        self._buttons, self.bar = buttons, QtWidgets.QProgressBar(maximum=100)
        self.cancel = Button("Cancel", "Stop this work, and keep things as they were.", cancel)
        self.setLayout(Column(Row(*buttons, self.bar, self.cancel)))
        self.set_progress(None)

    def set_progress(self, fraction: float | None) -> None:
        """Show the `fraction` of a job that is done, or the buttons if it is None."""
        for control in (*self._buttons, self.bar, self.cancel):
            control.setVisible((fraction is None) == (control in self._buttons))
        self.bar.setValue(round(100 * (fraction or 0)))


def format_verdict(status: str, reason: str) -> str:
    heading = f'<b style="color: {colours.STATUS_COLOURS[status]}">{colours.STATUS_LABELS[status]}.</b>'
    return f"{heading} {html.escape(reason, quote=False)}"


def get_status(trust: cv.Trust) -> str:
    return "matching" if trust.accepted else "wrong"


def format_trust(trust: cv.Trust, details: str = "") -> str:
    return format_verdict(get_status(trust), f"{trust.reason} {details}".strip())
