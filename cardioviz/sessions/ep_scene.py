"""An electrophysiology study in a PyVista plotter: a map or a frame, the pacing site, a stroke and the electrodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cardioviz.analysis.ecg import place_electrodes
from cardioviz.analysis.maps import Grid, Map
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.movie import Movie
from cardioviz.viz import colours
from cardioviz.viz.map_viewport import MAP_ZOOM, MapViewport
from cardioviz.viz.scene import get_midplane, pick_point, reset_camera

REST_MARGIN = 0.2  # of the colour scale, so that resting tissue is visible on black
MARKER_SIZE, ELECTRODE_RADIUS = 14, 0.1  # in pixels, and as a share of the heart's size


class EpScene:
    """Points are in mm, as in `tissue.coordinates`. No method renders."""

    def __init__(self, plotter: Any, tissue: Tissue) -> None:
        plotter.clear_sphere_widgets()
        plotter.clear_actors()
        self.plotter, self.tissue, self._scale = plotter, tissue, tissue.mm_per_unit or 1.0
        self.viewport = MapViewport(plotter, 0, tissue)
        reset_camera(plotter, tissue, MAP_ZOOM)

    def show_frame(self, movie: Movie, index: int, alive: np.ndarray) -> None:
        values = Map("Voltage", np.asarray(movie.voltage[index]), "mV", Grid(movie.tissue.mask))
        name, low, high = colours.get_colour_scale(movie)
        self.viewport.show(values, alive, colours.ColourScale(name, low - REST_MARGIN * (high - low), high))

    def set_clipping(self, is_clipped: bool) -> None:
        """Cut away the half that faces the camera, to reach the endocardium."""
        towards_camera = np.negative(self.plotter.camera.direction).tolist()
        self.viewport.clip((towards_camera, get_midplane(self.viewport)[1]) if is_clipped else None)

    def pick_point(self, x: float, y: float) -> np.ndarray | None:
        point = pick_point(self.viewport, x, y)
        return None if point is None else point * self._scale

    def mark_points(self, name: str, points: Any, colour: str) -> None:
        """Replace the markers called `name`."""
        self.plotter.remove_actor(name, render=False)
        if len(points):
            style = {"point_size": MARKER_SIZE, "render_points_as_spheres": True, "pickable": False, "render": False}
            self.plotter.add_points(
                np.array(points) / self._scale, name=name, color=colour, reset_camera=False, **style
            )

    def show_electrodes(self, moved: dict[str, Any], on_moved: Callable[[str, np.ndarray], None] | None) -> None:
        """Show the electrodes as spheres that can be dragged, or without `on_moved` remove them."""
        self.plotter.clear_sphere_widgets()
        for part in ("points", "labels"):
            self.plotter.remove_actor(f"electrodes-{part}", render=False)
        if on_moved:
            electrodes = place_electrodes(self.tissue) | moved
            names, points = list(electrodes), np.array(list(electrodes.values())) / self._scale
            self.plotter.add_sphere_widget(
                lambda point, index: on_moved(names[index], np.multiply(point, self._scale)),
                center=points,
                radius=ELECTRODE_RADIUS * self.viewport.body.mesh.length / 3**0.5,
                color=colours.STIMULUS,
                test_callback=False,
            )
            style = {"font_size": 12, "shape": None, "always_visible": True, "reset_camera": False, "render": False}
            self.plotter.add_point_labels(points, names, name="electrodes", text_color=colours.LEAD_COLOURS[0], **style)
