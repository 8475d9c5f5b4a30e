"""The analysis panel on layers and on running panels."""

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from qtpy.QtCore import Qt

import cardioviz as cv
from analysis.synthetic import APD50, SPEED, make_beats, make_plane_delay, make_rotor, make_spiral, record_with_camera
from cardioviz.extension import MEASUREMENTS
from napari_cardioviz.analysis.widget import AnalysisWidget
from napari_cardioviz.bulk import BulkWidget
from napari_cardioviz.lab.widget import LabWidget


@pytest.fixture
def open_panel(viewer, qtbot, wait_until):
    def open_panel():
        panel = AnalysisWidget(viewer)
        viewer.window.add_dock_widget(panel)
        wait_until(panel.isVisible)

        def measure(name):
            qtbot.wait(10)
            panel.quantity.value = name
            qtbot.mouseClick(panel.run, Qt.MouseButton.LeftButton)
            wait_until(panel.run.isVisible)
            return panel.result

        return panel, measure

    return open_panel


def test_scaled_recording_gives_physical_units_and_aligned_layers(viewer, open_panel, wait_until, tmp_path):
    counts, mask = record_with_camera(make_beats(make_plane_delay()), 0.05)
    transform = {"scale": (0.004, 250, 250), "translate": (1, 900, -300), "units": ("s", "um", "um")}
    movie = viewer.add_image(counts, **transform)
    labels = viewer.add_labels(mask.astype(np.uint8), **{name: values[1:] for name, values in transform.items()})
    panel, measure = open_panel()
    panel.mask.value = labels
    table = measure("velocity").table
    assert len(table) <= mask.sum()
    assert table["velocity_cm_per_s"].median() == pytest.approx(100 * SPEED * 0.25 / 4, rel=0.03)
    assert "read(movie, mask, interval_ms=4.0, pixel_mm=0.25)" in panel.script().render(lambda progress: None)
    for name in ("Velocity (cm/s)", "Direction"):
        assert np.allclose(viewer.layers[name].data_to_world((7, 9)), movie.data_to_world((0, 7, 9))[1:])

    panel.forms["apd"].fields["recovery"].value = 50
    measure("apd")
    assert not viewer.layers["Direction"].visible
    panel.export_to(tmp_path / "apd.csv")
    wait_until((tmp_path / "apd.csv").exists)
    assert pd.read_csv(tmp_path / "apd.csv")["apd50_ms"].median() == pytest.approx(4 * APD50, rel=0.04)
    wait_until(panel.run.isVisible)

    viewer.add_points([movie.data_to_world((0, 16, 12))[1:]], units=("um", "um"))
    assert "at_16_12_au" in measure("electrograms").table


def test_every_measurement_fits_the_dock(viewer, open_panel, notifications):
    viewer.add_image(make_spiral())
    viewer.add_points([(5, 5)])
    panel, measure = open_panel()
    results = {name: measure(name) for name in MEASUREMENTS if name not in ("filaments", "alternans", "snr", "latency")}
    assert not notifications
    assert len({id(result) for result in results.values()}) == len(results)
    assert panel.widget().width() <= panel.viewport().width()
    assert not panel.verticalScrollBar().isVisible()
    assert [type(viewer.layers[name]).__name__ for name in ("Isochrones", "Tracks")] == ["Vectors", "Tracks"]
    assert abs(viewer.layers["Rotors"].data[:, 1:] - (20.3, 25.6)).max() < 0.1
    assert panel.model.data(panel.model.index(9, 1)) == f"{panel.result.table.iat[9, 1]:.5g}"


def test_filament_ring_is_closed_and_errors_become_notifications(viewer, open_panel, notifications):
    _, measure = open_panel()
    measure("apd")
    assert "no movie" in notifications[-1]
    z, y, x = np.indices((12, 24, 24)) - np.reshape([5.4, 11.2, 11.7], (3, 1, 1, 1))
    volume = viewer.add_image(make_rotor(np.hypot(y, x) - 7, z, frames=40), scale=(1, 2, 1, 1))
    table = measure("filaments").table
    segments = viewer.layers["Filaments"].data
    assert len(segments) == len(table)
    assert abs(segments[:, 1].sum(0)).max() < 1e-3
    measure("rotors")
    assert "filaments" in notifications[-1]
    measure("velocity")
    assert "one scale" in notifications[-1]
    viewer.layers.remove(volume)
    measure("apd")
    assert "no movie" in notifications[-1]


@pytest.mark.slow
def test_live_runs_are_measured_and_their_layers_restored(viewer, open_panel, wait_until):
    tissue = cv.Tissue.bulk((6, 40, 40))
    viewer.window.add_dock_widget(BulkWidget(viewer, cv.LiveRun(tissue, cv.AlievPanfilov(), cv.spiral(tissue))))
    lab = LabWidget(viewer, cv.Lab(cv.Tissue.sheet(64)))
    viewer.window.add_dock_widget(lab)
    wait_until(lambda: lab.lab.now.time >= 20)
    panel, measure = open_panel()
    sources = dict(zip(map(panel.source.native.itemText, range(3)), panel.source.choices, strict=True))
    panel.source.value = sources["Lab: the diffusion model"]
    last = measure("rotors").table.sort_values(["frame", "y_px"]).iloc[-1]
    assert lab.lab.now.trust.reason in panel.summary.text()
    assert last["time_ms"] == pytest.approx(lab.lab.now.time * 12.9)
    assert np.allclose(last[["y_px", "x_px"]], lab.lab.now.rotors.position[-1])
    names = ["Lab: the diffusion model, as measured", "Tracks", "Rotors"]
    assert [layer.name for layer in viewer.layers] == names

    lab.parent().show()
    assert list(viewer.layers) == lab.session.layers
    panel.parent().show()
    assert [layer.name for layer in viewer.layers] == names
    panel.source.value = sources["Bulk: the solver"]
    assert measure("filaments").table["frame"].max() > 10


def test_saved_heart_movie_opens_as_a_surface_and_its_map_is_exported(
    viewer, open_panel, wait_until, template, tmp_path, notifications
):
    heart = cv.Heart.of_rotors(template, 0.1, 0)
    cv.save(movie := heart.evolve(12, 3), tmp_path / "heart.cardioviz")
    *_, volume, surface = viewer.open(tmp_path / "heart.cardioviz", plugin="cardioviz")
    wait_until(lambda: viewer.dims.ndisplay == 3)
    assert (surface.vertex_values.shape[0], surface.visible, volume.visible) == (len(movie), True, False)
    for layer in (surface, volume):
        assert (*layer.scale[1:], layer.units[-1]) == (*[pytest.approx(template.voxel_mm)] * 3, "millimeter")
    panel, measure = open_panel()
    measure("activation")
    expected = cv.to_pyvista(cv.analysis.activation_time(movie))["activation_time_ms"]
    shown = viewer.layers["Activation time (ms)"]
    np.testing.assert_array_equal(shown.vertex_values[shown.faces], expected[shown.faces])
    panel.export_to(tmp_path / "map.vtp")
    wait_until((tmp_path / "map.vtp").exists)
    np.testing.assert_array_equal(pv.read(tmp_path / "map.vtp")["activation_time_ms"], expected)
    assert not any("units" in message for message in notifications)
