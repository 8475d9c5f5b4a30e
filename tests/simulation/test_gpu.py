"""The GPU back ends against the CPU: on hardware where there is some, and always in simulation."""

import os
import subprocess
import sys
import time
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import cardioviz as cv
from cardioviz.core.progress import ignore_progress
from cardioviz.simulation import solvers
from cardioviz.simulation.simulate import plan_job
from cardioviz.simulation.solvers import cpu, gpu
from reference import make_random_state, make_random_tissue

needs_numba_cuda = pytest.mark.skipif(not find_spec("numba_cuda"), reason="the cuda extra is not installed")
CASES = {
    "sheets": ((13, 10), None, False),
    "a sheet too wide for the chip": ((2, 130), None, False),
    "a border zone": ((6, 9), None, True),
    "a sheet with fibres": ((7, 18), 9, False),
    "volumes": ((3, 4, 6), 4, True),
}


def make_job(shape, ratio, varying, duration=10):
    """Return a job of two different runs, with a stimulus on an odd step between two frames."""
    zone = np.random.default_rng(0).random(shape)
    second = cv.AlievPanfilov.preset("transient")
    models = [cv.AlievPanfilov(), second.with_zone(zone, k=6, eps0=0.01) if varying else second]
    tissues, states = (
        [make_random_tissue(shape, seed, ratio) for seed in (1, 2)],
        [make_random_state(shape, s) for s in (1, 2)],
    )
    return plan_job(tissues, models, states, duration, duration / 2, 0.05, cv.Stimulus(zone > 0.7, 0.15))[0]


def compute_max_error(job, result):
    return float(abs(result.cpu().numpy() - cpu.solve(job, ignore_progress)).max())


@pytest.mark.parametrize("case", CASES)
def test_torch_backend_matches_cpu(case):
    job = make_job(*CASES[case])
    assert compute_max_error(job, gpu.solve(job, ignore_progress, "cpu")) < 1e-4


@needs_numba_cuda
def test_simulated_cuda_kernels_match_cpu(request):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": str(request.config.rootpath / "tests")}
    errors = [float(line) for line in subprocess.check_output([sys.executable, __file__], env=environment).split()]
    assert len(errors) == len(CASES)
    assert max(errors) < 1e-4


@needs_numba_cuda
@pytest.mark.parametrize("case", ["sheets", "volumes"])
def test_cuda_kernels_compile_to_float32_without_local_memory(case, monkeypatch):
    import numba.cuda.dispatcher

    from cardioviz.simulation.solvers import cuda
    from cardioviz.simulation.solvers.pack import PackedJob

    def compile_to_ptx(kernel, blocks, threads):
        def launch(*arguments):
            signature = tuple(map(numba.typeof, arguments))
            compiled.append(numba.cuda.compile_ptx(kernel.py_func, signature, fastmath=True, cc=(9, 0), abi="numba")[0])

        return launch

    compiled = []
    monkeypatch.setattr(numba.cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    monkeypatch.setattr(cuda, "configure_launch", compile_to_ptx)
    monkeypatch.setattr(cuda, "SIMULATED", True)  # asks no driver how many blocks fit
    cuda.make_cuda_stepper(PackedJob(make_job(*CASES[case]), "cpu"))(2)
    assert "fma.rn.ftz.f32" in compiled[0]
    assert ".f64" not in compiled[0]
    assert ".local" not in compiled[0]


@pytest.mark.parametrize("device", ["cuda", "mps"])
@pytest.mark.parametrize("case", [*CASES.values(), ((128, 128), None, False), ((40, 128, 128), 4, False)])
def test_gpu_hardware_matches_cpu(device, case):
    if not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    job = make_job(*case)
    assert compute_max_error(job, solvers.get_backend(device)(job, ignore_progress)) < 1e-4


@pytest.mark.parametrize(
    ("fault", "expected_device"), [(None, "cuda"), ("slow", "cpu"), ("wrong", "cpu"), ("broken", "cpu")]
)
def test_auto_selects_gpu_only_if_correct_and_faster(fault, expected_device, monkeypatch, recwarn):
    clock = [0.0]

    def get_backend(device):
        def solve(job, progress):
            clock[0] += job.steps * (10 if device == "cpu" else 20 if fault == "slow" else 1)
            if device == "cuda" and fault == "broken":
                raise RuntimeError("driver too old")
            return cpu.solve(job, progress) + (device == "cuda" and fault == "wrong")

        return solve

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    patches = {
        "get_backend": get_backend,
        "resolve_torch_device": lambda _: "cuda",
        "_has_nvidia_driver": lambda: True,
        "_selected_devices": {},
    }
    for name, value in patches.items():
        monkeypatch.setattr(solvers, name, value)
    assert solvers.select_fastest_device(make_job(*CASES["sheets"])) == "cpu"
    assert solvers.select_fastest_device(make_job(*CASES["sheets"], duration=1e7)) == expected_device
    assert any("does not work on cuda" in str(warning.message) for warning in recwarn) == (fault in ("wrong", "broken"))


if __name__ == "__main__":
    from cardioviz.simulation.solvers.cuda import make_cuda_stepper

    for arguments in CASES.values():
        simulated = make_job(*arguments, duration=1)
        print(compute_max_error(simulated, gpu.solve(simulated, ignore_progress, "cpu", make_cuda_stepper)))
