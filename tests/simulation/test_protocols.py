import numpy as np
import pytest

import cardioviz as cv


def count_upstrokes(voltage):
    return ((voltage[1:] > -30) & (voltage[:-1] <= -30)).sum(0)


def test_steady_state_matches_long_pacing_and_starts_tissue(small_cell):
    beat, expected = cv.pace_to_steady_state(small_cell, 350), cv.pace_cell(small_cell, 350, 60)
    assert beat.time[[0, -1]].tolist() == [0, 350]
    assert np.abs(beat.voltage - expected.voltage[-len(beat) :]).mean() < 0.2
    assert np.abs(beat.voltage - expected.voltage[: len(beat)]).mean() > 5
    movie = cv.simulate(cv.Tissue.from_size((2,), diffusivity=0.1), small_cell, beat[-1], 1, record="gate.h")
    assert movie["gate.h"][0] == pytest.approx(expected[-1]["gate.h"].item(), abs=0.005)


def test_steady_state_of_period_two_draws_a_warning(small_cell):
    with pytest.warns(UserWarning, match="beat_count=2"):
        cv.pace_to_steady_state(small_cell, 200)
    beats = cv.pace_to_steady_state(small_cell, 200, beat_count=2)
    assert beats.voltage[0] == pytest.approx(beats.voltage[-1], abs=0.5)
    assert abs(beats.voltage[0] - beats.voltage[len(beats) // 2]) > 20


def test_slow_drift_is_not_reported_as_steady(small_cell):
    cell = small_cell.replace_parameters(tau_open=1e7)  # h recovers by 0.005% a beat
    state = cv.State({"voltage": [[-80]], "gate.h": [[0.5]]})
    with pytest.raises(cv.InputError, match=r"no steady state in 48 beats.*gate\.h still changes"):
        cv.pace_to_steady_state(cell, current=0, max_beats=48, state=state)
    with pytest.warns(UserWarning, match=r"no exact steady state.*gate\.h"):
        cv.pace_to_steady_state(cell, current=0, tolerance=0.005, state=state)


def test_cross_field_stimuli_induce_reentry_inside_the_scanned_window(small_cell):
    tissue = cv.Tissue.from_size((30, 30), 0.4).assign_velocity(15)
    stimuli = cv.make_cross_field_stimuli(tissue, small_cell)
    movie = cv.simulate(tissue, small_cell, duration=stimuli[1].time + 700, interval=5, stimuli=stimuli)
    assert np.median(count_upstrokes(movie.voltage)) >= 3
    assert cv.analysis.rotor_count(movie[-20:])[10] == 1
    table = cv.analysis.scan_vulnerable_window(tissue, small_cell, [250, stimuli[1].time, 480], duration=500)
    assert table.outcome.tolist() == ["no capture", "re-entry", "normal propagation"]
    assert table.sustained.tolist() == [False, True, False]


def test_cross_field_stimuli_check_the_tissue(small_cell):
    with pytest.warns(UserWarning, match="small for the wavelength"):
        cv.make_cross_field_stimuli(cv.Tissue.from_size((2, 15), diffusivity=0.1), small_cell)
    with pytest.raises(cv.InputError, match="3 mm long"):
        cv.make_cross_field_stimuli(cv.Tissue.from_size((3, 3), diffusivity=0.1), small_cell)
    with pytest.raises(cv.InputError, match="assign_velocity"):
        cv.make_cross_field_stimuli(cv.Tissue.sheet(32), small_cell)
    with pytest.raises(cv.InputError, match=r"conduction in .* fails"):
        cv.make_cross_field_stimuli(cv.Tissue.from_size((20,), diffusivity=0.1), small_cell.scale_currents(Iin=0))
