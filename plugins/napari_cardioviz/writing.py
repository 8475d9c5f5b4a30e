"""napari's writers. They overwrite an existing file, which its dialog has confirmed."""

from typing import Any

import numpy as np
from napari.utils.colormaps import ensure_colormap

from cardioviz.extension import FILE_SUFFIXES, require_writable, save_with_view
from napari_cardioviz.capture import write_frames
from napari_cardioviz.dialogs import complete_suffix
from napari_cardioviz.layer_files import encode_layers, get_finest_level
from napari_cardioviz.layers import LayerData


def write_work(path: str, layers: list[LayerData]) -> list[str]:
    """Save the whole result that the layers show, with each layer's type, transform and appearance."""
    target, overwrite = complete_suffix(path, FILE_SUFFIXES["saved"])
    save_with_view(*encode_layers(layers), target, overwrite)
    return [str(target)]


def write_video(path: str, layers: list[LayerData]) -> list[str]:
    """Write an image stack along its first axis, in its colormap. A volume becomes its maximum projection."""
    target, overwrite = complete_suffix(path, FILE_SUFFIXES["picture"])
    require_writable(target, FILE_SUFFIXES["picture"], overwrite)
    _, attributes, _ = image = next(layer for layer in layers if layer[2] == "image")
    stack, (low, high) = get_finest_level(image), attributes["contrast_limits"]
    palette = ensure_colormap(attributes["colormap"]).map(np.linspace(0, 1, 256) ** attributes["gamma"])
    palette, frame_ndim = (255 * palette).astype(np.uint8), 3 if attributes["rgb"] else 2

    def render_frame(frame: Any) -> np.ndarray:
        frame = np.asarray(frame, np.float32)
        projection = np.fmax.reduce(frame.reshape(-1, *frame.shape[-frame_ndim:]))
        levels = np.rint(255 * np.nan_to_num((projection - low) / (high - low)).clip(0, 1)).astype(np.uint8)
        return levels if attributes["rgb"] else palette[levels]

    indices = range(getattr(stack, "first_index", 0), len(stack))
    frames = [stack] if stack.ndim == frame_ndim else (stack[index] for index in indices)
    write_frames(map(render_frame, frames), target, overwrite)
    return [str(target)]
