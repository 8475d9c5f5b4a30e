"""The order in which threads step the slabs of a tissue, for either CPU kernel.

Each thread owns a band of slabs and takes it through several steps in one round. A wavefront moves down the band
with each step one slab behind the last, so a slab goes through all of them while it is in cache. Near a neighbour
the band narrows by one slab a step; the upper thread fills in the wedge between them when it gets there.
Nothing is computed twice, and the result is the same, bit for bit, with any number of threads.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from cardioviz.core.compilation import compile_kernel
from cardioviz.simulation.solvers import ionic_kernel, kernel, signals

KERNELS: dict[type, Any] = {kernel.KernelArguments: kernel, ionic_kernel.IonicArguments: ionic_kernel}


def step_slabs(run: Any, step: int, first: int, last: int) -> None:
    """Call the function of this name in the kernel that `run` belongs to."""
    KERNELS[type(run)].step_slabs(run, step, first, last)


def record_frame(run: Any, buffers: Any, step: int, first: int, last: int) -> None:
    KERNELS[type(run)].record_frame(run, buffers, step, first, last)


@overload(step_slabs, strict=False, jit_options={"_nrt": False, "forceinline": True})
def _select_step(run: Any, step: Any, first: Any, last: Any) -> Any:
    implementation = KERNELS[run.instance_class].step_slabs
    return lambda run, step, first, last: implementation(run, step, first, last)


@overload(record_frame, strict=False, jit_options={"_nrt": False, "forceinline": True})
def _select_record(run: Any, buffers: Any, step: Any, first: Any, last: Any) -> Any:
    implementation = KERNELS[run.instance_class].record_frame
    return lambda run, buffers, step, first, last: implementation(run, buffers, step, first, last)


@compile_kernel
def advance_band(
    run: Any,
    buffers: Any,
    start: int,
    stop: int,
    depth: int,
    stride: int,
    boundaries: np.ndarray,
    boundary_signals: np.ndarray,
    band: int,
) -> None:
    """Advance one band from step `start` to `stop`, `depth` steps a round, its wavefront `stride` slabs at a time.

    Row n of `boundary_signals` has two signals for band n: it is ready, and the wedge above it is filled.
    """
    top, bottom = boundaries[band], boundaries[band + 1]
    above, below = int(band > 0), int(band < len(boundaries) - 2)
    step = start
    while step < stop:
        steps = min(depth, stop - step, buffers.steps_per_frame - step % buffers.steps_per_frame)
        must_signal = above
        for front in range(top, bottom + steps, stride):
            for lag in range(steps):
                first, last = max(front - lag, top + lag * above), min(front + stride - lag, bottom - lag * below)
                step_slabs(run, step + lag, first, last)
            if must_signal and front + stride >= top + 2 * steps:  # the wedge above depends on nothing further down
                signals.send(boundary_signals[band, 0])
                must_signal = 0
        if below:
            signals.wait(boundary_signals[band + 1, 0])
            for lag in range(1, steps):
                step_slabs(run, step + lag, bottom - lag, bottom + lag)
            signals.send(boundary_signals[band + 1, 1])
        if above:
            signals.wait(boundary_signals[band, 1])
        step += steps
        if step % buffers.steps_per_frame == 0:
            record_frame(run, buffers, step, top, bottom)
