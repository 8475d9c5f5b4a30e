"""A beat's activation map and ECG without the monodomain solver."""

import functools
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.analysis.ecg import Electrodes, get_electrode_weights, tabulate_leads
from cardioviz.analysis.maps import Grid, Map
from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.reference import measure_apd
from cardioviz.core.cache import cache_by_identity
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import validate_arguments
from cardioviz.geometry.tissue import Tissue
from cardioviz.simulation.heart.activation import BundleBlock, compute_paced_times, compute_sinus_times
from cardioviz.simulation.heart.eikonal import get_cluster_graph
from cardioviz.simulation.ionic.pacing import pace_cell

if TYPE_CHECKING:
    import pandas as pd

BEAT_MS, MAX_VARIANT_COUNT, TAIL_MS, PLATEAU_SHARE = 1200, 256, 100, 0.3
COUPLING_MM = 2.5  # over which current between cells evens out the time of repolarisation


@validate_arguments
def predict_activation(
    tissue: Tissue, cell: IonicModel, site: ArrayLike | None = None, block: BundleBlock = "none"
) -> Map:
    """Predict one beat's activation times with the eikonal model, which takes milliseconds after its first call.

    Parameters
    ----------
    tissue : Tissue
        In mm, with a velocity or a diffusivity.
    cell : IonicModel
        From `load_cell_model` or `assign_apd`.
    site : array_like, optional
        The pacing site (x, y, z), as in `tissue.coordinates`. By default, sinus rhythm.
    block : {'none', 'left', 'right'}
        The bundle branch that does not conduct in sinus rhythm.

    Returns
    -------
    Map
        In ms from the stimulus, and NaN where no wave arrives.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((5, 33)).assign_velocity(60), cv.load_cell_model("mitchell-schaeffer")
    >>> round(float(cv.analysis.predict_activation(tissue, cell, (0, 0, 0))[0, -1]), -1)
    60.0
    """
    if site is not None and block != "none":
        raise InputError(f"block={block!r} applies to sinus rhythm. Omit it, or omit site.")
    times = compute_sinus_times(tissue, cell, block)[0] if site is None else compute_paced_times(tissue, cell, site)
    values = np.full(tissue.shape, np.nan, np.float32)
    values[tissue.mask] = np.where(np.isfinite(times), times, np.nan)
    return Map("Activation time", values, "ms", Grid(tissue.mask, tissue.voxel_mm, tissue))


def predict_ecg(activation: Map, cell: IonicModel, electrodes: Electrodes = None) -> "pd.DataFrame":
    """Predict a beat's 12-lead ECG, from an activation map and the cell's action potential behind its front.

    Parameters
    ----------
    activation : Map
        From `predict_activation`.
    cell : IonicModel
        From `load_cell_model` or `assign_apd`.
    electrodes : dict, optional
        Other positions for some of the electrodes of `place_electrodes`.

    Returns
    -------
    DataFrame
        As from `compute_ecg`, with a row for each ms.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((5, 33)).assign_velocity(60), cv.load_cell_model("mitchell-schaeffer")
    >>> ecg = cv.analysis.predict_ecg(cv.analysis.predict_activation(tissue, cell, (0, 0, 0)), cell)
    >>> bool(ecg["I"][30] > 0)
    True
    """
    if not (isinstance(activation, Map) and activation.unit == "ms" and (tissue := activation.grid.tissue)):
        raise InputError("activation must be a map in ms on a tissue, such as one from predict_activation.")
    weights, times = get_electrode_weights(tissue, electrodes), activation.values[tissue.mask]
    if not (is_reached := np.isfinite(times)).any():
        raise InputError("activation has no time at any node.")
    potential, extensions = _get_action_potentials(tissue, cell)
    times = np.where(is_reached, times - np.nanmin(times), 0)
    recovery = times + extensions
    graph = get_cluster_graph(tissue)
    for _ in range(min(20, round(3 * (COUPLING_MM / tissue.spacing) ** 2))):
        recovery = graph.averaging @ recovery
    # The action potential rises at one time and falls at another, so each part is a convolution with a histogram.
    split, length = int(PLATEAU_SHARE * len(potential)), int(recovery.max()) + len(potential) + TAIL_MS
    steps, signals = np.diff(potential, prepend=potential[0]), np.zeros((length, len(weights)))
    steps[-1] -= steps.sum()
    for part, delays in ((steps[:split], times), (steps[split:], (recovery + split).clip(0))):
        bins, fractions = np.divmod(delays, np.float32(1))
        shares = np.stack([1 - fractions, fractions], 1) * is_reached[:, None]
        indices = bins.astype(np.int32)[:, None] + np.arange(2, dtype=np.int32)
        pointers = np.arange(0, shares.size + 1, 2, dtype=np.int32)
        binning = scipy.sparse.csc_array((shares.ravel(), indices.ravel(), pointers), (length, len(times)))
        signals += np.stack([np.convolve(binning @ row, part)[:length] for row in weights], 1)
    return tabulate_leads(tissue, np.arange(length, dtype=float), signals.cumsum(0))


@cache_by_identity
def _get_action_potentials(tissue: Tissue, cell: IonicModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the typical node's action potential at each ms, and by how many ms each node's is longer."""
    maps = [values[tissue.mask] for values in cell.parameters.values() if np.ndim(values)]
    rows = np.stack(maps or [np.zeros(np.count_nonzero(tissue.mask))], 1)
    rows = rows / (np.ptp(rows, axis=0) + 1e-30)
    samples = np.lexsort(rows.T)[np.linspace(0, len(rows) - 1, MAX_VARIANT_COUNT if maps else 1).astype(int)]
    traces = _pace_variants(cell.transform_maps(lambda values: values[tissue.mask][samples]))
    durations = np.array([measure_apd(trace, 1.0) for trace in traces.T])
    if not np.isfinite(durations).all():
        raise InputError(f"Some cells of {cell} do not fire, or do not repolarise within {BEAT_MS} ms. Use simulate.")
    typical = np.argsort(durations)[len(durations) // 2]
    nearest = scipy.spatial.KDTree(rows[samples]).query(rows)[1]
    return traces[: int(1.3 * durations[typical]), typical], (durations - durations[typical])[nearest].astype(
        np.float32
    )


@functools.lru_cache(maxsize=4)
def _pace_variants(cell: IonicModel) -> np.ndarray:
    return pace_cell(cell, BEAT_MS, 1, 1.0).voltage[:, 0]
