import subprocess
import sys

import meshio
import nibabel
import numpy as np
import pytest
import pyvista as pv
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from napari.layers import Labels

import cardioviz as cv
from cardioviz.geometry.meshing import build_mesh_and_sampler
from cardioviz.geometry.tissue import Region


@pytest.fixture
def meshes(shared_directory):
    return shared_directory / "data" / "heart"


def transform_randomly(mesh, seed, scale=1.0):
    rotation, copy = scipy.spatial.transform.Rotation.random(rng=seed), mesh.copy()
    copy.points = (rotation.apply(mesh.points) + np.array([40, -70, 300])) * scale
    return copy, rotation


def compute_volume(tissue):
    return tissue.mask.sum() * tissue.voxel_size**3


def compute_centroid(tissue, region):
    return tissue.to_world(np.argwhere(tissue.anatomy.regions == region)).mean(0)


def assert_matches_template(tissue, template, tolerance=0.04):
    assert compute_volume(tissue) * tissue.mm_per_unit**3 == pytest.approx(compute_volume(template), rel=tolerance)
    for region in (Region.LEFT, Region.RIGHT):
        np.testing.assert_allclose(
            compute_centroid(tissue, region) * tissue.mm_per_unit, compute_centroid(template, region), atol=3
        )


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([1e-3, 1, 1e3]))
def test_import_is_invariant_to_pose_and_unit(surface, template, seed, scale):
    mesh, rotation = transform_randomly(surface, seed, scale)
    tissue = cv.Tissue.from_mesh(mesh)
    assert tissue.mm_per_unit == pytest.approx(1 / scale)
    assert compute_volume(tissue) == pytest.approx(mesh.volume, rel=0.02)
    assert tissue.affine[:3, 2] @ rotation.apply([0, 0, 1]) / tissue.voxel_size > np.cos(np.radians(6))
    actual = rotation.inv().apply(compute_centroid(tissue, Region.RIGHT) / scale - [40, -70, 300])
    np.testing.assert_allclose(actual, compute_centroid(template, Region.RIGHT), atol=3)


def test_import_and_export_preserve_handedness(surface, template, tmp_path):
    mesh, rotation = transform_randomly(surface, 5)
    tissue = cv.Tissue.from_mesh(mesh)
    marker = rotation.apply([10, -30, 20]) + np.array([40, -70, 300])  # off every plane of symmetry
    start = cv.State(tissue.select_nodes_near(marker, 10), 0 * tissue.mask)
    cv.export(cv.simulate(tissue, cv.AlievPanfilov(), start, 0.05, 0.05), tmp_path / "a.vtp", onto=mesh)
    loaded = pv.read(tmp_path / "a.vtp")
    assert np.array_equal(loaded.points, mesh.points)
    assert np.linalg.norm(loaded.points[loaded["u"] > 0.5] - marker, axis=1).max() < 12

    # Along a right-handed helix, anticlockwise rotation about the axis ascends it.
    positions = surface.points - compute_centroid(template, Region.LEFT)
    fibres, classes = rotation.inv().apply(loaded["fibres"]), cv.surface_classes(tissue, mesh)
    circumferential = np.cross([0, 0, 1], positions) / np.hypot(*positions.T[:2])[:, None]
    angles = np.degrees(np.arctan(fibres[:, 2] / (fibres * circumferential).sum(1)))
    free_wall = (positions[:, 0] < -5) & (abs(positions[:, 2]) < 12)
    assert np.median(angles[free_wall & (classes == 3)]) == pytest.approx(52, abs=10)
    assert np.median(angles[free_wall & (classes == 2)]) == pytest.approx(-52, abs=10)


def test_helix_angle_follows_the_laplace_depth_of_a_tube():
    z, y, x = np.indices((50, 61, 61)) - np.reshape([0, 30, 30], (3, 1, 1, 1))
    radius = np.hypot(y, x)
    cup = cv.with_helix(cv.Tissue((radius < 28) & ((radius > 12) | (z < 4))), endo=40, epi=-70)
    ring = cup.mask & (z == 42)
    expected = 40 - 110 * np.log(radius[ring] / 12) / np.log(28 / 12)
    up, along_y, along_x = cup.fibres[ring].T
    actual = np.degrees(np.arctan2(up, (along_y * x[ring] - along_x * y[ring]) / radius[ring]))
    assert abs(actual - expected).mean() < 2


@pytest.mark.parametrize("suffix", [".vtk", ".VTP", ".stl", ".ply", ".obj"])
def test_surface_formats_are_read(surface, template, tmp_path, suffix):
    surface.save(tmp_path / f"a{suffix.lower()}")
    path = (tmp_path / f"a{suffix.lower()}").rename(tmp_path / f"b{suffix}")
    assert_matches_template(cv.Tissue.from_mesh(path), template)


@pytest.fixture(scope="module")
def tetrahedra(template):
    """A coarse volume mesh whose fibres all point one way."""
    coarse = cv.Tissue(template.mask[::2, ::2, ::2], affine=template.affine @ np.diag([2, 2, 2, 1]))
    mesh = build_mesh_and_sampler(coarse, "voxels")[0].triangulate()
    return mesh.points, mesh.cells.reshape(-1, 5)[:, 1:]


def write_carp(path, points, cells, fibre):
    np.savetxt(path.with_suffix(".pts"), points * 1000, header=str(len(points)), comments="")
    np.savetxt(path.with_suffix(".elem"), cells, "Tt %d %d %d %d 1", header=str(len(cells)), comments="")
    np.savetxt(path.with_suffix(".lon"), np.tile([*fibre, 0, 0, 1], (len(cells), 1)), "%g", header="2", comments="")


@pytest.mark.parametrize("name", ["cells.vtu", "points.vtk", "a.msh", "a.elem"])
def test_volume_formats_are_read_with_their_fibres(tetrahedra, template, tmp_path, name):
    (points, cells), fibre, path = tetrahedra, np.array([1, 2, -2]) / 3, tmp_path / name
    mesh = pv.UnstructuredGrid({pv.CellType.TETRA: cells}, points)
    if name == "a.elem":
        write_carp(path, points, cells, fibre)
    elif name == "a.msh":
        blocks, data = [("triangle", cells[:50, :3]), ("tetra", cells)], {"f0": np.tile(fibre, (len(points), 1))}
        meshio.gmsh.write(path, meshio.Mesh(points, blocks, data), "2.2")
    else:
        data, count = (mesh.cell_data, len(cells)) if "cells" in name else (mesh.point_data, len(points))
        data["Fiber"] = np.tile(fibre, (count, 1))
        mesh.save(path)
    tissue = cv.Tissue.from_mesh(path)
    assert_matches_template(tissue, template, 0.06)
    np.testing.assert_allclose(abs(build_mesh_and_sampler(tissue, "points", 50)[0]["fibres"] @ fibre), 1, atol=1e-5)


@pytest.mark.parametrize("parts", [(1, 2, 3, 4), (2, 3, 4)], ids=["with the base", "open at the base"])
def test_heart_is_assembled_from_several_files(surface, template, tmp_path, parts):
    classes = cv.surface_classes(template, surface)[surface.regular_faces].min(1)
    for part in parts:
        faces = surface.regular_faces[classes == part]
        pv.PolyData.from_regular_faces(surface.points, faces[:, :: (-1) ** part]).save(tmp_path / f"{part}.stl")
    assert_matches_template(cv.Tissue.from_mesh(sorted(tmp_path.iterdir())), template, 0.07)


def test_small_holes_are_closed(surface, template):
    removed = np.random.default_rng(0).random(surface.n_cells) < 0.01
    removed |= np.linalg.norm(surface.cell_centers().points - surface.points[2000], axis=1) < 6
    holed = pv.PolyData.from_regular_faces(surface.points, surface.regular_faces[~removed])
    assert_matches_template(cv.Tissue.from_mesh(holed), template)


def test_wall_thinner_than_a_voxel_stays_closed_and_connected():
    cup = [pv.Sphere(radius=radius, end_phi=100, theta_resolution=60, phi_resolution=40) for radius in (40, 39.3)]
    tissue = cv.Tissue.from_mesh(cup)
    assert tissue.voxel_size > 1.3
    assert scipy.ndimage.label(tissue.mask)[1] == 1
    assert scipy.ndimage.label(~tissue.mask[:-6])[1] == 2


def test_segmentations_are_read_by_label(template, tmp_path):
    labels = np.where(template.anatomy.regions == Region.ABOVE_BASE, 0, template.anatomy.regions)
    flipped = template.affine @ np.array([[-1, 0, 0, 63], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(labels.T[::-1], flipped), tmp_path / "a.nii.gz")
    layer = Labels(labels.repeat(2, 0), scale=(0.95, 1.9, 1.9), translate=template.affine[2::-1, 3] - [0.475, 0, 0])
    for source in (tmp_path / "a.nii.gz", layer):
        assert_matches_template(cv.Tissue.from_mesh(source, label=1), template)
        with pytest.raises(cv.InputError, match="labels 1, 2, 3"):
            cv.Tissue.from_mesh(source)


def test_options_override_the_detected_anatomy(surface, template):
    tilted = np.array([0.2, 0, 1]) / np.hypot(0.2, 1)
    tissue = cv.Tissue.from_mesh(surface, 1.5, long_axis=tilted, base=0.7, swap=True)
    np.testing.assert_allclose(tissue.affine[:3, 2], 1.5 * tilted)
    assert np.ptp(tissue.get_node_points() @ tilted) == pytest.approx(0.7 * np.ptp(surface.points @ tilted), abs=2)
    assert compute_centroid(tissue, Region.LEFT)[0] > compute_centroid(tissue, Region.RIGHT)[0]


def test_ambiguous_unit_is_not_inferred(surface):
    small = surface.scale(0.1)
    assert cv.Tissue.from_mesh(small).voxel_mm is None
    with pytest.raises(cv.InputError, match="unknown unit"):
        cv.Tissue.from_mesh(small, 2)
    assert cv.Tissue.from_mesh(small, 2, unit="cm").voxel_size == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("solid", "cause"),
    [
        (pv.Box((0, 80, 0, 70, 0, 60)), "no cavity"),
        (pv.CylinderStructured(radius=[20, 25, 30], height=90), "like a tube"),
    ],
)
def test_non_cardiac_solid_warns_and_can_be_simulated(solid, cause):
    with pytest.warns(UserWarning, match=cause):
        tissue = cv.Tissue.from_mesh(solid)
    assert cv.simulate(tissue, cv.AlievPanfilov(), cv.plane_wave(tissue), 10, 10).u[-1].max() > 0.9
    with pytest.raises(cv.OutOfRangeError, match=cause):
        cv.generate_heart(tissue)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (pv.Plane(), {"kind": "solid"}, "cannot be closed"),
        (pv.PolyData(np.eye(3)), {}, "no faces"),
        (pv.PolyData(), {}, "no points"),
        ([], {}, "empty"),
        (np.ones((4, 4, 4)), {}, "not from ndarray"),
        ("absent.stl", {}, "No such file"),
        ("heart.pkl", {}, "ends with one of"),
        (pv.Sphere(radius=40), {"resolution": 1e-3}, "GB"),
        (pv.Sphere(radius=40), {"long_axis": (0, 0, 0)}, "direction"),
    ],
)
def test_invalid_sources_are_rejected(source, options, message):
    with pytest.raises(cv.CardiovizError, match=message):
        cv.Tissue.from_mesh(source, **options)


@pytest.mark.slow
def test_corrupt_files_do_not_crash_vtk(tmp_path):
    script = """
import pathlib, warnings, meshio, nibabel, numpy as np, pyvista as pv, cardioviz as cv
warnings.simplefilter("ignore")
ball, cube, random = pv.Sphere(radius=40), pv.ImageData(dimensions=(4, 4, 4)).triangulate(), np.random.default_rng(0)
for name in ("a.vtk", "a.vtp", "a.stl", "a.ply", "a.obj"):
    ball.save(name)
    ball.save("text" + name, binary=False)
cube.save("a.vtu"), cube.save("b.vtu", binary=False), cube.save("b.vtk", binary=False)
meshio.gmsh.write("a.msh", pv.to_meshio(cube), "2.2", False)
nibabel.save(nibabel.Nifti1Image(np.ones((9, 9, 9), "u1"), np.eye(4)), "a.nii.gz")
for path in sorted(pathlib.Path().iterdir()):
    whole = path.read_bytes()
    cut = [whole[: int(share * len(whole))] for share in (0, 0.1, 0.5, 0.8)]
    for damaged in [*cut, random.bytes(500), whole.replace(b" 21 ", b" 99999 ")]:
        path.write_bytes(damaged)
        try:
            cv.Tissue.from_mesh(path, 8, unit="mm")
        except cv.CardiovizError as error:
            print(path, error, flush=True)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout[-300:] + process.stderr[-1500:]
    assert len(process.stdout.splitlines()) > 55


def test_detected_surfaces_match_the_atlas_classes(meshes):
    mesh = transform_randomly(pv.read(meshes / "cobiveco_mean_biv.vtp"), 1, 1e-3)[0]
    assert np.mean(cv.surface_classes(cv.Tissue.from_mesh(mesh), mesh) == mesh["class"]) > 0.9


@pytest.mark.parametrize("name", ["cobiveco_mean_biv.vtp", "sphinxsys_biv.stl"])
def test_real_meshes_sustain_generated_waves(meshes, name):
    heart = cv.generate_heart(cv.Tissue.from_mesh(transform_randomly(pv.read(meshes / name), 2, 1e-3)[0]))
    assert scipy.ndimage.label(heart.tissue.mask)[1] == 1
    assert heart.evolve(300, 300).u[-1].max() > 0.3


@pytest.fixture
def atlas(meshes):
    return cv.Tissue.from_mesh(meshes / "cobiveco_mean_biv.vtp", 1.0)


def compute_tilt(tissue):
    return np.degrees(np.arctan2(np.hypot(*tissue.affine[:2, 2]), tissue.affine[2, 2]))


@pytest.mark.parametrize("thickness", [6, 8, 10])
def test_thick_slices_give_one_closed_heart(atlas, thickness):
    tissue = cv.Tissue.from_mesh(Labels(atlas.mask[-5:0:-thickness][::-1].astype(np.uint8), scale=(thickness, 1, 1)))
    assert (tissue.anatomy.cavity_count, scipy.ndimage.label(tissue.mask)[1]) == (2, 1)
    assert compute_tilt(tissue) < 8
    assert compute_volume(tissue) == pytest.approx(compute_volume(atlas), rel=0.15)


@pytest.mark.parametrize("cap_thickness", [2, 7])
def test_ventricles_with_a_closed_base_are_upright(atlas, cap_thickness):
    closed = atlas.mask[:-5].copy()
    closed[-cap_thickness:] = scipy.ndimage.binary_fill_holes(closed[-cap_thickness - 1])
    tissue = cv.Tissue.from_mesh(Labels(closed.astype(np.uint8)))
    assert compute_tilt(tissue) < 15
    assert tissue.anatomy.cavity_count == 2


def test_export_is_nan_above_a_cut_base_and_contains_the_fibres(surface):
    tissue, mesh = cv.Tissue.from_mesh(surface, base=0.6), surface.copy()
    mesh["fibres"] = np.ones((mesh.n_points, 3))
    written = cv.to_pyvista(cv.Heart.of_rotors(tissue, 0.1, 0), onto=mesh)
    above = mesh.points[:, 2] - tissue.get_node_points()[:, 2].max()
    assert np.isnan(written["u"][above > 6]).all()
    assert np.isfinite(written["u"][above < -8]).all()
    np.testing.assert_allclose(np.linalg.norm(written["fibres"][above < -8], axis=1), 1, atol=1e-5)
    assert (written["original_fibres"] == 1).all()
    with pytest.raises(cv.InputError, match="does not overlap"):
        cv.to_pyvista(cv.Heart.of_rotors(tissue, 0.1, 0), onto=mesh.translate((500, 0, 0)))


def test_grid_too_coarse_for_conduction_is_rejected(surface, monkeypatch):
    monkeypatch.setattr("cardioviz.inference.heart.MAX_DRAWS", 1)
    trust = cv.generate_heart(cv.Tissue.from_mesh(surface, 4)).trust
    assert not trust.accepted
    assert "finer voxels" in trust.reason
