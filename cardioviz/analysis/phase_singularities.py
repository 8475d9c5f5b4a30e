"""Phase singularities in the squares of a grid with a mask."""

import functools
from typing import NamedTuple

import numpy as np
import scipy

from cardioviz.analysis.phases import PhasePlane
from cardioviz.movies.checks import EXCITATION_THRESHOLD

MAX_HOLE_VOXELS = 64  # voxels; a larger hole in a volume may be a cavity


class PhaseSingularities(NamedTuple):
    """Singularities in squares of four pixels: the flat index of the first `corner`, and the subpixel `position`."""

    frame: np.ndarray
    corner: np.ndarray
    position: np.ndarray
    sense: np.ndarray

    def select(self, rows: np.ndarray) -> PhaseSingularities:
        return PhaseSingularities(*(column[rows] for column in self))


class Holes:
    """The holes of a mask. They are interpolated, so that a rotor with a masked or scarred core is still detected."""

    def __init__(self, mask: np.ndarray) -> None:
        if mask.ndim == 2:
            labels = scipy.ndimage.label(np.pad(~mask, 1, constant_values=True), np.ones((3, 3)))[0][1:-1, 1:-1]
            self.labels = np.where(labels > 1, labels, 0)  # label 1 is the exterior
        else:
            labels = scipy.ndimage.label(~mask)[0]
            self.labels = np.where(np.bincount(labels.ravel())[labels] <= MAX_HOLE_VOXELS, labels, 0)
        self.support, self.pixels = mask | (self.labels > 0), np.flatnonzero(self.labels)
        self.donors = np.zeros((0, 0), int)
        if len(self.pixels):
            nearest = scipy.ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
            nearest = np.ravel_multi_index(tuple(nearest), mask.shape).ravel()
            positions, steps = np.argwhere(self.labels), np.eye(mask.ndim, dtype=int)
            shifted = (positions + step for step in (*steps, *-steps))
            neighbours = np.array([np.ravel_multi_index(indices.T, mask.shape, "clip") for indices in shifted])
            self.donors = np.where(mask.ravel()[neighbours], neighbours, nearest[self.pixels])

    @staticmethod
    def from_mask(mask: np.ndarray) -> Holes:
        """Return a cached instance, since a live run passes the same mask on every frame."""
        return _find_holes_cached(mask.tobytes(), mask.shape)

    def interpolate(self, fields: PhasePlane) -> PhasePlane:
        """Return `fields` as (t, pixels), with each hole pixel set to the mean of the adjacent tissue."""
        flat = [field.reshape(len(field), -1) for field in fields]
        if not len(self.pixels):
            return PhasePlane(*flat)
        flat = [field.copy() for field in flat]
        for field in flat:
            for frame in field:
                frame[self.pixels] = frame.take(self.donors).mean(0)
        return PhasePlane(*flat)

    def find_singularities(self, fields: PhasePlane, first_axis: int, second_axis: int) -> PhaseSingularities:
        """Search the squares that span two axes. The sense is +1 for rotation from `first_axis` to `second_axis`."""
        from cardioviz.analysis.winding import find_phase_singularities

        valid = self.support.copy()
        for axis in (first_axis, second_axis):
            view = valid.swapaxes(0, axis)
            view[:-1] &= view[1:]
            view[-1] = False
        strides = [int(np.prod(valid.shape[axis + 1 :])) for axis in (first_axis, second_axis)]
        rows = np.zeros((0, 5))
        if valid.any():
            rows = find_phase_singularities(*fields, EXCITATION_THRESHOLD, valid.ravel(), *strides)
        frame, corner, winding = rows[:, [0, 1, 4]].astype(int).T
        position = np.column_stack(np.unravel_index(corner, valid.shape)).astype(float)
        position[:, [first_axis, second_axis]] += rows[:, 2:4]
        return PhaseSingularities(frame, corner, position, -winding)  # phase decreases in the direction of propagation

    def label_squares(self, corners: np.ndarray) -> np.ndarray:
        """Return the hole that each of a sheet's squares touches, or 0."""
        width = self.labels.shape[1]
        return self.labels.ravel()[corners[:, None] + [0, 1, width, width + 1]].max(1)


def merge_within_holes(points: PhaseSingularities, hole: np.ndarray) -> PhaseSingularities:
    """Reduce the singularities within one hole to their net charge. `hole` labels each, with 0 for none."""
    inside = np.flatnonzero(hole)
    group = np.unique(points.frame[inside] * (hole.max(initial=0) + 1) + hole[inside], return_inverse=True)[1]
    net_charge = np.bincount(group, points.sense[inside])[group]
    matches_net = net_charge * points.sense[inside] > 0
    keep_mask = hole == 0
    keep_mask[inside[matches_net]] = rank_within_groups(group[matches_net]) < abs(net_charge[matches_net])
    return points.select(keep_mask)


def rank_within_groups(groups: np.ndarray) -> np.ndarray:
    """Return for each entry of `groups` the number of equal entries before it."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


@functools.lru_cache(maxsize=2)
def _find_holes_cached(mask: bytes, shape: tuple[int, ...]) -> Holes:
    return Holes(np.frombuffer(mask, bool).reshape(shape))
