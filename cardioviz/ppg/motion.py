"""The level of motion from an accelerometer, and the heart rate during it."""

import numpy as np
import scipy

from cardioviz.ppg.recording import Recording
from cardioviz.ppg.windows import WINDOW_RATE, extract_rows, fill_gaps, filter_rows

FRAME_SECONDS, FRAMES_PER_WINDOW = 8, 10
RATES = np.arange(40.0, 221)  # beats a minute
MOTION_BAND = (0.5, 5.0)  # Hz
DECIMATION = 2
MIN_ACCELERATION = 0.02  # g; the regression ignores less
RATE_STEP = 2.5  # the standard deviation of the change between frames, in beats a minute
RATE_TOLERANCE = 0.08
PROMINENCE_RANGE = (3.5, 6.0)  # power on the track relative to the mean, for confidences of 0 and 1


def _extract_filtered(signal: np.ndarray, rate: float, starts: np.ndarray, seconds: float) -> np.ndarray:
    rows = fill_gaps(extract_rows(signal, rate, starts, seconds))
    return filter_rows(rows - rows[..., :1], seconds, MOTION_BAND)[..., ::DECIMATION]


def measure_motion(recording: Recording, starts: np.ndarray, seconds: float) -> np.ndarray:
    """Return the RMS acceleration of each window in g, without gravity, or NaN without an accelerometer."""
    if recording.acceleration is None:
        return np.full(len(starts), np.nan)
    return np.sqrt(_extract_filtered(recording.acceleration, recording.rate, starts, seconds).var(2).sum(1))


def track_heart_rate(recording: Recording, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the heart rate of the consecutive windows at `indices`, and its confidence from 0 to 1.

    What the acceleration predicts is removed from each frame. A hidden Markov model follows the remaining spectrum.
    """
    fractions = (np.arange(FRAMES_PER_WINDOW) + 0.5) / FRAMES_PER_WINDOW
    centres = recording.window_starts[indices, None] + recording.window_durations[indices, None] * fractions
    power = _compute_residual_power(recording, centres.ravel() - FRAME_SECONDS / 2)
    posterior = _compute_posterior(power + 0.3).reshape(*centres.shape, -1)
    track = RATES[posterior.argmax(2)]
    agreement = (posterior * (abs(RATES / track[..., None] - 1) < RATE_TOLERANCE)).sum(2).mean(1)
    prominence = (posterior * power.reshape(posterior.shape)).sum(2).mean(1)
    return track.mean(1), agreement * np.interp(prominence, PROMINENCE_RANGE, (0, 1))


def _compute_residual_power(recording: Recording, starts: np.ndarray) -> np.ndarray:
    """Return each frame's power at `RATES` after the regression on acceleration, relative to its mean."""
    assert recording.acceleration is not None
    pulse, acceleration = (
        np.gradient(_extract_filtered(signal, recording.rate, starts, FRAME_SECONDS), axis=-1)
        for signal in (recording.signal, recording.acceleration)
    )
    taper = scipy.signal.windows.tukey(pulse.shape[1], 0.6)
    regressors = np.concatenate([np.roll(acceleration, lag, 2) for lag in (-1, 0, 1)], 1) * taper
    pulse = pulse[:, None] * taper
    covariance = regressors @ regressors.mT + len(taper) * MIN_ACCELERATION**2 * np.eye(regressors.shape[1])
    residual = pulse - np.linalg.solve(covariance, regressors @ pulse.mT).mT @ regressors
    basis = np.exp(-2j * np.pi * np.outer(np.arange(len(taper)) * DECIMATION / WINDOW_RATE, RATES / 60))
    power, motion = abs(residual[:, 0] @ basis) ** 2, (abs((acceleration * taper) @ basis) ** 2).sum(1)
    # The coupling is not linear, so some of the gait's harmonics remain.
    power /= 1 + motion / (0.1 * motion.max(1, keepdims=True) + (len(taper) * MIN_ACCELERATION / 2) ** 2)
    return power / (power.mean(1, keepdims=True) + 1e-30)


def _compute_posterior(likelihood: np.ndarray) -> np.ndarray:
    """Run the forward-backward algorithm over (frame, rate)."""
    transition = np.exp(-abs(RATES[:, None] - RATES) * np.sqrt(2) / RATE_STEP)
    messages = np.ones((2, *likelihood.shape))
    for message, frames in ((messages[0], likelihood), (messages[1, ::-1], likelihood[::-1])):
        for index in range(1, len(frames)):
            predicted = transition @ (message[index - 1] * frames[index - 1])
            message[index] = predicted / predicted.sum()
    posterior = messages.prod(0) * likelihood
    return posterior / posterior.sum(1, keepdims=True)
