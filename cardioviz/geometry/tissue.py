"""The tissue: its nodes, their coordinates and their diffusivity."""

from dataclasses import KW_ONLY, dataclass, replace
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.core.arrays import as_mask, as_numbers
from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.errors import InputError
from cardioviz.core.hooks import Hook
from cardioviz.core.parameters import Parameter, Seed, get_parameters, validate_arguments, validate_values
from cardioviz.core.resources import require_memory
from cardioviz.core.units import SPACING
from cardioviz.geometry.lesions import find_line_nodes

MAX_ANISOTROPY = 100  # the ratio of the diffusivities; heart muscle has 4 to 16
BYTES_PER_NODE = 64  # the mask, the solver's buffers and two frames

import_tissue = Hook[Any]()  # implemented by `importing`, which depends on this module
resample_tissue = Hook[Any]()  # and by `resampling`

Twist = Annotated[
    float, Parameter("Twist", "Degrees by which the fibres turn from top to bottom.", low=-360, high=360, step=10)
]
Fibrosis = Annotated[float, Parameter("Fibrosis", "Fraction of nodes that are scar.", low=0, high=0.9, step=0.05)]
SpacingMm = Annotated[float | None, Parameter("Spacing", "Distance between nodes, in mm.", low=0.001, step=0.05)]
Velocity = Annotated[float, Parameter("Velocity", "Conduction velocity along fibres, in cm/s.", 1, 500, step=5)]
OptionalVelocity = Annotated[float | None, Parameter("Across", "Velocity across fibres, in cm/s.", 1, 500, step=5)]
LineWidth = Annotated[float, Parameter("Width", "Of a line of ablation, in mm.", positive=True, high=100, step=1)]
MAX_POINT_COUNT, MAX_POINT_OFFSET = 100_000, 0.15  # the offset is a share of the tissue's size
SPACINGS_MM = (0.25, 0.2, 0.125, 0.1, 0.05, 0.025)  # defaults; the grid then slows a wave by under 10%
LayerFactor = Annotated[float, Parameter("Endocardium", "How many times as fast it conducts.", 1, 4, step=0.1)]
LAYER_SHARE = 0.009  # of the heart's size: 1 mm in an adult
MAX_VELOCITY_RATIO = 8
SPACING_PER_VELOCITY, MIN_HEART_SPACING_MM = 0.04, 0.5  # mm for each cm/s: 1 mm at 25


def _get_typical_value(values: ArrayLike, name: str) -> float:
    """Return a diffusivity, or the median of a map's values above 0."""
    array = as_numbers(values, name).astype(float)
    if (array < 0).any() or not (usable := np.isfinite(array) & (array > 0)).any():
        raise InputError(f"{name} must be a diffusivity above 0, in mm²/ms.")
    return float(np.median(array[usable]))


def require_grid(shape: tuple[int, ...]) -> None:
    """Validate a grid's `shape` and memory use, before any array of that size is allocated."""
    if len(shape) not in (2, 3) or min(shape) < 1:
        raise InputError(f"A tissue has the axes (y, x) or (z, y, x), none of them empty, not the shape {shape}.")
    if not all(isinstance(side, int | np.integer) for side in shape):
        raise InputError(f"The sides of a grid must be integers, not {shape}.")
    require_memory(
        BYTES_PER_NODE * np.prod(shape, dtype=float),
        f"A grid of {' × '.join(map(str, shape))}",
        lambda fraction: (
            f"{' × '.join(str(int(0.95 * side * fraction ** (1 / len(shape)))) for side in shape)} would fit."
        ),
    )


class Region(IntEnum):
    OUTSIDE, WALL, LEFT, RIGHT, ABOVE_BASE = range(5)


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Each voxel's `Region`, and the unit vector from apex to base in (z, y, x)."""

    regions: np.ndarray
    long_axis: np.ndarray

    @property
    def cavity_count(self) -> int:
        return 1 + bool((self.regions == Region.RIGHT).any())


@dataclass(frozen=True, eq=False, repr=False)
class Tissue(NotebookDisplayMixin):
    """A sheet (y, x) or a volume (z, y, x). `mask` is true on muscle; no current crosses to anything else.

    `fibres` is ``(*grid, ndim)``, with components in axis order. Without it the tissue is isotropic at `d_along`.
    `affine` takes a voxel's (x, y, z) index to the coordinates of its mesh, whose unit is `mm_per_unit` long.
    A tissue keeps copies of its arrays and never changes.
    """

    mask: np.ndarray
    spacing: Annotated[
        float, Parameter("Spacing", "Distance between nodes, in the model's length unit.", low=1e-4, step=0.05)
    ] = 1.25
    fibres: np.ndarray | None = None
    d_along: Annotated[
        float, Parameter("D along", "Diffusivity along fibres, or everywhere without them.", positive=True, step=0.05)
    ] = 1.0
    d_across: Annotated[float, Parameter("D across", "Diffusivity across fibres.", positive=True, step=0.05)] = 0.25
    affine: np.ndarray | None = None
    mm_per_unit: float | None = None
    anatomy: Anatomy | None = None
    _: KW_ONLY
    length_unit: Literal["model", "mm"] = "model"  # with "mm", diffusivities are in mm²/ms
    has_diffusivity: bool = True
    velocity: tuple[float, float] | None = None  # in cm/s along and across fibres, until it is calibrated for a cell
    diffusivity_map: np.ndarray | None = None  # a factor at each node
    is_grid: ClassVar[bool] = True  # else the nodes are a list, and `compute_links` gives their coupling

    def __post_init__(self) -> None:
        validate_values(type(self), vars(self))
        cls: Any = type(self)
        for name in get_parameters(cls):
            object.__setattr__(self, name, float(getattr(self, name)))  # numpy's own floats would widen float32
        mask = as_numbers(self.mask, "mask")
        self._require_valid_shape(mask.shape)
        object.__setattr__(self, "mask", as_mask(mask, "mask"))
        if not self.mask.any():
            raise InputError("The tissue is empty. Its mask must be true where there is muscle, and false on scar.")
        if self.anatomy:
            self.require_shape(self.anatomy.regions, "The anatomy")
        if self.diffusivity_map is not None:
            factors = np.array(as_numbers(self.diffusivity_map, "The diffusivity"), np.float32, order="C")
            self.require_shape(factors, "The diffusivity")
            factors[~self.mask] = 0
            if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.max() > 0):
                raise InputError("A map of diffusivity needs finite values of at least 0, some above it.")
            factors.flags.writeable = False
            object.__setattr__(self, "diffusivity_map", factors)
        if self.affine is not None:
            object.__setattr__(self, "affine", np.array(as_numbers(self.affine, "affine"), float))
            if self.affine.shape != (4, 4) or not abs(np.linalg.det(self.affine)) > 0:
                raise InputError("affine must be a 4 × 4 matrix that can be inverted.")
        if self.fibres is not None:
            object.__setattr__(self, "fibres", self._normalize_fibres(as_numbers(self.fibres, "fibres")))

    def _require_valid_shape(self, shape: tuple[int, ...]) -> None:
        require_grid(shape)

    @property
    def dimensions(self) -> int:
        return self.mask.ndim

    @property
    def is_thin(self) -> bool:
        """Whether the tissue has no depth, as a sheet or a surface."""
        return self.dimensions < 3

    def get_node_points(self) -> np.ndarray:
        """Return the (x, y, z) of each tissue node, in the order of `array[mask]`."""
        return self.to_world(np.argwhere(self.mask))

    def get_world_fibres(self, nodes: Any) -> np.ndarray:
        """Return the fibres at the flat indices `nodes` of a 3D tissue, as (x, y, z) in the mesh's coordinates."""
        assert self.fibres is not None
        return self.fibres.reshape(-1, 3)[nodes][:, ::-1] @ self.directions.T

    def _normalize_fibres(self, fibres: np.ndarray) -> np.ndarray:
        expected_shape = (*self.shape, self.dimensions)
        if fibres.shape != expected_shape:
            raise InputError(f"fibres has the shape {fibres.shape}, but this mask needs {expected_shape}.")
        if not 1 / MAX_ANISOTROPY <= self.d_along / self.d_across <= MAX_ANISOTROPY:
            raise InputError(
                f"d_along and d_across may differ by a factor of {MAX_ANISOTROPY} at most, as with "
                f"d_across={self.d_along / MAX_ANISOTROPY:g}."
            )
        length = np.sqrt(np.einsum("...i,...i", fibres, fibres, dtype=float))
        invalid = self.mask & ~(np.isfinite(length) & (length > 0))
        if invalid.any():
            raise InputError(
                f"fibres is zero or NaN at {invalid.sum()} nodes of tissue, first at "
                f"{tuple(np.argwhere(invalid)[0].tolist())}. Give each a direction, or take it out of the mask."
            )
        length[abs(length - 1) < 1e-6] = 1  # so that a copy of a tissue has the very same fibres
        unit = np.divide(
            fibres, length[..., None], out=np.zeros(expected_shape, np.float32), where=self.mask[..., None]
        )
        unit.flags.writeable = False
        return unit

    def __repr__(self) -> str:
        kind = "isotropic" if self.fibres is None else "with fibres"
        kind += f", voxels of {self.voxel_mm:.3g} mm" if self.voxel_mm else ""
        if self.velocity:
            kind += ", {:g} and {:g} cm/s".format(*self.velocity)
        return f"Tissue({' × '.join(map(str, self.shape))}, {self.mask.sum()} nodes, spacing {self.spacing:g}, {kind})"

    @classmethod
    @validate_arguments
    def from_size(
        cls, size: ArrayLike, spacing: SpacingMm = None, diffusivity: Any = None, fibres: ArrayLike | None = None
    ) -> Self:
        """Return a cable (x,), a sheet (y, x) or a slab (z, y, x) of `size` mm, with nodes on both faces.

        `diffusivity` is in mm²/ms: a number, a map, or a pair along and across the fibres. `fibres` is one direction
        or one for each node, in axis order, and by default x. The default `spacing` resolves a wavefront.
        """
        lengths = np.atleast_1d(as_numbers(size, "size")).astype(float)
        if lengths.ndim != 1 or len(lengths) > 3 or not (np.isfinite(lengths) & (lengths >= 0)).all():
            raise InputError(f"size must be (x,), (y, x) or (z, y, x) in mm, none below 0, not {size!r}.")
        values = () if diffusivity is None else tuple(diffusivity) if np.shape(diffusivity) == (2,) else (diffusivity,)
        typical = min((_get_typical_value(own, "diffusivity") for own in values), default=np.inf)
        spacing = spacing or next((own for own in SPACINGS_MM if own <= 0.65 * typical**0.5), SPACINGS_MM[-1])
        shape = (1,) * (len(lengths) == 1) + tuple(round(length / spacing) + 1 for length in lengths)
        require_grid(shape)
        directions = None if fibres is None else as_numbers(fibres, "fibres")
        if directions is not None and directions.shape == (len(shape),):
            directions = np.broadcast_to(directions, (*shape, len(shape)))
        tissue = cls(
            np.ones(shape, bool), spacing, directions, mm_per_unit=1.0, length_unit="mm", has_diffusivity=False
        )
        return tissue.assign_diffusivity(*values) if values else tissue

    def assign_diffusivity(self, along: ArrayLike, across: ArrayLike | None = None) -> Self:
        """Return this tissue in mm, with diffusivities in mm²/ms. Maps must have the same ratio at every node."""
        across = along if across is None else across
        d_along, d_across = _get_typical_value(along, "along"), _get_typical_value(across, "across")
        factors = np.divide(along, d_along) if np.ndim(along) or np.ndim(across) else None
        if factors is not None and (
            np.shape(along) != np.shape(across) or not np.allclose(factors * d_across, across, equal_nan=True)
        ):
            raise InputError("The maps along and across must have one shape, and the same ratio at every node.")
        changes = {"d_along": d_along, "d_across": d_across, "diffusivity_map": factors}
        return self._convert_to_mm(d_along != d_across, has_diffusivity=True, velocity=None, **changes)

    @validate_arguments
    def assign_velocity(
        self,
        along: Velocity,
        across: OptionalVelocity = None,
        spacing: SpacingMm = None,
        endocardium: LayerFactor = 1.5,
    ) -> Self:
        """Return this tissue in mm, with conduction velocities in cm/s that are met for the cell that runs on it.

        A heart on the network's coarse grid moves to one that resolves its waves, and any volume to a given `spacing`.
        With two velocities, the innermost layer of ventricles conducts `endocardium` times as fast.
        """
        velocity = float(along), float(across or along)
        if not 1 / MAX_VELOCITY_RATIO <= velocity[0] / velocity[1] <= MAX_VELOCITY_RATIO:
            raise InputError(
                f"along={along:g} and across={across:g} may differ by a factor of {MAX_VELOCITY_RATIO} at most."
            )
        tissue = self._convert_to_mm(velocity[0] != velocity[1], has_diffusivity=False, velocity=velocity)
        if spacing and self.mask.ndim != 3:
            raise InputError("spacing resamples a volume. Give it to Tissue.from_size, or as from_mesh's resolution.")
        if self.affine is not None and self.mask.ndim == 3 and (self.length_unit, self.spacing) == ("model", SPACING):
            spacing = spacing or min(tissue.spacing, max(MIN_HEART_SPACING_MM, SPACING_PER_VELOCITY * min(velocity)))
        tissue = resample_tissue(tissue, spacing) if spacing and not np.isclose(spacing, tissue.spacing) else tissue
        if tissue.anatomy and self.length_unit == "model" and velocity[0] != velocity[1] and endocardium != 1:
            cavities = np.isin(tissue.anatomy.regions, (Region.LEFT, Region.RIGHT))
            layer = scipy.ndimage.binary_dilation(cavities, iterations=max(1, round(LAYER_SHARE * max(tissue.shape))))
            return tissue.scale_diffusivity(np.where(layer, endocardium**2, 1))
        return tissue

    def scale_diffusivity(self, factors: ArrayLike) -> Self:
        """Return this tissue with its diffusivities multiplied by a map. An assigned velocity holds where it is 1."""
        self.require_shape(factors := as_numbers(factors, "factors"), "factors")
        return replace(self, diffusivity_map=factors * (1 if self.diffusivity_map is None else self.diffusivity_map))

    def _convert_to_mm(self, is_anisotropic: bool, **changes: Any) -> Self:
        if not self.voxel_mm:
            raise InputError(
                "This tissue has no size in mm. Use Tissue.from_size, Tissue(mask, spacing, mm_per_unit=1) with the "
                "spacing in mm, or Tissue.from_mesh with unit=."
            )
        if is_anisotropic and self.fibres is None:
            along_x = np.eye(self.dimensions, dtype=np.float32)[-1 if self.is_grid else 0]
            changes["fibres"] = np.broadcast_to(along_x, (*self.shape, self.dimensions))
        mm_per_unit = 1.0 if self.affine is None and self.is_grid else self.mm_per_unit
        return replace(self, spacing=self.voxel_mm, mm_per_unit=mm_per_unit, length_unit="mm", **changes)

    @property
    def coordinates(self) -> np.ndarray:
        """The (x, y, z) of every node as ``(*nodes, 3)``, in the mesh's frame: in mm, where the scale is known."""
        return self.locate_nodes(np.arange(self.mask.size).reshape(self.shape))

    def locate_nodes(self, nodes: Any) -> np.ndarray:
        """Return the `coordinates` of the flat indices `nodes`."""
        indices = np.stack(np.unravel_index(nodes, (1,) * (3 - self.mask.ndim) + self.shape), -1)
        return self.to_world(indices) * (self.mm_per_unit or 1)

    @property
    def intact_mask(self) -> np.ndarray:
        """The nodes of the tissue and of its scars."""
        if self.anatomy:
            return self.mask | (self.anatomy.regions == Region.WALL)
        return np.ones(self.shape, bool) if self.affine is None else self.mask

    def compute_isotropic_links(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat indices of neighbouring nodes, and the area of their contact over their distance, in mm."""
        nodes = np.where(self.mask, np.arange(self.mask.size, dtype=np.int32).reshape(self.shape), -1)
        views = [nodes.swapaxes(0, axis) for axis in range(nodes.ndim)]
        pairs = np.concatenate(
            [np.stack([v[:-1][own], v[1:][own]], 1) for v in views for own in [(v[:-1] | v[1:]) >= 0]]
        )
        return pairs, np.full(len(pairs), (self.voxel_mm or 1.0) if nodes.ndim == 3 else 1.0)  # a sheet is 1 mm thick

    @classmethod
    def sheet(cls, height: int = 128, width: int | None = None, spacing: float = 1.25) -> Self:
        """Return an isotropic sheet, square unless `width` is given."""
        shape = (height, height if width is None else width)
        require_grid(shape)
        return cls(np.ones(shape, bool), spacing)

    @classmethod
    @validate_arguments
    def bulk(cls, shape: tuple[int, int, int] = (40, 128, 128), twist: Twist = 90.0, spacing: float = 1.0) -> Self:
        """Return a slab of ventricular wall. Fibres lie along x at z=0, and rotate towards y with depth."""
        require_grid(shape)
        if len(shape) != 3:
            raise InputError(f"A bulk has the shape (z, y, x), not {shape}.")
        angle = np.radians(np.linspace(0, twist, shape[0]))
        layers = np.stack([0 * angle, np.sin(angle), np.cos(angle)], -1)
        return cls(np.ones(shape, bool), spacing, np.broadcast_to(layers[:, None, None], (*shape, 3)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mask.shape

    @staticmethod
    def from_mesh(source: Any, resolution: float | None = None, **options: Any) -> Tissue:
        """Ventricles or a thin surface, from a mesh or a segmentation. See `cardioviz.from_mesh`."""
        return import_tissue(source, resolution, **options)

    @property
    def effective_affine(self) -> np.ndarray:
        """`affine`, or by default a scaling to the model's length unit."""
        return np.diag([self.spacing] * 3 + [1.0]) if self.affine is None else self.affine

    @property
    def voxel_size(self) -> float:
        """The size of a voxel in the mesh's unit."""
        return float(np.linalg.norm(self.effective_affine[:3, 0]))

    @property
    def directions(self) -> np.ndarray:
        """Unit vectors along the grid's x, y and z, as columns in the mesh's coordinates."""
        return self.effective_affine[:3, :3] / self.voxel_size

    @property
    def voxel_mm(self) -> float | None:
        return self.mm_per_unit and self.voxel_size * self.mm_per_unit

    def to_world(self, indices: np.ndarray) -> np.ndarray:
        """Convert a volume's `indices` (z, y, x) to the mesh's coordinates (x, y, z)."""
        return indices[..., ::-1] @ self.effective_affine[:3, :3].T + self.effective_affine[:3, 3]

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `to_world`."""
        return ((points - self.effective_affine[:3, 3]) @ np.linalg.inv(self.effective_affine[:3, :3]).T)[..., ::-1]

    def select_nodes_near(self, point: ArrayLike, radius: float) -> np.ndarray:
        """Return a mask of the tissue within `radius` of `point`, both in the mesh's coordinates."""
        mask = self.mask.copy()
        mask[self.mask] = np.linalg.norm(self.get_node_points() - point, axis=1) <= radius
        return mask

    def require_shape(self, array: np.ndarray, name: str) -> None:
        if array.shape != self.shape:
            raise InputError(f"{name} has the shape {array.shape}, but must have the tissue's: {self.shape}.")

    def with_scar(self, scar: ArrayLike) -> Self:
        """Return this tissue without the nodes where `scar` is true."""
        scar = as_mask(scar, "scar")
        self.require_shape(scar, "scar")
        return replace(self, mask=self.mask & ~scar)

    @validate_arguments
    def ablate_line(self, points: ArrayLike, width: LineWidth = 5.0) -> Self:
        """Return this tissue with a transmural scar of `width` mm through `points` (n, xyz), in `coordinates`.

        The line follows the wall between the points and has square ends. One point makes a round lesion.
        """
        return self.with_scar(self.select_line(points, width))

    def select_line(self, points: ArrayLike, width: float) -> np.ndarray:
        """Return a mask of the nodes that `ablate_line` removes."""
        points, mask = self.parse_points(points, "points"), np.array(self.intact_mask)
        spacing, is_thin = self.voxel_size * (self.mm_per_unit or 1), self.is_thin
        mask[mask.copy()] = find_line_nodes(self.locate_nodes(np.flatnonzero(mask)), spacing, is_thin, points, width)
        return mask

    def parse_points(self, points: ArrayLike, name: str) -> np.ndarray:
        """Return `points` as rows of (x, y, z), and refuse any that is far from the tissue's bounding box."""
        rows = np.atleast_2d(as_numbers(points, name)).astype(float)
        if rows.ndim != 2 or rows.shape[1] != 3 or not 0 < len(rows) <= MAX_POINT_COUNT or not np.isfinite(rows).all():
            raise InputError(
                f"{name} must be 1 to {MAX_POINT_COUNT:,} finite rows of (x, y, z), not of the shape {rows.shape}."
            )
        nodes = np.flatnonzero(self.intact_mask)
        extent = self.locate_nodes(nodes[:: 1 + len(nodes) // 20_000])
        margin = MAX_POINT_OFFSET * np.ptp(extent, axis=0).max() + self.voxel_size * (self.mm_per_unit or 1)
        if (is_far := ((rows < extent.min(0) - margin) | (rows > extent.max(0) + margin)).any(1)).any():
            raise InputError(
                f"{name} holds {rows[is_far][0].round(1)}, but the tissue spans {extent.min(0).round(1)} "
                f"to {extent.max(0).round(1)}. Give (x, y, z) as in tissue.coordinates."
            )
        return rows

    @validate_arguments
    def with_fibrosis(self, fibrosis: Fibrosis = 0.0, seed: Seed = 0) -> Self:
        """Return this tissue with diffuse fibrosis: each node is scar with the probability `fibrosis`."""
        return self.with_scar(np.random.default_rng(seed).random(self.shape, np.float32) < fibrosis)
