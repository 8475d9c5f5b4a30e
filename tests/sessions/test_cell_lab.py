from dataclasses import replace

import numpy as np
import pytest

import cardioviz as cv
from cardioviz.core.progress import ignore_progress
from reference import make_disk_mask

SHEET = cv.CellLab.make_sheet(10, 0.25, 30)
DISK = make_disk_mask(SHEET.shape, (20, 20), 8)


@pytest.fixture
def lab():
    return cv.CellLab(SHEET, cv.load_cell_model("mitchell-schaeffer"))


def advance(lab, frame_count):
    return [lab.step() for _ in range(frame_count)][-1].get_field("voltage")


def test_both_sides_match_simulate_on_the_tissue_of_the_control(lab):
    control = lab.now.treatment.control
    lab.show_control()
    lab.set_treatment(cv.Treatment(control, concentration=1, potencies={"Iin": (1, 1)}))
    lab.paint(scar=DISK)
    stimuli = [cv.Stimulus(make_disk_mask(SHEET.shape, (0, 0), 10), time=1, duration=4, current=40)]  # spans 3 frames
    lab.start("rest", stimuli=stimuli)
    advance(lab, 12)
    tissue = cv.calibrate_tissue(replace(SHEET, mask=~DISK), control)
    for is_control, cell in enumerate([control.scale_currents(Iin=0.5), control]):
        expected = cv.simulate(tissue, cell, duration=24, interval=2, stimuli=stimuli)
        np.testing.assert_allclose(lab.as_movie(is_control).voltage, expected.voltage, atol=0.5)
    assert (lab.as_movie().voltage[-1] > -40).sum() < 0.8 * (lab.as_movie(True).voltage[-1] > -40).sum()


def test_an_edit_during_a_prefetch_skips_no_frame(lab):
    lab.start("plane")
    job = lab.plan_prefetch()
    result = job(ignore_progress)
    lab.paint(scar=DISK)
    lab.accept_prefetch(result)
    job(ignore_progress)  # a cancelled job that runs late
    voltage = advance(lab, 12)
    assert [frame.time for frame in lab.history] == list(range(0, 26, 2))
    assert voltage[DISK].max() < -70 < voltage[0, 20]


def test_the_parts_of_a_stroke_are_one_electrode(lab):
    whole = cv.CellLab(SHEET, lab.now.treatment)
    whole.paint(stimulus=DISK)
    for column in range(SHEET.shape[1]):
        lab.paint(stimulus=DISK & (np.arange(SHEET.shape[1]) == column), same_stroke=True)
    np.testing.assert_array_equal(advance(lab, 3), advance(whole, 3))


def test_undo_of_a_stimulus_rewinds_and_survives_saving(lab, tmp_path):
    advance(lab, 2)
    lab.paint(stimulus=DISK)
    assert advance(lab, 8).max() > 0
    lab.plan_prefetch()(ignore_progress)  # the solver is now one frame ahead
    cv.save(lab, tmp_path / "lab.cardioviz")
    loaded = cv.load(tmp_path / "lab.cardioviz")
    assert loaded.now.time == lab.now.time == 20
    np.testing.assert_allclose(advance(loaded, 3), advance(lab, 3), atol=0.5)
    loaded.undo()
    assert loaded.now.time == 4
    assert advance(loaded, 4).max() < -70
    loaded.redo()
    assert (loaded.now.time, advance(loaded, 1).max() > 0) == (26, True)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda lab: lab.start("rest", cv.Tissue.sheet(16)), "no velocity in cm/s"),
        (lambda lab: lab.start("rest", cv.Tissue.from_size((1, 1, 1), diffusivity=0.1)), "runs on a sheet"),
        (lambda lab: lab.set_treatment(cv.Treatment(cv.load_cell_model("fenton-karma"))), "another control"),
        (lambda lab: lab.now.treatment.replace_factor("IKr", 0.5), "It has Iin, Iout"),
        (lambda lab: lab.as_movie(is_control=True), "control has no frames"),
        (lambda lab: lab.make_sheet(400, 0.1), "1024 nodes"),
    ],
)
def test_invalid_input_changes_nothing(lab, action, message):
    before = lab.now
    with pytest.raises(cv.InputError, match=message):
        action(lab)
    assert lab.now is before
