"""A measurement by name, with the summary, table and curves that present it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cardioviz.analysis import Map, Waves, compute_latency, electrograms, find_nodal_lines, fit_anisotropy, phase
from cardioviz.analysis.catalogue import MEASURES
from cardioviz.core.errors import InputError
from cardioviz.core.trust import Trust, attach_trust, get_trust
from cardioviz.viz.map_scales import align_maps

if TYPE_CHECKING:
    import pandas as pd

MEASUREMENTS: dict[str, Callable[..., Any]] = MEASURES | {
    "latency": compute_latency,
    "phase": phase,
    "electrograms": electrograms,
}


@dataclass(frozen=True, eq=False)
class Measurement:
    """The `output` of one of the `MEASUREMENTS`. The columns of `curves` are plotted against the first."""

    summary: str
    output: Any = None
    table: "pd.DataFrame | None" = None
    curves: "pd.DataFrame | None" = None
    is_scatter: bool = False
    trust: Trust | None = None
    parts: tuple[Measurement, ...] = ()  # of a comparison, one for each recording

    @classmethod
    def compute(cls, name: str, recordings: dict[str, Waves], options: dict[str, Any]) -> Measurement:
        """Measure one recording, or compare several. `latency` takes two: the voltage and the calcium."""
        function, waves = MEASUREMENTS[name], list(recordings.values())
        if name == "latency":
            if len(waves) != 2:
                raise InputError("latency needs two recordings. Select the voltage as Movie and the calcium as With.")
            return _describe_output(name, function(*waves, **options), waves[0])
        outputs = [function(recording, **options) for recording in waves]
        if len(waves) == 1:
            return _describe_output(name, outputs[0], waves[0])
        outputs = align_maps(*outputs) if isinstance(outputs[0], Map) else outputs
        parts = (_describe_output(name, *pair) for pair in zip(outputs, waves, strict=True))
        return _combine_measurements(name, dict(zip(recordings, parts, strict=True)))

    @classmethod
    def from_saved_work(cls, work: "pd.DataFrame | Map") -> Self:
        table = work.table() if isinstance(work, Map) else work
        return cls(f"A saved table of {len(table):,} rows.", work, table, trust=get_trust(work))

    def to_saved_work(self) -> Any:
        """Return `output`. The phase is a bare array, so it goes into a dict with any verdict."""
        needs_wrapper = isinstance(self.output, np.ndarray) and self.trust
        return {"phase": self.output, "trust": self.trust} if needs_wrapper else self.output


def concatenate_tables(tables: dict[str, "pd.DataFrame"]) -> "pd.DataFrame":
    """Stack the `tables` of several recordings, with their names as a last column and the worst verdict."""
    import pandas as pd

    if len(tables) == 1:
        return next(iter(tables.values()))
    table = pd.concat([table.assign(recording=name) for name, table in tables.items()], ignore_index=True)
    return attach_trust(table, _select_worst_trust(map(get_trust, tables.values())))


def _select_worst_trust(verdicts: Iterable[Trust | None]) -> Trust | None:
    return min(filter(None, verdicts), key=lambda trust: trust.accepted, default=None)


def _combine_measurements(quantity: str, parts: dict[str, Measurement]) -> Measurement:
    import pandas as pd

    first, second, *_ = parts.values()
    tables = {name: part.table for name, part in parts.items() if part.table is not None}
    table = concatenate_tables(tables) if tables else None
    curves = [
        part.curves.set_index(part.curves.columns[0]).add_suffix(f" {side}").reset_index()
        for side, part in (("left", first), ("right", second))
        if part.curves is not None
    ]
    summary = first.summary if first.summary == second.summary else f"Left: {first.summary}\nRight: {second.summary}"
    if isinstance(first.output, Map) and len(first.table) and len(second.table):  # type: ignore[arg-type]
        left, right = (np.nanmedian(part.output.values) for part in (first, second))
        summary = f"{first.output.name}: median {left:.4g} on the left and {right:.4g} on the right, "
        summary += f"a difference of {right - left:+.3g} {first.output.unit}."
        details = {"Left": _describe_map(quantity, first.output), "Right": _describe_map(quantity, second.output)}
        summary += "".join(f"\n{side}:{text}" for side, text in details.items() if text)
    is_table = isinstance(first.output, pd.DataFrame)
    output = table if is_table else {name: part.to_saved_work() for name, part in parts.items()}
    trust = _select_worst_trust(part.trust for part in parts.values())
    combined = pd.concat(curves) if curves else None
    return Measurement(summary, output, table, combined, first.is_scatter, trust, tuple(parts.values()))


def _describe_output(name: str, output: Any, waves: Waves) -> Measurement:
    return replace(_summarise_output(name, output, waves), output=output, trust=get_trust(output) or waves.trust)


def _describe_map(name: str, output: Any) -> str:
    """Return what the map's own summary lacks."""
    if output.values.ndim != 2 or min(output.values.shape) < 2:
        return ""
    if name == "alternans":
        return " Discordant, with nodal lines." if len(find_nodal_lines(output)) else " No nodal line."
    if name == "velocity":
        along, across, ratio, angle = fit_anisotropy(output).iloc[0]
        if np.isfinite(ratio):
            return f" Along fibres ({angle:.0f}°) {along:.3g}, across {across:.3g}, ratio {ratio:.2f}."
    return ""


def _summarise_output(name: str, output: Any, waves: Waves) -> Measurement:
    frame_count = len(waves.time)
    match name:
        case "phase":
            return Measurement("Phase: −π/2 on the upstroke, π/2 on recovery and ±π at rest.")
        case "rotors":
            summary = f"{len(output) / frame_count:.3g} rotors in a frame, on {output['track'].nunique()} tracks."
            return Measurement(summary, table=output, curves=_count_per_frame(output, waves, name))
        case "filaments":
            filaments = output.groupby("filament").first()
            mean_count, mean_ring_count = len(filaments) / frame_count, filaments["closed"].sum() / frame_count
            summary = f"{mean_count:.3g} filaments in a frame, {mean_ring_count:.2g} of them rings."
            return Measurement(summary, table=output, curves=_count_per_frame(filaments, waves, name))
        case "ecg" | "electrograms":
            summary = "In arbitrary units. A front that comes towards an electrode is positive."
            curves = output.drop(columns="frame") if "time_ms" in output else output
            return Measurement(summary, table=output, curves=curves)
        case "beats":
            curves = output.filter(regex="^(time_|apd)")
            return Measurement(f"{len(output)} whole beats.", table=output, curves=curves, is_scatter=True)
        case "restitution":
            curves = output.filter(regex="^(di_|apd)")
            return Measurement(f"{len(output)} beats.", table=output, curves=curves, is_scatter=True)
    return Measurement(f"{output.summary}.{_describe_map(name, output)}", table=output.table())


def _count_per_frame(table: "pd.DataFrame", waves: Waves, column: str) -> "pd.DataFrame":
    import pandas as pd

    counts = np.bincount(table["frame"], minlength=len(waves.time))
    return pd.DataFrame({f"time_{waves.time_unit}": waves.time, column: counts})
