import threading

import numpy as np
import pytest
import torch

import cardioviz as cv
from reference import make_random_state, make_random_tissue

SHAPE = (20, 24)
TISSUES = [make_random_tissue(SHAPE, seed, ratio) for seed, ratio in enumerate([None, 4, None, 9, None])]
MODELS = [cv.AlievPanfilov(k) for k in (7, 7.5, 8, 8.5, 9)]
STATES = [make_random_state(SHAPE, seed) for seed in range(5)]


def test_batch_runs_equal_single_runs():
    stimulus = cv.Stimulus(np.indices(SHAPE)[1] < 5, 3.3)
    batch = cv.simulate_batch(TISSUES, MODELS, STATES, 10, 2, stimuli=stimulus)
    assert batch.u.shape == (5, 6, *SHAPE)
    assert np.array_equal(batch[1:3][1].u, batch.u[2])
    for movie, *run in zip(batch, TISSUES, MODELS, STATES, strict=True):
        expected = cv.simulate(*run, 10, 2, stimuli=stimulus)
        assert np.array_equal(movie.u, expected.u)
        assert np.array_equal(movie.r, expected.r)
        assert movie.model == expected.model


def test_batch_broadcasts_arguments_and_resumes_from_last_states():
    expected = cv.simulate_batch(TISSUES[0], MODELS, STATES[0], 4, 2, device="cpu")
    first = cv.simulate_batch(TISSUES[0], MODELS, STATES[0], 2, 2, device="cpu", tensors=True)
    assert isinstance(first.u, torch.Tensor)
    assert np.array_equal(cv.simulate_batch(TISSUES[0], MODELS, first.last_states(), 2, 2).u[:, -1], expected.u[:, -1])


def test_cancelled_batch_leaks_no_thread():
    thread_count = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        cv.simulate_batch(TISSUES * 40, MODELS * 40, STATES * 40, 1e7, 1e7, device="cpu", progress=lambda _: 1 / 0)
    assert threading.active_count() == thread_count
