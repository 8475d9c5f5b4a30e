"""The controls of a study's tissue and protocol."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QLineEdit, QWidget

import cardioviz as cv
from cardioviz.extension import FILE_SUFFIXES, EpProtocol, get_default_apd, get_parameters
from napari_cardioviz.dialogs import show_open_dialog
from napari_cardioviz.errors import make_slot
from napari_cardioviz.forms import Button, Column, Heading, Row, field, set_value_silently

# The rhythms for which each control has an effect.
USES = {
    "cycle_length": ("sinus", "left-block", "right-block", "pacing", "induction"),
    "beat_count": ("sinus", "left-block", "right-block", "pacing", "induction"),
    "extrastimuli": ("induction",),
    "seed": ("fibrillation",),
}


class StudyControls(QWidget):
    """`change_heart` and `change_protocol` take the keywords of the `EpStudy` methods of those names."""

    def __init__(self, change_heart: Callable[..., None], change_protocol: Callable[..., None]) -> None:
        super().__init__()
        self._change_heart, self._change_protocol = change_heart, change_protocol
        self.cell = ComboBox(choices=cv.list_cell_models(), label="Cell", tooltip="The cell model.")
        self.cell.changed.connect(lambda name: make_slot(self._load_cell, name)())
        self.cell_file = Button("File…", "Load a CellML or Myokit file.", self._prompt_cell)
        parameters = dict(get_parameters(cv.EpStudy))
        parameters["apd"] = replace(parameters["apd"], default=300.0)
        self.heart = {
            name: field(parameters[name], lambda _: self._submit_heart()) for name in ("velocity", "across", "apd")
        }
        self.protocol = {
            name: field(parameter, lambda value, name=name: change_protocol(**{name: value}))  # type: ignore[misc]
            for name, parameter in get_parameters(EpProtocol).items()
        }
        self.couplings = QLineEdit(placeholderText="S2, S3, S4 in ms", toolTip="Coupling intervals after the train.")
        self.couplings.editingFinished.connect(make_slot(self._set_couplings))
        own = self.protocol
        self.setLayout(
            Column(
                Row(self.cell, self.cell_file),
                Row(self.heart["velocity"], self.heart["across"]),
                Row(self.heart["apd"], own["duration"]),
                Row(Heading("Protocol"), own["rhythm"]),
                Row(own["cycle_length"], own["beat_count"]),
                Row(own["extrastimuli"], own["seed"]),
                self.couplings,
            )
        )

    def show_study(self, study: cv.EpStudy) -> None:
        with self.cell.changed.blocked():
            self.cell.choices = list(dict.fromkeys([*cv.list_cell_models(), study.cell.name]))
            self.cell.value = study.cell.name
        for name, control in self.heart.items():
            set_value_silently(
                control, getattr(study, name) or (study.velocity, get_default_apd(study.source))[name == "apd"]
            )
        for name, control in self.protocol.items():
            set_value_silently(control, getattr(study.protocol, name))
            control.enabled = study.protocol.rhythm in USES.get(name, [study.protocol.rhythm])
        self.couplings.setVisible(study.protocol.rhythm == "pacing")
        self.couplings.setText(", ".join(f"{own:g}" for own in study.protocol.couplings))

    def _load_cell(self, source: str | Path) -> None:
        self._submit_heart(cell=cv.load_cell_model(source))

    def _submit_heart(self, **changes: Any) -> None:
        """Send every value, because this change cancels one that is still being prepared."""
        self._change_heart(**{name: control.value for name, control in self.heart.items()}, **changes)

    def _prompt_cell(self) -> None:
        show_open_dialog(self, "Open a cell model", {"Cell models": FILE_SUFFIXES["cell"]}, self._load_cell)

    def _set_couplings(self) -> None:
        try:
            couplings = [float(text) for text in self.couplings.text().replace(",", " ").replace(";", " ").split()]
        except ValueError as error:
            raise cv.InputError(f"The couplings must be times in ms, such as 320, 260: {error}.") from error
        self._change_protocol(couplings=couplings)
