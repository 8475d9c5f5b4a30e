"""Panels in a process of their own. A shared one hides crashes that depend on the order in which libraries load."""

import gc
import os
import signal
import subprocess
import sys
import time
from functools import partial

import napari
import numpy as np
import pytest
from qtpy.QtWidgets import QApplication

import cardioviz as cv
from napari_cardioviz import script
from napari_cardioviz.docks import open_panel
from napari_cardioviz.recovery import get_recovery_store, list_copies

PANELS = ["Lab", "Inpaint", "Bulk", "Reconstruct", "Paper heart", "Analysis", "PPG"]
TIMEOUT_S = 120


def run_scenario(tmp_path, *arguments):
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path), "QT_API": "pyside6"}
    command = [sys.executable, "-P", "-X", "faulthandler", __file__, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=5 * TIMEOUT_S)


@pytest.mark.parametrize("names", [["PPG"], ["Heart", *PANELS, "Start", "Lab"]], ids=["PPG", "all"])
@pytest.mark.slow
def test_each_panel_gives_a_result_first_and_after_the_others(tmp_path, names):
    process = run_scenario(tmp_path, "open_panels", *names)
    assert (process.returncode, process.stdout.splitlines()) == (0, names), process.stderr
    assert "Traceback" not in process.stderr


@pytest.mark.slow
def test_work_survives_a_kill_and_a_close_until_it_is_saved(viewer, tmp_path, monkeypatch):
    process = run_scenario(tmp_path, "draw_and_get_killed")
    assert process.returncode == -signal.SIGKILL, process.stderr
    process = run_scenario(tmp_path, "restore_and_draw")
    assert (process.returncode, process.stdout.splitlines()[-1:]) == (0, ["Lab, Layers 64 9"]), process.stderr

    monkeypatch.setattr(script, "get_data_directory", lambda: tmp_path / "cardioviz")
    panel, _ = restore_work(viewer)
    panel.bar.save_to(tmp_path / "saved.cardioviz")
    wait_until(lambda: not panel.bar.jobs.busy)
    assert (~cv.load(tmp_path / "saved.cardioviz").now.tissue.mask).sum() == 80
    assert not panel.autosave.isVisible()
    assert [path.name.partition("-")[0] for path in tmp_path.rglob("recovery/*/*.cardioviz")] == ["Layers"]


# The scenarios, which run in a child process


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.01)


def open_panels(viewer, *names):
    has_result = {
        "Start": lambda panel: panel.isVisible(),
        "Lab": lambda panel: panel.lab.now.time > 0 and panel.lab.now.network,
        "Bulk": lambda panel: panel.run.now.time > 0,
        "Heart": lambda panel: panel.display.values,
        "Paper heart": lambda panel: panel.study.run.now.time > 0,
        "PPG": lambda panel: panel.review.result,
    }
    for name in names:
        panel = open_panel(viewer, name)
        if name not in has_result and not panel.result:
            if hasattr(panel, "draws"):
                panel.draws.value = 1
            panel.run_demo()
        wait_until(lambda: has_result.get(name, lambda panel: panel.result)(panel))  # noqa: B023
        wait_until(lambda: panel.covers_canvas or viewer.window._qt_viewer.canvas.native.width() > 300)  # noqa: B023
        panel.picture()
        print(name, flush=True)


def paint_scar(panel, rows):
    scar = np.zeros((32, 32), bool)
    scar[rows, :8] = True
    panel.session.apply_edit(lambda: panel.lab.paint(scar=scar))


def draw_and_get_killed(viewer):
    paint_scar(open_panel(viewer, "Lab", cv.Lab(cv.Tissue.sheet(32))), slice(8))
    wait_until(lambda: list_copies(get_recovery_store().directory))
    viewer.add_labels(np.zeros((9, 9), np.uint8), name="Mask").fill((0, 0), 1)
    wait_until(lambda: len(list_copies(get_recovery_store().directory)) == 2)
    os.kill(os.getpid(), signal.SIGKILL)


def restore_work(viewer):
    start = open_panel(viewer, "Start")
    assert start.autosave.isVisible()
    offer = start.autosave.label.text()
    start.autosave.restore.click()
    wait_until(lambda: "Lab (cardioviz)" in viewer.window.dock_widgets)
    return open_panel(viewer, "Lab"), offer


def restore_and_draw(viewer):
    panel, offer = restore_work(viewer)
    print(offer.rpartition(": ")[2][:-1], (~panel.lab.now.tissue.mask).sum(), viewer.layers["Mask"].data[0].sum())
    paint_scar(panel, slice(8, 10))  # the window closes before the timer fires


if __name__ == "__main__":
    cv.Tissue.bulk = partial(cv.Tissue.bulk, (40, 72, 72))  # the order of imports does not depend on the size
    main_viewer = napari.Viewer()
    main_viewer.window.resize(1366, 736)
    gc.freeze()  # as the app does
    globals()[sys.argv[1]](main_viewer, *sys.argv[2:])
    main_viewer.close()
