"""Batched simulation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import CellModel, Fields
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Device, Duration, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.core.resources import resolve_torch_device
from cardioviz.core.trust import Trust
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.fields import FieldContainer, accept_separate_fields
from cardioviz.movies.movie import Movie, compute_frame_times
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus, as_stimuli
from cardioviz.simulation.initial_conditions import rest
from cardioviz.simulation.ionic.runs import IonicRun, plan_run, solve_run
from cardioviz.simulation.simulate import DEFAULT_DT, AutomaticTimeStep, Interval, plan_job
from cardioviz.simulation.solvers import solve_job, to_numpy


@accept_separate_fields
@dataclass(frozen=True, eq=False, repr=False)
class Batch(FieldContainer):
    """The named `fields` of all runs, each ``(run, t, *grid)``. An index gives one run as a `Movie` in main memory."""

    time: np.ndarray
    fields: Fields
    tissues: list[Tissue]
    models: list[CellModel]
    dt: float
    stimuli: tuple[Stimulus, ...] = ()
    trusts: list[Trust | None] | None = None  # of each run's start, if any was generated
    final_states: list[State] | None = None  # where `fields` lacks some state variables

    def __len__(self) -> int:
        return len(self.tissues)

    @overload
    def __getitem__(self, run: int) -> Movie: ...
    @overload
    def __getitem__(self, run: slice) -> Batch: ...
    def __getitem__(self, run: int | slice) -> Movie | Batch:
        if isinstance(run, slice):
            fields, trusts = self.map_fields(lambda runs: runs[run]), self.trusts and self.trusts[run]
            parts = self.tissues[run], self.models[run], self.dt, self.stimuli, trusts
            return Batch(self.time, fields, *parts, self.final_states and self.final_states[run])
        fields, trust = self.map_fields(lambda runs: to_numpy(runs[run])), self.trusts[run] if self.trusts else None
        model, final_state = self.models[run], self.final_states[run] if self.final_states else None
        movie = Movie(self.time, fields, self.tissues[run], model, self.dt, self.stimuli, time_unit=model.time_unit)
        return movie.replace_attributes(trust=trust, final_state=final_state)

    def __iter__(self) -> Iterator[Movie]:
        return (self[run] for run in range(len(self)))

    def __repr__(self) -> str:
        return f"Batch({len(self)} runs of {len(self.time)} frames on {self.voltage.device})"

    def last_states(self) -> list[State]:
        """Return the final state of each run, from which it can be continued."""
        last_frames = replace(self, time=self.time[-1:], fields=self.map_fields(lambda runs: to_numpy(runs[:, -1:])))
        return [movie[0] for movie in last_frames]


@validate_arguments
def simulate_batch(
    tissues: Tissue | Sequence[Tissue],
    models: CellModel | Sequence[CellModel],
    states: State | Sequence[State] | None = None,
    duration: Duration = 300.0,
    interval: Interval = 1.0,
    dt: AutomaticTimeStep = None,
    device: Device = "auto",
    *,
    stimuli: Stimulus | Iterable[Stimulus] = (),
    tensors: bool = False,
    progress: Reporter = ignore_progress,
) -> Batch:
    """`simulate` for many runs on grids of one shape. A single tissue, model or state serves all, as do `stimuli`.

    With `tensors`, the fields are torch tensors that stay on the device, and "auto" means the GPU if there is one.

    Parameters
    ----------
    tissues : Tissue or sequence of Tissue
        Grids of one shape.
    models : CellModel or sequence of CellModel
        The cells' parameters.
    states : State or sequence of State, optional
        The initial conditions. By default, rest.
    duration : float
        Time to run for: in ms, or for `AlievPanfilov` in model units of 12.9 ms. All times have this unit.
    interval : float
        Time between frames.
    dt : float, optional
        Time step, as for `simulate`.
    device : {'auto', 'cpu', 'cuda', 'mps'}
        The compute device: cuda is an NVIDIA GPU, mps is Apple's, auto takes the fastest.
    stimuli : Stimulus or iterable of Stimulus
        Their times count from the start of the run.
    tensors : bool
        Whether to return torch tensors on the device.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Batch

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> cv.simulate_batch(tissue, [model, cv.AlievPanfilov(k=8)], cv.spiral(tissue), duration=10).u.shape
    (2, 11, 32, 32)
    """
    if isinstance(states, Movie | Batch):
        raise InputError(
            f"states cannot be a {type(states).__name__}. Pass movie[-1], batch.last_states() or list(movie)."
        )
    arguments = {"tissues": tissues, "models": models, "states": states}
    lists = {name: list(value) for name, value in arguments.items() if isinstance(value, Iterable)}
    lengths = {len(values) for values in lists.values()} or {1}
    if len(lengths) > 1 or 0 in lengths:
        counts = " and ".join(f"{len(values)} {name}" for name, values in lists.items())
        raise InputError(f"The batch has {counts}. Pass one of each for every run, or a single one for all.")
    run_count, stimuli = lengths.pop(), as_stimuli(stimuli)
    if tensors:
        device = resolve_torch_device(device)  # type: ignore[assignment]
    per_run: dict[str, Any] = {name: lists.get(name) or [value] * run_count for name, value in arguments.items()}
    if all(isinstance(model, IonicModel) for model in per_run["models"]):
        runs = [
            plan_run(tissue, cell, state, interval, dt, stimuli)
            for tissue, cell, state in zip(*per_run.values(), strict=True)
        ]
        return _solve_ionic_batch(runs, duration, device, tensors, progress)
    if states is None:
        per_run["states"] = [rest(tissue) for tissue in per_run["tissues"]]
    on_host = not tensors or device != "cuda"
    job, time = plan_job(
        **per_run, duration=duration, interval=interval, dt=dt or DEFAULT_DT, stimuli=stimuli, in_main_memory=on_host
    )
    result = solve_job(job, device, progress)
    if tensors:
        import torch

        result = torch.as_tensor(result)
    fields = job.models[0].name_fields(result if tensors else to_numpy(result))
    trusts = [state.trust for state in job.states]
    return Batch(time, fields, job.tissues, job.models, job.dt, stimuli, trusts if any(trusts) else None)


def _solve_ionic_batch(runs: list[IonicRun], duration: float, device: str, tensors: bool, progress: Reporter) -> Batch:
    """Solve the runs in turn, all with the shortest time step and the fields that they have in common."""
    first, dt = runs[0], min(run.method.dt for run in runs)
    names = [name for name in first.record if all(name in run.record for run in runs)]
    time = compute_frame_times(duration, first.interval, first.tissue, len(runs) + 1, len(names))
    stack: Any = np.empty((len(names), len(runs), len(time), *first.tissue.shape), np.float32)
    final_states = []
    for run in runs:
        first.tissue.require_shape(run.tissue.mask, "Another tissue of the batch")
    for index, run in enumerate(runs):

        def report_progress(update: Progress, index: int = index) -> None:
            progress(Progress((index + update.done) / len(runs)))

        movie = solve_run(replace(run, method=run.method._replace(dt=dt)), duration, device, report_progress)
        stack[:, index] = [movie[name] for name in names]
        final_states.append(movie[-1])
    if tensors:
        import torch

        stack = torch.as_tensor(stack, device=device)
    fields, trusts = dict(zip(names, stack, strict=True)), [state.trust for state in final_states]
    tissues, cells = [run.tissue for run in runs], list[CellModel](run.cell for run in runs)
    return Batch(time, fields, tissues, cells, dt, first.stimuli, trusts, final_states)
