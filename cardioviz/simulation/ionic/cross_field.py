"""Induction of re-entry by a premature stimulus across the tail of a plane wave."""

import warnings
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.ionic.cable import (
    ACTIVATION_LEVEL,
    PacedCable,
    compute_voltage_level,
    make_premature_stimulus,
)
from cardioviz.simulation.ionic.conduction import ELECTRODE_LENGTH, calibrate_tissue
from cardioviz.simulation.ionic.runs import plan_run

CouplingMs = Annotated[float | None, Parameter("Coupling", "Time from S1 to S2, in ms.", positive=True, step=10)]
CABLE_ELECTRODE = (0.4, 0.6)  # S2 on a cable, as shares of its length
RECOVERED_SHARE = 0.5  # of the S2 electrode at the default coupling: the middle of the vulnerable window
MIN_TRANSIT_SHARE = 0.3  # S1's time to cross the S2 electrode, over the refractory period
CHUNK_FRAMES = 10


def make_edge_electrode(tissue: Tissue, cell: IonicModel) -> np.ndarray:
    """Return the leftmost strip of a calibrated tissue, thick enough to start a wave."""
    columns = np.arange(tissue.shape[-1])
    first = columns[tissue.mask.reshape(-1, len(columns)).any(0)][0]
    width = ELECTRODE_LENGTH * (tissue.d_along * cell.profile.upstroke_ms) ** 0.5 / tissue.spacing
    return tissue.mask & (columns < first + max(3, width))


@dataclass(frozen=True)
class CrossField:
    """The electrodes on a calibrated tissue: `s1` is its left edge, and `s2` a quadrant, or the middle of a cable."""

    tissue: Tissue
    cell: IonicModel
    s1: np.ndarray
    s2: np.ndarray
    is_cable: bool

    @classmethod
    def from_tissue(cls, tissue: Tissue, cell: IonicModel) -> CrossField:
        tissue = calibrate_tissue(tissue, cell)
        if not tissue.is_grid:
            raise InputError("Cross-field stimulation needs a grid, not particles. Place each Stimulus yourself.")
        *_, rows, columns = np.nonzero(tissue.mask)
        y, x = np.ogrid[: tissue.shape[-2], : tissue.shape[-1]]
        x, is_cable = (x - columns.min()) / max(1, np.ptp(columns)), not np.ptp(rows)
        low, high = CABLE_ELECTRODE if is_cable else (0, 0.5)
        s1 = make_edge_electrode(tissue, cell)
        s2 = tissue.mask & (low <= x) & (x <= high) & (y <= (rows.min() + rows.max()) / 2)
        if not s2.any() or (s1 & (x > 0.25)).any():
            raise InputError(
                f"The tissue is {np.ptp(columns) * tissue.spacing:g} mm long in x. Cross-field stimulation needs "
                f"{4 * s1.reshape(-1, s1.shape[-1]).any(0).sum() * tissue.spacing:g} mm, and tissue at low x and y."
            )
        return cls(tissue, cell, s1, s2, is_cable)

    def estimate_recovery(self, state: State | None, progress: Reporter) -> tuple[np.ndarray, float]:
        """Return the times in ms at which S1 activates the nodes of `s2`, and the refractory period there."""
        run = plan_run(self.tissue, self.cell, state, self.cell.profile.upstroke_ms, None, (Stimulus(self.s1),))
        solver = replace(run, record=("voltage",)).create_solver()
        level = compute_voltage_level(self.cell, ACTIVATION_LEVEL)
        times, active_count, stall_count = np.full(self.tissue.shape, np.inf), 0, 0
        while not (is_reached := np.isfinite(times[self.s2])).all() and stall_count < 2:
            start, is_active = solver.time, solver.advance(CHUNK_FRAMES, run.steps_per_frame)["voltage"] > level
            times = np.minimum(times, np.where(is_active.any(0), start + run.interval * is_active.argmax(0), np.inf))
            previous_count, active_count = active_count, np.isfinite(times).sum()
            stall_count = stall_count + 1 if active_count == previous_count else 0
            progress(Progress(float(is_reached.mean())))
        if is_reached.mean() < 0.5:
            raise InputError(f"S1 at the left edge does not reach the S2 electrode: conduction in {self.cell} fails.")

        def take_median(values: np.ndarray) -> float:
            return float(np.median(values[self.s2] if values.size > 1 else values))

        local_state = State(state.map_fields(lambda values: [[take_median(values)]])) if state else None
        cable = PacedCable(self.cell.transform_maps(take_median), state=local_state)
        return times[self.s2][is_reached], cable.measure_refractory_period()


@validate_arguments
def make_cross_field_stimuli(
    tissue: Tissue,
    cell: IonicModel,
    coupling: CouplingMs = None,
    *,
    state: State | None = None,
    progress: Reporter = ignore_progress,
) -> list[Stimulus]:
    """S1 at the left edge, then S2 in the quadrant of low x and y, which breaks on S1's tail and induces re-entry.

    On a cable, S2 is at the middle and causes unidirectional block.

    Parameters
    ----------
    tissue : Tissue
        A grid in mm. One that is small for the cell's wavelength draws a warning.
    cell : IonicModel
        From `load_cell_model`.
    coupling : float, optional
        Time from S1 to S2, in ms. By default, S1's arrival at the middle of S2 plus the cell's refractory period.
    state : State, optional
        The start of the run that the stimuli are for. By default, rest.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    list of Stimulus
        S1 at time 0, and S2.

    Examples
    --------
    >>> tissue = cv.Tissue.from_size((30, 30), spacing=0.4).assign_velocity(15)
    >>> s1, s2 = cv.make_cross_field_stimuli(tissue, cv.load_cell_model("mitchell-schaeffer"))
    >>> 300 < s2.time < 450
    True
    """
    field = CrossField.from_tissue(tissue, cell)
    if coupling is None:
        arrivals, refractory_period = field.estimate_recovery(state, progress)
        coupling = round(refractory_period + float(np.quantile(arrivals, RECOVERED_SHARE)))
        if not field.is_cable and (share := arrivals.max() / refractory_period) < MIN_TRANSIT_SHARE:
            warnings.warn(
                f"The tissue is small for the wavelength of {cell}, so re-entry may end at its edge. Make it "
                f"{MIN_TRANSIT_SHARE / share:.2g} times as large, or lower the velocity by that factor.",
                stacklevel=3,
            )
    return [Stimulus(field.s1), make_premature_stimulus(field.tissue, cell, field.s2).shift_time(coupling)]
