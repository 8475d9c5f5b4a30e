"""Converts results to napari layers, each of which refers to the result that it shows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.layers import Layer, Points
from napari.utils.colormaps import Colormap
from napari.utils.notifications import show_info, show_warning

import cardioviz as cv
from cardioviz.extension import colours, compute_map_scale, has_heart_surface
from napari_cardioviz.forms import get_status
from napari_cardioviz.heart_layers import HeartLayers, LayerData, get_scale_attributes

# Keys of a layer's metadata, which napari passes on to copies and projections.
WORK_KEY, VERDICT_KEY = "cardioviz work", "cardioviz verdict"
OPENED_KEY = "cardioviz opened"  # the layer came from a file or a sample
VOLTAGE = colours.FIELD_NAMES[0]
SAMPLE_FRAME_COUNT = 32


def link_work(layers: list[Layer], get_work: Callable[[], Any]) -> None:
    """Make napari's writer save `get_work()` for any of the `layers`."""
    for layer in layers:
        layer.metadata[WORK_KEY] = lambda data, layer=layer: get_work if _is_same_data(data, layer.data) else None


def link_layer_data(layer: LayerData, get_work: Callable[[], Any]) -> None:
    """Like `link_work`, for a layer that is yet to be created. An existing link stays."""
    layer[1]["metadata"].setdefault(WORK_KEY, lambda data: get_work if _is_same_data(data, layer[0]) else None)


def _is_same_data(data: Any, other: Any) -> bool:
    """A surface's data is a new tuple each time, so its vertices identify it."""
    return data[0] is other[0] if isinstance(data, tuple) and isinstance(other, tuple) else data is other


def get_heart_work(layer: Layer) -> Any:
    """Return the movie or the map on a heart that `layer` shows, or None."""
    get_work = get_linked_work((layer.data, {"metadata": layer.metadata}, ""))
    return work if get_work and OPENED_KEY in layer.metadata and has_heart_surface(work := get_work()) else None


def get_linked_work(layer: LayerData) -> Callable[[], Any] | None:
    """Return the getter of the result that `layer` shows, or None, as for a layer that the user derived from it."""
    data, attributes, _ = layer
    return attributes["metadata"][WORK_KEY](data) if WORK_KEY in attributes["metadata"] else None


def get_finest_data(layer: Layer) -> Any:
    """Return the full-resolution data of `layer`, which may be lazy."""
    return layer.data[0] if layer.multiscale else layer.data


def get_world_matrix(layer: Layer | None, ndim: int) -> np.ndarray:
    """Return the affine matrix from the last `ndim` axes of `layer` to the world. Axes that it lacks are unchanged."""
    matrix = np.eye(ndim + 1)
    if layer is not None:
        count, origin = min(ndim, layer.ndim), np.array(layer.data_to_world(np.zeros(layer.ndim)))
        steps = np.array([layer.data_to_world(unit) for unit in np.eye(layer.ndim)]) - origin
        matrix[-count - 1 : -1, -count - 1 :] = np.column_stack([*steps[-count:], origin])[-count:]
    return matrix


def get_field_colours(name: str = VOLTAGE, sample: Any = None) -> tuple[str, tuple[float, float]]:
    """Return the colormap and the contrast limits of the field `name`.

    The fields of a loaded cell other than its voltage have no fixed range, so they need a `sample` of their values.
    """
    if name == "voltage":
        return colours.VOLTAGE_COLOURMAP, colours.VOLTAGE_RANGE_MV
    if sample is None:
        maximum = colours.FIELD_PEAKS[name]
        return colours.FIELD_COLOURMAPS[name], (-colours.REST_OFFSET * maximum, maximum)
    low, high = float(np.nanmin(sample)), float(np.nanmax(sample))
    return colours.STATE_COLOURMAP, (low, high if high > low else low + (abs(low) or 1))


def make_difference_colormap(name: str) -> Colormap:
    return Colormap(list(colours.DIFFERENCE_COLOURS), name=name)


def make_caption_layer(positions: Any, captions: list[str], colour: Any, **attributes: Any) -> Points:
    text = {"string": captions, "color": colour, "size": 11}
    attributes |= {"size": 0, "face_color": "transparent", "canvas_size_limits": (0, 0)}
    layer = Points(positions, name="Captions", text=text, **attributes)
    layer.editable = False
    return layer


def show_bounding_box(layer: Layer) -> None:
    layer.bounding_box.update({"visible": True, "points": False, "line_color": colours.SCAR})


def hide_brush_box(viewer: Any) -> None:
    """napari otherwise leaves a black dot at the last position of the brush."""
    viewer.canvas.overlays["_brush_circle"].box = False


def wait_for_release(event: Any) -> Iterator[None]:
    """For `yield from` in a napari drag callback."""
    yield
    while event.type == "mouse_move":
        yield


def make_field_layer(values: Any, name: str, field: str = VOLTAGE, sample: Any = None, **attributes: Any) -> LayerData:
    colormap, limits = get_field_colours(field, sample)
    return _make_image(values, name, colormap=colormap, contrast_limits=limits, **attributes)


def make_map_layer(result: cv.analysis.Map, *others: cv.analysis.Map, **attributes: Any) -> LayerData:
    """Return the layer of `result`, on a colour scale that covers the `others` too."""
    colormap, *limits = compute_map_scale(result, *others)
    return _make_image(result.values, result.label, colormap=colormap, contrast_limits=limits, **attributes)


def _make_image(values: Any, name: str, **attributes: Any) -> LayerData:
    if values.ndim < 2:
        raise cv.InputError(f"{name} cannot be shown as a layer: it is not on a grid. Open it with cardioviz.load.")
    return values, {"name": name, "rgb": False, "multiscale": False} | attributes, "image"


def make_layers(work: Any, name: str) -> list[LayerData]:
    """Return the layers of any result. Its verdict is shown as a notification, and prefixes the layers' names."""
    trust, parts = getattr(work, "trust", None), work
    if isinstance(work, dict) and isinstance(work.get("trust"), cv.Trust):
        trust, parts = work["trust"], {key: part for key, part in work.items() if key != "trust"}
    is_heart = isinstance(work, cv.Movie | cv.analysis.Map) and has_heart_surface(work)
    layers = _convert_heart(work, name) if is_heart else _convert_result(parts, name)

    def get_work() -> Any:
        return work

    for layer in layers:
        layer[1]["metadata"] = {OPENED_KEY: True} | layer[1].get("metadata", {})
        if layer[2] in ("image", "surface") and not isinstance(work, cv.CameraMovie):  # labels can be edited
            link_layer_data(layer, get_work)
    if trust:
        verdict = colours.STATUS_LABELS[get_status(trust)]
        (show_info if trust.accepted else show_warning)(f"{name}: {verdict}. {trust.reason}")
        for _, attributes, _ in layers:
            attributes["name"], attributes["metadata"][VERDICT_KEY] = f"{verdict}: {attributes['name']}", trust
    return layers


def _convert_heart(work: cv.Movie | cv.analysis.Map, name: str) -> list[LayerData]:
    """Return a heart's surface, above its hidden volume."""
    heart, volumes = HeartLayers(work.tissue), _convert_result(work, name) if work.tissue.is_grid else []
    for _, attributes, _ in volumes:
        attributes |= {"name": f"{attributes['name']}, voxels", "visible": False}
    if isinstance(work, cv.analysis.Map):
        return volumes + heart.make_map_layers(work)
    colormap, low, high = colours.get_colour_scale(work[:: 1 + len(work) // 4])
    limits = low - 2 * colours.REST_OFFSET * (high - low), high
    return volumes + heart.make_movie_layers(work.voltage, name=name, colormap=colormap, contrast_limits=limits)


def _convert_result(work: Any, name: str) -> list[LayerData]:
    match work:
        case cv.Movie(model=None):  # a recording
            return [_make_recording_layer(work, name)]
        case cv.Movie():
            if not work.tissue.is_grid:
                raise cv.InputError(f"{name} is on particles, which no layer can show. Use cardioviz.view.")
            interval = float(work.time[1] - work.time[0]) if len(work) > 1 else 0
            metadata = {"interval": interval, "interval_ms": interval * work.model.ms_per_unit}
            scales = get_scale_attributes(work.tissue.voxel_mm, work.tissue.mask.ndim, has_time=True)
            return _make_field_layers(work, name, metadata, **scales)
        case cv.State():
            return _make_field_layers(work, name, {})
        case cv.Filled() | cv.Restored() | cv.Volume():
            spread = _make_image(work.spread, f"{name} spread", colormap="viridis", visible=False)
            return [spread, _make_image(work.mean, name, colormap=colours.VOLTAGE_COLOURMAP)]
        case cv.analysis.Map():
            return [make_map_layer(work, **get_scale_attributes(work.grid.pixel_mm, work.values.ndim))]
        case cv.Tissue() if work.is_grid:
            return [
                (
                    work.mask.astype(np.uint8),
                    {"name": name} | get_scale_attributes(work.voxel_mm, work.mask.ndim),
                    "labels",
                )
            ]
        case np.ndarray() if work.dtype.kind in "buif":
            return [_make_image(work, name)]
        case dict() | list() | tuple() | cv.Batch() if len(work):
            parts = work.items() if isinstance(work, dict) else enumerate(work)
            return [layer for key, part in parts for layer in make_layers(part, f"{name} {key}")]
    raise cv.InputError(f"{name} holds a {type(work).__name__}, which no layer can show. Open it with cardioviz.load.")


def _make_recording_layer(movie: cv.Movie, name: str) -> LayerData:
    interval_ms, pixel_mm = getattr(movie, "interval_ms", None), getattr(movie, "pixel_mm", None)
    frames, attributes = movie.voltage, dict[str, Any](metadata={"interval_ms": interval_ms})
    if interval_ms or pixel_mm:
        spatial_count = frames.ndim - 1
        attributes["scale"] = (interval_ms or 1, *[pixel_mm or 1] * spatial_count)
        attributes["units"] = ("ms" if interval_ms else "pixel", *["mm" if pixel_mm else "pixel"] * spatial_count)
        attributes["translate"] = (float(movie.time[0]), *[0] * spatial_count)
    if not isinstance(frames, np.ndarray):  # napari would read more of a movie on disk
        attributes["contrast_limits"] = get_field_colours(name="frames", sample=frames[:: 1 + len(frames) // 4])[1]
    return _make_image(frames, name, **attributes)


def _make_field_layers(
    work: cv.Movie | cv.State, name: str, metadata: dict[str, float], **attributes: Any
) -> list[LayerData]:
    """The voltage is on top, and the other fields are hidden."""
    voltage_name, *others = work.fields
    layers = []
    for key in (*others, voltage_name):
        is_voltage, values = key == voltage_name, work[key]
        stride = 1 + len(values) // SAMPLE_FRAME_COUNT if isinstance(work, cv.Movie) else 1  # a movie may be on disk
        sample = None if voltage_name == VOLTAGE or key == "voltage" else values[::stride]
        layer_name = name if is_voltage else f"{name} {key}"
        layers.append(
            make_field_layer(values, layer_name, key, sample, visible=is_voltage, metadata=metadata, **attributes)
        )
    return layers


def add_layers(viewer: Any, layers: list[LayerData]) -> list[Layer]:
    return [viewer.add_layer(create_layer(layer)) for layer in layers]


def create_layer(layer: LayerData) -> Layer:
    created = Layer.create(*layer)
    if layer[2] == "surface" and (units := layer[1].get("units")):  # napari drops them if the values have a time axis
        created.units = ["pixel"] * (created.ndim - len(units)) + list(units)
    return created


def remove_layers(viewer: Any, layers: list[Layer]) -> list[Layer]:
    """Remove and return those of the `layers` that are in `viewer`."""
    removed = [layer for layer in layers if layer in viewer.layers]
    for layer in removed:
        viewer.layers.remove(layer)
    return removed
