"""Generation of ventricles and scroll waves from noise: task 4 of Baranwal, Lebert and Christoph (2023)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import scipy

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.errors import InputError, OutOfRangeError
from cardioviz.core.parameters import Device, Duration, Parameter, Seed, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.core.trust import Origin, Trust
from cardioviz.core.units import HEART_GRID, SPACING
from cardioviz.geometry.anatomy import count_hole_voxels, find_anatomy
from cardioviz.geometry.fibres import with_helix
from cardioviz.geometry.importing import compute_upright_axes
from cardioviz.geometry.particles import Particles, PointCount
from cardioviz.geometry.template import build_network_tissue, remove_small_components
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.checks import compute_excited_fraction
from cardioviz.movies.meshes import to_pyvista
from cardioviz.movies.movie import GeneratedMovie, Movie, stack_states
from cardioviz.movies.state import State
from cardioviz.movies.transfer import transfer
from cardioviz.networks.catalogue import WeightsPath, find_weights
from cardioviz.networks.limits import Precision
from cardioviz.simulation.initial_conditions import rotors
from cardioviz.simulation.simulate import Interval, require_tissue_and_model, simulate, stable_dt

if TYPE_CHECKING:
    import pyvista as pv

Threshold = Annotated[float, Parameter("a", "Threshold of excitation; the paper's 0.2 leaves thin waves.", step=0.01)]
Solver = Annotated[
    Literal["grid", "particles"], Parameter("Solver", "The voxel grid, or the paper's smoothed particles.")
]
A_RANGE, MIN_SIZE, MAX_SIZE = (0.1, 0.2), 40, 62  # sizes in voxels of the network's grid
CHECK_TIME = 150.0  # longer than a wave without re-entry takes to cross the heart and decay
MIN_EXCITED_FRACTION = 0.01
MAX_DRAWS = 4


@dataclass(frozen=True, eq=False)
class Heart(NotebookDisplayMixin):
    """Generated waves, whose `state` lies on `tissue`'s grid."""

    tissue: Tissue
    model: AlievPanfilov
    state: State
    trust: Trust
    seed: int
    origin: Origin | None = None

    def __post_init__(self) -> None:
        if self.state.trust is not self.trust:  # so that a run from `state` keeps the verdict
            object.__setattr__(self, "state", replace(self.state, trust=self.trust))

    @classmethod
    def of_rotors(cls, tissue: Tissue, a: float, seed: int, reason: str = "") -> Heart:
        """Return formula-based broken wavefronts on any solid. The verdict is a rejection if `reason` is given."""
        trust = Trust(not reason, f"{reason} These waves are broken fronts made by formula, not generated.".strip())
        return cls(tissue, AlievPanfilov.preset("heart", a=a), rotors(tissue, seed), trust, seed)

    def as_movie(self) -> GeneratedMovie:
        movie = stack_states([0.0], [self.state], self.tissue, self.model)
        return movie.as_generated(self.trust, self.seed, self.origin)

    def to_pyvista(self, points: int = 16_384) -> "pv.PolyData":
        """Return a cloud of `points` in the mesh's coordinates, with u, r and fibres."""
        return to_pyvista(self, "points", points=points)

    def on(self, tissue: Tissue) -> Heart:
        """Transfer the waves to `tissue`, such as a finer grid in the same coordinates. `trust` is unchanged."""
        return replace(self, tissue=tissue, state=transfer(self.state, self.tissue, tissue))

    @validate_arguments
    def evolve(
        self,
        duration: Duration = 300.0,
        interval: Interval = 3.0,
        solver: Solver = "grid",
        particles: PointCount = 32_000,
        progress: Reporter = ignore_progress,
    ) -> Movie:
        """Simulate from the generated state, with a time step that is stable at its resolution."""
        heart = self.on(Particles.from_tissue(self.tissue, particles)) if solver == "particles" else self
        dt = min(0.05, 0.8 * stable_dt(heart.tissue, self.model, 1, float(heart.state.r.max())))
        return simulate(heart.tissue, self.model, heart.state, duration, interval, dt, progress=progress)


@validate_arguments
def generate_heart(
    tissue: Tissue | None = None,
    a: Threshold = 0.1,
    seed: Seed = 0,
    *,
    weights: WeightsPath = None,
    device: Device = "auto",
    precision: Precision = "auto",
    progress: Reporter = ignore_progress,
) -> Heart:
    """Generate fibrillation in the given ventricles or in new ones. A tissue without fibres gets rule-based ones.

    The heart is accepted if it is one wall with two cavities, and the solver sustains its waves for 150 units. A failed
    sample is redrawn; after four failures the last one is returned as rejected.

    Parameters
    ----------
    tissue : Tissue, optional
        The ventricles. By default the network generates their shape too.
    a : float
        Threshold of excitation; the paper's 0.2 leaves thin waves.
    seed : int
        The same seed gives the same result.
    weights : str or Path, optional
        A file from `cardioviz-train`, in place of the shipped weights.
    device : {'auto', 'cpu', 'cuda', 'mps'}
        Where to compute: cuda is an NVIDIA GPU, mps is Apple's, auto takes the fastest.
    precision : {'auto', 'float32', 'bfloat16'}
        The network's numbers. auto takes bfloat16 where the processor has it.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Heart
        The ventricles, their state and its `trust`.

    Examples
    --------
    >>> cv.generate_heart(seed=0).trust.accepted
    True
    """
    if not A_RANGE[0] <= a <= A_RANGE[1]:
        raise OutOfRangeError(f"a={a:g} is outside the network's training. Use {A_RANGE[0]} to {A_RANGE[1]}.")
    model = AlievPanfilov.preset("heart", a=a)
    if tissue is not None:
        require_tissue_and_model(tissue, model)
        tissue = _require_ventricles(tissue)
    resampled = tissue and _resample_for_network(tissue)
    from cardioviz.networks.heart import HeartNetwork

    network_weights = find_weights("heart", weights)
    network = HeartNetwork(network_weights, device, precision)
    condition = resampled.mask if resampled else None
    for draw in range(MAX_DRAWS):
        mask, fields = network.sample(condition, a, (seed, draw), lambda done: progress(Progress(0.9 * done)))
        result, defect = (resampled, "") if resampled else _build_ventricles(mask)
        state = State(model.name_fields(fields)).apply_mask(result.mask)
        if tissue and tissue.spacing > SPACING * tissue.d_along**0.5:  # a coarser grid may block conduction
            result, state = tissue, transfer(state, result, tissue)
        trust = _assess_heart(result, model, state, defect, draw)
        if trust.accepted or (tissue and _count_components(result) > 1):
            break
    progress(Progress(1.0))
    origin = Origin("generate_heart", network_weights.checksum, {"precision": precision})
    heart = Heart(result, model, state, trust, seed, origin)
    return heart.on(tissue) if tissue and result is not tissue else heart


def _count_components(tissue: Tissue) -> int:
    return int(scipy.ndimage.label(tissue.mask)[1])


def _require_ventricles(tissue: Tissue) -> Tissue:
    if tissue.is_thin and not tissue.is_grid:
        raise OutOfRangeError(
            "A surface has no cavity to generate ventricles' waves around. Use cv.generate with a cell."
        )
    if not tissue.is_grid:
        raise InputError("Waves are generated on a grid. Move them to particles with heart.on(particles).")
    try:
        anatomy = tissue.anatomy or find_anatomy(tissue.mask)
    except InputError as error:
        raise OutOfRangeError(f"{error} The solver can still run on it, for example from `rotors`.") from error
    if anatomy.cavity_count < 2:
        raise OutOfRangeError("tissue has one cavity, but the network was trained on two. Use the solver.")
    tissue = replace(tissue, anatomy=anatomy)
    if tissue.fibres is None:
        tissue = with_helix(tissue)
    if not np.isclose(tissue.d_along / tissue.d_across, 4):
        raise OutOfRangeError(f"The network needs d_along / d_across = 4. Use d_across={tissue.d_along / 4:g}.")
    return tissue


def _resample_for_network(tissue: Tissue) -> Tissue:
    """Resample the ventricles upright and centred on the network's 64³ grid, keeping their world coordinates."""
    assert tissue.anatomy
    assert tissue.fibres is not None
    linear, points = tissue.directions, tissue.get_node_points()
    upright = tissue.anatomy.long_axis[0] > np.cos(np.radians(10)) and np.linalg.det(linear) > 0
    axes = linear if upright else compute_upright_axes(points, linear @ tissue.anatomy.long_axis[::-1])
    scale = SPACING * tissue.d_along**0.5 / tissue.spacing  # the tissue's voxels in one of the network's
    voxel, (low, high) = tissue.voxel_size * scale, np.quantile(points @ axes, [0, 1], 0)
    size = ((high - low).max() + tissue.voxel_size) / voxel
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise OutOfRangeError(
            f"At spacing {tissue.spacing:g} this heart is {size:.0f} of the network's voxels across, and the network "
            f"needs {MIN_SIZE} to {MAX_SIZE}. Use spacing={tissue.spacing * 56 / size:.3g}."
        )
    affine = np.eye(4)
    affine[:3, :3] = axes * voxel
    margin = np.round((HEART_GRID - 1 - (high - low) / voxel) / 2)  # whole voxels, to avoid interpolation
    affine[:3, 3] = axes @ (low - voxel * margin)
    resampled = Tissue(np.ones((HEART_GRID,) * 3, bool), affine=affine)
    if upright and np.isclose(scale, 1):
        mask = np.zeros(resampled.shape, bool)
        mask[*resampled.to_grid(points).round().astype(int).T] = True
    else:
        # A low threshold thickens thin walls a little, and so keeps them closed.
        smooth = scipy.ndimage.gaussian_filter(tissue.mask.astype(np.float32), max(scale - 1, 0) / 2)
        indices = tissue.to_grid(resampled.get_node_points()).T
        occupancy = scipy.ndimage.map_coordinates(smooth, indices, order=1, mode="grid-constant")
        mask = occupancy.reshape(resampled.shape) > 0.35
    nearest = scipy.spatial.KDTree(points).query(resampled.to_world(np.argwhere(mask)))[1]
    fibres = np.zeros((*mask.shape, 3), np.float32)
    fibres[mask] = (tissue.fibres[tissue.mask][nearest][:, ::-1] @ linear.T @ axes)[:, ::-1]
    return replace(resampled, mask=mask, fibres=fibres)


def _build_ventricles(mask: np.ndarray) -> tuple[Tissue, str]:
    """Return a generated shape as a tissue with fibres, and a description of any anatomical defect."""
    if not remove_small_components(mask).any():
        single_voxel = np.zeros_like(mask)
        single_voxel[(HEART_GRID // 2,) * 3] = True  # a tissue cannot be empty
        return build_network_tissue(single_voxel), "The network made no shape."
    tissue = build_network_tissue(mask)
    try:
        tissue = with_helix(tissue)
    except InputError as error:
        return tissue, str(error)
    assert tissue.anatomy
    if tissue.anatomy.cavity_count < 2:
        return tissue, "The shape has one cavity, not two."
    return tissue, "The shape has a hole in its wall." if count_hole_voxels(tissue.anatomy) else ""


def _assess_heart(tissue: Tissue, model: AlievPanfilov, state: State, defect: str, redraws: int) -> Trust:
    component_count = _count_components(tissue)
    final = simulate(tissue, model, state, CHECK_TIME, CHECK_TIME, device="cpu")[-1]
    initial, later = (compute_excited_fraction(frame.u, tissue.mask) for frame in (state, final))
    if component_count > 1:
        defect = f"The wall is in {component_count} pieces."
    if later < MIN_EXCITED_FRACTION and not defect:
        defect = f"The waves die out within {CHECK_TIME:g} units of the solver. "
        defect += "Try another seed, a lower a or finer voxels."
    success = f"It is one wall with two cavities, and still fibrillates after {CHECK_TIME:g} units of the solver."
    success += " Its speed and rate are in model units, and are no heart's."
    scores = {"excited_share": initial, "excited_share_later": later, "redraws": redraws}
    return Trust(not defect, defect or success, scores)
