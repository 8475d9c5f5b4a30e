"""Speed and quality of `generate` and `forecast`."""

import sys
import timeit
from collections import Counter

import numpy as np

import cardioviz as cv
from cardioviz_training.scars import BROAD_SCARS, FINE_SCARS
from cardioviz_training.sheets import count_rotors, simulate_settled_states

SHEET, CHAOTIC = cv.Tissue.sheet(), cv.AlievPanfilov.preset("chaotic")
SEEDS = range(3000, 3032)  # held out: not used to tune any schedule or threshold
IONIC_SHEETS = [("mitchell-schaeffer", 80, 0.5, 30), ("bueno-orovio", 90, 0.5, 25), ("courtemanche-af", 56, 0.4, 22)]


def time_ms(call, repeats=9):
    call()
    return 1000 * np.median(timeit.repeat(call, number=1, repeat=repeats))


def compute_final_error(movie):
    truth = cv.simulate(movie.tissue, movie.model, movie[0], movie.time[-1], movie.time[-1])
    return np.sqrt(np.mean((movie.u[-1] - truth.u[-1])[movie.tissue.mask] ** 2))


def measure_speed():
    for side, precision in [(128, "auto"), (128, "float32"), (300, "auto"), (512, "auto")]:
        print(f"{side}², {precision}: " + format_timings(cv.Tissue.sheet(side), precision))
    print(
        "128² with a scar: "
        + format_timings(SHEET.with_scar(BROAD_SCARS["disks"](np.random.default_rng(0), 128)), "auto")
    )


def format_timings(tissue, precision):
    clip = cv.generate(tissue, CHAOTIC, precision=precision)
    generating = time_ms(lambda: cv.generate(tissue, CHAOTIC, precision=precision))
    forecasting = time_ms(lambda: cv.forecast(tissue, CHAOTIC, clip, 60, precision=precision), 3) / 20
    return (
        f"generate {generating:.0f} ms ({clip.trust.scores['redraws']} redraws), forecast {forecasting:.1f} ms a frame"
    )


def measure_quality():
    for name in ("chaotic", "single", "transient"):
        model = cv.AlievPanfilov.preset(name)
        states = simulate_settled_states(SHEET, model, len(SEEDS), seed=11)
        clips = [cv.generate(SHEET, model, seed=seed, method="network") for seed in SEEDS]
        line = f"{name}: generated error {np.mean(list(map(compute_final_error, clips))):.3f}, "
        line += f"excited {np.mean([c.u > 0.5 for c in clips]):.3f} against {np.mean([s.u > 0.5 for s in states]):.3f}"
        line += f", {sum(clip.trust.accepted for clip in clips)} accepted"
        for duration, method in [(15, "sample"), (90, "sample"), (90, "mean"), (300, "sample")]:
            movies = [cv.forecast(SHEET, model, state, duration, method=method) for state in states]
            line += f"; {method} to {duration}: {np.mean(list(map(compute_final_error, movies))):.3f}"
            line += f", {sum(not movie.trust.scores['failed_passes'] for movie in movies)} passed"
        print(line, flush=True)


def measure_rotor_counts():
    for name in ("chaotic", "single", "transient"):
        model = cv.AlievPanfilov.preset(name)
        clips = [cv.generate(SHEET, model, seed=seed) for seed in SEEDS]
        generated = [clip[0] for clip in clips if clip.trust.accepted]
        groups = generated, simulate_settled_states(SHEET, model, 2 * len(SEEDS), seed=11)
        counts = [np.mean(count_rotors(SHEET, model, states)) for states in groups]
        excited = [np.mean([state.u > 0.5 for state in states]) for states in groups]
        print(
            f"{name}: rotors {np.round(counts, 1)}, excited {np.round(excited, 2)}, {len(generated)} accepted",
            flush=True,
        )


def measure_lifetimes():
    for name, side_mm, spacing, velocity in IONIC_SHEETS:
        cell, tissue = cv.load_cell_model(name), cv.Tissue.from_size((side_mm,) * 2, spacing).assign_velocity(velocity)
        clips = (cv.generate(tissue, cell, seed=seed) for seed in SEEDS[:10])
        runs = [cv.simulate(tissue, cell, clip[-1], 2100, 50).voltage[-3:] > -45 for clip in clips]
        print(f"{name}: {sum((run[1:] & ~run[:-1]).any() for run in runs)} of 10 last 2 s", flush=True)


def measure_scars():
    states = simulate_settled_states(SHEET, CHAOTIC, len(SEEDS), seed=12)
    for kind, scar in (BROAD_SCARS | FINE_SCARS).items():
        counters = {"generate": Counter(), 15: Counter(), 90: Counter()}
        for seed, state in zip(SEEDS, states, strict=True):
            tissue = SHEET.with_scar(scar(np.random.default_rng(seed), 128))
            for task, counter in counters.items():
                try:
                    result = (
                        cv.generate(tissue, CHAOTIC, seed=seed, method="network")
                        if task == "generate"
                        else cv.forecast(tissue, CHAOTIC, state, task)
                    )
                except cv.OutOfRangeError:
                    counter["refused"] += 1
                else:
                    accurate = compute_final_error(result[:6]) <= 0.05
                    counter["rejected" if not result.trust.accepted else "right" if accurate else "WRONG"] += 1
        print(kind, {task: dict(counter) for task, counter in counters.items()}, flush=True)


if __name__ == "__main__":
    functions = measure_speed, measure_quality, measure_rotor_counts, measure_lifetimes, measure_scars
    parts = {function.__name__.removeprefix("measure_"): function for function in functions}
    for part in sys.argv[1:] or parts:
        parts[part]()
