"""A 12-lead ECG on millimetre paper."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cardioviz.analysis.ecg import LEADS
from cardioviz.analysis.ecg_intervals import describe_intervals
from cardioviz.core.trust import get_trust

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

PAPER, FINE_LINE, BOLD_LINE, INK = "#fffafa", "#fbe0e0", "#f0a8a8", "#1a1a1a"
ROW_COUNT, COLUMN_COUNT, ROW_MM, MARGIN_MM, MM_PER_INCH = 3, 4, 25, 5, 25.4
MIN_COLUMN_MS, SHORT_MS, COLUMN_MS = 700, 1600, 2400  # a short record is drawn at 50 mm/s; of a long one, the end
MAX_DEFLECTION_MM = 25


class Curve(NamedTuple):
    """A lead's trace in mm from the paper's top left corner, where y is negative."""

    name: str
    x: np.ndarray
    y: np.ndarray
    label_position: tuple[float, float]


class EcgLayout(NamedTuple):
    curves: list[Curve]
    width: float
    height: float
    caption: str


def arrange_leads(ecg: "pd.DataFrame") -> EcgLayout:
    """Place the leads in four simultaneous columns. A long record also gets a rhythm strip of lead II."""
    intervals, times = describe_intervals(ecg), ecg["time_ms"].to_numpy()
    is_short = np.ptp(times) <= SHORT_MS
    speed, span = (0.05, max(MIN_COLUMN_MS, np.ptp(times))) if is_short else (0.025, min(np.ptp(times), COLUMN_MS))
    column_mm = MARGIN_MM * (int(np.ceil(span * speed / MARGIN_MM)) + 1)
    peak = max(ecg[list(LEADS)].abs().max().max(), 1e-9)
    gain = min(10 * 2 ** np.floor(np.log2(MAX_DEFLECTION_MM / (10 * peak))), 40 if ecg.attrs.get("is_atrial") else 10)

    def place(name: str, row: int, column: int, span: float) -> Curve:
        shown, baseline = times >= times[-1] - span, -ROW_MM * (row + 0.8)
        x = MARGIN_MM + column * column_mm + speed * (times[shown] - times[shown][0])
        return Curve(name, x, baseline + gain * ecg[name].to_numpy()[shown], (x[0] + 5, baseline + 7))

    curves = [place(name, index % ROW_COUNT, index // ROW_COUNT, span) for index, name in enumerate(LEADS)]
    curves += [] if is_short else [place("II", ROW_COUNT, 0, (COLUMN_COUNT * column_mm - MARGIN_MM) / speed)]
    caption = f"{1000 * speed:g} mm/s, {gain:g} mm/mV"
    caption += f". {'' if span == MIN_COLUMN_MS else 'First beat: '}{intervals}" * bool(intervals)
    height = ROW_MM * (ROW_COUNT + (not is_short)) + 2 * MARGIN_MM
    return EcgLayout(curves, COLUMN_COUNT * column_mm + MARGIN_MM, height, caption)


def list_grid_lines(layout: EcgLayout, step: int) -> np.ndarray:
    """Return the segments (n, 2, xy) of the lines at every `step` mm."""
    vertical = [[(x, 0), (x, -layout.height)] for x in np.arange(0, layout.width + 0.1, step)]
    return np.array(vertical + [[(0, -y), (layout.width, -y)] for y in np.arange(0, layout.height + 0.1, step)])


def plot_ecg(ecg: "pd.DataFrame") -> "Figure":
    """Draw a 12-lead ECG on paper, at its true size, with the QRS duration, the QT interval and any verdict.

    Parameters
    ----------
    ecg : DataFrame
        From `compute_ecg`, `predict_ecg` or an `Episode`.

    Returns
    -------
    matplotlib.figure.Figure
        `export(ecg, "ecg.pdf")` writes it.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((5, 33)).assign_velocity(60), cv.load_cell_model("mitchell-schaeffer")
    >>> ecg = cv.analysis.predict_ecg(cv.analysis.predict_activation(tissue, cell, (0, 0, 0)), cell)
    >>> len(cv.plot_ecg(ecg).axes[0].lines)
    12
    """
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    layout, caption_mm = arrange_leads(ecg), 14
    figure = Figure((layout.width / MM_PER_INCH, (layout.height + caption_mm) / MM_PER_INCH))
    bottom = caption_mm / (layout.height + caption_mm)
    axes = figure.add_axes((0, bottom, 1, 1 - bottom), xlim=(0, layout.width), ylim=(-layout.height, 0))
    axes.set_axis_off()
    for step, colour, width in ((1, FINE_LINE, 0.3), (5, BOLD_LINE, 0.5)):
        axes.add_collection(LineCollection(list(list_grid_lines(layout, step)), colors=colour, linewidths=width))
    for curve in layout.curves:
        axes.plot(curve.x, curve.y, color=INK, linewidth=0.8)
        axes.text(*curve.label_position, curve.name, size=8, weight="bold")
    verdict = f"\nIts start: {trust}" if (trust := get_trust(ecg)) else ""
    text = f"{layout.caption}. Simulated in a homogeneous torso.{verdict}"
    figure.text(0.01, 0.9 * bottom, text, size=7, va="top", wrap=True, parse_math=False)
    return figure
