"""The 12-lead ECG and catheter electrograms in mV, from a uniform double layer in a homogeneous conductor."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.analysis.maps import propagate_trust
from cardioviz.core.arrays import as_numbers
from cardioviz.core.cache import cache_by_identity
from cardioviz.core.errors import InputError
from cardioviz.core.resources import require_memory
from cardioviz.geometry.landmarks import locate_torso
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie

if TYPE_CHECKING:
    import pandas as pd

# In mm from the centre of an adult's ventricles: to the left, the back and the head. A limb counts where it joins.
ELECTRODES = {
    "RA": (-140, 0, 115),
    "LA": (90, 0, 130),
    "LL": (15, 10, -170),
    "V1": (-60, -85, 35),
    "V2": (-10, -95, 30),
    "V3": (25, -95, 0),
    "V4": (60, -85, -25),
    "V5": (105, -50, -25),
    "V6": (130, 10, -25),
}
LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
LIMB_LEADS = [[-1, 1, 0], [-1, 0, 1], [0, -1, 1], [1, -0.5, -0.5], [-0.5, 1, -0.5], [-0.5, -0.5, 1]]
LEAD_MATRIX = np.block([[np.array(LIMB_LEADS), np.zeros((6, 6))], [np.full((6, 3), -1 / 3), np.eye(6)]])
# The cells' conductivity over the medium's. On the skin, the insulating air multiplies a potential by 2 to 3.
CONDUCTIVITY_RATIO, SKIN_FACTOR = 0.4, 2.5
CATHETER_RADIUS_MM = 1.0

Electrodes = Mapping[str, ArrayLike] | None


def place_electrodes(tissue: Tissue) -> dict[str, np.ndarray]:
    """The standard positions of RA, LA, LL and V1 to V6, from the axes of the ventricles.

    Parameters
    ----------
    tissue : Tissue
        In mm. Without ventricles, its x, y and z are taken to point to the left, the back and the head.

    Returns
    -------
    dict
        Each electrode's (x, y, z), as in `tissue.coordinates`.

    Examples
    --------
    >>> list(cv.analysis.place_electrodes(cv.ventricles()))[:4]
    ['RA', 'LA', 'LL', 'V1']
    """
    centre, axes = locate_torso(tissue)
    return {name: centre + axes @ offset for name, offset in ELECTRODES.items()}


@propagate_trust
def compute_ecg(movie: Movie, electrodes: Electrodes = None) -> "pd.DataFrame":
    """Compute the 12-lead ECG of a simulated heart.

    The torso is homogeneous, so read the morphology and the timing, and take amplitudes as approximate.

    Parameters
    ----------
    movie : Movie
        A run of a loaded cell, in mV. An `interval` of 2 ms resolves the QRS complex.
    electrodes : dict, optional
        Other positions for some of the electrodes of `place_electrodes`.

    Returns
    -------
    DataFrame
        `time_ms`, and a column in mV for each of I, II, III, aVR, aVL, aVF and V1 to V6.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((9, 9), diffusivity=0.2), cv.load_cell_model("mitchell-schaeffer")
    >>> movie = cv.simulate(tissue, cell, cv.plane_wave(tissue, cell), duration=10)
    >>> cv.analysis.compute_ecg(movie).columns[:4].tolist()
    ['time_ms', 'I', 'II', 'III']
    """
    _require_millivolts(movie)
    potentials = _apply_weights(movie, get_electrode_weights(movie.tissue, electrodes))
    return tabulate_leads(movie.tissue, movie.time, potentials)


@propagate_trust
def compute_catheter_electrograms(movie: Movie, points: ArrayLike) -> "pd.DataFrame":
    """Compute unipolar electrograms in mV at any points. Subtract two for a bipolar electrogram.

    Parameters
    ----------
    movie : Movie
        A run of a loaded cell, in mV.
    points : array_like
        Rows of (x, y, z), as in `tissue.coordinates`.

    Returns
    -------
    DataFrame
        `time_ms`, `electrode_1` and so on.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((9, 9), diffusivity=0.2), cv.load_cell_model("mitchell-schaeffer")
    >>> movie = cv.simulate(tissue, cell, cv.plane_wave(tissue, cell), duration=10)
    >>> cv.analysis.compute_catheter_electrograms(movie, [(5, 5, 1)]).columns.tolist()
    ['time_ms', 'electrode_1']
    """
    import pandas as pd

    _require_millivolts(movie)
    potentials = _apply_weights(movie, _compute_weights(movie.tissue, movie.tissue.parse_points(points, "points")))
    names = [f"electrode_{number}" for number in range(1, potentials.shape[1] + 1)]
    return pd.DataFrame({"time_ms": movie.time} | dict(zip(names, potentials.T, strict=True)))


def tabulate_leads(tissue: Tissue, time: np.ndarray, potentials: np.ndarray) -> "pd.DataFrame":
    """Return the twelve leads from the electrodes' `potentials` (t, electrode)."""
    import pandas as pd

    table = pd.DataFrame({"time_ms": time} | dict(zip(LEADS, LEAD_MATRIX @ potentials.T, strict=True)))
    table.attrs["is_atrial"] = tissue.is_thin and not tissue.is_grid  # so its complex is a P wave
    return table


def get_electrode_weights(tissue: Tissue, electrodes: Electrodes = None) -> np.ndarray:
    """Return the weights (electrode, node) of the voltage in `voltage[tissue.mask]`."""
    moved = []
    for name, point in (electrodes or {}).items():
        position = as_numbers(point, f"The electrode {name}").astype(float)
        if str(name).upper() not in ELECTRODES or position.shape != (3,) or not np.isfinite(position).all():
            raise InputError(
                f"electrodes must give (x, y, z) for some of {', '.join(ELECTRODES)}, not {name}={point!r}."
            )
        moved.append((name.upper(), tuple(position)))
    return _get_skin_weights(tissue, tuple(moved))


@cache_by_identity
def _get_skin_weights(tissue: Tissue, moved: tuple[tuple[str, tuple[float, ...]], ...]) -> np.ndarray:
    return SKIN_FACTOR * _compute_weights(tissue, np.array(list((place_electrodes(tissue) | dict(moved)).values())))


def _compute_weights(tissue: Tissue, electrodes: np.ndarray) -> np.ndarray:
    """Return the weights of -∫ ∇V · ∇(1/R) dV, as a sum over the links between nodes."""
    nodes, (pairs, conductances) = np.flatnonzero(tissue.mask), tissue.compute_isotropic_links()
    require_memory(24.0 * len(electrodes) * len(nodes), f"{len(electrodes):,} electrodes", lambda _: "Give fewer.")
    ends = (np.cumsum(tissue.mask.ravel(), dtype=np.int32) - 1)[pairs].T
    links = scipy.sparse.csr_array((conductances, tuple(ends)), (len(nodes),) * 2)
    links += links.T
    squared = scipy.spatial.distance.cdist(tissue.locate_nodes(nodes), electrodes, "sqeuclidean")
    fields = (squared + CATHETER_RADIUS_MM**2) ** -0.5
    weights = (links @ fields - links.sum(1)[:, None] * fields) * (CONDUCTIVITY_RATIO / (4 * np.pi))
    return np.ascontiguousarray(weights.T, np.float32)


def _apply_weights(movie: Movie, weights: np.ndarray) -> np.ndarray:
    nodes = np.flatnonzero(movie.tissue.mask)
    frames = (np.ravel(movie.voltage[index])[nodes] for index in range(len(movie)))
    return np.array([weights @ (frame - frame[0]) for frame in frames]).reshape(len(movie), len(weights))


def _require_millivolts(movie: Movie) -> None:
    if not (isinstance(movie, Movie) and movie.model and movie.time_unit == "ms" and movie.tissue.length_unit == "mm"):
        raise InputError(
            "A potential in mV needs a run of a cell from load_cell_model on a tissue in mm. For any other movie, "
            "use pseudo_ecg or electrograms."
        )
