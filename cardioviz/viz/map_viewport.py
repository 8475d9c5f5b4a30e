"""A map on a heart or a surface, with a colour bar and isochrones."""

from typing import Any

import numpy as np

from cardioviz.analysis.beats import choose_isochrone_levels
from cardioviz.analysis.maps import Map
from cardioviz.analysis.surface_contours import find_contour_segments
from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Tissue
from cardioviz.viz import colours
from cardioviz.viz.map_scales import compute_map_scale, is_activation
from cardioviz.viz.scalar_fields import find_scar_points
from cardioviz.viz.scene import TissueViewport

MAP_WINDOW_SIZE, MAP_ZOOM = [560, 560], 1.15
MAX_TICKS = 6


class MapViewport(TissueViewport):
    """Maps of one tissue in one viewport of a plotter. The mesh is built once, so that `show` can follow a cursor."""

    def __init__(
        self,
        plotter: Any,
        column: int,
        tissue: Tissue,
        style: str = "surface",
        fibres: bool = False,
        onto: Any = None,
        has_colour_bar: bool = True,
    ) -> None:
        import pyvista as pv

        self._table = pv.LookupTable(
            cmap=colours.MAP_COLOURMAP, nan_color=colours.RESTING, below_range_color=colours.SCAR
        )
        self.scale, self.caption = colours.ColourScale(colours.MAP_COLOURMAP, 0, 1), ""
        super().__init__(plotter, column, tissue, style, "map", fibres, onto=onto)
        mesh = self.body.mesh
        self._points, self._triangles = np.array(mesh.points), np.array(mesh.regular_faces).reshape(-1, 3)
        self.isochrones = pv.Line(mesh.center, mesh.center)  # plotters reject an empty mesh
        actor = plotter.add_mesh(self.isochrones, color=colours.ISOCHRONE, line_width=1.2, lighting=False, render=False)
        actor.mapper.SetRelativeCoincidentTopologyLineOffsetParameters(0, -80)  # in front of the surface
        actor.mapper.SetResolveCoincidentTopologyToPolygonOffset()
        self._lines.append(actor)
        self._bar: Any = self._add_colour_bar() if has_colour_bar else None

    def _get_colour_options(self) -> dict[str, Any]:
        return {"cmap": self._table, "interpolate_before_map": False}

    def _add_colour_bar(self) -> Any:
        from vtkmodules.vtkRenderingAnnotation import vtkScalarBarActor

        bar = vtkScalarBarActor(lookup_table=self._table, unconstrained_font_size=True, use_custom_labels=True)
        bar.SetOrientationToHorizontal()
        bar.SetPosition(0.1, 0.01)
        bar.SetPosition2(0.8, 0.12)
        bar.GetTitleTextProperty().SetLineOffset(-10)  # clear of the labels
        bar.SetMaximumNumberOfColors(256)
        bar.SetLabelFormat("%.4g")
        for text in (bar.GetTitleTextProperty(), bar.GetLabelTextProperty()):
            text.font_size, text.bold, text.italic, text.shadow = 14, False, False, False
        self.plotter.add_actor(bar, reset_camera=False, render=False, pickable=False)
        return bar

    def show(  # type: ignore[override]
        self,
        values: Map,
        alive: np.ndarray | None = None,
        scale: colours.ColourScale | None = None,
        isochrones: Map | None = None,
        step: float | None = None,
    ) -> None:
        """Display `values`, with lines of `isochrones` every `step`. The caller renders.

        Tissue outside `alive` is drawn as scar. By default an activation map has its own isochrones, and `scale`
        covers all but outliers.
        """
        self._displayed = values, alive, scale, isochrones, step
        isochrones = values if isochrones is None and is_activation(values) else isochrones
        for own in (values, isochrones or values):
            if not isinstance(own, Map):
                raise InputError(f"isochrones must be a result of activation_time, not {own!r}.")
            self.tissue.require_shape(own.values, "The map")
        self.scale, self.caption = scale or compute_map_scale(values), values.label
        (colourmap, low, high), scar_mask = self.scale, self._get_scar_mask(alive)
        if colourmap != self._table.cmap.name:
            self._table.cmap = colourmap
        self._table.scalar_range = low, high
        for part in filter(None, (self._cut, self.body)):
            sampled, is_scar = part.sampler.interpolate_finite(values.values), find_scar_points(part.sampler, scar_mask)
            margin = 1e-3 * (high - low)  # so that rounding takes no value below the range, which means scar
            part.mesh.point_data["shown"][:] = np.where(is_scar, 2 * low - high, sampled.clip(low + margin, high))
            part.actor.mapper.scalar_range = low, high
        segments = np.zeros((0, 2, 3))
        if isochrones is not None and len(self._triangles):
            times = sampled if isochrones is values else self.body.sampler.interpolate_finite(isochrones.values)
            levels, step = choose_isochrone_levels(times := np.where(is_scar, np.nan, times), step)
            segments = find_contour_segments(self._points, self._triangles, times, levels)[0]
            self.caption += f", isochrones every {step:g} {isochrones.unit}"
        self._show_segments(segments)
        if self._bar:
            self._label_colour_bar()

    def _show_segments(self, segments: np.ndarray) -> None:
        import pyvista as pv

        lines = pv.CellArray.from_regular_cells(np.arange(2 * len(segments)).reshape(-1, 2), deep=True)
        self.isochrones.copy_from(pv.PolyData(segments.reshape(-1, 3), lines=lines) if len(segments) else pv.PolyData())

    def _label_colour_bar(self) -> None:
        import pyvista as pv
        from matplotlib.ticker import MaxNLocator

        _, low, high = self.scale
        ticks = np.round(MaxNLocator(MAX_TICKS, steps=[1, 2, 5, 10]).tick_values(low, high), 12)
        self._bar.SetCustomLabels(pv.convert_array(ticks[(ticks >= low) & (ticks <= high)], deep=True))
        self._bar.SetTitle(self.caption)
