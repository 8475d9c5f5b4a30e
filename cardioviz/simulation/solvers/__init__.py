"""The solver back ends, and device selection."""

import functools
import shutil
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cardioviz.core.errors import ResourceError
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.core.resources import resolve_torch_device
from cardioviz.simulation.initial_conditions import spiral
from cardioviz.simulation.solvers.job import Job

Backend = Callable[[Job, Reporter], Any]  # returns the fields as one array or tensor, (field, *job.shape)

MIN_GPU_WORK = 500_000_000  # about a second; initialising a GPU takes longer than a smaller job
BENCHMARK_WORK, BENCHMARK_STEPS, BENCHMARK_RUNS = 30_000_000, 400, 128
MIN_GPU_SPEEDUP = 1.5  # so that a near tie does not change the device, and with it the last digits, from call to call
_selected_devices: dict[tuple[Any, ...], str] = {}


def get_backend(device: str) -> Backend:
    if device == "cpu":
        from cardioviz.simulation.solvers import cpu

        return cpu.solve
    from cardioviz.simulation.solvers import gpu

    return functools.partial(gpu.solve, device=resolve_torch_device(device))


def solve_job(job: Job, device: str, progress: Reporter) -> Any:
    if not all(tissue.is_grid for tissue in job.tissues):
        if device not in ("auto", "cpu"):
            raise ResourceError(f"Particles run on the CPU only, not on '{device}'.")
        device = "cpu"
    return get_backend(select_fastest_device(job) if device == "auto" else device)(job, progress)


def to_numpy(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.cpu().numpy()


def select_fastest_device(job: Job) -> str:
    """Return the GPU if a short benchmark of `job` is clearly faster there than on the CPU, with the same result."""
    may_have_gpu = sys.platform == "darwin" or _has_nvidia_driver()  # importing torch takes a second
    if not may_have_gpu or job.work < MIN_GPU_WORK or (gpu := resolve_torch_device("auto")) == "cpu":
        return "cpu"
    cache_key = (len(job.tissues), job.tissues[0].shape, job.tissues[0].fibres is None, job.models[0].is_uniform)
    if cache_key not in _selected_devices:
        _selected_devices[cache_key] = gpu if _is_gpu_faster(job, gpu) else "cpu"
    return _selected_devices[cache_key]


@functools.cache
def _has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def _is_gpu_faster(job: Job, gpu: str) -> bool:
    runs = slice(BENCHMARK_RUNS)
    states = [spiral(job.tissues[0])] * len(job.tissues[runs])  # a start from rest would agree on any device
    job = replace(job, tissues=job.tissues[runs], models=job.models[runs], states=states, stimuli={})
    steps = int(np.clip(BENCHMARK_WORK * job.steps // job.work, 10, BENCHMARK_STEPS))

    def time_steps(device: str, steps: int) -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        voltage = to_numpy(
            get_backend(device)(replace(job, steps_per_frame=steps, frame_count=2), ignore_progress)[0, :, -1]
        )
        return time.perf_counter() - start, voltage

    def estimate_duration(device: str) -> tuple[float, np.ndarray]:
        time_steps(device, 1)  # compiles
        (setup_seconds, _), (seconds, voltage) = time_steps(device, 1), time_steps(device, steps)
        return setup_seconds + max(seconds - setup_seconds, 0) * job.steps / steps, voltage

    cpu_seconds, expected = estimate_duration("cpu")
    try:
        gpu_seconds, voltage = estimate_duration(gpu)
        np.testing.assert_allclose(voltage, expected, atol=1e-2)
    except Exception as error:  # drivers and compilers raise many exception types, and the CPU is the fallback
        cause = str(error).strip().partition("\n")[0]
        warnings.warn(f"The solver does not work on {gpu} ({cause}), so it runs on the CPU.", stacklevel=2)
        return False
    return MIN_GPU_SPEEDUP * gpu_seconds < cpu_seconds
