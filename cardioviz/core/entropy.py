"""The entropy of a binary prediction, and cost-based decisions."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.core.parameters import Parameter, validate_values


def compute_entropy(probability: ArrayLike) -> np.ndarray:
    """Return the binary entropy in bits: 0 at a `probability` of 0 or 1, and 1 at 0.5."""
    distribution = np.stack([np.asarray(probability, float), 1 - np.asarray(probability, float)])
    return 0.0 - (distribution * np.log2(np.maximum(distribution, 1e-300))).sum(0)


@dataclass(frozen=True)
class Costs:
    """The cost of each outcome, in any one unit. A correct classification costs 0."""

    miss: Annotated[float, Parameter("Miss", "Cost of a false negative.", positive=True)] = 10.0
    false_alarm: Annotated[float, Parameter("False alarm", "Cost of a false positive.", positive=True)] = 10.0
    rejection: Annotated[float, Parameter("Rejection", "Cost of abstaining.", positive=True)] = 1.0

    def __post_init__(self) -> None:
        validate_values(type(self), vars(self))

    def decide(self, probability: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the decisions of minimum expected cost (Chow 1970), as (positive, accepted)."""
        if_negative, if_positive = self.miss * np.asarray(probability), self.false_alarm * (1 - np.asarray(probability))
        return if_positive < if_negative, np.minimum(if_negative, if_positive) <= self.rejection
