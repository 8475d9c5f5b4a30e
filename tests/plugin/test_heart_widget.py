import threading
from functools import partial

import imageio_ffmpeg
import numpy as np
import pytest
import pyvista as pv
from qtpy.QtCore import QPoint, Qt

import cardioviz as cv
from cardioviz.geometry.mesh_readers import read_meshes
from cardioviz.sessions import heart_study
from napari_cardioviz.docks import open_panel
from napari_cardioviz.heart import session
from napari_cardioviz.heart.widget import ABLATE, STIMULATE, PaperHeartWidget

LEFT = Qt.MouseButton.LeftButton
GENERATED = {}


def generate_cached(tissue, a, seed, generate=cv.generate_heart, **options):
    if (tissue, a, seed) not in GENERATED:
        GENERATED[tissue, a, seed] = generate(tissue, a, seed, **options)
    return GENERATED[tissue, a, seed]


@pytest.fixture
def panel(viewer, wait_until, monkeypatch):
    monkeypatch.setattr(session, "GALLERY_SIZE", 2)
    monkeypatch.setattr(heart_study, "generate_heart", generate_cached)
    panel = PaperHeartWidget(viewer)
    viewer.window.add_dock_widget(panel)
    wait_until(lambda: panel.gallery.count() == 2 and panel.study.run.now.time >= 6)
    return panel


def click_heart(qtbot, panel):
    plotter = panel.view.plotter
    qtbot.mouseClick(plotter, LEFT, pos=QPoint(3 * plotter.width() // 4, plotter.height() // 2 + 40))


def test_pick_seek_probe_stimulate_and_ablate(panel, qtbot, wait_until, viewer):
    run, gallery = panel.study.run, panel.gallery
    assert viewer.window.geometry()[2:] == (1366, 736)
    assert "Trust it" in panel.verdict.text()
    qtbot.mouseClick(gallery.viewport(), LEFT, pos=gallery.visualItemRect(gallery.item(1)).center())
    assert np.array_equal(run.history[0].state.voltage, panel.study.hearts[1].state.voltage)
    wait_until(lambda: panel.display.slider.value() >= 5)

    panel.display.slider.setValue(0)
    generated, solved = (side.body.mesh["shown"] for side in panel.view.scene.sides)
    assert panel.play.text() == "Play"
    assert np.array_equal(generated, solved)

    click_heart(qtbot, panel)
    assert len(panel.display.curves[0].getData()[1]) == len(run.history)
    panel.click_action.value = STIMULATE
    click_heart(qtbot, panel)
    excited = run.now.state.voltage == 1
    panel.click_action.value = ABLATE
    click_heart(qtbot, panel)
    ablated = panel.study.picked.tissue.mask & ~run.now.tissue.mask
    assert (excited & ablated).sum() > 50
    qtbot.mouseClick(panel.restart, LEFT)
    assert np.array_equal(run.now.tissue.mask, panel.study.picked.tissue.mask)


def test_every_view_draws_with_either_solver(panel, wait_until):
    panel.clip.setChecked(True)
    panel.fibres.setChecked(True)
    pictures = []
    for solver in ("grid", "particles"):
        panel.solver.value = solver
        wait_until(lambda: panel.study.run.now.time >= 2)
        for style, field in (("points", "r"), ("voxels", "u"), ("surface", "anatomy")):
            panel.mesh_style.value, panel.shown_field.value = style, field
            pictures.append(panel.view.plotter.screenshot())
    assert isinstance(panel.study.run.now.tissue, cv.Particles)
    assert all((picture.max(-1) > 100).mean() > 0.02 for picture in pictures)
    assert len({picture.tobytes() for picture in pictures}) == 6


@pytest.mark.slow
def test_labels_layer_invalid_mesh_helix_and_export(panel, viewer, qtbot, wait_until, notifications, tmp_path):
    panel.shapes.load_source(pv.Sphere(radius=16))
    wait_until(lambda: "no cavity" in panel.verdict.text() and panel.generate.isVisible())
    wait_until(lambda: panel.study.run.now.time >= 2)
    panel.shapes.load_source(pv.PolyData(pv.Plane().points))
    wait_until(lambda: notifications and panel.generate.isVisible())
    assert "cannot be closed" in notifications[0]

    layer = viewer.add_labels(cv.ventricles().mask.astype(np.uint8), scale=(2, 2, 2), translate=(500, 0, 0))
    qtbot.mouseClick(panel.shapes.layer, LEFT)
    wait_until(lambda: panel.study.picked.tissue.effective_affine[2, 3] > 400 and panel.generate.isVisible())
    assert layer.get_value(panel.study.picked.tissue.get_node_points()[9000, ::-1], world=True) == 1

    panel.endo.value = panel.epi.value = 0
    assert abs(panel.study.run.now.tissue.fibres[..., 0]).max() < 1e-3
    wait_until(lambda: panel.study.run.now.time >= 4)
    for name, export in (("a.pvd", panel.export_to), ("a.mp4", panel.bar.export_to)):
        export(tmp_path / name)
        wait_until(lambda name=name: name in notifications[-1])
    frames = len(panel.study.run.history)
    series = pv.get_reader(tmp_path / "a.pvd")
    assert len(series.time_values) == frames
    assert np.array_equal(series.read()[0].points, read_meshes(layer)[0].points)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "a.mp4")[0] == frames


def test_closing_during_a_job_leaks_no_thread_and_restores_the_canvas(panel, viewer, qtbot, wait_until):
    qtbot.mouseClick(panel.generate, LEFT)
    viewer.window.remove_dock_widget(panel)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("cardioviz")]
    assert viewer.window._qt_viewer.isVisible()
    reopened = PaperHeartWidget(viewer)
    viewer.window.add_dock_widget(reopened)
    time = reopened.study.run.now.time
    wait_until(lambda: reopened.study.run.now.time > time)
    assert (reopened.gallery.count(), len(reopened.view.scene.sides)) == (2, 2)


def test_phase_activation_filaments_and_ecg_match_the_analysis_functions(panel, wait_until):
    panel.shown_field.value = "activation"
    panel.filaments.click()
    wait_until(lambda: panel.view.scene.sides[1].filaments is not None and panel.study.run.now.time >= 30)
    panel.session.play(False)
    movie = panel.study.run.plan_movie()()
    for index in (len(movie) - 1, 8):
        panel.display.seek_frame(index)
        side, clip = panel.view.scene.sides[1], movie[index - 3 : index + 1]
        ages = (clip.time[-1] * 12.9 - cv.analysis.activation_time(clip).values).ravel()[side.body.sampler.nearest]
        assert np.isfinite(ages).sum() > 100
        np.testing.assert_allclose(side.body.mesh["shown"][np.isfinite(ages)], ages[np.isfinite(ages)], atol=0.01)
        table = cv.analysis.filaments(clip[-1:])
        assert side.filaments.n_lines == table["filament"].nunique() > 0
        assert np.allclose(
            side.filaments.points.min(0) * movie.tissue.mm_per_unit, table[["x_mm", "y_mm", "z_mm"]].min()
        )

    panel.shown_field.value = "phase"
    body = panel.view.scene.sides[1].body
    difference = body.mesh["shown"] - cv.analysis.phase(movie[8:9]).ravel()[body.sampler.nearest]
    assert np.median(abs(difference)) < 0.05
    wait_until(lambda: np.isfinite(panel.display.ecg.curves[2].getData()[1]).sum() == len(movie))
    assert (
        np.corrcoef(panel.display.ecg.curves[2].getData()[1], cv.analysis.pseudo_ecg(movie)["lead_z_au"])[0, 1] > 0.9999
    )
    plotter = cv.view(movie, field="activation", index=8, filaments=True, off_screen=True)
    assert (plotter.screenshot().max(-1) > 60).mean() > 0.02
    plotter.close()


@pytest.mark.slow
def test_lesions_stay_with_their_heart_and_can_be_undone(panel, viewer, wait_until, tmp_path):
    def count_ablated_nodes(panel=panel):
        return panel.study.intact_tissue.mask.sum() - panel.study.run.now.tissue.mask.sum()

    heart, counts = panel.study.picked, []
    for index in (2000, 9000):
        panel.session.apply_edit(partial(panel.study.ablate_point, heart.tissue.get_node_points()[index]))
        counts.append(count_ablated_nodes())
    assert 50 < counts[0] < counts[1]
    actions = [
        (lambda: panel.gallery.setCurrentRow(1), 0),
        (lambda: panel.gallery.setCurrentRow(0), counts[1]),
        (panel.undo.click, counts[0]),
        (panel.redo.click, counts[1]),
        (panel.restart.click, 0),
        (panel.undo.click, counts[1]),
    ]
    for action, expected in actions:
        action()
        assert count_ablated_nodes() == expected
    panel.solver.value = "particles"
    assert count_ablated_nodes() / 32_000 == pytest.approx(counts[1] / heart.tissue.mask.sum(), rel=0.25)
    panel.solver.value = "grid"

    panel.generate.click()
    wait_until(lambda: panel.gallery.count() == 3)
    assert panel.study.hearts[0] is heart is not panel.study.picked
    cv.save(panel.work(), tmp_path / "study.cardioviz")
    reopened = open_panel(viewer, "Paper heart", cv.load(tmp_path / "study.cardioviz"))
    reopened.gallery.setCurrentRow(1)
    assert count_ablated_nodes(reopened) == counts[1]

    without_list = {key: reopened.work()[key] for key in ("heart", "run")}  # as release 0.3.0 saved it
    cv.save(without_list, tmp_path / "released.cardioviz")
    reopened = open_panel(viewer, "Paper heart", cv.load(tmp_path / "released.cardioviz"))
    reopened.restart.click()
    reopened.undo.click()
    assert count_ablated_nodes(reopened) == counts[1]


def test_an_error_replaces_the_verdict_until_it_is_dismissed(panel, wait_until, tmp_path):
    (path := tmp_path / "<b>broken.stl").write_text("no mesh")
    panel.open_file(path)
    wait_until(lambda: "&lt;b&gt;broken.stl" in panel.verdict.text())
    assert "Trust it" not in panel.verdict.text()
    panel.verdict.linkActivated.emit("dismiss")
    assert "Trust it" in panel.verdict.text()


def test_a_saved_run_of_the_solver_claims_no_verdict(viewer, wait_until, tmp_path):
    tissue = cv.ventricles()
    panel = open_panel(viewer, "Paper heart", cv.LiveRun(tissue, cv.AlievPanfilov.preset("heart"), cv.rotors(tissue)))
    wait_until(lambda: panel.study.run.now.time > 0)
    assert "no verdict" in panel.verdict.text()
    cv.save(panel.work(), tmp_path / "study.cardioviz")
    work = cv.load(tmp_path / "study.cardioviz")
    assert work["heart"].trust is work["run"].as_movie().trust is None
