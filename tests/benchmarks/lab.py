"""The lab beside bare napari: redraw rate, brush latency, and with --minutes N memory over time. Needs a screen."""

import argparse
import time

import napari
import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLabel

import cardioviz as cv
from napari_cardioviz.lab.widget import LabWidget

WINDOW_SIZE = 1366, 736


def wait(seconds):
    loop, timer = QEventLoop(), QTimer(timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(loop.quit)
    timer.start(round(1000 * seconds))
    loop.exec()


def get_canvas(viewer):
    return viewer.window._qt_viewer.canvas


def measure_redraw_rate(viewer, get_frame_id, seconds=4):
    """Return the redraws a second that show a new frame, as identified by `get_frame_id`."""
    seen = set()

    def record_frame(event):
        seen.add(get_frame_id())

    wait(1)
    get_canvas(viewer)._scene_canvas.events.draw.connect(record_frame)
    wait(seconds)
    get_canvas(viewer)._scene_canvas.events.draw.disconnect(record_frame)
    return len(seen) / seconds


def measure_napari_rate(side, layers):
    """Return napari's redraw rate for image layers whose data is replaced without any computation."""
    viewer = napari.Viewer()
    viewer.window.add_dock_widget(QLabel(minimumWidth=350))
    viewer.window.resize(*WINDOW_SIZE)
    tissue = cv.Tissue.sheet(side)
    frames, shown = cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), 30).voltage, [0]
    images = [viewer.add_image(frames[0], colormap="magma") for _ in range(layers)]
    viewer.canvas.grid.enabled = layers > 1
    wait(0.3)
    viewer.fit_to_view()

    def show_next():
        shown[0] += 1
        for image in images:
            image.data = frames[shown[0] % len(frames)]

    timer = QTimer()
    timer.timeout.connect(show_next)
    timer.start(0)
    rate = measure_redraw_rate(viewer, lambda: shown[0])
    timer.stop()
    viewer.close()
    return rate


def open_lab(side):
    viewer = napari.Viewer()
    viewer.window.resize(*WINDOW_SIZE)
    widget = LabWidget(viewer, cv.Lab(cv.Tissue.sheet(side)))
    viewer.window.add_dock_widget(widget)
    while widget.lab.now.time < 20:
        wait(0.1)
    return viewer, widget


def measure_lab_rate(side):
    viewer, widget = open_lab(side)
    widget.speed.value = widget.speed.max
    rate = measure_redraw_rate(viewer, lambda: widget.lab.now.time)
    viewer.close()
    return rate


def measure_brush_latency(viewer, widget, position):
    """Return the seconds from a mouse press to the first redraw at which both sides have the scar."""
    canvas, draw_times = get_canvas(viewer), []
    corner = widget.session.panes.layout.corners[0]
    offset = (np.add(corner, position) - viewer.scene.camera.center[-2:]) * viewer.scene.camera.zoom
    point = canvas.native.rect().center() + QPoint(round(offset[1]), round(offset[0]))

    def record_draw(event):
        if not widget.lab.now.tissue.mask[position] and widget.lab.now.network:
            draw_times.append(time.perf_counter())

    canvas._scene_canvas.events.draw.connect(record_draw)
    start = time.perf_counter()
    QTest.mousePress(canvas.native, Qt.MouseButton.LeftButton, pos=point)
    while not draw_times:
        wait(0.005)
    QTest.mouseRelease(canvas.native, Qt.MouseButton.LeftButton, pos=point)
    canvas._scene_canvas.events.draw.disconnect(record_draw)
    wait(0.1)
    widget.undo.click()
    wait(0.13)
    return draw_times[0] - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=128)
    parser.add_argument("--minutes", type=int, default=0)
    arguments = parser.parse_args()
    side, random = arguments.side, np.random.default_rng(0)
    if not arguments.minutes:
        one, three, lab = np.median(
            [(measure_napari_rate(side, 1), measure_napari_rate(side, 3), measure_lab_rate(side)) for _ in range(3)], 0
        )
        print(f"redraws a second: lab {lab:.0f}; bare napari with one layer {one:.0f} ({lab / one:.0%}), ", end="")
        print(f"with three in a grid {three:.0f} ({lab / three:.0%})")
    viewer, widget = open_lab(side)
    positions = [tuple(position) for position in random.integers(10, side - 10, (20, 2))]
    latencies = [1000 * measure_brush_latency(viewer, widget, position) for position in positions]
    print(f"brush to screen: median {np.median(latencies):.0f} ms, worst {max(latencies):.0f} ms")
    widget.speed.value = widget.speed.max
    for minute in range(arguments.minutes):
        for position in positions[:6]:
            widget.restart.click()
            measure_brush_latency(viewer, widget, position)
            wait(9.7)
        memory = psutil.Process().memory_info().rss / 1e6
        print(f"minute {minute + 1}: {memory:.0f} MB at t = {widget.lab.now.time:g}", flush=True)
    viewer.close()


if __name__ == "__main__":
    main()
