"""Training batches of the wave networks, and the batched simulations that they are drawn from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import cardioviz as cv
from cardioviz.networks.sampler import Condition

TASK_COUNT = 3


@dataclass(frozen=True)
class Batch:
    target: Tensor
    condition: Condition
    task: Tensor  # index below TASK_COUNT; losses are balanced across tasks
    is_regression: Tensor  # the samples that are trained as conditional means


@dataclass(frozen=True)
class Dataset[T]:
    """Simulations that supply `sample_count` samples. `draw` returns the batch for a seed."""

    sample_count: int
    draw: Callable[[int], T]


class BatchStream[T]:
    """Returns the batch of any step, and simulates the next dataset whenever one is used up."""

    def __init__(self, simulate: Callable[[int], Dataset[T]], derive_seed: Callable[..., int], batch_size: int) -> None:
        self._simulate, self._derive_seed, self._batch_size = simulate, derive_seed, batch_size
        self._cache: dict[int, Dataset[T]] = {}
        self._steps_per_dataset = 0  # constant, and known after the first simulation

    def __call__(self, step: int) -> T:
        if not self._steps_per_dataset:
            self._steps_per_dataset = max(1, self._get_dataset(0).sample_count // self._batch_size)
        return self._get_dataset(step // self._steps_per_dataset).draw(self._derive_seed(step, 1))

    def _get_dataset(self, index: int) -> Dataset[T]:
        if index not in self._cache:
            self._cache.clear()  # unlike lru_cache, frees the old dataset before simulating the next
            self._cache[index] = self._simulate(self._derive_seed(index))
        return self._cache[index]


def simulate_runs(tissues: Any, models: Any, states: Tensor, duration: float, interval: float) -> tuple[Tensor, Tensor]:
    """Return u and r as (run, t, *grid), on the device of `states` (run, 2, *grid)."""
    starts = [cv.State(*state) for state in states.cpu().numpy()]
    device: Any = states.device.type
    runs = cv.simulate_batch(tissues, models, starts, duration, interval, device=device, tensors=True)
    return runs.u, runs.r


def settle_runs(tissues: Any, models: Any, states: Tensor, duration: float) -> tuple[Tensor, list[int]]:
    """Return the states after `duration`, and the indices of the runs that are still active, or all if none is."""
    ends = torch.stack([field[:, -1] for field in simulate_runs(tissues, models, states, duration, duration)], 1)
    active = (ends[:, 0].flatten(1).amax(1) > 0.5).nonzero()[:, 0].tolist()
    return ends, active or list(range(len(ends)))


def apply_symmetry(fields: Tensor, index: int) -> Tensor:
    """Apply symmetry `index % 8` of the square to the last two axes."""
    flipped = fields.flip([axis for axis, bit in ((-1, 1), (-2, 2)) if index & bit]) if index & 3 else fields
    return flipped.mT if index & 4 else flipped
