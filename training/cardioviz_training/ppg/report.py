"""Tables III to V and figures 2 to 6 of Zhang, Liu and Wang (2023), and further evaluations."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from sklearn.metrics import roc_curve

import cardioviz as cv
from cardioviz.core.calibration import bin_error_by_entropy, compute_risk_coverage, find_misclassified
from cardioviz.core.entropy import compute_entropy
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.ppg.screener import load_screener
from cardioviz.ppg.windows import WINDOW_RATE, WINDOW_SAMPLES
from cardioviz_training.ppg import examples
from cardioviz_training.ppg.data import FOLD_COUNT, load_beat_records, load_subjects, split_subjects
from cardioviz_training.ppg.pipeline import PAPER_NOISE, train_ppg
from cardioviz_training.ppg.scoring import NOISE_LEVELS, REFERENCE_METHOD, CrossValidation, Predictions, cross_validate
from cardioviz_training.recipe import Recipe
from cardioviz_training.report import Section

HEADING = """# The PPG networks on real subjects

Five folds by subject of MIMIC PERform AF (Charlton et al. 2022, ODbL), with beat times from the MIT-BIH databases
(Moody and Mark; PhysioNet, ODC-By). Every window without a gap counts, however poor. Noise is 0.10 unless stated.
`low` and `high` bound a 95% interval of the AUROC, from a bootstrap over subjects."""


def write_ppg_report(data: Path, directory: Path, recipe: Recipe, progress: Reporter = ignore_progress) -> Path:
    """Train the five folds in `directory`, or resume them, and write report.md there."""
    weights = [
        train_ppg(data, directory, recipe, fold, lambda state: progress(Progress((fold + state.done) / FOLD_COUNT)))  # noqa: B023
        for fold in range(FOLD_COUNT)
    ]
    validation = cross_validate(data, weights, recipe.seed)
    writers = {
        "Table III and figures 2, 3 and 6: classification": partial(_add_classification, validation),
        "Table IV and figure 4: calibration": partial(_add_calibration, validation),
        "Table V and figure 5: what is retained": partial(_add_retention, validation),
        "Noise, against a plain filter": partial(_add_noise_sweep, validation),
        "AF against frequent premature beats": partial(_add_premature_beats, data, weights),
        "The whole pipeline, with its defaults": partial(_add_default_pipeline, data, weights),
    }
    for number, (title, write) in enumerate(writers.items(), 1):
        write(section := Section(directory, f"part-{number}", title))
        path = section.write(HEADING)
    return path


def _get_conditions(validation: CrossValidation) -> dict[str, Predictions]:
    clean, denoised = validation.get_predictions(0, "none"), validation.get_predictions(PAPER_NOISE, "GAN")
    retained = validation.get_predictions(PAPER_NOISE, "GAN", retained_only=True)
    return {
        "Clean": clean,
        "Noisy": validation.get_predictions(PAPER_NOISE, "none"),
        "Denoised": denoised,
        "Denoised, surest 75%": denoised.select_confident(0.75),
        "Denoised, under validation's 75% threshold": retained,
        "Clean, surest 75%": clean.select_confident(0.75),
        "Low-pass": validation.get_predictions(PAPER_NOISE, "low-pass"),
        "Clean, through the denoiser": validation.get_predictions(0, "GAN"),
        "Clean, not tempered by the pulse check": validation.get_predictions(0, "no pulse check"),
        "Denoised, not tempered by the pulse check": validation.get_predictions(PAPER_NOISE, "no pulse check"),
    }


def _add_classification(validation: CrossValidation, section: Section) -> None:
    conditions = _get_conditions(validation)
    rows = [
        {"Condition": name, "Windows": len(result.af)} | result.compute_auroc_interval() | result.compute_metrics()
        for name, result in conditions.items()
    ]
    section.add_table(table := pd.DataFrame(rows))
    waveforms, denoised = validation.waveforms, conditions["Denoised"]
    with section.add_figure(3, 1, 3.4) as grid:
        grid[0, 0].figure.set_size_inches(11, 6)
        indices = *np.flatnonzero(waveforms["af"])[[0, -1]], np.argmin(waveforms["af"])
        for axes, index in zip(grid[:, 0], indices, strict=True):
            for name, style in {"noisy": {"color": "0.8"}, "denoised": {}, "clean": {"color": "k", "ls": ":"}}.items():
                axes.plot(np.arange(WINDOW_SAMPLES) / WINDOW_RATE, waveforms[name][index], lw=1, label=name, **style)
            axes.set(ylabel="AF" if waveforms["af"][index] else "Not AF")
        axes.set(xlabel="Seconds")
        axes.legend(ncols=3)
    with section.add_figure(1, 3, 4.2) as ((roc, histogram, bars),):
        for name, result in list(conditions.items())[:4]:
            roc.plot(*roc_curve(result.af, result.p_af)[:2], label=name)
        roc.set(xlabel="False alarms", ylabel="Sensitivity")
        wrong = find_misclassified(denoised.p_af, denoised.af)
        entropies = compute_entropy(denoised.p_af)
        histogram.hist([entropies[~wrong], entropies[wrong]], 20, range=(0, 1), log=True, label=["right", "wrong"])
        histogram.set(xlabel="Entropy (bits)", ylabel="Denoised windows")
        table[:4].drop(columns=["Windows", "low", "high"]).set_index("Condition").T.plot.barh(ax=bars, legend=False)
        for axes in (roc, histogram):
            axes.legend()


def _add_calibration(validation: CrossValidation, section: Section) -> None:
    conditions = _get_conditions(validation)
    rows = [{"Condition": name} | result.compute_calibration() for name, result in conditions.items()]
    section.add_table(pd.DataFrame(rows))
    section.add_text("UCE is the distance from the dotted line, which calibrated chances stay below. Read it with ECE.")
    with section.add_figure(1, 3, sharey=True) as grid:
        for axes, (name, result) in zip(grid[0], conditions.items(), strict=False):
            for label, selected in {"all": result.af | True, "AF": result.af, "not AF": ~result.af}.items():
                bins = bin_error_by_entropy(result.p_af[selected], result.af[selected])
                axes.plot(bins.predicted, bins.observed, "o-", label=label)
            axes.plot([0, 1], [0, 0.5], "k:")
            axes.set(title=name, xlabel="Entropy (bits)", ylabel="Share wrong")
        axes.legend()


def _add_retention(validation: CrossValidation, section: Section) -> None:
    clean, noisy, denoised = list(_get_conditions(validation).values())[:3]
    rows = []
    for fraction in (1, 0.9, 0.75, 0.5, 0.25):
        retained = denoised.select_confident(fraction)
        row = {"Retained": f"{fraction:.0%}"} | retained.compute_auroc_interval()
        row |= retained.compute_metrics() if np.isfinite(retained.compute_auroc()) else {}
        rows.append(row | {"AUROC of clean, as many retained": clean.select_confident(fraction).compute_auroc()})
    section.add_table(pd.DataFrame(rows))
    entropies = compute_entropy(noisy.p_af), compute_entropy(denoised.p_af)
    correlations = (correlate(*entropies).statistic for correlate in (scipy.stats.pearsonr, scipy.stats.spearmanr))
    section.add_text("Noisy against denoised entropies: Pearson {:.2f}, Spearman {:.2f}.".format(*correlations))
    with section.add_figure(1, 2, 4.2) as ((scatter, risk),):
        scatter.plot(*entropies, ".", [0, 1], [0, 1], "k:", markersize=3)
        scatter.set(xlabel="Entropy, noisy", ylabel="Entropy, denoised")
        for name, result in {"clean": clean, "noisy": noisy, "denoised": denoised}.items():
            risk.plot(
                *compute_risk_coverage(compute_entropy(result.p_af), find_misclassified(result.p_af, result.af)),
                label=name,
            )
        risk.axhline(find_misclassified(denoised.p_af, denoised.af).mean(), color="0.6", ls=":", label="at random")
        risk.set(xlabel="Share retained", ylabel="Share wrong")
        risk.legend()


def _add_noise_sweep(validation: CrossValidation, section: Section) -> None:
    rows, errors = [], validation.windows.groupby(["noise", "treatment"])["error"].mean()
    for noise in NOISE_LEVELS:
        for treatment in ("none", "low-pass", "GAN", REFERENCE_METHOD):
            if (noise, treatment) in errors:
                result = validation.get_predictions(noise, treatment)
                row = {"Noise": noise, "Treatment": treatment} | result.compute_auroc_interval()
                if treatment != REFERENCE_METHOD:
                    row |= {
                        "AUROC, surest 75%": result.select_confident(0.75).compute_auroc(),
                        "ECE": result.compute_calibration()["ECE"],
                    }
                rows.append(row | {"Waveform error": errors[noise, treatment]})
    section.add_table(pd.DataFrame(rows))
    for noise in NOISE_LEVELS[1:]:
        denoised, filtered = validation.get_predictions(noise, "GAN"), validation.get_predictions(noise, "low-pass")
        difference, low, high = _compare_auroc(denoised, filtered)
        comparison = "better than" if low > 0 else "worse than" if high < 0 else "no better than"
        estimate = f"{difference:+.4f} ({low:+.4f} to {high:+.4f})"
        section.add_text(f"At noise {noise} the GAN's AUROC is {comparison} the filter's: {estimate}.")
    if (0, REFERENCE_METHOD) not in errors:
        section.add_text("NeuroKit2 is not installed, so it is left out.")


def _compare_auroc(first: Predictions, second: Predictions) -> tuple[float, float, float]:
    """Return the paired AUROC difference and its interval."""
    return first.bootstrap_subjects(
        lambda selected: first.select(selected).compute_auroc() - second.select(selected).compute_auroc()
    )


def _add_premature_beats(data: Path, weights: list[Path], section: Section) -> None:
    section.add_text("Held-out MIT-BIH records through the simulator; a tenth of the beats or more are premature.")
    folds = []
    for fold, screener in enumerate(map(load_screener, weights)):
        mix, rng = {"af": 0.5, "premature": 0.5}, np.random.default_rng(fold)
        windows, *labels = examples.simulate_windows(load_beat_records(data).test, 400, rng, mix, vary_speed=False)
        folds.append((screener.predict_af(screener.denoise(windows), screener.detect_pulse(windows)), *labels))
    result = Predictions(*map(np.concatenate, zip(*folds, strict=True)))
    row = {"Records": len(set(result.subject))} | result.compute_auroc_interval() | result.compute_metrics()
    section.add_table(pd.DataFrame([row]))


def _add_default_pipeline(data: Path, weights: list[Path], section: Section) -> None:
    rows = []
    for noise in NOISE_LEVELS:
        results = [
            cv.ppg.screen(subject, noise=noise, weights=path)
            for fold, path in enumerate(weights)
            for subject in split_subjects(load_subjects(data), fold).test
        ]
        table = pd.concat([result.table for result in results])
        accepted = table[table["accepted"]]
        row = {"Noise": noise, "Windows": len(table), "Accepted": len(accepted) / len(table)}
        row["Wrong among them"] = ((accepted["verdict"] == "AF") != accepted["true_af"]).mean()
        rejections = Counter(table["verdict"][~table["accepted"]]).most_common()
        rows.append(row | {"Rejected": ", ".join(f"{count} {kind}" for kind, count in rejections)})
    section.add_table(pd.DataFrame(rows))
