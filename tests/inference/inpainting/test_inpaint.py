from dataclasses import replace

import numpy as np
import pytest
import torch
from skimage import data, restoration

import cardioviz as cv


def compute_rms(values):
    return np.sqrt(np.square(values).mean())


def compute_coverage(filled, truth):
    return ((filled.lower <= truth) & (truth <= filled.upper))[:, filled.hidden].mean()


def test_square_is_inpainted_better_than_by_biharmonic_inpainting(sheet, chaotic_model, settled_states):
    hidden, errors, baseline_errors, coverage, correct = cv.centred_square(sheet.shape), [], [], [], []
    for state in settled_states[:3]:
        truth = cv.simulate(sheet, chaotic_model, state, 12, 3)
        filled = cv.inpaint(truth, hidden, draws=4)
        assert filled.trust.accepted
        errors.append(filled.error(truth.u).mean())
        baseline_errors.append(compute_rms((restoration.inpaint_biharmonic(truth.u[-1], hidden) - truth.u[-1])[hidden]))
        coverage.append(compute_coverage(filled, truth.u))
        rotors = cv.analysis.singularities(truth[-1])
        has_rotor = hidden[rotors.y_px.round().astype(int), rotors.x_px.round().astype(int)].any()
        correct.append((filled.trust.scores["rotor_chance"] > 0.5) == has_rotor)
    assert np.mean(errors) < np.mean(baseline_errors) / 3
    assert 0.8 < np.mean(coverage) < 0.98
    assert sum(correct) >= 2


@pytest.mark.parametrize("count", [1, 3, 5, 7])
def test_measured_pixels_are_unchanged_and_hidden_pixels_are_not_read(sheet_movie, count):
    hidden, truth = cv.centred_square(sheet_movie.tissue.shape, 0.1), sheet_movie.u[:count]
    corrupted = np.where(hidden, np.float32(1e6), truth)
    before = corrupted.copy()
    filled = cv.inpaint(corrupted, hidden, 3, draws=2)
    assert filled.draws.shape == (2, *truth.shape)
    for values in (filled.mean, filled.lower, filled.upper, *filled.draws):
        assert values.dtype == np.float32
        assert np.array_equal(values[:, ~hidden], truth[:, ~hidden])
    assert not filled.spread[:, ~hidden].any()
    assert filled.spread[:, hidden].all()
    assert filled.error(truth).max() < 0.15
    assert np.array_equal(corrupted, before)
    assert np.array_equal(cv.inpaint(np.where(hidden, np.nan, truth), None, 3, draws=2).draws, filled.draws)


def test_seeds_are_reproducible_and_preserve_global_state(sheet_movie):
    hidden, state = cv.centred_square(sheet_movie.tissue.shape), torch.get_rng_state()
    first, repeated, other = (
        cv.inpaint(sheet_movie[:5], hidden, draws=2, seed=seed).draws for seed in (1, 1, 2**63 - 1)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    assert not np.array_equal(*first)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("make_mask", [cv.dead_pixels, lambda shape: cv.between_electrodes(shape, 5)])
def test_scattered_masks_are_inpainted(sheet_movie, make_mask):
    filled = cv.inpaint(sheet_movie[:5], make_mask(sheet_movie.tissue.shape), draws=2)
    assert filled.trust.accepted
    assert filled.error(sheet_movie.u[:5]).mean() < 0.1


def test_long_movie_is_continuous_across_windows(sheet_movie):
    hidden = cv.centred_square(sheet_movie.tissue.shape)
    filled = cv.inpaint(sheet_movie, hidden, draws=2)
    steps = [
        compute_rms(step[:, hidden]) / compute_rms(true[hidden])
        for step, true in zip(np.diff(filled.draws, axis=1).swapaxes(0, 1), np.diff(sheet_movie.u, axis=0), strict=True)
    ]
    assert 0.85 < min(steps) < max(steps) < 1.15


def test_solver_continues_from_voltage_with_the_fitted_model(sheet, settled_states):
    model = cv.AlievPanfilov(k=8.6, eps0=0.008)
    truth = cv.simulate(sheet, model, settled_states[0], 120, 3)[-20:]
    filled = cv.inpaint(truth.u[:15], cv.centred_square(sheet.shape, 0.1), 3, draws=1)
    assert filled.fitted.k == pytest.approx(8.6, abs=0.25)
    assert 0.003 < filled.fitted.eps0 < 0.015
    assert compute_rms(filled.r - truth.r[:15]) < 0.1
    later = cv.simulate(filled.movie.tissue, filled.movie.model, filled.state, 15, 3)
    assert compute_rms(later.u[-1] - truth.u[-1]) < 0.08


def test_intervals_cover_a_hidden_pacing_site():
    tissue, site = cv.Tissue.sheet(64), np.hypot(*np.ogrid[-32:32, -32:32]) <= 3
    stimuli = [cv.Stimulus(site, time) for time in (0, 60)]
    truth = cv.simulate(tissue, cv.AlievPanfilov.preset("single"), None, 75, 3, stimuli=stimuli)[21:]
    filled = cv.inpaint(truth, cv.centred_square(tissue.shape), draws=2)
    assert compute_coverage(filled, truth.u) > 0.85
    assert "hidden pacing site" in filled.trust.reason


def test_background_is_not_inpainted(sheet_movie):
    scar = np.zeros(sheet_movie.tissue.shape, bool)
    scar[25:40, 20:36] = True
    movie = cv.simulate(sheet_movie.tissue.with_scar(scar), sheet_movie.model, sheet_movie[0], 30, 3)[-5:]
    filled = cv.inpaint(movie, cv.centred_square(scar.shape), draws=1)
    assert not filled.mean[:, scar].any()
    assert not filled.hidden[scar].any()


def test_draws_are_previewed_and_inpainting_is_cancellable(sheet_movie):
    hidden, reports = cv.centred_square(sheet_movie.tissue.shape), []
    filled = cv.inpaint(sheet_movie[:5], hidden, draws=3, progress=reports.append)
    assert np.array_equal([report.preview for report in reports if report.preview is not None], filled.draws)
    assert [report.done for report in reports] == sorted(report.done for report in reports)
    with pytest.raises(ZeroDivisionError):
        cv.inpaint(sheet_movie, hidden, progress=lambda report: 1 / 0)


RANDOM = np.random.default_rng(0)
PHOTO = data.camera()[::8, ::8] / 255
NOT_WAVES = {
    "noise": lambda u: RANDOM.random((5, 64, 64)),
    "a frame of noise": lambda u: RANDOM.random((64, 64)),
    "a photograph": lambda u: PHOTO,
    "a photograph in counts": lambda u: data.camera()[::8, ::8],
    "a still photograph": lambda u: np.stack([PHOTO] * 5),
    "a panned photograph": lambda u: np.stack([np.roll(PHOTO, 3 * shift, 1) for shift in range(5)]),
    "frozen waves": lambda u: np.stack([u[0, :64, :64]] * 5) + RANDOM.normal(0, 0.02, (5, 64, 64)),
    "a still scene by camera": lambda u: cv.CameraMovie(RANDOM.poisson(1000 * PHOTO, (60, 64, 64))),
    "frozen waves, briefly": lambda u: np.stack([u[0, :64, :64]] * 3) + RANDOM.normal(0, 0.005, (3, 64, 64)),
    "a dark frame": lambda u: RANDOM.normal(0, 0.005, (64, 64)),
    "a blank": lambda u: np.zeros((5, 64, 64)),
}


@pytest.mark.parametrize("kind", NOT_WAVES)
def test_non_wave_data_is_rejected(sheet_movie, kind):
    trust = cv.inpaint(NOT_WAVES[kind](sheet_movie.u), cv.centred_square((64, 64), 0.1), 3, draws=1).trust
    assert not trust.accepted
    assert "not wave data" in trust.reason


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m, h: cv.inpaint(m, h | True), "hides everything"),
        (lambda m, h: cv.inpaint(m.u, h), "give interval="),
        (lambda m, h: cv.inpaint(m, h, 2), "lie 3 apart"),
        (lambda m, h: cv.inpaint(m.u[:5], h, 7), "too few frames"),
        (lambda m, h: cv.inpaint(cv.CameraMovie(m.u[:5]), h), "too few frames"),
        (lambda m, h: cv.inpaint(m.u[:0], h, 3), "none of them empty"),
        (lambda m, h: cv.inpaint(np.moveaxis(m.u, 0, -1), h, 3), "time seems to be the last"),
        (lambda m, h: cv.inpaint(m, h.T), "that of one frame"),
        (lambda m, h: cv.inpaint(m.u[:, :8], h[:8], 3), "too small"),
        (lambda m, h: cv.denoise_movie(m[:5]), "too few frames"),
        (lambda m, h: cv.extrapolate_movie(m, 0), "frame_count must be"),
        (lambda m, h: cv.inpaint(replace(m, model=cv.AlievPanfilov(k=12)), h), "outside the network's training"),
        (lambda m, h: cv.inpaint(m.u, h, 3, model="chaotic"), "must be a CellModel"),
        (lambda m, h: cv.inpaint(m, h, draws=0), "draws must be"),
        (lambda m, h: cv.inpaint([[1, 2], [3]], h, 3), "rows of equal length"),
    ],
)
def test_invalid_input_error_names_the_cause(sheet_movie, call, cause):
    with pytest.raises(cv.InputError, match=cause):
        call(sheet_movie, cv.centred_square(sheet_movie.tissue.shape))


def test_movie_exceeding_memory_is_rejected_before_reading():
    with pytest.raises(cv.ResourceError, match="Crop the movie"):
        cv.inpaint(np.broadcast_to(np.float32(0), (10**6, 512, 512)), np.zeros((512, 512), bool), 3)
