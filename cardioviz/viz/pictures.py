"""Off-screen rendering of frames as RGB images."""

import contextlib
import functools
import io
import textwrap
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from PIL import Image, ImageColor, ImageDraw, ImageFont

from cardioviz.analysis.beats import choose_isochrone_levels
from cardioviz.analysis.maps import Map
from cardioviz.core.progress import Progress, Reporter
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.viz import colours
from cardioviz.viz.map_scales import compute_map_scale, is_activation
from cardioviz.viz.map_viewport import MAP_WINDOW_SIZE, MAP_ZOOM, MapViewport
from cardioviz.viz.scene import TissueViewport, create_plotter, is_drawn_in_3d, reset_camera

THUMBNAIL_SIDE = 48
PANE_SIDE, MARGIN, LINE_HEIGHT, FONT_SIZE = 384, 8, 22, 15
SCAR_INDEX = 255


def render_frames(
    movie: Movie, frames: range, field: str | None, style: str, progress: Reporter
) -> Iterator[np.ndarray]:
    """Yield `frames` labelled with time and verdict. Hearts and particles are in 3D; a bulk shows its middle layer."""
    verdict, colour, field = "", colours.TEXT, field or next(iter(movie.fields))
    if movie.trust:
        status = "accepted" if movie.trust.accepted else "REJECTED"
        verdict = f"Solved from a start that was {status}."
        if movie.seed is not None or not movie.model:
            verdict = f"Generated; {status} by its check against the solver."
        colour = colours.STATUS_COLOURS["matching" if movie.trust.accepted else "wrong"]
    render = _render_3d_panes if is_drawn_in_3d(movie.tissue) else _render_2d_panes
    with contextlib.closing(render(movie, frames, field, style)) as panes:
        for index, pane in zip(frames, panes, strict=False):
            yield compose_page([(f"{field} at {movie.format_time(index)}", pane)], verdict, colour, 1)
            progress(Progress((index + 1) / len(movie)))


def _render_2d_panes(movie: Movie, frames: range, field: str, style: str) -> Generator[Image.Image]:
    mask: Any = movie.tissue.mask
    layer: Any = len(mask) // 2 if mask.ndim == 3 else ...
    scale = colours.get_colour_scale(movie, field)
    for index in frames:
        yield render_pane(movie[field][index][layer], mask[layer], scale)


def _render_3d_panes(movie: Movie, frames: range, field: str, style: str) -> Generator[Image.Image]:
    plotter = create_plotter(1, off_screen=True)
    with contextlib.closing(plotter):
        viewport = TissueViewport(
            plotter, 0, movie.tissue, style, field, False, scale=colours.get_colour_scale(movie, field)
        )
        reset_camera(plotter, movie.tissue)
        for index in frames:
            viewport.show(State({field: movie[field][index]}))
            plotter.render()
            yield Image.fromarray(plotter.screenshot())


def render_map(values: Map, style: str = "surface", onto: Any = None, has_verdict: bool = True) -> np.ndarray:
    """Return a map with its colour bar and isochrones: on a heart or a surface from two sides, or else as an image."""
    if onto is None and not is_drawn_in_3d(values.tissue):
        panes = [("Middle layer" * (values.values.ndim == 3), _render_flat_map(values))]
    else:
        plotter = create_plotter(1, off_screen=True, window_size=MAP_WINDOW_SIZE)
        with contextlib.closing(plotter):
            viewport = MapViewport(plotter, 0, values.tissue, style, onto=onto)
            viewport.show(values)
            reset_camera(plotter, values.tissue, MAP_ZOOM)
            panes = [("", Image.fromarray(plotter.screenshot()))]
            reset_camera(plotter, values.tissue, MAP_ZOOM, is_opposite=True)
            plotter.render()
            panes.append(("The opposite side", Image.fromarray(plotter.screenshot())))
    trust = values.trust if has_verdict else None
    colour = colours.STATUS_COLOURS["matching" if trust and trust.accepted else "wrong"]
    return compose_page(panes, f"Its movie: {trust}" if trust else "", colour, 3 * bool(trust))


def _render_flat_map(values: Map) -> Image.Image:
    from matplotlib import style
    from matplotlib.figure import Figure

    layer = values.values[len(values.values) // 2] if values.values.ndim == 3 else values.values
    (colourmap, low, high), stream = compute_map_scale(values), io.BytesIO()
    with style.context("dark_background"):
        figure = Figure(figsize=(6, 4.5), dpi=80, layout="constrained")
        axes = figure.subplots()
        figure.colorbar(axes.imshow(layer, colourmap, vmin=low, vmax=high), label=values.label)
        if is_activation(values) and min(layer.shape) > 1 and len(levels := choose_isochrone_levels(layer, None)[0]):
            axes.contour(layer, levels, colors=colours.ISOCHRONE, linewidths=0.8, linestyles="solid")
        axes.set_axis_off()
        figure.savefig(stream, format="png", facecolor=colours.BACKGROUND)
    return Image.open(stream).convert("RGB")


def render_thumbnail(tissue: Tissue, state: State) -> np.ndarray:
    """Return an image of the voltage on the tissue's outside, viewed along y with z up."""
    mask, voltage = tissue.mask, state.voltage
    if not tissue.is_grid:
        points = tissue.get_node_points()[:, ::-1]
        indices = ((points - points.min(0)) * (THUMBNAIL_SIDE - 1) / np.ptp(points, axis=0).max()).astype(int).T
        mask, voltage = np.zeros((THUMBNAIL_SIDE,) * 3, bool), np.zeros((THUMBNAIL_SIDE,) * 3)
        mask[*indices], voltage[*indices] = True, state.voltage[tissue.mask]
    front = np.take_along_axis(voltage, mask.argmax(1)[:, None], 1)[:, 0]
    image = colormaps[colours.VOLTAGE_COLOURMAP](0.15 + 0.85 * front, bytes=True)[..., :3]
    return (image * mask.max(1)[..., None])[::-1]


def render_pane(
    values: np.ndarray, mask: np.ndarray, scale: colours.ColourScale, difference: bool = False
) -> Image.Image:
    fraction = np.nan_to_num(values - (0 if difference else scale.low)) / (scale.high - scale.low)
    levels = np.clip(fraction / 2 + 0.5 if difference else fraction, 0, 1) * (SCAR_INDEX - 1)
    image = Image.fromarray(np.where(mask, levels.round(), SCAR_INDEX).astype(np.uint8))
    image.putpalette(_build_palette(None if difference else scale.colourmap))
    zoom = max(1, PANE_SIDE // max(mask.shape))
    return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)


@functools.cache
def _build_palette(name: str | None) -> bytes:
    diverging = colors.LinearSegmentedColormap.from_list("difference", colours.DIFFERENCE_COLOURS)
    rgba = (colormaps[name] if name else diverging)(np.linspace(0, 1, SCAR_INDEX), bytes=True)
    return rgba[:, :3].tobytes() + bytes(ImageColor.getrgb(colours.SCAR))


def compose_page(panes: Sequence[tuple[str, Image.Image]], footer: str, colour: str, footer_lines: int) -> np.ndarray:
    width, height = max(panes[0][1].width, PANE_SIDE), panes[0][1].height
    size = (len(panes) * (width + MARGIN) + MARGIN, height + (1 + footer_lines) * LINE_HEIGHT + 2 * MARGIN)
    page = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2), colours.BACKGROUND)  # even, for H.264
    draw, font = ImageDraw.Draw(page), _load_font()
    for index, (title, pane) in enumerate(panes):
        left = MARGIN + index * (width + MARGIN)
        draw.text((left, MARGIN // 2), title, colours.TEXT, font)
        page.paste(pane, (left, LINE_HEIGHT + MARGIN // 2))
    footer = textwrap.fill(footer, 2 * size[0] // FONT_SIZE + 2)
    draw.text((MARGIN, height + LINE_HEIGHT + MARGIN), footer, colour, font)
    return np.asarray(page)


@functools.cache
def _load_font() -> ImageFont.ImageFont | ImageFont.FreeTypeFont:
    return ImageFont.load_default(FONT_SIZE)
