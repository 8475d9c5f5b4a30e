"""A stimulus: an electrode and a time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from cardioviz.core.arrays import as_mask
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_values
from cardioviz.geometry.tissue import Tissue

Time = Annotated[float, Parameter("Time", "Stimulus time, from the start of the run.", low=0)]
PulseDuration = Annotated[float | None, Parameter("Pulse", "Duration of the stimulus, in ms.", positive=True, step=0.5)]
Current = Annotated[
    float | None, Parameter("Current", "Of the stimulus, in A/F. Above 0 it depolarises.", -100_000, 100_000, step=5)
]


@dataclass(frozen=True, eq=False)
class Stimulus:
    """An electrode's `mask`, and a pulse of `current` A/F for `duration` ms: by default enough to capture.

    For `AlievPanfilov` it sets the tissue to full excitation. A frame at the same `time` is recorded before it.
    """

    mask: np.ndarray
    time: Time = 0.0
    duration: PulseDuration = None
    current: Current = None

    def __post_init__(self) -> None:
        validate_values(type(self), vars(self))
        mask = self.mask
        if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.base is None and not mask.flags.writeable):
            object.__setattr__(self, "mask", as_mask(mask, "mask"))  # else the beats of a train share one array
            if not self.mask.any():
                raise InputError("The stimulus is empty. Its mask must be true where the electrode is.")

    def shift_time(self, delay: float) -> Stimulus:
        return replace(self, time=self.time + delay)

    def require_contact(self, tissues: list[Tissue]) -> None:
        tissues[0].require_shape(self.mask, "A stimulus")
        if not any((self.mask & tissue.mask).any() for tissue in tissues):
            raise InputError(
                f"The stimulus at time {self.time:g} touches no tissue. Its mask must overlap tissue.mask."
            )


def as_stimuli(stimuli: Stimulus | Iterable[Stimulus]) -> tuple[Stimulus, ...]:
    result = tuple(stimuli) if isinstance(stimuli, Iterable) else (stimuli,)
    for stimulus in result:
        if not isinstance(stimulus, Stimulus):
            raise InputError(f"stimuli must be a flat list of Stimulus(mask, time), not of {type(stimulus).__name__}.")
    return result
