"""The recording network on a whole movie, at any scale. Importing this module imports torch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cardioviz.core.resources import resolve_torch_device
from cardioviz.inference.inpainting.intervals import Z
from cardioviz.inference.inpainting.resampling import resample
from cardioviz.networks.catalogue import RECORDING_FRAMES, Weights
from cardioviz.networks.encoding import estimate_windows
from cardioviz.networks.inference_network import load_network

SIDE_MULTIPLE = 8
BATCH_PIXELS = {"cpu": 128**2, "mps": 8 * 128**2, "cuda": 64 * 128**2}
PIXEL_BUDGET = 40 * 128**2  # over all windows of a movie; within it, they overlap more
MIN_HOP, MAX_HOP = 4, 14
MIRRORS = ((), (-1,), (-2,), (-2, -1))  # successive windows take turns, so that their overlap averages more error away
TAPER = torch.hann_window(RECORDING_FRAMES + 2, periodic=False)[1:-1, None, None].sqrt()


class WindowScale(NamedTuple):
    """The network reads every `step`th frame, or their means if `is_binned`, at `1 / shrink` of the resolution."""

    step: int = 1
    shrink: float = 1.0
    is_binned: bool = False


class RecordingNetwork:
    """`report` is called after each pass, and cancels the work by raising."""

    def __init__(self, weights: Weights, device: str, precision: str, report: Callable[[float], None]) -> None:
        self.network, self.report = load_network(weights, resolve_torch_device(device), precision), report

    def restore_movie(
        self, frames: np.ndarray, observed: np.ndarray, tissue: np.ndarray, scale: WindowScale, hop: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the estimate of the clean `frames`, and its spread."""
        movie, seen, mask = _reduce_movie(frames, observed, tissue, scale)
        step = 1 if scale.is_binned else scale.step
        hop = hop or int(np.clip(movie.numel() / PIXEL_BUDGET, MIN_HOP, MAX_HOP))
        windows = []
        for phase in range(min(step, len(movie))):
            last = max(0, len(range(phase, len(movie), step)) - RECORDING_FRAMES)
            starts = np.linspace(0, last, -(-last // hop) + 1).round().astype(int)
            windows += [slice(phase + step * own, phase + step * (own + RECORDING_FRAMES), step) for own in starts]
        totals, weights = torch.zeros(2, *movie.shape), torch.zeros(len(movie), 1, 1)
        size = max(1, BATCH_PIXELS[self.network.device.type] // mask.numel())
        for index, first in enumerate(range(0, len(windows), size)):
            batch = windows[first : first + size]
            inputs, inputs_seen = (torch.stack([_pad_time(values[own]) for own in batch]) for values in (movie, seen))
            for own, output in zip(batch, self._run_windows(inputs, inputs_seen, mask, index), strict=True):
                count = len(weights[own])
                totals[:, own].addcmul_(output[:, :count], TAPER[:count])
                weights[own] += TAPER[:count]
            self.report((first + len(batch)) / len(windows))
        mean, spread = (_enlarge_movie(own, frames.shape, scale) for own in totals.div_(weights).numpy())
        return mean, spread.clip(0, out=spread)

    def extrapolate_movie(
        self, frames: np.ndarray, observed: np.ndarray, tissue: np.ndarray, count: int, scale: WindowScale, passes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `count` frames that follow, and their spread, as the mean over `passes` mirror images."""
        movie, seen, mask = _reduce_movie(frames[-RECORDING_FRAMES * scale.step :], observed, tissue, scale)
        step, known_count = scale.step, len(movie)
        movie, seen = (F.pad(values, (0, 0, 0, 0, 0, count)) for values in (movie, seen))
        spread = torch.zeros_like(movie)
        for phase in range(min(step, count)):
            indices = torch.arange((known_count + phase) % step, len(movie), step)
            while (future := indices[~seen[indices].flatten(1).any(1) & (indices >= known_count)]).numel():
                future = future[: RECORDING_FRAMES // 2]
                past = indices[indices < future[0]][len(future) - RECORDING_FRAMES :][-12:]
                inputs, inputs_seen = (_pad_time(values[past])[None] for values in (movie, seen))
                output = torch.cat([self._run_windows(inputs, inputs_seen, mask, own) for own in range(passes)]).mean(0)
                movie[future], own_spread = output[:, len(past) : len(past) + len(future)]
                seen[future], spread[future] = mask, torch.hypot(own_spread, spread[past[-1]])
                self.report((phase + 1) / step)
        shape = (count, *frames.shape[1:])
        return resample(movie[known_count:].numpy(), shape), resample(spread[known_count:].numpy(), shape).clip(0)

    def _run_windows(self, movie: Tensor, seen: Tensor, tissue: Tensor, index: int) -> Tensor:
        """Return (window, mean or spread, t, y, x). Padding and background are out of view."""
        height, width = tissue.shape
        mirror, padding = MIRRORS[index % len(MIRRORS)], (0, -width % SIDE_MULTIPLE, 0, -height % SIDE_MULTIPLE)
        masks = (own.expand(len(movie), 1, -1, -1) for own in (tissue, torch.zeros_like(tissue)))
        inputs = (F.pad(own.flip(mirror), padding).to(self.network.device) for own in (movie, seen, *masks))
        mean, below, above = estimate_windows(self.network, *inputs)
        output = torch.stack([mean, (below + above) / (2 * Z)], 1)
        return output[..., :height, :width].flip(mirror).nan_to_num().cpu()


def _pad_time(window: Tensor) -> Tensor:
    return F.pad(window, (0, 0, 0, 0, 0, RECORDING_FRAMES - len(window)))


def _reduce_movie(frames: np.ndarray, observed: np.ndarray, tissue: np.ndarray, scale: WindowScale) -> list[Tensor]:
    """Return the frames, the observed samples and the tissue at `scale`, as floats."""
    movie, seen, mask = torch.from_numpy(frames), torch.tensor(observed).float(), torch.tensor(tissue).float()
    bin_size = scale.step if scale.is_binned else 1
    if bin_size == 1 and scale.shrink == 1:
        return [movie, seen.expand_as(movie), mask]
    grid = [max(1, round(side / scale.shrink)) for side in tissue.shape]

    def pool(values: Tensor) -> Tensor:
        if values.ndim == 3 and bin_size > 1:
            values = torch.stack([part.mean(0) for part in values.split(bin_size)])
        if scale.shrink == 1:
            return values
        pooled = F.interpolate(values.view(-1, 1, *tissue.shape), grid, mode="bilinear", antialias=True)
        return pooled.view(*values.shape[:-2], *grid)

    share = pool(seen)
    movie = pool(movie * seen) / share.clamp(min=1e-6)
    seen = (share > 0.6 * share.max()).float()
    return [
        movie,
        seen.expand_as(movie),
        torch.maximum((pool(mask) > 0.3).float(), seen if seen.ndim == 2 else seen.amax(0)),
    ]


def _enlarge_movie(values: np.ndarray, shape: tuple[int, ...], scale: WindowScale) -> np.ndarray:
    values = resample(values, (len(values), *shape[1:]))
    if scale.is_binned and scale.step > 1:
        return resample(values, shape, (np.arange(shape[0]) - (scale.step - 1) / 2) / scale.step)
    return values
