"""Simulated artefacts of wearable PPG, and signals without a pulse."""

import numpy as np
import scipy
from numpy.random import Generator

from cardioviz.ppg.windows import WINDOW_RATE, WINDOW_SECONDS, add_noise, preprocess_windows


class Corruption:
    """Each method draws independently for each of `count` windows."""

    def __init__(self, count: int, rng: Generator, seconds: float = WINDOW_SECONDS) -> None:
        self.count, self.rng, self.seconds = count, rng, seconds
        self.time = np.arange(round(seconds * WINDOW_RATE)) / WINDOW_RATE
        self.frequency = np.maximum(np.arange(len(self.time) // 2 + 1), 1) / seconds

    def uniform(self, low: float, high: float) -> np.ndarray:
        return self.rng.uniform(low, high, (self.count, 1))

    def bernoulli(self, probability: float) -> np.ndarray:
        return self.uniform(0, 1) < probability

    def draw_noise(self, gain: np.ndarray) -> np.ndarray:
        white = self.rng.standard_normal((self.count, len(self.time)), np.float32)
        noise = scipy.fft.irfft(scipy.fft.rfft(white) * gain.astype(np.float32))
        return noise / noise.std(1, keepdims=True)

    def draw_motion(self) -> np.ndarray:
        centre = np.exp(self.uniform(np.log(0.2), np.log(4)))
        return self.draw_noise(np.exp(-np.square(np.log(self.frequency / centre) / self.uniform(0.5, 1.5))))

    def draw_drift(self, cutoff: float = 0.2) -> np.ndarray:
        return self.draw_noise(1 / (1 + (self.frequency / cutoff) ** 4))

    def draw_gait(self) -> np.ndarray:
        """Return the harmonics of a stride of walking or running, whose pace and strength vary."""
        phase = 2 * np.pi * self.uniform(0.65, 1.6) * self.time + self.uniform(0, 0.7) ** 2 * self.draw_drift()
        harmonics = (
            weight * self.uniform(0, 1) * np.sin(number * phase + self.uniform(0, 7), dtype=np.float32)
            for number, weight in enumerate((1, 1, 0.25, 0.2), 1)
        )
        gait = sum(harmonics) * np.exp(self.uniform(0, 0.4) * self.draw_drift(0.3))
        return gait / gait.std(1, keepdims=True)

    def add_wrist_motion(self, clean: np.ndarray) -> np.ndarray:
        """Add gait, sustained irregular motion or both to preprocessed windows, and preprocess them again."""
        wave = (clean - clean.mean(1, keepdims=True)) / clean.std(1, keepdims=True)
        wave = wave * np.exp(self.uniform(0, 0.35) * self.draw_drift(0.4))
        has_gait = self.bernoulli(0.6)
        wave = wave + has_gait * np.exp(self.uniform(-1.5, 1)) * self.draw_gait()
        level = np.exp(self.uniform(-2, 0.7) - 0.7 * has_gait + self.uniform(0, 0.7) * self.draw_drift())
        coloured = self.draw_noise(self.frequency ** -self.uniform(0.5, 2) * (self.frequency > 0.35))
        wave = wave + level * np.where(self.bernoulli(0.5), coloured, self.draw_motion())
        return preprocess_windows(wave, seconds=self.seconds)

    def draw_envelope(self, shortest: float, longest: float) -> np.ndarray:
        """Return 1 during a random interval of `shortest` to `longest` seconds and 0 elsewhere, with ramps between."""
        duration, centre = self.uniform(shortest, longest), self.uniform(0, self.seconds)
        return np.clip(2 * (duration / 2 - abs(self.time - centre)) + 0.5, 0, 1)

    def draw_pulseless(self) -> np.ndarray:
        # Pink noise is the most similar to a noisy pulse, so it is drawn most often.
        exponent = np.where(self.bernoulli(0.6), self.uniform(0.3, 0.8), self.uniform(-0.2, 2))
        coloured = self.draw_noise(self.frequency**-exponent)
        noise = np.where(self.bernoulli(0.7), coloured, self.draw_motion())
        bursts = np.exp(self.uniform(-1, 1).clip(0) * self.draw_drift())
        jumps = np.cumsum(self.rng.standard_normal(noise.shape) * (self.rng.random(noise.shape) < 0.01), 1)
        return preprocess_windows(
            noise * bursts + self.bernoulli(0.2) * self.uniform(0, 8) * jumps, seconds=self.seconds
        )

    def add_artefacts(self, clean: np.ndarray, severity: float = 1.0) -> np.ndarray:
        """Add motion, drift, dropouts, clipping and white noise to preprocessed windows, and preprocess them again."""
        wave = (clean - clean.mean(1, keepdims=True)) / clean.std(1, keepdims=True)
        wave = wave * (1 - self.bernoulli(0.2) * self.draw_envelope(0.5, 3 * severity))
        burst = self.bernoulli(0.5) * self.uniform(0, 2.5) * self.draw_envelope(1, 5 * severity)
        wave = wave + severity * (burst + self.bernoulli(0.5) * self.uniform(0, 0.45)) * self.draw_motion()
        wave = wave + self.bernoulli(0.5) * self.uniform(0, 3) * self.draw_noise(1 / (1 + (self.frequency / 0.2) ** 3))
        wave = np.where(self.bernoulli(0.2), wave.clip(-self.uniform(1, 3), self.uniform(0.8, 3)), wave)
        wave = wave + severity * self.bernoulli(0.4) * self.uniform(0, 0.8) * self.draw_noise(self.frequency**0)
        return preprocess_windows(wave, seconds=self.seconds)

    def corrupt(self, clean: np.ndarray, severity: float = 1.0) -> np.ndarray:
        """Add artefacts to half of the windows, and the paper's Gaussian noise to about half."""
        has_artefacts = self.bernoulli(0.5)
        sigma = np.where(has_artefacts, self.bernoulli(0.2), self.bernoulli(0.8)) * self.uniform(0, 0.6) ** 2
        windows = np.where(has_artefacts, self.add_artefacts(clean, severity), clean)
        return add_noise(windows, sigma.astype(np.float32), self.rng)
