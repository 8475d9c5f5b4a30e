import shutil
from itertools import combinations
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import cardioviz as cv
from cardioviz.ppg.networks import Discriminator, Generator
from cardioviz.ppg.screener import load_screener
from cardioviz_training import report
from cardioviz_training.ppg import examples, rhythm_pipeline
from cardioviz_training.ppg.data import FOLD_COUNT, Split, load_beat_records, load_subjects, split_subjects
from cardioviz_training.ppg.report import write_ppg_report
from cardioviz_training.ppg.rhythm_examples import DATABASES
from cardioviz_training.ppg.scoring import Predictions
from cardioviz_training.recipe import Recipe


def test_paper_width_matches_table_two():
    generator = Generator(64)
    assert [layer.out_channels for layer in generator.down] == [64, 128, 256, 512, 512, 512, 512]
    assert [layer.out_channels for layer in generator.up] == [512, 512, 512, 256, 128, 64, 1]
    assert [layer.out_channels for layer in list(Discriminator(64))[::2]] == [64, 128, 256, 512, 1]
    assert 2 * sum(weight.numel() for weight in generator.parameters()) == pytest.approx(21e6, rel=0.02)


def test_subsets_are_disjoint_and_each_subject_is_tested_once(ppg_data):
    subjects = load_subjects(ppg_data)
    splits = [split_subjects(subjects, fold) for fold in range(FOLD_COUNT)]
    assert sorted(subject.name for split in splits for subject in split.test) == sorted(
        subject.name for subject in subjects
    )
    assert sum(subject.af for subject in subjects) == 14
    for split in (*splits, split_subjects(subjects, None), load_beat_records(ppg_data)):
        subsets = [{subject.name.replace("202", "201") for subject in subset} for subset in vars(split).values()]
        assert not any(first & second for first, second in combinations(subsets, 2))


def test_default_networks_separate_af_from_premature_beats_in_test_records(ppg_data):
    screener, mix = load_screener(), {"af": 0.5, "premature": 0.5}
    windows, *labels = examples.simulate_windows(
        load_beat_records(ppg_data).test, 400, np.random.default_rng(0), mix, vary_speed=False
    )
    assert (
        Predictions(
            screener.predict_af(screener.denoise(windows), screener.detect_pulse(windows)), *labels
        ).compute_auroc()
        > 0.9
    )


def test_operating_points_of_a_known_roc_curve():
    p_af = np.r_[np.arange(10), np.arange(10) + 5.5] / 15
    metrics = Predictions(p_af, np.arange(20) >= 10, np.zeros(20)).compute_metrics()
    assert metrics["Sens. at 80% spec."] == metrics["Spec. at 80% sens."] == pytest.approx(0.8)
    assert metrics["MCC at 80% spec."] == pytest.approx(0.6)


@pytest.mark.slow
def test_report_trains_five_folds_and_writes_every_table(ppg_data, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "RESAMPLES", 10)
    monkeypatch.setattr("cardioviz_training.ppg.tasks.POOL_STEPS", 4)
    for module in ("scoring", "report"):
        monkeypatch.setattr(f"cardioviz_training.ppg.{module}.NOISE_LEVELS", (0.0, 0.1))
    markdown = write_ppg_report(ppg_data, tmp_path, Recipe(40, batch=16, rate=1e-4, start="shipped")).read_text("utf-8")
    assert markdown.count("\n## ") == 6
    assert markdown.count("![](") == 4
    assert "At noise 0.1 the GAN's AUROC is" in markdown
    table = pd.read_csv(tmp_path / "part-1.csv", index_col=0)
    assert table.loc["Clean", "Windows"] == 1147
    assert table.loc["Clean", "AUROC"] > 0.97
    assert cv.ppg.screen(cv.ppg.simulate("af", 2), weights=tmp_path / "fold-3.safetensors").burden == 1


def test_rhythm_training_writes_weights_that_screen(ppg_data, tmp_path):
    for database, name in (("afdb", "04043"), ("mitdb", "207"), ("nsrdb", "16265"), ("svdb", "800")):
        (tmp_path / database).mkdir()
        for path in (ppg_data / database).glob(f"{name}.*"):
            shutil.copy(path, tmp_path / database)
    records = load_beat_records(tmp_path, DATABASES).train
    with mock.patch.object(rhythm_pipeline, "load_beat_records", return_value=Split(records, records, [])):
        path = rhythm_pipeline.train_rhythm(tmp_path, tmp_path / "run", Recipe(128, rate=1e-5, start="shipped"))
    result = cv.ppg.screen(recording := cv.ppg.simulate("sinus", 1), threshold=1, weights=path)
    assert result.origin.weights != cv.ppg.screen(recording).origin.weights
    np.testing.assert_allclose(result.heart_rate, 75, rtol=0.03)
