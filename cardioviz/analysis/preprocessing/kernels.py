"""Compiled passes over a recording. Inner loops are contiguous in memory, so that they vectorise."""

import numpy as np

from cardioviz.core.compilation import compile_kernel


@compile_kernel
def interpolate_gaps(voltage: np.ndarray) -> np.ndarray:
    """Interpolate the NaNs of `voltage`, (t, pixels), in place. Return each pixel's count of finite samples."""
    counts, last = np.zeros(voltage.shape[1], np.int32), np.full(voltage.shape[1], -1, np.int32)
    for frame in range(len(voltage)):
        for pixel in range(voltage.shape[1]):
            value, last_frame = voltage[frame, pixel], last[pixel]
            if np.isfinite(value):
                for gap in range(last_frame + 1, frame):
                    previous = voltage[last_frame, pixel] if last_frame >= 0 else value
                    voltage[gap, pixel] = previous + (value - previous) * (gap - last_frame) / (frame - last_frame)
                counts[pixel] += 1
                last[pixel] = frame
    for frame in range(last.min() + 1, len(voltage)):
        for pixel in range(voltage.shape[1]):
            if frame > last[pixel]:
                voltage[frame, pixel] = voltage[frame - 1, pixel] if frame else 0
    return counts


@compile_kernel
def average_frames(voltage: np.ndarray) -> np.ndarray:
    total = np.zeros(voltage.shape[1])
    for row in voltage:
        for pixel in range(len(total)):
            total[pixel] += row[pixel]
    return (total / len(voltage)).astype(np.float32)


@compile_kernel
def measure_noise(voltage: np.ndarray, frames: np.ndarray, start: int, noise: np.ndarray) -> None:
    """Fill in the `noise` of the pixels from `start` on. Large second differences are upstrokes, and are rejected."""
    sizes = np.empty((len(frames), len(noise)), np.float32)
    for index, frame in enumerate(frames):
        before, current, after = voltage[frame - 1, start:], voltage[frame, start:], voltage[frame + 1, start:]
        for pixel in range(len(noise)):
            sizes[index, pixel] = abs(before[pixel] - current[pixel] + after[pixel] - current[pixel])
    noise[:] = np.inf
    for _ in range(4):
        total, count = np.zeros(len(noise), np.float32), np.zeros(len(noise), np.float32)
        for row in sizes:
            for pixel in range(len(noise)):
                is_noise = np.float32(row[pixel] <= np.float32(4) * noise[pixel])
                total[pixel] += is_noise * row[pixel]
                count[pixel] += is_noise
        for pixel in range(len(noise)):
            noise[pixel] = total[pixel] / max(count[pixel], 1)
    noise *= np.float32((np.pi / 12) ** 0.5)


@compile_kernel
def compute_correlation(voltage: np.ndarray, means: np.ndarray, start: int, correlation: np.ndarray) -> None:
    """Fill in each pixel's highest `correlation`, from `start` on, with its previous frame or an adjacent pixel."""
    count, mean = len(correlation), means[start:]
    power, temporal, spatial = np.zeros(count, np.float32), np.zeros(count, np.float32), np.zeros(count, np.float32)
    for frame in range(1, len(voltage)):
        current, previous = voltage[frame, start:], voltage[frame - 1, start:]
        for pixel in range(count):
            power[pixel] += (current[pixel] - mean[pixel]) * (current[pixel] - mean[pixel])
            temporal[pixel] += (current[pixel] - mean[pixel]) * (previous[pixel] - mean[pixel])
        for pixel in range(count - 1):
            spatial[pixel] += (current[pixel] - mean[pixel]) * (current[pixel + 1] - mean[pixel + 1])
    for pixel in range(count):
        correlation[pixel] = temporal[pixel] / (power[pixel] + 1e-30)
    for pixel in range(count - 1):
        coefficient = spatial[pixel] / np.sqrt(np.float64(power[pixel]) * power[pixel + 1] + 1e-60)
        for side in (pixel, pixel + 1):
            correlation[side] = max(correlation[side], coefficient)


@compile_kernel
def _convolve_axis(source: np.ndarray, target: np.ndarray, taps: np.ndarray, count: int, stride: int) -> None:
    """Convolve a flat array, with zero padding, along an axis of `count` entries that are `stride` apart."""
    target[:] = 0
    span = count * stride
    for start in range(0, len(source), span):
        for tap in range(len(taps)):
            shift, weight = (tap - len(taps) // 2) * stride, taps[tap]
            if abs(shift) < span:
                output = target[start + max(0, -shift) : start + span - max(0, shift)]
                shifted = source[start + max(0, shift) :]
                for index in range(len(output)):
                    output[index] += weight * shifted[index]


@compile_kernel
def blur(frames: np.ndarray, mask: np.ndarray, taps: np.ndarray, gain: np.ndarray, offset: np.ndarray) -> None:
    """In place, convolve `frames` (t, z, y, x) less `offset` within `mask` with `taps` on each axis; apply `gain`."""
    planes, rows, columns = mask.shape
    inside, gains, offsets = mask.ravel(), gain.ravel(), offset.ravel()
    buffer, scratch = np.empty(mask.size, np.float32), np.empty(mask.size, np.float32)
    for frame in range(len(frames)):
        values = frames[frame].ravel()
        for index in range(mask.size):
            buffer[index] = values[index] - offsets[index] if inside[index] else np.float32(0)
        for count, stride in ((columns, 1), (rows, columns), (planes, rows * columns)):
            if count > 1:
                _convolve_axis(buffer, scratch, taps, count, stride)
                buffer, scratch = scratch, buffer
        for index in range(mask.size):
            values[index] = buffer[index] * gains[index]
