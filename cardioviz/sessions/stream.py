"""An open-ended run whose frames are prefetched."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from cardioviz.cells.model import CellModel
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.simulation.simulate import simulate, stable_dt

type PrefetchResult[FrameType] = tuple[FrameType, list[FrameType]]  # a frame, and the frames that follow it


class Stream[FrameType](ABC):
    """Call `step` to advance. A GUI runs `plan_prefetch`'s job on another thread, then calls `accept_prefetch`.

    All other methods are fast, and must be called from one thread.
    """

    history: deque[FrameType]
    max_prefetch_count = 12  # covers one pass of the network, and bounds the work that an edit discards

    def __init__(self) -> None:
        self.prefetched: deque[FrameType] = deque()

    @property
    def now(self) -> FrameType:
        return self.history[-1]

    def step(self) -> FrameType:
        """Advance by one frame."""
        if not self.prefetched:
            self.accept_prefetch(self.plan_prefetch()(ignore_progress))
        self.history.append(self.prefetched.popleft())
        return self.now

    def plan_prefetch(self) -> Callable[[Reporter], PrefetchResult[FrameType]]:
        """Return the job that computes more frames. It reads no mutable state, so it can run on any thread."""
        origin = self._latest_frame
        job = self._make_job(origin)
        return lambda progress: (origin, job(progress))

    def accept_prefetch(self, result: PrefetchResult[FrameType]) -> None:
        """Queue a job's frames, unless an edit has made them stale."""
        origin, frames = result
        if origin is self._latest_frame:
            self.prefetched.extend(frames)

    @abstractmethod
    def get_state(self) -> object:
        """Return an immutable snapshot of the run, for `save`."""

    @abstractmethod
    def _make_job(self, origin: FrameType) -> Callable[[Reporter], list[FrameType]]:
        """Return the function that computes the frames after `origin`."""

    @property
    def _latest_frame(self) -> FrameType:
        return self.prefetched[-1] if self.prefetched else self.now

    def _replace_current(self, frame: FrameType) -> None:
        self.prefetched.clear()
        self.history[-1] = frame


def solve_frames(
    tissue: Tissue, model: CellModel, state: State, frame_count: int, interval: float, progress: Reporter
) -> Movie:
    """Return `frame_count` more frames from `simulate`, with a time step that is shortened if stability requires it."""
    dt = min(0.05, stable_dt(tissue, model, *(float(values.max()) for values in model.get_state_arrays(state.fields))))
    return simulate(tissue, model, state, frame_count * interval, interval, dt, progress=progress)
