"""Caches, on disk and in memory, for results that are slow to compute and safe to lose."""

import contextlib
import functools
import hashlib
import os
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

CHECKSUM_BYTES, MAX_RESULTS_PER_OWNER = 32, 4


def get_cached_bytes(key: str, compute: Callable[[], bytes]) -> bytes:
    """Return `compute()`, from the cache if it has `key`. The variable CARDIOVIZ_CACHE overrides its directory."""
    directory = Path(os.environ.get("CARDIOVIZ_CACHE") or platformdirs.user_cache_dir("cardioviz"))
    path = directory / hashlib.sha256(key.encode()).hexdigest()[:32]
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:CHECKSUM_BYTES] == hashlib.sha256(entry[CHECKSUM_BYTES:]).digest():
            return entry[CHECKSUM_BYTES:]
    content = compute()
    with contextlib.suppress(OSError):  # a full or read-only disk only costs time
        directory.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=directory, delete_on_close=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
            file.close()
            Path(file.name).replace(path)
    return content


@functools.cache
def hash_sources(directory: Path) -> str:
    """Return a part for a key that changes whenever the Python code under `directory` does."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(directory.rglob("*.py")))).hexdigest()


def cache_by_identity[Result](compute: Callable[..., Result]) -> Callable[..., Result]:
    """Keep the last results for as long as the first argument lives. They must hold no reference to it."""
    caches: weakref.WeakKeyDictionary[Any, dict[tuple[Any, ...], Result]] = weakref.WeakKeyDictionary()

    @functools.wraps(compute)
    def get_result(owner: Any, *arguments: Any) -> Result:
        results = caches.get(owner, {})
        if arguments not in results:
            results = dict(list(results.items())[1 - MAX_RESULTS_PER_OWNER :]) | {arguments: compute(owner, *arguments)}
            caches[owner] = results
        return results[arguments]

    return get_result
