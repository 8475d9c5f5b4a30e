"""Initial conditions. In a volume, each pattern extends through all layers."""

from collections.abc import Callable

import numpy as np
import scipy

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Seed, validate_arguments
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State

FRONT_THICKNESS = 5.0  # in length units; well above the minimum that propagates
ROTOR_DISTANCE, ROTOR_DISTANCE_MM = 45.0, 40.0
DEFAULT_MODEL = AlievPanfilov()


def rest(tissue: Tissue, model: CellModel | None = None) -> State:
    """No excitation anywhere.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    model : CellModel, optional
        The cell whose states it has. By default, Aliev-Panfilov in model units.

    Returns
    -------
    State

    Examples
    --------
    >>> float(cv.rest(cv.Tissue.sheet(8)).u.max())
    0.0
    """
    initial_values = (model or DEFAULT_MODEL).get_resting_fields()
    return State({name: np.full(tissue.shape, value, np.float32) for name, value in initial_values.items()})


def make_left_edge_mask(tissue: Tissue) -> np.ndarray:
    """Return a mask of the tissue's leftmost strip, thick enough to initiate a wave."""
    if not tissue.is_grid:
        x = _locate_in_spacings(tissue)[0]
        return tissue.mask & (x < x[tissue.mask].min() + max(2, FRONT_THICKNESS * tissue.d_along**0.5 / tissue.spacing))
    columns = np.arange(tissue.shape[-1])
    first = columns[tissue.mask.reshape(-1, len(columns)).any(0)][0]
    return tissue.mask & (columns < first + max(2, FRONT_THICKNESS * tissue.d_along**0.5 / tissue.spacing))


def plane_wave(tissue: Tissue, model: CellModel | None = None) -> State:
    """A front at the left edge, which travels along x.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    model : CellModel, optional
        The cell whose states it has. By default, Aliev-Panfilov in model units.

    Returns
    -------
    State

    Examples
    --------
    >>> cv.plane_wave(cv.Tissue.sheet(1, 6)).u.tolist()
    [[1.0, 1.0, 1.0, 1.0, 0.0, 0.0]]
    """
    state = rest(tissue, model)
    state.voltage[make_left_edge_mask(tissue)] = (model or DEFAULT_MODEL).variables[0].peak
    return state


def spiral(tissue: Tissue, model: CellModel | None = None) -> State:
    """One broken front, which curls into a spiral about the centre.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    model : CellModel, optional
        The cell whose states it has. By default, Aliev-Panfilov in model units.

    Returns
    -------
    State

    Examples
    --------
    >>> cv.spiral(cv.Tissue.sheet(64))
    State(64 × 64)
    """
    if not tissue.is_grid:
        x, y, _ = (own - own.mean() for own in _locate_in_spacings(tissue))
        return _make_reentrant_state(tissue, model or DEFAULT_MODEL, np.arctan2(y, x))
    y, x = (np.arange(side) - (side - 1) / 2 for side in tissue.shape[-2:])
    return _make_reentrant_state(tissue, model or DEFAULT_MODEL, np.arctan2(y[:, None], x))


@validate_arguments
def rotors(tissue: Tissue, seed: Seed = 0, model: CellModel | None = None) -> State:
    """Fronts along a smooth random phase field, whose singularities become rotors.

    Parameters
    ----------
    tissue : Tissue
        The nodes and their coupling.
    seed : int
        The same seed gives the same result.
    model : CellModel, optional
        The cell whose states it has. By default, Aliev-Panfilov in model units.

    Returns
    -------
    State

    Examples
    --------
    >>> cv.rotors(cv.Tissue.sheet(64), seed=1)
    State(64 × 64)
    """
    distance = ROTOR_DISTANCE_MM if tissue.length_unit == "mm" else ROTOR_DISTANCE * tissue.d_along**0.5
    if not tissue.is_grid:
        positions = _locate_in_spacings(tissue) * tissue.spacing / distance
        coarse = np.random.default_rng(seed).standard_normal((2, *np.ceil(positions.max(1) + 1).astype(int)))
        sine, cosine = (scipy.ndimage.map_coordinates(field, positions, order=2, mode="nearest") for field in coarse)
        return _make_reentrant_state(tissue, model or DEFAULT_MODEL, np.arctan2(sine, cosine))
    knots = [max(2, round(side * tissue.spacing / distance)) for side in tissue.shape]
    zoom = np.divide(tissue.shape, knots)
    noise = np.random.default_rng(seed).standard_normal((2, *knots), dtype=np.float32)
    sine, cosine = (scipy.ndimage.zoom(field, zoom, order=2, mode="nearest") for field in noise)
    return _make_reentrant_state(tissue, model or DEFAULT_MODEL, np.arctan2(sine, cosine))


def _locate_in_spacings(tissue: Tissue) -> np.ndarray:
    """Return the (xyz, n) of a list of nodes, from the corner of their bounding box."""
    points = tissue.coordinates / (tissue.voxel_mm or tissue.voxel_size)
    return (points - points.min(0)).T


def _make_reentrant_state(tissue: Tissue, model: CellModel, phase: np.ndarray) -> State:
    fields, initial_values = model.make_reentrant_fields(phase), model.get_initial_fields()
    return State({name: np.where(tissue.mask, values, initial_values[name]) for name, values in fields.items()})


INITIAL_CONDITIONS: dict[str, Callable[[Tissue, int, CellModel | None], State]] = {
    "rotors": rotors,
    "spiral": lambda tissue, seed, model: spiral(tissue, model),
    "plane": lambda tissue, seed, model: plane_wave(tissue, model),
    "rest": lambda tissue, seed, model: rest(tissue, model),
}


def make_initial_state(name: str, tissue: Tissue, seed: int, model: CellModel | None = None) -> State:
    if name not in INITIAL_CONDITIONS:
        raise InputError(f"start={name!r} is unknown. Choose one of {', '.join(INITIAL_CONDITIONS)}.")
    return INITIAL_CONDITIONS[name](tissue, seed, model)
