"""A live run as the input of a measurement or of inpainting."""

from collections.abc import Callable
from dataclasses import dataclass

from cardioviz.core.progress import Reporter
from cardioviz.movies.movie import Movie
from cardioviz.sessions.cell_frame import stack_cell_frames
from cardioviz.sessions.cell_lab import CellLab
from cardioviz.sessions.frame import stack_lab_frames
from cardioviz.sessions.lab import Lab
from cardioviz.sessions.live import LiveRun
from cardioviz.sessions.stream import solve_frames


@dataclass(frozen=True)
class RunSource:
    """The solver's frames of a `stream`, the diffusion model's if `is_generated`, a cell lab's control, or a movie."""

    stream: Lab | CellLab | LiveRun | Movie
    is_generated: bool = False
    is_control: bool = False

    @property
    def ndim(self) -> int:
        """The number of axes of the movie, including time."""
        return (self.stream if isinstance(self.stream, Movie) else self.stream.now).tissue.mask.ndim + 1

    def plan_movie(self, future_frame_count: int = 40) -> Callable[[Reporter], Movie]:
        """Return a thread-safe job that gives the current history, or the next frames of a run that keeps none."""
        stream = self.stream
        if isinstance(stream, Movie):
            return lambda progress: stream
        if isinstance(stream, Lab):
            frames = list(stream.history)
            return lambda progress: stack_lab_frames(frames, self.is_generated, stream.seed)
        if isinstance(stream, CellLab):
            cell_frames = list(stream.history)
            return lambda progress: stack_cell_frames(cell_frames, self.is_control)
        now, make_movie = stream.now, stream.plan_movie()
        if stream.history.maxlen != 1:
            return lambda progress: make_movie()
        return lambda progress: solve_frames(
            now.tissue, now.model, now.state, future_frame_count, stream.interval, progress
        )
