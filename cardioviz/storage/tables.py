"""Tables as CSV."""

from pathlib import Path
from typing import TYPE_CHECKING

from cardioviz.core.trust import get_trust
from cardioviz.storage.atomic import require_writable, write_atomically

if TYPE_CHECKING:
    import pandas as pd


def write_table(table: "pd.DataFrame", path: str | Path, overwrite: bool = False) -> None:
    """Write `table` as CSV. A string that a spreadsheet would run as a formula is prefixed with an apostrophe.

    A table with a verdict gains the column `trust`, and in its first row `trust_reason`.
    """
    if trust := get_trust(table):
        reasons = [trust.reason, *[""] * len(table)][: len(table)]
        table = table.assign(trust="accepted" if trust.accepted else "rejected", trust_reason=reasons)
    require_writable(Path(path), (".csv",), overwrite)
    with write_atomically(Path(path), overwrite) as draft:
        table.replace(r"^(?=[=+\-@\t\r])", "'", regex=True).to_csv(draft, index=False, float_format="%.8g")
