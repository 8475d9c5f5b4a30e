"""The choice of a time step, a tolerance and a precision for a cell, by their measured error."""

import functools
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cardioviz.cells import reference
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.cache import get_cached_bytes, hash_sources
from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Tissue
from cardioviz.simulation.ionic.solver import DivergenceError, IonicSolver, Method, Pulse

TIME_STEPS = (0.1, 0.05, 0.025, 0.02, 0.01, 0.005, 0.002, 0.001)  # each divides `reference.INTERVAL_MS`
TOLERANCES = (1.0, 0.5, 0.25, 0.1, 0.04, 0.02, 0.01)
UPSTROKE_STEP_MV = 7.0  # the most that a step may rise, which keeps the conduction velocity within about 1%


class MethodError(NamedTuple):
    """A method's difference from a stiff solver in the last reference beat: in mV, or else relative."""

    apd90: float
    resting_potential: float
    calcium_peak: float


MAX_ERROR = MethodError(0.008, 0.4, 0.03)


def make_cell_population(count: int = 1) -> Tissue:
    """Return `count` cells without coupling."""
    return Tissue(np.ones((1, count), bool), 1.0, length_unit="mm", has_diffusivity=False)


def measure_method_error(cell: IonicModel, method: Method) -> MethodError:
    profile, tissue, length = cell.profile, make_cell_population(), reference.CYCLE_LENGTH_MS
    solver = IonicSolver(tissue, cell, cell.get_initial_fields(), method, cell.equations.default_fields)
    steps_per_frame = math.ceil(reference.INTERVAL_MS / method.dt - 1e-9)
    interval, count = steps_per_frame * method.dt, reference.BEAT_COUNT
    try:
        solver.add_pulses(
            [Pulse(tissue.mask, length * beat, profile.duration, profile.current) for beat in range(count)]
        )
        solver.advance(1, round((count - 1) * length / method.dt))
        traces = [frames.ravel() for frames in solver.advance(round(length / interval), steps_per_frame).values()]
    except DivergenceError:
        return MethodError(math.inf, math.inf, math.inf)
    features = reference.measure_features(traces[0], traces[-1], interval)
    errors = np.where(np.isnan(features) & np.isnan(profile.features), 0, features - profile.features)
    relative = np.nan_to_num(errors / np.nan_to_num([profile.features[0], 1, profile.features[2]], nan=1), nan=math.inf)
    return MethodError(float(relative[0]), float(relative[1]), float(relative[2]) if len(traces) > 1 else 0.0)


def is_accurate(cell: IonicModel, method: Method, slack: float = 1) -> bool:
    return all(
        abs(error) <= slack * limit for error, limit in zip(measure_method_error(cell, method), MAX_ERROR, strict=True)
    )


@functools.lru_cache(maxsize=32)
def select_method(cell: IonicModel) -> Method:
    """Return the fastest method that is within `MAX_ERROR` on an `original` cell."""

    def search() -> bytes:
        longest = UPSTROKE_STEP_MV / max(cell.profile.upstroke_velocity, 1e-9)
        steps = [dt for dt in TIME_STEPS if dt <= longest] or TIME_STEPS[-1:]
        for level, tolerance in enumerate(TOLERANCES):
            for dtype in ("float32", "float64"):
                if is_accurate(cell, method := Method(steps[min(level // 2, len(steps) - 1)], tolerance, dtype)):
                    return json.dumps(method).encode()
        apd90, rest, calcium = measure_method_error(cell, method)
        raise InputError(
            f"{cell.name} cannot be solved accurately: at dt={method.dt:g} ms, APD90 is off by {apd90:.1%}, the "
            f"resting potential by {rest:.2g} mV and the calcium peak by {calcium:.1%}."
        )

    key = f"method {hash_sources(Path(__file__).parent)} {cell.cache_key}"
    return Method(*json.loads(get_cached_bytes(key, search)))


def refine_method(method: Method) -> Method:
    """Return the method to try after `method` has diverged."""
    return Method(method.dt / 4, method.tolerance / 4, "float64")
