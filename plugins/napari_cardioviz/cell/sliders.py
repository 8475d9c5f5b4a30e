"""A slider for the factor on each current."""

from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QSlider, QWidget

import cardioviz as cv

STEPS_PER_UNIT, MAX_FACTOR, COLUMN_COUNT = 100, 2, 2
MAX_NAME_WIDTH = 62  # a file's own names can be long


class CurrentSliders(QWidget):
    factor_changed = Signal(str, float)

    def __init__(self) -> None:
        super().__init__()
        self.sliders: dict[str, QSlider] = {}
        self._values: dict[str, QLabel] = {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setHorizontalSpacing(4)
        self._grid.setVerticalSpacing(1)

    def show_treatment(self, treatment: cv.Treatment) -> None:
        if tuple(self.sliders) != treatment.control.currents:
            self._create_sliders(treatment.control.currents)
        for name, slider in self.sliders.items():
            factor = treatment.factors.get(name, 1)
            slider.blockSignals(True)
            slider.setValue(round(STEPS_PER_UNIT * min(factor, MAX_FACTOR)))
            slider.blockSignals(False)
            self._values[name].setText(f"{factor:.2f}" if factor == 1 else f"<b>{factor:.2f}</b>")

    def _create_sliders(self, currents: tuple[str, ...]) -> None:
        while item := self._grid.takeAt(0):
            item.widget().hide()
            item.widget().deleteLater()
        self.sliders, self._values, row_count = {}, {}, -(-len(currents) // COLUMN_COUNT)
        for index, name in enumerate(currents):
            tooltip = f"The factor on {name}, from 0 to {MAX_FACTOR}. The arrow keys change it by 0.01."
            label = QLabel(toolTip=tooltip, textFormat=Qt.TextFormat.PlainText)
            label.setText(label.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, MAX_NAME_WIDTH))
            slider = QSlider(Qt.Orientation.Horizontal, maximum=STEPS_PER_UNIT * MAX_FACTOR, toolTip=tooltip)
            slider.valueChanged.connect(partial(self._emit_factor, name))
            self.sliders[name], self._values[name] = slider, QLabel(minimumWidth=34)
            column, row = divmod(index, row_count)
            for offset, widget in enumerate((label, slider, self._values[name])):
                self._grid.addWidget(widget, row, 3 * column + offset)

    def _emit_factor(self, name: str, position: int) -> None:
        self.factor_changed.emit(name, position / STEPS_PER_UNIT)
