"""The check that denoising keeps a window's beats."""

import numpy as np
import scipy

REFRACTORY_SAMPLES = 7  # 270 beats per minute
MATCH_SAMPLES = 4  # the maximum shift between two detections of one beat
STRONG, MODERATE, WEAK = 0.55, 0.3, 0.15  # slopes, relative to the window's typical upstroke


def compute_slopes(windows: np.ndarray) -> np.ndarray:
    return scipy.ndimage.gaussian_filter1d(windows, 1.5, order=1)


def _compute_typical_upstroke(slopes: np.ndarray) -> np.ndarray:
    return np.sort(slopes)[:, int(0.96 * slopes.shape[1]), None]


def _detect_upstrokes(slopes: np.ndarray) -> np.ndarray:
    """Return the slope relative to the window's typical upstroke at each upstroke, and 0 elsewhere."""
    is_peak = slopes == scipy.ndimage.maximum_filter1d(slopes, 2 * REFRACTORY_SAMPLES + 1)
    return is_peak * slopes / np.maximum(_compute_typical_upstroke(slopes), 1e-9)


def compute_changed_fraction(raw_slopes: np.ndarray, denoised_slopes: np.ndarray) -> np.ndarray:
    """Return the fraction of beats that are strong in one signal and have no match, even a weak one, in the other."""
    raw, denoised = _detect_upstrokes(raw_slopes), _detect_upstrokes(denoised_slopes)
    unmatched_count = sum(
        ((source > STRONG) & (scipy.ndimage.maximum_filter1d(target, 2 * MATCH_SAMPLES + 1) < WEAK)).sum(1)
        for source, target in ((raw, denoised), (denoised, raw))
    )
    return np.minimum(unmatched_count / np.maximum((denoised > MODERATE).sum(1), 1), 1)
