"""Runs the experiments, and writes their report."""

from collections.abc import Callable
from pathlib import Path

from cardioviz.core.errors import InputError, OutOfRangeError
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.networks.catalogue import find_weights
from cardioviz_training.experiments import forecasts, generation, inpainting
from cardioviz_training.experiments.study import Study
from cardioviz_training.report import Section

HEADING = """# The wave networks on new simulations

The figures are those of Baranwal, Lebert and Christoph (2023). Errors are of u. `low` and `high` bound a 95% interval,
from a bootstrap over the cases, as do the bands. `reference` is the shipped network's score at the end of its
training, on other cases."""
EXPERIMENTS: dict[str, tuple[str, str, Callable[[Study, Section], None]]] = {
    "3": ("Figure 3: error by depth", "bulk", inpainting.evaluate_reconstruction),
    "4": ("Figure 4: inpainting", "sheet", inpainting.evaluate_inpainting),
    "5": ("Figure 5: hearts", "heart", generation.evaluate_hearts),
    "6": ("Figure 6: forecasts", "sheet", forecasts.evaluate_forecasts),
    "7": ("Figure 7: self-termination", "sheet", generation.evaluate_termination),
    "8": ("Figure 8: the (k, ε0) grid", "sheet", generation.evaluate_parameter_grid),
    "cells": ("The weights' own range of cells", "sheet", forecasts.evaluate_cell_range),
    "scars": ("Fine scars", "sheet", forecasts.evaluate_scars),
}


def evaluate(directory: Path, study: Study, progress: Reporter = ignore_progress) -> Path:
    """Write report.md, with its figures and tables, into `directory`."""
    names = [study.only] if study.only else list(EXPERIMENTS)
    weights = {kind: find_weights(kind, getattr(study, kind)) for kind in ("sheet", "bulk", "heart")}
    if directory.is_file():
        raise InputError(f"{directory} is a file. Give a directory for the report.")
    directory.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        title, kind, experiment = EXPERIMENTS[name]
        section = Section(directory, f"figure-{name}", title)
        tested = weights[kind]
        section.add_text(f"Weights: {tested.path.name}, SHA-256 {tested.checksum[:12]}. Seed {study.seed}.")
        try:
            experiment(study, section)
        except OutOfRangeError as error:
            section.add_text(f"Skipped: the cells of Baranwal et al. are outside the range of these weights. {error}")
        path = section.write(HEADING)
        progress(Progress((index + 1) / len(names)))
    return path
