"""The Niederer benchmark, and its peers, in processor time: python cell_tissue.py [--finitewave PYTHON] [--myokit]

Myokit has no 3D grid, so it is compared on one layer of the slab. It needs OpenCL, such as PoCL.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

import numpy as np

import cardioviz as cv

DIFFUSIVITY, DURATION, INTERVAL = (0.0953, 0.0126), 50, 0.5


def find_activation_time(trace):
    index = np.argmax(np.asarray(trace) > 0)
    return INTERVAL * np.interp(0, trace[index - 1 : index + 1], [index - 1, index]) if index else np.nan


def run_cardioviz(cell, size, spacing, duration=DURATION, dt=None):
    """Return the far corner's activation time, the processor time of the whole call, and the node count."""
    start = time.process_time()
    tissue = cv.Tissue.from_size(size, spacing, DIFFUSIVITY)
    stimulus = cv.Stimulus((tissue.coordinates <= 1.5001).all(-1), 0, 2, 35.7)
    voltage = cv.simulate(tissue, cell, None, duration, INTERVAL, dt, stimuli=stimulus).voltage
    return find_activation_time(voltage.reshape(len(voltage), -1)[:, -1]), time.process_time() - start, tissue.mask.size


def run_myokit(cell, dt):
    """As `run_cardioviz` on the layer at 0.1 mm, without Myokit's compilation."""
    import myokit

    model = myokit.parse_model(cell.source)
    voltage, stimulus = model.label("membrane_potential"), model.label("stimulus_current")
    rates = []
    for level in (0, 1):
        stimulus.set_rhs(level)
        rates.append(voltage.rhs().eval())
    stimulus.set_label(None)
    stimulus.set_binding("pace")
    diffusion = voltage.parent().add_variable("diffusion", rhs=0, binding="diffusion_current")
    voltage.set_rhs(myokit.Minus(voltage.rhs(), myokit.Name(diffusion)))
    protocol = myokit.pacing.blocktrain(1000, 2, level=35.7 / (rates[1] - rates[0]))
    simulation = myokit.SimulationOpenCL(model, protocol, (201, 71), rl=True, native_maths=True)
    simulation.set_step_size(dt)
    simulation.set_conductance(*(value / 0.1**2 for value in DIFFUSIVITY))
    simulation.set_paced_cells(16, 16)
    name, seconds = f"200.70.{voltage.qname()}", []
    for duration in (INTERVAL, INTERVAL, DURATION + INTERVAL):
        simulation.reset()
        start = time.process_time()
        log = simulation.run(duration, log=[name], log_interval=INTERVAL)
        seconds.append(time.process_time() - start)
    return find_activation_time(log[name]), seconds[2] - seconds[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--finitewave", metavar="PYTHON")
    parser.add_argument("--myokit", action="store_true")
    options, cell = parser.parse_args(), cv.load_cell_model("tentusscher-2006")
    run_cardioviz(cell, (1, 2, 2), 0.5)
    for spacing, duration in ((0.5, 150), (0.2, 60), (0.1, DURATION)):
        activation, seconds, node_count = run_cardioviz(cell, (3, 7, 20), spacing, duration)
        print(f"{spacing} mm: far corner at {activation:.2f} ms ({activation / 42.8 - 1:+.1%}), {seconds:.1f} s")
    if options.finitewave:
        command = [options.finitewave, Path(__file__).with_name("run_finitewave_ionic.py")]
        rate = float(subprocess.check_output(command, env=os.environ | {"NUMBA_NUM_THREADS": "1"}))
        implied = node_count * DURATION / 0.01 / rate / 1e6
        print(f"finitewave: {rate:.2f} million steps a second, so {implied:.0f} s: {implied / seconds:.0f}x")
    if options.myokit:
        print("One layer, cardioviz: {:.2f} ms, {:.2f} s".format(*run_cardioviz(cell, (7, 20), 0.1)))
        print("at dt 0.002: {:.2f} ms".format(*run_cardioviz(cell, (7, 20), 0.1, dt=0.002)))
        print("Myokit at dt 0.02: {:.2f} ms, {:.1f} s".format(*run_myokit(cell, 0.02)))


if __name__ == "__main__":
    main()
