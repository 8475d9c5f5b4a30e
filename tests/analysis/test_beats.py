"""Beats as the unit of analysis, against synthetic recordings whose every property is known."""

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

import cardioviz as cv
from analysis.simulated_camera import match_rotors, record, simulate_paced
from analysis.synthetic import make_spiral
from cardioviz import analysis

SHAPE, RISE, TAU = (24, 28), 6.0, 25.0
ROWS, COLUMNS = np.indices(SHAPE)
DELAY = 0.4 * COLUMNS + 0.2 * ROWS


def make_transients(times, amplitudes=1.0, delay=DELAY, frame_count=900, tau=TAU):
    """Return a sum of linear rises, each at half height at one of `times`, with exponential decays."""
    amplitudes = amplitudes if np.ndim(amplitudes) else [amplitudes] * len(times)
    total = np.zeros((frame_count, *delay.shape), np.float32)
    for time, amplitude in zip(times, amplitudes, strict=True):
        age = np.arange(frame_count)[:, None, None] - time - delay - RISE / 2
        total += amplitude * np.where(age < 0, np.clip(1 + age / RISE, 0, 1), np.exp(-np.maximum(age, 0) / tau))
    return total


def get_duration(recovery):
    return RISE / 2 - TAU * np.log(1 - recovery / 100)


@settings(max_examples=8)
@given(st.integers(0, 170), st.integers(0, 100))
def test_average_map_is_of_the_first_whole_beat_wherever_the_recording_starts(start, seed):
    times = np.arange(-140, 1100, 170.0) - start
    waves = analysis.read(record(make_transients(times), 15, seed), interval_ms=1)
    table = analysis.detect_beats(waves)
    first = times[abs(times + np.median(DELAY) - table["time_ms"][0]).argmin()]
    assert -4 < first < 170 + 15
    np.testing.assert_allclose(table["cycle_length_ms"][1:], 170, atol=0.5)
    np.testing.assert_allclose(analysis.activation_time(waves), first + DELAY, atol=1.2)
    np.testing.assert_allclose(analysis.activation_time(waves, beat=2), first + 340 + DELAY, atol=2)


@pytest.mark.parametrize(("snr", "tolerance"), [(1000, 0.03), (30, 0.1)])
def test_shape_of_a_transient_matches_its_formula(snr, tolerance):
    waves = analysis.read(record(make_transients([50, 330, 610]), snr), interval_ms=1)
    expected = {
        analysis.compute_rise_time: 0.8 * RISE,
        analysis.compute_decay_time: TAU,
        analysis.apd: get_duration(90),
        analysis.compute_amplitude: 0.05 * np.median(waves.preprocessing.brightness),
    }
    for measure, value in expected.items():
        assert np.nanmedian(measure(waves)) == pytest.approx(value, rel=tolerance)
    assert np.nanmedian(analysis.compute_snr(waves)) == pytest.approx(snr, rel=0.25)


def test_steepest_upstroke_is_the_inflection_and_not_the_midpoint():
    age = (np.arange(400)[:, None, None] - 40 - DELAY) % 200
    signal = np.exp(-np.exp(-(age - 20) / 5)) * np.clip((120 - age) / 40, 0, 1)  # a Gompertz curve
    steepest, midpoint = (analysis.activation_time(signal, fiducial=name).values for name in ("steepest", "threshold"))
    np.testing.assert_allclose(steepest, 60 + DELAY, atol=0.1)
    np.testing.assert_allclose(midpoint, 60 + DELAY - 5 * np.log(np.log(2)), atol=0.1)


def test_small_premature_beat_is_its_own_row_and_stays_out_of_the_average():
    signal = make_transients([40, 200, 360, 400, 700], [1, 1, 1, 0.25, 1])
    waves = analysis.read(record(signal, 6), interval_ms=1)
    table = analysis.detect_beats(waves)
    np.testing.assert_allclose(table["time_ms"] - np.median(DELAY), [40, 200, 360, 400, 700], atol=1.5)
    assert table["coverage"].min() > 0.95
    assert np.isnan(table["apd90_ms"][2])
    assert np.nanmedian(analysis.apd(waves, recovery=50)) == pytest.approx(get_duration(50), rel=0.15)
    np.testing.assert_allclose(analysis.restitution(waves, recovery=50)["cycle_ms"][1:], [160, 160, 40, 300], atol=1.5)


def test_ectopic_beat_stays_out_of_the_average():
    signal = make_transients([40, 200, 520, 680]) + make_transients([360], delay=DELAY[::-1, ::-1])
    waves = analysis.read(record(signal, 30))
    np.testing.assert_allclose(analysis.activation_time(waves), 40 + DELAY, atol=0.7)
    np.testing.assert_allclose(analysis.activation_time(waves, beat=2), 360 + DELAY[::-1, ::-1], atol=1)
    averaged = analysis.average_beats(waves)
    np.testing.assert_allclose(analysis.activation_time(averaged), 40 + DELAY, atol=0.7)
    assert averaged.voltage[:15].std() < 0.7 * waves.voltage[10:25].std()


def test_slow_wave_that_is_still_crossing_when_the_next_starts_gives_no_mosaic():
    delay = 7.0 * COLUMNS
    signal = make_transients(np.arange(-290, 900, 110), delay=delay, tau=15)
    np.testing.assert_allclose(analysis.activation_time(record(signal, 100), smoothing=0), 40 + delay, atol=1)


def test_discordant_alternans_has_its_sign_and_its_nodal_line():
    depth = 0.2 * np.tanh((COLUMNS - 13.5) / 4)
    signal = make_transients(np.arange(40, 800, 140), [1 + depth * (-1) ** beat for beat in range(6)], tau=15)
    alternans = analysis.compute_alternans(record(signal, 20))
    np.testing.assert_allclose(alternans, 2 * depth, atol=0.07)
    lines = analysis.find_nodal_lines(alternans)
    assert abs(lines["x_px"] - 13.5).max() <= 1.5
    assert np.ptp(lines["y_px"]) == SHAPE[0] - 1
    steady = analysis.compute_alternans(record(make_transients(np.arange(40, 800, 140), tau=15), 20), quantity="apd")
    assert abs(np.nanmedian(steady)) < 0.5
    assert analysis.find_nodal_lines(steady).empty


@settings(max_examples=5)
@given(st.floats(10, 170))
def test_anisotropy_of_an_elliptical_front(degrees):
    y, x = np.indices((48, 48)) - 23.5
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    delay = np.hypot((x * cosine + y * sine) / 2.4, (y * cosine - x * sine) / 1.0)
    counts = record(make_transients([30, 200], delay=delay, frame_count=370), 20)
    fit = analysis.fit_anisotropy(analysis.velocity(counts, interval_ms=1, pixel_mm=0.25)).iloc[0]
    np.testing.assert_allclose(fit[["along_cm_per_s", "across_cm_per_s"]], [60, 25], rtol=0.1)
    assert fit["fibre_angle_degrees"] == pytest.approx(degrees, abs=4)


def test_line_of_block_is_found_only_where_the_delay_jumps():
    counts = record(make_transients([30, 230, 430], delay=DELAY + 20 * (ROWS >= 12), frame_count=600), 30)
    block = analysis.find_conduction_block(counts).values
    assert np.isfinite(block[11:13]).all()
    assert np.isnan(np.delete(block, slice(10, 14), 0)).all()
    assert np.median(block[11:13]) == pytest.approx(20, abs=4)


def test_latency_and_ratio_of_interleaved_channels():
    voltage, calcium = make_transients([40, 240, 440, 640]), make_transients([47, 247, 447, 647], tau=40)
    first, second = cv.CameraMovie(record(voltage, 20), 1)[::2], cv.CameraMovie(500 + 200 * calcium, 1)[1::2]
    np.testing.assert_allclose(analysis.compute_latency(first, second), 7, atol=1)
    lamp = 1 + 0.3 * np.sin(np.arange(900) / 20)[:, None, None]
    ratio = analysis.compute_ratio(
        cv.CameraMovie(lamp * (1 + voltage), 1)[::2], cv.CameraMovie(lamp + 0 * voltage, 1)[1::2]
    )
    np.testing.assert_allclose(ratio.frames[1:], 1 + voltage[2::2], atol=0.002)
    assert ratio.interval_ms == 2


@pytest.mark.parametrize(("frames", "value"), [([300], 0), ([0, 1, 500, 899], 0), (range(25), 80), ([410], 65535)])
def test_dropped_dark_and_flashed_frames_change_no_map(frames, value):
    counts = record(make_transients([60, 260, 460, 660]), 20)
    damaged = counts.copy()
    damaged[list(frames)] = value
    waves = analysis.read(damaged)
    assert waves.preprocessing.repaired_frames == tuple(frames)
    for measure in (analysis.activation_time, analysis.apd, analysis.velocity):
        assert np.nanmedian(measure(waves)) == pytest.approx(np.nanmedian(measure(counts)), rel=0.02)


def test_noise_that_pixels_share_is_not_taken_for_beats():
    noise = scipy.ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(900, *SHAPE)), (0, 1.5, 1.5))
    waves = analysis.read(1000 + 100 * make_transients([60, 260, 460, 660]) + 8 * noise / noise.std())
    assert len(analysis.detect_beats(waves)) == 4
    assert analysis.singularities(waves).empty


def test_binning_and_the_time_filter_keep_the_scales():
    counts = record(make_transients([60, 260, 460, 660]), 20)
    waves = analysis.read(counts, interval_ms=1, pixel_mm=0.1, binning=2, temporal_smoothing=1)
    np.testing.assert_allclose(analysis.activation_time(waves), 60 + DELAY.reshape(12, 2, 14, 2).mean((1, 3)), atol=1)
    assert np.nanmedian(analysis.velocity(waves)) == pytest.approx(10 / np.hypot(0.4, 0.2), rel=0.03)


def test_plane_wave_at_a_low_frame_rate_has_an_even_velocity():
    tissue, model = cv.Tissue.sheet(16, 128), cv.AlievPanfilov.preset("chaotic")
    fine, coarse = (
        analysis.velocity(cv.simulate(tissue, model, cv.plane_wave(tissue), 120, interval))[:, 20:120]
        for interval in (0.1, 3)
    )
    np.testing.assert_allclose(coarse, fine, rtol=0.04)


@pytest.mark.parametrize("snr", [3, 10])
def test_simulated_camera_recovers_the_truth_of_a_cell_model(snr):
    truth = simulate_paced("mitchell-schaeffer", 700, side=24, beat_count=2)
    waves = analysis.read(record(truth.signal, snr), interval_ms=1, pixel_mm=0.25)
    np.testing.assert_allclose(analysis.activation_time(waves), truth.activation, atol=1)
    np.testing.assert_allclose(analysis.apd(waves, recovery=80), truth.apd80, rtol=0.03)
    assert np.nanmedian(analysis.velocity(waves)) == pytest.approx(truth.velocity, rel=0.05)


@pytest.mark.parametrize(("frame_count", "stride"), [(60, 3), (48, 1), (400, 1)])
def test_short_or_noisy_spiral_has_one_rotor_and_no_other(frame_count, stride):
    signal = make_spiral(frames=frame_count)[::stride]
    found, expected = analysis.singularities(record(signal, 3)), analysis.singularities(signal)
    assert match_rotors(found, expected, 4).mean() >= 0.95
    assert match_rotors(expected, found, 4).mean() >= 0.95


def test_long_recording_has_the_same_rotors_in_segments(monkeypatch):
    waves = analysis.read(record(make_spiral(frames=1000), 10))
    whole = analysis.singularities(waves)
    monkeypatch.setattr(analysis.rotors, "SEGMENT_SAMPLES", 1)
    segmented = analysis.singularities(waves)
    assert len(segmented) == len(whole) == 1000
    assert match_rotors(segmented, whole, 0.5).all()


def test_beats_of_a_paced_cell_match_its_pacing():
    table = analysis.detect_beats(cv.pace_cell(cv.load_cell_model("mitchell-schaeffer"), 800, 3))
    np.testing.assert_allclose(table["cycle_length_ms"][1:], 800, atol=1)
    assert (np.diff(table[["apd50_ms", "apd80_ms", "apd90_ms"]]) > 0).all()


def test_invalid_beat_error_names_the_cause():
    counts, spiral = record(make_transients([60, 260], frame_count=450), 20), record(make_spiral(), 20)
    interleaved = np.stack([counts, 60_000 - counts], 1).reshape(-1, *SHAPE)
    for call, cause in [
        (lambda: analysis.apd(counts, beat=2), "2 whole beats"),
        (lambda: analysis.velocity(counts, after=5, beat=1), "one of them"),
        (lambda: analysis.compute_alternans(counts[:200]), "two paced beats"),
        (lambda: analysis.compute_alternans(spiral), "re-entrant"),
        (lambda: analysis.average_beats(spiral), "no train"),
        (lambda: analysis.compute_latency(counts, spiral), "same pixels"),
        (lambda: analysis.read(counts, binning=30), "exceeds"),
        (lambda: analysis.read(interleaved), "interleaves 2"),
    ]:
        with pytest.raises(cv.InputError, match=cause):
            call()
