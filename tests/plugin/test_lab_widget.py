"""The lab in a real viewer, driven by the mouse."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QPushButton

import cardioviz as cv
from cardioviz.plot.regimes import COLOURS
from cardioviz.viz.colours import SENSE_COLOURS
from napari_cardioviz.bulk import BulkWidget
from napari_cardioviz.lab.widget import LabWidget
from plugin.lab_driver import LEFT, LabDriver


def list_worker_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("cardioviz")]


@pytest.fixture
def driver(qtbot, viewer):
    panel = LabWidget(viewer, cv.Lab(cv.Tissue.sheet(64)))
    viewer.window.add_dock_widget(panel)
    driver = LabDriver(qtbot, viewer, panel)
    driver.wait_for_frames()
    return driver


@pytest.fixture
def paused(driver):
    driver.click(driver.panel.play)
    driver.qtbot.wait(50)
    return driver


def test_panel_starts_playing_with_three_panes_and_fits_the_window(driver):
    assert [layer.name for layer in driver.viewer.layers][:3] == ["Solver", "Diffusion model", "Difference"]
    solver, network, difference = (layer.data[-1] for layer in driver.viewer.layers[:3])
    assert np.array_equal(solver, driver.lab.now.solver.voltage)
    assert np.array_equal(difference, network - solver)
    driver.wait_until(
        lambda: len(driver.panel.plot.curve.getData()[0]) > 3 and "Trust it" in driver.panel.verdict.text()
    )
    driver.click(driver.panel.brushes["Border"])  # which adds a row
    driver.qtbot.wait(50)
    assert driver.viewer.window.geometry()[2:] == (1366, 736)
    assert driver.panel.verticalScrollBar().maximum() == 0
    assert driver.panel.widget().width() <= driver.panel.viewport().width()


def test_direct_upload_renders_each_frame(paused):
    paused.panel.session.start_waves("plane")
    paused.qtbot.wait(50)
    assert paused.get_brightness(0, (32, 10)) < 60
    paused.panel.session.panes.refresh = lambda **options: None  # leaves only the fast path
    for _ in range(4):
        paused.click(paused.panel.step)
    paused.wait_until(lambda: paused.lab.now.time == 8)
    assert min(paused.get_brightness(pane, (32, 10)) for pane in (0, 1)) > 180


def test_a_scar_drawn_on_any_pane_reaches_both_sides_and_can_be_undone(driver, subtests):
    for pane in range(3):
        with subtests.test(pane=pane):
            check_scar_and_undo(driver, pane)


def check_scar_and_undo(driver, pane):
    driver.draw("Scar", pane, (20, 10), (20, 25), (20, 40))
    driver.wait_for_frames()
    scar, drawing = ~driver.lab.now.tissue.mask, driver.panel.session.drawing.layer.data
    assert scar[18:23, 10:40].all()
    assert not scar[30:].any()
    assert not driver.lab.now.solver["r"][scar].any()
    assert not driver.lab.now.network["r"][scar].any()
    assert all(np.array_equal(drawing[window] == 1, scar) for window in driver.panel.session.panes.layout.windows)
    driver.click(driver.panel.undo)
    assert driver.lab.now.tissue.mask.all()
    assert not drawing.any()


def test_playback_continues_during_a_stroke(driver):
    driver.draw("Scar", 0, *[(50, x) for x in range(10, 40, 6)], on_move=lambda: driver.wait_for_frames(1))
    assert not driver.lab.now.tissue.mask[50, 10:34].any()
    driver.click(driver.panel.undo)
    assert driver.lab.now.tissue.mask.all()


def test_eraser_undo_shortcut_and_layer_undo(paused):
    paused.draw("Scar", 0, (20, 10), (20, 50))
    paused.draw("Eraser", 1, (20, 30))
    assert paused.lab.now.tissue.mask[20, [12, 30, 48]].tolist() == [False, True, False]
    paused.qtbot.keyClick(paused.canvas, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert not paused.lab.now.tissue.mask[20, 30]
    paused.draw("Scar", 2, (50, 50))
    assert not paused.lab.now.tissue.mask[50, 50]
    paused.panel.session.drawing.layer.undo()
    paused.wait_until(lambda: paused.lab.now.tissue.mask[50, 50])
    paused.click(paused.panel.clear)
    assert paused.lab.now.tissue.mask.all()


def test_stimulus_excites_both_sides_keeps_scars_and_leaves_no_label(driver):
    driver.click(driver.panel.starts["rest"])
    driver.draw("Scar", 0, (30, 42))
    scar = ~driver.lab.now.tissue.mask
    driver.draw("Stimulus", 1, (30, 20), (30, 42))
    driver.wait_for_frames(4)
    assert min(driver.lab.now.solver.voltage[22, 22], driver.lab.now.network.voltage[22, 22]) > 0.5
    assert np.array_equal(~driver.lab.now.tissue.mask, scar)
    assert driver.panel.session.drawing.layer.data.max() == 1
    driver.click(driver.panel.undo)
    assert not driver.lab.now.solver.voltage.any()


def test_a_border_zone_is_painted_for_the_solver(driver):
    driver.draw("Border", 0, (30, 30))
    driver.panel.zone_k.value = 5
    driver.wait_for_frames()
    assert driver.lab.now.effective_model.k[[30, 5], [30, 5]].tolist() == [5, 7.5]
    driver.wait_until(lambda: "border zone" in driver.panel.verdict.text())
    driver.draw("Eraser", 2, (22, 22), (22, 38), (38, 38), (38, 22), (30, 22), (30, 38))
    driver.wait_until(lambda: driver.lab.now.network)


def test_pad_spin_boxes_and_presets_stay_in_sync_and_edit_the_run(driver):
    pad = driver.panel.pad

    def click_pad(k, log_eps0):
        driver.qtbot.mouseClick(
            pad.viewport(), LEFT, pos=pad.mapFromScene(pad.getViewBox().mapViewToScene(QPointF(k, log_eps0)))
        )
        driver.wait_until(lambda: driver.lab.now.model.k == pytest.approx(k, abs=0.05))

    click_pad(8.2, -2.5)
    assert driver.lab.now.model.eps0 == pytest.approx(10**-2.5, rel=0.15)
    assert (driver.panel.k.value, driver.panel.preset.value) == (driver.lab.now.model.k, "custom")
    assert driver.lab.now.time > 0

    click_pad(9.7, -3)
    driver.wait_for_frames()
    driver.wait_until(lambda: "outside the network's training" in driver.panel.verdict.text())
    assert "Stopped" in driver.panel.session.panes.captions.text.values[-1]

    driver.panel.preset.value = "single"
    driver.wait_until(lambda: driver.lab.now.network and driver.lab.now.model.preset_name == "single")
    assert (driver.panel.k.value, driver.panel.eps0.value) == (8.5, 0.003)
    driver.panel.eps0.value = 0.00008
    driver.wait_until(lambda: driver.lab.now.model.eps0 == 8e-5)


def test_generate_shows_the_denoising_and_starts_both_panes_from_it(driver, chaotic_model):
    previews, model_pane = [], driver.viewer.layers[1]
    driver.panel.session.progressed.connect(lambda done: done and previews.append(model_pane.data[-1]))
    driver.panel.seed.value = 7
    driver.click(driver.panel.generate)
    driver.wait_until(lambda: driver.panel.generate.isVisible())
    clip = cv.generate(cv.Tissue.sheet(64), chaotic_model, seed=7)
    assert np.array_equal(driver.lab.history[0].solver.voltage, clip.voltage[-1])
    assert np.array_equal(driver.lab.history[0].network.voltage, clip.voltage[-1])
    assert abs(np.diff(previews[0])).mean() > 2 * abs(np.diff(previews[-1])).mean()
    driver.click(driver.panel.generate)
    assert driver.panel.seed.value == 8


def test_generate_can_be_cancelled(driver):
    first = driver.lab.history[0]
    driver.click(driver.panel.generate)
    driver.wait_until(lambda: driver.panel.progress.bar.value() > 0)
    driver.click(driver.panel.progress.cancel)
    driver.wait_for_frames()
    assert driver.lab.history[0] is first
    assert np.array_equal(driver.viewer.layers[1].data[-1], driver.lab.now.network.voltage)


def test_out_of_range_error_is_notified_and_the_solver_continues(driver, notifications):
    driver.panel.k.value = 12
    driver.click(driver.panel.generate)
    driver.wait_until(lambda: notifications)
    assert "k=12" in notifications[0]
    driver.wait_for_frames()


def test_scar_over_the_whole_sheet_is_rejected_and_reverted(paused, notifications):
    layer = paused.panel.session.drawing.layer
    layer.fill((20, 20), 1)
    paused.wait_until(lambda: notifications)
    assert "empty" in notifications[0]
    assert not layer.data.any()


def test_time_slider_pauses_and_shows_earlier_frames(driver):
    driver.wait_for_frames(4)
    driver.viewer.dims.set_point(0, -3)
    past = driver.lab.history[-4]
    assert driver.panel.play.text() == "Play"
    driver.panel.shown_field.value = "r"
    assert driver.viewer.layers[0].get_value((296, 30, 33)) == past.solver["r"][30, 33]
    driver.wait_until(lambda: f"t = {past.time:g} " in driver.panel.time.text())
    driver.click(driver.panel.play)
    driver.wait_for_frames()
    assert driver.viewer.dims.point[0] == 0


def test_earlier_frames_show_their_own_drawing(driver):
    driver.draw("Scar", 0, (20, 20))
    layer = driver.panel.session.drawing.layer
    driver.viewer.dims.set_current_step(0, 0)
    assert not layer.data.any()
    driver.draw("Scar", 0, (45, 45))
    assert not driver.lab.now.tissue.mask[[20, 45], [20, 45]].any()
    assert (layer.data == 1).sum() == 3 * (~driver.lab.now.tissue.mask).sum()


@pytest.mark.parametrize("playing", [True, False])
def test_console_edits_are_displayed_and_preserved(driver, playing):
    driver.panel.session.play(playing)
    driver.lab.paint(scar=np.indices((64, 64))[0] > 55)
    driver.lab.set_model(cv.AlievPanfilov(k=8))
    driver.wait_until(lambda: driver.panel.session.drawing.layer.data.any() and driver.panel.k.value == 8)
    driver.draw("Scar", 0, (20, 20))
    assert not driver.lab.now.tissue.mask[[20, 60], [20, 60]].any()
    copy = driver.viewer.add_layer(type(driver.viewer.layers[3]).create(*driver.viewer.layers[3].as_layer_data_tuple()))
    driver.lab.resize(80)
    driver.wait_until(lambda: driver.panel.session.panes.images[0].data.shape[-1] == driver.panel.side.value == 80)
    assert copy in driver.viewer.layers


def test_restarting_the_model_and_resizing_the_sheet(paused):
    assert paused.lab.now.error > 0
    paused.click(paused.panel.restart)
    assert paused.lab.now.error == 0
    paused.draw("Scar", 0, (20, 20))
    paused.panel.side.value = 96
    assert [layer.data.shape[1:] for layer in paused.viewer.layers[:3]] == [(96, 96)] * 3
    assert len(paused.viewer.layers) == 5
    paused.draw("Scar", 1, (80, 80))
    assert not paused.lab.now.tissue.mask[[30, 80], [30, 80]].any()


@pytest.mark.slow
def test_layers_can_be_renamed_and_deleted_during_playback(driver, subtests):
    for indices in ([3], [4, 3, 2, 1, 0]):
        with subtests.test(indices=indices):
            driver.click(driver.panel.clear)
            check_layer_deletion(driver, indices)


def check_layer_deletion(driver, indices):
    driver.draw("Scar", 0, (20, 20))
    driver.viewer.layers[1].name = "mine"
    driver.wait_for_frames()
    for index in indices:
        del driver.viewer.layers[index]
    driver.qtbot.wait(50)
    assert not list_worker_threads()
    driver.click(driver.panel.play)
    driver.wait_for_frames()
    assert [layer.name for layer in driver.viewer.layers] == ["Solver", "mine", "Difference", "Drawing", "Captions"]
    driver.draw("Scar", 0, (45, 45))
    assert not driver.lab.now.tissue.mask[[20, 45], [20, 45]].any()


def test_closing_the_dock_stops_all_jobs_and_a_new_panel_resumes_the_lab(driver):
    driver.draw("Scar", 0, (20, 20))
    driver.click(driver.panel.generate)
    driver.viewer.window.remove_dock_widget(driver.panel)
    assert not list_worker_threads()
    reopened = LabWidget(driver.viewer)
    driver.viewer.window.add_dock_widget(reopened)
    driver.wait_for_frames()
    assert reopened.lab is driver.lab
    assert len(driver.viewer.layers) == 5
    assert reopened.session.drawing.layer.data.any()


@pytest.mark.slow
def test_random_actions_raise_nothing_and_keep_the_drawing_consistent(driver, notifications):
    random, panel, viewer = np.random.default_rng(0), driver.panel, driver.viewer
    buttons = [button for button in panel.controls.findChildren(QPushButton) if button is not panel.load_map]
    actions = [
        *[lambda: driver.click(random.choice([button for button in buttons if button.isVisible()]))] * 4,
        *[lambda: driver.draw(random.choice(list(panel.brushes)), random.integers(3), *random.integers(0, 48, (2, 2)))]
        * 2,
        lambda: panel.pad.picked.emit(random.uniform(6, 10), 10 ** random.uniform(-4.5, -1)),
        lambda: setattr(panel.side, "value", random.choice([48, 64, 80])),
        lambda: setattr(panel.shown_field, "value", random.choice(["u", "r"])),
        lambda: viewer.layers and viewer.layers.pop(int(random.integers(len(viewer.layers)))),
        lambda: viewer.dims.set_current_step(0, random.integers(280, 300)),
        lambda: viewer.dims.ndim > 2 and viewer.dims.transpose(),
        lambda: (panel.hide(), panel.show()),
        lambda: setattr(viewer, "theme", random.choice(["dark", "light"])) if random.random() < 0.2 else None,
    ]
    for _ in range(50):
        random.choice(actions)()
        driver.qtbot.wait(int(random.integers(1, 40)))
    panel.session.cancel_job()
    panel.session.play()
    driver.wait_for_frames()
    drawn = panel.session.drawing.layer.data[panel.session.panes.layout.windows[1]]
    assert np.array_equal(drawn == 1, ~driver.lab.now.tissue.mask)
    assert len(viewer.layers) == 5


def test_app_starts_playing_and_leaks_no_thread_on_close(tmp_path):
    script = """
import threading, napari
from qtpy.QtCore import QTimer
from cardioviz.cli import main

def close_when_running():
    window = napari.current_viewer() and napari.current_viewer().window
    if window and any(panel.lab.now.time > 10 for panel in window.dock_widgets.values()):
        timer.stop()
        window._qt_window.close()
        print(*[thread.name for thread in threading.enumerate() if "cardioviz" in thread.name], "closed")

application = napari.qt.get_qapp()
timer = QTimer(timeout=close_when_running)
timer.start(50)
main()
"""
    environment = os.environ | {"NAPARI_CONFIG": str(tmp_path / "settings.yaml")}
    command = [sys.executable, "-c", script]
    process = subprocess.run(command, capture_output=True, text=True, timeout=180, env=environment)
    assert (process.returncode, process.stdout.strip()) == (0, "closed")
    assert "Traceback" not in process.stderr


def test_bulk_runs_in_3d_and_swaps_layers_with_the_lab(driver):
    wall = cv.Tissue.bulk((6, 24, 24), twist=30)
    bulk = BulkWidget(driver.viewer, cv.LiveRun(wall, cv.AlievPanfilov.preset("bulk"), cv.spiral(wall)))
    driver.viewer.window.add_dock_widget(bulk)
    driver.wait_until(lambda: bulk.run.now.time >= 6)
    assert ([layer.name for layer in driver.viewer.layers], driver.viewer.dims.ndisplay) == (["Bulk"], 3)
    assert np.array_equal(driver.viewer.layers[0].data, bulk.run.now.state.voltage)
    assert driver.viewer.screenshot(flash=False)[..., :3].max() > 100
    assert not driver.panel.session.player.playing

    assert not driver.panel.isVisible()

    bulk.fibrosis.value, bulk.across.value = 0.2, 0.11
    driver.click(bulk.starts["plane"])
    driver.wait_until(lambda: bulk.run.now.time >= 2)
    tissue = bulk.run.now.tissue
    assert (tissue.mask.mean(), tissue.d_across) == pytest.approx((0.8, 0.11), abs=0.03)
    assert np.array_equal(tissue.fibres[tissue.mask], wall.fibres[tissue.mask])

    driver.panel.parent().show()
    driver.wait_for_frames()
    assert (len(driver.viewer.layers), driver.viewer.dims.ndisplay, bulk.session.player.playing) == (5, 2, False)


def get_colour(driver, pane, position):
    point, picture = driver.to_canvas(pane, position), driver.viewer.screenshot(flash=False)
    scale = picture.shape[1] / driver.canvas.width()
    return "#{:02x}{:02x}{:02x}".format(*picture[round(scale * point.y()), round(scale * point.x())])


def test_rotors_are_marked_during_playback_and_on_earlier_frames(driver):
    markers = driver.panel.session.panes.markers
    assert markers.layer not in driver.viewer.layers
    driver.panel.rotors.click()
    driver.wait_until(lambda: markers.layer.visible)
    driver.wait_for_frames(12)
    driver.panel.session.player.set_playing(False)  # no refresh follows, so the canvas shows the uploaded frame
    for pane, state in enumerate((driver.lab.now.solver, driver.lab.now.network)):
        (rotor,) = cv.analysis.singularities(state).itertuples()
        assert get_colour(driver, pane, (rotor.y_px, rotor.x_px)) == SENSE_COLOURS[rotor.sense]
    driver.viewer.dims.set_point(0, -6)
    past = cv.analysis.singularities(driver.lab.history[-7].solver)[["y_px", "x_px"]].to_numpy()
    driver.wait_until(lambda: np.allclose(markers.layer.data[0] - driver.panel.session.panes.layout.corners[0], past))
    driver.click(driver.panel.starts["rest"])
    driver.wait_for_frames()
    driver.panel.rotors.click()
    driver.wait_until(lambda: not markers.layer.visible)


def test_probe_plots_both_sides_until_a_click_outside_the_panes(paused):
    panel = paused.panel
    paused.click(panel.brushes["Probe"])
    paused.qtbot.mouseClick(paused.canvas, LEFT, pos=paused.to_canvas(1, (20, 40)))
    paused.wait_until(panel.trace.isVisible)
    for (side, field), curve in panel.trace.curves.items():
        assert curve.getData()[1].tolist() == [getattr(frame, side)[field][20, 40] for frame in paused.lab.history]
    assert paused.lab.now.tissue.mask.all()
    assert panel.brushes["Probe"].isChecked()
    assert not panel.verticalScrollBar().isVisible()
    paused.qtbot.mouseClick(paused.canvas, LEFT, pos=paused.to_canvas(2, (30, -20)))
    paused.wait_until(lambda: not panel.trace.isVisible())


def test_pad_draws_a_sweep_at_its_parameter_values(paused, tmp_path):
    pad = paused.panel.pad
    assert pad.regimes.image[..., 3].all()
    table = cv.analysis.sweep(cv.Tissue.sheet(16), cv.AlievPanfilov(), [7, 8], [0.001, 0.01], 1, 4)
    table["survived"] = table["k"] == 8
    cv.analysis.write_table(table, tmp_path / "mine.csv")
    pad.show_sweep(tmp_path / "mine.csv")

    def get_pad_colour(k, log_eps0):
        pixel = pad.regimes.mapFromView(QPointF(k, log_eps0))
        return pad.regimes.image[int(pixel.y()), int(pixel.x())].tobytes().hex()

    assert ["#" + get_pad_colour(k, -2.2)[:6] for k in (7.4, 7.6)] == [COLOURS["dies"], COLOURS["steady"]]
    assert get_pad_colour(9, -2) == get_pad_colour(7, -4) == "00000000"
