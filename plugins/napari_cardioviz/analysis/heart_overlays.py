"""Converts a measurement of a heart to layers on its surface. It needs no viewer, so it runs on any thread."""

from typing import Any

import numpy as np

import cardioviz as cv
from cardioviz.extension import colours
from napari_cardioviz.analysis.overlays import NORMALISED_NAME, make_overlays
from napari_cardioviz.heart_layers import HeartLayers
from napari_cardioviz.layers import LayerData

ROTOR_SIZE = 5  # in edges of the surface


def make_heart_overlays(name: str | None, output: Any, waves: cv.analysis.Waves) -> list[LayerData]:
    """Return the layers for the `output` of the measurement `name`, or for None those of the normalised movie."""
    if name not in (None, "phase", "filaments", "rotors") and not isinstance(output, cv.analysis.Map):
        return []
    heart = HeartLayers(tissue := waves.tissue)
    if isinstance(output, cv.analysis.Map):
        return heart.make_map_layers(output)
    if name == "phase":
        style: dict[str, Any] = {"colormap": colours.PHASE_COLOURMAP, "contrast_limits": (-np.pi, np.pi)}
        return heart.make_movie_layers(output, False, name="Phase (rad)", **style)
    if name is None:
        style = {"colormap": colours.VOLTAGE_COLOURMAP, "contrast_limits": (-2 * colours.REST_OFFSET, 1)}
        return heart.make_movie_layers(map(waves.grid.expand, waves.flat), name=NORMALISED_NAME, **style)
    layers = make_overlays(name, output, tissue.shape, []) if name == "filaments" else []
    if name == "rotors" and len(output):
        positions = np.column_stack([output["frame"], tissue.points[output["node"], ::-1] / tissue.voxel_size])  # type: ignore[attr-defined]
        style = {"face_color": output["sense"].map(colours.SENSE_COLOURS).tolist(), "projection_mode": "none"}
        layers = [(positions, {"name": "Rotors", "features": output, "size": ROTOR_SIZE} | style, "points")]
    scaled = [(data, attributes | heart.get_scales(True), layer_type) for data, attributes, layer_type in layers]
    return [heart.make_wall_layer(), *scaled]
