"""The gradient of activation time, from a plane fit around each pixel (Bayly et al., 1998)."""

from typing import NamedTuple

import numpy as np
import scipy

from cardioviz.analysis.beat_times import Beats, align_beats
from cardioviz.analysis.neighbours import find_surface_patches
from cardioviz.analysis.preprocessing.spatial import compute_blur_shift
from cardioviz.analysis.threads import run_in_blocks
from cardioviz.analysis.waves import Waves
from cardioviz.core.units import MS_PER_UNIT
from cardioviz.geometry.nodes import NodeTissue
from cardioviz.geometry.surface import Surface

MIN_R_SQUARED = 0.7  # of the plane fit; it is lower where wavefronts collide
START_RISES = 3
MIN_BLUR_SHIFT = 0.05  # pixels


class Activation(NamedTuple):
    """Each pixel's activation `times`, which are the upstrokes `slots` of `rises` (upstroke, pixels)."""

    times: np.ndarray
    rises: np.ndarray
    slots: np.ndarray
    beat_count: int  # that were averaged


def select_activation(beats: Beats, rises: np.ndarray, beat: int | None, after: float) -> Activation:
    """Return one `beat`, the average of the paced beats, or else each pixel's first upstroke from `after` on."""
    fronts = beats.select(rises, beat, after)
    if fronts and fronts.is_paced:
        times = align_beats(fronts.select(rises))[0]
        return Activation(times, times[None], np.zeros(len(times), np.int64), len(fronts.slots))
    if beats.counts.max() > 1 and not beats.has_fixed_levels:  # an upstroke at the very start has no baseline
        after = max(after, float(beats.waves.interpolate_time(np.array(START_RISES * beats.scales[0]))))
    slots = fronts.slots[0] if fronts else np.where((rises >= after).any(0), (rises >= after).argmax(0), -1)
    return Activation(np.where(slots >= 0, rises[slots, np.arange(len(slots))], np.nan), rises, slots, 1)


def undo_blur_shift(waves: Waves, activation: Activation) -> np.ndarray:
    """Return the times without the bias at a border, where smoothing averages the pixels of one side only."""
    times, shift = activation.times.copy(), _compute_shift(waves)
    pixels = np.flatnonzero((abs(shift).max(1) > MIN_BLUR_SHIFT) & np.isfinite(times))
    if len(pixels):
        gradient, r_squared = fit_gradients(waves, activation.rises, None, pixels, activation.slots[pixels], 3)
        times[pixels] -= np.where(r_squared > MIN_R_SQUARED, (gradient * shift[pixels, -waves.mask.ndim :]).sum(1), 0)
    return times


def _compute_shift(waves: Waves) -> np.ndarray:
    smoothing = waves.preprocessing.smoothing if waves.preprocessing else 0
    return compute_blur_shift(waves.mask, smoothing) if smoothing else np.zeros((waves.mask.size, 3))


def fit_gradients(
    waves: Waves, rises: np.ndarray, falls: np.ndarray | None, pixels: np.ndarray, slots: np.ndarray, radius: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient at the upstrokes `slots` of the flat indices `pixels`, and the R² of its fit."""
    from cardioviz.analysis.activation_kernels import fit_slowness

    tissue, shape, basis = waves.grid.tissue, waves.grid.full.mask.shape, None
    falls = np.full(rises.shape, np.inf) if falls is None else np.where(np.isnan(falls), np.inf, falls)
    values = [np.ascontiguousarray(array, float) for array in (rises.T, falls.T, _compute_shift(waves))]
    if isinstance(tissue, NodeTissue):
        points, lookup = tissue.points / tissue.distance, np.append(np.arange(waves.mask.size), -1)
        if isinstance(tissue, Surface):  # along its edges and in its tangent plane, as two walls may nearly touch
            neighbours = find_surface_patches(tissue, waves.mask, pixels, radius)
            steps = (points[neighbours] - points[pixels, None]) * (neighbours >= 0)[..., None]
            basis = np.linalg.eigh(steps.mT @ steps)[1] * [0, 1, 1]
            neighbours, steps = neighbours % len(lookup), steps @ basis
        else:
            neighbours = scipy.spatial.KDTree(points).query(points[pixels], min(len(points), 4 + 4 * radius**2))[1]
            steps = points[neighbours] - points[pixels, None]
        shifts = neighbours - pixels[:, None]
    else:
        radii = np.minimum(radius, np.subtract(shape, 1))
        ball = np.argwhere(np.ones(2 * radii + 1)) - radii
        ball, padded = ball[np.square(ball).sum(1) <= radius**2], shape + 2 * radii
        rows = waves.grid.expand(np.arange(waves.mask.size), -1)
        lookup = np.pad(rows, [*zip(radii, radii, strict=True)], constant_values=-1).ravel()
        pixels = np.flatnonzero(lookup >= 0)[pixels]
        shifts = (ball @ np.cumprod([1, *padded[:0:-1]])[::-1])[None]
        steps = np.pad(ball, [(0, 0), (3 - len(shape), 0)]).astype(float)[None]
    result = np.empty((len(pixels), 4))

    def fit_block(block: slice) -> None:
        rows = block if len(shifts) > 1 else slice(None)
        result[block] = fit_slowness(
            *values, lookup, *map(np.ascontiguousarray, (pixels[block], slots[block], shifts[rows], steps[rows]))
        )

    run_in_blocks(fit_block, len(pixels), 4 * shifts.shape[1])
    gradient = result[:, int(len(shape) == 2) : 3]
    return gradient if basis is None else np.einsum("pij,pj->pi", basis, gradient), result[:, 3]


def convert_to_velocity(waves: Waves, gradient: np.ndarray) -> tuple[np.ndarray, str]:
    """Return the velocity vectors for `gradient` (..., axis) in `waves.time_unit` a pixel, and their unit."""
    pixel_mm, tissue = waves.grid.pixel_mm, waves.grid.tissue
    # A heart has a size in mm, but the speed of a dimensionless cell on it rests on no chosen diffusivity.
    if pixel_mm and not (tissue and tissue.length_unit == "model" and tissue.anatomy and pixel_mm == tissue.voxel_mm):
        factor, unit = (100 * pixel_mm, "cm/s") if waves.time_unit == "ms" else (pixel_mm, "mm/frame")
    elif tissue:
        factor, unit = tissue.spacing * MS_PER_UNIT, "model units"
    else:
        factor, unit = 1, "px/ms" if waves.time_unit == "ms" else "px/frame"
    return factor * gradient / np.square(gradient).sum(-1, keepdims=True), unit
