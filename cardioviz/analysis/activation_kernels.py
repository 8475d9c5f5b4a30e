"""Compiled kernels for threshold crossings, wavefronts and the plane fit of activation times."""

import numpy as np

from cardioviz.core.compilation import compile_kernel

REARM_FRACTION = 0.6  # of the threshold; this hysteresis keeps noise from counting as beats
MAX_LINK_DELAYS = (0.03, 0.25)  # fractions of a cycle between neighbours on one front; the surest links come first


@compile_kernel
def find_threshold_crossings(
    voltage: np.ndarray, mask: np.ndarray, stimulated: np.ndarray, threshold: float, end: float, capacity: int
) -> tuple:
    """Return the upstroke frames, the repolarisation frames and the beat count of each pixel of `voltage` (t, pixels).

    Frames are interpolated crossings of `threshold` and `end`, each (capacity, pixels). A `stimulated` pixel activates
    at frame 0.
    """
    pixels = voltage.shape[1]
    rises, falls = np.full((capacity, pixels), np.nan), np.full((capacity, pixels), np.nan)
    counts, armed, falling = np.zeros(pixels, np.int64), np.zeros(pixels, np.bool_), np.zeros(pixels, np.bool_)
    for pixel in range(pixels):
        armed[pixel] = voltage[0, pixel] <= threshold
        if stimulated[pixel] and mask[pixel] and not armed[pixel]:
            rises[0, pixel], counts[pixel], falling[pixel] = 0, 1, True
    for frame in range(1, len(voltage)):
        previous, current = voltage[frame - 1], voltage[frame]
        for pixel in range(pixels):
            if falling[pixel] and current[pixel] < end <= previous[pixel]:
                falling[pixel] = False
                if counts[pixel] <= capacity:
                    overshoot = (end - current[pixel]) / (previous[pixel] - current[pixel])
                    falls[counts[pixel] - 1, pixel] = frame - overshoot
            if not armed[pixel]:
                armed[pixel] = current[pixel] < REARM_FRACTION * threshold
            elif current[pixel] > threshold and mask[pixel]:
                if counts[pixel] < capacity:
                    overshoot = (current[pixel] - threshold) / (current[pixel] - previous[pixel])
                    rises[counts[pixel], pixel] = frame - overshoot
                armed[pixel], falling[pixel] = False, True
                counts[pixel] += 1
    return rises, falls, counts


@compile_kernel
def _find_root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compile_kernel
def label_wavefronts(
    frames: np.ndarray, counts: np.ndarray, pairs: np.ndarray, landmarks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Join the upstrokes `frames` (pixels, upstroke) of adjacent `pairs`. Return the flat roots, and their conflicts.

    `landmarks` has a bit for each of a few pixels. A link that would put one twice in a front is a conflict.
    """
    capacity = frames.shape[1]
    parents, conflicts = np.arange(frames.size), np.zeros(frames.size, np.int32)
    covered, cycles = np.zeros(frames.size, np.int64), np.full(frames.shape, np.inf, np.float32)
    for pixel in range(len(frames)):
        for slot in range(counts[pixel]):
            covered[pixel * capacity + slot] = landmarks[pixel]
            if slot:
                cycles[pixel, slot] = frames[pixel, slot] - frames[pixel, slot - 1]
                cycles[pixel, slot - 1] = min(cycles[pixel, slot - 1], cycles[pixel, slot])
    for max_delay in MAX_LINK_DELAYS:
        for pair in range(len(pairs)):
            pixel, other, match = pairs[pair, 0], pairs[pair, 1], 0
            for slot in range(counts[pixel]):
                frame = frames[pixel, slot]
                while match + 1 < counts[other] and frames[other, match] + frames[other, match + 1] < 2 * frame:
                    match += 1
                cycle = min(cycles[pixel, slot], cycles[other, match])
                if abs(frames[other, match] - frame) <= max_delay * cycle:
                    root = _find_root(parents, pixel * capacity + slot)
                    other_root = _find_root(parents, other * capacity + match)
                    root, other_root = min(root, other_root), max(root, other_root)
                    if root != other_root and not covered[root] & covered[other_root]:
                        parents[other_root] = root
                        covered[root] |= covered[other_root]
                        conflicts[root] += conflicts[other_root]
                    elif root != other_root and max_delay == MAX_LINK_DELAYS[-1]:
                        conflicts[root] += 1
                        conflicts[other_root] += 1
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]  # a parent has the lower index, and so is final
    return parents, conflicts


@compile_kernel
def fit_slowness(
    rises: np.ndarray,
    falls: np.ndarray,
    centres: np.ndarray,
    lookup: np.ndarray,
    pixels: np.ndarray,
    beats: np.ndarray,
    shifts: np.ndarray,
    steps: np.ndarray,
) -> np.ndarray:
    """Return (n, 4): the least-squares gradient of activation time at each of `pixels` and its R², or NaN.

    `rises` and `falls` are (pixels, beats). `lookup` maps `pixels` to their rows, or to -1 for none. `shifts` are the
    neighbours' offsets in it and `steps` their spatial offsets, with one row for each pixel or one for all. Beats of
    two pixels match if they overlap in time. `centres` (pixels, 3) displaces each pixel.
    """
    result, sums = np.full((len(pixels), 4), np.nan), np.empty((5, 5))
    for index in range(len(pixels)):
        pixel, row = pixels[index], index if len(shifts) > 1 else 0
        rise, fall = rises[lookup[pixel], beats[index]], falls[lookup[pixel], beats[index]]
        sums[:] = 0
        for neighbour in range(shifts.shape[1]):
            other, delay = lookup[pixel + shifts[row, neighbour]], np.inf
            for beat in range(rises.shape[1] * (other >= 0)):
                if not rises[other, beat] <= fall:
                    break
                if falls[other, beat] >= rise and abs(rises[other, beat] - rise) < abs(delay):
                    delay = rises[other, beat] - rise
            if delay < np.inf:
                z = steps[row, neighbour, 0] + centres[other, 0]
                y = steps[row, neighbour, 1] + centres[other, 1]
                x = steps[row, neighbour, 2] + centres[other, 2]
                terms = (1.0, z, y, x, delay)
                for i in range(5):
                    for j in range(5):
                        sums[i, j] += terms[i] * terms[j]
        if sums[0, 0] >= max(3, shifts.shape[1] // 5):
            _solve_normal_equations(sums, result[index])
    return result


@compile_kernel
def _solve_normal_equations(sums: np.ndarray, gradient: np.ndarray) -> None:
    """Solve the normal equations of (1, z, y, x, time) by Gauss-Jordan. The last entry becomes the squared residual."""
    variance, tolerance = sums[4, 4] - sums[0, 4] ** 2 / sums[0, 0], 1e-9 * (sums[1, 1] + sums[2, 2] + sums[3, 3])
    for pivot in range(4):
        scale = 1 / sums[pivot, pivot] if sums[pivot, pivot] > tolerance else 0.0  # a sheet has no extent in z
        for j in range(5):
            sums[pivot, j] *= scale
        for i in range(5):
            factor = sums[i, pivot] * (i != pivot)
            for j in range(5):
                sums[i, j] -= factor * sums[pivot, j]
    for axis in range(3):
        gradient[axis] = sums[1 + axis, 4]
    gradient[3] = 1 - sums[4, 4] / variance if variance > 1e-12 else 0.0
