from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import cardioviz as cv
from cardioviz.ppg.haemodynamics import compute_amplitudes
from cardioviz.ppg.variability import compute_variability

RATE = 64
RISE_SECONDS = 0.15 * (1 - 0.5**0.5)  # from the onset to the steepest point of `make_signal`'s pulse


def make_signal(onsets, seconds, amplitudes=1.0):
    """An analytic pulse shape that the simulator does not have."""
    elapsed = (np.arange(round(seconds * RATE))[:, None] / RATE - onsets).clip(0)
    shape = (elapsed / 0.15) ** 2 * np.exp(2 - 2 * elapsed / 0.15) + 0.3 * np.exp(-(((elapsed - 0.42) / 0.12) ** 2))
    return (shape * amplitudes).sum(1)


def screen_onsets(onsets, seconds, amplitudes=1.0):
    return cv.ppg.screen(cv.ppg.Recording(make_signal(onsets, seconds, amplitudes), RATE))


@pytest.fixture(scope="module")
def sinus():
    return screen_onsets(np.arange(0.3, 250, 0.8), 250)


def replace_probabilities(result, p_af):
    p_af = np.array(p_af, float)
    p_rhythms, fault = np.c_[1 - p_af, 0 * p_af, 0 * p_af, p_af], np.where(np.isnan(p_af), "pulseless", "")
    return replace(result, p_af=p_af, p_rhythms=p_rhythms, fault=fault, beats_changed=0 * p_af, heart_rate=70 + p_af)


def test_early_beats_are_weak_or_missing_and_the_next_is_strong():
    np.testing.assert_allclose(compute_amplitudes(np.full(9, 0.8)), 1)
    weak, missing = (compute_amplitudes(np.array([0.8, 0.8, early, 1.6 - early, 0.8])) for early in (0.5, 0.3))
    assert missing[2] == 0 < weak[2] < 0.8
    assert missing[3] > weak[3] > 1.1


@pytest.mark.parametrize("seconds", [10, 25])
def test_four_rhythms_are_distinguished(seconds):
    intervals = {
        "sinus": 0.85 + 0.02 * np.sin(np.arange(99)),
        "premature": np.resize([0.85, 0.85, 0.85, 0.55, 1.15], 99),
        "tachycardia": np.full(99, 0.4),
        "af": 0.4 + np.random.default_rng(2).gamma(3, 0.1, 99),
    }
    for rhythm, values in intervals.items():
        table = screen_onsets(values.cumsum() - 1, seconds, compute_amplitudes(values)).table
        assert table["rhythm"].tolist() == [rhythm]
        assert table[["p_sinus", "p_premature", "p_tachycardia", "p_af"]].sum(axis=1)[0] == pytest.approx(1)


@settings(max_examples=12)
@given(st.floats(10, 90))
def test_windows_cover_the_whole_recording(seconds):
    result = screen_onsets(np.arange(0.3, seconds, 0.8), seconds)
    table = result.table
    assert table["duration"].sum() == pytest.approx(seconds, abs=0.14)
    assert table["duration"].between(10, 35).all()
    assert (table["rhythm"] == "sinus").all()
    np.testing.assert_allclose(table["heart_rate"], 75, rtol=0.02)
    assert np.isfinite(result.waveforms(0, 9)["raw"]).sum() == 32 * table["duration"].sum()


def test_pulse_times_and_labels_match_the_signal():
    intervals = np.full(60, 0.83)
    intervals[[10, 40]], intervals[[11, 41]] = 0.53, 1.13
    beats = screen_onsets(intervals.cumsum() - 0.4, 50, compute_amplitudes(intervals)).beats
    np.testing.assert_allclose(beats["time"], intervals.cumsum() - 0.4 + RISE_SECONDS, atol=0.04)
    assert np.flatnonzero(beats["label"] != "normal").tolist() == [10, 40]
    assert set(beats["label"]) == {"normal", "premature"}


def test_variability_of_a_sinusoidal_tachogram():
    intervals = 0.8 + 0.04 * np.sin(2 * np.pi * 0.2 * np.arange(200))  # 0.25 Hz
    (row,) = screen_onsets(intervals.cumsum() - 0.4, 150).variability.itertuples()
    assert (row.start, row.end) == (0, 150)
    assert row.mean_nn_ms == pytest.approx(800, abs=1)
    assert (row.sdnn_ms, row.rmssd_ms) == pytest.approx((40 / 2**0.5, 40 * 2**0.5 * np.sin(0.2 * np.pi)), rel=0.06)
    assert row.hf_ms2 == pytest.approx(40**2 / 2, rel=0.12)
    assert row.lf_hf < 0.02


def test_variability_excludes_premature_and_missed_beats():
    intervals = np.array([*[800.0] * 20, 500, 1100, *[800] * 10, 1600, *[800] * 10])
    labels = np.where(intervals == 500, "premature", "normal")
    beats = pd.DataFrame({"time": intervals.cumsum() / 1000, "interval_ms": intervals, "label": labels})
    assert compute_variability(beats, np.array([[0, 40]]))[["mean_nn_ms", "sdnn_ms"]].to_numpy().tolist() == [[800, 0]]


def test_isolated_af_makes_no_burden(sinus):
    for p_af in ([0, 0, 0, 0, 1, 0, 0, 0, 0, 0], [0, 1, np.nan, np.nan, 1, 0, 0, 0, 0, 0]):
        result = replace_probabilities(sinus, p_af)
        assert (result.burden, len(result.episodes)) == (0, 0)
        assert set(result.verdicts[result.p_af == 1]) == {"isolated"}
    assert np.isnan(replace_probabilities(sinus, [1]).burden)


def test_episode_needs_more_evidence_where_af_is_rare(sinus):
    assert len(replace_probabilities(sinus, [0.95] * 2 + [0] * 8).episodes) == 1
    assert len(replace_probabilities(sinus, [0.999] * 2 + [0] * 3000).episodes) == 0
    assert len(replace_probabilities(sinus, [0.999] * 3 + [0] * 3000).episodes) == 1


def test_rejected_recording_states_no_finding(sinus):
    result = replace_probabilities(sinus, [1, 1] + [np.nan] * 8)
    assert not result.trust.accepted
    assert result.findings == "No finding."
    assert np.isnan([result.burden, *result.burden_range]).all()
    assert result.episodes.empty


def test_corrections_change_the_findings_and_survive_saving(sinus, tmp_path):
    corrected = sinus.correct_window(2, "af").correct_window(3, "af").correct_window(9, "excluded")
    cv.save(corrected, tmp_path / "corrected.cardioviz")
    loaded = cv.load(tmp_path / "corrected.cardioviz")
    assert (sinus.burden, loaded.burden) == (0, 0.2)
    assert loaded.variability[["start", "end"]].to_numpy().tolist() == [[0, 50], [100, 225]]
    assert "Corrected windows: 3" in loaded.trust.reason
    pd.testing.assert_frame_equal(loaded.beats, corrected.beats)
    assert loaded.correct_window(9, None).rhythms[9] == "sinus"
    for window, label in ((10, "af"), (0, "flutter")):
        with pytest.raises(cv.InputError, match="must be"):
            sinus.correct_window(window, label)


@pytest.mark.parametrize("stride_hz", [0.9, 1.4])
def test_heart_rate_is_tracked_under_a_stronger_gait_that_never_reads_as_af(stride_hz):
    rng, time = np.random.default_rng(0), np.arange(150 * RATE) / RATE
    onsets = np.interp(np.arange(330), (120 * time + 0.1 * time**2) / 60, time)  # 120 to 150 a minute
    phases = 2 * np.pi * stride_hz * time[:, None] * [1, 2, 2]
    acceleration = 0.5 * np.sin(phases + np.arange(3)) + [0, 0, 1] + rng.normal(0, 0.02, phases.shape)
    signal = make_signal(onsets, 150) + np.sin(phases + 0.7) @ [0.8, 0.5, 0]
    table = cv.ppg.screen(cv.ppg.Recording(signal, RATE, acceleration=acceleration)).table
    assert set(table["verdict"]) == {"motion"}
    np.testing.assert_allclose(table["heart_rate"], 120 + 0.2 * (table["start"] + 12.5), rtol=0.02)
    assert "AF" not in cv.ppg.screen(cv.ppg.Recording(signal, RATE)).verdicts
    noise = cv.ppg.Recording(rng.normal(size=len(time)), RATE, acceleration=acceleration)
    assert np.isnan(cv.ppg.screen(noise).heart_rate).all()


def test_channels_are_combined_whatever_their_gain_and_polarity():
    pulse, noise = make_signal(np.arange(0, 60, 0.8), 60), np.random.default_rng(0).normal(size=(60 * RATE, 3))
    channels = np.c_[pulse + 0.2 * noise[:, 0], 900 - 50 * (pulse + 0.2 * noise[:, 1]), 99 * noise[:, 2], 0 * pulse]
    assert np.corrcoef(cv.ppg.Recording(channels, RATE).signal, pulse)[0, 1] > np.corrcoef(channels[:, 0], pulse)[0, 1]
    with pytest.raises(cv.InputError, match="share no pulse"):
        cv.ppg.Recording(noise, RATE)
    with pytest.raises(cv.InputError, match=r"acceleration must have shape \(3840, 3\)"):
        cv.ppg.Recording(pulse, RATE, acceleration=noise.T)


def test_report_is_one_page(sinus, tmp_path):
    cv.write_ppg_report(replace(sinus, recording=replace(sinus.recording, name="$\\x$")), tmp_path / "night.pdf")
    assert b"/Count 1 " in (tmp_path / "night.pdf").read_bytes()
    with pytest.raises(cv.InputError, match="exists"):
        cv.write_ppg_report(sinus, tmp_path / "night.pdf")


def test_real_af_is_told_from_premature_beats(ppg_data):
    labels, p_af = [], []
    for path in sorted(ppg_data.glob("liu2022/*.npz"))[::2]:
        with np.load(path) as patient:
            selected = np.flatnonzero(np.isin(patient["label"], [1, 2, 5]))[::5]
            labels += list(patient["label"][selected] == 5)
            p_af += [cv.ppg.screen(cv.ppg.Recording(strip, 100)).p_af[0] for strip in patient["ppg"][selected]]
    assert roc_auc_score(labels, np.nan_to_num(p_af, nan=0.5)) > 0.88


def test_real_runner_has_a_heart_rate_and_no_af(ppg_data):
    from scipy.io import loadmat

    recording = cv.ppg.read(path := ppg_data / "bami1" / "Subject_1.mat", rate=50)
    truth, result = loadmat(path, squeeze_me=True), cv.ppg.screen(recording)
    errors = abs(result.heart_rate / pd.Series(truth["bpmECG"]).groupby(truth["timeECG"] // 25).median() - 1)
    assert (errors < 0.1).mean() > 0.8
    assert not (errors > 0.1).any()
    assert "AF" not in (*result.verdicts, *cv.ppg.screen(replace(recording, acceleration=None)).verdicts)
