import numpy as np
import pytest
import pyvista as pv
from qtpy.QtCore import QPoint, Qt

import cardioviz as cv
from napari_cardioviz.docks import open_panel
from napari_cardioviz.ep_study.widget import ABLATE, RECORD


def test_an_atrium_is_paced_recorded_ablated_exported_and_reopened(viewer, qtbot, wait_until, tmp_path, notifications):
    shell = pv.Sphere(radius=16, start_phi=20)
    shell.save(tmp_path / "atrium.vtp")
    panel = open_panel(viewer, "Heart", cv.EpStudy(cv.Tissue.from_mesh(shell, 3)))
    viewer.open(tmp_path / "atrium.vtp", plugin=None)
    display, plotter = panel.display, panel.view.plotter

    def wait_for_jobs():
        wait_until(lambda: not (panel.background.busy or display.jobs.busy or panel.bar.jobs.busy))

    wait_for_jobs()
    centre = plotter.rect().center()
    qtbot.mouseClick(plotter, Qt.MouseButton.LeftButton, pos=centre)
    wait_for_jobs()
    site, points = panel.study.site, panel.study.tissue.coordinates
    assert np.linalg.norm(site) == pytest.approx(16, abs=0.5)
    assert np.linalg.norm(points[np.nanargmin(display.values)] - site) < 4
    assert "P wave" in display.caption.text()

    panel.tool.value = ABLATE
    qtbot.mousePress(plotter, Qt.MouseButton.LeftButton, pos=centre + QPoint(-40, 30))
    qtbot.mouseMove(plotter, centre + QPoint(40, 30))
    qtbot.mouseRelease(plotter, Qt.MouseButton.LeftButton, pos=centre + QPoint(40, 30))
    assert [len(lesion.points) for lesion in panel.study.lesions] == [2]
    panel.undo.click()
    assert panel.study.tissue.mask.all()
    panel.redo.click()
    panel.run.click()
    wait_for_jobs()
    assert (panel.shown.value, panel.report.text().startswith("No re-entry")) == ("voltage", True)
    panel.tool.value = RECORD
    qtbot.mouseClick(plotter, Qt.MouseButton.LeftButton, pos=centre)
    assert display.electrogram.isVisible()

    panel.shown.value = "apd"
    wait_for_jobs()
    for export, name in (
        (panel.export_result, "apd.vtp"),
        (panel.export_ecg, "ecg.pdf"),
        (panel.bar.save_to, "a.cardioviz"),
    ):
        export(tmp_path / name)
        wait_for_jobs()
    written = pv.read(tmp_path / "apd.vtp")
    assert (written.n_points, np.nanmedian(written.active_scalars)) == (shell.n_points, pytest.approx(190, rel=0.1))
    assert (tmp_path / "ecg.pdf").read_bytes().startswith(b"%PDF")
    assert "cv.from_mesh(" in panel.script().render(print)
    assert all(message.startswith("Wrote") for message in notifications)

    viewer.open(tmp_path / "a.cardioviz", plugin=None)
    reopened = viewer.window.dock_widgets["Heart (cardioviz)"]
    wait_until(lambda: reopened.view.has_scene)
    assert (reopened.study.lesions, reopened.shown.value) == (panel.study.lesions, "voltage")
