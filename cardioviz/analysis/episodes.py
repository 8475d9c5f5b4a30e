"""A long run of a whole heart, reduced to its ECG, its rhythm and its last frames as it goes."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np

from cardioviz.analysis.ecg import Electrodes, get_electrode_weights, tabulate_leads
from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import Fields
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.core.trust import attach_trust
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus, as_stimuli
from cardioviz.simulation.ionic.cable import compute_voltage_level
from cardioviz.simulation.ionic.runs import make_pulses, plan_run

if TYPE_CHECKING:
    import pandas as pd

FollowUp = Annotated[float, Parameter("Duration", "Time to follow the waves, in ms.", 10, 600_000, step=500)]
SAMPLE_MS, CHUNK_SAMPLES, PROBE_COUNT = 2.0, 10, 500
UPSTROKE_LEVEL, REARM_LEVEL, REST_LEVEL = 0.45, 0.3, 0.05  # of the amplitude
MOVIE_BYTES, MAX_MOVIE_MS, MAX_FRAME_SAMPLES, MIN_FRAME_COUNT = 600e6, 2000.0, 5, 20
MIN_REENTRY_SHARE, TAIL_MS, STALL_MS = 0.05, 40.0, 250.0


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """The `ecg` of a whole run, and the `movie` of its last part, from whose last frame it can continue.

    `outcome` is "no capture", "normal" (no re-entry), "non-sustained" or "sustained". `activity_ms` runs from the last
    stimulus to the last activation, and `cycle_length_ms` is that of re-entry. `couplings` are the extrastimuli's.
    """

    movie: Movie
    ecg: "pd.DataFrame"
    outcome: str
    activity_ms: float
    cycle_length_ms: float
    couplings: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        self.ecg.attrs["is_atrial"] = self.movie.tissue.is_thin and not self.movie.tissue.is_grid  # a file drops it

    def __repr__(self) -> str:
        return self.summary

    @property
    def is_sustained(self) -> bool:
        return self.outcome == "sustained"

    @property
    def summary(self) -> str:
        after = f" after extrastimuli at {', '.join(f'{own:.0f}' for own in self.couplings)} ms" * bool(self.couplings)
        rate = f"a cycle length of {self.cycle_length_ms:.0f} ms ({1000 / self.cycle_length_ms:.1f} Hz)"
        return {
            "no capture": "No wave spread.",
            "normal": f"No re-entry{after}.",
            "non-sustained": f"Re-entry{after} ended by itself in {self.activity_ms:.0f} ms.",
            "sustained": f"Re-entry{after} lasts {self.activity_ms:.0f} ms and goes on, with {rate}.",
        }[self.outcome]

    def as_movie(self) -> Movie:
        return self.movie


@dataclass(frozen=True)
class Checkpoint:
    fields: Fields
    sample_count: int
    last_stimulus_ms: float


class EpisodeRecorder:
    """A solver whose output is sampled at probes and electrodes. It keeps as many of the last frames as fit."""

    def __init__(
        self, tissue: Tissue, cell: IonicModel, state: State | None, movie_ms: float, electrodes: Electrodes = None
    ) -> None:
        self.run = replace(plan_run(tissue, cell, state, SAMPLE_MS), record=("voltage",))
        self.solver, self.nodes = self.run.create_solver(), np.flatnonzero(tissue.mask)
        self.last_stimulus_ms, self._stimuli = 0.0, list[Stimulus]()
        self._weights = get_electrode_weights(tissue, electrodes)
        self._probes = np.random.default_rng(0).choice(len(self.nodes), PROBE_COUNT)
        samples = min(movie_ms, MAX_MOVIE_MS) / SAMPLE_MS + 1
        capacity = max(MIN_FRAME_COUNT, int(MOVIE_BYTES / (4 * tissue.mask.size)))
        self._stride = int(np.clip(math.ceil(samples / capacity), 1, MAX_FRAME_SAMPLES))
        self._frames = deque[tuple[float, np.ndarray]](maxlen=min(capacity, math.ceil(samples / self._stride)))
        self._samples: list[np.ndarray] = []
        self._add_sample(self.solver.get_fields()["voltage"].ravel()[self.nodes])

    @property
    def time(self) -> float:
        return SAMPLE_MS * (len(self._samples) - 1)

    def get_level(self, share: float) -> float:
        return compute_voltage_level(self.run.cell, share)

    def add_stimuli(self, stimuli: Sequence[Stimulus]) -> None:
        """Schedule `stimuli`, whose times count from now."""
        self.solver.add_pulses(make_pulses(self.run.tissue, self.run.cell, stimuli))
        self._stimuli += [stimulus.shift_time(self.time) for stimulus in stimuli]
        self.last_stimulus_ms = max((own.time for own in self._stimuli), default=0.0)

    def advance(self, duration: float) -> np.ndarray:
        """Run for `duration` ms, and return the highest voltage of each node in that time."""
        highest, remaining = self.voltage, round(duration / SAMPLE_MS)
        while remaining > 0:
            frames = self.solver.advance(min(remaining, CHUNK_SAMPLES), self.run.steps_per_frame)["voltage"][1:]
            remaining -= len(frames)
            for frame in frames:
                self._add_sample(frame.ravel()[self.nodes])
                highest = np.maximum(highest, self.voltage)
        return highest

    def follow(self, duration: float, progress: Reporter) -> None:
        """Run until `duration` ms after the last stimulus, or until the tissue is at rest."""
        start, end, quiet_ms = self.time, self.last_stimulus_ms + duration, 0.0
        while self.time < end - SAMPLE_MS / 2 and quiet_ms < TAIL_MS:
            before, step = self.voltage, min(CHUNK_SAMPLES * SAMPLE_MS, end - self.time)
            is_quiet = self.advance(step).max() < self.get_level(REARM_LEVEL)
            is_quiet &= abs(self.voltage - before).max() < self.get_level(REST_LEVEL) - self.get_level(0)
            quiet_ms = (quiet_ms + step) * (is_quiet and self.time > self.last_stimulus_ms + TAIL_MS)
            progress(Progress((self.time - start) / (end - start)))

    def save_checkpoint(self) -> Checkpoint:
        return Checkpoint(self.solver.get_fields(), len(self._samples), self.last_stimulus_ms)

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """No stimulus may be pending, now or at the checkpoint."""
        self.solver.set_fields(checkpoint.fields)
        del self._samples[checkpoint.sample_count :]
        self._stimuli = [own for own in self._stimuli if own.time < self.time]
        while self._frames and self._frames[-1][0] > self.time:
            self._frames.pop()
        self.voltage, self.last_stimulus_ms = (
            checkpoint.fields["voltage"].ravel()[self.nodes],
            checkpoint.last_stimulus_ms,
        )

    def classify_rhythm(self, is_spontaneous: bool = False) -> tuple[str, float, float]:
        """Return the outcome, the time of activity and the cycle length of what followed the last stimulus."""
        traces = np.array(self._samples)[:, :PROBE_COUNT]
        is_armed, upstrokes = traces[0] < self.get_level(UPSTROKE_LEVEL), np.zeros(traces.shape, bool)
        for index, voltage in enumerate(traces):
            upstrokes[index] = is_armed & (voltage > self.get_level(UPSTROKE_LEVEL))
            is_armed = (is_armed & ~upstrokes[index]) | (voltage < self.get_level(REARM_LEVEL))
        probes, samples = upstrokes.T.nonzero()
        times, counts = SAMPLE_MS * samples, upstrokes.sum(0)
        activity_ms = float(times.max(initial=self.last_stimulus_ms) - self.last_stimulus_ms)
        # Without re-entry, a node fires once at most for each beat.
        beat_count = (
            0 if is_spontaneous else 1 + np.count_nonzero(np.diff(sorted(own.time for own in self._stimuli)) > 10)
        )
        has_reentry = np.count_nonzero(counts > beat_count) > MIN_REENTRY_SHARE * np.count_nonzero(counts)
        is_late = times[:-1] > self.last_stimulus_ms
        cycles = np.diff(times)[(np.diff(probes) == 0) & is_late]
        cycle_length = float(np.median(cycles)) if len(cycles) else np.nan
        is_running = self.time - times.max(initial=-np.inf) < STALL_MS and self.voltage.max() > self.get_level(
            REARM_LEVEL
        )
        if is_running and len(cycles) > MIN_REENTRY_SHARE * np.count_nonzero(counts) and self._has_front():
            return "sustained", activity_ms, cycle_length
        if has_reentry:
            return "non-sustained", activity_ms, cycle_length
        return "normal" if counts.any() else "no capture", activity_ms, np.nan

    def make_episode(self, is_spontaneous: bool = False) -> Episode:
        self.advance(SAMPLE_MS * ((1 - len(self._samples)) % self._stride))  # so that the last sample is a frame
        tissue, samples = self.run.tissue, np.array(self._samples)
        final_fields = self.solver.get_fields()
        times, voltage = (
            np.array([own[0] for own in self._frames]),
            np.empty((len(self._frames), *tissue.shape), np.float32),
        )
        for frame, (_, values) in zip(voltage, self._frames, strict=True):
            frame[:] = final_fields["voltage"]
            frame.reshape(-1)[self.nodes] = values
        run = replace(self.run, stimuli=tuple(own for own in self._stimuli if own.time >= times[0]))
        movie = run.make_movie(times, {"voltage": voltage}, final_fields)
        ecg = tabulate_leads(tissue, SAMPLE_MS * np.arange(len(samples)), samples[:, PROBE_COUNT:])
        return Episode(movie, attach_trust(ecg, movie.trust), *self.classify_rhythm(is_spontaneous))

    def _has_front(self) -> bool:
        """Return whether any node fires in the next moments, which tells the last beat of re-entry from the others."""
        checkpoint, frames, is_resting = (
            self.save_checkpoint(),
            self._frames.copy(),
            self.voltage < self.get_level(REARM_LEVEL),
        )
        has_front = (self.advance(CHUNK_SAMPLES * SAMPLE_MS)[is_resting] > self.get_level(UPSTROKE_LEVEL)).any()
        self.restore_checkpoint(checkpoint)
        self._frames = frames
        return bool(has_front)

    def _add_sample(self, voltage: np.ndarray) -> None:
        self.voltage = voltage
        self._samples.append(np.concatenate([voltage[self._probes], self._weights @ (voltage - voltage[0])]))
        if (len(self._samples) - 1) % self._stride == 0:
            self._frames.append((self.time, voltage))


@validate_arguments
def record_episode(
    tissue: Tissue,
    cell: IonicModel,
    state: State | None = None,
    duration: FollowUp = 1500.0,
    *,
    stimuli: Stimulus | Iterable[Stimulus] = (),
    electrodes: Electrodes = None,
    progress: Reporter = ignore_progress,
) -> Episode:
    """Simulate a heart with bounded memory, until it is at rest or `duration` ms have passed since the last stimulus.

    Parameters
    ----------
    tissue : Tissue
        In mm, with a velocity or a diffusivity.
    cell : IonicModel
        From `load_cell_model` or `assign_apd`.
    state : State, optional
        The start, such as an arrhythmia's last frame. Nodes that were ablated since are ignored. By default, rest.
    duration : float
        Time to follow the waves, in ms.
    stimuli : Stimulus or iterable of Stimulus
        As from `make_sinus_stimuli` or `make_pacing_stimuli`.
    electrodes : dict, optional
        Other positions for some of the electrodes of `place_electrodes`.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Episode
        The ECG at every 2 ms, the outcome, and up to 600 MB or 2 s of the last frames.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((9, 9), diffusivity=0.2), cv.load_cell_model("mitchell-schaeffer")
    >>> cv.analysis.record_episode(tissue, cell, stimuli=cv.make_pacing_stimuli(tissue, cell, (0, 0, 0)))
    No re-entry.
    """
    stimuli = as_stimuli(stimuli)
    last_ms = max((own.time for own in stimuli), default=0)
    beat_ms = 2 * cell.profile.features[0] if state is None and np.isfinite(cell.profile.features[0]) else duration
    recorder = EpisodeRecorder(tissue, cell, state, last_ms + min(duration, beat_ms + 3 * TAIL_MS), electrodes)
    recorder.add_stimuli(stimuli)
    recorder.follow(duration, progress)
    return recorder.make_episode(is_spontaneous=not stimuli)
