"""Loading and pacing of cell models, against Myokit's evaluation, a stiff solver and formulas."""

import myokit
import numpy as np
import pytest
import scipy

import cardioviz as cv
from cardioviz.cells.compiler import graph
from cardioviz.cells.compiler.system import STIMULUS

# Mitchell-Schaeffer in volts and seconds, with a stiff Markov chain whose states must keep their sum.
TOY_MODEL = """[[model]]
c.V = -0.08
c.h = 1
c.a = 0.9
c.b = 0.1
c.Cai = 0.1

[c]
t = 0 in [s] bind time
u = (V + 0.08) / 0.1
I_Na = -h * u^2 * (1 - u) / 0.003
i_k = u / tau_out
tau_out = 0.06
dot(V) = -(I_Na + i_k)
    in [V]
dot(h) = if(u < 0.13, (1 - h) / 0.12, -h / 0.15)
flux = 1e6 * (u^2 * a - 0.5 * b)
dot(a) = -flux
dot(b) = flux
dot(Cai) = (0.1 + b - Cai) / 0.05
    in [uM]
"""
# The tenth beat's APD90 in ms, from benchmarks/cell_accuracy.py.
CVODES_RESULTS = {"pandit_model_2001_epi": 38.7, "paci_hyttinen_aaltosetala_severi_ventricularVersion": 477.4}


def measure_apd90(voltage, interval):
    return interval * (voltage > voltage.max() - 0.9 * np.ptp(voltage)).sum()


def load_text(tmp_path, text, name="model.mmt"):
    (tmp_path / name).write_text(text, "utf-8")
    return cv.load_cell_model(tmp_path / name)


def test_a_stiff_model_in_other_units_matches_scipy(tmp_path):
    def compute_rates(time, state, current):
        voltage, h, b, calcium = state
        u = (voltage + 80) / 100
        gate_rate = (1 - h) / 120 if u < 0.13 else -h / 150
        rate = 100 * (h * u * u * (1 - u) / 0.3 - u / 6) + current
        return rate, gate_rate, 1e3 * (u * u * (1 - b) - 0.5 * b), (1e-4 + b / 1000 - calcium) / 50

    options = {"method": "LSODA", "rtol": 1e-8, "atol": 1e-11}
    start = scipy.integrate.solve_ivp(compute_rates, (0, 1), [-80, 1, 0.1, 1e-4], args=(30,), **options).y[:, -1]
    expected = scipy.integrate.solve_ivp(
        compute_rates, (1, 600), start, t_eval=np.arange(1, 601), args=(0,), **options
    ).y
    cell = load_text(tmp_path, TOY_MODEL + "\n[[script]]\nraise SystemExit\n")
    movie = cv.pace_cell(cell, 600, 1, 1, current=30, duration=1, record=["a", "b"])[1:]
    assert cell.currents == ("INa", "IK")
    assert measure_apd90(movie.voltage, 1) == pytest.approx(measure_apd90(expected[0], 1), rel=0.01)
    assert movie["calcium"].max() == pytest.approx(expected[3].max(), rel=0.01)
    np.testing.assert_allclose(movie.a + movie.b, 1, atol=1e-4)


def test_every_published_file_has_myokits_rates(shared_directory):
    paths = sorted((shared_directory / "data" / "cells").glob("*.cellml"))
    assert len(paths) >= 16
    for path in paths:
        cell = cv.load_cell_model(path)
        model, system = myokit.parse_model(cell.source), cell.build_system()
        model.time().set_rhs(0)
        if (stimulus := myokit.lib.guess.stimulus_current(model)) is not None:
            stimulus.set_rhs(0)
        inputs = {
            graph.make_input(name): value for name, value in (cell.get_initial_fields() | cell.parameters).items()
        }
        rates = graph.evaluate(system.rates, inputs | {STIMULUS: 0.0})
        ms_per_unit = 1000 if model.time_unit() == myokit.units.s else 1
        for name, rate in zip(cell.state_names, rates, strict=True):
            state = model.get(cell.equations.find_variable(name))
            scale = inputs[graph.make_input(name)] / state.initial_value(True) if name in ("voltage", "calcium") else 1
            assert rate == pytest.approx(scale * state.rhs().eval() / ms_per_unit, rel=1e-5, abs=1e-9), (
                path.name,
                name,
            )
        assert {"INa", "IK1"} <= {*cell.currents} or "SAN" in path.name


@pytest.mark.parametrize("name", CVODES_RESULTS)
def test_the_tenth_beat_of_a_published_file_matches_cvodes(shared_directory, name):
    beat = cv.pace_cell(cv.load_cell_model(shared_directory / "data" / "cells" / f"{name}.cellml"), interval=0.1)[
        90_000:
    ]
    assert measure_apd90(beat.voltage, 0.1) == pytest.approx(CVODES_RESULTS[name], rel=0.02)


def test_the_built_in_ten_tusscher_matches_its_published_file(shared_directory):
    path = shared_directory / "data" / "cells" / "ten_tusscher_model_2006_epi.cellml"
    ours, published = (cv.pace_cell(cv.load_cell_model(source), beat_count=1) for source in ("tentusscher-2006", path))
    np.testing.assert_allclose(ours.voltage, published.voltage, atol=1.5)
    np.testing.assert_allclose(ours["calcium"], published["calcium"], rtol=0.05)


def test_every_built_in_model_loads():
    cells = [cv.load_cell_model(name) for name in cv.list_cell_models()]
    assert len(cells) > 20
    assert all(-100 < cell.get_initial_fields()["voltage"] < -70 and cell.currents for cell in cells)


def test_block_follows_the_hill_equation_and_acts_like_the_conductance():
    cell = cv.load_cell_model("tentusscher-2006")
    blocked = cell.block_currents([0, 2, 6], IKr=(2, 2))
    np.testing.assert_allclose(blocked.factors["IKr"], [1, 0.5, 0.1])
    population = cv.pace_cell(blocked, beat_count=1).voltage[:, 0]
    alone = cv.pace_cell(cell.replace_parameters(GKr=0.1 * cell.get_parameter("GKr")), beat_count=1).voltage
    durations = [measure_apd90(trace, 0.5) for trace in population.T]
    assert durations[0] + 10 < durations[1] < durations[2] - 10
    assert durations[2] == pytest.approx(measure_apd90(alone, 0.5), abs=1)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("time,voltage\n0,1\n", "model.mmt", r"no \[\[model\]\] section|no cell model"),
        ("<html></html>", "model.cellml", "no cell model"),
        ("", "model.cellml", "no cell model"),
        (TOY_MODEL, "model.csv", "Give one of .cellml"),
        ("[[model]]\nc.x = 1\n[c]\nt = 0 bind time\ndot(x) = -x\n", "model.mmt", "no membrane potential"),
        (TOY_MODEL.replace("u / tau_out", "u / tau_out + sin(t)"), "model.mmt", "changes with time"),
        (TOY_MODEL.replace("u / tau_out", "u / tau_in"), "model.mmt", "tau_in"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, name, message):
    with pytest.raises(cv.InputError, match=message):
        load_text(tmp_path, text, name)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda cell: cell.scale_currents(IKr=0.5), "no current 'IKr'. It has INa, IK1"),
        (lambda cell: cell.scale_currents(INa=-1), "at least 0"),
        (lambda cell: cell.block_currents(1, INa=0), "IC50"),
        (lambda cell: cell.replace_parameters(INa=1), "scale_currents"),
        (lambda cell: cv.pace_cell(cell, record="sodium_level"), "no variable 'sodium_level'"),
        (lambda cell: cv.pace_cell(cell.scale_currents(INa=[1, 2], IK1=[1, 2, 3])), "one value for each cell"),
        (lambda cell: cv.pace_cell(cell, 100, 1, current=1e5, duration=20), "diverged"),
        (lambda cell: cv.pace_cell(cv.AlievPanfilov()), "load_cell_model"),
        (lambda cell: cv.load_cell_model("ohara"), "tentusscher-2006"),
        (lambda cell: cv.load_cell_model("courtemanche", "endo"), "It has control, af"),
    ],
)
def test_a_bad_argument_is_refused_with_its_cause(action, message):
    with pytest.raises(cv.InputError, match=message):
        action(cv.load_cell_model("beeler-reuter"))


def test_a_factor_multiplies_its_own_current_and_nothing_else(shared_directory):
    paths = [shared_directory / "data" / "cells" / name for name in ("li_mouse_2010.cellml", "grandi2010ss.cellml")]
    for source in (*paths, "torord", "mitchell-schaeffer", "bueno-orovio", "fenton-karma", "aliev-panfilov"):
        cell = cv.load_cell_model(source)
        rate, factors = cell.build_system().rates[0], set(map(graph.make_input, cell.parameters))
        for factor in factors:
            assert not graph.find_inputs(*graph.differentiate([rate], factor)) & factors, (cell.name, factor.value)
        (remainder,) = graph.substitute([rate], dict.fromkeys([*factors, STIMULUS], 0))
        assert remainder is graph.ZERO, cell.name


def test_the_default_pulse_captures_a_hyperpolarised_cell_and_a_current_is_recorded_by_its_usual_name(tmp_path):
    movie = cv.pace_cell(cv.load_cell_model("courtemanche").replace_parameters(Ko=2.5), beat_count=3)
    assert movie.voltage[:-1].reshape(3, -1).max(1).min() > 0
    movie = cv.pace_cell(load_text(tmp_path, TOY_MODEL), 100, 1, record=["IK", "i_k"])
    np.testing.assert_array_equal(movie["IK"], movie["i_k"])
