"""Batches for the recording network: windows of simulations as cameras see them, with some samples hidden."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cardioviz.networks.catalogue import RECORDING_FRAMES
from cardioviz_training.recording.media import FRAME_COUNT, LEVEL_OFFSET, LEVEL_SCALE
from cardioviz_training.waves.random_sampling import SheetRandomGenerator

TASK_SHARES = {"denoise": 0.24, "holes": 0.36, "electrodes": 0.12, "extrapolate": 0.24, "dropped frames": 0.04}
DENOISE, HOLES, ELECTRODES, EXTRAPOLATE, DROPPED_FRAMES = range(len(TASK_SHARES))
MAX_STRIDE = (FRAME_COUNT - 1) // (RECORDING_FRAMES - 1)


@dataclass(frozen=True)
class MediaBank:
    """Stacked `Medium`s on the training device."""

    frames: Tensor
    tissue: Tensor
    period: Tensor


@dataclass(frozen=True)
class CameraBatch:
    """The `clean` target, the arguments of `estimate_windows`, and each sample's index in `TASK_SHARES`."""

    clean: Tensor
    movie: Tensor
    observed: Tensor
    tissue: Tensor
    scar: Tensor
    task: Tensor


class CameraSampler(SheetRandomGenerator):
    """Draws one batch of `size` pixels a side. Its scalars broadcast against (sample, t, y, x)."""

    def draw_batch(self, bank: MediaBank, row_count: int) -> CameraBatch:
        """Use the first `row_count` simulations of `bank`."""
        wave, tissue, scar, view = self._draw_waves(bank, self.integers(row_count))
        background = self._blur(self._make_blur(self.uniform(3, 7)), wave).roll(1, 0)  # deeper layers, out of focus
        wave = torch.lerp(wave, background, self._flag(0.08) * self._scalar(0.05, 0.35))
        is_uneven = self._flag(0.65)
        fields = [self._draw_smooth(4)[:, None] * is_uneven for _ in range(3)]
        gain = torch.where(is_uneven, self._scalar(0.65, 1.15), 1.0) * (1 + self._scalar(0, 0.2) * fields[0])
        rest = is_uneven * self._scalar(-0.1, 0.2) + self._scalar(0, 0.07) * fields[1]
        clean = wave * gain * ~self._flag(0.01) + rest  # a few hold no waves
        task = self._draw_index(tuple(TASK_SHARES.values()))
        movie = self._add_noise(clean, wave, background, fields[2], is_uneven, task)
        observed = self._draw_observed(task, view) & tissue
        return CameraBatch(clean, movie, observed.float(), tissue.float(), scar.float(), task)

    def _scalar(self, low: float, high: float) -> Tensor:
        return self.uniform(low, high, 1, 1, 1)

    def _log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def _flag(self, probability: float, dimensions: int = 3) -> Tensor:
        return self.uniform(0, 1, *[1] * dimensions) < probability

    def _draw_index(self, shares: tuple[float, ...]) -> Tensor:
        draw = self.uniform()
        return sum(((draw > sum(shares[:end])).long() for end in range(1, len(shares))), torch.zeros_like(draw).long())

    def _draw_smooth(self, knots: int) -> Tensor:
        """Return `draw_field` by matrix products, as bicubic interpolation of many small fields is slow on a GPU."""
        matrix = F.interpolate(torch.eye(knots, device=self.device)[None, None], (self.size, knots), mode="bicubic")
        return matrix[0, 0] @ self.normal(knots, knots) @ matrix[0, 0].T

    def _make_gaussian(self, centres: Tensor, sigma: Tensor, size: int) -> Tensor:
        distances = centres[..., None] - torch.arange(size, device=self.device)
        return (-0.5 * (distances / sigma[:, None, None]) ** 2).softmax(-1)

    def _make_blur(self, sigma: Tensor) -> Tensor:
        return self._make_gaussian(self.x - self.x[0], sigma, self.size)[:, None]

    @staticmethod
    def _blur(matrix: Tensor, frames: Tensor) -> Tensor:
        return matrix @ frames @ matrix.mT

    @staticmethod
    def _mix_frames(matrix: Tensor, frames: Tensor) -> Tensor:
        return (matrix @ frames.flatten(2)).view_as(frames)

    def _draw_positions(self, side: int) -> tuple[Tensor, Tensor]:
        """Return where each pixel looks on a sheet of `side` nodes, from -1 to 1, and the pixels for each node."""
        whole = self.size / side
        zoom = whole * self.choice(
            (0.3, self.uniform(0.85, 1.1)), (0.5, self._log_uniform(0.8, 2.5)), (0.2, self._log_uniform(2.5, 12))
        )
        scale, is_aligned = zoom[:, None, None], self._flag(0.4, 2)
        quarter_turns = self.integers(4)[:, None, None] * math.pi / 2
        turn = torch.where(is_aligned, quarter_turns, self.uniform(0, 2 * math.pi, 1, 1))
        stretch = torch.where(is_aligned, 1.0, self._log_uniform(0.8, 1.25, 1, 1))
        warp, mirror = ~is_aligned * self.uniform(0, self.size / 16, 1, 1), 1 - 2 * self._flag(0.5, 2).float()
        a = (self.y + warp * self._draw_smooth(4)) * stretch / scale
        b = (self.x + warp * self._draw_smooth(4)) * mirror / stretch / scale
        room = (side - 0.9 * self.size / scale).relu() / 2
        rotated = a * turn.cos() - b * turn.sin(), a * turn.sin() + b * turn.cos()
        return torch.stack([(part + room * self.uniform(-1, 1, 1, 1)) * 2 / side for part in rotated], -1), zoom

    def _draw_view(self) -> Tensor:
        """Return the field of view: everything, a heart's outline, or a small sensor."""
        radii = [
            (v / self.size + self.uniform(-0.1, 0.1, 1, 1)) / self.uniform(0.3, 0.65, 1, 1) for v in (self.y, self.x)
        ]
        outline = radii[0] ** 2 + radii[1] ** 2 + 0.2 * self._draw_smooth(5) < 1
        height = self.uniform(24, self.size, 1, 1)
        sides = height, (height * self._log_uniform(0.7, 1.4, 1, 1)).clamp(max=self.size)
        rows, columns = (
            (v + (self.size - side) * self.uniform(-0.5, 0.5, 1, 1)).abs() < side / 2
            for v, side in zip((self.y, self.x), sides, strict=True)
        )
        return self.choice((0.66, torch.ones_like(outline)), (0.2, outline), (0.14, rows & columns))

    def _draw_waves(self, bank: MediaBank, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the waves after the optics and the shutter, the tissue, the scar and the field of view."""
        time, side = torch.arange(RECORDING_FRAMES, device=self.device), bank.frames.shape[-1]
        frames_per_cycle = self.choice((0.8, self._log_uniform(7, 50)), (0.2, self._log_uniform(40, 120)))
        stride = (bank.period[rows] / frames_per_cycle).round().clamp(1, MAX_STRIDE).long()[:, None]
        start = (self.uniform(0, 1, 1) * (FRAME_COUNT - (RECORDING_FRAMES - 1) * stride)).long()
        layers = torch.cat([bank.frames[rows[:, None], start + stride * time], bank.tissue[rows, None].byte()], 1)
        positions, zoom = self._draw_positions(side)
        sampled = F.grid_sample(layers.float(), positions, padding_mode="border", align_corners=False)
        view, alive, hides_scar = self._draw_view(), sampled[:, -1:], self._flag(0.35)
        tissue = (view & (positions.abs() < 1).all(-1))[:, None] & ((alive > 0.75) | hides_scar)
        scar = view[:, None] & ~tissue & self._flag(0.7)

        slowing = torch.where(self._flag(0.1, 1), self._log_uniform(1.1, 4, 1), 1.0)
        moments = time / slowing + (1 - 1 / slowing) * (1 + (RECORDING_FRAMES - 3) * self.uniform(0, 1, 1))
        exposure = torch.where(self.bernoulli(0.3), self.uniform(0.3, 0.9), 0.1)
        shutter = self._make_gaussian(moments, torch.where(slowing[:, 0] > 1, 0.7, exposure), RECORDING_FRAMES)
        sigma = torch.where(self.bernoulli(0.5), 0.1, self._log_uniform(0.5, 2.5) * zoom**0.7)
        optics = self._make_blur(torch.maximum(0.4 * zoom, sigma))
        wave = self._mix_frames(shutter, (sampled[:, :-1] - LEVEL_OFFSET) / LEVEL_SCALE).relu()
        weight = torch.where(hides_scar, 1.0, alive)
        wave = self._blur(optics, wave * alive) / self._blur(optics, weight).clamp(min=0.05)
        gamma = torch.where(self._flag(0.4), self._log_uniform(0.65, 2.2, 1, 1, 1), 1.0)
        return wave.clamp(0, 1.15) ** gamma, tissue, scar, view

    def _add_noise(
        self, clean: Tensor, wave: Tensor, background: Tensor, field: Tensor, is_uneven: Tensor, task: Tensor
    ) -> Tensor:
        """Add white and correlated noise, uneven pixels, flicker, and what is left of motion."""
        denoising = self.choice((0.6, self._log_uniform(0.02, 0.8)), (0.4, self.uniform(0.2, 0.8)))
        sigma = torch.where(task == DENOISE, denoising, self._log_uniform(0.01, 0.35) * self.bernoulli(0.6))
        sigma, time = sigma.view(-1, 1, 1, 1), torch.arange(RECORDING_FRAMES, device=self.device)
        spatial = F.normalize(self._make_blur(self._log_uniform(0.4, 1.8)), dim=-1)
        temporal = self._make_gaussian(time.expand(self.count, -1), self._log_uniform(0.25, 1.6), RECORDING_FRAMES)
        grain = self._mix_frames(F.normalize(temporal, dim=-1), self._blur(spatial, self.normal(*wave.shape[1:])))
        angle = self._flag(0.3) * self._scalar(0, math.pi / 2)
        noise = angle.cos() * self.normal(*wave.shape[1:]) + 0.6 * angle.sin() * grain
        pattern = self._scalar(0, 0.5) * field + is_uneven * self._scalar(0, 0.15) * self.normal(1, *self.shape)
        noise *= sigma * pattern.exp() * (1 + is_uneven * self._scalar(-0.3, 0.5) * (wave - 0.5))
        spread = is_uneven * (sigma * self._scalar(0, 0.5) + self._log_uniform(0.002, 0.05, 1, 1, 1)).clamp(max=0.15)
        texture = self._blur(spatial, self.normal(1, *self.shape)) * (background - 0.4)
        noise += self._flag(0.1) * self._log_uniform(0.02, 0.2, 1, 1, 1) * texture
        noise += self._flag(0.2) * 0.15 * sigma * self.normal(RECORDING_FRAMES, 1, 1)
        return clean + spread * (clean * self.normal(1, *self.shape) + 0.6 * self.normal(1, *self.shape)) + noise

    def _draw_holes(self, view: Tensor) -> Tensor:
        area = view.sum((1, 2), keepdim=True) + 1
        side = area.sqrt() * self.uniform(0.12, 0.75, 1, 1)
        aspect = self._log_uniform(0.6, 1.6, 1, 1) ** self._flag(0.5, 2)
        rows, columns = (
            (v - (v * view).sum((1, 2), keepdim=True) / area + 0.3 * (area.sqrt() - side) * self.normal(1, 1)).abs()
            < length / 2
            for v, length in ((self.y, side * aspect), (self.x, side / aspect))
        )
        field = self.choice(*((1, self._draw_smooth(knots)) for knots in (3, 5, 9, 17))) + 0.2 * self._draw_smooth(17)
        blobs, bands = field > self.uniform(-0.3, 1.3, 1, 1), field.abs() < self.uniform(0.05, 0.5, 1, 1)
        return self.choice((0.45, rows & columns), (0.4, blobs), (0.15, bands))

    def _draw_electrodes(self) -> Tensor:
        pitch = self._log_uniform(2, 14, 1, 1).round()
        width = 1 + (self._flag(0.2, 2) & (pitch > 5))
        rows, columns = ((v - v.min() + self.integers(16)[:, None, None]) % pitch < width for v in (self.y, self.x))
        is_working = self.uniform(0, 1, *self.shape) > self._flag(0.4, 2) * self.uniform(0, 0.3, 1, 1)
        return self.choice((0.6, rows & columns & is_working), (0.4, self.uniform(0, 1, *self.shape) < 1.5 / pitch**2))

    def _draw_observed(self, task: Tensor, view: Tensor) -> Tensor:
        """Return the mask (sample, t, y, x) of the measured samples."""
        kind, time = task[:, None, None], torch.arange(RECORDING_FRAMES, device=self.device)
        dead = self.uniform(0, 1, *self.shape) < self._flag(0.2, 2) * self._log_uniform(0.003, 0.3, 1, 1)
        holes = self._draw_holes(view) & ((kind == HOLES) | self._flag(0.06, 2))
        pixels = ~dead & ~holes & (self._draw_electrodes() | (kind != ELECTRODES))
        past_count = torch.where(self.bernoulli(0.6), RECORDING_FRAMES // 2, 5 + self.integers(RECORDING_FRAMES - 5))
        regular = (time + self.integers(4)[:, None]) % (2 + self.integers(3)[:, None]) == 0
        kept = self.choice((0.4, regular), (0.6, self.uniform(0, 1, RECORDING_FRAMES) > self.uniform(0.05, 0.5, 1)))
        frames = ((kind[:, 0] != EXTRAPOLATE) | (time < past_count[:, None])) & ((kind[:, 0] != DROPPED_FRAMES) | kept)
        return pixels[:, None] & frames[..., None, None]
