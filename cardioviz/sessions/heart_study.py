"""A gallery of hearts, their lesions, and the run of the one that is picked."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.errors import InputError, OutOfRangeError
from cardioviz.core.progress import Reporter
from cardioviz.export.movies import export
from cardioviz.geometry.fibres import with_helix
from cardioviz.geometry.mesh_readers import read_meshes
from cardioviz.geometry.meshing import Style
from cardioviz.geometry.particles import Particles
from cardioviz.geometry.sampling import Sampler
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.heart import Heart, generate_heart
from cardioviz.sessions.lesions import Lesion, LesionHistory, apply_lesions, infer_lesions
from cardioviz.sessions.live import LiveRun
from cardioviz.simulation.initial_conditions import rest

HISTORY_FRAME_COUNT = 150
STIMULUS_RADIUS, LESION_RADIUS = 5.0, 6.0  # in the model's length unit


def _make_empty_run() -> LiveRun:
    tissue = Tissue.sheet(1)
    return LiveRun(tissue, AlievPanfilov(), rest(tissue), history=HISTORY_FRAME_COUNT)


@dataclass
class HeartStudy:
    """The state behind the heart panel. Points are (x, y, z) in the mesh's coordinates."""

    run: LiveRun = field(default_factory=_make_empty_run)
    hearts: list[Heart] = field(default_factory=list)
    selected: Heart | None = None  # one of `hearts`
    picked: Heart | None = None  # `selected`, or a copy of it with other fibres
    intact_tissue: Any = None  # of the run, before any lesion
    source: Any = None  # the user's mesh or layer
    seed: int = 0
    probe: Sampler | None = None
    meshes: dict[Any, Any] = field(default_factory=dict)  # by heart: the (source, label) of its shape, or None
    code: dict[Any, str | None] = field(default_factory=dict)  # by heart: the Python that gives it, or None
    histories: defaultdict[Any, LesionHistory] = field(default_factory=lambda: defaultdict(LesionHistory))

    @property
    def history(self) -> LesionHistory:
        """The lesions of the selected heart."""
        return self.histories[self.selected]

    @property
    def ablated_hearts(self) -> list[Heart]:
        return [heart for heart in self.hearts if self.histories[heart].lesions]

    def require_picked(self) -> Heart:
        if self.picked is None:
            raise InputError("There is no heart yet. Wait for the first one, or click Generate.")
        return self.picked

    def clear_gallery(self) -> None:
        """Remove all hearts but those with lesions, which are the user's work."""
        self.hearts = self.ablated_hearts
        self.histories = defaultdict(LesionHistory, {heart: self.histories[heart] for heart in self.hearts})
        self.meshes = {heart: self.meshes.get(heart) for heart in self.hearts}
        self.code = {heart: self.code.get(heart) for heart in self.hearts}

    @staticmethod
    def make_heart(tissue: Tissue | None, a: float, seed: int, weights: Path | None, progress: Reporter) -> Heart:
        """Generate a heart. A `tissue` that the network refuses gets rotors and a rejection, so it can be inspected."""
        try:
            return generate_heart(tissue, a, seed, weights=weights, progress=progress)
        except OutOfRangeError as error:
            if tissue is None:
                raise
            return Heart.of_rotors(tissue, a, seed, str(error))

    def add_heart(self, heart: Heart, mesh: Any = None, code: str | None = None) -> None:
        self.hearts.append(heart)
        self.meshes[heart], self.code[heart] = mesh, code

    def pick_heart(self, selected: Heart, solver: str, helix: dict[str, float]) -> None:
        """Run `selected` from its start, with its lesions, and with rule-based fibres if `helix` has angles."""
        heart = selected.on(with_helix(selected.tissue, **helix)) if helix and selected.tissue.anatomy else selected
        needs_particles = solver == "particles" and heart.tissue.is_grid
        start = heart.on(Particles.from_tissue(heart.tissue)) if needs_particles else heart
        self.selected, self.picked, self.intact_tissue = selected, heart, start.tissue
        self.run.update(apply_lesions(start.tissue, self.history.lesions), start.model, start.state)

    def probe_point(self, point: np.ndarray) -> None:
        self.probe = Sampler(self.run.now.tissue, point)

    def sample_probe(self) -> dict[str, list[float]]:
        """Return each field at the probe over the run's history, or nothing without a probe."""
        probe, states = self.probe, [frame.state for frame in self.run.history]
        return {name: [probe(state[name])[0] for state in states] for name in states[0].fields} if probe else {}

    def stimulate_point(self, point: np.ndarray) -> None:
        self.run.stimulate(self.run.now.tissue.select_nodes_near(point, self._to_mesh_unit(STIMULUS_RADIUS)))

    def ablate_point(self, point: np.ndarray) -> None:
        lesion = Lesion(np.reshape(point, (1, 3)), self._to_mesh_unit(LESION_RADIUS))
        self.run.update(apply_lesions(self.run.now.tissue, (lesion,)))  # raises if no tissue would remain
        self.history.set_lesions((*self.history.lesions, lesion))

    def undo(self) -> None:
        self._move_in_history(LesionHistory.undo)

    def redo(self) -> None:
        self._move_in_history(LesionHistory.redo)

    def _move_in_history(self, move: Callable[[LesionHistory], None]) -> None:
        before = self.history.lesions
        move(self.history)
        if self.history.lesions is not before:
            self.run.update(apply_lesions(self.intact_tissue, self.history.lesions))

    def _to_mesh_unit(self, length: float) -> float:
        return length * self.run.now.tissue.voxel_size / self.run.now.tissue.spacing

    def plan_export(self, path: Path, style: Style, overwrite: bool = False) -> Callable[[Reporter], None]:
        """Return a thread-safe job that exports the current history. A surface is that of the user's own mesh."""
        make_movie, mesh = self.run.plan_movie(), self.meshes.get(self.selected) if style == "surface" else None

        def export_history(progress: Reporter) -> None:
            onto = read_meshes(*mesh) if mesh else None
            export(make_movie(), path, overwrite=overwrite, progress=progress, style=style, onto=onto)

        return export_history

    def to_saved_work(self) -> dict[str, Any]:
        """Return the picked heart and its run. With lesions, also those, and the other hearts that have any."""

        def encode_lesions(heart: Heart) -> list[dict[str, Any]]:
            return [{"centres": lesion.centres, "radius": lesion.radius} for lesion in self.histories[heart].lesions]

        work: dict[str, Any] = {"heart": self.require_picked(), "run": self.run.get_state()}
        for heart in self.ablated_hearts:
            if heart is self.selected:
                work["lesions"] = encode_lesions(heart)
            else:
                work.setdefault("other_hearts", []).append({"heart": heart, "lesions": encode_lesions(heart)})
        return work

    @classmethod
    def from_saved_work(cls, work: Heart | LiveRun | dict[str, Any]) -> Self:
        """Return the study of a heart, of a run alone, or of the loaded result of `to_saved_work`."""
        if isinstance(work, Heart):
            heart, run = work, LiveRun(work.tissue, work.model, work.state, history=HISTORY_FRAME_COUNT)
        elif isinstance(work, dict):
            heart, run = work["heart"], work["run"]
        else:
            first, run = work.history[0], replace(work.get_state(), capacity=HISTORY_FRAME_COUNT).restore_session()
            trust: Any = first.state.trust  # None unless the run started from a generated state
            heart = Heart(first.tissue, first.model, first.state, trust, 0)
        intact = run.history[0].tissue
        if intact.shape == heart.tissue.shape:
            intact = heart.tissue
        elif isinstance(intact, Particles):
            intact = Particles.from_tissue(heart.tissue, len(intact.mask))
        study = cls(run, selected=heart, picked=heart, intact_tissue=intact)
        study.histories[heart] = LesionHistory(infer_lesions(intact, run.now.tissue))  # for a file that lists none
        for entry in [work, *work.get("other_hearts", [])] if isinstance(work, dict) else []:
            if "lesions" in entry:
                lesions = tuple(Lesion(lesion["centres"], lesion["radius"]) for lesion in entry["lesions"])
                study.histories[entry["heart"]] = LesionHistory(lesions)
        study.hearts = list(study.histories)
        return study
