"""Simulation that streams its frames to disk."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import InputError, ResourceError
from cardioviz.core.parameters import Device, Duration, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.loading import load
from cardioviz.movies.movie import Movie, compute_frame_times
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus, as_stimuli
from cardioviz.simulation.initial_conditions import rest
from cardioviz.simulation.ionic.runs import IonicRun, plan_run
from cardioviz.simulation.simulate import AutomaticTimeStep, Interval, simulate
from cardioviz.storage.atomic import require_writable
from cardioviz.storage.encoding import Encoder
from cardioviz.storage.files import SAVED_SUFFIXES

CHUNKS_PER_SEGMENT = 16


@validate_arguments
def simulate_to(
    path: str | Path,
    tissue: Tissue,
    model: CellModel,
    state: State | None = None,
    duration: Duration = 300.0,
    interval: Interval = 1.0,
    dt: AutomaticTimeStep = None,
    device: Device = "auto",
    *,
    stimuli: Stimulus | Iterable[Stimulus] = (),
    overwrite: bool = False,
    progress: Reporter = ignore_progress,
) -> Movie:
    """`simulate`, with the same frames, written incrementally. It needs little memory, and returns the movie on disk.

    Parameters
    ----------
    path : str or Path
        A .cardioviz, .zip or .zarr name.
    tissue : Tissue
        The nodes and their coupling.
    model : CellModel
        The cell's parameters.
    state : State, optional
        The initial condition, in the shape of `tissue`. By default, rest.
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
    overwrite : bool
        Whether to replace an existing file.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Movie
        Its frames stay on disk if they are large.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> with cv.simulate_to("run.zarr", tissue, model, cv.spiral(tissue), duration=10) as movie:
    ...     len(movie)
    11
    """
    from cardioviz.storage.store import compute_chunk_length

    path, stimuli = Path(path), as_stimuli(stimuli)
    require_writable(path, SAVED_SUFFIXES, overwrite)
    if not isinstance(tissue, Tissue):
        raise InputError(f"tissue must be a Tissue(mask), not {type(tissue).__name__}. The path comes first.")
    required_bytes, free_bytes = 8 * tissue.mask.size * duration / interval, shutil.disk_usage(path.parent).free
    if required_bytes > 2 * free_bytes:  # no wave compresses to half
        raise ResourceError(
            f"This run needs about {required_bytes / 1e9:,.0f} GB, "
            f"and the disk has {free_bytes / 1e9:,.0f} free. Raise interval."
        )
    time = compute_frame_times(duration, interval, tissue, run_count=0)
    if isinstance(model, IonicModel):
        run = plan_run(tissue, model, state, interval, dt, stimuli)
        return _stream_ionic_run(run, time, path, overwrite, device, progress)
    template = simulate(tissue, model, state, interval, interval, dt, "cpu", stimuli=stimuli)  # validates
    shape, steps_per_frame = (len(time), *tissue.shape), round(interval / template.dt)
    placeholder = np.broadcast_to(np.float32(0), shape)
    segment_length, stimulus_steps = (
        CHUNKS_PER_SEGMENT * compute_chunk_length(shape, placeholder.dtype),
        [round(stimulus.time / template.dt) for stimulus in stimuli],
    )

    def solve_segments() -> Iterator[Movie]:
        """Yield consecutive segments, each continued from the last frame of the previous one."""
        start = state
        for first in range(0, len(time), segment_length):
            begin, end = max(first - 1, 0), min(first + segment_length, len(time)) - 1
            segment_stimuli = [
                replace(stimulus, time=(step - begin * steps_per_frame) * template.dt)
                for stimulus, step in zip(stimuli, stimulus_steps, strict=True)
                if begin * steps_per_frame <= step < end * steps_per_frame
            ]

            def report_progress(update: Progress) -> None:
                progress(Progress((begin + update.done * (end - begin)) / (len(time) - 1)))  # noqa: B023

            segment = simulate(
                tissue,
                model,
                start,
                (end - begin) * interval,
                interval,
                dt,
                device,
                stimuli=segment_stimuli,
                progress=report_progress,
            )
            start = segment[-1]
            yield segment[first - begin :]

    return save_segments(
        replace(template, time=time, fields=template.map_fields(lambda _: placeholder.view())),
        solve_segments(),
        path,
        overwrite,
    )


def _stream_ionic_run(
    run: IonicRun, time: np.ndarray, path: Path, overwrite: bool, device: str, progress: Reporter
) -> Movie:
    from cardioviz.storage.store import compute_chunk_length

    solver, placeholder = run.create_solver(device), np.broadcast_to(np.float32(0), (len(time), *run.tissue.shape))
    initial_fields = rest(run.tissue, run.cell).fields
    template = run.make_movie(time, {name: placeholder.view() for name in run.record}, initial_fields)
    segment_length = CHUNKS_PER_SEGMENT * compute_chunk_length(placeholder.shape, placeholder.dtype)

    def solve_segments() -> Iterator[Movie]:
        def report_progress(_: Progress) -> None:
            progress(Progress(solver.time / time[-1]))

        for first in range(0, len(time), segment_length):
            begin, stop = max(first - 1, 0), min(first + segment_length, len(time))
            fields = solver.advance(stop - 1 - begin, run.steps_per_frame, report_progress)
            yield run.make_movie(time[begin:stop], fields, None)[first - begin :]
        for name, values in solver.get_fields().items():  # these arrays are written after the frames
            cast(State, template.final_state)[name][:] = values

    return save_segments(template, solve_segments(), path, overwrite)


def save_segments(template: Movie, segments: Iterable[Movie], path: Path, overwrite: bool) -> Movie:
    """Save a movie whose frames arrive in `segments`. `template` gives its metadata and the shape of its fields."""
    from cardioviz.storage.store import create_store

    encoder = Encoder()
    with create_store(path, overwrite, encoder, result=encoder.encode(template)) as writer:
        shape = template.voltage.shape
        fields = {name: writer.create_array(name, shape, encoder.arrays.pop(name).dtype) for name in template.fields}
        first = 0
        for segment in segments:
            for name, array in fields.items():
                writer.write_rows(array, segment[name], first)
            first += len(segment)
        writer.write_arrays()
    return load(path)
