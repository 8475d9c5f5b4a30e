"""One frame of the cell lab."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cardioviz.cells.compiler import graph
from cardioviz.cells.compiler.system import STIMULUS
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus
from cardioviz.sessions.treatment import Treatment
from cardioviz.simulation.ionic.conduction import calibrate_tissue


@dataclass(frozen=True, eq=False)
class CellFrame:
    """The voltage and calcium at `time` ms of each of the `sides`: the treated cell, and then any control.

    Only a checkpoint, from which a run can continue, has all state variables in `states`, and the pending `stimuli`.
    """

    time: float
    tissue: Tissue
    treatment: Treatment
    sides: tuple[State, ...]
    states: tuple[State, ...] = ()
    stimuli: tuple[Stimulus, ...] = ()  # their times count from the start of the run

    @property
    def cells(self) -> tuple[IonicModel, IonicModel]:
        return self.treatment.cell, self.treatment.control

    @property
    def calibrated_tissue(self) -> Tissue:
        """The control cell meets the assigned velocity, so a treatment can change it."""
        return calibrate_tissue(self.tissue, self.treatment.control)

    def get_field(self, name: str, is_control: bool = False) -> np.ndarray | None:
        """Return a field, or None for the control of a frame that was computed without it."""
        return self.sides[is_control][name] if is_control < len(self.sides) else None


def select_recorded_fields(state: State, cell: IonicModel) -> State:
    """Return the voltage and any calcium of `state`. Some models compute their calcium from other states."""
    names = cell.equations.default_fields
    if all(name in state.fields for name in names):
        return State({name: state[name] for name in names})
    system = cell.build_system(names)
    inputs = {graph.make_input(name): values for name, values in (state.fields | cell.parameters).items()}
    return State(dict(zip(names, graph.evaluate(system.outputs, inputs | {STIMULUS: 0.0}), strict=True)))


def stack_cell_frames(frames: Sequence[CellFrame], is_control: bool = False) -> Movie:
    """Return one side of the `frames` as a movie, from the time since which that side has been computed."""
    first = 1 + max((index for index, frame in enumerate(frames) if is_control >= len(frame.sides)), default=-1)
    if first == len(frames):
        raise InputError("The control has no frames yet. Show it, and run the lab.")
    frames, last = frames[first:], frames[-1]
    fields = {name: np.stack([frame.sides[is_control][name] for frame in frames]) for name in last.sides[0].fields}
    time, final_state = np.array([frame.time for frame in frames]), last.states[is_control] if last.states else None
    return Movie(time, fields, last.calibrated_tissue, last.cells[is_control], time_unit="ms", final_state=final_state)
