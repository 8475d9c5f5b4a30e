"""Converts a measurement to layers, in the indices of its movie. It needs no viewer, so it runs on any thread."""

from typing import Any

import numpy as np
import pandas as pd
from napari.utils.colormaps import Colormap, ensure_colormap

import cardioviz as cv
from cardioviz.extension import colours
from napari_cardioviz.layers import VERDICT_KEY, LayerData, make_map_layer

ARROW_COUNT = 1000
NORMALISED_NAME, MASK_NAME, CAPTIONS_NAME = "Normalised movie", "Masked pixels", "Captions"
TRANSLUCENT_LEVELS = 0.15, 0.6  # of the amplitude: invisible below the first, and nearly opaque above the second
CONTOURS: dict[str, tuple[str, Any, float]] = {  # the width is a fraction of the frame
    "activation": ("Isochrones", cv.analysis.isochrones, 0.004),
    "alternans": ("Nodal lines", cv.analysis.find_nodal_lines, 0.008),
}


def make_backdrop(inspector: cv.MovieInspector, has_movie: bool) -> list[LayerData]:
    """Return a recording's anatomy and, if `has_movie`, its normalised movie and the pixels that are not measured."""
    layers: list[LayerData] = []
    if (record := inspector.waves.preprocessing) and not record.is_normalized:
        low, high = np.nanquantile(record.brightness, [0, 0.995])
        limits = min(low, 0.5 * high), high + 0.3 * abs(high) + (high == low)  # dim, so that overlays stand out
        layers.append((record.brightness, {"name": "Anatomy", "contrast_limits": limits, "rgb": False}, "image"))
    if has_movie or not layers:
        style = {"colormap": _make_translucent_colormap(), "contrast_limits": (0, 1), "rgb": False}
        style["metadata"] = {VERDICT_KEY: inspector.waves.trust} if inspector.waves.trust else {}
        layers.append((inspector.waves.voltage, {"name": NORMALISED_NAME} | style, "image"))
    if has_movie and not inspector.signal_mask.all():
        style = {"colormap": Colormap(["#00000000", colours.BORDER], name="mask"), "contrast_limits": (0, 1)}
        layers.append((np.uint8(~inspector.signal_mask), {"name": MASK_NAME, "rgb": False} | style, "image"))
    return layers


def make_denoising_pane(title: str, frames: np.ndarray) -> LayerData:
    colormap, limits = colours.VOLTAGE_COLOURMAP, (-0.1, 1.1)
    if title == "Uncertainty":
        colormap, limits = "viridis", (0, float(np.nanquantile(frames[:: 1 + len(frames) // 50], 0.99)) + 1e-6)
    return frames, {"name": title, "colormap": colormap, "contrast_limits": limits, "rgb": False}, "image"


def _make_translucent_colormap() -> Colormap:
    levels = np.linspace(0, 1, 64)
    rgba = ensure_colormap(colours.VOLTAGE_COLOURMAP).map(0.3 + 0.7 * levels)
    rgba[:, 3] = np.interp(levels, TRANSLUCENT_LEVELS, (0, 0.9))
    return Colormap(rgba, name="translucent at rest")


def make_captions(names: list[str], positions: list[Any]) -> LayerData:
    text = {"string": names, "color": colours.SCAR, "size": 10, "anchor": "center"}
    style = {"size": 0, "face_color": "transparent", "canvas_size_limits": (0, 0), "text": text}
    return np.array(positions), {"name": CAPTIONS_NAME} | style, "points"


def make_overlays(name: str, output: Any, shape: tuple[int, ...], outputs: list[Any]) -> list[LayerData]:
    """Return the layers for the `output` of the measurement `name`, on frames of `shape` and the scale of `outputs`."""
    if len(shape) == 1:  # particles
        return []
    if isinstance(output, cv.analysis.Map):
        blending = "translucent_no_depth" if len(shape) == 3 else "translucent"  # or its movie's volume would hide it
        layers = [make_map_layer(output, *outputs, blending=blending)] if np.isfinite(output.values).any() else []
        if name in CONTOURS and len(shape) == 2 and min(shape) > 1:
            title, trace_lines, width = CONTOURS[name]
            if len(lines := trace_lines(output)):
                layers.append(_make_segments(title, lines, "line", ["y_px", "x_px"], "black", width * max(shape)))
        return layers + (_make_arrows(output) if isinstance(output, cv.analysis.Velocity) else [])
    if name == "phase":
        style = {"colormap": colours.PHASE_COLOURMAP, "contrast_limits": (-np.pi, np.pi), "rgb": False}
        return [(output, {"name": "Phase (rad)"} | style, "image")]
    if name == "rotors" and len(output):
        return _make_rotor_layers(output, max(shape) / 35)
    if name == "filaments" and output["filament"].duplicated().any():
        axes = ["frame", "z_px", "y_px", "x_px"]
        return [_make_segments("Filaments", output, "filament", axes, colours.FILAMENT, 1)]
    return []


def _make_arrows(velocity: cv.analysis.Velocity) -> list[LayerData]:
    speeds = velocity.values
    stride = max(2, round((speeds.size / ARROW_COUNT) ** (1 / speeds.ndim)))
    starts = stride * np.argwhere(np.isfinite(speeds[(slice(None, None, stride),) * speeds.ndim]))
    arrows = 0.9 * stride * velocity.vectors[*starts.T] / speeds[*starts.T][:, None]
    attributes = {"name": "Direction", "edge_color": "white", "edge_width": stride / 4, "vector_style": "triangle"}
    return [(np.stack([starts, arrows], 1), attributes, "vectors")] if len(starts) else []


def _make_segments(name: str, table: pd.DataFrame, key: str, axes: list[str], colour: str, width: float) -> LayerData:
    """Return the polylines that the column `key` identifies as vectors, which napari draws far faster than shapes."""
    ends = table.groupby(key)[axes].shift(-1)
    if "closed" in table:
        ends = ends.fillna(table[table["closed"]].groupby(key)[axes].transform("first"))
    segments = np.stack([table[axes], ends - table[axes]], 1)[ends[axes[0]].notna()]
    return segments, {"name": name, "edge_color": colour, "edge_width": width, "vector_style": "line"}, "vectors"


def _make_rotor_layers(table: pd.DataFrame, size: float) -> list[LayerData]:
    positions = table[["track", "frame", "y_px", "x_px"]].to_numpy()
    face_colours = table["sense"].map(colours.SENSE_COLOURS).tolist()
    style = {"face_color": face_colours, "border_color": "black", "size": size, "projection_mode": "none"}
    return [
        (positions, {"name": "Tracks", "tail_length": 30, "blending": "translucent"}, "tracks"),
        (positions[:, 1:], {"name": "Rotors", "features": table} | style, "points"),
    ]
