"""Conduction velocity on a cable, and from it the diffusivities of a tissue."""

import functools
import math
import warnings
import weakref
from dataclasses import replace

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.resolution import Resolution
from cardioviz.simulation.ionic.accuracy import select_method
from cardioviz.simulation.ionic.resting import measure_threshold_factor, select_reference_cell
from cardioviz.simulation.ionic.solver import STABLE_SHARE, IonicSolver, Pulse

# Lengths in widths of a wavefront.
CABLE_LENGTH, ELECTRODE_LENGTH, FINE_SPACING, SAFE_SPACING = 48.0, 6.0, 0.1, 0.7
VELOCITY_TOLERANCE, MAX_ITERATIONS = 0.004, 25
LOW_QUANTILE = 0.02  # of a map of diffusivity, whose few lowest nodes may be the edge of a scar
MIN_VELOCITY_SHARE = 0.3  # of the unchanged cell's; a slower cell would need an absurd diffusivity
MAX_EVEN_COMPENSATION = 4.5
MAX_COMPENSATION = 8.0  # of the diffusivity for the grid's error; beyond it, a wave jumps from node to node

_calibrated: weakref.WeakKeyDictionary[Tissue, dict[IonicModel, Tissue]] = weakref.WeakKeyDictionary()


@functools.lru_cache(maxsize=256)
def measure_cable_velocity(cell: IonicModel, spacing: float, diffusivity: float) -> float:
    """Return the velocity in cm/s of the first wave from rest, or 0 if conduction fails."""
    scale, profile, method = diffusivity**0.5 / spacing, cell.profile, select_method(cell.original)
    front_nodes, duration = scale * profile.upstroke_ms**0.5, 2 * profile.upstroke_ms
    node_count = max(24, round(CABLE_LENGTH * front_nodes))
    cable = Tissue(np.ones((1, node_count), bool), spacing, d_along=diffusivity, length_unit="mm")
    method = method._replace(dt=min(method.dt, STABLE_SHARE / (2 * scale**2)))
    solver, probes = IonicSolver(cable, cell, cell.get_resting_fields(), method), [node_count // 2, 7 * node_count // 8]
    solver.add_pulses(
        [
            Pulse(
                np.arange(node_count) < max(3, ELECTRODE_LENGTH * front_nodes),
                0,
                duration,
                3 * measure_threshold_factor(cell) * profile.threshold / duration,
            )
        ]
    )
    level, steps_per_frame = (
        0.6 * profile.rest[0] + 0.4 * profile.peak[0],
        max(1, round(0.05 * profile.upstroke_ms / method.dt)),
    )
    traces, activated = np.zeros((0, 2)), np.zeros(node_count, bool)
    while not activated[probes[1]]:
        voltage, before = solver.advance(500, steps_per_frame)["voltage"][1:, 0], activated.sum()
        traces, activated = np.concatenate([traces, voltage[:, probes]]), activated | (voltage > level).any(0)
        if activated.sum() == before:
            return 0.0
    near, far = (
        np.interp(level, trace[[i - 1, i]], [i - 1, i]) for trace in traces.T for i in [np.argmax(trace > level)]
    )
    delay = (far - near) * steps_per_frame * method.dt
    return float(100 * (probes[1] - probes[0]) * spacing / delay) if delay > 0 else 0.0


def calibrate_tissue(tissue: Tissue, cell: IonicModel) -> Tissue:
    """`tissue` with the diffusivities at which `cell` meets its assigned velocities, on this grid.

    `simulate` does this for each cell. Do it once with the control cell to see a drug change the velocity.

    Parameters
    ----------
    tissue : Tissue
        In mm. One with a diffusivity is returned as it is, once it is clear that its grid conducts.
    cell : IonicModel
        A parameter that is a map counts at its value closest to the unchanged cell's, which is healthy tissue.

    Returns
    -------
    Tissue
        Its `d_along` and `d_across` are in mm²/ms.

    Examples
    --------
    >>> tissue = cv.Tissue.from_size((10, 10)).assign_velocity(60)
    >>> round(cv.calibrate_tissue(tissue, cv.load_cell_model("tentusscher-2006")).d_along, 1)
    0.1
    """
    require_physical(tissue, cell)
    cell = select_reference_cell(cell, tissue.mask)
    if not tissue.velocity:
        _require_conduction(cell, tissue)
        return tissue
    known = _calibrated.setdefault(tissue, {})
    if cell not in known:
        along, across = (velocity**2 for velocity in tissue.velocity)
        for _ in range(2):  # the links depend on the ratio of the diffusivities
            pairs = zip(_compute_cable_spacings(tissue, along / across), tissue.velocity, strict=True)
            along, across = (_find_diffusivity(cell, spacing, velocity, tissue.spacing) for spacing, velocity in pairs)
        continuous = (tissue.velocity[1] / _measure_unit_velocity(cell, 2 * FINE_SPACING)) ** 2
        if tissue.mask.ndim == 3 and across > MAX_EVEN_COMPENSATION * continuous:
            warnings.warn(
                f"At a spacing of {tissue.spacing:g} mm, {cell.name} meets its velocities on average, and is off by "
                "a quarter in some directions. Pass spacing=0.5 or less to assign_velocity.",
                stacklevel=2,
            )
        calibrated = replace(tissue, d_along=along, d_across=across, has_diffusivity=True, velocity=None)
        if tissue.diffusivity_map is not None:
            _require_conduction(cell, calibrated)
        known.clear()
        known[cell] = calibrated
    return known[cell]


def require_physical(tissue: Tissue, cell: IonicModel) -> None:
    """Refuse a tissue that is not in mm, or a map of another shape."""
    if not isinstance(tissue, Tissue):
        raise InputError(f"tissue must be a Tissue, such as Tissue.from_size((50, 50)), not {type(tissue).__name__}.")
    if not isinstance(cell, IonicModel):
        raise InputError(f"cell must come from load_cell_model, not be of the type {type(cell).__name__}.")
    if not (tissue.velocity or (tissue.length_unit == "mm" and (tissue.has_diffusivity or tissue.mask.size == 1))):
        source = "tissue" if tissue.voxel_mm else "Tissue.from_size((50, 50))"
        raise InputError(
            f"{cell.name} is in ms and mm, but the tissue has no velocity in cm/s or diffusivity in mm²/ms. "
            f"Use {source}.assign_velocity(60, 25), or .assign_diffusivity(0.1)."
        )
    for name, value in (cell.constants | cell.factors).items():
        if np.ndim(value):
            tissue.require_shape(value, name)


def compute_ionic_resolution(tissue: Tissue, cell: IonicModel) -> Resolution:
    cell = select_reference_cell(cell, tissue.mask)
    converged = _measure_unit_velocity(cell, FINE_SPACING) or np.nan
    errors = [
        measure_cable_velocity(cell, tissue.spacing, diffusivity) / (converged * diffusivity**0.5) - 1
        for diffusivity in _list_diffusivities(tissue) or [tissue.d_along]
    ]
    return Resolution(errors[0], errors[-1])


def _measure_unit_velocity(cell: IonicModel, relative_spacing: float) -> float:
    return measure_cable_velocity(cell, relative_spacing * cell.profile.upstroke_ms**0.5, 1.0)


def _compute_cable_spacings(tissue: Tissue, ratio: float) -> tuple[float, float]:
    """Return the spacings of the cables that err as the grid does along and across its fibres, on average.

    A plane wave meets a link as a step of the link's projected length. The leading error is their fourth moment.
    """
    from cardioviz.simulation.solvers.tensor import decompose_tensor

    if not tissue.is_grid:  # the moment of six links at 60°, in any direction
        return (tissue.spacing * 0.75**0.5,) * 2
    if tissue.fibres is None:
        return tissue.spacing, tissue.spacing
    fibres = tissue.fibres.reshape(-1, tissue.dimensions)[
        np.random.default_rng(0).choice(np.flatnonzero(tissue.mask), 100)
    ]
    offsets, weights, moments = np.empty((6, 3), np.int64), np.empty(6), []
    for fibre in np.pad(fibres.astype(float), [(0, 0), (3 - tissue.dimensions, 0)]):
        decompose_tensor(np.eye(3) + (ratio - 1) * np.outer(fibre, fibre), min(ratio, 1.0), offsets, weights)
        normal = np.cross(fibre, np.eye(3)[0 if tissue.dimensions == 2 else abs(fibre).argmin()])
        normal /= np.linalg.norm(normal)
        squares = np.square([fibre, normal, np.cross(fibre, normal) if tissue.dimensions == 3 else normal] @ offsets.T)
        moments.append(np.square(squares) @ weights / (squares @ weights))
    along, *across = np.mean(moments, axis=0)
    return round(tissue.spacing * along**0.5, 6), round(tissue.spacing * float(np.mean(across)) ** 0.5, 6)


def _list_diffusivities(tissue: Tissue, quantile: float = 0.5) -> list[float]:
    """Return the diffusivity along fibres, and that across them if a wave can go that way."""
    factors = tissue.diffusivity_map
    factor = 1 if factors is None else float(np.quantile(factors[factors > 0], quantile))
    is_anisotropic = tissue.fibres is not None and tissue.mask.size > tissue.shape[-1]
    values = [tissue.d_along, tissue.d_across][: 1 + is_anisotropic]
    return [factor * value for value in values if factor and tissue.mask.size > 1]


def _round_spacing(spacing: float) -> str:
    unit = 10.0 ** math.floor(math.log10(spacing))
    return f"{max(digit * unit for digit in (1, 2, 2.5, 4, 5) if digit * unit <= spacing * 1.001):g}"


def _require_conduction(cell: IonicModel, tissue: Tissue) -> None:
    spacing, diffusivity = tissue.spacing, min(_list_diffusivities(tissue, LOW_QUANTILE), default=math.inf)
    safe_spacing = SAFE_SPACING * (diffusivity * cell.profile.upstroke_ms) ** 0.5
    if spacing <= safe_spacing or measure_cable_velocity(cell, spacing, diffusivity):
        return
    if _measure_unit_velocity(cell, 2 * FINE_SPACING):  # otherwise the cell itself does not conduct
        raise InputError(
            f"At a spacing of {spacing:g} mm and a diffusivity of {diffusivity:g} mm²/ms, conduction in {cell.name} "
            f"fails for numerical reasons. Use a spacing of {_round_spacing(safe_spacing)} mm."
            + " Where no wave is meant to pass, set the map to 0."
            * (tissue.diffusivity_map is not None)
        )


@functools.lru_cache(maxsize=256)
def _find_diffusivity(cell: IonicModel, spacing: float, velocity: float, grid_spacing: float) -> float:
    """The velocity rises at least as the root of the diffusivity, so a step by that law brackets the target."""
    unit_velocity = _measure_unit_velocity(cell, 2 * FINE_SPACING)
    if unit_velocity <= MIN_VELOCITY_SHARE * _measure_unit_velocity(cell.original, 2 * FINE_SPACING):
        raise InputError(
            f"{cell} conducts too poorly to meet a velocity. Use calibrate_tissue with the control cell, or "
            "assign_diffusivity."
        )
    continuous = diffusivity = (velocity / unit_velocity) ** 2
    low, high, exponent, previous = 0.0, math.inf, 2.0, None
    for _ in range(MAX_ITERATIONS):
        ratio = measure_cable_velocity(cell, spacing, diffusivity) / velocity
        if abs(ratio - 1) < VELOCITY_TOLERANCE:
            if diffusivity < MAX_COMPENSATION * continuous:
                return diffusivity
            break
        low, high = (diffusivity, high) if ratio < 1 else (low, diffusivity)
        if previous and ratio and ratio != previous[1]:
            exponent = float(np.clip(math.log(diffusivity / previous[0]) / math.log(ratio / previous[1]), 0.3, 2.5))
        previous = (diffusivity, ratio) if ratio else None
        diffusivity *= ratio**-exponent if ratio else 2
        if not low < diffusivity < high:
            diffusivity = (low * high) ** 0.5
    if grid_spacing <= (safe_spacing := 1.5 * (continuous * cell.profile.upstroke_ms) ** 0.5):
        raise InputError(f"No diffusivity gives {velocity:g} cm/s in {cell}. Use assign_diffusivity.")
    raise InputError(
        f"A spacing of {grid_spacing:.3g} mm is too coarse for {velocity:g} cm/s in {cell.name}: the grid would govern "
        f"conduction. Use a spacing, or a mesh's resolution, of {_round_spacing(safe_spacing)} mm."
    )
