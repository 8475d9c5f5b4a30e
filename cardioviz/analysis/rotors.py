"""Detection, counting and tracking of phase singularities."""

from typing import TYPE_CHECKING, Annotated, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.filament_tracing import trace_filaments
from cardioviz.analysis.maps import propagate_trust
from cardioviz.analysis.phase_singularities import Holes, PhaseSingularities, merge_within_holes
from cardioviz.analysis.phases import Method, compute_phase_plane
from cardioviz.analysis.rotor_tracks import (
    count_rotations,
    find_persistent_rotors,
    find_wound_points,
    link_singularities,
)
from cardioviz.analysis.surface_singularities import find_surface_singularities
from cardioviz.analysis.waves import PreprocessingOptions, Source, Waves, read_nodes
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.geometry.surface import Surface

if TYPE_CHECKING:
    import pandas as pd

Reach = Annotated[float, Parameter("Reach", "Maximum displacement between detections, in pixels.", positive=True)]
Gap = Annotated[int, Parameter("Gap", "Maximum number of frames without a detection.", low=0, high=1000)]
MinRotations = Annotated[
    float | None,
    Parameter("Rotations", "How long a rotor must persist: by default 0.75 in a recording.", 0, 100, step=0.25),
]
DEFAULT_REACH, DEFAULT_GAP = 10.0, 2
MIN_ROTATIONS, RING_RADIUS = 0.75, 3.0  # the radius is in pixels
MAX_CYCLE_DURATIONS = 4  # a rotation takes no more action potentials, even if the movie has a long pause
MIN_MOVIE_SHARE = 0.6  # of the frames, which suffices in a movie too short for a rotation
REACH_SHARE = 0.1  # of the image, by which a tip may jump along a line of block
SEGMENT_SAMPLES, MIN_SEGMENT_FRAMES, SEGMENT_OVERLAP = 2**25, 400, 200


def locate_singularities(waves: Waves, method: str = "auto", min_rotations: float | None = None) -> PhaseSingularities:
    """Return the singularities of a sheet or a surface, sorted by frame."""
    if isinstance(waves.grid.tissue, Surface):
        return _locate_on_surface(waves, waves.grid.tissue, method, min_rotations)
    waves.grid.require_pixels("Finding singularities")
    if waves.mask.ndim != 2:
        raise InputError("singularities needs a sheet or a surface, but source is a volume. Use `filaments`.")
    record, holes = waves.preprocessing, Holes.from_mask(waves.active_pixel_mask)
    needs_test = len(waves) > 1 and bool(record if min_rotations is None else min_rotations)
    radius, parts, rates = RING_RADIUS + (record.smoothing if record else 0), [], []
    # In segments, so that a long recording needs no second copy.
    length = max(MIN_SEGMENT_FRAMES, SEGMENT_SAMPLES // waves.mask.size)
    for start in range(0, len(waves), length):
        first = max(0, start - SEGMENT_OVERLAP)
        fields = holes.interpolate(compute_phase_plane(waves[first : start + length + SEGMENT_OVERLAP], method))
        points = holes.find_singularities(fields, 1, 0)
        points = merge_within_holes(points, holes.label_squares(points.corner))
        points = points.select((points.frame >= start - first) & (points.frame < start - first + length))
        is_wound = find_wound_points(fields, holes.support, points, radius) if needs_test else np.zeros(0, bool)
        rates.append(count_rotations(fields, holes.support) / len(fields.lag) if needs_test else 0)
        parts.append((points.frame + first, *points[1:], is_wound))
        del fields
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    points = PhaseSingularities(*columns[:4])
    if not needs_test:
        return points
    cycle = min(1 / max(*rates, 1e-9), MAX_CYCLE_DURATIONS * record.duration_frames if record else np.inf)
    min_frames = max(2, min((min_rotations or MIN_ROTATIONS) * cycle, MIN_MOVIE_SHARE * len(waves)))
    reach = max(radius, REACH_SHARE * min(waves.mask.shape))
    is_kept = find_persistent_rotors(points, columns[4], radius, reach, min(cycle, len(waves)), min_frames)
    is_simulated_reentry = min_rotations is None and record and record.is_normalized and is_kept.any()
    return points if is_simulated_reentry else points.select(is_kept)


def _locate_on_surface(waves: Waves, surface: Surface, method: str, min_rotations: float | None) -> PhaseSingularities:
    fields = compute_phase_plane(waves, method)
    points = find_surface_singularities(surface, waves.mask, fields)
    if not min_rotations or len(waves) < 2:
        return points
    cycle = len(waves) / max(count_rotations(fields, waves.mask), 1e-9)
    track = link_singularities(points.frame, points.position, points.sense, DEFAULT_REACH, DEFAULT_GAP)
    return points.select(np.bincount(track)[track] >= min(min_rotations * cycle, MIN_MOVIE_SHARE * len(waves)))


def _tabulate_singularities(waves: Waves, points: PhaseSingularities) -> "pd.DataFrame":
    import pandas as pd

    if isinstance(surface := waves.grid.tissue, Surface):
        positions = {"node": points.corner} | waves.grid.get_point_columns(points.position * surface.distance)
    else:
        positions = waves.grid.get_position_columns(points.position)
    return pd.DataFrame(waves.get_time_columns(points.frame) | positions | {"sense": points.sense})


@propagate_trust
@validate_arguments
def singularities(
    source: Source,
    mask: ArrayLike | None = None,
    method: Method = "auto",
    *,
    min_rotations: MinRotations = None,
    **reading: Unpack[PreprocessingOptions],
) -> "pd.DataFrame":
    """Tabulate the position and `sense` of each phase singularity in each frame.

    The sense is +1 for rotation from x towards y, which is clockwise on a screen, and otherwise -1. On a surface it is
    +1 for anticlockwise rotation, seen from outside. Re-entry around a scar
    counts as one singularity, located within the scar.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    method : {'auto', 'state', 'hilbert', 'slope'}
        The phase plane's second axis: the recovery variable (state), the Hilbert transform, or the slope.
        auto uses the state if available, and the slope for short movies.
    min_rotations : float, optional
        Rotations for which the phase must wind on a ring around a singularity: by default 0.75 in a recording, and 0
        in a simulation.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    DataFrame
        Positions are in pixels, and in mm where the scale is known.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(64)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov.preset("single"), cv.spiral(tissue), duration=200)[100:]
    >>> len(cv.analysis.singularities(movie[-1]))
    1
    """
    waves = read_nodes(source, mask, **reading)
    return _tabulate_singularities(waves, locate_singularities(waves, method, min_rotations))


@validate_arguments
def rotor_count(
    source: Source,
    mask: ArrayLike | None = None,
    method: Method = "auto",
    *,
    min_rotations: MinRotations = None,
    **reading: Unpack[PreprocessingOptions],
) -> np.ndarray:
    """Count the phase singularities, or in a volume the filaments, in each frame. A state gives a scalar.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    method : {'auto', 'state', 'hilbert', 'slope'}
        The phase plane's second axis: the recovery variable (state), the Hilbert transform, or the slope.
        auto uses the state if available, and the slope for short movies.
    min_rotations : float, optional
        Rotations for which the phase must wind on a ring around a singularity: by default 0.75 in a recording, and 0
        in a simulation.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    ndarray of int

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(64)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov.preset("single"), cv.spiral(tissue), duration=200)[100:]
    >>> int(cv.analysis.rotor_count(movie[-1]))
    1
    """
    waves = read_nodes(source, mask, **reading)
    if waves.grid.full.mask.ndim == 3:
        frames = trace_filaments(waves, method).first_frames
    else:
        frames = locate_singularities(waves, method, min_rotations).frame
    counts = np.bincount(frames, minlength=len(waves))
    return counts[0] if waves.is_state else counts


@propagate_trust
@validate_arguments
def tracks(
    source: Source,
    mask: ArrayLike | None = None,
    method: Method = "auto",
    reach: Reach = DEFAULT_REACH,
    gap: Gap = DEFAULT_GAP,
    *,
    min_rotations: MinRotations = None,
    **reading: Unpack[PreprocessingOptions],
) -> "pd.DataFrame":
    """Link `singularities` of equal sense across frames by minimum distance, and add a `track` column.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    method : {'auto', 'state', 'hilbert', 'slope'}
        The phase plane's second axis: the recovery variable (state), the Hilbert transform, or the slope.
        auto uses the state if available, and the slope for short movies.
    reach : float
        Maximum displacement between detections, in pixels or in edges of a surface.
    gap : int
        Maximum number of frames without a detection.
    min_rotations : float, optional
        Rotations for which the phase must wind on a ring around a singularity: by default 0.75 in a recording, and 0
        in a simulation.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    DataFrame
        Positions are in pixels, and in mm where the scale is known.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(64)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov.preset("single"), cv.spiral(tissue), duration=200)[100:]
    >>> int(cv.analysis.tracks(movie)["track"].nunique())
    1
    """
    waves = read_nodes(source, mask, **reading)
    points = locate_singularities(waves, method, min_rotations)
    table = _tabulate_singularities(waves, points)
    table.insert(0, "track", link_singularities(points.frame, points.position, points.sense, reach, gap))
    return table.sort_values(["track", "frame"], ignore_index=True)


@propagate_trust
def lifetimes(tracks: "pd.DataFrame") -> "pd.DataFrame":
    """Tabulate the sense, start time, lifetime and mean position of each track.

    Parameters
    ----------
    tracks : DataFrame
        A result of `tracks`.

    Returns
    -------
    DataFrame
        Times are in ms, or in frames if `tracks` has no time.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(64)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov.preset("single"), cv.spiral(tissue), duration=200)[100:]
    >>> len(cv.analysis.lifetimes(cv.analysis.tracks(movie)))
    1
    """
    time, unit = ("time_ms", "ms") if "time_ms" in tracks else ("frame", "frames")
    columns = {"sense": ("sense", "first"), f"start_{unit}": (time, "min"), f"lifetime_{unit}": (time, "max")}
    columns |= {name: (name, "mean") for name in tracks if name.endswith(("_px", "_mm")) or name in ("x", "y", "z")}
    table = tracks.groupby("track").agg(**columns).reset_index()
    table[f"lifetime_{unit}"] -= table[f"start_{unit}"]
    return table
