"""CSV output of tables, and the summary of a sweep."""

import io
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from cardioviz.analysis.maps import Map
from cardioviz.core.errors import InputError
from cardioviz.storage import tables
from cardioviz.storage.files import translate_read_errors

if TYPE_CHECKING:
    import pandas as pd

REGIMES = ("dies", "steady", "breaks")
SWEEP_COLUMNS = ("survived", "survival_ms", "rotors", "births_per_s", "frequency_hz")
BREAKUP_RATE = 0.5  # new rotors a second: about one in five rotations
DEFAULT_SWEEP_PATH = Path(__file__).with_name("sweep.csv")


def write_table(table: "pd.DataFrame | Map", path: str | Path, overwrite: bool = False) -> None:
    """Write a table, or a map's table, as CSV.

    Parameters
    ----------
    table : DataFrame or Map
        Any verdict becomes the columns `trust` and `trust_reason`.
    path : str or Path
        A .csv name.
    overwrite : bool
        Whether to replace an existing file.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.write_table(cv.analysis.apd(movie), "apd.csv")
    """
    tables.write_table(table.table() if isinstance(table, Map) else table, path, overwrite)


def _read_sweep(path: Path) -> "pd.DataFrame":
    """Read a sweep's CSV file, also as a spreadsheet saves it."""
    import pandas as pd

    content = path.read_bytes()
    lines = content.decode(json.detect_encoding(content), "replace").splitlines() or [""]
    start = next((index for index, line in enumerate(lines) if "survival" in line.lower()), 0)
    delimiter, text = max(",;\t|", key=lines[start].count), "\n".join(lines[start:])
    decimal = "," if re.search(r'"\d+,\d' if delimiter == "," else r"\d,\d", text) else "."
    table = pd.read_csv(io.StringIO(text), sep=delimiter, decimal=decimal, skipinitialspace=True, index_col=False)
    return table.dropna(how="all").infer_objects()


def regimes(sweep: "pd.DataFrame | str | Path") -> "pd.DataFrame":
    """Summarise a sweep, with a row for each combination of its swept values, such as k and eps0.

    The columns are the fractions of runs that terminate (`dies`), keep `steady` rotors or break up (`breaks`); the most
    frequent of these as `regime`; the mean survival time; and the mean rotor count and frequency of survivors.

    Parameters
    ----------
    sweep : DataFrame, str or Path
        A result of `sweep`, or its CSV file.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> len(cv.analysis.regimes(cv.analysis.sweep(tissue, model, k=[7, 8], runs=1, duration=40)))
    2
    """
    import pandas as pd

    name = "The table" if isinstance(sweep, pd.DataFrame) else Path(sweep).name
    if not isinstance(sweep, pd.DataFrame):
        with translate_read_errors(Path(sweep)):
            sweep = _read_sweep(Path(sweep))
    known = ("k", "eps0", "run", *SWEEP_COLUMNS)
    sweep = sweep.rename(columns=lambda label: key if (key := "_".join(str(label).lower().split())) in known else label)
    if sweep.columns.has_duplicates:
        raise InputError(f"{name} has several columns named {sweep.columns[sweep.columns.duplicated()][0]}. Keep one.")
    is_loaded_cell = "run" in sweep and not {"k", "eps0"} & set(sweep)
    axes = list(sweep.columns[: list(sweep).index("run")]) if is_loaded_cell else ["k", "eps0"]
    if invalid := [own for own in (*axes, *SWEEP_COLUMNS) if own not in sweep or sweep[own].dtype.kind not in "bif"]:
        raise InputError(f"{name} has no numbers for {', '.join(invalid)}. Give a sweep's table.")
    if sweep[[*axes, "survived"]].isna().any(axis=None) or sweep.empty:
        raise InputError(f"{name} has no runs, or some without {', '.join(axes) or 'run'} or survived.")
    survived, breaks_up = sweep["survived"].astype(bool), sweep["births_per_s"] > BREAKUP_RATE
    columns = dict(zip(REGIMES, (~survived, survived & ~breaks_up, survived & breaks_up), strict=True))
    columns |= {"survival_ms": sweep["survival_ms"]} | {c: sweep[c].where(survived) for c in ("rotors", "frequency_hz")}
    groups = pd.DataFrame(columns).groupby([sweep[axis] for axis in axes] or (lambda _: 0))
    summary = groups.mean()
    summary.insert(0, "regime", summary[list(REGIMES)].idxmax(axis=1))
    summary.insert(0, "runs", groups.size())
    return summary.reset_index(drop=not axes)
