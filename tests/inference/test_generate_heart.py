import sys
from dataclasses import replace

import imageio_ffmpeg
import numpy as np
import pytest
import pyvista as pv
import scipy

import cardioviz as cv
from cardioviz.cli import main
from cardioviz.geometry.tissue import Region
from cardioviz.movies.loading import read_movie
from cardioviz.networks.heart import HeartNetwork
from reference import compute_rmse


@pytest.fixture(scope="module")
def heart(template):
    return cv.generate_heart(template)


@pytest.mark.parametrize("seed", range(3))
def test_generated_heart_is_connected_has_two_cavities_and_fibrillates(seed):
    heart = cv.generate_heart(seed=seed)
    mask = heart.tissue.mask
    assert heart.trust.accepted
    assert scipy.ndimage.label(mask)[1] == 1
    assert scipy.ndimage.label(~mask[: np.flatnonzero(mask.any((1, 2)))[-1] - 6])[1] >= 3  # outside, left, right
    assert cv.simulate(heart.tissue, heart.model, heart.state, 300, 300).u[-1].max() > 0.3


def test_heart_is_reproducible_and_converts_to_a_point_cloud(template, heart):
    assert np.array_equal(heart.tissue.mask, template.mask)
    assert np.array_equal(cv.generate_heart(template).state.u, heart.state.u)
    assert heart.to_pyvista().n_points == 16_384
    cloud = heart.to_pyvista(1234)
    nodes = tuple(template.to_grid(cloud.points).round().astype(int).T)
    assert (cloud.n_points, template.mask[nodes].all()) == (1234, True)
    assert np.corrcoef(cloud["u"], heart.state.u[nodes])[0, 1] > 0.97


@pytest.mark.parametrize("variant", ["finer", "rotated"])
def test_waves_are_generated_at_any_resolution_and_orientation(template, variant):
    tissue = cv.refine(template) if variant == "finer" else cv.Tissue(np.rot90(template.mask, 1, (0, 2))[:, 4:])
    heart = cv.generate_heart(tissue)
    assert np.array_equal(heart.tissue.mask, tissue.mask)
    assert (heart.evolve(150, 150).u[-1][tissue.mask] > 0.5).mean() > 0.1


def test_refined_grid_continues_from_a_generated_state(heart):
    fine = heart.on(cv.refine(heart.tissue))
    ends = [cv.to_pyvista(h.evolve(4, 4), onto=heart.to_pyvista(3000))["u"] for h in (heart, fine)]
    assert compute_rmse(*ends) < compute_rmse(ends[0], heart.to_pyvista(3000)["u"]) / 2


@pytest.mark.parametrize("defect", ["hole", "die out", "no cavity", "pieces"])
def test_defective_heart_is_rejected_with_its_defect(template, heart, monkeypatch, defect):
    mask, fields = template.mask.copy(), heart.state.stack_fields() * (defect != "die out")
    if defect == "hole":
        mask[30:36, 28:36, 52:] = False
    mask[:14, :12, :12] = defect == "pieces"
    mask |= (defect == "no cavity") & np.isin(template.anatomy.regions, (Region.LEFT, Region.RIGHT))
    monkeypatch.setattr(HeartNetwork, "sample", lambda *arguments: (mask, fields))
    trust = cv.generate_heart().trust
    assert not trust.accepted
    assert defect in trust.reason


def test_input_outside_the_training_range_is_rejected(template):
    for options, message in [
        ({"a": 0.3}, "0.1 to 0.2"),
        ({"tissue": replace(template, spacing=0.3)}, "Use spacing="),
        ({"tissue": replace(template, d_across=0.1)}, "d_across=0.25"),
        ({"tissue": cv.Tissue.sheet()}, "sheet"),
        ({"tissue": cv.Tissue(template.mask | (template.anatomy.regions == Region.RIGHT))}, "one cavity"),
    ]:
        with pytest.raises(cv.OutOfRangeError, match=message):
            cv.generate_heart(**options)


def test_template_has_the_requested_dimensions():
    tissue = cv.ventricles(length=100, width=66, left_wall=15, irregularity=0)
    points = tissue.get_node_points()
    assert np.ptp(points, axis=0)[[1, 2]] + 1.9 == pytest.approx([68, 100], abs=2.5)
    assert tissue.mask[48, 32, :24].sum() * 1.9 == pytest.approx(15, abs=2)


@pytest.mark.parametrize("style", ["surface", "points", "voxels"])
def test_pvd_series_contains_every_frame(heart, tmp_path, style):
    movie = heart.evolve(6, 3)
    cv.export(movie, tmp_path / "a.pvd", style=style)
    cv.export(movie, tmp_path / "a.pvd", style=style, overwrite=True)
    reader = pv.get_reader(tmp_path / "a.pvd")
    assert reader.time_values == [0, 3, 6]
    reader.set_active_time_value(3)
    assert np.array_equal(reader.read()[0]["u"], cv.to_pyvista(movie, style, 1)["u"])


@pytest.mark.parametrize("solver", ["grid", "particles"])
def test_npz_round_trip_preserves_coordinates(heart, tmp_path, solver):
    movie = heart.evolve(3, 3, solver, 4000)
    cv.export(movie, tmp_path / "a.npz")
    loaded = read_movie(tmp_path / "a.npz")
    assert np.array_equal(loaded.tissue.get_node_points(), movie.tissue.get_node_points())
    assert np.array_equal(cv.simulate(loaded.tissue, loaded.model, loaded[0], 3, 3).u, movie.u)


def test_view_has_two_linked_viewports_and_a_cut_face(heart):
    plotter = cv.view(heart.evolve(12, 12), clip=True, fibres=True, off_screen=True)
    image = plotter.screenshot()
    assert plotter.renderers[0].camera is plotter.renderers[1].camera
    plotter.close()
    left, right = image[:, :512].astype(int), image[:, 512:].astype(int)
    assert min((side.max(-1) > 150).mean() for side in (left, right)) > 0.03
    assert abs(left - right).mean() > 2


def test_heart_command_runs_without_a_display(surface, tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["cardioviz", "heart", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code

    monkeypatch.chdir(tmp_path)
    surface.save("mine.ply")
    assert run("a.vtp --paper --mesh mine.ply --endo 50 --seed 2") == 0
    assert f"voxels of {cv.Tissue.from_mesh(surface).voxel_mm:.3g} mm" in capsys.readouterr().out
    written = pv.read("a.vtp")
    assert np.allclose(written.points, surface.points)
    assert "Accepted" in written.field_data["trust"][0]
    assert run("b.mp4 --left-wall 10 --duration 9 --solver particles --particles 5000") == 0
    assert imageio_ffmpeg.count_frames_and_secs("b.mp4")[0] == 4
    assert "Add --mesh" in run("c.vtp --resolution 1")
