"""A compiled cell's CUDA kernels against the CPU: on hardware where there is some, and always in simulation."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

import cardioviz as cv
from cardioviz.simulation.ionic.runs import make_pulses, plan_run
from cardioviz.simulation.ionic.solver import IonicSolver

pytestmark = pytest.mark.skipif(not find_spec("numba_cuda"), reason="the cuda extra is not installed")


def solve(name, device, size=(0.25, 1.0), frame_count=3):
    tissue = cv.Tissue.from_size(size, 0.25, (0.1, 0.05))
    cell = cv.load_cell_model(name).scale_currents(INa=np.linspace(0.8, 1, tissue.mask.size).reshape(tissue.shape))
    run = plan_run(tissue, cell, None, 0.5, record="INa")
    solver = IonicSolver(tissue, cell, cell.get_initial_fields(), run.method, run.record, device)
    solver.add_pulses(make_pulses(tissue, cell, [cv.Stimulus(tissue.coordinates[..., 0] < 0.6, 0, 0.5, 150)]))
    return solver.advance(frame_count, run.steps_per_frame)


def compute_max_error(name, **options):
    expected, actual = (solve(name, device, **options) for device in ("cpu", "cuda"))
    assert np.ptp(expected["voltage"]) > 90
    return max(abs(actual[field] - values).max() / np.ptp(values) for field, values in expected.items())


def test_simulated_kernels_match_the_cpu():
    output = subprocess.check_output([sys.executable, __file__], env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"})
    assert float(output) < 0.02


def test_kernels_compile_to_float32(monkeypatch):
    import numba.cuda.dispatcher

    from cardioviz.simulation.solvers import ionic_cuda

    def compile_to_ptx(kernel, blocks, threads):
        def launch(*arguments):
            if kernel not in compiled:
                signature = tuple(map(numba.typeof, arguments))
                compiled[kernel] = numba.cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0), abi="numba")[0]

        return launch

    class HostArray(np.ndarray):
        copy_to_host = np.ndarray.copy

    compiled = {}
    numba.extending.typeof_impl.register(HostArray)(lambda array, _: numba.typeof(np.asarray(array)))
    monkeypatch.setattr(numba.cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    monkeypatch.setattr(ionic_cuda, "configure_launch", compile_to_ptx)
    monkeypatch.setattr(numba.cuda, "to_device", lambda array: array.view(HostArray))
    solve("beeler-reuter", "cuda")
    assert len(compiled) == 2
    assert all("mul.f32" in code or "st.global" in code for code in compiled.values())
    assert not any("mul.f64" in code or "div.rn.f64" in code for code in compiled.values())


@pytest.mark.parametrize("name", ["tentusscher-2006", "torord"])
def test_hardware_kernels_match_the_cpu(name):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no NVIDIA GPU")
    assert compute_max_error(name, size=(2, 4, 6), frame_count=40) < 0.05


if __name__ == "__main__":
    from cardioviz.simulation.solvers import ionic_cuda

    ionic_cuda.THREAD_COUNT = 32
    print(compute_max_error("beeler-reuter"))
