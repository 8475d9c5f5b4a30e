"""Random cells and developed re-entry on sheets, for training and testing the sheet network."""

from itertools import count, islice

import numpy as np
from numpy.random import Generator

import cardioviz as cv
from cardioviz.networks.catalogue import SheetRange

SETTLING_TIME = 500
ACTIVE_U = 0.3  # a state whose maximum u is below this has no waves left


def draw_cell(rng: Generator, trained: SheetRange) -> cv.AlievPanfilov:
    """Draw k uniformly and eps0 log-uniformly from the `trained` range."""
    k, log_eps0 = rng.uniform(*trained.k), rng.uniform(*np.log(trained.eps0))
    return cv.AlievPanfilov(k, trained.a, np.exp(log_eps0), trained.mu1)


def simulate_settled_states(
    tissue: cv.Tissue, model: cv.AlievPanfilov, state_count: int, seed: int = 0
) -> list[cv.State]:
    """Return states with re-entry after `SETTLING_TIME`: fewer than `state_count` if nearly all runs terminate."""
    starts = (cv.rotors(tissue, run) for run in islice(count(seed * 1_000_000), 20 * state_count))
    ends = (cv.simulate(tissue, model, start, SETTLING_TIME, SETTLING_TIME)[-1] for start in starts)
    return list(islice((state for state in ends if state.u.max() > ACTIVE_U), state_count))


def count_rotors(tissue: cv.Tissue, model: cv.AlievPanfilov, states: list[cv.State]) -> list[int]:
    """Count the rotors of each state after a short run of the solver."""
    return [cv.analysis.rotor_count(cv.simulate(tissue, model, state, 12, 3))[-1] for state in states]
