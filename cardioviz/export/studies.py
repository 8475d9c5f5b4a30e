"""A study's CSV table and PDF report."""

from pathlib import Path
from typing import Any

from cardioviz.analysis.studies import Study, measure_study
from cardioviz.core.progress import Progress, Reporter, ignore_progress, scale_progress
from cardioviz.storage.atomic import require_writable, write_atomically
from cardioviz.storage.tables import write_table

STUDY_SUFFIXES = (".csv", ".pdf")


def run_study(
    directory: str | Path,
    output: str | Path,
    *,
    overwrite: bool = False,
    progress: Reporter = ignore_progress,
    **options: Any,
) -> Study:
    """Measure every recording under a directory with `measure_study`, and write one CSV table and a PDF report.

    Parameters
    ----------
    directory : str or Path
        Searched recursively for camera files and directories of frames.
    output : str or Path
        A .csv or .pdf name. Both files are written, with this stem.
    overwrite : bool
        Whether to replace existing files.
    progress : callable, optional
        Receives a `Progress` before each channel and each page.
    **options
        The keywords of `measure_study`, such as `interval_ms` in ms and `pixel_mm` in mm.

    Returns
    -------
    Study
        Its `failures` are the recordings that could not be measured. They raise no error.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(32)
    >>> stimuli = [cv.Stimulus(tissue.coordinates[..., 0] < 2, time) for time in (10, 90, 170)]
    >>> cv.export(cv.simulate(tissue, cv.AlievPanfilov(), cv.rest(tissue), duration=250, stimuli=stimuli), "paced.tif")
    >>> cv.run_study(".", "study.csv", pixel_mm=0.5)
    Study(1 recordings, 0 failed, 3 beats)
    """
    require_writable(Path(output), STUDY_SUFFIXES, overwrite)
    table_path, report_path = get_study_paths(Path(output))
    for path in (table_path, report_path):
        require_writable(path, STUDY_SUFFIXES, overwrite)
    study = measure_study(directory, progress=scale_progress(progress, 0, 2), **options)
    with write_atomically(report_path, overwrite) as report, write_atomically(table_path, overwrite) as table:
        write_table(study.table, table)
        _write_report(study, report, scale_progress(progress, 1, 2))
    return study


def get_study_paths(output: Path) -> list[Path]:
    """Return the paths of the table and the report."""
    return [output if output.suffix.lower() == suffix else output.with_suffix(suffix) for suffix in STUDY_SUFFIXES]


def _write_report(study: Study, path: Path, progress: Reporter) -> None:
    import matplotlib.style
    from matplotlib.backends.backend_pdf import PdfPages

    from cardioviz.viz.study_pages import REPORT_STYLE, plan_pages

    pages = plan_pages(study)
    metadata = {"Title": "Optical mapping study", "Creator": f"cardioviz {study.version}"}
    with matplotlib.style.context(["default", REPORT_STYLE]), PdfPages(path, metadata=metadata) as report:
        for index, draw_page in enumerate(pages):
            progress(Progress(index / len(pages)))
            figure = draw_page()
            figure.text(
                0.96, 0.025, f"cardioviz {study.version}, page {index + 1} of {len(pages)}", ha="right", color="dimgray"
            )
            report.savefig(figure)
    progress(Progress(1))
