"""Checks of generated waves against the solver."""

from dataclasses import dataclass

import numpy as np
import scipy

CHECK_DURATION = 15.0  # time units: long enough for a wrong wave to show, too short for chaos to matter
ERROR_LIMIT = 0.05
PATCH_SIZE, PATCH_LIMIT = 16, 0.5  # a large sheet would hide one false wave in its mean
DIVERGENCE_ERROR = 0.1  # the error at which two runs stop showing the same waves
EXCITATION_THRESHOLD = 0.5
MIN_EXCITED_FRACTION = 0.05


def compute_rmse(voltage: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the root mean square error over `mask`, for each frame."""
    return np.sqrt(np.square((voltage - reference) * mask).sum((-2, -1)) / np.count_nonzero(mask))


@dataclass(frozen=True)
class Residual:
    """The RMSE of the voltage against the solver's: in the worst frame, and in the worst patch, at `index`."""

    error: float = 0.0
    patch_error: float = 0.0
    index: tuple[int, ...] = (0, 0)

    @classmethod
    def from_frames(cls, voltage: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> Residual:
        patches = scipy.ndimage.uniform_filter(np.square(voltage - reference).max(0), PATCH_SIZE)
        index = np.unravel_index(patches.argmax(), patches.shape)
        return cls(
            float(compute_rmse(voltage, reference, mask).max()), float(patches[index]) ** 0.5, tuple(map(int, index))
        )

    @property
    def severity(self) -> float:
        """The larger ratio of an error to its limit."""
        return max(self.error / ERROR_LIMIT, self.patch_error / PATCH_LIMIT)

    @property
    def passed(self) -> bool:
        return self.severity <= 1

    def __str__(self) -> str:
        if self.passed:
            return f"error {self.error:.3f}, limit {ERROR_LIMIT}"
        location = f"near row {self.index[0]}, column {self.index[1]}"
        if self.error > ERROR_LIMIT:
            return f"error {self.error:.3f}, limit {ERROR_LIMIT}, worst {location}"
        return f"a wave is false or missing {location}"


def compute_excited_fraction(voltage: np.ndarray, mask: np.ndarray) -> float:
    return float((voltage[..., mask] > EXCITATION_THRESHOLD).mean())


def has_propagating_waves(voltage: np.ndarray, mask: np.ndarray) -> bool:
    """Return whether fronts still advance in the last frame. Tissue at rest trivially agrees with the solver."""
    advancing = ((voltage[-1] > EXCITATION_THRESHOLD) & (voltage[-2] <= EXCITATION_THRESHOLD)).any()
    return bool(advancing) and compute_excited_fraction(voltage[-1], mask) >= MIN_EXCITED_FRACTION
