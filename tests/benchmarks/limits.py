"""Input past each stated limit, under a memory cap of 4 GB: how it is refused, and how soon. Linux only."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cardioviz as cv

SHEET, MODEL = cv.Tissue.sheet(), cv.AlievPanfilov()


def make_virtual_array(*shape):
    return np.broadcast_to(np.float32(0.5), shape)


def write_sparse_file(directory, *shape):
    path = directory / "huge.npy"
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        file.truncate(file.tell() + int(np.prod(shape)))
    return path


def write_text(path, text):
    path.write_text(text)
    return path


def build_cases(directory):
    start, wide = cv.spiral(SHEET), cv.Tissue.sheet(3000)
    clock = "time,ppg\n" + "".join(f"{n / 50 + 4e6 * (n > 900)},{n % 40}\n" for n in range(2000))
    return {
        "a sheet of 10^10 pixels": lambda: cv.Tissue.sheet(100_000),
        "a bulk of 10^9 voxels": lambda: cv.Tissue.bulk((1000, 1000, 1000)),
        "a movie beyond memory": lambda: cv.simulate(SHEET, MODEL, start, 1e7),
        "over 10^12 steps": lambda: cv.simulate(SHEET, MODEL, start, 1e12, 1e12),
        "a batch beyond memory": lambda: cv.simulate_batch(SHEET, [MODEL] * 5000, start),
        "a run beyond the disk": lambda: cv.simulate_to(directory / "run.zarr", SHEET, MODEL, start, 1e10),
        "a million beats and one": lambda: cv.pacing(SHEET.mask, 100, 1_000_001),
        "generating 3,000²": lambda: cv.generate(wide, MODEL),
        "a forecast beyond memory": lambda: cv.forecast(SHEET, MODEL, start, 1e7),
        "a lab over 1,024²": lambda: cv.Lab().resize(1025),
        "20 million points and one": lambda: cv.Particles.from_tissue(cv.Tissue.bulk((8, 8, 8)), 20_000_001),
        "a heart refined 20 times": lambda: cv.refine(cv.Tissue.bulk((64, 64, 64)), 20),
        "inpainting 10^5 frames": lambda: cv.inpaint(make_virtual_array(100_000, 128, 128), ~SHEET.mask, 3),
        "257 draws": lambda: cv.inpaint(make_virtual_array(5, 128, 128), ~SHEET.mask, 3, draws=257),
        "a wall of 8,000²": lambda: cv.reconstruct(make_virtual_array(5, 8000, 8000), interval=8),
        "all frames of a camera file of 16 GB": lambda: cv.read_camera_movie(
            write_sparse_file(directory, 10**6, 128, 128)
        ).frames[:],
        "measuring 10^6 frames": lambda: cv.analysis.phase(make_virtual_array(10**6, 128, 128)),
        "32 days of PPG": lambda: cv.ppg.Recording(make_virtual_array(32 * 86400 * 32), 32),
        "a PPG file of 10^9 samples": lambda: cv.ppg.read(write_sparse_file(directory, 10**9), 500),
        "PPG at 9 kHz": lambda: cv.ppg.Recording(make_virtual_array(10**6), 9000),
        "a clock that jumps 46 days": lambda: cv.ppg.read(write_text(directory / "jump.csv", clock)),
    }


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, call in build_cases(Path(temporary_directory)).items():
            start = time.perf_counter()
            try:
                call()
            except cv.CardiovizError as error:
                print(f"{time.perf_counter() - start:.2f} s, {name}: {error}", flush=True)
            else:
                sys.exit(f"{name} was not refused")
