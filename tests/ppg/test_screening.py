from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import cardioviz as cv
from cardioviz.cli import app
from cardioviz.ppg.beats import compute_changed_fraction, compute_slopes
from cardioviz.ppg.screener import Screener
from cardioviz.ppg.windows import preprocess_windows

TIME = np.arange(800) / 32


@pytest.fixture(scope="module")
def recording():
    return cv.ppg.simulate("paroxysmal", minutes=30, seed=1)


@pytest.fixture(scope="module")
def result(recording):
    return cv.ppg.screen(recording)


def make_pulses(times):
    return np.exp(-(((TIME[:, None] - times) / 0.12) ** 2)).sum(1)[None]


@given(st.floats(20, 1000), st.floats(1, 3))
def test_preprocessing_keeps_the_pulse_and_removes_drift_and_hum(rate, frequency):
    def make_sine(time):
        return np.sin(2 * np.pi * frequency * time)

    time = (np.arange(round(25 * rate)) + 0.5) * 25 / round(25 * rate)
    hum = np.sin(2 * np.pi * 50 * time) * (rate > 120)
    window = preprocess_windows((1e4 + 3 * time + np.sin(0.4 * time) + hum + make_sine(time))[None])[0]
    assert (window.min(), window.max()) == (0, 1)
    assert np.corrcoef(window[32:-32], make_sine(TIME + 1 / 64)[32:-32])[0, 1] > 0.995


def test_paroxysmal_recording_gives_episodes_and_burden(recording, result):
    table, labels = result.table, recording.get_window_labels()
    assert list(table)[:5] == ["start", "p_af", "entropy", "accepted", "reason"]
    assert table["accepted"].mean() > 0.85
    assert ((table["verdict"] == "AF") == labels)[table["accepted"]].mean() > 0.97
    assert result.burden == pytest.approx(recording.af.mean(), abs=0.05)
    np.testing.assert_allclose(
        result.episodes[["start", "end"]].to_numpy().ravel(), np.flatnonzero(np.diff(recording.af)) / 32, atol=50
    )
    assert result.trust.accepted


@pytest.mark.parametrize("rhythm", ["sinus", "af", "premature"])
def test_only_af_is_classified_as_af(rhythm):
    results = [cv.ppg.screen(cv.ppg.simulate(rhythm, 2.5, 50 + 4 * seed, seed=seed)) for seed in range(20)]
    verdicts = np.concatenate([result.verdicts for result in results])
    assert (verdicts == ("AF" if rhythm == "af" else "not AF")).mean() > 0.75
    assert (verdicts == ("not AF" if rhythm == "af" else "AF")).mean() < 0.03


def test_heart_rate_matches_the_simulation():
    heart_rates = np.arange(45, 160, 2)
    estimates = [
        np.nanmedian(cv.ppg.screen(cv.ppg.simulate("sinus", 2, heart_rate, seed=heart_rate)).heart_rate)
        for heart_rate in heart_rates
    ]
    assert (abs(estimates / heart_rates - 1) < 0.02).mean() > 0.8
    assert (abs(estimates / heart_rates - 1) < 0.05).mean() > 0.95  # a fifth of the simulated sensors ring


def test_noise_between_slow_beats_does_not_raise_the_heart_rate():
    results = [cv.ppg.screen(cv.ppg.simulate("sinus", 2.5, 45, noise=0.08, seed=seed)) for seed in range(25)]
    estimates = np.concatenate([result.heart_rate[np.isfinite(result.heart_rate)] for result in results])
    assert len(estimates) > 30
    assert (abs(estimates / 45 - 1) < 0.1).mean() > 0.9


@pytest.mark.parametrize("rate", [32, 125])
@pytest.mark.parametrize("kind", ["white", "pink", "brown", "constant", "nan"])
def test_pulseless_windows_are_rejected(kind, rate):
    count = 400 * 25 * rate
    spectrum = scipy.fft.rfft(np.random.default_rng(5).standard_normal(count, np.float32))
    slope = {"pink": 0.5, "brown": 1}.get(kind, 0)
    signal = scipy.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** slope)
    signal = {"constant": np.full(count, 7.0), "nan": np.full(count, np.nan)}.get(kind, signal)
    result = cv.ppg.screen(cv.ppg.Recording(signal, rate))
    assert len(result.table) == 400
    assert not result.accepted.any()
    assert (result.verdicts == {"constant": "flat", "nan": "gap"}.get(kind, "pulseless")).mean() > 0.95
    assert not result.trust.accepted
    assert np.isnan(result.burden)


def test_each_fault_affects_only_its_window(recording, result):
    signal = recording.signal.copy()
    signal[1200] = np.nan
    signal[2500:2650] = signal[2500]
    signal[4000:4800] = signal[4000:4800].clip(max=np.quantile(signal[4000:4800], 0.8))
    original = signal.copy()
    corrupted = cv.ppg.screen(cv.ppg.Recording(signal, 32))
    assert corrupted.verdicts[[1, 3, 5]].tolist() == ["gap", "flat", "clipped"]
    assert np.isnan(corrupted.p_af[[1, 3, 5]]).all()
    np.testing.assert_allclose(np.delete(corrupted.p_af, [1, 3, 5]), np.delete(result.p_af, [1, 3, 5]), atol=1e-4)
    np.testing.assert_array_equal(signal, original)


def test_added_and_removed_beats_are_counted():
    beats = np.arange(1, 21) * 1.2
    complete, incomplete, shifted = (
        compute_slopes(make_pulses(times)) for times in (beats, np.delete(beats, [3, 7, 8, 15]), beats + 0.05)
    )
    assert compute_changed_fraction(incomplete, complete) == pytest.approx(4 / 20)
    assert compute_changed_fraction(complete, incomplete) == pytest.approx(4 / 16)
    assert compute_changed_fraction(complete, shifted) == 0


def test_denoiser_that_fabricates_a_regular_rhythm_is_rejected(monkeypatch):
    monkeypatch.setattr(
        Screener,
        "denoise",
        lambda self, windows: np.repeat(preprocess_windows(make_pulses(np.arange(30) * 0.8)), len(windows), 0),
    )
    assert set(cv.ppg.screen(cv.ppg.simulate("af", 2.5, noise=0.1)).verdicts) == {"changed"}


@settings(max_examples=8)
@given(st.floats(20, 500), st.floats(-6, 6), st.sampled_from([-1, 1]))
def test_verdicts_do_not_depend_on_rate_scale_or_polarity(recording, result, rate, power, sign):
    signal = scipy.signal.resample(recording.signal.astype(float), round(recording.duration * rate))
    transformed = cv.ppg.Recording(sign * 10**power * (signal + 300), len(signal) / recording.duration)
    assert transformed.inverted == (sign < 0)
    assert (cv.ppg.screen(transformed).verdicts == result.verdicts).mean() >= 0.95


def test_real_subjects_are_upright_and_invariant_to_resampling_and_inversion(ppg_data):
    matches = []
    for path in sorted(ppg_data.glob("mimic_perform_af/*.hea"))[::3]:
        recording = cv.ppg.read(path)
        transformed = cv.ppg.Recording(
            2e4 - 900 * np.interp(np.arange(76_800) * 125 / 64, np.arange(150_001), recording.signal), 64
        )
        matches.append(cv.ppg.screen(recording).verdicts == cv.ppg.screen(transformed).verdicts)
        assert not recording.inverted or "non_af_012" in path.name  # this subject has almost no pulse
    assert np.mean(matches) >= 0.95


def test_rule_thresholds_are_independent_of_the_recording(recording):
    noisy = cv.ppg.screen(recording, noise=0.3)
    fractions = [noisy.judged(retain=fraction).accepted.mean() for fraction in (0.25, 0.75, 1)]
    assert fractions[0] < fractions[1] < fractions[2]
    assert fractions[1] < 0.6
    assert noisy.judged(retain=0.75).threshold == cv.ppg.screen(recording, retain=0.75).threshold
    table = noisy.judged(threshold=0.3).table
    assert table["entropy"][table["accepted"]].max() <= 0.3 < table["entropy"][table["verdict"] == "uncertain"].min()
    sensitive = noisy.judged(costs=cv.ppg.Costs(miss=200, false_alarm=2, rejection=1))
    assert noisy.p_af[sensitive.verdicts == "not AF"].max(initial=0) <= 1 / 200
    assert noisy.p_af[sensitive.verdicts == "AF"].min() >= 0.5


def test_waveforms_are_reproducible_and_denoising_reduces_error(recording):
    noisy = cv.ppg.screen(recording, noise=0.2, seed=3)
    waveforms = noisy.waveforms(4, 20)
    np.testing.assert_array_equal(waveforms["raw"][3], noisy.waveforms(7, 8)["raw"][0])
    assert (
        np.nanmean(abs(waveforms["denoised"] - waveforms["clean"]))
        < 0.55 * abs(waveforms["raw"] - waveforms["clean"]).mean()
    )


def test_episode_spans_a_short_gap_but_no_other_rhythm(result):
    p_af = np.array([1, 1, np.nan, 1, 0, 1, 1, *[np.nan] * 5, 1, 0, 1])
    screening = replace(result, p_af=p_af, fault=np.where(np.isnan(p_af), "gap", ""), beats_changed=0 * p_af)
    assert screening.episodes[["start", "end", "seconds_seen"]].to_numpy().tolist() == [[0, 100, 75], [125, 175, 50]]
    assert screening.burden == pytest.approx(9 / 15)  # the last two AF windows are isolated
    assert screening.burden_range == pytest.approx((5 / 15, 13 / 15))


def test_burden_excludes_long_signal_loss(result):
    p_af = np.array([*[1] * 16, *[np.nan] * 200, *[0] * 56])
    screening = replace(result, p_af=p_af, fault=np.where(np.isnan(p_af), "flat", ""), beats_changed=0 * p_af)
    assert (screening.burden, *screening.burden_range) == pytest.approx([16 / 72] * 3, abs=1e-9)


def test_short_episode_is_not_extrapolated_through_a_long_uncertain_run(result):
    p_af = np.array([*[0] * 36, 1, 1, *[0.5] * 72])
    screening = replace(result, p_af=p_af, fault=np.full(110, ""), beats_changed=0 * p_af)
    assert np.isnan(screening.burden)
    assert not screening.trust.accepted
    assert "For 65% of the time" in screening.trust.reason


def test_rhythm_dependent_rejection_does_not_bias_the_burden():
    errors = []
    for recording in (cv.ppg.simulate("paroxysmal", 30, seed=seed) for seed in range(8)):
        noisy, labels = cv.ppg.screen(recording, noise=0.21), recording.af.mean()
        if noisy.trust.accepted:
            assert noisy.burden_range[0] - 0.03 < labels < noisy.burden_range[1] + 0.03
        if noisy.burden > 0:  # interpolation needs some accepted AF
            errors.append([noisy.burden - labels, (noisy.verdicts == "AF")[noisy.accepted].mean() - labels])
    burden_error, accepted_only_error = np.abs(errors).mean(0)
    assert burden_error < min(0.04, accepted_only_error / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.ppg.screen(cv.ppg.Recording(np.ones(998), 100)), "too short to screen: it lasts 9.9 s"),
        (lambda: cv.ppg.Recording(np.full(900, 70), 1), "heart-rate series"),
        (lambda: cv.ppg.Recording(np.ones((3, 900)), 32), "one channel"),
        (lambda: cv.ppg.Recording(np.ones(900), None), "rate is unknown"),
        (lambda: cv.ppg.Recording(np.broadcast_to(np.float32(0), 10**8), 32), "limits are 31 days"),
        (lambda: cv.ppg.screen(np.ones(900)), "must be a Recording"),
        (lambda: cv.ppg.screen(cv.ppg.simulate(minutes=1), 0.5, 0.5), "one rule only"),
        (lambda: cv.ppg.screen(cv.ppg.simulate(minutes=1), retain=75), "at most 1"),
        (lambda: cv.ppg.screen(cv.ppg.simulate(minutes=1), weights=__file__), "no safetensors file"),
        (lambda: cv.ppg.simulate(minutes=1).labelled([[70, 90]]), "does not lie within"),
    ],
)
def test_invalid_input_error_names_the_cause(call, message):
    with pytest.raises(cv.InputError, match=message):
        call()


def test_command_continues_after_an_invalid_file_and_escapes_formulas(recording, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("=a", "=a/b"):
        (tmp_path / directory).mkdir()
        np.savetxt(
            f"{directory}/night.csv", np.c_[np.arange(len(recording.signal)) / 32, recording.signal], delimiter=","
        )
    (tmp_path / "=a/notes.txt").write_text("slept well")
    invocation = CliRunner().invoke(app, ["ppg", "=a", "-o", "out"])
    assert str(invocation.exception) == "1 of 3 files could not be screened."
    assert "not a medical device" in invocation.output
    summary = pd.read_csv("out/summary.csv")
    assert summary["file"].tolist() == ["'=a/b/night.csv", "'=a/night.csv", "'=a/notes.txt"]
    assert summary["burden"][0] == pytest.approx(result.burden)
    tables = [pd.read_csv(path) for path in tmp_path.glob("out/*.windows.csv")]
    assert [table["verdict"].tolist() for table in tables] == [result.verdicts.tolist()] * 2
    assert "exists" in str(CliRunner().invoke(app, ["ppg", "=a", "-o", "out"]).exception)
    overwrite_input = ["ppg", "=a/night.csv", "-o", "=a/night.csv", "--overwrite"]
    assert "is an input recording" in str(CliRunner().invoke(app, overwrite_input).exception)
