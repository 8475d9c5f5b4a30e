"""Training of a U-Net to predict the clean target, at any noise level and as a conditional mean."""

import functools
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.networks.catalogue import find_weights, read_metadata
from cardioviz.networks.inference_network import CORRECTOR_PREFIX, read_corrector, read_network
from cardioviz.networks.sampler import MEAN_LEVEL, denoise
from cardioviz.networks.sheet import FORECAST_SIGMAS
from cardioviz.networks.unet import UNet
from cardioviz_training.checkpoints import get_half_state, write_tensors
from cardioviz_training.loop import launch_fabric, require_unused_output, run_training, use_torch_seed
from cardioviz_training.waves.batch import TASK_COUNT, Batch, BatchStream
from cardioviz_training.waves.random_sampling import BatchRandomGenerator, broadcast_rows
from cardioviz_training.waves.recipe import SheetRecipe, WaveRecipe, build_architecture, require_training_memory
from cardioviz_training.waves.sheet_data import simulate_sheet_dataset
from cardioviz_training.waves.task import WaveTask
from cardioviz_training.waves.volume_data import simulate_bulk_dataset, simulate_heart_dataset

SIMULATORS: dict[str, Any] = {
    "sheet": simulate_sheet_dataset,
    "bulk": simulate_bulk_dataset,
    "heart": simulate_heart_dataset,
}
PREVIEW_INDICES: dict[str, Any] = {"sheet": (8,), "bulk": (20,), "heart": (1, 36)}  # last frame, mid-wall, a slice
BIN_COUNT = 9  # of log sigma, for each task; the last is the conditional mean
FORECAST_LEVEL = math.log(FORECAST_SIGMAS[0])


class LossBalancer(nn.Module):
    """Weights each bin of task and noise level by its inverse running error, so that hard bins do not dominate."""

    totals: Tensor  # (2, bin): decaying sums of the errors and of the sample counts

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("totals", torch.tensor([[0.1], [1.0]]).repeat(1, TASK_COUNT * BIN_COUNT))

    def forward(self, bins: Tensor, errors: Tensor, fabric: Fabric) -> Tensor:
        """Update the running errors, and return the weight of each sample."""
        increments = torch.zeros_like(self.totals).index_add_(1, bins, torch.stack([errors, torch.ones_like(errors)]))
        self.totals.mul_(0.99).add_(fabric.all_reduce(increments))  # type: ignore[arg-type]
        return (self.totals[1] / self.totals[0])[bins] ** 0.6


def initialize_network(kind: str, recipe: WaveRecipe) -> tuple[UNet, dict[str, Any]]:
    """Return the network and its architecture. New blocks start as the identity.

    With a `scar_width`, only the scar path is trainable, so results on unscarred sheets cannot change.
    """
    start = find_weights(kind, recipe.start_path) if recipe.start else None
    architecture = start.architecture if start else build_architecture(kind, recipe.width)
    if kind == "recording":  # a shallower start gains blocks
        architecture = architecture | {"depths": build_architecture(kind, recipe.width)["depths"]}
    if scar_width := getattr(recipe, "scar_width", 0):
        architecture = {"scar_width": scar_width} | architecture
    with use_torch_seed(recipe.seed):
        network = UNet(**architecture)
        for key, weight in network.named_parameters():
            weight.requires_grad_("scar" in key or not scar_width)
            if key.endswith(("second.weight", "head.weight")):
                nn.init.zeros_(weight)
            elif "scar" in key:
                nn.init.kaiming_normal_(weight, nonlinearity="relu" if key.endswith(".2.weight") else "linear")
    if start:
        network.load_state_dict(read_network(start).state_dict(), strict=False)
    return network, architecture


class DiffusionTask(WaveTask):
    def __init__(self, kind: str, recipe: WaveRecipe, fabric: Fabric) -> None:
        self.kind = kind
        network, self.architecture = initialize_network(kind, recipe)
        if fabric.device.type == "cpu":
            require_training_memory(kind, recipe, self.architecture["widths"][0])
        super().__init__(network, self.architecture["dims"], recipe, fabric)
        self.parts["balance"] = self.balancer = LossBalancer().to(fabric.device)
        simulate = functools.partial(SIMULATORS[kind], recipe, device=fabric.device)
        self.batches = BatchStream(simulate, self.derive_seed, recipe.batch)

    def run_training_step(self, step: int, fraction_done: float) -> dict[str, Tensor]:
        batch: Batch = self.batches(step)
        rng = BatchRandomGenerator(self.derive_seed(step, 2), self.fabric.device, self.recipe.batch)
        regression_level = torch.where(rng.bernoulli(0.25), FORECAST_LEVEL, MEAN_LEVEL)
        level = torch.where(batch.is_regression, regression_level, (1.6 + 1.4 * rng.normal()).clamp(-1.6, 5.0))
        noisy = batch.target.addcmul(broadcast_rows(level.exp(), batch.target), rng.normal(*batch.target.shape[1:]))
        with self.autocast:
            clean = denoise(self.distributed_network, noisy, level, batch.condition)
        errors = (clean - batch.target).square().flatten(1).mean(1)
        loss_weights = self.balancer(batch.task * BIN_COUNT + (level + 2).long(), errors.detach(), self.fabric)
        self.update_weights((errors * loss_weights).mean(), step, fraction_done)
        self.preview_tiles = torch.stack([x.detach()[:8, *PREVIEW_INDICES[self.kind]] for x in (batch.target, clean)])
        return {"mean square error": errors.detach().mean()}


def train_waves(kind: str, folder: Path | str, recipe: WaveRecipe, progress: Reporter = ignore_progress) -> Path:
    """Train the "sheet", "bulk" or "heart" network, or resume it, and write its weights into `folder`."""
    require_unused_output(path := Path(folder, f"{kind}.safetensors"), recipe)
    task = DiffusionTask(kind, recipe, launch_fabric(recipe))
    metadata = {"network": task.architecture, "recipe": asdict(recipe)}
    corrector: dict[str, Tensor] = {}
    if isinstance(recipe, SheetRecipe):
        metadata["range"] = asdict(recipe.range)
        start = find_weights("sheet", recipe.start_path)
        if recipe.keeps_cell_range and start.corrector_width:  # a corrector is valid only for its own cell range
            corrector = get_half_state(read_corrector(start), CORRECTOR_PREFIX)
            metadata["corrector"] = read_metadata(start.path)["corrector"]
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        state = run_training(task, path.parent, progress)
    if task.fabric.is_global_zero:
        write_tensors(path, get_half_state(task.average) | corrector, metadata | vars(state))
    return path
