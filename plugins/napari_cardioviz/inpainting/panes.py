"""The truth, estimate, spread and error as four image layers, two by two."""

from typing import Any

import numpy as np
from napari.layers import Image, Layer, Points
from qtpy.QtCore import QObject, Signal

from cardioviz.extension import colours
from napari_cardioviz.layers import make_caption_layer, make_difference_colormap, remove_layers
from napari_cardioviz.session import Session

PANE_KEY = "cardioviz pane"  # in the metadata of a pane, which is not offered as an input
DIFFERENCE_COLORMAP = make_difference_colormap("fill less truth")
MAX_SPREAD = 0.5  # as a fraction of the amplitude


class PaneSession(Session):
    """A session without a stream, so its player never plays."""

    halted = Signal()

    def __init__(self, viewer: Any, parent: QObject, titles: tuple[str, ...], ndisplay: int) -> None:
        super().__init__(viewer, None, parent, ndisplay)
        self.titles = titles
        self.images: list[Image] = []
        self._layout: Any = None

    def halt(self) -> None:
        super().halt()
        self.halted.emit()

    def lay_out(self, shape: tuple[int, ...], matrix: np.ndarray, units: Any = None, *overlays: Layer) -> None:
        """Show panes for arrays of `shape`, beneath the `overlays`. The first pane has the transform `matrix`."""
        layout = (shape, matrix.tolist(), overlays)
        if layout != self._layout:
            remove_layers(self.viewer, self.layers)
            (height, width), size = shape[1:], max(shape[1:])
            row_step, column_step = height + size / (10 if self.ndisplay == 2 else 2.2), width + size / 16
            self._corners = [np.array([0, y * row_step, x * column_step]) for y in (0, 1) for x in (0, 1)]
            self._layout, self._matrix, blank = layout, matrix, np.broadcast_to(np.float32(np.nan), shape)
            attributes = {"units": units, "metadata": {PANE_KEY: True}, "rgb": False, "contrast_limits": (0, 1)}
            self.images = [
                Image(blank, name=title, affine=self._get_affine(corner), rendering="translucent", **attributes)
                for title, corner in zip(self.titles, self._corners, strict=True)
            ]
            self.layers = [*self.images, *overlays, self._make_captions(width, size / 20, units)]
        for layer in self.viewer.layers:
            if isinstance(layer, Image) and layer not in self.images:
                layer.visible = False  # it would show between the panes, or cover them
        self.activate()

    def _get_affine(self, corner: np.ndarray) -> np.ndarray:
        return np.column_stack([self._matrix[:, :3], self._matrix @ [*corner, 1]])

    def _make_captions(self, width: int, offset: float, units: Any) -> Points:
        axes = slice(-self.ndisplay, None)  # 2D captions show in every frame; an empty one adds a top margin
        positions = np.add(np.vstack([self._corners, [0, -offset, 0]]), [0, -offset, width / 2])[:, axes]
        matrix = self._matrix[-self.ndisplay - 1 :, -self.ndisplay - 1 :]
        attributes = {"affine": matrix, "units": units and units[axes], "blending": "translucent_no_depth"}
        return make_caption_layer(positions, [*self.titles, ""], colours.SCAR, **attributes)

    def set_colours(self, colormap: Any, limits: tuple[float, float], amplitude: float) -> None:
        """`colormap` and `limits` apply to the first two panes. `amplitude` scales the spread and the error."""
        maximum = MAX_SPREAD * amplitude
        styles = [(colormap, limits)] * 2 + [("viridis", (0, maximum)), (DIFFERENCE_COLORMAP, (-maximum, maximum))]
        for layer, (pane_colormap, pane_limits) in zip(self.images, styles, strict=True):
            layer.colormap = pane_colormap
            layer.contrast_limits_range = layer.contrast_limits = pane_limits

    def show_arrays(self, arrays: list[Any], depth: int = 0) -> None:
        """A pane whose array is None is hidden. A volume is shown from `depth` down."""
        for layer, array, corner in zip(self.images, arrays, self._corners, strict=True):
            if array is not None:
                layer.data = array[depth:] if depth else array
                if self.ndisplay == 3:
                    layer.affine = self._get_affine(np.add(corner, [depth, 0, 0]))
            layer.visible = array is not None
