"""The recipes, presets and architectures of the wave networks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.core.resources import require_memory
from cardioviz.core.units import HEART_GRID
from cardioviz.movies.camera import Axes, Variable
from cardioviz.networks.catalogue import CHANNELS, SheetRange, find_weights
from cardioviz.networks.limits import SIDE_MULTIPLE
from cardioviz_training.recipe import MIN_COUNT, Recipe
from cardioviz_training.scars import MAX_FIBROSIS

MAX_K = 10  # above this, r exceeds the range of the encoding


@dataclass(frozen=True)
class WaveRecipe(Recipe):
    size: Annotated[int, Parameter("Size", "Side of a sheet or bulk in px; a heart has 64.", low=48, high=512)] = 128
    runs: Annotated[int, Parameter("Runs", "Simulations held in memory at a time.", low=MIN_COUNT)] = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size % SIDE_MULTIPLE:
            raise InputError(f"size must be a multiple of {SIDE_MULTIPLE}, not {self.size}.")


@dataclass(frozen=True)
class SheetRecipe(WaveRecipe):
    k_low: Annotated[float, Parameter("k from", "The lowest k to train on.", low=1, high=MAX_K)] = SheetRange.k[0]
    k_high: Annotated[float, Parameter("k to", "The highest k.", low=1, high=MAX_K)] = SheetRange.k[1]
    eps0_low: Annotated[float, Parameter("ε0 from", "The lowest eps0.", positive=True, high=1)] = SheetRange.eps0[0]
    eps0_high: Annotated[float, Parameter("ε0 to", "The highest eps0.", positive=True, high=1)] = SheetRange.eps0[1]
    a: Annotated[float, Parameter("a", "The one threshold to train on.", low=0.01, high=0.3)] = SheetRange.a
    mu1: Annotated[float, Parameter("μ1", "The one mu1 to train on.", low=0.05, high=1)] = SheetRange.mu1
    scar_width: Annotated[
        int, Parameter("Scar width", "Freeze the start, and train a scar path of this width.", low=0, high=256)
    ] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k_low > self.k_high or self.eps0_low > self.eps0_high:
            raise InputError("k_low and eps0_low must not be above k_high and eps0_high.")
        if self.scar_width and not self.start:
            raise InputError("scar_width extends a trained network. Give its weights as start.")
        if self.scar_width and not self.keeps_cell_range:
            raise InputError("scar_width freezes the start, so the range of k, eps0, a and mu1 must stay the same.")
        start_width = self.scar_width and find_weights("sheet", self.start_path).architecture.get("scar_width")
        if start_width and start_width != self.scar_width:
            raise InputError(f"The start already has a scar path. Give scar_width={start_width} to train it further.")

    def with_changes(self, **changes: Any) -> Any:
        """A fine-tune keeps the start's range of cells, unless `changes` give another."""
        if start := changes.get("start"):
            old = find_weights("sheet", Recipe(1, start=start).start_path).range
            cells = {"k_low": old.k[0], "k_high": old.k[1], "eps0_low": old.eps0[0], "eps0_high": old.eps0[1]}
            changes = cells | {"a": old.a, "mu1": old.mu1} | changes
        return super().with_changes(**changes)

    @property
    def keeps_cell_range(self) -> bool:
        """Whether this is a fine-tune on the start's own range of cells."""
        old = find_weights("sheet", self.start_path).range
        return bool(self.start) and replace(old, fibrosis=MAX_FIBROSIS) == self.range

    @property
    def range(self) -> SheetRange:
        cells = SheetRange((self.k_low, self.k_high), (self.eps0_low, self.eps0_high), self.a, self.mu1)
        return replace(cells, presets=cells.presets if cells == SheetRange() else (), fibrosis=MAX_FIBROSIS)


@dataclass(frozen=True)
class RecordingRecipe(WaveRecipe):
    sheet_size: Annotated[int, Parameter("Sheet size", "Side of a simulated sheet, in nodes.", low=48, high=512)] = 192
    reuse: Annotated[int, Parameter("Reuse", "Samples between one new simulation and the next.", low=1)] = 8000
    movies: Annotated[Path | None, Parameter("Movies", "A directory of movies that give half of the samples.")] = None
    axes: Axes = "auto"
    variable: Variable = None


RECIPES: dict[str, dict[str, WaveRecipe]] = {
    "sheet": {
        "small": SheetRecipe(minutes=4, batch=16, rate=3e-3, width=16, size=64, runs=24),
        "full": SheetRecipe(samples=14_000_000, batch=256, runs=396),
    },
    "corrector": {
        "small": WaveRecipe(minutes=4, batch=8, rate=4e-3, width=32, start="shipped", size=64, runs=24),
        "full": WaveRecipe(samples=300_000, batch=12, rate=3e-3, width=32, start="shipped", size=64, runs=64),
    },
    "bulk": {
        "small": WaveRecipe(minutes=4, batch=4, rate=3e-3, width=48, runs=4),
        "full": WaveRecipe(samples=2_100_000, batch=256, width=96),
    },
    "recording": {
        "small": RecordingRecipe(minutes=4, batch=16, rate=2e-4, start="shipped", size=48, runs=64, reuse=500),
        "full": RecordingRecipe(samples=6_000_000, batch=256, start="shipped", size=64, runs=1024),
    },
    "heart": {
        "small": WaveRecipe(minutes=4, batch=2, rate=3e-3, width=32, runs=4),
        "full": WaveRecipe(samples=1_000_000, batch=64, width=128, runs=256),
    },
}
PEAK_BYTES = {  # per pixel: for each run, and for each sample and channel of the width
    "sheet": (7200, 40),
    "corrector": (9000, 175),
    "bulk": (6000, 38),
    "heart": (48, 2.1),
    "recording": (3200, 60),
}
ARCHITECTURES = {  # dimensions, conditioning scalars, patch, widths as multiples of the first, depths
    "sheet": (2, 6, 2, (1, 2, 3, 4), (1, 2, 2, 2)),
    "bulk": (2, 1, 2, (1, 4 / 3, 5 / 3, 2), (1, 2, 1, 2)),
    "heart": (3, 2, 4, (1, 1, 7 / 8), (2, 1, 1)),
    "recording": (2, 0, 2, (1, 5 / 4, 7 / 4), (1, 2, 5)),
}


def require_training_memory(kind: str, recipe: WaveRecipe, width: int) -> None:
    """Refuse a run on the CPU that would not fit. `width` is that of the network in training."""
    pixel_count = HEART_GRID**3 if kind == "heart" else recipe.size**2
    run_bytes, channel_bytes = (pixel_count * value for value in PEAK_BYTES[kind])
    needed = run_bytes * recipe.runs + channel_bytes * width * recipe.batch

    def suggest_sizes(fraction: float) -> str:
        minimum = MIN_COUNT * (run_bytes + channel_bytes * width)
        if fraction * needed < minimum:
            return "Use a smaller size or width."
        scale = (fraction * needed - minimum) / (needed - minimum)
        runs, batch = (MIN_COUNT + int(scale * (count - MIN_COUNT)) for count in (recipe.runs, recipe.batch))
        return f"runs={runs} with batch={batch} would fit."

    require_memory(needed, "This training", suggest_sizes)


def build_architecture(kind: str, width: int) -> dict[str, Any]:
    """Return the arguments of a new `UNet`."""
    dims, vector, patch, multiples, depths = ARCHITECTURES[kind]
    target, context = CHANNELS[kind]
    widths = [round(width * multiple) for multiple in multiples]
    channels = {"target": target, "context": context, "vector": vector}
    return {"dims": dims, **channels, "patch": patch, "widths": widths, "depths": list(depths)}
