import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from skimage.restoration import inpaint_biharmonic

import cardioviz as cv
from cardioviz.analysis.preprocessing.normalization import find_signal_masks, fit_baseline_and_gain
from cardioviz.analysis.preprocessing.signals import find_period, find_wavelength, sample_traces
from cardioviz.inference.inpainting.examples import compute_camera_response, simulate_camera
from cardioviz.inference.inpainting.recordings.interpolation import build_interpolator
from cardioviz.inference.inpainting.recordings.validation import Blend, Candidate, HeldOutSamples
from cardioviz.inference.inpainting.resampling import resample


def compute_rms(values):
    return np.sqrt(np.square(values).mean())


def compute_coverage(result, truth, hidden=np.s_[:]):
    return ((result.lower <= truth) & (truth <= result.upper))[:, hidden].mean()


def interpolate_biharmonic(frames, hidden):
    return np.moveaxis(inpaint_biharmonic(np.moveaxis(frames, 0, -1), hidden, channel_axis=-1), -1, 0)


@pytest.fixture(scope="module")
def disk_movie(sheet_movie):
    mask = np.hypot(*np.ogrid[-34.5:35, -38.5:39]) < 37
    return cv.simulate(cv.Tissue(mask), sheet_movie.model, sheet_movie[0], 66, 1.2)


def test_camera_movie_is_returned_on_its_grid_and_in_its_units(disk_movie):
    u = scipy.ndimage.zoom(disk_movie.u, (1, 1.5, 1.5), order=1, grid_mode=True, mode="nearest")
    mask = scipy.ndimage.zoom(disk_movie.tissue.mask, 1.5, order=0, grid_mode=True, mode="nearest")
    counts, hidden = simulate_camera(u, mask), cv.centred_square(mask.shape, 0.1)
    filled = cv.inpaint(cv.CameraMovie(counts * ~hidden), hidden, draws=2)
    assert filled.trust.accepted
    assert filled.scale.inverted
    assert filled.scale.period == pytest.approx(29 / 1.2, rel=0.12)
    assert np.array_equal(filled.mean[:, ~hidden], counts[:, ~hidden])
    baseline, gain = compute_camera_response(u.shape)
    assert compute_rms(((filled.mean - baseline) / gain - u)[:, hidden]) < 0.12
    assert ((filled.lower <= counts) & (counts <= filled.upper))[:, hidden].mean() > 0.8


def test_intervals_keep_coverage_on_another_cell_model(mitchell_schaeffer):
    hidden = cv.between_electrodes(mitchell_schaeffer.shape[1:], 4)
    filled = cv.inpaint(cv.CameraMovie(mitchell_schaeffer), hidden, draws=2)
    assert filled.trust.accepted
    assert "network" in filled.trust.reason
    plain = interpolate_biharmonic(mitchell_schaeffer, hidden)
    assert compute_rms(filled.error(mitchell_schaeffer)) < compute_rms((plain - mitchell_schaeffer)[:, hidden])
    assert compute_coverage(filled, mitchell_schaeffer, hidden) > 0.85


def test_dropped_frames_are_filled_better_than_by_linear_interpolation(mitchell_schaeffer, tmp_path):
    truth, dropped = mitchell_schaeffer[:, :48, :48], [7, 8, 20, 31]
    frames = 500 - 80 * truth
    frames[dropped] = np.nan
    filled = cv.inpaint(cv.CameraMovie(frames, 10, 0.5), None)
    kept = np.delete(np.arange(len(truth)), dropped)
    linear = scipy.interpolate.make_interp_spline(kept, truth[kept], 1)(dropped)
    assert compute_rms((500 - filled.mean[dropped]) / 80 - truth[dropped]) < compute_rms(linear - truth[dropped])
    assert np.array_equal(filled.mean[kept], frames[kept])
    cv.save(filled, tmp_path / "fill.cardioviz")
    waves = cv.analysis.read(cv.load(tmp_path / "fill.cardioviz"))
    assert (waves.interval, waves.grid.pixel_mm, waves.trust) == (10, 0.5, filled.trust)


def test_denoising_beats_every_gaussian_filter_in_the_movies_units(mitchell_schaeffer, tmp_path):
    truth = 2000 - 100 * mitchell_schaeffer
    noisy = np.random.default_rng(0).normal(truth, 40)
    result = cv.denoise_movie(cv.CameraMovie(noisy, 10))
    filtered = (scipy.ndimage.gaussian_filter(noisy, (t, s, s)) for t in (0.5, 1, 1.5) for s in (1, 1.5, 2, 3))
    assert compute_rms(result.mean - truth) < 0.9 * min(compute_rms(own - truth) for own in filtered)
    assert 0.85 < compute_coverage(result, truth) < 0.97
    assert (result.trust.accepted, result.scale.inverted, result.mean.dtype) == (True, True, np.float32)
    cv.save(result, tmp_path / "clean.cardioviz")
    assert cv.analysis.read(cv.load(tmp_path / "clean.cardioviz")).trust == result.trust


def test_denoising_keeps_a_clean_movie_and_rejects_noise(mitchell_schaeffer):
    clean = mitchell_schaeffer[:16, :32, :32]
    assert compute_rms(cv.denoise_movie(clean).mean - clean) < 0.005
    assert "not wave data" in cv.denoise_movie(np.random.default_rng(0).random(clean.shape)).trust.reason


def test_extrapolation_beats_persistence_and_continues_the_time(mitchell_schaeffer):
    past, future = mitchell_schaeffer[:32, :48, :48], mitchell_schaeffer[32:, :48, :48]
    result = cv.extrapolate_movie(cv.CameraMovie(past, 10), frame_count=8)
    assert compute_rms(result.mean - future) < 0.4 * compute_rms(past[-1] - future)
    assert compute_coverage(result, future) > 0.8
    assert result.movie.time.tolist() == list(range(320, 400, 10))


@pytest.mark.parametrize("name", ["voltage_infarct_130ms", "calcium_s2_60ms"])
def test_real_recordings_are_accepted_covered_and_no_worse_than_interpolation(shared_directory, name):
    raw = cv.read_camera_movie(shared_directory / f"data/optical/{name}.tif").voltage[:500].astype(float)
    hidden = cv.between_electrodes(raw.shape[1:], 4)
    filled = cv.inpaint(cv.CameraMovie(raw * ~hidden), hidden)
    assert filled.trust.accepted
    assert 0.85 < compute_coverage(filled, raw, hidden) < 0.97
    errors = [(own - raw)[:, hidden].std(0).mean() for own in (filled.mean, interpolate_biharmonic(raw, hidden))]
    assert errors[0] < 0.95 * errors[1]


@given(st.integers(0, 999), st.sampled_from([1, 2]))
def test_interpolation_reproduces_a_plane_inside_any_hole(seed, order):
    rng, (y, x) = np.random.default_rng(seed), np.indices((12, 12))
    plane, known = rng.normal() * y + rng.normal() * x, np.ones((12, 12), bool)
    known[2:-2, 2:-2] = rng.random((8, 8)) < 0.3
    interpolate = build_interpolator(known, np.ones_like(known), order)
    np.testing.assert_allclose(interpolate((plane * known)[None])[0], plane, atol=1e-3)


@given(st.integers(0, 999))
def test_a_blend_is_no_worse_than_its_best_candidate(seed):
    rng, samples = np.random.default_rng(seed), HeldOutSamples()
    candidates, errors = (
        [Candidate(str(index)) for index in range(6)],
        rng.normal(size=(6, 6)) @ rng.normal(size=(6, 99)),
    )
    for key, values in zip([*candidates, "truth"], [*errors, np.zeros(99)], strict=True):
        samples.append(key, values)
    blend = Blend.fit(samples, candidates)
    assert sum(blend.weights.values()) == pytest.approx(1)
    assert compute_rms(blend.combine(samples.__getitem__)) <= 1.001 * min(map(compute_rms, errors))


def test_normalization_inverts_the_camera_and_finds_the_background(disk_movie):
    all_pixels, mask = np.ones(disk_movie.tissue.shape, bool), disk_movie.tissue.mask
    counts = simulate_camera(disk_movie.u, mask, noise=0.02)
    counts[:, 30, 30] = 65_535  # stuck, but tissue
    observed, foreground = find_signal_masks(counts, all_pixels, beats=2.3)
    assert np.array_equal(foreground, mask)
    assert not observed[30, 30]
    assert observed[mask].mean() > 0.99
    assert (
        compute_rms(
            (fit_baseline_and_gain(counts, observed, beats=2.3, inverted=True).normalize(counts) - disk_movie.u)[
                :, observed
            ]
        )
        < 0.05
    )


def test_nan_background_is_kept_and_dead_pixels_are_inpainted(disk_movie):
    u = np.where(
        disk_movie.tissue.mask, cv.simulate(disk_movie.tissue, disk_movie.model, disk_movie[-1], 12, 3).u, np.nan
    )
    u[2, 20, 20] = np.nan
    filled = cv.inpaint(u, cv.centred_square(u.shape[1:], 0.05), 3, draws=1)
    assert filled.trust.accepted
    assert np.isnan(filled.mean[:, ~disk_movie.tissue.mask]).all()
    assert np.isfinite(filled.mean[:, disk_movie.tissue.mask]).all()


@given(st.floats(8, 40), st.floats(12, 40), st.floats(0, 2))
def test_period_and_wavelength_of_a_target_pattern_are_recovered(period, wavelength, drift):
    time, y, x = np.ogrid[:120, -32:32, -32:32]
    frames = np.cos(2 * np.pi * (time / period - np.hypot(y, x) / wavelength)) + drift * time / 120
    observed = ~cv.centred_square((64, 64), 0.1)
    estimated = find_period(sample_traces(frames, observed))
    assert estimated == pytest.approx(period, rel=0.03)
    assert find_wavelength(frames, observed, estimated) == pytest.approx(wavelength, rel=0.12)


@given(st.tuples(st.integers(9, 30), st.integers(20, 70), st.integers(20, 70)))
def test_resampling_preserves_a_smooth_field(shape):
    def make_field(count, height, width):
        time, y, x = np.ix_(np.linspace(0, 1, count), *((np.arange(side) + 0.5) / side for side in (height, width)))
        return np.sin(2 * time + 3 * y - 4 * x).astype(np.float32)

    assert compute_rms(resample(make_field(15, 40, 44), shape) - make_field(*shape)) < 0.01
