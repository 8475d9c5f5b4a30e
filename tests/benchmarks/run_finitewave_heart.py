"""finitewave's Mitchell-Schaeffer cell on given voxels and fibres: processor seconds for one second of heart time."""

import sys
import time

import finitewave as fw
import numpy as np


def measure_seconds(given, precision):
    tissue, model = fw.CardiacTissue([side + 2 for side in given["mask"].shape]), fw.MitchellSchaeffer()
    tissue.mesh = np.pad(given["mask"], 1).astype(np.int8)  # it blanks the outermost layer
    tissue.fibers = np.pad(given["fibres"], [(1, 1)] * 3 + [(0, 0)])
    model.stencil = model.select_stencil(tissue)
    model.stencil.D_al, model.stencil.D_ac = given["diffusivities"]
    model.dt, model.dr, model.D_model = float(given["dt"]), float(given["spacing"]), 1.0
    model.cardiac_tissue, model.prog_bar, model.npfloat = tissue, False, precision
    model.initialize()
    model.u[:10] = tissue.mesh[:10]
    seconds = []
    for duration in (1, 2, 22):
        model.t_max, start = model.t + duration - model.dt / 2, time.process_time()
        model.run(initialize=False)
        seconds.append(time.process_time() - start)
    return (seconds[2] - seconds[1]) * 1000 / 20  # the difference leaves out the start of each run


if __name__ == "__main__":
    np.savez(sys.argv[2], seconds=min(measure_seconds(np.load(sys.argv[1]), own) for own in ("float32", "float64")))
