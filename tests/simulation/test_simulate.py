import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cardioviz as cv
from benchmarks.problems import DT, PROBLEMS
from cardioviz.simulation.resolution import compute_resolution, measure_cable_velocity
from reference import (
    DIFFUSION_ONLY,
    NO_RECOVERY,
    find_crossing_time,
    make_disk_mask,
    make_random_state,
    make_random_tissue,
    solve_isotropic,
)

shapes = st.tuples(st.integers(1, 40), st.integers(1, 70)) | st.tuples(*[st.integers(1, 9)] * 2, st.integers(1, 36))
seeds = st.integers(0, 1000)

# APD90 from SciPy, and speeds from finitewave at (dx, dt) = (0.05, 0.0005) and (0.5, 0.02).
REFERENCES = [
    (cv.AlievPanfilov.preset("single"), 42.653, 1.645, 1.598),
    (cv.AlievPanfilov.preset("chaotic"), 58.686, 1.547, 1.509),
    (cv.AlievPanfilov.preset("transient"), 82.398, 1.797, 1.749),
    (cv.AlievPanfilov.preset("bulk"), 29.923, 1.795, 1.747),
    (cv.AlievPanfilov.preset("heart", a=0.2), 20.577, 1.194, 1.162),
]


@pytest.mark.parametrize(("model", "apd", "fine", "coarse"), REFERENCES)
def test_presets_match_reference_apd_and_velocity(model, apd, fine, coarse):
    cell = cv.simulate(cv.Tissue.sheet(1), model, cv.State([[1]], [[0]]), 100, 0.005, 0.005)
    assert find_crossing_time(cell.time, -cell.u[:, 0, 0], -0.1) == pytest.approx(apd, rel=0.005)
    assert measure_cable_velocity(model, 0.05, 0.0005) == pytest.approx(fine, rel=0.005)
    assert measure_cable_velocity(model, 0.5, 0.02) == pytest.approx(coarse, rel=0.005)


def test_front_without_recovery_has_analytic_velocity():
    assert measure_cable_velocity(NO_RECOVERY, 0.05, 0.0005) == pytest.approx((8 / 2) ** 0.5 * (1 - 0.2), rel=0.003)


@pytest.mark.parametrize(
    ("name", "mean", "tolerance"), [("128²", 0.49176, 1e-4), ("512²", 0.45338, 1e-4), ("bulk", 0.53152, 1e-3)]
)
def test_benchmark_problems_reach_expected_mean(name, mean, tolerance, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "tests/benchmarks")
    from run_cardioviz import convert_problem

    problem = PROBLEMS[name]()
    movie = cv.simulate(*convert_problem(problem), problem.steps * DT, problem.steps * DT, DT)
    assert movie.u[-1].mean() == pytest.approx(mean, abs=tolerance)


@given(shapes, seeds, st.booleans())
def test_any_mask_matches_reference_solver(shape, seed, varying):
    tissue, state, model = make_random_tissue(shape, seed), make_random_state(shape, seed), cv.AlievPanfilov()
    if varying:
        model = model.with_zone(np.random.default_rng(seed).random(shape), k=5, eps0=0.02)
    movie = cv.simulate(tissue, model, state, 1.75, 0.35)
    u, r = solve_isotropic(tissue, model, state, 35, 0.05)
    np.testing.assert_allclose(movie.u[-1], u, atol=2e-5)
    np.testing.assert_allclose(movie.r[-1], r, atol=2e-5)


@given(shapes, seeds, st.sampled_from([None, 4, 9, 100]))
def test_pure_diffusion_conserves_u_and_obeys_maximum_principle(shape, seed, ratio):
    tissue = make_random_tissue(shape, seed, ratio)
    start = cv.State(make_random_state(shape, seed).u, np.zeros(shape))
    u = cv.simulate(tissue, DIFFUSION_ONLY, start, 20, 20).u
    assert u[-1].sum(dtype=float) == pytest.approx(u[0].sum(dtype=float), rel=2e-6)
    assert u[-1].max() <= u[0].max() + 1e-6
    assert not u[:, ~tissue.mask].any()


@given(seeds, st.floats(0, 40), st.floats(0, 0.5), st.floats(0, 0.5), st.floats(0, 3), st.floats(0.2, 4))
def test_stable_dt_is_stable(seed, k, a, eps0, mu1, spacing):
    tissue, model = cv.Tissue(make_random_tissue((12, 12), seed).mask, spacing), cv.AlievPanfilov(k, a, eps0, mu1)
    dt = cv.stable_dt(tissue, model, 1, 1)
    movie = cv.simulate(tissue, model, make_random_state((12, 12), seed), 2000 * dt, 20 * dt, dt * (1 - 1e-7))
    assert movie.u.max() <= 1.1
    assert movie.r.max() <= 1.05 * max(1, k * (1 + a) ** 2 / 4)


@pytest.mark.parametrize(
    "tissue", [make_random_tissue((301, 150)), make_random_tissue((61, 30, 33), ratio=9)], ids=repr
)
def test_result_is_independent_of_thread_count_and_interval(tissue, monkeypatch):
    start, results = make_random_state(tissue.shape), []
    for threads, interval in [(1, 42), (2, 42), (3, 42), (7, 42), (2, 2.1)]:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(cv.simulate(tissue, cv.AlievPanfilov(), start, 42, interval, 0.05)[-1].stack_fields())
    assert results[0].std() > 0.01
    assert all(np.array_equal(results[0], result) for result in results)


def test_concurrent_runs_are_independent(sheet, chaotic_model):
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda _: cv.simulate(sheet, chaotic_model, cv.spiral(sheet), 100, 100).u[-1], range(8))
        )
    assert all(np.array_equal(results[0], result) for result in results)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_can_simulate_after_its_parent():
    script = """
import multiprocessing, cardioviz as cv
def run(_):
    tissue = cv.Tissue.sheet(256)
    return cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), 30, 30).u[-1].sum()
first = run(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(run, range(2)) == [first] * 2)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).strip() == "True"


def test_movie_starts_at_initial_state_and_inputs_are_not_mutated(chaotic_model):
    mask, u = np.ones((8, 9), bool), np.full((8, 9), 0.5, np.float32)
    movie = cv.simulate(cv.Tissue(mask), chaotic_model, cv.State(u, u), 10, 3)
    assert movie.time.tolist() == [0, 3, 6, 9]
    assert (movie.u.shape, movie.u.dtype) == ((4, 8, 9), np.float32)
    assert np.array_equal(movie[0].u, u)
    assert (u == 0.5).all()
    assert mask.flags.writeable
    movie[-1].u[:] = 7
    assert movie[1:3].time.tolist() == [3, 6]
    assert movie.u.max() <= 1


def test_a_step_that_does_not_divide_the_interval_is_shortened(sheet, chaotic_model):
    assert cv.simulate(sheet, chaotic_model, cv.rest(sheet), 1, 1, 0.03).dt == pytest.approx(1 / 34)


def test_a_wave_does_not_cross_a_one_pixel_diagonal_scar(chaotic_model):
    tissue = cv.Tissue(~np.eye(40, dtype=bool))
    movie = cv.simulate(
        tissue, chaotic_model, cv.rest(tissue), 40, stimuli=cv.Stimulus(make_disk_mask((40, 40), (30, 8), 5))
    )
    assert movie.u.max(0)[np.tril_indices(40, -1)].min() > 0.5
    assert not movie.u[:, *np.triu_indices(40)].any()


def test_pacing_stimulates_at_expected_times():
    cable = cv.Tissue.sheet(1, 30)
    train = cv.pacing(np.arange(30)[None] < 3, period=70, beats=3, start=5)
    movie = cv.simulate(cable, cv.AlievPanfilov.preset("single"), cv.rest(cable), 300, 0.5, stimuli=train)
    assert movie.time[1:][np.diff((movie.u[:, 0, 0] > 0.5) * 1) > 0].tolist() == [5.5, 75.5, 145.5]
    assert (np.diff((movie.u[:, 0, -1] > 0.5) * 1) > 0).sum() == 3


@pytest.mark.parametrize(("coupling", "reentry"), [(70, True), (200, False)])
def test_s1s2_induces_reentry_only_in_vulnerable_window(sheet, coupling, reentry):
    y, x = np.indices(sheet.shape)
    protocol = cv.s1s2(x < 4, (y < 64) & (x < 64), coupling)
    movie = cv.simulate(sheet, cv.AlievPanfilov.preset("single"), cv.rest(sheet), 600, 600, stimuli=protocol)
    assert (movie.u[-1].max() > 0.5) == reentry


def test_movie_reports_discretisation_error(chaotic_model):
    wall = cv.Tissue.bulk((2, 4, 4), spacing=1.25)
    coarse = cv.simulate(wall, cv.AlievPanfilov.preset("heart"), cv.rest(wall), 1).resolution
    assert (coarse.along, coarse.across) == pytest.approx((-0.11, -0.25), abs=0.02)
    assert abs(compute_resolution(cv.Tissue.sheet(4, spacing=0.1), chaotic_model, 0.001).along) < 0.005
    assert "no plane wave" in str(compute_resolution(wall, DIFFUSION_ONLY))


def test_progress_is_monotonic_and_can_cancel(sheet, chaotic_model):
    fractions = []
    cv.simulate(
        sheet, chaotic_model, cv.rest(sheet), 4000, 4000, progress=lambda progress: fractions.append(progress.done)
    )
    assert len(fractions) > 1
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    with pytest.raises(ZeroDivisionError):
        cv.simulate(sheet, chaotic_model, cv.rest(sheet), 1e7, 1e7, progress=lambda progress: 1 / 0)


def test_resting_recovery_matches_closed_form(chaotic_model):
    r = np.linspace(0, 2.5, 6)[None]
    solved = cv.simulate(cv.Tissue.sheet(1, 6), chaotic_model, cv.State(0 * r, r), 3, 3, 0.001).r[-1]
    np.testing.assert_allclose(chaotic_model.compute_resting_recovery(r, 3), solved, atol=1e-3)
