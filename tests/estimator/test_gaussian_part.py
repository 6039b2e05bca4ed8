import pytest
import torch

from probreward.diffusion.score_matching import denoising_loss, diffuse
from probreward.estimator.gaussian_part import GaussianPart, linear_weights
from probreward.estimator.moments import Moments
from probreward.estimator.pairs import Pairs
from probreward.evaluation.numeric import simulate_pairs

SIGMA = 0.5
SIGMAS = torch.tensor([SIGMA], dtype=torch.float64)


def correlated_pairs(count=50_000):
    generator = torch.manual_seed(0)
    candidates = torch.randn(2, count, 3, dtype=torch.float64) @ torch.randn(3, 3).double() + 2
    return simulate_pairs(lambda x: x[:, 0] - 0.5 * x[:, 2], candidates, generator)


def test_linear_weights_are_those_of_two_gaussians_with_one_covariance():
    pairs = correlated_pairs()
    shared = (pairs.winners.T.cov() + pairs.losers.T.cov()) / 2
    delta = (pairs.winners - pairs.losers).mean(dim=0)
    expected = torch.linalg.solve(shared + SIGMA**2 * torch.eye(3), delta)
    weights = linear_weights(Moments.of(pairs), SIGMAS)[:, 0]
    torch.testing.assert_close(weights, expected, atol=0.01, rtol=0)


def test_what_rivals_share_changes_lambda_but_not_the_log_odds():
    pairs = correlated_pairs(2000)
    context = 5 * torch.randn(len(pairs), 3, dtype=torch.float64)
    moments = Moments.of(Pairs(pairs.winners + context, pairs.losers + context, pairs.hashes))
    part = GaussianPart.fit(moments, "linear", SIGMA)

    expected = (context - moments.centre) @ linear_weights(Moments.of(pairs), SIGMAS)[:, 0]
    torch.testing.assert_close(part.log_odds(part.to_frame(context), SIGMA), expected)
    in_frame = part.winner.variances.diag() + part.winner.mean.outer(part.winner.mean)
    torch.testing.assert_close(part.axes @ in_frame @ part.axes.T, moments.covariance)


@pytest.mark.parametrize("form", ["linear", "quadratic"])
def test_the_closed_form_minimises_the_score_matching_loss(form):
    pairs, sigma = correlated_pairs(), SIGMAS[0]
    part = GaussianPart.fit(Moments.of(pairs), form, SIGMA)
    for side, x in ((part.winner, pairs.winners), (part.loser, pairs.losers)):
        noisy, target = diffuse(part.to_frame(x), sigma, torch.manual_seed(1))
        inputs = torch.nn.functional.pad(noisy, (0, 1), value=1).flatten(0, 1)
        best_affine = inputs @ torch.linalg.lstsq(inputs, target.flatten(0, 1)).solution
        least = denoising_loss(best_affine.view_as(target), target, sigma)
        loss = denoising_loss(side.score(noisy, sigma), target, sigma)
        assert loss == pytest.approx(float(least), rel=0.002)


def test_subtracting_a_fold_leaves_the_moments_of_the_rest():
    pairs = correlated_pairs(20_000)
    rest = Moments.of(pairs) - Moments.of(pairs[:9000])
    torch.testing.assert_close(vars(rest), vars(Moments.of(pairs[9000:])))
