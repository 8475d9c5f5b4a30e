"""Connects a live panel to the viewer: its layers, its player, and the background thread that stops with it."""

from collections.abc import Callable, Collection
from typing import Any
from weakref import WeakSet

from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_cardioviz.background import Background
from napari_cardioviz.layers import remove_layers
from napari_cardioviz.player import Player

_session_layers: WeakSet[Layer] = WeakSet()  # not a flag in the metadata, which a user's copy would inherit


def remove_session_layers(viewer: Any, keep: Collection[Layer] = ()) -> list[Layer]:
    """Remove and return the layers of all sessions. A panel's next action adds its own again."""
    return remove_layers(viewer, [layer for layer in viewer.layers if layer in _session_layers and layer not in keep])


def disable_brushes(viewer: Any) -> None:
    """In the 3D view, napari's brush raises an error outside a 2D layer."""
    for layer in viewer.layers:
        if layer in _session_layers and isinstance(layer, Labels):
            layer.mode = "pan_zoom"


class Session(QObject):
    """The viewer holds the layers of one session at a time.

    Layers are held by reference, so a user may rename them. Deleting one pauses the run until the next action.
    """

    changed = Signal()  # the displayed frame has changed other than by playback
    layers_added = Signal()

    def __init__(self, viewer: Any, stream: Any, parent: QObject, ndisplay: int = 2) -> None:
        super().__init__(parent)
        self.viewer, self.ndisplay = viewer, ndisplay
        self.layers: list[Layer] = []
        self.background = Background(self)
        self.player = Player(stream, self.background, self)
        self.attached, self._plays_on_attach, self._fitted_zoom = False, stream is not None, 0.0
        self.background.failed.connect(self._on_failed)

    def attach(self) -> None:
        if not self.attached:
            self.attached = True
            for event, slot in self._get_connections():
                event.connect(slot)
            if self.layers and self.has_all_layers:
                self._on_canvas_resized(None)  # it may have been resized while another panel was open
            if self._plays_on_attach:
                self.play()

    def detach(self) -> None:
        """Stop all jobs and disconnect from the viewer. The layers stay."""
        if self.attached:
            self.attached, self._plays_on_attach = False, self.player.playing
            self.halt()
            for event, slot in self._get_connections():
                event.disconnect(slot)

    def halt(self) -> None:
        self.player.set_playing(False)
        self.background.stop()

    def play(self, playing: bool = True) -> None:
        if playing:
            self.activate()
        self.player.set_playing(playing)

    def step(self) -> None:
        self.activate()
        self.player.step()

    def apply_edit(self, edit: Callable[[], None]) -> None:
        """Call `edit`, which changes the run, and show the result."""
        edit()
        self.activate()
        self.player.invalidate()
        self.changed.emit()

    @property
    def has_all_layers(self) -> bool:
        return all(layer in self.viewer.layers for layer in self.layers)

    def activate(self) -> None:
        """Insert any missing `layers` in their order, and remove those of other sessions."""
        if self.has_all_layers:
            return
        layers, playing = self.viewer.layers, self.player.playing
        remove_session_layers(self.viewer, self.layers)
        self.viewer.dims.ndisplay = self.ndisplay
        for index, layer in enumerate(self.layers):
            _session_layers.add(layer)
            if layer not in layers:
                above = [layers.index(other) for other in self.layers[index:] if other in layers]
                layers.insert(min(above, default=len(layers)), layer)
        self.layers_added.emit()
        self._fit_view()
        self.player.set_playing(playing)

    def _get_connections(self) -> list[tuple[Any, Callable[..., None]]]:
        return [
            (self.viewer.layers.events.removing, self._on_layer_removing),
            (self.viewer.canvas.events.size, self._on_canvas_resized),
        ]

    def _on_failed(self) -> None:
        self.halt()  # the player would otherwise repeat the error at every tick

    def _on_layer_removing(self, event: Any) -> None:
        if self.viewer.layers[event.index] in self.layers:
            self.halt()

    def _fit_view(self) -> None:
        self.viewer.fit_to_view(margin=0.02)
        self._fitted_zoom = self.viewer.scene.camera.zoom

    def _on_canvas_resized(self, event: Any) -> None:
        """Docking the panel resizes the canvas, so the view is refitted until the user zooms."""
        if self.viewer.scene.camera.zoom == self._fitted_zoom:
            self._fit_view()
