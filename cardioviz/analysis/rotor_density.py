"""Where rotors dwell."""

from typing import Annotated, Unpack

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.analysis.filament_tracing import trace_filaments
from cardioviz.analysis.maps import Map, propagate_trust
from cardioviz.analysis.neighbours import diffuse_values, find_adjacent_pairs, find_face_pairs
from cardioviz.analysis.phases import Method
from cardioviz.analysis.rotors import locate_singularities
from cardioviz.analysis.waves import PreprocessingOptions, Source, Waves, read_nodes
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.geometry.surface import Surface

Bandwidth = Annotated[
    float, Parameter("Bandwidth", "Gaussian sigma of the density, in pixels or edges.", 0, 30, step=1)
]
ROTOR_DENSITY = "Rotor density"


@propagate_trust
@validate_arguments
def compute_rotor_density(
    source: Source,
    mask: ArrayLike | None = None,
    method: Method = "auto",
    bandwidth: Bandwidth = 5.0,
    **reading: Unpack[PreprocessingOptions],
) -> Map:
    """Map the phase singularities per area, or in a volume the length of filament per volume, averaged over time.

    Its integral over the tissue is the mean number of rotors in a frame, or the mean length of filament.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    method : {'auto', 'state', 'hilbert', 'slope'}
        The phase plane's second axis, as in `phase`.
    bandwidth : float
        Gaussian sigma of the density estimate, in pixels or in edges of a surface.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Map
        In 1/cm², or in 1/px² if the source has no size.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(64)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov.preset("single"), cv.spiral(tissue), duration=200)[100:]
    >>> round(float(cv.analysis.compute_rotor_density(movie).values.sum()), 2)
    1.0
    """
    waves = read_nodes(source, mask, **reading)
    grid, is_measured = waves.grid, waves.mask.ravel()
    positions, amounts = _locate_rotors(waves, method)
    if isinstance(surface := grid.tissue, Surface):
        nodes, pairs = surface.points[is_measured] / surface.distance, find_adjacent_pairs(grid, is_measured)
        sides = np.diff(surface.points[surface.triangles], axis=1) / surface.distance
        areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
        sizes = np.bincount(surface.triangles.ravel(), areas.repeat(3) / 3, len(is_measured))
    else:
        nodes, pairs, sizes = np.argwhere(grid.full.mask), find_face_pairs(grid, is_measured), np.ones(waves.mask.size)
    nearest = np.flatnonzero(is_measured)[scipy.spatial.KDTree(nodes, balanced_tree=False).query(positions)[1]]
    totals = np.column_stack([np.bincount(nearest, amounts, len(sizes)) / len(waves), sizes])
    counts, sizes = diffuse_values(totals, pairs, bandwidth, max(2, grid.full.mask.ndim)).T
    pixel_cm, unit = (grid.pixel_mm / 10, "1/cm²") if grid.pixel_mm else (1, "1/px²")
    return Map.from_flat(ROTOR_DENSITY, counts / sizes.clip(1e-9) / pixel_cm**2, unit, grid)


def _locate_rotors(waves: Waves, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the singularities with a weight of 1, or the midpoints of the filaments' segments with their lengths."""
    if waves.grid.full.mask.ndim < 3:
        positions = locate_singularities(waves, method).position
        return positions, np.ones(len(positions))
    curves = trace_filaments(waves, method)
    ends, following = np.cumsum(curves.lengths), np.arange(1, len(curves.position) + 1)
    following[ends - 1] = np.where(curves.closed, ends - curves.lengths, ends - 1)
    starts, stops = curves.position, curves.position[following]
    lengths = np.linalg.norm(stops - starts, axis=1)
    lengths[ends - 1] += ~curves.closed  # an open filament continues for half a voxel beyond each end
    return (starts + stops) / 2, lengths
