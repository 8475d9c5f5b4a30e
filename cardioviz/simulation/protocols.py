"""Pacing protocols."""

from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.movies.stimulus import Stimulus, Time

Period = Annotated[float, Parameter("Period", "Cycle length: the time from one beat to the next.", positive=True)]
Beats = Annotated[int, Parameter("Beats", "Number of paced beats.", low=1, high=1_000_000)]
Coupling = Annotated[float, Parameter("Coupling", "Time from the last paced beat to the premature one.", positive=True)]


@validate_arguments
def pacing(mask: ArrayLike, period: Period, beats: Beats, start: Time = 0.0) -> list[Stimulus]:
    """A train of `beats` stimuli, `period` apart.

    Parameters
    ----------
    mask : array_like of bool
        True under the electrode.
    period : float
        Cycle length in model units.
    beats : int
        Number of paced beats.
    start : float
        Time of the first stimulus, in model units.

    Returns
    -------
    list of Stimulus
        One for each beat.

    Examples
    --------
    >>> [stimulus.time for stimulus in cv.pacing([[True, False]], period=50.0, beats=3)]
    [0.0, 50.0, 100.0]
    """
    electrode = Stimulus(np.asarray(mask)).mask
    return [Stimulus(electrode, start + beat * period) for beat in range(beats)]


@validate_arguments
def s1s2(
    s1: ArrayLike, s2: ArrayLike, coupling: Coupling, period: Period = 100.0, beats: Beats = 1, start: Time = 0.0
) -> list[Stimulus]:
    """A train at the electrode `s1`, then one premature beat at `s2`. Across a wave's tail it induces re-entry.

    Parameters
    ----------
    s1 : array_like of bool
        True under the S1 electrode.
    s2 : array_like of bool
        True under the S2 electrode.
    coupling : float
        Time from the last S1 to S2, in model units.
    period : float
        Cycle length in model units.
    beats : int
        Number of paced beats.
    start : float
        Time of the first stimulus, in model units.

    Returns
    -------
    list of Stimulus
        The S1 train, then S2.

    Examples
    --------
    >>> [stimulus.time for stimulus in cv.s1s2([[True, False]], [[False, True]], coupling=70, beats=2)]
    [0.0, 100.0, 170.0]
    """
    train = pacing(s1, period, beats, start)
    return [*train, Stimulus(np.asarray(s2), train[-1].time + coupling)]
