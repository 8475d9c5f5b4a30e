"""The regime map of a sweep over (k, ε0)."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ImageColor

from cardioviz.analysis.tables import REGIMES
from cardioviz.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

COLOURS = dict(zip(REGIMES, ("#d8dce2", "#3d8be0", "#ff4d4d"), strict=True))
LABELS = dict(zip(REGIMES, ("waves die", "steady rotors", "waves break"), strict=True))
PANELS = {"survival_ms": "Mean survival (ms)", "rotors": "Rotors of survivors", "frequency_hz": "Frequency (Hz)"}
DEFAULT_HALF_WIDTH = 0.25  # for an axis with one value, in k or in decades of eps0


class RegimeMap(NamedTuple):
    """The cell edges along k and log10(eps0), and each table column pivoted to (eps0, k)."""

    k: np.ndarray
    log_eps0: np.ndarray
    cells: "pd.DataFrame"

    @classmethod
    def from_table(cls, regimes: "pd.DataFrame") -> RegimeMap:
        regimes = regimes[regimes["eps0"] > 0]
        if regimes.empty:
            raise InputError("A regime map has a logarithmic axis of eps0, so it needs values above 0.")
        cells = regimes.drop(columns="regime").pivot(index="eps0", columns="k")
        k, eps0 = cells["runs"].columns.to_numpy(), cells.index.to_numpy()
        return cls(_compute_edges(k), _compute_edges(np.log10(eps0)), cells)

    def compute_colours(self) -> np.ndarray:
        """Return RGBA (eps0, k, 4) from 0 to 1: regime colours weighted by frequency, and transparent without runs."""
        fractions = np.stack([self.cells[name].fillna(0).to_numpy() for name in REGIMES], -1)
        return (fractions @ [ImageColor.getcolor(colour, "RGBA") for colour in COLOURS.values()] / 255).clip(0, 1)


def _compute_edges(centres: np.ndarray) -> np.ndarray:
    halves = np.diff(centres) / 2 if len(centres) > 1 else np.array([DEFAULT_HALF_WIDTH])
    return np.concatenate([[centres[0] - halves[0]], centres[:-1] + halves, [centres[-1] + halves[-1]]])


def regime_figure(regimes: "pd.DataFrame") -> "Figure":
    """Plot the table of `cardioviz.analysis.regimes` as four maps."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    chart, figure = RegimeMap.from_table(regimes), Figure((9, 6.5), layout="constrained")
    first, *others = figure.subplots(2, 2, sharex=True, sharey=True).flat
    first.pcolormesh(chart.k, 10**chart.log_eps0, chart.compute_colours())
    first.set(title="Regime, mixed by its share of the runs", yscale="log")
    handles = [Patch(color=COLOURS[name], label=LABELS[name]) for name in REGIMES]
    figure.legend(handles=handles, loc="outside upper left", ncols=3)
    for axes, (column, title) in zip(others, PANELS.items(), strict=True):
        figure.colorbar(axes.pcolormesh(chart.k, 10**chart.log_eps0, chart.cells[column].to_numpy()))
        axes.set_title(title)
    figure.supxlabel("k")
    figure.supylabel("ε0")
    return figure
