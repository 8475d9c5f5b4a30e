"""Clips for the sheet network: settled re-entry, and the response to a stimulus, a new scar or a parameter change."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

import cardioviz as cv
from cardioviz.networks.catalogue import FRAMES, SheetRange
from cardioviz.networks.encoding import build_sheet_condition, encode_state
from cardioviz_training.scars import POOL_SIZE, get_pooled_tissue
from cardioviz_training.sheets import draw_cell
from cardioviz_training.waves.batch import Batch, Dataset, apply_symmetry, settle_runs, simulate_runs
from cardioviz_training.waves.random_sampling import SheetRandomGenerator, broadcast_rows, select_rows
from cardioviz_training.waves.recipe import SheetRecipe, WaveRecipe

HELD_OUT = ((7.5, 0.003), (8.0, 0.001), (8.5, 0.0001), (8.0, 0.015), (9.0, 0.015))  # (k, eps0) never trained near
PRESET_FRACTIONS = {"single": 0.08, "chaotic": 0.12, "transient": 0.27}
SETTLED_FRAMES, EDITED_FRAMES = 400, 100  # per run, at interval 1; there are twice as many edited runs as settled
SETTLED_FRACTION, SAMPLES_PER_RUN, MAX_HOLE_COUNT = 0.58, 120, 1024


@dataclass(frozen=True)
class DataMix:
    """The composition of the training data, as probabilities."""

    unscarred: float = 0.5  # of a sheet
    generate: float = 0.55  # of a settled clip
    forecast: float = 0.45  # of any other clip
    longer_interval: float = 0.6  # of an interval above 1, and then of 3
    exact_inputs: bool = False  # no noise, and r and the cell parameters are always given, as in `cv.forecast`


DEFAULT_MIX, SCAR_MIX, CORRECTOR_MIX = DataMix(), DataMix(0, 0.17, 0.8), DataMix(0.25, 0, 1, 0.8, exact_inputs=True)


def draw_training_cell(rng: Generator, trained: SheetRange) -> cv.AlievPanfilov:
    """Draw a cell. In the shipped range, oversample the presets and exclude the `HELD_OUT` pairs."""
    cell = draw_cell(rng, trained)
    if trained.presets:
        quantile = rng.random()
        for name, cumulative in zip(PRESET_FRACTIONS, np.cumsum(list(PRESET_FRACTIONS.values())), strict=True):
            if quantile < cumulative:
                return cv.AlievPanfilov.preset(name)
        if any(abs(cell.k - k) < 0.25 and abs(np.log(cell.eps0 / eps0)) < 0.5 for k, eps0 in HELD_OUT):
            return cv.AlievPanfilov.preset("chaotic")
    return cell


class ConditioningTasks:
    """Each sample's random task (generate, forecast or inpaint) and inputs (u, or u and r, in one frame or five)."""

    def __init__(self, rng: SheetRandomGenerator, is_settled: Tensor, mix: DataMix = DEFAULT_MIX) -> None:
        self.rng, self.exact_inputs = rng, mix.exact_inputs
        self.generate = is_settled & rng.bernoulli(mix.generate)
        self.forecast = ~self.generate & rng.bernoulli(torch.where(is_settled, mix.forecast, (1 + mix.forecast) / 2))
        self.one_frame = rng.bernoulli(torch.where(self.forecast, 0.6, 0.25))
        with_r = torch.where(self.forecast, self.one_frame | rng.bernoulli(0.6), rng.bernoulli(0.15))
        self.with_r = with_r | mix.exact_inputs

    def compute_offsets(self) -> Tensor:
        """Return, for each of the ten frame slots, its distance in intervals from the first frame that is needed."""
        first = torch.where(self.forecast, (FRAMES - 1) * self.one_frame, FRAMES)
        return (torch.arange(2 * FRAMES, device=first.device) - first[:, None]).clamp(min=0)

    def build_batch(self, clip: Tensor, mask: Tensor, cells: Tensor, interval: Tensor, hole: Tensor) -> Batch:
        """Build the batch from the encoded `clip` of (sample, 10, 2, y, x)."""
        rng, is_degraded = self.rng, not self.exact_inputs
        inpaint, slot = ~self.generate & ~self.forecast, torch.arange(2 * FRAMES, device=clip.device)
        last = torch.where(self.forecast, FRAMES - 1, 2 * FRAMES - 1)[:, None]
        frames = (slot <= last) & (slot > last - torch.where(self.one_frame, 1, FRAMES)[:, None])
        fields = frames[:, :, None] & torch.stack([~self.generate, self.with_r & ~self.generate], 1)[:, None]
        known = fields[..., None, None] & ~(hole & broadcast_rows(inpaint, hole))[:, None, None]
        sigma = torch.where(self.with_r, 0.02, 0.2) * rng.uniform() * rng.bernoulli(0.35 * is_degraded)
        noisy = clip.addcmul(broadcast_rows(sigma.to(clip.dtype), clip), rng.normal(*clip.shape[1:], dtype=clip.dtype))
        hide_cell = rng.bernoulli(torch.where(self.generate | self.with_r, 0.04, 0.4) * is_degraded)
        cells = select_rows(hide_cell, torch.nan, cells)
        condition = build_sheet_condition(torch.where(known, noisy, torch.nan), mask, cells, interval.float())
        is_regression = (self.forecast & rng.bernoulli(0.6)) | (inpaint & rng.bernoulli(0.15))
        target = (2 * clip[:, FRAMES:].flatten(1, 2) - 1) * condition.mask
        return Batch(target, condition, self.forecast + 2 * inpaint, is_regression)


@dataclass(frozen=True)
class FrameBuffer:
    """The encoded `frames` (frame, 2, y, x) of concatenated runs, with each run's mask and cell parameters."""

    frames: Tensor
    masks: Tensor
    cells: Tensor
    settled_count: int  # the settled runs come before the edited ones
    holes: Tensor
    mix: DataMix

    def draw_batch(self, batch_size: int, seed: int) -> Batch:
        rng = SheetRandomGenerator(seed, self.frames.device, batch_size, self.frames.shape[-1])
        is_settled = rng.bernoulli(SETTLED_FRACTION)
        interval = 1 + rng.bernoulli(self.mix.longer_interval) * (1 + rng.bernoulli(self.mix.longer_interval))
        settled, edited = rng.integers(self.settled_count), rng.integers(len(self.masks) - self.settled_count)
        run = torch.where(is_settled, settled, self.settled_count + edited)
        edited_start = self.settled_count * SETTLED_FRAMES + edited * EDITED_FRAMES
        start_count = torch.where(is_settled, SETTLED_FRAMES, EDITED_FRAMES) - (2 * FRAMES - 1) * interval
        offset = (rng.uniform() * start_count).long() * (is_settled | rng.bernoulli(0.7))  # else right after the edit
        first = torch.where(is_settled, settled * SETTLED_FRAMES, edited_start) + offset
        is_active = self.frames[first + (FRAMES - 1) * interval, 0].amax((1, 2)) > 0.5
        tasks = ConditioningTasks(rng, is_settled & is_active, self.mix)
        clip = self.frames[first[:, None] + tasks.compute_offsets() * interval[:, None]]
        clip, mask = (apply_symmetry(values, seed).contiguous() for values in (clip, self.masks[run]))
        return tasks.build_batch(clip, mask, self.cells[run], interval, self.holes[rng.integers(len(self.holes))])


def _draw_edited_states(rng: SheetRandomGenerator, settled: Tensor) -> tuple[Tensor, Tensor]:
    """Return initial states from `settled`, rest or new rotors, some stimulated, and which are from `settled`."""
    continues, at_rest = rng.bernoulli(0.5), rng.bernoulli(0.7)
    rest = torch.zeros_like(settled)
    rest[:, 1] = rng.uniform(-0.3, 0.3, 1, 1).clamp(min=0) ** 2
    states = select_rows(continues, settled, select_rows(at_rest, rest, rng.draw_rotors()))
    is_stimulated = rng.bernoulli(torch.where(continues, 0.45, torch.where(at_rest, 0.93, 0.1)))
    states[:, 0].masked_fill_(rng.draw_stimuli() & is_stimulated[:, None, None], 1.0)
    return states, continues


def simulate_frame_buffer(
    recipe: WaveRecipe, trained: SheetRange, seed: int, device: torch.device, mix: DataMix
) -> FrameBuffer:
    rng, count, size = np.random.default_rng(seed), 2 * recipe.runs, recipe.size
    batch_rng = SheetRandomGenerator(seed, device, count, size)

    def draw_media() -> tuple[list[cv.Tissue], list[cv.AlievPanfilov]]:
        indices = rng.integers(POOL_SIZE, size=count).tolist()
        tissues = [get_pooled_tissue(index, size, recipe.seed, mix.unscarred) for index in indices]
        return tissues, [draw_training_cell(rng, trained) for _ in range(count)]

    tissues, models = draw_media()
    ends, active = settle_runs(tissues, models, batch_rng.draw_rotors(), float(rng.integers(200, 800)))
    settled, sources = np.resize(active, recipe.runs), rng.choice(active, count)
    edited_tissues, edited_models = draw_media()
    edited_states, continues = _draw_edited_states(batch_rng, ends[sources])
    for run in continues.nonzero()[:, 0].tolist():
        if rng.random() > 0.35:
            edited_tissues[run] = tissues[sources[run]]
        if rng.random() > 0.35:
            edited_models[run] = models[sources[run]]
    tissues, models = [tissues[run] for run in settled], [models[run] for run in settled]

    lengths = [recipe.runs * SETTLED_FRAMES, count * EDITED_FRAMES]
    frames = torch.empty(sum(lengths), 2, size, size, dtype=torch.float16, device=device)
    groups = (tissues, models, ends[settled]), (edited_tissues, edited_models, edited_states)
    for group, length, output in zip(groups, (SETTLED_FRAMES, EDITED_FRAMES), frames.split(lengths), strict=True):
        u, r = simulate_runs(*group, length - 1, 1)
        for chunk, *fields in zip(output.unflatten(0, u.shape[:2]).split(32), u.split(32), r.split(32), strict=True):
            chunk.copy_(encode_state(torch.stack(fields, 2), 2))  # in chunks, because the temporaries are large
    masks = torch.tensor(np.array([tissue.mask for tissue in tissues + edited_tissues]), device=device)
    cells = torch.tensor([[model.k, model.a, model.eps0, model.mu1] for model in models + edited_models], device=device)
    holes = SheetRandomGenerator(seed + 1, device, min(MAX_HOLE_COUNT, 16 * recipe.batch), size).draw_holes()
    return FrameBuffer(frames, masks, cells, recipe.runs, holes, mix)


def simulate_sheet_dataset(recipe: SheetRecipe, seed: int, device: torch.device) -> Dataset[Batch]:
    buffer = simulate_frame_buffer(recipe, recipe.range, seed, device, SCAR_MIX if recipe.scar_width else DEFAULT_MIX)
    return Dataset(SAMPLES_PER_RUN * recipe.runs, functools.partial(buffer.draw_batch, recipe.batch))
