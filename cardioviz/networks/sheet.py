"""The sheet network, with numpy inputs and outputs. Importing this module imports torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.resources import resolve_torch_device
from cardioviz.networks import sampler
from cardioviz.networks.catalogue import FRAMES, Weights
from cardioviz.networks.encoding import build_sheet_condition, decode_sheet_frames, encode_state, pad_to_stride
from cardioviz.networks.inference_network import load_network

FORECAST_SIGMAS = (100.0, 2.0)
# With few steps, the initial noise fixes too many rotors. Replacing nearly all of it per step lets the waves merge.
GENERATION_CHURN = 6.0


def _decode_frames(output: torch.Tensor, mask: np.ndarray) -> np.ndarray:
    """Return the first output of a batch as five frames (t, 2, y, x) of (u, r) on `mask`."""
    return decode_sheet_frames(output[:1, :, : mask.shape[0], : mask.shape[1]])[0].cpu().numpy() * mask


@dataclass(frozen=True)
class DenoisingStep:
    """One sampler step, whose frames are decoded on demand."""

    noisy: torch.Tensor
    clean: torch.Tensor
    mask: np.ndarray

    def frames(self) -> np.ndarray:
        return _decode_frames(self.clean, self.mask)

    def preview(self, done: float) -> np.ndarray:
        """Return (u, r) of the last frame, interpolated by `done` from the noisy input to the estimate."""
        noisy = self.noisy / self.noisy.std().clamp(min=1)
        return _decode_frames(torch.lerp(noisy, self.clean, done), self.mask)[-1]


class SheetNetwork:
    def __init__(self, weights: Weights, device: str, precision: str) -> None:
        self.network = load_network(weights, resolve_torch_device(device), precision)

    def build_condition(
        self, mask: np.ndarray, model: AlievPanfilov, interval: float, past: np.ndarray | None = None
    ) -> sampler.Condition:
        """`past` is up to five frames (t, 2, y, x) of (u, r), oldest first. The sheet is padded with non-tissue."""
        height, width = mask.shape
        padded_mask = pad_to_stride(torch.tensor(mask))
        observed = torch.full((1, 2 * FRAMES, 2, *padded_mask.shape), torch.nan)
        if past is not None:
            observed[0, FRAMES - len(past) : FRAMES, :, :height, :width] = encode_state(torch.tensor(past), 1)
        cells = torch.tensor([[model.k, model.a, model.eps0, model.mu1]])
        return build_sheet_condition(observed, padded_mask[None], cells, torch.tensor([float(interval)]))

    def denoise(
        self, mask: np.ndarray, model: AlievPanfilov, interval: float, steps: int, seed: Sequence[int]
    ) -> Iterator[DenoisingStep]:
        """Yield the steps that generate five frames from noise."""
        condition = self.build_condition(mask, model, interval).convert_for(self.network)
        sigmas = sampler.compute_sigmas(steps, first=70, last=0.6, exponent=1.5)
        for noisy, clean in sampler.sample(self.network, condition, sigmas, seed, GENERATION_CHURN):
            yield DenoisingStep(noisy, clean, mask)

    def predict(
        self, mask: np.ndarray, model: AlievPanfilov, interval: float, past: np.ndarray, seed: Sequence[int] | None
    ) -> np.ndarray:
        """Return the five frames after `past`: a corrected sample, or without a `seed` the uncorrected mean."""
        unconverted = self.build_condition(mask, model, interval, past)
        condition = unconverted.convert_for(self.network)
        if seed is None:
            return _decode_frames(sampler.predict_mean(self.network, condition), mask)
        *_, (_, forecast) = sampler.sample(self.network, condition, FORECAST_SIGMAS, seed, churn=1)
        return _decode_frames(self.network.correct(forecast, unconverted.context, unconverted.vector), mask)
