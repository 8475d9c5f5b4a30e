"""Adds a measurement's layers to the viewer, aligned with its movie."""

from itertools import pairwise
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import numpy as np
from napari.layers import Image, Layer, Surface

import cardioviz as cv
from cardioviz.extension import colours
from napari_cardioviz.analysis.overlays import (
    CAPTIONS_NAME,
    MASK_NAME,
    NORMALISED_NAME,
    make_captions,
    make_denoising_pane,
)
from napari_cardioviz.analysis.sources import find_live_panels
from napari_cardioviz.heart_layers import show_in_3d
from napari_cardioviz.layers import LayerData, add_layers, get_world_matrix, link_work, make_field_layer, remove_layers
from napari_cardioviz.session import remove_session_layers

PANE_GAP = 0.07  # of a frame's side


class ResultLayers:
    """The results of a live run are drawn on a snapshot of its frames, and are removed while its panel is open."""

    def __init__(self, panel: Any) -> None:
        self._panel, self._viewer = panel, panel.viewer
        self.run_layers: list[Layer] = []  # the snapshots, and the results on them
        self._snapshot: Image | None = None
        self._stashed: list[Layer] = []
        self._heart_layers: list[Layer] = []
        self._pane_layers: list[Layer] = []
        self._pane_ids: list[int] = []  # of their frames
        self._results: WeakSet[Layer] = WeakSet()
        self._layers_by_key: WeakValueDictionary[tuple[Image, str, str], Any] = WeakValueDictionary()

    def show_snapshot(self, movie: cv.Movie, name: str) -> Image:
        remove_session_layers(self._viewer)
        snapshot = self._snapshot
        if snapshot is None or snapshot not in self._viewer.layers or not np.array_equal(snapshot.data, movie.voltage):
            self.run_layers = [layer for layer in self.run_layers if layer in self._viewer.layers]
            for layer in self.run_layers:
                layer.visible = False
            layer_data = make_field_layer(movie.voltage, f"{name}, as measured", rendering="average")
            self._snapshot = snapshot = add_layers(self._viewer, [layer_data])[0]
            link_work([snapshot], lambda: movie)
            self.run_layers.append(snapshot)
            self._viewer.dims.ndisplay = snapshot.ndim - 1
            self._viewer.fit_to_view()
        return snapshot

    def show_heart(self, overlays: list[LayerData]) -> list[Layer]:
        """Replace the last result on a heart. Other layers are hidden, as two surfaces would hide each other."""
        if not overlays:
            return []
        remove_session_layers(self._viewer)
        keeps_camera = any(isinstance(layer, Surface) and layer.visible for layer in self._viewer.layers)
        previous = remove_layers(self._viewer, self._heart_layers)
        self._heart_layers = add_layers(self._viewer, overlays)
        for layer in self._viewer.layers:
            if layer.visible and layer not in self._heart_layers:
                layer.visible = False
        self.run_layers = [layer for layer in self.run_layers if layer not in previous] + self._heart_layers
        self._results |= self._heart_layers
        if "contrast_limits" in overlays[-1][1]:
            self.show_colour_bar(self._heart_layers[-1:])
        show_in_3d(self._viewer, keeps_camera)
        return self._heart_layers

    def bring_to_front(self, movie: Image, hidden: list[Image]) -> None:
        """Show the measured `movie`, and hide any that was opened after it or is in `hidden`."""
        layers = self._viewer.layers
        if movie not in layers:
            return
        if not movie.visible:
            movie.visible = True
        for layer in [*list(layers)[layers.index(movie) + 1 :], *hidden]:
            if isinstance(layer, Image) and layer.visible and layer not in self._results and layer.ndim >= movie.ndim:
                layer.visible = False

    def hide_results(self, kept: list[Layer]) -> None:
        for layer in self._results:
            if layer.visible and layer not in kept:
                layer.visible = False

    def show_overlay(self, overlay: LayerData, movie: Image, matrix: np.ndarray, suffix: str = "") -> Layer:
        """Show `overlay` of `movie`, transformed by `matrix`. It replaces an earlier one of the same name.

        `suffix` distinguishes the layers of a second recording.
        """
        (data, attributes, layer_type), layers = overlay, self._viewer.layers
        ndim = data.ndim if layer_type == "image" else data.shape[-1] - (layer_type == "tracks")
        key = movie, attributes["name"], suffix
        attributes = attributes | {"affine": matrix[-ndim - 1 :, -ndim - 1 :], "units": movie.units[-ndim:]}
        layer: Any = self._layers_by_key.get(key)
        if layer in layers and layer_type in ("image", "vectors") and layer.ndim == ndim:  # faster than a new layer
            _update_layer(layer, data, attributes)
        else:
            remove_layers(self._viewer, [layer])
            attributes["name"] += suffix
            layer = self._layers_by_key[key] = add_layers(self._viewer, [(data, attributes, layer_type)])[0]
            self._results.add(layer)
            if movie in self.run_layers:
                self.run_layers.append(layer)
        return layer

    def show_captions(self, captions: LayerData, movie: Image) -> Layer:
        """Name two recordings, and fit the view to them if they were not side by side before."""
        positions, attributes, _ = captions
        layer: Any = self._layers_by_key.get((movie, CAPTIONS_NAME, ""))
        is_shown = layer in self._viewer.layers and layer.visible and np.array_equal(layer.data, positions)
        if not is_shown or layer.text.values.tolist() != attributes["text"]["string"]:
            layer = self.show_overlay(captions, movie, get_world_matrix(movie, 2))
            layer.editable = False
            self._viewer.fit_to_view()
        return layer

    def show_denoising(self, panes: dict[str, np.ndarray], movie: Image) -> list[Layer]:
        """Show the `panes` of a denoising in a row below `movie`, and remove any earlier ones."""
        if [id(frames) for frames in panes.values()] == self._pane_ids and all(
            layer in self._viewer.layers for layer in self._pane_layers
        ):
            for layer in self._pane_layers:
                layer.visible = True
            return self._pane_layers
        remove_layers(self._viewer, self._pane_layers)
        self._pane_ids, self._pane_layers = [id(frames) for frames in panes.values()], []
        world, positions = get_world_matrix(movie, movie.ndim), []
        for index, (title, frames) in enumerate(panes.items()):
            (height, width), shift = frames.shape[1:], np.eye(4)
            shift[1:3, 3] = (1 + 2 * PANE_GAP) * height, (1 + PANE_GAP) * width * (index - 1)
            self._pane_layers.append(self.show_overlay(make_denoising_pane(title, frames), movie, world @ shift))
            positions.append(shift[1:3, 3] + [(1 + PANE_GAP) * height, (width - 1) / 2])
        if panes:
            points, attributes, layer_type = make_captions(list(panes), positions)
            captions = points, attributes | {"name": f"{CAPTIONS_NAME} of the denoising"}, layer_type
            self._pane_layers.append(self.show_overlay(captions, movie, get_world_matrix(movie, 2)))
        self._viewer.fit_to_view()
        return self._pane_layers

    def remove_comparison(self) -> None:
        """Remove the layers of a second recording, which would otherwise keep their half of the view."""
        layers = [layer for (_, name, suffix), layer in self._layers_by_key.items() if suffix or name == CAPTIONS_NAME]
        if remove_layers(self._viewer, layers):
            self._viewer.fit_to_view()

    def show_colour_bar(self, maps: list[Image]) -> None:
        """Give `maps` one colour scale, and show it with the name of the first, which has the unit."""
        for layer in maps:
            layer.name_overlay.update({"position": "top_left", "color": colours.TEXT, "box_color": colours.BACKGROUND})
            layer.name_overlay.visible = layer.colorbar.visible = layer is maps[0]
        if len(maps) > 1:
            self._viewer.layers.link_layers(maps, ("contrast_limits", "colormap", "gamma"))

    def order_layers(self, layers: list[Layer]) -> None:
        """Put each of `layers` above the previous one, with few moves since each is slow."""
        stack = self._viewer.layers
        for lower, upper in pairwise(layer for layer in layers if layer in stack):
            if stack.index(upper) < stack.index(lower):
                stack.move(stack.index(upper), stack.index(lower) + 1)

    def remove_stale_movies(self, current: list[np.ndarray]) -> None:
        """Free the normalised movies that are not `current`, and remove their masks."""
        for (movie, name, suffix), layer in list(self._layers_by_key.items()):
            if name == NORMALISED_NAME and all(layer.data is not frames for frames in current):
                remove_layers(self._viewer, [layer, self._layers_by_key.get((movie, MASK_NAME, suffix))])

    def is_normalised_movie(self, layer: Any) -> bool:
        return layer in self._pane_layers or any(
            key[1] == NORMALISED_NAME and other is layer for key, other in self._layers_by_key.items()
        )

    def stash(self) -> None:
        """Replace `run_layers` with the layers of a live panel that is being opened."""
        for panel in find_live_panels(self._panel):
            if panel.isVisible() and panel.session.layers:
                self._stashed += remove_layers(self._viewer, self.run_layers)
                panel.session.activate()

    def restore(self) -> None:
        if self._stashed:
            remove_session_layers(self._viewer)
            self._viewer.layers.extend(self._stashed)
            self._stashed = []
            self._viewer.fit_to_view()
            if any(layer in self._viewer.layers for layer in self._heart_layers):
                show_in_3d(self._viewer)


def _update_layer(layer: Layer, data: Any, attributes: dict[str, Any]) -> None:
    if not np.array_equal(layer.affine.affine_matrix, attributes["affine"]):
        layer.affine = attributes["affine"]
    if layer.data is not data:
        layer.data = data
        if limits := attributes.get("contrast_limits"):
            layer.reset_contrast_limits_range()
            layer.contrast_limits = limits
        if "edge_width" in attributes:
            layer.edge_width = attributes["edge_width"]
    if not layer.visible:
        layer.visible = True
