"""The problems on which the solver and its peers are timed. Needs numpy alone, for each peer has its own Python.

Arrays are in the peers' order, (x, y) or (x, y, z), and so are the components of fibres.
"""

import json
import time
from dataclasses import dataclass

import numpy as np

K, A, EPS0, MU1, MU2 = 8.0, 0.1, 0.01, 0.2, 0.3
DX, DT, D_ALONG, D_ACROSS = 0.5, 0.02, 1.0, 0.25


@dataclass
class Problem:
    mask: np.ndarray
    fibres: np.ndarray | None
    steps: int

    def get_initial_state(self):
        """Smooth rotors with no exact zeros in the tissue, so that denormal numbers skew no timing."""
        x, y = np.indices(self.mask.shape)[:2] % 128
        centre = (min(len(self.mask), 128) - 1) / 2
        phase = np.arctan2(y - centre, x - centre)
        return (0.5 + 0.49 * np.cos(phase)) * self.mask, (0.8 + 0.79 * np.sin(phase)) * self.mask


def build_sheet(side, steps, scarred=False):
    x, y = np.indices((side, side)) / side
    scar = (np.hypot(x - 0.3, y - 0.6) < 0.12) | ((abs(x + 0.4 * y - 0.9) < 0.03) & (y < 0.7))
    return Problem(~(scar & scarred), None, steps)


def build_bulk():
    shape, angle = (128, 128, 40), np.linspace(0, np.pi / 2, 40)
    fibres = np.stack([np.cos(angle), np.sin(angle), 0 * angle], -1)
    return Problem(np.ones(shape, bool), np.broadcast_to(fibres, (*shape, 3)), 40)


def build_heart(side, steps):
    """Two ventricles, with fibres that wind from +60° to -60° across the left wall."""
    x, y, z = (np.indices((side,) * 3) + 0.5) * 64 / side - np.reshape([32, 32, 46], (3, 1, 1, 1))

    def compute_radius(centre, *axes):
        return np.sqrt(((x - centre) / axes[0]) ** 2 + (y / axes[1]) ** 2 + (z / axes[2]) ** 2)

    outer, cavity = compute_radius(-7, 19, 19, 40), compute_radius(-7, 12, 12, 33)
    right_wall = (compute_radius(2, 24, 20, 34) < 1) & (compute_radius(2, 20, 16, 30) > 1) & (outer >= 1)
    normal = np.stack(np.gradient(outer), -1)
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
    circumferential = np.cross([0, 0, 1], normal)
    circumferential /= np.linalg.norm(circumferential, axis=-1, keepdims=True)
    helix = np.radians(60 - 120 * np.clip((outer - 0.65) / 0.35, 0, 1))[..., None]
    fibres = circumferential * np.cos(helix) + np.cross(normal, circumferential) * np.sin(helix)
    return Problem((((outer < 1) & (cavity > 1)) | right_wall) & (z < 8), fibres, steps)


PROBLEMS = {
    "128²": lambda: build_sheet(128, 2000),
    "128², scarred": lambda: build_sheet(128, 2000, True),
    "512²": lambda: build_sheet(512, 200),
    "512², scarred": lambda: build_sheet(512, 200, True),
    "1024²": lambda: build_sheet(1024, 200),
    "2048²": lambda: build_sheet(2048, 200),
    "bulk": build_bulk,
    "heart 64³": lambda: build_heart(64, 400),
    "heart 128³": lambda: build_heart(128, 100),
}


def report(name, problem, reset, advance, u, repeats=7):
    """Print one line of JSON: the best rate in million tissue nodes a second after a first run, and mean u."""
    seconds = []
    for _ in range(1 + repeats):
        reset()
        start = time.perf_counter()
        advance()
        seconds.append(time.perf_counter() - start)
    rate = problem.mask.sum() * problem.steps / min(seconds[1:]) / 1e6
    line = {"name": name, "rate": rate, "seconds": min(seconds[1:]), "first": seconds[0]}
    print(json.dumps(line | {"mean_u": float(u()[problem.mask].mean(dtype=float))}), flush=True)
