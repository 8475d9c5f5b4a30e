"""Errors, interval coverage and speed of `inpaint` and `reconstruct`, on held-out simulations."""

import argparse
import sys
import time
import timeit
from collections import defaultdict
from itertools import islice

import numpy as np
import scipy
from skimage.restoration import inpaint_biharmonic

import cardioviz as cv
from cardioviz.core.calibration import compute_brier_score, compute_ece, select_most_certain
from cardioviz.inference.inpainting.examples import compute_camera_response, simulate_camera, simulate_example
from cardioviz_training.intervals import HOLES
from cardioviz_training.sheets import simulate_settled_states
from cardioviz_training.waves.volume_data import simulate_settled_bulks

SHEET, CHAOTIC = cv.Tissue.sheet(), cv.AlievPanfilov.preset("chaotic")
SEED = 4000
# Scores at training time: one draw and the mean of 8; regression, refined and diffusion.
SHEET_TARGETS = {0.1: (0.049, 0.040), 0.3: (0.101, 0.078), 0.5: (0.121, 0.096), 0.7: (0.145, 0.108)}
BULK_TARGETS = {2: (0.128, 0.146, 0.168), 1: (0.204, 0.233, 0.281)}


def compute_rms(values):
    return float(np.sqrt(np.square(values).mean()))


def is_covered(result, truth):
    return (result.lower <= truth) & (truth <= result.upper)


def simulate_clips(count, seed):
    return [
        cv.simulate(SHEET, CHAOTIC, state, 12, 3)
        for state in simulate_settled_states(SHEET, CHAOTIC, count, SEED + seed)
    ]


def format_coverage(spread, covered):
    return ", ".join(f"{part.mean():.1%}" for part in np.array_split(covered[np.argsort(spread, kind="stable")], 3))


def measure_squares(options):
    movies, all_rows = simulate_clips(options.size, 0), []
    for fraction, targets in SHEET_TARGETS.items():
        hidden, rows = cv.centred_square(SHEET.shape, fraction), []
        for movie in movies:
            filled, truth = cv.inpaint(movie, hidden), movie.u[-1]
            fills = *filled.draws[:, -1], filled.mean[-1], inpaint_biharmonic(truth, hidden)
            *draws, mean, baseline = (compute_rms((fill - truth)[hidden]) for fill in fills)
            rows.append([np.mean(draws), mean, baseline, filled.trust.accepted])
        draw, mean, baseline, accepted = np.mean(rows, 0)
        print(
            f"{fraction:.0%} hidden: one draw {draw:.3f} (target {targets[0]}), mean of 8 {mean:.3f} ± "
            f"{scipy.stats.sem(rows)[1]:.3f} (target {targets[1]}), biharmonic {baseline:.3f}, {accepted:.0%} accepted"
        )
        all_rows += rows
    _, errors, _, accepted = np.transpose(all_rows)
    print(
        f"error of the accepted {errors[accepted == 1].mean():.3f}, of the rejected {errors[accepted == 0].mean():.3f}"
    )


def measure_intervals(options):
    probabilities, rotors = [], []
    for seed, kind in enumerate(("squares", "brush strokes", "electrodes"), 1):
        parts, random = [], np.random.default_rng(SEED + seed)
        for movie in simulate_clips(options.size, seed):
            hidden = HOLES[kind](random, 128)
            filled = cv.inpaint(movie.u, hidden, 3, model=CHAOTIC if random.random() < 0.5 else None)
            parts.append(np.array([filled.spread, filled.mean - movie.u, is_covered(filled, movie.u)])[:, :, hidden])
            points = cv.analysis.singularities(movie[-1])
            rotors.append(hidden[points.y_px.round().astype(int), points.x_px.round().astype(int)].any())
            probabilities.append(filled.rotor_chance[-1])
        spread, error, covered = np.concatenate(parts, 2).reshape(3, -1)
        kept = error[select_most_certain(spread, 0.75)]
        total, confident = compute_rms(error), compute_rms(kept)
        print(f"{kind}: coverage by third of the spread {format_coverage(spread, covered)}; ", end="")
        print(f"error {total:.3f}, of the most confident 75% {confident:.3f} ({confident / total:.2f})")
    print(
        f"hidden rotor, in {np.mean(rotors):.0%}: Brier {compute_brier_score(probabilities, rotors):.3f}, "
        f"ECE {compute_ece(probabilities, rotors):.3f}"
    )


def measure_cells(options):
    random, hidden, errors = np.random.default_rng(SEED), cv.centred_square(SHEET.shape), []
    for run in range(options.size // 2):
        model = cv.AlievPanfilov(k=random.uniform(7, 9), eps0=np.exp(random.uniform(np.log(1e-4), np.log(0.015))))
        for state in simulate_settled_states(SHEET, model, 1, SEED + 100 + run):
            u = cv.simulate(SHEET, model, state, 42, 3).u
            fits = [cv.inpaint(u[:count], hidden, 3, draws=1).fitted for count in (5, 15)]
            errors.append([[abs(fit.k - model.k), abs(fit.eps0 - model.eps0)] for fit in fits])
    for count, (k, eps0) in zip((5, 15), np.mean(errors, 0), strict=True):
        print(f"cell fitted to {count} frames: k is off by {k:.2f} and eps0 by {eps0:.4f}")


def measure_bulk(options):
    errors, parts = defaultdict(list), defaultdict(list)
    for movie in islice(simulate_settled_bulks(SEED), options.size // 2):
        truth = movie.u[-1]
        errors["linear"].append(compute_rms(np.linspace(truth[0], truth[-1], len(truth)) - truth))
        for surfaces in BULK_TARGETS:
            for method in ("regression", "refined", "diffusion"):
                volume = cv.reconstruct(movie, movie if surfaces == 2 else None, method=method)
                errors[surfaces, method].append([compute_rms(volume.draws - truth), compute_rms(volume.mean - truth)])
                parts[surfaces, method].append(np.array([volume.spread, is_covered(volume, truth)])[:, 1:-1, ::3, ::3])
    print(f"bulk, linear interpolation in depth: {np.mean(errors.pop('linear')):.3f}")
    for (case, rows), target in zip(errors.items(), np.ravel(list(BULK_TARGETS.values())), strict=True):
        draw, mean = np.mean(rows, 0)
        covered = format_coverage(*np.concatenate(parts[case], 1).reshape(2, -1))
        print(
            f"bulk, {case[1]} from {case[0]}: one draw {draw:.3f} (target {target}), mean {mean:.3f}, covers {covered}"
        )


def measure_camera(options):
    """About three beats of the same waves: clean at interval 3, and by camera at another rate."""
    rows, hidden = [], cv.centred_square((100, 100))
    for run in range(options.size // 4):
        interval = (0.75, 1.25, 1.75, 2.4)[run % 4]
        movie = simulate_example(cv.Tissue.sheet(100), "chaotic", round(84 / interval) + 1, interval, SEED + run)
        clean = cv.simulate(movie.tissue, CHAOTIC, movie[0], 84, 3).u
        counts, (rest, gain) = simulate_camera(movie.u, seed=run), compute_camera_response(movie.u.shape)
        filled = cv.inpaint(cv.CameraMovie(counts * ~hidden), hidden)
        errors = cv.inpaint(clean, hidden, 3).mean - clean, (filled.mean - rest) / gain - movie.u
        rows.append(
            [*(compute_rms(error[:, hidden]) for error in errors), is_covered(filled, counts)[:, hidden].mean()]
        )
    clean, recorded, covered = np.mean(rows, 0)
    ratios = " ".join(f"{row[1] / row[0]:.2f}" for row in rows)
    print(f"camera: {recorded:.3f}, clean {clean:.3f}: {recorded / clean:.2f}x (each {ratios}); coverage {covered:.1%}")


def time_call(call, repeats=3):
    call()
    return np.median(timeit.repeat(call, number=1, repeat=repeats))


def measure_speed(options):
    (movie,), hidden = simulate_clips(1, 9), cv.centred_square(SHEET.shape)
    for precision in ("auto", "float32"):
        elapsed = time_call(lambda precision=precision: cv.inpaint(movie, hidden, precision=precision))
        print(f"8 draws at 128², {precision}, with all checks: {elapsed:.2f} s")
    times, start = [], time.perf_counter()
    cv.inpaint(movie, hidden, progress=lambda step: step.preview is None or times.append(time.perf_counter()))
    print(f"the first of them: {times[0] - start:.2f} s")
    wall = next(simulate_settled_bulks(SEED))
    print(f"8 draws of the bulk: {time_call(lambda: cv.reconstruct(wall, wall), 1):.2f} s")
    long = simulate_camera(simulate_example(cv.Tissue.sheet(100), "chaotic", 1000, 0.25, SEED).u)
    start = time.perf_counter()
    cv.inpaint(cv.CameraMovie(long), cv.centred_square((100, 100)))
    print(f"1,000 camera frames of 100², 8 beats: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts = {
        part.__name__.removeprefix("measure_"): part
        for part in (
            measure_speed,
            measure_squares,
            measure_intervals,
            measure_cells,
            measure_bulk,
            measure_camera,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--size", type=int, default=64, help="sheets for each row; the slower parts take fewer")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments)
        sys.stdout.flush()
