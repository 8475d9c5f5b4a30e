"""The table and the maps that a study keeps of one recording."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cardioviz.analysis.alternans import compute_alternans
from cardioviz.analysis.beat_tables import detect_beats
from cardioviz.analysis.beat_times import MAX_CYCLE_DIFFERENCE, compute_censored_median, get_beats
from cardioviz.analysis.beats import activation_time, apd
from cardioviz.analysis.conduction import velocity
from cardioviz.analysis.maps import Map, format_column_name
from cardioviz.analysis.preprocessing.record import Preprocessing
from cardioviz.analysis.rotors import rotor_count
from cardioviz.analysis.spectra import dominant_frequency
from cardioviz.analysis.transients import RISE_LEVELS, compute_snr
from cardioviz.analysis.wavefronts import MIN_COVERAGE
from cardioviz.analysis.waves import Waves
from cardioviz.core.arrays import format_shape
from cardioviz.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MIN_ALTERNANS_BEATS = 3


@dataclass(frozen=True, eq=False, repr=False)
class RecordingSummary:
    """`table` has a row for each beat, and `trace` is the mean of the normalised pixels at `time`."""

    table: "pd.DataFrame"
    time: np.ndarray
    time_unit: str
    trace: np.ndarray
    preprocessing: Preprocessing
    activation: Map
    apd80: Map
    velocity: Map
    snr: Map
    alternans: Map | None


def summarize_recording(waves: Waves) -> RecordingSummary:
    """Measure a preprocessed sheet. The result holds no frames."""
    record, unit, beats = waves.preprocessing, waves.time_unit, get_beats(waves)
    assert record
    table, is_active = detect_beats(waves), record.amplitude > 0
    if table.empty:
        raise InputError(f"No beat was found in {len(waves)} frames of {format_shape(waves.mask.shape)}.")

    def compute_median(values: np.ndarray) -> float:
        finite = values[np.isfinite(values)]
        return float(np.median(finite)) if len(finite) >= max(1, MIN_COVERAGE * is_active.sum()) else np.nan

    # Other intervals, as in S1-S2, change a beat's size without any alternans.
    cycles = table[f"cycle_length_{unit}"].to_numpy()[1:]
    is_steady = len(table) >= MIN_ALTERNANS_BEATS and np.ptp(cycles) <= 2 * MAX_CYCLE_DIFFERENCE * np.median(cycles)
    has_alternans = is_steady and beats.fronts.is_paced
    alternans = [compute_alternans(waves, quantity=name) for name in ("amplitude", "apd")] if has_alternans else []
    magnitudes = [compute_median(abs(values.values)) for values in alternans] or [np.nan] * 2
    snr, frequency = compute_snr(waves), dominant_frequency(waves)
    speed = velocity(waves)
    speeds = [compute_median(velocity(waves, beat=beat).values) for beat in range(len(table))]
    start, end = beats.measure(RISE_LEVELS)[2:]
    columns: dict[str, Any] = {
        f"rise_time_{unit}": compute_censored_median(beats.fronts.select(end - start)),
        speed.column: speeds,
        "rhythm": "paced" if beats.fronts.is_paced else "re-entrant",
        "snr": compute_median(snr.values),
        "amplitude_alternans_relative": magnitudes[0],
        format_column_name("apd80 alternans", unit): magnitudes[1],
        frequency.column: compute_median(frequency.values),
        "mean_rotor_count": rotor_count(waves).mean(),
        "frame_count": len(waves),
        "pixel_count": is_active.sum(),
        "interval_ms": waves.interval if unit == "ms" else np.nan,
        "pixel_mm": waves.grid.pixel_mm or np.nan,
        "upstroke": "down" if record.is_inverted else "up",
        "smoothing_px": record.smoothing,
        "corrected_motion_px": record.motion_px,
        "repaired_frame_count": len(record.repaired_frames),
    }
    table = table.rename(columns={"amplitude": "amplitude_relative"}).assign(**columns)
    trace = waves.flat @ (is_active.ravel() / is_active.sum()).astype(np.float32)
    maps = activation_time(waves), apd(waves, recovery=80), speed, snr, alternans[0] if alternans else None
    return RecordingSummary(table, waves.time, unit, trace, record, *maps)
