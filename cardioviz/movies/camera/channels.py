"""Detection of channels that alternate from frame to frame, as under switched illumination."""

import math
from typing import Any

import numpy as np

from cardioviz.core.errors import InputError

BLOCK_LENGTH = 12  # consecutive frames; a multiple of each detectable channel count
MIN_BLOCK_COUNT, MAX_BLOCK_COUNT, MAX_SAMPLED_VALUES, SAMPLED_PIXEL_COUNT = 16, 100, 2**25, 256
MIN_STEP_FRACTION = 0.4  # of a beat's amplitude; a smaller alternation is flicker


def require_single_channel(frames: Any, name: str) -> None:
    """Raise `InputError` if `frames` (t, ...) interleave two or three channels. It reads only a sample of them."""
    if (count := count_interleaved_channels(frames)) > 1:
        raise InputError(
            f"{name} interleaves {count} channels: frames that are {count} apart match, and adjacent frames do not. "
            f"Select one, as in cv.CameraMovie(frames, interval_ms)[0::{count}] or cv.read_camera_movie(path, "
            "channel=0). If there is only one channel, pass cv.CameraMovie(frames)."
        )


def count_interleaved_channels(frames: Any) -> int:
    """Return 2 or 3 if `frames` (t, ...) cycle through that many channels, or else 1."""
    if len(frames) < 6:
        return 1
    blocks = _sample_blocks(frames)[1]
    steps = {lag: blocks[:, lag:] - blocks[:, :-lag] for lag in (1, 2, 3)}
    powers = {lag: _compute_trimmed_power(step) for lag, step in steps.items()}
    count = 2 if powers[2] <= powers[3] else 3
    if not powers[1] > 4 * powers[count]:
        return 1
    # A spiral sampled two or three times a rotation also repeats, but inexactly, and with a constant spatial mean.
    is_coherent = _compute_trimmed_power(steps[1].mean(-1, keepdims=True)) > 0.1 * powers[1]
    if not is_coherent and powers[1] < 50 * powers[count]:
        return 1
    channels = [blocks[:, index::count].reshape(-1, blocks.shape[-1]) for index in range(count)]
    amplitude = np.max([np.ptp(np.quantile(channel, [0.02, 0.98], axis=0), axis=0) for channel in channels], axis=0)
    step_size = np.sqrt(np.square(steps[1]).mean((0, 1)))
    return count if np.quantile(step_size, 0.98) > MIN_STEP_FRACTION * np.quantile(amplitude, 0.98) else 1


def find_channel_swap(frames: Any, count: int) -> int | None:
    """Return the index of a frame by which the order of `count` channels has changed, or None."""
    if BLOCK_LENGTH % count or len(frames) < 2 * BLOCK_LENGTH:
        return None
    starts, blocks = _sample_blocks(frames)
    means = np.median(blocks.reshape(len(blocks), -1, count, blocks.shape[-1]), axis=1)
    patterns = (means - means.mean(1, keepdims=True)).reshape(len(blocks), -1)
    norms = np.linalg.norm(patterns, axis=1)
    if not norms.min(initial=np.inf, where=norms > np.quantile(norms, 0.1)) > 0.5 * norms.max():
        return None  # the channels differ only during beats
    is_swapped = patterns @ patterns[norms.argmax()] < -0.3 * norms.max() ** 2
    return int(starts[(is_swapped != is_swapped[0]).argmax()]) + BLOCK_LENGTH if is_swapped.any() else None


def _sample_blocks(frames: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and the values (blocks, frames, pixels) of runs of consecutive frames, on a coarse grid."""
    frame_shape, available = frames.shape[1:], max(1, len(frames) // BLOCK_LENGTH)
    limit = np.clip(MAX_SAMPLED_VALUES // (BLOCK_LENGTH * math.prod(frame_shape)), MIN_BLOCK_COUNT, MAX_BLOCK_COUNT)
    starts = BLOCK_LENGTH * np.sort(np.random.default_rng(0).permutation(available)[:limit])  # regular ones would alias
    stride = math.ceil((math.prod(frame_shape) / SAMPLED_PIXEL_COUNT) ** (1 / len(frame_shape)))
    grid = [slice(min(stride, side) // 2, None, stride) for side in frame_shape]
    blocks = np.array([frames[start : start + BLOCK_LENGTH, *grid] for start in starts], np.float32)
    return starts, np.where(np.isfinite(blocks), blocks, 0).reshape(*blocks.shape[:2], -1)


def _compute_trimmed_power(steps: np.ndarray) -> float:
    """Return the mean square without the largest tenth of the frames, which may be dropped or dark."""
    powers = np.sort(np.einsum("btp,btp->bt", steps, steps), axis=None) / steps.shape[-1]
    return float(powers[: math.ceil(0.9 * len(powers))].mean())
