"""The entry point of the `cardioviz` command."""

import gc

import napari
from qtpy.QtGui import QGuiApplication

from napari_cardioviz.background import WORKER
from napari_cardioviz.docks import open_panel
from napari_cardioviz.lab.startup_preview import StartupPreview
from napari_cardioviz.recovery import describe_copies, get_recovery_store, list_copies

MIN_WIDTH, MIN_HEIGHT, TITLE_BAR_HEIGHT = 1200, 680, 32


def open_app() -> None:
    WORKER.start()
    gc.disable()  # imports leave little garbage, and collection takes a fifth of the startup time
    viewer = napari.Viewer(title="cardioviz")
    screen = QGuiApplication.primaryScreen().availableGeometry()
    *_, width, height = viewer.window.geometry()
    if width < MIN_WIDTH or height < MIN_HEIGHT:  # napari's default window is too small for the panes
        size = min(screen.width(), 1600), min(screen.height() - TITLE_BAR_HEIGHT, 1000)
        viewer.window.set_geometry(screen.x(), screen.y() + TITLE_BAR_HEIGHT, *size)
    lab = open_panel(viewer, "Lab")
    StartupPreview(lab.session, lab.generate.click)
    gc.freeze()  # napari collects garbage whenever a layer is removed
    gc.enable()
    napari.run()
    if copies := list_copies(get_recovery_store().directory):
        print(f"Unsaved work ({describe_copies(copies)}) was kept, and will be offered at the next start.")
