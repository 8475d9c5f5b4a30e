"""Conversion of a signal to network input: windows of 25 s at 32 Hz, band-pass filtered and scaled to [0, 1]."""

import numpy as np
import scipy

WINDOW_SECONDS, WINDOW_RATE = 25, 32
WINDOW_SAMPLES = WINDOW_SECONDS * WINDOW_RATE
MIN_SECONDS, DURATION_STEP = 10, 1 / 8
PASSBAND = (0.4, 10.0)  # Hz; the lower edge removes the baseline
MAX_NOISY_VALUE = 2.0  # the paper clamps noisy windows to this value


def compute_window_durations(sample_count: int, rate: float) -> np.ndarray:
    """Return each window's seconds. A remainder of `MIN_SECONDS` is a window, and a shorter one extends the last."""
    count, remainder = divmod((sample_count + 0.5) / rate // DURATION_STEP * DURATION_STEP, WINDOW_SECONDS)
    durations = np.full(int(count) + (remainder >= MIN_SECONDS), float(WINDOW_SECONDS))
    durations[-1:] = remainder + WINDOW_SECONDS * (remainder < MIN_SECONDS)
    return durations


def extract_rows(signal: np.ndarray, rate: float, starts: np.ndarray, seconds: float) -> np.ndarray:
    """Return `seconds` from each of `starts`, in seconds, with time as the last axis and at the signal's own `rate`."""
    length = min(round(seconds * rate), len(signal))
    first_samples = np.round(starts * rate).astype(int).clip(0, len(signal) - length)
    return np.lib.stride_tricks.sliding_window_view(signal, length, axis=0)[first_samples]


def fill_gaps(rows: np.ndarray) -> np.ndarray:
    """Interpolate over NaN along the last axis, in place. A row without any sample becomes 0."""
    for index in zip(*np.nonzero(~np.isfinite(rows).all(-1)), strict=True):
        known = np.flatnonzero(np.isfinite(rows[index]))
        rows[index] = np.interp(np.arange(rows.shape[-1]), known, rows[index][known]) if len(known) else 0
    return rows


def filter_rows(rows: np.ndarray, seconds: float, band: tuple[float, float] = PASSBAND) -> np.ndarray:
    """Resample rows of `seconds` to `WINDOW_RATE`, with the zero-phase gain of a Butterworth band-pass.

    One cosine transform does both.
    """
    sample_count = round(seconds * WINDOW_RATE)
    spectrum = scipy.fft.dct(rows, norm="forward")[..., :sample_count]
    frequency = np.arange(spectrum.shape[-1]) / (2 * seconds)
    gain = frequency**6 / (frequency**6 + band[0] ** 6) / (1 + (frequency / band[1]) ** 8)
    return scipy.fft.idct(spectrum * gain.astype(np.float32), n=sample_count, norm="forward")


def preprocess_windows(
    rows: np.ndarray, band: tuple[float, float] = PASSBAND, seconds: float = WINDOW_SECONDS
) -> np.ndarray:
    """Resample, filter and scale each row independently, so that artefacts do not spread. A row with a gap is NaN."""
    edge = max(1, int(rows.shape[1] / seconds))
    first, last = rows[:, :edge].mean(1, float), rows[:, -edge:].mean(1, float)
    with np.errstate(invalid="ignore"):  # a linear trend would ring at the edges
        detrended = _scale_rows(rows - np.linspace(first, last, rows.shape[1], axis=1))
    return _scale_rows(filter_rows(detrended, seconds, band))


def estimate_noise(windows: np.ndarray) -> np.ndarray:
    """Return the standard deviation of white noise that has the preprocessed windows' power from 8 to 10 Hz."""
    band = scipy.fft.dct(windows, norm="ortho")[:, windows.shape[1] // 2 : windows.shape[1] * 5 // 8]
    return 1.48 * np.median(abs(scipy.fft.idct(band, norm="ortho")), axis=1)  # a median over time ignores spikes


def _scale_rows(rows: np.ndarray) -> np.ndarray:
    low, high = rows.min(1, keepdims=True), rows.max(1, keepdims=True)
    return ((rows - low) / np.where(high > low, high - low, 1)).astype(np.float32)


def add_noise(windows: np.ndarray, sigma: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the paper's Gaussian noise to preprocessed windows."""
    noisy = windows + sigma * rng.standard_normal(windows.shape, np.float32)
    return np.clip(noisy, 0, MAX_NOISY_VALUE, dtype=np.float32)


def build_inputs(rows: np.ndarray, seconds: float, indices: np.ndarray, noise: float, seed: int) -> np.ndarray:
    """Preprocess the windows at `indices` with their gaps filled, and add `noise` that depends on `seed` and index."""
    windows = preprocess_windows(fill_gaps(rows.copy()), seconds=seconds)
    if not noise:
        return windows
    return np.array(
        [add_noise(w, noise, np.random.default_rng([seed, n])) for w, n in zip(windows, indices, strict=True)]
    )


def apply_low_pass(windows: np.ndarray) -> np.ndarray:
    """Apply the 4 Hz low-pass filter that is the baseline for the denoiser."""
    return preprocess_windows(windows, (PASSBAND[0], 4.0), windows.shape[1] / WINDOW_RATE)
