"""Signals between the threads of a running kernel.

They are CPython's own locks, which need no GIL and exist on every platform. Numba's thread pools are avoided:
one aborts the process when two threads use it, and another after a fork.
"""

import ctypes

from llvmlite import binding
from numba import types

from cardioviz.core.compilation import compile_kernel

SPIN_COUNT = 4000  # attempts before blocking: a neighbour is usually microseconds behind, and a wake-up takes longer


def _bind_function(name: str, signature: object) -> types.ExternalFunction:
    binding.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return types.ExternalFunction(name, signature)


_allocate = _bind_function("PyThread_allocate_lock", types.intp())
_acquire = _bind_function("PyThread_acquire_lock", types.intc(types.intp, types.intc))
send = _bind_function("PyThread_release_lock", types.void(types.intp))
_free = _bind_function("PyThread_free_lock", types.void(types.intp))


@compile_kernel
def create() -> int:
    """Return a signal that has not been sent."""
    signal = _allocate()
    _acquire(signal, 1)
    return signal


@compile_kernel
def destroy(signal: int) -> None:
    send(signal)
    _free(signal)


@compile_kernel
def wait(signal: int) -> None:
    for _ in range(SPIN_COUNT):
        if _acquire(signal, 0):
            return
    _acquire(signal, 1)
