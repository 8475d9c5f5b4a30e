"""Available memory and compute devices."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil

from cardioviz.core.errors import ResourceError

MIN_CHECKED_BYTES = 2**26  # bytes; querying the system would take longer than a smaller job
USABLE_FRACTION = 0.8


def require_memory(byte_count: float, description: str, suggest_remedy: Callable[[float], str]) -> None:
    """Raise `ResourceError` unless `byte_count` bytes are free. `suggest_remedy` receives the fraction that fits."""
    if byte_count < MIN_CHECKED_BYTES:
        return
    usable = USABLE_FRACTION * min(psutil.virtual_memory().available, _get_cgroup_free_bytes())
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        address_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_limit != psutil.RLIM_INFINITY:
            usable = min(usable, USABLE_FRACTION * (address_limit - process.memory_info().vms))
    if byte_count > usable:
        sizes = [np.format_float_positional(size / 1e9, 3, fractional=False, trim="-") for size in (byte_count, usable)]
        raise ResourceError(
            f"{description} needs {sizes[0]} GB of memory, and {sizes[1]} GB is available. "
            f"{suggest_remedy(usable / byte_count)}"
        )


def _get_cgroup_free_bytes() -> float:
    """Return the memory left under a container's or cluster job's limit, which psutil ignores. cgroup v2 only."""
    membership = Path("/proc/self/cgroup")
    name = membership.read_text().rpartition("::")[2].strip() if membership.exists() else ""
    cgroup = Path("/sys/fs/cgroup" + name)
    files = [directory / "memory.max" for directory in (cgroup, *cgroup.parents)]
    limits = [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    return min(limits, default=np.inf) - psutil.Process().memory_info().rss


def resolve_torch_device(device: str) -> str:
    """Return `device` if it is available, or for "auto" the fastest available device."""
    import torch

    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        return next(name for name, is_available in available.items() if is_available)
    if not available[device]:
        vendor = "NVIDIA" if device == "cuda" else "Apple"
        raise ResourceError(f"device is '{device}', but torch {torch.__version__} finds no {vendor} GPU. Use 'cpu'.")
    return device


@contextlib.contextmanager
def reserve_one_core() -> Iterator[None]:
    """Run torch with one thread fewer. While one core is busy, its threads would mostly wait for each other."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
