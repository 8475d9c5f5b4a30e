"""The scalar fields that colour a 3D scene: a state variable, phase or time since activation; and filaments."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cardioviz.analysis.filament_tracing import trace_filaments
from cardioviz.analysis.phases import PhasePlane, compute_phase_plane
from cardioviz.analysis.waves import read, read_nodes
from cardioviz.core.units import MS_PER_UNIT
from cardioviz.geometry.sampling import Sampler
from cardioviz.movies.checks import EXCITATION_THRESHOLD
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.viz import colours
from cardioviz.viz.colours import MAP_COLOURMAP, PHASE_COLOURMAP

MAX_AGE_MS, BAND_MS = 500, 25  # the band boundaries are isochrones


class ActivationAgeTracker:
    """Computes the time since each node's last activation. It caches the result, so the next frame costs one step."""

    def __init__(self) -> None:
        self._voltage: np.ndarray | None = None
        self._activation_time = np.zeros(0)

    def compute_ages(self, history: Sequence[tuple[float, np.ndarray]]) -> np.ndarray:
        """Return the ages in ms at the last (time, voltage) of `history`, or infinity beyond `MAX_AGE_MS`."""
        now, first = history[-1][0], len(history) - 1
        while first and history[first][1] is not self._voltage and (now - history[first][0]) * MS_PER_UNIT < MAX_AGE_MS:
            first -= 1
        if history[first][1] is not self._voltage:
            self._activation_time = np.full(history[0][1].size, -np.inf)
        for (previous_time, previous), (time, voltage) in zip(history[first:], history[first + 1 :], strict=False):
            rising = np.flatnonzero((voltage > EXCITATION_THRESHOLD) & (previous <= EXCITATION_THRESHOLD))
            low, high = previous.ravel()[rising], voltage.ravel()[rising]
            delay = (time - previous_time) * (EXCITATION_THRESHOLD - low) / (high - low)
            self._activation_time[rising] = previous_time + delay
        self._voltage, ages = history[-1][1], (now - self._activation_time) * MS_PER_UNIT
        return np.where(ages < MAX_AGE_MS, ages, np.inf).reshape(self._voltage.shape)


@dataclass(frozen=True, eq=False)
class ScalarFieldSource:
    """A movie of one frame, `moment`, with its `ages` from an `ActivationAgeTracker` if they are displayed."""

    moment: Movie
    ages: np.ndarray | None = None
    pair: Movie | None = None  # `moment` and an adjacent frame, for a cell whose phase comes from the slope

    @classmethod
    def from_movie(cls, movie: Movie, index: int, with_ages: bool) -> ScalarFieldSource:
        history = movie[: range(len(movie))[index] + 1]
        pair = movie[max(len(history), 2) - 2 :][:2] if movie.time_unit == "ms" else None
        if not with_ages:
            return cls(history[-1:], pair=pair)
        time = history.time if history.time_ms is None else history.time_ms
        waves = read_nodes(history[max(0, int(np.searchsorted(time, time[-1] - MAX_AGE_MS)) - 1) :])
        ages = ActivationAgeTracker().compute_ages(list(zip(waves.time / MS_PER_UNIT, waves.flat, strict=True)))
        return cls(history[-1:], waves.grid.expand(ages, np.inf), pair)

    @cached_property
    def plane(self) -> PhasePlane:
        return PhasePlane(*(field[-1:] for field in compute_phase_plane(read(self.pair or self.moment), "auto")))

    @cached_property
    def filaments(self) -> Any:
        source = self.pair or self.moment
        filaments = trace_filaments(read(source))
        lines = itertools.compress(filaments.to_polylines(), filaments.first_frames == len(source) - 1)
        return build_polylines([self.moment.tissue.to_world(line) for line in lines])


def build_polylines(lines: list[np.ndarray]) -> Any:
    import pyvista as pv

    ends = np.cumsum([len(line) for line in lines], dtype=int)
    cells = [np.r_[len(line), end - len(line) : end] for line, end in zip(lines, ends, strict=True)]
    return pv.PolyData(np.concatenate(lines), lines=np.concatenate(cells)) if lines else pv.PolyData()


def sample_field(
    source: State | ScalarFieldSource, field: str, sampler: Sampler, scar_mask: np.ndarray | None
) -> np.ndarray:
    """Return `field` at the points of `sampler`, and NaN on scar. Phase and age jump, so they are not interpolated."""
    if isinstance(source, State) or field in source.moment.fields:
        values = sampler(source[field] if isinstance(source, State) else source.moment[field][0])
    elif field == "phase":
        values = np.arctan2(sampler(source.plane.lag), sampler(source.plane.voltage) - EXCITATION_THRESHOLD)
    else:
        assert source.ages is not None
        values = np.minimum(source.ages.ravel()[sampler.nearest], 2 * MAX_AGE_MS)
    return np.where(find_scar_points(sampler, scar_mask), np.nan, values)


def find_scar_points(sampler: Sampler, scar_mask: np.ndarray | None) -> np.ndarray:
    """Return which points lie in the tissue's own scar, or in `scar_mask`."""
    return sampler.is_scar if scar_mask is None else sampler.is_scar | scar_mask.ravel()[sampler.nearest]


def get_colour_options(field: str, scale: colours.ColourScale | None = None) -> dict[str, Any]:
    """Return the `add_mesh` keywords for the colours of `field`, whose `scale` is by default Aliev-Panfilov's."""
    if field == "anatomy":
        return {"cmap": list(colours.SURFACE_COLOURS.values()), "clim": (0.5, 4.5)}
    scar, uninterpolated = {"nan_color": colours.SCAR}, {"interpolate_before_map": False}
    if field == "phase":
        return {"cmap": PHASE_COLOURMAP, "clim": (-3.1416, 3.1416)} | scar | uninterpolated
    if field == "activation":
        bands = {"n_colors": MAX_AGE_MS // BAND_MS, "above_color": colours.RESTING}
        return {"cmap": f"{MAP_COLOURMAP}_r", "clim": (0, MAX_AGE_MS)} | bands | scar | uninterpolated
    colourmap, low, high = scale or (colours.FIELD_COLOURMAPS[field], 0, colours.FIELD_PEAKS[field])
    return {"cmap": colourmap, "clim": (low - 2 * colours.REST_OFFSET * (high - low), high)} | scar
