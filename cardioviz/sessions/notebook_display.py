"""Registers how results display in a notebook. matplotlib is imported only when one does."""

from typing import Any

from cardioviz.core.display import render_mimebundle
from cardioviz.sessions.frame import Frame


@render_mimebundle.register
def _render_result(result: Any) -> dict[str, Any]:
    from cardioviz.sessions.comparison_image import render_comparison
    from cardioviz.viz.notebook import make_mimebundle, render_result

    if isinstance(result, Frame):
        return make_mimebundle([render_comparison(result)], str(result.trust))
    return render_result(result)
