"""Markdown reports. Each section writes its own files, and report.md joins all sections in the directory."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cardioviz.storage.atomic import write_atomically

RESAMPLES = 1000


def compute_bootstrap_interval(
    values: ArrayLike, statistic: Callable[[np.ndarray], Any] = np.mean
) -> tuple[Any, Any, Any]:
    """Return `statistic` of independent cases, and the bounds of its 95% percentile bootstrap interval."""
    cases = np.asarray(values)
    draws = np.random.default_rng(0).integers(len(cases), size=(RESAMPLES, len(cases)))
    low, high = np.nanquantile([statistic(cases[draw]) for draw in draws], [0.025, 0.975], axis=0)
    return statistic(cases), low, high


def plot_mean_curve(axes: Any, x: ArrayLike, curves: ArrayLike, label: str) -> None:
    """Plot the mean of `curves`, with its bootstrap interval as a band."""
    mean, low, high = compute_bootstrap_interval(curves, lambda cases: cases.mean(0))
    (line,) = axes.plot(x, mean, label=label)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def _format_table(table: pd.DataFrame) -> str:
    cells = table.map(
        lambda value: "" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)
    )
    rows = [list(table.columns), ["---"] * table.shape[1], *cells.to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


class Section:
    """One section of a report. Sections are sorted by `name`."""

    def __init__(self, directory: Path, name: str, title: str) -> None:
        self.directory, self.name, self._paragraphs = directory, name, [f"## {title}"]
        self._scores: list[dict[str, Any]] = []

    def add_text(self, text: str) -> None:
        self._paragraphs.append(text)

    def add_table(self, table: pd.DataFrame) -> None:
        self.add_text(_format_table(table))
        with write_atomically(self.directory / f"{self.name}.csv", overwrite=True) as temporary:
            table.to_csv(temporary, index=False, float_format="%.5g")

    def add_score(
        self, measure: str, cases: ArrayLike, reference: float = np.nan, statistic: Callable[..., Any] = np.mean
    ) -> None:
        value, low, high = map(float, compute_bootstrap_interval(cases, statistic))
        row = {"measure": measure, "value": value, "low": low, "high": high, "cases": len(np.asarray(cases))}
        self._scores.append(row | {"reference": reference})

    @contextlib.contextmanager
    def add_figure(self, rows: int, columns: int, size: float = 3.4, **options: Any) -> Iterator[Any]:
        figure = Figure(figsize=(size * columns, 0.85 * size * rows), layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False, **options)
        name = f"{self.name}-{sum(text.startswith('![') for text in self._paragraphs) + 1}.png"
        with write_atomically(self.directory / name, overwrite=True) as temporary:
            figure.savefig(temporary, dpi=110)
        self.add_text(f"![]({name})")

    def write(self, heading: str) -> Path:
        if self._scores:
            self.add_table(pd.DataFrame(self._scores))
        with write_atomically(self.directory / f"{self.name}.section", overwrite=True) as temporary:
            temporary.write_text("\n\n".join(self._paragraphs), encoding="utf-8")
        sections = [path.read_text("utf-8") for path in sorted(self.directory.glob("*.section"))]
        with write_atomically(self.directory / "report.md", overwrite=True) as temporary:
            temporary.write_text("\n\n".join([heading, *sections]) + "\n", encoding="utf-8")
        return self.directory / "report.md"
