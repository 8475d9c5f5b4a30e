"""Functions that a lower layer declares and a higher one implements, so that imports point downwards only."""

from collections.abc import Callable
from typing import Any


class Hook[Result]:
    """Calls the function given to `register`. Importing cardioviz registers one for every hook."""

    _implementation: Callable[..., Result]

    def register[Function: Callable[..., Any]](self, implementation: Function) -> Function:
        self._implementation = implementation
        return implementation

    def __call__(self, *args: Any, **kwargs: Any) -> Result:
        return self._implementation(*args, **kwargs)
