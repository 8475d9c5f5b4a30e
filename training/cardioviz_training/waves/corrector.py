"""Training of the corrector on the forecast errors of a frozen sheet network."""

import functools
from dataclasses import asdict
from pathlib import Path

import torch
from lightning_fabric import Fabric
from safetensors.torch import load_file
from torch import Tensor, nn

from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.networks import sampler
from cardioviz.networks.catalogue import Weights, find_weights, read_metadata
from cardioviz.networks.corrector import Corrector
from cardioviz.networks.inference_network import CORRECTOR_PREFIX, InferenceNetwork
from cardioviz.networks.sheet import FORECAST_SIGMAS
from cardioviz_training.checkpoints import get_half_state, write_tensors
from cardioviz_training.loop import launch_fabric, require_unused_output, run_training, use_torch_seed
from cardioviz_training.waves.batch import BatchStream, Dataset, apply_symmetry
from cardioviz_training.waves.random_sampling import BatchRandomGenerator, select_rows
from cardioviz_training.waves.recipe import WaveRecipe, require_training_memory
from cardioviz_training.waves.sheet_data import CORRECTOR_MIX, simulate_frame_buffer
from cardioviz_training.waves.task import WaveTask

FORECASTS_PER_RUN = 24
REUSE_COUNT = 8  # of each forecast, which costs as much as a training step on it
MEAN_FRACTION = 0.25  # of the forecasts, which are conditional means instead of samples


def simulate_forecast_dataset(
    recipe: WaveRecipe, start: Weights, network: InferenceNetwork, seed: int
) -> Dataset[list[Tensor]]:
    """Return a dataset whose batches are [forecast, target, context, vector]."""
    buffer, chunks = simulate_frame_buffer(recipe, start.range, seed, network.device, CORRECTOR_MIX), []
    for index in range(max(1, FORECASTS_PER_RUN * recipe.runs // recipe.batch)):
        batch = buffer.draw_batch(recipe.batch, seed + index)
        condition = batch.condition
        steps = sampler.sample(network, condition.convert_for(network), FORECAST_SIGMAS, (seed, index), churn=1)
        mean, sample = (clean for _, clean in steps)  # the first sigma is so high that its estimate is the mean
        use_mean = BatchRandomGenerator(seed - index, network.device, len(mean)).bernoulli(MEAN_FRACTION)
        forecast = select_rows(use_mean, mean, sample)
        chunks.append([forecast.half(), batch.target.half(), condition.context.half(), condition.vector])
    *fields, vectors = map(torch.cat, zip(*chunks, strict=True))

    def draw_batch(seed: int) -> list[Tensor]:
        rows = BatchRandomGenerator(seed, network.device, recipe.batch).integers(len(vectors))
        return [apply_symmetry(field[rows], seed).float().contiguous() for field in fields] + [vectors[rows]]

    return Dataset(REUSE_COUNT * len(vectors), draw_batch)


class CorrectorTask(WaveTask):
    kind = "corrector"

    def __init__(self, start: Weights, recipe: WaveRecipe, fabric: Fabric) -> None:
        if fabric.device.type == "cpu":
            require_training_memory(self.kind, recipe, recipe.width)
        with use_torch_seed(recipe.seed):
            corrector = Corrector(recipe.width)
        for key, weight in corrector.named_parameters():
            if key.startswith(("head", "memory")) or "second" in key:
                nn.init.zeros_(weight)  # so that it starts as the identity
        super().__init__(corrector, 2, recipe, fabric)
        sheet_network = InferenceNetwork(start, fabric.device, self.precision)
        simulate = functools.partial(simulate_forecast_dataset, recipe, start, sheet_network)
        self.batches = BatchStream(simulate, self.derive_seed, recipe.batch)

    def run_training_step(self, step: int, fraction_done: float) -> dict[str, Tensor]:
        forecast, target, context, vector = self.batches(step)
        with self.autocast:
            corrected = self.distributed_network(forecast, context, vector)
        # The RMSE of each sample, because a few unpredictable clips would dominate the mean square error.
        before, after = (
            ((frames - target).square().mean((1, 2, 3)) + 1e-5).sqrt().mean() for frames in (forecast, corrected)
        )
        self.update_weights(after, step, fraction_done)
        self.preview_tiles = torch.stack([target[:8, -2], forecast[:8, -2], corrected[:8, -2].detach()])
        return {"error": after.detach(), "share of the error left": after.detach() / before}


def train_corrector(output_directory: Path | str, recipe: WaveRecipe, progress: Reporter = ignore_progress) -> Path:
    """Train a new corrector for the sheet weights `recipe.start`, and write both into one file."""
    require_unused_output(path := Path(output_directory, "sheet.safetensors"), recipe)
    start = find_weights("sheet", recipe.start_path)
    task = CorrectorTask(start, recipe, launch_fabric(recipe))
    state = run_training(task, path.parent, progress)
    if task.fabric.is_global_zero:
        metadata = {"width": recipe.width, "recipe": asdict(recipe)} | vars(state)
        tensors = load_file(start.path) | get_half_state(task.average, CORRECTOR_PREFIX)
        write_tensors(path, tensors, read_metadata(start.path) | {"corrector": metadata})
    return path
