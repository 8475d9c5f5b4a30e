"""The controls that select the movies and their preprocessing."""

from collections.abc import Callable
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox
from napari.layers import Image, Labels

import cardioviz as cv
from cardioviz.extension import RunSource
from napari_cardioviz.analysis.controls import ParameterForm
from napari_cardioviz.analysis.inputs import MovieInput
from napari_cardioviz.analysis.sources import get_scales, get_start_ms, has_square_pixels, list_layers

PLACEHOLDERS = {"interval_ms": "not given", "pixel_mm": "not given", "smoothing": "auto"}
RUN_OPTIONS = ("pixel_mm", "smoothing")  # the others apply to recordings only
NEED_SQUARE_PIXELS = ("velocity", "restitution", "ecg", "electrograms")
ROLES = ("beside", "ratio")


class InputControls:
    def __init__(self, viewer: Any, list_sources: Callable[[], list[tuple[str, Any]]]) -> None:
        self.source = ComboBox(choices=lambda _: list_sources(), label="Movie", tooltip="Its first axis is time.")
        self.second = ComboBox(
            choices=lambda _: [("No second movie", None), *(pair for pair in list_sources() if pair[1].ndim == 3)],
            label="With",
            tooltip="A recording to compare, the calcium channel for latency, or the denominator of a ratio.",
        )
        self.role = ComboBox(choices=ROLES, label="", tooltip="Show both side by side, or divide Movie by this one.")
        self.mask = ComboBox(
            choices=lambda _: [("Automatic", None), *list_layers(viewer, Labels)],
            label="Mask",
            tooltip="Only labelled pixels of Movie are measured. Pixels without a signal are always masked.",
        )
        self.denoise = CheckBox(
            text="Denoise", tooltip="Measure the denoised recording, and show raw, restored and uncertainty below it."
        )
        self.preprocessing = ParameterForm(cv.analysis.read, PLACEHOLDERS)
        self._scaled_source: Any = None  # the source whose scales `preprocessing` shows
        self.source.changed.connect(self._show_scales)

    def refresh_choices(self) -> None:
        for control in (self.source, self.second, self.mask):
            control.reset_choices()
        self._show_scales()

    def _show_scales(self) -> None:
        source = self.source.value
        if source is not None and source != self._scaled_source:
            self._scaled_source, is_layer = source, isinstance(source, Image)
            self.preprocessing.set_values(get_scales(source) if is_layer else dict.fromkeys(PLACEHOLDERS))
            self.denoise.enabled = is_layer
            for name, control in self.preprocessing.fields.items():
                control.enabled = is_layer or name in RUN_OPTIONS

    def get_inputs(self, quantity: str | None) -> list[MovieInput]:
        """Return the one or two movies to measure `quantity` in."""
        source, second = self.source.value, self.second.value
        if source is None:
            raise cv.InputError("There is no movie to measure. Open one whose first axis is time, or run the lab.")
        options = self.preprocessing.get_changed_values()
        first = MovieInput(
            self.source.current_choice, source, _fit_options(source, options, quantity), self._get_mask(source)
        )
        first.is_denoised = self.denoise.value and first.is_layer
        if second is None or second == source:
            return [first]
        if source.ndim != 3:
            raise cv.InputError(f"{first.name} is not a sheet (t, y, x), so it takes no second movie. Clear With.")
        start_ms = 0.0
        if isinstance(second, Image):
            # The form's scales correct those of the first layer, and so those of a layer with the same scales.
            shown = get_scales(source) if first.is_layer else {}
            options |= {name: value for name, value in get_scales(second).items() if value and value != shown.get(name)}
            if first.is_layer and "interval_ms" in first.options and get_scales(second)["interval_ms"]:
                start_ms = get_start_ms(second) - get_start_ms(source)
        other = MovieInput(self.second.current_choice, second, _fit_options(second, options, quantity), None, start_ms)
        other.is_denoised = self.denoise.value and other.is_layer and self.role.value != "ratio"
        if self.role.value == "ratio":
            first.denominator = other
        return [first] if first.denominator else [first, other]

    def _get_mask(self, source: Image | RunSource) -> np.ndarray | None:
        """A labels layer that napari creates over a movie has a time axis too. A label in any frame counts."""
        if self.mask.value is None:
            return None
        mask = np.asarray(self.mask.value.data) != 0
        return np.asarray(mask.any(0)) if mask.ndim == source.ndim else mask


def _fit_options(source: Image | RunSource, options: dict[str, Any], quantity: str | None) -> dict[str, Any]:
    """Return those of the preprocessing `options` that apply to `source`."""
    if isinstance(source, RunSource):
        return {name: value for name, value in options.items() if name in RUN_OPTIONS}
    if has_square_pixels(source):
        return dict(options)
    if quantity in NEED_SQUARE_PIXELS:
        raise cv.InputError(f"{quantity} needs one scale on all spatial axes, not {source.scale[1:]}.")
    return {name: value for name, value in options.items() if name != "pixel_mm"}
