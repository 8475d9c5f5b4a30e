import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import cardioviz as cv
from cardioviz import analysis

CABLE = cv.Tissue.from_size((21.5,), 0.09, 0.1)


def find_crossings(time, trace, level, sign=1):
    offset = sign * (trace - level)
    index = np.flatnonzero((offset[:-1] < 0) & (offset[1:] >= 0))
    return time[index] - offset[index] * (time[1] - time[0]) / (offset[index + 1] - offset[index])


def solve_mitchell_schaeffer_apd(factor):
    """Return APD90 of a beat from rest, from the paper's equations and scipy."""

    def compute_rates(time, state):
        u, h = state
        current = factor * h * u * u * (1 - u) / 0.3 - u / 6 + 0.2 * (time < 2)
        return current, (1 - h) / 120 if u < 0.13 else -h / 150

    time = np.arange(0, 900, 0.05)
    u = solve_ivp(compute_rates, (0, 900), (0, 1), t_eval=time, rtol=1e-7, atol=1e-9).y[0]
    return find_crossings(time, u, 0.1 * u.max(), -1)[0] - find_crossings(time, u, 0.5 * u.max())[0]


@pytest.fixture(scope="module")
def s1s2_table(small_cell):
    return analysis.measure_restitution(small_cell, beat_count=4)


def test_s1s2_restitution_follows_the_analytic_curve(s1s2_table):
    """Mitchell and Schaeffer give APD = tau_close ln(h / h_min), with h = 1 - (1 - h_min) exp(-DI / tau_open)."""
    rows = s1s2_table[s1s2_table.di_ms > 100]
    shortening = 150 * np.log(1 - np.exp(-rows.di_ms / 120) * (1 - 0.2))
    assert len(rows) > 6
    assert (rows.apd90_ms - rows.apd90_ms[0]).tolist() == pytest.approx(shortening.tolist(), rel=0.15, abs=1)
    assert rows.velocity_cm_per_s.is_monotonic_decreasing


def test_s1s2_restitution_ends_at_the_first_loss_of_capture(s1s2_table):
    assert s1s2_table.captured.tolist() == [True] * (len(s1s2_table) - 1) + [False]
    assert s1s2_table.iloc[-1, 2:].isna().all()
    assert s1s2_table.interval_ms.diff().iloc[-1] == -1


@pytest.mark.parametrize(("protocol", "times"), [("s1s2", [0, 1000, 1400]), ("dynamic", range(0, 4000, 400))])
def test_restitution_matches_a_plain_simulation(small_cell, protocol, times):
    electrode = CABLE.coordinates[..., 0] < 2.7
    stimuli = [cv.Stimulus(electrode, time, 4, 13) for time in times]
    movie = cv.simulate(CABLE, small_cell, duration=times[-1] + 450, interval=0.2, stimuli=stimuli)
    near, middle, far = movie.voltage[:, 0, [100, 140, 180]].T
    rises = [find_crossings(movie.time, trace, -34)[-1] for trace in (near, middle, far)]
    falls = find_crossings(movie.time, middle, -70.8, -1)
    expected = [rises[1] - falls[-2], falls[-1] - rises[1], 100 * 80 * 0.09 / (rises[2] - rises[0])]
    table = analysis.measure_restitution(small_cell, protocol, intervals=[400, 150])
    assert table.iloc[-2, 2:].tolist() == pytest.approx(expected, rel=0.01)
    assert table.captured.tolist() == [True] * (1 + (protocol == "dynamic")) + [False]


def test_paced_cable_takes_a_loaded_cell(small_cell, s1s2_table):
    last = analysis.restitution(analysis.paced_cable(small_cell, 1000, 1000, 1, 1)).iloc[-1]
    columns = ["di_ms", "apd90_ms", "velocity_cm_per_s"]
    assert last[columns].tolist() == pytest.approx(s1s2_table[columns].iloc[0].tolist(), rel=0.02)


def test_alternans_matches_plain_pacing():
    cell = cv.load_cell_model("beeler-reuter")
    table = analysis.scan_alternans(cell, [100, 600, 270], beat_count=40)
    assert table.captured.tolist() == [True, True, False]
    assert table.alternans.tolist() == [False, True, False]
    movie = cv.pace_cell(cell, 270, 50, 0.1, state=cv.pace_cell(cell, 600, 5)[-1])[40 * 2700 :]
    voltage = movie.voltage.ravel()
    rises = find_crossings(movie.time, voltage, voltage.min() + 0.5 * np.ptp(voltage))
    falls = find_crossings(movie.time, voltage, voltage.min() + 0.1 * np.ptp(voltage), -1)
    apds = sorted(falls[falls > rises[0]][:2] - rises[:2])
    assert [table.apd90_short_ms[1], table.apd90_long_ms[1]] == pytest.approx(apds, rel=0.02)
    assert table.calcium_alternans_ratio[0] < 0.001 < table.calcium_alternans_ratio[1]


def test_vulnerable_window_of_a_cable_matches_plain_simulations(small_cell):
    cable = cv.Tissue.from_size((30,), diffusivity=0.1)
    table = analysis.scan_vulnerable_window(cable, small_cell, coupling_count=7)
    outcomes = {(0, 0): "no capture", (1, 0): "unidirectional block", (1, 1): "normal propagation"}
    assert table.outcome.unique().tolist() == list(outcomes.values())
    for row in table.itertuples():
        stimuli = cv.make_cross_field_stimuli(cable, small_cell, row.coupling_ms)
        movie = cv.simulate(cable, small_cell, duration=600, stimuli=stimuli)
        ends = movie.voltage[:, 0, [0, -1]].T
        assert row.outcome == outcomes[tuple(len(find_crossings(movie.time, end, -30)) - 1 for end in ends)]


def test_population_matches_scipy_for_each_model_and_concentration(small_cell):
    drug = {"concentrations": [0, 1], "potencies": {"Iin": (2, 2)}}
    table = analysis.pace_population(small_cell, 2, beat_count=1, currents="Iin", **drug)
    assert table[["model", "concentration"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    expected = map(solve_mitchell_schaeffer_apd, table.Iin_factor * ([1, 0.8] * 2))
    assert table.apd90_ms.tolist() == pytest.approx(list(expected), rel=0.01)
    assert table.resting_potential_mv.tolist() == pytest.approx([-80] * 4, abs=0.01)


def test_population_flags_failures_of_capture_and_repolarisation(small_cell):
    cell = small_cell.replace_parameters(tau_close=[150, 150, 5000])
    table = analysis.pace_population(cell, beat_count=1, factors={"Iin": [1, 0, 1]})
    assert table.captured.tolist() == [True, False, True]
    assert table.repolarised.tolist() == [True, True, False]
    assert table.apd90_ms.isna().tolist() == [False, True, True]


def test_population_is_seeded_and_independent_of_its_size(small_cell):
    options = {"seed": 3, "beat_count": 1, "currents": "Iin"}
    small, large = (analysis.pace_population(small_cell, count, **options) for count in (5, 600))
    pd.testing.assert_frame_equal(small, large[:5], rtol=0.005)
    assert np.log(large.Iin_factor).std() == pytest.approx(0.2, rel=0.1)
    last = large.iloc[-1]
    assert last.apd90_ms == pytest.approx(solve_mitchell_schaeffer_apd(last.Iin_factor), rel=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda cell: analysis.measure_restitution(cv.AlievPanfilov()), "load_cell_model"),
        (lambda cell: analysis.measure_restitution(cell, intervals=[0.3]), "intervals must be in ms"),
        (lambda cell: analysis.measure_restitution(cell, cycle_length=200), "cycle_length=200"),
        (lambda cell: analysis.measure_restitution(cell.scale_currents(Iin=0)), "conducts no train"),
        (lambda cell: analysis.scan_alternans(cell.scale_currents(Iin=[1, 2])), "one cell"),
        (lambda cell: analysis.scan_alternans(cell, []), "1 to 1000 values"),
        (lambda cell: analysis.pace_population(cell, currents=["IKr"]), "It has Iin, Iout"),
        (lambda cell: analysis.pace_population(cell, concentrations=[1]), "potencies"),
        (lambda cell: analysis.pace_population(cell, factors={"Iin": [1, 2], "Iout": [1, 2, 3]}), r"\[2, 3\]"),
        (lambda cell: analysis.pace_population(cell, 10**6, concentrations=[1, 2], potencies={"Iin": 1}), "2,000,000"),
    ],
)
def test_invalid_input_names_its_cause(small_cell, call, cause):
    with pytest.raises(cv.InputError, match=cause):
        call(small_cell)
