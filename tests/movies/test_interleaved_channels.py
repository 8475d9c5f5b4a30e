import numpy as np
import pytest

import cardioviz as cv
from cardioviz.movies.camera.channels import count_interleaved_channels, require_single_channel


def make_wave(cycle_frames=100.0, frame_count=600, duty=0.6, speed=100.0):
    """Return a plane wave from 0 to 1. `speed` is in pixels per cycle."""
    phase = (np.arange(frame_count)[:, None, None] / cycle_frames - np.arange(40) / speed + np.zeros((32, 1))) % 1
    return np.clip(phase / 0.04, 0, 1) * np.clip(2 - 2 * phase / duty, 0, 1)


def add_noise(frames, sigma=4, seed=0):
    return frames + np.random.default_rng(seed).normal(0, sigma, frames.shape)


@pytest.mark.parametrize(
    "channels",
    [
        [(3000, -200), (2200, 20)],
        [(3000, -200), (3000, 100)],
        [(3000, -200), (2850, -200)],
        [(3000, -200), (100, 0)],
        [(3000, -200), (2200, 300), (900, 0)],
        [(3000, -200), (3000, -200), (900, 50)],
    ],
)
@pytest.mark.parametrize("has_dropped_frame", [False, True])
def test_interleaved_channels_are_counted(channels, has_dropped_frame):
    frames = make_wave()
    for index, (baseline, gain) in enumerate(channels):
        frames[index :: len(channels)] = baseline + gain * frames[index :: len(channels)]
    frames[300] *= not has_dropped_frame
    with pytest.raises(cv.InputError, match=f"source interleaves {len(channels)} channels.*channel=0"):
        require_single_channel(add_noise(frames), "source")


@pytest.mark.parametrize("seed", range(40))
def test_a_single_channel_is_never_split(seed):
    random = np.random.default_rng(seed)
    cycle_frames = random.choice([4, 4.3, 5, 6, 9, 12, 30, 200])
    wave = make_wave(cycle_frames, 400, random.uniform(0.15, 0.8), random.choice([20, 100, 10_000]))
    index = np.arange(400)[:, None, None]
    wave *= 1 - random.choice([0, 0.5]) * (index // cycle_frames % 2)  # alternans
    flicker = random.choice([0, 5, 15]) * np.cos(2 * np.pi * index / random.choice([2, 3]))
    assert count_interleaved_channels(add_noise(3000 - 200 * wave + flicker, random.choice([0, 4, 60]), seed)) == 1
