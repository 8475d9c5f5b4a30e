"""The discretisation error of the conduction velocity."""

import functools

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import CellModel
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.resolution import Resolution, measure_resolution
from cardioviz.simulation.initial_conditions import plane_wave
from cardioviz.simulation.ionic.conduction import compute_ionic_resolution
from cardioviz.simulation.simulate import simulate, stable_dt

FINE_SPACING, FINE_DT = 0.05, 0.0005  # within 0.2% of the converged velocity
CABLE_LENGTH = 60.0  # in length units at a diffusivity of 1; the front is timed over its middle third


@measure_resolution.register
def compute_resolution(tissue: Tissue, model: CellModel, dt: float = 0.05) -> Resolution:
    """Measure the error on a cable with the tissue's spacing. A parameter map is replaced by its median."""
    if isinstance(model, IonicModel):
        return compute_ionic_resolution(tissue, model)
    model = model.transform_maps(lambda values: float(np.median(values[tissue.mask])))
    converged = measure_cable_velocity(model, FINE_SPACING, FINE_DT) or np.nan

    def compute_error(diffusivity: float) -> float:
        spacing = tissue.spacing / diffusivity**0.5
        if spacing < FINE_SPACING:  # finer than the reference itself
            return 0 * converged
        return measure_cable_velocity(model, spacing, dt) / converged - 1

    return Resolution(
        compute_error(tissue.d_along), compute_error(tissue.d_along if tissue.fibres is None else tissue.d_across)
    )


@functools.lru_cache(maxsize=256)
def measure_cable_velocity(model: CellModel, spacing: float, dt: float) -> float:
    """Return the conduction velocity at a diffusivity of 1, or 0 if conduction fails."""
    node_count = max(24, round(CABLE_LENGTH / spacing))
    cable = Tissue(np.ones((1, node_count), bool), spacing)
    dt = min(dt, stable_dt(cable, model))
    probes = [node_count // 3, 2 * node_count // 3]
    state, trace = plane_wave(cable), np.zeros((0, 2))
    while not (trace[:, 1] > 0.5).any():
        if state.voltage.max() < 0.5 or len(trace) * dt > 2000:
            return 0.0
        movie = simulate(cable, model, state, 2000 * dt, dt, dt, "cpu")
        state, trace = movie[-1], np.concatenate([trace, movie.voltage[1:, 0, probes]])
    activation_times = [
        np.interp(0.5, voltage[[i - 1, i]], [i - 1, i]) for voltage in trace.T for i in [np.argmax(voltage > 0.5)]
    ]
    return float((probes[1] - probes[0]) * spacing / ((activation_times[1] - activation_times[0]) * dt))
