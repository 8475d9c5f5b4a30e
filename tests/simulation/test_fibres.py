import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cardioviz as cv
from cardioviz.simulation.solvers.layout_cache import get_layout
from cardioviz.simulation.solvers.tensor import decompose_tensor
from reference import DIFFUSION_ONLY, NO_RECOVERY, find_crossing_time

ANALYTIC_VELOCITY = (NO_RECOVERY.k / 2) ** 0.5 * (1 - 2 * NO_RECOVERY.a)


def measure_velocity_error(fibre, normal, ratio, spacing):
    """Return a plane wave's relative velocity error, measured at the centre before boundary effects arrive."""
    fibre, normal = (np.array(vector) / np.linalg.norm(vector) for vector in (fibre, normal))
    tensor = np.eye(len(fibre)) / ratio + (1 - 1 / ratio) * np.outer(fibre, fibre)
    root = (normal @ tensor @ normal) ** 0.5
    half = np.ceil(7 * np.sqrt(np.diag(tensor)) / spacing).astype(int)
    shape = tuple(2 * half + 1)
    distance = sum(n * (i - h) for n, i, h in zip(normal, np.indices(shape), half, strict=True)) * spacing
    front = 1 / (1 + np.exp(distance / root * (NO_RECOVERY.k / 2) ** 0.5 + 4))  # the exact travelling wave
    tissue = cv.Tissue(np.ones(shape, bool), spacing, np.broadcast_to(fibre, (*shape, len(shape))), 1, 1 / ratio)
    movie = cv.simulate(tissue, NO_RECOVERY, cv.State(front, 0 * front), 1.5, 0.125, spacing**2 / 8)
    u = movie.u[:, *half].astype(float)
    return 2 / find_crossing_time(movie.time, np.log(u / (1 - u)), 0) / ANALYTIC_VELOCITY - 1


def make_directions(degrees):
    angle = np.radians(degrees)
    return (np.sin(angle), np.cos(angle)), (np.cos(angle), -np.sin(angle))


@pytest.mark.parametrize("ratio", [4, 9])
@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize(
    "axes",
    [make_directions(0), make_directions(22.5), make_directions(45), ((1, 2, 3), (3, 0, -1)), ((1, 1, 1), (1, 1, -2))],
)
def test_conduction_velocity_converges_to_analytic_value(axes, across, ratio):
    coarse, fine = (abs(measure_velocity_error(axes[0], axes[across], ratio, spacing)) for spacing in (0.3, 0.1))
    assert fine < 0.01
    assert fine < max(coarse / 4, 0.001)


@given(st.tuples(*[st.floats(-1, 1)] * 3).filter(lambda f: np.linalg.norm(f) > 0.01), st.floats(0.01, 100))
def test_tensor_decomposition_is_exact_and_nonnegative(fibre, ratio):
    fibre = np.array(fibre) / np.linalg.norm(fibre)
    tensor = np.eye(3) + (ratio - 1) * np.outer(fibre, fibre)
    offsets, weights = np.empty((6, 3), np.int64), np.empty(6)
    decompose_tensor(tensor, min(1, ratio), offsets, weights)
    assert weights.min() >= 0
    assert abs(offsets).max() < 16
    np.testing.assert_allclose(np.einsum("l,li,lj->ij", weights, offsets, offsets), tensor, atol=1e-8)


def test_diffusion_along_curved_fibres_converges_to_the_exact_solution():
    """With fibres in circles, a round Gaussian spreads at the cross-fibre rate alone."""

    def compute_error(side):
        y, x = (np.indices((side, side)) - (side - 1) / 2) * 12 / side
        tissue = cv.Tissue(np.ones((side, side), bool), 12 / side, np.stack([x, -y], -1), 1, 1 / 9)
        start = cv.State(np.exp(-(x**2 + y**2) / 2), 0 * x)
        u = cv.simulate(tissue, DIFFUSION_ONLY, start, 4.5, 4.5, cv.stable_dt(tissue, DIFFUSION_ONLY) / 2).u[-1]
        return abs(u - np.exp(-(x**2 + y**2) / 4) / 2).max()

    assert compute_error(192) < min(0.01, compute_error(48) / 4)


@pytest.mark.parametrize("shape", [(30, 30), (12, 12, 12)])
@pytest.mark.parametrize("ratio", [4, 100])
def test_no_link_crosses_thin_oblique_scar(shape, ratio):
    level = np.indices(shape).sum(0) - sum(shape) // 2
    tissue = cv.Tissue(level != 0, 1, np.random.default_rng(0).normal(size=(*shape, len(shape))), 1, 1 / ratio)
    u = cv.simulate(tissue, DIFFUSION_ONLY, cv.State(level < 0, 0 * level), 20, 20).u[-1]
    assert not u[level >= 0].any()


def test_work_is_independent_of_padding():
    ball = np.linalg.norm(np.indices((20, 20, 20)) - 9.5, axis=0) < 9
    small, padded = cv.Tissue(ball), cv.Tissue(np.pad(ball, 45))
    assert get_layout(padded).work == get_layout(small).work
    start = np.random.default_rng(0).random(ball.shape)
    inner = cv.simulate(small, cv.AlievPanfilov(), cv.State(start, start), 2, 2).u[-1]
    outer = cv.simulate(padded, cv.AlievPanfilov(), cv.State(*[np.pad(start, 45)] * 2), 2, 2).u[-1]
    assert np.array_equal(np.pad(inner, 45), outer)


def test_bulk_fibres_rotate_by_90_degrees():
    bulk = cv.Tissue.bulk()
    assert (bulk.shape, bulk.spacing) == ((40, 128, 128), 1)
    np.testing.assert_allclose(bulk.fibres[[0, -1], 5, 7], [[0, 0, 1], [0, 1, 0]], atol=1e-6)


def test_fibrosis_removes_expected_fraction_and_slows_conduction(chaotic_model):
    healthy = cv.Tissue.sheet(64, spacing=0.5)
    fibrotic = healthy.with_fibrosis(0.25, seed=1)
    assert 1 - fibrotic.mask.mean() == pytest.approx(0.25, abs=0.02)
    activated = [
        (cv.simulate(t, chaotic_model, cv.plane_wave(t), 12, 12, 0.02).u[-1] > 0.5) for t in (healthy, fibrotic)
    ]
    assert 0.3 < activated[1][fibrotic.mask].mean() / activated[0].mean() < 0.85


@pytest.mark.parametrize("shape", [(9, 9, 9), (1, 4, 12), (12, 1, 1), (12, 1)])
@pytest.mark.parametrize(("fibre", "ratio"), [((1, 1, 1), 4), ((1, 0.999, -1), 4), ((0.38, 0.92, 0.1), 9)])
def test_no_fibre_direction_disconnects_nodes(shape, fibre, ratio):
    fibres = np.broadcast_to(fibre[: len(shape)], (*shape, len(shape)))
    u = np.zeros(shape)
    u.flat[u.size // 2] = 1
    tissue = cv.Tissue(np.ones(shape), 0.5, fibres, 1, 1 / ratio)
    end = cv.simulate(tissue, DIFFUSION_ONLY, cv.State(u, 0 * u), 1000, 1000).u[-1]
    np.testing.assert_allclose(end, 1 / u.size, rtol=0.01)
