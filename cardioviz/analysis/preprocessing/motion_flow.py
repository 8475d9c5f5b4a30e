"""Optical flow of a frame against a reference: a cubic B-spline, fitted by robust Gauss-Newton steps.

A flow is stored as its spline coefficients, (2, rows, columns) in pixels along y and x. Importing this imports numba.
"""

from functools import cache

import numpy as np
import scipy

from cardioviz.analysis.preprocessing import motion_kernels as kernels
from cardioviz.analysis.preprocessing.frames import bin_pixels

BORDER = 2  # pixels that are not tracked: a sensor's edge has dark lines, and features there leave the frame
MAX_SPANS = 12  # of the spline along the longer axis
MAX_CELLS, MIN_CELL_PIXELS = 32, 3  # a cell is a square of pixels that share a weight
PRIOR_DEVIATIONS = (10.0, 3.0, 0.8, 0.3)  # pixels: of the coefficients and their first to third differences
MAX_STEPS, SOLVER_ITERATIONS = 12, 7
SOLVER_TOLERANCE = 0.01  # of the initial squared residual
COARSE_SIGMA = 0.8  # binned pixels; suppresses the aliasing of fine textures
INTERPOLATION_ERROR = 0.08  # pixels: interpolation leaves a residual as a shift of this size does
TOLERANCE = 0.5  # pixels: the largest step of a coefficient, below which the next step is negligible
MIN_BRIGHTNESS = 0.02  # of the mean; keeps ratios finite on a dark background


def _build_basis(positions: np.ndarray, length: int, span: float) -> np.ndarray:
    """Return the cubic B-splines, about `span` pixels apart on an axis of `length`, at `positions`."""
    span_count = max(1, round(length / span))
    knots = np.arange(-3, span_count + 4) * length / span_count
    return scipy.interpolate.BSpline.design_matrix(positions.clip(0, length), knots, 3).toarray().astype(np.float32)


@cache
def _build_prior(row_count: int, column_count: int) -> np.ndarray:
    """Return the precision matrix of one component's coefficients."""
    precision = np.zeros((row_count * column_count,) * 2)
    for order, deviation in enumerate(PRIOR_DEVIATIONS):
        deviation *= (MAX_SPANS / (max(row_count, column_count) - 3)) ** (order - 1)  # the same energy on any grid
        for row_order in range(order + 1):
            rows, columns = np.diff(np.eye(row_count), row_order), np.diff(np.eye(column_count), order - row_order)
            precision += (
                scipy.special.comb(order, row_order) / deviation**2 * np.kron(rows @ rows.T, columns @ columns.T)
            )
    return precision.astype(np.float32)


class FlowEstimator:
    """One level of the image pyramid: registers frames to `reference`, both binned by `bin_factor`."""

    def __init__(self, reference: np.ndarray, mask: np.ndarray, noise: float, bin_factor: int = 1) -> None:
        span = max(mask.shape) / min(max(mask.shape) ** 0.5, MAX_SPANS)
        self.bin_factor, self.scale = bin_factor, np.float32(1 / (abs(reference[mask]).mean() + 1e-30))
        self.full_mask, self.full_nearest = mask, self._find_nearest(mask)
        self.fill_indices = np.ravel_multi_index(tuple(self.full_nearest), mask.shape)
        self.is_masked = not mask.all()
        interior = np.pad(mask[BORDER:-BORDER, BORDER:-BORDER], BORDER)
        self.mask = bin_pixels(interior.astype(np.float32), bin_factor) > min(0.5, interior.mean())
        self.nearest = self._find_nearest(self.mask)
        self.reference = np.maximum(self._prepare_frames(reference[None])[0], np.float32(MIN_BRIGHTNESS))
        self.cell_side = max(MIN_CELL_PIXELS, -(-max(self.mask.shape) // MAX_CELLS))
        self.pixel_bases, self.cell_bases, self.cell_sums = [], [], []
        for length, binned_length in zip(mask.shape, self.mask.shape, strict=True):
            cells = np.arange(binned_length) // self.cell_side
            membership = (cells == np.arange(cells[-1] + 1)[:, None]).astype(np.float32)
            basis = _build_basis((np.arange(binned_length) + 0.5) * bin_factor, length, span)
            self.pixel_bases.append(basis)
            self.cell_bases.append(membership @ basis / membership.sum(1, keepdims=True))
            self.cell_sums.append(membership)
        self.shape = (2, *(basis.shape[1] for basis in self.pixel_bases))
        self.prior = _build_prior(*self.shape[1:])
        self.terms = self._compute_terms()
        derivatives = self.terms[2:]
        self.tensor = self.cell_sums[0] @ (derivatives[:, None] * derivatives) @ self.cell_sums[1].T
        self.pixel_counts = np.maximum(self.cell_sums[0] @ self.mask @ self.cell_sums[1].T, 1)
        self.min_variance = (noise * self.scale / bin_factor) ** 2 + 1e-8
        self.min_variance += (INTERPOLATION_ERROR * bin_factor) ** 2 * np.trace(self.tensor) / self.pixel_counts
        self.preconditioner = self._build_preconditioner()

    @staticmethod
    def _find_nearest(mask: np.ndarray) -> np.ndarray:
        return scipy.ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)

    def _prepare_frames(self, frames: np.ndarray) -> np.ndarray:
        if self.is_masked:
            frames = frames.reshape(len(frames), -1).take(self.fill_indices, 1)
        frames = bin_pixels(frames, self.bin_factor) * self.scale
        if self.bin_factor == 1:
            return frames
        return scipy.ndimage.gaussian_filter(frames, COARSE_SIGMA, radius=2, axes=(1, 2))

    def _pad_frames(self, frames: np.ndarray) -> np.ndarray:
        return np.pad(self._prepare_frames(frames), [(0, 0), *[(kernels.PADDING,) * 2] * 2], "symmetric")

    def _compute_terms(self) -> np.ndarray:
        """Return the `terms` of `kernels.sum_residuals`. The derivatives lack the part that the local gain absorbs."""

        def filter_image(image: np.ndarray) -> np.ndarray:
            filtered = np.empty_like(image)
            kernels.convolve(np.pad(image, kernels.RADIUS), kernels.GAIN_TAPS, filtered)
            return filtered

        masked = self.reference * self.mask
        reciprocal = 1 / (filter_image(masked**2) + np.float32(1e-12))
        terms = [masked, reciprocal]
        for axis in range(2):
            taps = np.array([1, -8, 0, 8, -1]) / (12 * self.bin_factor)
            derivative = scipy.ndimage.correlate1d(self.reference, taps, axis, mode="nearest")
            terms.append(derivative * self.mask - masked * filter_image(masked * derivative) * reciprocal)
        return np.array(terms)

    def _build_preconditioner(self) -> np.ndarray:
        """Return the inverse of the normal matrix of a frame whose residual is small."""
        rows, columns = (basis[:, :, None] * basis[:, None] for basis in self.cell_bases)
        data = np.einsum("abyx,yik,xjl->aijbkl", self.tensor / (2 * self.min_variance), rows, columns, optimize=True)
        matrix = data.reshape(2 * len(self.prior), -1) + np.kron(np.eye(2), self.prior)
        return np.linalg.inv(matrix).astype(np.float32)

    def expand_flow(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the displacement of each pixel, (t, 2, y, x), in binned pixels."""
        return self.pixel_bases[0] @ (coefficients / self.bin_factor @ self.pixel_bases[1].T)

    def _warp_padded(
        self, padded: np.ndarray, flow: np.ndarray, mask: np.ndarray, nearest: np.ndarray, reference: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        warped, valid = (np.empty((len(padded), *self.mask.shape), dtype) for dtype in (np.float32, bool))
        kernels.warp(padded, flow, mask, nearest, reference, warped, valid)
        return warped, valid

    def warp_frames(self, frames: np.ndarray, flow: np.ndarray, illumination: np.ndarray | float = 1.0) -> np.ndarray:
        """Return `frames` sampled at each pixel plus its `flow`, under an `illumination` that does not move."""
        padded = self._pad_frames(frames / illumination)
        warped = self._warp_padded(padded, flow, self.full_mask, self.full_nearest, self.reference / illumination)[0]
        warped *= illumination / self.scale
        return warped

    def _compute_residuals(self, padded: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals, valid = self._warp_padded(
            padded, self.expand_flow(coefficients), self.mask, self.nearest, self.reference
        )
        sums = np.zeros((len(padded), 3, len(self.cell_sums[0]), self.mask.shape[1]), np.float32)
        kernels.sum_residuals(residuals, valid, self.reference, self.terms, self.cell_side, sums)
        return residuals, sums @ self.cell_sums[1].T

    def average_texture(self, frames: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the reference with less noise: the median of the registered `frames` without their local gain."""
        residuals = self._compute_residuals(self._pad_frames(frames), coefficients)[0]
        return (self.reference + np.median(residuals, 0)) / self.scale

    def refine_flow(self, frames: np.ndarray, coefficients: np.ndarray) -> None:
        """Improve the `coefficients` of each of `frames` in place, until they converge or for `MAX_STEPS`."""
        padded, active = self._pad_frames(frames), np.arange(len(frames))
        for _ in range(MAX_STEPS):
            sums = self._compute_residuals(padded, coefficients[active])[1]
            step = self._solve_step(sums, coefficients[active])
            coefficients[active] += step
            step_size = abs(step[..., 1:-1, 1:-1]).max((1, 2, 3))
            if not (is_active := step_size > TOLERANCE).any():
                break
            padded, active = padded[is_active], active[is_active]

    def _solve_step(self, sums: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Solve the normal equations by preconditioned conjugate gradients.

        A cell's weight is the reciprocal of its residual variance, which discounts the cells on a wavefront.
        """
        rows, columns = self.cell_bases
        variance = sums[:, 2] / self.pixel_counts
        variance = (variance + scipy.ndimage.uniform_filter(variance, 3, axes=(1, 2))) / 2
        weights = (1 / (variance + self.min_variance))[:, None]

        def project(cells: np.ndarray, flow: np.ndarray) -> np.ndarray:
            penalty = flow.reshape(-1, len(self.prior)) @ self.prior
            return (rows.T @ (weights * cells) @ columns).reshape(len(flow), -1) + penalty.reshape(len(flow), -1)

        residual = -project(sums[:, :2], coefficients)
        step, direction, previous_norm = np.zeros_like(residual), np.zeros_like(residual), np.float32(1)
        for iteration in range(SOLVER_ITERATIONS):
            preconditioned = residual @ self.preconditioner
            norm = np.vecdot(residual, preconditioned)[:, None] + np.float32(1e-20)
            if iteration == 0:
                target_norm = SOLVER_TOLERANCE * norm
            elif (norm < target_norm).all():
                break
            direction, previous_norm = preconditioned + norm / previous_norm * direction, norm
            cells = rows @ direction.reshape(coefficients.shape) @ columns.T
            product = project(self.tensor[0] * cells[:, :1] + self.tensor[1] * cells[:, 1:], direction)
            length = norm / (np.vecdot(direction, product)[:, None] + np.float32(1e-12))
            step += length * direction
            residual -= length * product
        return step.reshape(coefficients.shape)
