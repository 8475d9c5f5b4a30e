"""A study report's page for one recording: its mean trace and six maps. Importing this module imports matplotlib."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from cardioviz.analysis import Map, Velocity, find_nodal_lines, isochrones
from cardioviz.analysis.alternans import MIN_ALTERNANS
from cardioviz.analysis.recording_summary import MIN_ALTERNANS_BEATS, RecordingSummary
from cardioviz.analysis.studies import StudyEntry
from cardioviz.core.arrays import format_shape
from cardioviz.viz.colours import MAP_COLOURMAP

PAGE_INCHES, MARGIN, LINE_LENGTH, TITLE_LENGTH = (11.69, 8.27), 0.05, 165, 80  # A4; the lengths are in characters
COLOUR_QUANTILES, MISSING_COLOUR, MARKER_COLOUR = (0.02, 0.98), "#d8dce2", "#d1452f"
MIN_ALTERNANS_LIMIT = 2 * MIN_ALTERNANS["relative"]  # of an axis, so that noise does not fill it
MAX_BEAT_LABELS, ARROWS_PER_SIDE, ROUND_STEPS = 30, 12, (1, 2, 5, 10)


def create_page(title: str, lines: list[str]) -> Figure:
    """Return a figure with `title`, and `lines` of text under it."""
    figure = Figure(PAGE_INCHES)
    figure.text(MARGIN, 0.945, shorten_label(title, TITLE_LENGTH), size=14, weight="bold")
    figure.text(MARGIN, 0.93, "\n".join(lines), va="top", linespacing=1.4)
    return figure


def shorten_label(label: str, length: int) -> str:
    """Return one line of at most `length` characters. File names usually differ at their start or their end."""
    label = " ".join(label.splitlines())
    return label if len(label) <= length else f"{label[: length // 3]}…{label[length // 3 + 1 - length :]}"


def draw_recording_page(entry: StudyEntry, summary: RecordingSummary) -> Figure:
    figure = create_page(entry.label, _describe_recording(entry, summary))
    _draw_trace(figure.add_axes((MARGIN + 0.02, 0.73, 0.88, 0.105)), summary)
    layout = {"left": MARGIN, "right": 0.89, "bottom": 0.055, "top": 0.64, "wspace": 0.45, "hspace": 0.22}
    anatomy, activation, duration, speed, snr, alternans = figure.subplots(2, 3, gridspec_kw=layout).flat
    _draw_map(anatomy, Map("Anatomy", summary.preprocessing.brightness, "counts", summary.snr.grid), "gray")
    _draw_scale_bar(anatomy, summary.snr.grid.pixel_mm, summary.snr.values.shape[1])
    _draw_map(activation, summary.activation, MAP_COLOURMAP)
    _draw_map(duration, summary.apd80, "viridis")
    _draw_map(speed, summary.velocity, "viridis")
    _draw_arrows(speed, summary.velocity)
    _draw_map(snr, summary.snr, "cividis")
    has_contours = min(summary.snr.values.shape) > 1
    if has_contours:
        levels = np.unique((contours := isochrones(summary.activation))[summary.activation.column])
        _draw_lines(activation, contours)
        if len(levels) > 1:
            activation.set_title(f"Activation, isochrones every {np.diff(levels).min():.3g} {summary.time_unit}")
    if summary.alternans:
        _draw_map(alternans, summary.alternans, "RdBu_r", MIN_ALTERNANS_LIMIT)
        if has_contours:
            _draw_lines(alternans, find_nodal_lines(summary.alternans))
    else:
        _draw_notice(alternans, f"Alternans needs {MIN_ALTERNANS_BEATS} beats or more\nat one pacing cycle length.")
    return figure


def _describe_recording(entry: StudyEntry, summary: RecordingSummary) -> list[str]:
    row = summary.table.iloc[0]
    interval = "no frame interval" if np.isnan(row["interval_ms"]) else f"{row['interval_ms']:.4g} ms a frame"
    pixel = "no pixel size" if np.isnan(row["pixel_mm"]) else f"{row['pixel_mm']:.4g} mm a pixel"
    is_paced = row["rhythm"] == "paced"
    texts = [
        f"{row['frame_count']:,} frames of {format_shape(summary.snr.values.shape)}, {interval}, {pixel}. "
        f"Whole beats: {len(summary.table)}, {row['rhythm']}. Rotors in a frame: {row['mean_rotor_count']:.2g}. "
        + ("The maps average the usual beats." if is_paced else "Activation and velocity are of the first cycle."),
        f"Preprocessing: {summary.preprocessing}" + (f"; mask {entry.mask}." if entry.mask else "."),
        f"Generated. {entry.trust} {entry.warning}" if entry.trust else entry.warning,
    ]
    return textwrap.wrap(texts[0], LINE_LENGTH) + textwrap.wrap(" ".join(texts[1:]), LINE_LENGTH, max_lines=2)


def _draw_trace(axes: Axes, summary: RecordingSummary) -> None:
    times = summary.table[f"time_{summary.time_unit}"].to_numpy()
    axes.plot(summary.time, summary.trace, color="black", linewidth=0.7)
    axes.vlines(times, 0, 1, color=MARKER_COLOUR, linewidth=0.6, transform=axes.get_xaxis_transform())
    for beat in range(0, len(times), math.ceil(len(times) / MAX_BEAT_LABELS)):
        if np.isfinite(times[beat]):
            style: dict[str, Any] = {"color": MARKER_COLOUR, "ha": "center", "va": "bottom"}
            axes.text(times[beat], 1.01, str(beat), transform=axes.get_xaxis_transform(), **style)
    axes.set(xlabel=f"Time ({summary.time_unit}), with each beat's median activation", ylabel="Mean signal")
    axes.margins(x=0)


def _draw_map(axes: Axes, values: Map, colourmap: str, min_symmetric_limit: float | None = None) -> None:
    finite = values.values[np.isfinite(values.values)]
    if not finite.size:
        _draw_notice(axes, f"{values.summary}.")
        return
    low, high = np.quantile(finite, COLOUR_QUANTILES)
    if min_symmetric_limit:
        high = max(-low, high, min_symmetric_limit)
        low = -high
    colours = colormaps[colourmap].with_extremes(bad=MISSING_COLOUR)
    image = axes.imshow(values.values, colours, vmin=low, vmax=high, interpolation="none")
    cell, ticks = axes.get_position(original=True), MaxNLocator(5, steps=ROUND_STEPS)
    bar_axes = axes.figure.add_axes((cell.x1 + 0.008, cell.y0, 0.01, cell.height))  # as tall for a narrow image
    axes.figure.colorbar(image, bar_axes, ticks=ticks, label=values.unit, extend="both")
    axes.set(title=values.name, xticks=[], yticks=[], autoscale_on=False, anchor="E")
    axes.spines[:].set_visible(False)


def _draw_notice(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", va="center", color="dimgray")
    axes.set_axis_off()


def _draw_lines(axes: Axes, contours: Any) -> None:
    lines = np.split(contours[["x_px", "y_px"]].to_numpy(), np.flatnonzero(np.diff(contours["line"])) + 1)
    axes.add_collection(LineCollection(lines, colors="black", linewidths=0.5), autolim=False)


def _draw_arrows(axes: Axes, speed: Map) -> None:
    assert isinstance(speed, Velocity)
    step = math.ceil(max(speed.values.shape) / ARROWS_PER_SIDE)
    points = np.argwhere(np.isfinite(speed.values))
    y, x = points[(points % step == step // 2).all(1)].T
    if len(y):
        along_y, along_x = 0.7 * step * speed.vectors[y, x].T / speed.values[y, x]
        axes.quiver(x, y, along_x, along_y, color="white", angles="xy", scale_units="xy", scale=1, pivot="middle")


def _draw_scale_bar(axes: Axes, pixel_mm: float | None, width_px: int) -> None:
    ticks = MaxNLocator(5, steps=ROUND_STEPS).tick_values(0, width_px * (pixel_mm or 1))
    length = ticks[1] - ticks[0]
    label, length_px = f"{length:g} {'mm' if pixel_mm else 'px'}", length / (pixel_mm or 1)
    below_image = {"bbox_to_anchor": (0, -0.02), "bbox_transform": axes.transAxes, "borderpad": 0, "pad": 0}
    style = {"size_vertical": width_px / 100, "frameon": False}
    axes.add_artist(AnchoredSizeBar(axes.transData, length_px, label, "upper left", **below_image, **style))
