"""The belief up to a constant, in standardised coordinates."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.belief.candidates import CandidateDensity
from probreward.estimator.estimator import Estimator

# The stiffness of the wall around lambda itself, which has no reason to go beyond its samples.
HARD_WALL = 400.0


@dataclass(frozen=True)
class Target:
    """log p = trust * u + (1 - trust) * log lambda - a penalty beyond the candidates.

    Attributes:
        estimator: Gives the utility u.
        candidates: lambda.
        trust: From 0 to 1. With little evidence the belief falls back towards lambda.
        constant_tau: If set, u is this multiple of log F, instead of the estimator's own.
    """

    estimator: Estimator
    candidates: CandidateDensity
    trust: float
    constant_tau: float | None = None

    def utility(self, z: Tensor) -> Tensor:
        if self.constant_tau is None:
            return self.estimator.utility(z)
        return self.constant_tau * self.estimator.log_win_rate(z)

    def tempering(self, z: Tensor) -> Tensor:
        if self.constant_tau is None:
            return self.estimator.tempering(z)
        return torch.full((len(z),), self.constant_tau, dtype=z.dtype)

    def log_prob(self, z: Tensor) -> Tensor:
        blend = self.trust * self.utility(z) + (1 - self.trust) * self.candidates.log_prob(z)
        # A utility can fit every choice and still climb for ever. The steeper it is,
        # the stiffer the wall.
        stiffness = 1 + self.estimator.rival_utility.std() + HARD_WALL * (1 - self.trust)
        return blend - stiffness * self.candidates.excess(z)

    def winner_log_prob(self, z: Tensor) -> Tensor:
        return math.log(2) + self._candidate_log_prob(z) + self.estimator.log_win_rate(z)

    def winner_score(self, z: Tensor) -> Tensor:
        candidate_score = torch.func.grad(lambda z: self._candidate_log_prob(z).sum())
        return candidate_score(z) + self.estimator.win_rate_score(z)

    def best_constant_tau(self, samples: Tensor) -> float:
        """tau*: the mean of tau over samples of p, weighted by |grad log F|^2."""
        weights = self.estimator.win_rate_score(samples).square().sum(dim=1) + 1e-300
        return float((weights * self.estimator.tempering(samples)).sum() / weights.sum())

    def _candidate_log_prob(self, z: Tensor) -> Tensor:
        return self.candidates.log_prob(z) - HARD_WALL * self.candidates.excess(z)
