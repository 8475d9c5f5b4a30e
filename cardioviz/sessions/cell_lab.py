"""A live run of any cell model on a sheet in mm, beside its control, with brushes and undo."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.analysis.vulnerability import scan_vulnerable_window
from cardioviz.cells.ionic import IonicModel, load_cell_model
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Reporter
from cardioviz.geometry.tissue import Tissue, Velocity
from cardioviz.inference.fitting.fit import SimulationFit
from cardioviz.inference.generate import generate
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State, require_state
from cardioviz.movies.stimulus import Stimulus, as_stimuli
from cardioviz.sessions.cell_frame import CellFrame, select_recorded_fields, stack_cell_frames
from cardioviz.sessions.sheet_solver import Settings, SheetSolver
from cardioviz.sessions.treatment import DEFAULT_CELL_MODEL, Treatment
from cardioviz.sessions.undo import UndoableStream, UndoEntry
from cardioviz.simulation.initial_conditions import make_initial_state
from cardioviz.simulation.ionic.conduction import calibrate_tissue, require_physical
from cardioviz.simulation.ionic.cross_field import make_cross_field_stimuli, make_edge_electrode
from cardioviz.simulation.ionic.runs import plan_run

if TYPE_CHECKING:
    import pandas as pd

MAX_SIDE_NODES = 1024
SCAN_FOLLOW_UP_MS = 500.0  # enough to tell re-entry, which each trial then stops following
HISTORY_FRAMES, HISTORY_BYTES, FRAME_BYTES_PER_NODE, UNDO_BYTES = 1000, 400e6, 16, 200e6
FrameInterval = Annotated[float, Parameter("Interval", "Time between frames, in ms.", low=0.1, high=50, step=1)]
SheetSize = Annotated[float, Parameter("Size", "Length of each side of the sheet, in mm.", low=5, high=400, step=10)]
SheetSpacing = Annotated[float, Parameter("Spacing", "Distance between nodes, in mm.", low=0.05, high=2, step=0.05)]


@dataclass(frozen=True)
class CellLabState:
    """The saved state of a `CellLab`. `checkpoint` is the last frame of `history`, or the one that follows it."""

    interval: float
    shows_control: bool
    history: list[CellFrame]
    checkpoint: CellFrame
    undo: list[UndoEntry]
    redo: list[UndoEntry]
    scan: "pd.DataFrame | None"

    def restore_session(self) -> CellLab:
        now = self.history[-1]
        lab = CellLab(now.tissue, now.treatment, self.interval)
        lab.history = deque(self.history, lab.capacity)
        lab._undo.extend(self.undo)
        lab._redo.extend(self.redo)
        lab.shows_control, lab.scan = self.shows_control, self.scan
        lab._continue_from(self.checkpoint)
        if self.checkpoint.time > now.time:
            lab.prefetched.append(self.checkpoint)
        return lab


class CellLab(UndoableStream[CellFrame]):
    """Any cell model on a sheet in mm, from rest. `step` advances it, and its control too after `show_control`.

    The tissue's velocity is that of the control cell. `scan` holds the last scan of the vulnerable window, and `fit`
    any fitted recording, which is not saved with the lab.
    """

    max_prefetch_count = 1  # the solver cannot go back, so every prefetched frame delays an edit

    @validate_arguments
    def __init__(
        self, tissue: Tissue | None = None, cell: IonicModel | Treatment | None = None, interval: FrameInterval = 2.0
    ) -> None:
        super().__init__()
        self.interval, self.shows_control, self.history = interval, False, deque()
        self.scan: pd.DataFrame | None = None
        self.fit: SimulationFit | None = None
        self.start("rest", tissue or self.make_sheet(), cell or load_cell_model(DEFAULT_CELL_MODEL))

    @classmethod
    def from_fit(cls, fit: SimulationFit) -> CellLab:
        """Return a lab that repeats a fitted recording. `start("recording")` returns to its first frame."""
        lab = cls(fit.tissue, fit.cell, float(np.clip(fit.recording.interval, 1, 50)))
        lab.fit = fit
        lab.start("recording")
        return lab

    @staticmethod
    @validate_arguments
    def make_sheet(size: SheetSize = 102.0, spacing: SheetSpacing = 0.4, velocity: Velocity = 50.0) -> Tissue:
        """Return a square isotropic sheet. The default has 256 × 256 nodes, and holds a human ventricular spiral."""
        if size / spacing >= MAX_SIDE_NODES:
            raise InputError(
                f"size={size:g} mm at spacing={spacing:g} mm has over {MAX_SIDE_NODES} nodes a side, the lab's limit."
            )
        return Tissue.from_size((size, size), spacing).assign_velocity(velocity)

    def copy_scars(self, tissue: Tissue) -> Tissue:
        """Return `tissue` with this lab's scars, rescaled to its shape."""
        zoom = np.divide(tissue.shape, self.now.tissue.shape)
        return replace(
            tissue, mask=scipy.ndimage.zoom(self.now.tissue.mask, zoom, order=0, mode="nearest", grid_mode=True)
        )

    @staticmethod
    def compile_solver(tissue: Tissue, cell: IonicModel) -> None:
        """Fill the caches that take seconds on the first use of a cell or a grid. It may run on any thread."""
        plan_run(calibrate_tissue(tissue, cell), cell, None, 1.0).create_solver()

    def start(
        self,
        start: str | State | Movie,
        tissue: Tissue | None = None,
        cell: IonicModel | Treatment | None = None,
        stimuli: Stimulus | Iterable[Stimulus] = (),
    ) -> None:
        """Restart from "spiral", "plane", "rest", a state or a movie's last frame, on any new `tissue` and `cell`."""
        before = self.now if self.history else None
        tissue, treatment = tissue or self.now.tissue, _as_treatment(cell or self.now.treatment)
        control = treatment.control
        require_physical(tissue, treatment.cell)
        if tissue.mask.ndim != 2:
            raise InputError(f"The lab runs on a sheet (y, x), not on the shape {tissue.shape}.")
        if self.fit and (tissue.shape != self.fit.tissue.shape or control != self.fit.cell):
            self.fit = None
        if isinstance(start, str) and start == "recording":
            fit = self.fit
            start, stimuli = (
                (fit.state, [own for own in fit.stimuli if tissue.mask[own.mask].any()]) if fit else ("rest", ())
            )
        for stimulus in (stimuli := as_stimuli(stimuli)):
            stimulus.require_contact([tissue])
        if isinstance(start, str):
            if start == "plane":
                start, stimuli = (
                    "rest",
                    (Stimulus(make_edge_electrode(calibrate_tissue(tissue, control), control)), *stimuli),
                )
            state = make_initial_state(start, tissue, 0, control)
        else:
            require_state(state := start[-1] if isinstance(start, Movie) else start, tissue, control)
        if before and tissue is before.tissue and control is before.treatment.control:
            self.history.clear()
            self._discard_stimulus_edits()
        else:
            capacity = np.clip(HISTORY_BYTES / FRAME_BYTES_PER_NODE / tissue.mask.size, 2, HISTORY_FRAMES)
            checkpoint_bytes = 4 * len(state.fields) * tissue.mask.size
            self._allocate_history(int(capacity), max(5, int(UNDO_BYTES / checkpoint_bytes)))
            self.scan = None
        side_count, recorded = 1 + self.shows_control, select_recorded_fields(state, control)
        self.history.append(CellFrame(0.0, tissue, treatment, (recorded,) * side_count))
        self._continue_from(replace(self.now, states=(state,) * side_count, stimuli=stimuli))

    def plan_cross_field(self, coupling: float | None = None) -> Callable[[Reporter], list[Stimulus]]:
        """Return the job that times S2 for the treated cell. Pass its result to `start`."""
        now = self.now
        return lambda progress: make_cross_field_stimuli(
            now.calibrated_tissue, now.treatment.cell, coupling, progress=progress
        )

    def plan_generation(self, seed: int = 0) -> Callable[[Reporter], Movie]:
        """Return the job that generates re-entry of the treated cell. Pass its result to `start`."""
        now = self.now
        return lambda progress: generate(now.calibrated_tissue, now.treatment.cell, seed=seed, progress=progress)

    def plan_window_scan(self) -> "Callable[[Reporter], pd.DataFrame]":
        """Return the job that scans the treated cell's vulnerable window. Assign its result to `scan`."""
        now = self.now

        def scan_window(progress: Reporter) -> "pd.DataFrame":
            tissue, cell = now.calibrated_tissue, now.treatment.cell
            table = scan_vulnerable_window(tissue, cell, duration=SCAN_FOLLOW_UP_MS, progress=progress)
            return table.assign(cell=now.treatment.describe_cell())

        return scan_window

    def step(self) -> CellFrame:
        """Advance by one frame."""
        if not self.prefetched:
            self._solver.compute_frame()
        frame = self.prefetched.popleft()
        self.history.append(replace(self.now, time=frame.time, sides=frame.sides))
        return self.now

    def _make_job(self, origin: CellFrame) -> Callable[[Reporter], list[CellFrame]]:
        """The solver appends to `prefetched` itself, so the frame of a cancelled job is not lost."""
        solver = self._solver

        def compute_frame(progress: Reporter) -> list[CellFrame]:
            solver.compute_frame()
            return []

        return compute_frame

    def get_state(self) -> CellLabState:
        """Return an immutable snapshot for `save`, which any thread can write."""
        entries = list(self._undo), list(self._redo)
        return CellLabState(
            self.interval, self.shows_control, list(self.history), self.get_checkpoint(), *entries, self.scan
        )

    def get_checkpoint(self) -> CellFrame:
        """Return the latest computed frame, with every state variable in its `states`."""
        return replace(self._solver.get_checkpoint(), tissue=self.now.tissue, treatment=self.now.treatment)

    def as_movie(self, is_control: bool = False) -> Movie:
        """Return the history of the treated cell, or of the control."""
        checkpoint = self.get_checkpoint()
        last = checkpoint if checkpoint.time == self.now.time else self.now
        return stack_cell_frames([*list(self.history)[:-1], last], is_control)

    def set_treatment(self, treatment: Treatment) -> None:
        """Change the currents under the running waves."""
        if treatment.control != self.now.treatment.control:
            raise InputError(f"treatment has another control cell, {treatment.control}. Pass it to `start` instead.")
        require_physical(self.now.tissue, treatment.cell)
        self._replace_current(replace(self.now, treatment=treatment))

    def show_control(self, is_shown: bool = True) -> None:
        """Compute the control too, starting from the treated cell's current state."""
        self.shows_control = is_shown
        self._replace_current(replace(self.now))

    def add_stimuli(self, stimuli: Stimulus | Iterable[Stimulus]) -> None:
        """Schedule `stimuli` on both sides. Their times count from now."""
        for stimulus in (stimuli := as_stimuli(stimuli)):
            stimulus.require_contact([self.now.tissue])
        self._solver.new_stimuli.extend(stimuli)

    def paint(
        self,
        scar: ArrayLike | None = None,
        erase: ArrayLike | None = None,
        stimulus: ArrayLike | None = None,
        same_stroke: bool = False,
    ) -> None:
        """Add `scar`, `erase` it, or apply a `stimulus`. All are masks. `same_stroke` extends the last undo entry."""
        masks = {"scar": scar, "erase": erase, "stimulus": stimulus}
        scar, erase, stimulus = (self._validate_mask(name, values) for name, values in masks.items())
        before, mask = self.now, (self.now.tissue.mask | erase) & ~scar
        tissue = before.tissue if np.array_equal(mask, before.tissue.mask) else replace(before.tissue, mask=mask)
        rewinds_time = bool((stimulus & mask).any())
        if tissue is before.tissue and not rewinds_time:
            return
        if rewinds_time and not (same_stroke and self._undo):
            before = self._advance_to_checkpoint()
        self._replace_current(replace(self.now, tissue=tissue))
        self.add_stimuli([Stimulus(stimulus & mask)] if rewinds_time else [])
        self._record_edit(UndoEntry(before, rewinds_time), same_stroke)

    def _revert_entry(self, entry: UndoEntry, target: deque[UndoEntry]) -> None:
        now = self._advance_to_checkpoint() if entry.rewinds_time else self.now
        target.append(UndoEntry(now, entry.rewinds_time))
        if entry.rewinds_time:
            if entry.before.time > now.time + self.interval:  # a redo, whose frames in between were discarded
                self.history.clear()
            self._rewind_history(replace(entry.before, states=(), stimuli=()))
            self._continue_from(entry.before)
        self._replace_current(replace(self.now, tissue=entry.before.tissue, treatment=now.treatment))

    def _advance_to_checkpoint(self) -> CellFrame:
        checkpoint = self.get_checkpoint()
        if checkpoint.time > self.now.time:
            self.step()
        return checkpoint

    @property
    def _settings(self) -> Settings:
        return self.now.tissue, self.now.treatment, 1 + self.shows_control

    def _continue_from(self, checkpoint: CellFrame) -> None:
        """A job that still runs on the previous solver then writes to a queue that nothing reads."""
        self._solver = SheetSolver(checkpoint, self.interval, self._settings)
        self.prefetched = self._solver.frames

    def _replace_current(self, frame: CellFrame) -> None:
        self.history[-1] = frame
        self._solver.settings = self._settings


def _as_treatment(cell: IonicModel | Treatment) -> Treatment:
    return cell if isinstance(cell, Treatment) else Treatment(cell)
