"""`inpaint`, `denoise_movie` and `extrapolate_movie` beside plain methods: on real movies, and on unseen cell models.

The real movies are read from the directory that CARDIOVIZ_SHARED names.
"""

import argparse
import hashlib
import io
import os
import time
from pathlib import Path

import numpy as np
import scipy
import tifffile
from skimage.restoration import inpaint_biharmonic

import cardioviz as cv
from cardioviz.core.cache import get_cached_bytes

HELD_OUT_CELLS = {"tentusscher-2006": 38, "courtemanche-af": 35}  # with their velocities in cm/s


def compute_rms(values):
    return float(np.sqrt(np.square(values).mean()))


def compute_coverage(result, truth, where=np.s_[:]):
    return float(((result.lower <= truth) & (truth <= result.upper))[:, where].mean())


def draw_blobs(shape, seed, share=0.3):
    field = scipy.ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), shape[0] / 12)
    return field > np.quantile(field, 1 - share)


def normalize_recording(raw):
    """Bin pairs of frames, detrend, make the upstroke positive, and scale each pixel to about [0, 1]."""
    movie = raw[: len(raw) // 2 * 2].reshape(-1, 2, *raw.shape[1:]).mean(1)
    movie -= scipy.ndimage.gaussian_filter1d(movie, 75, axis=0)
    movie *= np.sign((np.diff(movie.mean((1, 2))) ** 3).sum())
    low, high = np.quantile(scipy.ndimage.gaussian_filter(movie, 0.7), (0.05, 0.99), axis=0)
    return ((movie - low) / (high - low)).astype(np.float32)


def interpolate_biharmonic(movie, hidden):
    return np.moveaxis(inpaint_biharmonic(np.moveaxis(movie * ~hidden, 0, -1), hidden, channel_axis=-1), -1, 0)


def interpolate_movie(movie, hidden):
    """Yield twelve biharmonic and Gaussian interpolations."""
    for temporal_sigma in 0.01, 0.6, 1.0:
        smoothed = scipy.ndimage.gaussian_filter1d(movie, temporal_sigma, axis=0) * ~hidden
        yield interpolate_biharmonic(smoothed, hidden)
        for sigma in 2, 3, 5:
            weights = scipy.ndimage.gaussian_filter(~hidden * 1.0, sigma, truncate=12)
            yield scipy.ndimage.gaussian_filter(smoothed, (0, sigma, sigma), truncate=12) / weights


def compute_waveform_error(estimate, truth, hidden):
    """Return the RMSE without each pixel's mean and after one gain, as a hidden pixel's level is unknown."""
    estimate, truth = (values[:, hidden] - values[:, hidden].mean(0) for values in (estimate, truth))
    return float(np.std(estimate * (estimate * truth).sum() / (estimate**2).sum() - truth))


def find_best_error(movie, hidden):
    def compute():
        return (
            min(compute_waveform_error(own, movie, hidden) for own in interpolate_movie(movie, hidden)).hex().encode()
        )

    key = hashlib.sha256(movie.tobytes() + hidden.tobytes()).hexdigest()
    return float.fromhex(get_cached_bytes(f"benchmark interpolation {key}", compute).decode())


def measure_real(options):
    ratios = []
    for index, path in enumerate(sorted(Path(os.environ["CARDIOVIZ_SHARED"], "data/optical").glob("*.tif"))):
        raw = tifffile.imread(path).astype(float)
        movie, shape = raw if options.raw else normalize_recording(raw), raw.shape[1:]
        masks = cv.centred_square(shape), draw_blobs(shape, options.seed + index), cv.between_electrodes(shape, 4)
        for name, hidden in zip(("square", "blobs", "1 in 16"), masks, strict=True):
            line = f"{path.stem}, {name}:"
            result = cv.inpaint(cv.CameraMovie(movie * ~hidden), hidden, weights=options.weights)
            ratios.append(compute_waveform_error(result.mean, movie, hidden) / find_best_error(movie, hidden))
            line += f" {ratios[-1]:.3f} of the best, covers {compute_coverage(result, movie, hidden):.1%},"
            print(
                line,
                f"network {result.trust.scores['network_weight']:.0%}, accepted {result.trust.accepted}",
                flush=True,
            )
    print(f"mean {np.mean(ratios):.3f}, worst {max(ratios):.3f}")


def simulate_spiral(name):
    """Return 125 frames of 96², 8 ms apart, from 0 to 1."""

    def simulate():
        cell, tissue = cv.load_cell_model(name), cv.Tissue.from_size((76.4, 76.4), 0.4)
        movie = cv.simulate(
            tissue := tissue.assign_velocity(HELD_OUT_CELLS[name]), cell, cv.spiral(tissue, cell), 1600, 8
        )
        np.save(stream := io.BytesIO(), movie.voltage[75:200, ::2, ::2])
        return stream.getvalue()

    voltage = np.load(io.BytesIO(get_cached_bytes(f"benchmark spiral {name} {HELD_OUT_CELLS[name]}", simulate)))
    return (voltage - voltage.min()) / np.ptp(voltage)


def measure_holes(options):
    for name in HELD_OUT_CELLS:
        movie = simulate_spiral(name)
        shape = movie.shape[1:]
        masks = cv.centred_square(shape), draw_blobs(shape, options.seed), cv.between_electrodes(shape, 4)
        for kind, hidden in zip(("square", "blobs", "1 in 16"), masks, strict=True):
            result = cv.inpaint(cv.CameraMovie(movie * ~hidden), hidden, weights=options.weights)
            error, plain = (
                compute_rms((own - movie)[:, hidden]) for own in (result.mean, interpolate_biharmonic(movie, hidden))
            )
            coverage = compute_coverage(result, movie, hidden)
            print(
                f"{name}, {kind}: {error:.3f}, {error / plain:.2f} of biharmonic, covers {coverage:.1%},",
                result.trust.accepted,
                flush=True,
            )


def measure_denoising(options):
    for name in HELD_OUT_CELLS:
        movie = simulate_spiral(name)
        noisy = np.random.default_rng(options.seed).normal(movie, 0.5).astype(np.float32)
        result = cv.denoise_movie(noisy, weights=options.weights)

        def compute_filter_error(sigmas, movie=movie, noisy=noisy):
            return compute_rms(scipy.ndimage.gaussian_filter(noisy, abs(sigmas)[[0, 1, 1]]) - movie)

        best = scipy.optimize.minimize(compute_filter_error, [1, 2], method="Nelder-Mead", options={"maxfev": 20}).fun
        error, coverage = compute_rms(result.mean - movie), compute_coverage(result, movie)
        print(
            f"{name}: {error:.4f}, {20 * np.log10(best / error):.2f} dB over Gaussian, covers {coverage:.1%},",
            result.trust.accepted,
        )


def measure_extrapolation(options):
    for name in HELD_OUT_CELLS:
        movie = simulate_spiral(name)
        for past_count in 8, 64:
            rows = []
            for end in range(64, 118, 17):
                result = cv.extrapolate_movie(movie[end - past_count : end], 8, weights=options.weights)
                errors = [compute_rms(own - movie[end : end + 8]) ** 2 for own in (result.mean, movie[end - 1])]
                rows.append([*errors, compute_coverage(result, movie[end : end + 8]), result.trust.accepted])
            error, plain, coverage, accepted = np.mean(rows, 0)
            print(
                f"{name}, from {past_count}: {(error / plain) ** 0.5:.3f} of persistence, "
                f"covers {coverage:.1%}, {accepted:.0%} accepted",
                flush=True,
            )


def measure_speed(options):
    tissue, model = cv.Tissue.sheet(128), cv.AlievPanfilov.preset("chaotic")
    for interval in 1.0, 0.2:
        clean = cv.simulate(tissue, model, cv.rotors(tissue), 999 * interval, interval).voltage
        noisy = clean + 0.2 * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
        cv.denoise_movie(noisy[:16, :32, :32], weights=options.weights)
        start = time.perf_counter(), time.process_time()
        result = cv.denoise_movie(noisy, weights=options.weights)
        seconds = np.subtract((time.perf_counter(), time.process_time()), start)
        print(
            f"{29 / interval:.0f} frames a cycle: {seconds[0]:.1f} s, {seconds[1]:.1f} s of processor time, "
            f"error {compute_rms(result.mean - clean):.3f}"
        )


if __name__ == "__main__":
    functions = measure_real, measure_holes, measure_denoising, measure_extrapolation, measure_speed
    parts = {function.__name__.removeprefix("measure_"): function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--weights")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--raw", action="store_true", help="give the real movies in counts, not normalised")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments)
