"""How a beat starts: from the conduction system, or from a pacing electrode."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.cells.ionic import IonicModel
from cardioviz.core.arrays import as_numbers
from cardioviz.core.cache import cache_by_identity
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.geometry.landmarks import get_landmarks
from cardioviz.geometry.tissue import Region, Tissue
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.heart.eikonal import get_cluster_graph, get_edge_costs, get_velocities
from cardioviz.simulation.ionic.cable import make_premature_stimulus
from cardioviz.simulation.ionic.conduction import calibrate_tissue

BundleBlock = Annotated[
    Literal["none", "left", "right"], Parameter("Block", "The bundle branch that does not conduct.")
]
CycleLength = Annotated[float, Parameter("Cycle length", "Time between beats, in ms.", 50, 10_000, step=50)]
BeatCount = Annotated[int, Parameter("Beats", "Number of beats at the cycle length.", 1, 1000)]
# Cavity, height, degrees from the septum towards the anterior wall, and ms. They lie in the early regions of Durrer et
# al. (1970), where three shapes of ventricles gave a normal QRS complex.
EARLY_SITES = (
    (Region.LEFT, 0.65, -20, 0.0),
    (Region.LEFT, 0.5, 95, 10.0),
    (Region.LEFT, 0.55, -120, 10.0),
    (Region.LEFT, 0.5, 130, 20.0),
    (Region.RIGHT, 0.4, 10, 5.0),
    (Region.RIGHT, 0.7, 30, 5.0),
)
BLOCKED_CAVITIES = {"none": None, "left": Region.LEFT, "right": Region.RIGHT}
FAST_LAYER_MM_PER_MS, RETROGRADE_MM_PER_MS = 1.2, 0.7  # the second beyond a blocked branch
FAST_LAYER_MM, FAST_LAYER_HEIGHT = 1.5, 0.95
STIMULUS_STEP_MS, MAX_EXTRASTIMULI = 2.0, 3
ELECTRODE_RADIUS_MM, MIN_ELECTRODE_NODES = 3.0, 2.5  # the second is a radius too


def make_electrode(tissue: Tissue, site: ArrayLike) -> np.ndarray:
    """Return a mask of the nodes around the one that is nearest to `site`."""
    points = tissue.locate_nodes(np.flatnonzero(tissue.mask))
    mask = np.zeros(tissue.shape, bool)
    mask[tissue.mask] = _select_electrode(tissue, points, site)
    return mask


def _select_electrode(tissue: Tissue, points: np.ndarray, site: ArrayLike) -> np.ndarray:
    sites = tissue.parse_points(site, "site")
    if len(sites) > 1:
        raise InputError(f"site must be one point (x, y, z), not {len(sites)}.")
    centre = points[np.square(points - sites[0]).sum(1).argmin()]
    radius = min(ELECTRODE_RADIUS_MM, 0.05 * float(np.ptp(points[:: 1 + len(points) // 5000], axis=0).max()))
    return np.square(points - centre).sum(1) <= max(radius, MIN_ELECTRODE_NODES * (tissue.voxel_mm or 1)) ** 2


def compute_paced_times(tissue: Tissue, cell: IonicModel, site: ArrayLike) -> np.ndarray:
    """Return each node's eikonal time in ms after a stimulus at `site`."""
    costs, graph = get_edge_costs(tissue, *get_velocities(tissue, cell)), get_cluster_graph(tissue)
    starts = np.unique(graph.clusters[_select_electrode(tissue, graph.node_points, site)])
    # A front leaves a small electrode late, because of its curvature.
    return graph.interpolate_times(
        graph.compute_times(costs, starts, np.full(len(starts), 2 * cell.profile.upstroke_ms))
    )


def compute_sinus_times(tissue: Tissue, cell: IonicModel, block: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's eikonal time in ms, and whether it is in the fast endocardial layer."""
    return _solve_conduction_system(tissue, get_velocities(tissue, cell), block)


@cache_by_identity
def _solve_conduction_system(
    tissue: Tissue, velocities: tuple[float, float], block: str
) -> tuple[np.ndarray, np.ndarray]:
    landmarks, graph = get_landmarks(tissue), get_cluster_graph(tissue)
    costs, is_fast = get_edge_costs(tissue, *velocities).copy(), np.zeros(len(graph.clusters), bool)
    offsets = (graph.points - landmarks.left_centre) @ landmarks.axes
    angles, heights = np.arctan2(offsets[:, 2], offsets[:, 1]), landmarks.height[graph.centres]
    starts = []
    for cavity, other in ((Region.LEFT, Region.RIGHT), (Region.RIGHT, Region.LEFT)):
        distances, is_blocked = landmarks.distances[cavity], cavity == BLOCKED_CAVITIES[block]
        layer = (distances <= max(FAST_LAYER_MM, 1.5 * landmarks.voxel_mm)) & (distances <= landmarks.distances[other])
        layer &= landmarks.height < FAST_LAYER_HEIGHT
        is_fast |= layer
        members = np.bincount(graph.clusters, layer) > 0
        within = np.flatnonzero(members[graph.sources] & members[graph.edges.indices])
        speed = RETROGRADE_MM_PER_MS if is_blocked else FAST_LAYER_MM_PER_MS
        costs[within] = np.minimum(costs[within], graph.lengths[within] / speed)
        for _, height, degrees, delay in (site for site in EARLY_SITES if site[0] == cavity):
            errors = np.hypot(2.5 * (heights - height), np.angle(np.exp(1j * (angles - np.radians(degrees)))))
            if members.any() and not is_blocked:
                starts.append((np.where(members, errors, np.inf).argmin(), delay))
    if not starts:
        raise InputError(f"With block={block!r} no early site is left, because these ventricles have one cavity.")
    clusters, delays = map(np.array, zip(*starts, strict=True))
    return graph.interpolate_times(graph.compute_times(costs, clusters, delays - delays.min())), is_fast


@validate_arguments
def make_sinus_stimuli(
    tissue: Tissue,
    cell: IonicModel,
    block: BundleBlock = "none",
    cycle_length: CycleLength = 1000.0,
    beat_count: BeatCount = 1,
) -> list[Stimulus]:
    """Sinus rhythm: the endocardium fires when a fast layer, from six early sites, reaches it.

    Parameters
    ----------
    tissue : Tissue
        Ventricles in mm, with a velocity or a diffusivity.
    cell : IonicModel
        From `load_cell_model` or `assign_apd`.
    block : {'none', 'left', 'right'}
        The bundle branch that does not conduct.
    cycle_length : float
        Time between beats, in ms.
    beat_count : int
        Number of beats.

    Returns
    -------
    list of Stimulus
        For `simulate`, from time 0.

    Examples
    --------
    >>> tissue = cv.ventricles().assign_velocity(60, 25, spacing=1.9)
    >>> stimuli = cv.make_sinus_stimuli(tissue, cv.load_cell_model("mitchell-schaeffer"))
    >>> 40 < stimuli[-1].time < 80
    True
    """
    times, is_fast = compute_sinus_times(tissue, cell, block)
    steps = np.full(tissue.shape, -1, np.int16)
    steps[tissue.mask] = np.where(is_fast & np.isfinite(times), np.nan_to_num(times, posinf=0) // STIMULUS_STEP_MS, -1)
    steps[steps >= 0] = np.maximum(steps[steps >= 0] - np.sort(steps[steps >= 0])[:40].max(), 0)  # enough to capture
    pulse = make_premature_stimulus(calibrate_tissue(tissue, cell), cell, steps == 0)
    beat = [replace(pulse, mask=steps == step, time=step * STIMULUS_STEP_MS) for step in np.unique(steps)[1:].tolist()]
    return [stimulus.shift_time(index * cycle_length) for index in range(beat_count) for stimulus in beat]


@validate_arguments
def make_pacing_stimuli(
    tissue: Tissue,
    cell: IonicModel,
    site: ArrayLike,
    cycle_length: CycleLength = 600.0,
    beat_count: BeatCount = 1,
    couplings: ArrayLike = (),
) -> list[Stimulus]:
    """A pacing train at `site`, followed by up to three extrastimuli.

    Parameters
    ----------
    tissue : Tissue
        In mm, with a velocity or a diffusivity.
    cell : IonicModel
        From `load_cell_model` or `assign_apd`.
    site : array_like
        (x, y, z) as in `tissue.coordinates`. The electrode has a radius of 3 mm around the nearest node.
    cycle_length : float
        Time between the beats of the train, in ms.
    beat_count : int
        Number of beats in the train.
    couplings : array_like
        The time in ms from the preceding stimulus to S2, S3 and S4.

    Returns
    -------
    list of Stimulus
        For `simulate`, from time 0.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((9, 9), diffusivity=0.2), cv.load_cell_model("mitchell-schaeffer")
    >>> [own.time for own in cv.make_pacing_stimuli(tissue, cell, (0, 0, 0), 600, 2, [350, 300])]
    [0.0, 600.0, 950.0, 1250.0]
    """
    intervals = np.atleast_1d(as_numbers(couplings, "couplings")).astype(float)
    if intervals.ndim != 1 or len(intervals) > MAX_EXTRASTIMULI or not ((intervals >= 10) & (intervals < 1e4)).all():
        raise InputError(f"couplings must be at most {MAX_EXTRASTIMULI} times from 10 to 10,000 ms, not {couplings!r}.")
    pulse = make_premature_stimulus(calibrate_tissue(tissue, cell), cell, make_electrode(tissue, site))
    times = np.concatenate([[0], [cycle_length] * (beat_count - 1), intervals]).cumsum()
    return [pulse.shift_time(time) for time in times.tolist()]
