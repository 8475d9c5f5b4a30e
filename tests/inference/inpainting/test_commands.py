import json
import shlex
import sys

import numpy as np
import pytest
import tifffile

import cardioviz as cv
from cardioviz.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["cardioviz", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or capsys.readouterr().out

    return run


def test_inpaint_command_matches_the_library(run, sheet_movie):
    cv.export(sheet_movie[:5], "waves.tif")
    np.save("hole.npy", hidden := cv.centred_square(sheet_movie.tissue.shape))
    assert "Accepted" in run("inpaint waves.tif filled.npz --hidden hole.npy --draws 2")
    saved, expected = np.load("filled.npz"), cv.inpaint(sheet_movie.u[:5], hidden, 3, draws=2)
    assert np.array_equal(saved["draws"], expected.draws)
    assert json.loads(str(saved["trust"]))["reason"] == expected.trust.reason
    assert "Error against" in run("inpaint waves.tif spread.tif --square 0.3 --draws 2 --part spread")
    assert np.array_equal(tifffile.imread("spread.tif"), expected.spread)
    assert "exists" in run("inpaint waves.tif filled.npz --square 0.3")
    assert "say what is hidden" in run("inpaint waves.tif other.npz")


def test_reconstruct_command_scores_a_simulated_bulk(run, bulk_movie):
    cv.export(bulk_movie[-9:], "bulk.npz")
    assert "\nerror" in run("reconstruct bulk.npz inside.npy --bottom bulk.npz --method regression")
    assert np.array_equal(np.load("inside.npy"), cv.reconstruct(bulk_movie, bulk_movie, method="regression").mean)


def test_denoise_and_extrapolate_commands_match_the_library(run, mitchell_schaeffer):
    np.save("waves.npy", frames := mitchell_schaeffer[:12, :32, :32])
    assert "Wrote clean.npz: 12 frames" in run("denoise waves.npy clean.npz --axes tyx")
    assert np.array_equal(np.load("clean.npz")["upper"], cv.denoise_movie(frames).upper)
    run("extrapolate waves.npy next.npy --axes tyx --frame-count 3")
    assert np.array_equal(np.load("next.npy"), cv.extrapolate_movie(frames, 3).mean)
