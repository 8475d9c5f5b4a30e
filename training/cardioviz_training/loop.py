"""The training loop of every network: budget, distributed processes, checkpoints and logging."""

import atexit
import contextlib
import gc
import itertools
import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.tensorboard import SummaryWriter

from cardioviz.core.errors import InputError
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.core.resources import resolve_torch_device
from cardioviz.networks.catalogue import compute_checksum, read_metadata
from cardioviz.networks.inference_network import resolve_precision
from cardioviz_training.checkpoints import Parts, read_checkpoint, write_checkpoint
from cardioviz_training.recipe import Recipe

CHECKPOINT_NAME = "checkpoint.safetensors"
PROGRESS_KEY = "standing"  # of the `TrainingProgress` in a checkpoint's metadata
LOG_INTERVAL = 25  # steps
MUTABLE_ON_RESUME = {"samples", "minutes", "device", "precision", "checkpoint_seconds"}


class TrainingTask(ABC):
    """The data and loss of one network. Its data must depend only on `derive_seed`, so that a run can resume."""

    kind = ""  # of the network, where several share a recipe
    parts: Parts  # the modules and optimizers in a checkpoint

    def __init__(self, recipe: Recipe, fabric: Fabric) -> None:
        self.recipe, self.fabric = recipe, fabric
        self.precision = resolve_precision(recipe.precision, fabric.device.type)
        self.autocast = torch.autocast(fabric.device.type, torch.bfloat16, enabled=self.precision == "bfloat16")

    def derive_seed(self, *indices: int) -> int:
        """Return a seed that depends on the recipe's seed, the process rank and `indices`."""
        sequence = np.random.SeedSequence([self.recipe.seed, self.fabric.global_rank, len(indices), *indices])
        return int(sequence.generate_state(1)[0])

    def to_tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.fabric.device)

    def step_optimizer(self, loss: Tensor, optimizer: Optimizer, learning_rate: float) -> None:
        optimizer.zero_grad()
        self.fabric.backward(loss)
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.step()

    @abstractmethod
    def run_training_step(self, step: int, fraction_done: float, /) -> dict[str, Tensor]:
        """Run one step, with `fraction_done` of the budget spent, and return the scalars to log."""

    def render_preview(self) -> np.ndarray | None:
        """Return a greyscale image of the last step, in [0, 1]."""
        return None


@dataclass
class TrainingProgress:
    step: int = 0
    samples: int = 0
    seconds: float = 0.0


def compute_rate_factor(step: int, fraction_done: float, warmup_steps: int, decay_start: float) -> float:
    """Warm up over `warmup_steps` or a tenth of the budget, hold 1 until `decay_start`, then decay linearly to 0.01."""
    return min(max((step + 1) / warmup_steps, 10 * fraction_done), 1, (1 - fraction_done) / (1 - decay_start) + 0.01)


def launch_fabric(recipe: Recipe) -> Fabric:
    """Set up a single process, or under torchrun join the process group."""
    total, local = (int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
    strategy = "ddp" if total > 1 else "auto"
    fabric = Fabric(
        accelerator=resolve_torch_device(recipe.device), strategy=strategy, devices=local, num_nodes=total // local
    )
    fabric.launch()
    atexit.register(_destroy_process_group)
    return fabric


def _destroy_process_group() -> None:
    """Fabric does this only on GPUs. On CPUs, a thread of the group that outlives Python can abort the process."""
    if torch.distributed.is_initialized():
        gc.collect()  # the wrapped network is in a reference cycle, which keeps the group and its threads alive
        torch.distributed.destroy_process_group()


@contextlib.contextmanager
def use_torch_seed(seed: int) -> Iterator[None]:
    """Temporarily seed torch's global generator, from which new modules draw their initial weights."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def require_unused_output(path: Path, recipe: Recipe, checkpoint_pattern: str = CHECKPOINT_NAME) -> None:
    """Refuse, before training, to overwrite weights other than those of the run that is being resumed."""
    if path.parent.exists() and not path.parent.is_dir():
        raise InputError(f"{path.parent} is a file. Give a directory for the run.")
    is_start = recipe.start_path and Path(recipe.start_path).resolve() == path.resolve()
    if is_start or (path.exists() and not any(path.parent.glob(checkpoint_pattern))):
        raise InputError(f"{path} would be overwritten, and is not an output of this run. Give another directory.")


def run_training(task: TrainingTask, output_directory: Path, progress: Reporter = ignore_progress) -> TrainingProgress:
    """Train until the budget is spent, resuming from the checkpoint in `output_directory` if there is one."""
    recipe, fabric, checkpoint = task.recipe, task.fabric, output_directory / CHECKPOINT_NAME
    identity = {"kind": task.kind, "start checksum": recipe.start_path and compute_checksum(Path(recipe.start_path))}
    settings = json.loads(json.dumps(identity | asdict(recipe), default=str))
    output_directory.mkdir(parents=True, exist_ok=True)
    state = _resume_checkpoint(checkpoint, task.parts, settings) if checkpoint.exists() else TrainingProgress()
    fraction_done = recipe.compute_fraction_done(state.samples, state.seconds)
    if fraction_done == 1:
        return state
    writer = SummaryWriter(str(output_directory), purge_step=state.samples + 1) if fabric.is_global_zero else None
    with writer or contextlib.nullcontext():
        step_time = save_time = time.monotonic()
        for index in itertools.count():
            scalars = task.run_training_step(state.step, fraction_done)
            now = time.monotonic()
            seconds = state.seconds + (now - step_time if index else 0)  # the first step mostly compiles
            seconds, is_save_due = fabric.broadcast((seconds, now - save_time >= recipe.checkpoint_seconds))
            state = TrainingProgress(state.step + 1, state.samples + recipe.batch * fabric.world_size, seconds)
            step_time, fraction_done = now, recipe.compute_fraction_done(state.samples, seconds)
            if writer and (state.step % LOG_INTERVAL == 0 or fraction_done == 1):
                for name, value in (scalars | {"samples a second": state.samples / max(seconds, 1e-3)}).items():
                    writer.add_scalar(name, value, state.samples)
            if writer and (is_save_due or fraction_done == 1):
                write_checkpoint(checkpoint, task.parts, {"recipe": settings, PROGRESS_KEY: vars(state)})
                if (image := task.render_preview()) is not None:
                    writer.add_image("samples", image, state.samples, dataformats="HW")
                save_time = time.monotonic()
            progress(Progress(fraction_done))
            if fraction_done == 1:
                break
    fabric.barrier()
    return state


def _resume_checkpoint(checkpoint: Path, parts: Parts, settings: dict[str, Any]) -> TrainingProgress:
    metadata = read_metadata(checkpoint)
    for name, stored in metadata.get("recipe", {}).items():
        if name not in MUTABLE_ON_RESUME and stored != settings.get(name, stored):
            raise InputError(
                f"{checkpoint.parent} holds a run with {name}={stored}, not {settings[name]}. "
                "Give the same options and start to resume it, or another directory."
            )
    read_checkpoint(checkpoint, parts)
    return TrainingProgress(**metadata[PROGRESS_KEY])
