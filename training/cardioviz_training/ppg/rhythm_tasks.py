"""Training tasks of the pulse detector and the rhythm network."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
import torch
import torch.nn.functional as F
from lightning_fabric import Fabric
from numpy.random import Generator
from torch import Tensor, nn

from cardioviz.ppg.pulses import find_candidates
from cardioviz.ppg.screener import MIN_DENOISED_NOISE, RhythmClassifier, load_screener
from cardioviz.ppg.windows import WINDOW_RATE, estimate_noise
from cardioviz_training.loop import TrainingTask, compute_rate_factor
from cardioviz_training.ppg.rhythm_examples import Examples
from cardioviz_training.ppg.tasks import invert_randomly
from cardioviz_training.recipe import Recipe

MATCH_WIDTH = 7  # samples, centred on a true upstroke


class TrainExamples(NamedTuple):
    """The detected pulse trains of `Examples`. `targets` are the probabilities of the rhythms and of an artefact."""

    features: np.ndarray
    mask: np.ndarray
    ectopic: np.ndarray
    targets: np.ndarray


def denoise_some(examples: Examples, rng: Generator) -> Examples:
    """Denoise half of the noisy, readable windows, since the detector reads those both before and after."""
    windows = examples.windows.copy()
    selected = (estimate_noise(windows) > MIN_DENOISED_NOISE) & (rng.random(len(windows)) < examples.readable / 2)
    windows[selected] = load_screener().denoise(windows[selected])
    return examples._replace(windows=windows)


def detect_trains(examples: Examples, classifier: RhythmClassifier, rng: Generator) -> TrainExamples:
    trains = classifier.detect_pulses(invert_randomly(examples.windows, rng), load_screener().denoise).trains
    samples = (trains.times * WINDOW_RATE).astype(int).clip(0, examples.windows.shape[1] - 1)
    ectopic = np.take_along_axis(scipy.ndimage.maximum_filter1d(examples.pulses, MATCH_WIDTH), samples, 1) == 2
    targets = np.c_[np.eye(4)[examples.rhythm] * examples.readable[:, None], 1 - examples.readable]
    return TrainExamples(trains.features.astype(np.float16), trains.mask, ectopic, targets)


class PoolTask(TrainingTask):
    """Trains `network` on batches from `pool`, whose parts each hold windows of one duration."""

    def __init__(self, recipe: Recipe, fabric: Fabric, network: nn.Module, pool: Sequence[tuple]) -> None:
        super().__init__(recipe, fabric)
        self.network, self.pool = fabric.setup_module(network.train()), pool
        self.optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
        self.parts = {"network": network, "optimiser": self.optimizer}

    def run_training_step(self, step: int, done: float) -> dict[str, Tensor]:
        rng = np.random.default_rng(self.derive_seed(step))
        part = self.pool[int(rng.integers(len(self.pool)))]
        selected = rng.integers(len(part[0]), size=self.recipe.batch)
        losses = self.compute_losses(rng, *(array[selected] for array in part))
        rate = self.recipe.rate * compute_rate_factor(step, done, 100, 0.3)
        self.step_optimizer(torch.stack(list(losses.values())).sum(), self.optimizer, rate)
        return {name: loss.detach() for name, loss in losses.items()}

    @abstractmethod
    def compute_losses(self, rng: Generator, *batch: np.ndarray) -> dict[str, Tensor]:
        """Return the losses by name, for the rows `batch` of one part's arrays."""

    def compute_binary_loss(self, logits: Tensor, targets: np.ndarray, weights: np.ndarray) -> Tensor:
        normalized = self.to_tensor(weights / max(weights.sum(), 1))
        return F.binary_cross_entropy_with_logits(logits, self.to_tensor(targets), normalized, reduction="sum")


class DetectorTask(PoolTask):
    def compute_losses(self, rng: Generator, *batch: np.ndarray) -> dict[str, Tensor]:
        windows, pulses, _, readable = batch
        slopes, is_candidate = find_candidates(windows)
        # The steepest candidate near each true upstroke is its pulse.
        near = np.where(is_candidate & scipy.ndimage.maximum_filter1d(pulses > 0, MATCH_WIDTH), slopes, -np.inf)
        is_pulse = np.isfinite(near) & (near == scipy.ndimage.maximum_filter1d(near, MATCH_WIDTH + 2))
        upright = rng.random((len(windows), 1)) > 0.2
        logits, window_logits = self.network(self.to_tensor(np.where(upright, windows, 1 - windows)))
        weights = is_candidate * upright * (0.2 + readable[:, None])
        return {
            "pulse loss": 4 * self.compute_binary_loss(logits, is_pulse, weights),
            "readability loss": self.compute_binary_loss(window_logits[:, 0], readable, np.ones(len(readable))),
            "polarity loss": self.compute_binary_loss(window_logits[:, 1], upright[:, 0], readable) / 2,
        }


class RhythmTask(PoolTask):
    def compute_losses(self, rng: Generator, *batch: np.ndarray) -> dict[str, Tensor]:
        features, mask, ectopic, targets = batch
        length = max(mask.sum(1).max(), 1)
        features, mask, ectopic = (array[..., :length] for array in (features, mask, ectopic))
        pulse_logits, logits = self.network(self.to_tensor(features), self.to_tensor(mask))
        return {
            "rhythm loss": F.cross_entropy(logits, self.to_tensor(targets)),
            "ectopy loss": self.compute_binary_loss(pulse_logits[:, 0], ectopic, mask * (1 - targets[:, -1:])),
        }
