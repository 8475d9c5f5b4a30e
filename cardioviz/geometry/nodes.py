"""Tissue whose nodes are a list of points."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.geometry.tissue import Tissue


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NodeTissue(Tissue):
    """`points` (n, xyz), with states, masks and stimuli of the shape (n,), and `fibres` of (n, xyz).

    Neighbours lie `distance` apart in the points' coordinates, which is `spacing` in the tissue's length unit.
    """

    points: np.ndarray
    distance: Annotated[float, Parameter("Distance", "Between neighbours, in the points' unit.", positive=True)]
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))  # as columns: a camera's right, back and up
    is_grid: ClassVar[bool] = False

    def _require_valid_shape(self, shape: tuple[int, ...]) -> None:
        if (*shape, 3) != self.points.shape:
            raise InputError(f"The mask has the shape {shape}, but there are {len(self.points)} points.")

    @property
    def dimensions(self) -> int:
        return 3

    @property
    def voxel_size(self) -> float:
        return self.distance

    @property
    def directions(self) -> np.ndarray:
        return self.axes

    def get_node_points(self) -> np.ndarray:
        return self.points[self.mask]

    def get_world_fibres(self, nodes: Any) -> np.ndarray:
        assert self.fibres is not None
        return self.fibres[nodes]

    def locate_nodes(self, nodes: Any) -> np.ndarray:
        return self.points[nodes] * (self.mm_per_unit or 1)

    @property
    def intact_mask(self) -> np.ndarray:
        return np.ones(self.shape, bool)

    def compute_links(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the linked pairs of nodes and their weights, which `compute_capacities` divides at each end."""
        raise NotImplementedError

    def compute_capacities(self) -> np.ndarray:
        """Return each node's share of membrane, where 1 is that of `spacing` in each dimension."""
        return np.ones(len(self.points))
