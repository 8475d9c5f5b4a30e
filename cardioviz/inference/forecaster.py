"""Single validated passes of the network, for `forecast` and the live lab."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.parameters import Parameter
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference import constraints
from cardioviz.movies.checks import CHECK_DURATION, Residual
from cardioviz.movies.state import State
from cardioviz.networks.catalogue import FRAMES, Weights, find_weights

Method = Annotated[
    Literal["sample", "mean"],
    Parameter("Method", "sample is the diffusion model; mean is its one-pass average, the paper's U-Net baseline."),
]
# The equations are invariant under reflection, but the network's errors are not. So a sample that fails its check
# is redrawn with these axes mirrored.
MIRRORS = ((), (-1,), (-2,), (-2, -1))


@dataclass(frozen=True)
class ForecastState:
    """The state between passes. `past` is one or five frames, as (t, 2, y, x)."""

    past: np.ndarray
    solver_time: float = 0.0  # remaining time for which the solver replaces the network
    reference: State | None = None  # the solver run that passes are checked against, until it is CHECK_SPAN old
    reference_age: float = 0.0
    passes: int = 0
    is_new: bool = False  # the state was just created or edited
    fallback_time: float = constraints.CAPTURE_TIME  # the `solver_time` if a new state's first pass fails

    @classmethod
    def from_frames(cls, past: np.ndarray, model: AlievPanfilov, origin: AlievPanfilov | None = None) -> ForecastState:
        """Return the initial state of a forecast with `model`, from frames of the `origin` model."""
        fallback_time = constraints.get_fallback_time(model, origin or model)
        solver_time = fallback_time if constraints.has_tiny_stimulus(past[-1]) else 0.0
        return cls(past, solver_time, is_new=True, fallback_time=fallback_time)


@dataclass(frozen=True)
class Pass:
    """Up to five new frames as (t, 2, y, x). `residual` is None if the solver computed them."""

    frames: np.ndarray
    residual: Residual | None
    redraws: int
    next_state: ForecastState


@dataclass(frozen=True)
class Draw:
    """One sample of a pass. `outlook` is the residual that its errors would cause in later passes."""

    frames: np.ndarray
    residual: Residual
    outlook: Residual

    @property
    def passed(self) -> bool:
        return self.residual.passed and self.outlook.passed

    @property
    def rank(self) -> tuple[bool, float]:
        """The sort key; the lowest sample is kept."""
        return not self.residual.passed, max(self.residual.severity, self.outlook.severity)


@dataclass(frozen=True)
class Forecaster:
    """Runs passes of the network. The caller validates `tissue` and `model` with `require_trained`."""

    tissue: Tissue
    model: AlievPanfilov
    interval: float
    seed: int
    method: str = "sample"
    device: str = "auto"
    precision: str = "auto"
    weights: Weights = field(default_factory=lambda: find_weights("sheet"))

    def advance(self, state: ForecastState, max_frames: int = FRAMES, progress: Reporter = ignore_progress) -> Pass:
        """Return up to `max_frames` frames that follow `state`."""
        count, start = min(max_frames, FRAMES), state.past[-1]
        if state.solver_time > 0:
            frames = self._solve(start, min(count, math.ceil(state.solver_time / self.interval)))
            remaining = state.solver_time - len(frames) * self.interval
            return Pass(frames, None, 0, ForecastState(frames[-1:], remaining, passes=state.passes))

        age = state.reference_age + count * self.interval
        later_count = FRAMES * math.ceil((CHECK_DURATION - age) / (FRAMES * self.interval)) if count == FRAMES else 0
        reference = state.reference.stack_fields() if state.reference else start
        expected, future = np.split(self._solve(reference, count + later_count), [count])
        draws = []
        for draw in range(len(MIRRORS) if self.method == "sample" else 1):
            progress(Progress(draw / len(MIRRORS)))
            frames = self._predict(state, draw)[:count]
            residual = Residual.from_frames(frames[:, 0], expected[:, 0], self.tissue.mask)
            draws.append(Draw(frames, residual, self._compute_outlook(frames[-1], future)))
            if draws[-1].passed:
                break
        best = min(draws, key=lambda draw: draw.rank)
        if state.is_new and not best.passed:  # usually a wave that a new scar has just cut
            return self.advance(replace(state, solver_time=state.fallback_time), max_frames, progress)
        next_state = ForecastState(best.frames if count == FRAMES else best.frames[-1:], passes=state.passes + 1)
        if age < CHECK_DURATION:
            next_state = replace(next_state, reference=State(self.model.name_fields(expected[-1])), reference_age=age)
        return Pass(best.frames, best.residual, len(draws) - 1, next_state)

    def _compute_outlook(self, last: np.ndarray, future: np.ndarray) -> Residual:
        """Return the residual of exact passes from `last`, an error that no later redraw could correct."""
        if not len(future):
            return Residual()
        frames = self._solve(last, len(future))
        return Residual.from_frames(frames[:, 0], future[:, 0], self.tissue.mask)

    def _solve(self, frame: np.ndarray, count: int) -> np.ndarray:
        return constraints.solve_frames(self.tissue, self.model, frame, count, self.interval)[1:]

    def _predict(self, state: ForecastState, draw: int) -> np.ndarray:
        from cardioviz.networks.sheet import SheetNetwork

        network = SheetNetwork(self.weights, self.device, self.precision)
        mask, mirror = self.tissue.mask, MIRRORS[draw]
        seed = (self.seed, state.passes, draw) if self.method == "sample" else None
        frames = np.zeros((FRAMES, 2, *mask.shape), np.float32)
        for (rows, columns), component in constraints.find_active_components(self.tissue, state.past[-1, 0]):
            inputs = mask[rows, columns], state.past[..., rows, columns] * component
            window_mask, past = (np.flip(array, mirror).copy() for array in inputs)
            predicted = network.predict(window_mask, self.model, self.interval, past, seed)
            frames[..., rows, columns] += np.flip(predicted, mirror) * component
        constraints.enforce_causality(frames, state.past[-1], mask, self.model, self.interval)
        return frames
