"""Preprocessing of optical mapping recordings: bad frames, motion, mask, filters, polarity, drift and scale."""

from dataclasses import dataclass

import numpy as np
import scipy

from cardioviz.analysis.preprocessing import kernels
from cardioviz.analysis.preprocessing.beat_shape import estimate_beat_shape
from cardioviz.analysis.preprocessing.frames import find_bad_frames, replace_frames
from cardioviz.analysis.preprocessing.motion import correct_motion
from cardioviz.analysis.preprocessing.motion_detection import estimate_motion_amplitude
from cardioviz.analysis.preprocessing.noise import (
    NoiseLevel,
    estimate_noise,
    find_signal_mask,
    measure_noise,
    sample_traces,
)
from cardioviz.analysis.preprocessing.record import Preprocessing
from cardioviz.analysis.preprocessing.scaling import normalize_pixels
from cardioviz.analysis.preprocessing.spatial import blur
from cardioviz.analysis.threads import CACHE_LINE, run_in_blocks
from cardioviz.analysis.upstrokes import MIN_FRAMES
from cardioviz.core.errors import InputError

NOISE_THRESHOLD = 0.015  # of the signal's range; less noise needs no smoothing
TARGET_NOISE, MIN_SIGMA, MAX_SIGMA = 0.021, 0.6, 2.0  # of the range after smoothing, and in pixels
MIN_SAMPLED_SHARE = 0.1  # where fewer pixels vary, a sample of all would miss them
MIN_GRAIN, MAX_GRAIN = 1.8, 4.0  # pixels across which noise is correlated


@dataclass(frozen=True)
class Settings:
    smoothing: float | None
    temporal_smoothing: float
    upstroke: str
    motion: str
    drift: str


def preprocess_frames(voltage: np.ndarray, mask: np.ndarray, settings: Settings) -> tuple[np.ndarray, Preprocessing]:
    """Scale `voltage` from 0 to 1 in place. Return the part of `mask` that has a signal, and what was done."""
    flat, is_long = voltage.reshape(len(voltage), -1), len(voltage) >= MIN_FRAMES
    brightness = kernels.average_frames(flat).reshape(mask.shape)
    if not np.isfinite(brightness).all():
        mask = mask & (2 * kernels.interpolate_gaps(flat) > len(voltage)).reshape(mask.shape)
        brightness = kernels.average_frames(flat).reshape(mask.shape)
    if not mask.any():
        raise InputError("Every pixel is NaN in most frames.")
    varies = mask & (flat[:: 1 + len(flat) // 8] != flat[0]).any(0).reshape(mask.shape)
    sampled = varies if 0 < varies.sum() < MIN_SAMPLED_SHARE * mask.sum() else mask
    sample, noise = sample_traces(voltage, sampled), estimate_noise(voltage, sampled)
    is_normalized = noise.relative <= NOISE_THRESHOLD and -0.1 < sample.min() < 0.2 and 0.7 < sample.max() < 1.2
    bad_frames = np.zeros(0, int)
    if is_long and not is_normalized:
        replace_frames(voltage, bad_frames := find_bad_frames(sample, noise.is_white))
    motion_px = _correct_motion(voltage, mask, settings.motion, is_long and not is_normalized)
    good_frames = np.delete(np.arange(len(voltage)), bad_frames)
    lit = voltage[good_frames[0] : good_frames[-1] + 1]  # a repeated frame would hide the noise
    if len(bad_frames) or motion_px:
        brightness, noise = kernels.average_frames(flat).reshape(mask.shape), estimate_noise(lit, sampled)
    raw_noise = measure_noise(lit) * noise.white_fraction
    if is_long and noise.relative > NOISE_THRESHOLD:
        signal_mask = find_signal_mask(lit, mask, brightness, raw_noise)
        mask, noise = signal_mask, noise if signal_mask[mask].all() else estimate_noise(lit, signal_mask)

    # Without its mean, a pixel's illumination is not smoothed into its neighbours'.
    has_own_levels = not is_normalized and (is_long or _has_static_pattern(sample))
    offset = brightness if has_own_levels else None
    smoothing, filtered_noise = _smooth_in_space(voltage, lit, mask, offset, noise, raw_noise, settings.smoothing)
    if settings.temporal_smoothing:
        _smooth_in_time(flat, settings.temporal_smoothing)
    filtered_noise = np.where(mask, filtered_noise, np.float32(np.nan))

    upstroke = "up" if settings.upstroke == "auto" and is_normalized and not is_long else settings.upstroke
    shape = estimate_beat_shape(sample_traces(voltage, mask), sample_traces(filtered_noise[None], mask)[0], upstroke)
    is_normalized &= not shape.is_inverted
    if shape.is_inverted:
        np.negative(voltage, out=voltage)
    amplitude = mask.astype(np.float32)
    if not is_normalized:
        amplitude = normalize_pixels(
            voltage, filtered_noise, brightness, shape, settings.drift == "remove", has_own_levels
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        relative_noise, snr = (
            np.where(amplitude > 0, ratio, np.nan) for ratio in (filtered_noise / amplitude, amplitude / raw_noise)
        )
    maps, scales = (brightness, amplitude, relative_noise, snr), (shape.rise_frames, shape.duration_frames)
    repaired = tuple(bad_frames.tolist())
    return mask, Preprocessing(*maps, *scales, smoothing, shape.is_inverted, bool(is_normalized), repaired, motion_px)


def _correct_motion(voltage: np.ndarray, mask: np.ndarray, mode: str, is_recording: bool) -> float:
    """Return the largest displacement that was corrected, in pixels."""
    if mode == "correct" and mask.ndim != 2:
        raise InputError("motion='correct' needs frames (t, y, x), not a volume.")
    is_needed = mode == "auto" and is_recording and mask.ndim == 2 and estimate_motion_amplitude(voltage, mask)
    return float(np.quantile(correct_motion(voltage, mask)[mask], 0.99)) if mode == "correct" or is_needed else 0.0


def _has_static_pattern(traces: np.ndarray) -> bool:
    """Return whether the pixels of a short movie each cover their own range, and so need no common scale."""
    span = np.ptp(traces, axis=0)
    return len(traces) >= 8 and bool(np.quantile(span, 0.25) > 0.3 * np.quantile(span, 0.9))


def _smooth_in_space(
    voltage: np.ndarray,
    lit: np.ndarray,
    mask: np.ndarray,
    offset: np.ndarray | None,
    level: NoiseLevel,
    noise: np.ndarray,
    sigma: float | None,
) -> tuple[float, np.ndarray]:
    """Smooth `voltage` less `offset` by `sigma`, or as its noise needs. Return that, and the noise in `lit`."""
    is_automatic, gain = sigma is None, 2 * np.pi**0.5
    if sigma is None and level.relative > NOISE_THRESHOLD:
        sigma = float(np.clip(level.relative / (gain * TARGET_NOISE), MIN_SIGMA, MAX_SIGMA))
    if not sigma:
        return 0.0, noise
    blur(voltage, mask, sigma, offset)
    if not level.is_white:
        return sigma, np.minimum(measure_noise(lit), 2 * noise / max(2, min(gain * sigma, mask.sum() ** 0.5)))
    filtered = measure_noise(lit)
    # Where pixels share their noise, as after interpolation or with an intensifier, each counts for less.
    remaining = float(np.median(filtered[mask]) / np.median(noise[mask]))
    grain = (remaining**2 * (gain * sigma) ** 2 / max(1 - remaining**2, 0.05)) ** 0.5
    if is_automatic and grain > MIN_GRAIN:
        needed = min(level.relative / (gain * TARGET_NOISE), MAX_SIGMA) * min(grain, MAX_GRAIN)
        if (needed := min(needed, min(mask.shape[-2:]) / 16)) > 1.2 * sigma:
            blur(voltage, mask, (needed**2 - sigma**2) ** 0.5)
            return needed, measure_noise(lit)
    return sigma, filtered


def _smooth_in_time(flat: np.ndarray, sigma: float) -> None:
    def smooth_block(pixels: slice) -> None:
        flat[:, pixels] = scipy.ndimage.gaussian_filter1d(flat[:, pixels], sigma, axis=0, mode="nearest")

    run_in_blocks(smooth_block, flat.shape[1], len(flat), CACHE_LINE)
