"""Connects a cell lab to the viewer: its pane, and that of the control beside it."""

from typing import Any

import numpy as np

import cardioviz as cv
from napari_cardioviz.lab.panes import Panes
from napari_cardioviz.lab.sheet_session import SheetSession
from napari_cardioviz.layers import get_field_colours

CALCIUM_HEADROOM = 1.6  # over the peak at 1 Hz, which faster rates exceed


class CellPanes(Panes):
    lab: cv.CellLab

    def __init__(self, viewer: Any, lab: cv.CellLab, field: str) -> None:
        self._shows_control, self.fit = lab.shows_control, None if lab.shows_control else lab.fit
        field = field if field in lab.now.sides[0].fields else "voltage"
        names = ["Control", "Treated"] if lab.shows_control else ["Recording", "Simulation"] if self.fit else ["Sheet"]
        super().__init__(viewer, lab, field, names)

    @property
    def is_stale(self) -> bool:
        is_other_fit = not self._shows_control and self.fit is not self.lab.fit
        return super().is_stale or self._shows_control != self.lab.shows_control or is_other_fit

    def _get_pane(self, index: int, age: int) -> np.ndarray:
        """Until the control has been computed, its pane shows the state that it starts from."""
        frame = self._get_frame(age)
        values = frame.get_field(self.field, self._shows_control and index == 0)
        if self.fit and index == 0:
            values = self.fit.get_recorded_frame(frame.time) if self.field == "voltage" else None
        elif values is None and age == 0:
            values = frame.get_field(self.field)
        if values is None:
            return np.full(self.layout.shape, -1e3, np.float32)
        return values

    def _get_styles(self) -> list[tuple[Any, tuple[float, float]]]:
        calcium_range = self.field == "calcium" and (
            0,
            CALCIUM_HEADROOM * self.lab.now.treatment.control.profile.features[2],
        )
        return [get_field_colours(self.field, calcium_range or None)] * len(self.images)


class CellLabSession(SheetSession[CellPanes]):
    lab: cv.CellLab
    edited_attributes = "tissue", "treatment"

    def _make_panes(self, field: str, shows_rotors: bool) -> CellPanes:
        """The probe keeps its position, or starts between the centre and a corner."""
        panes, shape = CellPanes(self.viewer, self.lab, field), self.lab.now.tissue.shape
        is_same_sheet = hasattr(self, "panes") and self.panes.layout.shape == shape
        panes.markers.probe = self.panes.markers.probe if is_same_sheet else (3 * shape[0] // 4, 3 * shape[1] // 4)
        panes.layers.append(panes.markers.layer)
        return panes
