"""The neural residual: what the Gaussian part misses, along a few learned directions."""

from typing import Literal

import torch
from torch import Tensor, nn

from probreward.diffusion.gaussian import Sigma
from probreward.diffusion.network import Potential
from probreward.diffusion.ode import exact_divergence

RANK = 8
WIDTH = 32
Term = Literal["log_odds", "candidate"]


class Residual(nn.Module):
    """Two corrections, one to the log-odds h and one to log lambda.

    Both read z through one low-rank projection. That spares them most of the noise of many
    dimensions, and makes the exact Laplacian cheap. Both fade as sigma grows, since every
    density diffuses into a Gaussian.
    """

    def __init__(self, directions: Tensor, generator: torch.Generator) -> None:
        """Start from `directions`, shape (dim, rank), along which z has unit variance."""
        super().__init__()
        self.directions = nn.Parameter(directions.clone())
        self.log_odds = Potential(directions.shape[1] + 2, WIDTH, generator)
        self.candidate = Potential(directions.shape[1] + 2, WIDTH, generator)

    def forward(self, z: Tensor, sigma: Sigma, term: Term) -> Tensor:
        # Only the choices steer the directions. Lambda has far more structure, and would win.
        directions = self.directions if term == "log_odds" else self.directions.detach()
        signal_share = 1 / (1 + sigma**2 * directions.detach().square().sum(dim=0))
        fade = signal_share.mean(dim=-1, keepdim=True).expand(*z.shape[:-1], 1)
        inputs = torch.cat([z @ directions * signal_share.sqrt(), fade, (1 - fade).sqrt()], dim=-1)
        value: Tensor = self.get_submodule(term)(inputs)
        return value * fade[..., 0]

    def with_gradient(self, z: Tensor, sigma: Sigma, term: Term) -> tuple[Tensor, Tensor]:
        value, pull_back = torch.func.vjp(lambda z: self(z, sigma, term), z)[:2]
        return value, pull_back(torch.ones_like(value))[0]

    def usage(self) -> Tensor:
        """How much h uses each direction, summed. As a penalty, it switches idle ones off."""
        usage: Tensor = self.log_odds.weights[0][:, : self.directions.shape[1]].norm(dim=0).sum()
        return usage

    def laplacian(self, z: Tensor, sigma: Tensor, term: Term) -> Tensor:
        """Exact, since the term is flat outside the span of the directions."""
        span = torch.linalg.qr(self.directions).Q
        return exact_divergence(
            lambda step, sigma: self.with_gradient(z + step @ span.T, sigma, term)[1] @ span,
            z.new_zeros(len(z), span.shape[1]),
            sigma,
        )
