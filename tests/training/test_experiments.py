import numpy as np
import pandas as pd
import pytest
import scipy
from typer.testing import CliRunner

import cardioviz as cv
from cardioviz_training.cli import app
from cardioviz_training.experiments import generation, resnet
from cardioviz_training.experiments.perceptual import compute_perceptual_error
from cardioviz_training.experiments.study import Study
from cardioviz_training.report import compute_bootstrap_interval


def test_bootstrap_interval_of_a_mean_matches_the_normal_interval():
    values = np.random.default_rng(0).normal(3, 2, 400)
    assert compute_bootstrap_interval(values) == pytest.approx(
        values.mean() + np.array([0, -1.96, 1.96]) * values.std() / 20, abs=0.02
    )


def test_decay_rate_is_recovered_from_censored_lifetimes():
    lifetimes = np.random.default_rng(0).exponential(1500, 20_000)
    assert generation.estimate_decay_rate(lifetimes[:, None] > np.arange(0, 2001, 100)) == pytest.approx(
        1000 / 1500, rel=0.03
    )


def test_perceptual_error_ranks_small_distortions_below_other_waves(settled_states):
    u = settled_states[0].u
    shifted, blurred = np.roll(u, 1, 0), scipy.ndimage.gaussian_filter(u, 3)
    blurred = u + (blurred - u) * np.linalg.norm(shifted - u) / np.linalg.norm(blurred - u)
    same, *errors, other = compute_perceptual_error(
        np.array([u, shifted, blurred, settled_states[1].u]), np.array([u] * 4)
    )
    assert same == 0 < min(errors) <= max(errors) < other / 3


def test_classifier_is_a_resnet18_and_separates_different_distributions(monkeypatch):
    assert (
        sum(weight.numel() for weight in resnet.build_classifier(0).parameters())
        == 11_689_512 - 999 * 513 - 2 * 64 * 49
    )
    monkeypatch.setattr(resnet, "EPOCH_COUNT", 6)
    first, second = np.random.default_rng(0).random((2, 64, 16, 16), np.float32)
    assert resnet.run_classifier_two_sample_test(first, second.cumsum(1), "cpu", 0).mean() > 0.9


@pytest.mark.parametrize(
    ("figure", "measure", "bound"),
    [("3", "RMSE, two surfaces, regression", 0.2), ("8", "RMSE with its own pair, all 20 pairs", 0.04)],
)
@pytest.mark.slow
def test_evaluate_writes_the_figure_and_its_scores(tmp_path, figure, measure, bound):
    run = CliRunner().invoke(app, ["evaluate", str(tmp_path), "--only", figure, "--runs", "2"], catch_exceptions=False)
    assert "report.md" in run.output
    score = pd.read_csv(tmp_path / f"figure-{figure}.csv", index_col=0).loc[measure]
    assert 0 < score["low"] <= score["value"] <= score["high"] < bound
    assert f"![](figure-{figure}-1.png)" in (tmp_path / "report.md").read_text("utf-8")


def test_study_passes_its_step_count_to_generate():
    case = cv.Tissue.sheet(64), cv.AlievPanfilov.preset("chaotic")
    assert np.array_equal(Study().generate_clip(*case, 1).u, cv.generate(*case, seed=1, method="network").u)
    assert np.array_equal(
        Study(steps=4).generate_clip(*case, 1).u, cv.generate(*case, seed=1, method="network", steps=4).u
    )
