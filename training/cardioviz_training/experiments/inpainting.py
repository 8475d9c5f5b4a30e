"""Inpainting experiments: figures 3 (a wall from its surfaces) and 4 (a hole in a sheet)."""

from collections import defaultdict
from itertools import islice
from typing import Any

import numpy as np

import cardioviz as cv
from cardioviz_training.experiments.perceptual import compute_perceptual_error
from cardioviz_training.experiments.study import Study, compute_rms, plot_frame
from cardioviz_training.report import Section, plot_mean_curve
from cardioviz_training.sheets import simulate_settled_states
from cardioviz_training.waves.volume_data import simulate_settled_bulks

BULK_REFERENCE = {
    "two surfaces": {"regression": 0.128, "refined": 0.146, "diffusion": 0.168},
    "one surface": {"regression": 0.204, "refined": 0.233, "diffusion": 0.281},
}
HOLE_REFERENCE = {0.1: (0.049, 0.040), 0.3: (0.101, 0.078), 0.5: (0.121, 0.096), 0.7: (0.145, 0.108)}


def evaluate_reconstruction(study: Study, section: Section) -> None:
    errors: dict[Any, list[np.ndarray]] = defaultdict(list)
    options = study.get_options("bulk")
    for run, movie in enumerate(islice(simulate_settled_bulks(study.seed, study.device), study.run_count)):
        for surfaces, methods in BULK_REFERENCE.items():
            bottom = movie.u[:, -1] if surfaces == "two surfaces" else None
            for method in methods:
                volume = cv.reconstruct(movie.u[:, 0], bottom, 8, 1, run, method=method, **options)  # type: ignore[arg-type]
                errors[surfaces, method, "RMSE"].append(volume.error_by_depth(movie.u[-1]))
                errors[surfaces, method, "Perceptual error"].append(compute_perceptual_error(volume.mean, movie.u[-1]))
    section.add_text("One draw of each method, against the simulated wall.")
    with section.add_figure(2, 2, 4.2, sharex=True) as grid:
        for row, (surfaces, methods) in zip(grid, BULK_REFERENCE.items(), strict=True):
            for method, reference in methods.items():
                cases = compute_rms(np.array(errors[surfaces, method, "RMSE"]), 1)
                section.add_score(f"RMSE, {surfaces}, {method}", cases, reference)
                for axes, measure in zip(row, ("RMSE", "Perceptual error"), strict=True):
                    plot_mean_curve(axes, np.arange(len(movie.u[0])), errors[surfaces, method, measure], method)
                    axes.set(title=surfaces, xlabel="Layer", ylabel=measure)
        grid[0, 0].legend()


def evaluate_inpainting(study: Study, section: Section) -> None:
    tissue, fractions = cv.Tissue.sheet(), list(HOLE_REFERENCE)
    measures = ("RMSE", "MAE", "Perceptual error", "RMSE of the mean")
    errors = {preset: np.zeros((study.run_count, len(fractions), len(measures))) for preset in ("single", "chaotic")}
    for preset, table in errors.items():
        model = cv.AlievPanfilov.preset(preset)
        for run, state in enumerate(simulate_settled_states(tissue, model, study.run_count, study.seed)):
            movie = cv.simulate(tissue, model, state, 12, 3)
            for column, fraction in enumerate(fractions):
                hole = cv.centred_square(tissue.shape, fraction)
                result = cv.inpaint(movie, hole, seed=run, **study.get_options("sheet"))
                draws, truth = result.draws[:, -1], movie.u[-1]
                residuals = (draws - truth)[:, hole]
                perceptual = compute_perceptual_error(draws, np.broadcast_to(truth, draws.shape))
                per_draw = compute_rms(residuals, 1).mean(), abs(residuals).mean(), perceptual.mean()
                table[run, column] = *per_draw, result.error(movie.u)[-1]
    section.add_text("Eight draws of five frames; the last frame is scored, inside the hole. Below, 70% is hidden.")
    with section.add_figure(1, 4) as grid:
        for index, (axes, measure) in enumerate(zip(grid[0], measures, strict=True)):
            for preset, table in errors.items():
                plot_mean_curve(axes, 100 * np.array(fractions), table[..., index], preset)
            axes.set(xlabel="Hidden (%)", ylabel=measure)
        grid[0, 0].legend()
    with section.add_figure(1, 6, 2.3) as grid:
        images = {"Truth": truth, "Given": np.where(hole, np.nan, truth)}
        images |= {f"Draw {index + 1}": draws[index] for index in range(4)}
        for axes, (title, u) in zip(grid[0], images.items(), strict=True):
            plot_frame(axes, u, title)
    for column, (fraction, references) in enumerate(HOLE_REFERENCE.items()):
        for index, name, reference in zip((0, 3), ("one draw", "mean of 8"), references, strict=True):
            cases = errors["chaotic"][:, column, index]
            section.add_score(f"RMSE, chaotic, {fraction:.0%} hidden, {name}", cases, reference)
