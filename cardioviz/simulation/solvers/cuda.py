"""The CUDA kernels. With NUMBA_ENABLE_CUDASIM=1 they run in numba's simulator, on tensors in main memory."""

import importlib
import math
import warnings
from typing import Any
from unittest import mock

import numba
import numpy as np
import torch
from numba import cuda, float32, uint32

from cardioviz.cells.aliev_panfilov import reaction
from cardioviz.simulation.solvers.job import UNDERFLOW_THRESHOLD
from cardioviz.simulation.solvers.pack import WIDTH, PackedJob, Stepper

CHIP_SIDE = 128  # the largest sheet whose state fits in one multiprocessor's registers
ROWS, COLUMNS = 8, 4  # of one thread's tile
TILES_X, TILES_Y = CHIP_SIDE // COLUMNS, CHIP_SIDE // ROWS
GRAPH_THREADS = 512
ZERO = float32(0)
SIMULATED = bool(numba.config.ENABLE_CUDASIM)

if not SIMULATED and not hasattr(np, "row_stack"):
    # numba-cuda 0.30 registers an overload of `np.row_stack`, which NumPy 2.5 removed, when it first compiles.
    with mock.patch.object(np, "row_stack", lambda arrays: np.vstack(arrays), create=True):
        importlib.import_module("numba.cuda.np.arrayobj")

compute_rates = cuda.jit(device=True, fastmath=True)(reaction)


@cuda.jit(device=True, inline="always", fastmath=True)
def integrate(value: float, rate: float, dt: float) -> float:
    value += dt * rate
    return ZERO if value < UNDERFLOW_THRESHOLD else value


@cuda.jit(device=True)
def load_parameters(table: Any, row: int) -> tuple[float, ...]:
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4]


@cuda.jit(fastmath=True, **({} if SIMULATED else {"launch_bounds": TILES_X * TILES_Y}))
def sheet_kernel(
    all_voltage: Any,
    all_recovery: Any,
    neighbours: Any,
    weights: Any,
    cells: Any,
    origin: int,
    pitch: int,
    dt: float,
    steps: int,
) -> None:
    """Step each sheet in one thread block. A thread keeps its tile in registers and shares only its halo."""
    run, tx, ty = cuda.blockIdx.x, uint32(cuda.threadIdx.x), uint32(cuda.threadIdx.y)
    has_west, has_east, has_north, has_south = tx > 0, tx + 1 < cuda.blockDim.x, ty > 0, ty + 1 < cuda.blockDim.y
    west = cuda.shared.array((TILES_Y, ROWS, TILES_X), float32)
    east = cuda.shared.array((TILES_Y, ROWS, TILES_X), float32)
    north = cuda.shared.array((TILES_Y, COLUMNS, TILES_X), float32)
    south = cuda.shared.array((TILES_Y, COLUMNS, TILES_X), float32)
    voltage, recovery = cuda.local.array((ROWS, COLUMNS), float32), cuda.local.array((ROWS, COLUMNS), float32)
    count, above = cuda.local.array((ROWS, COLUMNS), float32), cuda.local.array(COLUMNS, float32)
    parameters, weight = load_parameters(cells, run), weights[run]
    _, height, width = neighbours.shape

    for i in range(ROWS):
        for j in range(COLUMNS):
            y, x = int(ty) * ROWS + i, int(tx) * COLUMNS + j
            inside = y < height and x < width
            voltage[i, j] = all_voltage[run, origin + y * pitch + x] if inside else ZERO
            recovery[i, j] = all_recovery[run, origin + y * pitch + x] if inside else ZERO
            count[i, j] = float32(neighbours[run, y, x]) if inside else ZERO

    def step_row(i):  # type: ignore[no-untyped-def]  # numba-cuda cannot inline a closure with annotations
        left = east[ty, i, uint32(tx - 1)] if has_west else ZERO
        for j in range(COLUMNS):
            here = voltage[i, j]
            right = voltage[i, j + 1] if j + 1 < COLUMNS else west[ty, i, uint32(tx + 1)] if has_east else ZERO
            below = voltage[i + 1, j] if i + 1 < ROWS else north[uint32(ty + 1), j, tx] if has_south else ZERO
            voltage_rate, recovery_rate = compute_rates(here, recovery[i, j], *parameters)
            if count[i, j] > ZERO:
                voltage_rate += weight * ((above[j] + below) + (left + right) - count[i, j] * here)
            voltage[i, j], recovery[i, j] = (
                integrate(here, voltage_rate, dt),
                integrate(recovery[i, j], recovery_rate, dt),
            )
            left = above[j] = here

    for _ in range(steps):
        for i in range(ROWS):
            west[ty, i, tx], east[ty, i, tx] = voltage[i, 0], voltage[i, COLUMNS - 1]
        for j in range(COLUMNS):
            north[ty, j, tx], south[ty, j, tx] = voltage[0, j], voltage[ROWS - 1, j]
        cuda.syncthreads()
        for j in range(COLUMNS):
            above[j] = south[uint32(ty - 1), j, tx] if has_north else ZERO
        # Unrolled, because the compiler will not unroll so long a loop and only constant indices stay in registers.
        step_row(0), step_row(1), step_row(2), step_row(3), step_row(4), step_row(5), step_row(6), step_row(7)
        cuda.syncthreads()

    for i in range(ROWS):
        for j in range(COLUMNS):
            y, x = int(ty) * ROWS + i, int(tx) * COLUMNS + j
            if y < height and x < width:
                all_voltage[run, origin + y * pitch + x], all_recovery[run, origin + y * pitch + x] = (
                    voltage[i, j],
                    recovery[i, j],
                )


@cuda.jit(fastmath=True)
def graph_kernel(
    voltage: Any,
    spare: Any,
    recovery: Any,
    blocks: Any,
    runs: Any,
    terms: Any,
    shifts: Any,
    weights: Any,
    maps: Any,
    cells: Any,
    dt: float,
    steps: int,
) -> None:
    """Step any tissue with a thread for each node. It stays resident, because a launch takes longer than a step."""
    # Unsigned indices avoid the check for negative ones, and 32 bits take one instruction where 64 take two.
    grid, lane = cuda.cg.this_grid(), cuda.threadIdx.x % WIDTH
    for _ in range(steps):
        for block in range(uint32(cuda.grid(1) // WIDTH), uint32(len(blocks)), uint32(cuda.gridsize(1) // WIDTH)):
            node, run = blocks[block] + lane, uint32(runs[block])
            i = uint32(node)
            parameters = load_parameters(maps, i) if len(maps) else load_parameters(cells, run)
            here = voltage[i]
            voltage_rate, recovery_rate = compute_rates(here, recovery[i], *parameters)
            for term in range(uint32(terms[block, 0]), uint32(terms[block, 1])):
                voltage_rate += weights[uint32(term * WIDTH + lane)] * (voltage[uint32(node + shifts[term])] - here)
            spare[i], recovery[i] = integrate(here, voltage_rate, dt), integrate(recovery[i], recovery_rate, dt)
        grid.sync()
        voltage, spare = spare, voltage


def make_cuda_stepper(packed: PackedJob) -> Stepper:
    on_chip = packed.is_isotropic_sheets and max(packed.grid.shape) <= CHIP_SIDE
    return _make_sheet_stepper(packed) if on_chip else _make_graph_stepper(packed)


def _make_sheet_stepper(packed: PackedJob) -> Stepper:
    grid, runs = packed.grid, len(packed.cells)
    arrays = _as_device_arrays(
        packed.voltage.view(runs, -1), packed.recovery.view(runs, -1), *packed.get_sheet_coupling(), packed.cells
    )
    launch = configure_launch(sheet_kernel, runs, (math.ceil(grid.shape[1] / COLUMNS), math.ceil(grid.shape[0] / ROWS)))
    return lambda steps: launch(*arrays, grid.origin, grid.pitch, float32(packed.job.dt), steps)


def _make_graph_stepper(packed: PackedJob) -> Stepper:
    spare = torch.zeros_like(packed.voltage)
    arguments = (
        *_as_device_arrays(packed.voltage, spare, packed.recovery, *packed.graph, packed.cells),
        float32(packed.job.dt),
    )
    if SIMULATED:  # its grid barrier spans one block only
        launch = configure_launch(graph_kernel, 1, 2 * WIDTH)
    else:
        kernel = graph_kernel.specialize(*arguments, 1)
        resident = next(iter(kernel.overloads.values())).max_cooperative_grid_blocks(GRAPH_THREADS)
        needed = math.ceil(len(packed.graph.blocks) * WIDTH / GRAPH_THREADS)
        launch = configure_launch(kernel, min(resident, needed), GRAPH_THREADS)

    def advance(steps: int) -> None:
        launch(*arguments, steps)
        if steps % 2:
            packed.voltage.copy_(spare)

    return advance


def _as_device_arrays(*tensors: torch.Tensor) -> list[Any]:
    """Return numba views of `tensors`. They are made once, because a conversion costs as much as a launch."""
    return [cuda.as_cuda_array(tensor) if tensor.is_cuda else tensor.numpy() for tensor in tensors]


def configure_launch(kernel: Any, blocks: int, threads: int | tuple[int, int]) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # numba's warning that a small job leaves the GPU idle
        return kernel[blocks, threads]
