"""A thin wall as a triangle mesh, coupled by linear finite elements with lumped mass."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.geometry.nodes import NodeTissue

UNSCALED_SHARE = 0.97
WALL_MM = 2.0  # the thickness that an atrial wall's extracellular potential assumes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Surface(NodeTissue):
    """An atrium or a mapping system's shell, from `Tissue.from_mesh`. States, masks and stimuli are (n,).

    `triangles` (m, 3) index `points` (n, xyz), and their edges are about `distance` long. `fibres` is (n, xyz).
    """

    triangles: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        corners = self.triangles
        if corners.shape[1:] != (3,) or not corners.size or not 0 <= corners.min() <= corners.max() < len(self.points):
            raise InputError(f"triangles must be rows of three indices below {len(self.points)}.")

    def __repr__(self) -> str:
        size = f"{self.voxel_mm:.3g} mm" if self.voxel_mm else f"spacing {self.spacing:.3g}"
        kind = "isotropic" if self.fibres is None else "with fibres"
        kind += ", {:g} and {:g} cm/s".format(*self.velocity) if self.velocity else ""
        return f"Surface({self.mask.sum()} nodes, edges of {size}, {kind})"

    @property
    def is_thin(self) -> bool:
        return True

    def _convert_to_mm(self, is_anisotropic: bool, **changes: Any) -> Self:
        if is_anisotropic and self.fibres is None:  # around the longest axis, as in a bundle that encircles a chamber
            normals, axis = self.compute_normals(), np.linalg.eigh(np.cov(self.points.T))[1][:, -1]
            changes["fibres"] = np.cross(normals, axis) + 1e-6 * np.cross(normals, (1, 2, 3)) + 1e-12
        return super()._convert_to_mm(False, **changes)

    def compute_normals(self) -> np.ndarray:
        """Return a unit normal at each node. Its sign is arbitrary, so the triangles need no common orientation."""
        normals, tensors = self._compute_edges()[1], np.zeros((len(self.points), 3, 3))
        np.add.at(tensors, self.triangles, (normals[:, :, None] * normals[:, None])[:, None])
        return np.linalg.eigh(tensors)[1][..., -1]

    def compute_capacities(self) -> np.ndarray:
        areas = np.linalg.norm(self._compute_edges()[1], axis=1) / 2
        capacities = np.bincount(self.triangles.ravel(), areas.repeat(3) / 3, len(self.points)).clip(1e-3)
        pairs, weights = self.compute_links()
        sums = np.bincount(pairs.ravel(), weights.clip(0).repeat(2), len(self.points))
        # Mass scaling: the few nodes of small triangles would otherwise set the time step of all.
        return np.maximum(capacities, sums / max(np.quantile(sums / capacities, UNSCALED_SHARE), 1e-30))

    def compute_links(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each triangle's edges and their weights. A weight may be negative where the fibres are oblique."""
        edges, normals = self._compute_edges()
        double_areas = np.linalg.norm(normals, axis=1).clip(1e-3)
        # A hat function's gradient is the opposite edge turned by 90°, so the two diffusivities change roles.
        products = np.einsum("tci,tci->tc", np.roll(edges, -1, 1), np.roll(edges, -2, 1))
        weights = self.d_along * products
        if self.fibres is not None:
            projections = np.einsum("tci,ti->tc", edges, self._average_fibres(normals / double_areas[:, None]))
            weights += (self.d_across - self.d_along) * np.roll(projections, -1, 1) * np.roll(projections, -2, 1)
        weights /= -2 * double_areas[:, None] * self.spacing**2
        if self.diffusivity_map is not None:
            weights *= 3 / (1 / self.diffusivity_map[self.triangles].clip(1e-30)).sum(1, keepdims=True)
        # A triangle at a scar keeps its one edge within the tissue, which alone must not be negative.
        weights = np.where(self.mask[self.triangles].all(1, keepdims=True), weights, weights.clip(0))
        pairs = np.stack([np.roll(self.triangles, -1, 1), np.roll(self.triangles, -2, 1)], -1)
        is_linked = self.mask[pairs].all(-1)
        return pairs[is_linked], weights[is_linked]

    def compute_isotropic_links(self) -> tuple[np.ndarray, np.ndarray]:
        pairs, weights = replace(self, fibres=None, d_along=1, spacing=1, diffusivity_map=None).compute_links()
        return pairs, WALL_MM * weights

    def _compute_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the edge opposite each corner, and normals as long as twice the area, in units of `distance`."""
        corners = self.points[self.triangles] / self.distance
        edges = np.roll(corners, -2, 1) - np.roll(corners, -1, 1)
        return edges, np.cross(edges[:, 0], edges[:, 1])

    def _average_fibres(self, normals: np.ndarray) -> np.ndarray:
        """Return a unit fibre in the plane of each triangle. A fibre and its opposite are the same."""
        assert self.fibres is not None
        fibres = self.fibres[self.triangles].astype(float)
        reference = np.take_along_axis(fibres, self.mask[self.triangles].argmax(1)[:, None, None], 1)
        mean = (fibres * np.where((fibres * reference).sum(-1, keepdims=True) < 0, -1, 1)).sum(1)
        mean -= normals * (mean * normals).sum(1, keepdims=True)
        return mean / np.linalg.norm(mean, axis=1, keepdims=True).clip(1e-9)
