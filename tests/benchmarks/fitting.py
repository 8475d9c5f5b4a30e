"""`fit_simulation` on a simulated camera: its APD and velocity, and its APD at a cycle length that it never saw."""

import sys
import time
from pathlib import Path

import numpy as np

import cardioviz as cv

sys.path.append(str(Path(__file__).parents[1]))
from analysis.simulated_camera import record

CYCLE_LENGTHS = {  # recorded, and unseen
    "mitchell-schaeffer": ([750] * 3 + [520] * 3, 430),
    "tentusscher-2006": ([800] * 3 + [500] * 3, 400),
    "courtemanche-af": ([600] * 3 + [400] * 3, 300),
}


def pace_sheet(cell, cycle_lengths):
    tissue = cv.Tissue.from_size((11.75, 11.75), 0.25).assign_velocity(45)
    tissue = tissue.scale_diffusivity(0.7 + tissue.coordinates[..., 1] / 20)
    electrode, times = np.hypot(*tissue.coordinates[..., :2].T) < 1.5, 40 + np.cumsum([0, *cycle_lengths])
    start = cv.pace_cell(cell, cycle_lengths[0], 6)[-1]
    return cv.simulate(
        tissue, cell, start, times[-1] + 380, 1, stimuli=[cv.Stimulus(electrode, own, 2, 60) for own in times]
    )


def measure_medians(movie):
    return np.array(
        [np.nanmedian(own.values) for own in (cv.analysis.apd(movie, recovery=80), cv.analysis.velocity(movie))]
    )


for name in sys.argv[1:] or CYCLE_LENGTHS:
    cell, (recorded, unseen) = cv.load_cell_model(name), CYCLE_LENGTHS[name]
    cell = cell.replace_parameters(tau_close=110, tau_open=170) if name == "mitchell-schaeffer" else cell
    truth = pace_sheet(cell, recorded)
    signal = (truth.voltage - truth.voltage.min()) / np.ptp(truth.voltage)
    start = time.process_time()
    fit = cv.fit_simulation(cv.CameraMovie(record(signal, 15), 1, 0.25))
    seconds, errors = time.process_time() - start, measure_medians(fit.simulate()) / measure_medians(truth) - 1
    expected = cv.analysis.detect_beats(pace_sheet(cell, [unseen] * 5))["apd80_ms"][
        [3, 4]
    ].mean()  # fails if beats block
    print(
        f"{name}: APD80 {errors[0]:+.1%}, velocity {errors[1]:+.1%}; "
        f"at {unseen} ms {np.round(fit.predict_apd(unseen))} "
        f"against {expected:.0f}; {seconds:.0f} s. {fit.trust}",
        flush=True,
    )
