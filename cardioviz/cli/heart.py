"""The `heart` command."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import cardioviz as cv
from cardioviz.analysis.ecg_intervals import describe_intervals
from cardioviz.cli.commands import ExportOptions, Options, Output, Overwrite
from cardioviz.cli.options import OptionsOf, refuse_options
from cardioviz.cli.report import STILL_SUFFIXES, divert_on_conflict, export_movie, print_trust, show_progress
from cardioviz.core.parameters import Parameter, validate_values
from cardioviz.export.ecg import ECG_SUFFIXES
from cardioviz.export.movies import SUFFIXES
from cardioviz.export.vtk import VTK_SUFFIXES
from cardioviz.sessions.ep_study import Protocol
from cardioviz.storage.atomic import require_writable
from cardioviz.storage.files import SAVED_SUFFIXES

MESH_HEADING, STUDY_HEADING = "Your own mesh", "The study, in ms and mm"
PAPER_HEADING = "The paper's dimensionless heart, which any of these selects"
MAP_SUFFIXES = (*SAVED_SUFFIXES, ".vtp", ".vtu", ".png", ".csv", ".npy", ".tif", ".tiff")
PAPER_OPTIONS = {"a", "interval", "solver", "particles", "refine", "points"}
make_mesh_option = functools.partial(typer.Option, rich_help_panel=MESH_HEADING)
make_study_option = functools.partial(typer.Option, rich_help_panel=STUDY_HEADING)
make_paper_option = functools.partial(typer.Option, rich_help_panel=PAPER_HEADING)
Point = tuple[float, float, float]
MapName = Literal["activation", "apd", "velocity", "frequency", "rotor-density", "inducibility"]


@dataclass(frozen=True)
class Refinement:
    refine: Annotated[int, Parameter("Refine", "Solve on voxels this many times smaller.", low=1)] = 1


@dataclass(frozen=True)
class StudyOptions:
    cell: Annotated[str, Parameter("Cell", "A name from `cardioviz cells`, or a file.")] = "mitchell-schaeffer"
    ablate: Annotated[list[str] | None, Parameter("Ablate", "A line, as X,Y,Z/X,Y,Z/... May be repeated.")] = None
    line_width: Annotated[float, Parameter("Width", "Of those lines, in mm.", positive=True)] = 5.0
    coupling: Annotated[list[float] | None, Parameter("Coupling", "Of an extrastimulus in pacing. Up to three.")] = None
    map: Annotated[MapName | None, Parameter("Map", "Write this map in place of the movie.")] = None
    site_count: Annotated[int, Parameter("Sites", "Pacing sites of the inducibility map.", low=1)] = 8
    ecg: Annotated[Path | None, Parameter("ECG", "Also write the ECG, as .csv, .pdf, .svg or .png.")] = None


def heart(
    output: Output,
    protocol: Annotated[Options, OptionsOf(Protocol, STUDY_HEADING, show_defaults=False)],
    physiology: Annotated[Options, OptionsOf(cv.EpStudy, STUDY_HEADING)],
    study_options: Annotated[Options, OptionsOf(StudyOptions, STUDY_HEADING)],
    mesh_options: Annotated[Options, OptionsOf(cv.from_mesh, MESH_HEADING)],
    shape: Annotated[Options, OptionsOf(cv.ventricles, "The template, in place of a generated shape")],
    helix: Annotated[Options, OptionsOf(cv.with_helix, "Fibres, in place of any in the mesh")],
    generation: Annotated[Options, OptionsOf(cv.generate_heart, PAPER_HEADING)],
    run: Annotated[Options, OptionsOf(cv.Heart.evolve, PAPER_HEADING)],
    refinement: Annotated[Options, OptionsOf(Refinement, PAPER_HEADING)],
    export: ExportOptions,
    site: Annotated[Point | None, make_study_option(help="The pacing site as x y z; by default the apex.")] = None,
    mesh: Annotated[list[Path] | None, make_mesh_option(help="A mesh or segmentation; repeat it for parts.")] = None,
    label: Annotated[list[int] | None, make_mesh_option(help="A label of the wall.")] = None,
    long_axis: Annotated[Point | None, make_mesh_option(help="From apex to base, as x y z.")] = None,
    swap: Annotated[bool, make_mesh_option("--swap", help="Exchange left and right.")] = False,
    scar: Annotated[str | None, make_mesh_option(help="An array of the mesh that is not zero on scar.")] = None,
    fibrosis: Annotated[str | None, make_mesh_option(help="An array with the probability of scar.")] = None,
    paper: Annotated[bool, make_paper_option("--paper", help="Aliev-Panfilov, with times in model units.")] = False,
    rotors: Annotated[bool, make_paper_option("--rotors", help="Start from broken waves, for any solid.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Run a rhythm, by default fibrillation, in new ventricles or your own heart. Results lie on your mesh."""
    require_writable(output, MAP_SUFFIXES if "map" in study_options else SUFFIXES, overwrite)
    validate_values(Refinement, refinement)
    protocol |= {"site": site} if site else {}
    has_paper_option = PAPER_OPTIONS & {*generation, *run, *refinement, *export} or generation.keys() - {"seed"}
    if is_paper := bool(paper or rotors or has_paper_option or export.get("field") in cv.AlievPanfilov().state_names):
        refuse_options({*protocol, *physiology, *study_options} - {"seed", "duration"}, "is not for the paper's heart")
    if "ecg" in study_options:
        require_writable(study_options["ecg"], ECG_SUFFIXES, overwrite)
    tissue, from_template = None, shape.keys() - {"seed"}
    if mesh and from_template:
        raise cv.InputError("Give --mesh or the template's options, not both.")
    if mesh:
        from cardioviz.geometry.mesh_readers import read_meshes

        parts = read_meshes(mesh, label)
        tissue = cv.from_mesh(parts, **mesh_options, long_axis=long_axis, swap=swap, scar=scar, fibrosis=fibrosis)
        if "style" not in export and "points" not in export and output.suffix.lower() in VTK_SUFFIXES:
            export = export | {"onto": parts}
    elif mesh_options or label or long_axis or swap or rotors or scar or fibrosis:
        raise cv.InputError("These options are for a mesh of your own. Add --mesh.")
    elif from_template:
        tissue = cv.ventricles(**shape)
    if "points" in export:
        export = {"style": "points"} | export
    if not (tissue or is_paper):
        tissue = cv.generate_heart(**generation).tissue
    if tissue and helix:
        tissue = cv.with_helix(tissue, **helix)
    if tissue and not is_paper:
        _run_study(tissue, physiology, protocol, StudyOptions(**study_options), output, export, overwrite)
        return

    if tissue and rotors:
        result = cv.Heart.of_rotors(tissue, generation.get("a", 0.1), generation.get("seed", 0))
    else:
        with show_progress("Denoising") as progress:
            result = cv.generate_heart(tissue, **generation, progress=progress)
    if helix and not tissue:
        result = result.on(cv.with_helix(result.tissue, **helix))
    if refinement:
        result = result.on(cv.refine(result.tissue, refinement["refine"]))
    typer.echo(result.tissue)
    print_trust(result.trust)
    movie: cv.Movie = result.as_movie()
    if run or output.suffix.lower() not in STILL_SUFFIXES:
        with show_progress("Solving") as progress:
            movie = result.evolve(**run, progress=progress)
    export_movie(movie, output, export, overwrite)


def _run_study(
    source: cv.Tissue,
    physiology: Options,
    protocol: Options,
    options: StudyOptions,
    output: Path,
    export: Options,
    overwrite: bool,
) -> None:
    is_paced = options.coupling or "site" in protocol
    rhythm = "induction" if "extrastimuli" in protocol else "pacing" if is_paced else "fibrillation"
    study = cv.EpStudy(source, cv.load_cell_model(options.cell), **physiology)
    study = study.change_protocol(**{"rhythm": rhythm, "couplings": options.coupling or ()} | protocol)
    if options.coupling and study.protocol.rhythm != "pacing":
        raise cv.InputError("--coupling is for --rhythm pacing. Induction finds its own coupling intervals.")
    for line in options.ablate or ():
        study = study.add_lesion(_parse_line(line), options.line_width)
    typer.echo(study.tissue)
    if options.map == "inducibility":
        refuse_options(["ecg"] * bool(options.ecg), "needs one run, and --map inducibility has many")
        journal = output.with_name(f"{output.name}.journal")
        with show_progress("Pacing") as progress:
            study = study.sweep_sites(options.site_count, progress, journal=journal)
    else:
        with show_progress("Solving") as progress:
            study = study.run(progress)
    typer.echo(study.report)
    if result := study.result:
        if result.movie.trust:
            print_trust(result.movie.trust)
        elif intervals := describe_intervals(result.ecg):
            typer.echo(f"First beat: {intervals}.")
        if options.ecg:
            _export_result(result.ecg, options.ecg, {}, overwrite)
    if options.map:
        _export_result(study.compute_map(options.map), output, export, overwrite)
        if not result:
            journal.unlink()
    elif output.suffix.lower() in SAVED_SUFFIXES:
        _export_result(study, output, {}, overwrite)
    elif result:
        export_movie(result.movie, output, export, overwrite)


def _export_result(result: Any, output: Path, options: Options, overwrite: bool) -> None:
    with divert_on_conflict(output, overwrite) as path:
        cv.export(result, path, **options, overwrite=overwrite)
    typer.echo(f"Wrote {output}.")


def _parse_line(text: str) -> list[list[float]]:
    try:
        return [[float(value) for value in point.split(",")] for point in text.split("/")]
    except ValueError as error:
        raise cv.InputError(f"Cannot parse --ablate {text}: {error}. X,Y,Z/X,Y,Z is expected.") from error
