"""Extracellular potentials in an unbounded volume conductor: -∫ D∇V · ∇(1/R) dV (Gima and Rudy, 2002).

The integral is linear in the voltage V, so a lead is one weight for each pixel. Units are arbitrary.
"""

from typing import TYPE_CHECKING, Annotated, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.maps import Grid, propagate_trust
from cardioviz.analysis.waves import PreprocessingOptions, Source, Waves, read
from cardioviz.core.arrays import as_numbers
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.resources import require_memory
from cardioviz.geometry.nodes import NodeTissue
from cardioviz.geometry.tissue import Tissue

if TYPE_CHECKING:
    import pandas as pd

Height = Annotated[float, Parameter("Height", "Electrode height above a sheet, in pixels.", low=0, step=0.5)]
ELECTRODE_DISTANCE = 3  # from the tissue's centre to the standard electrodes, in tissue radii
MIN_DISTANCE = 0.5  # pixels; avoids the singularity of 1/R at a node


@propagate_trust
def pseudo_ecg(
    source: Source,
    mask: ArrayLike | None = None,
    electrodes: ArrayLike | None = None,
    **reading: Unpack[PreprocessingOptions],
) -> "pd.DataFrame":
    """Compute a pseudo-ECG, with a row for each frame and a column for each lead.

    A wavefront that approaches an electrode is positive. `electrodes` are in the tissue's coordinates, or in pixels for
    an array; a sheet lies at z = 0. The default leads are distant pairs along the grid's x, y and z, except that a
    sheet's z lead is unipolar.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    electrodes : array_like, optional
        Rows of (x, y, z). By default, three distant pairs.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    DataFrame
        In arbitrary units.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.pseudo_ecg(movie).columns.tolist()
    ['frame', 'time_ms', 'lead_x_au', 'lead_y_au', 'lead_z_au']
    """
    waves = read(source, mask, **reading)
    if electrodes is None:
        return _build_lead_table(waves, compute_standard_leads(waves.grid), [f"lead_{axis}" for axis in "xyz"])
    points = _parse_points(electrodes, 3, "electrodes", "(x, y, z)")
    names = [f"lead_{number}" for number in range(1, len(points) + 1)]
    return _build_lead_table(waves, _compute_lead_weights(waves.grid, points), names)


@propagate_trust
@validate_arguments
def electrograms(
    source: Source,
    pixels: ArrayLike,
    mask: ArrayLike | None = None,
    height: Height = 1.0,
    **reading: Unpack[PreprocessingOptions],
) -> "pd.DataFrame":
    """Compute unipolar electrograms at `pixels`. Subtract two for a bipolar electrogram.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    pixels : array_like
        The electrodes, as rows of (y, x) or (z, y, x) indices.
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    height : float
        Electrode height above a sheet, in pixels.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    DataFrame
        A row for each frame and a column for each electrode, in arbitrary units.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.electrograms(movie, [(16, 8)]).columns.tolist()
    ['frame', 'time_ms', 'at_16_8_au']
    """
    waves = read(source, mask, **reading)
    waves.grid.require_pixels("An electrogram at a pixel")
    shape = waves.mask.shape
    positions = _parse_points(pixels, len(shape), "pixels", "(y, x)" if len(shape) == 2 else "(z, y, x)")
    if (outside := ((positions < -0.5) | (positions > np.subtract(shape, 0.5))).any(1)).any():
        raise InputError(
            f"The pixel {tuple(positions[outside][0].tolist())} lies outside a frame of the shape {shape}."
        )
    names = ["_".join(["at", *(f"{index:g}" for index in position)]) for position in positions]
    if len(shape) == 2:
        positions = np.insert(positions, 0, height, 1)
    return _build_lead_table(waves, _compute_lead_weights(waves.grid, waves.grid.medium.to_world(positions)), names)


def compute_standard_leads(grid: Grid) -> np.ndarray:
    """Return the weights (3, pixels) of the leads along x, y and z."""
    tissue = grid.medium
    if grid.mask.ndim == 2:
        points = tissue.to_world(np.insert(np.argwhere(tissue.mask), 0, 0, 1))
    else:
        points = tissue.get_node_points()
    centre = (points.min(0) + points.max(0)) / 2
    offsets = ELECTRODE_DISTANCE * np.linalg.norm(points - centre, axis=1).max() * tissue.directions.T
    plus, minus = _compute_lead_weights(grid, centre + np.concatenate([offsets, -offsets])).reshape(2, 3, -1)
    minus[2] *= grid.mask.ndim != 2
    return plus - minus


def _parse_points(values: ArrayLike, width: int, name: str, axis_names: str) -> np.ndarray:
    rows = np.atleast_2d(as_numbers(values, name)).astype(float)
    if rows.ndim != 2 or rows.shape[1] != width or not len(rows) or not np.isfinite(rows).all():
        raise InputError(f"{name} must be finite rows of {axis_names}, not an array of the shape {np.shape(values)}.")
    return rows


def _build_lead_table(waves: Waves, weights: np.ndarray, names: list[str]) -> "pd.DataFrame":
    import pandas as pd

    signals = {f"{name}_au": signal for name, signal in zip(names, weights @ waves.flat.T, strict=True)}
    return pd.DataFrame(waves.get_time_columns(np.arange(len(waves))) | signals)


def _compute_lead_weights(grid: Grid, electrodes: np.ndarray) -> np.ndarray:
    """Return the weights (electrodes, pixels): each link between nodes adds its current times the lead field."""
    count, tissue = len(electrodes), grid.medium
    require_memory(
        4 * count * grid.mask.size, f"{count:,} leads", lambda fraction: f"{int(fraction * count):,} would fit."
    )
    weights = np.zeros((count, grid.mask.size), np.float32)
    if isinstance(tissue, NodeTissue):
        pairs, conductances = tissue.compute_links()
        conductances = conductances * grid.mask[pairs].all(1) * tissue.spacing**2
        for row, electrode in zip(weights, electrodes, strict=True):
            distance = np.linalg.norm(tissue.points - electrode, axis=1) / tissue.distance
            inverse_distance = 1 / np.maximum(distance, MIN_DISTANCE)
            contributions = conductances * (inverse_distance[pairs[:, 1]] - inverse_distance[pairs[:, 0]])
            row += np.bincount(pairs[:, 0], contributions, len(row)) - np.bincount(pairs[:, 1], contributions, len(row))
        return weights
    mask = grid.mask.reshape((1,) * (3 - grid.mask.ndim) + grid.mask.shape)
    for axis in range(3 - grid.mask.ndim, 3):
        step = np.eye(3, dtype=int)[axis]
        starts = np.argwhere(np.delete(mask, -1, axis) & np.delete(mask, 0, axis))
        sources, targets = (np.ravel_multi_index(tuple(ends.T), mask.shape) for ends in (starts, starts + step))
        tensor_row = (_get_tensor_row(tissue, sources, axis) + _get_tensor_row(tissue, targets, axis)) / 2
        midpoints = (starts + step / 2).astype(np.float32)
        for row, electrode in zip(weights, tissue.to_grid(electrodes).astype(np.float32), strict=True):
            displacement = electrode - midpoints
            squared = np.maximum(np.einsum("pi,pi->p", displacement, displacement), MIN_DISTANCE**2)
            contributions = np.einsum("pi,pi->p", tensor_row, displacement) / (squared * np.sqrt(squared))
            row[sources] += contributions
            row[targets] -= contributions
    return weights / tissue.spacing ** (3 - grid.mask.ndim)  # a sheet has unit thickness


def _get_tensor_row(tissue: Tissue, nodes: np.ndarray, axis: int) -> np.ndarray:
    """Return row `axis` of the diffusion tensor at each of `nodes`, in (z, y, x)."""
    unit = np.eye(3, dtype=np.float32)[axis]
    if tissue.fibres is None:
        return np.tile(tissue.d_along * unit, (len(nodes), 1))
    fibres = np.pad(tissue.fibres.reshape(-1, tissue.dimensions)[nodes], [(0, 0), (3 - tissue.dimensions, 0)])
    return tissue.d_across * unit + (tissue.d_along - tissue.d_across) * fibres[:, [axis]] * fibres
