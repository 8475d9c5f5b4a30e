"""An ECG as a table, or on paper."""

from pathlib import Path
from typing import TYPE_CHECKING

from cardioviz.analysis.tables import write_table
from cardioviz.storage.atomic import require_writable, write_atomically
from cardioviz.viz.ecg_paper import plot_ecg

if TYPE_CHECKING:
    import pandas as pd

ECG_SUFFIXES = (".csv", ".pdf", ".svg", ".png")


def write_ecg(ecg: "pd.DataFrame", path: Path, overwrite: bool) -> None:
    require_writable(path, ECG_SUFFIXES, overwrite)
    if path.suffix.lower() == ".csv":
        write_table(ecg, path, overwrite)
        return
    import matplotlib

    figure = plot_ecg(ecg)
    with write_atomically(path, overwrite) as temporary_path, matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(temporary_path, format=path.suffix[1:].lower(), dpi=300)
