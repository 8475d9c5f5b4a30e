"""numba compilation whose disk cache is optional. Importing this module imports numba."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    def save_overload(self, signature: Any, data: Any) -> None:
        try:
            super().save_overload(signature, data)
        except OSError:
            with contextlib.suppress(OSError):
                self.flush()  # numba writes the index first, which would now point to a stale data file


def compile_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Return `function` compiled without the GIL, and cached on disk where that is possible.

    `numba.njit(cache=True)` raises on a full disk, and on a read-only installation without a writable home.
    """
    kernel = numba.njit(nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):  # no cache directory is writable
        kernel._cache = _OptionalCache(function)
    return kernel
