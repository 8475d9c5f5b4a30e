import numpy as np
import pytest

import cardioviz as cv
from cardioviz.core.progress import ignore_progress
from cardioviz.networks.sheet import SheetNetwork
from reference import make_disk_mask

DISK_MASK = make_disk_mask((64, 64), (20, 20), 6)


@pytest.fixture
def lab():
    return cv.Lab(cv.Tissue.sheet(64), seed=3)


def step_frames(lab, frame_count):
    return [lab.step() for _ in range(frame_count)]


def test_lab_matches_simulate_and_forecast(lab, chaotic_model):
    tissue, start, frames = lab.now.tissue, lab.now.solver, step_frames(lab, 15)
    assert np.array_equal([f.solver.u for f in frames], cv.simulate(tissue, chaotic_model, start, 30, 2).u[1:])
    assert np.array_equal([f.network.u for f in frames], cv.forecast(tissue, chaotic_model, start, 30, 2, seed=3).u[1:])
    assert (lab.now.time, lab.now.status, lab.now.trust.accepted) == (30, "matching", True)


def test_edit_discards_prefetched_frames(lab):
    current, stale = step_frames(lab, 2)[-1], lab.plan_prefetch()(ignore_progress)
    single = cv.AlievPanfilov.preset("single")
    lab.set_model(single)
    lab.accept_prefetch(stale)
    assert np.array_equal(lab.step().solver.u, cv.simulate(current.tissue, single, current.solver, 2, 2).u[-1])


def test_scar_applies_to_both_sides_and_undo_keeps_time(lab):
    lab.start(cv.State(np.ones((64, 64)), np.zeros((64, 64))))
    lab.paint(scar=DISK_MASK)
    lab.paint(scar=np.roll(DISK_MASK, 5, 1), same_stroke=True)
    frame = lab.step()
    assert not frame.solver.u[DISK_MASK].any()
    assert not frame.network.u[DISK_MASK].any()
    lab.undo()
    assert (lab.now.time, lab.now.tissue.mask.all()) == (2, True)
    lab.redo()
    assert np.array_equal(lab.now.tissue.mask, frame.tissue.mask)


def test_immediate_undo_of_scar_restores_state(lab):
    before = lab.now.solver.u
    lab.paint(scar=before > 0)
    lab.undo()
    assert np.array_equal(lab.now.solver.u, before)


def test_undo_of_stimulus_rewinds_time(lab):
    lab.start("rest")
    step_frames(lab, 2)
    lab.paint(stimulus=DISK_MASK)
    after = step_frames(lab, 3)[-1]
    assert min((after.solver.u > 0.5).sum(), (after.network.u > 0.5).sum()) > 2 * DISK_MASK.sum()
    lab.undo()
    assert [frame.time for frame in lab.history] == [0, 2, 4]
    assert not lab.step().solver.u.any()


@pytest.mark.parametrize(
    ("cause_fault", "clear_fault", "reason"),
    [
        (lambda lab: lab.set_model(cv.AlievPanfilov(k=60)), lambda lab: lab.set_model(cv.AlievPanfilov()), "k=60"),
        (lambda lab: lab.paint(scar=np.indices((64, 64)).sum(0) % 4 == 0), cv.Lab.undo, "more ragged"),
        (lambda lab: lab.paint(border=DISK_MASK), lambda lab: lab.paint(erase=DISK_MASK), "border zone"),
    ],
)
def test_solver_continues_while_network_reports_fault(lab, cause_fault, clear_fault, reason):
    cause_fault(lab)
    frame = step_frames(lab, 7)[-1]
    assert (frame.time, frame.status, frame.network, frame.trust.accepted) == (14, "stopped", None, False)
    assert reason in frame.trust.reason
    assert np.isfinite(frame.solver.u).all()
    clear_fault(lab)
    step_frames(lab, 30)
    assert lab.now.network is not None


def test_border_zone_uses_zone_parameters(lab):
    lab.paint(border=DISK_MASK)
    lab.set_zone(k=5, eps0=0.02)
    start, zone = lab.now, cv.AlievPanfilov(np.where(DISK_MASK, 5, 7.5), eps0=np.where(DISK_MASK, 0.02, 0.001))
    np.testing.assert_allclose(lab.step().solver.r, cv.simulate(start.tissue, zone, start.solver, 2).r[-1], atol=1e-6)


def test_solver_replaces_failed_network_pass_after_parameter_jump(lab, monkeypatch):
    lab.set_model(cv.AlievPanfilov(9.2, eps0=0.017))
    lab.paint(erase=DISK_MASK)
    with monkeypatch.context() as patch:
        patch.setattr(SheetNetwork, "predict", lambda self, mask, *rest: np.zeros((5, 2, *mask.shape), np.float32))
        lab.step()
    lab.paint(scar=DISK_MASK)
    assert [frame.carried for frame in step_frames(lab, 9)] == [True] * 7 + [False] * 2


def test_rejected_initial_state_is_flagged_until_restart():
    lab = cv.Lab(cv.Tissue.sheet(16))
    lab.generate()
    assert lab.step().status == "wrong"
    lab.restart_model()
    assert (lab.now.status, lab.now.error) == ("matching", 0)


def test_history_is_bounded_by_frames_and_by_memory(lab):
    lab.start("rest")
    step_frames(lab, 320)
    assert (len(lab.history), lab.history[0].time) == (300, 42)
    lab.resize(1024)
    assert lab.capacity * 1024**2 * 24 <= 400e6


def test_scar_and_border_survive_restart_and_resize(lab):
    lab.paint(scar=DISK_MASK, border=DISK_MASK.T[::-1])
    lab.start("plane")
    lab.resize(128)
    assert np.array_equal(~lab.now.tissue.mask, DISK_MASK.repeat(2, 0).repeat(2, 1))
    assert lab.now.border_mask.sum() == 4 * DISK_MASK.sum()


def test_invalid_edit_changes_nothing(lab):
    before = lab.now
    with pytest.raises(cv.InputError, match="empty"):
        lab.paint(scar=np.ones((64, 64)))
    assert lab.now is before


def test_live_run_matches_simulate(chaotic_model):
    wall = cv.Tissue.bulk((4, 16, 16))
    live = cv.LiveRun(wall, chaotic_model, cv.spiral(wall))
    assert np.array_equal(
        step_frames(live, 3)[-1].state.u, cv.simulate(wall, chaotic_model, cv.spiral(wall), 6, 6).u[-1]
    )
    live.update(state=cv.rest(wall))
    assert (live.step().time, live.now.state.u.any()) == (2, False)
