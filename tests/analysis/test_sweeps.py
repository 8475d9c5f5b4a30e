"""Sweeps and the measurement commands: reproducible on any workers, in constant memory."""

import os
import shlex
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tifffile

import cardioviz as cv
from analysis.synthetic import APD90, make_beats, make_plane_delay, record_with_camera
from cardioviz import analysis
from cardioviz.cli import main

SMALL, MODEL = cv.Tissue.sheet(48), cv.AlievPanfilov()
LOADED = cv.Tissue.from_size((8, 8), 0.4).assign_velocity(15), cv.load_cell_model("mitchell-schaeffer")
LOADED_SWEEP = {"factors": {"Iin": [1, 0.5]}, "sigma": 0.1, "currents": "Iin", "runs": 2, "duration": 700}
SWEEP = "--size 48 --k 6:9:2 --eps0 0.0001,0.01 --runs 24 --duration 300"


def build_command(line):
    return [sys.executable, "-m", "cardioviz", *shlex.split(line)]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty directory, and return its exit code or message."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["cardioviz", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code

    return run


@pytest.fixture(scope="module")
def table():
    return analysis.sweep(SMALL, MODEL, [9, 6], [0.0001, 0.01], 24, 300)


@pytest.fixture(scope="module")
def expected_csv(table, tmp_path_factory):
    analysis.write_table(table, path := tmp_path_factory.mktemp("sweep") / "table.csv")
    return path.read_text()


def test_each_row_matches_a_full_simulation_of_its_seed(table):
    assert 0 < table["survived"].mean() < 1
    for row in table.query("survival_ms > 0").groupby("survived").head(4).itertuples():
        model = cv.AlievPanfilov(k=row.k, eps0=row.eps0)
        movie = cv.simulate(SMALL, model, cv.rotors(SMALL, row.seed), 300, 2)[1:]
        active_frames = int((movie.u.max((1, 2)) > 0.1).sum())
        assert (row.survived, row.survival_ms) == (active_frames == 150, pytest.approx(active_frames * 2 * 12.9))
        late = movie[active_frames // 2 : active_frames]
        assert row.rotors == pytest.approx(analysis.rotor_count(late).mean(), rel=1e-5)
        if row.survived:
            assert row.frequency_hz == pytest.approx(np.nanmedian(analysis.dominant_frequency(late)), rel=0.05)


def test_runs_are_independent_of_the_rest_of_the_sweep(table):
    subset = analysis.ensemble(SMALL, cv.AlievPanfilov(k=9, eps0=0.01), 5, duration=300)
    pd.testing.assert_frame_equal(subset, table.query("k == 9 and eps0 == 0.01")[:5].reset_index(drop=True))
    other = analysis.ensemble(SMALL, cv.AlievPanfilov(k=9, eps0=0.01), 5, duration=20, seed=1, fibrosis=0.1)
    assert table["seed"].is_unique
    assert not set(other["seed"]) & set(table["seed"])


def test_killed_sweep_resumes_on_other_cores_and_rejects_other_settings(expected_csv, run, tmp_path):
    journal = tmp_path / "a.journal"
    with subprocess.Popen(build_command(f"sweep a.csv {SWEEP} --cores 1")) as process:
        while process.poll() is None and not (journal.exists() and journal.read_text().count("\n") > 10):
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "a.csv").exists()
    with journal.open("a") as file:
        file.write("[95, [true, 12")
    before = journal.read_text()
    assert "differs in seed" in run(f"sweep a.csv {SWEEP} --seed 1 --overwrite")
    assert "differs in model" in run(f"sweep a.csv {SWEEP} --a 0.12")
    assert journal.read_text() == before
    subprocess.run(build_command(f"sweep a.csv {SWEEP} --cores 2"), check=True)
    assert (tmp_path / "a.csv").read_text() == expected_csv
    assert sorted(os.listdir()) == ["a.csv", "a.png"]  # noqa: PTH208
    assert "exists" in run(f"sweep a.csv {SWEEP}")


def test_resumed_sweep_repeats_no_run_and_preserves_unrelated_files(table, tmp_path):
    def sweep(journal, **options):
        return analysis.sweep(SMALL, MODEL, [6, 9], [0.0001, 0.01], 24, 300, journal=journal, **options)

    def interrupt(progress):
        if progress.done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path / "journal", progress=interrupt)
    pd.testing.assert_frame_equal(sweep(tmp_path / "journal"), table)
    assert len((tmp_path / "journal").read_text().splitlines()) == 1 + len(table)
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(cv.InputError, match="not the journal"):
        sweep(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_dask_cluster_gives_the_same_table(expected_csv, run, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # for its health page
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        assert not run(f"sweep b.csv {SWEEP} --dask {cluster.scheduler_address}")
        assert sum(task.state_counts["memory"] for task in cluster.scheduler.task_prefixes.values()) == 96 / 4
        remote = analysis.sweep(*LOADED, **LOADED_SWEEP, address=cluster.scheduler_address)
        sites = analysis.sweep_pacing_sites(*LOADED, site_count=2, extrastimuli=1, address=cluster.scheduler_address)
    pd.testing.assert_frame_equal(sites, analysis.sweep_pacing_sites(*LOADED, site_count=2, extrastimuli=1))
    assert (tmp_path / "b.csv").read_text() == expected_csv
    pd.testing.assert_frame_equal(remote, analysis.sweep(*LOADED, **LOADED_SWEEP))


def test_sweep_of_loaded_cell_matches_plain_runs_and_resumes(tmp_path):
    (tissue, cell), journal = LOADED, tmp_path / "journal"
    table = analysis.sweep(tissue, cell, **LOADED_SWEEP, journal=journal)
    assert table.columns[:4].tolist() == ["Iin_factor", "run", "seed", "Iin_random_factor"]
    assert table.survival_ms.nunique() > 2
    for row in table.itertuples():
        model = cell.scale_currents(Iin=row.Iin_factor * row.Iin_random_factor)
        movie = cv.simulate(cv.calibrate_tissue(tissue, cell), model, cv.rotors(tissue, row.seed, model), 700, 2)
        assert row.survival_ms == pytest.approx(movie.time[movie.voltage.max((1, 2)) > -70.5].max(), abs=2)
    assert analysis.regimes(table)[["Iin_factor", "runs"]].to_numpy().tolist() == [[0.5, 2], [1, 2]]
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    pd.testing.assert_frame_equal(analysis.sweep(tissue, cell, **LOADED_SWEEP, journal=journal), table)
    with pytest.raises(cv.InputError, match="differs in model"):
        analysis.sweep(tissue, cell.replace_parameters(tau_open=100), **LOADED_SWEEP, journal=journal)
    with pytest.raises(cv.InputError, match="factors="):
        analysis.sweep(tissue, cell, k=[7])
    with pytest.raises(cv.InputError, match="load_cell_model"):
        analysis.sweep(SMALL, MODEL, sigma=0.1)


def test_memory_is_independent_of_run_count():
    def measure_peak_memory(runs):
        tracemalloc.start()
        analysis.ensemble(SMALL, MODEL, runs, duration=100)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    run_count = 4 * os.cpu_count()
    measure_peak_memory(run_count)
    assert measure_peak_memory(10 * run_count)[0] < 1.3 * measure_peak_memory(run_count)[0]


def test_regimes_classify_each_run(tmp_path):
    columns = {"survived": [False, True, True, True], "births_per_s": [9, 0, 3, 2], "rotors": [0, 1, 4, 7]}
    table = pd.DataFrame({"k": 7, "eps0": 0.01, "survival_ms": [10, 30, 30, 30], "frequency_hz": 2.0} | columns)
    table.to_csv(tmp_path / "excel.csv", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    table.rename(columns=str.upper).to_csv(tmp_path / "resaved.csv", sep=";", decimal=",", index=False)
    for source in (table, tmp_path / "excel.csv", tmp_path / "resaved.csv"):
        assert analysis.regimes(source).iloc[0].tolist() == [7, 0.01, 4, "breaks", 0.25, 0.25, 0.5, 25, 4, 2]
    table.drop(columns="rotors").to_csv(tmp_path / "other.csv")
    with pytest.raises(cv.InputError, match="no numbers for rotors"):
        analysis.regimes(tmp_path / "other.csv")


def test_invalid_sweeps_are_rejected_before_running(run, tmp_path):
    for line, cause in [
        ("--k 7:8", "FROM:TO:COUNT"),
        ("--k 500", "at most 100"),
        ("--k 7,90", "unstable"),
        ("--runs 9000000", "limit"),
        ("--eps0 0", "above 0"),
        ("--dask ''", "tcp://HOST:PORT"),
        ("--cores 0", "at least 1"),
    ]:
        assert cause in run(f"sweep c.csv {line}")
    assert not list(tmp_path.iterdir())


def test_measure_and_restitution_commands_write_tables(run):
    counts, mask = record_with_camera(make_beats(make_plane_delay()))
    tifffile.imwrite("film.tif", counts, compression="zlib")
    np.save("mask.npy", mask)
    assert not run("measure apd film.tif apd.csv --mask mask.npy --interval-ms 2")
    assert pd.read_csv("apd.csv")["apd90_ms"].median() == pytest.approx(2 * APD90, rel=0.04)
    assert "does not take --gap" in run("measure apd film.tif other.csv --gap 1")
    assert not run("simulate run.npz --size 64 --duration 60 --preset single")
    assert not run("measure rotors run.npz rotors.csv")
    assert pd.read_csv("rotors.csv").groupby("frame").size().iloc[-1] == 1
    assert not run("restitution curve.csv --periods 2 --beats 1 --shortest 100")
    assert pd.read_csv("curve.csv")["cycle_ms"][1:].tolist() == pytest.approx([2580, 1290], rel=0.01)
