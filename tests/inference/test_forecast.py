import numpy as np
import pytest

import cardioviz as cv
from cardioviz.inference.forecaster import Forecaster
from cardioviz.movies.checks import Residual
from cardioviz.networks.sheet import SheetNetwork
from cardioviz_training.experiments.forecasts import SCARS
from cardioviz_training.scars import BROAD_SCARS, FINE_SCARS
from cardioviz_training.sheets import simulate_settled_states
from reference import compute_rmse, make_disk_mask

SMALL = cv.Tissue.sheet(64)


def test_chaotic_forecast_matches_the_solver_for_90_units(sheet, chaotic_model, settled_states):
    movies = [cv.forecast(sheet, chaotic_model, state, 90) for state in settled_states[:8]]
    errors = [compute_rmse(movie.u[-1], cv.simulate(sheet, chaotic_model, movie[0], 90, 90).u[-1]) for movie in movies]
    assert np.mean(errors) < 0.08
    assert not any(movie.trust.scores["failed_passes"] for movie in movies)
    assert [movie.trust.accepted for movie in movies] == [error <= 0.1 for error in errors]
    assert [movie.trust.scores["final_error"] for movie in movies] == pytest.approx(errors, abs=1e-5)
    assert not any(movie.trust.scores["solver_time"] for movie in movies)


def test_frames_are_accepted_only_up_to_the_horizon(tmp_path):
    model = cv.AlievPanfilov.preset("transient")
    start = cv.simulate(SMALL, model, cv.rotors(SMALL, 3), 60, 60)[-1]
    cv.save(cv.forecast(SMALL, model, start, 150, method="mean"), tmp_path / "a.cardioviz")
    movie, truth = cv.load(tmp_path / "a.cardioviz"), cv.simulate(SMALL, model, start, 150, 3)
    count = movie.accepted_frames.sum()
    assert 1 < count < len(movie)
    assert max(map(compute_rmse, movie.u[:count], truth.u[:count], strict=True)) <= 0.1
    parts = movie, movie[:count], movie[: count + 1], movie[count - 1], movie[count]
    assert [part.trust.accepted for part in parts] == [False, True, False, True, False]
    assert not cv.forecast(SMALL, model, movie, 6).accepted_frames.any()


@pytest.mark.parametrize("interval", [1, 2, 3])
def test_forecast_has_the_solver_frame_times_at_any_size(chaotic_model, interval):
    tissue = cv.Tissue.sheet(50, 71)
    start = cv.spiral(tissue)
    movie, truth = (task(tissue, chaotic_model, start, 22, interval) for task in (cv.forecast, cv.simulate))
    assert np.array_equal(movie.time, truth.time)
    assert np.array_equal(movie.u[0], start.u)
    assert 0.001 < compute_rmse(movie.u, truth.u) < 0.04


def test_samples_depend_on_the_seed_and_the_mean_does_not(chaotic_model):
    def forecast_last_frame(seed, method):
        return cv.forecast(SMALL, chaotic_model, cv.spiral(SMALL), 15, seed=seed, method=method).u[-1]

    assert np.array_equal(forecast_last_frame(1, "sample"), forecast_last_frame(1, "sample"))
    assert not np.array_equal(forecast_last_frame(1, "sample"), forecast_last_frame(2, "sample"))
    assert np.array_equal(forecast_last_frame(1, "mean"), forecast_last_frame(2, "mean"))


def test_context_is_five_frames_at_the_interval_or_the_last_frame(chaotic_model):
    past = cv.simulate(SMALL, chaotic_model, cv.spiral(SMALL), 60, 1)
    dense, sparse, short, single = (
        cv.forecast(SMALL, chaotic_model, start, 15).u for start in (past, past[-13::3], past[-4:], past[-1])
    )
    assert np.array_equal(dense, sparse)
    assert np.array_equal(short, single)
    assert 0 < compute_rmse(dense, single) < 0.03


def test_long_forecast_reports_its_horizon(chaotic_model):
    tissue = cv.Tissue.sheet(96)
    movie = cv.forecast(tissue, chaotic_model, cv.rotors(tissue, 2), 450)
    errors = np.sqrt(((movie.u - cv.simulate(tissue, chaotic_model, movie[0], 450, 3).u) ** 2).mean((1, 2)))
    assert movie.trust.scores["horizon"] == movie.time[np.argmax(errors > 0.1) - 1] < 450
    assert "no longer" in movie.trust.reason


@pytest.mark.parametrize("method", ["sample", "mean"])
@pytest.mark.parametrize("width", [4, 8])
def test_no_wave_enters_an_isolated_region(sheet, chaotic_model, settled_states, width, method):
    inside = make_disk_mask(sheet.shape, (60, 70), 20)
    tissue = sheet.with_scar(make_disk_mask(sheet.shape, (60, 70), 20 + width) & ~inside)
    start = cv.State(settled_states[0].u * ~inside, settled_states[0].r)
    movie = cv.forecast(tissue, chaotic_model, start, 45, method=method)
    assert not movie.u[:, inside].any()
    assert movie.u[-1].max() > 0.9
    np.testing.assert_allclose(
        movie.r[-1, inside], cv.simulate(tissue, chaotic_model, start, 45).r[-1, inside], atol=0.005
    )


def test_isolated_region_is_independent_of_the_exterior(sheet, chaotic_model, settled_states):
    inside = make_disk_mask(sheet.shape, (64, 64), 30)
    tissue = sheet.with_scar(make_disk_mask(sheet.shape, (64, 64), 34) & ~inside)
    starts = [
        cv.State(*np.where(inside, settled_states[0].stack_fields(), outside.stack_fields()))
        for outside in settled_states[1:3]
    ]
    one, other = (cv.forecast(tissue, chaotic_model, start, 30, method="mean").u[:, inside] for start in starts)
    assert one[-1].max() > 0.5
    assert np.array_equal(one, other)


@pytest.mark.parametrize("interval", [1, 3])
@pytest.mark.parametrize("kind", FINE_SCARS)
def test_forecast_with_fine_scars_is_rejected_or_accurate(sheet, chaotic_model, settled_states, kind, interval):
    for seed in range(3):
        tissue = sheet.with_scar(FINE_SCARS[kind](np.random.default_rng([seed, interval]), 128))
        movie = cv.forecast(tissue, chaotic_model, settled_states[seed], 15, interval)
        truth = cv.simulate(tissue, chaotic_model, settled_states[seed], 15, 15)
        assert not movie.trust.accepted or compute_rmse(movie.u[-1, tissue.mask], truth.u[-1, tissue.mask]) <= 0.05


def test_broad_scars_are_accepted(sheet, chaotic_model, settled_states):
    tissues = [sheet.with_scar(scar(np.random.default_rng(n), 128)) for scar in BROAD_SCARS.values() for n in range(5)]
    verdicts = [
        cv.forecast(tissue, chaotic_model, settled_states[n % 16], 15).trust.accepted
        for n, tissue in enumerate(tissues)
    ]
    assert np.mean(verdicts) >= 0.9


def test_single_pixel_stimulus_captures_through_the_solver(chaotic_model):
    start = cv.rest(SMALL)
    start.u[30, 30] = 1
    movie = cv.forecast(SMALL, chaotic_model, start, 18)
    assert (movie.u[-1] > 0.5).sum() > 500
    assert movie.trust.scores["solver_time"] == 3
    assert "solver made the first 3" in movie.trust.reason


def test_large_parameter_change_falls_back_to_the_solver_only_on_failure(monkeypatch):
    past = cv.simulate(SMALL, cv.AlievPanfilov(6.75, eps0=1e-4), cv.spiral(SMALL), 90, 3)
    far, near = cv.AlievPanfilov(9.2, eps0=0.017), cv.AlievPanfilov(7, eps0=1e-4)
    trust = cv.forecast(SMALL, far, past, 30).trust
    assert (trust.accepted, trust.scores["solver_time"]) == (True, 0)
    monkeypatch.setattr(SheetNetwork, "predict", lambda self, mask, *rest: np.zeros((5, 2, *mask.shape), np.float32))
    assert [cv.forecast(SMALL, cell, past, 30).trust.scores["solver_time"] for cell in (far, near)] == [15, 3]


def test_network_that_loses_the_waves_is_rejected(chaotic_model, monkeypatch):
    monkeypatch.setattr(SheetNetwork, "predict", lambda self, mask, *rest: np.zeros((5, 2, *mask.shape), np.float32))
    trust = cv.forecast(SMALL, chaotic_model, cv.spiral(SMALL), 30).trust
    assert (trust.accepted, trust.scores["horizon"]) == (False, 3)
    assert "1 of 2 passes" in trust.reason


@pytest.mark.parametrize("interval", [1, 2])
def test_sample_is_redrawn_if_its_error_would_grow(chaotic_model, monkeypatch, interval):
    def predict(self, cursor, draw):
        frames = self._solve(cursor.past[-1], 5)
        frames[-1, 0, 100:104, 100:104] += cursor.passes == draw == 0  # an RMSE of 0.03, until it has spread
        return frames

    monkeypatch.setattr(Forecaster, "_predict", predict)
    sheet = cv.Tissue.sheet()
    rest = cv.State(*np.zeros((2, *sheet.shape)))
    movie = cv.forecast(sheet, chaotic_model, rest, 20, interval)
    assert (movie.trust.accepted, movie.trust.scores["redraws"], movie.u.max()) == (True, 1, 0)


def test_one_spurious_wave_fails_the_check_on_a_large_sheet():
    u = make_disk_mask((1024, 1024), (700, 200), 8)[None].astype(np.float32)
    residual = Residual.from_frames(u, 0 * u, np.ones((1024, 1024), bool))
    assert residual.error < 0.02
    assert not residual.passed
    assert residual.index == pytest.approx((700, 200), abs=2)


ONES = np.ones((64, 64), bool)


@pytest.mark.parametrize(
    ("tissue", "model", "message"),
    [
        (SMALL, cv.AlievPanfilov(k=10), "Use 6.75 to 9.25"),
        (SMALL, cv.AlievPanfilov(eps0=0.05), "eps0=0.05 is outside"),
        (SMALL, cv.AlievPanfilov(mu2=0.4), "mu2=0.4"),
        (SMALL, cv.AlievPanfilov.preset("bulk"), "a=0.05"),
        (SMALL, cv.AlievPanfilov.preset("transient", k=8.5), "transient preset unchanged"),
        (SMALL, cv.AlievPanfilov().with_zone(ONES, k=8), "border zone"),
        (cv.Tissue(ONES, spacing=0.5), cv.AlievPanfilov(), "Use spacing=1.25"),
        (cv.Tissue(ONES, d_along=4), cv.AlievPanfilov(), "Use spacing=2.5"),
        (cv.Tissue(ONES, fibres=np.ones((64, 64, 2))), cv.AlievPanfilov(), "fibres"),
        (cv.Tissue(ONES[None]), cv.AlievPanfilov(), "volumes"),
        (SMALL.with_fibrosis(0.3), cv.AlievPanfilov(), "fibrosis of up to 20%"),
    ],
)
def test_both_tasks_reject_input_outside_the_training_range(tissue, model, message):
    with pytest.raises(cv.OutOfRangeError, match=message):
        cv.generate(tissue, model)
    with pytest.raises(cv.OutOfRangeError, match=message):
        cv.forecast(tissue, model, cv.rest(tissue))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interval": 4}, "one of 1, 2, 3"),
        ({"seed": -1}, "seed must be"),
        ({"duration": 1e12}, "GB"),
        ({"state": cv.State(ONES * np.nan, ONES)}, "NaN"),
        ({"state": cv.State(ONES, 9 * ONES)}, "r up to"),
    ],
)
def test_forecast_rejects_invalid_arguments(chaotic_model, options, message):
    with pytest.raises(cv.CardiovizError, match=message):
        cv.forecast(SMALL, chaotic_model, **{"state": cv.rest(SMALL)} | options)


@pytest.mark.parametrize("scar", ["1 px lines", "3 px gaps", "lettering", "5% fibrosis"])
def test_forecast_matches_the_solver_among_fine_scars(chaotic_model, scar):
    tissues = [cv.Tissue(~SCARS[scar](np.random.default_rng(seed))) for seed in range(5)]
    movies = [
        cv.forecast(tissue, chaotic_model, simulate_settled_states(tissue, chaotic_model, 1)[0], 30)
        for tissue in tissues
    ]
    assert np.mean([movie.trust.scores["final_error"] for movie in movies]) < 0.04


@pytest.mark.parametrize("interval", [1, 2, 3])
def test_corrected_sample_is_more_accurate_than_the_mean(sheet, chaotic_model, settled_states, interval):
    def sum_errors(method):
        movies = (cv.forecast(sheet, chaotic_model, state, 15, interval, method=method) for state in settled_states[:3])
        return sum(movie.trust.scores["final_error"] for movie in movies)

    assert sum_errors("sample") < 0.7 * sum_errors("mean")
