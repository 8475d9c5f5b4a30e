"""The base class of the panels."""

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QHideEvent, QShowEvent
from qtpy.QtWidgets import QDockWidget, QFrame, QLabel, QLayout, QMainWindow, QScrollArea, QWidget

import cardioviz as cv
from cardioviz.extension import Parameter, find_weights, read_work
from napari_cardioviz import reading
from napari_cardioviz.autosave import Autosave
from napari_cardioviz.background import Background
from napari_cardioviz.bar import Bar
from napari_cardioviz.capture import VideoFrames
from napari_cardioviz.docks import get_viewer_state, open_panel, unwrap_viewer
from napari_cardioviz.errors import make_slot
from napari_cardioviz.forms import Button, Column, Row, field
from napari_cardioviz.heart_layers import show_in_3d
from napari_cardioviz.keys import KEYS, bind_keys
from napari_cardioviz.layers import OPENED_KEY, get_heart_work
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script
from napari_cardioviz.session import disable_brushes, remove_session_layers

SPEED = Parameter("Speed", "Frames a second, as far as the machine keeps up.", low=1, high=240, type=int, default=15)
READOUT_INTERVAL_MS = 400  # redrawing the plots for every frame would halve the frame rate
LEFT_DOCK_WIDTH = 325


class Panel(QScrollArea):
    """A `bar` above a column of controls. A window shows one panel at a time, and only that one runs jobs.

    A live panel has a `session`. The others run their jobs in `background`.
    """

    session: Any = None
    title = ""  # by default, from the name of the class
    network: str | None = None  # the kind of weights that it accepts
    has_work = True
    covers_canvas = False  # it has its own view, and a laptop's screen is too small for both
    accepts_movies = False  # otherwise the start panel replaces it when a movie is opened
    captures_controls = False  # its videos show its controls, so they stay enabled during recording

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame, minimumWidth=350, acceptDrops=True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.viewer, self.title = unwrap_viewer(napari_viewer), self.title or type(self).__name__.removesuffix("Widget")
        self.stem, self.viewer_state = self.title.lower().replace(" ", "-"), get_viewer_state(self.viewer)
        self.background, self.controls = Background(self), QWidget()
        self.bar, self.autosave = Bar(self), Autosave(self)
        self._main_window: Any = None
        self._opened_layer: Any = self.viewer_state.get("opened layer")
        self._resize_timer = QTimer(self, singleShot=True, timeout=self._resize_docks)
        self._open_timer = QTimer(self, singleShot=True, timeout=self._show_opened_movie)

    def init_work[Work](self, work: Work | None, make_default: Callable[[], Work]) -> Work:
        """Store and return `work`, or else the work of this viewer's previous panel of this type, or a default."""
        self.viewer_state[type(self)] = work or self.viewer_state.get(type(self)) or make_default()
        return self.viewer_state[type(self)]

    def set_controls(self, *parts: QWidget | QLayout) -> None:
        self.controls.setLayout(Column(*parts))
        self.setWidget(QWidget())
        self.widget().setLayout(Column(self.bar, self.autosave, self.controls, margin=4))
        self.widget().layout().setStretchFactor(self.controls, 1)

    def make_playback_controls(self) -> QLayout:
        """Create `play`, `step`, `time` and `speed`, and return a row of the first three."""
        player = self.session.player
        self.play = Button("Play", f"Run or pause ({KEYS['run']}).", lambda: self.session.play(not player.playing))
        self.step = Button("Step", f"Advance by one frame ({KEYS['step']}).", self.session.step)
        self.time, self.speed = QLabel(), field(SPEED, player.set_speed)
        bind_keys(self, step=self.step.click)
        player.set_speed(SPEED.default)
        player.playing_changed.connect(lambda playing: self.play.setText("Pause" if playing else "Play"))
        player.stalled.connect(lambda: self.time.setText("Computing…"))
        return Row(self.play, self.step, self.time)

    # The interface to the bar and the shortcuts

    def run_main_action(self) -> None:
        if hasattr(self, "play"):
            self.play.click()

    def work(self) -> Any:
        """Return an immutable snapshot for Save."""
        raise cv.InputError("There is nothing to save here yet.")

    def get_edit_state(self) -> EditState:
        """Return the objects that a user's edit replaces. When they change, a recovery copy is written."""
        return ()

    def get_recovery_work(self) -> Any:
        return self.work()

    @classmethod
    def resumed(cls, work: Any) -> Any:
        """Convert saved `work` to what `init_work` returns to a new panel."""
        return work

    def script(self) -> Script:
        raise cv.InputError("There is no result here yet for a script to repeat.")

    def picture(self) -> np.ndarray:
        return self.viewer.screenshot(flash=False)

    def capture_result(self) -> np.ndarray:
        """Return the picture to export, which by default is that of a video's frame."""
        return self.picture()

    def scenes(self) -> VideoFrames:
        """Return the frames of a video: by default, the steps of the viewer's first slider."""
        dims = self.viewer.dims
        axis = next((axis for axis in dims.not_displayed if dims.nsteps[axis] > 1), None)
        if axis is None:
            raise cv.InputError("This view has only one frame. Export a picture instead.")
        return range(dims.nsteps[axis]), lambda step: dims.set_current_step(min(axis, dims.ndim - 1), step)

    @property
    def weights(self) -> Path | None:
        return self.viewer_state.get((type(self), "weights"))

    def set_weights(self, path: Path | None) -> None:
        self.viewer_state[type(self), "weights"] = path and self.validate_weights(path)

    def validate_weights(self, path: Path) -> Path:
        return find_weights(str(self.network), path).path

    # Files

    def open_file(self, path: Path) -> None:
        if reading.is_mesh(path):
            self.open_files([path])
        elif reading.is_cell_model(path):
            panel = self if hasattr(self, "treatment_controls") else open_panel(self.viewer, "Cell")
            panel.treatment_controls.load_file(path)
        elif reading.is_recording(path):
            open_panel(self.viewer, "PPG").open_file(path)
        else:
            self.bar.run_job(lambda _: read_work(path), lambda saved: reading.show_work(self.viewer, saved, path.stem))

    def open_files(self, paths: list[Path]) -> None:
        if all(map(reading.is_mesh, paths)):
            panel = self if hasattr(self, "shapes") else open_panel(self.viewer, "Heart")
            panel.shapes.load_source(paths)
        elif len(paths) > 1:
            raise cv.InputError("Open one file at a time. Only the meshes of one heart can be opened together.")
        else:
            self.open_file(paths[0])

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(bool(_get_paths(event)))

    def dropEvent(self, event: QDropEvent) -> None:
        """Deferred, because opening a file may delete this panel while Qt is still using it."""
        QTimer.singleShot(0, self, make_slot(self.open_files, _get_paths(event)))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Intercept cardioviz's files among those that are dropped on the canvas."""
        if event.type() == QEvent.Type.Drop and len(paths := _get_paths(event)) == 1 and reading.is_supported(*paths):
            self.dropEvent(event)
            return True
        return super().eventFilter(watched, event)

    # The viewer

    def on_layers_changed(self, event: Any = None) -> None:
        """Called when the panel is shown, and when a layer is added, removed or renamed."""

    def select_movie(self, layer: Image) -> None:
        """Make a movie that was just opened the panel's input."""

    def _get_connections(self) -> list[tuple[Any, Callable[..., None]]]:
        """Return the (event, slot) pairs that are connected while the panel is open."""
        events = self.viewer.layers.events
        return [
            *((event, self._make_context_current) for event in (events.inserting, events.removing)),
            *((event, self.on_layers_changed) for event in (events.inserted, events.removed, events.renamed)),
            (events.inserted, self._on_layer_inserted),
            (self.viewer.dims.events.ndisplay, self._on_ndisplay_changed),
        ]

    def _on_ndisplay_changed(self, event: Any) -> None:
        if self.viewer.dims.ndisplay == 3:
            disable_brushes(self.viewer)

    def _make_context_current(self, event: Any) -> None:
        """napari creates and frees a layer's buffers in the current OpenGL context, which may be VTK's."""
        self.viewer.window._qt_viewer.canvas.native.makeCurrent()

    def _on_layer_inserted(self, event: Any) -> None:
        layer = event.value
        self.autosave.watch_layers()
        is_opened = layer.source.path or layer.source.sample or OPENED_KEY in layer.metadata
        if is_opened and (isinstance(layer, Image) or get_heart_work(layer) is not None):
            self.viewer_state["opened layer"] = weakref.ref(layer)
            QTimer.singleShot(0, self, make_slot(reading.reopen_recording, self.viewer, layer))
            self._open_timer.start()

    def _show_opened_movie(self) -> None:
        if self.isVisible():
            panel = self if self.accepts_movies else open_panel(self.viewer, "Start")
            if remove_session_layers(self.viewer, panel.session.layers if panel.session else ()):
                self.viewer.dims.ndisplay = 2
                self.viewer.fit_to_view()
                if any(get_heart_work(layer) is not None for layer in self.viewer.layers.selection):
                    show_in_3d(self.viewer)
            self._select_last_opened()

    def _select_last_opened(self) -> None:
        """The movie may have been opened while another panel was shown."""
        reference: Any = self.viewer_state.get("opened layer")
        if reference is not self._opened_layer and (layer := reference()) in self.viewer.layers:
            self.select_movie(layer)
        self._opened_layer = reference

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.bar.show_weights()
        self.viewer.window._qt_viewer.installEventFilter(self)
        for emitter, slot in self._get_connections():
            emitter.connect(slot)
        for other in self.window().findChildren(Panel):  # a column is too short for two panels
            if other is not self and other.isVisible() and isinstance(other.parent(), QDockWidget):
                other.parent().hide()
        self._main_window = self.window() if isinstance(self.window(), QMainWindow) else None
        if self._main_window and isinstance(self.parent(), QDockWidget) and not event.spontaneous():
            self._main_window.centralWidget().setVisible(not self.covers_canvas)
            self._resize_timer.start()
        self._select_last_opened()
        self.autosave.start()
        if self.session:
            self.session.attach()
        self.on_layers_changed()

    def _resize_docks(self) -> None:
        """Take the width that the left docks leave if `covers_canvas`, and otherwise the minimum."""
        window, dock = self._main_window, self.parent()
        if window and self.isVisible():
            left = [other for other in window.findChildren(QDockWidget) if other.isVisible() and other.x() < dock.x()]
            width = window.width() - LEFT_DOCK_WIDTH if self.covers_canvas else self.minimumWidth()
            window.resizeDocks([*left, dock], [LEFT_DOCK_WIDTH] * len(left) + [width], Qt.Orientation.Horizontal)

    def hideEvent(self, event: QHideEvent) -> None:
        """Also handles closing, because a dock sends no close event."""
        super().hideEvent(event)
        if self.covers_canvas and self._main_window and not event.spontaneous():
            self._main_window.centralWidget().show()
        self._main_window = None  # a closed panel must not keep its window alive
        if self.session:
            self.session.detach()
        if not event.spontaneous():  # jobs continue while the window is minimised
            self.background.stop()
            self.bar.finish_jobs()
            self.autosave.stop()
            self.viewer.window._qt_viewer.removeEventFilter(self)
            for emitter, slot in self._get_connections():
                emitter.disconnect(slot)


def _get_paths(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
