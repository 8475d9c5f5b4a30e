"""Array-like access to frames on disk."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cardioviz.core.arrays import format_shape
from cardioviz.core.resources import require_memory


class LazyFrames(np.lib.mixins.NDArrayOperatorsMixin):
    """Indexing reads only the selected frames, as a numpy array. Any other array operation reads them all."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype,
        read_slice: Callable[[tuple[Any, ...]], np.ndarray],
        close: Callable[[], None] = lambda: None,
        reopen: Callable[[], LazyFrames] | None = None,
    ) -> None:
        """`read_slice` receives integers and ascending slices. `reopen` is pickled in place of the frames."""
        self._read_slice, self.close, self._reopen = read_slice, close, reopen
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)
        self.itemsize, self.nbytes = dtype.itemsize, self.size * dtype.itemsize

    def __reduce__(self) -> Any:
        return (self._reopen, ()) if self._reopen else (np.asarray, (self[:],))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"LazyFrames({format_shape(self.shape)}, {self.dtype}, on disk)"

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        if all(
            isinstance(part, int | np.integer) or (isinstance(part, slice) and (part.step or 1) > 0) for part in key
        ):
            self._require_read_memory(np.broadcast_to(0, self.shape)[key].size)
            return self._read_slice(key)[()]
        if key[0] is Ellipsis or key[0] is None or np.ndim(key[0]) > 1:
            return self[:][key]
        frames = np.arange(len(self))[key[0]]
        self._require_read_memory(frames.size * self.size // len(self))
        block = np.array([self[frame] for frame in frames.flat], self.dtype).reshape(-1, *self.shape[1:])
        block_key = slice(None) if isinstance(key[0], slice) else np.arange(frames.size).reshape(frames.shape)
        return block[block_key, *key[1:]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, LazyFrames) for target in options.get("out", ())):
            raise TypeError("Frames on disk are read-only. Copy them with np.array first.")
        arrays = [item[:] if isinstance(item, LazyFrames) else item for item in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("base", "flags", "data") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self[:], name)

    def _require_read_memory(self, element_count: int) -> None:
        def suggest_slice(fraction: float) -> str:
            frame_count = max(1, int(0.4 * fraction * element_count / self.size * len(self)))
            return f"Read them in slices, such as movie[:{frame_count}]."

        require_memory(element_count * self.dtype.itemsize, "Reading these frames", suggest_slice)
