"""Placement of a generated sheet on a tissue of any size, wavelength and fibre direction."""

from dataclasses import dataclass

import numpy as np
import scipy

from cardioviz.analysis.rotors import locate_singularities
from cardioviz.analysis.waves import read
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.networks.limits import SIDE_MULTIPLE

MIN_SIDE = 64  # pixels; on a smaller sheet the network draws no rotors


@dataclass(frozen=True, eq=False)
class SheetPlacement:
    """The `positions` (2, y, x) of a tissue's nodes in the network's pixels, from 0, and the nodes' `mask`."""

    positions: np.ndarray
    mask: np.ndarray

    @classmethod
    def from_tissue(cls, tissue: Tissue, pixel_size: tuple[float, float]) -> SheetPlacement:
        """`pixel_size` is in the tissue's length unit, along and across the fibres, whose mean direction counts."""
        alignment = np.eye(2) / 2
        if tissue.fibres is not None:
            alignment = tissue.fibres[tissue.mask].T @ tissue.fibres[tissue.mask] / np.count_nonzero(tissue.mask)
        shares, axes = np.linalg.eigh(alignment)
        sizes = pixel_size[0] ** shares * pixel_size[1] ** (1 - shares)
        positions = np.tensordot(axes * (tissue.spacing / sizes) @ axes.T, np.indices(tissue.shape), 1)
        return cls(positions - positions[:, tissue.mask].min(1)[:, None, None], tissue.mask)

    @property
    def extent(self) -> np.ndarray:
        return self.positions[:, self.mask].max(1) + 1

    @property
    def sheet(self) -> Tissue:
        """The open sheet for the network to draw on."""
        sides = np.maximum(MIN_SIDE, SIDE_MULTIPLE * np.ceil(np.floor(self.extent) / SIDE_MULTIPLE)).astype(int)
        return Tissue.sheet(*sides.tolist())

    def select_offset(self, clip: Movie) -> np.ndarray | None:
        """Return the offset on `clip` that keeps a rotor furthest from borders and other rotors, or None."""
        rotors = locate_singularities(read(clip[-1])).position
        covered = np.zeros(clip.tissue.shape, bool)
        covered[*self.positions[:, self.mask].astype(int)] = True
        filled = scipy.ndimage.binary_fill_holes(covered)  # a rotor in a scar becomes re-entry around it
        depth = scipy.ndimage.distance_transform_edt(np.pad(filled, 1))[1:-1, 1:-1]
        centre = np.argwhere(depth == depth.max()).mean(0)
        offsets = (rotors - centre).clip(0, np.maximum(covered.shape - self.extent, 0))
        isolation = scipy.spatial.KDTree(rotors).query(rotors, [2])[0][:, 0] / 2
        clearances = np.minimum(scipy.ndimage.map_coordinates(depth, (rotors - offsets).T, order=1), isolation)
        return offsets[clearances.argmax()] if clearances.any() else None

    def resample(self, frame: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return the fields (field, y, x) of a `frame` of the network's sheet at the tissue's nodes."""
        positions = self.positions + offset[:, None, None]
        return np.stack([scipy.ndimage.map_coordinates(values, positions, order=1, mode="nearest") for values in frame])
