"""A fitted score head and its tempering: the annotator's utility, score and density."""

import math
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from probreward.diffusion.gaussian import Gaussian
from probreward.estimator.gaussian_part import GaussianPart
from probreward.estimator.head import CANDIDATE, LOSER, WINNER, ScoreHead
from probreward.estimator.refinement import Refinement
from probreward.estimator.residual import Residual
from probreward.storage import nested, with_prefix
from probreward.tempering.choice import ChoiceModel
from probreward.tempering.field import tempering_field
from probreward.tempering.utility_map import UtilityMap

Via = Literal["head", "ode"]


@dataclass(frozen=True)
class Estimator:
    """The annotator's utility u = G(h) - log_normaliser, perhaps refined by an ensemble.

    Methods take points of shape (n, dim) and return float64.

    Attributes:
        head: Gives h and lambda.
        sigma: The noise level at which the head is read.
        utility_map: G.
        choice: The annotator's noise.
        refinement: The ensemble, if held-out pairs supported one.
        log_normaliser: Makes the mean of exp(u) over the training candidates 1.
        rival_utility: Evenly spaced quantiles of u over those candidates.
    """

    head: ScoreHead
    sigma: float
    utility_map: UtilityMap
    choice: ChoiceModel
    refinement: Refinement | None = None
    log_normaliser: float = 0.0
    rival_utility: Tensor = field(default_factory=lambda: torch.empty(0))

    @property
    def weights(self) -> dict[str, float]:
        """Of the tempered head, and of each family of the ensemble."""
        return self.refinement.weights if self.refinement else {"head": 1.0}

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
        utility = self.utility_map(self.log_odds(x, via))
        return (self.refinement(utility, x) if self.refinement else utility) - self.log_normaliser

    def tempering(self, x: Tensor) -> Tensor:
        """tau, such that grad u = tau * grad log F."""
        if self.refinement is None:
            return self.utility_map.field(self.log_odds(x))
        return tempering_field(self.utility(x), self.rival_utility, self.choice)

    def log_win_rate(self, x: Tensor) -> Tensor:
        """log F."""
        if self.refinement is None:
            return logsigmoid(self.log_odds(x))
        log_wins = self.choice.log_win(self.utility(x)[:, None] - self.rival_utility)
        return log_wins.logsumexp(dim=1) - math.log(len(self.rival_utility))

    def win_rate_score(self, x: Tensor) -> Tensor:
        """grad log F: the winner's score less that of the candidates."""
        return self._utility_gradient(x) / self.tempering(x)[:, None]

    def log_prob(self, x: Tensor) -> Tensor:
        """log p for p = lambda * exp(u), with log lambda from the ODE."""
        z = self.head.gaussian.to_frame(x)
        return self.head.log_prob(z, self.sigma, CANDIDATE) + self.utility(x)

    def candidate_score(self, x: Tensor) -> Tensor:
        frame = self.head.gaussian
        return self.head.score(frame.to_frame(x), self.sigma, CANDIDATE) @ frame.axes.T

    def winner_score(self, x: Tensor) -> Tensor:
        return self.candidate_score(x) + self.win_rate_score(x)

    def score(self, x: Tensor) -> Tensor:
        """grad log p = grad log lambda + tau * (winner score - grad log lambda)."""
        return self.candidate_score(x) + self._utility_gradient(x)

    def _utility_gradient(self, x: Tensor) -> Tensor:
        return torch.func.grad(lambda x: self.utility(x).sum())(x.double())

    def state_dict(self) -> dict[str, Tensor]:
        gaussian, residual = self.head.gaussian, self.head.residual
        return {
            "sigma": torch.tensor(self.sigma, dtype=torch.float64),
            "log_normaliser": torch.tensor(self.log_normaliser, dtype=torch.float64),
            "residual_weight": torch.tensor(self.head.residual_weight, dtype=torch.float64),
            "rival_utility": self.rival_utility,
            **with_prefix("refinement", self.refinement.state_dict() if self.refinement else {}),
            "centre": gaussian.centre,
            "axes": gaussian.axes,
            **with_prefix("winner", vars(gaussian.winner)),
            **with_prefix("loser", vars(gaussian.loser)),
            **with_prefix("map", vars(self.utility_map)),
            **with_prefix("residual", {} if residual is None else residual.state_dict()),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor], choice: ChoiceModel) -> "Estimator":
        sides = Gaussian(**nested("winner", state)), Gaussian(**nested("loser", state))
        residual = None
        if weights := nested("residual", state):
            residual = Residual(weights["directions"], torch.Generator()).double()
            residual.requires_grad_(False).load_state_dict(weights)
        gaussian = GaussianPart(state["centre"], state["axes"], *sides)
        refinement = nested("refinement", state)
        return cls(
            ScoreHead(gaussian, residual, float(state["residual_weight"])),
            float(state["sigma"]),
            UtilityMap(**nested("map", state)),
            choice,
            Refinement.from_state_dict(refinement) if refinement else None,
            float(state["log_normaliser"]),
            state["rival_utility"],
        )
