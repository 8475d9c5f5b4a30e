"""A stated action potential duration, with the ventricles' gradients."""

import functools
from typing import Annotated

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.reference import measure_apd
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.geometry.landmarks import get_landmarks
from cardioviz.geometry.tissue import Tissue
from cardioviz.simulation.ionic.cable import require_single_cell
from cardioviz.simulation.ionic.pacing import pace_cell

Apd = Annotated[
    float | None, Parameter("APD", "Mean APD90 in ms; by default 310, or 200 on a surface.", 20, 1000, step=10)
]
Gradient = Annotated[float, Parameter("Gradient", "Difference in APD90, as a share of its mean.", -0.5, 0.5, step=0.02)]
VENTRICULAR_APD_MS, ATRIAL_APD_MS = 310.0, 200.0
# What sets the APD and leaves the upstroke alone: the delayed rectifiers, or in a phenomenological model one constant.
REPOLARISING_CURRENTS, PLATEAU_CONSTANTS = ("IKr", "IKs", "IK", "Ix1"), ("tau_close", "tau_w_plus", "mu1")
FACTORS = np.geomspace(1 / 16, 16, 81)
BEAT_MS, FRAME_MS = 1200.0, 0.5


@validate_arguments
def assign_apd(
    tissue: Tissue, cell: IonicModel, apd: Apd = None, transmural: Gradient = 0.12, apicobasal: Gradient = 0.06
) -> IonicModel:
    """`cell` with a stated action potential duration, and in ventricles the gradients that give an upright T wave.

    It scales the delayed rectifier currents, or the plateau's time constant. Apply a drug to the result.

    Parameters
    ----------
    tissue : Tissue
        In mm, on the grid that the run will have. Only ventricles get gradients.
    cell : IonicModel
        From `load_cell_model`.
    apd : float, optional
        The mean APD90 in ms, of a single cell's first beat from rest. By default 310, or 200 on a surface.
    transmural : float
        How much longer it is on the endocardium than on the epicardium, as a share of `apd`.
    apicobasal : float
        How much longer it is at the base than at the apex, as a share of `apd`.

    Returns
    -------
    IonicModel
        For ventricles, with a map in the tissue's shape.

    Examples
    --------
    >>> cv.assign_apd(cv.Tissue.from_size((10, 10)), cv.load_cell_model("mitchell-schaeffer"), 250).is_uniform
    True
    """
    require_single_cell(cell)
    mean = apd or get_default_apd(tissue)
    targets = np.full(tissue.shape if tissue.anatomy and (transmural or apicobasal) else (), mean)
    if targets.ndim:
        landmarks = get_landmarks(tissue)
        offsets = apicobasal * landmarks.height - transmural * landmarks.depth
        targets[tissue.mask] = np.round(mean * (1 + offsets - offsets.mean()))
    factors, durations = _measure_durations(cell)
    if targets.min() < durations[0] or targets.max() > durations[-1]:
        raise InputError(
            f"apd={mean:g} needs {targets.min():.0f} to {targets.max():.0f} ms, but {cell} reaches {durations[0]:.0f} "
            f"to {durations[-1]:.0f} ms. Change apd, or reduce the gradients."
        )
    return _scale_repolarisation(cell, np.exp(np.interp(targets, durations, np.log(factors))))


def get_default_apd(tissue: Tissue) -> float:
    return ATRIAL_APD_MS if tissue.is_thin and not tissue.is_grid else VENTRICULAR_APD_MS


def _scale_repolarisation(cell: IonicModel, factors: np.ndarray) -> IonicModel:
    if currents := [name for name in REPOLARISING_CURRENTS if name in cell.currents]:
        return cell.scale_currents(**dict.fromkeys(currents, factors))
    for name in cell.equations.constants:
        if name.rpartition(".")[2] in PLATEAU_CONSTANTS:
            return cell.replace_parameters(**{name: cell.get_parameter(name) * factors})
    raise InputError(
        f"{cell.name} has none of {', '.join(REPOLARISING_CURRENTS + PLATEAU_CONSTANTS)}, by which the APD is set. "
        "Give one of its own parameters a map with replace_parameters."
    )


@functools.lru_cache(maxsize=16)
def _measure_durations(cell: IonicModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the factors around 1 over which APD90 is monotonic, and those durations, the shortest first."""
    traces = pace_cell(_scale_repolarisation(cell, FACTORS), BEAT_MS, 1, FRAME_MS).voltage[:, 0]
    durations, middle = np.array([measure_apd(trace, FRAME_MS) for trace in traces.T]), len(FACTORS) // 2
    slopes = np.sign(np.diff(durations))
    breaks = np.flatnonzero(np.concatenate([[True], slopes != slopes[middle], [True]]))
    kept = np.arange(breaks[breaks <= middle].max(), breaks[breaks > middle].min())
    kept = kept[np.argsort(durations[kept])]
    if not np.isfinite(durations[kept]).all():
        raise InputError(f"{cell} has no action potential that ends within {BEAT_MS:g} ms, so its APD cannot be set.")
    return FACTORS[kept], durations[kept]
