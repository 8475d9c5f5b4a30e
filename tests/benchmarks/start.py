"""From `cardioviz` to the first moving waves, beside bare napari's start to its first drawn canvas. Needs a screen."""

import statistics
import subprocess
import sys
import time

ROUNDS = 3
# Each process says when a redraw has shown `{frames}` different pictures in the solver's pane, or none.
PROBE_TEMPLATE = """
import os, time, napari
run, seen = napari.run, set()
def on_draw(event):
    layers = napari.current_viewer().layers
    seen.add(layers["Solver"].data[-1].tobytes() if "Solver" in layers else None)
    if len(seen) >= {frames}:
        print(time.time(), time.process_time(), flush=True)
        os._exit(0)
def watched():
    napari.current_viewer().window._qt_viewer.canvas._scene_canvas.events.draw.connect(on_draw, position="last")
    run()
napari.run = watched
"""
PROGRAMS = {
    "napari": PROBE_TEMPLATE.format(frames=1) + "napari.Viewer(); napari.run()",
    "cardioviz": PROBE_TEMPLATE.format(frames=3) + "from cardioviz.cli import main; main()",
}


def time_startup(program):
    start = time.time()
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True, timeout=300)
    end, processor = map(float, printed.stdout.split()[-2:])
    return end - start, processor


def main(rounds=ROUNDS):
    times = [[time_startup(program) for program in PROGRAMS.values()] for _ in range(1 + rounds)][
        1:
    ]  # the first fills caches
    medians = [
        [statistics.median(values) for values in zip(*samples, strict=True)] for samples in zip(*times, strict=True)
    ]
    for name, (wall, processor) in zip(PROGRAMS, medians, strict=True):
        print(f"{name:10} {wall:5.2f} s ({processor:.2f} s of CPU), {wall / medians[0][0]:.2f} times bare napari")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
