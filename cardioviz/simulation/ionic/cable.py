"""A finely resolved cable of one cell type, paced at one end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import Fields
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.ionic.conduction import CABLE_LENGTH, ELECTRODE_LENGTH
from cardioviz.simulation.ionic.pacing import arrange_population
from cardioviz.simulation.ionic.runs import CAPTURE_MARGIN, IonicRun, make_pulses, plan_run

Diffusivity = Annotated[float, Parameter("Diffusivity", "Of the cable, in mm²/ms.", 1e-4, 10, step=0.01)]
DEFAULT_DIFFUSIVITY = 0.1
NODES_PER_FRONT, FRAMES_PER_UPSTROKE = 5, 10
PROBES = NODES_PER_FRONT * np.arange(8, 37, 2)  # nodes, from just outside the electrode
CHUNK_FRAMES = 1000
MAX_BEAT_MS = 5000.0
ACTIVATION_LEVEL, RECOVERY_LEVEL = 0.5, 0.04  # shares of the amplitude


def compute_voltage_level(cell: IonicModel, share: float) -> float:
    """Return the voltage in mV at `share` of the way from the cell's rest to its peak."""
    return float(cell.profile.rest[0] + share * (cell.profile.peak[0] - cell.profile.rest[0]))


def require_single_cell(cell: IonicModel) -> None:
    if arrange_population(cell)[0].mask.size > 1 or not cell.is_uniform:
        raise InputError(f"This protocol takes one cell, but {cell} has arrays. Give each parameter a single value.")


def make_premature_stimulus(tissue: Tissue, cell: IonicModel, mask: np.ndarray) -> Stimulus:
    """Return a pulse of half the cell's amplitude or more, so that refractoriness limits capture, not the pulse."""
    stimulus = Stimulus(mask)
    (pulse,) = make_pulses(tissue, cell, [stimulus])
    charge_mv = compute_voltage_level(cell, ACTIVATION_LEVEL) - compute_voltage_level(cell, 0)
    factor = max(1.0, charge_mv / (CAPTURE_MARGIN * cell.profile.threshold))
    return replace(stimulus, duration=pulse.duration, current=factor * pulse.current)


def plan_cable_run(
    cell: IonicModel, times: Sequence[float], diffusivity: float = DEFAULT_DIFFUSIVITY, state: State | None = None
) -> IonicRun:
    """Return a run with a stimulus at each of `times`. Its lengths and frames scale with the cell's wavefront."""
    require_single_cell(cell)
    front_mm = (diffusivity * cell.profile.upstroke_ms) ** 0.5
    cable = Tissue.from_size((CABLE_LENGTH * front_mm,), front_mm / NODES_PER_FRONT, diffusivity)
    first = make_premature_stimulus(cable, cell, np.arange(cable.mask.size)[None] < ELECTRODE_LENGTH * NODES_PER_FRONT)
    stimuli = tuple(first.shift_time(time) for time in times)
    run = plan_run(cable, cell, state, cell.profile.upstroke_ms / FRAMES_PER_UPSTROKE, None, stimuli)
    return replace(run, record=("voltage",))


class PacedCable:
    """A cable that keeps only the voltage at `PROBES`. Each train starts from `start`, which the caller may replace."""

    def __init__(self, cell: IonicModel, diffusivity: float = DEFAULT_DIFFUSIVITY, state: State | None = None) -> None:
        self.run = run = plan_cable_run(cell, [0], diffusivity, state)
        (self._pulse,) = make_pulses(run.tissue, cell, run.stimuli)
        self._solver = replace(run, stimuli=()).create_solver()
        self.start = self._solver.get_fields()

    def pace(
        self, times: Sequence[float], duration: float, progress: Reporter = ignore_progress
    ) -> tuple[np.ndarray, Fields]:
        """Return the voltage (t, probe) until the cable has repolarised, and all states after `duration` ms."""
        self._solver.set_fields(self.start)
        self._solver.add_pulses([self._pulse._replace(time=time) for time in times])
        traces = [self.start["voltage"][:, PROBES]]

        def advance(frame_count: int) -> np.ndarray:
            voltage = self._solver.advance(frame_count, self.run.steps_per_frame, progress)["voltage"][1:, 0]
            traces.append(voltage[:, PROBES])
            return voltage

        frame_count = round(duration / self.run.interval)
        for first in range(0, frame_count, CHUNK_FRAMES):
            advance(min(CHUNK_FRAMES, frame_count - first))
        end = self._solver.get_fields()
        for _ in range(int(MAX_BEAT_MS / self.run.interval / CHUNK_FRAMES) + 1):
            voltage = advance(CHUNK_FRAMES)
            # A drug may move the resting potential, so a low and constant voltage counts as repolarised too.
            is_constant = np.ptp(voltage, axis=0).max() < 0.5
            if voltage[-1].max() < compute_voltage_level(self.run.cell, 0.3 if is_constant else RECOVERY_LEVEL):
                break
        return np.concatenate(traces), end

    def measure_refractory_period(self) -> float:
        """Return the shortest coupling interval, within 1 ms, at which a second wave reaches the last probe."""

        def count_waves(*times: float) -> int:
            trace = self.pace(times, times[-1])[0][:, -1]
            is_active = trace > compute_voltage_level(self.run.cell, ACTIVATION_LEVEL)
            is_decided = is_active | (trace < compute_voltage_level(self.run.cell, 0.3))  # hysteresis, for a notch
            return int((np.diff(is_active[is_decided].astype(int)) > 0).sum())

        if count_waves(0) != 1:
            raise InputError(f"One stimulus must start one wave in {self.run.cell}, but starts {count_waves(0)}.")
        low, high = 0.0, 320.0
        while count_waves(0, high) < 2:
            if high > MAX_BEAT_MS:
                raise InputError(f"{self.run.cell} is still refractory {high:g} ms after a beat.")
            low, high = high, 2 * high
        while high - low > 1:
            middle = (low + high) / 2
            low, high = (middle, high) if count_waves(0, middle) < 2 else (low, middle)
        return high
