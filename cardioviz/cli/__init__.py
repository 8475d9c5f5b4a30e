"""The `cardioviz` command."""

import io
import sys
import warnings

import typer

from cardioviz.cli import analysis, cells, commands, fitting, heart, inpainting, ppg
from cardioviz.cli.desktop import launch_app_or_render_video
from cardioviz.cli.options import expand_options
from cardioviz.core.errors import CardiovizError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for function in (
    *(commands.simulate, commands.generate, commands.forecast, commands.compare),
    *(inpainting.denoise, inpainting.inpaint, inpainting.extrapolate, inpainting.reconstruct, fitting.fit, heart.heart),
    *(analysis.measure, analysis.study, analysis.restitution, analysis.sweep),
    *(cells.cells, cells.pace, cells.alternans, cells.vulnerability, cells.population, ppg.ppg),
):
    app.command()(expand_options(function))


@app.callback(invoke_without_command=True)
def cardioviz(context: typer.Context) -> None:
    """Cardiac waves from a solver and a diffusion model. With no command, opens the lab."""
    if context.invoked_subcommand is None:
        launch_app_or_render_video()


def run_cli(program: typer.Typer, name: str) -> None:
    """Run `program`. A `CardiovizError` prints one line and exits with a non-zero status."""
    warnings.formatwarning = lambda message, *_, **__: f"{name}: warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):  # help and file names may lie outside the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        program()
    except CardiovizError as error:
        sys.exit(f"{name}: {error}")


def main() -> None:
    run_cli(app, "cardioviz")
