"""Plain float64 versions of the physics, written from the paper's equations, and helpers that tests share."""

import numpy as np

import cardioviz as cv

DIFFUSION_ONLY = cv.AlievPanfilov(k=0, eps0=0, mu1=0)
NO_RECOVERY = cv.AlievPanfilov(k=8, a=0.1, eps0=0, mu1=0)


def compute_rates(u, r, m):
    return -m.k * u * (u - m.a) * (u - 1) - u * r, (m.eps0 + m.mu1 * r / (u + m.mu2)) * (m.k * u * (m.a + 1 - u) - r)


def solve_isotropic(tissue, model, state, steps, dt):
    mask = tissue.mask
    u, r = state.u.astype(float) * mask, state.r.astype(float) * mask
    for _ in range(steps):
        du, dr = compute_rates(u, r, model)
        for axis in range(u.ndim):
            values, inside, total = (np.moveaxis(array, axis, 0) for array in (u, mask, du))
            flux = (values[1:] - values[:-1]) * (inside[1:] & inside[:-1]) * tissue.d_along / tissue.spacing**2
            total[:-1] += flux
            total[1:] -= flux
        u, r = u + dt * du, r + dt * dr
    return u, r


def find_crossing_time(time, trace, level=0.5):
    """Return the time at which `trace` first rises through `level`."""
    after = np.argmax(trace > level)
    assert after > 0
    return np.interp(level, trace[after - 1 : after + 1], time[after - 1 : after + 1])


def make_random_state(shape, seed=0):
    return cv.State(*np.random.default_rng(seed).random((2, *shape)))


def make_random_tissue(shape, seed=0, ratio=None, scar=0.2):
    random = np.random.default_rng(seed)
    mask = random.random(shape) >= scar
    mask.flat[0] = True
    fibres = random.normal(size=(*shape, len(shape))) if ratio else None
    return cv.Tissue(mask, 1.0, fibres, d_across=1 / (ratio or 4))


def make_disk_mask(shape, centre, radius):
    y, x = np.indices(shape)
    return np.hypot(y - centre[0], x - centre[1]) < radius


def compute_rmse(a, b):
    return float(np.sqrt(np.mean((a - b) ** 2)))
