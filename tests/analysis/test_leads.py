"""The pseudo-ECG against the field of a dipole and the solid angle of a front."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cardioviz as cv
from analysis.synthetic import make_beats, make_plane_delay, record_with_camera
from cardioviz import analysis

SHAPE = (10, 12, 14)


def make_single_frame(u, tissue):
    return cv.Movie(np.zeros(1), u[None], u[None], tissue, cv.AlievPanfilov())


@given(st.tuples(*[st.floats(0.1, 1)] * 3), st.tuples(*[st.floats(0.1, 1)] * 3), st.floats(0.5, 2))
def test_far_field_of_a_voltage_ramp_is_the_dipole_of_the_diffusion_tensor(fibre, direction, spacing):
    fibre, direction = (np.divide(vector, np.linalg.norm(vector)) for vector in (fibre, direction))
    tissue = cv.Tissue(np.ones(SHAPE, bool), spacing, np.broadcast_to(fibre, (*SHAPE, 3)), d_along=2, d_across=0.3)
    u = 1 - np.indices(SHAPE)[2] / 13
    tensor = 0.3 * np.eye(3) + 1.7 * np.outer(fibre, fibre)
    dipole = tensor[2] * 10 * 12 * spacing**2  # a fall of 1 across this area
    electrode = tissue.to_world(np.subtract(SHAPE, 1) / 2 + 300 * direction)
    lead = analysis.pseudo_ecg(make_single_frame(u, tissue), electrodes=electrode)["lead_1_au"][0]
    assert lead == pytest.approx(dipole @ direction / (300 * spacing) ** 2, rel=0.01)


def test_planar_wavefront_gives_its_solid_angle_on_grids_and_particles():
    tissue = cv.Tissue(np.ones((20, 20, 24), bool), 1.0)
    particles, electrode = cv.Particles.from_tissue(tissue, 9600), (41.5, 9.5, 9.5)
    angle = 4 * np.arcsin(10**2 / (10**2 + 30**2))  # of a square of side 20 from 30 away
    for medium, x, tolerance in (
        (tissue, np.indices(tissue.shape)[2], 0.005),
        (particles, particles.points[:, 0], 0.15),
    ):
        u = np.clip(0.5 - (x - 11.5) / 4, 0, 1)
        lead = analysis.pseudo_ecg(make_single_frame(u, medium), electrodes=electrode)["lead_1_au"][0]
        assert lead == pytest.approx(angle, rel=tolerance)
        standard = analysis.pseudo_ecg(make_single_frame(u, medium)).iloc[0]
        assert standard["lead_x_au"] > 20 * abs(standard[["lead_y_au", "lead_z_au"]]).max()
        assert abs(analysis.pseudo_ecg(make_single_frame(u * 0 + 1, medium)).iloc[0, 2:]).max() < 1e-6


def test_electrogram_slope_is_steepest_at_activation_despite_noise():
    delay = make_plane_delay(0)
    u = make_beats(delay, 80)
    clean, noisy = (
        analysis.electrograms(frames, [(16, 12), (16, 24)], mask) for frames, mask in ((u, None), record_with_camera(u))
    )
    for table in (clean, noisy):
        for x in (12, 24):
            slope = np.gradient(table[f"at_16_{x}_au"][:40])
            assert slope.argmin() == pytest.approx(delay[16, x], abs=1)
    assert (
        np.corrcoef(*(analysis.pseudo_ecg(*source)["lead_x_au"] for source in ((u,), record_with_camera(u))))[0, 1]
        > 0.9
    )
    with pytest.raises(cv.InputError, match="outside"):
        analysis.electrograms(u, (50, 3))
    with pytest.raises(cv.InputError, match=r"rows of \(x, y, z\)"):
        analysis.pseudo_ecg(u, electrodes=(1, 2))
