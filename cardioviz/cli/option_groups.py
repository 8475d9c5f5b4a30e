"""Option groups that build a tissue, a cell model, an initial condition and stimuli."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from cardioviz.cells.aliev_panfilov import PRESETS, AlievPanfilov
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, Seed
from cardioviz.geometry.masks import read_mask
from cardioviz.geometry.tissue import Fibrosis, Tissue, Twist
from cardioviz.movies.loading import RUN_SUFFIXES, read_movie
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus
from cardioviz.simulation.initial_conditions import INITIAL_CONDITIONS, make_initial_state
from cardioviz.simulation.protocols import pacing, s1s2
from cardioviz.storage.arrays import read_array

Preset = Literal[*PRESETS]  # type: ignore[valid-type]
MASK_HELP = "A .npy, TIFF or image that is white or nonzero"


@dataclass(frozen=True)
class TissueAndCell:
    preset: Annotated[Preset | None, Parameter("Preset", "The cell's parameters; chaotic if not given.")] = None
    size: Annotated[int | None, Parameter("Size", "Pixels along each side of the sheet; 128 if not given.")] = None
    mask: Annotated[Path | None, Parameter("Mask", f"{MASK_HELP} on tissue.")] = None
    scar: Annotated[Path | None, Parameter("Scar", f"{MASK_HELP} on scar.")] = None

    def build(self, cell: dict[str, Any], previous_run: Movie | None = None) -> tuple[Tissue, AlievPanfilov]:
        """Return the tissue and the model. Options that are not set take their values from `previous_run`."""
        if previous_run and previous_run.time_unit == "ms":
            raise InputError("--start is a run of a loaded cell. Continue it with `cardioviz simulate`.")
        if self.mask and self.size is not None:
            raise InputError("--mask sets the size already. Omit --size.")
        scar = read_mask(self.scar) if self.scar else None
        tissue = previous_run.tissue if previous_run else Tissue.sheet() if scar is None else Tissue(np.ones_like(scar))
        if self.mask:
            mask = read_mask(self.mask)
            tissue = replace(tissue, mask=mask) if mask.shape == tissue.shape else Tissue(mask, tissue.spacing)
        elif self.size is not None:
            tissue = replace(tissue, mask=Tissue.sheet(self.size).mask)
        if scar is not None:
            tissue = tissue.with_scar(scar)
        preset = AlievPanfilov.preset(self.preset or "chaotic")
        model = previous_run.model if previous_run and not self.preset else preset
        return tissue, replace(model, **cell)


@dataclass(frozen=True)
class TissueStructure:
    """The options that only the solver supports."""

    layers: Annotated[int | None, Parameter("Layers", "Stack the sheet into a bulk with rotating fibres.")] = None
    twist: Twist = 90.0
    fibres: Annotated[Path | None, Parameter("Fibres", "A .npy file of (*grid, ndim) vectors, in axis order.")] = None
    fibrosis: Fibrosis = 0.0
    seed: Seed = 0

    def build(self, tissue: Tissue, grid: dict[str, Any]) -> Tissue:
        if self.layers is not None:
            bulk = Tissue.bulk((self.layers, *tissue.shape), self.twist)  # type: ignore[arg-type]
            tissue = replace(bulk, mask=bulk.mask & tissue.mask)
        if self.fibres:
            tissue = replace(tissue, fibres=read_array(self.fibres))
        if self.twist != TissueStructure.twist and (self.layers is None or self.fibres):
            raise InputError("--twist shapes the fibres that --layers makes. Add --layers, and no --fibres.")
        if tissue.fibres is None and "d_across" in grid:
            raise InputError("--d-across needs fibres. Add --layers or --fibres.")
        return replace(tissue, **grid).with_fibrosis(self.fibrosis, self.seed)


@dataclass(frozen=True)
class InitialCondition:
    start: Annotated[str | None, Parameter("Start", f"{', '.join(INITIAL_CONDITIONS)}, or a saved run.")] = None
    seed: Seed = 0

    def load_previous_run(self) -> Movie | None:
        if not (self.start and (suffix := Path(self.start).suffix.lower())):
            return None
        if suffix not in RUN_SUFFIXES or (movie := read_movie(Path(self.start))).model is None:
            raise InputError(f"{self.start} does not hold the states of a cell. Write the run as .cardioviz or .npz.")
        return movie

    def make_state(self, tissue: Tissue, default: str = "spiral", model: CellModel | None = None) -> State:
        return make_initial_state(self.start or default, tissue, self.seed, model)


@dataclass(frozen=True)
class PacingProtocol:
    beats: Annotated[int | None, Parameter("Beats", "Pace this many times, from rest unless --start is given.")] = None
    period: Annotated[float, Parameter("Period", "Cycle length; with --cell, 1000 ms if not given.")] = 100.0
    electrode: Annotated[Path | None, Parameter("Electrode", f"{MASK_HELP} where to pace; else the left edge.")] = None
    s2: Annotated[float | None, Parameter("S2", "Delay of a stimulus in the upper left quadrant.")] = None

    def make_stimuli(self, tissue: Tissue, edge: np.ndarray) -> list[Stimulus]:
        if self == PacingProtocol():
            return []
        if self.beats is None and self.period != PacingProtocol.period:
            raise InputError("--period needs --beats, the number of times to pace.")
        electrode = read_mask(self.electrode) if self.electrode else edge
        if electrode.shape == tissue.shape[1:]:
            electrode = np.broadcast_to(electrode, tissue.shape)
        beats = 1 if self.beats is None else self.beats
        if self.s2 is None:
            return pacing(electrode, self.period, beats)
        quadrant = np.zeros(tissue.shape, bool)
        quadrant[..., : tissue.shape[-2] // 2, : tissue.shape[-1] // 2] = True
        return s1s2(electrode, quadrant, self.s2, self.period, beats)
