"""Populations of cell models, and their response to a drug."""

import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.analysis.trace_beats import find_captured_beats
from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.reference import measure_apd
from cardioviz.core.arrays import as_numbers
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, Seed, validate_arguments
from cardioviz.core.progress import Reporter, ignore_progress, scale_progress
from cardioviz.movies.state import State
from cardioviz.simulation.ionic.cable import compute_voltage_level
from cardioviz.simulation.ionic.pacing import BeatCount, CycleLength, arrange_population, pace_cell
from cardioviz.simulation.ionic.runs import CAPTURE_MARGIN

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS, DEFAULT_MODEL_COUNT, BATCH_SIZE, FRAME_MS = 1_000_000, 100, 512, 0.2
ModelCount = Annotated[int | None, Parameter("Models", "Number of models with random factors.", 1, MAX_ROWS)]
Sigma = Annotated[float, Parameter("Sigma", "Standard deviation of the factors' logarithm.", 0, 2, step=0.05)]


def draw_factors(names: Iterable[str], sigma: float, seed: int, count: int) -> dict[str, np.ndarray]:
    """Return log-normal factors with a median of 1. A larger `count` extends the same population."""
    names = list(names)
    return dict(zip(names, np.random.default_rng(seed).lognormal(0, sigma, (count, len(names))).T, strict=True))


def require_complete_drug(concentrations: ArrayLike | None, potencies: Mapping[str, Any] | None) -> None:
    if (concentrations is None) != (not potencies):
        raise InputError("A drug needs both concentrations and potencies, such as {'IKr': (IC50, Hill)}.")


@validate_arguments
def pace_population(
    cell: IonicModel,
    model_count: ModelCount = None,
    sigma: Sigma = 0.2,
    seed: Seed = 0,
    cycle_length: CycleLength = 1000.0,
    beat_count: BeatCount = 100,
    *,
    currents: str | Iterable[str] | None = None,
    factors: Mapping[str, ArrayLike] | None = None,
    concentrations: ArrayLike | None = None,
    potencies: Mapping[str, float | tuple[float, float]] | None = None,
    state: State | None = None,
    progress: Reporter = ignore_progress,
) -> "pd.DataFrame":
    """Pace a population of models, at each concentration of any drug, and measure the last beat of each.

    The stimulus is that of `pace_cell`, raised if need be to twice the threshold charge of the unchanged cell.

    Parameters
    ----------
    cell : IonicModel
        From `load_cell_model`. Parameters that are arrays make it a population by themselves.
    model_count : int, optional
        Number of models with random factors. By default 100, or none if `factors`, arrays or only a drug are given.
    sigma : float
        Standard deviation of the natural logarithm of the random factors, whose median is 1.
    seed : int
        The same seed gives the same result.
    cycle_length : float
        Time from one beat to the next, in ms.
    beat_count : int
        Number of beats, the measured one included.
    currents : str or iterable of str, optional
        The currents that get random factors. By default, all.
    factors : mapping or DataFrame, optional
        For some currents, the factor of each model, in place of random ones.
    concentrations : array_like, optional
        Of a drug, in the unit of `potencies`. Every model is paced at each.
    potencies : mapping, optional
        For each blocked current, its IC50 or (IC50, Hill coefficient), as in `block_currents`.
    state : State, optional
        The start of every model, as one paced cell. By default, the model's initial values.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    DataFrame
        A row for each `model` and `concentration`, with factors such as `IKr_factor`; `captured`; `repolarised`, which
        is by the end of the cycle; `apd90_ms`, NaN unless both hold; `resting_potential_mv`, the lowest voltage;
        `peak_potential_mv`; and `calcium_peak_millimolar`, NaN in a model without calcium.

    Examples
    --------
    >>> cell = cv.load_cell_model("mitchell-schaeffer")
    >>> table = cv.analysis.pace_population(cell, concentrations=[0, 1, 3], potencies={"Iin": 10})
    >>> table.apd90_ms.is_monotonic_decreasing
    True
    """
    import pandas as pd

    tissue, cell = arrange_population(cell)
    require_complete_drug(concentrations, potencies)
    doses = np.ravel(as_numbers(0 if concentrations is None else concentrations, "concentrations")).astype(float)
    is_random = model_count is not None or currents is not None
    if factors is not None and is_random:
        raise InputError("factors gives the models already. Omit model_count and currents.")
    if is_random or (factors is None and cell.is_uniform and not potencies):
        names = cell.currents if currents is None else [currents] if isinstance(currents, str) else currents
        factors = draw_factors(names, sigma, seed, model_count or DEFAULT_MODEL_COUNT)
    given = {} if factors is None else {name: np.ravel(as_numbers(own, name)) for name, own in factors.items()}
    if len(sizes := {tissue.mask.size, *map(len, given.values())} - {1}) > 1:
        raise InputError(f"Each array must have one value for each model, but their lengths are {sorted(sizes)}.")
    count = max(sizes, default=1)
    if not 0 < count * len(doses) <= MAX_ROWS:
        raise InputError(f"This population has {count * len(doses):,} rows, but must have 1 to {MAX_ROWS:,}.")
    models, dose_indices = np.divmod(np.arange(count * len(doses)), len(doses))

    def expand(values: Any) -> np.ndarray:
        return np.broadcast_to(np.ravel(values), count)[models]

    cell = cell.transform_maps(expand).scale_currents(**{name: expand(values) for name, values in given.items()})
    table = pd.DataFrame({"model": models})
    for values, suffix in ((cell.factors, "_factor"), (cell.constants, "")):
        table = table.assign(**{name + suffix: own for name, own in values.items() if np.ndim(own)})
    if potencies:
        table["concentration"] = doses[dose_indices]
        cell = cell.block_currents(doses[dose_indices], **potencies)
    batches = []
    for first in range(0, len(table), BATCH_SIZE):
        batch = cell.transform_maps(lambda values: values[first : first + BATCH_SIZE])  # noqa: B023
        report = scale_progress(progress, first / BATCH_SIZE, np.ceil(len(table) / BATCH_SIZE))
        batches.append(pd.DataFrame(_measure_last_beat(batch, cycle_length, beat_count, state, report)))
    return table.join(pd.concat(batches, ignore_index=True))


def _measure_last_beat(
    cell: IonicModel, cycle_length: float, beat_count: int, state: State | None, progress: Reporter
) -> dict[str, np.ndarray]:
    # A file's own pulse may be just above the threshold, and would then fail in many models of a population.
    current = max(cell.profile.current, CAPTURE_MARGIN * cell.profile.threshold / cell.profile.duration)
    pace = functools.partial(pace_cell, cell, cycle_length, current=current)
    if beat_count > 1:
        state = pace(beat_count - 1, cycle_length, state=state, progress=progress)[-1]
    movie = pace(1, FRAME_MS, state=state)
    voltage = movie.voltage[:, 0]
    apds = np.array([measure_apd(trace, FRAME_MS) for trace in voltage.T])
    is_captured = find_captured_beats(voltage, cell, movie.stimuli[0])
    is_repolarised = (voltage[-1] < compute_voltage_level(cell, 0.3)) & (np.isfinite(apds) | ~is_captured)
    calcium = movie["calcium"][:, 0].max(0) if "calcium" in movie.fields else np.full(len(apds), np.nan)
    return {
        "captured": is_captured,
        "repolarised": is_repolarised,
        "apd90_ms": np.where(is_captured & is_repolarised, apds, np.nan),
        "resting_potential_mv": voltage.min(0),
        "peak_potential_mv": voltage.max(0),
        "calcium_peak_millimolar": calcium,
    }
