"""A fitted score head and its tempering: the annotator's utility, score and density."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from probreward.diffusion.gaussian import Gaussian
from probreward.estimator.gaussian_part import GaussianPart
from probreward.estimator.head import CANDIDATE, LOSER, WINNER, ScoreHead
from probreward.estimator.residual import Residual
from probreward.storage import nested, with_prefix
from probreward.tempering.utility_map import UtilityMap

Via = Literal["head", "ode"]


@dataclass(frozen=True)
class Estimator:
    """The annotator's density p = lambda * exp(u), with u = G(h) - log_normaliser.

    Methods take points of shape (n, dim) and return float64.

    Attributes:
        head: Gives h and lambda.
        sigma: The noise level at which the head is read.
        utility_map: G.
        log_normaliser: Makes the mean of exp(u) over the training candidates 1.
    """

    head: ScoreHead
    sigma: float
    utility_map: UtilityMap
    log_normaliser: float = 0.0

    def log_odds(self, x: Tensor, via: Via = "head") -> Tensor:
        """h = log p_winner - log p_loser: from the head in one pass, or from two ODE solves."""
        z = self.head.gaussian.to_frame(x)
        if via == "head":
            return self.head.log_odds(z, self.sigma)
        if via == "ode":
            winner, loser = (self.head.log_prob(z, self.sigma, side) for side in (WINNER, LOSER))
            return winner - loser
        raise ValueError(f'via is {via!r}. Use "head" (one pass) or "ode".')

    def utility(self, x: Tensor, via: Via = "head") -> Tensor:
        return self.utility_map(self.log_odds(x, via)) - self.log_normaliser

    def log_prob(self, x: Tensor) -> Tensor:
        """log p: the ODE's log lambda plus the utility."""
        z = self.head.gaussian.to_frame(x)
        return self.head.log_prob(z, self.sigma, CANDIDATE) + self.utility(x)

    def tempering(self, x: Tensor) -> Tensor:
        return self.utility_map.field(self.log_odds(x))

    def winner_score(self, x: Tensor) -> Tensor:
        frame = self.head.gaussian
        return self.head.score(frame.to_frame(x), self.sigma, WINNER) @ frame.axes.T

    def score(self, x: Tensor) -> Tensor:
        """grad log p = grad log lambda + tau * (winner score - grad log lambda)."""
        frame = self.head.gaussian
        terms = self.head.terms(frame.to_frame(x), self.sigma)
        utility_gradient = self.utility_map.slope(terms.log_odds)[:, None] * terms.odds_gradient
        return (terms.candidate_score + utility_gradient) @ frame.axes.T

    def state_dict(self) -> dict[str, Tensor]:
        gaussian, residual = self.head.gaussian, self.head.residual
        return {
            "sigma": torch.tensor(self.sigma, dtype=torch.float64),
            "log_normaliser": torch.tensor(self.log_normaliser, dtype=torch.float64),
            "residual_weight": torch.tensor(self.head.residual_weight, dtype=torch.float64),
            "centre": gaussian.centre,
            "axes": gaussian.axes,
            **with_prefix("winner", vars(gaussian.winner)),
            **with_prefix("loser", vars(gaussian.loser)),
            **with_prefix("map", vars(self.utility_map)),
            **with_prefix("residual", {} if residual is None else residual.state_dict()),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor]) -> "Estimator":
        sides = Gaussian(**nested("winner", state)), Gaussian(**nested("loser", state))
        residual = None
        if weights := nested("residual", state):
            residual = Residual(weights["directions"], torch.Generator()).double()
            residual.requires_grad_(False).load_state_dict(weights)
        gaussian = GaussianPart(state["centre"], state["axes"], *sides)
        return cls(
            ScoreHead(gaussian, residual, float(state["residual_weight"])),
            float(state["sigma"]),
            UtilityMap(**nested("map", state)),
            float(state["log_normaliser"]),
        )
