"""The score head's closed form: score matching among Gaussians needs only their moments."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from probreward.diffusion.gaussian import Gaussian, Sigma
from probreward.estimator.moments import Moments

Form = Literal["linear", "quadratic"]


def linear_weights(moments: Moments, sigmas: Tensor) -> Tensor:
    """Compute the gradient of h at each level, for a covariance that both sides share.

        delta = E[winner - loser]
        Sigma = E[(winner - loser)(winner - loser)^T] / 2 - delta delta^T / 4
        weights = (Sigma + sigma^2 I)^-1 delta

    Sigma is the covariance within a context: whatever rivals share, such as a prompt, cancels.

    Returns:
        Shape (dim, len(sigmas)).
    """
    delta = (moments.winner_sum - moments.loser_sum) / moments.count
    within = Gaussian.from_moments(delta, moments.gap_square / (2 * moments.count))
    weights = within.score(torch.zeros_like(delta), sigmas[:, None])
    return weights.T / (1 - weights @ delta / 4)  # Sherman-Morrison, for the rank-one term


@dataclass(frozen=True)
class GaussianPart:
    """Gaussian winners and losers, in a frame of their own: z = (x - centre) @ axes.

    The frame only rotates, so diffusion noise is the same in it. It makes the linear form's
    covariance diagonal, and each step of training or of the ODE linear in the dimension.
    """

    centre: Tensor
    axes: Tensor
    winner: Gaussian
    loser: Gaussian

    @classmethod
    def fit(cls, moments: Moments, form: Form, sigma: float) -> "GaussianPart":
        return cls._linear(moments, sigma) if form == "linear" else cls._quadratic(moments)

    @classmethod
    def _linear(cls, moments: Moments, sigma: float) -> "GaussianPart":
        """Split the pooled candidates in two, so that h at `sigma` has the within-context weights.

        Where rivals share no context, the halves are simply the winners' and losers' Gaussians.
        """
        weights = linear_weights(moments, torch.tensor([sigma], dtype=torch.float64))[:, 0]
        covariance = moments.covariance
        shift = covariance @ weights + sigma**2 * weights
        # The gap between the halves takes variance from each: solve for the shift that is left.
        shift = shift * 2 / (1 + (1 + weights @ shift).sqrt())
        variances, axes = torch.linalg.eigh(covariance - shift.outer(shift) / 4)
        variances = variances.clamp(min=0)
        half = (variances + sigma**2) * (weights @ axes) / 2
        return cls(moments.centre, axes, Gaussian(half, variances), Gaussian(-half, variances))

    @classmethod
    def _quadratic(cls, moments: Moments) -> "GaussianPart":
        centre = moments.centre
        sides = [Gaussian.from_moments(mean - centre, spread) for mean, spread in moments.sides()]
        return cls(centre, torch.eye(len(centre), dtype=torch.float64), *sides)

    @property
    def form(self) -> Form:
        return "linear" if self.winner.axes is None else "quadratic"

    def to_frame(self, x: Tensor) -> Tensor:
        return (x.to(self.centre.dtype) - self.centre) @ self.axes

    def log_odds(self, z: Tensor, sigma: Sigma) -> Tensor:
        return self.winner.log_prob(z, sigma) - self.loser.log_prob(z, sigma)

    def log_odds_at_levels(self, z: Tensor, sigmas: Tensor) -> Tensor:
        return self.winner.log_probs(z, sigmas) - self.loser.log_probs(z, sigmas)

    def to(self, dtype: torch.dtype) -> "GaussianPart":
        return GaussianPart(
            self.centre.to(dtype), self.axes.to(dtype), self.winner.to(dtype), self.loser.to(dtype)
        )
