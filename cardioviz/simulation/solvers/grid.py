"""The mapping of a grid to a flat padded array."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from cardioviz.simulation.solvers.lanes import CACHE_LINE

if TYPE_CHECKING:
    from torch import Tensor

Values = TypeVar("Values", np.ndarray, "Tensor")


@dataclass(frozen=True)
class Grid:
    """The positions of a grid's nodes in a flat array. Rows are padded, so that no block overlaps the next row."""

    shape: tuple[int, ...]
    width: int  # of a block
    margin_planes: int  # zeros before and after, so that any link of any block stays within the array

    @cached_property
    def shape_3d(self) -> tuple[int, int, int]:
        """The shape as (planes, rows, columns): a sheet is a stack of planes of one row."""
        return self.shape[0], self.shape[1] if len(self.shape) == 3 else 1, self.shape[-1]

    @property
    def pitch(self) -> int:
        return -(-(self.shape[-1] + self.width) // CACHE_LINE) * CACHE_LINE

    @property
    def origin(self) -> int:
        return self.margin_planes * self.shape_3d[1] * self.pitch

    @property
    def size(self) -> int:
        return 2 * self.origin + self.shape_3d[0] * self.shape_3d[1] * self.pitch

    def view_nodes(self, flat: Values) -> Values:
        """Return a view of the nodes along the last axis of `flat`, in the grid's shape."""
        rows = flat[..., self.origin : self.size - self.origin].reshape(*flat.shape[:-1], *self.shape[:-1], self.pitch)
        return rows[..., : self.shape[-1]]

    def flatten(self, values: np.ndarray | float, dtype: type = np.float32, padding: float = 0) -> np.ndarray:
        flat: np.ndarray = np.full(self.size, padding, dtype)
        self.view_nodes(flat)[:] = values
        return flat
