"""The reverse diffusion process. A noisy target is ``clean + sigma * noise``, and its level is log sigma."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from cardioviz.networks.inference_network import InferenceNetwork
from cardioviz.networks.unet import to_channels_last

MEAN_LEVEL = 6.0  # with a zero input, this level selects the conditional mean: plain U-Net regression
CHURN = 0.6


def compute_sigmas(steps: int, first: float = 120.0, last: float = 0.4, exponent: float = 1.3) -> list[float]:
    """Return decreasing sigmas. Wave positions are determined at high noise, so the steps are densest there."""
    return (first * (last / first) ** np.linspace(0, 1, steps) ** exponent).tolist()


@dataclass(frozen=True)
class Condition:
    context: Tensor
    vector: Tensor
    mask: Tensor  # 1 where the target is to be predicted, 0 where there is no tissue

    def convert_for(self, network: InferenceNetwork) -> Condition:
        """Convert to the device, dtype and layout of `network` once, instead of in every pass."""
        context = to_channels_last(self.context.to(network.device, network.dtype))
        return Condition(context, self.vector.to(network.device), self.mask.to(network.device))

    def expand_batch(self, row_count: int) -> Condition:
        """Broadcast a condition of one row to `row_count` rows."""
        return Condition(*(part.expand(row_count, *part.shape[1:]) for part in (self.context, self.vector, self.mask)))


def denoise(network: Callable[..., Tensor], noisy: Tensor, level: float | Tensor, condition: Condition) -> Tensor:
    """Estimate the clean target in one pass. In training each sample has its own `level`."""
    levels = level if isinstance(level, Tensor) else noisy.new_full(noisy.shape[:1], level)
    scale = (levels < MEAN_LEVEL) * (0.5 + (2 * levels).exp()).rsqrt()
    scaled = noisy * scale.view(-1, *[1] * (noisy.ndim - 1))
    return network(scaled, levels, condition.context, condition.vector) * condition.mask


def predict_mean(network: InferenceNetwork, condition: Condition) -> Tensor:
    """Return the conditional mean, in one pass."""
    return denoise(network, condition.mask.expand(-1, network.target, *condition.mask.shape[2:]), MEAN_LEVEL, condition)


def sample(
    network: InferenceNetwork,
    condition: Condition,
    sigmas: Sequence[float],
    seed: Sequence[int] | Sequence[Sequence[int]],
    churn: float = CHURN,
    start: Tensor | None = None,
) -> Iterator[tuple[Tensor, Tensor]]:
    """DPM-Solver++(2M) (Lu et al. 2022) through decreasing `sigmas`. `churn` 0 is the ODE, 1 the usual SDE, and
    larger values replace the noise faster.

    Yields (noisy, clean) after each pass; the last clean one is the sample. With a `seed` for each row of the
    batch, a sample does not depend on which others are drawn with it.
    """
    # Drawn on the CPU, so that a seed means the same on every device.
    states = [np.random.SeedSequence(row).generate_state(1)[0] for row in np.atleast_2d(seed).tolist()]
    generators = [torch.Generator().manual_seed(int(state)) for state in states]
    shape = (len(condition.mask), network.target, *condition.mask.shape[2:])

    def draw_noise(sigma: float) -> Tensor:
        values = torch.empty(shape)
        for rows, generator in zip(values.chunk(len(generators)), generators, strict=True):
            rows.normal_(0, sigma, generator=generator)
        return values.to(condition.mask.device)

    levels = [math.log(sigma) for sigma in sigmas]
    x, previous = draw_noise(sigmas[0]) + (0 if start is None else start), None
    for level, next_level in pairwise(levels):
        clean = denoise(network, x, level, condition).clamp(-1, 1)
        yield x, clean
        step_size = level - next_level
        estimate = clean if previous is None else torch.lerp(clean, previous[0], -step_size / (2 * previous[1]))
        previous = clean, step_size
        x = torch.lerp(estimate, x, math.exp(-step_size * (1 + churn)))
        x += draw_noise(math.exp(next_level) * math.sqrt(1 - math.exp(-2 * churn * step_size)))
    yield x, denoise(network, x, levels[-1], condition).clamp(-1, 1)
