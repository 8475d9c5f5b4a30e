"""A form for the declared parameters of a function."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from qtpy.QtWidgets import QAbstractSpinBox, QWidget

from cardioviz.extension import get_parameters
from napari_cardioviz.forms import Column, Row, field

MAX_LABEL_LENGTH = 20  # of two labels together, for their controls to share a row in a laptop's dock
MAX_CHOICE_LENGTH = 7  # likewise


class ParameterForm(QWidget):
    """A parameter whose default is None shows a placeholder at its minimum, which stands for None."""

    def __init__(self, function: Callable[..., Any], placeholders: dict[str, str] | None = None) -> None:
        super().__init__()
        self.fields: dict[str, Any] = {}
        self._defaults: dict[str, Any] = {}
        rows: list[list[Any]] = []
        for name, parameter in get_parameters(function).items():
            if name == "beat":  # one control serves all measurements
                continue
            low, is_optional = 0 if parameter.positive else parameter.low - parameter.step, parameter.default is None
            shown = replace(parameter, default=low, low=low, positive=False) if is_optional else parameter
            self.fields[name] = control = field(shown)
            if is_optional:
                control.native.setSpecialValueText((placeholders or {}).get(name, "auto"))
                control.native.setDecimals(4 if parameter.positive else 1)
            if is_optional and placeholders:  # these are typed, and their text needs the width of the buttons
                control.native.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
                control.native.setStyleSheet("QAbstractSpinBox { min-width: 66px; padding: 1px 0px }")
            self._defaults[name] = control.value  # as rounded by the control
            is_narrow = all(len(str(choice)) <= MAX_CHOICE_LENGTH for choice in parameter.choices or ())
            if is_narrow and rows and len(rows[-1]) == 1 and len(rows[-1][0].label + control.label) <= MAX_LABEL_LENGTH:
                rows[-1].append(control)
            else:
                rows += [[control]] if is_narrow else [[control], []]
        self.has_beat = "beat" in get_parameters(function)
        self.setLayout(Column(*(Row(*controls) for controls in rows if controls)))

    def set_values(self, values: dict[str, float | None]) -> None:
        for name, value in values.items():
            self.fields[name].value = self.fields[name].min if value is None else value

    def get_changed_values(self) -> dict[str, Any]:
        """Return the values that differ from the function's defaults."""
        values = {name: control.value for name, control in self.fields.items() if control.enabled}
        return {name: value for name, value in values.items() if value != self._defaults[name]}
