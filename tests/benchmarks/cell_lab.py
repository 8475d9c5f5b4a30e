"""A ten Tusscher spiral in the cell lab: heart time a second, and the latency of a slider. Needs a screen."""

import argparse
import gc
import time

import napari
import numpy as np
from lab import WINDOW_SIZE, get_canvas, wait
from qtpy.QtWidgets import QApplication

from napari_cardioviz.docks import open_panel

SLIDER_POSITIONS = (90, 80, 70, 60, 50, 60, 70, 80, 90, 100) * 2


def wait_until(condition):
    while not condition():
        wait(0.002)


def measure_simulation_speed(lab, seconds):
    """Return the ms of heart time that pass in a second."""
    start_time, start = lab.now.time, time.perf_counter()
    wait(seconds)
    return (lab.now.time - start_time) / (time.perf_counter() - start)


def measure_sheet_latency(viewer, panel, position):
    """Return the seconds from a slider's move until a frame that was computed with its value has been drawn."""
    lab, solver, draw_times, computed_times = panel.lab, panel.lab._solver, [], []
    compute_frame = solver.compute_frame

    def record_computation():
        treatment, is_needed = solver.settings[1], not solver.frames
        compute_frame()
        if is_needed and treatment.factors.get("IKr", 1) == position / 100:
            computed_times.append(solver._frame.time)

    def record_draw(event):
        if computed_times and lab.now.time >= computed_times[0]:
            draw_times.append(time.perf_counter())

    solver.compute_frame = record_computation
    draw_event = get_canvas(viewer)._scene_canvas.events.draw
    draw_event.connect(record_draw, position="last")
    start = time.perf_counter()
    panel.treatment_controls.currents.sliders["IKr"].setValue(position)
    wait_until(lambda: draw_times)
    draw_event.disconnect(record_draw)
    del solver.compute_frame
    wait(0.3)
    return draw_times[0] - start


def measure_trace_latency(panel, position):
    """Return the seconds from a slider's move until its trace has been painted."""
    traces, start = panel.traces, time.perf_counter()
    panel.treatment_controls.currents.sliders["IKr"].setValue(position)
    wait_until(lambda: panel.traces is not traces)
    QApplication.processEvents()  # any pending paint
    latency = time.perf_counter() - start
    wait(0.1)
    return latency


def format_latencies(latencies):
    return f"median {1000 * np.median(latencies):.0f} ms, worst {1000 * max(latencies):.0f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="How long to time the spiral.")
    seconds = parser.parse_args().seconds
    viewer = napari.Viewer()
    viewer.window.resize(*WINDOW_SIZE)
    gc.freeze()  # as the app does
    panel = open_panel(viewer, "Cell lab")
    lab = panel.lab
    wait_until(lambda: lab.now.time >= 100)
    print(f"{lab.now.treatment.control.name} on {lab.now.tissue.shape}")
    for label in ("one sheet", "beside control"):
        print(f"{label}: {measure_simulation_speed(lab, seconds):.1f} ms of heart time a second; ", end="")
        latencies = [measure_sheet_latency(viewer, panel, position) for position in SLIDER_POSITIONS]
        print(f"slider to screen: {format_latencies(latencies)}", flush=True)
        panel.control.click()
    panel = open_panel(viewer, "Cell")
    wait_until(lambda: panel.traces is not None)
    print(f"slider to trace: {format_latencies([measure_trace_latency(panel, own) for own in SLIDER_POSITIONS])}")
    viewer.close()


if __name__ == "__main__":
    main()
