"""Training tasks of the PPG networks."""

import functools
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from lightning_fabric import Fabric
from numpy.random import Generator
from torch import Tensor

from cardioviz.ppg.networks import Discriminator, ScreeningNetworks
from cardioviz.ppg.windows import apply_low_pass
from cardioviz_training.loop import TrainingTask, compute_rate_factor, use_torch_seed
from cardioviz_training.ppg.corruption import Corruption
from cardioviz_training.recipe import Recipe

WindowSource = Callable[[int, Generator], tuple[np.ndarray, np.ndarray]]  # returns clean windows and their AF labels
POOL_STEPS, REUSE_COUNT = 64, 2  # simulating a window takes about as long as training on it
GENERATOR_RATE, DISCRIMINATOR_RATE, L1_WEIGHT = 2e-4, 1e-5, 100  # the paper's
READABLE_RANGE = (0.55, 0.85)  # correlations with the clean pulse that map to readability targets of 0 and 1


def invert_randomly(windows: np.ndarray, rng: Generator) -> np.ndarray:
    """The polarity of a nearly symmetric pulse can be misjudged, and the rhythm must not depend on it."""
    return np.where(rng.random((len(windows), 1)) < 0.05, 1 - windows, windows)


class WindowTask(TrainingTask):
    def __init__(self, recipe: Recipe, fabric: Fabric, networks: ScreeningNetworks, source: WindowSource) -> None:
        super().__init__(recipe, fabric)
        self.networks, self.source = networks.to(fabric.device).train(), source
        self._get_pool = functools.lru_cache(1)(self._draw_pool)

    def _draw_pool(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(self.derive_seed(index, 0))
        return self.source(POOL_STEPS * self.recipe.batch // REUSE_COUNT, rng)

    def draw_batch(self, step: int) -> tuple[np.ndarray, np.ndarray, Generator]:
        windows, af = self._get_pool(step // POOL_STEPS)
        order = np.random.default_rng(self.derive_seed(step // POOL_STEPS, 1)).permutation(len(af))
        selected = order.take(step * self.recipe.batch + np.arange(self.recipe.batch), mode="wrap")
        return windows[selected], af[selected], np.random.default_rng(self.derive_seed(step))


class ClassifierTask(WindowTask):
    """Trains the classifier on clean windows, and the pulse detector on corrupted windows."""

    def __init__(self, recipe: Recipe, fabric: Fabric, networks: ScreeningNetworks, source: WindowSource) -> None:
        super().__init__(recipe, fabric, networks, source)
        self.classifier, self.pulse = map(fabric.setup_module, (networks.classifier, networks.pulse))
        weights = [*networks.classifier.parameters(), *networks.pulse.parameters()]
        self.optimizer = torch.optim.AdamW(weights, weight_decay=0.05, fused=True)
        self.parts = {"networks": networks, "optimiser": self.optimizer}

    def run_training_step(self, step: int, done: float) -> dict[str, Tensor]:
        clean, af, rng = self.draw_batch(step)
        pulses, corruption = clean[: len(clean) // 2], Corruption(len(clean) // 2, rng)
        is_pulseless = corruption.bernoulli(0.4)
        corrupted = np.where(is_pulseless, corruption.draw_pulseless(), corruption.corrupt(pulses, severity=3))
        filtered = map(apply_low_pass, (corrupted, pulses))
        observed, expected = (self.to_tensor(rows - rows.mean(1, keepdims=True)) for rows in filtered)
        similarity = F.cosine_similarity(observed, expected)
        readable = ((similarity - READABLE_RANGE[0]) / (READABLE_RANGE[1] - READABLE_RANGE[0])).clamp(0, 1)
        inverted = corruption.bernoulli(0.5)
        with self.autocast:
            af_logits = self.classifier(self.to_tensor(invert_randomly(clean, rng)))
            rhythm = F.binary_cross_entropy_with_logits(af_logits, self.to_tensor(af))
            pulse_logits = self.pulse(self.to_tensor(np.where(inverted, 1 - corrupted, corrupted)))
        targets = torch.stack([readable, self.to_tensor(~inverted[:, 0])], 1)
        loss_weights = torch.stack([torch.full_like(readable, 2), readable], 1)
        pulse = F.binary_cross_entropy_with_logits(pulse_logits, targets, loss_weights)
        self.step_optimizer(rhythm + pulse, self.optimizer, self.recipe.rate * compute_rate_factor(step, done, 50, 0.3))
        return {"rhythm loss": rhythm.detach(), "pulse loss": pulse.detach()}


class DenoiserTask(WindowTask):
    """Pix2pix with a least-squares PatchGAN, which is updated first."""

    def __init__(self, recipe: Recipe, fabric: Fabric, networks: ScreeningNetworks, source: WindowSource) -> None:
        super().__init__(recipe, fabric, networks, source)
        with use_torch_seed(recipe.seed):
            self.critic = Discriminator(networks.sizes["generator"])
        self.generator, self.discriminator = map(fabric.setup_module, (networks.generator, self.critic))
        self.optimizers = [
            torch.optim.Adam(network.parameters(), betas=(0.5, 0.999), fused=True)
            for network in (networks.generator, self.critic)
        ]
        self.parts = {"networks": networks, "critic": self.critic, "g": self.optimizers[0], "d": self.optimizers[1]}

    def run_training_step(self, step: int, done: float) -> dict[str, Tensor]:
        windows, _, rng = self.draw_batch(step)
        windows = invert_randomly(windows, rng)
        clean, noisy = self.to_tensor(windows), self.to_tensor(Corruption(len(windows), rng).corrupt(windows))
        factor = compute_rate_factor(step, done, 1, 0.8)
        with self.autocast:
            denoised = self.generator(noisy)
            pairs = torch.stack([noisy.repeat(2, 1), torch.cat([clean, denoised.detach()])], 1)
            real, fake = self.discriminator(pairs).float().chunk(2)
        critic = ((real - 1).square().mean() + fake.square().mean()) / 2
        self.step_optimizer(critic, self.optimizers[1], DISCRIMINATOR_RATE * factor)

        self.critic.requires_grad_(False)
        with self.autocast:
            adversarial = (self.critic(torch.stack([noisy, denoised], 1)).float() - 1).square().mean()
        l1 = F.l1_loss(denoised, clean)
        self.step_optimizer(adversarial + L1_WEIGHT * l1, self.optimizers[0], GENERATOR_RATE * factor)
        self.critic.requires_grad_(True)
        self._preview = torch.stack([noisy[0], denoised[0].detach(), clean[0]])
        return {"L1": l1.detach(), "adversarial loss": adversarial.detach(), "discriminator loss": critic.detach()}

    def render_preview(self) -> np.ndarray:
        """Render a noisy, a denoised and a clean window as filled curves."""
        heights = torch.linspace(1.1, 0, 64)[:, None]
        return (self._preview.cpu()[:, None] > heights).flatten(0, 1).float().numpy()
