"""Tissue as a cloud of particles, coupled by smoothed-particle hydrodynamics."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.core.arrays import as_numbers
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.resources import require_memory
from cardioviz.geometry.nodes import NodeTissue
from cardioviz.geometry.tissue import Tissue

PointCount = Annotated[int, Parameter("Points", "Number of points in the cloud.", low=1, high=20_000_000, step=1000)]
SUPPORT = 2.0  # the kernel's radius across fibres, in particle distances
BYTES_PER_PAIR = 90
# Multiples of these numbers, modulo 1, are a low-discrepancy sequence in the unit cube.
R3_SEQUENCE_STEPS = 1.2207440846057595 ** -np.arange(1, 4)


@validate_arguments
def sample_points(tissue: Tissue, count: PointCount = 16_384) -> np.ndarray:
    """Return `count` points (x, y, z), uniformly distributed in a volume."""
    if tissue.mask.ndim != 3:
        raise InputError("tissue must be a volume (z, y, x) to sample points from.")
    nodes = np.argwhere(tissue.mask)
    low, high = nodes.min(0), nodes.max(0)
    side, candidate_count = (high - low).max() + 1, 0
    accepted: list[np.ndarray] = []
    while sum(map(len, accepted)) < count:
        candidates = np.arange(candidate_count, candidate_count := candidate_count + 2**18)[
            :, None
        ] * R3_SEQUENCE_STEPS % 1 * side + (low - 0.5)
        candidates = candidates[(candidates < high + 0.5).all(1)]
        accepted.append(candidates[tissue.mask[*(candidates + 0.5).astype(int).T]])
    return tissue.to_world(np.concatenate(accepted)[:count])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Particles(NodeTissue):
    """Evenly spread `points` (n, xyz) that `simulate` takes as a tissue. States, masks and stimuli are (n,).

    Build one with `from_tissue` or `from_points`.
    """

    @classmethod
    def from_points(
        cls, points: ArrayLike, fibres: ArrayLike | None = None, volume: float | None = None, **options: Any
    ) -> Self:
        """Return particles at `points`, in the model's length unit. `volume` is estimated if it is not given."""
        points = np.array(as_numbers(points, "points"), float)
        if points.ndim != 2 or points.shape[1] != 3 or len(points) < 64 or not np.isfinite(points).all():
            raise InputError(f"points must be 64 or more finite rows of (x, y, z), not of the shape {points.shape}.")
        if volume is None:
            cutoff = scipy.spatial.KDTree(points).query(points[:: 1 + len(points) // 4000], range(20, 41))[0]
            volume_per_point = (4 / 3 * np.pi * cutoff**3 / np.arange(19.5, 40)).mean(1)
            volume = len(points) * float(np.quantile(volume_per_point, 0.25))  # near a surface a ball is partly empty
        distance = (volume / len(points)) ** (1 / 3)
        fibres = None if fibres is None else np.asarray(fibres)
        return cls(np.ones(len(points), bool), distance, fibres, **options, points=points, distance=distance)

    @classmethod
    @validate_arguments
    def from_tissue(cls, tissue: Tissue, count: PointCount = 32_000) -> Self:
        """Return particles that fill a volume, with its fibres, diffusivities and coordinates."""
        points, voxels = sample_points(tissue, count), (np.count_nonzero(tissue.mask) / count) ** (1 / 3)
        fibres = None
        if tissue.fibres is not None:
            fibres = (
                tissue.fibres[*tissue.to_grid(points).round().astype(int).T][:, ::-1]
                @ tissue.effective_affine[:3, :3].T
            )
        inherited = {name: getattr(tissue, name) for name in ("d_along", "d_across", "mm_per_unit")}
        mask, spacing = np.ones(count, bool), voxels * tissue.spacing
        return cls(
            mask,
            spacing,
            fibres,
            **inherited,
            points=points,
            distance=voxels * tissue.voxel_size,
            axes=tissue.directions,
        )

    def assign_velocity(self, *_: Any, **__: Any) -> Self:
        raise InputError("A velocity is calibrated on a grid or a surface, not on particles. Use assign_diffusivity.")

    def compute_isotropic_links(self) -> tuple[np.ndarray, np.ndarray]:
        pairs, weights = replace(self, fibres=None, d_along=1, spacing=1).compute_links()
        return pairs, weights * (self.voxel_mm or 1)

    def __repr__(self) -> str:
        return f"Particles({self.mask.sum()} at spacing {self.spacing:.3g})"

    def compute_links(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the linked pairs of particles and their weights.

        This is Brookshaw's Laplacian with Wendland's C2 kernel, taken in coordinates that the diffusion tensor makes
        isotropic. The kernel is thus an ellipsoid along the fibre, and no weight is negative.
        """
        across = self.d_along if self.fibres is None else self.d_across
        min_diffusivity, max_diffusivity = sorted((across, self.d_along))
        radius = SUPPORT * self.spacing / min_diffusivity**0.5  # where the tensor is the identity
        points, cutoff = self.points * (self.spacing / self.distance), radius * max_diffusivity**0.5
        require_memory(
            BYTES_PER_PAIR * len(points) * 2.1 * (cutoff / self.spacing) ** 3,
            f"Linking {len(points):,} particles",
            lambda fraction: f"{int(fraction * len(points)):,} would fit.",
        )
        pairs = scipy.spatial.KDTree(points).query_pairs(cutoff, output_type="ndarray")
        displacement = np.diff(points.astype(np.float32)[pairs], axis=1)[:, 0]
        squared, weights = np.einsum("pi,pi->p", displacement, displacement) / across, np.zeros(len(pairs), np.float32)
        for end in pairs.T:
            along = 0 if self.fibres is None else np.einsum("pi,pi->p", displacement, self.fibres[end])
            relative_distance = np.sqrt(np.maximum(squared + along**2 * (1 / self.d_along - 1 / across), 0)) / radius
            weights += np.maximum(1 - relative_distance, 0) ** 3  # -W'(r) / r, up to the factor below
        weights *= 210 / (np.pi * radius**5) * self.spacing**3 / (across * self.d_along**0.5)
        linked = (weights > 0) & self.mask[pairs].all(1)
        return pairs[linked], weights[linked]
