"""Programmed stimulation at many sites, with the journal and the cluster of the sweeps."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.analysis.ensembles import compute_digest
from cardioviz.analysis.episodes import FollowUp
from cardioviz.analysis.induction import Extrastimuli, induce_arrhythmia
from cardioviz.analysis.journal import resume_journal
from cardioviz.analysis.maps import Grid, Map
from cardioviz.analysis.runs import iterate_cluster_outcomes
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.geometry.tissue import Tissue
from cardioviz.simulation.heart.activation import BeatCount, CycleLength
from cardioviz.simulation.ionic.conduction import calibrate_tissue

if TYPE_CHECKING:
    import pandas as pd

SiteCount = Annotated[int, Parameter("Sites", "Number of evenly spread pacing sites.", 1, 10_000)]
POSITION_COLUMNS = ["x_mm", "y_mm", "z_mm"]
OUTCOME_COLUMNS = ["outcome", "extrastimuli", "last_coupling_ms", "activity_ms", "cycle_length_ms"]


@validate_arguments
def sweep_pacing_sites(
    tissue: Tissue,
    cell: IonicModel,
    sites: ArrayLike | None = None,
    site_count: SiteCount = 8,
    extrastimuli: Extrastimuli = 3,
    cycle_length: CycleLength = 500.0,
    beat_count: BeatCount = 2,
    duration: FollowUp = 1500.0,
    *,
    address: str | None = None,
    journal: str | Path | None = None,
    progress: Reporter = ignore_progress,
) -> "pd.DataFrame":
    """Run `induce_arrhythmia` at each of several sites.

    Parameters
    ----------
    tissue : Tissue
        In mm, with a velocity or a diffusivity.
    cell : IonicModel
        From `load_cell_model` or `assign_apd`.
    sites : array_like, optional
        Rows of (x, y, z), as in `tissue.coordinates`.
    site_count : int
        Number of evenly spread sites, if `sites` is not given.
    extrastimuli : int
        The most premature beats to give, up to three.
    cycle_length : float
        Time between the beats of the train, in ms.
    beat_count : int
        Number of beats in the train.
    duration : float
        Re-entry that lasts this long after the last stimulus, in ms, is sustained.
    address : str, optional
        The scheduler of a Dask cluster to run on.
    journal : str or Path, optional
        A file of finished sites, from which an interrupted sweep resumes.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    DataFrame
        A row for each site, with its position and the measures of its `Episode`.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((9, 9), diffusivity=0.2), cv.load_cell_model("mitchell-schaeffer")
    >>> cv.analysis.sweep_pacing_sites(tissue, cell, site_count=2, extrastimuli=1).outcome.tolist()
    ['normal', 'normal']
    """
    import pandas as pd

    tissue = calibrate_tissue(tissue, cell)
    points = _spread_sites(tissue, site_count) if sites is None else tissue.parse_points(sites, "sites")
    protocol = {"extrastimuli": extrastimuli, "cycle_length": cycle_length, "beat_count": beat_count}
    protocol["duration"] = duration
    header = protocol | {"sites": points.tolist(), "tissue": compute_digest(tissue), "model": compute_digest(cell)}
    rows: dict[int, list[Any]] = {}
    append_entry = resume_journal(Path(journal), header, rows.__setitem__) if journal else lambda *entry: None
    specs = iter([(row, point) for row, point in enumerate(points) if row not in rows])
    run: Any = _iterate_sites
    if address:
        run = functools.partial(iterate_cluster_outcomes, address, iterate=_iterate_sites, runs_per_task=1)
    settings = functools.partial(induce_arrhythmia, tissue, cell, **protocol)  # type: ignore[arg-type]
    with contextlib.closing(run(settings, specs, lambda: progress(Progress(len(rows) / len(points))))) as stream:
        for row, outcome in stream:
            append_entry(row, outcome)
            rows[row] = outcome
    progress(Progress(1.0))
    table = pd.DataFrame(points, columns=POSITION_COLUMNS)
    return table.join(pd.DataFrame([rows[row] for row in table.index], columns=OUTCOME_COLUMNS))


def map_inducibility(tissue: Tissue, table: "pd.DataFrame") -> Map:
    """Map how long re-entry lasts when it is induced from each node's nearest pacing site.

    Parameters
    ----------
    tissue : Tissue
        The one that was paced.
    table : DataFrame
        From `sweep_pacing_sites`.

    Returns
    -------
    Map
        In ms after the last stimulus: 0 without re-entry, and about the sweep's `duration` where it is sustained.

    Examples
    --------
    >>> tissue, cell = cv.Tissue.from_size((9, 9), diffusivity=0.2), cv.load_cell_model("mitchell-schaeffer")
    >>> table = cv.analysis.sweep_pacing_sites(tissue, cell, site_count=1, extrastimuli=1)
    >>> float(cv.analysis.map_inducibility(tissue, table).values.max())
    0.0
    """
    if missing := [name for name in POSITION_COLUMNS + OUTCOME_COLUMNS if name not in getattr(table, "columns", ())]:
        raise InputError(f"table lacks the columns {', '.join(missing)}. Pass a table from sweep_pacing_sites.")
    sites = tissue.parse_points(table[POSITION_COLUMNS], "table")
    durations = np.where(table["outcome"].isin(["sustained", "non-sustained"]), table["activity_ms"], 0)
    values = np.zeros(tissue.shape)
    values[tissue.mask] = durations[
        scipy.spatial.KDTree(sites).query(tissue.locate_nodes(np.flatnonzero(tissue.mask)))[1]
    ]
    return Map.from_flat("Duration of re-entry", values, "ms", Grid(tissue.mask, tissue.voxel_mm, tissue))


def _iterate_sites(
    induce: Callable[..., Any], specs: Iterable[tuple[int, np.ndarray]], heartbeat: Callable[[], None] = lambda: None
) -> Generator[tuple[int, list[Any]]]:
    for row, site in specs:
        episode = induce(site, progress=lambda _: heartbeat())
        couplings = len(episode.couplings), (np.nan, *episode.couplings)[-1]
        yield row, [episode.outcome, *couplings, episode.activity_ms, episode.cycle_length_ms]


def _spread_sites(tissue: Tissue, count: int) -> np.ndarray:
    """Return `count` nodes, each the furthest from those before it."""
    nodes = np.flatnonzero(tissue.mask)
    points = tissue.locate_nodes(nodes[:: 1 + len(nodes) // 20_000])
    distances, sites = np.linalg.norm(points - points.mean(0), axis=1), []
    for index in range(count):
        sites.append(points[distances.argmax()])
        distances = np.minimum(distances if index else np.inf, np.linalg.norm(points - sites[-1], axis=1))
    return np.array(sites)
