"""The pages of a study's report. Importing this module imports matplotlib."""

import functools
import itertools
import textwrap
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from cardioviz.analysis.recording_summary import RecordingSummary
from cardioviz.analysis.studies import Study, StudyEntry
from cardioviz.viz.recording_page import (
    LINE_LENGTH,
    MARKER_COLOUR,
    MIN_ALTERNANS_LIMIT,
    create_page,
    draw_recording_page,
    shorten_label,
)

REPORT_STYLE = {
    "pdf.fonttype": 42,  # text stays editable
    "text.parse_math": False,  # a file's name may hold dollar signs
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # automatic placement lays out each axes again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}
ROWS_PER_PAGE, LINES_PER_PAGE, LABEL_LENGTH = 32, 44, 36
MeasuredEntry = tuple[StudyEntry, RecordingSummary]


def plan_pages(study: Study) -> list[Callable[[], Figure]]:
    """Return a function that draws each page, to be called under `REPORT_STYLE`."""
    measured = [(entry, entry.summary) for entry in study.entries if entry.summary]
    groups: dict[str, list[MeasuredEntry]] = {}  # an axis has one unit, and the velocity's implies the time's
    for entry, summary in measured:
        groups.setdefault(summary.velocity.unit, []).append((entry, summary))
    overview_rows = [
        rows for group in groups.values() for rows in itertools.batched(group, ROWS_PER_PAGE, strict=False)
    ]
    text_pages = itertools.batched(_describe_study(study), LINES_PER_PAGE, strict=False)
    return [
        *(functools.partial(_draw_overview, study, rows) for rows in overview_rows),
        *(functools.partial(create_page, "Failures and settings", list(lines)) for lines in text_pages),
        *(functools.partial(draw_recording_page, *pair) for pair in measured),
    ]


def _draw_overview(study: Study, rows: Sequence[MeasuredEntry]) -> Figure:
    measured_count = len(study.entries) - len(study.failures)
    status = f"{measured_count} of {len(study.entries)} recordings were measured."
    status += " The page of failures has the causes." * bool(study.failures)
    figure = create_page(
        "Overview", [status, "A dot is one beat's median over the pixels. A bar is the recording's median."]
    )
    unit, speed = rows[0][1].time_unit, rows[0][1].velocity
    titles = {
        f"cycle_length_{unit}": f"Cycle length\n({unit})",
        f"apd80_{unit}": f"APD80\n({unit})",
        f"rise_time_{unit}": f"Rise time\n({unit})",
        speed.column: f"Velocity\n({speed.unit})",
        "amplitude_alternans_relative": "Amplitude alternans\n(relative)",
        "snr": "Signal to noise\n(ratio)",
    }
    bottom = 0.83 - min(0.75, 0.1 * len(rows))
    layout = {"left": 0.24, "right": 0.96, "top": 0.83, "bottom": bottom, "wspace": 0.2}
    panels = figure.subplots(1, len(titles), gridspec_kw=layout)
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for index, (_, summary) in enumerate(rows):
            if len(values := summary.table[column].dropna()):
                axes.plot([values.median()] * 2, [index - 0.35, index + 0.35], color=MARKER_COLOUR, zorder=3)
                if values.nunique() > 1:
                    offsets = np.linspace(-0.2, 0.2, len(values))  # in the order of the beats
                    axes.plot(values, index + offsets, "o", color="#2b5f9e", markersize=3, alpha=0.7, markeredgewidth=0)
        for index in range(0, len(rows), 2):
            axes.axhspan(index - 0.5, index + 0.5, color="#f0f2f5", linewidth=0, zorder=0)
        limit = max(1.05 * axes.get_xlim()[1], MIN_ALTERNANS_LIMIT * ("alternans" in column))
        axes.set(title=title, xlim=(0, limit), ylim=(len(rows) - 0.5, -0.5), yticks=[])
        axes.locator_params("x", nbins=3)
    panels[0].set_yticks(range(len(rows)), [shorten_label(entry.label, LABEL_LENGTH) for entry, _ in rows])
    return figure


def _describe_study(study: Study) -> list[str]:
    sections = {
        "Not measured": [f"{entry.label}: {entry.error}" for entry in study.failures],
        "Warnings": [f"{entry.label}: {entry.warning}" for entry in study.entries if entry.warning],
        "Skipped, as single images, masks or backgrounds": study.skipped_files,
        f"Settings of cardioviz {study.version}. None means read from each file, or set from its data": [
            f"{name}={value!r}" for name, value in study.settings.items()
        ],
    }
    wrapper = textwrap.TextWrapper(LINE_LENGTH, " " * 4, " " * 8, break_on_hyphens=False)
    return [
        line
        for heading, items in sections.items()
        if items
        for line in ("", f"{heading}:", *itertools.chain.from_iterable(map(wrapper.wrap, items)))
    ]
