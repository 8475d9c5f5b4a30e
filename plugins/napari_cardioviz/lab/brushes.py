"""Converts strokes of napari's brush on any pane to edits of the lab."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

import cardioviz as cv
from napari_cardioviz.lab.panes import BORDER, SCAR, STIMULUS, Panes


@dataclass(frozen=True)
class Brush:
    mode: str
    label: int
    size: int  # the network follows broad scars best, and misses small stimuli
    help: str


BRUSHES = {
    "Scar": Brush("paint", SCAR, 10, "Draw tissue that cannot conduct, on any pane."),
    "Stimulus": Brush("paint", STIMULUS, 8, "Excite the tissue under the brush, on any pane."),
    "Border": Brush("paint", BORDER, 20, "Draw a border zone with its own k and ε0. Only the solver can follow it."),
    "Eraser": Brush("erase", SCAR, 14, "Turn scar and border zone back into healthy tissue."),
    "Probe": Brush("pan_zoom", SCAR, 10, "Click a pane to plot the fields there, and beside the panes to stop."),
}


class Drawing(QObject):
    """Synchronises the panes of the labels layer, and buffers their changes until `apply_changes`."""

    edited = Signal()

    def __init__(self, panes: Panes) -> None:
        super().__init__()
        self._panes, self.layer = panes, panes.drawing
        self.has_border = isinstance(panes.lab, cv.Lab)  # else every label but the stimulus is scar
        self._labels, self._applied_labels = np.zeros((2, *panes.layout.shape), np.uint8)  # scar and border zone
        self._stimulus, self._applied_stimulus = np.zeros((2, *panes.layout.shape), bool)  # of the current stroke
        self._is_writing = self._is_in_stroke = self.has_changes = self.stroke_ended = False
        self.show_frame()
        # Painting emits `labels_update`, the end of a stroke `paint`, and the layer's own undo only `set_data`.
        self.layer.events.labels_update.connect(self._read_layer)
        self.layer.events.paint.connect(self._end_stroke)
        self.layer.events.set_data.connect(self._on_data_set)

    def select_brush(self, name: str, size: int) -> None:
        self.layer.visible = True  # first, because a hidden layer ignores its mode
        self.layer.mode, self.layer.selected_label = BRUSHES[name].mode, BRUSHES[name].label
        self.layer.brush_size = size

    @property
    def brush(self) -> str | None:
        """The active brush, which napari's own controls and keys can also change."""
        if self.layer.mode in ("paint", "fill", "polygon"):
            return {STIMULUS: "Stimulus", BORDER: "Border"}.get(self.layer.selected_label, "Scar")
        return {"erase": "Eraser", "pan_zoom": "Probe"}.get(self.layer.mode)

    @property
    def busy(self) -> bool:
        return self.has_changes or self._is_in_stroke

    def apply_changes(self) -> None:
        lab, changed = self._panes.lab, self._labels != self._applied_labels
        scar, border = (changed & (self._labels == label) for label in (SCAR, BORDER))
        before, needs_reset = lab.now, self.stroke_ended
        self.has_changes = self.stroke_ended = False
        self._applied_labels[:] = self._labels
        masks = {"scar": scar, "erase": changed & ~scar, "stimulus": self._stimulus & ~self._applied_stimulus}
        try:
            lab.paint(**masks, **({"border": border} if self.has_border else {}), same_stroke=self._is_in_stroke)
        except cv.CardiovizError:
            needs_reset = True
            raise
        finally:
            self._applied_stimulus[:], self._is_in_stroke = self._stimulus, self._is_in_stroke or lab.now is not before
            if needs_reset:
                self.show_frame()

    def show_frame(self, frame: Any = None) -> None:
        """Reset the drawing to the scars and border zone of `frame`, by default the current one."""
        frame = frame or self._panes.lab.now
        tissue_labels = BORDER * frame.border_mask if self.has_border else 0
        self._labels[:] = self._applied_labels[:] = np.where(frame.tissue.mask, tissue_labels, SCAR)
        self._stimulus[:] = self._applied_stimulus[:] = False
        self._is_in_stroke = self.has_changes = self.stroke_ended = False
        self._write_layer()

    def _compose_pane(self) -> np.ndarray:
        return np.where(self._stimulus, STIMULUS, self._labels)

    def _read_layer(self, event: Any = None) -> bool:
        """Copy the changes in any pane to all of them, and return whether there were any."""
        if self._is_writing or self.layer.data.shape != self._panes.layout.total_shape:
            return False
        before = self._compose_pane()
        for window in self._panes.layout.windows:
            pane = self.layer.data[window]
            painted = (pane != before) & (pane != STIMULUS)
            self._labels[painted] = np.where((pane == BORDER) & self.has_border, BORDER, SCAR * (pane != 0))[painted]
            self._stimulus |= (pane == STIMULUS) & (before != SCAR)
        self._write_layer()
        has_changed = not np.array_equal(before, self._compose_pane())
        if has_changed:
            self.has_changes = True
            self.edited.emit()
        return has_changed

    def _on_data_set(self, event: Any) -> None:
        if self._read_layer():
            self._end_stroke()

    def _end_stroke(self, event: Any = None) -> None:
        self.has_changes = self.stroke_ended = True
        self.edited.emit()

    def _write_layer(self) -> None:
        data = np.zeros(self._panes.layout.total_shape, np.uint8)
        for window in self._panes.layout.windows:
            data[window] = self._compose_pane()
        if np.array_equal(data, self.layer.data):
            return
        self._is_writing = True
        try:
            if self.layer.data.shape == data.shape:
                self.layer.data[:] = data
                self.layer.refresh(thumbnail=False, extent=False)
            else:
                self.layer.data = data
        finally:
            self._is_writing = False
