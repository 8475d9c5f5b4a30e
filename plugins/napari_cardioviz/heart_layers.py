"""Values on a heart as napari's Surface layers. As a volume, a heart is a dark box."""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Surface
from napari.utils.colormaps import Colormap

import cardioviz as cv
from cardioviz.extension import HeartSurface, colours, compute_map_scale, is_activation

LayerData = tuple[Any, dict[str, Any], str]
ISOCHRONE_WIDTH = 0.005  # of the heart's size
VIEW_DIRECTION, UP_DIRECTION = (-0.55, 1, -0.15), (1, 0, 0)  # in (z, y, x), as in cardioviz.view


def get_scale_attributes(voxel_mm: float | None, ndim: int, has_time: bool = False) -> dict[str, Any]:
    """Return the keywords that give a layer of `ndim` spatial axes its voxel size, if that is known."""
    if not voxel_mm:
        return {}
    return {"scale": [1] * has_time + [voxel_mm] * ndim, "units": ["pixel"] * has_time + ["mm"] * ndim}


class HeartLayers:
    """Makes the layers of one tissue, which align with its volume."""

    def __init__(self, tissue: cv.Tissue) -> None:
        self._surface, self._voxel_mm = HeartSurface(tissue), tissue.voxel_mm

    def get_scales(self, has_time: bool = False) -> dict[str, Any]:
        return get_scale_attributes(self._voxel_mm, 3, has_time)

    def make_map_layers(self, values: cv.analysis.Map) -> list[LayerData]:
        """Return the layers of a map. The last one has its values."""
        sampled, (colormap, *limits) = (
            self._surface.sampler.interpolate_finite(values.values),
            compute_map_scale(values),
        )
        layers = self._make_surfaces(sampled, name=values.label, colormap=colormap, contrast_limits=limits)
        segments, step = self._surface.trace_isochrones(sampled) if is_activation(values) else (np.zeros(0), 0)
        if len(segments):
            width = ISOCHRONE_WIDTH * np.ptp(self._surface.vertices, axis=0).max()
            style = {"edge_color": colours.ISOCHRONE, "edge_width": width, "vector_style": "line", "opacity": 1}
            attributes = {"name": f"Isochrones, every {step:g} {values.unit}"} | style | self.get_scales()
            layers.insert(0, (np.diff(segments, axis=1, prepend=0), attributes, "vectors"))
        return layers

    def make_movie_layers(self, frames: Any, is_continuous: bool = True, **attributes: Any) -> list[LayerData]:
        """Return the layers of `frames`, which may be on disk. The last one has their values."""
        sampler = self._surface.sampler
        sample = sampler.interpolate_finite if is_continuous else lambda frame: frame.ravel()[sampler.nearest]
        return self._make_surfaces(np.array([sample(frame) for frame in frames]), **attributes)

    def make_wall_layer(self) -> LayerData:
        """Return a translucent heart, for what lies in its wall."""
        return self._make_plain_surface(
            "Wall", self._surface.triangles, colours.SCAR, opacity=0.3, blending="translucent_no_depth"
        )

    def _make_surfaces(self, values: np.ndarray, **attributes: Any) -> list[LayerData]:
        """napari draws no NaN on a surface, so the triangles without a value have layers of their own."""
        triangles, (low, _) = self._surface.triangles, attributes["contrast_limits"]
        is_scar = self._surface.sampler.is_scar[triangles].any(1)
        is_known = np.isfinite(np.atleast_2d(values)).all(0)[triangles].all(1) & ~is_scar
        parts = ("Scar", is_scar, colours.SCAR), ("No value", ~is_known & ~is_scar, colours.RESTING)
        layers = [self._make_plain_surface(name, triangles[rows], colour) for name, rows, colour in parts if rows.any()]
        if is_known.any():
            data = self._surface.vertices, triangles[is_known], np.nan_to_num(values, copy=False, nan=low)
            layers.append(
                (
                    data,
                    {"shading": "smooth"} | self.get_scales() | attributes,
                    "surface",
                )
            )
        return layers

    def _make_plain_surface(self, name: str, triangles: np.ndarray, colour: str, **attributes: Any) -> LayerData:
        attributes |= {"name": name, "colormap": Colormap([colour] * 2, name=colour), "shading": "smooth"}
        return (self._surface.vertices, triangles), attributes | self.get_scales(), "surface"


def show_in_3d(viewer: Any, keeps_camera: bool = False) -> None:
    """Switch to the 3D view of an upright heart."""
    for layer in viewer.layers:
        if isinstance(layer, Surface):
            visual = viewer.window._qt_viewer.layer_to_visual[layer]
            visual._on_view_direction_change = partial(_move_light, visual, viewer.scene.camera)
    if not keeps_camera or viewer.dims.ndisplay != 3:
        viewer.dims.ndisplay = 3
        viewer.scene.camera.orientation = "away", "down", "right"  # by default, (z, y, x) is drawn mirrored
        viewer.scene.camera.set_view_direction(VIEW_DIRECTION, UP_DIRECTION)
        viewer.fit_to_view()
    viewer.window._qt_viewer.canvas._on_view_direction_change()


def _move_light(visual: Any, camera: Any, *directions: np.ndarray) -> None:
    """napari lights a surface from behind if the depth axis points away."""
    sign = -1 if camera.orientation[0].value == "away" else 1
    type(visual)._on_view_direction_change(visual, *(sign * direction for direction in directions))
