"""Connects a panel to the recovery store: copies its work and the user's drawings, and offers earlier copies."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Labels, Layer, Points
from napari.utils.notifications import show_error
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QLabel, QWidget

import cardioviz as cv
from cardioviz.extension import read_work
from napari_cardioviz.background import Background
from napari_cardioviz.errors import reported
from napari_cardioviz.forms import Button, Column, Row
from napari_cardioviz.layer_files import encode_layers
from napari_cardioviz.layers import WORK_KEY
from napari_cardioviz.reading import show_work
from napari_cardioviz.recovery import RecoveryCopy, describe_copies, get_copy_name, get_recovery_store, list_copies

AUTOSAVE_INTERVAL_MS = 2000
_last_edits: WeakKeyDictionary[Layer, object] = WeakKeyDictionary()  # a new token for each edit of a layer


def _record_edit(event: Any) -> None:
    _last_edits[event.source] = object()


class Autosave(QWidget):
    """The offer of an earlier session's work, which is hidden if there is none. It also runs the panel's timer."""

    def __init__(self, panel: Any) -> None:
        super().__init__(panel)
        self._panel, self._store = panel, get_recovery_store()
        self._work_writer, self._layer_writer = Background(self, "autosave"), Background(self, "autosave")
        self._copy: RecoveryCopy | None = None
        self.label = QLabel(wordWrap=True)
        self.restore = Button("Restore", "Open that work.", self._restore_offer)
        self.discard = Button("Discard", "Delete the recovery copy.", self._store.discard_offer)
        self.setLayout(Column(self.label, Row(self.restore, self.discard)))
        self._timer = QTimer(self, interval=AUTOSAVE_INTERVAL_MS, timeout=self.write_copies)
        self._store.offer_changed.connect(self._show_offer)
        self._show_offer()

    @property
    def copy(self) -> RecoveryCopy:
        """The copy of the panel's work, which outlives the panel as that work does."""
        panel = self._panel
        if self._copy is None:
            default = RecoveryCopy(panel.title, panel.get_edit_state())
            self._copy = panel.viewer_state.setdefault((type(panel), "recovery"), default)
        return self._copy

    def start(self) -> None:
        self.watch_layers()
        self._timer.start()
        self.write_copies()

    def stop(self) -> None:
        """Write any last edits, and wait until they are on disk."""
        self._timer.stop()
        self._wait_for_writers()  # a pending write may still fail
        self.write_copies(is_last=True)
        self._wait_for_writers()

    def _wait_for_writers(self) -> None:
        self._work_writer.wait()
        self._layer_writer.wait()

    def write_copies(self, is_last: bool = False) -> None:
        panel = self._panel
        with reported():
            self.copy.update(
                panel.get_edit_state(), lambda: (panel.get_recovery_work(), None), self._work_writer, is_last
            )
            self._copy_drawings(is_last)
        panel.bar.show_unsaved(self.copy.path is not None, self.copy.failure_time is not None)

    def prepare_save(self) -> Callable[[], None]:
        """Return what to call once the work, as it is now, has been saved."""
        self.write_copies()
        return self.copy.prepare_removal(self._panel.get_edit_state(), self._work_writer)

    def watch_layers(self) -> None:
        for layer in self._panel.viewer.layers:
            if isinstance(layer, Labels | Points) and WORK_KEY not in layer.metadata:
                (layer.events.paint if isinstance(layer, Labels) else layer.events.data).connect(_record_edit)

    def _copy_drawings(self, is_last: bool) -> None:
        """Copy the labels and points that the user has edited."""
        layers = [layer for layer in self._panel.viewer.layers if layer in _last_edits]

        def get_contents() -> tuple[Any, Any]:
            tuples = [layer.as_layer_data_tuple() for layer in layers]
            return encode_layers([(np.array(data), attributes, kind) for data, attributes, kind in tuples])

        copy = self._panel.viewer_state.setdefault("layer recovery", RecoveryCopy("Layers", ()))
        # Undo and redo of labels emit no event, but change the last step of the history.
        steps = [layer._undo_history[-1] for layer in layers if getattr(layer, "_undo_history", None)]
        copy.update((*(_last_edits[layer] for layer in layers), *steps), get_contents, self._layer_writer, is_last)

    def _show_offer(self) -> None:
        if copies := list_copies(self._store.offered):
            time = datetime.fromtimestamp(copies[-1].stat().st_mtime)
            self.label.setText(f"<b>Unsaved work</b> from {time:%d %b %H:%M}: {describe_copies(copies)}.")
        self.setVisible(bool(copies))

    def _restore_offer(self) -> None:
        viewer, store, paths = self._panel.viewer, self._store, list_copies(self._store.offered)

        def read_copy(path: Path) -> Any:
            try:
                return read_work(path)
            except cv.CardiovizError as error:
                return error

        def show_all(contents: list[Any]) -> None:
            """A copy that fails stays on offer, and does not block the others."""
            for path, content in zip(paths, contents, strict=True):
                try:
                    if isinstance(content, cv.CardiovizError):
                        raise content
                    panel = show_work(viewer, content, get_copy_name(path))
                except cv.CardiovizError as error:
                    show_error(f"Cannot restore {path}: {error}")
                    continue
                adopted = store.adopt_copy(path)
                if panel:
                    panel.autosave.copy.path = adopted
            if list_copies(store.offered):
                store.offer_changed.emit()
            else:
                store.discard_offer()

        self._panel.bar.run_job(lambda _: [read_copy(path) for path in paths], show_all)
