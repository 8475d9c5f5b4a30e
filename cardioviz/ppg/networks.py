"""The paper's generator, discriminator and classifier, a small pulse check, and the four-rhythm networks."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cardioviz.ppg.pulses import FEATURE_COUNT

WIDTH_FACTORS = (1, 2, 4, 8, 8, 8, 8)  # width factors of the seven blocks of Table II
FRAME_SAMPLES = 4  # that the pulse detector reads as one step


def instance_norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])  # equivalent on (batch, channel, time), and faster on a CPU


class Generator(nn.Module):
    """The 1D Pix2pix U-Net; the paper's `width` is 64.

    As in Pix2pix itself, the first block has no norm, which would erase the window's offset and amplitude, and the last
    has no ReLU or norm. The clamp is left to inference.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [1, *(width * factor for factor in WIDTH_FACTORS)]
        self.down = nn.ModuleList(nn.Conv1d(fine, coarse, 4, 2, 1) for fine, coarse in pairwise(widths))
        inputs = [widths[-1], *(2 * width for width in widths[-2:0:-1])]
        self.up = nn.ModuleList(nn.ConvTranspose1d(a, b, 4, 2, 1) for a, b in zip(inputs, widths[-2::-1], strict=True))
        for layer in (*self.down[1:], *self.up):
            # On the meta device `normal_` imports torch._dynamo and so triton, whose LLVM crashes beside Mesa's.
            if not layer.weight.is_meta:
                nn.init.normal_(layer.weight, 0, 0.02)

    def forward(self, windows: Tensor) -> Tensor:
        sample_count = windows.shape[1]
        padding = -sample_count % 2 ** len(self.down) // 2
        x, skips = F.pad(2 * windows[:, None] - 1, (padding, padding), "reflect"), []
        for down in self.down:
            skips.append(x)
            x = F.leaky_relu(down(x), 0.2)
            x = instance_norm(x) if len(skips) > 1 else x
        for up in self.up[:-1]:
            x = torch.cat([instance_norm(F.relu(up(x))), skips.pop()], 1)
        return self.up[-1](x)[:, 0, padding : padding + sample_count].float().tanh()


class Discriminator(nn.Sequential):
    """The PatchGAN: for (batch, 2, time) of a noisy and a clean window, a realism score per patch of the second."""

    def __init__(self, width: int) -> None:
        widths = [2, *(width * factor for factor in WIDTH_FACTORS[:4]), 1]
        layers = [layer for a, b in pairwise(widths) for layer in (nn.Conv1d(a, b, 4, 2, 1), nn.LeakyReLU(0.2))]
        super().__init__(*layers[:-1])


class AlexNet(nn.Module):
    """Five convolutions and three dense layers return logits. Average pooling makes them invariant to time shifts."""

    def __init__(self, width: int, output_count: int = 1) -> None:
        super().__init__()
        widths, layers = [1, width, 3 * width // 2, 2 * width, 2 * width, 2 * width], []
        for index, (a, b) in enumerate(pairwise(widths)):
            size = 9 if index else 11
            layers += [nn.Conv1d(a, b, size, 2, size // 2, bias=False), nn.BatchNorm1d(b), nn.ReLU()]
        self.features = nn.Sequential(*layers)
        dense = 4 * width
        self.head = nn.Sequential(
            nn.Linear(widths[-1], dense), nn.ReLU(), nn.Linear(dense, dense), nn.ReLU(), nn.Linear(dense, output_count)
        )

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.features(instance_norm(windows[:, None])).mean(2)).squeeze(1).float()


class ScreeningNetworks(nn.Module):
    """The two-class networks. `pulse` returns two logits: the pulse is readable, and it is upright."""

    def __init__(self, generator: int, classifier: int, pulse: int) -> None:
        super().__init__()
        self.sizes = {"generator": generator, "classifier": classifier, "pulse": pulse}
        self.generator, self.classifier, self.pulse = Generator(generator), AlexNet(classifier), AlexNet(pulse, 2)


class SequenceNetwork(nn.Module):
    """Dilated residual convolutions that also see the sequence's mean. Returns logits by step and for the whole."""

    def __init__(self, input_count: int, width: int, dilations: tuple[int, ...], output_counts: tuple[int, int]):
        super().__init__()
        self.stem = nn.Conv1d(input_count, width, 3, padding=1)
        self.blocks = nn.ModuleList(nn.Conv1d(width, width, 3, padding=step, dilation=step) for step in dilations)
        self.contexts = nn.ModuleList(nn.Linear(width, width) for _ in dilations)
        self.step_head = nn.Conv1d(width, output_counts[0], 1)
        self.head = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.ReLU(), nn.Linear(2 * width, output_counts[1]))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`x` is (batch, channel, step), and zero in the padding, where `mask` (batch, step) is False."""
        count = x.shape[2] if mask is None else mask.sum(1, keepdim=True).clamp(min=1)

        def activate(values: Tensor) -> Tensor:
            return values.relu_() if mask is None else values.relu_() * mask[:, None]

        x = activate(self.stem(x))
        for block, context in zip(self.blocks, self.contexts, strict=True):
            x = x + activate(block(x).add_(context(x.sum(2) / count)[..., None]))
        return self.step_head(x), self.head(torch.cat([x.sum(2) / count, x.amax(2) / 4], 1))


class PulseDetector(SequenceNetwork):
    """Returns logits: a pulse at each sample; and for the window, the pulse is readable, and it is upright."""

    def __init__(self, width: int) -> None:
        super().__init__(2 * FRAME_SAMPLES, width, (1, 2, 4, 8, 1), (FRAME_SAMPLES, 2))

    def forward(self, windows: Tensor, _: Tensor | None = None) -> tuple[Tensor, Tensor]:
        signals = instance_norm(torch.stack([windows, torch.gradient(windows, dim=1)[0]], 1))
        steps, whole = super().forward(signals.unflatten(2, (-1, FRAME_SAMPLES)).transpose(2, 3).flatten(1, 2))
        return steps.transpose(1, 2).flatten(1), whole


class RhythmNetworks(nn.Module):
    """`rhythm` returns logits: each pulse is ectopic; and for the window, the four rhythms and an artefact."""

    def __init__(self, detector: int, rhythm: int) -> None:
        super().__init__()
        self.sizes = {"detector": detector, "rhythm": rhythm}
        self.detector, self.rhythm = PulseDetector(detector), SequenceNetwork(FEATURE_COUNT, rhythm, (1, 2, 1), (1, 5))
