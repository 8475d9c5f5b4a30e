import numpy as np
import pytest

import cardioviz as cv
from analysis.simulated_camera import record


def pace_sheet(cell, cycle_lengths):
    tissue = cv.Tissue.from_size((9.3, 9.3), 0.3).assign_velocity(25)
    times, electrode = 30 + np.cumsum([0, *cycle_lengths]), tissue.coordinates[..., 0] < 0.7
    stimuli = [cv.Stimulus(electrode, time) for time in times]
    return cv.simulate(tissue, cell, cv.pace_cell(cell, cycle_lengths[0], 3)[-1], times[-1] + 180, 1, stimuli=stimuli)


def test_a_fit_to_a_camera_recovers_apd_and_velocity_and_predicts_another_rate(small_cell, run_command):
    cell = small_cell.replace_parameters(tau_close=60, tau_open=90)
    truth = pace_sheet(cell, [420, 420, 290, 290, 290])
    np.save("counts.npy", record((truth.voltage + 80) / 100, 20))
    assert "Accepted" in run_command("fit counts.npy fit.cardioviz --interval-ms 1 --pixel-mm 0.3")[1]
    fit = cv.load("fit.cardioviz")
    run = fit.simulate()
    for measure in cv.analysis.apd, cv.analysis.velocity:
        assert np.nanmedian(measure(run).values) == pytest.approx(np.nanmedian(measure(truth).values), rel=0.05)
    beats = [cv.analysis.detect_beats(movie)["time_ms"] for movie in (run, truth)]
    np.testing.assert_allclose(*beats, atol=3)
    expected = cv.analysis.detect_beats(pace_sheet(cell, [235] * 3))["apd80_ms"][3]
    apd, lower, upper = fit.predict_apd(235)
    assert apd == pytest.approx(expected, rel=0.1)
    assert lower < expected < upper

    lab = cv.CellLab.from_fit(fit)
    while lab.now.time < 55:
        lab.step()
    assert ((lab.now.get_field("voltage") > -35) == (fit.get_recorded_frame(lab.now.time) > -35)).mean() > 0.9


def test_reentry_and_missing_scales_are_refused():
    tissue = cv.Tissue.sheet(64)
    voltage = cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), 200, 1).voltage[60:]
    with pytest.raises(cv.InputError, match="pixel_mm"):
        cv.fit_simulation(cv.CameraMovie(voltage, 5))
    with pytest.raises(cv.InputError, match="needs paced beats"):
        cv.fit_simulation(cv.CameraMovie(voltage, 5, 0.5))
