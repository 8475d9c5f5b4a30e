"""Trained networks, loaded for inference."""

import functools
from collections.abc import Callable

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from cardioviz.core.errors import InputError
from cardioviz.networks.catalogue import Weights
from cardioviz.networks.corrector import Corrector
from cardioviz.networks.unet import MASK_CHANNEL, UNet, to_channels_last

CORRECTOR_PREFIX = "corrector."  # of the corrector's tensor names in a sheet weight file


def read_network(weights: Weights, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> UNet:
    return _read_module(lambda: UNet(**weights.architecture), weights, "", device, dtype)


def read_corrector(
    weights: Weights, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
) -> Corrector:
    return _read_module(lambda: Corrector(weights.corrector_width), weights, CORRECTOR_PREFIX, device, dtype)


def _read_module[Module: nn.Module](
    build: Callable[[], Module], weights: Weights, prefix: str, device: torch.device | str, dtype: torch.dtype
) -> Module:
    try:
        with torch.device("meta"):  # skips random initialisation, which is slow and advances the global generator
            network = build()
        values = {
            key.removeprefix(prefix): value.to(device, dtype)
            for key, value in load_file(weights.path).items()
            if key.startswith(CORRECTOR_PREFIX) == bool(prefix)
        }
        network.load_state_dict(
            {key: to_channels_last(w) if w.ndim > 2 else w for key, w in values.items()}, assign=True
        )
    except (TypeError, KeyError, RuntimeError) as error:
        raise InputError(f"The weights in {weights.path} do not fit the network that the file describes.") from error
    return network


class InferenceNetwork:
    """A `UNet` for inference on one device."""

    def __init__(self, weights: Weights, device: torch.device | str, precision: str) -> None:
        self.device = torch.device(device)
        self.dtype = getattr(torch, resolve_precision(precision, self.device.type))
        self.target: int = weights.architecture["target"]
        self._weights = weights
        self._network = read_network(weights, device, self.dtype).eval().requires_grad_(False)

    @torch.inference_mode()
    def __call__(self, noisy: Tensor, level: Tensor, context: Tensor, vector: Tensor) -> Tensor:
        # On a sheet without scar the scar path adds exactly zero, so it is skipped.
        has_scar = bool(self._network.scar_path) and not context[:, MASK_CHANNEL].all()
        return self._network(noisy.to(self.dtype), level, context.to(self.dtype), vector, has_scar)

    def correct(self, forecast: Tensor, context: Tensor, vector: Tensor) -> Tensor:
        """Apply the corrector to `forecast`, if the weights have one. All are float32."""
        if not self._weights.corrector_width:
            return forecast
        with torch.inference_mode():
            return self._corrector(forecast, context.to(self.device), vector.to(self.device))

    @functools.cached_property
    def _corrector(self) -> nn.Module:
        return read_corrector(self._weights, self.device, self.dtype).requires_grad_(False)


def resolve_precision(precision: str, device: str) -> str:
    """Replace "auto" by bfloat16 if `device` supports it natively, which loses no accuracy in these networks."""
    if precision != "auto":
        return precision
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bfloat16" if native else "float32"


load_network = functools.lru_cache(maxsize=8)(InferenceNetwork)
