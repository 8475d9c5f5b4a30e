"""Maps of beat-to-beat alternans, and the nodal lines of discordant alternans."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.analysis.beat_times import average_finite, find_regular_beats, get_beats
from cardioviz.analysis.beats import Recovery
from cardioviz.analysis.maps import Map, propagate_trust, trace_contours
from cardioviz.analysis.waves import PreprocessingOptions, Source, read_nodes
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments

if TYPE_CHECKING:
    import pandas as pd

Quantity = Annotated[Literal["amplitude", "apd"], Parameter("Quantity", "What alternates: the amplitude or the APD.")]
MIN_ALTERNANS = {"relative": 0.05, "ms": 3.0, "frames": 2.0}
MIN_REGION_SHARE = 0.02  # of the pixels, for a region that alternates in one phase


@propagate_trust
@validate_arguments
def compute_alternans(
    source: Source,
    mask: ArrayLike | None = None,
    quantity: Quantity = "amplitude",
    recovery: Recovery = 80,
    **reading: Unpack[PreprocessingOptions],
) -> Map:
    """Map the even beats of `detect_beats` less the odd ones. Regions of opposite sign alternate discordantly.

    Each beat is compared with the mean of the two around it, so a steady trend is no alternans. Premature beats, and
    those after a pause, are left out.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    quantity : {'amplitude', 'apd'}
        What to compare.
    recovery : int
        Percentage of repolarisation that ends an action potential.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Map
        For the amplitude, relative to its mean. For the APD, in ms or frames.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> cv.analysis.compute_alternans(movie, quantity='apd').unit
    'ms'
    """
    beats = get_beats(waves := read_nodes(source, mask, **reading))
    if not beats.fronts.is_paced or len(beats.fronts.slots) < 2:
        found = f"{len(beats.fronts.slots)} whole" if beats.fronts.is_paced else "re-entrant"
        raise InputError(f"Alternans needs two paced beats or more, and source has {found} beats.")
    if quantity == "amplitude":
        values = beats.fronts.select(beats.measure()[0])
        values, name, unit = values / average_finite(values), "Amplitude", "relative"
    else:
        rises, falls = beats.find_times(1 - recovery / 100)
        values, name, unit = (
            beats.fronts.select(np.where(np.isfinite(falls), falls - rises, np.nan)),
            f"APD{recovery}",
            waves.time_unit,
        )
    is_regular = find_regular_beats(beats.fronts.select(beats.frames), np.ones(len(values), bool))
    values[~is_regular] = np.nan
    differences = -np.diff(values, axis=0) * (-1.0) ** np.arange(len(values) - 1)[:, None]
    if (is_regular[:-2] & is_regular[1:-1] & is_regular[2:]).any():
        differences = (differences[1:] + differences[:-1]) / 2
    return Map.from_flat(f"{name} alternans", average_finite(differences), unit, waves.grid)


@propagate_trust
@validate_arguments
def find_nodal_lines(
    alternans: Map,
    minimum: Annotated[float | None, Parameter("Minimum", "The least alternans on each side.", positive=True)] = None,
) -> "pd.DataFrame":
    """Trace the lines between regions of a sheet that alternate in opposite phase.

    Parameters
    ----------
    alternans : Map
        A result of `compute_alternans`.
    minimum : float, optional
        The least alternans on each side: by default 0.05 of the amplitude, 3 ms or 2 frames.

    Returns
    -------
    DataFrame
        A row for each point of each `line`. It is empty if the alternans is concordant.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (0, 80, 160)]
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=240, stimuli=stimuli)
    >>> len(cv.analysis.find_nodal_lines(cv.analysis.compute_alternans(movie)))
    0
    """
    if (
        not isinstance(alternans, Map)
        or alternans.unit not in MIN_ALTERNANS
        or alternans.values.ndim != 2
        or min(alternans.values.shape) < 2
    ):
        raise InputError("alternans must be the result of `compute_alternans` on a sheet (y, x).")
    is_finite, distances = np.isfinite(alternans.values), []
    for sign in (1, -1):
        labels = scipy.ndimage.label(sign * alternans.values > (minimum or MIN_ALTERNANS[alternans.unit]))[0]
        is_region = (labels > 0) & (np.bincount(labels.ravel())[labels] >= MIN_REGION_SHARE * is_finite.sum())
        if is_region.any():
            distances.append(scipy.ndimage.distance_transform_edt(~is_region))
    # Midway between the regions, because noise makes a weak alternans change its sign many times.
    is_discordant = len(distances) == 2
    balance = np.where(is_finite, distances[1] - distances[0], np.nan) if is_discordant else alternans.values
    return trace_contours(replace(alternans, values=balance), np.zeros(int(is_discordant))).drop(
        columns=alternans.column
    )
