import os
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import cardioviz as cv
from cardioviz.cli import main
from cardioviz.geometry.meshing import build_mesh_and_sampler
from cardioviz_training.sheets import simulate_settled_states

os.environ.setdefault("CARDIOVIZ_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled"))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sheet():
    return cv.Tissue.sheet(128)


@pytest.fixture(scope="session")
def chaotic_model():
    return cv.AlievPanfilov.preset("chaotic")


@pytest.fixture(scope="session")
def settled_states(sheet, chaotic_model):
    return simulate_settled_states(sheet, chaotic_model, 16)


@pytest.fixture(scope="session")
def template():
    return cv.ventricles(seed=3)


@pytest.fixture(scope="session")
def surface(template):
    """The template as a closed surface in mm, with the apex at low z and the right ventricle at high x."""
    mesh = build_mesh_and_sampler(template, "surface")[0]
    mesh.clear_data()
    return mesh


@pytest.fixture(scope="session")
def shared_directory():
    if "CARDIOVIZ_SHARED" not in os.environ:
        pytest.skip("CARDIOVIZ_SHARED does not name the directory with the real data")
    return Path(os.environ["CARDIOVIZ_SHARED"])


@pytest.fixture(scope="session")
def ppg_data(shared_directory):
    return shared_directory / "data" / "ppg"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in an empty directory, and returns (exit code or message, output)."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        monkeypatch.setattr(sys, "argv", ["cardioviz", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run_command


@pytest.fixture(scope="session")
def small_cell():
    return cv.load_cell_model("mitchell-schaeffer")
