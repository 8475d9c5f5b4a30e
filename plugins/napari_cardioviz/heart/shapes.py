"""The controls that select the ventricles in which waves are generated."""

import warnings
from collections.abc import Callable
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox
from napari.layers import Labels
from qtpy.QtWidgets import QCheckBox, QLineEdit, QWidget

import cardioviz as cv
from cardioviz.extension import FILE_SUFFIXES, Parameter, get_parameters
from napari_cardioviz.dialogs import Formats, show_open_dialog
from napari_cardioviz.forms import Button, Column, Heading, Row, field
from napari_cardioviz.script import format_call, format_literal

NEW, TEMPLATE, OWN = "New shapes", "Template", "Your own"
LABEL = Parameter("Label", "The wall's label in a segmentation; 0 if it has only one.", low=0, type=int, default=0)


class ShapeControls(QWidget):
    """`study` has a `source` and a `seed`. `generate` follows a load, and `get_up` gives the camera's up."""

    def __init__(self, viewer: Any, study: Any, generate: Callable[[], None], get_up: Callable[[], Any]) -> None:
        super().__init__()
        self._viewer, self._study, self._generate, self._get_up = viewer, study, generate, get_up
        self._long_axis: Any = None
        self.kind = ComboBox(choices=[NEW, TEMPLATE, OWN], label="", value=NEW if study.source is None else OWN)
        parameters = get_parameters(cv.ventricles)
        self.template = {name: field(parameters[name]) for name in parameters if name != "seed"}
        self.base, self.label = field(get_parameters(cv.from_mesh)["base"]), field(LABEL)
        self.swap = QCheckBox("Swap L/R", toolTip="Exchange the left and right ventricle.")
        self.open = Button("Mesh…", "Open a mesh, several parts of one, or a NIfTI segmentation.", self._prompt_open)
        self.layer = Button("Labels", "Use the selected Labels layer.", self._load_layer)
        self.upright = Button("Base is up", "Use the view's up direction as the long axis.", self._set_axis)
        self.unit = field(get_parameters(cv.from_mesh)["unit"])
        self.arrays = {
            name: QLineEdit(placeholderText=f"{name} array", toolTip=f"The name of the mesh's array of {name}.")
            for name in ("scar", "fibrosis")
        }
        self._pages = {TEMPLATE: QWidget(), OWN: QWidget()}
        self._pages[TEMPLATE].setLayout(
            Column(*(Row(*pair) for pair in batched(self.template.values(), 2, strict=False)))
        )
        source_rows = (
            Row(self.open, self.layer, self.label),
            Row(self.base, self.swap, self.upright),
            Row(self.unit, *self.arrays.values()),
        )
        self._pages[OWN].setLayout(Column(*source_rows))
        self._header = Row(Heading("Shape"), self.kind)
        self.setLayout(Column(self._header, *self._pages.values()))
        self.kind.changed.connect(self._show_page)
        self._show_page(self.kind.value)

    def add_apply_button(self) -> None:
        self.apply = Button("Apply", "Start a new study on this shape.", self._generate)
        self._header.addWidget(self.apply)

    def plan_tissue(self) -> tuple[Callable[[], cv.Tissue | None], str | None, Any]:
        """Return the `make_tissue`, `code` and `mesh` of `HeartSession.generate_gallery`."""
        if self.kind.value == NEW:
            return lambda: None, "None", None
        if self.kind.value == TEMPLATE:
            sizes, seed = {name: control.value for name, control in self.template.items()}, self._study.seed
            return lambda: cv.ventricles(**sizes, seed=seed), format_call("cv.ventricles", **sizes, seed=seed), None
        if (source := self._study.source) is None:
            raise cv.InputError("No shape has been loaded. Open a mesh, or use a Labels layer.")
        options = {"label": self.label.value or None, "long_axis": self._long_axis, "base": self.base.value}
        options["swap"] = self.swap.isChecked()
        options |= {"unit": None if self.unit.value == "auto" else self.unit.value}
        options |= {name: control.text().strip() or None for name, control in self.arrays.items()}
        options = {name: value for name, value in options.items() if value is not None}

        def load_tissue() -> cv.Tissue:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # the verdict reports the cause
                return cv.from_mesh(source, **options)

        has_paths = isinstance(source, list) and all(isinstance(part, Path) for part in source)
        code = format_call("cv.from_mesh", format_literal(source), **options) if has_paths else None
        return load_tissue, code, (source, options.get("label"))

    def load_source(self, source: Any) -> None:
        self._study.source, self._long_axis, self.kind.value = source, None, OWN
        self._generate()

    def _prompt_open(self) -> None:
        formats: Formats = {"Meshes and segmentations": FILE_SUFFIXES["mesh"]}
        show_open_dialog(self, "Open a heart", formats, self.load_source, multiple=True)

    def _load_layer(self) -> None:
        layers = [layer for layer in self._viewer.layers.selection if isinstance(layer, Labels)]
        if len(layers) != 1:
            raise cv.InputError("Select one Labels layer in the layer list first.")
        self.load_source(layers[0])

    def _set_axis(self) -> None:
        self._long_axis = np.array(self._get_up())
        self._generate()

    def _show_page(self, kind: str) -> None:
        for name, page in self._pages.items():
            page.setVisible(name == kind)
