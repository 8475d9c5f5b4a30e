"""The `ppg` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import cardioviz as cv
from cardioviz.cli.commands import Options, Overwrite
from cardioviz.cli.options import OptionsOf
from cardioviz.cli.report import divert_on_conflict, print_trust, show_progress
from cardioviz.core.parameters import validate_values
from cardioviz.ppg.reading import OUTPUT_SUFFIXES, SECONDARY_TABLES, find_recordings
from cardioviz.ppg.screening import DISCLAIMER, require_one_rule
from cardioviz.storage.atomic import require_writable
from cardioviz.storage.tables import write_table

FILE_SUFFIXES = (".csv", ".pdf")
Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        help="A directory for each recording's tables and a summary; or for one recording, a .csv or a .pdf report.",
        rich_help_panel="File",
    ),
]


def ppg(
    recordings: Annotated[list[Path], typer.Argument(help="Files, or directories of them.")],
    read_options: Annotated[Options, OptionsOf(cv.ppg.read, "Reading")],
    screen_options: Annotated[Options, OptionsOf(cv.ppg.screen, "Screening")],
    costs: Annotated[Options, OptionsOf(cv.ppg.Costs, "Costs, the rule unless --retain or --threshold is given")],
    output: Output = None,
    overwrite: Overwrite = False,
) -> None:
    """Screen PPG for atrial fibrillation and other arrhythmias. A research tool, not a medical device."""
    files = find_recordings(recordings)
    output_paths = _plan_outputs(files, output, overwrite)
    screen_options |= {"costs": cv.ppg.Costs(**costs)} if costs else {}
    validate_values(cv.ppg.screen, screen_options)
    require_one_rule(*map(screen_options.get, ("retain", "threshold", "costs")))
    rows: list[dict[str, Any]] = []
    for name, path in files.items():
        try:
            with show_progress(name) as progress:
                result = cv.ppg.screen(cv.ppg.read(path, **read_options), **screen_options, progress=progress)
        except cv.InputError as error:
            if len(files) == 1:
                raise
            typer.secho(f"{path}: not screened. {error}", fg="red", err=True)
            rows.append({"file": str(path), "accepted": False, "reason": str(error)})
            continue
        typer.echo(f"{replace(result.recording, name=name).summary}. {result.findings}")
        print_trust(result.trust)
        for table_name, target in zip(("table", *SECONDARY_TABLES), output_paths[name], strict=False):
            with divert_on_conflict(target, overwrite) as output_path:
                if target.suffix.lower() == ".pdf":
                    cv.write_ppg_report(result, output_path, overwrite)
                else:
                    write_table(getattr(result, table_name), output_path, overwrite)
        row = {"file": str(path), "accepted": result.trust.accepted, "reason": result.trust.reason}
        rows.append(row | {"seconds": result.recording.duration, **result.trust.scores})
    if output_paths[""]:
        import pandas as pd

        with divert_on_conflict(output_paths[""][0], overwrite) as table_path:
            write_table(pd.DataFrame(rows), table_path, overwrite)
    typer.echo(f"Wrote {output}. {DISCLAIMER}" if output else DISCLAIMER)
    if failure_count := sum("seconds" not in row for row in rows):
        raise cv.InputError(f"{failure_count} of {len(rows)} files could not be screened.")


def _plan_outputs(files: dict[str, Path], output: Path | None, overwrite: bool) -> dict[str, list[Path]]:
    """Return the validated output paths of each recording, and of the summary under the key ""."""
    output_paths: dict[str, list[Path]] = {name: [] for name in ("", *files)}
    if output and output.suffix.lower() in FILE_SUFFIXES:
        if len(files) > 1:
            raise cv.InputError(f"There are {len(files)} recordings, so --output must be a directory.")
        output_paths[next(iter(files))] = [output]
    elif output:
        if not output.is_dir() and (output.exists() or output.suffix[1:].isalpha() or not output.parent.is_dir()):
            raise cv.InputError(f"--output {output} must be a .csv or .pdf file, or a directory whose parent exists.")
        output.mkdir(exist_ok=True)
        output_paths = {name: [output / f"{name}{suffix}" for suffix in OUTPUT_SUFFIXES] for name in files}
        output_paths[""] = [output / "summary.csv"]
    sources = {path.resolve() for path in files.values()}
    for path in (path for paths in output_paths.values() for path in paths):
        if path.resolve() in sources:
            raise cv.InputError(f"{path} is an input recording. Choose another --output.")
        require_writable(path, FILE_SUFFIXES, overwrite)
    return output_paths
