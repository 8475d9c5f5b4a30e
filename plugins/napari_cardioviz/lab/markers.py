"""The rotors and the probe, as points on the panes of a lab."""

from typing import Any

import numpy as np
from napari.layers import Points
from napari.utils.colormaps.standardize_color import transform_color

import cardioviz as cv
from cardioviz.extension import colours

# Indexed by the sense of rotation, which is 0 for the probe.
PALETTE = transform_color(["white", *(colours.SENSE_COLOURS[sense] for sense in (1, -1))])
SIZE, BORDER_WIDTH = 5, 0.15


class Markers:
    """`layer` is hidden while there is nothing to mark."""

    def __init__(self, corners: list[tuple[int, int]], shows_rotors: bool) -> None:
        self._corners, self.shows_rotors, self._was_needed = np.array(corners), shows_rotors, False
        self.probe: tuple[int, int] | None = None
        self._shown: tuple[bool, tuple[int, int] | None] = False, None  # `shows_rotors` and `probe` on the layer
        style = {"size": SIZE, "border_color": "black", "border_width": BORDER_WIDTH, "canvas_size_limits": (9, 14)}
        self.layer = Points(ndim=2, name="Marks", visible=False, **style)

    @property
    def is_needed(self) -> bool:
        return self.shows_rotors or bool(self.probe)

    def _get_points(self, frame: cv.Frame, includes_network: bool) -> tuple[np.ndarray, np.ndarray]:
        positions = self._corners + self.probe if self.probe else np.zeros((0, 2))
        senses = [0] * len(positions)
        if self.shows_rotors:
            rotors = frame.rotors
            selected = rotors.frame <= includes_network
            positions = np.concatenate([positions, (rotors.position + self._corners[rotors.frame])[selected]])
            senses += rotors.sense[selected].tolist()
        return positions, PALETTE[senses]

    def show_frame(self, frame: cv.Frame, includes_network: bool) -> None:
        has_moved = self.shows_rotors or self._shown != (False, self.probe)  # setting the points takes 15 ms
        self._shown = self.shows_rotors, self.probe
        if self.is_needed and has_moved:
            positions, colours = self._get_points(frame, includes_network)
            self.layer.data = positions
            if len(positions):
                self.layer.face_color = colours
            self.layer.editable = False
        if self.is_needed != self._was_needed:
            self._was_needed = self.layer.visible = self.is_needed

    def upload_frame(self, frame: cv.Frame, node: Any) -> None:
        """Write the points directly to the layer's vispy `node`, like `Panes.upload_frame`."""
        positions, colours = self._get_points(frame, True)
        if not len(positions):  # vispy needs at least one point
            positions, colours = np.zeros((1, 2)), np.zeros((1, 4))
        style = {"edge_width_rel": BORDER_WIDTH, "edge_color": colours * (0, 0, 0, 1), "face_color": colours}
        node.points_markers.set_data(positions[:, ::-1], SIZE, **style)
