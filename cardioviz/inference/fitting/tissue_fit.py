"""The fit of a diffusivity map and of electrodes to a recording's activation."""

from dataclasses import dataclass

import numpy as np
import scipy

from cardioviz.analysis.preprocessing.spatial import fill_nearest
from cardioviz.cells.ionic import IonicModel
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.inpainting.recordings.interpolation import smooth_frames
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.ionic.conduction import measure_cable_velocity

SMOOTHING = 3.0  # pixels
MAX_VELOCITY_RATIO = 2.5  # to the median, in either direction
MAX_SPACING, MAX_SIDE_NODES = 0.8, 512  # the first is in widths of the slowest wavefront
MAX_ELECTRODE_COUNT, SOURCE_SHARE = 12, 0.015


def smooth_map(values: np.ndarray) -> np.ndarray:
    """Return `values` smoothed, with NaN filled in."""
    is_known = np.isfinite(values)
    return smooth_frames(fill_nearest(values, is_known).astype(np.float32), is_known, SMOOTHING)


def smooth_velocity(velocity: np.ndarray) -> np.ndarray:
    """Average the slowness, as travel times add, and limit what a source or a collision makes of it."""
    median = np.nanmedian(velocity)
    return 1 / smooth_map(1 / velocity.clip(median / MAX_VELOCITY_RATIO, median * MAX_VELOCITY_RATIO))


@dataclass(frozen=True, eq=False)
class SolverGrid:
    """The camera's pixels of `mask`, each divided into `refinement` nodes a side."""

    mask: np.ndarray
    pixel_mm: float
    refinement: int
    unit_velocity: float  # in cm/s, at a diffusivity of 1 mm²/ms

    @classmethod
    def from_velocity(cls, mask: np.ndarray, pixel_mm: float, velocity: np.ndarray, cell: IonicModel) -> SolverGrid:
        width = cell.profile.upstroke_ms**0.5
        unit_velocity = measure_cable_velocity(cell, 0.2 * width, 1.0)
        width *= measure_cable_velocity(cell.original, 0.2 * width, 1.0) / (unit_velocity or np.inf)
        front_mm = np.quantile(velocity[mask], 0.02) / (unit_velocity or np.inf) * width
        limit = np.clip(MAX_SIDE_NODES // max(mask.shape), 1, 8)
        refinement = np.clip(np.ceil(pixel_mm / (MAX_SPACING * front_mm + 1e-9)), 1, limit)
        return cls(mask, pixel_mm, int(refinement), unit_velocity)

    def to_nodes(self, values: np.ndarray) -> np.ndarray:
        return values.repeat(self.refinement, -2).repeat(self.refinement, -1)

    def to_pixels(self, frames: np.ndarray) -> np.ndarray:
        centre = self.refinement // 2
        return frames[..., centre :: self.refinement, centre :: self.refinement]

    def build_tissue(self, velocity: np.ndarray) -> Tissue:
        """Return the isotropic tissue on which the first wave from rest has `velocity`."""
        tissue = Tissue(self.to_nodes(self.mask), self.pixel_mm / self.refinement, mm_per_unit=1.0)
        return tissue.assign_diffusivity(self.to_nodes(np.square(velocity / self.unit_velocity)))

    def find_electrodes(self, activation: np.ndarray) -> list[Stimulus]:
        """Return one beat's stimuli, from time 0: at the earliest pixels, and wherever the wave enters the view."""
        times = np.where(
            self.mask, smooth_frames(fill_nearest(activation, known := np.isfinite(activation)), known, 1), np.nan
        )
        depth = scipy.ndimage.distance_transform_edt(np.pad(scipy.ndimage.binary_fill_holes(self.mask), 1))[1:-1, 1:-1]
        inward, slope = np.array(np.gradient(smooth_map(depth))), np.array(np.gradient(smooth_map(activation)))
        is_entering = (inward * slope).sum(0) > 0.35 * np.hypot(*inward) * np.hypot(*slope)
        is_source = scipy.ndimage.binary_dilation(times <= np.nanquantile(times, SOURCE_SHARE))
        is_paced = self.mask & (is_source | (is_entering & (depth <= 2)))
        delays = times - np.nanmin(times)
        step = max(delays[is_paced].max() / MAX_ELECTRODE_COUNT, 0.5)
        groups = np.where(is_paced, np.nan_to_num(delays / step).round(), -1)
        return [Stimulus(self.to_nodes(groups == own), float(own * step)) for own in np.unique(groups[is_paced])]
