"""Calibrates the intervals and the limits of `inpaint` and `reconstruct` for a file of weights.

Run it whenever the weights change: ``cardioviz-train calibrate sheet --weights FILE``.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Literal

import numpy as np

import cardioviz as cv
from cardioviz.core.errors import InputError
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.inference.inpainting.intervals import COVERAGE, DRAW_COUNTS, Calibration, compute_predictors
from cardioviz.inference.inpainting.masked_movie import MaskedMovie
from cardioviz.inference.inpainting.networks import BULK_SIGMAS, BulkReconstructor, SheetInpainter
from cardioviz.inference.inpainting.reconstruct import compute_calibration_features, compute_misfit
from cardioviz.networks.catalogue import Weights, find_weights
from cardioviz.networks.limits import find_model_violation
from cardioviz.storage.atomic import write_atomically
from cardioviz_training.scars import MaskSampler, draw_blobs, draw_disks, draw_strokes
from cardioviz_training.sheets import draw_cell, simulate_settled_states
from cardioviz_training.waves.volume_data import simulate_settled_bulks

SEED = 6_000  # the benchmarks and tests use others
RUN_COUNTS = {"sheet": 300, "bulk": 32}
MAX_ATTEMPTS = 20  # to draw a cell that sustains re-entry
PIXELS_PER_RUN = 3000
MARGIN = 1.3  # ratio of a limit to the 97th percentile of its score

HOLES: dict[str, MaskSampler] = {
    "squares": lambda rng, size: cv.centred_square((size, size), rng.uniform(0.05, 0.7)),
    "brush strokes": lambda rng, size: draw_strokes(rng, size, int(rng.integers(8, 30))),
    "electrodes": lambda rng, size: cv.between_electrodes((size, size), int(rng.integers(4, 13))),
    "dead pixels": lambda rng, size: cv.dead_pixels((size, size), rng.uniform(0.05, 0.99), int(rng.integers(999))),
    "blobs": draw_blobs,
}
HOLE_CYCLE = [*HOLES, "electrodes"]  # electrodes twice, because their errors vary most

Samples = dict[str, list[np.ndarray]]  # for each case, columns of a pixel's error and its evidence
Checks = dict[str, list[float]]


def calibrate(
    kind: Literal["sheet", "bulk"],
    weights: Path | None = None,
    device: str = "auto",
    run_count: int | None = None,
    progress: Reporter = ignore_progress,
) -> Path:
    """Fit to the errors on `run_count` new simulations, and write the result beside `weights` or the shipped file."""
    trained, run_count = find_weights(kind, weights), run_count or RUN_COUNTS[kind]
    samples: Samples = defaultdict(list)
    checks: Checks = defaultdict(list)
    for index in range(run_count):
        (_score_sheet if kind == "sheet" else _score_bulk)(trained, device, index, samples, checks)
        progress(Progress((index + 1) / run_count))
    stored = {
        "checksum": trained.checksum,
        "limits": {name: round(MARGIN * float(np.quantile(values, 0.97)), 4) for name, values in checks.items()},
        "forms": {case: fit_quadratic_form(np.hstack(chunks)).round(5).tolist() for case, chunks in samples.items()},
    }
    with write_atomically(Calibration.get_path(trained), overwrite=True) as temporary:
        temporary.write_text(json.dumps(stored) + "\n", encoding="utf-8")
    return Calibration.get_path(trained)


def fit_quadratic_form(samples: np.ndarray) -> np.ndarray:
    """Fit the interval's half-width by quantile regression of the log error, by reweighted least squares."""
    target, terms = np.log(abs(samples[0]).clip(1e-4)).astype(float), samples[1:].astype(float)
    upper = np.triu_indices(len(terms))
    products, weight = terms[upper[0]] * terms[upper[1]], np.ones_like(target)
    ridge = 1e-4 * len(target) * np.eye(len(products))  # some terms are constant in some cases
    for _ in range(40):
        solution = np.linalg.solve((products * weight) @ products.T + ridge, products @ (weight * target))
        excess = target - solution @ products
        weight = np.where(excess > 0, COVERAGE, 1 - COVERAGE) / np.maximum(abs(excess), 0.01)
    form = np.zeros((len(terms), len(terms)))
    form[upper] = solution
    return form


def _draw_clip(trained: Weights, index: int) -> MaskedMovie:
    rng, cell_range = np.random.default_rng([SEED, index]), trained.range
    named = map(cv.AlievPanfilov.preset, ["chaotic"] * 4 + ["single"] * 2 + list(cell_range.presets))
    presets = [preset for preset in named if not find_model_violation(preset, cell_range)]
    for _ in range(MAX_ATTEMPTS):
        model = [*presets, *[draw_cell(rng, cell_range)] * 4][rng.integers(len(presets) + 4)]
        tissue = cv.Tissue(~draw_disks(rng, 128)) if rng.random() < 0.15 else cv.Tissue.sheet()
        interval, frames = int(rng.choice([1, 2, 3, 3, 3])), int(rng.choice([1, 5, 5, 5, 13]))
        for state in simulate_settled_states(tissue, model, 1, SEED + index):
            u = cv.simulate(tissue, model, state, 12 * interval, interval).u[:frames]
            seen = tissue.mask & ~HOLES[HOLE_CYCLE[index % len(HOLE_CYCLE)]](rng, 128)
            if u[-1].max() > 0.5:
                return MaskedMovie(u, seen, tissue, interval, model if rng.random() < 0.5 else None)
    raise InputError("No cell in the range of these weights sustains re-entry, so there is nothing to calibrate on.")


def _score_sheet(trained: Weights, device: str, index: int, samples: Samples, checks: Checks) -> None:
    clip, filler = _draw_clip(trained, index), SheetInpainter(trained, device, "auto")
    window, model = clip.first_window, clip.model or filler.fit_model(clip)
    draws = list(filler.sample(clip, model, max(DRAW_COUNTS), (SEED, index), lambda done: None))
    checks["misfit"].append(window.compute_misfit(filler.predict_mean(window)[:, 0]) / clip.tolerance)
    checks["residual"].append(np.mean([draw.residuals for draw in draws], 0).max())
    u = np.array([draw.frames[:, 0] for draw in draws])
    _collect_samples(samples, "sheet", u, clip.u, clip.compute_calibration_features(), clip.hidden, index)


def _score_bulk(trained: Weights, device: str, index: int, samples: Samples, checks: Checks) -> None:
    movie = next(simulate_settled_bulks(SEED + index, device))
    for layers in ([0], [0, -1]):
        surfaces = [movie.u[:, layer] for layer in layers]
        filler, truth = BulkReconstructor(trained, device, "auto", *surfaces), movie.u[-1]
        regression, hidden = filler.predict_mean(), np.ones(truth.shape, bool)
        hidden[layers] = False
        checks["misfit"].append(compute_misfit(regression, surfaces))
        features = compute_calibration_features(regression, len(layers))
        results = {name: [*filler.sample(name, max(DRAW_COUNTS), SEED + index, lambda _: None)] for name in BULK_SIGMAS}
        for method, draws in (results | {"regression": [regression]}).items():
            _collect_samples(samples, f"{method} from {len(layers)}", np.array(draws), truth, features, hidden, index)


def _collect_samples(
    samples: Samples,
    case: str,
    draws: np.ndarray,
    truth: np.ndarray,
    features: list[np.ndarray],
    hidden: np.ndarray,
    seed: int,
) -> None:
    pixels = np.random.default_rng(seed).choice(np.flatnonzero(np.broadcast_to(hidden, truth.shape)), PIXELS_PER_RUN)
    for draw_count in (draw_count for draw_count in DRAW_COUNTS if draw_count <= len(draws)):
        columns = [draws[:draw_count].mean(0) - truth, *compute_predictors(draws[:draw_count], features)]
        samples[f"{case}, {draw_count}"].append(np.array([values.ravel()[pixels] for values in columns]))
