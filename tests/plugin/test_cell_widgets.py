"""The Cell panel and the cell lab in a real viewer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qtpy.QtWidgets import QApplication

import cardioviz as cv
from cardioviz.cells.ionic import MODEL_DIRECTORY
from cardioviz.extension import measure_beats
from napari_cardioviz.docks import open_panel
from napari_cardioviz.reading import show_work
from napari_cardioviz.recovery import get_recovery_store, list_copies
from plugin.lab_driver import LabDriver


@pytest.fixture
def cell():
    return cv.load_cell_model("mitchell-schaeffer")


def run_copied_script(panel, wait_until):
    panel.bar.python.click()
    wait_until(lambda: not panel.bar.jobs.busy)
    exec(QApplication.clipboard().text(), namespace := {})
    return namespace


def fits_viewport(panel):
    return not panel.verticalScrollBar().maximum() and panel.widget().width() <= panel.viewport().width()


def test_a_cell_file_is_treated_measured_scripted_and_recovered(viewer, cell, wait_until, tmp_path, notifications):
    panel = open_panel(viewer, "Cell", cell)
    (tmp_path / "bad.cellml").write_text("<model")
    panel.open_file(tmp_path / "bad.cellml")
    wait_until(lambda: notifications)
    assert "bad.cellml is no cell model" in notifications[0]
    panel.open_file((MODEL_DIRECTORY / "mitchell-schaeffer.mmt").copy(tmp_path / "own.mmt"))
    controls = panel.treatment_controls
    wait_until(lambda: controls.model.currentText() == "own (file)")
    controls.currents.sliders["Iin"].setValue(120)
    controls.blocked.setCurrentText("Iout")
    controls.ic50.value = 3
    panel.protocols["Population"].click()
    wait_until(lambda: panel.study.last_result and not panel.pacer.busy)
    apds = {side: features["APD90 (ms)"] for side, features in measure_beats(panel.traces).items()}
    assert apds["treated"] > 1.1 * apds["control"]
    assert f"Iin × 1.2, Iout × 0.75, APD90 {apds['treated']:.1f} ms" in panel.trace_title.text()
    assert fits_viewport(panel)

    namespace, table = run_copied_script(panel, wait_until), panel.study.last_result.table
    shown = panel.traces.query("cell == 'treated'")["voltage_mv"]
    np.testing.assert_allclose(namespace["trace"].voltage.ravel()[-len(shown) :], shown, atol=0.5)
    np.testing.assert_array_equal(namespace["result"]["apd90_ms"], table.query("cell == 'treated'")["apd90_ms"])
    for export, name in [(panel.export_to, "a.csv"), (panel.bar.export_to, "a.png"), (panel.bar.export_to, "a.gif")]:
        export(tmp_path / name)
        wait_until(lambda name=name: f"Wrote {tmp_path / name}." in notifications)
    assert len(pd.read_csv(tmp_path / "a.csv")) == len(table) == 200

    panel.parent().hide()
    restored = show_work(viewer, (cv.load(*list_copies(get_recovery_store().directory)), None), "copy")
    assert restored.study.treatment.cell == namespace["cell"]
    pd.testing.assert_frame_equal(restored.study.last_result.table, table)


def test_the_cell_lab_generates_reentry(viewer, cell, wait_until, notifications):
    panel = open_panel(viewer, "Cell lab", lab := cv.CellLab(cv.CellLab.make_sheet(40, 0.5, 18), cell))
    panel.generate.click()
    wait_until(lambda: notifications)
    assert notifications[0].startswith("Accepted")
    assert 0.2 < (lab.history[0].get_field("voltage") > -40).mean() < 0.95


def test_the_cell_lab_is_drawn_on_treated_saved_and_measured(qtbot, viewer, cell, wait_until, tmp_path, notifications):
    panel = open_panel(viewer, "Cell lab", lab := cv.CellLab(cv.CellLab.make_sheet(20, 0.25, 30), cell))
    driver = LabDriver(qtbot, viewer, panel)
    driver.wait_for_frames()
    panel.control.click()
    panel.treatment_controls.currents.sliders["Iin"].setValue(80)
    driver.click(panel.play)
    driver.draw("Scar", 0, (10, 10), (10, 30))
    panel.brushes["Stimulus"].click()
    panel.brush_size.value = 24
    driver.draw("Stimulus", 1, (40, 40), (44, 40))
    panel.session.apply_edit(lambda: [lab.step() for _ in range(12)])
    active_counts = [(lab.now.get_field("voltage", is_control) > -40).sum() for is_control in (False, True)]
    assert 0 < active_counts[0] < active_counts[1]
    assert not lab.now.tissue.mask[10, 20]
    driver.draw("Probe", 1, (42, 40))
    wait_until(lambda: panel.trace.curves["treated"].yData[-1] == lab.now.get_field("voltage")[42, 40] > -20)
    assert fits_viewport(panel)

    namespace = run_copied_script(panel, wait_until)
    np.testing.assert_array_equal(namespace["shown"], lab.now.get_field("voltage"))
    assert namespace["cell"] == cell.scale_currents(Iin=0.8)
    panel.bar.save_to(tmp_path / "lab.cardioviz")
    wait_until(lambda: not panel.bar.jobs.busy)
    movie = lab.as_movie(is_control=True)[-13:]
    panel = show_work(viewer, (cv.load(tmp_path / "lab.cardioviz"), None), "lab")
    panel.undo.click()
    assert panel.lab.now.get_field("voltage").max() < -70
    assert (panel.control.isChecked(), panel.treatment_controls.currents.sliders["Iin"].value()) == (True, 80)

    analysis = open_panel(viewer, "Analysis")
    assert [name for name, _ in analysis._list_sources()] == ["Cell lab: the solver", "Cell lab: the control"]
    movie = cv.simulate(movie.tissue, cell, movie[-1], duration=400, interval=2, record="h")
    show_work(viewer, (movie, None), "run")
    wait_until(lambda: analysis.source.value is viewer.layers["run"])
    assert viewer.layers["run"].contrast_limits == [-100, 40]
    analysis.quantity.value = "velocity"
    analysis.run.click()
    wait_until(lambda: not analysis.background.busy)
    assert analysis.result.output.unit == "cm/s", notifications
    assert np.nanmedian(analysis.result.output.values) == pytest.approx(30, rel=0.15)


def test_a_saved_fit_opens_beside_its_recording_at_the_current_frame(viewer):
    fit = cv.load(Path(__file__).parents[1] / "saved/format-4-restoration.cardioviz")["fit"]
    viewer.add_image(np.zeros((50, 16, 16)))  # moves the time slider past the lab's frames
    panel = show_work(viewer, (fit, None), "fit")
    panel.replay.click()
    assert viewer.dims.point[-3] == 0
    np.testing.assert_array_equal(viewer.layers["Recording"].data[-1], fit.get_recorded_frame(panel.lab.now.time))
    assert "Simulation" in viewer.layers
