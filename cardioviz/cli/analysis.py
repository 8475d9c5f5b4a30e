"""The `measure`, `study`, `restitution` and `sweep` commands."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

import cardioviz as cv
from cardioviz.analysis.catalogue import MEASURES
from cardioviz.analysis.waves import read_nodes
from cardioviz.cli.cell_options import REPLACEMENTS, LoadedCell, PhysicalTissue, SavedStart, require_one_unit_system
from cardioviz.cli.commands import (
    CELL_HEADING,
    CellOptions,
    LoadedCellOptions,
    Options,
    Overwrite,
    PhysicalTissueOptions,
    TissueOptions,
)
from cardioviz.cli.option_groups import MASK_HELP, Preset, TissueAndCell
from cardioviz.cli.options import VALUES_HELP, OptionsOf, parse_values
from cardioviz.cli.report import divert_on_conflict, export_table, print_trust, show_progress
from cardioviz.core.parameters import Parameter, get_parameters, validate_values
from cardioviz.core.trust import get_trust
from cardioviz.export.maps import MAP_SUFFIXES, MESH_MAP_SUFFIXES
from cardioviz.export.studies import get_study_paths
from cardioviz.geometry.masks import Foreground, read_mask
from cardioviz.movies.loading import RUN_SUFFIXES, read_movie
from cardioviz.storage.atomic import require_writable, write_atomically

TablePath = Annotated[Path, typer.Argument(help="The .csv file to write.")]
Measure = Literal[*MEASURES]  # type: ignore[valid-type]
Currents = Annotated[
    str | None, typer.Option(help="The currents that get random factors, such as IKr,ICaL; all if not given.")
]


def measure(
    what: Annotated[Measure, typer.Argument(help=f"One of {', '.join(MEASURES)}.")],
    movie: Annotated[Path, typer.Argument(help="Saved work, an .npz, a camera's file or a directory of frames.")],
    output: Annotated[Path, typer.Argument(help=f"A .csv, or for a map one of {', '.join(MAP_SUFFIXES)}.")],
    preprocessing_options: Annotated[Options, OptionsOf(cv.analysis.read, "The movie")],
    reader_options: Annotated[Options, OptionsOf(cv.read_camera_movie, "The movie")],
    measurement_options: Annotated[Options, OptionsOf(MEASURES, "The measurement")],
    mask: Annotated[Path | None, typer.Option(help=f"{MASK_HELP} on tissue.", rich_help_panel="The movie")] = None,
    mask_foreground: Annotated[
        Foreground | None, typer.Option(help="The pixels of --mask that are tissue.", rich_help_panel="The movie")
    ] = None,
    onto: Annotated[list[Path] | None, typer.Option(help="Your mesh, to write a 3D map on. Repeat for parts.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a simulated, generated or recorded movie, and write the table, or a map as a mesh or a picture."""
    is_map = MEASURES[what].__annotations__["return"] in (cv.analysis.Map, cv.analysis.Velocity)
    require_writable(output, MAP_SUFFIXES if is_map else (".csv",), overwrite)
    if onto and output.suffix.lower() not in MESH_MAP_SUFFIXES:
        raise cv.InputError(f"--onto needs a map, and an output that ends with {', '.join(MESH_MAP_SUFFIXES)}.")
    if unsupported := measurement_options.keys() - get_parameters(MEASURES[what]).keys():
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in sorted(unsupported))
        raise cv.InputError(f"{what} does not take {flags}. --help names the measurements that do.")
    tissue_mask = read_mask(mask, mask_foreground, strict=True) if mask else None
    source = read_movie(movie, allow_volumes=True, **reader_options)
    if movie.suffix.lower() not in RUN_SUFFIXES:  # the reader applied the scales, and a channel has its own interval
        preprocessing_options = {
            name: preprocessing_options[name] for name in preprocessing_options.keys() - reader_options
        }
    waves = (read_nodes if is_map else cv.analysis.read)(source, tissue_mask, **preprocessing_options)
    if waves.preprocessing:
        typer.echo(f"Preprocessing: {waves.preprocessing}.")
    result = MEASURES[what](waves, **measurement_options)
    if trust := get_trust(result):
        print_trust(trust)
    if is_map:
        typer.echo(result.summary)
    if output.suffix.lower() == ".csv":
        export_table(result.table() if is_map else result, output, overwrite)
        return
    with divert_on_conflict(output, overwrite) as path:
        cv.export(result, path, overwrite=overwrite, onto=onto or None)
    typer.echo(f"Wrote {output}.")


def study(
    directory: Annotated[Path, typer.Argument(help="Searched recursively for recordings, and for NAME_mask images.")],
    output: Annotated[Path, typer.Argument(help="A .csv or .pdf name. Both the table and the report are written.")],
    options: Annotated[Options, OptionsOf((cv.analysis.read, cv.read_camera_movie), "Every recording")],
    mask_foreground: Annotated[
        Foreground | None, typer.Option(help="The pixels of a mask that are tissue.", rich_help_panel="Every recording")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure each beat of every optical mapping recording in a directory, and write one table and a PDF report."""
    with show_progress("Measuring") as progress:
        result = cv.run_study(
            directory, output, **options, mask_foreground=mask_foreground, overwrite=overwrite, progress=progress
        )
    for name in result.skipped_files:
        typer.echo(f"{name}: skipped, as a single image, mask or background.")
    for entry in result.entries:
        if entry.summary:
            typer.echo(f"{entry.label}: {len(entry.summary.table)} beats; {entry.summary.preprocessing}.")
        if entry.trust:
            print_trust(entry.trust, f"{entry.label}: ")
        if entry.warning:
            typer.secho(f"{entry.label}: warning: {entry.warning}", fg="yellow", err=True)
        if entry.error:
            typer.secho(f"{entry.label}: not measured. {entry.error}", fg="red", err=True)
    table_path, report_path = get_study_paths(output)
    typer.echo(f"Wrote {table_path}: {len(result.table):,} rows. Wrote {report_path}.")
    if result.failures:
        raise cv.InputError(f"{len(result.failures)} of {len(result.entries)} recordings could not be measured.")


@dataclass(frozen=True)
class RestitutionIntervals:
    intervals: Annotated[str | None, Parameter("Intervals", f"{VALUES_HELP}, in ms; else until capture fails.")] = None


def restitution(
    output: TablePath,
    loaded_cell: LoadedCellOptions,
    loaded_protocol: Annotated[Options, OptionsOf(cv.analysis.measure_restitution, "Protocol with --cell")],
    schedule: Annotated[Options, OptionsOf(RestitutionIntervals, "Protocol with --cell")],
    saved_start: Annotated[Options, OptionsOf(SavedStart, "Protocol with --cell")],
    model_protocol: Annotated[Options, OptionsOf(cv.analysis.paced_cable, "Pacing in model units")],
    cell: CellOptions,
    preset: Annotated[
        Preset | None, typer.Option(help="The cell's parameters; chaotic if not given.", rich_help_panel=CELL_HEADING)
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Pace a cable at decreasing intervals, and write each beat's diastolic interval, APD and velocity."""
    require_writable(output, (".csv",), overwrite)
    previous_run = SavedStart(**saved_start).load_run()
    is_loaded = "cell" in loaded_cell or previous_run is not None
    model_options = [*model_protocol, *cell, *["preset"] * bool(preset)]
    require_one_unit_system(is_loaded, model_options, loaded_cell | loaded_protocol | schedule)
    with show_progress("Pacing") as progress:
        if is_loaded:
            loaded_protocol |= {name: parse_values(text, f"--{name}") for name, text in schedule.items()}
            model, state = LoadedCell(**loaded_cell).build(previous_run), previous_run[-1] if previous_run else None
            table = cv.analysis.measure_restitution(model, **loaded_protocol, state=state, progress=progress)
        else:
            preset_model = cv.AlievPanfilov.preset(preset or "chaotic", **cell)
            table = cv.analysis.restitution(cv.analysis.paced_cable(preset_model, **model_protocol, progress=progress))
    export_table(table, output, overwrite)


@dataclass(frozen=True)
class SweepAxes:
    k: Annotated[str, Parameter("k", f"{VALUES_HELP} in equal steps.")] = "6:10:9"
    eps0: Annotated[str, Parameter("ε0", f"{VALUES_HELP} in equal ratios.")] = "0.0001:0.1:7"


@dataclass(frozen=True)
class Workers:
    cores: Annotated[int | None, Parameter("Cores", "Use at most this many here; all if not given.", 1, 4096)] = None
    dask: Annotated[str | None, Parameter("Dask", "Run on the cluster whose scheduler has this address.")] = None


def sweep(
    output: TablePath,
    sweep_axes: Annotated[Options, OptionsOf(SweepAxes, "Sweep")],
    run: Annotated[Options, OptionsOf(cv.analysis.sweep, "Sweep")],
    workers: Annotated[Options, OptionsOf(Workers, "Execution")],
    loaded_cell: LoadedCellOptions,
    physical_tissue: PhysicalTissueOptions,
    tissue_options: TissueOptions,
    cell: CellOptions,
    currents: Currents = None,
    overwrite: Overwrite = False,
) -> None:
    """Run ensembles over k and eps0, with a regime map, or over a --cell's lists of values. The same command resumes.

    With --cell, the axes are the lists in --scale, --set and --concentration, and --sigma makes a population.
    """
    from cardioviz.plot.regimes import regime_figure

    figure_path, journal = output.with_suffix(".png"), output.with_suffix(".journal")
    is_loaded, model_options = "cell" in loaded_cell, (tissue_options | cell).keys() & REPLACEMENTS.keys()
    require_one_unit_system(is_loaded, model_options, loaded_cell | physical_tissue)
    require_writable(output, (".csv",), overwrite)
    if not is_loaded:
        require_writable(figure_path, (".png",), overwrite)
    if "cores" in workers:
        validate_values(Workers, {"cores": workers["cores"]})
        os.environ["NUMBA_NUM_THREADS"] = str(workers["cores"])  # numba is not loaded yet
    model: cv.CellModel
    if is_loaded:
        options = LoadedCell(**loaded_cell)
        model = options.load()
        tissue = PhysicalTissue(**physical_tissue).build(model, tissue_options)
        run |= {"factors": options.parse("scale"), "parameters": options.parse("set")} | options.parse_drug()
    else:
        fixed_parameters = {name: cell[name] for name in cell.keys() - sweep_axes.keys()}
        tissue, model = TissueAndCell(**tissue_options).build(fixed_parameters)
        for name, text in vars(SweepAxes(**sweep_axes)).items():
            run[name] = parse_values(text, f"--{name}", is_geometric=name == "eps0")
        if not run["eps0"].max(initial=0) > 0:
            raise cv.InputError("--eps0 needs a value above 0.")
    run |= {"currents": currents.split(",") if currents else None, "address": workers.get("dask")}
    with show_progress("Resuming" if journal.exists() else "Sweeping") as progress:
        table = cv.analysis.sweep(tissue, model, **run, journal=journal, progress=progress)
    if is_loaded:
        export_table(table, output, overwrite)
    else:
        with write_atomically(figure_path, overwrite) as temporary:
            regime_figure(cv.analysis.regimes(table)).savefig(temporary)
            export_table(table, output, overwrite)
        typer.echo(f"Wrote {figure_path}.")
    journal.unlink(missing_ok=True)
