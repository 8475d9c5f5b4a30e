import os
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest

import cardioviz as cv
from reference import make_disk_mask

SMALL_SHEET = cv.Tissue.sheet(64)


def test_simulate_matches_library(run_command):
    np.save("scar.npy", scar := make_disk_mask((40, 50), (20, 20), 7))
    code, output = run_command(
        "simulate a.npy --scar scar.npy --preset single --k 8 --spacing 1 --duration 20 --interval 5"
    )
    tissue = cv.Tissue(~scar, 1)
    expected = cv.simulate(tissue, cv.AlievPanfilov.preset("single", k=8), cv.spiral(tissue), 20, 5)
    assert code == 0
    assert np.array_equal(np.load("a.npy"), expected.u)
    assert "plane wave's speed" in output


def test_start_file_supplies_tissue_and_model(run_command):
    options = "--size 24 --layers 5 --fibrosis 0.1 --d-across 0.11 --preset bulk --dt 0.02"
    run_command(f"simulate whole.npy {options} --duration 10")
    run_command(f"simulate half.npz {options} --duration 5")
    run_command("simulate rest.npy --start half.npz --duration 5")
    assert np.load("whole.npy").shape == (11, 5, 24, 24)
    assert np.array_equal(np.load("rest.npy"), np.load("whole.npy")[5:])


def test_s1s2_options_induce_reentry(run_command):
    run_command("simulate a.npy --preset single --s2 70 --duration 500 --interval 250")
    u = np.load("a.npy")
    assert (u[0].max(), u[-1].max() > 0.5) == (0, True)


def test_generate_and_forecast_match_library_and_print_trust(run_command, chaotic_model):
    generated = cv.generate(SMALL_SHEET, chaotic_model, seed=4)
    assert str(generated.trust) in run_command("generate a.npz --size 64 --seed 4")[1]
    movie = cv.forecast(SMALL_SHEET, chaotic_model, generated, 15, method="mean")
    assert str(movie.trust) in run_command("forecast b.npy --start a.npz --duration 15 --method mean --field r")[1]
    assert np.array_equal(np.load("b.npy"), movie.r)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate a.npy --dt 1", "Use dt="),
        ("simulate a.xyz", ".mp4"),
        ("simulate nowhere/a.npy", "no directory"),
        ("simulate a.npy --size 0", "none of them empty"),
        ("simulate a.npy --size 9999999", "GB"),
        ("simulate a.npy --start spirla", "spiral"),
        ("simulate a.npy --start a.tif", ".npz"),
        ("simulate a.npy --scar absent.png", "No such file"),
        ("simulate a.npy --period 50", "--beats"),
        ("simulate a.npy --d-across 0.1", "needs fibres"),
        ("simulate a.npy --beats 4 --s2 70", "Use --duration 670"),
        ("generate a.npy --k 12", "6.75 to 9.25"),
        ("forecast a.npy --interval 5", "1, 2, 3"),
        ("compare a.npy", ".mp4"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(run_command, tmp_path, line, message):
    code, _ = run_command(line)
    assert message in code
    assert "\n" not in code
    assert not list(tmp_path.iterdir())


def test_rejection_propagates_from_start_file(run_command):
    run_command("generate a.npz --size 16")
    assert "Rejected" in run_command("compare a.png --start a.npz --duration 4")[1]


@pytest.mark.slow
def test_headless_launch_renders_video_without_overwriting(tmp_path):
    (tmp_path / "comparison.mp4").write_text("earlier")
    environment = os.environ | {"DISPLAY": "", "WAYLAND_DISPLAY": "", "QT_QPA_PLATFORM": "offscreen"}
    output = subprocess.check_output([sys.executable, "-m", "cardioviz"], cwd=tmp_path, env=environment, text=True)
    assert "comparison-2.mp4" in output
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "comparison-2.mp4")[0] == 151
    assert (tmp_path / "comparison.mp4").read_text() == "earlier"
