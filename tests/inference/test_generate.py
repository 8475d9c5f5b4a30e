import numpy as np
import pytest
import torch

import cardioviz as cv
from cardioviz.inference import phase_mapping
from cardioviz.networks import sheet as sheet_module
from cardioviz_training.sheets import count_rotors
from reference import compute_rmse, make_disk_mask


def test_generated_waves_have_the_rotors_and_excited_fraction_of_settled_runs(sheet, chaotic_model, settled_states):
    clips = [cv.generate(sheet, chaotic_model, seed=seed) for seed in range(10)]
    assert all(clip.trust.accepted for clip in clips)
    generated, settled = (count_rotors(sheet, chaotic_model, own) for own in ([c[0] for c in clips], settled_states))
    assert np.mean(generated) == pytest.approx(np.mean(settled), rel=0.3)
    fraction = np.mean([clip.u > 0.5 for clip in clips])
    assert fraction == pytest.approx(np.mean([state.u > 0.5 for state in settled_states]), rel=0.15)


def test_the_networks_own_frames_match_the_solver_for_their_parameters():
    tissue, models = cv.Tissue.sheet(96), (cv.AlievPanfilov(7, eps0=0.0001), cv.AlievPanfilov(9, eps0=0.015))
    for own, other in (models, models[::-1]):
        clip = cv.generate(tissue, own, method="network")
        errors = [compute_rmse(clip.u[-1], cv.simulate(tissue, cell, clip[0], 12, 12).u[-1]) for cell in (own, other)]
        assert errors[0] < min(0.04, errors[1] / 3)
        assert clip.trust.scores["error"] == pytest.approx(errors[0], abs=0.003)


def test_any_size_with_a_scar_is_reproducible_and_preserves_global_state(chaotic_model):
    tissue = cv.Tissue(~make_disk_mask((75, 100), (40, 40), 12))
    before = torch.get_rng_state()
    reports = []
    clip = cv.generate(tissue, chaotic_model, 2, 5, progress=reports.append)
    previews = [report.preview[0] for report in reports if report.preview is not None]
    assert (clip.u.shape, clip.u.dtype, clip.time.tolist()) == ((5, 75, 100), np.float32, [0, 2, 4, 6, 8])
    assert not clip.u[:, ~tissue.mask].any()
    assert np.array_equal(clip.r, cv.generate(tissue, chaotic_model, 2, 5).r)
    assert compute_rmse(clip.u, cv.generate(tissue, chaotic_model, 2, 6).u) > 0.2
    assert torch.equal(before, torch.get_rng_state())
    assert compute_rmse(previews[0], clip.u[-1]) > 0.3
    assert compute_rmse(previews[-1], clip.u[-1]) < 0.02


@pytest.mark.parametrize("method", ["settled", "network"])
def test_sheet_too_small_for_waves_is_rejected(chaotic_model, method):
    trust = cv.generate(cv.Tissue.sheet(16), chaotic_model, method=method).trust
    assert not trust.accepted
    assert "no travelling waves" in trust.reason


def test_waves_of_another_model_are_rejected(chaotic_model, monkeypatch):
    original, other = sheet_module.SheetNetwork.build_condition, cv.AlievPanfilov(9.2, eps0=0.017)
    monkeypatch.setattr(
        sheet_module.SheetNetwork, "build_condition", lambda n, mask, model, *rest: original(n, mask, other, *rest)
    )
    trust = cv.generate(cv.Tissue.sheet(64), chaotic_model, steps=4).trust
    assert not trust.accepted
    assert "do not follow" in trust.reason


def test_a_loaded_cell_with_fibres_sustains_reentry_at_its_measured_cycle_length(small_cell):
    tissue = cv.Tissue.from_size((50, 80), 0.5).assign_velocity(30, 18)
    clip = cv.generate(tissue, small_cell)
    assert clip.trust.accepted
    assert (clip.time_unit, clip.time.tolist()) == ("ms", [0, 3, 6, 9, 12])
    run = cv.simulate(tissue, small_cell, clip[-1], duration=1500, interval=5)
    assert run.trust == clip.trust
    is_excited = run.voltage[100:] > -40
    beat_count = (is_excited[1:] & ~is_excited[:-1]).sum(0).mean()
    assert clip.trust.scores["cycle_length"] == pytest.approx(1000 / beat_count, rel=0.2)


def test_a_loaded_cell_on_too_small_a_sheet_is_rejected_with_its_wavelength(small_cell, run_command):
    output = run_command("generate a.npz --cell mitchell-schaeffer --size-mm 8,8 --velocity 50")[1]
    assert "Rejected" in output
    assert "wavelength" in output
    with pytest.raises(cv.OutOfRangeError, match="needs a sheet"):
        cv.generate(cv.Tissue.from_size((2, 4, 4)).assign_velocity(50), small_cell)


def test_phase_is_the_time_since_the_upstroke_in_any_array_shape(chaotic_model):
    tissue = cv.Tissue.sheet(96)
    movie = cv.simulate(tissue, chaotic_model, cv.spiral(tissue), 300, 0.5)[-200:]
    u, r = movie.u[:, 10, 10], movie.r[:, 10, 10]
    first, second = np.flatnonzero((u[1:] > 0.5) & (u[:-1] <= 0.5))[:2] + 1
    phase = phase_mapping.compute_cycle_phase(u[first:second], r[first:second], chaotic_model)
    difference = (phase - np.linspace(0, 1, second - first, endpoint=False) + 0.5) % 1 - 0.5
    assert abs(difference).mean() < 0.06
    assert phase_mapping.compute_cycle_phase(movie.u, movie.r, chaotic_model).shape == movie.u.shape
