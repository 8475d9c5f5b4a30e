"""The multithreaded CPU back end."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, cast

import numba
import numpy as np

from cardioviz.core.progress import Progress, Reporter
from cardioviz.simulation.solvers import signals
from cardioviz.simulation.solvers.job import Job
from cardioviz.simulation.solvers.kernel import KernelArguments, OutputBuffers, copy_initial_field
from cardioviz.simulation.solvers.lanes import CACHE_LINE, allocate_aligned
from cardioviz.simulation.solvers.layout import Layout
from cardioviz.simulation.solvers.layout_cache import get_layout
from cardioviz.simulation.solvers.wavefront import advance_band

WORK_PER_REPORT = 30_000_000
WORK_TO_START_THREAD = 300_000
WORK_PER_THREAD_AND_STEP = 400
BLOCKS_PER_SWEEP = 256  # amortises the call overhead
MAX_DEPTH = 16


def solve(job: Job, progress: Reporter) -> np.ndarray:
    """Solve `job`: a few runs in sequence on all cores, or many in parallel on one core each."""
    result = np.empty((2, *job.shape), np.float32)
    run_count, core_count = len(job.tissues), numba.config.NUMBA_NUM_THREADS
    if run_count < core_count or run_count == 1:
        for index in range(run_count):
            for step in _solve_run(job, index, result[:, index], core_count):
                progress(Progress((index + step / job.steps) / run_count))
        return result

    steps_done, cancelled = np.zeros(run_count), threading.Event()

    def solve_run(index: int) -> None:
        for steps_done[index] in _solve_run(job, index, result[:, index], 1):  # noqa: B020
            if cancelled.is_set():
                return

    pool = ThreadPoolExecutor(core_count, "cardioviz")
    try:
        for future in [pool.submit(solve_run, index) for index in range(run_count)]:
            while not future.done():
                progress(Progress(steps_done.mean() / job.steps))
                wait([future], 0.1)
            future.result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
    progress(Progress(1.0))
    return result


def _solve_run(job: Job, index: int, frames: np.ndarray, thread_count: int) -> Iterator[int]:
    """Fill `frames`, (2, t, *grid), and yield the step count several times a second."""
    tissue, model, state = job.tissues[index], job.models[index], job.states[index]
    layout = get_layout(tissue)
    grid, mask = layout.grid, layout.to_grid(tissue.mask)
    output = frames if tissue.is_grid else np.zeros((2, job.frame_count, *grid.shape), np.float32)
    voltage, spare, recovery = allocate_buffers(grid.size)
    for field, first, flat in zip(model.get_state_arrays(state.fields), output[:, 0], (voltage, recovery), strict=True):
        rows = [array.reshape(-1, grid.shape[-1]) for array in (layout.to_grid(field), mask, first)]
        copy_initial_field(*rows, flat[grid.origin :], grid.pitch)
    parameters = tuple(
        grid.flatten(layout.to_grid(value)) if np.ndim(value) else np.float32(value)
        for value in model.parameters.values()
    )
    lanes, dt = (0,) * grid.width, np.float32(job.dt)
    run = KernelArguments(
        voltage, spare, recovery, layout.blocks, layout.slab_blocks, lanes, layout.coupling, parameters, dt
    )
    voltage_rows, recovery_rows = (field.reshape(job.frame_count, -1, grid.shape[-1]) for field in output)
    slab_rows = layout.slab_planes * grid.shape_3d[1]
    buffers = OutputBuffers(voltage_rows, recovery_rows, job.steps_per_frame, grid.origin, grid.pitch, slab_rows)
    for stimuli, start, stop in job.iter_segments(max(MAX_DEPTH, WORK_PER_REPORT // layout.work)):
        for electrode in stimuli:
            grid.view_nodes(spare if start % 2 else voltage)[layout.to_grid(electrode) & mask] = 1
        advance_steps(layout, run, buffers, start, stop, layout.work, thread_count)
        yield stop
    if not tissue.is_grid:
        frames[:] = output.reshape(2, job.frame_count, -1).take(cast(np.ndarray, layout.node_indices), 2)


def advance_steps(
    layout: Layout, run: Any, buffers: Any, start: int, stop: int, work: int, thread_count: int | None = None
) -> None:
    """Take the steps from `start` to `stop`, each of which costs `work`, on as many threads as pay off."""
    useful_threads = min(work // WORK_PER_THREAD_AND_STEP, work * (stop - start) // WORK_TO_START_THREAD)
    boundaries, depth = _split_bands(layout, min(thread_count or numba.config.NUMBA_NUM_THREADS, useful_threads))
    stride = max(1, BLOCKS_PER_SWEEP * int(boundaries[-1]) // len(layout.blocks))
    boundary_signals = np.array([(signals.create(), signals.create()) for _ in boundaries[1:]])
    shared = (run, buffers, start, stop, depth, stride, boundaries, boundary_signals)
    workers = [
        threading.Thread(target=advance_band, args=(*shared, band), daemon=True)
        for band in range(1, len(boundary_signals))
    ]
    for worker in workers:
        worker.start()
    advance_band(*shared, 0)
    for worker in workers:
        worker.join()
    for signal in boundary_signals.flat:
        signals.destroy(signal)


def _split_bands(layout: Layout, thread_count: int) -> tuple[np.ndarray, int]:
    """Return the slab indices that bound at most `thread_count` bands of equal work, and the steps in a round."""
    slab_count = len(layout.slab_blocks) - 1
    for band_count in range(min(thread_count, slab_count // 4), 1, -1):
        boundaries = np.searchsorted(layout.slab_blocks, np.arange(band_count + 1) * (len(layout.blocks) / band_count))
        boundaries[-1] = slab_count
        depth = min(MAX_DEPTH, int(np.diff(boundaries).min()) // 3)  # wedges must not meet
        if depth:
            boundaries[1:-1] -= (depth - 1) // 2  # a wedge is work for the band above it
            return boundaries, depth
    return np.array([0, slab_count]), MAX_DEPTH


def allocate_buffers(size: int) -> list[np.ndarray]:
    """Return three zeroed, cache-aligned arrays at different page offsets, which avoids cache aliasing."""
    page = 1024
    distance = -(-size // page) * page + 21 * CACHE_LINE
    return list(allocate_aligned(3 * distance).reshape(3, -1)[:, :size])
