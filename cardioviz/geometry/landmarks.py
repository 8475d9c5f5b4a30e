"""Where each node of the ventricles lies: in the wall, between apex and base, and in the torso."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from cardioviz.core.cache import cache_by_identity
from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Anatomy, Region, Tissue

# An adult heart's directions in the torso, whose axes point to the left, the back and the head.
BASE_IN_TORSO, RIGHT_IN_TORSO = (-0.62, 0.5, 0.6), (-0.62, -0.78, 0.0)
ADULT_SIZE_MM = 105.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Arrays have a value for each node, in the order of `array[tissue.mask]`. Lengths are in mm."""

    anatomy: Anatomy
    mask: np.ndarray
    voxel_mm: float
    points: np.ndarray
    axes: np.ndarray  # as columns: towards the base, the right ventricle and the anterior wall
    left_centre: np.ndarray  # of the left cavity

    @cached_property
    def height(self) -> np.ndarray:
        """0 at the apex and 1 at the base."""
        along = self.points @ self.axes[:, 0]
        return (along - along.min()) / np.ptp(along)

    @cached_property
    def distances(self) -> dict[Region, np.ndarray]:
        """From the centre of the nearest voxel of each cavity and of the outside."""
        regions = (Region.LEFT, Region.RIGHT, Region.OUTSIDE)
        return {
            region: scipy.ndimage.distance_transform_edt(~own)[self.mask] * self.voxel_mm
            if (own := self.anatomy.regions == region).any()
            else np.full(len(self.points), np.inf)
            for region in regions
        }

    @cached_property
    def depth(self) -> np.ndarray:
        """0 on the endocardium and 1 on the epicardium. The septum has no epicardium, and stays near 0."""
        left, right, outside = (own - 0.99 * self.voxel_mm for own in self.distances.values())
        return np.minimum(left, right) / (np.minimum(left, right) + outside)


@cache_by_identity
def get_landmarks(tissue: Tissue) -> Landmarks:
    if not (tissue.anatomy and tissue.voxel_mm):
        raise InputError("This needs ventricles in mm, from Tissue.from_mesh or cv.ventricles. Otherwise, pace a site.")
    regions, points = tissue.anatomy.regions, tissue.locate_nodes(np.flatnonzero(tissue.mask))
    base = tissue.directions @ tissue.anatomy.long_axis[::-1]
    left, right = (np.flatnonzero(regions == region) for region in (Region.LEFT, Region.RIGHT))
    left_centre = tissue.locate_nodes(left).mean(0)
    towards_right = tissue.locate_nodes(right).mean(0) - left_centre if len(right) else tissue.directions[:, 0]
    return Landmarks(
        tissue.anatomy, tissue.mask, tissue.voxel_mm, points, _make_frame(base, towards_right), left_centre
    )


def locate_torso(tissue: Tissue) -> tuple[np.ndarray, np.ndarray]:
    """Return the tissue's centre in mm, and the torso's axes as columns, scaled for a heart of another species.

    Without ventricles, the mesh's own axes are taken to point to the left, the back and the head, as in DICOM.
    """
    points = tissue.locate_nodes(np.flatnonzero(tissue.intact_mask))
    if not tissue.anatomy:
        return points.mean(0), np.eye(3)
    axes = get_landmarks(tissue).axes
    rotation = axes @ _make_frame(np.array(BASE_IN_TORSO), np.array(RIGHT_IN_TORSO)).T
    scale = np.ptp(points @ axes, axis=0).max() / ADULT_SIZE_MM
    return points.mean(0), rotation * (scale if scale < 0.7 else max(1, scale / 1.15))


def _make_frame(base: np.ndarray, right: np.ndarray) -> np.ndarray:
    anterior = np.cross(base, right)
    frame = np.stack([base, np.cross(anterior, base), anterior], 1)
    return frame / np.linalg.norm(frame, axis=0)
