"""A heart study in a PyVista plotter with two viewports: the generated heart, and the solver's run from it."""

from typing import Any

import numpy as np

from cardioviz.sessions.heart_study import HeartStudy
from cardioviz.viz.colours import FIELD_NAMES
from cardioviz.viz.scalar_fields import ActivationAgeTracker, ScalarFieldSource
from cardioviz.viz.scene import TissueViewport, get_midplane, pick_point, reset_camera


class HeartScene:
    def __init__(self, plotter: Any, study: HeartStudy) -> None:
        self.plotter, self._study, self._age_tracker = plotter, study, ActivationAgeTracker()
        self.sides: list[TissueViewport] = []
        self._clip_plane: Any = None  # (normal, origin)
        self._default_camera_position: Any = None

    def build(self, style: str, field: str, fibres: bool, filaments: bool, is_new_heart: bool = False) -> None:
        """Rebuild the meshes, with the options of `view`. A new heart resets the camera and the clip plane."""
        heart = self._study.require_picked()
        self.plotter.clear_plane_widgets()
        self.plotter.clear_actors()
        static_field = FIELD_NAMES[0] if field == "activation" else field  # the generated heart has no history
        self.sides = [
            TissueViewport(self.plotter, column, tissue, style, name, fibres, filaments and tissue.mask.ndim == 3)
            for column, (tissue, name) in enumerate([(heart.tissue, static_field), (self._study.intact_tissue, field)])
        ]
        self.sides[0].show(ScalarFieldSource(heart.as_movie()), heart.tissue.mask)
        if is_new_heart:
            self._reset_camera()
            self._clip_plane = get_midplane(self.sides[0])

    def add_clip_plane(self, colour: Any) -> None:
        """Clip both hearts with a plane that can be dragged in the first viewport."""
        (normal, origin), bounds = self._clip_plane, self.sides[0].body.mesh.bounds
        self.plotter.subplot(0, 0)
        self.plotter.add_plane_widget(
            self._clip_sides,
            normal=normal,
            origin=origin,
            bounds=bounds,
            factor=1.1,
            color=colour,
            outline_translation=False,
        )

    def show_frame(self, index: int) -> None:
        """Render frame `index` of the run's history in the second viewport."""
        history, ages = self._study.run.history, None
        if self.sides[1].field == "activation":
            frames = list(history)[: index % len(history) + 1]
            ages = self._age_tracker.compute_ages([(frame.time, frame.state.voltage) for frame in frames])
        self.sides[1].show(ScalarFieldSource(history[index].as_movie(), ages), history[index].tissue.mask)
        self.plotter.render()

    def refit_camera(self) -> None:
        """Fit the camera to the size of the window, unless the user has moved it."""
        if self.sides and self.plotter.camera.position == self._default_camera_position:
            self._reset_camera()

    def pick_point(self, column: int, x: float, y: float) -> np.ndarray | None:
        return pick_point(self.sides[column], x, y)

    def _reset_camera(self) -> None:
        reset_camera(self.plotter, self.sides[0].tissue)
        self._default_camera_position = self.plotter.camera.position

    def _clip_sides(self, normal: Any, origin: Any) -> None:
        self._clip_plane = normal, origin
        for side in self.sides:
            side.clip(self._clip_plane)
