"""A weak cache of each tissue's layout. It defers the import of numba to first use."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from cardioviz.geometry.tissue import Tissue

if TYPE_CHECKING:
    from cardioviz.simulation.solvers.layout import Layout

_layouts: "WeakKeyDictionary[Tissue, dict[int | None, Layout]]" = WeakKeyDictionary()


def get_layout(tissue: Tissue, width: int | None = None) -> "Layout":
    """Return the tissue as the solvers read it, if possible in blocks of `width` nodes."""
    layouts = _layouts.setdefault(tissue, {})
    if width not in layouts:
        from cardioviz.simulation.solvers.layout import build_layout

        layouts[width] = build_layout(tissue, width)
    return layouts[width]
