"""Generation of waves from noise: tasks 3 and 6 of Baranwal, Lebert and Christoph (2023), for any cell model."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import numpy as np

from cardioviz.analysis.rotors import rotor_count
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import OutOfRangeError
from cardioviz.core.parameters import Device, Parameter, Seed, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress, make_monotonic
from cardioviz.core.trust import Origin, Trust
from cardioviz.core.units import SPACING
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.constraints import enforce_causality, solve_frames
from cardioviz.inference.fibrillation import generate_fibrillation
from cardioviz.inference.phase_mapping import map_to_cell, measure_reentrant_cycle, measure_source_cycle
from cardioviz.inference.rotor_layout import SheetPlacement
from cardioviz.movies.checks import Residual, compute_excited_fraction, has_propagating_waves
from cardioviz.movies.movie import GeneratedMovie, Movie
from cardioviz.movies.state import State
from cardioviz.networks.catalogue import FRAMES, SheetRange, WeightsPath, find_weights
from cardioviz.networks.limits import MU2, Precision, find_model_violation, require_interval, require_trained
from cardioviz.simulation.ionic.conduction import calibrate_tissue
from cardioviz.simulation.simulate import simulate

if TYPE_CHECKING:
    from cardioviz.networks.sheet import SheetNetwork

MAX_DRAWS, MAX_SOLVER_RUNS, STEPS = 8, 3, 8
# The network draws too dense rotors, which the solver never thins out. These magnify its sheet to the density of
# settled runs, and give the time in which the magnified spirals wind up again.
ZOOM_AND_SETTLING, TRANSIENT_ZOOM_AND_SETTLING = (2.05, 150.0), (1.1, 45.0)
CYCLE_LENGTH, WAVELENGTH_PIXELS = 30.0, 26  # of Aliev-Panfilov spirals
SETTLING_CYCLES, CHECK_CYCLES, FRAMES_PER_CYCLE = 0.5, 2, 16
NO_WAVES = "The sheet sustains no travelling waves of full length. Rotors need about 64 × 64 pixels of open tissue."

Steps = Annotated[int, Parameter("Steps", "Denoising steps: more are slower and a little better.", low=4, high=256)]
FrameInterval = Annotated[
    float, Parameter("Interval", "Time between frames: 1, 2 or 3 model units, or ms for a loaded cell.", positive=True)
]
Method = Annotated[
    Literal["settled", "network"],
    Parameter(
        "Method",
        "settled lets the solver develop the network's rotors. network gives its own frames, with too many rotors.",
    ),
]


@validate_arguments
def generate(
    tissue: Tissue,
    model: CellModel,
    interval: FrameInterval = 3,
    seed: Seed = 0,
    *,
    method: Method = "settled",
    steps: Steps = STEPS,
    weights: WeightsPath = None,
    device: Device = "auto",
    precision: Precision = "auto",
    progress: Reporter = ignore_progress,
) -> GeneratedMovie:
    """Generate five frames of re-entry that is typical of `model`, without a pacing protocol.

    The network draws rotors, which are scaled to the cell's wavelength and settled by the solver. The result is
    accepted if a rotor is still present two cycles later. After three failed attempts it is returned as rejected.

    Parameters
    ----------
    tissue : Tissue
        A sheet. For a loaded cell it is in mm and may have fibres, or be ventricles or a `Surface`.
    model : AlievPanfilov or IonicModel
        The cell.
    interval : float
        Time between frames: 1, 2 or 3 model units, or ms for a loaded cell.
    seed : int
        The same seed gives the same result.
    method : {'settled', 'network'}
        settled lets the solver develop the network's rotors. network gives its own frames, with too many rotors.
    steps : int
        Denoising steps: more are slower and a little better.
    weights : str or Path, optional
        A file from `cardioviz-train`, in place of the shipped weights.
    device : {'auto', 'cpu', 'cuda', 'mps'}
        Where to compute: cuda is an NVIDIA GPU, mps is Apple's, auto takes the fastest.
    precision : {'auto', 'float32', 'bfloat16'}
        The network's numbers. auto takes bfloat16 where the processor has it.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    GeneratedMovie
        Five frames, with their `trust`. `simulate` continues from the last.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(64), cv.AlievPanfilov()
    >>> cv.generate(tissue, model).u.shape
    (5, 64, 64)
    """
    if isinstance(model, IonicModel) and isinstance(tissue, Tissue) and (tissue.anatomy or isinstance(tissue, Surface)):
        options: dict[str, Any] = {"weights": weights, "device": device, "precision": precision}
        draw_sheet = functools.partial(generate, method="network", steps=steps, **options)
        return generate_fibrillation(tissue, model, interval, seed, draw_sheet, options, progress)
    network_weights = find_weights("sheet", weights)
    if isinstance(model, IonicModel):
        target = _plan_ionic_target(tissue, model, method, network_weights.range)
    else:
        require_interval(interval)
        require_trained(tissue, native := cast(AlievPanfilov, model), network_weights)
        target = _plan_native_target(tissue, native)
    sheet = tissue if method == "network" else target.placement.sheet
    require_trained(sheet, target.source, network_weights)
    from cardioviz.networks.sheet import SheetNetwork

    sampler = _ClipSampler(SheetNetwork(network_weights, device, precision), sheet, target.source, steps, seed)
    if method == "network":
        movie, trust = _sample_clip(sampler, interval, progress)
    else:
        movie, trust = _settle_clip(sampler, target, interval, progress)
    origin = Origin("generate", network_weights.checksum, {"steps": steps, "precision": precision, "method": method})
    final_state = movie.final_state and replace(movie.final_state, trust=trust)
    return movie.as_generated(trust, seed, origin).replace_attributes(final_state=final_state)


@dataclass(frozen=True)
class _Target:
    """The medium to generate for. `convert` takes resampled u and r of the `source` cell to a state of `model`."""

    tissue: Tissue
    model: CellModel
    source: AlievPanfilov
    placement: SheetPlacement
    convert: Callable[[np.ndarray], State]
    cycle_length: float
    settling_time: float
    wavelength: float | None = None


def _plan_native_target(tissue: Tissue, model: AlievPanfilov) -> _Target:
    zoom, settling_time = TRANSIENT_ZOOM_AND_SETTLING if model.preset_name == "transient" else ZOOM_AND_SETTLING
    placement = SheetPlacement.from_tissue(tissue, (zoom * tissue.spacing,) * 2)

    def convert(fields: np.ndarray) -> State:
        return State(model.name_fields(fields * tissue.mask))

    return _Target(tissue, model, model, placement, convert, CYCLE_LENGTH, settling_time)


def _plan_ionic_target(tissue: Tissue, cell: IonicModel, method: str, trained: SheetRange) -> _Target:
    if method == "network":
        raise OutOfRangeError(f"method='network' is for cv.AlievPanfilov. Omit it for {cell.name}.")
    tissue, source = calibrate_tissue(tissue, cell), AlievPanfilov.preset("chaotic")
    if tissue.mask.ndim != 2 or min(tissue.shape) == 1:
        raise OutOfRangeError(f"generate needs a sheet (y, x), not the shape {tissue.shape}. Use cv.rotors instead.")
    if find_model_violation(source, trained):
        source = AlievPanfilov(np.mean(trained.k), trained.a, np.prod(trained.eps0) ** 0.5, trained.mu1, MU2)
    cycle = measure_reentrant_cycle(tissue, cell)
    if not min(cycle.wavelength):
        raise OutOfRangeError(f"No wave of {cell} propagates on this tissue. Raise its diffusivity.")
    along, across = (own * SPACING / measure_source_cycle(source).wavelength[0] for own in cycle.wavelength)

    def convert(fields: np.ndarray) -> State:
        return map_to_cell(fields[0], fields[1], source, cycle)

    times = cycle.cycle_length, round(SETTLING_CYCLES * cycle.cycle_length)
    placement = SheetPlacement.from_tissue(tissue, (along, across))
    return _Target(tissue, cell, source, placement, convert, *times, cycle.wavelength[0])


@dataclass(frozen=True)
class _ClipSampler:
    network: "SheetNetwork"
    sheet: Tissue
    model: AlievPanfilov
    steps: int
    seed: int

    def draw_clip(self, index: int, interval: float, progress: Reporter) -> tuple[Movie, Residual]:
        """Return draw `index`, and its residual against the solver."""
        mask, model = self.sheet.mask, self.model
        for done, step in enumerate(self.network.denoise(mask, model, interval, self.steps, (self.seed, index))):
            if progress is not ignore_progress:
                progress(Progress((done + 1) / self.steps, step.preview(done / (self.steps - 1))))
        frames = step.frames()
        enforce_causality(frames[1:], frames[0], mask, model, interval)
        expected = solve_frames(self.sheet, model, frames[0], FRAMES - 1, interval)
        fields = model.name_fields(np.ascontiguousarray(frames.swapaxes(0, 1)))
        clip = Movie(np.arange(FRAMES) * float(interval), fields, self.sheet, model)
        return clip, Residual.from_frames(frames[:, 0], expected[:, 0], mask)


def _describe_residual(residual: Residual) -> str:
    return f"{'follow' if residual.passed else 'do not follow'} the solver, run from the first frame ({residual})."


def _sample_clip(sampler: _ClipSampler, interval: float, progress: Reporter) -> tuple[Movie, Trust]:
    """Return the network's own frames: the first draw that passes, or the best."""
    draws, mask = [], sampler.sheet.mask
    for index in range(MAX_SOLVER_RUNS):
        clip, residual = sampler.draw_clip(index, interval, progress)
        draws.append((not has_propagating_waves(clip.u, mask), residual, clip))
        if residual.passed and not draws[-1][0]:
            break
    is_blank, residual, clip = min(draws, key=lambda draw: (draw[0], draw[1].severity))
    reason = f"The waves {_describe_residual(residual)} They are not settled, so do not count their rotors."
    scores = {
        "error": residual.error,
        "patch_error": residual.patch_error,
        "excited_share": compute_excited_fraction(clip.u, mask),
        "redraws": len(draws) - 1,
    }
    return clip, Trust(residual.passed and not is_blank, NO_WAVES if is_blank else reason, scores)


def _settle_clip(sampler: _ClipSampler, target: _Target, interval: float, progress: Reporter) -> tuple[Movie, Trust]:
    """Return the solver's frames from the first draw whose re-entry is sustained, or from the last attempt."""
    tissue, model, placement, is_native = target.tissue, target.model, target.placement, target.wavelength is None
    report, network_share, run_count = make_monotonic(progress), 0.6 if is_native else 0.05, 0

    def report_denoising(update: Progress) -> None:
        assert update.preview is not None
        report(Progress(network_share * update.done, placement.resample(update.preview, np.zeros(2)) * tissue.mask))

    def report_solving(start: float, share: float) -> Reporter:
        return lambda update: report(Progress(network_share + (1 - network_share) * (start + share * update.done)))

    for index in range(MAX_DRAWS):
        clip, residual = sampler.draw_clip(index, 3, progress if progress is ignore_progress else report_denoising)
        offset = placement.select_offset(clip) if residual.passed else None
        if offset is None and index < MAX_DRAWS - 1:
            continue
        start = target.convert(placement.resample(clip[-1].stack_fields(), np.zeros(2) if offset is None else offset))
        duration = target.settling_time
        start = simulate(tissue, model, start, duration, duration, device="cpu", progress=report_solving(0, 0.2))[-1]
        movie = simulate(tissue, model, start, (FRAMES - 1) * interval, interval, device="cpu")
        times = CHECK_CYCLES * target.cycle_length, target.cycle_length / FRAMES_PER_CYCLE
        future = simulate(tissue, model, movie[-1], *times, device="cpu", progress=report_solving(0.2, 0.8))
        counts = rotor_count(future, min_rotations=0)
        is_sustained = _has_fronts(future[-FRAMES_PER_CYCLE // 4 :]) and bool(counts[-FRAMES_PER_CYCLE // 2 :].any())
        if is_sustained or (run_count := run_count + 1) == MAX_SOLVER_RUNS:
            break
    report(Progress(1.0, movie[-1].stack_fields() if is_native else None))

    unit = "units" if is_native else "ms"
    is_sustained &= not is_native or min(tissue.shape) >= WAVELENGTH_PIXELS
    if not residual.passed:
        reason = f"The network's waves {_describe_residual(residual)}"
    elif is_sustained:
        reason = (
            f"The solver settled the network's rotors for {duration:g} {unit}, and re-entry lasts at least "
            f"{times[0]:.0f} {unit} after the last frame."
        )
    elif is_native:
        reason = NO_WAVES
    else:
        reason = (
            f"Re-entry ended within {times[0]:.0f} ms in each attempt. The wavelength of this cell is "
            f"{target.wavelength:.0f} mm: use a sheet of twice that, or a lower velocity."
        )
    scores = {
        "error": residual.error,
        "patch_error": residual.patch_error,
        "excited_share": float((movie.voltage[:, tissue.mask] > _get_threshold(model)).mean()),
        "redraws": index,
        "settling_time": duration,
        "sustained_time": times[0] * is_sustained,
    }
    if target.wavelength is not None:
        scores |= {"cycle_length": target.cycle_length, "wavelength": target.wavelength}
    return movie, Trust(residual.passed and is_sustained, reason, scores)


def _get_threshold(model: CellModel) -> float:
    voltage = model.variables[0]
    return voltage.rest + (0.4 if isinstance(model, IonicModel) else 0.5) * (voltage.peak - voltage.rest)


def _has_fronts(movie: Movie) -> bool:
    is_excited = movie.voltage > _get_threshold(movie.model)
    return bool((is_excited[1:] & ~is_excited[:-1]).any())
