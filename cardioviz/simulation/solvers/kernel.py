"""The CPU kernel for a model of two variables, a voltage and a recovery."""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np

from cardioviz.cells.aliev_panfilov import reaction
from cardioviz.core.compilation import compile_kernel
from cardioviz.simulation.solvers.diffusion import compute_diffusion
from cardioviz.simulation.solvers.job import UNDERFLOW_THRESHOLD
from cardioviz.simulation.solvers.lanes import load, load_each, store, zero_where_small

jit = functools.partial(compile_kernel, error_model="numpy")
compute_rates = numba.njit(reaction)


class KernelArguments(NamedTuple):
    """The arrays that all threads share. Even steps read `voltage` and write `spare`, and odd steps the reverse."""

    voltage: np.ndarray
    spare: np.ndarray
    recovery: np.ndarray
    blocks: np.ndarray
    slab_blocks: np.ndarray
    lanes: tuple[int, ...]  # as long as a block
    coupling: Any
    parameters: tuple[Any, ...]
    dt: np.float32


class OutputBuffers(NamedTuple):
    """Frames as (frame, row, column), and where their rows lie in the flat arrays."""

    voltage: np.ndarray
    recovery: np.ndarray
    steps_per_frame: int
    origin: int
    pitch: int
    slab_rows: int


@numba.njit(_nrt=False)  # reference counts of shared arrays would cause cache-line contention
def step_slabs(run: KernelArguments, step: int, first: int, last: int) -> None:
    """Advance the slabs in `range(first, last)` by one Euler step."""
    if first >= last:
        return
    old, new = (run.spare, run.voltage) if step % 2 else (run.voltage, run.spare)
    lanes = run.lanes
    dt, tiny = load(run.dt, 0, lanes), load(UNDERFLOW_THRESHOLD, 0, lanes)
    for block in range(np.uintp(run.slab_blocks[first]), np.uintp(run.slab_blocks[last])):
        i = run.blocks[block]
        voltage, recovery = load(old, i, lanes), load(run.recovery, i, lanes)
        voltage_rate, recovery_rate = compute_rates(voltage, recovery, *load_each(run.parameters, i, lanes))
        voltage = voltage + dt * (voltage_rate + compute_diffusion(run.coupling, old, block, i, lanes))
        recovery = recovery + dt * recovery_rate
        store(new, i, zero_where_small(voltage, voltage, tiny))
        store(run.recovery, i, zero_where_small(recovery, recovery, tiny))


@jit
def copy_initial_field(field: np.ndarray, mask: np.ndarray, frame: np.ndarray, flat: np.ndarray, pitch: int) -> None:
    """Copy `field * mask`, as (row, column), to the first `frame` and to the nodes of `flat`."""
    for row in range(len(field)):
        source, inside, frame_row, target = field[row], mask[row], frame[row], flat[row * pitch :]
        for column in range(len(source)):
            frame_row[column] = target[column] = source[column] * np.float32(inside[column])


@numba.njit(_nrt=False)
def record_frame(run: KernelArguments, buffers: OutputBuffers, step: int, first: int, last: int) -> None:
    voltage, frame = run.spare if step % 2 else run.voltage, step // buffers.steps_per_frame
    for row in range(first * buffers.slab_rows, min(last * buffers.slab_rows, buffers.voltage.shape[1])):
        start = buffers.origin + row * buffers.pitch
        for source, target in (
            (voltage[start:], buffers.voltage[frame, row]),
            (run.recovery[start:], buffers.recovery[frame, row]),
        ):
            for column in range(len(target)):
                target[column] = source[column]
