import functools
import os

import numpy as np
import pytest

import cardioviz as cv
from cardioviz.core.worker import WorkerProcess


@pytest.fixture(scope="module")
def worker():
    worker = WorkerProcess()
    yield worker
    worker.stop()


def make_simulation(duration=5.0):
    tissue = cv.Tissue.sheet(16)
    return functools.partial(cv.simulate, tissue, cv.AlievPanfilov(), cv.spiral(tissue), duration)


def test_a_lab_gives_the_same_frames_in_the_worker(worker):
    local, remote = (cv.Lab(cv.Tissue.sheet(32)) for _ in range(2))
    remote.run_job, reports = worker.run_job, []
    local.generate()
    remote.generate(reports.append)
    for _ in range(7):
        np.testing.assert_allclose(remote.step().network.u, local.step().network.u, atol=1e-4)
    assert reports[-1].preview.shape == (2, 32, 32)


def test_worker_recovers_from_error_cancellation_and_kill(worker):
    with pytest.raises(cv.InputError, match="duration must be"):
        worker.run_job(make_simulation(-1), print)
    with pytest.raises(ZeroDivisionError):
        worker.run_job(make_simulation(), lambda progress: 1 / 0)
    with pytest.raises(cv.ResourceError, match="worker process stopped"):
        worker.run_job(make_simulation(), lambda progress: os.kill(worker._process.pid, 9))
    np.testing.assert_array_equal(worker.run_job(make_simulation(), print).u, make_simulation()().u)


def test_the_worker_exits_when_its_parent_closes_the_pipe(worker):
    worker.start()
    worker._process.stdin.close()
    assert worker._process.wait(120) == 0
