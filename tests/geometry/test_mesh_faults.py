"""Meshes and segmentations with the faults that real ones have, against the volumes of their analytic shapes."""

import meshio
import nibabel
import numpy as np
import pytest
import pyvista as pv
import scipy
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from napari.layers import Labels

import cardioviz as cv
from cardioviz.geometry.tissue import Region
from cardioviz.geometry.voxels import contour_mask
from cardioviz.geometry.welding import remove_duplicate_triangles

SPACING_MM, RIGHT_POOL, RIGHT_WALL, LEFT_WALL, LEFT_POOL = 4, 1, 2, 3, 4
AFFINE = np.diag([SPACING_MM] * 3 + [1.0])
x, y, z = np.ogrid[-44:70:SPACING_MM, -44:45:SPACING_MM, -80:1:SPACING_MM]
LABELS = np.zeros((x.size, y.size, z.size), np.uint8)
for value, centre, (a, b, c) in (
    (RIGHT_WALL, 18, (48, 38, 60)),
    (RIGHT_POOL, 18, (40, 30, 52)),
    (LEFT_WALL, 0, (36, 36, 73)),
    (LEFT_POOL, 0, (25, 25, 62)),
):
    LABELS[((x - centre) / a) ** 2 + (y / b) ** 2 + (z / c) ** 2 < 1] = value
WALL = np.isin(LABELS, (LEFT_WALL, RIGHT_WALL))


def assert_volume(tissue, region, expected_mask, tolerance=0.04):
    volume = (tissue.anatomy.regions == region).sum() * tissue.voxel_mm**3
    assert volume == pytest.approx(expected_mask.sum() * SPACING_MM**3, rel=tolerance)


@pytest.fixture(scope="module")
def tetrahedra():
    grid = pv.ImageData(dimensions=np.add(LABELS.shape, 1), spacing=[SPACING_MM] * 3)
    mesh = grid.extract_cells(np.flatnonzero(WALL.ravel("F"))).triangulate()
    mesh.clear_data()
    return mesh


@pytest.mark.parametrize("kind", ["reordered", "unmerged", "parts", "surface"])
def test_duplicate_cells_count_once(tetrahedra, kind):
    cells, is_right = tetrahedra.cells_dict[pv.CellType.TETRA], tetrahedra.cell_centers().points[:, 0] > 85
    if kind == "reordered":
        source = pv.UnstructuredGrid({pv.CellType.TETRA: np.r_[cells, cells[is_right, ::-1]]}, tetrahedra.points)
    elif kind == "surface":
        source = [contour_mask(WALL, AFFINE), contour_mask(WALL, AFFINE)]
    else:
        parts = [tetrahedra, tetrahedra.extract_cells(is_right)]
        source = parts if kind == "parts" else pv.merge(parts, merge_points=False)
    assert_volume(cv.Tissue.from_mesh(source, 2), Region.WALL, WALL)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0.01, 1))
def test_repeated_triangles_are_removed_but_an_interface_is_not(seed, fraction):
    sphere = pv.Sphere(theta_resolution=8, phi_resolution=8)
    faces = sphere.regular_faces
    repeated = faces[np.random.default_rng(seed).random(len(faces)) < fraction, ::-1]
    assert np.array_equal(remove_duplicate_triangles(sphere.points, np.r_[faces, repeated]), faces)
    adjacent = pv.merge([make_tetrahedron(sign) for sign in (1, -1)], merge_points=False)
    assert len(remove_duplicate_triangles(adjacent.points, adjacent.regular_faces)) == adjacent.n_cells


def make_tetrahedron(sign):
    """Return one of two tetrahedra that share a face."""
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, sign]], float)
    return pv.PolyData.from_regular_faces(points, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_gmsh_entities_need_no_physical_group(tetrahedra, tmp_path, line_end):
    points, cells = tetrahedra.points, tetrahedra.cells_dict[pv.CellType.TETRA] + 1
    rows = [["$MeshFormat"], [4.1, 0, 8], ["$EndMeshFormat"], ["$Entities"], [0, 0, 1, 1], [1, *[0] * 8]]
    rows += [[1, *[0] * 6, 1, 7, 0], ["$EndEntities"], ["$Nodes"], [1, len(points), 1, len(points)]]
    rows += [[3, 1, 0, len(points)], *np.arange(1, len(points) + 1)[:, None], *points, ["$EndNodes"], ["$Elements"]]
    rows += [[2, len(cells) + 1, 1, len(cells) + 1], [2, 1, 2, 1], [1, *cells[0, :3]], [3, 1, 4, len(cells)]]
    rows += [*np.c_[np.arange(len(cells)) + 2, cells], ["$EndElements"]]
    (path := tmp_path / "a.msh").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), newline=line_end)
    assert_volume(cv.Tissue.from_mesh(path, 2), Region.WALL, WALL)


@pytest.mark.parametrize("kind", ["shared points", "free wall only", "labels"])
def test_right_blood_pool_gets_a_thin_wall(kind):
    source, label = [contour_mask(value == LABELS, AFFINE) for value in (LEFT_WALL, RIGHT_POOL)], None
    if kind == "labels":
        source, label = Labels(LABELS.T, scale=[SPACING_MM] * 3), [LEFT_WALL, RIGHT_POOL]
    elif kind == "shared points":
        source = pv.merge(source)
    else:
        indices = (source[1].cell_centers().points / SPACING_MM).T
        source[1] = source[1].remove_cells(scipy.ndimage.map_coordinates(LABELS == RIGHT_WALL, indices, float, 1) < 0.1)
    tissue = cv.Tissue.from_mesh(source, 2, label=label)
    assert_volume(tissue, Region.RIGHT, LABELS == RIGHT_POOL, 0.12)
    assert_volume(tissue, Region.LEFT, LABELS == LEFT_POOL, 0.12)
    added_ml = (tissue.mask.sum() * 2**3 - (LABELS == LEFT_WALL).sum() * SPACING_MM**3) / 1000
    assert 10 < added_ml < 25  # 3.5 mm on a free wall of about 50 cm²
    assert scipy.ndimage.label(tissue.mask)[1] == 1


def test_walls_in_separate_parts_stay_solid():
    parts = [contour_mask(value == LABELS, AFFINE) for value in (LEFT_WALL, RIGHT_WALL)]
    assert_volume(cv.Tissue.from_mesh(parts, 2), Region.WALL, WALL, 0.06)


@pytest.mark.parametrize(("scale", "dtype"), [(1, np.int16), (1e3, np.uint8), (1e-3, np.float32)])
def test_nifti_with_scaled_labels_and_no_unit(tmp_path, scale, dtype):
    image = nibabel.Nifti1Image(np.where(WALL, 2, 7.0 * (LABELS > 0)), AFFINE * [scale, scale, scale, 1], dtype=dtype)
    nibabel.save(image, tmp_path / "a.nii")
    tissue = cv.Tissue.from_mesh(tmp_path / "a.nii", 2, label=2)
    assert tissue.mm_per_unit == 1 / scale
    assert_volume(tissue, Region.WALL, WALL, 0.06)


def test_probabilities_and_an_implausible_unit(tmp_path):
    probability = np.where(LABELS == LEFT_POOL, np.nan, 0.6 * WALL + 0.4 * np.random.default_rng(0).random(WALL.shape))
    image = nibabel.Nifti1Image(probability, AFFINE * [1e3, 1e3, 1e3, 1])
    image.header.set_xyzt_units("mm")
    nibabel.save(image, tmp_path / "a.nii")
    with pytest.warns(UserWarning, match="unit is inferred"):
        assert_volume(cv.Tissue.from_mesh(tmp_path / "a.nii", 2), Region.WALL, WALL, 0.06)


def test_layer_units_give_the_size_of_a_small_heart():
    tissue = cv.Tissue.from_mesh(Labels(np.uint8(WALL.T), scale=[100 * SPACING_MM] * 3, units=["um"] * 3), 0.2)
    assert tissue.mask.sum() * 2**3 == pytest.approx(WALL.sum() * SPACING_MM**3, rel=0.06)


@pytest.mark.parametrize("style", ["surface", "points", "voxels", None])
def test_meshio_reads_an_exported_heart(tetrahedra, template, tmp_path, style):
    options = {"style": style} if style else {"onto": tetrahedra.translate(np.negative(tetrahedra.center))}
    heart = cv.Heart.of_rotors(template, 0.1, 0, "It is a test.")
    cv.export(heart, tmp_path / "a.vtu", **options)
    loaded, expected = meshio.read(tmp_path / "a.vtu"), cv.to_pyvista(heart, **options)
    assert sum(map(len, loaded.cells)) == expected.n_cells
    np.testing.assert_array_equal(loaded.point_data["u"], expected["u"])
    assert bytes(loaded.field_data["trust"]).decode() == str(heart.trust)


def test_exported_volume_keeps_its_voxel_size(template, tmp_path):
    cv.export(cv.Heart.of_rotors(template, 0.1, 0), tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        sizes = file.imagej_metadata["spacing"], 1 / file.pages[0].resolution[0]
    assert sizes == pytest.approx([template.voxel_mm] * 2)
