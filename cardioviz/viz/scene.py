"""3D scenes on any PyVista plotter: in the app, in a notebook or off screen."""

import functools
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cardioviz.core.errors import ResourceError
from cardioviz.geometry.meshing import build_occupancy_image, build_outer_mesh, surface_classes
from cardioviz.geometry.sampling import Sampler
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State
from cardioviz.viz import colours
from cardioviz.viz.colours import FILAMENT
from cardioviz.viz.scalar_fields import ScalarFieldSource, build_polylines, get_colour_options, sample_field

if TYPE_CHECKING:
    import pyvista as pv


FIBRE_COUNT = 2500
OPENGL_PROBE = "import pyvista; pyvista.Plotter(off_screen=True, window_size=[8, 8]).screenshot()"


@dataclass
class _Part:
    mesh: Any
    sampler: Sampler
    actor: Any


class TissueViewport:
    """One tissue in one viewport of a plotter. `field` is a `Colouring`, or "anatomy" for the detected surfaces."""

    def __init__(
        self,
        plotter: Any,
        column: int,
        tissue: Tissue,
        style: str,
        field: str,
        fibres: bool,
        filaments: bool = False,
        scale: colours.ColourScale | None = None,
        onto: Any = None,
    ) -> None:
        self._scale = scale
        self.plotter, self.column, self.tissue, self.field = plotter, column, tissue, field
        self._displayed: tuple[Any, ...] | None = None  # the arguments of `show`
        self.filaments: Any = None
        self._cut: _Part | None = None
        self._lines: list[Any] = []  # actors
        if field == "anatomy":
            style, self.field = ("surface", field) if tissue.anatomy else (style, colours.FIELD_NAMES[0])
        plotter.subplot(0, column)
        mesh, sampler = build_outer_mesh(tissue, style, onto)
        self._is_surface = bool(mesh.faces.size)
        self.body = self._add_part(mesh, sampler)
        if self.field == "anatomy":
            self.body.mesh.point_data["shown"][:] = surface_classes(tissue, mesh)
        if fibres and tissue.fibres is not None:
            lines = self._build_fibre_lines(mesh)
            self._lines.append(plotter.add_mesh(lines, color=colours.STIMULUS, lighting=False, render=False))
        if filaments and tissue.is_grid:
            self.body.actor.prop.opacity = 0.25
            self.filaments = build_polylines([np.array([mesh.center] * 2)])  # plotters reject an empty mesh
            plotter.add_mesh(self.filaments, color=FILAMENT, line_width=4, lighting=False, render=False)

    def _add_part(self, mesh: Any, sampler: Sampler) -> _Part:
        mesh.point_data["shown"] = np.zeros(mesh.n_points, np.float32)
        common: dict[str, Any] = {"show_scalar_bar": False, "reset_camera": False, "render": False, "point_size": 5}
        common |= {"ambient": 0.35} if self._is_surface else {"lighting": False}  # points have no normals
        actor = self.plotter.add_mesh(mesh, scalars="shown", **self._get_colour_options(), **common)
        return _Part(mesh, sampler, actor)

    def _get_colour_options(self) -> dict[str, Any]:
        return get_colour_options(self.field, self._scale)

    def _get_scar_mask(self, alive: np.ndarray | None) -> np.ndarray | None:
        return None if alive is None or alive is self.tissue.mask else self.tissue.mask & ~alive

    def _build_fibre_lines(self, mesh: Any) -> Any:
        import pyvista as pv

        indices = np.random.default_rng(0).permutation(mesh.n_points)[:FIBRE_COUNT]
        centres = mesh.points[indices]
        if "Normals" in mesh.point_data:
            centres = centres + 0.3 * self.tissue.voxel_size * mesh["Normals"][indices]
        half = 1.3 * self.tissue.voxel_size * mesh["fibres"][indices]
        return pv.line_segments_from_points(np.stack([centres - half, centres + half], 1).reshape(-1, 3))

    @property
    def actors(self) -> list[Any]:
        return [part.actor for part in (self.body, self._cut) if part]

    def show(self, source: State | ScalarFieldSource, alive: np.ndarray | None = None) -> None:
        """Display `source`. A `State` suffices for its own fields. Tissue outside `alive` is drawn as scar."""
        self._displayed = source, alive
        if self.filaments is not None and isinstance(source, ScalarFieldSource):
            self.filaments.copy_from(source.filaments)
        if self.field == "anatomy":
            return
        scar_mask = self._get_scar_mask(alive)
        for part in filter(None, (self.body, self._cut)):
            part.mesh.point_data["shown"][:] = sample_field(source, self.field, part.sampler, scar_mask)

    def clip(self, plane: tuple[Sequence[float], Sequence[float]] | None) -> None:
        """Hide the side that the normal of `plane` (normal, origin) points to, and show the cut face."""
        from vtkmodules.vtkCommonDataModel import vtkPlane

        self.plotter.subplot(0, self.column)
        if self._cut:
            self.plotter.remove_actor(self._cut.actor, render=False)
        self._cut = None
        for actor in (self.body.actor, *self._lines):
            actor.mapper.RemoveAllClippingPlanes()
            if plane:
                actor.mapper.AddClippingPlane(vtkPlane(normal=tuple(-np.array(plane[0])), origin=tuple(plane[1])))
        if plane and self._is_surface and self.tissue.is_grid and self.field != "anatomy":
            face = build_occupancy_image(self.tissue).slice(normal=plane[0], origin=plane[1])
            face = face.clip_scalar(value=0.5, invert=False) if face.n_points else face
            if face.n_points:
                self._cut = self._add_part(face, Sampler(self.tissue, face.points))
        if self._displayed:
            self.show(*self._displayed)


def is_drawn_in_3d(tissue: Tissue) -> bool:
    """Return whether `tissue` has a shape of its own. A sheet or a slab is drawn as an image."""
    return tissue.dimensions == 3 and bool(tissue.affine is not None or tissue.anatomy or not tissue.is_grid)


def get_view_direction(tissue: Tissue) -> tuple[np.ndarray, np.ndarray]:
    """Return the direction to the default camera, which is lateral and slightly elevated, and its up vector."""
    x, y, z = tissue.directions.T
    return 0.15 * x - y + 0.55 * z, z


def reset_camera(plotter: Any, tissue: Tissue, zoom: float = 1.25, is_opposite: bool = False) -> None:
    plotter.subplot(0, 0)
    direction, up = get_view_direction(tissue)
    plotter.view_vector(-direction if is_opposite else direction, viewup=up, render=False)
    plotter.camera.Dolly(zoom)
    plotter.link_views()
    plotter.reset_camera_clipping_range()


def create_plotter(columns: int, **options: Any) -> "pv.Plotter":
    import pyvista as pv

    require_opengl()
    with pv.vtk_verbosity("error"):  # suppresses the warning that there is no display
        plotter = pv.Plotter(**{"shape": (1, columns), "window_size": [512 * columns, 512], "border": False} | options)
    plotter.set_background(colours.BACKGROUND)
    plotter.disable_anti_aliasing()
    return plotter


def get_midplane(viewport: TissueViewport) -> tuple[Sequence[float], Sequence[float]]:
    """Return the (normal, origin) of the vertical plane through the tissue's centre that faces the camera."""
    direction, up = get_view_direction(viewport.tissue)
    return (direction - up * (direction @ up)).tolist(), viewport.body.mesh.center


@functools.cache
def require_opengl() -> None:
    """Probe for OpenGL in a subprocess on Linux, because VTK crashes the process without it."""
    if sys.platform == "linux" and subprocess.run([sys.executable, "-c", OPENGL_PROBE], capture_output=True).returncode:
        raise ResourceError("VTK finds no OpenGL to draw with. Install Mesa's: apt-get install libegl1 libgl1-mesa-dri")


def pick_point(viewport: TissueViewport, x: float, y: float) -> np.ndarray | None:
    """Return the mesh coordinates of the tissue at VTK's display position (x, y), or None if there is none."""
    from vtkmodules.vtkRenderingCore import vtkCellPicker

    picker = vtkCellPicker(tolerance=0.001, pick_from_list=True)
    for actor in viewport.actors:
        picker.AddPickList(actor)
    if not viewport.body.mesh.faces.size:
        picker.SetTolerance(0.005)  # to hit a point of a cloud
    is_hit = picker.Pick(x, y, 0, viewport.plotter.renderers[viewport.column])
    return np.array(picker.GetPickPosition()) if is_hit else None
