"""The analysis panel's traces, beats, regions and second recording."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPointF, Qt

from analysis.synthetic import APD50, PERIOD, make_beats, make_plane_delay, record_with_camera
from napari_cardioviz.docks import open_panel

DELAY = make_plane_delay(shape=(24, 28))
SCALES = {"scale": (2, 0.5, 0.5), "units": ("ms", "mm", "mm")}


def record_beats(delay=DELAY, seed=0):
    return record_with_camera(make_beats(delay), 0.03, hidden=0, seed=seed)[0]


@pytest.fixture
def panel(viewer, notifications):
    yield open_panel(viewer, "Analysis")
    assert all(message.startswith("Wrote") for message in notifications)


@pytest.fixture
def run_and_wait(panel, wait_until):
    def run_and_wait(action, *arguments, **options):
        action(*arguments, **options)
        wait_until(lambda: not panel.background.busy and not panel.bar.jobs.busy)

    return run_and_wait


def move_cursor(viewer, position):
    for callback in viewer.mouse_move_callbacks:
        callback(viewer, SimpleNamespace(position=position))


def run_script(panel):
    exec(panel.script().render(lambda progress: None), namespace := {})
    return namespace


def test_trace_beats_and_regions_of_a_binned_recording(viewer, panel, qtbot, run_and_wait, wait_until, tmp_path):
    counts = record_beats()
    counts[:, :4] = np.random.default_rng(1).normal(100, 3, counts[:, :4].shape)  # background
    panel.select_movie(movie := viewer.add_image(counts, translate=(0, 3, -2), **SCALES))
    panel.preprocessing.fields["binning"].value = 2
    run_and_wait(panel.preprocess.click)
    for name in ("Anatomy", "Normalised movie", "Masked pixels"):
        layer = viewer.layers[name]
        assert np.allclose(layer.data_to_world((0, 5, 7)[-layer.ndim :])[-2:], movie.data_to_world((0, 10.5, 14.5))[1:])
    assert viewer.layers["Masked pixels"].data.mean(1).tolist() == [1] * 2 + [0] * 10
    assert "Upstroke down" in panel.steps.text()

    traces = panel.trace_view
    move_cursor(viewer, movie.data_to_world((0, 11, 14)))
    traces.raw.setChecked(True)
    np.testing.assert_allclose(traces.curve.yData, counts[:, 10:12, 14:16].mean((1, 2)))
    expected_time = 2 * (DELAY[10:12, 14:16].mean() + 2 * PERIOD)
    assert traces.markers["activation"].getData()[0][2] == pytest.approx(expected_time, abs=1)

    point = traces.plot.mapFromScene(traces.plot.getViewBox().mapViewToScene(QPointF(expected_time + 10, 0)))
    point.setY(traces.plot.height() // 2)
    waves = traces.view.inspector.waves
    run_and_wait(qtbot.mouseClick, traces.plot.viewport(), Qt.MouseButton.LeftButton, pos=point)
    assert viewer.layers["Activation time (ms), beat 2"].data[5, 7] == pytest.approx(expected_time, abs=1)
    layer_count = len(viewer.layers)
    run_and_wait(panel.beats.clicked.emit, panel.beats.table_model.index(1, 0))
    assert (len(viewer.layers), traces.view.inspector.waves) == (layer_count, waves)

    labels = np.zeros(counts.shape, int)
    labels[80, 8:12, 12:18] = 5
    layer = viewer.add_labels(labels, translate=(0, 3, -2), **SCALES)
    wait_until(lambda: layer in panel.regions.layer.choices)
    panel.regions.layer.value = layer
    panel.tabs.setCurrentWidget(panel.regions)
    wait_until(lambda: panel.regions.traces is not None)
    np.testing.assert_allclose(panel.regions.traces["region_5"], counts[:, 8:12, 12:18].mean((1, 2)))
    run_and_wait(panel.export_to, tmp_path / "regions.csv")
    table, namespace = pd.read_csv(tmp_path / "regions.csv"), run_script(panel)
    assert table["mean_ms"].item() == pytest.approx(2 * (DELAY[8:12, 12:18].mean() + PERIOD), abs=0.5)
    assert namespace["statistics"]["mean_ms"].item() == pytest.approx(table["mean_ms"].item())
    assert namespace["region_traces"].equals(panel.regions.traces)
    np.testing.assert_array_equal(namespace["trace"].values, traces.trace.values)

    run_and_wait(traces.average.click)
    assert viewer.layers["Activation time (ms)"].visible
    panel.preprocessing.fields["binning"].value = 4
    wait_until(lambda: viewer.layers["Activation time (ms)"].data.shape == (6, 7))
    assert "Normalised movie" not in viewer.layers


@pytest.mark.slow
def test_two_recordings_share_a_colour_scale(viewer, panel, run_and_wait):
    slow = viewer.add_image(record_beats(DELAY[:12, :14]), name="slow", scale=(3, 1, 1), units=SCALES["units"])
    panel.select_movie(viewer.add_image(record_beats(), name="fast", **SCALES))
    panel.inputs.second.value, panel.quantity.value = slow, "apd"
    panel.forms["apd"].fields["recovery"].value = 50
    run_and_wait(panel.run.click)
    left, right = viewer.layers["APD50 (ms)"], viewer.layers["APD50 (ms), right"]
    assert left.contrast_limits == right.contrast_limits == pytest.approx([2 * APD50, 3 * APD50], rel=0.05)
    left.contrast_limits = 35, 40
    assert right.contrast_limits == [35, 40]
    assert right.extent.world[0, 1] > left.extent.world[1, 1]
    assert np.allclose(np.subtract(right.data_to_world((1, 1)), right.data_to_world((0, 0))), 1)
    assert not panel.verticalScrollBar().isVisible()
    assert panel.widget().width() <= panel.viewport().width()
    move_cursor(viewer, (0, *right.data_to_world((3, 4))))
    assert (panel.trace_view.view.name, panel.trace_view.pixel) == ("slow", (3, 4))

    panel.regions.draw.click()
    shapes = panel.regions.layer.value
    shapes.add_rectangles([[1.5, 1.5], [5.5, 7.5]])
    shapes.add_ellipses(np.array([shapes.world_to_data(right.data_to_world((6, 6))), (4.4, 4.4)]))
    panel.regions.update_regions()
    table = panel.regions.table.table_model.table
    assert table[["recording", "pixel_count"]].values.tolist() == [["fast", 24], ["slow", 13]]
    assert table["mean_ms"].tolist() == pytest.approx([2 * APD50, 3 * APD50], rel=0.04)
    namespace = run_script(panel)
    np.testing.assert_array_equal(namespace["second_result"].values, right.data)
    assert namespace["second_statistics"]["mean_ms"].item() == table["mean_ms"][1]
    panel.inputs.second.value = None
    run_and_wait(panel.run.click)
    assert [layer.name for layer in viewer.layers] == ["slow", "fast", "Anatomy", "APD50 (ms)", "Regions"]


def test_interleaved_channels_give_latency_and_a_ratio(viewer, panel, run_and_wait):
    calcium = viewer.add_image(record_beats(DELAY + 3, seed=1), translate=(1, 0, 0), **SCALES)
    panel.select_movie(viewer.add_image(record_beats(), **SCALES))
    panel.inputs.second.value, panel.quantity.value = calcium, "latency"
    run_and_wait(panel.run.click)
    assert np.nanmedian(panel.result.output) == pytest.approx(2 * 3 + 1, abs=0.2)
    np.testing.assert_array_equal(run_script(panel)["result"].values, panel.result.output.values)

    calcium.data = np.broadcast_to(np.linspace(1500, 3000, 28), calcium.data.shape)  # the illumination alone
    panel.inputs.role.value, panel.quantity.value = "ratio", "amplitude"
    run_and_wait(panel.run.click)
    assert np.nanmedian(panel.result.output) == pytest.approx(0.1, rel=0.05)
    np.testing.assert_array_equal(run_script(panel)["result"].values, panel.result.output.values)


def test_discordant_alternans_is_centred_on_zero_with_its_nodal_line(viewer, panel, run_and_wait):
    is_even = (np.arange(160)[:, None, None] - DELAY + 5) // PERIOD % 2 == 0
    gain = 1 + np.where(is_even, 1, -1) * np.linspace(-0.1, 0.2, 28)
    panel.select_movie(viewer.add_image(record_with_camera(gain * make_beats(DELAY), 0.03, hidden=0)[0]))
    panel.quantity.value = "alternans"
    run_and_wait(panel.run.click)
    assert viewer.layers["Amplitude alternans (relative)"].contrast_limits == pytest.approx([-0.4, 0.4], abs=0.04)
    assert abs(viewer.layers["Nodal lines"].data[:, 0, 1] - 9).max() < 2


def test_the_denoise_switch_shows_raw_restored_and_uncertainty(viewer, panel, run_and_wait):
    counts = record_with_camera(make_beats(DELAY), 0.3, hidden=0, seed=0)[0]
    panel.select_movie(viewer.add_image(counts, **SCALES))
    panel.inputs.denoise.value, panel.quantity.value = True, "apd"
    run_and_wait(panel.run.click)
    raw, restored, spread = (viewer.layers[name] for name in ("Raw", "Restored", "Uncertainty"))
    assert np.diff(restored.data, axis=0).std() < np.diff(raw.data, axis=0).std() / 3
    assert raw.extent.world[1, 2] < restored.extent.world[0, 2] < spread.extent.world[0, 2]
    assert panel.result.trust.accepted
    np.testing.assert_array_equal(run_script(panel)["result"].values, panel.result.output.values)
    panel.inputs.denoise.value = False
    run_and_wait(panel.run.click)
    assert "Restored" not in viewer.layers
