"""Ensembles and parameter sweeps from random rotors, with a table row for each run."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.journal import read_journal_settings, resume_journal
from cardioviz.analysis.populations import Sigma
from cardioviz.analysis.runs import RunOutcome, RunSpec, SweepSettings, iterate_cluster_outcomes, iterate_outcomes
from cardioviz.analysis.sweep_designs import AlievPanfilovDesign, IonicDesign
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Device, Duration, Parameter, Seed, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.geometry.tissue import Fibrosis, Tissue
from cardioviz.movies.movie import compute_frame_times
from cardioviz.simulation.initial_conditions import rotors
from cardioviz.simulation.ionic.conduction import calibrate_tissue
from cardioviz.simulation.ionic.runs import plan_run
from cardioviz.simulation.simulate import DEFAULT_DT, AutomaticTimeStep, Interval, plan_job, require_tissue_and_model
from cardioviz.simulation.solvers import select_fastest_device

if TYPE_CHECKING:
    import pandas as pd

MAX_RUNS = 10_000_000
Runs = Annotated[int, Parameter("Runs", "Runs for each combination of the swept values.", low=1, high=MAX_RUNS)]


def ensemble(tissue: Tissue, model: CellModel, runs: int = 100, **options: Any) -> "pd.DataFrame":
    """Run `sweep` at the model's own parameters. With `sigma=`, a loaded cell becomes a population.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    model : CellModel
        The cell's parameters.
    runs : int
        The number of runs.
    **options
        Keywords of `sweep`.

    Returns
    -------
    DataFrame
        A row for each run.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> len(cv.analysis.ensemble(tissue, model, runs=2, duration=40))
    2
    """
    return sweep(tissue, model, None, None, runs, **options)


@validate_arguments
def sweep(
    tissue: Tissue,
    model: CellModel,
    k: ArrayLike | None = None,
    eps0: ArrayLike | None = None,
    runs: Runs = 10,
    duration: Duration = 1000.0,
    interval: Interval = 2.0,
    dt: AutomaticTimeStep = None,
    fibrosis: Fibrosis = 0.0,
    seed: Seed = 0,
    device: Device = "auto",
    *,
    factors: Mapping[str, ArrayLike] | None = None,
    parameters: Mapping[str, ArrayLike] | None = None,
    concentrations: ArrayLike | None = None,
    potencies: Mapping[str, float | tuple[float, float]] | None = None,
    sigma: Sigma = 0.0,
    currents: str | Iterable[str] | None = None,
    address: str | None = None,
    journal: str | Path | None = None,
    progress: Reporter = ignore_progress,
) -> "pd.DataFrame":
    """Simulate `runs` runs for each combination of the swept values, each until its waves end or `duration` elapses.

    Each run starts from `rotors` with its own `fibrosis`. Its row holds the seed of both, which depends only on `seed`,
    the run index and any k and eps0. `AlievPanfilov` is swept by `k` and `eps0`, and a loaded cell by the keywords from
    `factors` to `currents`. An assigned velocity is calibrated once, for `model` as given.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    model : CellModel
        The cell's parameters.
    k : array_like, optional
        The values of k. By default, the model's own.
    eps0 : array_like, optional
        The values of eps0. By default, the model's own.
    runs : int
        Runs for each combination of the swept values.
    duration : float
        Time to run for: in ms, or for `AlievPanfilov` in model units of 12.9 ms. All times have this unit.
    interval : float
        Time between frames.
    dt : float, optional
        Time step, as for `simulate`.
    fibrosis : float
        Fraction of nodes that are scar.
    seed : int
        The same seed gives the same result.
    device : {'auto', 'cpu', 'cuda', 'mps'}
        Where to compute: cuda is an NVIDIA GPU, mps is Apple's, auto takes the fastest.
    factors : mapping, optional
        For some currents, the factors to sweep, such as {"IKr": [0.5, 1]}.
    parameters : mapping, optional
        For some constants, the values to sweep, in the units of the model's file.
    concentrations : array_like, optional
        Of a drug, in the unit of `potencies`.
    potencies : mapping, optional
        For each blocked current, its IC50 or (IC50, Hill coefficient).
    sigma : float
        Above 0, each run has its own log-normal factors, as in `pace_population`.
    currents : str or iterable of str, optional
        The currents that get random factors. By default, all.
    address : str, optional
        The scheduler of a Dask cluster to run on.
    journal : str or Path, optional
        A file of finished runs, from which an interrupted sweep resumes.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    DataFrame
        A row for each run.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> len(cv.analysis.sweep(tissue, model, k=[7, 8], runs=2, duration=40))
    4
    """
    import pandas as pd

    design: AlievPanfilovDesign | IonicDesign
    if isinstance(model, IonicModel):
        if k is not None or eps0 is not None:
            raise InputError(f"k and eps0 sweep AlievPanfilov. Sweep {model.name} with factors= or parameters=.")
        design = IonicDesign(model, factors or {}, parameters or {}, concentrations, potencies or {}, sigma, currents)
        tissue = calibrate_tissue(tissue, model)
    else:
        require_tissue_and_model(tissue, model)
        if sigma or any(own is not None for own in (factors, parameters, concentrations, potencies, currents)):
            raise InputError("Currents, parameters and drugs are swept in a cell from load_cell_model. Use k and eps0.")
        design, dt = AlievPanfilovDesign(cast(AlievPanfilov, model), k=k, eps0=eps0), dt or DEFAULT_DT
    if address is not None and not (isinstance(address, str) and address.strip()):
        raise InputError(f"address must be a Dask scheduler's, as tcp://HOST:PORT, not {address!r}.")
    axes = design.axes
    shape = (*map(len, axes.values()), runs)
    if (count := int(np.prod(shape, dtype=float))) > MAX_RUNS:
        raise InputError(f"This sweep has {count:,} runs, and {MAX_RUNS:,} is the limit. Split it into several sweeps.")

    def make_spec(row: int) -> RunSpec:
        *indices, run = np.unravel_index(row, shape)
        point = {name: axes[name][index] for name, index in zip(axes, indices, strict=True)}
        run_seed = design.derive_seed(seed, point, int(run))
        return RunSpec(row, design.make_model(point, run_seed), run_seed)

    # The last run has the stiffest parameters, so planning it validates all runs.
    if isinstance(last_model := make_spec(count - 1).model, IonicModel):
        plan_run(tissue, last_model, None, interval, dt)
        time, device = compute_frame_times(duration, interval, tissue, 0), "cpu" if device == "auto" else device
    else:
        job, time = plan_job([tissue], [last_model], [rotors(tissue)], duration, interval, cast(float, dt), (), False)
    if device == "auto":  # selected once: devices round differently, and chaos amplifies the difference
        saved = read_journal_settings(Path(journal)) if journal else None
        batch = {name: getattr(job, name) * min(count, 128) for name in ("tissues", "models", "states")}
        selected: Any = saved["device"] if saved else "cpu" if address else select_fastest_device(replace(job, **batch))
        device = selected
    settings = SweepSettings(tissue, fibrosis, len(time) - 1, interval, dt, device)

    results, finished = np.zeros((count, len(RunOutcome._fields))), np.zeros(count, bool)

    def store_outcome(row: int, outcome: RunOutcome) -> None:
        results[row], finished[row] = RunOutcome(*outcome), True

    timing = {"runs": runs, "duration": duration, "interval": interval, "dt": dt, "fibrosis": fibrosis, "seed": seed}
    header = {name: np.asarray(value).tolist() for name, value in (axes | timing | {"device": device}).items()}
    header |= {"tissue": compute_digest(tissue), "model": compute_digest(make_spec(0).model)} | design.settings
    append_entry = resume_journal(Path(journal), header, store_outcome) if journal else lambda *entry: None
    specs, done = (make_spec(row) for row in range(count) if not finished[row]), int(finished.sum())
    run = functools.partial(iterate_cluster_outcomes, address) if address else iterate_outcomes
    with contextlib.closing(run(settings, specs, lambda: progress(Progress(done / count)))) as stream:
        for row, outcome in stream:
            append_entry(row, outcome)
            store_outcome(row, outcome)
            done += 1
    progress(Progress(1.0))
    table = pd.MultiIndex.from_product([*axes.values(), range(runs)], names=[*axes, "run"]).to_frame(index=False)
    keys = table.itertuples(index=False, name=None)
    table["seed"] = [design.derive_seed(seed, dict(zip(axes, point, strict=True)), run) for *point, run in keys]
    if sigma:
        table = table.join(pd.DataFrame(map(design.draw_columns, table["seed"])))
    table[list(RunOutcome._fields)] = results
    return table.astype({"survived": bool})


def compute_digest(source: Tissue | CellModel) -> str:
    values: list[Any]
    if isinstance(source, Tissue):
        values = [source.mask, source.spacing, source.fibres, source.d_along, source.d_across]
        values += [] if source.diffusivity_map is None else [source.diffusivity_map]
        values += [] if source.is_grid else [source.coordinates]
    elif isinstance(source, IonicModel):
        values = [source.source, str(source.variant), *itertools.chain(*sorted(source.parameters.items()))]
    else:
        values = list(vars(source).values())
    digest = hashlib.sha256()
    for value in values:
        digest.update(f"{np.shape(value)}".encode() + (b"" if value is None else np.asarray(value).tobytes()))
    return digest.hexdigest()
