"""Random simulations of many cell models, as a dye shows them. Worker processes import this module, but not torch."""

import os
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import scipy
from numpy.random import Generator

import cardioviz as cv
from cardioviz.inference.phase_mapping import SAMPLE_COUNT, measure_reentrant_cycle, measure_source_cycle
from cardioviz_training.scars import BROAD_SCARS, draw_fibrosis

FRAME_COUNT, WARMUP_CYCLES = 192, 1.5
LEVEL_OFFSET, LEVEL_SCALE = 20, 200  # a stored byte is this offset, plus this scale at a beat's peak
# ten Tusscher and Courtemanche are left out, so that they can score the network.
CELL_WEIGHTS: dict[str | None, float] = {
    None: 4.0,  # cv.AlievPanfilov, in model units
    "mitchell-schaeffer": 2.5,
    "fenton-karma-br": 1.0,
    "fenton-karma-mbr": 1.0,
    "fenton-karma-mlr1": 1.0,
    "fenton-karma-gp": 1.0,
    "bueno-orovio-epi": 2.5,
    "bueno-orovio-endo": 1.0,
    "luo-rudy-1991": 2.5,
    "beeler-reuter": 2.0,
}
# The range of the factor on the plateau current Isi, by the start of a model's name.
PLATEAU_FACTORS = {"luo": (0.05, 0.7), "bee": (0.2, 0.9), "bue": (0.55, 1.05), "fen": (0.75, 1.0)}


@dataclass(frozen=True)
class Medium:
    """`frames` (t, y, x) as bytes, the `tissue` that a camera sees, and the `period` in frames."""

    frames: np.ndarray
    tissue: np.ndarray
    period: float


def simulate_medium(seed: int, size: int) -> Medium:
    """Return the first random sheet of `size` nodes a side that still has waves in its second half."""
    for attempt in count():
        rng = np.random.default_rng([seed, attempt])
        try:
            movie, tissue, period = _simulate_sheet(rng, size)
        except cv.InputError:  # these factors conduct no wave, or none on this grid
            continue
        rest, peak = movie.voltage[:, movie.tissue.mask][:, ::7].min(), movie.voltage[:, ::3, ::3].max()
        is_excited = movie.voltage[FRAME_COUNT // 2 :, ::3, ::3] > (rest + peak) / 2
        if (
            peak - rest > 0.5 * (movie.model.variables[0].peak - rest)
            and np.diff(is_excited, axis=0).any(0).mean() > 0.3
        ):
            return Medium(_render_dye(rng, movie, tissue, period), tissue, period)
    raise AssertionError


def limit_threads() -> None:
    """Make the solver of this worker process single-threaded. numba reads the variable when it is first imported."""
    os.environ["NUMBA_NUM_THREADS"] = "1"


def _draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_field(rng: Generator, size: int, knots: int) -> np.ndarray:
    return scipy.ndimage.zoom(rng.standard_normal((knots, knots), np.float32), size / knots, order=2, mode="nearest")


def _draw_tissue(rng: Generator, size: int) -> tuple[cv.Tissue, np.ndarray]:
    """Return a sheet whose lowest diffusivity is about 1, and its mask without the fibrosis that no camera resolves."""
    broad = np.ones((size, size), bool)
    if rng.random() < 0.25:
        broad = ~list(BROAD_SCARS.values())[rng.integers(len(BROAD_SCARS))](rng, size)
    mask = broad & ~draw_fibrosis(rng, size, rng.uniform(0, 0.2) * (rng.random() < 0.12))
    angle = rng.uniform(0, np.pi) + max(0, rng.uniform(-0.5, 1)) * _draw_field(rng, size, 3)
    fibres = np.stack([np.sin(angle), np.cos(angle)], -1) if rng.random() < 0.4 else None
    tissue = cv.Tissue(mask, 1.0, fibres, d_along=1.0 if fibres is None else rng.uniform(1.2, 4), d_across=1.0)
    if rng.random() < 0.35:
        tissue = tissue.scale_diffusivity(np.exp(rng.uniform(0.1, 0.4) * _draw_field(rng, size, 6)).clip(0.6, 1.8))
    return tissue, broad


def _draw_cell(rng: Generator, name: str) -> cv.IonicModel:
    cell = cv.load_cell_model(name)
    ranges = {own: PLATEAU_FACTORS[name[:3]] if own == "Isi" else (0.8, 1.3) for own in cell.currents}
    return cell.scale_currents(**{own: _draw_log_uniform(rng, *limits) for own, limits in ranges.items()})


def _simulate_sheet(rng: Generator, size: int) -> tuple[cv.Movie, np.ndarray, float]:
    weights = np.array(list(CELL_WEIGHTS.values()))
    name = list(CELL_WEIGHTS)[rng.choice(len(weights), p=weights / weights.sum())]
    (tissue, broad), variation = _draw_tissue(rng, size), max(0, rng.uniform(-0.15, 0.2)) * _draw_field(rng, size, 5)
    cell: cv.CellModel
    if name is None:
        k, a, mu1 = rng.uniform(7, 10), rng.uniform(0.04, 0.13), _draw_log_uniform(rng, 0.1, 0.6)
        cell = cv.AlievPanfilov(k, a, eps0 := _draw_log_uniform(rng, 3e-4, 0.03), mu1)
        tissue, cycle = replace(tissue, spacing=rng.uniform(0.55, 1.05)), measure_source_cycle(cell)
        cell = cell.replace_parameters(eps0=eps0 * np.exp(4 * variation))
    else:
        cell = _draw_cell(rng, name)
        spacing = rng.uniform(0.8, 1.5) * (0.1 * cell.profile.upstroke_ms) ** 0.5
        tissue = replace(tissue, d_along=0.1 * tissue.d_along, d_across=0.1)
        tissue = replace(tissue, spacing=spacing, mm_per_unit=1.0, length_unit="mm")
        cycle = measure_reentrant_cycle(tissue, cell)
        if variation.any():
            cell = cell.scale_currents(**{str(rng.choice(cell.currents[1:])): np.exp(variation)})

    y, x = np.indices(tissue.shape)
    is_paced, period = rng.random() < 0.25, cycle.cycle_length
    if is_paced:
        period *= rng.uniform(1.0, 2.2)
        phase = np.full(tissue.shape, 0.99)
    else:
        knots = int(np.clip(size * tissue.spacing / np.mean(cycle.wavelength) * rng.uniform(1, 2), 2, 7))
        angle = np.arctan2(_draw_field(rng, size, knots), _draw_field(rng, size, knots))
        if knots == 2:  # a small sheet holds only a central rotor
            angle = np.arctan2(y - size * rng.uniform(0.4, 0.6), x - size * rng.uniform(0.4, 0.6))
        phase = angle / (2 * np.pi) % 1
    indices = (phase * (SAMPLE_COUNT - 1)).astype(int)
    state = cv.State({own: values[indices] for own, values in cycle.fields.items()})
    frames_per_cycle = _draw_log_uniform(rng, 32, 110)
    interval, warmup_count = period / frames_per_cycle, round(WARMUP_CYCLES * frames_per_cycle)
    duration = (warmup_count + FRAME_COUNT - 1) * interval

    def draw_electrode(is_far: bool) -> np.ndarray:
        direction = rng.uniform(0, 2 * np.pi)
        offset = (size / 2) * np.array([np.sin(direction), np.cos(direction)])
        centre = size / 2 + (4 * offset if is_far else rng.uniform(-0.45, 0.45, 2) * size)
        return np.hypot(y - centre[0], x - centre[1]) < (1.55 * size if is_far else rng.uniform(4, 8))

    stimuli = []
    if is_paced:
        electrode, jitter = draw_electrode(rng.random() < 0.4), 0.3 * (rng.random() < 0.3)
        times = period * np.cumsum(1 + jitter * rng.uniform(-1, 1, int(duration / period) + 2)) - 0.7 * period
        stimuli = [cv.Stimulus(electrode, time) for time in times if 0 < time < duration]
    elif rng.random() < 0.2:
        stimuli = [cv.Stimulus(draw_electrode(False), time) for time in np.sort(rng.uniform(0, duration, 8))]
    movie = cv.simulate(tissue, cell, state, duration, interval, None if name else 0.02, stimuli=stimuli, device="cpu")
    return movie[-FRAME_COUNT:], broad, frames_per_cycle


def _render_dye(rng: Generator, movie: cv.Movie, tissue: np.ndarray, period: float) -> np.ndarray:
    """Return the signal as bytes. Its plateau may droop, as in mice and atria, and it may be as slow as calcium."""
    mask = movie.tissue.mask
    voltage = np.where(mask, movie.voltage, 0)
    rest, peak = np.quantile(voltage[::3][:, mask], [0.001, 0.99]).astype(np.float32)
    signal = (voltage - rest) / (peak - rest) * mask
    if (tissue != mask).any():
        weight = scipy.ndimage.uniform_filter(mask.astype(np.float32), 3).clip(0.1)
        signal = np.where(mask, signal, scipy.ndimage.uniform_filter(signal, (1, 3, 3)) / weight)
    droop, droop_rate = rng.uniform(0.2, 0.95) * (rng.random() < 0.4), 1 / (period * _draw_log_uniform(rng, 0.05, 0.6))
    kind, rise, fall = rng.random(), 1.0, 1.0
    if kind < 0.5:
        rise_cycles, fall_cycles = ((0.01, 0.1), (0.05, 0.6)) if kind < 0.25 else ((0.002, 0.02), (0.005, 0.06))
        rise, fall = (min(1, 1 / (period * _draw_log_uniform(rng, *own))) for own in (rise_cycles, fall_cycles))
    freshness, dye = 1 - 0.5 * (signal[0] > 0.3).astype(np.float32), signal[0].copy()
    for frame in signal:
        is_excited = frame > 0.3
        freshness += np.where(is_excited, -droop_rate * freshness, min(1, 10 / period) * (1 - freshness))
        frame *= 1 - droop + droop * freshness
        dye += np.where(frame > dye, rise, fall).astype(np.float32) * (frame - dye)
        frame[:] = dye
    low, high = signal[16:].min(0), signal[16:].max(0)
    height = max(np.quantile((high - low)[tissue], 0.8), 0.02)
    if rng.random() < 0.5:  # each pixel is often scaled to its own range
        height = np.maximum(high - low, 0.5 * height)
    else:
        low = np.median(low[tissue])
    return encode_bytes((signal - low) / height)


def encode_bytes(frames: np.ndarray) -> np.ndarray:
    return (frames * LEVEL_SCALE + (LEVEL_OFFSET + 0.5)).clip(0, 255).astype(np.uint8)
