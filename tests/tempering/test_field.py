import numpy as np
import pytest
import torch
from scipy import integrate, stats

from probreward.tempering.choice import BradleyTerry, Exponential
from probreward.tempering.field import tempering_field

CANDIDATES = stats.skewnorm(3, loc=-1, scale=1.5)  # lambda: neither uniform nor symmetric


def utility(x):
    return np.sin(2 * x) + 0.5 * x


@pytest.mark.parametrize(
    ("choice", "noise_gap"),
    [(BradleyTerry(0.7), stats.logistic(scale=0.7)), (Exponential(0.7), stats.laplace(scale=0.7))],
)
def test_tempering_turns_the_winner_score_into_the_utility_gradient(choice, noise_gap):
    grid, x, step = np.linspace(-6, 10, 160_001), np.array([-1.2, -0.3, 0.4, 1.5, 2.6]), 1e-4

    def log_winner_density(x):
        wins = noise_gap.cdf(utility(x)[:, None] - utility(grid)) * CANDIDATES.pdf(grid)
        return np.log(2 * CANDIDATES.pdf(x) * integrate.simpson(wins, x=grid))

    def slope(function):
        return (function(x + step) - function(x - step)) / (2 * step)

    rivals = CANDIDATES.ppf((np.arange(20_000) + 0.5) / 20_000)
    tau = tempering_field(torch.tensor(utility(x)), torch.tensor(utility(rivals)), choice).numpy()

    tempered = tau * (slope(log_winner_density) - slope(CANDIDATES.logpdf))
    np.testing.assert_allclose(tempered, slope(utility), rtol=2e-4)
    assert tau.max() > 2 * tau.min()  # no constant would do


@pytest.mark.parametrize("choice", [BradleyTerry(0.7), Exponential(0.7)])
def test_the_field_is_finite_and_never_below_the_choice_noise(choice):
    utilities = 30 * torch.randn(200, dtype=torch.float64, generator=torch.manual_seed(0))
    tau = tempering_field(utilities, utilities[:50], choice)
    assert tau.isfinite().all()
    assert tau.min() >= 0.7 - 1e-12
