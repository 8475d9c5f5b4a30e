"""The configuration that all experiments share: their size, seed and the weights under test."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

import cardioviz as cv
from cardioviz.core.parameters import Device, Parameter, Seed, validate_values
from cardioviz.inference.generate import STEPS, Steps

RUN_COUNTS = {"quick": 8, "paper": 500}
FIGURES = ("3", "4", "5", "6", "7", "8", "cells", "scars")
WEIGHTS_HELP = "Weights of the {} network, in place of the shipped ones."


@dataclass(frozen=True)
class Study:
    size: Annotated[Literal["quick", "paper"], Parameter("Size", "quick suits a CPU, and paper a GPU.")] = "quick"
    runs: Annotated[int | None, Parameter("Runs", "Cases for each point, in place of the size's.", low=2)] = None
    only: Annotated[Literal[*FIGURES] | None, Parameter("Only", "One figure, to add to the report.")] = None  # type: ignore[valid-type]
    sheet: Annotated[Path | None, Parameter("Sheet", WEIGHTS_HELP.format("sheet"))] = None
    bulk: Annotated[Path | None, Parameter("Bulk", WEIGHTS_HELP.format("bulk"))] = None
    heart: Annotated[Path | None, Parameter("Heart", WEIGHTS_HELP.format("heart"))] = None
    steps: Steps = STEPS
    seed: Seed = 8000
    device: Device = "auto"

    def __post_init__(self) -> None:
        validate_values(type(self), vars(self))

    @property
    def run_count(self) -> int:
        return self.runs or RUN_COUNTS[self.size]

    def get_options(self, network: str) -> dict[str, Any]:
        """Return the keyword arguments that select the weights of `network` and the device."""
        return {"weights": getattr(self, network), "device": self.device}

    def generate_clip(self, tissue: cv.Tissue, model: cv.AlievPanfilov, seed: int) -> cv.GeneratedMovie:
        return cv.generate(tissue, model, seed=seed, method="network", steps=self.steps, **self.get_options("sheet"))


def compute_rms(values: np.ndarray, axis: Any = (-2, -1)) -> np.ndarray:
    return np.sqrt(np.square(values).mean(axis))


def plot_frame(axes: Any, u: np.ndarray, title: str = "") -> None:
    axes.imshow(u, "magma", vmin=0, vmax=1)
    axes.set(title=title, xticks=[], yticks=[])
