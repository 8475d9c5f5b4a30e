"""The controls of a treatment: the model list, the sliders and a drug."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QSizePolicy, QWidget

import cardioviz as cv
from cardioviz.extension import FILE_SUFFIXES, get_parameters
from napari_cardioviz.cell.sliders import CurrentSliders
from napari_cardioviz.dialogs import show_open_dialog
from napari_cardioviz.docks import get_viewer_state
from napari_cardioviz.errors import make_slot
from napari_cardioviz.forms import Button, Column, Heading, Row, field, set_value_silently

type TreatmentLoader = Callable[[], cv.Treatment]


class TreatmentControls(QWidget):
    """Calls `change` with a new treatment of the same cell, and `load` with the slow job that gives another cell's."""

    treatment: cv.Treatment
    _control: cv.IonicModel | None = None

    def __init__(
        self, viewer: Any, change: Callable[[cv.Treatment], None], load: Callable[[TreatmentLoader], None]
    ) -> None:
        super().__init__()
        self._change, self._load, self._built_in_names = change, load, cv.list_cell_models()
        self._opened_cells: dict[str, cv.IonicModel] = get_viewer_state(viewer).setdefault("cell models", {})
        self.model = QComboBox(toolTip="A built-in cell model, or a file that you opened.", maxVisibleItems=30)
        self.model.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.model.activated.connect(make_slot(self._select_model))
        self.open = Button("Open…", "A CellML or Myokit file. You can also drop it here.", self._prompt_open)
        self.currents = CurrentSliders()
        self.currents.factor_changed.connect(lambda name, factor: change(self.treatment.replace_factor(name, factor)))
        self.blocked = QComboBox(toolTip="The current whose IC50 is shown. A drug may block several.")
        self.blocked.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.blocked.activated.connect(make_slot(self._show_potency))
        potency = get_parameters(cv.Treatment.replace_potency)
        self.ic50, self.hill = field(potency["ic50"], self._set_potency), field(potency["hill"], self._set_potency)
        self.ic50.native.setSpecialValueText("none")
        self.concentration = field(get_parameters(cv.Treatment)["concentration"], self._set_concentration)
        for control in (self.ic50, self.concentration):
            control.native.setDecimals(3)
            control.native.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)  # typed, and up to six digits
        self.reset = Button("Reset", "Set every factor to 1, and remove the drug.", self._reset_treatment)
        model_row = Row(Heading("Cell"), self.model, self.open)
        model_row.setStretchFactor(self.model, 3)
        drug_row = Row(Heading("Drug"), self.concentration, self.reset)
        block_row = Row(self.blocked, self.ic50, self.hill)
        self.setLayout(Column(model_row, self.currents, drug_row, block_row))

    def load_file(self, path: Path) -> None:
        self._load(lambda: cv.Treatment(cv.load_cell_model(path)))

    def show_treatment(self, treatment: cv.Treatment) -> None:
        control, is_new = treatment.control, treatment.control is not self._control
        self.treatment, self._control = treatment, control
        if is_new:
            self._label = control.name if treatment.is_built_in else f"{control.name} (file)"
            if not treatment.is_built_in:
                self._opened_cells[self._label] = control
            self.blocked.clear()
            self.blocked.addItems(control.currents)
            self.blocked.setCurrentText(next(iter(treatment.potencies), "IKr"))
        if self.model.count() != len(names := [*self._opened_cells, *self._built_in_names]):
            self.model.clear()
            self.model.addItems(names)
        self.model.setCurrentText(self._label)
        self.currents.show_treatment(treatment)
        set_value_silently(self.concentration, treatment.concentration)
        self._show_potency()

    def _show_potency(self) -> None:
        ic50, hill = self.treatment.potencies.get(self.blocked.currentText(), (0.0, self.hill.value))
        set_value_silently(self.ic50, ic50)
        set_value_silently(self.hill, hill)

    def _select_model(self) -> None:
        name = self.model.currentText()
        self._load(lambda: cv.Treatment(self._opened_cells.get(name) or cv.load_cell_model(name)))

    def _prompt_open(self) -> None:
        show_open_dialog(self, "A cell model", {"CellML or Myokit": [*FILE_SUFFIXES["cell"], ".xml"]}, self.load_file)

    def _set_potency(self, value: float) -> None:
        self._change(self.treatment.replace_potency(self.blocked.currentText(), self.ic50.value, self.hill.value))

    def _set_concentration(self, concentration: float) -> None:
        self._change(replace(self.treatment, concentration=concentration))

    def _reset_treatment(self) -> None:
        self._change(cv.Treatment(self.treatment.control))
