"""The noise of a recording, and the pixels that hold more than noise."""

from typing import NamedTuple

import numpy as np
import scipy

from cardioviz.analysis.preprocessing import kernels
from cardioviz.analysis.preprocessing.signals import MIN_PERIODIC_FRAMES, detrend, sample_indices
from cardioviz.analysis.threads import run_in_blocks
from cardioviz.core.errors import InputError

SAMPLE_PIXELS, SAMPLE_FRAMES = 384, 256
BLOCK_PIXELS = 1024
MIN_RELATIVE_RANGE = 0.1  # of the typical range, for a pixel to count towards the noise level
NOISE_RANGE = 5.0  # standard deviations that noise adds to a pixel's range
MIN_CORRELATION = 0.05  # of a pixel with its previous frame or its neighbour
CHANCE_SHARE = 0.02  # of the pixels, which can pass in pure noise
MAX_POOLED_FRAMES = 256  # a shorter trace cannot show a weak signal by itself
WHITENESS_SAMPLES, MAX_LEVEL_RATIO = 12_000, 1.25
MAX_NOISE_RATIO = 3  # to the adjacent pixels; glints and faulty pixels exceed it


class NoiseLevel(NamedTuple):
    relative: float  # the standard deviation over the signal's range
    white_fraction: float  # of the second differences in time; the rest is signal, at a low frame rate
    is_white: bool  # then nothing is assumed of how pixels share their noise


def _select_pixels(mask: np.ndarray) -> np.ndarray:
    pixels = np.flatnonzero(mask)
    return pixels[sample_indices(len(pixels), SAMPLE_PIXELS)]


def sample_traces(voltage: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return voltage.reshape(len(voltage), -1).take(_select_pixels(mask), 1)


def estimate_noise(voltage: np.ndarray, mask: np.ndarray) -> NoiseLevel:
    """Estimate the white noise from differences in time and space that cancel the signal."""
    flat, pixels = voltage.reshape(len(voltage), -1), _select_pixels(mask)
    samples = flat.take(pixels, 1)
    span = np.ptp(samples, axis=0)
    if len(voltage) >= 10 * MIN_PERIODIC_FRAMES:
        span = np.minimum(span, np.ptp(detrend(samples - samples[0]), axis=0))
    elif len(voltage) < MIN_PERIODIC_FRAMES:
        span[:] = np.ptp(samples)
    if len(voltage) < 3 or not (active := span > MIN_RELATIVE_RANGE * np.quantile(span, 0.9)).any():
        return NoiseLevel(0.0, 0.0, False)
    frames = 1 + sample_indices(len(voltage) - 2, SAMPLE_FRAMES // 4)
    differences = [(samples[frames - 1] - 2 * samples[frames] + samples[frames + 1])[:, active] / span[active] / 6**0.5]
    row = np.clip(pixels + np.array([[-1], [0], [1]]), 0, mask.size - 1)
    is_white = len(voltage) >= MIN_PERIODIC_FRAMES and _is_white(samples[:, active] / span[active])
    if not is_white and (interior := active & mask.ravel()[row].all(0) & (row[2] - row[0] == 2)).any():
        changes = flat[frames[:, None, None], row[:, interior]] - flat[frames[:, None, None] - 1, row[:, interior]]
        differences.append(np.diff(changes, 2, axis=1)[:, 0] / span[interior] / 12**0.5)
    levels = [1.4826 * float(np.median(abs(difference))) for difference in differences]
    return NoiseLevel(min(levels) / max(1 - NOISE_RANGE * min(levels), 0.2), min(levels) / (levels[0] or 1), is_white)


def _is_white(traces: np.ndarray) -> bool:
    """Return whether small differences of any order and stride agree on one noise level, which no signal's do."""
    windows = traces[sample_indices(len(traces) - 4, WHITENESS_SAMPLES // traces.shape[1]) + np.arange(5)[:, None]]
    differences = (
        np.diff(windows[:3], 2, 0) / 6**0.5,
        np.diff(windows[::2], 2, 0) / 6**0.5,
        np.diff(windows, 4, 0) / 70**0.5,
    )
    levels = np.array([np.quantile(abs(values), [0.2, 0.5]) / [0.2533, 0.6745] for values in differences])
    return bool(levels.max() < (MAX_LEVEL_RATIO + 8 / windows[0].size ** 0.5) * levels.min())


def measure_noise(voltage: np.ndarray) -> np.ndarray:
    """Return each pixel's standard deviation, from its second differences in time."""
    flat = voltage.reshape(len(voltage), -1)
    noise = np.zeros(flat.shape[1], np.float32)
    if len(flat) >= 3:
        frames = 1 + sample_indices(len(flat) - 2, SAMPLE_FRAMES)
        run_in_blocks(
            lambda block: kernels.measure_noise(flat, frames, block.start, noise[block]), len(noise), 2 * SAMPLE_FRAMES
        )
    return noise.reshape(voltage.shape[1:])


def find_signal_mask(voltage: np.ndarray, mask: np.ndarray, mean: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the pixels of `mask` that correlate in time or space, and are not far noisier than those around them."""
    flat, standard_error = voltage.reshape(len(voltage), -1), len(voltage) ** -0.5
    correlation = np.empty(mask.shape, np.float32)
    run_in_blocks(
        lambda block: kernels.compute_correlation(flat, mean.ravel(), block.start, correlation.ravel()[block]),
        mask.size,
        len(flat),
        BLOCK_PIXELS,
    )
    has_signal = correlation > max(MIN_CORRELATION, 4 * standard_error)
    if len(voltage) < MAX_POOLED_FRAMES and not has_signal[mask].all():
        pooled = scipy.ndimage.percentile_filter(correlation, 30, 5, axes=(-2, -1))
        has_signal |= (pooled > 1.5 * standard_error) & (correlation > pooled - 2.5 * standard_error)
    if has_signal[mask].mean() < CHANCE_SHARE and not (correlation[mask] > min(0.9, 6 * standard_error)).any():
        raise InputError("source contains only noise. Its first axis must be time.")
    mask = mask & has_signal
    weights = scipy.ndimage.uniform_filter(mask.astype(np.float32), 7, axes=(-2, -1))
    logs = scipy.ndimage.uniform_filter(np.log(noise + 1e-30) * mask, 7, axes=(-2, -1))
    typical = np.maximum(np.exp(np.minimum(logs / np.maximum(weights, 1e-3), 80)), np.median(noise[mask]))
    return mask & (noise <= MAX_NOISE_RATIO * typical)
