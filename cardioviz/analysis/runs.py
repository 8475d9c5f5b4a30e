"""The runs of a sweep, local or on a Dask cluster, reduced to statistics one chunk of frames at a time."""

import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cardioviz.analysis.rotors import rotor_count
from cardioviz.analysis.spectra import MIN_SPECTRUM_FRAMES, find_peak_frequencies
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import ResourceError
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.simulation.batch import simulate_batch
from cardioviz.simulation.initial_conditions import rotors

CHUNK_FRAMES, CHUNK_NODES = 50, 4_000_000
RUNS_PER_CORE, NODES_ON_GPU = 2, 2**21
RUNS_PER_TASK, TASKS_PER_THREAD = 4, 2  # on a cluster
TIMEOUT_S, POLL_INTERVAL_S = 10, 0.25
PROBE_COUNT = 64
EXTINCTION_LEVEL = 0.1  # of the amplitude: the peak voltage below which the waves have terminated
MEDIAN_WINDOW = 5  # frames; the rotor count flickers when a tip is near a boundary


class RunOutcome(NamedTuple):
    """The statistics of a run. The last three cover the second half of its survival time, to exclude the transient."""

    survived: bool
    survival_ms: float
    rotors: float
    births_per_s: float
    frequency_hz: float


class RunSpec(NamedTuple):
    """One run: its table row, its cell model and the seed of its initial condition."""

    row: int
    model: CellModel
    seed: int


@dataclass(frozen=True)
class SweepSettings:
    """The settings common to all runs."""

    tissue: Tissue
    fibrosis: float
    frames: int
    interval: float
    dt: float | None
    device: str

    @property
    def chunk_frames(self) -> int:
        return max(1, min(CHUNK_FRAMES, CHUNK_NODES // self.tissue.mask.size, self.frames))

    @property
    def batch_size(self) -> int:
        """The number of concurrent runs that saturates the device."""
        if self.device != "cpu":
            return max(1, NODES_ON_GPU // self.tissue.mask.size)
        import numba

        return RUNS_PER_CORE * numba.config.NUMBA_NUM_THREADS if self.chunk_frames == CHUNK_FRAMES else 1


class _Run:
    def __init__(self, settings: SweepSettings, spec: RunSpec) -> None:
        self.settings, self.spec, self.tissue = settings, spec, settings.tissue
        if settings.fibrosis:
            self.tissue = self.tissue.with_fibrosis(settings.fibrosis, spec.seed)
        self.state, nodes = rotors(self.tissue, spec.seed, spec.model), np.flatnonzero(self.tissue.mask)
        self._probes = np.random.default_rng(0).choice(nodes, PROBE_COUNT)
        self._counts: list[int] = []
        self._traces: list[np.ndarray] = []

    def reduce_chunk(self, movie: Movie) -> RunOutcome | None:
        """Reduce the next chunk. Return the outcome if the run ends within it."""
        # A chunk is too short for the Hilbert transform, which is the default without a recovery variable.
        counts = rotor_count(movie, method="slope" if movie.time_unit == "ms" else "auto")[1:]
        self.state, movie = movie[-1], movie[1 : 1 + self.settings.frames - len(self._counts)]
        variable = self.spec.model.variables[0]
        level = variable.rest + EXTINCTION_LEVEL * (variable.peak - variable.rest)
        voltage = movie.voltage.reshape(len(movie), -1)
        active_frames = int(np.argmin(np.append(voltage.max(1) > level, False)))
        self._counts += counts[:active_frames].tolist()
        self._traces.append(voltage[:active_frames, self._probes])
        finished = active_frames < len(movie) or len(self._counts) == self.settings.frames
        return self._compute_outcome() if finished else None

    def _compute_outcome(self) -> RunOutcome:
        frames, frame_ms = len(self._counts), self.settings.interval * self.spec.model.ms_per_unit
        counts, traces = np.array(self._counts[frames // 2 :] or [0]), np.concatenate(self._traces)[frames // 2 :]
        births, rates = np.nan, np.zeros(0)
        if len(traces) >= MIN_SPECTRUM_FRAMES:
            filtered = np.median(np.lib.stride_tricks.sliding_window_view(counts, MEDIAN_WINDOW), axis=1)
            births = 1000 * np.diff(filtered).clip(0).sum() / ((len(filtered) - 1) * frame_ms)
            rates = find_peak_frequencies(traces)
        rates = rates[np.isfinite(rates)]
        frequency = 1000 / frame_ms * np.median(rates) if len(rates) else np.nan
        statistics = (float(f"{value:.6g}") for value in (frames * frame_ms, counts.mean(), births, frequency))
        return RunOutcome(frames == self.settings.frames, *statistics)


def iterate_outcomes(
    settings: SweepSettings, specs: Iterable[RunSpec], heartbeat: Callable[[], None] = lambda: None
) -> Generator[tuple[int, RunOutcome]]:
    """Yield each run's row and outcome as it finishes, and start the next. `heartbeat` is called regularly."""
    pending, duration = (_Run(settings, spec) for spec in specs), settings.chunk_frames * settings.interval
    runs: list[_Run] = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, max(1, settings.batch_size // RUNS_PER_CORE))) as pool:
        while runs := runs + list(itertools.islice(pending, settings.batch_size - len(runs))):
            tissues, models, states = zip(*((run.tissue, run.spec.model, run.state) for run in runs), strict=True)
            timing = duration, settings.interval, settings.dt, settings.device
            batch = simulate_batch(tissues, models, states, *timing, progress=lambda _: heartbeat())  # type: ignore[arg-type]
            results = list(zip(runs, pool.map(_Run.reduce_chunk, runs, batch), strict=True))
            del batch
            yield from ((run.spec.row, outcome) for run, outcome in results if outcome)
            runs = [run for run, outcome in results if not outcome]


def _run_task(iterate: Callable[..., Iterable[Any]], settings: Any, specs: list[Any]) -> list[Any]:
    return list(iterate(settings, specs))


def iterate_cluster_outcomes(
    address: str,
    settings: Any,
    specs: Iterator[Any],
    heartbeat: Callable[[], None],
    iterate: Callable[..., Iterable[tuple[int, Any]]] = iterate_outcomes,
    runs_per_task: int = RUNS_PER_TASK,
) -> Generator[tuple[int, Any]]:
    """Run `iterate` on the cluster, with a bounded number of pending tasks. Workers may join or leave."""
    try:
        import distributed
    except ImportError as error:
        raise ResourceError("A cluster needs Dask: pip install 'cardioviz[cluster]'") from error
    try:
        client = distributed.Client(address, timeout=TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ResourceError(f"No Dask scheduler answers at {address}: {error}") from error
    pending: set[distributed.Future] = set()
    tasks = iter(lambda: list(itertools.islice(specs, runs_per_task)), [])
    with client:
        while True:
            try:
                free_slots = TASKS_PER_THREAD * max(1, sum(client.nthreads().values())) - len(pending)
                for task in itertools.islice(tasks, max(0, free_slots)):
                    pending.add(client.submit(_run_task, iterate, settings, task, pure=False))
                if not pending:
                    return
                with client.as_current():
                    done, pending = distributed.wait(pending, POLL_INTERVAL_S, "FIRST_COMPLETED")
                results = client.gather(list(done))
            except TimeoutError:
                results = []
            except Exception as error:  # scheduler and worker failures have no common type
                raise ResourceError(f"The cluster at {address} failed: {error!r}") from error
            yield from itertools.chain(*results)
            heartbeat()
