"""Display of results in a notebook."""

from typing import Any

from cardioviz.core.hooks import Hook

render_mimebundle = Hook[dict[str, Any]]()


class NotebookDisplayMixin:
    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return render_mimebundle(self)
