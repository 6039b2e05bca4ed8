"""A diffusion model of samples: a Gaussian mixture's score plus a network's correction."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from probreward.diffusion.mixture import Mixture
from probreward.diffusion.network import Potential
from probreward.diffusion.ode import flow_log_prob, flow_sample
from probreward.diffusion.schedule import draw_sigmas, geometric_sigmas
from probreward.diffusion.score_matching import denoising_loss, diffuse

MIN_SIGMA, MAX_TRAINED_SIGMA, MAX_SIGMA = 0.02, 3.0, 40.0
NUM_STEPS, BATCH_SIZE, WIDTH, LEARNING_RATE = 600, 256, 48, 5e-3
ODE_STEPS = 24


@dataclass(frozen=True)
class DiffusionModel:
    """Samples and normalised log-densities by the probability-flow ODE, for data of unit scale."""

    mixture: Mixture
    correction: Potential

    @classmethod
    @torch.inference_mode(False)
    def fit(cls, x: Tensor, seed: int) -> "DiffusionModel":
        """Train on samples x, shape (n, dim), by denoising score matching."""
        generator = torch.Generator().manual_seed(seed)
        model = cls(Mixture.fit(x, seed)[0], Potential(x.shape[1] + 1, WIDTH, generator).double())
        optimizer = torch.optim.Adam(model.correction.parameters(), fused=True)
        for step in range(NUM_STEPS):
            batch = x[torch.randint(len(x), (BATCH_SIZE,), generator=generator)]
            sigma = draw_sigmas(BATCH_SIZE, MIN_SIGMA, MAX_TRAINED_SIGMA, generator)[:, None]
            noisy, target = diffuse(batch, sigma, generator)
            score = model.score(noisy.flatten(0, 1), sigma.repeat(2, 1)).view_as(target)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / NUM_STEPS)
            optimizer.zero_grad()
            denoising_loss(score, target, sigma).backward()
            optimizer.step()
        model.correction.requires_grad_(False)
        return model

    def score(self, x: Tensor, sigma: Tensor) -> Tensor:
        # The correction fades with sigma, since the mixture has the data's first two moments.
        fade = (1 / (1 + sigma**2)).expand(len(x), 1).to(x)

        def potential(x: Tensor) -> Tensor:
            inputs = torch.cat([x * fade.sqrt(), (1 - fade).sqrt()], dim=1)
            return (self.correction(inputs) * fade[:, 0]).sum()

        return self.mixture.score(x, sigma) + torch.func.grad(potential)(x)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        start = self.mixture.sample(count, generator, MAX_SIGMA)
        return flow_sample(self.score, start, geometric_sigmas(MAX_SIGMA, MIN_SIGMA, ODE_STEPS))

    def log_prob(self, x: Tensor) -> Tensor:
        sigmas = geometric_sigmas(MIN_SIGMA, MAX_SIGMA, ODE_STEPS)
        return flow_log_prob(self.score, x, sigmas, partial(self.mixture.log_prob, sigma=MAX_SIGMA))
