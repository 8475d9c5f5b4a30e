import numpy as np
import pytest
import pyvista as pv
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

import cardioviz as cv


def make_ring(start_degrees, stop_degrees, count=40):
    """Return points on the shell's circle of radius 16 mm, which surrounds the vein."""
    angles = np.radians(np.linspace(start_degrees, stop_degrees, count))
    return np.stack([16 * np.cos(angles), 16 * np.sin(angles), 12 + 0 * angles], 1)


def test_a_shell_is_remeshed_evenly_and_its_vein_stays_open(shell, atrium):
    mesh = pv.PolyData.from_regular_faces(atrium.points, atrium.triangles)
    assert isinstance(atrium, cv.Surface)
    assert mesh.area == pytest.approx(shell.area, rel=0.02)
    assert np.quantile(mesh.extract_all_edges().compute_cell_sizes()["Length"], [0.02, 0.98]) == pytest.approx(
        [0.9] * 2, rel=0.5
    )
    assert np.hypot(*atrium.coordinates[atrium.coordinates[:, 2] > 0, :2].T).min() > 6.5


def test_arrival_times_follow_great_circles(atrium, small_cell, measure_arrivals):
    distances = 20 * np.arccos((-atrium.coordinates[:, 2] / 20).clip(-1, 1))
    times = measure_arrivals(atrium, cv.make_pacing_stimuli(atrium, small_cell, (0, 0, -20)), 110)
    is_far = distances > 10
    assert np.polyfit(distances[is_far], times[is_far], 1)[0] == pytest.approx(1 / 0.6, rel=0.03)
    predicted = cv.analysis.predict_activation(atrium, small_cell, (0, 0, -20)).values
    assert predicted[is_far] == pytest.approx(times[is_far], rel=0.1, abs=3)


@pytest.mark.parametrize(("axis", "expected"), [(0, 0.6), (1, 0.25)])
def test_fibres_of_the_mesh_set_both_velocities(axis, expected, measure_arrivals):
    plane = pv.Plane(i_size=32, j_size=32, i_resolution=2, j_resolution=2)
    plane.cell_data["fibers"] = np.outer([1, -1, 1, -1], [1.0, 0, 0])
    tissue = cv.Tissue.from_mesh(plane, 0.7).assign_velocity(60, 25)
    position = tissue.coordinates[:, axis]
    times = measure_arrivals(tissue, cv.Stimulus(position < -13), 32 / expected)
    assert 1 / np.polyfit(position[abs(position) < 9], times[abs(position) < 9], 1)[0] == pytest.approx(
        expected, rel=0.06
    )


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0, 0.5), st.floats(1, 8))
def test_diffusion_on_any_scarred_surface_dissipates(atrium, seed, fibrosis, ratio):
    tissue = atrium.assign_diffusivity(ratio, 1).with_fibrosis(fibrosis, seed)
    (pairs, weights), voltage = tissue.compute_links(), np.random.default_rng(seed).standard_normal(tissue.shape)
    assert tissue.mask[pairs].all()
    assert weights @ np.square(voltage[pairs[:, 0]] - voltage[pairs[:, 1]]) > 0


@pytest.mark.parametrize(("gap_mm", "is_isolated"), [(0, True), (5, False)])
def test_only_a_closed_line_isolates_a_vein(atrium, small_cell, measure_arrivals, gap_mm, is_isolated):
    tissue = atrium.ablate_line(make_ring(np.degrees(gap_mm / 16), 360), width=5)
    times = measure_arrivals(tissue, cv.make_pacing_stimuli(tissue, small_cell, (0, 0, -20)), 160)
    predicted, vein = cv.analysis.predict_activation(tissue, small_cell, (0, 0, -20)), tissue.coordinates[:, 2] > 16
    assert np.isfinite(times[vein]).mean() == np.isfinite(predicted[vein]).mean() == (0 if is_isolated else 1)


def test_a_line_between_distant_points_follows_the_surface(atrium):
    removed = atrium.coordinates[~atrium.ablate_line([(20, 0, 0), (0, 20, 0)], width=4).mask]
    assert abs(removed[:, 2]).max() == pytest.approx(2, abs=1)
    assert len(removed) / len(atrium.mask) == pytest.approx(4 * 10 * np.pi / (4 * np.pi * 400), rel=0.15)


def test_a_line_on_the_epicardium_is_transmural(coarse_ventricles):
    slab = cv.Tissue.from_size((8, 20, 30), spacing=1).ablate_line([(15, 0, 8), (15, 20, 8)], width=3)
    assert np.array_equal(~slab.mask, abs(slab.coordinates[..., 0] - 15) <= 1)
    points = coarse_ventricles.coordinates[coarse_ventricles.mask]
    directions = [(-1, 0.45 * np.cos(angle), 0.45 * np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 13)]
    cosines = (
        (points - (-13, 0, 10)) @ np.transpose(directions) / np.linalg.norm(points - (-13, 0, 10), axis=1)[:, None]
    )
    outermost = np.where(cosines > 0.995 * cosines.max(0), np.linalg.norm(points - (-13, 0, 10), axis=1)[:, None], 0)
    labels, count = scipy.ndimage.label(coarse_ventricles.ablate_line(points[outermost.argmax(0)]).mask)
    assert count == 2
    assert np.bincount(labels.ravel()).min() > 100


def test_scar_and_fibrosis_come_from_arrays(shell):
    tissue = cv.Tissue.from_mesh(shell, 1.5, scar="scar")
    assert (~tissue.mask).mean() == pytest.approx(5 / 40, abs=0.02)  # a cap's share of a sphere is that of its height
    mesh = shell.copy()
    mesh.point_data["density"] = np.full(mesh.n_points, 0.3)
    assert (~cv.Tissue.from_mesh(mesh, 1.5, fibrosis="density").mask).mean() == pytest.approx(0.3, abs=0.03)
    with pytest.raises(cv.InputError, match=r"no scalar array of the mesh\. It has Scar"):
        cv.Tissue.from_mesh(shell, 3, scar="lge")
    with pytest.raises(cv.InputError, match="must be 0 on muscle"):
        cv.Tissue.from_mesh(mesh, 3, scar="density")


@pytest.mark.filterwarnings("ignore:The mesh is closed")
@pytest.mark.parametrize("variant", ["micrometres", "metres", "capped", "loose and duplicate triangles"])
def test_a_shell_as_people_have_it_gives_the_same_surface(shell, variant):
    corners = shell.points[np.vstack([shell.regular_faces, shell.regular_faces[:50, ::-1]])].reshape(-1, 3)
    mesh = {
        "micrometres": shell.scale(1000),
        "metres": shell.scale(0.001),
        "capped": shell.fill_holes(100).triangulate(),
        "loose and duplicate triangles": pv.PolyData.from_regular_faces(
            corners, np.arange(len(corners)).reshape(-1, 3)
        ),
    }[variant]
    tissue = cv.Tissue.from_mesh(mesh, 2)
    assert tissue.shape == pytest.approx([4 * np.pi * 400 / (3**0.5 / 2 * 2**2)], rel=0.05)
    assert np.median(np.linalg.norm(tissue.coordinates, axis=1)) == pytest.approx(20, abs=0.2)


def test_a_closed_shell_is_a_surface_unless_it_is_called_a_solid():
    with pytest.warns(UserWarning, match="taken as a thin wall"):
        tissue = cv.Tissue.from_mesh(pv.Sphere(radius=20), 2)
    assert cv.simulate(tissue, cv.AlievPanfilov(), cv.plane_wave(tissue), 10, 10).u[-1].max() > 0.9
    with pytest.warns(UserWarning, match="no cavity"):
        assert cv.Tissue.from_mesh(pv.Sphere(radius=20), 2, kind="solid").mask.sum() == pytest.approx(4189, rel=0.05)


@pytest.mark.parametrize("points", [[], [(1, 2)], [(0, 0, np.nan)], [(0, 0, 2000)]])
def test_unusable_points_are_refused(atrium, points):
    with pytest.raises(cv.InputError, match="points"):
        atrium.ablate_line(points)


@pytest.mark.parametrize("name", ["lausm_left_atrium.vtk", "fibernet_left_atrium.vtk"])
def test_real_atria_keep_their_five_openings(shared_directory, name):
    tissue = cv.Tissue.from_mesh(shared_directory / "data" / "heart" / name, 1.2)
    mesh = pv.PolyData.from_regular_faces(tissue.points, tissue.triangles)
    rims = mesh.extract_feature_edges(feature_edges=False, manifold_edges=False, non_manifold_edges=False)
    assert (np.bincount(rims.connectivity().point_data["RegionId"]) > 8).sum() == 5
