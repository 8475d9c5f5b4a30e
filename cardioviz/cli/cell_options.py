"""Option groups that build a loaded cell model, a tissue in mm and their stimuli."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import cardioviz as cv
from cardioviz.cli.option_groups import InitialCondition, PacingProtocol, TissueStructure
from cardioviz.cli.options import parse_values, refuse_options
from cardioviz.core.parameters import Parameter
from cardioviz.geometry.masks import read_mask
from cardioviz.movies.stimulus import Current
from cardioviz.simulation.ionic.cross_field import make_edge_electrode

Assignments = list[str] | None
DEFAULT_SIZE_MM, DEFAULT_PERIOD_MS = "50,50", 1000.0
# Each option in model units, and what replaces it for a loaded cell.
REPLACEMENTS = {
    "size": "--size-mm Y,X",
    "layers": "--size-mm Z,Y,X",
    "twist": "--fibres",
    **dict.fromkeys(("d_along", "d_across"), "--diffusivity ALONG,ACROSS"),
    **dict.fromkeys(("preset", *cv.AlievPanfilov().parameters), "--scale or --set"),
    "longest": "--protocol dynamic --cycle-length",
    **dict.fromkeys(("shortest", "periods"), "--protocol dynamic --intervals"),
    "beats": "--beat-count",
}


def require_one_unit_system(is_loaded: bool, model_options: Iterable[str], physical_options: Iterable[str]) -> None:
    """Refuse the given options of the other unit system."""
    if not is_loaded:
        refuse_options(physical_options, "is for a cell model in ms and mm. Add --cell, as listed by `cardioviz cells`")
    for name in model_options if is_loaded else ():
        refuse_options([name], f"is for Aliev-Panfilov in model units. With a loaded cell, use {REPLACEMENTS[name]}")


@dataclass(frozen=True)
class LoadedCell:
    cell: Annotated[str | None, Parameter("Cell", "A name from `cardioviz cells`, or a .cellml or .mmt file.")] = None
    scale: Annotated[Assignments, Parameter("Scale", "CURRENT=FACTOR, such as IKr=0.5. May be repeated.")] = None
    set: Annotated[Assignments, Parameter("Set", "CONSTANT=VALUE, in the file's unit. May be repeated.")] = None
    block: Annotated[Assignments, Parameter("Block", "CURRENT=IC50 or CURRENT=IC50,HILL. May be repeated.")] = None
    concentration: Annotated[str | None, Parameter("Concentration", "Of the drug, in the unit of --block.")] = None

    def load(self, previous_run: cv.Movie | None = None) -> cv.IonicModel:
        """Return the cell of --cell, or else of `previous_run`, without the other options."""
        if previous_run and not isinstance(previous_run.model, cv.IonicModel):
            raise cv.InputError("--start is a run in model units, which a loaded cell cannot continue. Omit one.")
        if not (self.cell or previous_run):
            raise cv.InputError("--cell is missing. Give a .cellml or .mmt file, or a name from `cardioviz cells`.")
        return previous_run.model if previous_run and not self.cell else cv.load_cell_model(self.cell or "")

    def build_control(self, previous_run: cv.Movie | None = None) -> cv.IonicModel:
        """Return the cell without the drug."""
        constants, factors = (
            {name: _require_scalar(values, f"--{option} {name}") for name, values in self.parse(option).items()}
            for option in ("set", "scale")
        )
        return self.load(previous_run).replace_parameters(**constants).scale_currents(**factors)

    def add_drug(self, cell: cv.IonicModel) -> cv.IonicModel:
        if not (drug := self.parse_drug()):
            return cell
        return cell.block_currents(_require_scalar(drug["concentrations"], "--concentration"), **drug["potencies"])

    def build(self, previous_run: cv.Movie | None = None) -> cv.IonicModel:
        return self.add_drug(self.build_control(previous_run))

    def parse(self, option: str) -> dict[str, np.ndarray]:
        assignments = {}
        for text in (part for own in getattr(self, option) or () for part in re.split(r",(?=[^,]*=)", own)):
            name, separator, values = text.partition("=")
            if not separator or name in assignments:
                raise cv.InputError(f"Cannot parse --{option} {text}: NAME=VALUE is expected, once for each name.")
            assignments[name] = parse_values(values, f"--{option} {name}")
        return assignments

    def parse_drug(self) -> dict[str, Any]:
        """Return the keywords `concentrations` and `potencies`, or none."""
        if bool(self.block) != (self.concentration is not None):
            raise cv.InputError("A drug needs both --block CURRENT=IC50 and --concentration.")
        if self.concentration is None:
            return {}
        if any(":" in text for text in self.block or ()):
            raise cv.InputError("--block takes CURRENT=IC50 or CURRENT=IC50,HILL, and no range.")
        concentrations = parse_values(self.concentration, "--concentration", is_geometric=True)
        return {"concentrations": concentrations, "potencies": self.parse("block")}


def _require_scalar(values: np.ndarray, option: str) -> float:
    if len(values) != 1:
        raise cv.InputError(f"{option} takes one value here. `population` and `sweep` take several.")
    return float(values[0])


@dataclass(frozen=True)
class SavedStart:
    start: Annotated[Path | None, Parameter("Start", "Saved work, as of `pace`, to start from. It gives the cell.")] = (
        None
    )

    def load_run(self) -> cv.Movie | None:
        if self.start and not self.start.suffix:
            raise cv.InputError(f"--start {self.start} must be saved work, such as a .cardioviz file of `pace`.")
        return InitialCondition(self.start and str(self.start)).load_previous_run()  # type: ignore[arg-type]


@dataclass(frozen=True)
class PhysicalTissue:
    size_mm: Annotated[str | None, Parameter("Size", f"X, Y,X or Z,Y,X in mm; {DEFAULT_SIZE_MM} if not given.")] = None
    spacing: Annotated[
        float | None, Parameter("Spacing", "Between nodes: in mm with --cell, else in model units (1.25).")
    ] = None
    velocity: Annotated[str | None, Parameter("Velocity", "ALONG or ALONG,ACROSS in cm/s, without any drug.")] = None
    diffusivity: Annotated[str | None, Parameter("Diffusivity", "ALONG or ALONG,ACROSS in mm²/ms.")] = None

    def build(self, cell: cv.IonicModel, files: Mapping[str, Any], previous_run: cv.Movie | None = None) -> cv.Tissue:
        """Return the tissue, calibrated for `cell`. `files` holds any --mask, --scar, --fibres and --fibrosis."""
        if self.velocity and self.diffusivity:
            raise cv.InputError("--velocity sets the diffusivity already. Omit --diffusivity.")
        option = "velocity" if self.velocity else "diffusivity"
        values = parse_values(getattr(self, option), f"--{option}").tolist() if getattr(self, option) else []
        if len(values) > 2:
            raise cv.InputError(f"--{option} takes ALONG or ALONG,ACROSS, not {len(values)} values.")
        if previous_run and previous_run.tissue.mask.size > 1:
            given = [name for name in ("size_mm", "spacing") if getattr(self, name)] + ["mask"] * ("mask" in files)
            refuse_options(given, "cannot change the grid of --start. Omit it")
            tissue = previous_run.tissue
        elif not values:
            raise cv.InputError(f"{cell.name} needs --velocity in cm/s, such as 60,25, or --diffusivity in mm²/ms.")
        elif "mask" in files:
            if self.size_mm or self.spacing is None:
                raise cv.InputError("--mask needs --spacing, the size of its pixels in mm, and no --size-mm.")
            tissue = cv.Tissue(read_mask(files["mask"]), self.spacing, mm_per_unit=1.0)
        else:
            size = parse_values(self.size_mm or DEFAULT_SIZE_MM, "--size-mm")
            tissue = cv.Tissue.from_size(size, self.spacing, min(values) if self.diffusivity else None)
        if "scar" in files:
            tissue = tissue.with_scar(read_mask(files["scar"]))
        structure = {name: files[name] for name in ("fibres", "fibrosis", "seed") if name in files}
        tissue = TissueStructure(**structure).build(tissue, {})
        if values:
            tissue = tissue.assign_velocity(*values) if self.velocity else tissue.assign_diffusivity(*values)
        return cv.calibrate_tissue(tissue, cell)


@dataclass(frozen=True)
class PhysicalStimuli:
    current: Current = None
    pulse: Annotated[float | None, Parameter("Pulse", "Duration of each stimulus, in ms.")] = None
    cross_field: Annotated[bool | None, Parameter("Cross-field", "Induce re-entry; --s2 sets the coupling.")] = None

    def make_stimuli(
        self, tissue: cv.Tissue, cell: cv.IonicModel, protocol: dict[str, Any], state: cv.State | None
    ) -> list[cv.Stimulus]:
        """`protocol` holds the given options of `PacingProtocol`."""
        if self.cross_field:
            refuse_options(protocol.keys() - {"s2"}, "does not apply to --cross-field, which has one S1. Omit it")
            stimuli = cv.make_cross_field_stimuli(tissue, cell, protocol.get("s2"), state=state)
        elif protocol or self != PhysicalStimuli():
            if "period" in protocol and "beats" not in protocol:
                raise cv.InputError("--period needs --beats, the number of times to pace.")
            pacing = replace(PacingProtocol(beats=1, period=DEFAULT_PERIOD_MS), **protocol)
            stimuli = pacing.make_stimuli(tissue, make_edge_electrode(tissue, cell))
        else:
            return []
        changes: dict[str, Any] = {} if self.pulse is None else {"duration": self.pulse, "current": None}
        changes |= {} if self.current is None else {"current": self.current}
        return [replace(stimulus, **changes) for stimulus in stimuli]
