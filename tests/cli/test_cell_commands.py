import numpy as np
import pandas as pd
import pytest

import cardioviz as cv

CELL = "--cell mitchell-schaeffer"


def test_simulate_with_a_drug_matches_library_and_continues(run_command, small_cell):
    np.save("electrode.npy", electrode := np.indices((9, 25))[1] < 8)
    options = f"{CELL} --size-mm 2,6 --spacing 0.25 --velocity 30,20 --scale Iout=0.9 --block Iin=2,2 --concentration 1"
    options += " --electrode electrode.npy --current 30 --pulse 1.5"
    assert not run_command(f"simulate whole.npy {options} --duration 20")[0]
    control = small_cell.scale_currents(Iout=0.9)
    tissue = cv.calibrate_tissue(cv.Tissue.from_size((2, 6), 0.25).assign_velocity(30, 20), control)
    stimulus = cv.Stimulus(electrode, 0, 1.5, 30)
    expected = cv.simulate(tissue, control.scale_currents(Iin=0.8), duration=20, stimuli=stimulus).voltage
    assert np.allclose(np.load("whole.npy"), expected, atol=1e-3)
    assert not run_command(f"simulate half.cardioviz {options} --duration 10")[0]
    assert not run_command("simulate rest.npy --start half.cardioviz --duration 10")[0]
    assert np.allclose(np.load("rest.npy"), expected[10:], atol=1)
    assert "cannot change the grid" in run_command("simulate a.npy --start half.cardioviz --spacing 0.1")[0]
    assert "cardioviz simulate" in run_command("forecast a.npy --start half.cardioviz")[0]


def test_paced_cell_is_written_and_starts_a_cross_field_run(run_command, small_cell):
    assert not run_command(f"pace trace.csv {CELL} --beat-count 2 --cycle-length 400 --record Iin")[0]
    trace = pd.read_csv("trace.csv")
    assert trace.columns.tolist() == ["time_ms", "voltage_mv", "Iin"]
    assert np.allclose(trace.voltage_mv, cv.pace_cell(small_cell, 400, 2).voltage.ravel(), atol=0.1)
    assert not run_command(f"pace steady.cardioviz {CELL} --set tau_close=100 --steady")[0]
    assert not run_command(
        "simulate run.cardioviz --start steady.cardioviz --size-mm 30 --diffusivity 0.1 --cross-field"
    )[0]
    with cv.load("run.cardioviz") as movie:
        assert movie.model == small_cell.replace_parameters(tau_close=100)
        assert ((movie.voltage[1:] > -30) & (movie.voltage[:-1] <= -30)).sum(0)[0, [0, -1]].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("line", "column", "expected"),
    [
        ("restitution a.csv --protocol dynamic --intervals 150,500", "captured", [True, True, False]),
        ("alternans a.csv --cycle-lengths 400:500:2 --beat-count 5", "cycle_length_ms", [500, 400]),
        ("vulnerability a.csv --size-mm 20 --velocity 30 --couplings 200", "outcome", ["no capture"]),
        ("population a.csv --block Iin=1 --concentration 0.01:100:2", "captured", [True, False]),
        ("population a.csv --scale Iin=0,1,Iout=2 --beat-count 1", "captured", [False, True]),
        ("sweep a.csv --size-mm 5,5 --velocity 30 --set tau_close=5,150 --runs 1 --duration 150", "survived", [0, 1]),
    ],
)
def test_protocol_commands_write_their_tables(run_command, line, column, expected):
    assert not run_command(f"{line} {CELL}")[0]
    assert pd.read_csv("a.csv")[column].tolist() == expected


def test_cells_lists_models_and_their_names(run_command):
    assert run_command("cells")[1].split() == cv.list_cell_models()
    assert "Currents: Iin, Iout" in (output := run_command("cells mitchell-schaeffer")[1])
    assert "gate.tau_close=150" in output


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        (f"simulate a.npy {CELL} --size 64", "--size-mm"),
        (f"simulate a.npy {CELL} --k 8", "--scale"),
        (f"simulate a.npy {CELL} --d-along 1", "--diffusivity"),
        (f"simulate a.npy {CELL}", "--velocity"),
        (f"simulate a.npy {CELL} --velocity 30 --diffusivity 0.1", "Omit --diffusivity"),
        ("simulate a.npy --velocity 60", "Add --cell"),
        ("simulate a.npy --beats 1 --current 30", "Add --cell"),
        ("restitution a.csv --protocol dynamic", "Add --cell"),
        (f"restitution a.csv {CELL} --longest 100", "--cycle-length"),
        (f"sweep a.csv {CELL} --k 7,8", "--scale"),
        ("pace a.csv", "--cell is missing"),
        (f"pace a.csv {CELL} --scale IKr=0.5", "It has Iin, Iout"),
        (f"pace a.csv {CELL} --scale Iin", "NAME=VALUE"),
        (f"pace a.csv {CELL} --scale Iin=1,2", "one value"),
        (f"pace a.csv {CELL} --block Iin=1", "--concentration"),
        (f"pace a.csv {CELL} --max-beats 100", "--steady"),
    ],
)
def test_invalid_options_are_refused_with_a_remedy(run_command, tmp_path, line, remedy):
    assert remedy in run_command(line)[0]
    assert not list(tmp_path.iterdir())
