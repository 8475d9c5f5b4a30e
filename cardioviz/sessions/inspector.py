"""The traces, beats and regions of interest of one preprocessed movie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis import Map, Waves, detect_beats, read
from cardioviz.analysis.beat_tables import BASELINE_FRACTION, measure_fiducial_times
from cardioviz.analysis.maps import format_column_name
from cardioviz.core.errors import InputError
from cardioviz.core.trust import attach_trust
from cardioviz.movies.movie import Movie

if TYPE_CHECKING:
    import pandas as pd

Regions = Mapping[str, ArrayLike] | ArrayLike
STATISTICS = {"mean": "mean", "std": "sd", "50%": "median", "min": "min", "max": "max"}


@dataclass(frozen=True, eq=False)
class Trace:
    """One pixel's `values` over `time`. `fiducial_times` has a time for each beat, and `beat_edges` one more."""

    time: np.ndarray
    values: np.ndarray
    fiducial_times: dict[str, np.ndarray]
    beat_edges: np.ndarray

    def find_beat(self, time: float) -> int | None:
        """Return the index of the whole beat that contains `time`, or None."""
        index = int(np.searchsorted(self.beat_edges, time, "right")) - 1
        return index if 0 <= index < len(self.beat_edges) - 1 else None


class MovieInspector:
    """Traces with their fiducial points, and statistics of regions of interest, as the analysis panel shows them.

    Pixels and regions are on the grid of `waves`, which is coarser than that of `raw` after binning. Regions are an
    array of labels with 0 for none, or boolean masks by name, which may overlap.

    Parameters
    ----------
    waves : Waves
        A result of `analysis.read`.
    raw : Movie or array_like, optional
        The source that was read, for traces in its own unit.
    binning : int
        The `binning` that it was read with.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.plane_wave(tissue), duration=90, interval=3)
    >>> inspector = cv.MovieInspector(cv.analysis.read(movie), movie)
    >>> list(inspector.compute_trace((16, 20)).fiducial_times)
    ['activation', 'peak', 'repolarisation']
    >>> inspector.summarize_regions(cv.analysis.apd(inspector.waves), {"all": tissue.mask})["pixel_count"].tolist()
    [1024]
    """

    def __init__(self, waves: Waves, raw: Any = None, binning: int = 1) -> None:
        self.waves, self.binning = waves if isinstance(waves, Waves) else read(waves), binning
        self.raw = raw.voltage if isinstance(raw, Movie) else raw
        record = self.waves.preprocessing
        self.signal_mask = self.waves.mask & (record.amplitude > 0) if record else self.waves.mask
        self._fiducial_times: dict[int, dict[str, np.ndarray]] = {}

    @cached_property
    def beats(self) -> "pd.DataFrame":
        """The table of `analysis.detect_beats`."""
        return detect_beats(self.waves)

    def get_fiducial_times(self, recovery: int = 90) -> dict[str, np.ndarray]:
        """Return the times (beat, pixels) of activation, peak and `recovery` % repolarisation, which are cached."""
        if recovery not in self._fiducial_times:
            self._fiducial_times = {recovery: measure_fiducial_times(self.waves, recovery)}
        return self._fiducial_times[recovery]

    def compute_trace(self, pixel: Sequence[int], is_raw: bool = False, recovery: int = 90) -> Trace:
        """Return the trace of `pixel`, which is (y, x) or (z, y, x), with repolarisation at `recovery` %."""
        shape, time = self.signal_mask.shape, self.waves.time
        if len(pixel) != len(shape) or not all(0 <= index < size for index, size in zip(pixel, shape, strict=True)):
            raise InputError(f"pixel={tuple(pixel)} is not an index of the frames, which have the shape {shape}.")
        mask, flat_index = np.zeros(shape, bool), np.ravel_multi_index(tuple(pixel), shape)
        mask.flat[flat_index] = True
        times = {name: values[:, flat_index] for name, values in self.get_fiducial_times(recovery).items()}
        starts = np.sort(np.where(np.isfinite(times["activation"]), times["activation"], self.beats.iloc[:, 1]))
        edges = time[[0, -1]][: 2 * len(starts)]
        if len(starts) > 1:
            starts = np.pad(starts, 1, "reflect", reflect_type="odd")
            edges = starts[1:] - BASELINE_FRACTION * np.diff(starts)
        return Trace(time, self._average_pixels(mask, is_raw), times, edges)

    def compute_region_traces(self, regions: Regions, is_raw: bool = False) -> "pd.DataFrame":
        """Return the time, and a column for each region with the mean of its pixels that have a signal."""
        import pandas as pd

        columns = {f"time_{self.waves.time_unit}": self.waves.time}
        for name, mask in self._get_region_masks(regions).items():
            columns[f"region_{name}"] = self._average_pixels(mask & self.signal_mask, is_raw)
        return attach_trust(pd.DataFrame(columns), self.waves.trust)

    def summarize_regions(self, values: Map, regions: Regions) -> "pd.DataFrame":
        """Return a row for each region, with statistics of the map `values` over the pixels where it is defined."""
        import pandas as pd

        if not isinstance(values, Map) or values.values.shape != self.signal_mask.shape:
            raise InputError(f"values must be a Map of this movie, with the shape {self.signal_mask.shape}.")
        columns, rows = [format_column_name(label, values.unit) for label in STATISTICS.values()], []
        for name, mask in self._get_region_masks(regions).items():
            statistics = pd.Series(values.values[mask], dtype=float).describe()
            rows.append([name, *statistics[list(STATISTICS)], int(statistics["count"]), values.name])
        return attach_trust(pd.DataFrame(rows, columns=["region", *columns, "pixel_count", "map"]), values.trust)

    def _get_region_masks(self, regions: Regions) -> dict[str, np.ndarray]:
        if not isinstance(regions, Mapping):
            labels = np.asarray(regions)
            regions = {str(int(label)): labels == label for label in np.unique(labels[labels > 0])}
        masks = {name: np.asarray(mask, bool) for name, mask in regions.items()}
        for name, mask in masks.items():
            if mask.shape != self.signal_mask.shape:
                raise InputError(
                    f"Region {name} has the shape {mask.shape}, but must have that of one frame after binning: "
                    f"{self.signal_mask.shape}."
                )
        return masks

    def _average_pixels(self, mask: np.ndarray, is_raw: bool) -> np.ndarray:
        if is_raw and self.raw is None:
            raise InputError("is_raw=True needs the source of waves. Pass it to MovieInspector as raw.")
        if not mask.any():
            return np.full(len(self.waves), np.nan)
        indices = np.nonzero(mask)
        box = [(axis.min(), axis.max() + 1) for axis in indices]
        mask = mask[*(slice(*limits) for limits in box)]
        if is_raw and self.binning > 1:
            mask = mask.repeat(self.binning, -2).repeat(self.binning, -1)
            box[-2:] = [(start * self.binning, stop * self.binning) for start, stop in box[-2:]]
        frames = np.asarray((self.raw if is_raw else self.waves.voltage)[:, *(slice(*limits) for limits in box)])
        return frames.mean(tuple(range(1, frames.ndim)), dtype=float, where=mask)
