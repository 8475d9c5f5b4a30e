"""Weights and checkpoints as safetensors files, written atomically and never pickled."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.optim import Optimizer

from cardioviz.core.errors import InputError
from cardioviz.storage.atomic import write_atomically

Parts = dict[str, nn.Module | Optimizer]  # by the prefix of their tensor names


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, Any]) -> None:
    if not all(value.isfinite().all() for value in tensors.values()):
        raise InputError(f"The training has diverged, so {path} was not written. Restart with a lower rate.")
    header = {key: json.dumps(value, default=str) for key, value in metadata.items()}
    with write_atomically(path, overwrite=True) as temporary:
        temporary.write_bytes(save({key: value.detach().contiguous().cpu() for key, value in tensors.items()}, header))


def get_half_state(network: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    """Return the state dict of `network` in float16."""
    state = network.state_dict(prefix=prefix)
    return {key: value.half() if value.is_floating_point() else value for key, value in state.items()}


def write_weights(path: Path, network: nn.Module, metadata: dict[str, Any]) -> None:
    write_tensors(path, get_half_state(network), metadata)


def write_checkpoint(path: Path, parts: Parts, metadata: dict[str, Any]) -> None:
    tensors: dict[str, Tensor] = {}
    for name, part in parts.items():
        state = part.state_dict()
        if isinstance(part, Optimizer):
            state = {f"{index}/{key}": value for index, slots in state["state"].items() for key, value in slots.items()}
        tensors |= {f"{name}:{key}": value for key, value in state.items()}
    write_tensors(path, tensors, metadata)


def read_checkpoint(path: Path, parts: Parts) -> None:
    tensors = load_file(path)
    for name, part in parts.items():
        state: dict[str, Any] = {
            key.removeprefix(f"{name}:"): value.clone() for key, value in tensors.items() if key.startswith(f"{name}:")
        }
        if isinstance(part, Optimizer):
            weights = [weight for group in part.param_groups for weight in group["params"]]
            nested: dict[int, dict[str, Tensor]] = {}
            for key, value in state.items():
                index, slot = key.split("/")
                weight = weights[int(index)]  # a fused optimizer needs its state in the weight's memory layout
                converted = weight.detach().clone().copy_(value) if value.shape == weight.shape else value
                nested.setdefault(int(index), {})[slot] = converted
            state = part.state_dict() | {"state": nested}
        part.load_state_dict(state)
