"""One frame of the lab, and the computation of the next. Frames are immutable, so threads can share them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cardioviz.analysis.phase_singularities import PhaseSingularities
from cardioviz.analysis.rotors import locate_singularities
from cardioviz.analysis.waves import read
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.errors import CardiovizError, InputError
from cardioviz.core.progress import JobRunner, Reporter
from cardioviz.core.trust import Origin, Trust
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.forecaster import Forecaster, ForecastState, Pass
from cardioviz.movies.checks import DIVERGENCE_ERROR, Residual, compute_rmse
from cardioviz.movies.movie import Movie, stack_states
from cardioviz.movies.state import State
from cardioviz.networks.catalogue import FRAMES, find_weights
from cardioviz.networks.limits import require_known_state, require_trained
from cardioviz.sessions.stream import solve_frames

Status = Literal["matching", "parted", "carried", "wrong", "stopped"]
PANES = ("Solver", "Diffusion model", "Difference")


@dataclass(frozen=True, eq=False)
class Zone:
    """A border zone: cells with a different k and eps0. By default they are less excitable and recover slowly."""

    k: float = 6.0
    eps0: float = 0.0003
    mask: np.ndarray | None = None

    def with_mask(self, mask: np.ndarray) -> Zone:
        return replace(self, mask=mask if mask.any() else None)


@dataclass(frozen=True, eq=False)
class Frame(NotebookDisplayMixin):
    """The solver's and the network's state at one `time`. `network` is None while it is stopped by a `fault`."""

    time: float
    tissue: Tissue
    model: AlievPanfilov
    zone: Zone
    solver: State
    network: State | None
    fault: str = ""  # of a running network: its first failed check since it was restarted
    residual: Residual | None = None
    carried: bool = False  # the solver advanced the network's side too
    cursor: ForecastState | None = None  # set on the frames from which a forecast can resume
    weights: Path | None = None  # of the network, if not the shipped ones

    @property
    def border_mask(self) -> np.ndarray:
        """The mask of the border zone."""
        return np.zeros(self.tissue.shape, bool) if self.zone.mask is None else self.zone.mask

    @property
    def effective_model(self) -> AlievPanfilov:
        """The `model` with the border zone in it."""
        zone = self.zone
        return self.model if zone.mask is None else self.model.with_zone(zone.mask, zone.k, zone.eps0)

    @cached_property
    def error(self) -> float:
        """The RMSE of the voltage between the two sides, or NaN while the model is stopped."""
        if not self.network:
            return np.nan
        return float(compute_rmse(self.network.voltage, self.solver.voltage, self.tissue.mask))

    @cached_property
    def rotors(self) -> PhaseSingularities:
        """The phase singularities of both sides. Their `frame` is 0 for the solver's and 1 for the model's."""
        states = [self.solver, self.network] if self.network else [self.solver]
        movie = stack_states([self.time] * len(states), states, self.tissue, self.effective_model)
        return locate_singularities(read(movie))

    @property
    def status(self) -> Status:
        if self.fault:
            return "wrong" if self.network else "stopped"
        return "carried" if self.carried else "parted" if self.error > DIVERGENCE_ERROR else "matching"

    @property
    def trust(self) -> Trust:
        """The verdict on the model's side."""
        reason = {
            "matching": "The model's waves match the solver's.",
            "parted": "The model obeys the physics, but small differences have grown into other waves.",
            "carried": "The model cannot follow that change, so the solver carries its side for a moment.",
            "wrong": f"{self.fault} Restart it from the solver.",
            "stopped": self.fault,
        }[self.status]
        scores = {"error": self.error} | ({"pass_error": self.residual.error} if self.residual else {})
        return Trust(not self.fault, reason, scores)

    def get_pane(self, index: int, field: str | None = None) -> np.ndarray:
        """Return one of the `PANES` for `field`, by default the voltage. The difference is model minus solver."""
        solver = self.solver.get_field(field)
        if index == 0:
            return solver
        if self.network is None:
            return np.zeros_like(solver)
        return self.network.get_field(field) - solver if index == 2 else self.network.get_field(field)

    def apply_edit(
        self,
        tissue: Tissue | None = None,
        model: AlievPanfilov | None = None,
        zone: Zone | None = None,
        stimulus: np.ndarray | None = None,
    ) -> Frame:
        """Return this frame with an edit applied to both sides. A stopped network restarts from the solver."""
        tissue, model = tissue or self.tissue, model or self.model
        solver, network = (state.apply_mask(tissue.mask) for state in (self.solver, self.network or self.solver))
        if stimulus is not None:
            solver.voltage[stimulus & tissue.mask] = network.voltage[stimulus & tissue.mask] = 1
        solver_only = Frame(self.time, tissue, model, zone or self.zone, solver, None, weights=self.weights)
        try:
            require_trained(tissue, solver_only.effective_model, find_weights("sheet", self.weights))
            require_known_state(network, tissue)
        except CardiovizError as error:
            return replace(solver_only, fault=str(error))
        cursor = ForecastState.from_frames(network.stack_fields()[None], model, self.effective_model)
        if previous := self.cursor:
            solver_time = max(cursor.solver_time, previous.solver_time)
            fallback_time = max(cursor.fallback_time, previous.fallback_time)
            cursor = replace(cursor, solver_time=solver_time, fallback_time=fallback_time)
        return replace(solver_only, network=network, fault=self.fault if self.network else "", cursor=cursor)


def stack_lab_frames(frames: Sequence[Frame], generated: bool = False, seed: int = 0) -> Movie:
    """Return the solver's side of `frames`, or the network's since it last stopped, on the last frame's tissue."""
    last, times = frames[-1], [frame.time for frame in frames]
    if not generated:
        return stack_states(times, [frame.solver for frame in frames], last.tissue, last.effective_model)
    if not last.network:
        raise InputError(f"The model is stopped, so it has no movie. {last.fault}")
    frames = list(itertools.takewhile(lambda frame: frame.network, reversed(frames)))[::-1]
    states = [frame.network for frame in frames if frame.network]
    movie = stack_states(times[-len(states) :], states, last.tissue, last.effective_model)
    trust = next((frame for frame in frames if frame.fault), last).trust
    origin = Origin("Lab", find_weights("sheet", last.weights).checksum)
    return movie.as_generated(trust, seed, origin)


def _run_network_pass(frame: Frame, interval: float, seed: int, device: str, progress: Reporter) -> Pass:
    assert frame.cursor
    weights = find_weights("sheet", frame.weights)
    forecaster = Forecaster(frame.tissue, frame.model, interval, seed, device=device, weights=weights)
    return forecaster.advance(frame.cursor, progress=progress)


def compute_next_frames(
    frame: Frame, interval: float, seed: int, device: str, run_job: JobRunner, progress: Reporter
) -> list[Frame]:
    """Return the frames of one network pass, with the solver's frames for the same times."""
    tissue, model, step = frame.tissue, frame.model, None
    if frame.cursor:
        step = run_job(partial(_run_network_pass, frame, interval, seed, device), progress)
    frame_count = len(step.frames) if step else FRAMES
    solved = solve_frames(tissue, frame.effective_model, frame.solver, frame_count, interval, progress)[1:]
    template = Frame(frame.time, tissue, model, frame.zone, frame.solver, None, frame.fault, weights=frame.weights)
    frames = [replace(template, time=frame.time + float(solved.time[i]), solver=solved[i]) for i in range(frame_count)]
    if not step:
        return [*frames[:-1], frames[-1].apply_edit()]

    fault = frame.fault
    if step.residual and not step.residual.passed and not fault:
        fault = f"After t = {frame.time:g} the model left the physics ({step.residual})."
    checks: dict[str, Any] = {"fault": fault, "residual": step.residual, "carried": not step.residual}
    frames = [
        replace(solver_only, network=State(model.name_fields(predicted)), **checks)
        for solver_only, predicted in zip(frames, step.frames, strict=True)
    ]
    if not step.residual:  # so that an edit does not shorten the time that the solver covers
        for index, remaining_frames in enumerate(range(len(frames) - 1, 0, -1)):
            solver_time = step.next_state.solver_time + remaining_frames * interval
            frames[index] = replace(frames[index], cursor=ForecastState(step.frames[index][None], solver_time))
    return [*frames[:-1], replace(frames[-1], cursor=step.next_state)]
