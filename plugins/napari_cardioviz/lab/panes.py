"""A lab's layers: panes over its history, their captions, and the drawing on all of them."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Sized
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points
from napari.utils.colormaps import CyclicLabelColormap

from cardioviz.extension import colours
from napari_cardioviz.lab.markers import Markers
from napari_cardioviz.layers import link_work, make_caption_layer

SCAR, STIMULUS, BORDER = 1, 2, 3


class PaneLayout:
    """Up to two panes side by side, with any third below, to fit a laptop's near-square canvas."""

    def __init__(self, shape: tuple[int, ...], pane_count: int) -> None:
        height, width = self.shape = shape
        self.gap = gap = max(shape) // 10
        self.corners = [(gap, 0), (gap, width + gap // 2), (height + 2 * gap, (width + gap // 2) // 2)][:pane_count]
        self.windows = [np.s_[y : y + height, x : x + width] for y, x in self.corners]
        self.total_shape = (max(y for y, _ in self.corners) + height, max(x for _, x in self.corners) + width)

    def find_pixel(self, position: np.ndarray) -> tuple[int, int] | None:
        """Return the pixel of the sheet at a `position` on any pane, or None outside the panes."""
        for corner in self.corners:
            y, x = np.rint(position - corner).astype(int).tolist()
            if 0 <= y < self.shape[0] and 0 <= x < self.shape[1]:
                return y, x
        return None


class HistoryArray:
    """One pane over the lab's history, as a lazy (t, y, x) array. Its last index is always the current frame."""

    dtype, ndim = np.dtype(np.float32), 3

    def __init__(self, get_frame: Callable[[int], np.ndarray], shape: tuple[int, ...], history: Sized) -> None:
        self._get_frame, self.shape, self.size, self._history = get_frame, shape, int(np.prod(shape)), history

    @property
    def first_index(self) -> int:
        """The index of the oldest frame. Lower indices repeat that frame."""
        return len(self) - len(self._history)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        time_key, *space_keys = key if isinstance(key, tuple) else (key,)
        ages = np.arange(len(self))[::-1][time_key]
        if ages.ndim == 0:
            return self._get_frame(int(ages))[*space_keys]
        return np.stack([self._get_frame(age) for age in ages])[:, *space_keys]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class Panes(ABC):
    """A frame's `age` is the number of frames between it and the current one."""

    def __init__(self, viewer: Any, lab: Any, field: str, names: Sequence[str], shows_rotors: bool = False) -> None:
        self.viewer, self.lab, self.field = viewer, lab, field
        self.layout = PaneLayout(lab.now.tissue.shape, len(names))
        self._capacity, self._history = lab.capacity, lab.history
        self.images = [self._make_image(index, name) for index, name in enumerate(names)]
        self.captions, self.markers = self._make_captions(), Markers(self.layout.corners[:2], shows_rotors)
        # A direct colormap would add a second to every start, in which napari compiles its lookup.
        colormap = CyclicLabelColormap(colors=["transparent", colours.SCAR, colours.STIMULUS, colours.BORDER])
        labels = np.zeros(self.layout.total_shape, np.uint8)
        self.drawing = Labels(labels, name="Drawing", colormap=colormap, opacity=0.9)
        self.layers: list[Layer] = [*self.images, self.drawing, self.captions] + [self.markers.layer] * shows_rotors
        link_work([*self.layers, self.markers.layer], lab.get_state)
        self.show_field(field)

    @abstractmethod
    def _get_pane(self, index: int, age: int) -> np.ndarray:
        """Return the values of `field` in one pane."""

    @abstractmethod
    def _get_styles(self) -> list[tuple[Any, tuple[float, float]]]:
        """Return the colormap and the contrast limits of `field` in each pane."""

    def _make_image(self, index: int, name: str) -> Image:
        data = HistoryArray(partial(self._get_pane, index), (self._capacity, *self.layout.shape), self._history)
        corner = (1 - self._capacity, *self.layout.corners[index])
        return Image(data, name=name, translate=corner, contrast_limits=(0, 1), rgb=False, blending="opaque")

    def _make_captions(self) -> Points:
        """The last caption is a message across the second pane, or the only one."""
        (height, width), gap = self.layout.shape, self.layout.gap
        positions = [(y - gap / 2, x + width / 2) for y, x in self.layout.corners]
        y, x = positions[:2][-1]
        self._caption_texts = [*(image.name for image in self.images), ""]
        text_colours = [colours.SCAR] * len(positions) + ["white"]
        return make_caption_layer([*positions, (y + (height + gap) / 2, x)], self._caption_texts, text_colours)

    def _get_frame(self, age: int) -> Any:
        return self._history[max(-1 - age, -len(self._history))]

    @property
    def is_stale(self) -> bool:
        """Whether the lab has been resized since these layers were created."""
        return self._history is not self.lab.history

    @property
    def age(self) -> int:
        """The age of the frame at the time slider."""
        if not any(layer in self.viewer.layers for layer in self.images) or self.viewer.dims.ndim < 3:
            return 0
        return int(np.clip(-round(self.viewer.dims.point[-3]), 0, self._capacity - 1))

    @property
    def shown_frame(self) -> Any:
        return self._get_frame(self.age)

    def seek_frame(self, age: int) -> None:
        if self.viewer.dims.ndim >= 3 and age != -round(self.viewer.dims.point[-3]):
            self.viewer.dims.set_point(-3, -age)

    def show_field(self, field: str) -> None:
        self.field = field
        for layer, style in zip(self.images, self._get_styles(), strict=True):
            layer.colormap = style[0]
            layer.contrast_limits_range = layer.contrast_limits = style[1]
        self.refresh(thumbnail=True)

    def refresh(self, thumbnail: bool = False) -> None:
        for layer in self.images:
            layer.refresh(thumbnail=thumbnail, extent=False, highlight=False)
        self._show_markers()

    def _show_markers(self) -> None:
        self.markers.show_frame(self.shown_frame, True)

    def upload_frame(self) -> None:
        """Write the current frame directly to the textures, through napari's private viewer.

        `refresh` costs 2 ms a layer in transforms and repaints of the layer list, which is a quarter of the frame
        rate. The values under the cursor are stale until the next one.
        """
        dims, visuals = self.viewer.dims, self.viewer.window._qt_viewer.layer_to_visual
        if dims.displayed != (dims.ndim - 2, dims.ndim - 1):
            self.refresh()
            return
        for layer in self.images:
            visuals[layer].node.set_data(layer.data[-1])
            visuals[layer].node.update()
        if self.markers.shows_rotors:
            self.markers.upload_frame(self.lab.now, visuals[self.markers.layer].node)

    def show_captions(self, titles: Sequence[str], message: str = "") -> None:
        if (texts := [*titles, textwrap.fill(message, 27)]) != self._caption_texts:
            self._caption_texts = self.captions.text.string = texts
            self.captions.refresh_text()
