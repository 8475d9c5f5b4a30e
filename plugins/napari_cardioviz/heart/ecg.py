"""The plot of the live pseudo-ECG."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from cardioviz.extension import LiveEcg, colours
from napari_cardioviz.background import Background
from napari_cardioviz.plots import ThemedPlot


class EcgPlot(ThemedPlot):
    """The solver's heart, from distant electrode pairs along x, y and z. z runs from apex to base."""

    def __init__(self, viewer: Any, background: Background) -> None:
        super().__init__(viewer, "model units", "pseudo-ECG", toolTip=inspect.getdoc(type(self)), minimumHeight=110)
        self.setYRange(-2.5, 0.5, padding=0.02)
        self.getAxis("left").setTicks([[(-row, name) for row, name in enumerate("xyz")]])
        self.curves = [self.add_curve(colour) for colour in colours.LEAD_COLOURS]
        self._cursor, self._jobs, self._ecg = self.addLine(x=0, pen=colours.SCAR), background, LiveEcg()

    def show_history(self, history: Sequence[Any], index: int) -> None:
        """Mark frame `index`. A tissue's frames are blank until its lead fields are computed in the background."""
        if not self._jobs.busy and (tissue := self._ecg.find_unprepared_tissue(history)):
            self._jobs.run(
                lambda progress: self._ecg.prepare_leads(tissue),
                lambda _: self.show_history(history, min(index, len(history) - 1)),
            )
        signals = self._ecg.compute_signals(history)
        times = [frame.time for frame in history]
        row_height = 2 * np.nanmax(abs(signals), initial=1e-12)
        for row, (curve, signal) in enumerate(zip(self.curves, signals, strict=True)):
            curve.setData(times, signal / row_height - row)
        self._cursor.setValue(times[index])
