"""The solver's waves for the first seconds of the app, while torch loads and the first generation runs."""

from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer

import cardioviz as cv
from cardioviz.extension import RunSource
from napari_cardioviz.lab.session import LabSession

FRAME_COUNT, FRAME_INTERVAL_MS = 60, 66
GENERATION_START_FRAME = 5  # the generation competes for the cores


class StartupPreview(QObject):
    """Draws in the solver's pane without changing the lab, and ends when the generation does."""

    def __init__(self, session: LabSession, start_generation: Callable[[], None]) -> None:
        super().__init__(session)
        self._session, self._start_generation, self._frame_index = session, start_generation, 0
        self._timer = QTimer(self, interval=FRAME_INTERVAL_MS, timeout=self._show_next_frame)
        now = session.lab.now
        session.player.set_suspended(True)
        session.progressed.emit(0.0)
        session.progressed.connect(self._on_progressed)
        session.panes.network_preview = 0 * now.solver.stack_fields()
        run = cv.LiveRun(now.tissue, now.effective_model, now.solver, session.lab.interval)
        session.background.run(RunSource(run).plan_movie(FRAME_COUNT), self._play_movie)

    def _play_movie(self, movie: cv.Movie) -> None:
        self._movie = movie
        self._timer.start()
        self._show_next_frame()

    def _show_next_frame(self) -> None:
        self._frame_index += 1
        self._session.panes.solver_preview = self._movie[min(self._frame_index, FRAME_COUNT)]
        self._session.panes.refresh()
        if self._frame_index == GENERATION_START_FRAME:
            self._start_generation()

    def _on_progressed(self, fraction: float | None) -> None:
        if fraction is None:
            self._timer.stop()
            self._session.progressed.disconnect(self._on_progressed)
            self.deleteLater()
