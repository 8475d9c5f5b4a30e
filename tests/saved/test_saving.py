import dataclasses
import errno
import hashlib
import json
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import tracemalloc
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import cardioviz as cv
from cardioviz.extension import CellStudy
from cardioviz.networks.catalogue import SHIPPED
from cardioviz.storage import encoding, schema, store
from cardioviz.storage.schema import TYPES_BY_TAG, register_type
from reference import make_disk_mask

FIXTURE = Path(__file__).with_name("format-1.cardioviz")
SHEET, MODEL = cv.Tissue(~make_disk_mask((32, 48), (9, 30), 5)), cv.AlievPanfilov()
STIMULI = cv.pacing(make_disk_mask((32, 48), (20, 8), 4), 7, 5)
MIXED_DTYPE_TABLE = pd.DataFrame(
    {
        "objects": [True, None, "False"],
        "nullable": pd.array([True, None, False]),
        "counts": pd.array([2**60 + 1, None, 3]),
        "kinds": pd.Categorical([3, None, 1], [3, 2, 1], ordered=True),
        "spans": pd.to_timedelta([1, None, 10**12]),
    }
).rename_axis(columns="what")


def assert_identical(first, second):
    """Compare recursively and bit for bit."""
    assert type(first) is type(second) or isinstance(first, np.generic)
    if isinstance(first, cv.Lab | cv.CellLab | cv.LiveRun):
        assert_identical(
            *(
                dataclasses.replace(session.get_state(), **{"origin": None} if hasattr(session, "seed") else {})
                for session in (first, second)
            )
        )
    elif dataclasses.is_dataclass(first):
        for field in dataclasses.fields(first):
            assert_identical(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, np.ndarray):
        assert (first.dtype, first.shape, first.tobytes()) == (second.dtype, second.shape, second.tobytes())
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    elif isinstance(first, dict):
        assert_identical(list(first.items()), list(second.items()))
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_identical(*pair)
    else:
        assert first == second or (first != first and second != second)


def make_edited_lab():
    lab = cv.Lab(SHEET, seed=4)
    lab.step()
    lab.paint(scar=make_disk_mask(SHEET.shape, (24, 24), 4))
    lab.step()
    lab.paint(stimulus=make_disk_mask(SHEET.shape, (5, 5), 4))
    lab.step()
    return lab


def make_cell_work():
    treatment = cv.Treatment(cv.load_cell_model("mitchell-schaeffer"), {"Iin": 0.9}, 2.0, {"Iout": (10.0, 1.5)})
    lab, study = cv.CellLab(cv.CellLab.make_sheet(5, 0.5, 60), treatment), CellStudy(treatment, 500.0)
    lab.paint(stimulus=make_disk_mask((11, 11), (5, 5), 4))
    lab.step()
    return lab, study.add_result(study.run_protocol("Population"))


def make_results():
    """Return one result of each type. The fixture files hold these, saved in each format."""
    movie = cv.simulate(
        SHEET, MODEL.with_zone(make_disk_mask(SHEET.shape, (9, 9), 6), k=6), cv.spiral(SHEET), 36, 12, stimuli=STIMULI
    )
    uniform_movie, slab = cv.simulate(SHEET, MODEL, cv.spiral(SHEET), 12, 3), cv.Tissue.bulk((4, 8, 8))
    particles = cv.Particles.from_tissue(slab, 200)
    anatomy = cv.geometry.tissue.Anatomy(np.ones(slab.shape, np.uint8), np.array([1.0, 0, 0]))
    recording = dataclasses.replace(cv.ppg.simulate("af", 1), began=datetime(2024, 3, 4, 23, tzinfo=UTC))
    screening = cv.ppg.screen(recording, costs=cv.ppg.Costs(miss=20))
    return {
        "movie": movie,
        "forecast": cv.forecast(SHEET, MODEL, uniform_movie[-1], 3, seed=2**62),
        "fill": cv.inpaint(uniform_movie[-1:], cv.centred_square(SHEET.shape), draws=1),
        "volume": cv.reconstruct(uniform_movie.u[:, :16, :16], interval=8, draws=1),
        "heart": cv.Heart.of_rotors(
            dataclasses.replace(slab, anatomy=anatomy, affine=np.eye(4), mm_per_unit=1.0), 0.1, 1
        ),
        "particles": cv.simulate(particles, MODEL, cv.rest(particles), 1),
        "batch": cv.simulate_batch(SHEET, [MODEL, cv.AlievPanfilov(8)], uniform_movie[0], 1),
        "maps": (cv.analysis.activation_time(uniform_movie), cv.analysis.velocity(uniform_movie)),
        "screening": screening,
        "tables": [screening.table, screening.episodes.set_index("start"), screening.table[:0], MIXED_DTYPE_TABLE],
        "lab": make_edited_lab(),
        "camera": (camera := cv.CameraMovie((900 * uniform_movie.u).astype(np.uint16), 0.5))[1:],
        "waves": cv.analysis.read(camera, pixel_mm=0.2),
        "paced": cv.pace_cell(cv.load_cell_model("mitchell-schaeffer").scale_currents(Iout=[1, 2]), 20, 1, 5),
        "physical": cv.Tissue.from_size((1, 1)).assign_velocity(60, 25).scale_diffusivity(np.full((5, 5), 0.5)),
        "cell": make_cell_work(),
        "live": cv.LiveRun(slab, MODEL, cv.spiral(slab)),
    }


@pytest.fixture(scope="module")
def results():
    return make_results()


@pytest.mark.parametrize("name", ["work.cardioviz", "work.zarr"])
def test_every_result_type_round_trips_exactly(results, tmp_path, name):
    cv.save(results, tmp_path / name)
    assert_identical(results, loaded := cv.load(tmp_path / name))
    assert loaded["forecast"].origin.weights == hashlib.sha256((SHIPPED / "sheet.safetensors").read_bytes()).hexdigest()
    assert [stimulus.time for stimulus in loaded["movie"].stimuli] == [0, 7, 14, 21, 28]
    assert loaded["forecast"].tissue is loaded["movie"].tissue
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_format_1_fixture_loads_completely(tmp_path):
    text = "".join(zipfile.Path(path, "zarr.json").read_text() for path in FIXTURE.parent.glob("format-*"))
    assert all(f'"{tag}"' in text for tag in TYPES_BY_TAG), "a new type needs a fixture"
    saved = cv.load(FIXTURE)
    movie = saved["movie"]
    resimulated = cv.simulate(movie.tissue, movie.model, movie[0], 36, 12, movie.dt, stimuli=movie.stimuli)
    np.testing.assert_allclose(resimulated.u, movie.u, atol=1e-4)
    assert saved["forecast"].seed == 2**62
    assert saved["screening"].rule == cv.ppg.Costs(miss=20)
    pd.testing.assert_frame_equal(saved["screening"].table, saved["tables"][0])
    assert saved["lab"].step().time == 8
    cv.save(saved, tmp_path / "again.zip")
    assert_identical(saved, cv.load(tmp_path / "again.zip"))


@settings(max_examples=15)
@given(
    st.recursive(
        st.none()
        | st.floats()
        | st.text()
        | arrays.arrays(st.sampled_from("?Bqfd"), arrays.array_shapes(min_dims=0, min_side=0)),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["kind", "../x", ""]), inner),
        max_leaves=5,
    )
)
def test_nested_arrays_and_scalars_round_trip(tmp_path_factory, value):
    cv.save(value, path := tmp_path_factory.mktemp("nest") / "nest.zip")
    assert_identical(value, cv.load(path))


def test_zarr_reads_saved_result(results, tmp_path):
    for name in ("run.zarr", "run.cardioviz"):
        cv.save(results["movie"], tmp_path / name)
    for source in (tmp_path / "run.zarr", zarr.storage.ZipStore(tmp_path / "run.cardioviz")):
        group = zarr.open_group(source, mode="r")
        np.testing.assert_array_equal(group["u"], results["movie"].u)
        np.testing.assert_array_equal(group["tissue/mask"], SHEET.mask)


def test_loaded_lab_keeps_undo_history_and_continues_identically(tmp_path):
    cv.save(lab := make_edited_lab(), tmp_path / "lab.cardioviz")
    reopened = cv.load(tmp_path / "lab.cardioviz")
    for action in [*[cv.Lab.step] * 7, cv.Lab.undo, cv.Lab.undo, cv.Lab.step]:
        action(lab), action(reopened)
        assert_identical(lab.now, reopened.now)
    np.testing.assert_array_equal(reopened.now.tissue.mask, SHEET.mask)


def test_lab_with_missing_weights_reports_fault_and_keeps_solving(tmp_path):
    shutil.copy(SHIPPED / "sheet.safetensors", weights := tmp_path / "mine.safetensors")
    cv.save(cv.Lab(SHEET, weights=weights), tmp_path / "lab.zip")
    weights.unlink()
    frame = cv.load(tmp_path / "lab.zip").step()
    assert (frame.time, frame.status) == (2, "stopped")
    assert "mine.safetensors" in frame.trust.reason


@pytest.mark.parametrize("name", ["long.cardioviz", "long.zarr"])
def test_streamed_run_matches_in_memory_run_and_loads_lazily(tmp_path, monkeypatch, name):
    monkeypatch.setattr(store, "CHUNK_BYTES", 1)  # segments of 16 frames, with stimuli on and off their ends
    monkeypatch.setattr(store, "LAZY_BYTES", 0)
    stimuli = [cv.Stimulus(STIMULI[0].mask, time) for time in (0, 22.5, 24, 46.49)]
    run = SHEET, MODEL, cv.spiral(SHEET), 97.5, 1.5, 0.04
    expected, lazy = cv.simulate(*run, stimuli=stimuli), cv.simulate_to(tmp_path / name, *run, stimuli=stimuli)
    assert not isinstance(lazy.u, np.ndarray)
    assert_identical(expected, lazy[:])
    for key in (
        -1,
        (3, 4, 5),
        np.s_[::-2, 3],
        np.s_[[4, 1], 2:5],
        np.s_[..., 7],
        np.s_[:2, SHEET.mask],
        np.s_[3, SHEET.mask],
        np.s_[2, :, [1, 2, 3]],
        np.s_[[1, 2], :, [3, 4]],
    ):
        np.testing.assert_array_equal(lazy.u[key], expected.u[key])
    assert_identical(pickle.loads(pickle.dumps(lazy))[-1], expected[-1])
    assert (lazy.u * 2).max() == 2 * lazy.u.max() == 2 * expected.u.max()
    assert_identical(cv.analysis.apd(lazy).values, cv.analysis.apd(expected).values)
    tracemalloc.start()
    with cv.load(tmp_path / name) as movie:
        tracemalloc.reset_peak()  # opening takes file buffers, whose size depends on Python and not on the movie
        before, _ = tracemalloc.get_traced_memory()
        movie[40]
        assert before < 2 * expected.u.nbytes
        assert tracemalloc.get_traced_memory()[1] - before < expected.u.nbytes
    tracemalloc.stop()
    cv.save(lazy, tmp_path / name, overwrite=True)
    assert_identical(expected, cv.load(tmp_path / name)[:])


def test_overwrite_is_opt_in_and_never_replaces_foreign_directory(tmp_path):
    for name in ("a.zip", "a.zarr"):
        cv.save(MODEL, tmp_path / name)
        with pytest.raises(cv.InputError, match="exists"):
            cv.save(SHEET, tmp_path / name)
        assert cv.load(tmp_path / name) == MODEL
    zarr.create_group(tmp_path / "theirs.zarr")
    with pytest.raises(cv.InputError, match="is a directory"):
        cv.save(MODEL, tmp_path / "theirs.zarr", overwrite=True)
    with pytest.raises(cv.InputError, match="was not saved by cardioviz"):
        cv.load(tmp_path / "theirs.zarr")
    with pytest.raises(cv.InputError, match="Cannot save set"):
        cv.save({1}, tmp_path / "b.zip")


@pytest.mark.parametrize(
    ("name", "when"), [("a.cardioviz", "progress=kill"), ("a.zarr", "progress=kill"), ("a.zarr", "between renames")]
)
def test_kill_during_save_keeps_existing_file(tmp_path, name, when):
    cv.save(MODEL, tmp_path / name)
    script = f"""
import os, pathlib, numpy as np, cardioviz as cv
kill, rename = lambda *_: os.kill(os.getpid(), 9), pathlib.Path.replace
pathlib.Path.replace = lambda *paths: kill(rename(*paths))
cv.save(cv.rest(cv.Tissue.sheet()), {name!r}, True, {when if "=" in when else ""})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert cv.load(tmp_path / name) == MODEL


@pytest.mark.parametrize("name", ["a.cardioviz", "a.zarr"])
def test_full_disk_keeps_existing_file_and_leaves_no_temporary_files(tmp_path, name):
    cv.save(MODEL, tmp_path / name)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(cv.ResourceError, match="Cannot write") as caught:
            cv.save(np.random.default_rng(0).random(10**6), tmp_path / name, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.__cause__.errno == errno.EFBIG
    assert cv.load(tmp_path / name) == MODEL
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_truncated_corrupt_and_newer_files_raise_input_error(results, tmp_path):
    directory, file = tmp_path / "a.zarr", tmp_path / "a.cardioviz"
    cv.save(results["movie"], directory), cv.save(results["movie"], file)
    file.write_bytes(file.read_bytes()[:-900])
    with pytest.raises(cv.InputError, match=r"a\.cardioviz is truncated"):
        cv.load(file)
    chunk = directory / "u/c/0/0/0"
    chunk.write_bytes(chunk.read_bytes()[:99] + b"!!" + chunk.read_bytes()[101:])
    with pytest.raises(cv.InputError, match="is corrupt"):
        cv.load(directory)
    chunk.unlink()
    with pytest.raises(cv.InputError, match="a chunk of u is missing"):
        cv.load(directory)
    root = json.loads((directory / "zarr.json").read_text())
    root["attributes"]["cardioviz"] |= {"format": 99, "written_by": "9.0"}
    (directory / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(cv.InputError, match=r"format 99, from cardioviz 9\.0.*Upgrade"):
        cv.load(directory)


def test_exported_npz_loads(results, tmp_path):
    cv.export(results["forecast"], tmp_path / "old.npz")
    assert_identical(cv.load(tmp_path / "old.npz").u, results["forecast"].u)


@pytest.mark.parametrize("name", ["run.cardioviz", "run.zarr"])
def test_closing_a_lazy_movie_releases_its_file(results, tmp_path, monkeypatch, name):
    monkeypatch.setattr(store, "LAZY_BYTES", 0)
    cv.save(results["movie"], tmp_path / name)
    with cv.load(tmp_path / name) as movie:
        assert_identical(movie[1], results["movie"][1])
    assert not [file for file in psutil.Process().open_files() if name in file.path]
    with pytest.raises(cv.InputError, match="was closed"):
        movie[1]
    movie.close()
    results["movie"].close()


def make_format_2_results():
    """Return the results that the format-2 fixture holds."""
    tissue = cv.Tissue.sheet(8)
    start = dataclasses.replace(cv.plane_wave(tissue), trust=cv.Trust(False, "A reason.", {"error": 0.5}))
    movie = cv.simulate(tissue, MODEL, start, 4)
    activation = cv.analysis.activation_time(movie)
    return [start, movie, activation, activation.table(), cv.simulate_batch(tissue, MODEL, [start], 1)]


def test_format_2_fixture_keeps_trust():
    start, movie, activation, table, batch = cv.load(FIXTURE.with_name("format-2.cardioviz"))
    assert start.trust == movie.trust == activation.trust == batch[0].trust == cv.Trust(**table.attrs["trust"])
    assert start.trust.scores == {"error": 0.5}
    np.testing.assert_allclose(cv.simulate(movie.tissue, movie.model, start, 4).u, movie.u, atol=1e-5)


def test_file_loads_after_class_and_attribute_rename(tmp_path, monkeypatch):
    cv.save(cv.ppg.Costs(miss=20), tmp_path / "costs.zip")
    for name in ("TYPES_BY_TAG", "TYPES_BY_CLASS"):
        monkeypatch.setattr(schema, name, dict(getattr(schema, name)))
    renamed = dataclasses.make_dataclass("DecisionCosts", ["false_negative", "false_alarm", "rejection"])
    with pytest.raises(TypeError, match="false_negative"):
        register_type("Costs", renamed, "miss false_alarm rejection")
    register_type("Costs", renamed, "miss=false_negative false_alarm rejection")
    monkeypatch.setitem(TYPES_BY_TAG, "Costs", schema.TYPES_BY_TAG["Costs"])
    assert cv.load(tmp_path / "costs.zip") == renamed(20, 10, 1)


def test_xarray_opens_every_result(results, tmp_path):
    trees = {}
    for name, result in (results | {"velocity": results["maps"][1]}).items():
        cv.save(result, path := tmp_path / f"{name}.zarr")
        trees[name] = xarray.open_datatree(path, engine="zarr", consolidated=False)
    np.testing.assert_array_equal(trees["movie"]["u"].sel(time=24), results["movie"].u[2])
    expected = {
        "movie": ("tissue/mask", ("y", "x")),
        "particles": ("u", ("time", "node")),
        "batch": ("r", ("run", "time", "y", "x")),
        "fill": ("draws", ("draw", "frame", "row", "column")),
        "heart": ("tissue/fibres", ("z", "y", "x", "component")),
        "screening": ("p_af", ("window",)),
    }
    assert {name: (array, trees[name][array].dims) for name, (array, _) in expected.items()} == expected


def test_large_movie_in_dict_loads_lazily(results, tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_ROW_BYTES", 10_000)
    monkeypatch.setattr(store, "LAZY_BYTES", 10_000)
    cv.save({"first": results["movie"], "other": [results["batch"].u]}, tmp_path / "work.cardioviz")
    loaded = cv.load(tmp_path / "work.cardioviz")
    assert not isinstance(loaded["first"].u, np.ndarray)
    assert_identical([loaded["first"][:], *loaded["other"]], [results["movie"], results["batch"].u])


def test_format_4_fixture_keeps_a_recording_and_its_preprocessing():
    camera, waves = cv.load(FIXTURE.with_name("format-4.cardioviz"))
    assert (camera.interval_ms, camera.pixel_mm, waves.preprocessing.is_inverted) == (2, 0.5, True)
    np.testing.assert_allclose(cv.analysis.apd(waves), cv.analysis.apd(camera), rtol=0.05)
    older = cv.load(FIXTURE.with_name("format-3.cardioviz"))
    assert (older["camera"].pixel_mm, older["waves"].preprocessing) == (None, None)


def test_format_4_fixture_keeps_a_study_of_a_surface():
    study = cv.load(FIXTURE.with_name("format-4-study.cardioviz"))
    assert (type(study.source), study.protocol.couplings, study.lesions[0].width) == (cv.Surface, (300,), 6)
    assert np.array_equal(study.tissue.mask, study.result.movie.tissue.mask)
    assert study.report == study.result.summary == "No re-entry."


def test_format_4_fixture_keeps_a_fit_and_a_restoration():
    saved = cv.load(FIXTURE.with_name("format-4-restoration.cardioviz"))
    assert saved["fit"].parameters["value"].tolist() == pytest.approx([30], rel=0.1)
    assert (saved["restored"].movie.time.tolist(), saved["restored"].movie.pixel_mm) == ([48], 0.4)
    assert saved["restored"].movie.trust == saved["restored"].trust
