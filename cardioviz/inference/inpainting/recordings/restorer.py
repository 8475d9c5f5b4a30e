"""What denoising, inpainting and extrapolation share: their input, their candidates and their result."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import scipy

from cardioviz.core.errors import InputError
from cardioviz.core.progress import Progress, Reporter
from cardioviz.core.resources import require_memory
from cardioviz.core.trust import Origin, Trust
from cardioviz.inference.inpainting.inputs import Frames, find_background, require_sides
from cardioviz.inference.inpainting.intervals import compute_bounds
from cardioviz.inference.inpainting.recordings.interpolation import build_interpolator, smooth_frames
from cardioviz.inference.inpainting.recordings.normalized import NormalizedMovie, normalize_movie
from cardioviz.inference.inpainting.recordings.validation import Candidate
from cardioviz.inference.inpainting.results import Scale
from cardioviz.movies.camera import CameraMovie, as_frames
from cardioviz.movies.movie import Movie
from cardioviz.networks.catalogue import find_weights

if TYPE_CHECKING:
    from cardioviz.inference.inpainting.recordings.windows import RecordingNetwork, WindowScale

MIN_FRAMES = 8
BYTES_PER_SAMPLE, BYTES_PER_PIXEL = 56, 2500  # the second is the peak of one pass
NETWORK, GAUSSIAN, BIHARMONIC = "network", "Gaussian smoothing", "biharmonic interpolation"


def require_restoration_memory(shape: tuple[int, ...]) -> None:
    require_memory(
        BYTES_PER_SAMPLE * np.prod(shape, dtype=float) + BYTES_PER_PIXEL * np.prod(shape[-2:], dtype=float),
        f"Restoring {' × '.join(map(str, shape))} pixels",
        lambda fraction: f"Crop the movie or cut it to {fraction:.0%} of its size.",
    )


def as_movie(source: Frames) -> Movie:
    """Return `source` as a movie, without reading a lazy one."""
    source = source.as_movie() if hasattr(source, "as_movie") else source
    return source if isinstance(source, Movie) else CameraMovie(as_frames(source, "movie"))


def read_whole_movie(movie: Movie) -> tuple[np.ndarray, NormalizedMovie]:
    """Return the values of `movie`, and their normalisation. A large area of NaN at the border is background."""
    require_restoration_memory(movie.voltage.shape)
    values = as_frames(movie.voltage, "movie")
    require_sides(values.shape)
    is_finite = np.isfinite(values)
    pixels = is_finite.any(0) & movie.tissue.mask
    frame_count = int((is_finite & pixels).any((1, 2)).sum())
    if frame_count < MIN_FRAMES:
        raise InputError(f"movie has too few frames with values: {frame_count}. Give {MIN_FRAMES} or more, time first.")
    observed = pixels if np.array_equal(is_finite.all(0) & pixels, pixels) else is_finite & pixels
    tissue = movie.tissue.mask & ~find_background(~is_finite.any(0))
    return values, normalize_movie(values, observed, tissue, movie.model is not None)


@dataclass
class Restorer:
    """The network for one task. `stage` is the range of the task's progress that the next passes cover."""

    task: str
    weights: Any
    device: str
    precision: str
    progress: Reporter
    stage: tuple[float, float] = (0.0, 0.0)

    @functools.cached_property
    def network(self) -> "RecordingNetwork":
        from cardioviz.inference.inpainting.recordings.windows import RecordingNetwork

        def report(done: float) -> None:
            self.progress(Progress(self.stage[0] + done * (self.stage[1] - self.stage[0])))

        return RecordingNetwork(find_weights("recording", self.weights), self.device, self.precision, report)

    def prepare_estimates(
        self, movie: NormalizedMovie, hop: int | None = None
    ) -> tuple[Callable[[Candidate], np.ndarray], Callable[["WindowScale"], np.ndarray]]:
        """Return the functions that compute a candidate's estimate of `movie`, and the network's spread at a scale."""
        restore = functools.cache(
            lambda scale: self.network.restore_movie(movie.frames, movie.observed, movie.tissue, scale, hop)
        )
        get_interpolator = functools.cache(lambda: build_interpolator(movie.pixels, movie.tissue, 2))

        def compute_estimate(candidate: Candidate) -> np.ndarray:
            if candidate.name == GAUSSIAN:
                return smooth_frames(movie.frames, movie.observed, *candidate.options)
            if candidate.name == BIHARMONIC:
                (sigma,) = candidate.options
                frames = scipy.ndimage.gaussian_filter1d(movie.frames, sigma, axis=0) if sigma else movie.frames
                return get_interpolator()(frames)
            mean = restore(candidate.scale)[0]
            if candidate.options:  # the network does not reproduce measured pixels exactly
                return mean + get_interpolator()((movie.frames - mean) * movie.observed)
            return mean

        return compute_estimate, lambda scale: restore(scale)[1]

    def assemble_result(
        self, source: Movie, movie: NormalizedMovie, scale: "WindowScale", *arrays: np.ndarray, trust: Trust
    ) -> dict[str, Any]:
        """Return the fields of an `Estimate` from the mean and the spread, and a movie like `source` of the mean."""
        mean, spread = arrays
        checksum = find_weights("recording", self.weights).checksum
        if source.time_unit == "model":  # a movie of that cell would need its r
            time_ms = cast(np.ndarray, source.time_ms)
            source = CameraMovie(mean, float(np.diff(time_ms)[0]) if len(mean) > 1 else None, time=time_ms)
        result = source.replace_attributes(fields={next(iter(source.fields)): mean}, trust=trust, final_state=None)
        self.progress(Progress(1.0, mean))
        return dict(
            zip(("lower", "upper"), compute_bounds(mean, spread, False), strict=True),
            mean=mean,
            spread=spread,
            draws=mean[None],
            trust=trust,
            seed=0,
            scale=replace(
                Scale(1, scale.step, 1 / scale.shrink),
                inverted=bool(movie.levels.gain.flat[0] < 0),
                period=movie.period,
            ),
            origin=Origin(self.task, checksum, {"precision": self.precision}),
            movie=result,
        )
