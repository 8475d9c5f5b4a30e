"""Linking of phase singularities into tracks, and the test that tells a recording's rotors from its noise."""

import numpy as np
import scipy

from cardioviz.analysis.phase_singularities import PhaseSingularities
from cardioviz.analysis.phases import PhasePlane
from cardioviz.analysis.preprocessing.signals import sample_indices
from cardioviz.movies.checks import EXCITATION_THRESHOLD

RING_POINTS, MIN_RING_POINTS = 24, 16
MIN_RING_AMPLITUDE = 0.15  # the mean distance from the phase plane's origin, which is 0.5 in a full beat
MAX_RING_SHARE = 0.2  # of the image
MAX_GAP = 0.1  # of a cycle, for which a rotor may go undetected


def link_singularities(
    frame: np.ndarray, position: np.ndarray, sense: np.ndarray, reach: float, gap: int
) -> np.ndarray:
    """Return the track of each singularity. They must be sorted by `frame`."""
    features = np.column_stack([position, reach * sense])  # puts opposite senses beyond `reach`
    track, ends, track_count = np.zeros(len(frame), int), np.zeros(0, int), 0
    for rows in np.split(np.arange(len(frame)), np.flatnonzero(np.diff(frame)) + 1) if len(frame) else ():
        ends = ends[frame[ends] >= frame[rows[0]] - 1 - gap]
        distances = np.minimum(scipy.spatial.distance.cdist(features[ends], features[rows]), reach)
        old, new = scipy.optimize.linear_sum_assignment(distances)
        matched = distances[old, new] < reach
        unmatched = np.delete(rows, new[matched])
        track[rows[new[matched]]], track[unmatched] = track[ends[old[matched]]], track_count + np.arange(len(unmatched))
        ends, track_count = np.concatenate([np.delete(ends, old[matched]), rows]), track_count + len(unmatched)
    return track


def find_wound_points(fields: PhasePlane, support: np.ndarray, points: PhaseSingularities, radius: float) -> np.ndarray:
    """Test rings of growing size, because the core of low amplitude can be wide."""
    is_wound = _check_rings(fields, support, points, radius)
    while (radius := 2 * radius) <= MAX_RING_SHARE * min(support.shape) and not is_wound.all():
        is_wound[~is_wound] = _check_rings(fields, support, points.select(~is_wound), radius)
    return is_wound


def _check_rings(fields: PhasePlane, support: np.ndarray, points: PhaseSingularities, radius: float) -> np.ndarray:
    """Return around which `points` the phase of `fields` (t, pixels) still winds, with amplitude, at `radius`."""
    angles = np.linspace(0, 2 * np.pi, RING_POINTS, endpoint=False)
    rows, columns = (
        np.rint(centre[:, None] + radius * offsets).astype(int).clip(0, side - 1)
        for centre, offsets, side in zip(
            points.position.T, (np.sin(angles), np.cos(angles)), support.shape, strict=True
        )
    )
    pixels = rows * support.shape[1] + columns
    is_valid = support.ravel()[pixels]
    # A point outside the support repeats the last one inside.
    previous = np.maximum.accumulate(np.where(is_valid, np.arange(RING_POINTS), -1), 1)
    pixels = np.take_along_axis(pixels, np.where(previous < 0, previous[:, -1:], previous), 1)
    ring = (
        fields.voltage[points.frame[:, None], pixels]
        - EXCITATION_THRESHOLD
        + 1j * fields.lag[points.frame[:, None], pixels]
    )
    winding = np.rint(np.angle(ring * np.roll(ring, 1, 1).conj()).sum(1) / (2 * np.pi))
    has_amplitude = abs(ring).mean(1) > MIN_RING_AMPLITUDE
    return (winding == -points.sense) & (is_valid.sum(1) >= MIN_RING_POINTS) & has_amplitude


def count_rotations(fields: PhasePlane, support: np.ndarray) -> float:
    """Return the turns that the phase of a typical pixel makes in `fields` (t, pixels)."""
    pixels = np.flatnonzero(support)
    voltage, lag = (field.take(pixels[sample_indices(len(pixels), 64)], 1) for field in fields)
    phasors = voltage - EXCITATION_THRESHOLD + 1j * lag
    return float(np.median(np.angle(phasors[1:] * phasors[:-1].conj()).sum(0))) / (2 * np.pi) if len(pixels) else 0.0


def find_persistent_rotors(
    points: PhaseSingularities, is_wound: np.ndarray, radius: float, reach: float, cycle: float, min_frames: float
) -> np.ndarray:
    """Return which `points` belong to a rotor that `is_wound` in `min_frames` frames. `cycle` is in frames."""
    rows = np.flatnonzero(is_wound)
    # Noise splits one core into several singularities, of which one stays.
    features = np.column_stack([points.position[rows], 2 * radius * np.c_[points.frame, points.sense][rows]])
    rows = np.delete(rows, scipy.spatial.KDTree(features).query_pairs(radius, output_type="ndarray")[:, 1])
    is_kept = np.zeros(len(points.frame), bool)
    if len(rows):  # by connected cells of space and time, as a track can break where two cores briefly coexist
        wound = points.select(rows)
        cells = (
            np.c_[wound.sense + 1, wound.frame / max(1, MAX_GAP * cycle), wound.position / reach].astype(int).clip(0)
        )
        is_occupied = np.zeros(cells.max(0) + 1, bool)
        is_occupied[*cells.T] = True
        labels = scipy.ndimage.label(is_occupied, np.ones((3,) * 4))[0][*cells.T].astype(int)
        frame_count = wound.frame.max() + 1
        is_kept[rows] = np.bincount(np.unique(labels * frame_count + wound.frame) // frame_count)[labels] >= min_frames
    return is_kept
