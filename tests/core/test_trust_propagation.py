"""A verdict reaches everything that is computed from its result."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cardioviz as cv
from cardioviz import analysis
from cardioviz.cli import main

REJECTED = cv.Trust(False, "=It left the physics.", {"error": 0.3})
TISSUE, MODEL = cv.Tissue.sheet(32), cv.AlievPanfilov()


@pytest.fixture(scope="module")
def solved():
    return cv.simulate(TISSUE, MODEL, cv.spiral(TISSUE), 45, 3)


@pytest.fixture(scope="module")
def rejected(solved):
    return cv.GeneratedMovie(solved.time, solved.u, solved.r, solved.tissue, solved.model, trust=REJECTED, seed=0)


@pytest.mark.parametrize(
    "measure",
    [
        analysis.activation_time,
        analysis.apd,
        analysis.velocity,
        analysis.dominant_frequency,
        analysis.pseudo_ecg,
        analysis.restitution,
        analysis.singularities,
        lambda source: analysis.electrograms(source=source, pixels=[(3, 4)]),
        lambda source: analysis.isochrones(analysis.activation_time(source)),
        lambda source: analysis.lifetimes(analysis.tracks(analysis.read(source))),
    ],
)
def test_measurement_and_csv_carry_the_verdict(solved, rejected, tmp_path, measure):
    analysis.write_table(measure(solved), tmp_path / "solved.csv")
    analysis.write_table(result := measure(rejected), tmp_path / "rejected.csv")
    assert (result.trust if isinstance(result, analysis.Map) else cv.Trust(**result.attrs["trust"])) == REJECTED
    table = pd.read_csv(tmp_path / "rejected.csv")
    assert (table.pop("trust") == "rejected").all()
    assert table.pop("trust_reason").dropna().tolist() == [f"'{REJECTED.reason}"][: len(table)]
    pd.testing.assert_frame_equal(table, pd.read_csv(tmp_path / "solved.csv"))


def test_inpainting_a_rejected_movie_propagates_the_rejection(solved, rejected):
    hidden = cv.centred_square(TISSUE.shape, 0.05)
    assert cv.inpaint(solved[:5], hidden, draws=1).trust.accepted
    fill = cv.inpaint(rejected[:5], hidden, draws=1)
    assert (fill.trust.accepted, fill.trust.reason) == (False, f"Its input was rejected. {REJECTED.reason}")
    assert analysis.activation_time(fill).trust == analysis.apd(fill.movie).trust == fill.state.trust == fill.trust


def test_runs_from_a_rejected_state_keep_its_verdict(solved, rejected, tmp_path):
    start = rejected[-1]
    assert solved.trust is solved[-1].trust is None
    assert cv.forecast(TISSUE, MODEL, solved, 6).trust.accepted
    assert not cv.forecast(TISSUE, MODEL, start, 6).trust.accepted
    batch = cv.simulate_batch(TISSUE, MODEL, [solved[-1], start], 2)
    assert [state.trust for state in batch.last_states()] == [None, REJECTED]
    run = cv.LiveRun(TISSUE, MODEL, start)
    run.stimulate(np.eye(32, dtype=bool))
    run.step()
    streamed = cv.simulate_to(tmp_path / "run.zarr", TISSUE, MODEL, start, 2)
    for movie in (cv.simulate(TISSUE, MODEL, start, 2)[1:], batch[1:][0], run.as_movie(), streamed):
        assert movie.trust == REJECTED


@pytest.mark.parametrize("solver", ["grid", "particles"])
def test_evolved_heart_keeps_its_verdict(solver):
    heart = replace(cv.Heart.of_rotors(cv.Tissue.bulk((6, 8, 8)), 0.1, 0), trust=REJECTED)
    assert heart.evolve(1, 1, solver, particles=300).trust == REJECTED


def test_commands_print_and_write_the_verdict_of_their_input(rejected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cv.export(rejected, "start.npz")
    for line in ("simulate later.npz --start start.npz --duration 30", "measure ecg later.npz map.csv"):
        monkeypatch.setattr(sys, "argv", ["cardioviz", *line.split()])
        with pytest.raises(SystemExit, match="0"):
            main()
        assert str(REJECTED) in capsys.readouterr().out
    assert set(pd.read_csv("map.csv")["trust"]) == {"rejected"}


def test_measurement_of_a_live_run_carries_the_initial_verdict(rejected):
    run = cv.LiveRun(TISSUE, MODEL, rejected[-1], history=3)
    run.step()
    assert analysis.activation_time(run).trust == REJECTED
    assert cv.Trust(**analysis.tracks(source=run, smoothing=1).attrs["trust"]) == REJECTED
