"""Connects either lab to the viewer: its panes, brushes and edits."""

from collections.abc import Callable, Iterator
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

import cardioviz as cv
from cardioviz.extension import Reporter
from napari_cardioviz.background import ignore
from napari_cardioviz.errors import reported
from napari_cardioviz.lab.brushes import Drawing
from napari_cardioviz.lab.panes import Panes
from napari_cardioviz.layers import hide_brush_box, wait_for_release
from napari_cardioviz.session import Session

POLL_INTERVAL_MS = 300  # for changes that a script has made to the lab
CLICK_TOLERANCE_PX = 4
EDIT_TIMEOUT_MS = 100  # how long a drag waits for a new frame before it applies its next edit


class SheetSession[PanesType: Panes](Session):
    progressed = Signal(object)  # the fraction of an exclusive job that is done, or None when it has ended
    edited_attributes: tuple[str, ...]  # of a frame; a script may have changed them between two frames
    panes: PanesType

    def __init__(self, viewer: Any, lab: Any, field: str, parent: QObject) -> None:
        super().__init__(viewer, lab, parent)
        self.lab, self._last_frame, self._has_stepped_since_edit = lab, lab.now, True
        self._edit_timer = QTimer(self, singleShot=True, timeout=self.flush_edits)
        self.player.stepped.connect(self._on_step)
        self.layers_added.connect(self._on_layers_added)
        self._make_layers(field)
        QTimer(self, interval=POLL_INTERVAL_MS, timeout=self._poll_lab).start()

    # The viewer

    def activate(self) -> None:
        if self.panes.is_stale:
            self._make_layers(self.panes.field, self.panes.markers.shows_rotors)
        super().activate()
        self.panes.seek_frame(0)

    def halt(self) -> None:
        self._edit_timer.stop()
        self.cancel_job()
        super().halt()

    def _make_panes(self, field: str, shows_rotors: bool) -> PanesType:
        raise NotImplementedError

    def _make_layers(self, field: str, shows_rotors: bool = False) -> None:
        self.panes = self._make_panes(field, shows_rotors)
        self.layers, self.drawing = self.panes.layers, Drawing(self.panes)
        self.drawing.edited.connect(self._schedule_edits)
        self.drawing.layer.bind_key("Control-Z", lambda layer: self.apply_edit(self.lab.undo))
        self.drawing.layer.bind_key("Control-Shift-Z", lambda layer: self.apply_edit(self.lab.redo))
        self.drawing.layer.mouse_drag_callbacks.append(self._on_drag)

    def _on_drag(self, layer: Any, event: Any) -> Iterator[None]:
        """With the probe selected, a click selects a pixel and a drag still pans."""
        press_position, is_probing = event.pos, self.drawing.brush == "Probe"
        yield from wait_for_release(event)
        if is_probing and abs(event.pos - press_position).sum() <= CLICK_TOLERANCE_PX:
            self.panes.markers.probe = self.panes.layout.find_pixel(layer.world_to_data(event.position))
            self._show_markers()
            self.changed.emit()

    def _show_markers(self) -> None:
        """Their layer is added on first use, because even a hidden layer slows each redraw."""
        markers, camera, drawing = self.panes.markers, self.viewer.scene.camera, self.drawing.layer
        if markers.is_needed and markers.layer not in self.layers:
            before = camera.zoom, camera.center, drawing.mode
            self.layers.append(markers.layer)
            self.activate()
            camera.zoom, camera.center, drawing.mode = before
        self.panes.refresh()

    def _on_failed(self) -> None:
        if self.player.suspended:
            self.cancel_job()
        else:
            super()._on_failed()

    def _on_layers_added(self) -> None:
        self.viewer.dims.set_axis_label(-3, "t")
        hide_brush_box(self.viewer)
        self.panes.seek_frame(0)

    def _get_connections(self) -> list[tuple[Any, Callable[..., None]]]:
        return [*super()._get_connections(), (self.viewer.dims.events.point, self._on_slider_moved)]

    def _on_slider_moved(self, event: Any) -> None:
        if self.panes.age:
            self.player.set_playing(False)
        if not self.panes.is_stale and not self.drawing.busy:
            self.drawing.show_frame(self.panes.shown_frame)
        self.changed.emit()

    # Running

    def _on_step(self) -> None:
        now, last = self.lab.now, self._last_frame
        is_edited = any(getattr(now, name) is not getattr(last, name) for name in self.edited_attributes)
        if is_edited or self.panes.is_stale:
            self.apply_edit(lambda: None)
        self._has_stepped_since_edit, self._last_frame = True, self.lab.now
        self.panes.upload_frame()
        if self._edit_timer.isActive():
            self._edit_timer.start(0)

    def run_exclusive_job(
        self, job: Callable[[Reporter], Any], done: Callable[[Any], None], progress: Reporter = ignore
    ) -> None:
        """Suspend the run until `job` has ended, so that it has all cores."""

        def on_progress(state: cv.Progress) -> None:
            progress(state)
            self.progressed.emit(state.done)

        def on_done(result: Any) -> None:
            self.cancel_job()
            done(result)

        self.flush_edits()
        self.activate()
        self.player.set_suspended(True)
        self.progressed.emit(0.0)
        self.background.run(job, on_done, on_progress)

    def cancel_job(self) -> None:
        self.background.cancel()
        self.player.set_suspended(False)
        self.progressed.emit(None)

    # Edits

    def apply_edit(self, edit: Callable[[], None]) -> None:
        self.flush_edits()
        try:
            edit()
        finally:
            self._show_edit()
            self.drawing.show_frame()

    def _poll_lab(self) -> None:
        if self.attached and self.lab.now is not self._last_frame:
            self.apply_edit(lambda: None)

    def _schedule_edits(self) -> None:
        """An edit discards the running network pass, so one for every mouse move would stall playback."""
        if self._has_stepped_since_edit or self.drawing.stroke_ended or not self.player.playing:
            self._edit_timer.start(0)
        elif not self._edit_timer.isActive():
            self._edit_timer.start(EDIT_TIMEOUT_MS)

    def flush_edits(self) -> None:
        self._edit_timer.stop()
        before = self.lab.now
        with reported():
            self._apply_pending_edits()
        if self.lab.now is not before:
            self._show_edit()

    def _apply_pending_edits(self) -> None:
        if self.drawing.has_changes:
            self.drawing.apply_changes()

    def _show_edit(self) -> None:
        self._has_stepped_since_edit, self._last_frame = False, self.lab.now
        if self.attached:
            self.activate()
            self.player.invalidate()
        self.panes.refresh()
        self.changed.emit()
