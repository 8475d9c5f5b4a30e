"""Runs a heart study: fills its gallery in the background, and plays the picked heart."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal

import cardioviz as cv
from cardioviz.extension import HeartStudy, Reporter
from napari_cardioviz.background import Background
from napari_cardioviz.script import format_call
from napari_cardioviz.session import Session

GALLERY_SIZE = 4


class HeartSession(Session):
    heart_added = Signal(bool)  # whether it is the first of its batch
    picked = Signal()

    def __init__(self, viewer: Any, study: HeartStudy, parent: QObject) -> None:
        super().__init__(viewer, study.run, parent)
        self.study = study
        self.generator = Background(self)  # its own thread, so that the picked heart runs while the gallery fills
        self.player.set_suspended(study.picked is None)

    def halt(self) -> None:
        self.generator.stop()
        super().halt()

    def generate_gallery(
        self, make_tissue: Callable[[], cv.Tissue | None], code: str | None, mesh: Any, a: float, weights: Path | None
    ) -> None:
        """Generate hearts in `make_tissue()`, or in new shapes if it returns None. `code` is that call, or None."""
        first_seed, self.study.seed = self.study.seed, self.study.seed + GALLERY_SIZE

        def start_heart(tissue: cv.Tissue | None, index: int = 0) -> None:
            def make_heart(progress: Reporter) -> cv.Heart:
                def report_total(state: cv.Progress) -> None:
                    progress(cv.Progress((index + state.done) / GALLERY_SIZE))

                return HeartStudy.make_heart(tissue, a, first_seed + index, weights, report_total)

            def add_heart(heart: cv.Heart) -> None:
                if index + 1 < GALLERY_SIZE:
                    start_heart(tissue, index + 1)
                if index == 0:
                    self.study.clear_gallery()
                heart_code = code and format_call("cv.generate_heart", code, a=a, seed=heart.seed, weights=weights)
                self.study.add_heart(heart, mesh, heart_code)
                self.heart_added.emit(index == 0)

            self.generator.run(make_heart, add_heart)

        self.generator.run(lambda progress: make_tissue(), start_heart)

    def pick_heart(self, selected: cv.Heart, solver: str, helix: dict[str, float]) -> None:
        self.study.pick_heart(selected, solver, helix)
        self.player.set_suspended(False)
        self.picked.emit()
        self.player.invalidate()
        self.play()
