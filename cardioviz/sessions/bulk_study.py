"""A live run in a slab of heart wall, whose fibres and fibrosis can be edited."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.progress import Reporter
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.inpainting.surfaces import BULK_INTERVAL, require_trained_wall
from cardioviz.movies.movie import Movie
from cardioviz.networks.catalogue import FRAMES
from cardioviz.sessions.live import LiveRun
from cardioviz.simulation.initial_conditions import make_initial_state, spiral
from cardioviz.simulation.simulate import simulate


@dataclass
class BulkStudy:
    """`twist` is None for a caller's own tissue, which keeps its fibres. `intact_tissue` has no `fibrosis`."""

    run: LiveRun
    intact_tissue: Tissue
    twist: float | None = None
    fibrosis: float = 0.0
    seed: int = 0

    @classmethod
    def make_default(cls) -> Self:
        tissue = Tissue.bulk(twist=90)
        return cls(LiveRun(tissue, AlievPanfilov.preset("bulk"), spiral(tissue)), tissue, 90)

    def plan_wall_movie(self) -> Callable[[Reporter], Movie]:
        """Return the job that simulates, from the current state, the frames that `reconstruct` reads."""
        now = self.run.now
        require_trained_wall(now.tissue, now.model)
        duration = (FRAMES - 1) * BULK_INTERVAL
        return lambda progress: simulate(now.tissue, now.model, now.state, duration, BULK_INTERVAL, progress=progress)

    def restart_run(self, initial_condition: str) -> None:
        """Start from "rotors", "spiral" or "plane", with the next seed."""
        self.seed += 1
        self.run.update(state=make_initial_state(initial_condition, self.run.now.tissue, self.seed))

    def rebuild_tissue(self, twist: float, d_across: float, fibrosis: float) -> None:
        """Change the tissue under the running waves. An invalid value changes nothing."""
        tissue = self.intact_tissue if self.twist in (None, twist) else Tissue.bulk(twist=twist)
        tissue = replace(tissue, d_across=d_across)
        self.run.update(tissue=tissue.with_fibrosis(fibrosis))
        self.intact_tissue, self.fibrosis = tissue, fibrosis
        self.twist = None if self.twist is None else twist
