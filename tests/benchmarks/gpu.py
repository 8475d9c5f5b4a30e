"""The CUDA kernels beside eager torch, in billion nodes a second: python gpu.py [cuda | mps | cpu] [step fraction]."""

import sys
import time

import numpy as np
import torch
import torch.nn.functional as F

import cardioviz as cv
from cardioviz.cells.aliev_panfilov import reaction
from cardioviz.core.progress import ignore_progress
from cardioviz.simulation.simulate import plan_job
from cardioviz.simulation.solvers import gpu

DT = 0.05
CASES = {
    "one 128² sheet": (cv.Tissue.sheet(), "chaotic", 1, 100_000),
    "1,056 sheets": (cv.Tissue.sheet(), "chaotic", 1056, 100_000),
    "the bulk": (cv.Tissue.bulk(), "bulk", 1, 100_000),
}


def time_call(call):
    call()
    start = time.perf_counter()
    call().sum().item()  # waits for the device
    return time.perf_counter() - start


def run_eager_sheets(state, model, runs, steps, device):
    """Torch as one would write it by hand, which on a whole sheet beats the library's general fallback."""
    u, r = torch.tensor(state.stack_fields(), device=device)[:, None].repeat(1, runs, 1, 1)
    for _ in range(steps):
        du, dr = reaction(u, r, *vars(model).values())
        flux = F.pad(u.diff(dim=1), (0, 0, 1, 1)).diff(dim=1) + F.pad(u.diff(dim=2), (1, 1)).diff(dim=2)
        u, r = u + DT * (du + flux / 1.25**2), r + DT * dr
    return u


def measure(tissue, model, runs, steps, device):
    state, eager_steps = cv.spiral(tissue), max(1, steps // 500)

    def run_kernels(duration, device=device):
        return cv.simulate_batch(tissue, [model] * runs, state, duration, duration, DT, device, tensors=True).u

    def run_eager():
        if tissue.fibres is None:
            return run_eager_sheets(state, model, runs, eager_steps, device)
        job, _ = plan_job([tissue], [model], [state], eager_steps * DT, eager_steps * DT, DT, ())
        return gpu.solve(job, ignore_progress, device, gpu.eager_stepper)

    nodes = runs * tissue.mask.size / 1e9
    rate, eager_rate = (
        nodes * steps / time_call(lambda: run_kernels(steps * DT)),
        nodes * eager_steps / time_call(run_eager),
    )
    difference = np.abs(
        run_kernels(10)[0].cpu().numpy() - cv.simulate(tissue, model, state, 10, 10, device="cpu").u
    ).max()
    return f"{rate:.1f}, {rate / eager_rate:.0f}x eager torch; {difference:.1e} from the CPU after 10 units"


if __name__ == "__main__":
    selected_device, fraction = (sys.argv[1:2] or ["cuda"])[0], float((sys.argv[2:] or [1])[0])
    for name, (case_tissue, preset, case_runs, case_steps) in CASES.items():
        print(
            name,
            measure(
                case_tissue, cv.AlievPanfilov.preset(preset), case_runs, int(fraction * case_steps), selected_device
            ),
        )
