"""Removal of each pixel's drift, and its scaling from 0 to 1."""

import numpy as np

from cardioviz.analysis.maps import Grid
from cardioviz.analysis.preprocessing.beat_shape import BeatShape
from cardioviz.analysis.threads import run_in_blocks
from cardioviz.analysis.trace_kernels.baselines import CONSTANT, DIASTOLIC, ENVELOPE
from cardioviz.analysis.upstrokes import MIN_FRAMES, scan_upstrokes
from cardioviz.analysis.wavefronts import group_upstrokes

NOISE_PEAK = 2.0  # standard deviations by which noise extends each end of a pixel's range
MIN_RELATIVE_AMPLITUDE = 0.1  # of the typical amplitude; weaker pixels never activate
MIN_FILTERED_SNR = 5
COARSE_SIDE = 24  # pixels that are searched for re-entry


def normalize_pixels(
    voltage: np.ndarray,
    noise: np.ndarray,
    brightness: np.ndarray,
    shape: BeatShape,
    remove_drift: bool,
    has_own_levels: bool,
) -> np.ndarray:
    """Scale each pixel by its beats, or else by its range. Return the amplitudes; a pixel without any becomes 0."""
    flat, mask, noise = voltage.reshape(len(voltage), -1), np.isfinite(noise).ravel(), noise.ravel()
    amplitude, counts = np.zeros(len(noise), np.float32), np.zeros(len(noise), int)
    if len(voltage) >= MIN_FRAMES:
        kind = DIASTOLIC if remove_drift else CONSTANT
        if (
            remove_drift
            and voltage.ndim == 3
            and _remove_drift_of_reentry(voltage, noise.reshape(brightness.shape), brightness, shape)
        ):
            kind = ENVELOPE
        counts = scan_upstrokes(flat, noise, shape.rise_frames, shape.duration_frames, kind, amplitude)[1]
    if not (counts[mask] > 1).mean() > 0.25:  # then the movie may end before a pixel's upstroke
        low, high = flat.min(0) + NOISE_PEAK * noise, flat.max(0) - NOISE_PEAK * noise
        if not has_own_levels:
            low[:], high[:] = np.quantile(low[mask], 0.1), np.quantile(high[mask], 0.9)
        uses_range = mask & (counts == 0) & (high > low)
        if counts.any():
            uses_range &= high - low > 0.5 * np.median(amplitude[counts > 0])
        amplitude[uses_range] = (high - low)[uses_range]
        flat -= np.where(uses_range, low, 0)
        flat /= np.where(uses_range, amplitude, 1)
    if amplitude.any():
        weakest = MIN_RELATIVE_AMPLITUDE * np.quantile(amplitude[amplitude > 0], 0.9)
        amplitude[~(amplitude > np.maximum(weakest, MIN_FILTERED_SNR * noise))] = 0
    if not amplitude.all():
        flat *= (amplitude > 0).astype(np.float32)
    return amplitude.reshape(voltage.shape[1:])


def _remove_drift_of_reentry(voltage: np.ndarray, noise: np.ndarray, brightness: np.ndarray, shape: BeatShape) -> bool:
    """If the waves are re-entrant, subtract the drift that all pixels share, as those near a rotor never rest."""
    coarse = tuple(slice(None, None, -(-side // COARSE_SIDE)) for side in noise.shape)
    raw, noise = voltage[:, *coarse].reshape(len(voltage), -1), noise[coarse]
    scaled, amplitude = raw.copy(), np.zeros(noise.size, np.float32)
    upstrokes, counts = scan_upstrokes(
        scaled, noise.ravel(), shape.rise_frames, shape.duration_frames, DIASTOLIC, amplitude
    )
    frames = np.where(np.arange(upstrokes.shape[1])[:, None] < counts, upstrokes.T, np.nan)
    if group_upstrokes(frames, frames, np.ones(frames.shape, bool), Grid(np.isfinite(noise)), 0, len(raw)).is_paced:
        return False
    # Bleaching and the lamp act in proportion to brightness, unless that was subtracted beforehand.
    has_brightness = np.quantile(brightness[coarse].ravel()[counts > 0], 0.1) > np.median(amplitude[counts > 0])
    gain = np.maximum(brightness, 1e-9) if has_brightness else np.ones_like(brightness)
    baselines = ((raw - amplitude * scaled) / gain[coarse].ravel())[:, counts > 0]
    drift = np.median(baselines - baselines.mean(0), 1)

    def subtract_block(block: slice) -> None:
        voltage[block] -= drift[block, None, None] * gain

    run_in_blocks(subtract_block, len(voltage), gain.size)
    return True
