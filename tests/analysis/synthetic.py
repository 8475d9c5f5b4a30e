"""Synthetic waves with known properties, and a noisy camera."""

import numpy as np

PERIOD, SPEED = 40.0, 1.5  # frames, and pixels a frame
RISE, PLATEAU, FALL = 2.0, 10.0, 8.0
APD90, APD50 = (RISE / 2 + PLATEAU + fraction * FALL for fraction in (0.9, 0.5))


def make_beats(delay, frames=160, period=PERIOD):
    """Return trapezoid beats that reach half their upstroke at `delay` plus any multiple of `period`."""
    age = (np.arange(frames).reshape(-1, *[1] * delay.ndim) - delay + RISE / 2) % period
    return np.interp(age, np.cumsum([0, RISE, PLATEAU, FALL]), [0, 1, 1, 0]).astype(np.float32)


def make_plane_delay(angle=0.5, shape=(32, 40)):
    y, x = np.indices(shape)
    delay = (y * np.sin(angle) + x * np.cos(angle)) / SPEED
    return delay - delay.min() + 3


def make_rotor(x, y, sense=1, frames=160):
    """Return a spiral about x = y = 0 that rotates from `x` towards `y` if `sense` is 1."""
    radius = np.hypot(x, y)
    angle = sense * np.arctan2(y, x) + 2 * np.pi * radius / (SPEED * PERIOD)
    time = np.arange(frames).reshape(-1, *[1] * radius.ndim)
    return (0.5 + 0.5 * np.tanh(radius / 3) * np.cos(2 * np.pi * time / PERIOD - angle)).astype(np.float32)


def make_spiral(centre=(20.3, 25.6), sense=1, shape=(44, 48), frames=160):
    y, x = np.indices(shape)
    return make_rotor(x - centre[1], y - centre[0], sense, frames)


def record_with_camera(u, noise=0.1, hidden=0.1, seed=0):
    """Return counts of an inverted dye under uneven illumination, and a mask that excludes the corrupt pixels."""
    random = np.random.default_rng(seed)
    illumination = np.linspace(1500, 3000, u.shape[-1])
    counts = illumination * (1 - 0.1 * (u + noise * random.standard_normal(u.shape)))
    mask = random.random(u.shape[1:]) >= hidden
    return np.where(mask, counts, 65535 * random.random(u.shape)).astype(np.uint16), mask
