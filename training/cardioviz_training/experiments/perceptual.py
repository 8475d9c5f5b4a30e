"""A multi-resolution perceptual error, after Kazmierczak et al. (2022).

Theirs compares the features of an AlexNet trained on photographs. This one needs no download: its filters are fixed
and random. So its values can be compared with each other, but not with those of Baranwal et al.
"""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F

WIDTHS, SCALES = (1, 16, 32, 64), (1, 2)


def compute_perceptual_error(images: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Return the distance of each pair of (n, y, x) in feature space, per pixel and between Gram matrices."""
    generator, errors = torch.Generator().manual_seed(0), []
    filters = [torch.randn(b, a, 5, 5, generator=generator) for a, b in pairwise(WIDTHS)]
    for scale in SCALES:
        x = F.avg_pool2d(torch.tensor(np.concatenate([images, truths]), dtype=torch.float32)[:, None], scale)
        for weight in filters:
            x = F.conv2d(x, weight - weight.mean((2, 3), keepdim=True), stride=2).relu() / weight[0].numel() ** 0.5
            features = (x / (x.norm(dim=1, keepdim=True) + 0.1)).flatten(2)
            gram = features @ features.mT / features.shape[2]
            errors.append(torch.sub(*features.chunk(2)).square().sum(1).mean(1))
            errors.append(torch.sub(*gram.chunk(2)).flatten(1).norm(dim=1))
    return torch.stack(errors).mean(0).numpy()
