"""A classifier two-sample test with a ResNet-18 (He et al. 2016), trained from scratch."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models import resnet18

from cardioviz_training.loop import use_torch_seed
from cardioviz_training.waves.batch import apply_symmetry

EPOCH_COUNT, BATCH_SIZE, TEST_FRACTION = 12, 32, 0.25


def build_classifier(seed: int) -> nn.Module:
    """Return a ResNet-18 that maps greyscale images to one logit each."""
    with use_torch_seed(seed):
        network = resnet18(num_classes=1)
        network.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    stem, *hidden = (module for module in network.modules() if isinstance(module, nn.Conv2d))
    with use_torch_seed(seed):  # the published scores use torch's default initialisation, drawn in this order
        for layer in (stem, network.fc, *hidden):
            layer.reset_parameters()
    return nn.Sequential(network, nn.Flatten(0))


def run_classifier_two_sample_test(first: np.ndarray, second: np.ndarray, device: str, seed: int) -> np.ndarray:
    """Return, for each held-out image of the two sets (n, y, x), whether its set is predicted correctly."""
    rng, network = np.random.default_rng(seed), build_classifier(seed).to(device)
    images = torch.tensor(np.concatenate([first, second])[:, None], device=device)
    labels = (torch.arange(len(images), device=device) >= len(first)).float()
    test, train = np.split(rng.permutation(len(labels)), [round(TEST_FRACTION * len(labels))])
    batch_count, optimizer = max(1, len(train) // BATCH_SIZE), torch.optim.AdamW(network.parameters())
    for step in range(step_count := EPOCH_COUNT * batch_count):
        rows = rng.choice(train, min(BATCH_SIZE, len(train)), replace=False)
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 - step / step_count)
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(network(apply_symmetry(images[rows], step)), labels[rows]).backward()
        optimizer.step()
    torch.optim.swa_utils.update_bn(images[train].tensor_split(batch_count), network)  # the running statistics lag
    with torch.no_grad():
        predicted = torch.cat([network.eval()(batch) for batch in images[test].split(BATCH_SIZE)]) > 0
    return (predicted == labels[test].bool()).cpu().numpy()
