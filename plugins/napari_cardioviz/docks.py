"""Opens the panels by their names in the manifest, and keeps each one's work while it is closed."""

from typing import Any
from weakref import WeakKeyDictionary

from npe2 import PluginManager

import cardioviz as cv

_viewer_states: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


def get_viewer_state(viewer: Any) -> dict[Any, Any]:
    """Return the values that live as long as `viewer`. A panel's work is under its type."""
    return _viewer_states.setdefault(viewer, {})


def unwrap_viewer(viewer: Any) -> Any:
    """napari gives plugins a proxy that inspects every access, which is too slow for playback."""
    return getattr(viewer, "__wrapped__", viewer)


def open_panel(viewer: Any, name: str, work: Any = None) -> Any:
    """Show the panel `name`. With saved `work`, replace it with a new panel that resumes that work."""
    panel_type = _get_panel_types()[name]
    if work is not None:
        _replace_work(viewer, panel_type, panel_type.resumed(work))
    panels = _find_docked_panels(viewer, panel_type)
    panel = panels[-1] if panels else viewer.window.add_plugin_dock_widget("cardioviz", name)[1]
    panel.parent().show()
    return panel


def restore_replaced_work(viewer: Any, panel_type: type) -> None:
    """Swap a panel's work with the work that it replaced."""
    if (replaced := get_viewer_state(viewer).get((panel_type, "replaced"))) is None:
        raise cv.InputError("No saved work has replaced any other in this panel.")
    _replace_work(viewer, panel_type, replaced)
    open_panel(viewer, next(name for name, other in _get_panel_types().items() if other is panel_type))


def _replace_work(viewer: Any, panel_type: type, work: Any) -> None:
    state = get_viewer_state(viewer)
    state[panel_type, "replaced"], state[panel_type] = state.get(panel_type), work
    state.pop((panel_type, "recovery"), None)  # the recovery copy of the replaced work stays on disk
    panels = _find_docked_panels(viewer, panel_type)
    while panels:
        viewer.window.remove_dock_widget(panels.pop())


def _find_docked_panels(viewer: Any, panel_type: type) -> list[Any]:
    return [panel for panel in viewer.window.dock_widgets.values() if isinstance(panel, panel_type)]


def _get_panel_types() -> dict[str, Any]:
    widgets = PluginManager.instance().get_manifest("cardioviz").contributions.widgets or []
    return {widget.display_name: widget.get_callable() for widget in widgets}
