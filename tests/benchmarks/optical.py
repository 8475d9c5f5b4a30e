"""Optical mapping: errors on simulated cameras, optimap from file to maps, and the memory for a long recording."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy
import tifffile
from measurements import run_peer, simulate_fibrillation, time_call

import cardioviz as cv
from cardioviz import analysis

sys.path.append(str(Path(__file__).parents[1]))
from analysis.simulated_camera import match_rotors, record, simulate_paced, simulate_reentry

RATIOS = (3, 10, 30)
CYCLE_LENGTHS = {"tentusscher-2006": 500, "courtemanche": 500, "fenton-karma-gp": 300, "mitchell-schaeffer": 700}
ROTOR_TOLERANCE = 5  # pixels
LONG_RECORDING_PROGRAM = """
import sys, time, cardioviz as cv
start = time.perf_counter()
waves = cv.analysis.read(cv.read_camera_movie(sys.argv[1], interval_ms=1, pixel_mm=0.1))
results = [getattr(cv.analysis, name)(waves) for name in "detect_beats activation_time apd velocity tracks".split()]
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) / 2**20
print(f"10,000 frames of 256²: {len(results[0])} beats in {time.perf_counter() - start:.0f} s, peak {peak:.2f} GB")
"""


def compute_rms(values):
    return np.nanmean(np.square(values)) ** 0.5


def measure_paced_errors():
    for name, cycle_length in CYCLE_LENGTHS.items():
        truth = simulate_paced(name, cycle_length)
        for snr in RATIOS:
            waves = analysis.read(record(truth.signal, snr, seed=1), interval_ms=1, pixel_mm=0.25)
            activation = compute_rms(analysis.activation_time(waves).values - truth.activation)
            apd = compute_rms(analysis.apd(waves, recovery=80).values / truth.apd80 - 1)
            speed = np.nanmedian(analysis.velocity(waves)) / truth.velocity - 1
            print(f"{name:19} SNR {snr:2}: activation {activation:.2f} ms, APD80 {apd:.1%}, velocity {speed:+.1%}")


def measure_rotor_errors():
    signals = {
        "aliev-panfilov": simulate_fibrillation().u,
        "tentusscher-2006": simulate_reentry("tentusscher-2006", 70, 25, spacing=0.35),
        "courtemanche-af": simulate_reentry("courtemanche-af", 60, 30, spacing=0.3),
        "fenton-karma-mlr1": simulate_reentry("fenton-karma-mlr1", 60, 35, spacing=0.4),
    }
    for name, signal in signals.items():
        truth = analysis.tracks((signal - signal.min(0)) / np.ptp(signal, axis=0), reach=20, min_rotations=0)
        cycle = 1 / np.nanmedian(analysis.dominant_frequency(signal))
        rotors = truth[truth.groupby("track")["frame"].transform("size") >= cycle]
        for snr in RATIOS:
            found = analysis.singularities(record(signal, snr, seed=1))
            recall = match_rotors(found, rotors, ROTOR_TOLERANCE).mean()
            precision = match_rotors(truth, found, ROTOR_TOLERANCE).mean()
            print(f"{name:19} SNR {snr:2}: {recall:.1%} found, {1 - precision:.1%} false")


def map_recording(path):
    waves = analysis.read(cv.read_camera_movie(path, interval_ms=1, pixel_mm=0.25))
    return analysis.activation_time(waves, beat=0).values, analysis.apd(waves, recovery=80), analysis.velocity(waves)


def compare_optimap(python, directory):
    """optimap is told the polarity and the beat's frames. Its error is without its mean, at its best."""
    truth, cases = simulate_paced("fenton-karma-gp", 300), []
    for zoom, snr in [(1, 3), (1, 10), (1, 30), (128 / 48, 10)]:
        signal = np.array([scipy.ndimage.zoom(frame, zoom, order=1) for frame in truth.signal])
        path = directory / f"{signal.shape[1]}², SNR {snr}.tif"
        tifffile.imwrite(path, record(signal, snr, seed=1))
        cases.append((path, (30, 130), scipy.ndimage.zoom(truth.activation, zoom, order=1)))
    if shared := os.environ.get("CARDIOVIZ_SHARED"):
        cases.append((Path(shared, "data/optical/voltage_infarct_130ms.tif"), (80, 130), None))
    for path, window, expected in cases:
        theirs = run_peer(python, "optimap_maps", path=str(path), window=window)
        ours, seconds = map_recording(path)[0], time_call(lambda: map_recording(path))  # noqa: B023
        full, shortest = (f"{own:.3f} s ({own / seconds:.1f}x)" for own in theirs["seconds"])
        line = f"{path.stem}: {seconds:.3f} s, optimap with drift removal {full}, one beat {shortest}"
        if expected is not None:
            their_error = min(np.nanstd(activation - expected) for activation in theirs["maps"])
            line += f"; activation {compute_rms(ours - expected):.2f} ms, optimap {their_error:.2f} ms"
        print(line)


def measure_memory(directory):
    cycle = simulate_paced("fenton-karma-gp", 300).signal[300:600]
    cycle = np.array([scipy.ndimage.zoom(frame, 256 / 48, order=1) for frame in cycle])
    counts = np.concatenate([record(cycle, 10, drift=0), record(cycle[::-1], 10, drift=0)[::-1]])
    frames = (counts[index % len(counts)] for index in range(10_000))
    tifffile.imwrite(path := directory / "long.tif", frames, shape=(10_000, 256, 256), dtype="uint16")
    subprocess.run([sys.executable, "-c", LONG_RECORDING_PROGRAM, path], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--errors", action="store_true")
    parser.add_argument("--optimap", metavar="PYTHON", help="the Python of an environment that has optimap")
    parser.add_argument("--memory", action="store_true", help="needs Linux, and 1.3 GB of disk")
    arguments = parser.parse_args()
    if arguments.errors:
        measure_paced_errors()
        measure_rotor_errors()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.optimap:
            compare_optimap(arguments.optimap, Path(directory))
        if arguments.memory:
            measure_memory(Path(directory))


if __name__ == "__main__":
    main()
