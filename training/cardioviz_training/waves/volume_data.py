"""Samples for the bulk and heart networks."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
import torch
from numpy.random import Generator
from torch import Tensor

import cardioviz as cv
from cardioviz.core.parameters import get_parameters
from cardioviz.geometry.template import build_network_tissue
from cardioviz.inference.inpainting.surfaces import BULK_INTERVAL, LAYERS
from cardioviz.networks.catalogue import FRAMES
from cardioviz.networks.encoding import build_bulk_condition, build_heart_condition, encode_state
from cardioviz_training.waves.batch import Batch, Dataset, settle_runs, simulate_runs
from cardioviz_training.waves.random_sampling import BatchRandomGenerator, broadcast_rows, select_rows
from cardioviz_training.waves.recipe import WaveRecipe

BULK_CELL = cv.AlievPanfilov.preset("bulk")
BULK_FRAMES, BULK_RUNS_PER_TISSUE = 40, 16
HEART_INTERVAL, HEART_FRAMES, HEART_RUNS_PER_TISSUE = 13, 8, 8
REUSE_COUNT = 16  # of each frame, over its symmetries


def _quantize(values: Tensor) -> Tensor:
    return values.mul(255).round_().clamp_(0, 255).byte()


def _draw_slab(rng: Generator, size: int) -> cv.Tissue:
    """Return the slab of Baranwal et al. (2023), with all fibres rotated in plane by a random angle."""
    slab, angle = cv.Tissue.bulk((LAYERS, size, size)), rng.uniform(0, np.pi)
    cosine, sine = np.cos(angle), np.sin(angle)
    return replace(slab, fibres=slab.fibres @ np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]]))


def _draw_scroll_waves(rng: BatchRandomGenerator, tissue: cv.Tissue) -> Tensor:
    return rng.choice(*((1, rng.draw_wavebreaks(knots, tissue.shape)) for knots in ((2, 3, 3), (2, 4, 4), (3, 5, 5))))


def simulate_settled_bulks(seed: int, device: Any = "auto") -> Iterator[cv.Movie]:
    """Yield five-frame movies from the training distribution, for scoring a network."""
    rng, batch_rng = np.random.default_rng(seed), BatchRandomGenerator(seed, torch.device("cpu"), 1)
    while True:
        tissue = _draw_slab(rng, 128)
        start = cv.State(*_draw_scroll_waves(batch_rng, tissue)[0].numpy())
        settled = cv.simulate(tissue, BULK_CELL, start, 208, 208, device=device)[-1]
        movie = cv.simulate(tissue, BULK_CELL, settled, (FRAMES - 1) * BULK_INTERVAL, BULK_INTERVAL, device=device)
        if movie.u[-1].max() > 0.5:
            yield movie


def simulate_bulk_dataset(recipe: WaveRecipe, seed: int, device: torch.device) -> Dataset[Batch]:
    rng, chunks = np.random.default_rng(seed), []
    batch_rng = BatchRandomGenerator(seed, device, min(recipe.runs, BULK_RUNS_PER_TISSUE))
    for _ in range(math.ceil(recipe.runs / batch_rng.count)):
        tissue, duration = _draw_slab(rng, recipe.size), (BULK_FRAMES - 1) * BULK_INTERVAL
        ends, active = settle_runs(tissue, BULK_CELL, _draw_scroll_waves(batch_rng, tissue), 100)
        chunks.append(_quantize(simulate_runs(tissue, BULK_CELL, ends[active], duration, BULK_INTERVAL)[0]))
    draw_batch = functools.partial(_draw_bulk_batch, recipe.batch, torch.cat(chunks))
    return Dataset(REUSE_COUNT * recipe.runs * (BULK_FRAMES - FRAMES), draw_batch)


def _draw_bulk_batch(batch_size: int, runs: Tensor, seed: int) -> Batch:
    """Draw from `runs`, which is quantized u as (run, t, z, y, x)."""
    rng = BatchRandomGenerator(seed, runs.device, batch_size)
    run, first = rng.integers(len(runs))[:, None], rng.integers(runs.shape[1] - FRAMES + 1)[:, None]
    history = first + torch.arange(FRAMES, device=runs.device)
    stack = torch.cat([runs[run, history, 0], runs[run[:, 0], history[:, -1]], runs[run, history.flip(1), -1]], 1)
    stack = torch.cat([chunk.rot90(quarter, (2, 3)) for quarter, chunk in enumerate(stack.chunk(4))])
    stack = select_rows(rng.bernoulli(0.5), stack.flip(1, 2), stack) / 255  # two flips preserve the fibre rotation
    top, u, bottom = stack.split([FRAMES, LAYERS, FRAMES], 1)
    noise = broadcast_rows(0.15 * rng.uniform() * rng.bernoulli(0.2), stack) * rng.normal(2 * FRAMES, *stack.shape[2:])
    is_one_sided = rng.bernoulli(0.5)
    bottom = select_rows(is_one_sided, torch.nan, bottom.flip(1) + noise[:, FRAMES:])
    condition = build_bulk_condition(top + noise[:, :FRAMES], bottom)
    return Batch(2 * u - 1, condition, is_one_sided.long(), rng.bernoulli(0.35))


def _draw_ventricles(rng: Generator) -> cv.Tissue:
    """Draw ventricles of any allowed size, at any rotation about their long axis."""
    size_parameters = {name: parameter for name, parameter in get_parameters(cv.ventricles).items() if name != "seed"}
    while True:
        sizes = {name: rng.uniform(parameter.low, parameter.high) for name, parameter in size_parameters.items()}
        try:
            mask = cv.ventricles(**sizes, seed=int(rng.integers(2**32))).mask.astype(np.float32)
            rotated = scipy.ndimage.rotate(mask, rng.uniform(0, 90), (1, 2), reshape=False, order=1) > 0.4
            return cv.with_helix(build_network_tissue(rotated))
        except cv.InputError:  # resampling perforated a thin wall, and the fibre rule needs a cavity
            continue


def simulate_heart_dataset(recipe: WaveRecipe, seed: int, device: torch.device) -> Dataset[Batch]:
    rng, states, thresholds = np.random.default_rng(seed), [], []
    batch_rng = BatchRandomGenerator(seed, device, min(recipe.runs, HEART_RUNS_PER_TISSUE))
    for _ in range(math.ceil(recipe.runs / batch_rng.count)):
        tissue, a = _draw_ventricles(rng), rng.uniform(-0.03, 0.23, batch_rng.count).clip(0.1, 0.2)
        models = [cv.AlievPanfilov.preset("heart", a=value) for value in a]
        starts = batch_rng.choice(*((1, batch_rng.draw_wavebreaks((n, n, n), tissue.shape)) for n in (3, 4, 5, 6)))
        ends, active = settle_runs(tissue, models, starts, 140)
        models = [models[run] for run in active]
        fields = simulate_runs(tissue, models, ends[active], (HEART_FRAMES - 1) * HEART_INTERVAL, HEART_INTERVAL)
        encoded = _quantize(encode_state(torch.stack(fields, 2), 2).flatten(0, 1))
        states.append(torch.cat([torch.tensor(tissue.mask, device=device).expand_as(encoded[:, :1]), encoded], 1))
        thresholds.append(torch.tensor(a[active].repeat(HEART_FRAMES), dtype=torch.float32, device=device))
    draw_batch = functools.partial(_draw_heart_batch, recipe.batch, torch.cat(states), torch.cat(thresholds))
    return Dataset(REUSE_COUNT * recipe.runs * HEART_FRAMES, draw_batch)


def _draw_heart_batch(batch_size: int, states: Tensor, thresholds: Tensor, seed: int) -> Batch:
    rng = BatchRandomGenerator(seed, states.device, batch_size)
    index, has_shape = rng.integers(len(states)), rng.bernoulli(0.7)
    mask, encoded = states[index].rot90(seed % 4, (3, 4)).split([1, 2], 1)  # no reflection: the fibre helix is chiral
    target = torch.cat([mask, (encoded / 127.5 - 1) * mask], 1)
    condition = build_heart_condition(mask[:, 0], has_shape, thresholds[index])
    return Batch(target, condition, has_shape.long(), torch.zeros_like(has_shape))
