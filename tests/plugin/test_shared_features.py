"""What every panel shares: the start panel, files, pictures, scripts, weights and keys."""

import json

import imageio_ffmpeg
import napari
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import tifffile
import zarr
from napari.utils.shortcuts import default_shortcuts
from PIL import Image
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication, QFileDialog
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import cardioviz as cv
from cardioviz.inference.inpainting.examples import simulate_example
from cardioviz.networks.catalogue import SHIPPED, compute_checksum
from cardioviz.storage import store
from cardioviz.storage.lazy import LazyFrames
from napari_cardioviz import bulk, script
from napari_cardioviz.docks import open_panel
from napari_cardioviz.heart import session
from napari_cardioviz.keys import KEYS
from napari_cardioviz.reading import is_supported
from plugin.monkey import Monkey

LEFT = Qt.MouseButton.LeftButton
UNSAFE_NAME = 'it\'s "x"); raise SystemExit #'


@pytest.fixture(scope="module")
def movie():
    return simulate_example(cv.Tissue.sheet(64), "chaotic", 5, 3)


@pytest.fixture
def run_and_wait(wait_until):
    def run_and_wait(panel, action=lambda: None, *arguments):
        action(*arguments)
        wait_until(lambda: not panel.bar.jobs.busy and not panel.background.busy)

    return run_and_wait


@pytest.fixture
def run_copied_script(run_and_wait):
    def run_copied_script(panel):
        QApplication.clipboard().setText("")
        run_and_wait(panel, panel.bar.python.click)
        exec(QApplication.clipboard().text(), namespace := {})
        return namespace

    return run_copied_script


def drop_file(viewer, path, qtbot):
    data, target = QMimeData(), viewer.window._qt_viewer
    data.setUrls([QUrl.fromLocalFile(str(path))])
    arguments = Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier
    for event in (QDragEnterEvent(QPointF(9, 9), *arguments), QDropEvent(QPointF(9, 9), *arguments)):
        QApplication.sendEvent(target, event)
    qtbot.wait(20)


def read_video(path):
    width, height = next(reader := imageio_ffmpeg.read_frames(str(path)))["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


def fits_viewport(panel):
    return not panel.verticalScrollBar().maximum() and panel.widget().width() <= panel.viewport().width()


@pytest.mark.slow
def test_lab_is_saved_scripted_exported_and_resumed(
    viewer, wait_until, run_and_wait, run_copied_script, tmp_path, monkeypatch, notifications
):
    panel = open_panel(viewer, "Lab", lab := cv.Lab(cv.Tissue.sheet(64)))
    wait_until(lambda: len(lab.history) > 3)
    panel.session.apply_edit(lambda: lab.paint(scar=np.hypot(*np.ogrid[-15:49, -15:49]) < 8))
    wait_until(lambda: len(lab.history) > 11)
    panel.session.halt()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / UNSAFE_NAME), ""))
    save, path = panel.bar.file.menu().actions()[1], tmp_path / f"{UNSAFE_NAME}.cardioviz"
    run_and_wait(panel, save.trigger)
    written = path.stat().st_mtime_ns
    run_and_wait(panel, save.trigger)  # the typed name has no suffix, so overwriting was not confirmed
    assert "exists" in notifications[-1]
    assert path.stat().st_mtime_ns == written

    viewer.dims.set_point(0, -2)
    namespace = run_copied_script(panel)
    assert np.array_equal(namespace["model"], lab.history[-3].network.voltage)
    assert np.array_equal(namespace["lab"].step().network.voltage, lab.history[-2].network.voltage)
    run_and_wait(panel, panel.bar.export_to, tmp_path / "lab.mp4")
    run_and_wait(panel, panel.bar.export_to, tmp_path / "lab.png")
    video, picture = read_video(tmp_path / "lab.mp4"), np.array(Image.open(tmp_path / "lab.png"), float)
    errors = abs(video[:, : len(picture), : picture.shape[1]] - picture).mean((1, 2, 3))
    assert (len(video), errors.argmin()) == (len(lab.history), len(video) - 1)
    viewer.layers.save(str(tmp_path / "layers.cardioviz"))
    assert cv.load(tmp_path / "layers.cardioviz").now.time == lab.now.time
    viewer.layers[0].save(str(tmp_path / "pane.mp4"))
    assert len(read_video(tmp_path / "pane.mp4")) == len(lab.history)

    count = len(lab.history)
    viewer.open(path, plugin=None)
    reopened = viewer.window.dock_widgets["Lab (cardioviz)"].lab
    wait_until(lambda: len(reopened.history) > count + 6)
    assert reopened is not lab
    assert np.array_equal(
        reopened.history[count + 5].network.voltage, [lab.step() for _ in range(6)][-1].network.voltage
    )
    reopened.undo()
    assert reopened.now.tissue.mask.all()
    for expected in (lab, reopened):
        viewer.window.dock_widgets["Lab (cardioviz)"].bar.file.menu().actions()[-1].trigger()
        wait_until(lambda expected=expected: viewer.window.dock_widgets["Lab (cardioviz)"].lab is expected)


def test_pad_shows_the_trained_range_and_keys_target_the_visible_panel(viewer, qtbot, wait_until, tmp_path):
    with safe_open(SHIPPED / "sheet.safetensors", "np") as file:
        metadata = file.metadata() | {"range": json.dumps({"k": [8, 12], "eps0": [0.001, 0.01], "a": 0.12})}
    save_file(load_file(SHIPPED / "sheet.safetensors"), weights_path := tmp_path / "own.safetensors", metadata)
    panel = open_panel(viewer, "Lab", cv.Lab(cv.Tissue.sheet(32)))
    with pytest.raises(cv.InputError, match="no sheet network"):
        panel.bar.use_weights(SHIPPED / "bulk.safetensors")
    panel.bar.use_weights(weights_path)
    assert panel.pad.trained.rect().getCoords() == pytest.approx((8, -3, 12, -2))
    qtbot.wait(50)
    qtbot.mouseClick(
        panel.pad.viewport(), LEFT, pos=panel.pad.mapFromScene(panel.pad.getViewBox().mapViewToScene(QPointF(11, -2.5)))
    )
    wait_until(lambda: panel.lab.now.model.a == 0.12 and panel.lab.now.network)
    assert (panel.lab.now.weights, panel.lab.now.model.k) == (weights_path, pytest.approx(11, abs=0.1))
    panel.bar.weights.menu().actions()[1].trigger()
    assert (panel.lab.now.status, panel.pad.trained.rect().right()) == ("stopped", 9.25)

    assert not set(KEYS.values()) & {str(key) for keys in default_shortcuts.values() for key in keys}
    viewer.window._qt_window.activateWindow()
    wait_until(viewer.window._qt_window.isActiveWindow)
    canvas = viewer.window._qt_viewer.canvas.native
    qtbot.keyClick(canvas, Qt.Key.Key_F5)
    assert not panel.session.player.playing
    qtbot.keyClick(canvas, Qt.Key.Key_F1)
    qtbot.keyClick(canvas, Qt.Key.Key_F5)
    assert not panel.session.player.playing
    start = viewer.window.dock_widgets["Start (cardioviz)"]
    wait_until(lambda: fits_viewport(start))
    qtbot.mouseClick(start.buttons["Lab"], LEFT)
    assert panel.isVisible()


def test_foreign_files_use_napari_readers_and_saved_work_keeps_its_verdict(
    viewer, qtbot, wait_until, movie, tmp_path, monkeypatch
):
    open_panel(viewer, "Start")
    tifffile.imwrite(tmp_path / "a.tif", movie.voltage, photometric="minisblack")
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    (tmp_path / "a.csv").write_text("index,axis-0,axis-1,ppg\n0,1,2,3\n")
    zarr.save(tmp_path / "a.zarr", movie.voltage)
    np.savez(tmp_path / "a.npz", u=movie.voltage[0])
    for path in sorted(tmp_path.glob("a.*")):
        drop_file(viewer, path, qtbot)  # a dialog would hang here
    assert [layer.source.reader_plugin for layer in viewer.layers] == ["napari"] * 5
    for name in ("a.zip", "a.mat"):
        (tmp_path / name).write_bytes((tmp_path / "a.npz").read_bytes())
        assert not is_supported(tmp_path / name)
        assert "cardioviz" not in napari.plugins._npe2.get_readers(tmp_path / name)
    assert viewer.layers[3].save(str(tmp_path / "default")) == [str(tmp_path / "default.tif")]
    viewer.layers.clear()

    monkeypatch.setattr(store, "LAZY_BYTES", 0)
    rejected = movie.as_generated(cv.Trust(False, "It left the physics."), 1, None)
    for count, name in enumerate(("ours.npz", "ours.zip", "ours.zarr"), 1):
        cv.export(rejected, tmp_path / name)
        drop_file(viewer, tmp_path / name, qtbot)
        wait_until(lambda count=count: len(viewer.layers) == 2 * count)
        assert viewer.layers[-1].name.startswith("Do not trust it: ours")
        assert np.array_equal(viewer.layers[-1].data[3], movie.voltage[3])
    assert isinstance(viewer.layers[-1].data, LazyFrames)
    viewer.layers[-1].save(str(tmp_path / "resaved.cardioviz"))
    assert cv.load(tmp_path / "resaved.cardioviz").trust == rejected.trust
    derived = viewer.add_image(movie.voltage.max(0), metadata=viewer.layers[-1].metadata)  # as napari's projections are
    derived.save(str(tmp_path / "derived.cardioviz"))
    assert np.array_equal(cv.load(tmp_path / "derived.cardioviz"), derived.data)
    viewer.layers[-2].save(str(tmp_path / "resaved.gif"), plugin="cardioviz")
    assert np.corrcoef(read_video(tmp_path / "resaved.gif").mean(-1).ravel(), movie.voltage.ravel())[0, 1] > 0.97


@pytest.mark.slow
def test_inpainting_and_measurements_are_scripted_saved_and_reopened(
    viewer, wait_until, run_and_wait, run_copied_script, movie, tmp_path, monkeypatch
):
    open_panel(viewer, "Lab", cv.Lab(cv.Tissue.sheet(32)))
    cv.save(movie, tmp_path / f"{UNSAFE_NAME}.cardioviz")
    layer = viewer.open(tmp_path / f"{UNSAFE_NAME}.cardioviz", plugin=None)[-1]
    wait_until(lambda: "Solver" not in viewer.layers)

    panel = open_panel(viewer, "Analysis")
    panel.source.value, panel.quantity.value = layer, "activation"
    run_and_wait(panel, panel.run.click)
    monkeypatch.setattr(script, "MAX_INPUT_BYTES", 0)
    run_and_wait(panel, panel.run.click)
    namespace = run_copied_script(panel)
    assert "napari" in namespace
    np.testing.assert_array_equal(namespace["result"].values, panel.result.output.values)
    run_and_wait(panel, panel.bar.save_to, tmp_path / "map.cardioviz")
    np.testing.assert_array_equal(
        viewer.open(tmp_path / "map.cardioviz", plugin=None)[0].data, namespace["result"].values
    )
    cv.save(table := pd.DataFrame({"word": ["a"], "value": [0.5]}), tmp_path / "table.cardioviz")
    viewer.open(tmp_path / "table.cardioviz", plugin=None)
    assert viewer.window.dock_widgets["Analysis (cardioviz)"].model.table.equals(table)

    monkeypatch.setattr(script, "MAX_INPUT_BYTES", 1e9)
    panel = open_panel(viewer, "Inpaint")
    panel.source.value, panel.draws.value = layer, 1
    panel.bar.use_weights(SHIPPED / "sheet.safetensors")
    panel.square.click()
    wait_until(lambda: panel.result)
    assert np.array_equal(run_copied_script(panel)["result"].mean, panel.result.mean)
    assert "weights=" in QApplication.clipboard().text()
    run_and_wait(panel, panel.bar.export_to, tmp_path / "fill.gif")
    assert len(read_video(tmp_path / "fill.gif")) == len(movie)
    panel.bar.save_to(tmp_path / "fill.cardioviz")
    viewer.window.remove_dock_widget(panel)  # which must not lose the save
    assert np.array_equal(viewer.open(tmp_path / "fill.cardioviz", plugin=None)[-1].data, panel.result.mean)


def test_dropped_recording_is_screened_saved_and_reopened(
    viewer, qtbot, wait_until, run_and_wait, run_copied_script, tmp_path
):
    open_panel(viewer, "Start")
    signal = cv.ppg.simulate("af", 2).signal
    pd.DataFrame({"time": np.arange(len(signal)) / 32, "PPG": signal}).to_csv(
        path := tmp_path / f"{UNSAFE_NAME}.csv", index=False
    )
    drop_file(viewer, path, qtbot)
    panel = viewer.window.dock_widgets["PPG (cardioviz)"]
    run_and_wait(panel)
    panel.rules.costs["miss"].value = 30
    panel.browser.seek(99)
    repeated = run_copied_script(panel)["result"]
    assert (repeated.recording.name, repeated.rule, repeated.p_af.tolist()) == (
        UNSAFE_NAME,
        panel.review.result.rule,
        panel.review.result.p_af.tolist(),
    )
    assert fits_viewport(panel)
    run_and_wait(panel, panel.bar.export_to, tmp_path / "ppg.mp4")
    assert len(read_video(tmp_path / "ppg.mp4")) == 5
    with pytest.raises(cv.InputError, match="no PPG networks"):
        panel.bar.use_weights(SHIPPED / "sheet.safetensors")
    run_and_wait(panel, panel.bar.save_to, tmp_path / "ppg.zarr")
    run_and_wait(panel, panel.open_file, tmp_path / "ppg.zarr")
    reopened = viewer.window.dock_widgets["PPG (cardioviz)"]
    assert (reopened is not panel, reopened.rules.costs["miss"].value) == (True, 30)
    assert run_copied_script(reopened)["result"].table.equals(repeated.table)


@pytest.mark.slow
def test_mesh_opens_and_ablated_heart_and_bulk_resume_when_reopened(
    viewer, wait_until, run_and_wait, run_copied_script, tmp_path, monkeypatch
):
    monkeypatch.setattr(session, "GALLERY_SIZE", 1)
    pv.Box((0, 80, 0, 70, 0, 60)).save(tmp_path / "block.stl")
    (panel := open_panel(viewer, "Paper heart")).open_file(tmp_path / "block.stl")
    wait_until(lambda: "no cavity" in panel.verdict.text())
    panel.shapes.kind.value = "Template"
    panel.generate.click()
    wait_until(lambda: panel.study.picked.origin and panel.study.run.now.time >= 4)
    panel.session.play(False)
    panel.session.apply_edit(lambda: panel.study.ablate_point(panel.study.picked.tissue.get_node_points()[9000]))
    namespace, now = run_copied_script(panel), panel.study.run.now
    assert "cv.generate_heart(cv.ventricles(" in QApplication.clipboard().text()
    assert np.array_equal(namespace["heart"].state.voltage, panel.study.picked.state.voltage)
    assert np.array_equal(namespace["movie"].voltage[-1], now.state.voltage)
    assert fits_viewport(panel)
    run_and_wait(panel, panel.bar.save_to, tmp_path / "heart.cardioviz")
    viewer.open(tmp_path / "heart.cardioviz", plugin=None)
    run = viewer.window.dock_widgets["Paper heart (cardioviz)"].study.run
    wait_until(lambda: run.now.time > now.time)
    assert run.now.tissue.mask.sum() == now.tissue.mask.sum() < panel.study.picked.tissue.mask.sum()

    monkeypatch.setattr(bulk, "VIDEO_FRAME_COUNT", 3)
    wall = cv.Tissue.bulk((8, 32, 32))
    cv.save(cv.LiveRun(wall, cv.AlievPanfilov(), cv.spiral(wall)), tmp_path / "bulk.cardioviz")
    viewer.open(tmp_path / "bulk.cardioviz", plugin=None)
    panel = viewer.window.dock_widgets["Bulk (cardioviz)"]
    wait_until(lambda: panel.run.now.time > 0)
    run_and_wait(panel, panel.bar.export_to, tmp_path / "bulk.mp4")
    assert np.diff(read_video(tmp_path / "bulk.mp4"), axis=0).any((1, 2, 3)).tolist() == [True, True]
    assert np.array_equal(run_copied_script(panel)["shown"], viewer.layers["Bulk"].data)


@pytest.mark.parametrize(("name", "kind"), [("Paper heart", "heart"), ("Reconstruct", "bulk")])
def test_panel_uses_the_selected_weights(viewer, wait_until, tmp_path, monkeypatch, small_bulk, name, kind):
    monkeypatch.setattr(session, "GALLERY_SIZE", 1)
    with safe_open(SHIPPED / f"{kind}.safetensors", "np") as file:
        metadata = file.metadata() | {"note": '"a copy"'}
    save_file(load_file(SHIPPED / f"{kind}.safetensors"), weights_path := tmp_path / "own.safetensors", metadata)
    panel = open_panel(viewer, name)
    panel.bar.use_weights(weights_path)
    if kind == "bulk":
        panel.draws.value = 1
        panel.run_demo()

    def get_result():
        return panel.result if kind == "bulk" else panel.study.picked

    wait_until(lambda: get_result() and get_result().origin.weights == compute_checksum(weights_path))
    assert compute_checksum(weights_path) != compute_checksum(SHIPPED / f"{kind}.safetensors")


def test_the_samples_open_from_the_menu(viewer):
    movie, heart = (viewer.open_sample("cardioviz", name)[-1] for name in ("movie", "ventricles"))
    assert cv.analysis.rotor_count(movie.data[-40:]).mean() > 0.5
    assert cv.from_mesh(heart).anatomy


@pytest.mark.slow
def test_random_actions_raise_nothing_and_leave_no_thread(viewer, tmp_path, monkeypatch, small_bulk):
    monkeypatch.setattr(session, "GALLERY_SIZE", 2)
    assert Monkey(viewer, tmp_path, seed=1).run_actions(33) == []


def test_a_recording_that_cannot_be_read_replaces_the_previous_verdict(viewer, run_and_wait, tmp_path):
    run_and_wait(panel := open_panel(viewer, "PPG"))
    assert "Trust it" in panel.verdict.text()
    (path := tmp_path / "broken.edf").write_text("no recording")
    run_and_wait(panel, panel.open_file, path)
    assert "broken.edf" in panel.verdict.text()
    assert "Trust it" not in panel.verdict.text()
    run_and_wait(panel, panel.sample.click)
    assert "broken.edf" not in panel.verdict.text()


@pytest.mark.parametrize("name", ["Analysis", "Inpaint"])
def test_the_movie_opened_last_is_the_input(viewer, wait_until, run_and_wait, movie, tmp_path, name):
    panel = open_panel(viewer, name)
    for stem, frames in (("first", movie), ("second", movie[1:])):
        cv.save(frames, tmp_path / f"{stem}.cardioviz")
        run_and_wait(panel, panel.open_file, tmp_path / f"{stem}.cardioviz")
        wait_until(lambda stem=stem: panel.source.current_choice == stem)
    assert np.array_equal(panel.source.value.data, movie.voltage[1:])


def test_the_exported_picture_is_that_of_the_last_result(viewer, run_and_wait, movie, tmp_path):
    layer, other = viewer.add_image(movie.voltage), viewer.add_image(movie.voltage[::-1])
    panel, pictures, canvas_shapes = open_panel(viewer, "Analysis"), {}, {}
    panel.source.value = layer
    for name in ("activation", "ecg"):
        panel.quantity.value = name
        run_and_wait(panel, panel.run.click)
        canvas_shapes[name] = viewer.screenshot(flash=False).shape[:2]  # a later result can resize the dock
        run_and_wait(panel, panel.bar.export_to, path := tmp_path / f"{name}.png")
        pictures[name] = np.array(Image.open(path))
    assert not other.visible
    assert pictures["activation"].shape[:2] == canvas_shapes["activation"]
    assert pictures["ecg"].shape[:2] == (500, 900)
    assert 0.002 < (np.ptp(pictures["ecg"], axis=-1) > 60).mean() < 0.05  # thin coloured curves


def test_a_movie_opened_in_another_panel_becomes_the_input_and_clears_the_result(
    viewer, qtbot, run_and_wait, movie, tmp_path
):
    for stem in ("first", "second"):
        cv.save(movie.as_generated(cv.Trust(False, "A reason."), 0, None), tmp_path / f"{stem}.cardioviz")
    run_and_wait(panel := open_panel(viewer, "Analysis"), panel.open_file, tmp_path / "first.cardioviz")
    qtbot.wait(20)
    panel.quantity.value = "phase"
    run_and_wait(panel, panel.run.click)
    run_and_wait(panel, panel.bar.save_to, tmp_path / "phase.cardioviz")
    run_and_wait(start := open_panel(viewer, "Start"), start.open_file, tmp_path / "second.cardioviz")
    assert open_panel(viewer, "Analysis").source.current_choice.endswith("second")
    assert panel.result is None
    assert viewer.open(tmp_path / "phase.cardioviz", plugin=None)[0].name.startswith("Do not trust it")
