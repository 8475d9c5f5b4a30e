"""Launches the app, or without a display renders the lab to a video."""

import os
import subprocess
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import typer

from cardioviz.cli.commands import compare
from cardioviz.core.errors import ResourceError
from cardioviz.storage.atomic import find_unused_path

# Qt aborts the whole process when it cannot start, so another process tries first.
QT_PROBE = "from qtpy.QtWidgets import QApplication; QApplication([])"


def launch_app_or_render_video() -> None:
    if _has_display():
        # Found through its entry point, so that the library never imports the plugin.
        entry_points(group="cardioviz")["app"].load()()
        return
    typer.echo("There is no display, so the lab is rendered to a video instead.")
    compare(find_unused_path(Path("comparison.mp4")), {}, {}, {}, {}, {})


def _has_display() -> bool:
    is_linux = sys.platform.startswith("linux")
    if is_linux and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    if os.environ.get("QT_QPA_PLATFORM") == "offscreen":  # it has no OpenGL for napari to draw with
        return False
    if not all(map(find_spec, ("napari", "pyqtgraph"))):
        raise ResourceError("The app needs napari and Qt. Install cardioviz again with its extra: pip install '.[app]'")
    if not is_linux:
        return True
    probe = subprocess.run([sys.executable, "-c", QT_PROBE], capture_output=True, text=True, check=False)
    if "could not connect to display" in probe.stderr:
        return False
    if probe.returncode:
        lines = probe.stderr.strip().splitlines() or ["it crashed"]
        cause = next((line for line in lines if line.startswith("qt.")), lines[-1]).rstrip(".")
        raise ResourceError(f"Qt cannot start: {cause}. `python run.py` names the system libraries that it needs.")
    return True
