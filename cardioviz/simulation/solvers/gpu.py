"""Runs a job in torch tensors: with the CUDA kernels where numba-cuda is installed, else with torch alone."""

from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import Tensor

from cardioviz.cells.aliev_panfilov import reaction
from cardioviz.core.errors import ResourceError
from cardioviz.core.progress import Progress, Reporter
from cardioviz.simulation.solvers.job import UNDERFLOW_THRESHOLD, Job
from cardioviz.simulation.solvers.pack import WIDTH, PackedJob, Stepper

WORK_PER_REPORT = 1_000_000_000  # also keeps a launch below a display GPU's watchdog timeout
STEPS_PER_REPORT = 2000


def solve(job: Job, progress: Reporter, device: str, stepper: Callable[[PackedJob], Stepper] | None = None) -> Tensor:
    if stepper is None and device == "cuda" and find_spec("numba_cuda"):
        from cardioviz.simulation.solvers.cuda import make_cuda_stepper as stepper
    try:
        result = torch.empty((2, *job.shape), dtype=torch.float32, device=device)
        packed = PackedJob(job, device)
        advance = (stepper or make_eager_stepper)(packed)
    except torch.OutOfMemoryError as error:
        raise ResourceError(f"This job does not fit on {device}. Keep fewer frames or runs, or use 'cpu'.") from error

    voltage, recovery = packed.view_nodes(packed.voltage), packed.view_nodes(packed.recovery)
    result[0, :, 0], result[1, :, 0] = voltage, recovery
    for stimuli, step, stop in job.iter_segments(min(STEPS_PER_REPORT, 1 + WORK_PER_REPORT * job.steps // job.work)):
        for mask in stimuli:
            voltage.masked_fill_(packed.masks & torch.tensor(mask, device=device), 1)
        while step < stop:
            steps = min(stop - step, job.steps_per_frame - step % job.steps_per_frame)
            advance(steps)
            step += steps
            if step % job.steps_per_frame == 0:
                result[0, :, step // job.steps_per_frame], result[1, :, step // job.steps_per_frame] = voltage, recovery
        packed.voltage[0].item()  # synchronises, so that progress is accurate and cancellation prompt
        progress(Progress(step / job.steps))
    return result


def make_eager_stepper(packed: PackedJob) -> Stepper:
    """Return a stepper that runs on any torch device, including Apple's GPU."""
    graph = packed.graph
    nodes = graph.blocks[:, None].long() + torch.arange(WIDTH, device=packed.voltage.device)
    first, last = graph.terms.long().unbind(1)
    links = []
    for rank in range(int((last - first).max())):
        term = (first + rank).clamp(max=len(graph.shifts) - 1)
        present = (first + rank < last)[:, None]
        links.append((graph.shifts[term, None] * present, graph.weights.view(-1, WIDTH)[term] * present))
    parameters = (graph.maps[nodes] if len(graph.maps) else packed.cells[graph.runs.long(), None]).unbind(-1)

    def advance(steps: int) -> None:
        voltage, recovery = packed.voltage[nodes], packed.recovery[nodes]
        for _ in range(steps):
            voltage_rate, recovery_rate = reaction(voltage, recovery, *parameters)
            for shifts, weights in links:
                voltage_rate += weights * (packed.voltage[nodes + shifts] - voltage)
            voltage, recovery = (
                torch.threshold(value + packed.job.dt * rate, float(UNDERFLOW_THRESHOLD), 0)
                for value, rate in ((voltage, voltage_rate), (recovery, recovery_rate))
            )
            packed.voltage[nodes] = voltage
        packed.recovery[nodes] = recovery

    return advance
