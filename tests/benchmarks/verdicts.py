"""The acceptance and the coverage of fills and reconstructions, on misleading inputs and on ordinary ones."""

import argparse
from collections import defaultdict

import numpy as np
import scipy

import cardioviz as cv
from cardioviz.inference.inpainting.examples import simulate_example

SEED = 9000  # no threshold was chosen on these cases


def score_result(result, truth, where=...):
    return result.trust.accepted, ((result.lower <= truth) & (truth <= result.upper))[:, where].mean()


def draw_blobs(rng, side):
    field = scipy.ndimage.gaussian_filter(rng.standard_normal((side, side)), rng.uniform(0.05, 0.12) * side)
    return field > np.quantile(field, 0.7)


def run_pacing(rng, options):
    tissue, model = cv.Tissue.sheet(64), cv.AlievPanfilov.preset(rng.choice(["single", "chaotic"]))
    y, x = np.indices(tissue.shape) - rng.uniform(24, 40, (2, 1, 1))
    period, hidden = rng.uniform(36, 90), cv.centred_square(tissue.shape, rng.uniform(0.2, 0.4))
    stimuli = [cv.Stimulus(np.hypot(y, x) <= 3, period * beat) for beat in range(4)]
    truth = cv.simulate(tissue, model, None, period * 3 + rng.uniform(3, 30), 3, stimuli=stimuli)[-5:]
    yield "a hidden pacing site", score_result(cv.inpaint(truth, hidden, draws=options.draws), truth.u, hidden)


def run_rotors(rng, options):
    tissue, preset, side = cv.Tissue.sheet(options.side), rng.choice(["single", "chaotic"]), options.side
    model, knots = cv.AlievPanfilov.preset(preset), round(side / rng.uniform(12, 16))
    fields = (scipy.ndimage.zoom(field, side / knots, order=2) for field in rng.standard_normal((2, knots, knots)))
    dense = cv.simulate(tissue, model, cv.State(model.make_reentrant_fields(np.arctan2(*fields))), 162, 3)[-5:]
    ordinary = simulate_example(tissue, preset, 5, 3, int(rng.integers(10**6)))
    for name, truth in {"dense rotors": dense, "ordinary rotors": ordinary}.items():
        hidden = draw_blobs(rng, side)
        yield name, score_result(cv.inpaint(truth, hidden, draws=options.draws), truth.u, hidden)


def run_walls(rng, options):
    tissue = cv.Tissue.bulk((40, options.side, options.side))
    movie, other = (simulate_example(tissue, "bulk", 19, 8, int(rng.integers(10**6))).u for _ in range(2))
    for u, unrelated, end in [(*pair, end) for pair in ((movie, other), (other, movie)) for end in (6, 18)]:
        window = np.arange(end - 5, end)
        bottoms = {
            "matching surfaces": u[window, -1],
            "a mirrored bottom": u[window, -1, :, ::-1],
            "a bottom one frame off": u[window + rng.choice([-1, 1]), -1],
            "a bottom of another run": unrelated[window, -1],
        }
        for name, bottom in bottoms.items():
            yield name, score_result(cv.reconstruct(u[window, 0], bottom, 8, method="regression"), u[end - 1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"pacing": 50, "rotors": 35, "walls": 5, "side": 96, "draws": 4}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    for run, count in (run_pacing, options.pacing), (run_rotors, options.rotors), (run_walls, options.walls):
        rows = defaultdict(list)
        for index in range(count):
            for name, row in run(np.random.default_rng([SEED, index]), options):
                rows[name].append(row)
        for name, values in rows.items():
            coverage = np.array([share for accepted, share in values if accepted] or [np.nan])
            print(
                f"{name}: {sum(accepted for accepted, _ in values)} of {len(values)} accepted, covering "
                f"{coverage.mean():.1%}; {(coverage < 0.85).sum()} below 85%, the least {coverage.min():.0%}",
                flush=True,
            )
