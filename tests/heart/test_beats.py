import numpy as np
import pandas as pd
import pytest
import scipy

import cardioviz as cv
from cardioviz.analysis.ecg import LEADS


@pytest.fixture(scope="module")
def heart_cell(coarse_ventricles, small_cell):
    return cv.assign_apd(coarse_ventricles, small_cell)


def assert_normal_ecg(ecg):
    intervals, leads = cv.analysis.measure_ecg_intervals(ecg), ["II", "V6", "aVR", "V1"]
    assert 70 <= intervals.qrs_ms <= 110
    assert 350 <= intervals.qt_ms <= 450
    assert np.sign(ecg[ecg.time_ms < 110][leads].sum()).tolist() == [1, 1, -1, -1]
    assert np.sign(ecg[ecg.time_ms > 150][leads[:3]].sum()).tolist() == [1, 1, -1]


def test_sinus_rhythm_is_normal_in_the_solver_and_in_the_prediction(coarse_ventricles, heart_cell):
    stimuli = cv.make_sinus_stimuli(coarse_ventricles, heart_cell)
    episode = cv.analysis.record_episode(coarse_ventricles, heart_cell, stimuli=stimuli)
    activation = cv.analysis.predict_activation(coarse_ventricles, heart_cell)
    predicted = cv.analysis.predict_ecg(activation, heart_cell)
    assert episode.outcome == "normal"
    assert_normal_ecg(episode.ecg)
    assert_normal_ecg(predicted)
    assert np.corrcoef(predicted.II[:400:2], episode.ecg.II[:200])[0, 1] > 0.9
    from_frames = cv.analysis.compute_ecg(episode.movie)
    assert from_frames.to_numpy() == pytest.approx(
        episode.ecg[episode.ecg.time_ms.isin(from_frames.time_ms)].to_numpy(), abs=1e-3
    )
    assert (from_frames.I + from_frames.III).to_numpy() == pytest.approx(from_frames.II, abs=1e-5)


@pytest.mark.parametrize(("block", "v1_sign"), [("left", -1), ("right", 1)])
def test_bundle_branch_block_widens_the_qrs_complex(coarse_ventricles, heart_cell, block, v1_sign):
    ecg = cv.analysis.predict_ecg(
        cv.analysis.predict_activation(coarse_ventricles, heart_cell, block=block), heart_cell
    )
    assert cv.analysis.measure_ecg_intervals(ecg).qrs_ms > 120
    assert np.sign(ecg.V1[70:130].sum()) == v1_sign


def test_real_ventricles_in_another_pose_have_a_normal_ecg(shared_directory):
    import pyvista as pv

    mesh = pv.read(shared_directory / "data" / "heart" / "cobiveco_mean_biv.vtp")
    mesh.points = mesh.points @ scipy.stats.special_ortho_group.rvs(3, random_state=1) / 1000
    assert_normal_ecg(cv.EpStudy(cv.Tissue.from_mesh(mesh)).predict_beat()[1])


def test_a_heart_moves_to_a_grid_that_resolves_it(template):
    fine = template.assign_velocity(60, 30)
    assert (fine.voxel_mm, fine.anatomy.cavity_count) == (pytest.approx(1.2), 2)
    assert fine.mask.sum() * 1.2**3 == pytest.approx(template.mask.sum() * 1.9**3, rel=0.05)
    assert fine.coordinates[fine.mask].mean(0) == pytest.approx(template.coordinates[template.mask].mean(0), abs=0.5)
    assert np.unique(fine.diffusivity_map[fine.mask]).tolist() == [1, 1.5**2]


@pytest.mark.parametrize(("fibre_axis", "expected"), [(0, 0.6), (1, 0.25)])
def test_a_thin_oblique_wall_meets_its_velocities(measure_arrivals, fibre_axis, expected):
    rotation = scipy.stats.special_ortho_group.rvs(3, random_state=2)
    local = (np.moveaxis(np.indices((40, 40, 40)), 0, -1) - 19.5) @ rotation
    mask, position = (abs(local) < (16, 9, 1.5)).all(-1), local[..., 0]
    fibres = np.broadcast_to(rotation[:, fibre_axis], local.shape)
    tissue = cv.Tissue(mask, 1, fibres, affine=np.eye(4), mm_per_unit=1).assign_velocity(60, 25)
    times, middle = (
        measure_arrivals(tissue, cv.Stimulus(mask & (position < -12)), 28 / expected),
        mask & (abs(position) < 8),
    )
    assert 1 / np.polyfit(position[middle], times[middle], 1)[0] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", ["mitchell-schaeffer", "beeler-reuter"])
@pytest.mark.parametrize("apd", [220, 340])
def test_a_stated_apd_is_met(name, apd):
    cell = cv.assign_apd(cv.Tissue.from_size((5, 5)), cv.load_cell_model(name), apd)
    voltage = cv.pace_cell(cell, 1000, 1, 0.5).voltage.ravel()
    assert (voltage > voltage.min() + 0.1 * np.ptp(voltage)).sum() * 0.5 == pytest.approx(apd, rel=0.02)


def test_the_potential_of_a_plane_front_is_its_solid_angle(small_cell):
    slab = cv.Tissue.from_size((9, 9, 39), spacing=1, diffusivity=0.3)
    voltage = np.where(slab.coordinates[..., 0] < 20, 20, -80).astype(np.float32)
    movie = cv.Movie(np.zeros(1), {"voltage": voltage[None]}, slab, small_cell, time_unit="ms")
    table = cv.analysis.compute_catheter_electrograms(movie, [(44.5, 4.5, 4.5)])
    solid_angle = 4 * np.arcsin(100 / (100 + 4 * 25**2))
    assert table.electrode_1[0] == pytest.approx(0.4 * 100 * solid_angle / (4 * np.pi), rel=0.01)


@pytest.mark.parametrize(("qrs", "qt"), [(80, 380), (150, 460)])
def test_intervals_of_a_drawn_ecg(qrs, qt):
    time = np.arange(0, 700.0, 2)
    wave = np.interp(time - 50, [0, qrs / 2, qrs, qt - 160, qt - 60, qt], [0, 1, 0, 0, 0.3, 0])
    ecg = pd.DataFrame({"time_ms": time} | {name: wave * np.cos(index) for index, name in enumerate(LEADS)})
    assert cv.analysis.measure_ecg_intervals(ecg) == pytest.approx((50, qrs, qt), abs=5)
    assert np.isnan(cv.analysis.measure_ecg_intervals(ecg.assign(I=np.sin(time / 30), II=np.cos(time / 30))).qrs_ms)


def test_mistakes_are_named(template, coarse_ventricles, atrium, small_cell):
    paper = cv.Heart.of_rotors(template, 0.1, 0)
    for call, message in [
        (lambda: cv.analysis.compute_ecg(paper.as_movie()), "use pseudo_ecg"),
        (lambda: cv.make_sinus_stimuli(atrium, small_cell), "needs ventricles"),
        (lambda: cv.make_pacing_stimuli(atrium, small_cell, (0, 0, -20), couplings=[300] * 4), "at most 3"),
        (lambda: cv.analysis.predict_activation(template, small_cell), "assign_velocity"),
        (lambda: cv.assign_apd(coarse_ventricles, small_cell, 20), "reaches"),
        (lambda: cv.EpStudy(atrium).move_electrode("V9", (0, 0, 0)).predict_beat(), "V9"),
    ]:
        with pytest.raises(cv.InputError, match=message):
            call()
    assert cv.analysis.velocity(paper.evolve(6, 1)).unit == "model units"
