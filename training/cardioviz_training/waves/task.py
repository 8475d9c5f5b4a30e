"""The optimisation shared by all wave networks: Muon for hidden convolutions, AdamW for the rest, and an EMA."""

from copy import deepcopy

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from cardioviz_training.loop import TrainingTask, compute_rate_factor
from cardioviz_training.recipe import Recipe
from cardioviz_training.waves.muon import Muon

WARMUP_STEPS = 150
ADAM_LAYERS = ("stem", "head", "scar_path.0.0")  # the input and output convolutions


class WaveTask(TrainingTask):
    """A step calls `distributed_network`. `average`, the EMA of its weights, is the result."""

    preview_tiles: Tensor  # (row, column, y, x) in [-1, 1], set by each step

    def __init__(self, network: nn.Module, dims: int, recipe: Recipe, fabric: Fabric) -> None:
        super().__init__(recipe, fabric)
        layout = torch.channels_last_3d if dims == 3 else torch.channels_last
        self.network = network.to(fabric.device, memory_format=layout)  # type: ignore[call-overload]
        self.average = deepcopy(self.network).requires_grad_(False)
        compiled = torch.compile(self.network) if fabric.device.type == "cuda" else self.network
        self.distributed_network = fabric.setup_module(compiled)  # type: ignore[arg-type]
        trainable = {key: weight for key, weight in self.network.named_parameters() if weight.requires_grad}
        hidden = [key for key, weight in trainable.items() if weight.ndim > 2 and not key.startswith(ADAM_LAYERS)]
        self.muon = Muon([trainable.pop(key) for key in hidden], getattr(torch, self.precision))
        self.adam = torch.optim.AdamW(trainable.values(), betas=(0.9, 0.99), weight_decay=0.01, fused=True)
        self.parts = {"network": self.network, "average": self.average, "muon": self.muon, "adam": self.adam}

    def update_weights(self, loss: Tensor, step: int, fraction_done: float) -> None:
        self.network.zero_grad()
        self.fabric.backward(loss)
        weights = list(self.network.parameters())
        nn.utils.clip_grad_norm_(weights, 1.0)
        learning_rate = self.recipe.rate * compute_rate_factor(step, fraction_done, WARMUP_STEPS, 0.25)
        for optimizer in (self.adam, self.muon):
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
        get_ema_multi_avg_fn(decay=min(0.998, step / (step + 10)))(list(self.average.parameters()), weights, step)

    def render_preview(self) -> np.ndarray:
        return (self.preview_tiles.transpose(1, 2).flatten(2).flatten(0, 1) / 2 + 0.5).clamp(0, 1).cpu().numpy()
