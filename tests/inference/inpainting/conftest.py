import numpy as np
import pytest

import cardioviz as cv
from cardioviz.inference.inpainting.examples import simulate_example


@pytest.fixture(scope="session")
def sheet_movie():
    """13 frames on a sheet whose sides are no multiples of 16."""
    return simulate_example(cv.Tissue.sheet(70, 78), "chaotic", 13, 3, seed=2)


@pytest.fixture(scope="session")
def bulk_movie():
    movie = simulate_example(cv.Tissue.bulk((40, 72, 72)), "bulk", 25, 4, seed=1)
    assert movie.u[-1].max() > 0.5
    return movie


@pytest.fixture(scope="session")
def mitchell_schaeffer():
    """A spiral of another cell model, by plain forward Euler: 40 frames, 10 ms apart."""
    y, x = np.ogrid[-35.5:36, -35.5:36]
    u = np.float32(0.9) * ((y < 0) & (x > 0) & (x < 8))
    h = np.where((y < 0) & (x < 0), 0.05, 0.5).astype(np.float32)
    frames = []
    for step in range(4500):
        padded = np.pad(u, 1, "edge")
        diffusion = 0.15 * (padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * u)
        h += 0.2 * np.where(u < 0.13, (1 - h) / 120, -h / 80)
        u = u + 0.2 * (diffusion + h * u * u * (1 - u) / 0.3 - u / 6)
        frames += [u] * (step % 50 == 0)
    return np.array(frames[-40:])
