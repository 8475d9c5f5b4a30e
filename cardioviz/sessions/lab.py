"""The live comparison of solver and network: its history, edits and undo."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Device, Parameter, Seed, validate_arguments, validate_values
from cardioviz.core.progress import JobRunner, Reporter, ignore_progress, run_in_process
from cardioviz.core.trust import Origin
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.generate import generate
from cardioviz.movies.movie import GeneratedMovie, Movie
from cardioviz.movies.state import State, require_state
from cardioviz.networks.catalogue import WeightsPath, find_weights
from cardioviz.networks.limits import Interval
from cardioviz.sessions.frame import Frame, Zone, compute_next_frames, stack_lab_frames
from cardioviz.sessions.undo import UndoableStream, UndoEntry
from cardioviz.simulation.initial_conditions import make_initial_state, spiral
from cardioviz.simulation.simulate import require_tissue_and_model

SideLength = Annotated[int, Parameter("Size", "Pixels along each side of the sheet.", low=16, high=1024, step=32)]
HISTORY_FRAMES, HISTORY_BYTES, FRAME_BYTES_PER_PIXEL = 300, 400e6, 24


@dataclass(frozen=True)
class LabState:
    """The saved state of a `Lab`."""

    interval: int
    seed: int
    history: list[Frame]
    prefetched: list[Frame]
    undo: list[UndoEntry]
    redo: list[UndoEntry]
    origin: Origin | None

    def restore_session(self) -> Lab:
        """Return the lab. If its custom weights are missing, the network stops with a fault and the solver runs."""
        now = self.history[-1]
        lab = Lab(now.tissue, now.model, self.interval, self.seed)  # type: ignore[arg-type]
        lab.history = deque(self.history, lab.capacity)
        lab.prefetched.extend(self.prefetched)
        lab._undo.extend(self.undo)
        lab._redo.extend(self.redo)
        lab.weights = now.weights
        if now.weights and not now.weights.exists():
            lab.restart_model()
        return lab


class Lab(UndoableStream[Frame]):
    """The solver and the diffusion model, from one initial state and under the same edits. `step` advances both."""

    @validate_arguments
    def __init__(
        self,
        tissue: Tissue | None = None,
        model: AlievPanfilov | None = None,
        interval: Interval = 2,
        seed: Seed = 0,
        device: Device = "auto",
        weights: WeightsPath = None,
    ) -> None:
        super().__init__()
        self.weights = None if weights is None else find_weights("sheet", weights).path
        self.interval, self.seed, self.device = interval, seed, device
        self.run_job: JobRunner = run_in_process  # a GUI moves the network to a worker process
        self._initialize(tissue or Tissue.sheet(), model or AlievPanfilov.preset("chaotic"), Zone())

    def _initialize(self, tissue: Tissue, model: AlievPanfilov, zone: Zone) -> None:
        require_tissue_and_model(tissue, model)
        if tissue.mask.ndim != 2:
            raise InputError(f"The lab runs on a sheet (y, x), not on the shape {tissue.shape}.")
        capacity = int(np.clip(HISTORY_BYTES / FRAME_BYTES_PER_PIXEL / tissue.mask.size, 2, HISTORY_FRAMES))
        self._allocate_history(capacity, capacity)
        self._restart(tissue, model, zone, spiral(tissue))

    def _make_job(self, origin: Frame) -> Callable[[Reporter], list[Frame]]:
        return functools.partial(compute_next_frames, origin, self.interval, self.seed, self.device, self.run_job)

    def get_state(self) -> LabState:
        """Return an immutable snapshot for `save`, which any thread can write."""
        is_missing = self.weights and not self.weights.exists()
        origin = None if is_missing else Origin("Lab", find_weights("sheet", self.weights).checksum)
        frames, entries = (list(self.history), list(self.prefetched)), (list(self._undo), list(self._redo))
        return LabState(self.interval, self.seed, *frames, *entries, origin)

    def as_movie(self, generated: bool = False) -> Movie:
        """Return the solver's history, or if `generated` the network's."""
        return stack_lab_frames(list(self.history), generated, self.seed)

    def start(self, start: str | State | Movie) -> None:
        """Restart from "spiral", "plane", "rest", "rotors", a state, or a movie's last frame. Scars are kept."""
        tissue, model, fault = self.now.tissue, self.now.model, ""
        if isinstance(start, State | Movie) and start.trust and not start.trust.accepted:
            fault = f"The generated start was rejected. {start.trust.reason}"
        if isinstance(start, str):
            start = make_initial_state(start, tissue, self.seed)
        self._restart(tissue, model, self.now.zone, start[-1] if isinstance(start, Movie) else start)
        if fault and self.now.network:
            self._replace_current(replace(self.now, fault=fault))

    def plan_generation(self) -> Callable[[Reporter], GeneratedMovie]:
        """Return the job that generates waves for the current tissue and model. Pass its result to `start`."""
        options: Any = {"seed": self.seed, "weights": self.weights, "device": self.device}
        task = functools.partial(generate, self.now.tissue, self.now.effective_model, **options)
        return functools.partial(self.run_job, task)

    def generate(self, progress: Reporter = ignore_progress) -> None:
        """Restart both sides from generated waves."""
        self.start(self.plan_generation()(progress))

    def _restart(self, tissue: Tissue, model: AlievPanfilov, zone: Zone, state: State) -> None:
        require_state(state, tissue, model)
        self.prefetched.clear()
        self.history.clear()
        self.history.append(Frame(0.0, tissue, model, zone, state, None, weights=self.weights).apply_edit())
        self._discard_stimulus_edits()

    @validate_arguments
    def resize(self, side: SideLength = 128) -> None:
        """Restart on a square sheet of `side` nodes, with the scar and border zone rescaled."""
        tissue = self.now.tissue

        def rescale(array: np.ndarray) -> np.ndarray:
            zoom = [side / length for length in tissue.shape] + [1] * (array.ndim - 2)
            return scipy.ndimage.zoom(array, zoom, order=0, mode="nearest", grid_mode=True)

        fibres = None if tissue.fibres is None else rescale(tissue.fibres)
        zone = self.now.zone.with_mask(rescale(self.now.border_mask))
        model = self.now.model.transform_maps(rescale)
        self._initialize(replace(tissue, mask=rescale(tissue.mask), fibres=fibres), model, zone)

    def set_model(self, model: AlievPanfilov) -> None:
        require_tissue_and_model(self.now.tissue, model)
        self._replace_current(self.now.apply_edit(model=model))

    def set_weights(self, weights: Path | str | None) -> None:
        """Switch to other sheet `weights`, or with None the default ones. The network restarts from the solver."""
        self.weights = None if weights is None else find_weights("sheet", weights).path
        self._replace_current(replace(self.now, network=None, weights=self.weights).apply_edit())

    def set_zone(self, k: float, eps0: float) -> None:
        """Set the parameters of the border zone."""
        validate_values(AlievPanfilov, {"k": k, "eps0": eps0})
        self._replace_current(self.now.apply_edit(zone=replace(self.now.zone, k=k, eps0=eps0)))

    def restart_model(self) -> None:
        """Copy the solver's state to the model's side."""
        self._replace_current(replace(self.now, network=None).apply_edit())

    def paint(
        self,
        scar: ArrayLike | None = None,
        erase: ArrayLike | None = None,
        stimulus: ArrayLike | None = None,
        border: ArrayLike | None = None,
        same_stroke: bool = False,
    ) -> None:
        """Add `scar`, `erase` scar and border zone, apply a `stimulus`, or extend the `border` zone. All are masks.

        Only the solver supports a border zone. `same_stroke` merges the edit into the last undo entry.
        """
        before = self.now
        masks = {"scar": scar, "erase": erase, "stimulus": stimulus, "border": border}
        scar, erase, stimulus, border = (self._validate_mask(name, values) for name, values in masks.items())
        mask = (before.tissue.mask | erase) & ~scar
        border = ((before.border_mask & ~erase) | border) & mask
        tissue = None if np.array_equal(mask, before.tissue.mask) else replace(before.tissue, mask=mask)
        rewinds_time = bool((stimulus & mask).any())
        if not (tissue or rewinds_time) and np.array_equal(border, before.border_mask):
            return
        self._replace_current(before.apply_edit(tissue, zone=before.zone.with_mask(border), stimulus=stimulus))
        self._record_edit(UndoEntry(before, rewinds_time), same_stroke)

    def _revert_entry(self, entry: UndoEntry, target: deque[UndoEntry]) -> None:
        now = self.now
        target.append(UndoEntry(now, entry.rewinds_time))
        if entry.rewinds_time or entry.before.time == now.time:
            self._rewind_history(entry.before)
        frame, zone = replace(self.now, weights=self.weights), now.zone.with_mask(entry.before.border_mask)
        self._replace_current(frame.apply_edit(entry.before.tissue, now.model, zone))
