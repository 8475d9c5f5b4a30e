"""A result in a PyVista plotter of its own."""

import textwrap
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cardioviz.analysis.beats import IsochroneStep
from cardioviz.analysis.maps import Map
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.trust import Trust
from cardioviz.geometry.meshing import Style
from cardioviz.movies.movie import Movie, MovieSource
from cardioviz.viz import colours
from cardioviz.viz.map_viewport import MAP_WINDOW_SIZE, MAP_ZOOM, MapViewport
from cardioviz.viz.scalar_fields import ScalarFieldSource
from cardioviz.viz.scene import TissueViewport, create_plotter, get_midplane, reset_camera

if TYPE_CHECKING:
    import pyvista as pv

Colouring = Annotated[
    Literal[*colours.FIELD_NAMES, "phase", "activation"],  # type: ignore[valid-type]
    Parameter("Show", f"{colours.FIELD_HELP}, and activation the time since a point last fired.", any_text=True),
]


@validate_arguments
def view(
    result: Movie | MovieSource | Map,
    style: Style = "surface",
    field: Colouring = colours.FIELD_NAMES[0],
    index: int = -1,
    clip: bool = False,
    fibres: bool = False,
    filaments: bool = False,
    *,
    onto: Any = None,
    isochrones: Map | None = None,
    step: IsochroneStep = None,
    **options: Any,
) -> "pv.Plotter":
    """Plot a heart, a map, or a movie's first frame beside frame `index`. Call `.show()` on the result.

    Parameters
    ----------
    result : Heart, Movie or Map
        On a volume, a surface or particles.
    style : {'surface', 'points', 'voxels'}
        A smooth surface, a point cloud, or the grid's cells.
    field : str, optional
        A field's name, "phase", or "activation" for the time since a point fired. By default, the voltage.
    index : int
        The frame.
    clip : bool
        Whether to cut the tissue with a plane.
    fibres : bool
        Whether to draw fibre directions.
    filaments : bool
        Whether to draw scroll wave filaments.
    onto : mesh, path or list of paths, optional
        A mesh to draw on, in place of the tissue's own.
    isochrones : Map, optional
        Activation times to contour over a map. By default, an activation map has its own.
    step : float, optional
        Time between isochrones, in ms. By default there are about ten.
    **options
        Keywords of `pyvista.Plotter`.

    Returns
    -------
    pyvista.Plotter

    Examples
    --------
    >>> tissue = cv.Tissue.bulk((4, 32, 32))
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), duration=2)
    >>> plotter = cv.view(movie, off_screen=True)
    >>> plotter.close()
    """
    if isinstance(result, Map):
        plotter = create_plotter(1, **{"window_size": MAP_WINDOW_SIZE} | options)
        map_viewport = MapViewport(plotter, 0, result.tissue, style, fibres, onto)
        map_viewport.clip(get_midplane(map_viewport) if clip else None)
        map_viewport.show(result, isochrones=isochrones, step=step)
        reset_camera(plotter, result.tissue, MAP_ZOOM)
        _add_verdict(plotter, result.trust)
        return plotter
    if isochrones is not None or step:
        raise InputError("isochrones and step apply to a Map. Pass cv.analysis.activation_time(movie) as result.")
    movie = result if isinstance(result, Movie) else result.as_movie()
    field = next(iter(movie.fields)) if field == colours.FIELD_NAMES[0] else field
    scale = None if field in ("phase", "activation") else colours.get_colour_scale(movie, field)
    frames = [0, index] if len(movie) > 1 else [0]
    plotter = create_plotter(len(frames), **options)
    for column, frame in enumerate(frames):
        viewport = TissueViewport(plotter, column, movie.tissue, style, field, fibres, filaments, scale, onto)
        viewport.show(ScalarFieldSource.from_movie(movie, frame, field == "activation"))
        viewport.clip(get_midplane(viewport) if clip else None)
        plotter.add_text(f"{field} at {movie.format_time(frame)}", position=(10, 8), font_size=8, color=colours.TEXT)
    reset_camera(plotter, movie.tissue)
    _add_verdict(plotter, movie.trust)
    return plotter


def _add_verdict(plotter: Any, trust: Trust | None) -> None:
    if trust:
        colour = colours.STATUS_COLOURS["matching" if trust.accepted else "wrong"]
        plotter.add_text(textwrap.fill(str(trust), 70), position="upper_left", font_size=9, color=colour, name="trust")
