"""Console output of the commands."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import cardioviz as cv
from cardioviz.core.progress import Reporter
from cardioviz.storage.atomic import find_unused_path, make_conflict_error

STILL_SUFFIXES = (".vtp", ".vtu", ".png")


@contextlib.contextmanager
def show_progress(label: str) -> Iterator[Reporter]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress_bar:
        task = progress_bar.add_task(label, total=1)
        yield lambda progress: progress_bar.update(task, completed=progress.done)


@contextlib.contextmanager
def divert_on_conflict(output: Path, overwrite: bool) -> Iterator[Path]:
    """Yield `output`, or if it was created during the work, an unused name that an error then states."""
    path = find_unused_path(output) if output.exists() and not overwrite else output
    yield path
    if path != output:
        raise make_conflict_error(output, path)


def export_movie(movie: cv.Movie, output: Path, options: dict[str, Any], overwrite: bool) -> None:
    with divert_on_conflict(output, overwrite) as path, show_progress("Writing") as progress:
        cv.export(movie, path, **options, overwrite=overwrite, progress=progress)
    print_export_summary(movie, output)


def export_table(table: Any, output: Path, overwrite: bool) -> None:
    with divert_on_conflict(output, overwrite) as path:
        cv.analysis.write_table(table, path, overwrite)
    typer.echo(f"Wrote {output}: {len(table):,} rows.")


def print_export_summary(movie: cv.Movie, output: Path) -> None:
    contents = "the frame at" if output.suffix.lower() in STILL_SUFFIXES else f"{len(movie)} frames up to"
    typer.echo(f"Wrote {output}: {contents} t = {movie.time[-1]:g}{' ms' * (movie.time_unit == 'ms')}.")


def print_trust(trust: cv.Trust, prefix: str = "") -> None:
    typer.secho(f"{prefix}{trust}", fg="green" if trust.accepted else "red")
