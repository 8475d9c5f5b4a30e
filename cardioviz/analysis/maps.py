"""Per-pixel results, their grid, and the propagation of a verdict to them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.errors import InputError
from cardioviz.core.resources import require_memory
from cardioviz.core.trust import Trust, attach_trust, get_trust
from cardioviz.geometry.nodes import NodeTissue
from cardioviz.geometry.sampling import Sampler
from cardioviz.geometry.tissue import Tissue

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """The `mask` of measured pixels, with the pixel size and the tissue if they are known."""

    mask: np.ndarray
    pixel_mm: float | None = None
    tissue: Tissue | None = None

    @property
    def medium(self) -> Tissue:
        """`tissue`, or for a recording an isotropic tissue with a spacing of one pixel."""
        return self.tissue or Tissue(np.atleast_2d(self.mask), spacing=1)

    @property
    def full(self) -> Grid:
        """The grid of results."""
        return self

    def expand(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """Return `values` (..., pixels) in the shape of `full`, with `fill` at the pixels that are not stored."""
        return values.reshape(*values.shape[:-1], *self.mask.shape)

    def require_pixels(self, operation: str) -> None:
        if self.full.mask.ndim == 1:
            kind = "a surface" if self.tissue and self.tissue.is_thin else "particles"
            raise InputError(f"{operation} needs a grid, not {kind}. Put each state on one with `cardioviz.transfer`.")

    def get_point_columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return table columns for `points` (x, y, z) in the mesh's coordinates: in mm if the scale is known."""
        factor, suffix = (self.pixel_mm / self.medium.voxel_size, "_mm") if self.pixel_mm else (1, "")
        return {f"{axis}{suffix}": factor * values for axis, values in zip("zyx", points.T[::-1], strict=True)}

    def get_position_columns(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        """Return table columns for the points at `indices`: in pixels, and in mm if the scale is known."""
        tissue, size, axes = self.tissue, self.pixel_mm or 0, "zyx"[-indices.shape[1] :]
        columns = {f"{axis}_px": values for axis, values in zip(axes, indices.T, strict=True)}
        in_mm = indices * size
        if isinstance(tissue, NodeTissue):
            columns, axes = {"node" if tissue.is_thin else "particle": indices[:, 0]}, "zyx"
            in_mm = tissue.points[indices[:, 0], ::-1] * size / tissue.voxel_size
        elif tissue and len(axes) == 3:
            in_mm = tissue.to_world(indices)[:, ::-1] * size / tissue.voxel_size
        return columns | {f"{axis}_mm": values for axis, values in zip(axes, in_mm.T, strict=True) if size}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PackedGrid(Grid):
    """The measured voxels of `box` as a list, because a heart fills a seventh of its bounding box."""

    box: Grid
    nodes: np.ndarray  # flat indices in `box`

    @classmethod
    def from_box(cls, box: Grid) -> PackedGrid:
        nodes = np.flatnonzero(box.mask)
        return cls(np.ones(len(nodes), bool), box.pixel_mm, box.tissue, box=box, nodes=nodes)

    @property
    def full(self) -> Grid:
        return self.box

    def pack(self, frames: Any) -> np.ndarray:
        """Return `frames` as (t, nodes). They are read one at a time, since they may be on disk."""
        require_memory(4 * len(frames) * len(self.nodes), "The tissue's frames", lambda _: "Measure a slice.")
        packed = np.empty((len(frames), len(self.nodes)), np.float32)
        for index, row in enumerate(packed):
            np.asarray(frames[index], np.float32).take(self.nodes, out=row, mode="clip")
        return packed

    def expand(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        expanded = np.full((*values.shape[:-1], self.box.mask.size), fill, values.dtype)
        for row in np.ndindex(values.shape[:-1]):
            expanded[row][self.nodes] = values[row]
        return self.box.expand(expanded)


@dataclass(frozen=True, eq=False, repr=False)
class Map(NotebookDisplayMixin):
    """`values` in `unit`, in the shape of one frame and NaN where undefined. It converts to a numpy array."""

    name: str
    values: np.ndarray
    unit: str
    grid: Grid
    trust: Trust | None = field(default=None, kw_only=True)  # of the generated movie that was measured

    @classmethod
    def from_flat(cls, name: str, flat: np.ndarray, unit: str, grid: Grid) -> Map:
        values = np.where(grid.mask.ravel(), flat.ravel(), np.nan).astype(np.float32)
        return cls(name, grid.expand(values), unit, grid.full)

    @property
    def tissue(self) -> Tissue:
        """The tissue that was measured. That of a recording has its pixel size."""
        scale = {"spacing": self.grid.pixel_mm, "mm_per_unit": 1.0} if self.grid.pixel_mm else {}
        return self.grid.tissue or replace(self.grid.medium, **scale)  # type: ignore[arg-type]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})"

    def sample_arrays(self, sampler: Sampler) -> dict[str, np.ndarray]:
        """Return the point arrays of a mesh, at the points of `sampler`."""
        return {self.column: sampler.interpolate_finite(self.values)}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        return self.values[key]

    def __repr__(self) -> str:
        return self.summary + (f"\nIts movie: {self.trust}" if self.trust else "")

    @property
    def summary(self) -> str:
        finite = self.values[np.isfinite(self.values)]
        if not finite.size:
            return f"{self.name}: found at no pixel"
        low, median, high = np.quantile(finite, [0.05, 0.5, 0.95])
        extent = f"90% of {finite.size:,} pixels from {low:.4g} to {high:.4g}"
        return f"{self.name}: median {median:.4g} {self.unit}; {extent}"

    @property
    def column(self) -> str:
        return format_column_name(self.name, self.unit)

    def table(self) -> "pd.DataFrame":
        """Return a table with a row for each pixel that has a value."""
        import pandas as pd

        finite = np.isfinite(self.values)
        columns = self.grid.get_position_columns(np.argwhere(finite)) | self._get_value_columns(finite)
        return attach_trust(pd.DataFrame(columns), self.trust)

    def _get_value_columns(self, finite: np.ndarray) -> dict[str, np.ndarray]:
        return {self.column: self.values[finite]}


def trace_contours(values: Map, levels: np.ndarray) -> "pd.DataFrame":
    """Return a row for each point of each contour `line` of a sheet's map."""
    import contourpy
    import pandas as pd

    contours = contourpy.contour_generator(z=np.ma.masked_invalid(values.values), line_type="Separate")
    lines = [(level, np.asarray(line)) for level in levels for line in contours.lines(level)]
    lengths = [len(line) for _, line in lines]
    points = np.concatenate([np.zeros((0, 2)), *(line[:, ::-1] for _, line in lines)])
    columns = {"line": np.arange(len(lines)), values.column: np.array([level for level, _ in lines])}
    columns = {name: column.repeat(lengths) for name, column in columns.items()}
    return pd.DataFrame(columns | values.grid.get_position_columns(points))


def format_column_name(name: str, unit: str) -> str:
    return f"{name} {unit}".lower().replace("/", " per ").replace(" ", "_").replace(".", "").replace("²", "2")


def propagate_trust[**Arguments, Result](measure: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Attach the verdict of the first argument of `measure` to the map or table that it returns."""
    signature = inspect.signature(measure)
    source_name = next(iter(signature.parameters))

    @functools.wraps(measure)
    def measure_with_trust(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        source = call.arguments[source_name]
        if hasattr(source, "as_movie"):  # here and not in `read`, so that a live run's history is stacked once
            source = call.arguments[source_name] = source.as_movie()
        result: Any = measure(*call.args, **call.kwargs)
        trust = get_trust(source)
        return replace(result, trust=trust) if isinstance(result, Map) else attach_trust(result, trust)

    return measure_with_trust
