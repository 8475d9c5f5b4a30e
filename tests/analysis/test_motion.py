"""Motion detection and correction against a simulated camera whose still movie is known."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.moving_heart import compute_removed_fraction, make_contractions, make_texture, record_heart, warp_movie
from analysis.synthetic import make_beats, make_plane_delay, make_spiral, record_with_camera
from cardioviz import analysis
from cardioviz.analysis.preprocessing import motion
from cardioviz.analysis.preprocessing.motion import correct_motion, estimate_motion_amplitude
from cardioviz.core.errors import InputError


def make_full_mask(frames):
    return np.ones(frames.shape[1:], bool)


def estimate_amplitude(frames):
    return estimate_motion_amplitude(frames, make_full_mask(frames))


def correct_copy(frames):
    corrected = frames.copy()
    return corrected, correct_motion(corrected, make_full_mask(frames))


@pytest.mark.parametrize(
    ("side", "options"),
    [
        (32, {"snr": 10}),
        (48, {"snr": 3}),
        (48, {"vignetting": 0}),
        (48, {"change": 0.3}),
        (48, {"spiral": True}),
        (96, {"amplitude": 10, "frame_count": 60}),
    ],
)
def test_correction_removes_the_artefact_and_returns_the_displacement(side, options):
    recording = record_heart(make_texture(side, contrast=0.15), period=40, **options)
    corrected, peak = correct_copy(recording.moving)
    assert estimate_amplitude(recording.moving) > 1
    assert compute_removed_fraction(corrected, recording) > 0.8
    assert np.median(abs(peak - recording.peak_displacement)) < 0.15


def test_correction_leaves_a_still_movie_within_its_noise():
    recording = record_heart(make_texture(40), amplitude=0, snr=10)
    corrected, peak = correct_copy(recording.moving)
    assert np.std(corrected - recording.moving) < 0.4 * recording.noise
    assert np.median(peak) < 0.15


@pytest.mark.parametrize("phase", [0, 1.5, 4])
@pytest.mark.parametrize("illumination", [1, np.linspace(0.7, 1.3, 32)])
def test_an_oscillation_without_diastole_is_registered_to_its_centre(phase, illumination):
    still = record_heart(make_texture(32), 0, frame_count=200, vignetting=0).moving
    recording = warp_movie(still, 3 * np.sin(np.arange(200) / 7 + phase), illumination=illumination)
    corrected, peak = correct_copy(recording.moving)
    assert compute_removed_fraction(corrected, recording) > 0.85
    assert np.median(peak) == pytest.approx(3, abs=0.3)


def test_a_movement_of_one_frame_is_not_filtered_as_noise():
    recording = warp_movie(record_heart(make_texture(32), 0).moving, 2.0 * (np.arange(120) == 50))
    assert np.median(correct_copy(recording.moving)[1]) == pytest.approx(2, abs=0.3)


def test_a_flow_that_adds_variation_is_not_applied(monkeypatch):
    frames = record_heart(make_texture(32), 1).moving
    monkeypatch.setattr(motion, "_denoise_flows", lambda coefficients: -coefficients)
    corrected, peak = correct_copy(frames)
    np.testing.assert_array_equal(corrected, frames)
    assert not peak.any()


def test_masked_pixels_are_unchanged_and_do_not_affect_the_result():
    recording = record_heart(make_texture(48), period=40)
    frames = recording.moving[:, :, 3:]
    mask = np.hypot(*(np.indices(frames.shape[1:]) - 22)) < 21
    with_nan, with_zero, fractions = np.where(mask, frames, np.nan), frames * mask, []
    assert estimate_motion_amplitude(with_nan, mask) > 1
    peak = correct_motion(with_nan, mask, lambda update: fractions.append(update.done))
    correct_motion(with_zero, mask)
    np.testing.assert_array_equal(with_nan, np.where(mask, with_zero, np.nan))
    assert not peak[~mask].any()
    errors = [np.std((movie - recording.still[:, :, 3:])[:, mask]) for movie in (with_zero, frames)]
    assert errors[0] < 0.3 * errors[1]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (np.ones((40, 8, 32)), "shape"),
        (np.ones((1, 32, 32)), "shape"),
        (-np.ones((40, 32, 32)), "not positive"),
        (np.where(np.arange(300)[:, None, None] == 299, np.nan, make_texture(32)), "NaN"),
    ],
)
def test_correction_refuses_unusable_frames(frames, message):
    with pytest.raises(InputError, match=message):
        correct_copy(frames.astype(np.float32))


@pytest.mark.parametrize("index", [np.s_[50, 20, 20], np.s_[-1, 9, 9], np.s_[:, 20, 20], np.s_[:]])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e12])
def test_no_motion_is_detected_in_frames_that_correction_refuses(index, value):
    frames = record_heart(make_texture(32), period=40).moving
    assert estimate_amplitude(frames) > 1
    assert estimate_amplitude(frames[:, :15]) == 0
    frames[index] = value
    assert estimate_amplitude(frames) == 0


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    contrast=st.sampled_from([0, 0.02, 0.2]),
    change=st.sampled_from([-0.1, -0.02, 0.2, 1]),
    snr=st.floats(3, 100),
    spiral=st.booleans(),
    radius=st.sampled_from([16, 40]),
    seed=st.integers(0, 1000),
)
def test_no_motion_is_detected_in_a_still_camera_movie(contrast, change, snr, spiral, radius, seed):
    recording = record_heart(make_texture(40, 1.5, contrast, seed), 0, change, snr, period=40, spiral=spiral, seed=seed)
    assert estimate_amplitude(recording.moving * (np.hypot(*(np.indices((40, 40)) - 20)) < radius)) == 0


@pytest.mark.parametrize("voltage", [make_spiral(), make_beats(make_plane_delay())])
def test_a_travelling_wave_is_not_motion(voltage):
    gains = [np.random.default_rng(0).normal(1, spread, voltage.shape[1:]) for spread in (0, 0.002, 0.02, 0.1)]
    counts = [gain * (2000 + change * voltage) for gain in gains for change in (-200, 200, 2000)]
    for frames in (voltage, 100 * voltage - 85, *counts):
        assert estimate_amplitude(frames) == 0
    assert estimate_motion_amplitude(*record_with_camera(voltage)) == 0


def test_a_slow_wave_that_does_not_return_is_not_motion():
    y, x = np.indices((48, 48))
    bumps = np.array([np.sin((x + time / 12) / 2) * np.sin(y / 2) for time in range(60)])
    assert estimate_amplitude(2000 + 200 * bumps) == 0


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_oscillation_is_detected(seed):
    still = record_heart(make_texture(32, 1, 0.05, seed), 0, snr=10).moving
    assert estimate_amplitude(warp_movie(still, 3 * np.sin(np.arange(120) / 5 + seed), order=1).moving) > 2


def test_half_a_pixel_of_contraction_is_detected():
    assert 0.2 < estimate_amplitude(record_heart(make_texture(48), 0.5, snr=10, period=40).moving) < 0.7


def test_real_uncoupled_hearts_are_still_and_their_texture_is_trackable(shared_directory):
    directory = shared_directory / "data" / "optical"
    amplitudes = [estimate_amplitude(tifffile.imread(path)) for path in directory.glob("*.tif")]
    assert amplitudes == [0] * 5
    texture = tifffile.imread(directory / "voltage_control_150ms.tif").mean(0)
    recording = record_heart(texture / texture.mean(), snr=10)
    assert estimate_amplitude(recording.moving) > 1
    assert compute_removed_fraction(correct_copy(recording.moving)[0], recording) > 0.8


@pytest.mark.parametrize("name", ["calcium_alternans_85ms", "voltage_infarct_130ms"])
def test_default_preprocessing_restores_a_warped_real_recording(shared_directory, name):
    still = tifffile.imread(shared_directory / "data" / "optical" / f"{name}.tif")[:500]
    recording = warp_movie(still, make_contractions(still))
    assert compute_removed_fraction(correct_copy(recording.moving)[0], recording) > 0.75
    expected = analysis.read(still).voltage
    after, before = (analysis.read(recording.moving, motion=mode).voltage - expected for mode in ("auto", "keep"))
    assert np.nanstd(after[:, 4:-4, 4:-4]) < 0.4 * np.nanstd(before[:, 4:-4, 4:-4])
