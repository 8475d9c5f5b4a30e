import numpy as np
import torch

from cardioviz.networks import sampler
from cardioviz.networks.catalogue import find_weights
from cardioviz.networks.sheet import SheetNetwork


def test_the_sampler_integrates_the_probability_flow_of_a_gaussian():
    """For data of variance v the ideal denoiser is v / (v + sigma²), and x scales with sqrt(v + sigma²)."""
    variance = 0.04

    def denoise_ideally(scaled, level, context, vector):
        sigma = level.exp().item()
        return scaled * (0.5 + sigma**2) ** 0.5 * variance / (variance + sigma**2)

    denoise_ideally.target = 1
    free = torch.ones(1, 1, 8, 8)
    steps = list(
        sampler.sample(denoise_ideally, sampler.Condition(free, free, free), np.geomspace(50, 0.05, 40), [0], 0)
    )
    expected = steps[0][0] * ((variance + 0.05**2) / (variance + 50**2)) ** 0.5
    torch.testing.assert_close(steps[-1][0], expected, rtol=0.02, atol=0)


def test_bfloat16_stays_close_to_float32(settled_states, chaotic_model):
    mask, past = np.ones((64, 64), bool), settled_states[0].stack_fields()[None, :, :64, :64]
    networks = [SheetNetwork(find_weights("sheet"), "cpu", precision) for precision in ("float32", "bfloat16")]
    exact, fast = (n.predict(mask, chaotic_model, 3, past, None) for n in networks)
    assert 0 < np.sqrt(np.mean((exact - fast)[:, 0] ** 2)) < 0.005
