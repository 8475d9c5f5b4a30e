"""The solvers of a cell lab, which stay alive between its frames."""

import threading
from collections import deque
from dataclasses import replace

from cardioviz.cells.ionic import IonicModel
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus
from cardioviz.sessions.cell_frame import CellFrame
from cardioviz.sessions.treatment import Treatment
from cardioviz.simulation.ionic.runs import make_pulses, plan_run
from cardioviz.simulation.ionic.solver import IonicSolver, Pulse

type Settings = tuple[Tissue, Treatment, int]  # and the number of sides


class SheetSolver:
    """Continues from a checkpoint, one frame ahead of its reader.

    Reading every state costs a third of a frame, so it cannot go back as a pure job can. Instead, any thread may
    replace `settings` or append to `new_stimuli`, and the next frame that starts takes them into account.
    """

    def __init__(self, checkpoint: CellFrame, interval: float, settings: Settings) -> None:
        self.settings, self.interval = settings, interval
        self.frames: deque[CellFrame] = deque()  # computed, and not yet taken by the reader
        self.new_stimuli: deque[Stimulus] = deque()  # their times count from the next frame that starts
        self._frame, self._stimuli = checkpoint, list(checkpoint.stimuli)
        self._solvers: list[IonicSolver] = []
        self._state_lock = threading.Lock()  # not held during compilation, so a checkpoint waits for one frame at most
        self._job_lock = threading.Lock()

    def compute_frame(self) -> None:
        """Append the next frame to `frames`, unless one is waiting there."""
        with self._job_lock:
            if self.frames:
                return
            tissue, treatment, side_count = self.settings
            frame = replace(self._frame, tissue=tissue, treatment=treatment)
            solvers = self._solvers[:side_count]
            if len(solvers) < side_count or tissue is not self._frame.tissue:
                solvers = self._create_solvers(frame, side_count)
            with self._state_lock:
                self._solvers = solvers
                pulses = self._take_pulses(frame)
                sides = tuple(self._advance_solver(*pair, pulses) for pair in zip(solvers, frame.cells, strict=False))
                self._frame = CellFrame(frame.time + self.interval, tissue, treatment, sides)
                self.frames.append(self._frame)

    def get_checkpoint(self) -> CellFrame:
        """Return the latest frame with all its states. It waits for a frame that is being computed."""
        with self._state_lock:
            self._schedule_stimuli()
            states = self._frame.states or tuple(State(solver.get_fields()) for solver in self._solvers)
            self._frame = replace(self._frame, states=states, stimuli=tuple(self._stimuli))
            return self._frame

    def _create_solvers(self, frame: CellFrame, side_count: int) -> list[IonicSolver]:
        """A new control side starts from the state of the treated one."""
        states, tissue = self.get_checkpoint().states, frame.calibrated_tissue
        sides = zip(frame.cells[:side_count], (states[0], states[-1]), strict=False)
        return [plan_run(tissue, cell, state, self.interval).create_solver() for cell, state in sides]

    def _advance_solver(self, solver: IonicSolver, cell: IonicModel, pulses: list[Pulse]) -> State:
        if solver.cell is not cell:
            solver.set_cell(cell)
        solver.add_pulses(pulses)
        fields = solver.advance(1, round(self.interval / solver.method.dt))
        return State({name: frames[-1] for name, frames in fields.items()})

    def _schedule_stimuli(self) -> None:
        """The parts of a brush stroke are joined, since each alone would get the large current of a small electrode."""
        while self.new_stimuli:
            stimulus = self.new_stimuli.popleft().shift_time(self._frame.time)
            last = self._stimuli[-1] if self._stimuli else None
            if (
                last
                and (last.time, last.duration, last.current) == (stimulus.time, stimulus.duration, None)
                and stimulus.current is None
            ):
                stimulus = replace(stimulus, mask=stimulus.mask | self._stimuli.pop().mask)
            self._stimuli.append(stimulus)

    def _take_pulses(self, frame: CellFrame) -> list[Pulse]:
        """Return the parts of the stimuli within the next frame. No pulse outlasts it, so a solver can be replaced."""
        self._schedule_stimuli()
        start, stop, pulses, pending = frame.time, frame.time + self.interval, [], []
        for stimulus in self._stimuli:
            if stimulus.time >= stop:
                pending.append(stimulus)
            elif (stimulus.mask & frame.tissue.mask).any():
                (pulse,) = make_pulses(self._solvers[0].tissue, frame.treatment.control, [stimulus])
                pulses.append(pulse._replace(time=pulse.time - start, duration=min(pulse.duration, stop - pulse.time)))
                if (remainder := pulse.time + pulse.duration - stop) > 1e-6:
                    pending.append(Stimulus(pulse.mask, stop, remainder, pulse.current))
        self._stimuli = pending
        return pulses
