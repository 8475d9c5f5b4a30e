"""The panes of the solver, the diffusion model and their difference."""

from typing import Any

import numpy as np

import cardioviz as cv
from cardioviz.extension import PANES
from napari_cardioviz.lab.panes import Panes
from napari_cardioviz.layers import get_field_colours, make_difference_colormap


class ComparisonPanes(Panes):
    lab: cv.Lab

    def __init__(self, viewer: Any, lab: cv.Lab, field: str, shows_rotors: bool = False) -> None:
        # These replace the current frame during generation.
        self.network_preview: np.ndarray | None = None  # (field, y, x)
        self.solver_preview: cv.State | None = None
        super().__init__(viewer, lab, field, PANES, shows_rotors)

    def _get_pane(self, index: int, age: int) -> np.ndarray:
        if not index and not age and self.solver_preview:
            return self.solver_preview[self.field]
        if index and not age and self.network_preview is not None:
            return self.network_preview[list(self.lab.now.solver.fields).index(self.field)] * (index == 1)
        return self._get_frame(age).get_pane(index, self.field)

    def _get_styles(self) -> list[tuple[Any, tuple[float, float]]]:
        colormap, limits = get_field_colours(self.field)
        return [(colormap, limits)] * 2 + [(make_difference_colormap("model less solver"), (-limits[1], limits[1]))]

    def _show_markers(self) -> None:
        self.markers.show_frame(self.shown_frame, self.network_preview is None)
