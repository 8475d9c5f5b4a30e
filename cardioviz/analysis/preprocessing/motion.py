"""Motion correction: non-rigid registration of a contracting heart to its resting shape."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import scipy
from threadpoolctl import threadpool_limits

from cardioviz.analysis.preprocessing.frames import bin_pixels
from cardioviz.analysis.preprocessing.motion_detection import (
    MIN_SIDE,
    estimate_motion_amplitude,
    select_frames,
    validate_frames,
)
from cardioviz.analysis.threads import run_in_blocks
from cardioviz.core.progress import Progress, Reporter, ignore_progress, scale_progress

if TYPE_CHECKING:
    from cardioviz.analysis.preprocessing.motion_flow import FlowEstimator

__all__ = ["correct_motion", "estimate_motion_amplitude"]

BIN_FACTORS = (8, 4, 2, 1)  # of the image pyramid
SAMPLE_COUNT, REST_COUNT = 96, 10  # frames that are searched for a reference, and that define it
TEXTURE_COUNT = 24  # registered frames that are averaged into the reference
KEYFRAME_STRIDE, MIN_KEYFRAMES = 7.4, 32  # the stride is fractional, so that no pacing rate aliases with it
WIENER_BINS, NOISE_MARGIN = 9, 8  # frequencies that share a gain, and the noise floor relative to the median power
MAX_JITTER = 5  # of the median change between frames
REST_WIDTH = 0.06  # of the range of the displacement
MIN_REST_RATIO = 1.5  # of the time in diastole to the time at the opposite extreme
MAX_REST_OFFSET = 0.3  # pixels RMS; past it, the reference is built again
MAX_INTERPOLATION_ERROR = 0.1  # pixels RMS; a sixteenth of it remains at half the stride
MAX_FINAL_OFFSET = 1.5  # pixels RMS; past it, the resting shape of all frames contradicts that of the keyframes
MAX_VARIATION_RATIO = 1.05  # of the traces after correction to before; past it, the frames are left unchanged
CHUNK_SAMPLES = 2**24  # between progress reports


def correct_motion(frames: np.ndarray, mask: np.ndarray, progress: Reporter = ignore_progress) -> np.ndarray:
    """Register `frames` in place to the resting shape of the tissue, or to its central shape if it never rests.

    If registration would increase the variation of the traces, `frames` is left unchanged and the result is 0.

    Parameters
    ----------
    frames : ndarray
        Raw fluorescence, (t, y, x), float32, and finite inside `mask`.
    mask : ndarray
        The pixels to use, (y, x). The others do not affect the result, and are left unchanged.
    progress : callable
        Receives the fraction that is done.

    Returns
    -------
    ndarray
        The peak displacement of each pixel, in pixels; 0 outside `mask`.

    Examples
    --------
    >>> texture = scipy.ndimage.gaussian_filter(np.random.default_rng(0).random((48, 48), np.float32), 1.5)
    >>> frames = np.array([np.roll(texture, shift, 1) for shift in (0, 0, 0, 1, 2, 1) * 8])
    >>> round(float(np.median(correct_motion(frames, np.ones((48, 48), bool)))))
    2
    """
    validate_frames(frames, mask)
    with threadpool_limits(1, "blas"):  # BLAS threads would spin against those of `run_in_blocks`
        return _register_frames(frames, mask, progress)


def _register_frames(frames: np.ndarray, mask: np.ndarray, progress: Reporter) -> np.ndarray:
    from cardioviz.analysis.preprocessing.motion_illumination import estimate_illumination

    keyframe_count = min(len(frames), max(MIN_KEYFRAMES, int(len(frames) / KEYFRAME_STRIDE) + 2))
    keyframes = np.linspace(0, len(frames) - 1, keyframe_count).round().astype(int)
    estimator, coefficients = _track_keyframes(frames, mask, keyframes, scale_progress(progress, 0, 4))
    _track_frames(estimator, frames, coefficients, keyframes, scale_progress(progress, 1, 4))
    coefficients = _denoise_flows(coefficients)
    offset = coefficients[_find_rest_frames(coefficients)].mean(0)
    if _compute_rms(offset) < MAX_FINAL_OFFSET:
        coefficients -= offset
    illumination, variation_ratio = estimate_illumination(estimator, frames, coefficients)
    if variation_ratio > MAX_VARIATION_RATIO:
        progress(Progress(1.0))
        return np.zeros(mask.shape, np.float32)
    squared_peak, lock = np.zeros(mask.shape, np.float32), threading.Lock()

    def warp_block(indices: np.ndarray) -> None:
        block, flow = frames[indices[0] : indices[-1] + 1], estimator.expand_flow(coefficients[indices])
        np.copyto(block, estimator.warp_frames(block, flow, illumination), where=mask)
        block_peak = np.einsum("tayx,tayx->tyx", flow, flow).max(0)
        with lock:
            np.maximum(squared_peak, block_peak, out=squared_peak)

    _run_in_chunks(warp_block, np.arange(len(frames)), mask.size, scale_progress(progress, 1, 2))
    return np.sqrt(squared_peak) * mask


def _run_in_chunks(
    function: Callable[[np.ndarray], None], indices: np.ndarray, pixel_count: int, progress: Reporter
) -> None:
    """Call `function` in threads with blocks of `indices`, and `progress` in the caller's thread."""

    def run_chunk(chunk: np.ndarray) -> None:
        run_in_blocks(lambda block: function(chunk[block]), len(chunk), pixel_count)

    chunks = np.array_split(indices, -(-len(indices) * pixel_count // CHUNK_SAMPLES))
    for number, chunk in enumerate(chunks, 1):
        run_chunk(chunk)
        progress(Progress(number / len(chunks)))


def _find_rest_frames(coefficients: np.ndarray) -> np.ndarray:
    """Return the indices of the flows in diastole, or else of those at the centre of the oscillation.

    Diastole is the mode of the first principal component. A sinusoid has an equal mode at its opposite extreme.
    """
    flows = coefficients[..., 1:-1, 1:-1].reshape(len(coefficients), -1)
    flows = flows - flows.mean(0)
    scores = flows @ scipy.sparse.linalg.svds(flows + np.float32(1e-9), 1, rng=0)[2][0]
    levels = np.linspace(np.quantile(scores, 0.02), np.quantile(scores, 0.98), 41)
    distances = abs(scores - levels[:, None]) / (REST_WIDTH * np.ptp(levels) + 1e-9)
    density = np.exp(-0.5 * distances**2).sum(1)
    mode = density.argmax()
    distances = distances[mode if density[mode] > MIN_REST_RATIO * density[::-1][mode] else len(levels) // 2]
    return distances.argsort()[: max(2, (distances < 1).sum())]


def _track_keyframes(
    frames: np.ndarray, mask: np.ndarray, keyframes: np.ndarray, progress: Reporter
) -> "tuple[FlowEstimator, np.ndarray]":
    """Return the estimator for the resting shape, and the flows of all `frames`, which are 0 between `keyframes`."""
    from cardioviz.analysis.preprocessing.motion_flow import FlowEstimator

    samples = np.where(mask, frames[select_frames(len(frames), SAMPLE_COUNT)], 0)
    cluster = samples[_find_tightest_cluster(samples)]
    noise = 1.4826 / 2 * float(np.median(abs(np.diff(cluster[0, mask] - cluster[1, mask], prepend=0))))
    factors = [factor for factor in BIN_FACTORS if min(mask.shape) >= factor * MIN_SIDE]
    for attempt in range(2):
        pyramid = [FlowEstimator(np.median(cluster, 0), mask, noise, factor) for factor in factors]
        coefficients = np.zeros((len(frames), *pyramid[-1].shape), np.float32)
        _refine_frames(pyramid, frames, coefficients, keyframes, scale_progress(progress, attempt, 2))
        if attempt:
            break
        interpolated = scipy.interpolate.make_interp_spline(keyframes, coefficients[keyframes], min(3, len(frames) - 1))
        flows = interpolated(np.arange(len(frames))).astype(np.float32)
        rest = _find_rest_frames(flows)[:REST_COUNT]
        if _compute_rms(flows[rest].mean(0)) < MAX_REST_OFFSET:
            break
        _refine_frames(pyramid[-1:], frames, flows, rest, ignore_progress)
        cluster = pyramid[-1].warp_frames(frames[rest], pyramid[-1].expand_flow(flows[rest] - flows[rest].mean(0)))
    subset = keyframes[select_frames(len(keyframes), TEXTURE_COUNT)]
    estimator = FlowEstimator(pyramid[-1].average_texture(frames[subset], coefficients[subset]), mask, noise)
    _refine_frames([estimator], frames, coefficients, keyframes, ignore_progress)
    return estimator, coefficients


def _denoise_flows(coefficients: np.ndarray) -> np.ndarray:
    """Apply a Wiener filter in time to each principal component, which drops the flow that no texture supports."""
    flows = coefficients.reshape(len(coefficients), -1)
    components = np.linalg.eigh(flows.T @ flows).eigenvectors
    spectra = scipy.fft.dct(scores := flows @ components, axis=0)
    power = scipy.ndimage.uniform_filter1d(spectra**2, WIENER_BINS, 0)
    noise = NOISE_MARGIN * np.median(spectra[len(spectra) // 2 :] ** 2, 0)
    removed = scipy.fft.idct(spectra * np.minimum(1, noise / np.maximum(power, 1e-12)), axis=0)
    limit = MAX_JITTER * np.median(abs(np.diff(scores, axis=0)), 0)  # a sudden movement has a flat spectrum too
    return (flows - removed.clip(-limit, limit) @ components.T).reshape(coefficients.shape)


def _compute_rms(coefficients: np.ndarray) -> np.ndarray:
    """Return the RMS displacement of each flow, in pixels."""
    return np.sqrt((coefficients[..., 1:-1, 1:-1] ** 2).sum(-3).mean((-2, -1)))


def _find_tightest_cluster(samples: np.ndarray) -> np.ndarray:
    """Return the indices of the tightest cluster of `samples` by local contrast, which share one shape."""
    binned = bin_pixels(samples, max(2, min(samples.shape[1:]) // 48))
    brightness = abs(binned).mean((1, 2))
    contrasts = [
        np.diff(images) / (abs(images[..., 1:] + images[..., :-1]) + 0.2 * brightness.mean())
        for images in (binned, binned.mT)
    ]
    distances = scipy.spatial.distance.squareform(
        sum(scipy.spatial.distance.pdist(contrast.reshape(len(samples), -1), "cityblock") for contrast in contrasts)
    )
    cluster_size = max(2, min(REST_COUNT, len(samples) // 6))
    # Bright frames have less noise in their contrast, and would otherwise form the tightest cluster.
    radii = np.sort(distances)[:, : 2 * cluster_size].mean(1) * np.maximum(brightness, np.quantile(brightness, 0.1))
    return distances[radii.argmin()].argsort()[:cluster_size]


def _refine_frames(
    pyramid: "list[FlowEstimator]",
    frames: np.ndarray,
    coefficients: np.ndarray,
    indices: np.ndarray,
    progress: Reporter,
) -> None:
    """Improve the `coefficients` of the `frames` at `indices` in place, on each level of `pyramid`."""

    def refine_block(block_indices: np.ndarray) -> None:
        block, block_coefficients = frames[block_indices], coefficients[block_indices]
        for estimator in pyramid:
            estimator.refine_flow(block, block_coefficients)
        coefficients[block_indices] = block_coefficients

    _run_in_chunks(refine_block, indices, frames[0].size, progress)


def _track_frames(
    estimator: "FlowEstimator", frames: np.ndarray, coefficients: np.ndarray, known: np.ndarray, progress: Reporter
) -> None:
    """Fill in the `coefficients` between the `known` frames by bisection, refining where interpolation is inexact."""
    pass_count = int(np.diff(known).max() - 1).bit_length()
    errors = np.full(len(frames), np.inf)  # of the interpolation, on the frames of the previous pass
    for number in range(pass_count):
        has_gap = np.diff(known) > 1
        before, after = known[:-1][has_gap], known[1:][has_gap]
        indices = (before + after) // 2
        predicted = scipy.interpolate.make_interp_spline(known, coefficients[known])(indices)
        coefficients[indices] = predicted
        if len(uncertain := indices[np.maximum(errors[before], errors[after]) > MAX_INTERPOLATION_ERROR]):
            _refine_frames([estimator], frames, coefficients, uncertain, scale_progress(progress, number, pass_count))
        errors[:] = 0
        errors[indices] = _compute_rms(coefficients[indices] - predicted)
        known = np.union1d(known, indices)
