"""Checks of the sheet network's training range. Outside it, outputs look plausible but are wrong."""

import functools
import math
from typing import Annotated, Literal

import numpy as np

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.errors import InputError, OutOfRangeError
from cardioviz.core.parameters import Parameter
from cardioviz.core.resources import require_memory
from cardioviz.core.units import SPACING
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State, require_state
from cardioviz.networks.catalogue import SheetRange, Weights, find_weights
from cardioviz.simulation.simulate import require_tissue_and_model

MU2 = 0.3
SIDE_MULTIPLE = 16
MAX_U, MAX_R = 1.2, 3.0
MIN_FIBROSIS_LIMIT = 0.05  # this fibrosis fraction has as long a boundary as any hand-drawn scar
BYTES_PER_PIXEL = 1500  # the peak of one float32 pass

Interval = Annotated[Literal[1, 2, 3], Parameter("Interval", "Time between frames. The network knows these three.")]
Precision = Annotated[
    Literal["auto", "float32", "bfloat16"],
    Parameter("Precision", "Floating-point type of the network. auto is bfloat16 where supported."),
]


def require_trained(tissue: Tissue, model: AlievPanfilov, weights: Weights | None = None) -> None:
    """Raise `OutOfRangeError` unless the sheet network was trained on such a `tissue` and `model`."""
    require_tissue_and_model(tissue, model)
    trained = (weights or find_weights("sheet")).range
    if message := find_model_violation(model, trained) or _find_tissue_violation(tissue, trained.fibrosis):
        raise OutOfRangeError(message)
    require_memory(
        BYTES_PER_PIXEL * tissue.mask.size,
        "The network on this sheet",
        lambda fraction: f"A square of side {int(0.95 * (fraction * tissue.mask.size) ** 0.5)} would fit.",
    )


def require_interval(interval: float) -> None:
    if interval not in (1, 2, 3):
        raise InputError(f"interval must be one of 1, 2, 3, not {interval!r}.")


def require_known_state(state: State, tissue: Tissue) -> None:
    u, r = require_state(state, tissue, AlievPanfilov())
    if u > MAX_U or r > MAX_R:
        raise OutOfRangeError(
            f"This state reaches u={u:.3g} and r={r:.3g}, and the network knows u up to {MAX_U} and r up to "
            f"{MAX_R}. Let the solver run it for 15 units first."
        )


def find_model_violation(model: AlievPanfilov, trained: SheetRange) -> str | None:
    """Return an error message if `model` is outside the `trained` range."""
    if not model.is_uniform:
        return "The network knows one k and one eps0 for the whole sheet. Only the solver takes a border zone."
    for preset in map(AlievPanfilov.preset, trained.presets):
        if np.allclose(list(vars(model).values()), list(vars(preset).values()), rtol=1e-6, atol=0):
            return None
    for name, value in {"a": trained.a, "mu1": trained.mu1, "mu2": MU2}.items():
        if not math.isclose(getattr(model, name), value, rel_tol=1e-6):
            return (
                f"The network was not trained at {name}={getattr(model, name):g} with these parameters. "
                f"Use a={trained.a:g}, mu1={trained.mu1:g} and mu2={MU2}"
                + "".join(f", or the {preset} preset unchanged" for preset in trained.presets)
                + "."
            )
    for name, (low, high) in {"k": trained.k, "eps0": trained.eps0}.items():
        if not low * (1 - 1e-6) <= getattr(model, name) <= high * (1 + 1e-6):
            return f"{name}={getattr(model, name):g} is outside the network's training. Use {low:g} to {high:g}."
    return None


@functools.lru_cache(maxsize=2)
def _find_tissue_violation(tissue: Tissue, fibrosis: float) -> str | None:
    if tissue.mask.ndim != 2:
        return "This network knows sheets (y, x), not volumes. Use the solver, or one layer of the tissue."
    if tissue.fibres is not None:
        return "The network knows no fibres. Leave them out, or use the solver."
    spacing = SPACING * tissue.d_along**0.5  # only the ratio of diffusivity to spacing squared enters a step
    if not math.isclose(tissue.spacing, spacing, rel_tol=1e-6):
        return (
            f"The network was trained at spacing {SPACING} and d_along 1, not {tissue.spacing:g} and "
            f"{tissue.d_along:g}. Use spacing={spacing:.7g}."
        )
    # If each pixel is scar with probability p, the fraction 2p(1 - p) of neighbour pairs differ.
    boundary_density = max(np.diff(tissue.mask, axis=axis).sum() / tissue.mask.size for axis in (0, 1))
    limit = max(fibrosis, MIN_FIBROSIS_LIMIT)
    if boundary_density > 1.1 * 2 * limit * (1 - limit):
        return f"The network knows fibrosis of up to {limit:.0%}, and this sheet is more ragged. Use the solver."
    return None
