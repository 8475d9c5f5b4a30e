"""The lab's frame rate and a forecast's time, alternating with another installation: python versus.py PYTHON.

Needs a screen. Both processes stay alive and take turns, so that changes in system load affect both equally.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

FORECAST_SETUP = """
import timeit, cardioviz as cv
tissue, model = cv.Tissue.sheet(), cv.AlievPanfilov.preset("chaotic")
clip = cv.generate(tissue, model)
"""
BENCHMARKS = {  # the setup, the measured expression, and the number of rounds
    "lab at 128², frames a second": ("import lab", "lab.measure_lab_rate(128)", 7),
    "forecast of 90 units at 128², ms": (
        FORECAST_SETUP,
        "1000 * timeit.timeit(lambda: cv.forecast(tissue, model, clip, 90, 3), number=1)",
        20,
    ),
}


def measure_once(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


if __name__ == "__main__":
    for name, (setup, expression, round_count) in BENCHMARKS.items():
        program = f"import sys\n{setup}\nfor _ in sys.stdin: print({expression}, flush=True)"
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parent}
        processes = [subprocess.Popen([python, "-c", program], **options) for python in (sys.executable, sys.argv[1])]
        rounds = [[measure_once(process) for process in processes] for _ in range(1 + round_count)]
        ours, theirs = np.median(rounds[1:], 0)
        print(f"{name}: {ours:.1f} against {theirs:.1f} ({ours / theirs:.2f})")
        for process in processes:
            process.communicate()
