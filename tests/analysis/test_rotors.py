"""Phase, singularities, tracks and filaments against waves of known shape."""

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

import cardioviz as cv
from analysis.synthetic import PERIOD, make_beats, make_plane_delay, make_rotor, make_spiral, record_with_camera
from cardioviz import analysis
from reference import make_disk_mask

CENTRE = (20.3, 25.6)


def get_positions(table):
    return table.filter(like="_px").to_numpy()


@pytest.mark.parametrize("frames", [160, 163])
def test_phase_matches_scipy_analytic_signal(frames):
    u, mask = make_spiral(frames=frames), ~make_disk_mask((44, 48), (5, 5), 3)
    phase = analysis.phase(u, mask)
    assert np.array_equal(np.isfinite(phase), np.broadcast_to(mask, u.shape))
    difference = np.angle(scipy.signal.hilbert(u - 0.5, axis=0) * np.exp(-1j * phase))[30:-30, mask]
    assert abs(difference).max() < 0.1


@given(st.floats(6, 17), st.floats(6, 17), st.sampled_from([1, -1]), st.sampled_from(["hilbert", "slope"]))
def test_singularity_is_at_the_spiral_centre_in_every_frame(y, x, sense, method):
    table = analysis.singularities(make_spiral((y, x), sense, (24, 24), 80), method=method, pixel_mm=0.5, interval_ms=2)
    assert table["frame"].tolist() == list(range(80))
    assert (table["sense"] == sense).all()
    assert abs(get_positions(table) - (y, x)).max() < 0.1
    assert np.array_equal(table[["time_ms", "x_mm"]], table[["frame", "x_px"]] * [2, 0.5])


@pytest.mark.parametrize(("noise", "hidden"), [(0.05, 0.1), (0.15, 0.1), (0.3, 0.25)])
def test_tracking_is_robust_to_noise_and_masked_pixels(noise, hidden):
    counts, mask = record_with_camera(make_spiral(sense=-1), noise, hidden)
    mask[20:22, 25:27] = False  # the core
    table = analysis.tracks(counts, mask)
    assert (table["track"] == 0).sum() >= 155
    assert (table["track"] != 0).sum() <= 8
    main = table[table["track"] == 0]
    assert (main["sense"] == -1).all()
    assert np.linalg.norm(get_positions(main) - CENTRE, axis=1).mean() < 1.5


def test_noisy_plane_waves_have_no_singularity():
    assert analysis.singularities(*record_with_camera(make_beats(make_plane_delay()))).empty
    assert analysis.lifetimes(analysis.tracks(np.zeros((5, 8, 8)))).empty


def test_singularities_of_movies_states_and_arrays_match_the_winding_number(sheet, chaotic_model, settled_states):
    movie = cv.simulate(sheet, chaotic_model, settled_states[1], 20)
    phase = analysis.phase(movie)
    ring = [phase[:, :-1, :-1], phase[:, :-1, 1:], phase[:, 1:, 1:], phase[:, 1:, :-1]]
    winding = np.rint(sum(np.angle(np.exp(1j * (ring[i] - ring[i - 1]))) for i in range(4)) / (2 * np.pi))
    table = analysis.singularities(movie)
    assert len(table) > 20
    assert np.array_equal(table["frame"], np.argwhere(winding)[:, 0])
    assert abs(get_positions(table) - np.argwhere(winding)[:, 1:] - 0.5).max() <= 0.5
    assert np.array_equal(table["sense"], -winding[winding != 0])
    assert analysis.rotor_count(movie[10]) == analysis.rotor_count(movie)[10]
    assert np.array_equal(analysis.phase(movie[10]), phase[10])
    array_table = analysis.singularities(movie.u)
    candidates = (get_positions(array_table[array_table["frame"] == frame]) for frame in table["frame"])
    pairs = zip(candidates, get_positions(table), strict=True)
    distances = [np.linalg.norm(points - expected, axis=1).min() for points, expected in pairs]
    assert np.quantile(distances, 0.9) < 1


def test_reentry_around_a_scar_counts_once_and_a_passing_wave_does_not():
    scar = make_disk_mask((64, 64), (31.5, 31.5), 9)
    tissue, model = cv.Tissue(~scar), cv.AlievPanfilov.preset("single")
    movie = cv.simulate(tissue, model, cv.spiral(tissue), 200, 2)[50:]
    table = analysis.singularities(movie)
    assert {int(analysis.rotor_count(state)) for state in movie} == {1}  # a state has no scar mask
    assert {*analysis.rotor_count(movie.u), *analysis.rotor_count(movie.u[:5])} == {1}
    assert table["frame"].tolist() == list(range(51))
    assert np.linalg.norm(get_positions(table) - 31.5, axis=1).max() < 10.5
    assert not analysis.rotor_count(cv.simulate(tissue, model, cv.plane_wave(tissue), 120, 2)).any()


def test_tracks_separate_passing_rotors_and_span_gaps():
    y, x = np.indices((40, 60))
    u = np.empty((80, 40, 60))
    for frame in range(80):
        field = ((x - 10 - frame / 2) + 1j * (y - 17)) * ((x - 50 + frame / 2) - 1j * (y - 23))
        u[frame] = 0.5 + 0.5 * np.real(field / np.hypot(abs(field), 20) * np.exp(-2j * np.pi * frame / 10))
    lifetimes = analysis.lifetimes(analysis.tracks(u, interval_ms=2))
    assert lifetimes[["sense", "start_ms", "lifetime_ms"]].to_numpy().tolist() == [[1, 0, 158], [-1, 0, 158]]
    np.testing.assert_allclose(lifetimes["y_px"], [17, 23], atol=0.3)

    voltage = make_spiral(frames=50)
    r = 1.275 + np.roll(voltage, int(PERIOD / 4), 0)[10:] - 0.5
    voltage[30:32] = 0
    movie = cv.Movie(np.arange(40.0), voltage[10:], r, cv.Tissue.sheet(44, 48), cv.AlievPanfilov())
    assert [analysis.tracks(movie, gap=gap)["track"].nunique() for gap in (1, 2)] == [2, 1]


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_straight_filament_is_ordered_by_the_right_hand_rule(axis, noisy):
    indices = np.indices((16, 16, 16)) - 7.3
    u = make_rotor(indices[axis - 1], indices[axis - 2], frames=80)  # as x, y and z follow each other
    table = analysis.filaments(*(record_with_camera(u, hidden=0.05) if noisy else (u,)))
    assert table.groupby("filament")["frame"].first().tolist() == list(range(80))
    assert not table["closed"].any()
    line = get_positions(table[table["frame"] == 40])
    assert line[[0, -1], axis].tolist() == [0, 15]
    assert abs(np.delete(line, axis, 1) - 7.3).max() < (1.2 if noisy else 0.05)


@pytest.mark.parametrize("noisy", [False, True])
def test_ring_filament_is_one_closed_curve_of_the_expected_length(noisy):
    z, y, x = np.indices((16, 32, 32)) - np.reshape([7.4, 15.2, 15.7], (3, 1, 1, 1))
    u = make_rotor(np.hypot(y, x) - 9, z, frames=80)
    source = record_with_camera(u, hidden=0.05) if noisy else (u,)
    assert (analysis.rotor_count(*source) == 1).mean() >= (0.95 if noisy else 1)
    ring = analysis.filaments(*source).query("frame == 40")
    assert ring["closed"].all()
    line = get_positions(ring) - (7.4, 15.2, 15.7)
    assert np.hypot(np.hypot(*line[:, 1:].T) - 9, line[:, 0]).max() < (1.2 if noisy else 0.1)
    length = np.linalg.norm(line - np.roll(line, 1, 0), axis=1).sum()
    assert length == pytest.approx(2 * np.pi * 9, rel=0.15 if noisy else 0.01)


def test_unsupported_source_error_names_the_alternative():
    for call, cause in [
        (lambda: analysis.filaments(make_spiral()), "singularities"),
        (lambda: analysis.singularities(np.zeros((3, 4, 4, 4))), "filaments"),
        (lambda: analysis.phase(make_spiral(), method="state"), "no r"),
        (lambda: analysis.phase(make_spiral()[:1]), "2 frames"),
        (lambda: analysis.rotor_count(cv.State(np.zeros(9), np.zeros(9))), "particles"),
    ]:
        with pytest.raises(cv.InputError, match=cause):
            call()
