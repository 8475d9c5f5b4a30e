"""Programmed stimulation: a train, then extrastimuli at the shortest coupling intervals that capture."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.ecg import Electrodes
from cardioviz.analysis.episodes import REARM_LEVEL, UPSTROKE_LEVEL, Episode, EpisodeRecorder, FollowUp
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress, scale_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.heart.activation import MAX_EXTRASTIMULI, BeatCount, CycleLength, make_pacing_stimuli

Extrastimuli = Annotated[int, Parameter("Extrastimuli", "The most premature beats to give.", 0, MAX_EXTRASTIMULI)]
COUPLING_STEP_MS, CAPTURE_MS, MAX_COUPLING_MS = 10.0, 60.0, 1500.0
RING = (1.8, 2.6)  # where capture is judged, in radii of the electrode
MIN_CAPTURE_SHARE = 0.1


@validate_arguments
def induce_arrhythmia(
    tissue: Tissue,
    cell: IonicModel,
    site: ArrayLike,
    extrastimuli: Extrastimuli = 3,
    cycle_length: CycleLength = 500.0,
    beat_count: BeatCount = 2,
    duration: FollowUp = 1500.0,
    *,
    electrodes: Electrodes = None,
    progress: Reporter = ignore_progress,
) -> Episode:
    """Try to induce re-entry by programmed stimulation.

    Each extrastimulus comes at the shortest coupling interval that captures, in steps of 10 ms. The waves are followed
    after each, and the protocol stops at the first that induces sustained re-entry.

    Parameters
    ----------
    tissue : Tissue
        In mm, with a velocity or a diffusivity.
    cell : IonicModel
        From `load_cell_model` or `assign_apd`.
    site : array_like
        The pacing site (x, y, z), as in `tissue.coordinates`.
    extrastimuli : int
        The most premature beats to give, up to three.
    cycle_length : float
        Time between the beats of the train, in ms.
    beat_count : int
        Number of beats in the train.
    duration : float
        Re-entry that lasts this long after the last stimulus, in ms, is sustained.
    electrodes : dict, optional
        Other positions for some of the electrodes of `place_electrodes`.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Episode
        The attempt with the longest re-entry, or else the last.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((9, 9), diffusivity=0.2), cv.load_cell_model("mitchell-schaeffer")
    >>> cv.analysis.induce_arrhythmia(tissue, cell, (0, 0, 0), extrastimuli=1).outcome
    'normal'
    """
    train = make_pacing_stimuli(tissue, cell, site, cycle_length, beat_count)
    recorder, couplings, best = EpisodeRecorder(tissue, cell, None, duration, electrodes), list[float](), None
    recorder.add_stimuli(train)
    while recorder.time < train[-1].time + CAPTURE_MS:
        recorder.advance(min(CAPTURE_MS, train[-1].time + CAPTURE_MS - recorder.time + 1))
        progress(Progress(0))
    for index in range(extrastimuli):
        report = scale_progress(progress, index, extrastimuli)
        if (coupling := _give_extrastimulus(recorder, train[0], lambda _: report(Progress(0)))) is None:  # noqa: B023
            break
        couplings.append(coupling)
        checkpoint = recorder.save_checkpoint()
        recorder.follow(duration, report)
        outcome, activity_ms, _ = recorder.classify_rhythm()
        is_longest = outcome == "non-sustained" and (not best or activity_ms > best.activity_ms)
        if outcome == "sustained" or is_longest or (not best and index == extrastimuli - 1):
            best = replace(recorder.make_episode(), couplings=tuple(couplings))
        if outcome == "sustained":
            break
        recorder.restore_checkpoint(checkpoint)
    if not best:
        recorder.follow(duration, lambda _: progress(Progress(1)))
    progress(Progress(1))
    return best or replace(recorder.make_episode(), couplings=tuple(couplings))


def _give_extrastimulus(recorder: EpisodeRecorder, pulse: Stimulus, progress: Reporter) -> float | None:
    """Return the coupling interval of the first pulse that starts a wave, or None with no pulse given."""
    points, electrode = recorder.run.tissue.locate_nodes(recorder.nodes), pulse.mask.ravel()[recorder.nodes]
    distances = np.linalg.norm(points - points[electrode].mean(0), axis=1)
    ring = (distances > RING[0] * distances[electrode].max()) & (distances < RING[1] * distances[electrode].max())
    last_ms = recorder.last_stimulus_ms
    recorder.advance((last_ms - recorder.time) % COUPLING_STEP_MS)
    while recorder.time - last_ms < MAX_COUPLING_MS and ring.any():
        progress(Progress(0))
        if np.median(recorder.voltage[electrode]) < recorder.get_level(REARM_LEVEL):
            checkpoint, coupling = recorder.save_checkpoint(), recorder.time - last_ms
            recorder.add_stimuli([pulse])
            has_rested, has_fired = np.zeros((2, np.count_nonzero(ring)), bool)
            for _ in range(round(CAPTURE_MS / COUPLING_STEP_MS)):
                has_rested |= recorder.voltage[ring] < recorder.get_level(REARM_LEVEL)
                has_fired |= has_rested & (
                    recorder.advance(COUPLING_STEP_MS)[ring] > recorder.get_level(UPSTROKE_LEVEL)
                )
                if not has_fired.any() and recorder.voltage[electrode].max() < recorder.get_level(REARM_LEVEL):
                    break
            if has_fired.mean() > MIN_CAPTURE_SHARE:
                return coupling
            recorder.restore_checkpoint(checkpoint)
        recorder.advance(COUPLING_STEP_MS)
    return None
