"""One colour scale for one or more maps."""

from dataclasses import replace

import numpy as np

from cardioviz.analysis import Map
from cardioviz.analysis.alternans import MIN_ALTERNANS
from cardioviz.analysis.rotor_density import ROTOR_DENSITY
from cardioviz.core.errors import InputError
from cardioviz.viz.colours import MAP_COLOURMAP, SIGNED_MAP_COLOURMAP, ColourScale

OUTLIER_FRACTION = 0.02  # of a map's pixels, at each end of its range


def align_maps(*maps: Map) -> list[Map]:
    """Make one measurement of several recordings comparable: activation times count from each map's earliest.

    Parameters
    ----------
    *maps : Map
        In one unit. Any but activation times are returned unchanged.

    Returns
    -------
    list of Map
        The earliest activation is the 2nd percentile, which a few outliers do not move.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.plane_wave(tissue), duration=90, interval=3)
    >>> first, second = cv.align_maps(cv.analysis.activation_time(movie), cv.analysis.activation_time(movie[2:]))
    >>> second.name
    'Activation delay'
    """
    if len(units := dict.fromkeys(values.unit for values in maps)) > 1:
        raise InputError(f"The maps are in {' and '.join(units)}. Give each recording its interval_ms and pixel_mm.")
    return [
        replace(values, name="Activation delay", values=values.values - _compute_range(values)[0])
        if values.name == "Activation time" and np.isfinite(values.values).any()
        else values
        for values in maps
    ]


def compute_map_scale(*maps: Map) -> ColourScale:
    """Return a scale that covers all `maps` but for outliers. That of alternans is diverging, and centred on 0."""
    ranges = [_compute_colour_range(own) for own in maps if np.isfinite(own.values).any()] or [(0.0, 1.0)]
    low, high = float(np.min(ranges)), float(np.max(ranges))
    if maps[0].name.endswith("alternans"):
        limit = max(-low, high, 2 * MIN_ALTERNANS.get(maps[0].unit, 1))  # so that noise is not shown as alternans
        return ColourScale(SIGNED_MAP_COLOURMAP, -limit, limit)
    return ColourScale(MAP_COLOURMAP, low, max(high, low + 1e-3 * abs(low) + 1e-9))


def is_activation(values: Map) -> bool:
    return values.name.startswith("Activation")


def _compute_colour_range(values: Map) -> tuple[float, float]:
    """The peaks of a density are no outliers, and nor is a simulated heart's earliest site."""
    if values.name == ROTOR_DENSITY:
        return 0, float(np.nanmax(values.values)) or 1
    low, high = _compute_range(values)
    is_simulated_heart = values.grid.tissue and values.values.ndim != 2
    return float(np.nanmin(values.values)) if is_simulated_heart and is_activation(values) else low, high


def _compute_range(values: Map) -> tuple[float, float]:
    low, high = np.quantile(values.values[np.isfinite(values.values)], [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION])
    return float(low), float(high)
