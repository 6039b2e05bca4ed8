from functools import partial

import pytest
import torch
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal

from probreward.diffusion.ode import exact_divergence, flow_log_prob, flow_sample
from probreward.diffusion.schedule import geometric_sigmas

MEANS = torch.tensor([[-1.5, 0.0], [1.0, 1.0], [0.5, -1.5]], dtype=torch.float64)
SCALES = torch.tensor([[0.4, 0.7], [0.6, 0.3], [0.5, 0.5]], dtype=torch.float64)
WEIGHTS = torch.tensor([0.5, 0.3, 0.2], dtype=torch.float64)
POINTS = 1.5 * torch.randn(40, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def mixture(sigma, weights=WEIGHTS):
    parts = Independent(Normal(MEANS, (SCALES**2 + sigma**2).sqrt()), 1)
    return MixtureSameFamily(Categorical(weights), parts)


def score(x, sigma, weights=WEIGHTS):
    return torch.func.grad(lambda x: mixture(sigma, weights).log_prob(x).sum())(x)


def log_prob(x, num_steps, weights=WEIGHTS):
    sigmas = geometric_sigmas(0.05, 20, num_steps)
    return flow_log_prob(partial(score, weights=weights), x, sigmas, mixture(20, weights).log_prob)


def test_log_prob_of_a_mixture_matches_its_closed_form():
    expected = mixture(0.05).log_prob(POINTS)
    torch.testing.assert_close(log_prob(POINTS, 96), expected, atol=1e-4, rtol=0)


def test_halving_the_step_cuts_the_error_sixteenfold():
    expected = mixture(0.05).log_prob(POINTS)
    coarse, fine = ((log_prob(POINTS, steps) - expected).abs().mean() for steps in (32, 64))
    assert torch.log2(coarse / fine) == pytest.approx(4, abs=0.4)


def test_winners_less_losers_is_the_log_odds_for_exact_scores():
    # Each part of the candidates' mixture wins at its own rate, and half of all candidates win.
    win_rates = torch.tensor([0.3, 0.9, 0.4], dtype=torch.float64)
    winners, losers = 2 * WEIGHTS * win_rates, 2 * WEIGHTS * (1 - win_rates)
    parts = mixture(0.05).component_distribution.log_prob(POINTS[:, None]) + WEIGHTS.log()
    log_odds = (parts.softmax(dim=1) @ win_rates).logit()

    by_ode = log_prob(POINTS, 64, winners) - log_prob(POINTS, 64, losers)

    torch.testing.assert_close(by_ode, log_odds, atol=1e-4, rtol=0)


def test_a_row_does_not_depend_on_its_batch():
    torch.testing.assert_close(log_prob(POINTS[:1], 8), log_prob(POINTS, 8)[:1], atol=1e-12, rtol=0)


def test_samples_have_the_moments_of_the_mixture():
    torch.manual_seed(0)
    count, target = 4000, mixture(0.05)
    samples = flow_sample(score, mixture(20).sample((count,)), geometric_sigmas(20, 0.05, 24))

    for power, expected in ((1, target.mean), (2, target.variance + target.mean**2)):
        standard_error = (samples**power).std(dim=0) / count**0.5
        assert (((samples**power).mean(dim=0) - expected).abs() < 4 * standard_error).all()


def test_the_divergence_of_a_linear_field_is_its_trace():
    matrix = torch.tensor([[2.0, 5.0], [-1.0, 0.5]], dtype=torch.float64)
    divergence = exact_divergence(lambda x, sigma: sigma * x @ matrix, POINTS, torch.tensor(3.0))
    torch.testing.assert_close(divergence, torch.full((40,), 7.5, dtype=torch.float64))
