"""A small recurrent network that corrects a forecast of the U-Net, each frame from the previous one.

The U-Net predicts five frames at once from 2 × 2 pixel patches, so it cannot track a wavefront through fibrosis.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cardioviz.networks.catalogue import FRAMES
from cardioviz.networks.unet import EMBEDDING_SIZE, MASK_CHANNEL, to_channels_last

GAIN = 4  # divides the output, because corrections are small


class ResidualLayer(nn.Module):
    """A residual layer without normalisation, which would remove the magnitude of the error."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 1, bias=False)

    def forward(self, x: Tensor, shift: Tensor) -> Tensor:
        return self.second(F.silu(self.first(x).add_(shift), inplace=True)).add_(x)


class Corrector(nn.Module):
    def __init__(self, width: int, depth: int = 5) -> None:
        super().__init__()
        self.depth = depth
        self.embed = nn.Sequential(
            nn.Linear(6, EMBEDDING_SIZE),
            nn.SiLU(),
            nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
            nn.SiLU(),
            nn.Linear(EMBEDDING_SIZE, depth * width),
        )
        self.stem = nn.Conv2d(8, width, 4, 2, 1)
        self.memory = nn.Conv2d(width, width, 1, bias=False)
        self.layers = nn.ModuleList(ResidualLayer(width) for _ in range(depth))
        self.head = nn.Conv2d(width, 8, 1)

    def forward(self, forecast: Tensor, context: Tensor, vector: Tensor) -> Tensor:
        """Correct the U-Net's `forecast` from `context`, whose last past frame has u and r. All are float32."""
        dtype, mask = self.stem.weight.dtype, context[:, MASK_CHANNEL, None]
        shifts = self.embed(vector.to(dtype))[..., None, None].chunk(self.depth, 1)
        tissue = torch.cat([3 * (1 - mask), context[:, -1:]], 1)
        frames = [2 * context[:, 2 * FRAMES - 2 : 2 * FRAMES] - mask]
        correction, x = torch.zeros_like(frames[0]), None
        for frame in forecast.chunk(FRAMES, 1):
            features = self.stem(to_channels_last(torch.cat([frames[-1], frame, correction, tissue], 1).to(dtype)))
            x = features if x is None else features + self.memory(x)
            for layer, shift in zip(self.layers, shifts, strict=True):
                x = layer(x, shift)
            correction = F.pixel_shuffle(self.head(x), 2) * mask
            frames.append(frame + correction / GAIN)
        return torch.cat(frames[1:], 1)
