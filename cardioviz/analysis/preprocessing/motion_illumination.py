"""Separation of the illumination, which is fixed to the camera, from the brightness that moves with the tissue."""

import numpy as np

from cardioviz.analysis.preprocessing.frames import bin_pixels
from cardioviz.analysis.preprocessing.motion_flow import FlowEstimator
from cardioviz.analysis.threads import run_in_blocks

CELLS_PER_AXIS, MIN_CELLS, SAMPLE_COUNT = 10, 12, 96
STRIDE_FRACTION = 0.5  # of the flow's standard deviation, by which it changes between sampled frames
MIN_BRIGHTNESS = 0.3  # of the mean; darker cells are background
PRIOR_FRACTION, MAX_FRACTION = 0.7, 1.3  # of the resting image's trend that is illumination
PRIOR_VARIANCE = 0.3  # of each coefficient, relative to the trend's mean square
INDEPENDENT_SAMPLES = 500  # the residuals are correlated across cells and frames
CAUCHY_SCALE = 0.7  # of the median squared residual, past which a residual's weight falls
MIN_EFFECT = 0.3  # of the smaller of the trend's effect and the wave's variation; a smaller fit is not significant
ITERATION_COUNT = 10


def estimate_illumination(
    estimator: FlowEstimator, frames: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the relative illumination (y, x), and the traces' total variation after correction relative to before.

    Tissue that moves up a gradient of illumination brightens, even after exact registration. The illumination is
    the exponential of the quadratic that leaves the least variation, since a wave changes little between its edges.
    """
    mask = estimator.mask
    factor = max(2, min(mask.shape) // CELLS_PER_AXIS)

    def compute_monomials(positions: np.ndarray) -> np.ndarray:
        y, x = positions / max(mask.shape) * 2 - 1
        return np.stack([y, x, y * y, y * x, x * x], -1)

    rest = bin_pixels(estimator.reference * mask, factor) / estimator.scale
    coverage = bin_pixels(mask, factor)
    if (cells := (rest > MIN_BRIGHTNESS * rest.mean()) & (coverage > 0.5)).sum() < MIN_CELLS:
        return np.ones(mask.shape, np.float32), 0.0
    pixels = np.indices(mask.shape, np.float32)
    centres = bin_pixels(pixels, factor)[:, cells]
    monomials = compute_monomials(centres)
    trend = np.linalg.lstsq(monomials - monomials.mean(0), np.log(rest[cells] / coverage[cells]))[0]
    indices = _select_sequence(coefficients)
    brightness = np.empty((2, len(indices), len(monomials)), np.float32)
    design = np.empty((len(indices), *monomials.shape), np.float32)

    def sample_block(block: slice) -> None:
        raw, flow = frames[indices[block]], estimator.expand_flow(coefficients[indices[block]])
        for target, images in zip(brightness, (raw, estimator.warp_frames(raw, flow)), strict=True):
            target[block] = bin_pixels(np.where(mask, images, 0), factor)[:, cells]
        design[block] = compute_monomials((centres + bin_pixels(flow, factor)[..., cells]).swapaxes(0, 1))

    run_in_blocks(sample_block, len(indices), mask.size)
    before, after = np.diff(np.log(np.maximum(brightness / rest[cells], 0.1)), axis=1).reshape(2, -1)
    changes = np.diff(design, axis=0).reshape(-1, len(trend))
    fit = _fit_gradient(after, changes, trend)
    illumination = np.exp((compute_monomials(pixels) @ fit - (monomials @ fit).mean()).clip(-3, 3))
    return illumination.astype(np.float32), float(abs(after - changes @ fit).mean() / (abs(before).mean() + 1e-12))


def _select_sequence(coefficients: np.ndarray) -> np.ndarray:
    """Return frame indices around the largest flow, at a stride that is short against the contraction."""
    ratio = coefficients.var(0).sum() / ((np.diff(coefficients, axis=0) ** 2).mean(0).sum() + 1e-12)
    stride = int(np.clip(np.rint(STRIDE_FRACTION * ratio**0.5), 1, len(coefficients) // 2))
    indices = np.arange(0, len(coefficients), stride)
    return np.sort(indices[abs(indices - (coefficients**2).sum((1, 2, 3)).argmax()).argsort()[:SAMPLE_COUNT]])


def _fit_gradient(observed: np.ndarray, design: np.ndarray, trend: np.ndarray) -> np.ndarray:
    """Regress `observed` on `design` with a Cauchy loss, which ignores upstrokes, and a prior about part of `trend`."""
    covariance = np.outer(trend, trend) / 4 + (PRIOR_VARIANCE * (trend**2).mean() + 1e-6) * np.eye(len(trend))
    precision = len(observed) / INDEPENDENT_SAMPLES * np.linalg.inv(covariance)
    fit = prior = PRIOR_FRACTION * trend
    slope = 0.0  # the wave's most common change, which for a calcium transient is its decay
    for _ in range(ITERATION_COUNT):
        residuals = observed - design @ fit - slope
        weights = 1 / (residuals**2 + CAUCHY_SCALE * np.median(residuals**2) + 1e-12)
        weighted = design.T * weights
        fit = fit + np.linalg.solve(weighted @ design + precision, weighted @ residuals + precision @ (prior - fit))
        slope += np.average(residuals, weights=weights)
    effect, trend_effect, wave = np.linalg.norm([design @ fit, design @ trend, residuals], axis=1)
    if effect < MIN_EFFECT * min(trend_effect, wave):
        return np.zeros_like(fit)
    # A motion that is proportional to the wave would otherwise explain the wave by an illumination that is not there.
    return fit * min(1, MAX_FRACTION * np.linalg.norm(trend) / (np.linalg.norm(fit) + 1e-12))
