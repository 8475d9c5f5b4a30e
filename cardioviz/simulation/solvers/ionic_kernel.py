"""The CPU kernel for a compiled cell model.

Every step diffuses the voltage and adds the cell's dV/dt. That rate is held, and a block's cells run again only when
their own error estimate asks for it or their voltage has moved. So the cells cost little outside a wavefront.
In a heart, where diffusion costs most, a block holds that term too for a few steps while it is small.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from cardioviz.cells.compiler.stepping import VOLTAGE_DRIFT_MV
from cardioviz.core.compilation import compile_kernel
from cardioviz.simulation.solvers.diffusion import compute_diffusion
from cardioviz.simulation.solvers.lanes import call_function, exceeds_limit, load, store

VOLTAGE_ROW, RATE_ROW, ELAPSED_ROW, LIMIT_ROW, FIRST_OUTPUT_ROW = range(5)
MAX_DRIFT, MAX_STEP_COUNT, ROUNDING = map(np.float32, (VOLTAGE_DRIFT_MV, 1e6, 1.001))
MAX_HELD_DIFFUSION = np.float32(0.5)  # mV/ms


class IonicArguments(NamedTuple):
    """What all threads share. Even steps read `voltage` and write `spare`, and odd steps the reverse."""

    voltage: np.ndarray
    spare: np.ndarray
    blocks: np.ndarray
    slab_blocks: np.ndarray
    lanes: tuple[int, ...]  # as long as a block
    coupling: Any
    dt: np.float32
    exchange: np.ndarray  # flat (block, row, lane): what this kernel and the compiled functions hand each other
    exchange_stride: int
    clocks: np.ndarray  # (block, 2), float32, in steps: the time since its cells ran, and the longest that they allow
    addresses: tuple[int, int, int, int]  # of the compiled functions' buffers: exchange, memory, parameters, table
    byte_strides: tuple[int, int, int]  # of the first three, from block to block
    step_function: int
    output_function: int
    held_diffusion: np.ndarray  # flat (block, lane), or empty
    hold_counts: np.ndarray  # for each block, the steps for which its diffusion still holds
    max_hold_count: int


class IonicBuffers(NamedTuple):
    frames: np.ndarray  # (field, frame, node), the voltage first
    nodes: np.ndarray  # (block, lane): the flat index in the tissue, or -1
    steps_per_frame: int


@numba.njit(_nrt=False, forceinline=True)
def _call_on_block(run: IonicArguments, function: int, block: int) -> None:
    (exchange, memory, parameters, table), strides = run.addresses, run.byte_strides
    call_function(
        function, exchange + block * strides[0], memory + block * strides[1], parameters + block * strides[2], table
    )


@numba.njit(_nrt=False, forceinline=True, error_model="numpy")
def _run_cells(run: IonicArguments, block: int, voltage: Any) -> None:
    width, start = len(run.lanes), block * run.exchange_stride
    store(run.exchange, start + VOLTAGE_ROW * width, voltage)
    remaining, limit = run.clocks[block, 0], run.clocks[block, 1]
    while True:
        elapsed = remaining / np.ceil(remaining / limit) if remaining > ROUNDING * limit else remaining
        store(run.exchange, start + ELAPSED_ROW * width, load(elapsed * run.dt, 0, run.lanes))
        _call_on_block(run, run.step_function, block)
        limit = MAX_STEP_COUNT * run.dt
        for lane in range(width):
            limit = min(limit, run.exchange[np.uintp(start + LIMIT_ROW * width + lane)])
        limit /= run.dt
        remaining -= elapsed
        if not remaining > 0:
            break
    run.clocks[block, 0], run.clocks[block, 1] = 0, np.floor(ROUNDING * limit) if ROUNDING * limit > 1 else limit


@numba.njit(_nrt=False)
def step_slabs(run: IonicArguments, step: int, first: int, last: int) -> None:
    """Advance the slabs in `range(first, last)` by one step."""
    if first >= last:
        return
    old, new = (run.spare, run.voltage) if step % 2 else (run.voltage, run.spare)
    lanes, width = run.lanes, len(run.lanes)
    dt, max_drift = load(run.dt, 0, lanes), load(MAX_DRIFT, 0, lanes)
    for block in range(np.uintp(run.slab_blocks[first]), np.uintp(run.slab_blocks[last])):
        i, start = run.blocks[block], np.intp(block) * run.exchange_stride
        voltage = load(old, i, lanes)
        drift = voltage - load(run.exchange, start + VOLTAGE_ROW * width, lanes)
        if run.clocks[block, 0] >= run.clocks[block, 1] or exceeds_limit(drift, max_drift):
            _run_cells(run, np.intp(block), voltage)
        run.clocks[block, 0] += np.float32(1)
        rate = load(run.exchange, start + RATE_ROW * width, lanes)
        if run.max_hold_count and run.hold_counts[block]:
            diffusion = load(run.held_diffusion, np.intp(block) * width, lanes)
            run.hold_counts[block] -= 1
        else:
            diffusion = compute_diffusion(run.coupling, old, block, i, lanes)
            if run.max_hold_count and not exceeds_limit(diffusion, load(MAX_HELD_DIFFUSION, 0, lanes)):
                store(run.held_diffusion, np.intp(block) * width, diffusion)
                run.hold_counts[block] = run.max_hold_count
        store(new, i, voltage + dt * (rate + diffusion))


@compile_kernel
def synchronize_cells(run: IonicArguments, step: int) -> None:
    """Bring the cells of every block up to the time of the voltage."""
    for block in range(len(run.blocks)):
        _run_cells(run, block, load(run.spare if step % 2 else run.voltage, run.blocks[block], run.lanes))


@numba.njit(_nrt=False)
def record_frame(run: IonicArguments, buffers: IonicBuffers, step: int, first: int, last: int) -> None:
    voltage, frame, width = run.spare if step % 2 else run.voltage, step // buffers.steps_per_frame, len(run.lanes)
    for block in range(np.intp(run.slab_blocks[first]), np.intp(run.slab_blocks[last])):
        start = block * run.exchange_stride + FIRST_OUTPUT_ROW * width
        store(run.exchange, start, load(voltage, run.blocks[block], run.lanes))
        _call_on_block(run, run.output_function, block)
        for field in range(len(buffers.frames)):
            for lane in range(width):
                node = buffers.nodes[block, lane]
                if node >= 0:
                    buffers.frames[field, frame, node] = run.exchange[start + field * width + lane]


@compile_kernel
def record_first_frame(run: IonicArguments, buffers: IonicBuffers) -> None:
    record_frame(run, buffers, 0, 0, len(run.slab_blocks) - 1)
