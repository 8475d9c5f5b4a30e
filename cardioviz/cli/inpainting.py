"""The `denoise`, `inpaint`, `extrapolate` and `reconstruct` commands."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import cardioviz as cv
from cardioviz.cli.commands import Options, Overwrite
from cardioviz.cli.option_groups import MASK_HELP, Preset
from cardioviz.cli.options import OptionsOf
from cardioviz.cli.report import divert_on_conflict, print_trust, show_progress
from cardioviz.core.parameters import Parameter
from cardioviz.geometry.masks import read_mask
from cardioviz.io.estimates import ESTIMATE_SUFFIXES, write_estimate
from cardioviz.movies.camera import CAMERA_SUFFIXES
from cardioviz.movies.loading import read_movie
from cardioviz.storage.arrays import read_array
from cardioviz.storage.atomic import require_writable

MOVIE_HELP = f"{', '.join(CAMERA_SUFFIXES)}, or a saved run"
Output = Annotated[Path, typer.Argument(help=f"The file to write: {', '.join(ESTIMATE_SUFFIXES)}.")]
ReadOptions = Annotated[Options, OptionsOf(cv.read_camera_movie, "Reading")]
WriteOptions = Annotated[Options, OptionsOf(write_estimate, "File")]


@dataclass(frozen=True)
class HiddenPixels:
    hidden: Annotated[Path | None, Parameter("Hidden", f"{MASK_HELP} on what was not measured.")] = None
    square: Annotated[float | None, Parameter("Square", "Hide a centred square of this area fraction.")] = None
    electrodes: Annotated[int | None, Parameter("Electrodes", "Hide all but a grid with this pitch, in pixels.")] = None

    def build(self, shape: tuple[int, ...]) -> np.ndarray | None:
        masks = [read_mask(self.hidden)] if self.hidden else []
        masks += [] if self.square is None else [cv.centred_square(shape, self.square)]
        masks += [] if self.electrodes is None else [cv.between_electrodes(shape, self.electrodes)]
        if len(masks) > 1:
            raise cv.InputError("Give one of --hidden, --square and --electrodes.")
        return masks[0] if masks else None


@dataclass(frozen=True)
class KnownProperties:
    mask: Annotated[Path | None, Parameter("Mask", f"{MASK_HELP} on tissue. The rest is background.")] = None
    preset: Annotated[Preset | None, Parameter("Preset", "The cell's parameters; fitted if not given.")] = None


def inpaint(
    movie: Annotated[Path, typer.Argument(help=f"The frames: {MOVIE_HELP}.")],
    output: Output,
    hidden_options: Annotated[Options, OptionsOf(HiddenPixels, "Hidden pixels, besides any NaN")],
    known_properties: Annotated[Options, OptionsOf(KnownProperties, "Tissue and cell")],
    run: Annotated[Options, OptionsOf(cv.inpaint, "Run")],
    reader_options: ReadOptions,
    writer_options: WriteOptions,
    overwrite: Overwrite = False,
) -> None:
    """Inpaint the unmeasured pixels of a movie, and print the verdict."""
    require_writable(output, ESTIMATE_SUFFIXES, overwrite)
    source = read_movie(movie, **reader_options)
    frames = source.voltage
    hidden = HiddenPixels(**hidden_options).build(frames.shape[-2:])
    if hidden is None and np.isfinite(frames).all():
        raise cv.InputError(f"{movie.name} has no NaN, so say what is hidden: --hidden, --square or --electrodes.")
    tissue = cv.Tissue(read_mask(known_properties["mask"])) if "mask" in known_properties else None
    model = cv.AlievPanfilov.preset(known_properties["preset"]) if "preset" in known_properties else None
    with show_progress("Inpainting") as progress:
        result = cv.inpaint(source, hidden, tissue=tissue, model=model, **run, progress=progress)
    with divert_on_conflict(output, overwrite) as path:
        write_estimate(result, path, **writer_options, overwrite=overwrite)
    typer.echo(f"Wrote {output}: {len(frames)} frames, {np.mean(result.spread > 0):.0%} inpainted.")
    typer.echo(result.findings)
    if hidden_options.keys() - {"hidden"}:
        typer.echo(f"Error against the pixels that were hidden: {np.nanmean(result.error(frames)):.3g}.")
    print_trust(result.trust)


def denoise(
    movie: Annotated[Path, typer.Argument(help=f"The frames: {MOVIE_HELP}.")],
    output: Output,
    run: Annotated[Options, OptionsOf(cv.denoise_movie, "Run")],
    reader_options: ReadOptions,
    writer_options: WriteOptions,
    overwrite: Overwrite = False,
) -> None:
    """Remove the noise from a movie of voltage or calcium, and print the verdict."""
    task = functools.partial(cv.denoise_movie, **run)
    _restore_file(task, "Denoising", movie, output, reader_options, writer_options, overwrite)


def extrapolate(
    movie: Annotated[Path, typer.Argument(help=f"The frames: {MOVIE_HELP}.")],
    output: Output,
    run: Annotated[Options, OptionsOf(cv.extrapolate_movie, "Run")],
    reader_options: ReadOptions,
    writer_options: WriteOptions,
    overwrite: Overwrite = False,
) -> None:
    """Predict the frames that follow a movie, without a cell model, and print the verdict."""
    task = functools.partial(cv.extrapolate_movie, **run)
    _restore_file(task, "Extrapolating", movie, output, reader_options, writer_options, overwrite)


def _restore_file(
    task: Callable[..., cv.Restored],
    title: str,
    movie: Path,
    output: Path,
    reader_options: Options,
    writer_options: Options,
    overwrite: bool,
) -> None:
    require_writable(output, ESTIMATE_SUFFIXES, overwrite)
    source = read_movie(movie, **reader_options)
    with show_progress(title) as progress:
        result = task(source, progress=progress)
    with divert_on_conflict(output, overwrite) as path:
        write_estimate(result, path, **writer_options, overwrite=overwrite)
    typer.echo(f"Wrote {output}: {len(result.mean)} frames.")
    print_trust(result.trust)


def reconstruct(
    top: Annotated[Path, typer.Argument(help=f"The top surface: {MOVIE_HELP}.")],
    output: Output,
    run: Annotated[Options, OptionsOf(cv.reconstruct, "Run")],
    reader_options: ReadOptions,
    writer_options: WriteOptions,
    bottom: Annotated[Path | None, typer.Option(help="The bottom surface, as seen from above.")] = None,
    truth: Annotated[Path | None, typer.Option(help="The true volume (z, y, x) as .npy, to score against.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Estimate the waves inside a wall from its surfaces. Only the surfaces of a simulated bulk are read."""
    require_writable(output, ESTIMATE_SUFFIXES, overwrite)
    source = read_movie(top, **reader_options)
    simulated_volume = source.voltage[-1] if source.tissue.mask.ndim == 3 else None
    true_volume = read_array(truth) if truth else simulated_volume
    bottom_movie = read_movie(bottom, **reader_options) if bottom else None
    with show_progress("Reconstructing") as progress:
        volume = cv.reconstruct(source, bottom_movie, **run, progress=progress)
    rows = {"depth": np.arange(len(volume.mean)), "spread": volume.spread_by_depth}
    rows |= {} if true_volume is None else {"error": volume.error_by_depth(true_volume)}
    with divert_on_conflict(output, overwrite) as path:
        write_estimate(volume, path, **writer_options, overwrite=overwrite)
    typer.echo(f"Wrote {output}: {len(volume.mean)} layers.")
    for name, values in rows.items():
        typer.echo(f"{name:7}" + "".join(f"{value:6.{0 if name == 'depth' else 2}f}" for value in values[3::4]))
    print_trust(volume.trust)
