"""Connects the lab of solver and network to the viewer, and generates its waves."""

import time
from typing import Any

from qtpy.QtCore import QObject

import cardioviz as cv
from cardioviz.extension import Reporter
from napari_cardioviz.background import WORKER
from napari_cardioviz.lab.comparison_panes import ComparisonPanes
from napari_cardioviz.lab.sheet_session import SheetSession

MAX_GUI_BOUND_PIXELS = 160**2  # up to this size, the GUI needs its own core to keep up with the network
MIN_DENOISING_STEP_S = 0.08  # keeps the steps visible on a fast machine


class LabSession(SheetSession[ComparisonPanes]):
    lab: cv.Lab
    edited_attributes = "tissue", "model", "zone"

    def __init__(self, viewer: Any, lab: cv.Lab, field: str, parent: QObject) -> None:
        super().__init__(viewer, lab, field, parent)
        lab.run_job = lambda job, report: WORKER.run_job(job, report, lab.now.tissue.mask.size <= MAX_GUI_BOUND_PIXELS)
        self._pending_model: cv.AlievPanfilov | None = None

    def _make_panes(self, field: str, shows_rotors: bool) -> ComparisonPanes:
        return ComparisonPanes(self.viewer, self.lab, field, shows_rotors)

    def show_rotors(self, is_shown: bool) -> None:
        self.panes.markers.shows_rotors = is_shown
        self._show_markers()

    def start_waves(self, start: str | cv.GeneratedMovie) -> None:
        self.cancel_job()
        self.apply_edit(lambda: self.lab.start(start))

    def resize_sheet(self, side: int) -> None:
        self.cancel_job()
        self.apply_edit(lambda: self.lab.resize(side))

    def generate_waves(self) -> None:
        """Show the denoising in the model's pane, then start both sides from its result."""
        self.flush_edits()
        job = self.lab.plan_generation()

        def run_throttled(progress: Reporter) -> cv.GeneratedMovie:
            report_time = 0.0

            def report_step(state: cv.Progress) -> None:
                nonlocal report_time
                time.sleep(max(0, report_time + MIN_DENOISING_STEP_S - time.monotonic()))
                progress(state)
                report_time = time.monotonic()

            return job(report_step)

        self.run_exclusive_job(run_throttled, self.start_waves, self._show_denoising_step)

    def _show_denoising_step(self, progress: cv.Progress) -> None:
        self.panes.network_preview = progress.preview
        self.panes.refresh()

    def cancel_job(self) -> None:
        self.panes.network_preview = self.panes.solver_preview = None
        self.panes.refresh()
        super().cancel_job()

    def set_model(self, model: cv.AlievPanfilov) -> None:
        self._pending_model = model
        self._schedule_edits()

    @property
    def model(self) -> cv.AlievPanfilov:
        return self._pending_model or self.lab.now.model

    def _apply_pending_edits(self) -> None:
        model, self._pending_model = self._pending_model, None
        if model:
            self.lab.set_model(model)
        super()._apply_pending_edits()
