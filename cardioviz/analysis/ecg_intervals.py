"""The QRS duration and QT interval of a noise-free ECG, over all leads together."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cardioviz.analysis.ecg import LEADS
from cardioviz.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_INTERVAL_MS, SLOPE_SPAN_MS = 10.0, 4
# Shares of the steepest slope: a complex starts above the first, and ends when it stays below the second.
ONSET_SLOPE, END_SLOPE, QUIET_MS = 0.03, 0.05, 20
END_LEVEL = 0.25  # of the largest deflection; the flat top of a wide complex is no end
MAX_QRS_MS, MIN_ST_MS, T_END_LEVEL, MIN_T_SHARE = 350, 30, 0.15, 0.03


class EcgIntervals(NamedTuple):
    """Times in ms. Each is NaN where the ECG has no such wave, as in fibrillation."""

    onset_ms: float
    qrs_ms: float
    qt_ms: float


def measure_ecg_intervals(ecg: "pd.DataFrame") -> EcgIntervals:
    """Measure the QRS duration and the QT interval of the first beat. Slice the table for a later one.

    The QRS complex lasts while the leads change fast. The T wave ends where its steepest tangent meets the baseline.

    Parameters
    ----------
    ecg : DataFrame
        From `compute_ecg` or `predict_ecg`, starting before the beat, with frames at most 10 ms apart and best 2.

    Returns
    -------
    EcgIntervals
        `onset_ms`, `qrs_ms` and `qt_ms`.

    Examples
    --------
    >>> tissue, cell = cv.ventricles().assign_velocity(60, 25, spacing=1.9), cv.load_cell_model("mitchell-schaeffer")
    >>> ecg = cv.analysis.predict_ecg(cv.analysis.predict_activation(tissue, cell), cell)
    >>> 60 < cv.analysis.measure_ecg_intervals(ecg).qrs_ms < 110
    True
    """
    if missing := [name for name in ("time_ms", *LEADS) if name not in getattr(ecg, "columns", ())]:
        raise InputError(f"ecg lacks the columns {', '.join(missing)}. Pass a table from compute_ecg.")
    times = np.asarray(ecg["time_ms"], float)
    if len(times) < 3 or np.diff(times).max() > MAX_INTERVAL_MS:
        raise InputError(f"ecg needs three frames or more, at most {MAX_INTERVAL_MS:g} ms apart. Use interval=2.")
    samples = np.arange(times[0] - SLOPE_SPAN_MS, times[-1])
    leads = np.stack([np.interp(samples, times, ecg[name]) for name in LEADS], 1)
    leads -= leads[0]
    slopes = np.linalg.norm(leads[SLOPE_SPAN_MS:] - leads[:-SLOPE_SPAN_MS], axis=1)
    samples, magnitude = samples[SLOPE_SPAN_MS // 2 :], np.linalg.norm(leads, axis=1)[SLOPE_SPAN_MS // 2 :]
    if not slopes.max() > 1e-6:
        return EcgIntervals(np.nan, np.nan, np.nan)
    onset = int(np.argmax(slopes > ONSET_SLOPE * slopes.max()))
    steepest = slopes[onset : onset + MAX_QRS_MS].max()
    peak = onset + int(np.argmax(magnitude[onset:] > 0.8 * magnitude[onset : onset + MAX_QRS_MS // 2].max()))
    ahead = sliding_window_view(np.pad(slopes, (0, QUIET_MS), "edge"), QUIET_MS).max(1)
    window = slice(peak, min(onset + MAX_QRS_MS, len(slopes)))
    activity = np.maximum(ahead[window] / (END_SLOPE * steepest), magnitude[window] / (END_LEVEL * magnitude[peak]))
    # After a wide complex the T wave follows at once, and the junction is only the quietest point.
    end = peak + int(np.argmax(activity <= max(1, 1.1 * activity.min())))
    t_end = end + MIN_ST_MS + _find_t_end(magnitude[end + MIN_ST_MS :], MIN_T_SHARE * magnitude[peak])
    has_end = activity.min() <= 1 or (np.isfinite(t_end) and slopes[-1] < END_SLOPE * steepest)
    qrs, qt = (float(np.round(index - onset)) if has_end else np.nan for index in (end, t_end))
    return EcgIntervals(float(samples[onset]), qrs, qt)


def describe_intervals(ecg: "pd.DataFrame") -> str:
    """Return the first beat's intervals as text, which is empty if none can be measured."""
    names = ("P wave",) if ecg.attrs.get("is_atrial") else ("QRS", "QT")
    pairs = zip(names, measure_ecg_intervals(ecg)[1:], strict=False)
    return ", ".join(f"{name} {value:.0f} ms" for name, value in pairs if value > 0)


def _find_t_end(magnitude: np.ndarray, min_height: float) -> float:
    """Return the fractional index at which the first wave that rises above the ST segment ends."""
    highest, lowest = np.maximum.accumulate(magnitude), np.minimum.accumulate(magnitude)
    has_risen = np.logical_or.accumulate(magnitude - lowest > min_height)
    ends = np.flatnonzero(has_risen & (magnitude < T_END_LEVEL * highest))
    if not len(ends):
        return np.nan
    descent = np.arange(np.flatnonzero(magnitude[: ends[0]] > 0.5 * highest[ends[0]])[-1], ends[0])
    slopes = magnitude[descent] - magnitude[descent + 1]
    return float(descent[slopes.argmax()] + magnitude[descent[slopes.argmax()]] / slopes.max())
