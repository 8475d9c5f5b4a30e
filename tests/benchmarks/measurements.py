"""The analysis: its speed, its agreement with finitewave's trackers and optimap, and a sweep's rate and memory."""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import psutil
import scipy

import cardioviz as cv
from cardioviz import analysis
from cardioviz.analysis.catalogue import MEASURES
from cardioviz.core.units import MS_PER_UNIT

EDGE_FRAMES = 30  # frames excluded at each end, for the initial transient and the Hilbert transform's edge effects
BORDER_PIXELS = 5  # pixels that finitewave's tracker leaves out


def time_call(call):
    return min(timeit.repeat(call, number=1, repeat=3))


def simulate_fibrillation(side=128, frames=1000):
    """A run of the usual sweep whose waves keep breaking."""
    tissue, model = cv.Tissue.sheet(side), cv.AlievPanfilov(k=6, eps0=0.0001)
    return cv.simulate(tissue, model, cv.simulate(tissue, model, cv.rotors(tissue, 714661864), 100)[-1], frames - 1)


def add_camera_noise(u, noise):
    return (2000 + 200 * (u + noise * np.random.default_rng(0).standard_normal(u.shape, np.float32))).astype(np.uint16)


def run_peer(python, name, **arrays):
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "given.npz"), Path(directory, "found.npz")
        np.savez(input_path, **arrays)
        subprocess.run([python, Path(__file__).with_name(f"run_{name}.py"), input_path, output_path], check=True)
        with np.load(output_path) as file:
            return dict(file)


def format_agreement(ours, theirs, frames, margin=0):
    """Both are rows of (frame, y, x), and perhaps a sense, which then must match too."""
    scale, parts = np.array([1000, 1, 1, 1000])[: ours.shape[1]], []
    for name, queries, targets in (("theirs", theirs, ours), ("ours", ours, theirs)):
        inside = (abs(queries[:, 1:3] - 63.5) < 64 - margin).all(1) & np.isin(queries[:, 0], frames)
        distances = scipy.spatial.KDTree(targets * scale).query(queries[inside] * scale)[0]
        parts.append(f"{(distances <= 2).mean():.1%} of {len(distances)} of {name} (median {np.median(distances):.2f})")
    return "within two pixels: " + ", ".join(parts)


def measure_speed():
    movie, large = simulate_fibrillation(), simulate_fibrillation(512, 250)
    counts, mask = add_camera_noise(movie.u, 0.1), np.random.default_rng(0).random((128, 128)) > 0.1
    sources = {"movie": (movie, None), "noisy masked counts": (counts, mask), "250 × 512²": (large, None)}
    print("seconds for 1,000 frames of 128²:", ", ".join(sources))
    functions = {name: call for name, call in MEASURES.items() if name not in ("filaments", "alternans", "snr")} | {
        "phase": analysis.phase
    }
    functions["isochrones"] = lambda *source: analysis.isochrones(analysis.activation_time(*source))
    functions["electrograms"] = lambda frames, mask: analysis.electrograms(frames, [(20, 20), (64, 90)], mask)
    for name, call in functions.items():
        print(f"{name:13}", *(f"{time_call(lambda: call(*source)):6.2f}" for source in sources.values()))  # noqa: B023
    bulk = cv.Tissue.bulk()
    scrolls = cv.simulate(bulk, cv.AlievPanfilov.preset("bulk"), cv.rotors(bulk), 96, 4)
    print(f"filaments in as many samples, 25 frames of the bulk: {time_call(lambda: analysis.filaments(scrolls)):.2f}")


def compare_finitewave(python):
    tissue = cv.Tissue.sheet(128)
    for preset, start in (
        ("single", cv.plane_wave),
        ("single", cv.spiral),
        ("chaotic", cv.rotors),
        ("transient", cv.spiral),
    ):
        model, state = cv.AlievPanfilov.preset(preset), start(tissue)
        theirs = run_peer(
            python, "trackers", u=state.u, r=state.r, cell=list(vars(model).values()), spacing=tissue.spacing
        )
        u, r = theirs["frames"].swapaxes(0, 1)
        movie = cv.Movie(np.arange(len(u), dtype=float), u, r, tissue, model)
        activated = theirs["activation"] > 0  # it gives 0 to what starts excited
        distances = abs(analysis.activation_time(movie).values / MS_PER_UNIT - theirs["activation"])[activated]
        print(f"{preset} {start.__name__}: activation within a frame at {(distances <= 1).mean():.2%}, ", end="")
        print(f"median {np.nanmedian(distances):.2f} and worst {np.nanmax(distances):.2f} frames")
        if start is not cv.plane_wave:
            ours = analysis.singularities(movie)[["frame", "y_px", "x_px"]].to_numpy()
            print("    tips", format_agreement(ours, theirs["tips"], range(EDGE_FRAMES, len(u)), BORDER_PIXELS))


def compare_optimap(python):
    u = simulate_fibrillation().u
    for name, frames in (
        ("u", u),
        ("counts", add_camera_noise(u, 0)),
        ("counts with 10% noise", add_camera_noise(u, 0.1)),
    ):
        theirs, seconds = run_peer(python, "optimap", frames=frames), time_call(lambda: analysis.singularities(frames))  # noqa: B023
        ours = analysis.singularities(frames)[["frame", "y_px", "x_px", "sense"]].to_numpy()
        print(f"{name}: {seconds:.2f} s, optimap {theirs['seconds']:.2f} s ({theirs['seconds'] / seconds:.1f}x)")
        print("   ", format_agreement(ours, theirs["rows"], range(EDGE_FRAMES, len(u) - EDGE_FRAMES)))
    truth = analysis.singularities(u)[["frame", "y_px", "x_px", "sense"]].to_numpy()
    print(
        "    against the clean movie as theirs,",
        format_agreement(ours, truth, range(EDGE_FRAMES, len(u) - EDGE_FRAMES)),
    )


def measure_sweeps():
    for runs in (50, 5000):
        with tempfile.TemporaryDirectory() as directory:
            line = f"-m cardioviz sweep a.csv --k 7.5 --eps0 0.001 --duration 100 --runs {runs}"
            start, peak = time.perf_counter(), 0
            with psutil.Popen([sys.executable, *line.split()], cwd=directory, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None:
                    peak = max(peak, process.memory_info().rss)
                    time.sleep(0.02)
        print(f"a sweep of {runs} runs of 100 units: {time.perf_counter() - start:.0f} s, at most {peak / 1e6:.0f} MB")


def measure_overlays():
    from lab import measure_redraw_rate, open_lab

    viewer, widget = open_lab(128)
    widget.speed.value = widget.speed.max

    def measure_rate(rotors, probe):
        widget.rotors.setChecked(rotors)
        widget.session.probe(probe)
        return measure_redraw_rate(viewer, lambda: widget.lab.now.time, 3)

    off, rotors, both = np.median(
        [(measure_rate(False, None), measure_rate(True, None), measure_rate(True, (40, 40))) for _ in range(3)], 0
    )
    print(f"the lab's redraws a second: {off:.0f}; with rotors {rotors:.0f}; with the probe too {both:.0f}")
    viewer.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("finitewave", "optimap"):
        parser.add_argument(f"--{name}", metavar="PYTHON", help=f"the Python of an environment that has {name}")
    parser.add_argument("--sweeps", action="store_true", help="takes a minute")
    parser.add_argument("--lab", action="store_true", help="the cost of the lab's overlays; needs a screen")
    arguments = parser.parse_args()
    measure_speed()
    if arguments.finitewave:
        compare_finitewave(arguments.finitewave)
    if arguments.optimap:
        compare_optimap(arguments.optimap)
    if arguments.sweeps:
        measure_sweeps()
    if arguments.lab:
        measure_overlays()


if __name__ == "__main__":
    main()
