"""What the panel, the notebook and the report show of a PPG screening, as arrays and text."""

import numpy as np

from cardioviz.ppg.screening import Screening
from cardioviz.viz.colours import BEAT_COLOURS, LANE_COLOURS

MAX_COLUMNS = 900  # fewer than a plot has pixels, so that a single window in 14 days is visible
MAX_POINTS = 3000
VARIABILITY_LABELS = {"mean_nn_ms": "Mean NN", "sdnn_ms": "SDNN", "rmssd_ms": "RMSSD", "sd1_ms": "SD1", "sd2_ms": "SD2"}


def format_elapsed(seconds: float) -> str:
    days, remainder = divmod(round(seconds), 86400)
    return f"{days} d " * bool(days) + f"{remainder // 3600}:{remainder % 3600 // 60:02}:{remainder % 60:02}"


def get_lanes(result: Screening, windows: int | slice = slice(None)) -> np.ndarray:
    """Return the key of `LANE_COLOURS` for each of `windows`."""
    rhythms, verdicts = result.rhythms[windows], result.verdicts[windows]
    lanes = np.select(
        [verdicts == "AF", rhythms != "", verdicts == "not AF", np.isin(verdicts, ["uncertain", "isolated"])],
        ["AF", rhythms, "sinus", "uncertain"],
        "bad signal",
    )
    return np.where(verdicts == "motion", "motion", lanes)


def _assign_columns(result: Screening) -> np.ndarray:
    return np.arange(count := len(result.p_af)) * min(count, MAX_COLUMNS) // count


def render_lanes(result: Screening) -> tuple[np.ndarray, float]:
    """Return an RGBA image with a row for each of `LANE_COLOURS`, and the seconds that its width spans."""
    lanes, columns = get_lanes(result), _assign_columns(result)
    image = np.zeros((len(LANE_COLOURS), columns[-1] + 1, 4), np.uint8)
    for row, (name, colour) in zip(image, LANE_COLOURS.items(), strict=True):
        row[columns[lanes == name]] = (*bytes.fromhex(colour[1:]), 255)
    if len(lanes) > MAX_COLUMNS:
        return image, result.durations.sum()
    return np.repeat(image, np.round(result.durations).astype(int), axis=1), result.durations.sum()


def bin_heart_rate(result: Screening) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds and the mean reliable heart rate of up to `MAX_COLUMNS` bins of windows."""
    columns, valid = _assign_columns(result), np.isfinite(result.heart_rate)
    times = np.bincount(columns, result.durations.cumsum() - result.durations / 2) / np.bincount(columns)
    total, count = (np.bincount(columns, np.where(valid, values, 0)) for values in (result.heart_rate, 1))
    return times, total / np.where(count > 0, count, np.nan)


def get_poincare_points(result: Screening) -> dict[str, np.ndarray]:
    """Return up to `MAX_POINTS` rows of an interval and the next, in ms, by the label of the pulse between them."""
    labels, intervals = result.beats["label"].to_numpy(), result.beats["interval_ms"].to_numpy()
    is_classified = labels != "unclassified"
    usable = np.flatnonzero(is_classified[:-2] & is_classified[2:] & np.isfinite(intervals[1:-1] + intervals[2:])) + 1
    usable = usable[:: 1 + len(usable) // MAX_POINTS]
    points = np.c_[intervals[usable], intervals[usable + 1]]
    return {name: points[labels[usable] == name] for name in BEAT_COLOURS if name in labels[usable]}


def describe_variability(result: Screening) -> list[str]:
    """Return lines with the median of each measure over the sinus segments."""
    if (table := result.variability).empty:
        return ["No accepted sinus rhythm."]
    lines = [f"Median of {len(table):,} sinus segment{'s' * (len(table) > 1)}"]
    lines += [f"{label}: {table[name].median():.0f} ms" for name, label in VARIABILITY_LABELS.items()]
    lines += [f"pNN50: {table['pnn50'].median():.0%}"]
    if table["lf_hf"].notna().any():
        lines.append(f"LF/HF: {table['lf_hf'].median():.2f}")
    return lines


def describe_episodes(result: Screening, limit: int) -> list[str]:
    return [
        f"{format_elapsed(row.start)} to {format_elapsed(row.end)}"
        + f", {row.heart_rate:.0f} /min" * bool(np.isfinite(row.heart_rate))
        for row in result.episodes[:limit].itertuples()
    ]


def locate_beat_marks(result: Screening, times: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    """Return rows of time and height on the waveform `values` for the pulses within `times`, by label."""
    beats = result.beats[slice(*np.searchsorted(result.beats["time"], times[[0, -1]]))]
    points = np.c_[beats["time"], np.interp(beats["time"], times, values)]
    return {name: points[(beats["label"] == name).to_numpy() & np.isfinite(points[:, 1])] for name in BEAT_COLOURS}
