"""A paced cell beside its control, and the protocols that were run on them."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from cardioviz.cells.ionic import IonicModel, load_cell_model
from cardioviz.cells.reference import measure_apd
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import validate_values
from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.movies.movie import Movie
from cardioviz.sessions.cell_protocols import ProtocolResult, join_outputs
from cardioviz.sessions.treatment import DEFAULT_CELL_MODEL, Treatment
from cardioviz.simulation.ionic.pacing import BeatCount, CycleLength, pace_cell

if TYPE_CHECKING:
    import pandas as pd

MAX_SAMPLE_MS = 0.5


@dataclass(frozen=True, eq=False)
class CellStudy:
    """`results` holds the last run of each protocol, the most recent one last."""

    treatment: Treatment = field(default_factory=lambda: Treatment(load_cell_model(DEFAULT_CELL_MODEL)))
    cycle_length: CycleLength = 1000.0
    beat_count: BeatCount = 10
    results: dict[str, ProtocolResult] = field(default_factory=dict)

    def __post_init__(self) -> None:
        validate_values(CellStudy, vars(self))
        if not self.treatment.cell.is_uniform:
            raise InputError(f"{self.treatment.cell} has a parameter that is an array, but one cell is needed.")

    @property
    def last_result(self) -> ProtocolResult | None:
        return next(reversed(self.results.values()), None)

    def pace_cells(self, progress: Reporter = ignore_progress) -> "pd.DataFrame":
        """Return the last beat of the control and of any treated cell. The control's is cached."""
        pacing, cells = (self.cycle_length, self.beat_count), self.treatment.get_compared_cells()
        beats = _get_beat_cache(self.treatment.control, *pacing)
        beats["control"] = beats.get("control") or _pace_last_beat(cells["control"], *pacing, progress)
        treated = {"treated": _pace_last_beat(cells["treated"], *pacing, progress)} if "treated" in cells else {}
        return join_outputs({**beats, **treated})

    def run_protocol(self, name: str, progress: Reporter = ignore_progress) -> ProtocolResult:
        """Return the result of one of the `CELL_PROTOCOLS`, which is reused if the settings are the same."""
        known = self.results.get(name)
        if known and known.treatment is self.treatment and known.cycle_length == self.cycle_length:
            return known
        return ProtocolResult.compute(name, self.treatment, self.cycle_length, progress)

    def add_result(self, result: ProtocolResult) -> Self:
        others = {name: other for name, other in self.results.items() if name != result.name}
        return replace(self, results=others | {result.name: result})

    def format_script(self) -> tuple[list[str], dict[str, IonicModel]]:
        """Return the lines that repeat the traces and the last protocol, and the cells to load from files."""
        lines, inputs = self.treatment.format_script()
        pacing = f"cycle_length={self.cycle_length!r}, beat_count={self.beat_count}"
        lines.append(f"control_trace, trace = (cv.pace_cell(own, {pacing}) for own in (control, cell))")
        if result := self.last_result:
            prefix = "" if result.treatment is self.treatment else "protocol_"
            if prefix:
                protocol_lines, protocol_inputs = result.treatment.format_script(prefix)
                lines, inputs = lines + protocol_lines, inputs | protocol_inputs
            lines.append(f"result = {result.format_call(f'{prefix}cell')}")
            if result.treatment.has_effect:
                lines.append(f"control_result = {result.format_call(f'{prefix}control')}")
        return lines, inputs


def measure_beats(traces: "pd.DataFrame") -> dict[str, dict[str, float]]:
    """Return the features of each cell in the table of `pace_cells`. APD90 is NaN unless the beat is complete."""
    features = {}
    for side, trace in traces.groupby("cell"):
        voltage = trace["voltage_mv"].to_numpy()
        features[str(side)] = {
            "APD90 (ms)": measure_apd(voltage, trace["time_ms"].iloc[1]),
            "Rest (mV)": float(voltage.min()),
            "Peak (mV)": float(voltage.max()),
        } | ({"Calcium peak (µM)": float(trace["calcium_micromolar"].max())} if "calcium_micromolar" in trace else {})
    return features


def _pace_last_beat(
    cell: IonicModel, cycle_length: float, beat_count: int, progress: Reporter = ignore_progress
) -> Movie:
    state = (
        pace_cell(cell, cycle_length, beat_count - 1, cycle_length, progress=progress)[-1] if beat_count > 1 else None
    )
    return pace_cell(cell, cycle_length, 1, cycle_length / math.ceil(cycle_length / MAX_SAMPLE_MS), state=state)


@functools.lru_cache(maxsize=8)
def _get_beat_cache(control: IonicModel, cycle_length: float, beat_count: int) -> dict[str, Movie]:
    """The caller fills it, so that pacing can be cancelled through its own `progress`."""
    return {}
