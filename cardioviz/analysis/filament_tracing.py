"""Filaments: the rotation axes of scroll waves in a volume."""

from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.maps import propagate_trust
from cardioviz.analysis.phase_singularities import Holes, rank_within_groups
from cardioviz.analysis.phases import Method, PhasePlane, compute_phase_plane
from cardioviz.analysis.waves import PreprocessingOptions, Source, Waves, read_nodes
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import validate_arguments

if TYPE_CHECKING:
    import pandas as pd

BLOCK_SAMPLES = 2**24
FACES = {0: (2, 1), 1: (0, 2), 2: (1, 0)}  # for each axis of (z, y, x), the right-handed pair normal to it


class FilamentCurves(NamedTuple):
    """Concatenated polylines: the frame and position of each point, and the point count of each curve."""

    frame: np.ndarray
    position: np.ndarray
    lengths: np.ndarray
    closed: np.ndarray

    @property
    def first_frames(self) -> np.ndarray:
        return self.frame[np.cumsum(self.lengths) - 1]

    def to_polylines(self) -> list[np.ndarray]:
        """Return each curve's points. A closed curve repeats its first point."""
        parts = np.split(self.position, np.cumsum(self.lengths))[:-1]
        return [np.vstack([part, part[: int(ring)]]) for part, ring in zip(parts, self.closed, strict=True)]


def trace_filaments(waves: Waves, method: str = "auto") -> FilamentCurves:
    """Link phase singularities into curves, through the faces by which they enter and exit each cube of 8 voxels."""
    from cardioviz.analysis.winding import traverse_chains

    if waves.grid.medium.is_thin and not waves.grid.medium.is_grid:
        raise InputError("filaments needs a volume (z, y, x), but source is a surface. Use `singularities`.")
    waves.grid.require_pixels("Finding filaments")
    grid, shape = waves.grid, waves.grid.full.mask.shape
    if len(shape) != 3:
        raise InputError("filaments needs a volume (z, y, x), but source is a sheet. Use `singularities`.")
    holes = Holes.from_mask(grid.expand(waves.active_pixel_mask.ravel(), False))
    padded_shape, plane, parts = np.add(shape, 1), compute_phase_plane(waves, method), []
    block_length = 1 + BLOCK_SAMPLES // grid.full.mask.size  # so that packed frames are never all expanded
    for start in range(0, len(waves), block_length):
        block = (field[start : start + block_length].reshape(-1, waves.mask.size) for field in plane)
        fields = holes.interpolate(PhasePlane(*(grid.expand(field, 0) for field in block)))
        for axis, (first_axis, second_axis) in FACES.items():
            points = holes.find_singularities(fields, first_axis, second_axis)
            corner = np.add(np.unravel_index(points.corner, shape), 1)
            ahead = (start + points.frame) * padded_shape.prod() + np.ravel_multi_index(
                tuple(corner), tuple(padded_shape)
            )
            behind, forward = ahead - padded_shape[axis + 1 :].prod(), points.sense > 0
            exited, entered = np.where(forward, (behind, ahead), (ahead, behind))
            parts.append((start + points.frame, points.position, exited, entered))
    frame, position, exited, entered = map(np.concatenate, zip(*parts, strict=True))
    successors = np.full(len(frame), -1)
    keys = [8 * cubes + rank_within_groups(cubes) for cubes in (entered, exited)]  # a cube has up to six points
    _, sources, targets = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
    successors[sources] = targets
    order, lengths, closed = traverse_chains(successors)
    return FilamentCurves(frame[order], position[order], lengths, closed)


@propagate_trust
@validate_arguments
def filaments(
    source: Source, mask: ArrayLike | None = None, method: Method = "auto", **reading: Unpack[PreprocessingOptions]
) -> "pd.DataFrame":
    """Trace scroll wave filaments, with a row for each point of each `filament` in each frame. A ring is `closed`.

    Points are ordered along the filament, so that the wave rotates by the right-hand rule in (x, y, z).

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    method : {'auto', 'state', 'hilbert', 'slope'}
        The phase plane's second axis: the recovery variable (state), the Hilbert transform, or the slope.
        auto uses the state if available, and the slope for short movies.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    DataFrame
        Positions are in pixels, and in mm where the scale is known.

    Examples
    --------
    >>> tissue = cv.Tissue.bulk((4, 32, 32))
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), duration=2)
    >>> int(cv.analysis.filaments(movie[-1:])["filament"].nunique())
    1
    """
    import pandas as pd

    waves = read_nodes(source, mask, **reading)
    curves = trace_filaments(waves, method)
    filament_ids = np.argsort(np.argsort(curves.first_frames, kind="stable"))
    columns = {"filament": filament_ids.repeat(curves.lengths)} | waves.get_time_columns(curves.frame)
    columns |= waves.grid.get_position_columns(curves.position) | {"closed": curves.closed.repeat(curves.lengths)}
    return pd.DataFrame(columns).sort_values("filament", kind="stable", ignore_index=True)
