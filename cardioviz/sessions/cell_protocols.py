"""The single-cell protocols by name, each run on a control and a treated cell, with the plots that present them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from cardioviz.analysis import measure_restitution, pace_population, scan_alternans
from cardioviz.core.progress import Reporter, ignore_progress, scale_progress
from cardioviz.movies.movie import Movie
from cardioviz.sessions.treatment import Treatment
from cardioviz.simulation.ionic.steady_state import pace_to_steady_state

if TYPE_CHECKING:
    import pandas as pd


class Chart(NamedTuple):
    """The columns `y` of a table against `x`, drawn as a "line", a "scatter" or a "histogram" of `x`."""

    x: str
    y: tuple[str, ...]
    x_label: str
    y_label: str
    style: str = "line"


TRACE_CHARTS = (
    Chart("time_ms", ("voltage_mv",), "Time (ms)", "Voltage (mV)"),
    Chart("time_ms", ("calcium_micromolar",), "Time (ms)", "Calcium (µM)"),
)
RESTITUTION_CHARTS = (
    Chart("di_ms", ("apd90_ms",), "Diastolic interval (ms)", "APD90 (ms)", "scatter"),
    Chart("di_ms", ("velocity_cm_per_s",), "Diastolic interval (ms)", "Conduction velocity (cm/s)", "scatter"),
)
ALTERNANS_CHARTS = (
    Chart("cycle_length_ms", ("apd90_long_ms", "apd90_short_ms"), "Cycle length (ms)", "APD90, long and short (ms)"),
    Chart("cycle_length_ms", ("calcium_alternans_ratio",), "Cycle length (ms)", "Calcium alternans ratio"),
)
POPULATION_CHARTS = (
    Chart("apd90_ms", (), "APD90 (ms)", "Models", "histogram"),
    Chart("apd90_ms", ("calcium_peak_millimolar",), "APD90 (ms)", "Calcium peak (mM)", "scatter"),
)


@dataclass(frozen=True)
class CellProtocol:
    function: Callable[..., Any]
    help: str
    charts: tuple[Chart, Chart]
    options: dict[str, Any] = field(default_factory=dict)
    takes_cycle_length: bool = True

    def get_options(self, cycle_length: float) -> dict[str, Any]:
        return self.options | ({"cycle_length": cycle_length} if self.takes_cycle_length else {})


CELL_PROTOCOLS = {
    "Steady state": CellProtocol(
        pace_to_steady_state, "Pace until every state repeats, and show two beats.", TRACE_CHARTS, {"beat_count": 2}
    ),
    "S1-S2 restitution": CellProtocol(
        measure_restitution,
        "APD90 and conduction velocity of one premature beat after a train, on a cable.",
        RESTITUTION_CHARTS,
        {"protocol": "s1s2"},
    ),
    "Dynamic restitution": CellProtocol(
        measure_restitution,
        "APD90 and conduction velocity of trains at falling cycle lengths, on a cable.",
        RESTITUTION_CHARTS,
        {"protocol": "dynamic"},
    ),
    "Alternans": CellProtocol(
        scan_alternans, "Pace at falling cycle lengths until capture is lost.", ALTERNANS_CHARTS, {}, False
    ),
    "Population": CellProtocol(
        pace_population, "Pace 100 models with log-normal factors on all currents.", POPULATION_CHARTS
    ),
}


@dataclass(frozen=True, eq=False)
class ProtocolResult:
    """The `table` of one of the `CELL_PROTOCOLS`. Its column `cell` is "control" or "treated"."""

    name: str
    treatment: Treatment
    cycle_length: float
    table: "pd.DataFrame"

    @classmethod
    def compute(
        cls, name: str, treatment: Treatment, cycle_length: float, progress: Reporter = ignore_progress
    ) -> Self:
        protocol = CELL_PROTOCOLS[name]
        options, cells = protocol.get_options(cycle_length), treatment.get_compared_cells()
        outputs = {
            side: protocol.function(cell, **options, progress=scale_progress(progress, index, len(cells)))
            for index, (side, cell) in enumerate(cells.items())
        }
        return cls(name, treatment, cycle_length, join_outputs(outputs))

    @property
    def title(self) -> str:
        pacing = f" at {self.cycle_length:g} ms" * CELL_PROTOCOLS[self.name].takes_cycle_length
        return f"{self.name}{pacing}: {self.treatment.describe_cell()}"

    def format_call(self, cell: str) -> str:
        """Return the expression that computes this result for the variable named `cell`."""
        protocol = CELL_PROTOCOLS[self.name]
        module = "cv.analysis" if protocol.function.__module__.startswith("cardioviz.analysis") else "cv"
        keywords = [f"{name}={value!r}" for name, value in protocol.get_options(self.cycle_length).items()]
        return f"{module}.{protocol.function.__name__}({', '.join([cell, *keywords])})"


def join_outputs(outputs: "dict[str, Movie | pd.DataFrame]") -> "pd.DataFrame":
    """Return the tables or single-cell traces of each side as one table."""
    import pandas as pd

    def convert_output(output: "Movie | pd.DataFrame") -> "pd.DataFrame":
        if not isinstance(output, Movie):
            return output
        calcium = {"calcium_micromolar": 1000 * output["calcium"].ravel()} if "calcium" in output.fields else {}
        return pd.DataFrame({"time_ms": output.time - output.time[0], "voltage_mv": output.voltage.ravel()} | calcium)

    tables = {side: convert_output(output) for side, output in outputs.items()}
    return pd.concat(tables, names=["cell"]).reset_index("cell").reset_index(drop=True)
