"""Layers to and from saved work. The file's result is what `cardioviz.load` gives; its view restores the layers."""

from typing import Any

import numpy as np

from napari_cardioviz.layer_state import TRANSFORM_KEYS, decode_layer_state, encode_layer_state
from napari_cardioviz.layers import OPENED_KEY, VERDICT_KEY, LayerData, get_linked_work, link_layer_data, make_layers


def get_finest_level(layer: LayerData) -> Any:
    data, attributes, _ = layer
    return data[0] if attributes.get("multiscale") else data


def _get_arrays(layer: LayerData) -> Any:
    return [np.asarray(part) for part in layer[0]] if layer[2] == "surface" else np.asarray(get_finest_level(layer))


def encode_layers(layers: list[LayerData]) -> tuple[Any, list[list[dict[str, Any]]]]:
    """Return the results that `layers` show, by name if there are several, and for each the states of its layers.

    For a layer that shows no result, it is the layer's array.
    """
    results: dict[Any, tuple[str, Any]] = {}
    states: dict[Any, list[dict[str, Any]]] = {}
    for layer in layers:
        get_result, state = get_linked_work(layer), encode_layer_state(layer)
        key = get_result or id(layer)
        if key not in results:
            results[key] = layer[1]["name"], get_result() if get_result else _get_arrays(layer)
        if get_result and (layer[2] != "image" or isinstance(results[key][1], np.ndarray)):
            state["data"] = _get_arrays(layer)  # the result alone does not give this layer
        states.setdefault(key, []).append(state | {"is_derived": bool(get_result)})
    named = dict(results.values())
    return named if len(named) > 1 else next(iter(named.values())), list(states.values())


def decode_layers(result: Any, states: list[dict[str, Any]], name: str) -> list[LayerData]:
    """Return the layers of one `result` of `encode_layers`."""
    layers: list[LayerData] = []
    if images := [state for state in states if state["is_derived"] and "data" not in state]:
        regenerated = [layer for layer in make_layers(result, name) if layer[2] == "image"]
        is_matched = len(images) == len(regenerated)  # otherwise it is unknown which layers were saved
        for index, (data, attributes, layer_type) in enumerate(regenerated):
            saved = decode_layer_state(data, images[index if is_matched else 0])[1]
            fixed_keys = {"metadata", "name"} if VERDICT_KEY in attributes["metadata"] else {"metadata"}
            keys = saved.keys() - fixed_keys if is_matched else saved.keys() & TRANSFORM_KEYS
            if len(saved["scale"]) == data.ndim:
                attributes = attributes | {key: saved[key] for key in keys}
            layers.append((data, attributes, layer_type))
    for state in states:
        if "data" in state or not state["is_derived"]:
            layers.append(decode_layer_state(state.get("data", result), state))
            layers[-1][1]["metadata"][OPENED_KEY] = True
            if state["is_derived"] and state["type"] == "surface":
                link_layer_data(layers[-1], lambda: result)
    return layers
