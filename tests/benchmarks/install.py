"""Installs into a new environment, and runs every command with no network: python install.py wheel | git. Linux."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PULSE = "import cardioviz as cv, numpy; numpy.save('pulse.npy', cv.ppg.simulate().signal)"
APP = """
import napari, time
from qtpy.QtWidgets import QApplication
lab = napari.Viewer().window.add_plugin_dock_widget("cardioviz", "Lab")[1]
deadline = time.time() + 200
while lab.lab.now.time < 20 and time.time() < deadline:
    QApplication.processEvents()
assert lab.lab.now.time >= 20 and lab.lab.now.network
lab.hide()
"""
COMMANDS = [
    "cardioviz",
    "cardioviz simulate run.cardioviz --size 64 --duration 150 --interval 3",
    "cardioviz generate clip.gif",
    "cardioviz forecast later.zarr --start run.cardioviz --duration 30",
    "cardioviz compare both.png --duration 10",
    "cardioviz inpaint later.zarr filled.tif --square 0.2 --draws 2",
    "cardioviz simulate wall.npz --layers 40 --size 64 --spacing 1 --preset bulk --duration 64 --interval 8",
    "cardioviz reconstruct wall.npz inside.npy --bottom wall.npz --draws 1",
    "cardioviz heart heart.vtp --rhythm sinus",
    "cardioviz measure apd run.cardioviz apd.csv",
    "cardioviz restitution curve.csv --periods 3",
    "cardioviz sweep sweep.csv --k 8 --eps0 0.001 --runs 2 --duration 100",
    "cardioviz ppg pulse.npy --rate 32 -o screened",
]
TRAINING = "cardioviz-train sheet trained --samples 32"


def check_installation(source):
    """The commands come first, with no extra installed, so that they must do with the plain dependencies."""
    with tempfile.TemporaryDirectory() as directory:
        programs, empty = Path(directory, "env/bin"), Path(directory, "empty")
        empty.mkdir()
        subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)

        def install(extras):
            pip = [programs / "pip", "install", "-q", "--no-compile", "-c", ROOT / "requirements.lock"]
            subprocess.run([*pip, f"cardioviz{extras} @ {source}"], check=True)

        def run_offline(label, *command):
            start = time.perf_counter()
            isolation = ["env", "-u", "DISPLAY", "-u", "PYTHONDONTWRITEBYTECODE", "unshare", "--net", "--map-root-user"]
            subprocess.run([*isolation, *command], cwd=empty, check=True, stdout=subprocess.DEVNULL)
            print(f"{time.perf_counter() - start:5.1f} s  {label}", flush=True)

        install("")
        run_offline("a recording", programs / "python", "-c", PULSE)
        for line in COMMANDS:
            run_offline(line, programs / "cardioviz", *line.split()[1:])
        install("[app,train]")
        run_offline(TRAINING, programs / "cardioviz-train", *TRAINING.split()[1:])
        run_offline("the lab", "xvfb-run", "-a", programs / "python", "-c", APP)


if __name__ == "__main__":
    if sys.argv[1] == "git":
        check_installation(f"git+file://localhost{ROOT}")  # an older pip wants a host
    else:
        with tempfile.TemporaryDirectory() as wheels:
            subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, ROOT], check=True)
            check_installation(next(Path(wheels).glob("*.whl")).as_uri())
