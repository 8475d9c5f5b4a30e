"""Maps of analytic waves on a sphere and in a thick cup, and their pictures and files."""

import sys

import meshio
import numpy as np
import pytest
import pyvista as pv
import scipy
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor

import cardioviz as cv
from cardioviz import analysis
from cardioviz.analysis.surface_contours import find_contour_segments
from cardioviz.cli import main
from cardioviz.geometry.sampling import Sampler
from cardioviz.viz import colours

RADIUS, SPEED, CYCLE, APD90 = 20, 0.5, 200, 120  # mm, mm/ms, ms, ms
ROTATION = scipy.spatial.transform.Rotation.random(rng=1).as_matrix()
POLE, TRUST = ROTATION[:, 2], cv.Trust(False, "It is a test.")


def make_movie(tissue, arrival, duration=300, interval=2, cycle=np.inf):
    time = np.arange(0.0, duration, interval)
    elapsed = np.subtract.outer(time, arrival + 10).astype(np.float32)
    elapsed = (elapsed + 4) % cycle - 4 if np.isfinite(cycle) else elapsed
    shape = np.clip(elapsed / 8 + 0.5, 0, 1) * np.clip((APD90 + 5 - elapsed) / 50, 0, 1)
    voltage = np.where(tissue.mask, 100 * shape - 80, np.float32(0))
    cell = cv.load_cell_model("mitchell-schaeffer")
    return cv.Movie(time, {"voltage": voltage}, tissue, cell, time_unit="ms", trust=TRUST)


def get_azimuth(tissue):
    x, y, _ = np.moveaxis(tissue.coordinates @ ROTATION, -1, 0)
    return np.arctan2(y, x) / (2 * np.pi)


def compute_geodesic(points):
    return RADIUS * np.arccos(points @ POLE / np.linalg.norm(points, axis=1))


@pytest.fixture(scope="module")
def sphere():
    mesh = pv.Icosphere(radius=RADIUS, nsub=4)
    triangles = mesh.regular_faces.copy()
    triangles[::2] = triangles[::2, ::-1]  # no common orientation
    options = {"points": np.array(mesh.points, float), "distance": 1.5, "triangles": triangles}
    return cv.Surface(np.ones(mesh.n_points, bool), 1.5, mm_per_unit=1, length_unit="mm", **options)


@pytest.fixture(scope="module")
def cup():
    """An oblique hemisphere from 14 to 20 mm, which fills a third of its box."""
    affine = np.eye(4)
    affine[:3] = ROTATION @ np.column_stack([1.25 * np.eye(3), (-21.5, -21.4, 0.6)])
    box = cv.Tissue(np.ones((18, 36, 36), bool), 1.25, affine=affine, mm_per_unit=1, length_unit="mm")
    return box.with_scar(abs(np.linalg.norm(box.coordinates, axis=-1) - 17) > 3)


def test_maps_on_a_surface_follow_geodesics(sphere):
    arrival = compute_geodesic(sphere.points) / SPEED
    movie, is_far = make_movie(sphere, arrival), abs(sphere.points @ POLE) < 0.8 * RADIUS
    activation, velocity = analysis.activation_time(movie), analysis.velocity(movie)
    np.testing.assert_allclose(activation, arrival + 10, atol=0.1)
    np.testing.assert_allclose(analysis.apd(movie), APD90, atol=0.5)
    np.testing.assert_allclose(velocity[is_far], 100 * SPEED, rtol=0.03)
    assert abs((velocity.vectors * sphere.points).sum(1)[is_far]).max() < 0.03 * 100 * SPEED * RADIUS  # tangential
    assert not analysis.compute_rotor_density(movie).values.any()
    lines = analysis.isochrones(activation, step=25)
    assert lines["line"].nunique() == 5
    distances = compute_geodesic(lines[["x_mm", "y_mm", "z_mm"]].to_numpy())
    np.testing.assert_allclose(distances, (lines["activation_time_ms"] - 10) * SPEED, atol=0.1)


@pytest.mark.parametrize("scar_radius", [0, 5])
def test_wave_around_a_sphere_has_a_rotor_at_each_pole(sphere, scar_radius):
    tissue = sphere.with_scar(compute_geodesic(sphere.points) < scar_radius)
    movie = make_movie(tissue, CYCLE * get_azimuth(tissue), 1000, 5, CYCLE)
    tracks = analysis.tracks(movie)
    assert (len(tracks), tracks["track"].nunique()) == (2 * len(movie), 2)
    positions = tracks[["x_mm", "y_mm", "z_mm"]].to_numpy() * tracks[["sense"]].to_numpy()
    assert compute_geodesic(positions).max() < 1.5 + scar_radius  # anticlockwise at the north pole
    np.testing.assert_allclose(analysis.dominant_frequency(movie)[tissue.mask], 1000 / CYCLE, rtol=0.01)
    density = analysis.compute_rotor_density(movie, bandwidth=2)
    assert (density.unit, density.trust) == ("1/cm²", TRUST)
    area_cm2 = 4 * np.pi * (RADIUS / 10) ** 2 * tissue.mask.mean()
    assert np.nanmean(density.values) * area_cm2 == pytest.approx(2, rel=0.1)
    assert density[abs(sphere.points @ POLE) < 0.5 * RADIUS].max() < 1e-3


def test_scroll_wave_has_one_filament_through_the_wall(cup):
    movie = make_movie(cup, CYCLE * get_azimuth(cup), 600, 10, CYCLE)
    assert (analysis.rotor_count(movie) == 1).all()
    density = analysis.compute_rotor_density(movie, bandwidth=2)
    assert np.nansum(density.values) * 0.125**3 == pytest.approx(0.6, rel=0.2)  # the wall's thickness in cm
    peak = cup.coordinates.reshape(-1, 3)[np.nanargmax(density.values)]
    assert np.linalg.norm(np.cross(peak, POLE)) < 1.5
    assert np.array_equal(np.isfinite(analysis.phase(movie)[3]), cup.mask)


@pytest.fixture(scope="module")
def plane_wave(cup):
    return make_movie(cup, (cup.coordinates[..., 0] + RADIUS) / SPEED, 220)


def test_maps_are_exported_on_the_users_points(plane_wave, tmp_path):
    mesh = pv.Sphere(radius=17, end_phi=85).transform(scipy.linalg.block_diag(ROTATION, 1), inplace=False)
    mesh["own"] = np.arange(mesh.n_points)
    cv.export(analysis.activation_time(plane_wave), tmp_path / "a.vtp", onto=mesh)
    written = pv.read(tmp_path / "a.vtp")
    assert np.array_equal(written.points, mesh.points)
    assert np.array_equal(written["own"], mesh["own"])
    np.testing.assert_allclose(written["activation_time_ms"], 10 + (mesh.points[:, 0] + RADIUS) / SPEED, atol=0.1)
    assert written.field_data["trust"][0] == str(TRUST)

    cv.export(velocity := analysis.velocity(plane_wave), tmp_path / "a.vtu", onto=mesh)
    arrays = meshio.read(tmp_path / "a.vtu").point_data
    np.testing.assert_allclose(arrays["velocity_cm_per_s"], 100 * SPEED, rtol=0.01)
    np.testing.assert_allclose(arrays["direction"][:, 0], 1, atol=1e-3)
    cv.export(velocity, tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.imagej_metadata["spacing"] == pytest.approx(1.25)
        np.testing.assert_array_equal(file.asarray(), velocity.values)


def test_measure_command_writes_a_mesh(plane_wave, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv.save(plane_wave[::2], "a.cardioviz")
    for line, expected in ("apd a.cardioviz a.vtp", "^0$"), ("filaments a.cardioviz b.vtp", "one of .csv"):
        monkeypatch.setattr(sys, "argv", ["cardioviz", "measure", *line.split()])
        with pytest.raises(SystemExit, match=expected):
            main()
    np.testing.assert_allclose(pv.read("a.vtp")["apd90_ms"], APD90, atol=1)


def test_picture_shows_scar_and_isochrones(sphere, tmp_path):
    tissue = sphere.with_scar(abs(sphere.points[:, 0]) < 2)
    movie = make_movie(tissue, (sphere.points[:, 2] + RADIUS) / SPEED)
    assert np.array_equal(np.isnan(cv.to_pyvista(movie)["voltage"]), ~tissue.mask)
    cv.export(activation := analysis.activation_time(movie), tmp_path / "a.png")
    pixels = np.asarray(Image.open(tmp_path / "a.png"))[100:450].reshape(-1, 3).astype(int)
    scar = np.array(ImageColor.getrgb(colours.SCAR))
    is_scar = (np.linalg.norm(np.cross(pixels, scar / np.linalg.norm(scar)), axis=1) < 6) & (pixels.min(1) > 60)
    assert 0.05 < is_scar.sum() / (np.ptp(pixels, axis=1) > 40).sum() < 0.25
    assert (pixels == ImageColor.getrgb(colours.ISOCHRONE)).all(1).sum() > 1000
    with pytest.raises(cv.InputError, match="no image"):
        cv.export(activation, tmp_path / "a.tif")


def test_transfer_leaves_a_former_scar_at_rest(sphere):
    scarred = sphere.with_scar(compute_geodesic(sphere.points) < 10)
    state = cv.transfer(make_movie(scarred, np.zeros(sphere.shape), 2)[0], scarred, sphere)
    np.testing.assert_allclose(state.voltage, -80, rtol=1e-5)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_linear_fields_are_interpolated_and_contoured_exactly(sphere, seed):
    random = np.random.default_rng(seed)
    values = sphere.points @ (gradient := random.normal(size=3))
    points = np.einsum("pc,pci->pi", random.dirichlet([1] * 3, 100), sphere.points[sphere.triangles[:100]])
    np.testing.assert_allclose(Sampler(sphere, points)(values), points @ gradient, atol=1e-4)
    segments, levels = find_contour_segments(sphere.points, sphere.triangles, values, np.arange(-5, 5, 0.5))
    np.testing.assert_allclose((segments @ gradient).T, [levels, levels], atol=1e-9)
