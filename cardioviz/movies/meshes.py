"""A movie's frame or a map as a PyVista mesh."""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import validate_arguments
from cardioviz.core.trust import Trust, get_trust
from cardioviz.geometry.meshing import Style, build_mesh_and_sampler
from cardioviz.geometry.particles import PointCount
from cardioviz.geometry.sampling import Sampler
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie, MovieSource

if TYPE_CHECKING:
    import pyvista as pv


@runtime_checkable
class NodeValues(Protocol):
    """A result with a value at each node, such as a `Map`."""

    @property
    def tissue(self) -> Tissue: ...

    def sample_arrays(self, sampler: Sampler) -> dict[str, np.ndarray]: ...


@validate_arguments
def to_pyvista(
    result: Movie | MovieSource | NodeValues,
    style: Style = "surface",
    index: int = -1,
    points: PointCount = 16_384,
    onto: Any = None,
) -> "pv.DataSet":
    """Return one frame or a map as a mesh, with a point array for each field and for any fibres.

    With `onto`, a mesh or its files, the arrays go on a copy of it, with NaN where the tissue does not reach.
    Scar is NaN too, and has `is_scar`. A map's array has the name of its `column`. Particles are always points.

    Parameters
    ----------
    result : Heart, Movie or Map
        On a volume, a surface or particles.
    style : {'surface', 'points', 'voxels'}
        A smooth surface, a point cloud, or the grid's cells.
    index : int
        The frame.
    points : int
        Number of points in the cloud.
    onto : mesh, path or list of paths, optional
        A mesh to interpolate the fields onto.

    Returns
    -------
    pyvista.DataSet
        In the coordinates of the tissue's mesh.

    Examples
    --------
    >>> tissue = cv.Tissue.bulk((4, 32, 32))
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), duration=2)
    >>> cv.to_pyvista(movie, "points", points=100).n_points
    100
    """
    if isinstance(result, NodeValues):
        mesh, sampler = build_mesh_and_sampler(result.tissue, style, points, onto)
        set_point_arrays(mesh, result.sample_arrays(sampler))
        set_verdict(mesh, get_trust(result))
        return mesh
    movie = result if isinstance(result, Movie) else result.as_movie()
    if not -len(movie) <= index < len(movie):
        raise InputError(f"index={index} is out of range: the movie has {len(movie)} frames.")
    mesh, sampler = build_mesh_and_sampler(movie.tissue, style, points, onto)
    set_point_arrays(mesh, sample_frame(movie, index, sampler))
    return mesh


def sample_frame(movie: Movie, index: int, sampler: Sampler) -> dict[str, np.ndarray]:
    """Return each field of frame `index` at the points of `sampler`."""
    return movie.map_fields(lambda frames: sampler.interpolate_finite(frames[index]))


def set_verdict(mesh: "pv.DataSet", trust: Trust | None) -> None:
    if trust:
        mesh.field_data["trust"], mesh.field_data["trust_accepted"] = [str(trust)], [int(trust.accepted)]


def set_point_arrays(mesh: "pv.DataSet", arrays: dict[str, np.ndarray]) -> None:
    """Store `arrays` in `mesh`, with the first as the active one."""
    mesh.point_data.update(arrays)
    mesh.set_active_scalars(next(iter(arrays)), "point")
