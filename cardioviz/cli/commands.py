"""The `simulate`, `generate`, `forecast` and `compare` commands."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import cardioviz as cv
from cardioviz.cli.cell_options import (
    REPLACEMENTS,
    LoadedCell,
    PhysicalStimuli,
    PhysicalTissue,
    require_one_unit_system,
)
from cardioviz.cli.option_groups import InitialCondition, PacingProtocol, TissueAndCell, TissueStructure
from cardioviz.cli.options import OptionsOf
from cardioviz.cli.report import export_movie, print_export_summary, print_trust, show_progress
from cardioviz.core.parameters import Duration, get_parameters, validate_values
from cardioviz.export.movies import SUFFIXES
from cardioviz.export.video import PICTURE_SUFFIXES, write_pictures
from cardioviz.simulation.initial_conditions import make_left_edge_mask
from cardioviz.storage.atomic import require_writable
from cardioviz.storage.files import SAVED_SUFFIXES
from cardioviz.viz.colours import FIELD_NAMES, Field

CELL_HEADING = "Tissue and cell"
Options = dict[str, Any]
Output = Annotated[Path, typer.Argument(help=f"The file to write: {', '.join(SUFFIXES)}.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.", rich_help_panel="File")]
ExportOptions = Annotated[Options, OptionsOf(cv.export, "File")]
TissueOptions = Annotated[Options, OptionsOf(TissueAndCell, CELL_HEADING)]
CellOptions = Annotated[Options, OptionsOf(cv.AlievPanfilov, CELL_HEADING, show_defaults=False)]
StartOptions = Annotated[Options, OptionsOf(InitialCondition, "Run")]
LoadedCellOptions = Annotated[Options, OptionsOf(LoadedCell, "Cell model in ms and mV")]
PhysicalTissueOptions = Annotated[Options, OptionsOf(PhysicalTissue, "Tissue in mm")]
FOLLOW_UP_MS = 500.0  # a loaded cell's default duration, after the last stimulus


def simulate(
    output: Output,
    run: Annotated[Options, OptionsOf(cv.simulate, "Run")],
    start: StartOptions,
    loaded_cell: LoadedCellOptions,
    physical_tissue: PhysicalTissueOptions,
    tissue_options: TissueOptions,
    cell: CellOptions,
    grid: Annotated[Options, OptionsOf(cv.Tissue, "Structure")],
    structure: Annotated[Options, OptionsOf(TissueStructure, "Structure")],
    protocol: Annotated[Options, OptionsOf(PacingProtocol, "Stimuli")],
    physical_stimuli: Annotated[Options, OptionsOf(PhysicalStimuli, "Stimuli")],
    export: ExportOptions,
    overwrite: Overwrite = False,
) -> None:
    """Solve the monodomain equation for any --cell in ms and mm, or for Aliev-Panfilov. By default from one spiral."""
    require_writable(output, SUFFIXES, overwrite)
    previous_run = InitialCondition(**start).load_previous_run()
    state = previous_run[-1] if previous_run else None
    is_loaded = "cell" in loaded_cell or bool(previous_run and previous_run.time_unit == "ms")
    model_options = (tissue_options | cell | grid | structure).keys() & REPLACEMENTS.keys()
    require_one_unit_system(is_loaded, model_options, (loaded_cell | physical_tissue | physical_stimuli).keys() - grid)
    model: cv.CellModel
    if is_loaded:
        control = LoadedCell(**loaded_cell).build_control(previous_run)
        model = LoadedCell(**loaded_cell).add_drug(control)
        tissue = PhysicalTissue(**physical_tissue).build(control, tissue_options | structure, previous_run)
        stimuli = PhysicalStimuli(**physical_stimuli).make_stimuli(tissue, model, protocol, state)
        run = {"duration": (stimuli[-1].time if stimuli else 0) + FOLLOW_UP_MS} | run
        if "field" in export and output.suffix.lower() not in SAVED_SUFFIXES:
            run["record"] = export["field"]
    else:
        tissue, model = TissueAndCell(**tissue_options).build(cell, previous_run)
        tissue = TissueStructure(**structure).build(tissue, grid)
        stimuli = PacingProtocol(**protocol).make_stimuli(tissue, make_left_edge_mask(tissue))
        run = ({"dt": previous_run.dt} if previous_run else {}) | run
    if stimuli and stimuli[-1].time >= run.get("duration", get_parameters(cv.simulate)["duration"].default):
        time = stimuli[-1].time
        raise cv.InputError(f"The last stimulus, at t = {time:g}, is after the run. Use --duration {time + 300:g}.")
    state = state or InitialCondition(**start).make_state(tissue, "rest" if stimuli else "spiral", model)
    streamed = output.suffix.lower() in SAVED_SUFFIXES
    with show_progress("Solving") as progress:
        solve: Any = functools.partial(cv.simulate_to, output, overwrite=overwrite) if streamed else cv.simulate
        movie = solve(tissue, model, state, **run, stimuli=stimuli, progress=progress)
    if streamed:
        print_export_summary(movie, output)
    else:
        export_movie(movie, output, export, overwrite)
    typer.echo(movie.resolution)
    if movie.trust:
        print_trust(movie.trust, "Its start: ")


def generate(
    output: Output,
    run: Annotated[Options, OptionsOf(cv.generate, "Run")],
    loaded_cell: LoadedCellOptions,
    physical_tissue: PhysicalTissueOptions,
    tissue_options: TissueOptions,
    cell: CellOptions,
    structure: Annotated[Options, OptionsOf(TissueStructure, "Structure")],
    export: ExportOptions,
    overwrite: Overwrite = False,
) -> None:
    """Generate five frames of re-entry for any --cell in ms and mm, or for Aliev-Panfilov, and print the verdict."""
    require_writable(output, SUFFIXES, overwrite)
    model_options = (tissue_options | cell | structure).keys() & REPLACEMENTS.keys()
    require_one_unit_system("cell" in loaded_cell, model_options, (loaded_cell | physical_tissue).keys())
    model: cv.CellModel
    if "cell" in loaded_cell:
        control = LoadedCell(**loaded_cell).build_control()
        model = LoadedCell(**loaded_cell).add_drug(control)
        tissue = PhysicalTissue(**physical_tissue).build(control, tissue_options | structure)
    else:
        tissue, model = TissueAndCell(**tissue_options).build(cell)
        tissue = TissueStructure(**structure).build(tissue, {})
    with show_progress("Generating") as progress:
        movie = cv.generate(tissue, model, **run, progress=progress)
    export_movie(movie, output, export, overwrite)
    print_trust(movie.trust)


def forecast(
    output: Output,
    run: Annotated[Options, OptionsOf(cv.forecast, "Run")],
    start: StartOptions,
    tissue_options: TissueOptions,
    cell: CellOptions,
    export: ExportOptions,
    overwrite: Overwrite = False,
) -> None:
    """Evolve waves with the diffusion model, by default from one spiral, and print the verdict."""
    require_writable(output, SUFFIXES, overwrite)
    previous_run = InitialCondition(**start).load_previous_run()
    tissue, model = TissueAndCell(**tissue_options).build(cell, previous_run)
    state = previous_run or InitialCondition(**start).make_state(tissue)
    with show_progress("Forecasting") as progress:
        movie = cv.forecast(tissue, model, state, **run, progress=progress)
    export_movie(movie, output, export, overwrite)
    print_trust(movie.trust)


@dataclass(frozen=True)
class VideoOptions:
    duration: Duration = 300.0
    field: Field = FIELD_NAMES[0]

    def __post_init__(self) -> None:
        validate_values(VideoOptions, vars(self))


def compare(
    output: Annotated[Path, typer.Argument(help=f"The file to write: {', '.join(PICTURE_SUFFIXES)}.")],
    video: Annotated[Options, OptionsOf(VideoOptions, "Run")],
    run: Annotated[Options, OptionsOf(cv.Lab, "Run")],
    start: StartOptions,
    tissue_options: TissueOptions,
    cell: CellOptions,
    overwrite: Overwrite = False,
) -> None:
    """Render the lab to a video: solver, diffusion model and their difference, from generated waves by default."""
    from cardioviz.sessions.comparison_image import render_comparison

    require_writable(output, PICTURE_SUFFIXES, overwrite)
    settings, previous_run = VideoOptions(**video), InitialCondition(**start).load_previous_run()
    lab = cv.Lab(*TissueAndCell(**tissue_options).build(cell, previous_run), **run)
    with show_progress("Comparing") as progress:
        if previous_run or "start" in start:
            lab.start(previous_run or start["start"])
        elif lab.now.network:
            lab.generate()

        def render_frames() -> Iterator[np.ndarray]:
            yield render_comparison(lab.now, settings.field)
            while lab.now.time + lab.interval <= settings.duration:
                yield render_comparison(lab.step(), settings.field)
                progress(cv.Progress(lab.now.time / settings.duration))

        write_pictures(render_frames(), output, overwrite)
    typer.echo(f"Wrote {output}: the solver beside the diffusion model, up to t = {lab.now.time:g}.")
    print_trust(lab.now.trust)
