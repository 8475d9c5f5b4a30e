"""Random numbers and patterns for a whole batch at once, on the training device."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def broadcast_rows(values: Tensor, like: Tensor) -> Tensor:
    """Reshape `values`, one per sample, to broadcast against `like`."""
    return values.view(-1, *[1] * (like.ndim - 1))


def select_rows(flags: Tensor, if_true: Tensor | float, if_false: Tensor) -> Tensor:
    """Apply `torch.where` with one flag per sample."""
    return torch.where(broadcast_rows(flags, if_false), if_true, if_false)


class BatchRandomGenerator:
    """Each method returns one draw for each of `count` samples. Distributions are named as in numpy."""

    def __init__(self, seed: int, device: torch.device, count: int) -> None:
        self.device, self.count = device, count
        self.generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, low: float = 0, high: float = 1, *shape: int) -> Tensor:
        return torch.empty(self.count, *shape, device=self.device).uniform_(low, high, generator=self.generator)

    def normal(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return torch.randn(self.count, *shape, device=self.device, dtype=dtype, generator=self.generator)

    def bernoulli(self, probability: float | Tensor) -> Tensor:
        return self.uniform() < probability

    def integers(self, stop: int) -> Tensor:
        return torch.randint(stop, (self.count,), device=self.device, generator=self.generator)

    def choice(self, *options: tuple[float, Tensor]) -> Tensor:
        """Take each sample's row from one of the (weight, tensor) `options`."""
        (total, selected), *others = options
        for weight, option in others:
            total += weight
            selected = select_rows(self.bernoulli(weight / total), option, selected)
        return selected

    def draw_field(self, knots: Sequence[int], shape: Sequence[int]) -> Tensor:
        """Interpolate normal noise on a grid of shape `knots` to `shape`."""
        mode = "bicubic" if len(shape) == 2 else "trilinear"
        return F.interpolate(self.normal(1, *knots), tuple(shape), mode=mode, align_corners=True)[:, 0]

    def draw_wavebreaks(self, knots: Sequence[int], shape: Sequence[int]) -> Tensor:
        """Return (u, r) as (sample, 2, *shape) along a random phase field, whose singularities become rotors."""
        phase = torch.atan2(self.draw_field(knots, shape), self.draw_field(knots, shape))
        return torch.stack([((phase > 0) & (phase < 1.2)).float(), (phase - 0.6).clamp(0, 1) * 2 * (phase < 2.8)], 1)


class SheetRandomGenerator(BatchRandomGenerator):
    """Adds states and masks for square sheets of `size` pixels."""

    def __init__(self, seed: int, device: torch.device, count: int, size: int) -> None:
        super().__init__(seed, device, count)
        self.size, self.shape = size, (size, size)
        self.x = torch.arange(size, device=device) - (size - 1) / 2
        self.y = self.x[:, None]

    def draw_rotors(self) -> Tensor:
        densities = ((0.15, 2), (0.3, 3), (0.3, 4), (0.25, 6))
        state = self.choice(*((weight, self.draw_wavebreaks((n, n), self.shape)) for weight, n in densities))
        state[:, 1].clamp_(min=0.2)  # in fully recovered tissue the first wave is so long that it ends most rotors
        return state

    def draw_disks(self, max_count: int, min_radius: float, max_radius: float) -> Tensor:
        y, x = self.uniform(-self.size / 2, self.size / 2, 2, max_count, 1, 1).unbind(1)
        present = self.uniform(0, 1, max_count, 1, 1) < 0.6
        present[:, 0] = True
        radius = self.uniform(min_radius, max_radius, max_count, 1, 1) * present
        return ((self.y - y) ** 2 + (self.x - x) ** 2 < radius**2).any(1)

    def draw_strokes(self) -> Tensor:
        band, extent = (self.draw_field((4, 4), self.shape) for _ in range(2))
        return (band.abs() < self.uniform(0.04, 0.2, 1, 1)) & (extent > self.uniform(-0.2, 0.6, 1, 1))

    def draw_stimuli(self) -> Tensor:
        angle = self.integers(8).view(-1, 1, 1) * math.pi / 4
        plane = self.y * angle.sin() + self.x * angle.cos() > self.uniform(0, self.size / 2 - 2, 1, 1)
        disks, points = self.draw_disks(3, 2, 20), self.draw_disks(6, 0.5, 1.5)
        return self.choice((0.35, disks), (0.25, points), (0.2, self.draw_strokes()), (0.2, plane))

    def draw_holes(self) -> Tensor:
        square = torch.maximum(self.y.abs(), self.x.abs()) < self.size / 2 * self.uniform(0.03, 0.82, 1, 1).sqrt()
        blobs = self.draw_field((5, 5), self.shape) > self.uniform(-0.8, 1.0, 1, 1)
        strokes, disks = self.draw_strokes(), self.draw_disks(4, 6, 0.31 * self.size)
        sparse = self.uniform(0, 1, *self.shape) > self.uniform(math.log(0.004), math.log(0.3), 1, 1).exp()
        empty = torch.zeros_like(square)
        return self.choice((0.35, square), (0.22, blobs), (0.08, strokes), (0.17, disks), (0.12, sparse), (0.06, empty))
