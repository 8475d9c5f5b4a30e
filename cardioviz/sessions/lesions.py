"""Ablation lesions in mesh coordinates, so that they apply to a heart's grid and to its particles alike."""

from dataclasses import dataclass

import numpy as np
import scipy

from cardioviz.geometry.tissue import Tissue

HALF_DIAGONAL = 3**0.5 / 2  # of a voxel: a sphere of this radius covers it, and reaches no other node


@dataclass(frozen=True, eq=False)
class Lesion:
    """The tissue within `radius` of any of the `centres` (n, xyz), both in the mesh's unit."""

    centres: np.ndarray
    radius: float


class LesionHistory:
    """One heart's current `lesions`, with undo and redo."""

    def __init__(self, lesions: tuple[Lesion, ...] = ()) -> None:
        self._states = [lesions[:count] for count in range(len(lesions) + 1)]
        self._index = len(lesions)

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        return self._states[self._index]

    def set_lesions(self, lesions: tuple[Lesion, ...]) -> None:
        """Replace the lesions, as one step of undo."""
        if lesions != self.lesions:
            self._index += 1
            self._states[self._index :] = [lesions]

    def undo(self) -> None:
        self._index = max(self._index - 1, 0)

    def redo(self) -> None:
        self._index = min(self._index + 1, len(self._states) - 1)


def apply_lesions(tissue: Tissue, lesions: tuple[Lesion, ...]) -> Tissue:
    """Return `tissue` without the nodes in any of the `lesions`."""
    if not lesions:
        return tissue
    points, scar = tissue.get_node_points(), np.zeros(tissue.shape, bool)
    for lesion in lesions:
        distances = scipy.spatial.KDTree(lesion.centres).query(points, distance_upper_bound=lesion.radius)[0]
        scar[tissue.mask] |= np.isfinite(distances)
    return tissue.with_scar(scar)


def infer_lesions(intact: Tissue, ablated: Tissue) -> tuple[Lesion, ...]:
    """Return the nodes that `ablated` lacks as one lesion, or no lesion if it lacks none."""
    centres = intact.get_node_points()[~ablated.mask[intact.mask]]
    return (Lesion(centres, HALF_DIAGONAL * intact.voxel_size),) if len(centres) else ()
