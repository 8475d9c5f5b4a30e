"""The input of a solver back end."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cardioviz.cells.model import CellModel
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State
from cardioviz.simulation.solvers.layout_cache import get_layout

UNDERFLOW_THRESHOLD = np.float32(1e-12)  # smaller values become 0: denormals slow some CPUs a hundredfold


@dataclass(frozen=True)
class Job:
    """Validated runs on grids of one shape. Each gives `frame_count` frames, the first its initial state."""

    tissues: list[Tissue]
    models: list[CellModel]
    states: list[State]
    dt: float
    steps_per_frame: int
    frame_count: int
    stimuli: dict[int, list[np.ndarray]]  # the masks that are excited before each step

    @property
    def steps(self) -> int:
        return self.steps_per_frame * (self.frame_count - 1)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each resulting field."""
        return len(self.tissues), self.frame_count, *self.tissues[0].shape

    @property
    def work(self) -> int:
        return self.steps * sum(get_layout(tissue).work for tissue in self.tissues)

    def iter_segments(self, max_steps: int) -> Iterator[tuple[list[np.ndarray], int, int]]:
        """Yield the ranges of steps between stimuli, as (masks to stimulate first, start, stop)."""
        start = 0
        for event in [*sorted(step for step in self.stimuli if 0 < step < self.steps), self.steps]:
            while start < event:
                stop = min(event, start + max_steps)
                yield self.stimuli.get(start, []), start, stop
                start = stop
