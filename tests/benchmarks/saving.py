"""Seconds to save and load, at a usual size and at ten times it."""

import tempfile
import time
from pathlib import Path

import cardioviz as cv

SHEET, MODEL = cv.Tissue.sheet(), cv.AlievPanfilov()


def time_call(label, call):
    start = time.perf_counter()
    result = call()
    print(f"{label} {time.perf_counter() - start:.2f}", end="; ")
    return result


def measure(name, result, path):
    print(name, end=": ")
    time_call("save", lambda: cv.save(result, path, overwrite=True))
    time_call("load", lambda: cv.load(path))
    print(f"{path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        file, run = Path(directory, "work.cardioviz"), (SHEET, MODEL, cv.spiral(SHEET))
        measure("first, with imports", cv.simulate(*run, 1), file)
        for frames in (300, 3000):
            measure(f"{frames} frames", time_call("simulate", lambda frames=frames: cv.simulate(*run, frames)), file)
        time_call("simulate_to, 3000 frames", lambda: cv.simulate_to(file, *run, 3000, overwrite=True))
        lab = cv.Lab()
        for _ in range(300):
            lab.step()
        measure("a lab with 300 frames", lab, file)
