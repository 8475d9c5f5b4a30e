"""Screening beside NeuroKit2, and long recordings: python ppg.py DATA_DIRECTORY [--panel]. Needs neurokit2."""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import cardioviz as cv

RATE = 64


def time_call(call, clock=time.perf_counter):
    start = clock()
    return call(), clock() - start


def benchmark_throughput(data):
    import neurokit2

    from cardioviz.ppg.windows import extract_rows, preprocess_windows

    signal = np.nan_to_num(np.concatenate([cv.ppg.read(path).signal for path in data.glob("mimic_perform_af/*.hea")]))
    rows = extract_rows(signal, 125, 25 * np.arange(1200), 25)

    def run_neurokit(windows, rate):
        return [neurokit2.ppg_findpeaks(neurokit2.ppg_clean(window, rate), rate) for window in windows]

    preprocessed = preprocess_windows(rows)
    calls = {
        "cardioviz, from the raw 125 Hz": lambda: cv.ppg.screen(cv.ppg.Recording(signal, 125)).table,
        "NeuroKit2, each window at 125 Hz": lambda: run_neurokit(rows, 125),
        "NeuroKit2, each window at 32 Hz": lambda: run_neurokit(preprocessed, 32),
    }
    for name, call in calls.items():
        print(
            f"{name}: {1200 / min(time_call(call, time.process_time)[1] for _ in range(3)):,.0f} windows a CPU second"
        )


def write_recording(directory, days, suffix):
    import edfio
    import pandas as pd

    hour = np.repeat(cv.ppg.simulate(minutes=60).signal, RATE // 32).astype(float).round(3)
    path = Path(directory, f"{days}-days{suffix}")
    if suffix == ".edf":
        edfio.Edf([edfio.EdfSignal(np.tile(hour, 24 * days), RATE, label="Pleth")]).write(path)
        return path
    clock = np.arange(len(hour)) / RATE
    with path.open("w") as file:
        file.write("time,ppg\n")
        for index in range(24 * days):
            seconds = clock + 3600 * index
            timestamps = np.datetime64("2024-03-04") + (1e6 * seconds).astype("m8[us]") if suffix == ".txt" else seconds
            pd.DataFrame({"time": timestamps, "ppg": hour}).to_csv(file, header=False, index=False)
    return path


def benchmark_command(path):
    """Run the command in a new process, to include import time and isolate peak memory."""
    _, seconds = time_call(
        lambda: subprocess.run([sys.executable, "-m", "cardioviz", "ppg", path], capture_output=True, check=True)
    )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{path.name}: {seconds:.1f} s, {peak:.2f} GB at most so far")


def benchmark_panel(path):
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    widget = viewer.window.add_plugin_dock_widget("cardioviz", "PPG")[1]

    def wait_until_idle():
        while widget.background.busy:
            QApplication.processEvents()
            time.sleep(0.01)

    def time_action(action, count):
        return 1000 * np.array(
            [time_call(lambda n=n: (action(n), QApplication.processEvents()))[1] for n in range(count)]
        )

    wait_until_idle()
    print(f"panel opens {path.name} in {time_call(lambda: (widget.open_file(path), wait_until_idle()))[1]:.1f} s")
    actions = {
        "scroll": lambda n: widget.browser.seek(2.5 * n),
        "jump": lambda n: widget.browser.seek(777 * n),
        "threshold": lambda n: setattr(widget.rules.threshold, "value", n / 100),
    }
    for name, action in actions.items():
        print("{}: {:.0f} ms, {:.0f} at worst".format(name, *np.quantile(time_action(action, 100), [0.5, 1])))
    viewer.close()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ProcessPoolExecutor(1) as writer,
    ):  # keeps this process small
        cases = ((1, ".edf"), (1, ".csv"), (1, ".txt"), (14, ".edf"))  # .txt has ISO timestamps
        paths = [writer.submit(write_recording, temporary_directory, *case).result() for case in cases]
        for file in paths:
            benchmark_command(file)
        benchmark_throughput(Path(sys.argv[1]))
        for file in paths[::3] if "--panel" in sys.argv else ():
            benchmark_panel(file)
