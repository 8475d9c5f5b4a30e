"""One Movie type, whether it comes from the solver, a network or a camera."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import tifffile
from typer.testing import CliRunner

import cardioviz as cv
from cardioviz.cli import app
from cardioviz.movies.loading import read_movie

REJECTED = cv.Trust(False, "A reason.")


@pytest.fixture(scope="module")
def solved():
    tissue = cv.Tissue.sheet(24, 32)
    return cv.simulate(tissue, cv.AlievPanfilov(), cv.plane_wave(tissue), duration=90, interval=2)


@pytest.fixture(scope="module")
def camera(solved):
    return cv.CameraMovie((3000 - 200 * solved.u).astype(np.uint16), interval_ms=2.5)


def test_fields_are_given_by_position_by_name_or_as_a_dict(solved):
    time, u, r, tissue, model = solved.time, solved.u, solved.r, solved.tissue, solved.model
    movies = [
        cv.Movie(time, u, r, tissue, model),
        cv.Movie(time, u, r=r, tissue=tissue, model=model),
        cv.Movie(time=time, r=r, u=u, tissue=tissue, model=model),
        cv.Movie(time, {"u": u, "r": r}, tissue, model),
        dataclasses.replace(dataclasses.replace(solved, u=0 * u), u=u),
    ]
    for movie in movies:
        assert (movie.voltage is u, movie["r"] is r, movie.r is r, movie.tissue is tissue) == (True,) * 4
    for state in (cv.State(u[3], r[3]), cv.State(r=r[3], u=u[3]), solved[3]):
        np.testing.assert_array_equal(state.stack_fields(), [u[3], r[3]])


def test_an_unknown_field_lists_the_known_ones(solved):
    with pytest.raises(cv.InputError, match=r"no field 'calcium'.*u, r"):
        solved["calcium"]
    with pytest.raises(cv.InputError, match="lacks the model's u, r"):
        cv.simulate(solved.tissue, solved.model, cv.State(voltage=solved.u[0]))
    assert not hasattr(solved, "calcium")


def test_a_slice_of_a_camera_movie_keeps_its_clock(camera):
    part = camera[4::2]
    assert isinstance(part, cv.CameraMovie)
    assert isinstance(part, cv.Movie)
    assert (part.time[0], part.interval_ms, len(part)) == (10, 5, len(part.frames))


@pytest.mark.parametrize("suffix", [".cardioviz", ".npz", ".tif"])
def test_a_camera_movie_is_exported_with_its_interval_and_verdict(camera, tmp_path, suffix):
    path = tmp_path / f"movie{suffix}"
    cv.export(cv.CameraMovie(camera.frames, 2.5, trust=REJECTED), path)
    loaded = read_movie(path)
    np.testing.assert_array_equal(loaded.frames, camera.frames)
    assert (loaded.interval_ms, loaded.trust) == (pytest.approx(2.5), REJECTED)
    assert cv.analysis.activation_time(loaded).trust == REJECTED


def test_a_picture_of_a_camera_movie_spans_its_own_range(camera, tmp_path):
    from PIL import Image

    cv.export(camera[:8], tmp_path / "frame.png")
    assert len(np.unique(np.asarray(Image.open(tmp_path / "frame.png"))[100], axis=0)) > 4


def test_the_command_and_the_library_read_a_tiff_alike(camera, tmp_path):
    source, output = tmp_path / "movie.tif", tmp_path / "map.csv"
    tifffile.imwrite(source, camera.frames, imagej=True, metadata={"axes": "TYX", "finterval": 0.0025})
    assert CliRunner().invoke(app, ["measure", "activation", str(source), str(output)]).exit_code == 0
    expected = cv.analysis.activation_time(cv.read_camera_movie(source)).table()
    np.testing.assert_allclose(pd.read_csv(output)["activation_time_ms"], expected["activation_time_ms"], rtol=1e-6)


def test_a_batch_of_particles_equals_each_run_alone():
    slab = cv.Tissue.bulk((4, 12, 12))
    particles = cv.Particles.from_tissue(slab, 400)
    state, models = cv.transfer(cv.spiral(slab), slab, particles), [cv.AlievPanfilov(), cv.AlievPanfilov(k=9)]
    for model, movie in zip(models, cv.simulate_batch(particles, models, state, 3, dt=0.02), strict=True):
        np.testing.assert_array_equal(movie.u, cv.simulate(particles, model, state, 3, dt=0.02).u)
