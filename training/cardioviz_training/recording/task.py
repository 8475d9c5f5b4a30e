"""Training of the recording network to predict the clean movie and its 90% interval."""

import contextlib
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import torch
from lightning_fabric import Fabric
from torch import Tensor

from cardioviz.core.progress import Reporter, ignore_progress
from cardioviz.networks.encoding import estimate_windows
from cardioviz_training.checkpoints import write_weights
from cardioviz_training.loop import launch_fabric, require_unused_output, run_training
from cardioviz_training.recording.camera import TASK_SHARES, CameraSampler, MediaBank
from cardioviz_training.recording.media import FRAME_COUNT, Medium, limit_threads, simulate_medium
from cardioviz_training.recording.user_movies import load_user_movies, sample_medium
from cardioviz_training.waves.lesson import initialize_network
from cardioviz_training.waves.recipe import RecordingRecipe, require_training_memory
from cardioviz_training.waves.task import WaveTask

INITIAL_SHARE = 1 / 16  # of the runs, which are simulated before the first step
PREFETCH_COUNT = 64


class RecordingTask(WaveTask):
    """The bank is a ring of simulations. Which ones it holds depends only on the step."""

    kind = "recording"
    recipe: RecordingRecipe

    def __init__(self, recipe: RecordingRecipe, fabric: Fabric, executor: Executor, prefetch_count: int) -> None:
        network, self.architecture = initialize_network(self.kind, recipe)
        if fabric.device.type == "cpu":
            require_training_memory(self.kind, recipe, self.architecture["widths"][0])
        super().__init__(network, 2, recipe, fabric)
        rows, grid = recipe.runs, (recipe.sheet_size,) * 2
        layouts = ((FRAME_COUNT, *grid), torch.uint8), (grid, torch.bool), ((), torch.float32)
        self.bank = MediaBank(*(torch.zeros(rows, *shape, dtype=own, device=fabric.device) for shape, own in layouts))
        self._executor, self._prefetch_count, self._loaded_count = executor, prefetch_count, 0
        self._futures: dict[int, Future[Medium]] = {}
        self._movies = load_user_movies(recipe.movies, recipe) if recipe.movies else []

    def _update_bank(self, step: int) -> int:
        """Load the simulations that are due at `step`, and return the number of rows in use."""
        recipe, size = self.recipe, self.recipe.sheet_size
        due_count = max(2, int(INITIAL_SHARE * recipe.runs)) + step * recipe.batch // recipe.reuse
        first = max(self._loaded_count, due_count - recipe.runs)
        for index in range(first, due_count + self._prefetch_count):
            if index not in self._futures and not (self._movies and index % 2):
                self._futures[index] = self._executor.submit(simulate_medium, self.derive_seed(index), size)
        for index in range(first, due_count):
            future = self._futures.pop(index, None)
            medium = future.result() if future else sample_medium(self._movies, self.derive_seed(index), size)
            for name, values in vars(medium).items():
                getattr(self.bank, name)[index % recipe.runs] = torch.as_tensor(values)
        self._loaded_count = due_count
        return min(due_count, recipe.runs)

    def run_training_step(self, step: int, fraction_done: float) -> dict[str, Tensor]:
        sampler = CameraSampler(self.derive_seed(step, 1), self.fabric.device, self.recipe.batch, self.recipe.size)
        batch = sampler.draw_batch(self.bank, self._update_bank(step))
        with self.autocast:
            inputs = batch.movie, batch.observed, batch.tissue, batch.scar
            mean, below, above = estimate_windows(self.distributed_network, *inputs)
        tissue_share = batch.tissue.mean((1, 2, 3))

        def average(values: Tensor) -> Tensor:
            return (values * batch.tissue).mean((1, 2, 3)) / tissue_share.clamp(min=0.02)

        # Each error is divided by its predicted size, so that easy and hard samples weigh alike.
        error, spread = batch.clean - mean.detach(), (below + above).detach() / 3.3
        pinball = 0.05 * (below + above) + (-error - below).relu() + (error - above).relu()
        squares = average((mean - batch.clean).square())
        losses = squares / (average(spread.square()).sqrt() + 0.02) + average(pinball * (0.25 / (spread + 0.01)).sqrt())
        self.update_weights((losses * tissue_share.sqrt()).mean(), step, fraction_done)
        tiles = batch.clean, batch.movie * batch.observed, mean.detach()
        self.preview_tiles = 2 * torch.stack([(own[:8, -1] * batch.tissue[:8, 0]) for own in tiles]) - 1
        totals = squares.new_zeros(2, len(TASK_SHARES))
        totals.index_add_(1, batch.task, torch.stack([squares.detach().sqrt(), torch.ones_like(squares)]))
        return dict(zip((f"error, {name}" for name in TASK_SHARES), totals[0] / totals[1].clamp(min=1), strict=True))


@contextlib.contextmanager
def _start_simulators(fabric: Fabric) -> Iterator[tuple[Executor, int]]:
    """Yield an executor and how far it runs ahead. Beside a GPU, all spare cores simulate."""
    executor: Executor = ThreadPoolExecutor(1)
    if is_parallel := fabric.device.type != "cpu":
        worker_count = max(1, (os.process_cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1)
        executor = ProcessPoolExecutor(min(worker_count, 32), multiprocessing.get_context("spawn"), limit_threads)
    try:
        yield executor, PREFETCH_COUNT * is_parallel
    finally:
        executor.shutdown(cancel_futures=True)


def train_recording(
    output_directory: Path | str, recipe: RecordingRecipe, progress: Reporter = ignore_progress
) -> Path:
    """Train the recording network, or resume it, and write its weights into `output_directory`."""
    require_unused_output(path := Path(output_directory, "recording.safetensors"), recipe)
    fabric = launch_fabric(recipe)
    with _start_simulators(fabric) as simulators, torch.backends.cudnn.flags(enabled=True, benchmark=True):
        task = RecordingTask(recipe, fabric, *simulators)
        state = run_training(task, path.parent, progress)
        if fabric.is_global_zero:
            write_weights(path, task.average, {"network": task.architecture, "recipe": asdict(recipe)} | vars(state))
    return path
