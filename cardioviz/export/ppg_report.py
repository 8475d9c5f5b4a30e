"""A PPG screening's PDF report."""

from pathlib import Path

from cardioviz.core.errors import InputError
from cardioviz.ppg.screening import Screening
from cardioviz.storage.atomic import require_writable, write_atomically


def write_ppg_report(result: Screening, path: str | Path, overwrite: bool = False) -> None:
    """Write a screening's findings, timeline, example windows, Poincaré plot and variability on one PDF page.

    Parameters
    ----------
    result : Screening
        From `cv.ppg.screen`.
    path : str or Path
        A .pdf name.
    overwrite : bool
        Whether to replace an existing file.

    Examples
    --------
    >>> cv.write_ppg_report(cv.ppg.screen(cv.ppg.simulate(minutes=5)), "night.pdf")
    """
    import matplotlib.style

    from cardioviz.viz.ppg_page import draw_screening_page
    from cardioviz.viz.study_pages import REPORT_STYLE

    if not isinstance(result, Screening):
        raise InputError(f"result must be a Screening, as from cv.ppg.screen(recording), not {type(result).__name__}.")
    require_writable(Path(path), (".pdf",), overwrite)
    with matplotlib.style.context(["default", REPORT_STYLE]), write_atomically(Path(path), overwrite) as draft:
        draw_screening_page(result).savefig(draft, format="pdf", dpi=300, metadata={"Title": "PPG screening"})
