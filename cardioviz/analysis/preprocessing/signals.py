"""The polarity, period and wavelength of waves in a partly observed movie."""

import numpy as np
import scipy

TRACE_COUNT, SNAPSHOT_COUNT = 1024, 12  # sample sizes, in pixels and frames
MIN_PERIODIC_FRAMES = 10
MIN_PROMINENCE = 0.1
MIN_SKEW = 0.3
HALF_CORRELATION_LAG = 0.242  # wavelengths; the autocorrelation of isotropic waves is the Bessel function J0


def sample_indices(count: int, sample_count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, sample_count)).round().astype(int)


def sample_traces(values: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return the traces (t, pixel) of a sample of the `observed` pixels."""
    rows, columns = np.argwhere(observed)[sample_indices(int(observed.sum()), TRACE_COUNT)].T
    return values[:, rows, columns].astype(float)


def detrend(samples: np.ndarray) -> np.ndarray:
    """Return `samples` without each trace's mean and slow drift."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(samples)), 1 if len(samples) < 64 else 2)
    basis = basis.astype(samples.dtype)
    return samples - basis @ (np.linalg.pinv(basis) @ samples)


def detect_motion(samples: np.ndarray) -> bool:
    """Return whether `samples` vary with temporal correlation, unlike noise or a static scene."""
    if len(samples) == 1:
        return bool(np.ptp(samples) > 0)
    deviations = detrend(samples) if len(samples) >= MIN_PERIODIC_FRAMES else samples - samples.mean()
    if not np.ptp(samples, axis=0).any() or deviations.std() < 1e-6 * abs(samples).max():
        return False
    return bool((deviations[1:] * deviations[:-1]).mean() > max(0.05, 4 / deviations.size**0.5) * deviations.var())


def find_period(samples: np.ndarray) -> float | None:
    """Return the period of `samples` in frames, or None if they do not repeat within two thirds of their length."""
    count = len(samples)
    if count < MIN_PERIODIC_FRAMES:
        return None
    power = np.square(abs(scipy.fft.rfft(detrend(samples), 2 * count, axis=0))).sum(1)
    autocorrelation = (scipy.fft.irfft(power)[:count] / np.arange(count, 0, -1))[: 2 * count // 3 + 2]
    if autocorrelation[1] <= 1e-12:
        return None
    peaks = scipy.signal.find_peaks(autocorrelation / autocorrelation[1], prominence=MIN_PROMINENCE, height=0)[0]
    if not len(peaks):
        return None
    before, top, after = autocorrelation[peaks[0] - 1 : peaks[0] + 2]
    return float(peaks[0] + (before - after) / (2 * (before - 2 * top + after)))


def detect_inversion(samples: np.ndarray, min_skew: float = MIN_SKEW) -> bool | None:
    """Return whether the upstroke of `samples` is negative, or None if the slope's skewness is below `min_skew`.

    Polarity is detected from the upstroke, which is steeper than repolarisation.
    """
    if len(samples) == 1:
        return None
    slopes = np.diff(samples, axis=0).astype(float)
    slopes -= slopes.mean()
    squares = np.square(slopes)
    skew = float((squares * slopes).mean() / (squares.mean() ** 1.5 or 1))
    return skew < 0 if abs(skew) > min_skew else None


def find_wavelength(values: np.ndarray, observed: np.ndarray, period: float | None) -> float:
    """Return the wavelength in pixels, from the spatial autocorrelation of phase, or of value if `period` is None."""
    if period:
        beat = np.arange(round(period))
        phasor = np.exp(2j * np.pi * beat / len(beat)).astype(np.complex64)
        starts = sample_indices(len(values) - len(beat) + 1, SNAPSHOT_COUNT)
        spectra = [np.tensordot(phasor, values[start : start + len(beat)], 1) for start in starts]
        snapshots = np.exp(1j * np.angle(spectra))
    else:
        snapshots = values[sample_indices(len(values), SNAPSHOT_COUNT)].astype(np.float32)
        snapshots -= snapshots[:, observed].mean()
    padded = [scipy.fft.next_fast_len(2 * side) for side in observed.shape]
    transforms = (scipy.fft.fft2(np.where(observed, part, 0), padded) for part in (snapshots, [observed]))
    powers = (np.square(abs(transform)).sum(0) for transform in transforms)
    rows, columns = (scipy.fft.fftfreq(side, 1 / side) for side in padded)
    distance = np.hypot(rows[:, None], columns).round().astype(int).ravel()
    products, pairs = (np.bincount(distance, scipy.fft.ifft2(power).real.ravel()) for power in powers)
    lags = np.flatnonzero(pairs > 0.5)
    autocorrelation = np.minimum.accumulate(products[lags] / pairs[lags]) / (products[0] / pairs[0] or 1)
    return float(max(1, np.interp(0.5, autocorrelation[::-1], lags[::-1])) / HALF_CORRELATION_LAG)
