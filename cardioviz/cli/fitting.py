"""The `fit` command."""

from pathlib import Path
from typing import Annotated

import typer

import cardioviz as cv
from cardioviz.cli.commands import Overwrite
from cardioviz.cli.inpainting import MOVIE_HELP, ReadOptions
from cardioviz.cli.report import divert_on_conflict, print_trust, show_progress
from cardioviz.movies.loading import read_movie
from cardioviz.storage.atomic import require_writable
from cardioviz.storage.files import SAVED_SUFFIXES


def fit(
    movie: Annotated[Path, typer.Argument(help=f"Paced beats of voltage: {MOVIE_HELP}.")],
    output: Annotated[Path, typer.Argument(help=f"The fit, as saved work: {', '.join(SAVED_SUFFIXES)}.")],
    reader_options: ReadOptions,
    cell: Annotated[str | None, typer.Option(help="The cell to start from; Mitchell-Schaeffer by default.")] = None,
    parameter: Annotated[list[str] | None, typer.Option(help="A current or constant to fit. May be repeated.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a cell and a velocity map to a paced recording, and print the parameters and the verdict."""
    require_writable(output, SAVED_SUFFIXES, overwrite)
    source, start = read_movie(movie, **reader_options), cv.load_cell_model(cell) if cell else None
    with show_progress("Fitting") as progress:
        result = cv.fit_simulation(source, start, parameter, progress=progress)
    with divert_on_conflict(output, overwrite) as path:
        cv.save(result, path, overwrite)
    typer.echo(f"Wrote {output}.\n{result.parameters.to_string(index=False, float_format='{:.3g}'.format)}")
    typer.echo(f"{result.velocity.summary}.")
    print_trust(result.trust)
