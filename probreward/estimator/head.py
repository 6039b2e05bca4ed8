"""The score head: one candidate density lambda and one log-odds h give every score.

    F = sigmoid(h)
    winner score = grad log lambda + (1 - F) grad h
    loser score  = grad log lambda - F grad h

This holds at every noise level, because winners and losers together are a sample of lambda.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from probreward.diffusion.gaussian import Sigma
from probreward.diffusion.ode import flow_log_prob
from probreward.diffusion.schedule import geometric_sigmas
from probreward.estimator.gaussian_part import GaussianPart
from probreward.estimator.residual import Residual

# Whose density is meant. The values are the sign that h takes in it.
WINNER, CANDIDATE, LOSER = 1, 0, -1

ODE_STEPS = 24
# Where the residual has faded, and the Gaussian part is the density.
ODE_END_SIGMA = 80.0


class Terms(NamedTuple):
    """The head at some points: h, grad h and grad log lambda."""

    log_odds: Tensor
    odds_gradient: Tensor
    candidate_score: Tensor

    def pull(self, side: Tensor | int) -> Tensor:
        """The factor of grad h in a side's score."""
        return side * torch.sigmoid(-side * self.log_odds)

    def score(self, side: Tensor | int) -> Tensor:
        return self.candidate_score + self.pull(side)[..., None] * self.odds_gradient


@dataclass(frozen=True)
class ScoreHead:
    """A Gaussian part plus a weighted neural residual. Points z are in the former's frame."""

    gaussian: GaussianPart
    residual: Residual | None = None
    residual_weight: float = 1.0

    def log_odds(self, z: Tensor, sigma: Sigma) -> Tensor:
        """h = log p_winner - log p_loser, in one pass."""
        log_odds = self.gaussian.log_odds(z, sigma)
        if self.residual is not None:
            log_odds = log_odds + self.residual_weight * self.residual(z, sigma, "log_odds")
        return log_odds

    def terms(self, z: Tensor, sigma: Sigma) -> Terms:
        terms = self._gaussian_terms(z, sigma)
        if self.residual is None:
            return terms
        log_odds, odds_gradient = self.residual.with_gradient(z, sigma, "log_odds")
        return Terms(
            terms.log_odds + self.residual_weight * log_odds,
            terms.odds_gradient + self.residual_weight * odds_gradient,
            terms.candidate_score + self.residual.with_gradient(z, sigma, "candidate")[1],
        )

    def score(self, z: Tensor, sigma: Sigma, side: int) -> Tensor:
        if self.residual is None and side != CANDIDATE:
            return (self.gaussian.winner if side == WINNER else self.gaussian.loser).score(z, sigma)
        return self.terms(z, sigma).score(side)

    def divergence(self, z: Tensor, sigma: Tensor, side: int) -> Tensor:
        """The divergence of `score`, exactly, in any dimension."""
        winner = self.gaussian.winner.divergence(z, sigma)
        loser = self.gaussian.loser.divergence(z, sigma)
        if self.residual is None and side != CANDIDATE:
            return winner if side == WINNER else loser
        terms = self._gaussian_terms(z, sigma)
        candidate = loser + terms.log_odds.sigmoid() * (winner - loser) + _mixing(terms)
        odds_laplacian = winner - loser
        if self.residual is not None:
            terms = self.terms(z, sigma)
            candidate += self.residual.laplacian(z, sigma, "candidate")
            odds_laplacian += self.residual_weight * self.residual.laplacian(z, sigma, "log_odds")
        return candidate + terms.pull(side) * odds_laplacian - abs(side) * _mixing(terms)

    def log_prob(self, z: Tensor, sigma: float, side: int) -> Tensor:
        """A side's log-density at level `sigma`, by the probability-flow ODE."""
        return flow_log_prob(
            partial(self.score, side=side),
            z,
            geometric_sigmas(sigma, ODE_END_SIGMA, ODE_STEPS),
            partial(self._diffused_log_prob, side=side),
            partial(self.divergence, side=side),
        )

    def _diffused_log_prob(self, z: Tensor, side: int) -> Tensor:
        winner = self.gaussian.winner.log_prob(z, ODE_END_SIGMA)
        loser = self.gaussian.loser.log_prob(z, ODE_END_SIGMA)
        return {WINNER: winner, LOSER: loser, CANDIDATE: winner.logaddexp(loser) - math.log(2)}[
            side
        ]

    def _gaussian_terms(self, z: Tensor, sigma: Sigma) -> Terms:
        log_odds = self.gaussian.log_odds(z, sigma)
        loser_score = self.gaussian.loser.score(z, sigma)
        gradient = self.gaussian.winner.score(z, sigma) - loser_score
        return Terms(log_odds, gradient, loser_score + log_odds.sigmoid()[..., None] * gradient)


def _mixing(terms: Terms) -> Tensor:
    """F (1 - F) |grad h|^2: what the changing share of winners adds to a divergence."""
    win_rate = terms.log_odds.sigmoid()
    return win_rate * (1 - win_rate) * terms.odds_gradient.square().sum(dim=-1)
