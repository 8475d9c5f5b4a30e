"""A user's movies as training media. The initial network denoises them, so that they can serve as targets."""

from pathlib import Path

import numpy as np

import cardioviz as cv
from cardioviz.inference.inpainting.recordings.normalized import NormalizedMovie
from cardioviz.inference.inpainting.recordings.restorer import read_whole_movie
from cardioviz.inference.inpainting.resampling import resample
from cardioviz.movies.camera import CAMERA_SUFFIXES
from cardioviz.movies.loading import RUN_SUFFIXES, read_movie
from cardioviz_training.recording.media import FRAME_COUNT, Medium, encode_bytes
from cardioviz_training.waves.recipe import RecordingRecipe

CYCLE_COUNT = 4  # in one medium


def load_user_movies(directory: Path, recipe: RecordingRecipe) -> list[NormalizedMovie]:
    if not directory.is_dir():
        raise cv.InputError(f"movies={directory} is not a directory. Give the directory that holds the movie files.")
    suffixes = [suffix for suffix in CAMERA_SUFFIXES + RUN_SUFFIXES if suffix != ".gsh"]  # a .gsd file's header
    paths = [path for path in sorted(directory.glob("[!.]*")) if path.suffix.lower() in suffixes]
    if not paths:
        raise cv.InputError(f"{directory} holds no movie. The known suffixes are {', '.join(suffixes)}.")
    movies = []
    for path in paths:
        try:
            is_run = path.suffix.lower() in RUN_SUFFIXES
            source = read_movie(path) if is_run else cv.read_camera_movie(path, recipe.axes, recipe.variable)
            result = cv.denoise_movie(source, weights=recipe.start_path, device=recipe.device)
            if not result.trust.accepted:
                raise cv.InputError(result.trust.reason)
            movies.append(read_whole_movie(result.movie)[1])
        except cv.InputError as error:
            raise cv.InputError(f"Cannot train on {path.name}. {error}") from error
    return movies


def sample_medium(movies: list[NormalizedMovie], seed: int, size: int) -> Medium:
    """Return a few cycles of a square part of one of the `movies`, resampled to the size of a simulation."""
    rng = np.random.default_rng(seed)
    movie = movies[rng.integers(len(movies))]
    period, side = movie.period or len(movie.frames), min(movie.tissue.shape)
    extent = np.array([min(round(CYCLE_COUNT * period), len(movie.frames)), side, side])
    starts = rng.integers(movie.frames.shape - extent + 1)
    box = [slice(start, start + length) for start, length in zip(starts, extent, strict=True)]
    frames = resample(movie.frames[*box], (FRAME_COUNT, size, size))
    tissue = resample(movie.tissue[None, *box[1:]].astype(np.float32), (1, size, size))[0] > 0.5
    return Medium(encode_bytes(frames), tissue, period * FRAME_COUNT / extent[0])
