import pytest
import torch

from probreward.diffusion.score_matching import denoising_loss, diffuse


@pytest.mark.parametrize("sigma", [0.05, 1.0, 3.0])
def test_the_loss_is_least_at_the_diffused_precision(sigma):
    generator, sigma = torch.Generator().manual_seed(0), torch.tensor(sigma)
    noisy, target = diffuse(2 * torch.randn(100_000, 1, generator=generator), sigma, generator)
    factors = torch.linspace(0.8, 1.2, 41)

    losses = [denoising_loss(-factor * noisy / (4 + sigma**2), target, sigma) for factor in factors]

    assert factors[torch.stack(losses).argmin()] == pytest.approx(1, abs=0.025)
