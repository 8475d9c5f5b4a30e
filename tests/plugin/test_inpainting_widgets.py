"""The Inpaint and Reconstruct panels in a real viewer."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

import cardioviz as cv
from cardioviz.inference.inpainting.examples import simulate_example
from napari_cardioviz import docks, samples
from napari_cardioviz.inpainting.inpaint import InpaintWidget
from napari_cardioviz.lab.widget import LabWidget

LEFT, TIMEOUT_MS = Qt.MouseButton.LeftButton, 90_000


@pytest.fixture
def open_panel(viewer, qtbot):
    def open_panel(panel_type):
        viewer.window.add_dock_widget(panel := panel_type(viewer))
        qtbot.waitUntil(panel.isVisible)
        panel.draws.value = 2
        return panel

    return open_panel


def test_inpainting_a_scaled_layer_matches_the_library(viewer, qtbot, open_panel, tmp_path, notifications):
    voltage = simulate_example(cv.Tissue.sheet(64), "chaotic", 5, 3).voltage
    layer = viewer.add_image(voltage, scale=(2, 0.5, 0.25), translate=(0, 10, 30), metadata={"interval": 3})
    panel = open_panel(InpaintWidget)
    qtbot.mouseClick(panel.brushes["paint"], LEFT)
    qtbot.wait(100)
    canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera
    y, x = (np.array(layer.data_to_world((0, 20, 40))[1:]) - camera.center[-2:]) * camera.zoom
    qtbot.mouseClick(canvas, LEFT, pos=canvas.rect().center() + QPoint(round(x), round(y)))
    qtbot.waitUntil(lambda: panel.result is not None, timeout=TIMEOUT_MS)

    assert np.argwhere(panel.result.hidden).mean(0) == pytest.approx((20, 40), abs=1.5)
    expected = cv.inpaint(voltage, panel.result.hidden, 3, draws=2)
    truth, fill, spread, error = panel.session.images
    assert truth.data_to_world((3, 5, 7)) == pytest.approx(layer.data_to_world((3, 5, 7)))
    assert np.array_equal(spread.data, expected.spread)
    assert np.array_equal(error.data, expected.mean - voltage)
    assert "Trust it" in panel.verdict.text()
    panel.draw.setValue(2)
    assert np.array_equal(fill.data, expected.draws[1])

    panel.export_to(tmp_path / "fill.npy")
    qtbot.waitUntil(lambda: bool(notifications))
    assert np.array_equal(np.load(tmp_path / "fill.npy"), expected.mean)

    viewer.layers.remove(fill)
    viewer.layers.remove(panel.hidden)
    panel.share.value = 0.99
    qtbot.mouseClick(panel.square, LEFT)
    qtbot.waitUntil(lambda: "hides everything" in notifications[-1], timeout=TIMEOUT_MS)
    assert fill in viewer.layers
    assert panel.fill.isVisible()


def test_lab_advances_under_a_fixed_mask(viewer, qtbot, open_panel):
    viewer.window.add_dock_widget(LabWidget(viewer, lab := cv.Lab(cv.Tissue.sheet(64))))
    qtbot.waitUntil(lambda: len(lab.history) > 5, timeout=TIMEOUT_MS)
    panel, start = open_panel(InpaintWidget), lab.now.time
    assert panel.source.value is lab
    qtbot.mouseClick(panel.square, LEFT)
    qtbot.mouseClick(panel.run_lab, LEFT)
    qtbot.waitUntil(lambda: lab.now.time >= start + 5 * lab.interval, timeout=TIMEOUT_MS)
    qtbot.mouseClick(panel.run_lab, LEFT)
    qtbot.waitUntil(lambda: not panel.session.background.busy, timeout=TIMEOUT_MS)
    hidden = panel.result.hidden
    assert np.array_equal(panel.result.mean[-1, ~hidden], panel.session.images[0].data[-1, ~hidden])
    assert "Solver" not in viewer.layers


def test_the_bulk_panels_wall_is_reconstructed_in_one_click(viewer, qtbot, small_bulk):
    bulk = docks.open_panel(viewer, "Bulk")
    bulk.session.halt()
    bulk.run.update(state=simulate_example(bulk.run.now.tissue, "bulk", 2, 1, 1)[-1])
    qtbot.mouseClick(bulk.reconstruct, LEFT)
    panel = docks.open_panel(viewer, "Reconstruct")
    panel.draws.value = 2
    assert bulk.image not in panel.top.choices
    qtbot.waitUntil(lambda: panel.result is not None, timeout=TIMEOUT_MS)
    assert viewer.dims.ndisplay == 3
    panel.depth.setValue(25)
    estimate = panel.session.images[1]
    assert np.array_equal(estimate.data, panel.result.mean[25:])
    assert estimate.data_to_world((0, 0, 0))[0] == -25
    errors = panel.result.error_by_depth(viewer.layers["Inside"].data)
    assert np.array_equal(panel.plot.curves["error"].yData, errors)
    assert errors.max() < 0.25
    assert not panel.verticalScrollBar().maximum()
    exec(panel.script().render(lambda progress: None), namespace := {})
    assert np.array_equal(namespace["result"].mean, panel.result.mean)


def test_sheet_samples_contain_waves():
    ((rotors, attributes, _),), ((counts, _, _),) = samples.simulate_rotors(), samples.simulate_camera_movie()
    assert cv.inpaint(rotors, cv.centred_square((128, 128)), attributes["metadata"]["interval"], draws=1).trust.accepted
    assert cv.analysis.rotor_count(counts).mean() > 0.5
