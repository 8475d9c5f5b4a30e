"""A partly observed movie, and the windows of frames that the sheet network reads."""

from typing import Any, Self

import numpy as np
import scipy

from cardioviz.analysis.preprocessing.spatial import fill_nearest
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.constraints import solve_frames
from cardioviz.movies.movie import Movie
from cardioviz.networks.catalogue import FRAMES


class MaskedMovie(Movie[AlievPanfilov | None]):
    """A `Movie` whose voltage is valid where `observed`: on the tissue, and never NaN or `marked` as hidden.

    `interval` and `model` are None if they are unknown.
    """

    interval: Any = None

    def __init__(
        self,
        voltage: np.ndarray,
        observed: np.ndarray,
        tissue: Tissue,
        interval: float | None,
        model: AlievPanfilov | None = None,
        marked: np.ndarray | bool = False,
    ) -> None:
        super().__init__(np.arange(len(voltage)) * float(interval or 1), {"u": voltage}, tissue, model)
        self.observed, self.interval, self.marked = observed, interval, marked

    def get_measured_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mask (t, y, x) of values to keep, and the values. Hidden background copies the nearest pixel."""
        background = ~self.tissue.mask
        visible = background & np.logical_not(np.broadcast_to(self.marked, self.voltage.shape).any(0))
        nearest = fill_nearest(self.voltage, visible) if visible.any() else 0
        values = np.where(background & self.marked, nearest, self.voltage)
        return background | (np.isfinite(self.voltage) & np.logical_not(self.marked)), values

    @property
    def hidden(self) -> np.ndarray:
        return self.tissue.mask & ~self.observed

    @property
    def window_size(self) -> int:
        """The number of frames in a window. The network was trained on one and on five, and fails on other counts."""
        return FRAMES if len(self) >= FRAMES else 1

    @property
    def window_ends(self) -> list[int]:
        """The last frame of each window. Windows of five overlap by a frame or more."""
        return [*range(self.window_size - 1, len(self) - 1, max(1, self.window_size - 1)), len(self) - 1]

    @property
    def first_window(self) -> Self:
        return self.get_window(self.window_size - 1)

    def get_window(self, end: int) -> Self:
        """Return the window whose last frame is `end`."""
        return self[end + 1 - self.window_size : end + 1]

    def compute_misfit(self, u: np.ndarray, smoothing: float = 0) -> float:
        """Return the RMSE of `u` on the observed pixels. `smoothing` is a Gaussian sigma that suppresses noise."""
        parts = (np.where(self.observed, part, 0.0) for part in (u[-len(self) :] - self.voltage, 1.0))
        errors, weights = (scipy.ndimage.gaussian_filter(part, smoothing, axes=(-2, -1)) for part in parts)
        return float(np.sqrt(np.square(errors[:, self.observed] / weights[self.observed]).mean()))

    @property
    def tolerance(self) -> float:
        """The factor on the misfit limit: 1 where `observed` is dense, and up to 4 for isolated pixels."""
        return float(4 - 3 * scipy.ndimage.uniform_filter(self.observed.astype(np.float32), 5)[self.observed].mean())

    def solve(self, model: AlievPanfilov, frame: np.ndarray, count: int) -> np.ndarray:
        """Return `frame` and the solver's next `count` frames, as (t, 2, y, x)."""
        return solve_frames(self.tissue, model, frame, count, self.interval)

    def compute_calibration_features(self) -> list[np.ndarray]:
        """Return error predictors: distance, density and sparsity of observed pixels; frame count; and interval."""
        distance = scipy.ndimage.distance_transform_edt(~self.observed).clip(max=48)
        density = scipy.ndimage.gaussian_filter(self.observed.astype(np.float32), 6)
        frame_count = np.arange(1, len(self) + 1).clip(FRAMES, 3 * FRAMES) if self.window_size > 1 else np.ones(1)
        scalars = np.array([self.tolerance / 2 - 1, self.interval - 2])
        return [np.log1p(distance), np.log(density + 0.003) / 2 + 1, np.log(frame_count)[:, None, None], *scalars]
