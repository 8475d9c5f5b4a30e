"""Named fields over time on a tissue."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, Self, cast, overload

import numpy as np

from cardioviz.cells.model import CellModel, Fields
from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.errors import InputError
from cardioviz.core.resources import require_memory
from cardioviz.core.trust import Origin, Trust
from cardioviz.core.units import format_model_time
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.fields import FieldContainer, accept_separate_fields
from cardioviz.movies.resolution import Resolution, measure_resolution
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus


@accept_separate_fields
@dataclass(frozen=True, eq=False, repr=False)
class Movie[Model: CellModel | None = Any](FieldContainer, NotebookDisplayMixin):
    """Named `fields`, each ``(t, *grid)``, at `time`. An index gives a `State`, a slice a movie, and a name a field.

    Fields may be given one by one, as in ``Movie(time, u, r, tissue, model)``. A recording has no `model`. `trust` is
    the verdict on a generated movie, or on the generated start of a solver's run. A slice keeps it, but that of a
    forecast is accepted if it ends within the horizon.
    """

    time: np.ndarray
    fields: Fields
    tissue: Tissue
    model: Model
    dt: float = 0.05
    stimuli: tuple[Stimulus, ...] = ()
    _: KW_ONLY
    time_unit: Literal["model", "ms", "frames"] = "model"
    trust: Trust | None = None
    seed: int | None = None
    origin: Origin | None = None
    final_state: State | None = None  # every state variable at the last frame, where `fields` has only some

    def __len__(self) -> int:
        return len(self.time)

    @overload
    def __getitem__(self, key: int) -> State: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...
    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, str):
            return self.get_field(key)
        selected, trust = (
            self.map_fields(lambda frames: frames[key]),
            self._get_trust(np.max(self.time[key], initial=0)),
        )
        if isinstance(key, slice):
            final_state = self.final_state if len(self) - 1 in range(len(self))[key][-1:] else None
            return self.replace_attributes(time=self.time[key], fields=selected, final_state=final_state, trust=trust)
        if self.final_state and key in (-1, len(self) - 1):
            selected = selected | self.final_state.fields
        return State(selected, trust=trust)

    def _get_trust(self, end_time: float) -> Trust | None:
        is_forecast = self.origin and self.origin.task == "forecast"
        return self.trust.limit_to(end_time) if self.trust and is_forecast else self.trust

    def __iter__(self) -> Iterator[State]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        verdict = f"\n{'' if self.seed is not None else 'Its start: '}{self.trust}" if self.trust else ""
        return f"{type(self).__name__}({len(self)} frames, {self.tissue}, {self.model}){verdict}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file of a lazily loaded movie, so that Windows can replace it. `with` does the same."""
        for frames in self.fields.values():
            if hasattr(frames, "close"):
                frames.close()

    def replace_attributes(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, but without the constructor, whose arguments differ in a `CameraMovie`."""
        result = copy.copy(self)
        vars(result).pop("resolution", None)
        vars(result).update(changes)
        return result

    def as_generated(self, trust: Trust, seed: int, origin: Origin | None) -> GeneratedMovie:
        parts = self.time, self.fields, self.tissue, self.model, self.dt, self.stimuli
        return GeneratedMovie(*parts, time_unit=self.time_unit, trust=trust, seed=seed, origin=origin)

    @property
    def time_ms(self) -> np.ndarray | None:
        """`time` in ms, or None for a recording of unknown frame rate."""
        if self.time_unit == "model" and isinstance(self.model, CellModel):
            return np.asarray(self.time, float) * self.model.ms_per_unit
        return self.time if self.time_unit == "ms" else None

    @property
    def interval(self) -> float:
        """The time between frames, in `time_unit`. Raises `InputError` unless it is constant."""
        steps = np.diff(self.time)
        if not len(steps):
            raise InputError(f"The movie has {len(self)} frames, and an interval needs two.")
        if not np.ptp(steps) < 1e-3 * steps.mean():
            raise InputError(
                f"The frames lie from {steps.min():g} to {steps.max():g} apart, but the interval must be constant. "
                "Take a slice of the movie that has one interval."
            )
        return float(steps.mean())

    def format_time(self, index: int) -> str:
        """Return the time of frame `index` with its unit."""
        time = self.time[index]
        return {"model": format_model_time(time), "ms": f"t = {time:.7g} ms", "frames": f"frame {time:.7g}"}[
            self.time_unit
        ]

    @cached_property
    def resolution(self) -> Resolution:
        """The discretisation error of this run's conduction velocity."""
        return measure_resolution(self.tissue, self.model, self.dt)


class GeneratedMovie(Movie):
    """A `Movie` that a network made, and so has a `trust` and a `seed`."""

    trust: Trust
    seed: int

    @property
    def accepted_frames(self) -> np.ndarray:
        """Whether each frame is accepted. Those of a forecast are, up to its horizon."""
        return np.array([cast(Trust, self._get_trust(time)).accepted for time in self.time], bool)


class MovieSource(Protocol):
    """A result that can be shown as a movie, such as a heart."""

    def as_movie(self) -> Movie: ...


def stack_states(times: Sequence[float], states: Sequence[State], tissue: Tissue, model: CellModel) -> Movie:
    """Return `states` as a movie, with the verdict of the last."""
    fields = {name: np.stack([state[name] for state in states]) for name in states[-1].fields}
    return Movie(np.array(times), fields, tissue, model, trust=states[-1].trust)


def compute_frame_times(
    duration: float, interval: float, tissue: Tissue, run_count: int = 1, field_count: int = 2
) -> np.ndarray:
    """Return every multiple of `interval` up to `duration`. Raise `ResourceError` if the frames exceed memory."""
    intervals = np.floor(duration / interval * (1 + 1e-9))
    if intervals < 1:
        raise InputError(f"duration={duration:g} is shorter than interval={interval:g}. Run for one interval or more.")

    def suggest_remedy(fraction: float) -> str:
        max_intervals = int(0.9 * fraction * (intervals + 1)) - 1
        if max_intervals < 1:
            return "Use a smaller grid or fewer runs."
        longer_interval = interval * np.ceil(intervals / max_intervals)
        max_duration = max_intervals * interval
        return f"Use interval={longer_interval:.10g}, or duration={max_duration:.10g} and continue from the last frame."

    frame_bytes = 4 * field_count * tissue.mask.size * run_count + 8
    require_memory((intervals + 1) * frame_bytes, f"A movie of {intervals + 1:,.0f} frames", suggest_remedy)
    return np.arange(int(intervals) + 1) * float(interval)
