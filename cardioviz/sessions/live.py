"""A live run of the solver alone, for tissue that the sheet network does not support."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.arrays import as_mask
from cardioviz.core.parameters import validate_arguments
from cardioviz.core.progress import Reporter
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie, stack_states
from cardioviz.movies.state import State, require_state
from cardioviz.sessions.stream import Stream, solve_frames
from cardioviz.simulation.simulate import Interval, require_tissue_and_model
from cardioviz.simulation.solvers.layout_cache import get_layout

FRAMES_PER_JOB, WORK_PER_JOB = 5, 120_000  # small runs amortise the setup cost of a job


@dataclass(frozen=True, eq=False)
class Snapshot:
    time: float
    tissue: Tissue
    model: AlievPanfilov
    state: State

    def as_movie(self) -> Movie:
        return stack_states([self.time], [self.state], self.tissue, self.model)


@dataclass(frozen=True)
class LiveRunState:
    """The saved state of a `LiveRun`."""

    interval: float
    capacity: int
    history: list[Snapshot]

    def restore_session(self) -> LiveRun:
        now = self.history[-1]
        run = LiveRun(now.tissue, now.model, now.state, self.interval)
        run.history = deque(self.history, self.capacity)
        return run


class LiveRun(Stream[Snapshot]):
    """Simulates any tissue one frame at a time, and keeps the last `history` frames."""

    @validate_arguments
    def __init__(
        self, tissue: Tissue, model: AlievPanfilov, state: State, interval: Interval = 2.0, history: int = 1
    ) -> None:
        super().__init__()
        self.interval = interval
        self.history = deque([Snapshot(0.0, tissue, model, state)], maxlen=history)
        self.update()

    def update(
        self, tissue: Tissue | None = None, model: AlievPanfilov | None = None, state: State | None = None
    ) -> None:
        """Replace the tissue, model or state of the current frame. A `state` restarts at time 0."""
        now, restart = self.now, state is not None
        tissue, model, state = tissue or now.tissue, model or now.model, state or now.state
        require_tissue_and_model(tissue, model)
        require_state(state, tissue, model)
        while restart and len(self.history) > 1:
            self.history.popleft()
        self._replace_current(Snapshot(0.0 if restart else now.time, tissue, model, state.apply_mask(tissue.mask)))

    def stimulate(self, mask: ArrayLike) -> None:
        now, mask = self.now, as_mask(mask, "mask")
        now.tissue.require_shape(mask, "mask")
        state = replace(now.state)
        state.voltage[mask & now.tissue.mask] = now.model.variables[0].peak
        self._replace_current(replace(now, state=state))

    def get_state(self) -> LiveRunState:
        return LiveRunState(self.interval, self.history.maxlen or 1, list(self.history))

    def as_movie(self) -> Movie:
        return self.plan_movie()()

    def plan_movie(self) -> Callable[[], Movie]:
        """Return a thread-safe function that builds a movie of the current history, on the last frame's tissue."""
        frames = list(self.history)
        times, states = [frame.time for frame in frames], [frame.state for frame in frames]
        return lambda: stack_states(times, states, frames[-1].tissue, frames[-1].model)

    def _make_job(self, origin: Snapshot) -> Callable[[Reporter], list[Snapshot]]:
        interval = self.interval

        def solve_next_frames(progress: Reporter) -> list[Snapshot]:
            count = max(1, min(FRAMES_PER_JOB, WORK_PER_JOB // get_layout(origin.tissue).work))
            movie = solve_frames(origin.tissue, origin.model, origin.state, count, interval, progress)
            times = (origin.time + movie.time).tolist()
            return [replace(origin, time=times[index], state=movie[index]) for index in range(1, count + 1)]

        return solve_next_frames
