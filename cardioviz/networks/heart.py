"""The heart network, with numpy inputs and outputs. Importing this module imports torch."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from cardioviz.core.resources import resolve_torch_device
from cardioviz.core.units import HEART_GRID
from cardioviz.networks import sampler
from cardioviz.networks.catalogue import Weights
from cardioviz.networks.encoding import build_heart_condition, decode_state
from cardioviz.networks.inference_network import load_network

SHAPE_SIGMAS = (150.0, 80.0, 42.0, 20.0, 8.0, 2.0)  # the shape is determined at high noise
REFINEMENT_SIGMAS = (2.0, 0.4)  # conditioned on the generated shape, whose surface voxels are otherwise blurred
WAVE_SIGMAS = sampler.compute_sigmas(8)


class HeartNetwork:
    def __init__(self, weights: Weights, device: str, precision: str) -> None:
        self.network = load_network(weights, resolve_torch_device(device), precision)

    def sample(
        self, mask: np.ndarray | None, a: float, seed: Sequence[int], report: Callable[[float], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `mask`, or if that is None a generated one of 64³, and (u, r) on it as (2, z, y, x)."""
        pass_count = len(WAVE_SIGMAS) if mask is not None else len(SHAPE_SIGMAS) + len(REFINEMENT_SIGMAS)
        pass_numbers = count(1)

        def run_sampler(shape: np.ndarray | None, sigmas: Sequence[float], start: Tensor | None = None) -> Tensor:
            tissue = torch.ones((HEART_GRID,) * 3) if shape is None else torch.tensor(shape)
            condition = build_heart_condition(tissue[None], torch.tensor([shape is not None]), torch.tensor([a]))
            condition = condition.convert_for(self.network)
            for _, clean in sampler.sample(self.network, condition, sigmas, (*seed, len(sigmas)), start=start):  # noqa: B007
                report(next(pass_numbers) / pass_count)
            return clean

        if mask is None:
            coarse = run_sampler(None, SHAPE_SIGMAS)
            mask = (coarse[0, 0] > 0.5).cpu().numpy()
            output = run_sampler(mask, REFINEMENT_SIGMAS, coarse)
        else:
            output = run_sampler(mask, WAVE_SIGMAS)
        return mask, decode_state(output[0, 1:], 0).cpu().numpy()
