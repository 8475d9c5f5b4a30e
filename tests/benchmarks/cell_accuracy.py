"""The tenth beat at 1 Hz with default settings, against CVODES: python cell_accuracy.py [NAME or FILE]...

Without arguments it takes the built-in models and those in $CARDIOVIZ_SHARED/data/cells. Myokit needs SUNDIALS.
"""

import os
import sys
import time
from pathlib import Path

import myokit
import numpy as np
from myokit.lib import guess

import cardioviz as cv
from cardioviz.simulation.ionic.accuracy import select_method

INTERVAL = 0.1


def measure_apd90(voltage):
    return INTERVAL * (voltage > voltage.max() - 0.9 * np.ptp(voltage)).sum()


def solve_with_cvodes(cell):
    """Return the tenth beat's voltage and calcium, under the same pulse as `pace_cell` gives."""
    model = myokit.parse_model(cell.source)
    for name, value in cell.variant.items():
        model.get(name).set_rhs(value)
    voltage, stimulus = guess.membrane_potential(model), guess.stimulus_current(model)
    mv_per_unit = 1000 if voltage.unit() == myokit.units.V else 1
    ms_per_unit = 1000 if model.time_unit() == myokit.units.s else 1
    if stimulus is None:
        stimulus = voltage.parent().add_variable("added_stimulus")
        voltage.set_rhs(myokit.Plus(voltage.rhs(), myokit.Name(stimulus)))
    for child in list(stimulus.variables()):
        stimulus.set_rhs(0)
        stimulus.remove_variable(child, recursive=True)
    rates = []
    for level in (0, 1):
        stimulus.set_rhs(level)
        rates.append(voltage.rhs().eval() * mv_per_unit / ms_per_unit)
    stimulus.set_label(None)
    stimulus.set_binding("pace")
    pulse = cell.profile.duration / ms_per_unit, 0, cell.profile.current / (rates[1] - rates[0])
    simulation = myokit.Simulation(model, myokit.pacing.blocktrain(1000 / ms_per_unit, *pulse))
    simulation.set_tolerance(1e-11, 1e-9)
    simulation.set_max_step_size(1 / ms_per_unit)
    simulation.pre(9000 / ms_per_unit)
    names = [cell.equations.find_variable(name) for name in cell.equations.default_fields]
    log = simulation.run(1000 / ms_per_unit, log=names, log_interval=INTERVAL / ms_per_unit)
    return mv_per_unit * np.array(log[names[0]]), np.array(log[names[-1]])


def compare(source):
    start = time.process_time()
    cell = cv.load_cell_model(source)
    beat = cv.pace_cell(cell, interval=INTERVAL)[90_000:100_000]
    seconds, (voltage, calcium) = time.process_time() - start, solve_with_cvodes(cell)
    line = f"APD90 {measure_apd90(voltage):5.1f} ms {measure_apd90(beat.voltage) / measure_apd90(voltage) - 1:+.2%}"
    line += f", rest {beat.voltage.min() - voltage.min():+.2f} mV"
    if "calcium" in beat.fields:
        ratio = beat["calcium"].max() / calcium.max()
        line += f", calcium {ratio / 1000 ** round(np.log10(ratio) / 3) - 1:+.2%}"  # the file may have µM
    return f"{cell.name[:24]:24} {line}; {tuple(select_method(cell))}, {seconds:.1f} s"


if __name__ == "__main__":
    shared = Path(os.environ.get("CARDIOVIZ_SHARED", "."), "data", "cells")
    for argument in sys.argv[1:] or [*sorted(shared.glob("*.cellml")), *cv.list_cell_models()]:
        print(compare(argument), flush=True)
