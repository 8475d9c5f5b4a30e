"""A volume on voxels of any size, with a smooth outline."""

from dataclasses import replace

import numpy as np
import scipy

from cardioviz.geometry.fibres import fit_helix, with_helix
from cardioviz.geometry.tissue import Anatomy, Region, Tissue, require_grid, resample_tissue

MIN_OCCUPANCY = 0.45  # below a half, so that a wall of one voxel stays closed


@resample_tissue.register
def resample_volume(tissue: Tissue, voxel_mm: float) -> Tissue:
    """Return `tissue` on voxels of `voxel_mm`, in the same coordinates, with its scars, fibres and anatomy."""
    step = voxel_mm / (tissue.voxel_mm or 1)
    (box,) = scipy.ndimage.find_objects((intact := tissue.intact_mask).view(np.uint8))
    first = np.array([side.start - 0.5 - step / 2 for side in box])
    shape = tuple(int(np.ceil((side.stop - side.start) / step)) + 2 for side in box)
    require_grid(shape)
    occupancy = scipy.ndimage.affine_transform(
        intact.astype(np.float32), [step] * 3, first, shape, order=1, mode="grid-constant"
    )
    wall = occupancy > MIN_OCCUPANCY
    axes = zip(first, shape, tissue.shape, strict=True)
    nearest = np.ix_(
        *((low + step * np.arange(count)).round().astype(int).clip(0, size - 1) for low, count, size in axes)
    )

    def extend(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        return values[*scipy.ndimage.distance_transform_edt(~is_known, return_distances=False, return_indices=True)]

    mask, fibres, anatomy = wall & extend(tissue.mask, intact)[nearest], None, tissue.anatomy
    helix = fit_helix(tissue)  # a thin wall on coarse voxels has too few layers to interpolate its helix from
    if tissue.fibres is not None and not helix:
        fibres = np.zeros((*shape, 3), np.float32)
        fibres[mask] = _interpolate_fibres(
            extend(tissue.fibres, tissue.mask), first[:, None] + step * np.array(mask.nonzero())
        )
    if anatomy:
        regions = extend(anatomy.regions, ~intact)[nearest]
        anatomy = Anatomy(np.where(wall, np.uint8(Region.WALL), regions), anatomy.long_axis)
    factors = None if tissue.diffusivity_map is None else extend(tissue.diffusivity_map, tissue.mask)[nearest]
    scaling = np.diag([step] * 3 + [1])
    scaling[:3, 3] = first[::-1]
    placement = {"spacing": tissue.spacing * step, "affine": tissue.effective_affine @ scaling}
    resampled = replace(tissue, mask=mask, fibres=fibres, anatomy=anatomy, diffusivity_map=factors, **placement)
    return with_helix(resampled, *helix) if helix else resampled


def _interpolate_fibres(fibres: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """A fibre has no sign, so its outer product is interpolated, and the nearest fibre turned towards the main axis."""
    result = fibres[*indices.round().astype(int).clip(0, np.array(fibres.shape[:3])[:, None] - 1)]
    tensors = np.empty((len(result), 3, 3), np.float32)
    for i, j in zip(*np.triu_indices(3), strict=True):
        product = fibres[..., i] * fibres[..., j]
        tensors[:, i, j] = tensors[:, j, i] = scipy.ndimage.map_coordinates(product, indices, order=1, mode="nearest")
    for _ in range(3):
        result = np.einsum("nij,nj->ni", tensors, result)
    return result
