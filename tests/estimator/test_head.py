from functools import partial

import pytest
import torch

from probreward.diffusion.ode import exact_divergence
from probreward.estimator.gaussian_part import GaussianPart
from probreward.estimator.head import CANDIDATE, LOSER, WINNER, ScoreHead
from probreward.estimator.moments import Moments
from probreward.estimator.residual import Residual
from probreward.evaluation.numeric import simulate_pairs, wavy_utility

SIGMA = torch.tensor(0.4, dtype=torch.float64)
Z = torch.randn(7, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
sides = pytest.mark.parametrize("side", [WINNER, CANDIDATE, LOSER])
forms = pytest.mark.parametrize("form", ["linear", "quadratic"])


def make_head(form, with_residual):
    generator = torch.manual_seed(0)
    pairs = simulate_pairs(wavy_utility, torch.randn(2, 500, 5), generator)
    gaussian = GaussianPart.fit(Moments.of(pairs), form, 0.4)
    if not with_residual:
        return ScoreHead(gaussian)
    residual = Residual(torch.randn(5, 2), generator).double().requires_grad_(False)
    residual.log_odds.readout.normal_()
    residual.candidate.readout.normal_()
    return ScoreHead(gaussian, residual, 0.5)


@sides
@forms
@pytest.mark.parametrize("with_residual", [False, True])
def test_the_closed_form_divergence_matches_autograd(form, with_residual, side):
    head = make_head(form, with_residual)
    expected = exact_divergence(partial(head.score, side=side), Z, SIGMA)
    torch.testing.assert_close(head.divergence(Z, SIGMA, side), expected)


@forms
def test_the_winner_score_less_the_loser_score_is_the_gradient_of_h(form):
    head = make_head(form, with_residual=True)
    gradient = torch.func.grad(lambda z: head.log_odds(z, SIGMA).sum())(Z)
    torch.testing.assert_close(head.score(Z, SIGMA, WINNER) - head.score(Z, SIGMA, LOSER), gradient)


@sides
@forms
def test_the_ode_gives_the_gaussian_part_its_own_density(form, side):
    head = make_head(form, with_residual=False)
    winner, loser = head.gaussian.winner.log_prob(Z, 0.4), head.gaussian.loser.log_prob(Z, 0.4)
    mixed = ((winner.exp() + loser.exp()) / 2).log()
    expected = {WINNER: winner, CANDIDATE: mixed, LOSER: loser}[side]
    torch.testing.assert_close(head.log_prob(Z, 0.4, side), expected, atol=1e-3, rtol=0)
