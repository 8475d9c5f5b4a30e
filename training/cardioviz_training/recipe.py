"""The configuration of every training run."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Device, Parameter, Seed, validate_values
from cardioviz.networks.limits import Precision

MIN_COUNT = 2  # of the samples in a batch, and of the simulations in memory


@dataclass(frozen=True)
class Recipe:
    """A run ends at whichever of `samples` and `minutes` comes first. Only a budget in samples repeats exactly."""

    samples: Annotated[int | None, Parameter("Samples", "Stop after this many samples in total.", low=1)] = None
    minutes: Annotated[float | None, Parameter("Minutes", "Stop after this many minutes.", positive=True)] = None
    batch: Annotated[int, Parameter("Batch", "Samples in a step, for each process.", low=MIN_COUNT, high=65536)] = 64
    rate: Annotated[float, Parameter("Rate", "The peak learning rate.", positive=True, high=1)] = 1.5e-3
    width: Annotated[int, Parameter("Width", "Channels in a new network's first layer.", low=4, high=512)] = 64
    start: Annotated[
        Path | str | None, Parameter("Start", "Initial weights: a file, or 'shipped', the default for a corrector.")
    ] = None
    seed: Seed = 0
    device: Device = "auto"
    precision: Precision = "auto"
    checkpoint_seconds: Annotated[
        float, Parameter("Checkpoints", "Seconds between checkpoints; 0 for every step.", low=0)
    ] = 60.0

    def __post_init__(self) -> None:
        validate_values(type(self), vars(self))
        if self.samples is None and self.minutes is None:
            raise InputError("The run has no budget. Give samples or minutes.")

    @property
    def start_path(self) -> Path | str | None:
        """`start` as the library's `weights` takes it."""
        return None if str(self.start) == "shipped" else self.start

    def with_changes(self, **changes: Any) -> Any:
        """Return a copy with `changes`. Changing `samples` or `minutes` clears the other."""
        budget: dict[str, Any] = {"samples": None, "minutes": None} if changes.keys() & {"samples", "minutes"} else {}
        return replace(self, **budget | changes)

    def compute_fraction_done(self, samples: int, seconds: float) -> float:
        """Return the fraction of the budget that is spent, at most 1."""
        return min(1, max(samples / (self.samples or math.inf), seconds / 60 / (self.minutes or math.inf)))


Preset = Literal["small", "full"]
RHYTHM_RECIPES = {
    "small": Recipe(samples=120_000, batch=64, rate=4e-3, width=48),
    "full": Recipe(samples=480_000, batch=64, rate=4e-3, width=48),
}
PPG_RECIPES = {
    "small": Recipe(samples=120_000, batch=64, rate=4e-3, width=8),
    "full": Recipe(samples=800_000, batch=64, rate=4e-3, width=16),
}
