"""The `cardioviz-train` command. Each subcommand imports torch only once it runs."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from cardioviz.cli import run_cli
from cardioviz.cli.commands import Options
from cardioviz.cli.options import OptionsOf, expand_options
from cardioviz.cli.report import show_progress
from cardioviz.core.errors import ResourceError
from cardioviz_training.experiments.study import Study
from cardioviz_training.recipe import PPG_RECIPES, RHYTHM_RECIPES, Preset, Recipe
from cardioviz_training.waves.recipe import RECIPES, RecordingRecipe, SheetRecipe, WaveRecipe

RunDirectory = Annotated[Path, typer.Argument(help="For weights, curves and checkpoints. An existing run is resumed.")]
ReportDirectory = Annotated[Path, typer.Argument(help="For report.md and its figures. An existing report is updated.")]
DataDirectory = Annotated[Path, typer.Option(help="The directory with mimic_perform_af, afdb, mitdb and nsrdb.")]
PresetOption = Annotated[Preset, typer.Option(help="small is a trial of minutes on a CPU; full is the whole recipe.")]
RecipeOptions = Annotated[Options, OptionsOf(Recipe, "Changes to the preset", show_defaults=False)]
WaveOptions = Annotated[Options, OptionsOf(WaveRecipe, "Changes to the preset", show_defaults=False)]
SheetOptions = Annotated[Options, OptionsOf(SheetRecipe, "Changes to the preset", show_defaults=False)]
RecordingOptions = Annotated[Options, OptionsOf(RecordingRecipe, "Changes to the preset", show_defaults=False)]

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


@app.callback()
def require_extra() -> None:
    """Train and score the networks of cardioviz. For many GPUs or machines: torchrun -m -- cardioviz_training"""
    if not all(map(find_spec, ("lightning_fabric", "tensorboard", "torchvision"))):
        raise ResourceError("Training needs its extra. Install cardioviz again with it: pip install '.[train]'")


def _run_job(function: Callable[..., Path], *arguments: Any, title: str = "Training") -> None:
    with show_progress(title) as progress:
        path = function(*arguments, progress=progress)
    typer.echo(f"Wrote {path}.")


def _train_waves(kind: str, output_directory: Path, preset: Preset, changes: Options) -> None:
    recipe = RECIPES[kind][preset].with_changes(**changes)
    from cardioviz_training.waves.lesson import train_waves

    _run_job(train_waves, kind, output_directory, recipe)


def sheet(folder: RunDirectory, changes: SheetOptions, preset: PresetOption = "small") -> None:
    """Train the network that generates, forecasts and inpaints sheets."""
    _train_waves("sheet", folder, preset, changes)


def corrector(folder: RunDirectory, changes: WaveOptions, preset: PresetOption = "small") -> None:
    """Train from scratch the small network that corrects the forecasts of the sheet weights --start."""
    from cardioviz_training.waves.corrector import train_corrector

    _run_job(train_corrector, folder, RECIPES["corrector"][preset].with_changes(**changes))


def bulk(folder: RunDirectory, changes: WaveOptions, preset: PresetOption = "small") -> None:
    """Train the network that reconstructs a wall from its surfaces."""
    _train_waves("bulk", folder, preset, changes)


def heart(folder: RunDirectory, changes: WaveOptions, preset: PresetOption = "small") -> None:
    """Train the network that generates hearts."""
    _train_waves("heart", folder, preset, changes)


def recording(folder: RunDirectory, changes: RecordingOptions, preset: PresetOption = "small") -> None:
    """Train the network that denoises, inpaints and extrapolates recordings."""
    from cardioviz_training.recording.task import train_recording

    _run_job(train_recording, folder, RECIPES["recording"][preset].with_changes(**changes))


def ppg(folder: RunDirectory, data: DataDirectory, changes: RecipeOptions, preset: PresetOption = "small") -> None:
    """Train the PPG denoiser, and the two-class classifier and pulse check."""
    from cardioviz_training.ppg.pipeline import train_ppg

    _run_job(train_ppg, data, folder, PPG_RECIPES[preset].with_changes(**changes))


def ppg_rhythm(
    folder: RunDirectory, data: DataDirectory, changes: RecipeOptions, preset: PresetOption = "small"
) -> None:
    """Train the PPG pulse detector and the four-rhythm classifier."""
    from cardioviz_training.ppg.rhythm_pipeline import train_rhythm

    _run_job(train_rhythm, data, folder, RHYTHM_RECIPES[preset].with_changes(**changes))


def ppg_report(
    folder: RunDirectory, data: DataDirectory, changes: RecipeOptions, preset: PresetOption = "small"
) -> None:
    """Train the PPG networks in five folds by subject, and write the tables and figures of Zhang et al."""
    from cardioviz_training.ppg.report import write_ppg_report

    _run_job(write_ppg_report, data, folder, PPG_RECIPES[preset].with_changes(**changes))


def evaluate(folder: ReportDirectory, study: Annotated[Options, OptionsOf(Study, "Study")]) -> None:
    """Repeat the experiments of Baranwal et al. on new simulations, and write a report."""
    from cardioviz_training.experiments.evaluation import evaluate

    _run_job(evaluate, folder, Study(**study), title="Evaluating")


def calibrate(
    kind: Annotated[Literal["sheet", "bulk"], typer.Argument(help="sheet for inpaint, bulk for reconstruct.")],
    weights: Annotated[Path, typer.Option(help="The result is written beside this file.")],
    runs: Annotated[int | None, typer.Option(help="Simulations to fit on.", min=2)] = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
) -> None:
    """Fit the intervals of inpaint or reconstruct to some weights, on new simulations."""
    from cardioviz_training.intervals import calibrate

    _run_job(calibrate, kind, weights, device, runs, title="Calibrating")


for function in (sheet, corrector, bulk, heart, recording, ppg, ppg_rhythm, ppg_report, evaluate, calibrate):
    app.command()(expand_options(function))


def main() -> None:
    run_cli(app, "cardioviz-train")
