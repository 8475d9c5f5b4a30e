"""A source with its preprocessing options, which is read once, and the code that repeats the reading."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image

import cardioviz as cv
from cardioviz.extension import Reporter, RunSource, compute_denoising_panes, has_heart_surface, read_nodes
from napari_cardioviz.layers import VERDICT_KEY, get_finest_data
from napari_cardioviz.script import Script, format_call

GAP_FRACTION = 0.06  # of the first recording's width, between it and the second


@dataclass(eq=False)
class MovieInput:
    """`options` are keywords of `analysis.read`. `start_ms` is the offset of an interleaved channel."""

    name: str
    source: Image | RunSource
    options: dict[str, Any]
    mask: np.ndarray | None = None
    start_ms: float = 0.0
    denominator: MovieInput | None = None
    is_denoised: bool = False
    panes: dict[str, np.ndarray] = field(default_factory=dict, init=False)  # of the denoising, by title
    movie: Any = field(default=None, init=False)
    inspector: cv.MovieInspector = field(init=False)

    def __post_init__(self) -> None:
        self.is_layer, self.is_read = isinstance(self.source, Image), False
        self.movie = get_finest_data(self.source) if self.is_layer else None
        self._get_movie = (lambda _: self.movie) if self.is_layer else self.source.plan_movie()
        self._metadata = getattr(self.source, "metadata", {})
        self._trust = self._metadata.get(VERDICT_KEY)

    def matches(self, other: MovieInput | None) -> bool:
        """Return whether `other` has the same data and options, so that it need not be read."""
        return (
            other is not None
            and (self.source, self.options, self.start_ms) == (other.source, other.options, other.start_ms)
            and self.is_denoised == other.is_denoised
            and (self.movie is other.movie or not self.is_layer)
            and np.array_equal(self.mask, other.mask)  # type: ignore[arg-type]
            and (self.denominator.matches(other.denominator) if self.denominator else not other.denominator)
        )

    @property
    def has_anatomy(self) -> bool:
        """Whether it is from a camera. The layer of a simulation has an interval in model units."""
        record = self.inspector.waves.preprocessing
        return bool(self.is_layer and record and not record.is_normalized and "interval" not in self._metadata)

    @property
    def _is_timed(self) -> bool:
        """Whether the frames are wrapped in a `CameraMovie`, which then has their times."""
        return self.is_layer and bool(self.start_ms or (self.denominator and self.denominator.start_ms))

    def _get_read_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name != "interval_ms" or not self._is_timed}

    def _load_movie(self, progress: Reporter) -> Any:
        self.movie = movie = self._get_movie(progress)
        if self._is_timed:
            interval = self.options["interval_ms"]
            movie = cv.CameraMovie(movie, interval, time=self.start_ms + interval * np.arange(len(movie)))
        return cv.analysis.compute_ratio(movie, self.denominator._load_movie(progress)) if self.denominator else movie

    def read_waves(self, progress: Reporter) -> cv.analysis.Waves:
        """Preprocess the source on the first call, which may be on any thread."""
        if not self.is_read:
            movie = self._load_movie(progress)
            read = read_nodes if has_heart_surface(movie) else cv.analysis.read
            restored = cv.denoise_movie(movie, progress=progress) if self.is_denoised else None
            self.panes = compute_denoising_panes(movie, restored) if restored else {}
            waves = read(restored.movie if restored else movie, self.mask, **self._get_read_options())
            trust = waves.trust or self._trust or (self.denominator and self.denominator._trust)
            self.inspector = cv.MovieInspector(
                waves.replace_attributes(trust=trust), movie, self.options.get("binning", 1)
            )
            self.is_read = True
        return self.inspector.waves

    def format_reading(self, prefix: str) -> list[str]:
        """Return the lines that define `waves` and `inspector` from `movie`, each name after `prefix`."""
        movie, lines = f"{prefix}movie", []
        if self._is_timed:
            lines += ["import numpy as np", self._format_timing(movie)]
        if self.denominator:
            lines += [self.denominator._format_timing("denominator")] if self._is_timed else []
            lines.append(f"{movie} = cv.analysis.compute_ratio({movie}, denominator)")
        lines += [f"{prefix}restored = cv.denoise_movie({movie})"] * self.is_denoised
        arguments = [f"{prefix}restored" if self.is_denoised else movie] + ["mask"] * (self.mask is not None)
        inspector = format_call("cv.MovieInspector", f"{prefix}waves", movie, binning=self.options.get("binning"))
        return [
            *lines,
            f"{prefix}waves = {format_call('cv.analysis.read', *arguments, **self._get_read_options())}",
            f"{prefix}inspector = {inspector}",
        ]

    def _format_timing(self, name: str) -> str:
        interval = self.options["interval_ms"]
        times = f"{self.start_ms} + {interval} * np.arange(len({name}))"
        return f"{name} = cv.CameraMovie({name}, {interval}, time={times})"

    def add_script_inputs(self, script: Script, name: str) -> None:
        if self.is_layer:
            script.add_layer_input(name, self.source)
        else:
            script.inputs[name] = self.movie
        if self.mask is not None:
            script.inputs["mask"] = self.mask
        if self.denominator:
            self.denominator.add_script_inputs(script, "denominator")

    def compute_grid_matrix(self, left: MovieInput | None = None) -> np.ndarray:
        """Return the affine matrix from the measured grid to the source's indices, or to those beside `left`."""
        waves, binning = self.inspector.waves, self.inspector.binning
        matrix, size = np.eye(waves.mask.ndim + 2), float(binning)
        if left:
            other = left.inspector.waves
            if waves.grid.pixel_mm and other.grid.pixel_mm:
                size = left.inspector.binning * waves.grid.pixel_mm / other.grid.pixel_mm
            if waves.time_unit == other.time_unit and min(len(waves), len(other)) > 1:
                matrix[0, 0] = waves.interval / other.interval
            matrix[-2, -1] = (1 + GAP_FRACTION) * left.inspector.raw.shape[-1]
        matrix[-3, -3] = matrix[-2, -2] = size
        matrix[-3:-1, -1] += (size - 1) / 2
        return matrix


@dataclass(frozen=True, eq=False)
class MovieView:
    """An input on the canvas. `matrix` transforms its measured grid, with the time axis, to the world."""

    name: str
    inspector: cv.MovieInspector
    matrix: np.ndarray
    output: Any = None

    def find_pixel(self, position: Any) -> tuple[int, ...] | None:
        """Return the index of the pixel at the world `position`, or None."""
        shape = self.inspector.signal_mask.shape
        if len(position) < len(shape):
            return None
        indices = np.linalg.solve(self.matrix[1:, 1:], [*position[-len(shape) :], 1])[:-1].round().astype(int)
        return tuple(indices.tolist()) if ((indices >= 0) & (indices < shape)).all() else None
