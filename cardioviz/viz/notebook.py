"""Notebook display of results as images or animations, without a screen or Qt."""

import base64
import html
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from cardioviz.analysis.maps import Map
from cardioviz.core.errors import CardiovizError
from cardioviz.core.progress import ignore_progress
from cardioviz.core.units import FRAMES_PER_SECOND
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.heart import Heart
from cardioviz.inference.inpainting.results import Estimate, Volume
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.ppg import Recording, Screening
from cardioviz.ppg.windows import WINDOW_SECONDS
from cardioviz.viz import colours
from cardioviz.viz.pictures import render_frames, render_map
from cardioviz.viz.ppg_page import draw_timeline

MAX_FRAMES, MAX_PIXELS = 60, 2**24  # of an animation, since the notebook file stores it


def render_result(result: Any) -> dict[str, Any]:
    """Return the MIME bundle of `result`. Viewers without HTML use the image, and terminals the text."""
    text = str(result.trust) if isinstance(result, Heart) else repr(result)
    try:
        images = _render_images(result)
    except CardiovizError as error:  # such as no OpenGL for a heart
        return {"text/plain": f"{text}\n{error}"}
    return make_mimebundle(images, text)


def make_mimebundle(images: list[np.ndarray], text: str) -> dict[str, Any]:
    if not images:
        return {"text/plain": text}
    png = base64.b64encode(encode_images(images[-1:])).decode()
    source = f"png;base64,{png}"
    if len(images) > 1:
        source = f"gif;base64,{base64.b64encode(encode_images(images)).decode()}"
    markup = f'<img src="data:image/{source}"><pre style="white-space: pre-wrap">{html.escape(text)}</pre>'
    return {"text/plain": text, "image/png": png, "text/html": markup}


def encode_images(images: Iterable[np.ndarray]) -> bytes:
    """Encode one image as PNG, or several as GIF."""
    (first, *rest), stream = map(Image.fromarray, images), io.BytesIO()
    if rest:
        frame_ms = max(1000 // FRAMES_PER_SECOND, 1000 // len(rest))
        first.save(stream, "GIF", save_all=True, append_images=rest, duration=frame_ms, loop=0)
    else:
        first.save(stream, "PNG", compress_level=1)
    return stream.getvalue()


def _render_images(result: Any) -> list[np.ndarray]:
    result = result.as_movie() if isinstance(result, Heart) else result
    if isinstance(result, Movie):
        count = np.clip(MAX_PIXELS // result.tissue.mask.size, 1, MAX_FRAMES)
        frames = range(len(result))[:: -max(1, -(-len(result) // count))][::-1]
        return list(render_frames(result, frames, None, "surface", ignore_progress))
    if isinstance(result, Map):
        return [render_map(result, has_verdict=False)]  # the text has it
    figure = Figure(figsize=(9, 2.8), dpi=80, layout="constrained")
    if isinstance(result, Screening):
        rate_axes, lane_axes = figure.subplots(2)
        draw_timeline(rate_axes, lane_axes, result)
    elif isinstance(result, Recording):
        _plot_recording(figure.subplots(), result)
    elif panes := _get_panes(result):
        figure.set_figwidth(3.4 * len(panes))
        axes_row = figure.subplots(1, len(panes), squeeze=False)[0]
        for axes, (title, (values, colourmap)) in zip(axes_row, panes.items(), strict=True):
            layer = values[len(values) // 2] if values.ndim == 3 else values
            figure.colorbar(axes.imshow(layer, colourmap))
            axes.set(title=title + ", middle layer" * (values.ndim == 3), xticks=[], yticks=[])
    else:
        return []
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return [np.asarray(Image.open(stream).convert("RGB"))]


def _get_panes(result: Any) -> dict[str, tuple[np.ndarray, str]]:
    """Return the values and colour map of each pane, by title. Particles have no grid, and so no panes."""
    panes, voltage_colourmap = {}, colours.VOLTAGE_COLOURMAP
    if isinstance(result, Estimate):
        last: Any = ... if isinstance(result, Volume) else -1
        panes = {"Mean": (result.mean[last], voltage_colourmap), "One draw": (result.draws[0][last], voltage_colourmap)}
        panes["Spread"] = result.spread[last], "viridis"
    elif isinstance(result, State):
        for name, values in result.fields.items():
            panes[name] = values, voltage_colourmap if values is result.voltage else colours.STATE_COLOURMAP
    elif isinstance(result, Tissue):
        panes = {"Tissue": (result.mask.astype(np.uint8), "gray")}
    return {title: pane for title, pane in panes.items() if pane[0].ndim > 1}


def _plot_recording(axes: Any, recording: Recording) -> None:
    signal = recording.signal[: round(WINDOW_SECONDS * recording.rate)]
    axes.plot(np.arange(len(signal)) / recording.rate, signal, color=colours.WAVEFORM_COLOURS["denoised"], lw=1)
    axes.set(xlabel="The first seconds")
