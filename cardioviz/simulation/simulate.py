"""Forward-Euler runs of the monodomain equation."""

import math
from collections.abc import Iterable
from typing import Annotated

import numpy as np

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Device, Duration, Parameter, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie, compute_frame_times
from cardioviz.movies.state import State, require_state
from cardioviz.movies.stimulus import Stimulus, as_stimuli
from cardioviz.simulation.initial_conditions import rest
from cardioviz.simulation.ionic.runs import plan_run, solve_run
from cardioviz.simulation.solvers import solve_job, to_numpy
from cardioviz.simulation.solvers.job import Job
from cardioviz.simulation.solvers.layout_cache import get_layout

Interval = Annotated[float, Parameter("Interval", "Time between saved frames.", positive=True)]
TimeStep = Annotated[
    float, Parameter("dt", "Time step; shortened if it does not divide the interval.", positive=True, step=0.005)
]
AutomaticTimeStep = Annotated[
    float | None, Parameter("dt", "Time step; by default 0.05, or what a loaded cell needs.", positive=True, step=0.005)
]
DEFAULT_DT, MAX_STEPS = 0.05, 10**12


@validate_arguments
def simulate(
    tissue: Tissue,
    model: CellModel,
    state: State | None = None,
    duration: Duration = 300.0,
    interval: Interval = 1.0,
    dt: AutomaticTimeStep = None,
    device: Device = "auto",
    *,
    stimuli: Stimulus | Iterable[Stimulus] = (),
    record: str | Iterable[str] = (),
    progress: Reporter = ignore_progress,
) -> Movie:
    """Solve the monodomain equation on `tissue`, with no-flux boundaries.

    The movie starts with `state`, taken as rest outside the tissue, and has a frame at every multiple of
    `interval` up to `duration`.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    model : CellModel
        The cell's parameters.
    state : State, optional
        The initial condition, in the shape of `tissue` or of one paced cell. By default, rest.
    duration : float
        Time to run for: in ms, or for `AlievPanfilov` in model units of 12.9 ms. All times have this unit.
    interval : float
        Time between frames.
    dt : float, optional
        Time step, shortened if it does not divide `interval`. By default it suits the cell, or is 0.05 model units.
    device : {'auto', 'cpu', 'cuda', 'mps'}
        The compute device: cuda is an NVIDIA GPU, mps is Apple's, auto takes the fastest.
    stimuli : Stimulus or iterable of Stimulus
        Their times count from the start of the run.
    record : str or iterable of str
        States, currents or other variables of a loaded cell model to keep, besides its voltage and calcium.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Movie
        It keeps the `trust` of a generated `state`.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> cv.simulate(tissue, model, cv.spiral(tissue), duration=10).u.shape
    (11, 32, 32)
    """
    stimuli = as_stimuli(stimuli)
    if isinstance(model, IonicModel):
        return solve_run(plan_run(tissue, model, state, interval, dt, stimuli, record), duration, device, progress)
    require_tissue_and_model(tissue, model)
    state = rest(tissue) if state is None else state
    job, time = plan_job([tissue], [model], [state], duration, interval, dt or DEFAULT_DT, stimuli)
    fields = model.name_fields(to_numpy(solve_job(job, device, progress))[:, 0])
    return Movie(time, fields, tissue, model, job.dt, stimuli, trust=state.trust)


def plan_job(
    tissues: list[Tissue],
    models: list[CellModel],
    states: list[State],
    duration: float,
    interval: float,
    dt: float,
    stimuli: Stimulus | Iterable[Stimulus],
    in_main_memory: bool = True,
) -> tuple[Job, np.ndarray]:
    """Validate the arguments of several runs. Return their job and the frame times."""
    peaks: dict[State, list[float]] = {}
    for tissue, model, state in zip(tissues, models, states, strict=True):
        require_tissue_and_model(tissue, model)
        tissues[0].require_shape(tissue.mask, "Another tissue of the batch")
        if not isinstance(state, State) or state not in peaks:
            peaks[state] = require_state(state, tissue, model)
    time = compute_frame_times(duration, interval, tissues[0], len(tissues) if in_main_memory else 0)
    if duration / dt > MAX_STEPS:
        raise InputError(f"This run would take {duration / dt:.2g} steps, and {MAX_STEPS:.0e} is the limit. Raise dt.")
    steps_per_frame = math.ceil(interval / dt * (1 - 1e-9))
    dt = interval / steps_per_frame
    events = _schedule_stimuli(stimuli, tissues, dt)
    limits = map(
        lambda tissue, model, state: stable_dt(tissue, model, *peaks[state]), tissues, models, states, strict=True
    )
    _require_stable(dt, min(limits))
    return Job(tissues, models, states, dt, steps_per_frame, len(time), events), time


def require_tissue_and_model(tissue: Tissue, model: CellModel) -> None:
    if not isinstance(tissue, Tissue):
        raise InputError(f"tissue must be a Tissue(mask), not {type(tissue).__name__}.")
    if not isinstance(model, CellModel):
        raise InputError(
            f"model must be a CellModel, such as AlievPanfilov.preset('chaotic'), not {type(model).__name__}."
        )
    if not isinstance(model, AlievPanfilov):
        raise InputError(f"This takes an AlievPanfilov in model units, not {model}. Use simulate for that cell.")
    if tissue.length_unit == "mm":
        raise InputError(
            "AlievPanfilov is in model units, and the tissue is in mm. Use load_cell_model('aliev-panfilov'), or a "
            "tissue in model units such as Tissue.sheet()."
        )
    for name, value in model.parameters.items():
        if isinstance(value, np.ndarray):
            tissue.require_shape(value, name)


def stable_dt(tissue: Tissue, model: CellModel, u_max: float = 1.0, r_max: float = 0.0) -> float:
    """The longest time step that is sure to be stable, by Gershgorin's bound on diffusion plus reaction.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    model : CellModel
        The cell's parameters.
    u_max : float
        The highest u of the initial condition.
    r_max : float
        The highest r of the initial condition.

    Returns
    -------
    float
        The time step in model units.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> round(cv.stable_dt(tissue, model), 2)
    0.14
    """
    require_tissue_and_model(tissue, model)
    assert isinstance(model, AlievPanfilov)
    return 2 / max(2 * get_layout(tissue).max_weight_sum + model.compute_stiffness(u_max, r_max), 1e-12)


def _require_stable(dt: float, limit: float) -> None:
    if dt > limit:
        unit = 10.0 ** math.floor(math.log10(limit))
        safe = max(digit * unit for digit in (1, 2, 2.5, 4, 5) if digit * unit <= limit)
        raise InputError(
            f"dt={dt:g} is unstable at this spacing and these parameters: the limit is {limit:.3g}. Use dt={safe:g}."
        )


def _schedule_stimuli(
    stimuli: Stimulus | Iterable[Stimulus], tissues: list[Tissue], dt: float
) -> dict[int, list[np.ndarray]]:
    """Return the masks to stimulate, by step index."""
    events: dict[int, list[np.ndarray]] = {}
    validated_masks = set()
    for stimulus in as_stimuli(stimuli):
        if stimulus.duration is not None or stimulus.current is not None:
            raise InputError(
                "A stimulus in A/F and ms cannot act on AlievPanfilov, which is in model units. Omit its duration and "
                "current, or use load_cell_model('aliev-panfilov')."
            )
        if id(stimulus.mask) not in validated_masks:
            validated_masks.add(id(stimulus.mask))
            stimulus.require_contact(tissues)
        events.setdefault(round(stimulus.time / dt), []).append(stimulus.mask)
    return events
