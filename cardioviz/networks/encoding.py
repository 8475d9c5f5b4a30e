"""Batched encoding of the networks' inputs and outputs. The weights depend on every constant here."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from cardioviz.networks.catalogue import FRAMES
from cardioviz.networks.limits import SIDE_MULTIPLE
from cardioviz.networks.sampler import MEAN_LEVEL, Condition

R_MAX = 2.6
UNKNOWN = -1.0


def pad_to_stride(values: Tensor, mode: str = "constant") -> Tensor:
    """Pad the last two axes to a multiple of the network's total stride."""
    return F.pad(values, (0, -values.shape[-1] % SIDE_MULTIPLE, 0, -values.shape[-2] % SIDE_MULTIPLE), mode)


def encode_state(state: Tensor, axis: int) -> Tensor:
    """Scale (u, r) along `axis` to [0, 1]. The square root resolves small r, which sets the next wavelength."""
    u, r = state.unbind(axis)
    return torch.stack([u, (r.clamp(min=0) / R_MAX).sqrt()], axis)


def decode_state(output: Tensor, axis: int) -> Tensor:
    """Return (u, r) along `axis` from a network output, which is `2 * encode_state(state) - 1`.

    NaN from corrupt weights becomes the resting state, which the trust checks then reject.
    """
    u, root = (output / 2 + 0.5).nan_to_num().clamp(0, 1).unbind(axis)
    return torch.stack([u, R_MAX * root.square()], axis)


def build_sheet_condition(observed: Tensor, mask: Tensor, cells: Tensor, interval: Tensor) -> Condition:
    """`observed` is (batch, 10, 2, y, x), encoded, and NaN where unknown: five past frames, then the five targets.

    A row of `cells`, (k, a, eps0, mu1), is NaN where they are unknown.
    """
    mask = mask[:, None].float()
    # The channel of ones lets the network distinguish padding and scar from the grid boundary.
    context = torch.cat([observed.flatten(1, 2).nan_to_num(UNKNOWN) * mask, mask, torch.ones_like(mask)], 1)
    k, a, eps0, mu1 = cells.T
    parameters = torch.stack([k - 8, (a - 0.1) * 20, (eps0.log() + 6.5) / 1.5, (mu1 - 0.16) * 25, 0 * k + 1], 1)
    return Condition(context, torch.cat([parameters.nan_to_num(0.0), interval[:, None] - 2.0], 1), mask)


def decode_sheet_frames(output: Tensor) -> Tensor:
    """Return a network output as (batch, 5, 2, y, x) of (u, r)."""
    return decode_state(output.unflatten(1, (FRAMES, 2)), 2)


def build_bulk_condition(top: Tensor, bottom: Tensor) -> Condition:
    """`top` and `bottom` are u as (batch, 5, y, x), oldest first. `bottom` is NaN where it was not observed."""
    ones = torch.ones_like(top[:, :1])
    context = torch.cat([2 * top - 1, (2 * bottom - 1).nan_to_num(0.0), ones.expand(-1, 6, -1, -1)], 1)
    return Condition(context, 1 - bottom[:, :1, 0, 0].isnan().float(), ones)


def build_heart_condition(mask: Tensor, has_shape: Tensor, a: Tensor) -> Condition:
    """`mask` is (batch, z, y, x). Where `has_shape` is false, the network ignores it and generates the shape."""
    known, mask = has_shape.view(-1, 1, 1, 1, 1).float(), mask[:, None].float()
    return Condition(
        known * (2 * mask - 1), torch.stack([has_shape.float(), (a - 0.1) * 20], 1), 1 - known * (1 - mask)
    )


def estimate_windows(
    network: Callable[..., Tensor], movie: Tensor, observed: Tensor, tissue: Tensor, scar: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the recording network's clean movie, and the distances to its 5% and 95% quantiles.

    `movie` is (batch, 16, y, x), about 0 at rest and 1 at a beat's peak, and `observed` is 1 on its measured samples.
    `tissue` and `scar` are (batch, 1, y, x). What is neither is out of view, and waves may cross it.
    """
    inputs = torch.cat([torch.zeros_like(movie), (2 * movie.clamp(-1.5, 2.5) - 1) * observed, observed], 1)
    level = movie.new_full(movie.shape[:1], MEAN_LEVEL)
    mean, below, above = network(inputs, level, torch.cat([tissue, scar], 1), level[:, None][:, :0]).chunk(3, 1)
    return mean / 2 + 0.5, 0.2 * F.softplus(below), 0.2 * F.softplus(above)
