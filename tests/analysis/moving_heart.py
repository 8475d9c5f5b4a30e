"""A simulated camera over contracting tissue: the dye's texture and the wave move, and the illumination does not."""

from dataclasses import dataclass

import numpy as np
import scipy

BORDER_PIXELS = 4  # excluded from scores, as tissue there leaves the field of view


@dataclass(frozen=True)
class Recording:
    """The noisy `moving` frames, the same tissue held `still` without noise, and the true peak displacement."""

    moving: np.ndarray
    still: np.ndarray
    peak_displacement: np.ndarray
    noise: float


def make_texture(side, grain=1.5, contrast=0.1, seed=0):
    """Return a log-normal texture about 1, with a correlation length of `grain` pixels."""
    field = scipy.ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((side, side)), grain)
    return np.exp(contrast * field / field.std())


def record_heart(
    texture, amplitude=3.0, change=-0.05, snr=30.0, frame_count=120, period=60, spiral=False, vignetting=0.3, seed=0
):
    """Return a `Recording` whose contraction follows each activation and peaks at `amplitude` pixels.

    `change` is the wave's relative amplitude, `snr` its ratio to the noise, and `vignetting` the decrease of the log
    illumination at half a frame from its off-centre maximum.
    """
    random, side = np.random.default_rng(seed), len(texture)
    pixels = np.indices(texture.shape, float)
    angle, centre = random.uniform(0, 2 * np.pi), random.uniform(0.35, 0.65, (2, 1, 1))
    wavenumbers, phases = random.uniform(-6, 6, (2, 3, 2)), random.uniform(0, 2 * np.pi, (2, 3, 1, 1))

    def compute_delay(positions):
        y, x = positions / side - centre
        if spiral:
            return np.arctan2(y, x) / (2 * np.pi) + 1.5 * np.hypot(y, x)
        return 0.2 + 0.2 * (y * np.sin(angle) + x * np.cos(angle))

    def compute_wave(positions, time):
        age = (time / period - compute_delay(positions)) % 1
        duration = 0.4 + 0.03 * np.sin(4 * positions[1] / side + phases[0, 0])
        # An action potential has a plateau, and a calcium transient decays for as long as the contraction lasts.
        decay = scipy.special.expit((duration - age) / 0.05) if change < 0 else np.exp(-((age / duration) ** 2))
        wave = scipy.special.expit((age - 0.05) / 0.008) * decay
        return 1 + change * wave * (1 + 0.15 * np.sin(5 * positions[0] / side + 3 * positions[1] / side + angle))

    def compute_field(positions):
        """Shortening towards the centre, plus random shear."""
        shear = np.sin(np.tensordot(wavenumbers, positions / side, 1) + phases).sum(1)
        return 0.2 * shear - (positions / side - centre)

    field_scale = amplitude / np.hypot(*compute_field(pixels)).max()

    def compute_displacement(positions, time):
        age = (time / period - 0.08 - (0.2 if spiral else compute_delay(positions))) % 1
        return field_scale * compute_field(positions) * np.sin(np.pi * np.minimum(age / 0.55, 1)) ** 2

    illumination = 2000 * np.exp(-4 * vignetting * ((pixels / side - centre[::-1]) ** 2).sum(0))
    spline = scipy.ndimage.spline_filter(texture, 5, mode="mirror")
    moving, still = np.empty((2, period, side, side), np.float32)
    for time in range(period):
        material = pixels
        for _ in range(6 if amplitude else 0):  # inverts the displacement
            material = pixels - compute_displacement(material, time)
        dye = scipy.ndimage.map_coordinates(spline, material, order=5, mode="mirror", prefilter=False)
        moving[time] = illumination * dye * compute_wave(material, time)
        still[time] = illumination * texture * compute_wave(pixels, time)
    times = np.arange(frame_count)
    bleaching = np.exp(-0.02 * times / frame_count, dtype=np.float32)[:, None, None]
    moving, still = moving[times % period] * bleaching, still[times % period] * bleaching
    noise = abs(change) * float((illumination * texture).mean()) / snr
    moving += noise * random.standard_normal(moving.shape, np.float32)
    return Recording(moving, still, field_scale * np.hypot(*compute_field(pixels)), noise)


def warp_movie(still, displacement, rigid=True, order=3, illumination=1.0):
    """Return a `Recording` of `still` with its noise, warped by up to `displacement` (t,) pixels and then lit."""
    pixels = np.indices(still.shape[1:], float)
    y, x = pixels / len(pixels[0])
    field = [0.6 + 0 * y, 0.8 + 0 * x] if rigid else [0.6 * np.sin(3 * x + 1) + y - 0.5, 0.6 * np.cos(4 * y) + x - 0.5]
    field /= np.hypot(*field).max()
    moving = [
        scipy.ndimage.map_coordinates(frame, pixels - distance * field, np.float32, order, "nearest")
        for frame, distance in zip(still, displacement, strict=True)
    ]
    moving, still = (np.multiply(frames, illumination, dtype=np.float32) for frames in (moving, still))
    return Recording(moving, still, abs(displacement).max() * np.hypot(*field), 0)


def make_contractions(still):
    """Return 3 pixels of displacement (t,) that last for 60 frames, from 5 frames after each upstroke of `still`."""
    slope = scipy.ndimage.gaussian_filter1d(still.mean((1, 2)), 2, order=1)
    slope *= np.sign(scipy.stats.skew(slope))
    upstrokes = scipy.signal.find_peaks(slope, 0.3 * slope.max(), distance=40)[0]
    ages = (np.arange(len(still)) - upstrokes[:, None] - 5) / 60
    return 3 * np.minimum((np.sin(np.pi * ages.clip(0, 1)) ** 2).sum(0), 1)


def compute_removed_fraction(corrected, recording, sigma=1.0, border=BORDER_PIXELS):
    """Return 1 - RMS(corrected - still) / RMS(moving - still), without `border` pixels.

    With `sigma`, both errors are smoothed by that many pixels and the camera's noise power is subtracted from both,
    since no registration removes it. With `sigma=0` they are raw, noise included.
    """
    noise_power = recording.noise**2 / (4 * np.pi * sigma**2) if sigma else 0
    interior = (slice(None), *[slice(border, -border or None)] * 2)
    after, before = (
        np.mean(scipy.ndimage.gaussian_filter(frames - recording.still, (0, sigma, sigma))[interior] ** 2) - noise_power
        for frames in (corrected, recording.moving)
    )
    return float(1 - np.sqrt(max(after, 0) / before))
