"""Activation, APD, velocity, frequency and restitution against waves of known timing."""

from dataclasses import replace

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

import cardioviz as cv
from analysis.synthetic import APD50, APD90, PERIOD, SPEED, make_beats, make_plane_delay, record_with_camera
from cardioviz import analysis

MS, MM = 4.0, 0.25
SCALES = {"interval_ms": MS, "pixel_mm": MM}
MS_PER_UNIT = 12.9


@given(st.floats(0, 2 * np.pi), st.floats(25, 60))
def test_plane_wave_gives_exact_activation_apd_frequency_and_velocity(angle, period):
    delay = make_plane_delay(angle, (12, 14))
    waves = analysis.read(make_beats(delay, 240, period), **SCALES)
    np.testing.assert_allclose(analysis.activation_time(waves), MS * delay, atol=0.01)
    np.testing.assert_allclose(analysis.apd(waves), MS * APD90, atol=0.25 * MS)
    np.testing.assert_allclose(analysis.apd(waves, recovery=50), MS * APD50, atol=0.01)
    np.testing.assert_allclose(analysis.dominant_frequency(waves), 1000 / (MS * period), rtol=0.01)
    expected = 100 * SPEED * MM / MS * np.array([np.sin(angle), np.cos(angle)])
    assert abs(analysis.velocity(waves).vectors - expected).max() < 0.01


@pytest.mark.parametrize(
    ("noise", "frame_tolerance", "apd_tolerance"), [(0.03, 0.15, 0.02), (0.1, 0.2, 0.04), (0.3, 0.4, 0.07)]
)
def test_maps_are_robust_to_noise_and_masked_pixels(noise, frame_tolerance, apd_tolerance):
    delay = make_plane_delay()
    counts, mask = record_with_camera(make_beats(delay), noise)
    waves = analysis.read(counts, mask, **SCALES)
    activation, velocity = analysis.activation_time(waves), analysis.velocity(waves)
    assert np.array_equal(np.isfinite(activation), mask)
    assert np.nanmedian(abs(activation.values - MS * delay)) < frame_tolerance * MS
    assert np.nanmedian(analysis.apd(waves)) == pytest.approx(MS * APD90, rel=apd_tolerance)
    assert np.nanmedian(velocity[6:-6, 6:-6]) == pytest.approx(100 * SPEED * MM / MS, rel=0.03)  # blur bends edges
    assert np.nanmedian(np.arctan2(*np.moveaxis(velocity.vectors, -1, 0))) == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(analysis.dominant_frequency(waves)[mask], 1000 / (MS * PERIOD), rtol=0.02)


def test_maps_are_robust_to_bleaching():
    counts, mask = record_with_camera(make_beats(make_plane_delay(), 400), 0.05)
    bleached = (counts * np.exp(-np.linspace(0, 0.12, 400))[:, None, None]).astype(
        np.uint16
    )  # more than a beat's height
    waves = analysis.read(bleached, mask)
    assert np.nanmedian(analysis.apd(waves)) == pytest.approx(APD90, rel=0.05)
    late = analysis.activation_time(waves, after=8 * PERIOD)
    assert np.nanmedian(abs(late.values - make_plane_delay() - 8 * PERIOD)) < 0.3


def test_nan_pixels_dropped_frames_and_noisy_background_need_no_mask():
    delay = make_plane_delay()
    frames = record_with_camera(make_beats(delay), 0.05, hidden=0)[0].astype(float)
    frames[:, :, :8] = np.random.default_rng(1).normal(100, 10, (160, 32, 8))
    frames[:, 10:13, 20:23] = frames[70] = np.nan
    before = frames.copy()
    activation = analysis.activation_time(frames)
    assert np.array_equal(frames, before, equal_nan=True)
    assert np.isnan(activation[:, :8]).all()
    assert np.isnan(activation[10:13, 20:23]).all()
    assert np.isfinite(activation).sum() == 32 * 32 - 9
    assert np.nanmax(abs(activation.values - delay)) < 1
    assert np.array_equal(analysis.activation_time(np.ma.masked_invalid(frames)), activation, equal_nan=True)


@pytest.mark.parametrize(
    ("scales", "time", "speed", "rate"),
    [
        ({}, "activation_time_frames", "velocity_px_per_frame", "dominant_frequency_cycles_per_frame"),
        (SCALES, "activation_time_ms", "velocity_cm_per_s", "dominant_frequency_hz"),
    ],
)
def test_column_names_state_units(scales, time, speed, rate):
    waves = analysis.read(make_beats(make_plane_delay()), **scales)
    row = analysis.activation_time(waves).table().iloc[45]
    assert (row["y_px"], row["x_px"], row.get("x_mm")) == (1, 5, 5 * MM if scales else None)
    assert row[time] == pytest.approx(make_plane_delay()[1, 5] * scales.get("interval_ms", 1))
    assert speed in analysis.velocity(waves).table()
    assert rate in analysis.dominant_frequency(waves).table()


def test_isochrones_match_the_activation_times():
    lines = analysis.isochrones(analysis.activation_time(make_beats(make_plane_delay())[:37]), step=5)
    times = (lines["y_px"] * np.sin(0.5) + lines["x_px"] * np.cos(0.5)) / SPEED + 3
    np.testing.assert_allclose(lines["activation_time_frames"], times, atol=1e-3)
    assert sorted(set(lines["activation_time_frames"])) == [5, 10, 15, 20, 25, 30, 35]


def test_collisions_and_inactive_tissue_are_nan():
    delay = 20 - abs(np.indices((9, 41))[1] - 20) / SPEED
    u = make_beats(delay)
    u[:, :, :3] = 0
    speed = analysis.velocity(u)
    assert np.isnan(speed[:, 20]).all()
    np.testing.assert_allclose(speed[:, 5:17], SPEED, rtol=1e-3)
    for measure in (analysis.activation_time, analysis.apd, analysis.dominant_frequency):
        assert np.isnan(measure(u)[:, :3]).all()
    assert "no pixel" in repr(analysis.dominant_frequency(u[:45]))


def test_simulation_matches_published_velocity_and_apd():
    tissue, model = cv.Tissue.sheet(4, 200, spacing=0.5), cv.AlievPanfilov.preset("single")
    movie = cv.simulate(tissue, model, cv.plane_wave(tissue), 70, 0.2, dt=0.02)
    assert np.nanmedian(analysis.velocity(movie)) == pytest.approx(1.598, rel=0.005)
    assert np.nanmedian(analysis.velocity(movie, pixel_mm=2)) == pytest.approx(1.598 * 400 / MS_PER_UNIT, rel=0.005)
    assert analysis.activation_time(movie)[0, 0] == 0
    cell = cv.simulate(tissue, model, cv.State(np.ones((4, 200)), np.zeros((4, 200))), 50, 0.1, dt=0.002)
    np.testing.assert_allclose(analysis.apd(cell), 42.653 * MS_PER_UNIT, rtol=0.002)


def test_velocity_uses_the_axes_and_scale_of_volumes_and_particles():
    tissue = cv.Tissue(np.ones((10, 12, 40), bool), 1.0, affine=np.diag([2.0, 2, 2, 1]), mm_per_unit=1.0)
    particles = cv.Particles.from_tissue(tissue, 3000)
    for medium, x, axis in ((tissue, np.indices(tissue.shape)[2] * 2.0, 2), (particles, particles.points[:, 0], 0)):
        u = make_beats(x / 4 + 3, 30)  # 4 mm a frame
        movie = cv.Movie(np.arange(30.0), u, u + 1, medium, cv.AlievPanfilov())
        velocity = analysis.velocity(movie)
        assert abs(velocity.vectors - 400 / MS_PER_UNIT * np.eye(3)[axis]).max() < 0.01
        table = analysis.activation_time(movie).table()
        np.testing.assert_allclose(table["activation_time_ms"], (table["x_mm"] / 4 + 3) * MS_PER_UNIT, atol=0.01)


def test_dominant_frequency_matches_scipy_periodogram(sheet, chaotic_model, settled_states):
    movie = cv.simulate(sheet, chaotic_model, settled_states[0], 400, 2)
    rates, power = scipy.signal.periodogram(movie.u[:, ::8, ::8], 1000 / (2 * MS_PER_UNIT), "hann", 4096, axis=0)
    assert np.quantile(abs(analysis.dominant_frequency(movie)[::8, ::8] - rates[power.argmax(0)]), 0.95) < 0.05
    assert np.nanmin(analysis.dominant_frequency(movie, low=4)) > 3.5


def test_restitution_recovers_synthetic_apd_and_velocity():
    starts, lengths, speeds = [5, 65, 115, 155], [30, 26, 22, 18], [2, 1.8, 1.6, 1.4]
    time, x = np.arange(220)[:, None, None], np.indices((12, 24))[1]
    u = sum(
        np.clip(np.minimum(age / 2 + 0.5, (length - age) / 5 + 0.1), 0, 1)
        for start, length, speed in zip(starts, lengths, speeds, strict=True)
        for age in [time - start - (x - 11.5) / speed - 5]
    )
    for (frames, mask), tolerance in (((u, None), 0.15), (record_with_camera(u, 0.05), 0.7)):
        table = analysis.restitution(frames, mask, interval_ms=1, pixel_mm=0.1)
        np.testing.assert_allclose(table["apd90_ms"], lengths, atol=tolerance)
        np.testing.assert_allclose(table["di_ms"], [np.nan, 30, 24, 18], atol=tolerance)
        np.testing.assert_allclose(table["velocity_cm_per_s"], np.multiply(speeds, 10), rtol=tolerance / 10)


def test_paced_cable_has_converged_velocity_and_monotonic_restitution():
    table = analysis.restitution(analysis.paced_cable(cv.AlievPanfilov.preset("single"), 150, 40, 4, 2))
    assert table["velocity_model_units"][0] == pytest.approx(1.645, rel=0.01)
    steady = table[2::2]
    np.testing.assert_allclose(steady["cycle_ms"], np.geomspace(150, 40, 4) * MS_PER_UNIT, rtol=0.02)
    assert all(steady[name].is_monotonic_decreasing for name in ("di_ms", "apd90_ms", "velocity_model_units"))


def test_invalid_input_error_names_the_cause(sheet, chaotic_model):
    u, movie = make_beats(make_plane_delay()), cv.simulate(sheet, chaotic_model, cv.spiral(sheet), 10)
    for call, cause in [
        (lambda: analysis.apd(u[0]), r"\(t, y, x\)"),
        (lambda: analysis.apd(u, np.ones((3, 3))), "one frame"),
        (lambda: analysis.apd(u, np.zeros(u.shape[1:])), "no pixel"),
        (lambda: analysis.apd(u * np.nan), "NaN"),
        (lambda: analysis.apd(u, interval_ms=0), "above 0"),
        (lambda: analysis.apd(movie, interval_ms=2), "recordings only"),
        (lambda: analysis.apd(movie[0]), "2 frames"),
        (lambda: analysis.apd(analysis.read(u), pixel_mm=1), "read already"),
        (lambda: analysis.apd(np.random.default_rng(0).random((200, 8, 8))), "only noise"),
        (lambda: analysis.dominant_frequency(u, low=3), "band"),
        (lambda: analysis.dominant_frequency(replace(movie, time=movie.time**2)), "interval must be constant"),
        (lambda: analysis.restitution(u * 0), "no activation"),
        (lambda: analysis.isochrones(analysis.activation_time(u), 1e-6), "more than"),
    ]:
        with pytest.raises(cv.InputError, match=cause):
            call()
    with pytest.raises(cv.ResourceError, match="frames at a time"):
        analysis.phase(np.broadcast_to(np.uint16(0), (10**6, 1024, 1024)))
