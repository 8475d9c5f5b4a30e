"""What both labs' panels share: the brushes, the schedule of their readouts, and their saved work."""

from dataclasses import replace
from typing import Any

from qtpy.QtCore import QTimer

from cardioviz.extension import Parameter
from napari_cardioviz.capture import VideoFrames
from napari_cardioviz.forms import Button, Heading, ProgressRow, Row, field, set_value_silently
from napari_cardioviz.lab.brushes import BRUSHES
from napari_cardioviz.panel import READOUT_INTERVAL_MS, Panel

BRUSH_SIZE = Parameter("Width", "The brush's width in pixels.", low=1, high=200, type=int, default=10)
INITIAL_CONDITIONS = {
    "spiral": ("Spiral", "Start from one spiral."),
    "plane": ("Plane wave", "Start a plane wave at the left edge."),
    "rest": ("Rest", "Start from rest, and stimulate with the brush."),
}


class SheetPanel(Panel):
    """A subclass creates `lab`, `session` and `progress`, and then calls `_connect_session`."""

    lab: Any
    progress: ProgressRow

    def _make_brush_controls(self) -> list[Any]:
        self._brush, self._brush_sizes = "Scar", {name: brush.size for name, brush in BRUSHES.items()}
        self.brushes = {
            name: Button(name, brush.help, self._select_brush, name, checkable=True)
            for name, brush in BRUSHES.items()
            if name != "Border" or self.session.drawing.has_border
        }
        self.brush_size = field(BRUSH_SIZE, lambda size: setattr(self.session.drawing.layer, "brush_size", size))
        self.undo = Button("Undo", "Undo the last stroke (Ctrl+Z).", self.session.apply_edit, self.lab.undo)
        self.clear = Button("Clear", "Erase the whole drawing.", self.session.apply_edit, self._erase_drawing)
        return [Row(Heading("Draw"), self.brush_size, self.undo, self.clear), Row(*self.brushes.values())]

    def _connect_session(self) -> None:
        session = self.session
        self._readout_timer = QTimer(self, singleShot=True, timeout=self._show_readouts)
        session.player.stepped.connect(self._schedule_readouts)
        session.player.playing_changed.connect(lambda playing: self._readout_timer.start(0))
        session.changed.connect(lambda: self._readout_timer.start(0))
        session.changed.connect(self._show_settings)
        session.layers_added.connect(self._on_layers_added)
        session.progressed.connect(self.progress.set_progress)
        session.progressed.connect(lambda fraction: self._schedule_readouts())
        self._show_settings()

    def _select_brush(self, name: str) -> None:
        if not self.session.has_all_layers:
            self.session.activate()
        self._brush, self.viewer.dims.ndisplay = name, 2
        self.viewer.layers.selection.active = self.session.drawing.layer
        self.session.drawing.select_brush(name, self._brush_sizes[name])
        self._show_brush()

    def _erase_drawing(self) -> None:
        self.lab.paint(erase=~self.lab.now.tissue.mask)

    # The interface to the bar

    def work(self) -> Any:
        self.session.flush_edits()
        return self.lab.get_state()

    def get_recovery_work(self) -> Any:
        return replace(self.lab.get_state(), history=[self.lab.now])

    def scenes(self) -> VideoFrames:
        self.session.activate()
        self.session.play(False)
        return range(len(self.lab.history))[::-1], self.session.panes.seek_frame

    # Showing the lab's state

    def _on_layers_added(self) -> None:
        events = self.session.drawing.layer.events
        self._select_brush(self._brush)
        for event in (events.mode, events.selected_label, events.brush_size):
            event.connect(self._show_brush)

    def _show_brush(self, event: Any = None) -> None:
        drawing = self.session.drawing
        for name, button in self.brushes.items():
            button.setChecked(name == drawing.brush)
        set_value_silently(self.brush_size, min(int(drawing.layer.brush_size), self.brush_size.max))
        if event is not None and event.type == "brush_size":
            self._brush_sizes[self._brush] = drawing.layer.brush_size

    def _schedule_readouts(self) -> None:
        if not self._readout_timer.isActive():
            self._readout_timer.start(READOUT_INTERVAL_MS if self.session.player.playing else 0)

    def _show_readouts(self) -> None:
        if self.session.attached:
            self.session.panes.refresh(thumbnail=not self.session.player.playing)
            self._show_frame(self.session.panes.shown_frame)

    def _show_frame(self, frame: Any) -> None:
        """Update the time, the plots and the captions."""

    def _show_settings(self) -> None:
        """Update the controls after an edit."""
