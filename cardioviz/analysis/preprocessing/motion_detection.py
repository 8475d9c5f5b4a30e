"""Detection of contraction by block matching on a few frames. It runs on every movie, so it compiles nothing."""

from contextlib import suppress

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from cardioviz.analysis.preprocessing.frames import bin_pixels
from cardioviz.core.errors import InputError

SAMPLE_COUNT = 24  # each is the mean of 3 consecutive frames
MIN_FRAMES, MIN_SIDE = 32, 16
PATCH_SIDE, SEARCH_RADIUS, PATCHES_PER_AXIS = 14, 5, 4
WINDOW_SIDE = PATCH_SIDE + 2 * SEARCH_RADIUS
MIN_BASELINE = 0.2  # of a pixel's peak; a normalised movie has less, and no texture to track
PASS_BAND = (0.8, 2.0)  # pixels: the sigmas of a difference of Gaussians
MAX_MISMATCH = 0.6  # a matched patch's squared residual, relative to the energy of its texture
MIN_DISPLACEMENT, MIN_OSCILLATION = 0.15, 1.0  # pixels, against the median and against one sample
MAX_RESIDUAL = 0.7  # fraction of a patch's squared residual that a displacement may leave unexplained
MIN_ISOTROPY = 0.08  # ratio of the structure tensor's eigenvalues, which is near 0 on a wavefront
MIN_STATIC_ENERGY = 0.25  # of a sample's energy that the median keeps; with less, the sample shows only a wave
MAX_DRIFT_FRACTION = 0.4  # of the squared shifts that a steady drift may explain
MIN_PATCH_FRACTION, MIN_MOVING_FRAMES = 0.25, 2


def select_frames(frame_count: int, sample_count: int) -> np.ndarray:
    """Return up to `sample_count` sorted frame indices, spaced irregularly so that no pacing rate aliases with them."""
    return np.sort(np.random.default_rng(0).choice(frame_count, min(frame_count, sample_count), replace=False))


def validate_frames(frames: np.ndarray, mask: np.ndarray) -> None:
    """Raise `InputError` unless the motion of `frames` can be corrected inside `mask`."""
    if frames.ndim != 3 or min(frames.shape[1:]) < MIN_SIDE or len(frames) < 2:
        raise InputError(
            f"Motion correction needs (t, y, x) with at least 2 frames of {MIN_SIDE} × {MIN_SIDE} pixels, but the "
            f"movie has shape {frames.shape}. Set motion='keep'."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        total = frames.sum(0, np.float32)[mask].sum()
    if not np.isfinite(total):
        raise InputError("frames has NaN or infinite values inside the mask. Interpolate or mask them first.")
    if total <= 0:
        raise InputError(
            "Motion correction needs raw fluorescence, but the mean inside the mask is not positive. "
            "Pass the camera's counts, or set motion='keep'."
        )


def estimate_motion_amplitude(frames: np.ndarray, mask: np.ndarray) -> float:
    """Estimate the peak displacement of the tissue.

    Parameters
    ----------
    frames : ndarray
        Raw fluorescence, (t, y, x).
    mask : ndarray
        The pixels to use, (y, x).

    Returns
    -------
    float
        The displacement in pixels, or 0.0 unless a static texture shifts in several patches at once
        and `correct_motion` accepts `frames`. It is a lower bound, as patches average over 14 pixels.

    Examples
    --------
    >>> estimate_motion_amplitude(np.ones((100, 32, 32)), np.ones((32, 32), bool))
    0.0
    """
    if frames.ndim != 3 or len(frames) < MIN_FRAMES or min(mask.shape) < MIN_SIDE or not mask.any():
        return 0.0
    indices = select_frames(len(frames) - 2, SAMPLE_COUNT)
    pixels = np.flatnonzero(mask)[:: mask.sum() // 256 + 1]
    if not np.isfinite(traces := frames.reshape(len(frames), -1)[indices[:, None], pixels]).all():
        return 0.0
    low, high = np.quantile(traces, [0.1, 1], axis=0)
    bright = high >= high.mean()
    if not (high.mean() > 0 and np.median(low[bright] / high[bright]) > MIN_BASELINE):
        return 0.0
    samples = np.empty((len(indices), *mask.shape), np.float32)
    for sample, index in zip(samples, indices, strict=True):
        np.divide(frames[index : index + 3].sum(0, np.float32), np.float32(3 * high.mean()), out=sample)
    np.copyto(samples, 0, where=~(mask & np.isfinite(samples)))
    # Binning finds coarse textures and large displacements, and full resolution finds fine textures.
    for factor in sorted({max(1, min(mask.shape) // 48), 1}, reverse=True):
        coverage = bin_pixels(mask.astype(np.float32), factor)
        binned = samples if factor == 1 else bin_pixels(samples, factor) / np.maximum(coverage, 1e-6)
        if amplitude := _match_patches(binned, coverage > 0.5, MIN_DISPLACEMENT / factor):
            with suppress(InputError):  # validated last, because it reads every frame
                validate_frames(frames, mask)
                return amplitude * factor
    return 0.0


def _extract_windows(samples: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return search windows (t, patch, y, x) of band-pass filtered log brightness on a grid, and their masks."""
    starts = [
        np.unique(np.linspace(index.min(), index.max() + 1 - PATCH_SIDE, 2 * PATCHES_PER_AXIS + 1)[1::2].astype(int))
        for index in (np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0)))
    ]
    rows, columns = (start.reshape(-1, 1) + np.arange(WINDOW_SIDE) - SEARCH_RADIUS for start in np.meshgrid(*starts))
    rows, columns = rows[:, :, None], columns[:, None]
    pixels = np.ravel_multi_index((rows, columns), mask.shape, mode="clip")
    inside = mask.take(pixels) & (pixels // mask.shape[1] == rows) & (pixels % mask.shape[1] == columns)
    windows = np.log(np.maximum(samples.reshape(len(samples), -1).take(pixels, 1), 0) + np.float32(0.02)) * inside

    # The curvature of the illumination would pass the filter, and resemble a static texture.
    y, x = np.indices(inside.shape[1:], np.float32).reshape(2, -1) / WINDOW_SIDE - 0.5
    basis = np.array([y**0, y, x, y * y, y * x, x * x]) * inside.reshape(len(inside), 1, -1)
    moments = np.matvec(basis, windows.mean(0).reshape(len(inside), -1))
    windows -= np.vecmat(np.matvec(np.linalg.pinv(basis @ basis.mT), moments), basis).reshape(inside.shape)

    def smooth_windows(sigma: float) -> np.ndarray:
        matrix = scipy.ndimage.gaussian_filter1d(np.eye(WINDOW_SIDE, dtype=np.float32), sigma, mode="constant")
        return matrix @ windows @ matrix / (matrix @ inside @ matrix + np.float32(1e-9))

    return (smooth_windows(PASS_BAND[0]) - smooth_windows(PASS_BAND[1])) * inside, inside


def _find_best_offsets(windows: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return the corner (t, patch, 2) of the patch in each window that has the highest correlation with `template`."""
    offset_count = 2 * SEARCH_RADIUS + 1
    spectrum = scipy.fft.rfft2(windows) * scipy.fft.rfft2(template, windows.shape[2:]).conj()
    correlation = scipy.fft.irfft2(spectrum)[..., :offset_count, :offset_count]
    return np.stack(np.divmod(correlation.reshape(*windows.shape[:2], -1).argmax(-1), offset_count), -1)


def _match_patches(samples: np.ndarray, mask: np.ndarray, min_displacement: float) -> float:
    """Return the peak displacement of patches against their temporal median, in which a travelling wave is absent."""
    if not mask.any():
        return 0.0
    windows, inside = _extract_windows(samples, mask)
    median = np.sort(windows, 0)[len(windows) // 2]
    # A wide oscillation without diastole blurs the median, but the sample that is closest to it is sharp.
    closest = windows[((windows - median) ** 2).sum((1, 2, 3)).argmin()]
    amplitude = _match_template(windows, inside, median, min_displacement, MIN_MOVING_FRAMES)
    if amplitude or (median**2).sum() < MIN_STATIC_ENERGY * (closest**2).sum():
        return amplitude
    return _match_template(windows, inside, closest, MIN_OSCILLATION, SAMPLE_COUNT // 2)


def _match_template(
    windows: np.ndarray, inside: np.ndarray, reference: np.ndarray, min_displacement: float, min_frame_count: int
) -> float:
    centre = np.s_[..., SEARCH_RADIUS:-SEARCH_RADIUS, SEARCH_RADIUS:-SEARCH_RADIUS]
    weights = inside[centre]
    template = reference[centre] * weights
    gradients = (np.stack(np.gradient(reference, axis=(1, 2)), 1)[centre] * weights[:, None]).reshape(
        len(inside), 2, -1
    )
    tensor = gradients @ gradients.mT + np.float32(1e-9) * np.eye(2, dtype=np.float32)

    # Two candidates, no shift and the best integer shift, each refined by one Lucas-Kanade step.
    best = _find_best_offsets(windows, template)
    offsets = np.array([np.full_like(best, SEARCH_RADIUS), best])
    patches = sliding_window_view(windows, (PATCH_SIDE, PATCH_SIDE), (2, 3))
    residuals = patches[*np.indices(windows.shape[:2]), offsets[..., 0], offsets[..., 1]] * weights - template
    residuals = residuals.reshape(*offsets.shape[:-1], -1)
    errors, projections = np.vecdot(residuals, residuals), np.matvec(gradients, residuals)
    steps = np.matvec(np.linalg.inv(tensor), projections).clip(-1, 1)
    remaining = errors - np.vecdot(steps, 2 * projections - np.matvec(tensor, steps))
    candidates = offsets - SEARCH_RADIUS - steps
    shifts = np.where((remaining[1] < MAX_RESIDUAL * remaining[0])[..., None], candidates[1], candidates[0])
    distance = np.linalg.norm(shifts, axis=-1)

    # A shift also lowers the error by moving a wavefront out of the patch, so the texture itself must match:
    # in most frames, and closely after an integer shift.
    smaller, larger = np.linalg.eigvalsh(tensor).T
    energy = np.minimum((template**2).sum((1, 2)), 10 * smaller)
    is_covered = weights.mean((1, 2)) > 0.5
    is_textured = (smaller > MIN_ISOTROPY * larger) & (np.quantile(remaining.min(0), 0.6, 0) < MAX_MISMATCH * energy)
    limits = np.minimum(MAX_RESIDUAL * errors[0], np.outer([2.5, 1], MAX_MISMATCH * energy)[:, None])
    is_moving = is_covered & is_textured & (remaining < limits).any(0) & (distance > min_displacement)
    is_moving_frame = is_moving.sum(1) >= max(2, MIN_PATCH_FRACTION * is_covered.sum())
    if is_moving_frame.sum() < min_frame_count:
        return 0.0
    # Tissue returns after each contraction, whereas the slow wave of a short movie only advances.
    paths, ramp = shifts * is_moving[..., None], np.linspace(-1, 1, len(shifts))
    if (np.tensordot(ramp, paths, 1) ** 2).sum() > MAX_DRIFT_FRACTION * (ramp @ ramp) * (paths**2).sum():
        return 0.0
    return float(np.quantile(distance[is_moving & is_moving_frame[:, None]], 0.98))
