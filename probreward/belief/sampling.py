"""Sampling and normalising a belief."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.belief.space import Space
from probreward.belief.target import Target
from probreward.diffusion.langevin import sample_annealed_langevin
from probreward.diffusion.mixture import Mixture

NUM_SCOUTS = 3000
MIN_PARTICLES, MAX_PARTICLES = 1000, 10_000
NUM_WEIGHED = 40_000


@dataclass(frozen=True)
class Sampler:
    """Annealed Langevin in unbounded coordinates y.

    Attributes:
        target: The belief.
        space: Its coordinates.
        start: Where annealing starts.
    """

    target: Target
    space: Space
    start: Mixture

    @classmethod
    def fit(cls, target: Target, space: Space, seed: int) -> tuple["Sampler", Tensor]:
        """Anneal once from a Gaussian over the candidates, and return those samples of z as well.

        Later runs start from a mixture fitted to them, and need only a level or two.
        """
        axes = torch.eye(len(space.centre), dtype=torch.float64)
        wide = Mixture(axes.new_zeros(1), 0 * axes[:1], 1.5 * axes.diag()[None], axes[None])
        scouts = cls(target, space, wide).sample(NUM_SCOUTS, torch.Generator().manual_seed(seed))
        close, _ = Mixture.fit(scouts, seed)
        # A wider copy of each part covers the tails, which keeps importance weights bounded.
        widening = 1 + 3 / len(axes) ** 0.5
        start = Mixture(
            torch.cat([close.log_weights + math.log(0.7), close.log_weights + math.log(0.3)]),
            close.means.repeat(2, 1),
            torch.cat([close.variances, widening * close.variances]),
            close.axes.repeat(2, 1, 1),
        )
        return cls(target, space, start), space.bound(scouts)

    def log_prob(self, y: Tensor) -> Tensor:
        return self.target.log_prob(self.space.bound(y)) + self.space.log_slope(y)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """Return samples of y."""
        num_runs = max(1, math.ceil(count / MAX_PARTICLES))
        size = max(MIN_PARTICLES, math.ceil(count / num_runs))
        runs = [
            sample_annealed_langevin(
                self.log_prob, self.start.log_prob, self.start.sample(size, generator), generator
            )
            for _ in range(num_runs)
        ]
        return torch.cat(runs)[:count]

    def sample_x(self, count: int, generator: torch.Generator) -> Tensor:
        """Return samples in the user's units."""
        return self.space.restore(self.space.bound(self.sample(count, generator)))

    def log_normaliser(self, seed: int) -> float:
        """The log of the target's integral, by importance sampling."""
        generator = torch.Generator().manual_seed(seed)
        chunks = self.start.sample(NUM_WEIGHED, generator).split(MAX_PARTICLES)
        log_weights = torch.cat([self.log_prob(y) - self.start.log_prob(y) for y in chunks])
        return float(log_weights.logsumexp(dim=0)) - math.log(NUM_WEIGHED)
