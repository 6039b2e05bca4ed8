"""The map G from the winner's log-odds h to the utility u.

The win rate F = sigmoid(h) and the field tau depend on x only through u, so tempering is one
increasing function, u = G(h), with slope G' = tau * (1 - F).
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from probreward.tempering.choice import ChoiceModel

NUM_KNOTS = 5
# Standard deviations of the priors: of the step in log slope from one knot to the next,
# and of the utility's spread in units of choice noise, which keeps perfect data finite.
BEND_PRIOR = 0.2
SPREAD_PRIOR = 10.0


@dataclass(frozen=True)
class UtilityMap:
    """A monotone quadratic spline, straight beyond its outer knots.

    Attributes:
        knots: Ascending values of h, shape (k,).
        slopes: G' at each knot, all positive, shape (k,).
    """

    knots: Tensor
    slopes: Tensor

    @classmethod
    def fit(
        cls, log_odds: Tensor, choice: ChoiceModel, weights: Tensor | float = 1.0
    ) -> "UtilityMap":
        """Fit G by the likelihood of the choices, from h of winners and losers, shape (2, m).

        Use pairs that the head did not see: its own make G too steep. A noisy h needs a
        flatter G than theory gives, so the slope has no floor.
        """
        odds = log_odds.double()
        spread = float(odds.std()) or 1.0
        quantiles = np.quantile(odds.numpy(), np.linspace(0.025, 0.975, NUM_KNOTS))
        knots = torch.from_numpy(quantiles) + 1e-6 * spread * torch.arange(NUM_KNOTS)  # no ties
        unit = choice.choice_noise / spread
        gap_basis = unit * (_basis(odds[0], knots) - _basis(odds[1], knots))

        def objective(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            slopes, bends = np.exp(point), np.diff(point) / BEND_PRIOR
            gap = gap_basis @ torch.from_numpy(slopes)
            log_win = choice.log_win(gap)
            prior = (bends @ bends + np.mean(slopes**2) / SPREAD_PRIOR**2) / 2
            pull = (weights * (choice.log_slope(gap) - log_win).exp() @ gap_basis).numpy()
            gradient = slopes * (slopes / (NUM_KNOTS * SPREAD_PRIOR**2) - pull)
            gradient -= np.diff(bends, prepend=0, append=0) / BEND_PRIOR
            return prior - float((weights * log_win).sum()), gradient

        found = minimize(
            objective, np.zeros(NUM_KNOTS), jac=True, method="SLSQP", bounds=[(-12, 6)] * NUM_KNOTS
        )
        return cls(knots, unit * torch.from_numpy(found.x).exp())

    def __call__(self, log_odds: Tensor) -> Tensor:
        """G(h), zero at the first knot."""
        return _basis(log_odds, self.knots) @ self.slopes

    def slope(self, log_odds: Tensor) -> Tensor:
        """G'(h)."""
        return torch.from_numpy(np.interp(log_odds, self.knots, self.slopes))

    def field(self, log_odds: Tensor) -> Tensor:
        """The tempering that G applies: tau = G'(h) / (1 - F)."""
        return self.slope(log_odds) / torch.sigmoid(-log_odds)


def _basis(log_odds: Tensor, knots: Tensor) -> Tensor:
    """Integrate each knot's hat function from the first knot to h, shape (n, k)."""
    h, widths = log_odds.double()[:, None], knots.diff()
    crossed = ((h - knots[:-1]) / widths).clamp(0, 1)
    rising = widths * crossed.square() / 2
    falling = widths * crossed - rising
    below, above = (h - knots[0]).clamp(max=0), (h - knots[-1]).clamp(min=0)
    return torch.cat([below, rising], dim=1) + torch.cat([falling, above], dim=1)
