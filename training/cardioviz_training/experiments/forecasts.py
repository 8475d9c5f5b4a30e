"""Forecast experiments: figure 6, fine scars, and the cell range of the weights."""

from collections import defaultdict
from typing import Any, Final

import numpy as np

import cardioviz as cv
from cardioviz.movies.checks import compute_rmse
from cardioviz.networks.catalogue import find_weights
from cardioviz_training import scars
from cardioviz_training.experiments.study import Study, plot_frame
from cardioviz_training.report import Section, plot_mean_curve
from cardioviz_training.sheets import draw_cell, simulate_settled_states

REFERENCE = {"single": (0.013, 0.030, 0.050, 0.102), "chaotic": (0.013, 0.041, 0.075, 0.140)}
TIMES, DURATION = (30, 90, 150, 300), 1002
INTERVAL: Final = 3
METHODS: dict[str, Any] = {"diffusion": "sample", "regression": "mean"}
SCARS = {
    "no scar": lambda rng: np.zeros((128, 128), bool),
    "1 px lines": lambda rng: scars.draw_strokes(rng, 128, 1),
    "3 px gaps": lambda rng: scars.draw_isthmus(rng, 128, 3),
    "lettering": lambda rng: scars.draw_lettering(rng, 128),
    "5% fibrosis": lambda rng: scars.draw_fibrosis(rng, 128, 0.05),
    "20% fibrosis": lambda rng: scars.draw_fibrosis(rng, 128, 0.2),
}


def evaluate_forecasts(study: Study, section: Section) -> None:
    tissue, options = cv.Tissue.sheet(), study.get_options("sheet")
    errors, rotors = defaultdict(list), defaultdict(list)
    section.add_text("Diffusion is the default forecast, with any corrector in the weights. Regression has none.")
    for preset in REFERENCE:
        model = cv.AlievPanfilov.preset(preset)
        for run, state in enumerate(simulate_settled_states(tissue, model, study.run_count, study.seed)):
            movies = {"solver": cv.simulate(tissue, model, state, DURATION, INTERVAL)}
            for name, method in METHODS.items():
                movies[name] = cv.forecast(tissue, model, state, DURATION, INTERVAL, run, method=method, **options)
                errors[preset, name].append(compute_rmse(movies[name].u, movies["solver"].u, tissue.mask))
            for name, movie in movies.items():
                rotors[preset, name].append(cv.analysis.rotor_count(movie))
    time = movies["solver"].time
    with section.add_figure(2, 2, 4.2, sharex=True) as grid:
        for row, preset in zip(grid, REFERENCE, strict=True):
            for axes, curves, label in zip(row, (errors, rotors), ("RMSE against the solver", "Rotors"), strict=True):
                for name in (*METHODS, "solver")[: len(curves) // 2]:
                    plot_mean_curve(axes, time, curves[preset, name], name)
                axes.set(title=preset, xlabel="Time", ylabel=label)
        grid[0, 1].legend()
    with section.add_figure(3, 5, 2.1) as grid:
        for row, (name, movie) in zip(grid, movies.items(), strict=True):
            for axes, t in zip(row, (*TIMES, DURATION), strict=True):
                plot_frame(axes, movie.u[t // INTERVAL], f"{name}, t = {t}")
    for preset, references in REFERENCE.items():
        for name in METHODS:
            for t, reference in zip(TIMES, references if name == "regression" else [np.nan] * 4, strict=True):
                cases = np.array(errors[preset, name])[:, t // INTERVAL]
                section.add_score(f"RMSE, {preset}, {name}, t = {t}", cases, reference)
        for name in movies:
            cases = np.array(rotors[preset, name])[:, time > 500].mean(1)
            section.add_score(f"Rotors after t = 500, {preset}, {name}", cases)


def evaluate_scars(study: Study, section: Section) -> None:
    model, rng = cv.AlievPanfilov.preset("chaotic"), np.random.default_rng(study.seed)
    options, count = study.get_options("sheet"), study.run_count
    section.add_text("Forecasts of 30 units from chaotic waves settled around the scar, and from one small stimulus.")
    for name, draw_scar in SCARS.items():
        cases = []
        for run in range(count):
            tissue = cv.Tissue(~draw_scar(rng))
            stimulus = np.zeros(tissue.shape, np.float32)
            stimulus[4:10, 4:10] = 1
            stimulated = cv.State({"u": stimulus * tissue.mask, "r": 0 * stimulus})
            for settled in simulate_settled_states(tissue, model, 1, study.seed + run):
                try:
                    trust = cv.forecast(tissue, model, settled, 30, 3, run, **options).trust
                    response = cv.forecast(tissue, model, stimulated, 30, 3, run, **options)
                except cv.OutOfRangeError:
                    continue
                resting = cv.simulate(tissue, model, stimulated, 45, 45).u[-1] < 0.01  # well ahead of the wavefront
                cases.append((trust.scores["final_error"], trust.accepted, response.u[:, resting].max(initial=0) > 0.1))
        if len(cases) < count:
            section.add_text(f"With {name}, {count - len(cases)} of {count} sheets were refused or had no waves.")
        for measure, values in zip(("RMSE", "Accepted", "Resting tissue ignited"), np.transpose(cases), strict=False):
            section.add_score(f"{measure}, {name}", values)


def evaluate_cell_range(study: Study, section: Section) -> None:
    tissue, rng, cases = cv.Tissue.sheet(), np.random.default_rng(study.seed), []
    trained = find_weights("sheet", study.sheet).range
    section.add_text(
        f"Random cells with k from {trained.k[0]:g} to {trained.k[1]:g} and ε0 from {trained.eps0[0]:g} to "
        f"{trained.eps0[1]:g}, at a={trained.a:g} and μ1={trained.mu1:g}. Forecasts start 30 units after random rotors."
    )
    for seed in range(study.seed, study.seed + study.run_count):
        model = draw_cell(rng, trained)
        start = cv.simulate(tissue, model, cv.rotors(tissue, seed), 30, 30)[-1]
        forecast = cv.forecast(tissue, model, start, 30, 3, seed, **study.get_options("sheet")).trust
        generated = study.generate_clip(tissue, model, seed).trust
        cases.append((forecast.scores["final_error"], forecast.accepted, generated.scores["error"], generated.accepted))
    measures = "RMSE, forecast to 30", "Accepted, forecast", "RMSE, generated", "Accepted, generated"
    for measure, values in zip(measures, np.transpose(cases), strict=True):
        section.add_score(measure, values)
