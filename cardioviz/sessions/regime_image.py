"""A sweep's regime map as the background image of the lab's parameter pad."""

from pathlib import Path

import numpy as np

from cardioviz.analysis.tables import DEFAULT_SWEEP_PATH, regimes
from cardioviz.core.errors import InputError
from cardioviz.plot.regimes import COLOURS, LABELS, RegimeMap

REGIME_LEGEND = {LABELS[regime]: colour for regime, colour in COLOURS.items()}
IMAGE_SIZE = 200


def render_regime_image(
    path: Path | None, k_range: tuple[float, float], log_eps0_range: tuple[float, float]
) -> np.ndarray:
    """Return 8-bit RGBA (log10 eps0, k, 4) of the sweep table at `path`, or of the shipped one if it is None."""
    regime_map = RegimeMap.from_table(regimes(path or DEFAULT_SWEEP_PATH))
    rows = np.searchsorted(regime_map.log_eps0, np.linspace(*log_eps0_range, IMAGE_SIZE))
    columns = np.searchsorted(regime_map.k, np.linspace(*k_range, IMAGE_SIZE))
    image = np.pad(regime_map.compute_colours(), [(1, 1), (1, 1), (0, 0)])[rows][:, columns]
    if not image.any():
        raise InputError(f"{path} lies outside the pad, which shows k from {k_range[0]:g} to {k_range[1]:g}.")
    return (255 * image).astype(np.uint8)
