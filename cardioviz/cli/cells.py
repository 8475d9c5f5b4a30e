"""The `cells`, `pace`, `alternans`, `vulnerability` and `population` commands."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import cardioviz as cv
from cardioviz.analysis.populations import DEFAULT_MODEL_COUNT
from cardioviz.cli.analysis import Currents, TablePath
from cardioviz.cli.cell_options import LoadedCell, PhysicalTissue, SavedStart
from cardioviz.cli.commands import LoadedCellOptions, Options, Overwrite, PhysicalTissueOptions
from cardioviz.cli.options import VALUES_HELP, OptionsOf, parse_values, refuse_options
from cardioviz.cli.report import export_movie, export_table, show_progress
from cardioviz.core.parameters import Parameter
from cardioviz.storage.atomic import require_writable
from cardioviz.storage.files import SAVED_SUFFIXES

SavedStartOptions = Annotated[Options, OptionsOf(SavedStart, "Protocol")]
TRACE_COLUMNS = {"voltage": "voltage_mv", "calcium": "calcium_millimolar"}


def cells(source: Annotated[str | None, typer.Argument(help="A model's name or file.")] = None) -> None:
    """List the built-in cell models, or the currents, states and constants of one model."""
    if source is None:
        typer.echo("\n".join(cv.list_cell_models()))
        return
    cell = cv.load_cell_model(source)
    constants = [f"{name}={cell.get_parameter(name):g}" for name in cell.equations.constants]
    for heading, names in (("Currents", cell.currents), ("States", cell.state_names), ("Constants", constants)):
        typer.echo(textwrap.fill(f"{heading}: {', '.join(names)}", 100, subsequent_indent="  "))


def _build_cell_and_state(cell_options: Options, start: Options) -> tuple[cv.IonicModel, cv.State | None]:
    previous_run = SavedStart(**start).load_run()
    return LoadedCell(**cell_options).build(previous_run), previous_run[-1] if previous_run else None


@dataclass(frozen=True)
class TraceOptions:
    steady: Annotated[bool | None, Parameter("Steady", "Pace to steady state, and keep only the last beat.")] = None
    record: Annotated[list[str] | None, Parameter("Record", "A state or current to keep. May be repeated.")] = None


def pace(
    output: Annotated[Path, typer.Argument(help=f"The file to write: .csv, {', '.join(SAVED_SUFFIXES)}.")],
    cell_options: LoadedCellOptions,
    protocol: Annotated[Options, OptionsOf((cv.pace_to_steady_state, cv.pace_cell), "Protocol")],
    trace: Annotated[Options, OptionsOf(TraceOptions, "Protocol")],
    start: SavedStartOptions,
    overwrite: Overwrite = False,
) -> None:
    """Pace one cell, and write its trace. Saved work starts other commands with --start."""
    import pandas as pd

    require_writable(output, (".csv", *SAVED_SUFFIXES), overwrite)
    if not trace.get("steady"):
        refuse_options(protocol.keys() & {"tolerance", "max_beats"}, "needs --steady")
    cell, state = _build_cell_and_state(cell_options, start)
    run: Any = cv.pace_to_steady_state if trace.get("steady") else cv.pace_cell
    with show_progress("Pacing") as progress:
        movie = run(cell, **protocol, state=state, record=trace.get("record", ()), progress=progress)
    if output.suffix.lower() in SAVED_SUFFIXES:
        export_movie(movie, output, {}, overwrite)
    else:
        columns = {TRACE_COLUMNS.get(name, name): values.ravel() for name, values in movie.fields.items()}
        export_table(pd.DataFrame({"time_ms": movie.time.round(9)} | columns), output, overwrite)


def alternans(
    output: TablePath,
    cell_options: LoadedCellOptions,
    protocol: Annotated[Options, OptionsOf(cv.analysis.scan_alternans, "Protocol")],
    start: SavedStartOptions,
    cycle_lengths: Annotated[
        str | None, typer.Option(help=f"{VALUES_HELP}, in ms.", rich_help_panel="Protocol")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Pace one cell at falling cycle lengths, and write its APD and calcium alternans at each."""
    require_writable(output, (".csv",), overwrite)
    lengths = None if cycle_lengths is None else parse_values(cycle_lengths, "--cycle-lengths")
    cell, state = _build_cell_and_state(cell_options, start)
    with show_progress("Pacing") as progress:
        table = cv.analysis.scan_alternans(cell, lengths, **protocol, state=state, progress=progress)
    export_table(table, output, overwrite)
    onset = table["cycle_length_ms"][table["alternans"]].max()
    typer.echo(f"Alternans begins at a cycle length of {onset:g} ms." if onset > 0 else "There is no alternans.")


def vulnerability(
    output: TablePath,
    cell_options: LoadedCellOptions,
    tissue_options: PhysicalTissueOptions,
    protocol: Annotated[Options, OptionsOf(cv.analysis.scan_vulnerable_window, "Protocol")],
    start: SavedStartOptions,
    couplings: Annotated[str | None, typer.Option(help=f"{VALUES_HELP}, in ms.", rich_help_panel="Protocol")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Scan the vulnerable window: write the outcome of a cross-field S2 at each coupling interval."""
    require_writable(output, (".csv",), overwrite)
    intervals = None if couplings is None else parse_values(couplings, "--couplings")
    options, previous_run = LoadedCell(**cell_options), SavedStart(**start).load_run()
    control, state = options.build_control(previous_run), previous_run[-1] if previous_run else None
    tissue = PhysicalTissue(**tissue_options).build(control, {}, previous_run)
    with show_progress("Scanning") as progress:
        table = cv.analysis.scan_vulnerable_window(
            tissue, options.add_drug(control), intervals, **protocol, state=state, progress=progress
        )
    export_table(table, output, overwrite)
    for outcome, rows in table.groupby("outcome", sort=False):
        typer.echo(f"{outcome}: {', '.join(f'{coupling:g}' for coupling in rows['coupling_ms'])} ms")


def population(
    output: TablePath,
    cell_options: LoadedCellOptions,
    protocol: Annotated[Options, OptionsOf(cv.analysis.pace_population, "Protocol")],
    start: SavedStartOptions,
    currents: Currents = None,
    overwrite: Overwrite = False,
) -> None:
    """Pace a population of models, at each --concentration of any drug, and write a row for each.

    The factors are random, or lists in --scale and --set give one value for each model.
    """
    require_writable(output, (".csv",), overwrite)
    options, previous_run = LoadedCell(**cell_options), SavedStart(**start).load_run()
    constants, factors = (
        {name: values.squeeze() for name, values in options.parse(option).items()} for option in ("set", "scale")
    )
    cell = options.load(previous_run).replace_parameters(**constants).scale_currents(**factors)
    protocol |= options.parse_drug() | {"state": previous_run[-1] if previous_run else None}
    if protocol.keys() & {"sigma", "seed"}:
        protocol.setdefault("model_count", DEFAULT_MODEL_COUNT)
    names = currents.split(",") if currents else None
    with show_progress("Pacing") as progress:
        table = cv.analysis.pace_population(cell, **protocol, currents=names, progress=progress)
    export_table(table, output, overwrite)
