"""Generation experiments: figures 5 (hearts), 7 (self-termination) and 8 (parameter grid)."""

from itertools import batched, product

import numpy as np

import cardioviz as cv
from cardioviz.core.resources import resolve_torch_device
from cardioviz_training.experiments.resnet import run_classifier_two_sample_test
from cardioviz_training.experiments.study import Study, compute_rms, plot_frame
from cardioviz_training.report import Section, plot_mean_curve
from cardioviz_training.sheets import ACTIVE_U, count_rotors, simulate_settled_states
from cardioviz_training.waves.sheet_data import HELD_OUT

HEART_REFERENCE = {0.1: 64 / 64, 0.15: 63 / 64, 0.2: 57 / 64}
SURVIVAL_REFERENCE = {
    "simulated": {500: 0.60, 1000: 0.37, 2000: 0.16},
    "generated": {500: 0.67, 1000: 0.40, 2000: 0.16},
}
DURATION, INTERVAL, BATCH_SIZE = 2000, 100, 264  # of the survival runs
K_VALUES, EPS0_VALUES = (7.0, 7.5, 8.0, 8.5, 9.0), (0.0001, 0.001, 0.003, 0.015)


def evaluate_hearts(study: Study, section: Section) -> None:
    seeds, options = range(study.seed, study.seed + study.run_count), study.get_options("heart")
    shapes = [cv.ventricles(seed=seed) for seed in seeds]
    for a, reference in HEART_REFERENCE.items():
        movies = (cv.generate_heart(shape, a, run, **options).evolve(300, 300) for run, shape in enumerate(shapes))
        sustained = [movie.u[-1].max() > ACTIVE_U for movie in movies]
        section.add_score(f"Fibrillating after 300 units, shape given, a = {a}", sustained, reference)
    hearts = [cv.generate_heart(seed=seed, **options) for seed in seeds]
    section.add_score("Accepted, shape generated", [heart.trust.accepted for heart in hearts])
    section.add_text("Generated shapes and waves. Unlike in the reference, a heart that fails its checks is redrawn.")
    with section.add_figure(1, min(4, len(hearts)), subplot_kw={"projection": "3d"}) as grid:
        for axes, heart in zip(grid[0], hearts, strict=False):
            points, u = heart.tissue.get_node_points(), heart.state.u[heart.tissue.mask]
            axes.scatter(*points.T, c=u, cmap="magma", vmin=-0.2, vmax=1, s=9, linewidths=0, depthshade=False)
            axes.set_aspect("equal")
            axes.set_axis_off()


def estimate_decay_rate(active: np.ndarray) -> float:
    """Return the maximum-likelihood termination rate per 1,000 units from right-censored `active` (run, t)."""
    terminated_count = (~active[:, -1]).sum()
    return float(1000 * terminated_count / (INTERVAL * (active[:, 1:].sum() + terminated_count / 2)))


def evaluate_termination(study: Study, section: Section) -> None:
    tissue, model, count = cv.Tissue.sheet(), cv.AlievPanfilov.preset("transient"), 10 * study.run_count
    simulated = simulate_settled_states(tissue, model, count, study.seed)
    generated = [study.generate_clip(tissue, model, study.seed + run)[0] for run in range(count)]
    time, images = np.arange(0, DURATION + 1, INTERVAL), []
    section.add_text(f"The generated waves took {study.steps} steps, and the reference's 16.")
    with section.add_figure(1, 3) as grid:
        for column, (name, states) in enumerate({"simulated": simulated, "generated": generated}.items()):
            chunks = map(list, batched(states, BATCH_SIZE, strict=False))
            runs = (
                cv.simulate_batch(tissue, model, chunk, DURATION, INTERVAL, device=study.device) for chunk in chunks
            )
            active = np.concatenate([batch.u.max((2, 3)) > ACTIVE_U for batch in runs])
            u = np.array([state.u for state in states])
            images.append(np.round(255 * u.clip(0, 1)) / 255)
            plot_frame(grid[0, column], np.block([list(u[row : row + 4]) for row in range(0, 16, 4)]), name)
            plot_mean_curve(grid[0, 2], time, active, name)
            grid[0, 2].plot(time, np.exp(-estimate_decay_rate(active) * time / 1000), ":", color=f"C{column}")
            for t, reference in SURVIVAL_REFERENCE[name].items():
                section.add_score(f"Alive after {t} units, {name}", active[:, t // INTERVAL], reference)
            section.add_score(f"Rotors at the start, {name}", count_rotors(tissue, model, states))
            section.add_score(f"Decay rate in 1,000 units, {name}", active, statistic=estimate_decay_rate)
        grid[0, 2].set(yscale="log", xlabel="Time", ylabel="Share alive")
        grid[0, 2].legend()
    correct = run_classifier_two_sample_test(images[0], images[1], resolve_torch_device(study.device), study.seed)
    section.add_score("Accuracy of a ResNet-18 on 8-bit pictures (chance is 0.5; the paper's reached 0.997)", correct)


def evaluate_parameter_grid(study: Study, section: Section) -> None:
    tissue, pairs, count = cv.Tissue.sheet(), list(product(K_VALUES, EPS0_VALUES)), max(2, study.run_count // 2)
    models = [cv.AlievPanfilov(k=k, eps0=eps0) for k, eps0 in pairs]
    errors = np.zeros((count, len(pairs), len(pairs)))
    section.add_text(
        "Each clip's last frame against the solver, run from its first with each pair. * was never trained near. "
        f"The clips took {study.steps} steps. The reference took 16, and had 32 clips for each pair."
    )
    with section.add_figure(len(EPS0_VALUES), len(K_VALUES), 2.1) as grid:
        for index, (axes, model) in enumerate(zip(grid.T.ravel(), models, strict=True)):
            for run in range(count):
                clip = study.generate_clip(tissue, model, study.seed + run * len(pairs) + index)
                solved = cv.simulate_batch(tissue, models, clip[0], 12, 12)
                errors[run, index] = compute_rms(solved.u[:, -1] - clip.u[-1])
            plot_frame(axes, clip.u[-1], f"{model.k:g}, {model.eps0:g}{' *' * (pairs[index] in HELD_OUT)}")
    with section.add_figure(1, 1, 5) as grid:
        grid[0, 0].figure.colorbar(grid[0, 0].imshow(errors.mean(0)), label="RMSE")
        grid[0, 0].set(xlabel="The solver's pair", ylabel="The network's pair")
    held_out = [pairs.index(pair) for pair in HELD_OUT]
    for name, rows, reference in (("all 20 pairs", [*range(len(pairs))], 0.020), ("the 5 held out", held_out, np.nan)):

        def count_matches(cases: np.ndarray, rows: list[int] = rows) -> int:
            return (cases.mean(0).argmin(1)[rows] == rows).sum()

        section.add_score(f"RMSE with its own pair, {name}", errors[:, rows, rows].mean(1), reference)
        section.add_score(f"Matched best by their own values, of {name}", errors, len(rows), count_matches)
