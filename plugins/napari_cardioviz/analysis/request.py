"""One job of the analysis panel: its computation, its layers, and the script that repeats it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Layer

import cardioviz as cv
from cardioviz.extension import MEASUREMENTS, Measurement, Reporter, has_heart_surface
from napari_cardioviz.analysis.heart_overlays import make_heart_overlays
from napari_cardioviz.analysis.inputs import MovieInput, MovieView
from napari_cardioviz.analysis.overlays import make_backdrop, make_captions, make_overlays
from napari_cardioviz.analysis.result_layers import ResultLayers
from napari_cardioviz.layers import LayerData, get_world_matrix, link_work
from napari_cardioviz.script import Script, format_call

PREFIXES = ("", "second_")  # of a script's names for each input
CAPTION_OFFSET = 0.05  # below a frame, as a fraction of its height


@dataclass(eq=False)
class Request:
    """The measurement `quantity` of `inputs` with `options`, or only their preprocessing if `quantity` is None."""

    inputs: list[MovieInput]
    quantity: str | None
    options: dict[str, Any]
    recovery: int  # of the fiducial points
    result: Measurement | None = None
    has_overlays: bool = False
    main_layer: Layer | None = None  # the one whose controls napari should show

    @property
    def shown_inputs(self) -> list[MovieInput]:
        return self.inputs[:1] if self.quantity == "latency" else self.inputs

    @property
    def parts(self) -> list[Any]:
        """The measurement of each shown input, or None for each."""
        return list(self.result.parts or [self.result]) if self.result else [None] * len(self.inputs)

    def compute(self, progress: Reporter) -> list[list[LayerData]]:
        """Set `result`, and return the overlays of each shown input. It may run on any thread."""
        recordings, step_count = {}, len(self.inputs) + 2
        for step, movie in enumerate(self.inputs, 1):
            progress(cv.Progress(step / step_count))
            recordings[movie.name] = movie.read_waves(progress)
        progress(cv.Progress(1 - 1 / step_count))
        for inspector in (movie.inspector for movie in self.shown_inputs if _has_traces(movie)):
            inspector.compute_trace([0] * inspector.signal_mask.ndim, recovery=self.recovery)  # fills its caches
        if self.quantity:
            self.result = Measurement.compute(self.quantity, recordings, self.options)
        if has_heart_surface((first := self.inputs[0]).movie):
            layers = make_heart_overlays(self.quantity, self.result and self.result.output, first.inspector.waves)
            self.has_overlays = bool(layers)
            return [layers]
        if not self.quantity:
            return [[] for _ in self.inputs]
        outputs = [part.output for part in self.parts]
        pairs = zip(outputs, recordings.values(), strict=False)
        overlays = [make_overlays(self.quantity, output, waves.mask.shape, outputs) for output, waves in pairs]
        self.has_overlays = any(overlays)
        return overlays

    def show_layers(
        self, overlays: list[list[LayerData]], results: ResultLayers
    ) -> tuple[list[MovieView], list[Layer]]:
        """Put each input's backdrop and `overlays` on the canvas. Return the views that have traces, and the layers."""
        first, is_pair = self.inputs[0], len(overlays) > 1
        if has_heart_surface(first.movie):
            layers = results.show_heart(overlays[0])
            if self.result:
                link_work(layers, self.result.to_saved_work)
            self.main_layer = layers[-1] if layers else None
            return [], layers
        if first.inspector.signal_mask.ndim == 1:  # particles
            return [], []
        movie = first.source if first.is_layer else results.show_snapshot(first.movie, first.name)
        results.bring_to_front(movie, [other.source for other in self.inputs[1:] if other.is_layer])
        is_image = bool(self.result) and isinstance(self.parts[0].output, cv.analysis.Map | np.ndarray)
        world, views, layers, maps, positions = get_world_matrix(movie, movie.ndim), [], [], [], []
        for source, part, own_overlays in zip(self.shown_inputs, self.parts, overlays, strict=True):
            left, inspector = None if source is first else first, source.inspector
            grid_matrix, suffix = source.compute_grid_matrix(left), ", right" if left else ""
            matrix, output = world @ grid_matrix, part and part.output
            backdrop = make_backdrop(inspector, not is_image) if left or source.has_anatomy or not part else []
            shown = [results.show_overlay(overlay, movie, matrix, suffix) for overlay in backdrop + own_overlays]
            results.order_layers([movie, *shown])
            layers += shown
            if added := shown[len(backdrop) :]:
                link_work(added, part.to_saved_work)
            if added and isinstance(output, cv.analysis.Map):
                maps.append(added[0])
                beat = f", beat {self.options['beat']}" if "beat" in self.options else ""
                added[0].name = f"{output.name} ({output.unit}){beat}{suffix}"
            if _has_traces(source):
                views.append(MovieView(source.name, inspector, matrix, output))
            height, width = inspector.signal_mask.shape[-2:]
            positions.append(grid_matrix[-3:-1, -3:] @ [(1 + CAPTION_OFFSET) * height - 0.5, (width - 1) / 2, 1])
        self.main_layer = (maps or layers[::-1] or [None])[0]
        if is_pair:
            layers.append(results.show_captions(make_captions([own.name for own in self.inputs], positions), movie))
        else:
            results.remove_comparison()
        layers += results.show_denoising(first.panes, movie)
        results.show_colour_bar(maps)
        results.remove_stale_movies([source.inspector.waves.voltage for source in self.inputs])
        if is_image or len(layers) > sum(map(len, overlays)):  # earlier results would be visible where a map is NaN
            results.hide_results(layers)
        return views, layers

    def make_script(self, region_masks: list[dict[str, np.ndarray]], is_raw: bool, *last_lines: str) -> Script:
        prefixes, inputs = PREFIXES[: len(self.inputs)], {}
        lines = [
            line for prefix, movie in zip(prefixes, self.inputs, strict=True) for line in movie.format_reading(prefix)
        ]
        if self.quantity:
            function, names = f"cv.analysis.{MEASUREMENTS[self.quantity].__name__}", [f"{p}waves" for p in prefixes]
            calls = [names] if self.quantity == "latency" else [[name] for name in names]
            for prefix, arguments in zip(prefixes, calls, strict=False):
                lines.append(f"{prefix}result = {format_call(function, *arguments, **self.options)}")
        is_map = bool(self.result) and isinstance(self.parts[0].output, cv.analysis.Map)
        if is_map and len(self.parts) > 1:
            lines.append("result, second_result = cv.align_maps(result, second_result)")
        for prefix, masks in zip(prefixes, region_masks, strict=False):
            if masks:
                inputs[regions := f"{prefix}regions"] = masks
                call = format_call(f"{prefix}inspector.compute_region_traces", regions, is_raw=is_raw or None)
                lines.append(f"{prefix}region_traces = {call}")
                lines += [
                    f"{prefix}statistics = {prefix}inspector.summarize_regions({prefix}result, {regions})"
                ] * is_map
        script = Script(*lines, *last_lines, **inputs)
        for prefix, movie in zip(prefixes, self.inputs, strict=True):
            movie.add_script_inputs(script, f"{prefix}movie")
        return script


def _has_traces(movie: MovieInput) -> bool:
    return (
        movie.inspector.signal_mask.ndim > 1 and len(movie.inspector.waves) > 1 and not has_heart_surface(movie.movie)
    )
