"""One small U-Net for 2D and 3D, which predicts a clean target from a noisy one.

It has no attention and normalises each pixel alone, so it runs on any grid that its strides divide.
"""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EMBEDDING_SIZE = 128
FREQUENCY_COUNT = 8
MASK_CHANNEL = -2  # of a sheet's context
CONVOLUTIONS: dict[int, Any] = {2: (nn.Conv2d, nn.ConvTranspose2d), 3: (nn.Conv3d, nn.ConvTranspose3d)}


def to_channels_last(x: Tensor) -> Tensor:
    """Return `x` in channels-last memory layout, for any number of dimensions."""
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def normalise(x: Tensor) -> Tensor:
    """Scale each pixel's channels to a root mean square of 1."""
    # The same as F.rms_norm, which on a CPU makes three float32 copies of a bfloat16 input.
    length = torch.linalg.vector_norm(x, dim=1, keepdim=True).float()
    return x * (length.square() / x.shape[1] + 1e-6).rsqrt().to(x.dtype)


class ScarModulation(nn.Module):
    """Modulates a block near scar. It has no bias, so it is exactly the identity far from scar."""

    def __init__(self, width: int, scar_width: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(scar_width, 2 * scar_width, 1, bias=False)
        self.first = nn.Conv2d(width, scar_width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(scar_width, 2 * width, 1, bias=False)

    def forward(self, x: Tensor, scale: Tensor, scars: Tensor) -> tuple[Tensor, Tensor]:
        gate, shift = self.gates(scars).chunk(2, 1)
        residual, extra_scale = self.second(gate * F.silu(self.first(normalise(x)) + shift)).chunk(2, 1)
        return x + residual, scale + extra_scale


class Block(nn.Module):
    def __init__(self, dims: int, width: int, scar_width: int) -> None:
        super().__init__()
        convolution = CONVOLUTIONS[dims][0]
        self.first = convolution(width, width, 3, padding=1, bias=False)
        self.second = convolution(width, width, 3, padding=1, bias=False)
        self.film = nn.Linear(EMBEDDING_SIZE, 2 * width)
        self.near_scars = ScarModulation(width, scar_width) if scar_width else None

    def forward(self, x: Tensor, embedding: Tensor, scars: Tensor | None) -> Tensor:
        scale, shift = self.film(embedding).view(x.shape[0], -1, *[1] * (x.ndim - 2)).chunk(2, 1)
        if self.near_scars and scars is not None:
            x, scale = self.near_scars(x, scale, scars)
        # In place, because allocating each activation is slow on a CPU.
        hidden = F.silu(torch.addcmul(shift, self.first(normalise(x)), 1 + scale), inplace=True)
        return self.second(hidden).add_(x)


class BlockSequence(nn.ModuleList):
    def forward(self, x: Tensor, embedding: Tensor, scars: Tensor | None) -> Tensor:
        for block in self:
            x = block(x, embedding, scars)
        return x


def _build_scar_level(inputs: int, width: int, size: int) -> nn.Module:
    downsample = nn.Conv2d(inputs, width, size, 2, size // 2 - 1, bias=False)
    return nn.Sequential(downsample, nn.SiLU(), nn.Conv2d(width, width, 3, padding=1, bias=False))


class UNet(nn.Module):
    """`target` and `context` count channels, and `vector` the conditioning scalars besides the noise level.

    With a `scar_width`, a sheet network has a separate path from the mask to every block.
    """

    def __init__(
        self,
        dims: int,
        target: int,
        context: int,
        vector: int,
        patch: int,
        widths: list[int],
        depths: list[int],
        scar_width: int = 0,
    ) -> None:
        super().__init__()
        convolution, transposed = CONVOLUTIONS[dims]
        self.target, self.patch = target, patch
        self.embed = nn.Sequential(
            nn.Linear(1 + 2 * FREQUENCY_COUNT + vector, EMBEDDING_SIZE),
            nn.SiLU(),
            nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
            nn.SiLU(),
        )
        self.stem = convolution(target + context, widths[0], patch, patch)
        levels = list(zip(widths, depths, strict=True))
        self.encoder, self.decoder = (
            nn.ModuleList(BlockSequence(Block(dims, width, scar_width) for _ in range(depth)) for width, depth in half)
            for half in (levels, levels[:-1])
        )
        self.down = nn.ModuleList(convolution(fine, coarse, 2, 2, bias=False) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(transposed(coarse, fine, 2, 2, bias=False) for fine, coarse in pairwise(widths))
        sizes = [(1, 6), *[(scar_width, 4)] * len(self.down)] if scar_width else []
        self.scar_path = nn.ModuleList(_build_scar_level(inputs, scar_width, size) for inputs, size in sizes)
        self.head = convolution(widths[0], target * patch**dims, 3, padding=1)

    def forward(self, noisy: Tensor, level: Tensor, context: Tensor, vector: Tensor, has_scar: bool = True) -> Tensor:
        """`noisy` and `context` have the weights' type; `level`, `vector` and the result are float32."""
        angles = level[:, None] * torch.arange(1, FREQUENCY_COUNT + 1, device=level.device) / 4
        embedding = self.embed(torch.cat([level[:, None] / 3, angles.sin(), angles.cos(), vector], 1).to(noisy.dtype))
        x = self.stem(torch.cat([to_channels_last(noisy), to_channels_last(context)], 1))
        scars: list[Any] = [None] * len(self.encoder)
        for index, layers in enumerate(self.scar_path if has_scar else ()):
            scars[index] = layers(scars[index - 1] if index else 4 * (1 - context[:, MASK_CHANNEL, None]))
        x, skips = self.encoder[0](x, embedding, scars[0]), []
        for index, down in enumerate(self.down):
            skips.append(x)
            x = self.encoder[index + 1](down(normalise(x)), embedding, scars[index + 1])
        for up, stage in zip(reversed(self.up), reversed(self.decoder), strict=True):
            x = skips.pop() + up(normalise(x))
            x = stage(x, embedding, scars[len(skips)])
        return self._unpatch(self.head(normalise(x))).float()

    def _unpatch(self, x: Tensor) -> Tensor:
        """A pixel shuffle in any number of dimensions."""
        grid, dims = x.shape[2:], x.ndim - 2
        x = x.reshape(-1, self.target, *[self.patch] * dims, *grid)
        order = [axis for dim in range(dims) for axis in (2 + dims + dim, 2 + dim)]
        return x.permute(0, 1, *order).reshape(-1, self.target, *[side * self.patch for side in grid])
