"""The heart panel's playback beside bare VTK drawing the same meshes with precomputed values. Needs a screen."""

import time

import napari
import numpy as np
from lab import WINDOW_SIZE, wait
from pyvistaqt import QtInteractor
from qtpy.QtCore import QTimer

from napari_cardioviz.heart.widget import PaperHeartWidget


def measure_redraw_rate(plotter, get_frame_id, seconds=4):
    seen = set()
    wait(1)
    observer = plotter.render_window.AddObserver("EndEvent", lambda *_: seen.add(get_frame_id()))
    start = time.perf_counter()
    wait(seconds)
    plotter.render_window.RemoveObserver(observer)
    return len(seen) / (time.perf_counter() - start)


def measure_vtk_rate(meshes, size):
    plotter, shown = QtInteractor(shape=(1, 2), auto_update=False, multi_samples=0), [0]
    plotter.disable_anti_aliasing()
    plotter.resize(size)
    for column, mesh in enumerate(meshes):
        plotter.subplot(0, column)
        plotter.add_mesh(mesh, scalars="shown", point_size=5, show_scalar_bar=False)
        plotter.camera.Dolly(1.25)
        plotter.reset_camera_clipping_range()
    plotter.show()
    values = [np.array(meshes[1]["shown"]), np.array(meshes[0]["shown"])]

    def show_next():
        shown[0] += 1
        meshes[1]["shown"][:] = values[shown[0] % 2]
        plotter.render()

    timer = QTimer(timeout=show_next)
    timer.start(0)
    rate = measure_redraw_rate(plotter, lambda: shown[0])
    timer.stop()
    plotter.close()
    return rate


def main():
    viewer = napari.Viewer()
    viewer.window.resize(*WINDOW_SIZE)
    panel = PaperHeartWidget(viewer)
    viewer.window.add_dock_widget(panel)
    while panel.gallery.count() < 4:
        wait(0.2)
    panel.speed.value = panel.speed.max
    for style in ("points", "surface"):
        panel.mesh_style.value = style
        panel.session.play()
        rate = measure_redraw_rate(panel.view.plotter, lambda: panel.study.run.now.time)
        panel.session.play(False)
        meshes = [side.body.mesh.copy() for side in panel.view.scene.sides]
        bare = measure_vtk_rate(meshes, panel.view.plotter.size())
        print(f"{style}, 2 × {meshes[0].n_points} points: {rate:.0f} a second; bare VTK {bare:.0f} ({rate / bare:.0%})")
    viewer.close()


if __name__ == "__main__":
    main()
