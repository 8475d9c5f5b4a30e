import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cardioviz as cv
from reference import DIFFUSION_ONLY, NO_RECOVERY, make_random_state

FIBRE, ACROSS = np.array([1, 2, 3]) / 14**0.5, np.array([3, 0, -1]) / 10**0.5


def make_particle_block(shape, distance, spacing=1.0):
    tissue = cv.Tissue(np.ones(shape, bool), spacing, np.broadcast_to(FIBRE[::-1], (*shape, 3)))
    return cv.Particles.from_tissue(tissue, int(tissue.mask.size * (spacing / distance) ** 3))


def measure_velocity_error(distance, across, side=16, duration=3):
    """Return a plane wave's relative velocity error, from the excited fraction of a central column."""
    cloud = make_particle_block((16,) * 3, distance, side / 16)
    normal, root = (ACROSS, 0.5) if across else (FIBRE, 1)
    positions = cloud.points - cloud.points.mean(0)
    depth = positions @ normal / root
    column = (np.linalg.norm(positions - np.outer(positions @ normal, normal), axis=1) < side / 6) & (
        abs(depth) < side * 0.4
    )
    front = 1 / (1 + np.exp(2 * (depth + side / 5)))
    dt = min(0.05, distance**2 / 10)
    excited = (
        cv.simulate(cloud, NO_RECOVERY, cv.State(front, 0 * front), duration, duration / 3, dt).u[:, column].mean(1)
    )
    return (excited[3] - excited[1]) * 0.8 * side / (2 * duration / 3) / 1.6 - 1


@pytest.mark.parametrize("across", [False, True])
def test_refined_conduction_velocity_is_within_10_percent(across):
    coarse, fine = (abs(measure_velocity_error(distance, across)) for distance in (0.7, 0.35))
    assert fine < min(0.1, coarse)


@settings(max_examples=10)
@given(st.integers(0, 100), st.integers(64, 3000), st.booleans())
def test_pure_diffusion_conserves_u_on_any_cloud(seed, count, fibres):
    random = np.random.default_rng(seed)
    cloud = cv.Particles.from_points(10 * random.random((count, 3)), random.normal(size=(count, 3)) if fibres else None)
    u = random.random(count)
    movie = cv.simulate(cloud, DIFFUSION_ONLY, cv.State(u, 0 * u), 5, 5, cv.stable_dt(cloud, DIFFUSION_ONLY) / 2)
    assert movie.u.shape == (2, count)
    assert movie.u[-1].sum(dtype=float) == pytest.approx(u.sum(), rel=1e-5)
    assert movie.u[-1].std() < 0.8 * u.std()


def test_spacing_is_estimated_from_uniform_cloud():
    assert cv.Particles.from_points(make_particle_block((16, 16, 16), 0.8).points).spacing == pytest.approx(
        0.8, rel=0.02
    )


def test_step_matches_direct_sum_over_pairs():
    cloud = make_particle_block((5, 6, 30), 1.0)
    u, stretch = make_random_state(cloud.shape).u, np.linalg.inv(0.5 * np.eye(3) + 0.5 * np.outer(FIBRE, FIBRE))
    q = np.linalg.norm((cloud.points[:, None] - cloud.points) @ stretch, axis=-1) / 4
    slope = 21 / (2 * np.pi * 4**3) * 20 * np.maximum(1 - q, 0) ** 3 / 4**2  # -W'(r) / r of Wendland's kernel
    expected = u + 0.05 * (2 * slope * np.linalg.det(stretch) * (u - u[:, None])).sum(1)
    actual = cv.simulate(cloud, DIFFUSION_ONLY, cv.State(u, 0 * u), 0.05, 0.05).u[-1]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_wide_lesion_blocks_stimulated_wave(chaotic_model):
    cloud = make_particle_block((6, 6, 40), 1.0)
    x = cloud.points[:, 0]
    movie = cv.simulate(cloud.with_scar(abs(x - 25) < 3), chaotic_model, cv.rest(cloud), 60, stimuli=cv.Stimulus(x < 5))
    assert movie.u.max(0)[x < 21].min() > 0.5
    assert not movie.u[:, x > 22].any()
