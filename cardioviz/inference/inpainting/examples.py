"""Simulated examples with ground truth, for inpainting and reconstruction."""

import numpy as np

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.errors import InputError
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.checks import compute_excited_fraction
from cardioviz.movies.movie import Movie
from cardioviz.simulation.initial_conditions import rotors
from cardioviz.simulation.simulate import simulate

MAX_ATTEMPTS = 50


def simulate_example(
    tissue: Tissue, preset: str, frames: int, interval: float, seed: int = 0, progress: Reporter = ignore_progress
) -> Movie:
    """Simulate random rotors, and return the frames after the initial transient."""
    model = AlievPanfilov.preset(preset)
    for attempt in range(MAX_ATTEMPTS):
        start = simulate(tissue, model, rotors(tissue, seed * MAX_ATTEMPTS + attempt), 300, 300, progress=progress)[-1]
        movie = simulate(tissue, model, start, (frames - 1) * interval, interval)
        if compute_excited_fraction(movie.u[-1], tissue.mask) > 0.1:
            return movie
    raise InputError(f"Rotors of the {preset} preset die out on this tissue. Make it larger.")


def compute_camera_response(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the baseline and gain, in counts, of an inverted dye that bleaches under an off-centre lamp."""
    count, height, width = shape
    time, y, x = np.ix_(np.linspace(0, 1, count), np.linspace(-0.8, 1.2, height), np.linspace(-1.1, 0.9, width))
    baseline = 30_000 * np.exp(-0.12 * (y * y + x * x)) * (0.94 + 0.06 * np.exp(-1.5 * time))
    return baseline + 400, -0.1 * baseline


def simulate_camera(u: np.ndarray, mask: np.ndarray | None = None, noise: float = 0.05, seed: int = 0) -> np.ndarray:
    """Convert frames of u to 16-bit counts, dark outside `mask`. `noise` is a fraction of the signal."""
    baseline, gain = compute_camera_response(u.shape)
    counts = baseline + gain * u if mask is None else np.where(mask, baseline + gain * u, 400)
    return np.random.default_rng(seed).normal(counts, noise * abs(gain).mean()).clip(0, 65_535).astype(np.uint16)
