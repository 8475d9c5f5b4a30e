"""The one-page report of a PPG screening. Importing this module imports matplotlib."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cardioviz.ppg.screening import DISCLAIMER, Screening
from cardioviz.ppg.windows import WINDOW_RATE, WINDOW_SECONDS
from cardioviz.viz import ppg_summary
from cardioviz.viz.colours import BEAT_COLOURS, LANE_COLOURS, WAVEFORM_COLOURS
from cardioviz.viz.recording_page import LINE_LENGTH, create_page, shorten_label

MAX_EPISODES, MAX_EXAMPLES = 5, 3


def draw_screening_page(result: Screening) -> Figure:
    recording = result.recording
    began = f", from {recording.began:%Y-%m-%d %H:%M:%S %Z}" if recording.began else ""
    paragraphs = shorten_label(recording.summary + began, LINE_LENGTH), str(result.trust), result.findings, DISCLAIMER
    lines = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, LINE_LENGTH)]
    figure = create_page(f"PPG screening: {recording.name}".removesuffix(": "), lines)
    draw_timeline(figure.add_axes((0.09, 0.7, 0.87, 0.1)), figure.add_axes((0.09, 0.57, 0.87, 0.12)), result)
    _draw_poincare(figure.add_axes((0.78, 0.245, 0.18, 0.255)), result)
    lanes = ppg_summary.get_lanes(result)
    examples = [np.flatnonzero(lanes == name) for name in LANE_COLOURS if name in lanes][:MAX_EXAMPLES]
    for row, windows in enumerate(examples):
        _draw_window(figure.add_axes((0.09, 0.385 - 0.16 * row, 0.6, 0.095)), result, windows[len(windows) // 2])
    if result.trust.accepted:
        episodes = ppg_summary.describe_episodes(result, MAX_EPISODES) or ["None."]
        episodes += [f"and {len(result.episodes) - MAX_EPISODES:,} more"] * (len(result.episodes) > MAX_EPISODES)
        columns = {0.72: ["AF episodes", *episodes], 0.87: ["Variability", *ppg_summary.describe_variability(result)]}
        for x, (heading, *column) in columns.items():
            figure.text(x, 0.17, heading, weight="bold")
            figure.text(x, 0.16, "\n".join(column), va="top", size=6.5)
    return figure


def draw_timeline(rate_axes: Any, lane_axes: Any, result: Screening) -> None:
    """Draw the heart rate, and a lane for each rhythm and each cause of rejection."""
    image, seconds = ppg_summary.render_lanes(result)
    unit, unit_seconds = ("Hours", 3600) if seconds > 7200 else ("Minutes", 60) if seconds > 120 else ("Seconds", 1)
    times, heart_rate = ppg_summary.bin_heart_rate(result)
    rate_axes.plot(times / unit_seconds, heart_rate, ".-", color=WAVEFORM_COLOURS["denoised"], lw=0.8, markersize=3)
    rate_axes.set(xlim=(0, seconds / unit_seconds), xticks=[], ylabel="Pulse (/min)")
    extent = 0, seconds / unit_seconds, len(image) - 0.5, -0.5
    lane_axes.imshow(image, aspect="auto", interpolation="nearest", extent=extent)
    lane_axes.set(xlabel=unit, yticks=range(len(image)), yticklabels=list(LANE_COLOURS))


def _draw_poincare(axes: Any, result: Screening) -> None:
    points = ppg_summary.get_poincare_points(result)
    for name, pairs in points.items():
        axes.plot(*pairs.T, ".", color=BEAT_COLOURS[name], markersize=2, label=name)
    limits = 0, max((pairs.max() + 100 for pairs in points.values()), default=1500)
    axes.set(title="Poincaré plot", xlabel="Interval (ms)", ylabel="Next interval (ms)", xlim=limits, ylim=limits)
    if points:
        axes.legend(loc="lower left", fontsize=6, frameon=False, markerscale=3, ncols=2, columnspacing=0.5)


def _draw_window(axes: Any, result: Screening, window: int) -> None:
    values = result.waveforms(window, window + 1)["raw"][0]
    times = window * WINDOW_SECONDS + (np.arange(len(values)) + 0.5) / WINDOW_RATE
    axes.plot(times, values, color=WAVEFORM_COLOURS["raw"], lw=0.7)
    for name, points in ppg_summary.locate_beat_marks(result, times, values).items():
        axes.plot(*points.T, ".", color=BEAT_COLOURS[name], markersize=4)
    title = f"{ppg_summary.format_elapsed(window * WINDOW_SECONDS)}  {result.describe_window(window)}"
    axes.set_title(title, loc="left")
    axes.set(yticks=[], xlim=(times[0], times[0] + min(result.durations[window], WINDOW_SECONDS)))
    axes.xaxis.set_major_formatter(lambda seconds, _: ppg_summary.format_elapsed(seconds))
