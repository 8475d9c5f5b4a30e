"""The type, transform and appearance of napari layers, as plain values that `cardioviz.save` takes."""

from typing import Any

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS, DirectLabelColormap

from napari_cardioviz.layers import LayerData

TRANSFORM_KEYS = ("scale", "translate", "rotate", "shear", "affine", "units")
COMMON_KEYS = ("name", *TRANSFORM_KEYS, "axis_labels", "opacity", "blending", "visible")
LAYER_KEYS = {
    "image": ("rgb", "contrast_limits", "gamma"),
    "labels": ("features",),
    "points": ("features", "size", "symbol", "face_color", "border_color"),
    "vectors": ("features", "edge_color", "edge_width", "length", "vector_style"),
    "tracks": ("features", "tail_length"),
    "surface": ("contrast_limits", "gamma", "shading"),
}


def encode_layer_state(layer: LayerData) -> dict[str, Any]:
    """Return everything but the data of a layer."""
    _, attributes, layer_type = layer
    state = {key: attributes[key] for key in (*COMMON_KEYS, *LAYER_KEYS[layer_type])}
    state["units"] = [str(unit) for unit in state["units"]]
    state["affine"] = np.asarray(state["affine"])
    state["metadata"] = {
        key: value
        for key, value in attributes["metadata"].items()
        if isinstance(key, str) and isinstance(value, str | int | float)
    }
    if layer_type in ("image", "surface") and attributes["colormap"]["name"] in AVAILABLE_COLORMAPS:
        state["colormap"] = {key: attributes["colormap"][key] for key in ("name", "colors", "controls")}
    elif layer_type == "labels" and isinstance(attributes["colormap"], DirectLabelColormap):
        state["label_colors"] = list(attributes["colormap"].color_dict.items())
    elif layer_type == "points":
        state["symbol"] = [str(symbol) for symbol in state["symbol"]] or "disc"
    elif layer_type == "tracks":
        state["graph"] = list(attributes["graph"].items())
    # An empty layer takes no empty arrays of sizes or colours.
    state = {key: value for key, value in state.items() if not isinstance(value, np.ndarray) or value.size}
    return {"type": layer_type, "state": state}


def decode_layer_state(data: Any, encoded: dict[str, Any]) -> LayerData:
    layer_type, state = encoded["type"], encoded["state"]
    keys = (*COMMON_KEYS, *LAYER_KEYS[layer_type], "metadata", "colormap")
    attributes = {key: state[key] for key in keys if key in state}
    if "graph" in state:
        attributes["graph"] = dict(state["graph"])
    if "label_colors" in state:
        attributes["colormap"] = dict(state["label_colors"])
    if layer_type == "surface":  # its constructor takes no transform for the time axis of its values
        data, ndim = tuple(data), data[0].shape[1]
        attributes |= {key: attributes[key][-ndim:] for key in ("scale", "translate", "units", "axis_labels")}
        attributes["shear"] = attributes["shear"][-ndim * (ndim - 1) // 2 :]
        attributes["rotate"] = np.array(attributes["rotate"])[-ndim:, -ndim:]
        attributes["affine"] = attributes["affine"][-ndim - 1 :, -ndim - 1 :]
    return data, attributes, layer_type
