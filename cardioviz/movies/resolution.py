"""The error that a grid and a time step cause in the conduction velocity."""

from dataclasses import dataclass

import numpy as np

from cardioviz.core.hooks import Hook


@dataclass(frozen=True)
class Resolution:
    """A plane wave's speed on a grid, relative to the converged one: -0.11 is 11% slow, and -1 is no wave at all.

    The values are NaN for a cell that carries no wave on any grid.
    """

    along: float
    across: float

    def __str__(self) -> str:
        if np.isnan(self.along):
            return "These cells carry no plane wave on any grid."
        across = "" if self.across == self.along else f" along fibres and {self.across:+.0%} across"
        return f"Against the converged equation, this grid changes a plane wave's speed by {self.along:+.0%}{across}."


measure_resolution = Hook[Resolution]()  # implemented by `simulation`
