"""The CUDA kernels for a compiled cell model: `ionic_kernel`'s scheme, with a thread and a clock for each node."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import cuda, float32

from cardioviz.cells.compiler.assembly import Buffer
from cardioviz.cells.compiler.scalar_source import build_scalar_function
from cardioviz.simulation.solvers.cuda import configure_launch
from cardioviz.simulation.solvers.ionic_kernel import (
    ELAPSED_ROW,
    FIRST_OUTPUT_ROW,
    LIMIT_ROW,
    MAX_DRIFT,
    RATE_ROW,
    ROUNDING,
    VOLTAGE_ROW,
    IonicArguments,
    IonicBuffers,
)
from cardioviz.simulation.solvers.pack import WIDTH

THREAD_COUNT = 128


@functools.lru_cache(maxsize=8)
def build_kernels(step_buffers: tuple[Buffer, ...], output_buffers: tuple[Buffer, ...], dtype: str) -> tuple[Any, Any]:
    """Return the kernels that take a step and record a frame. Fast math would undo the compensated sums."""
    step_cell, compute_outputs = (
        cuda.jit(device=True)(build_scalar_function(buffers, dtype, getattr(numba, dtype)))
        for buffers in (step_buffers, output_buffers)
    )

    @cuda.jit
    def step_kernel(cells: Any, links: Any, clocks: Any, old: Any, new: Any, dt: float, synchronize: bool) -> None:
        (exchange, memory, parameters, table), (blocks, terms, shifts, weights) = cells, links
        block, lane = divmod(cuda.grid(1), WIDTH)
        if block >= len(blocks):
            return
        i = blocks[block] + lane
        voltage, remaining, limit = old[i], clocks[block, 0, lane], clocks[block, 1, lane]
        if synchronize or remaining >= limit or abs(voltage - exchange[block, VOLTAGE_ROW, lane]) > MAX_DRIFT:
            exchange[block, VOLTAGE_ROW, lane] = voltage
            while True:
                count = float32(math.ceil(remaining / limit)) if remaining > ROUNDING * limit else float32(1)
                exchange[block, ELAPSED_ROW, lane] = remaining / count * dt
                step_cell(exchange, memory, parameters, table, block, min(block, len(parameters) - 1), lane)
                limit, remaining = exchange[block, LIMIT_ROW, lane] / dt, remaining - remaining / count
                if not remaining > 0:
                    break
            clocks[block, 1, lane] = float32(math.floor(ROUNDING * limit)) if ROUNDING * limit > 1 else limit
        if not synchronize:
            rate = exchange[block, RATE_ROW, lane]
            for term in range(terms[block, 0], terms[block, 1]):
                rate += weights[term * WIDTH + lane] * (old[i + shifts[term]] - voltage)
            new[i], remaining = voltage + dt * rate, remaining + float32(1)
        clocks[block, 0, lane] = remaining

    @cuda.jit
    def record_kernel(cells: Any, blocks: Any, nodes: Any, voltage: Any, frame: Any) -> None:
        exchange, memory, parameters, table = cells
        block, lane = divmod(cuda.grid(1), WIDTH)
        if block < len(blocks) and nodes[block, lane] >= 0:
            exchange[block, FIRST_OUTPUT_ROW, lane] = voltage[blocks[block] + lane]
            compute_outputs(exchange, memory, parameters, table, block, min(block, len(parameters) - 1), lane)
            for field in range(len(frame)):
                frame[field, nodes[block, lane]] = exchange[block, FIRST_OUTPUT_ROW + field, lane]

    return step_kernel, record_kernel


def advance_steps(
    kernels: tuple[Any, Any], run: IonicArguments, cells: tuple[np.ndarray, ...], buffers: IonicBuffers, steps: range
) -> None:
    """Take `steps` on the GPU. `cells` are the four buffers of the compiled functions, and end up on the host again."""
    step, record = (configure_launch(own, -(-buffers.nodes.size // THREAD_COUNT), THREAD_COUNT) for own in kernels)
    upload: Callable[..., Any] = cuda.to_device
    cells = (run.exchange.reshape(len(run.blocks), -1, WIDTH), *cells[1:])
    device_cells, voltages = tuple(map(upload, cells)), [upload(run.voltage), upload(run.spare)]
    terms = run.coupling.terms.astype(np.int32)
    links = tuple(map(upload, (run.blocks, terms, run.coupling.shifts, run.coupling.weights)))
    clocks, nodes = upload(np.repeat(run.clocks[..., None], WIDTH, 2)), upload(buffers.nodes)
    frame = upload(np.ascontiguousarray(buffers.frames[:, 0]))
    for index in steps:
        old, new = voltages[index % 2], voltages[1 - index % 2]
        step(device_cells, links, clocks, old, new, run.dt, False)
        if (index + 1) % buffers.steps_per_frame == 0:
            record(device_cells, links[0], nodes, new, frame)
            buffers.frames[:, (index + 1) // buffers.steps_per_frame] = frame.copy_to_host()
    step(device_cells, links, clocks, new, old, run.dt, True)
    run.clocks[:] = clocks.copy_to_host().min(2)
    for host, device in zip((run.voltage, run.spare, *cells[:2]), (*voltages, *device_cells), strict=False):
        host[...] = device.copy_to_host()
