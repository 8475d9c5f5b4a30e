"""napari's sample data. A voltage layer has its frame interval in its metadata."""

from typing import Any

import numpy as np

import cardioviz as cv
from cardioviz.extension import Reporter, colours, simulate_camera, simulate_example
from napari_cardioviz.background import ignore
from napari_cardioviz.layers import LayerData, make_layers


def _make_voltage_layer(voltage: np.ndarray, name: str, **metadata: Any) -> LayerData:
    attributes = {"name": name, "colormap": colours.VOLTAGE_COLOURMAP, "contrast_limits": (0, 1)}
    return voltage, attributes | {"metadata": metadata}, "image"


def simulate_movie(progress: Reporter = ignore) -> list[LayerData]:
    """Return a movie of rotors that is long enough for every measurement."""
    return make_layers(simulate_example(cv.Tissue.sheet(), "chaotic", 200, 1, 2, progress), "Simulated movie")


def simulate_rotors(progress: Reporter = ignore) -> list[LayerData]:
    """Return five frames of chaotic waves."""
    voltage = simulate_example(cv.Tissue.sheet(), "chaotic", 5, 3, 2, progress).voltage
    return [_make_voltage_layer(voltage, "Rotors", interval=3)]


def simulate_camera_movie(progress: Reporter = ignore) -> list[LayerData]:
    """Return rotors in a round dish, with camera noise, an inverted dye and photobleaching."""
    dish = np.hypot(*np.ogrid[-49.5:50, -49.5:50]) < 49
    voltage = simulate_example(cv.Tissue(dish), "chaotic", 60, 1.4, 2, progress).voltage
    return [(simulate_camera(voltage, dish), {"name": "Camera movie", "contrast_limits": (20_000, 31_000)}, "image")]


def simulate_wall(progress: Reporter = ignore) -> list[LayerData]:
    """Return the layers of a bulk with scroll waves."""
    return make_wall_layers(simulate_example(cv.Tissue.bulk(), "bulk", 5, 8, 1, progress))


def make_wall_layers(movie: cv.Movie) -> list[LayerData]:
    """Return the last volume of a bulk, and the frames of its bottom and top surfaces."""
    voltage = movie.voltage
    return [
        _make_voltage_layer(voltage[-1], "Inside"),
        _make_voltage_layer(voltage[:, -1], "Bottom", interval=movie.interval),
        _make_voltage_layer(voltage[:, 0], "Top", interval=movie.interval),
    ]


def make_ventricles() -> list[LayerData]:
    """Return a segmentation, for the heart panel's Labels button."""
    tissue = cv.ventricles()
    return [(tissue.mask.astype(np.uint8), {"name": "Ventricles", "scale": [tissue.voxel_mm or 1] * 3}, "labels")]
