"""AF burden and AF episodes of a recording, from the verdicts on its windows."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from cardioviz.ppg.windows import WINDOW_SECONDS

if TYPE_CHECKING:
    import pandas as pd

RHYTHMS = ("sinus", "premature", "tachycardia", "af")
MAX_EPISODE_GAP = 4  # consecutive rejected windows within an episode
MAX_INTERPOLATED = 12  # consecutive rejected windows that the burden interpolates
MAX_WINDOW_LOG_ODDS = 4.0  # neighbouring windows share their errors, so that none is conclusive
MIN_EPISODE_LOG_ODDS = 2.2  # 90%
TACHYCARDIA_INTERVAL = 0.6  # seconds: 100 beats a minute


class Burden(NamedTuple):
    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    unknown: float = np.nan  # the fraction of the time that has a pulse but is excluded from the estimate


def estimate_burden(verdicts: np.ndarray, has_pulse: np.ndarray, durations: np.ndarray) -> Burden:
    """Return the fraction of AF in the accepted windows and in short runs of rejected windows, which are interpolated.

    Noise causes more rejections in one rhythm than in the other, so the accepted windows alone are a biased sample.
    `low` and `high` assume that none or all of the rejected windows are AF; of long runs, only those with a pulse.
    """
    af = verdicts == "AF"
    accepted = af | (verdicts == "not AF")
    if not accepted.any():
        return Burden()
    excluded = scipy.ndimage.binary_opening(~accepted, np.ones(MAX_INTERPOLATED + 1))
    interpolated = np.interp(np.flatnonzero(~excluded), np.flatnonzero(accepted), af[accepted])
    counted = has_pulse | ~excluded
    bounds = (np.average(flags[counted], weights=durations[counted]) for flags in (af, af | ~accepted, excluded))
    return Burden(*map(float, (np.average(interpolated, weights=durations[~excluded]), *bounds)))


def _find_af_runs(verdicts: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the AF windows, split at each other rhythm and at each long run of rejected windows."""
    af, non_af_count = np.flatnonzero(verdicts == "AF"), np.cumsum(verdicts == "not AF")
    runs = np.split(af, 1 + np.flatnonzero((np.diff(af) > MAX_EPISODE_GAP + 1) | (np.diff(non_af_count[af]) > 0)))
    return runs if len(af) else []


def find_isolated_af(verdicts: np.ndarray, p_af: np.ndarray, cost_ratio: float) -> np.ndarray:
    """Return the mask of AF windows that make no episode. `cost_ratio` is that of a miss to a false alarm.

    `p_af` assumes a prevalence of 50%, so a run's log odds are corrected by the recording's own, where that is lower.
    """
    isolated, af_count = np.zeros(len(verdicts), bool), max((verdicts == "AF").sum(), 1)
    prior = min(0, np.log(af_count / max(len(verdicts) - af_count, 1))) + np.log(cost_ratio)
    evidence = scipy.special.logit(p_af).clip(-MAX_WINDOW_LOG_ODDS, MAX_WINDOW_LOG_ODDS)
    for run in _find_af_runs(verdicts) if len(verdicts) > 1 else ():
        is_sustained = len(run) > 2 or np.ptp(run) == 1
        isolated[run] = not is_sustained or prior + evidence[run].sum() < MIN_EPISODE_LOG_ODDS
    return isolated


def find_episodes(verdicts: np.ndarray, heart_rate: np.ndarray, durations: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        (
            *(run[[0, -1]] * WINDOW_SECONDS + (0, durations[run[-1]])),
            durations[run].sum(),
            compute_median(heart_rate[run]),
        )
        for run in _find_af_runs(verdicts)
        if len(run) > 1
    ]
    return pd.DataFrame(rows, columns=["start", "end", "seconds_seen", "heart_rate"], dtype=float)


def compute_median(values: np.ndarray) -> float:
    """Return the median of the finite `values`, or NaN without any."""
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan
