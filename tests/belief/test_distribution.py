"""The forms that a belief takes as a prior, on one with a linear and a log-scale variable."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal, norm
from torch.distributions import biject_to

from probreward import BeliefDensity
from probreward.belief.approximation import divergences

BOUNDS = np.array([[-1, 1], [1, 1000]])
# Midpoints over the first variable and the logarithm of the second.
SHARES = np.stack(np.meshgrid(*[(np.arange(150) + 0.5) / 150] * 2), axis=-1).reshape(-1, 2)
LOW, WIDTH = np.array([-1, 0]), np.array([2, np.log(1000)])
SCALED, CELL = LOW + WIDTH * SHARES, WIDTH.prod() / len(SHARES)


def in_units(scaled):
    return np.stack([scaled[..., 0], np.exp(scaled[..., 1])], axis=-1)


@pytest.fixture(scope="module")
def belief():
    generator = np.random.default_rng(0)
    scaled = LOW + WIDTH * generator.uniform(size=(2, 600, 2))
    utility = -np.square((scaled - [0.7, 3]) / [0.4, 1]).sum(axis=-1) / 2
    order = np.argsort(utility + generator.gumbel(scale=0.7797, size=utility.shape), axis=0)
    losers, winners = in_units(np.take_along_axis(scaled, order[..., None], axis=0))
    with patch("probreward.belief.fitting.MAX_ROUNDS", 0):  # the Gaussian part alone is quick
        return BeliefDensity.fit(winners, losers, BOUNDS, log_scale=[False, True], method="score")


@pytest.fixture(scope="module")
def mass(belief):
    """Of each cell, by the density in the user's units."""
    points = in_units(SCALED)
    return np.exp(belief.log_prob(points)) * points[:, 1] * CELL


def test_a_log_scale_gives_a_density_in_the_users_units(belief, mass, tmp_path):
    assert mass.sum() == pytest.approx(1, abs=0.02)
    assert mass @ SCALED[:, 1] == pytest.approx(3, abs=0.3)
    belief.save_pretrained(tmp_path)
    points = [[0.5, 20], [0.5, 0]]
    reloaded = BeliefDensity.from_pretrained(tmp_path)
    np.testing.assert_array_equal(reloaded.log_prob(points), [belief.log_prob(points)[0], -np.inf])


def test_log_prob_is_the_beliefs_and_can_be_differentiated_twice(belief):
    prior = belief.as_distribution()
    x = torch.tensor([[0.0, 20.0], [0.8, 300.0]], dtype=torch.float64, requires_grad=True)
    np.testing.assert_allclose(prior.log_prob(x).detach(), belief.log_prob(x))
    assert torch.autograd.gradcheck(prior.log_prob, x)
    assert torch.autograd.gradgradcheck(prior.log_prob, x)
    np.testing.assert_allclose(*torch.autograd.grad(prior.log_prob(x).sum(), x), belief.score(x))


def test_outside_the_support_there_is_no_density_and_no_nan(belief):
    prior, x = belief.as_distribution(), torch.tensor([[2.0, 5], [0, -1], [0, 5]])
    log_prob = prior.log_prob(x.requires_grad_())
    assert log_prob.dtype == torch.float32
    assert log_prob.isfinite().tolist() == prior.support.check(x).tolist() == [False, False, True]
    assert torch.autograd.grad(log_prob.sum(), x)[0].isfinite().all()
    assert prior.log_prob(biject_to(prior.support)(torch.tensor([-9.0, 9.0]))).isfinite()
    with pytest.raises(ValueError, match=r"Give it as \(\.\.\., 2\)"):
        prior.log_prob(torch.ones(4))


def test_samples_follow_the_density_the_batch_shape_and_the_global_seed(belief, mass):
    prior, draws = belief.as_distribution().expand([2]), []
    for _ in range(2):
        torch.manual_seed(0)
        draws.append(prior.sample([500]))
    assert draws[0].equal(draws[1])
    assert prior.log_prob(draws[0]).shape == (500, 2)
    assert draws[0][..., 0].mean() == pytest.approx(mass @ SCALED[:, 0], abs=0.06)
    assert prior.mean[1, 1] == pytest.approx(mass @ in_units(SCALED)[:, 1], rel=0.1)


def test_each_mixture_states_the_error_that_quadrature_finds(belief, mass):
    def density(form, points):
        parts = zip(form["weights"], form["means"], form["covariances"], strict=True)
        return sum(weight * multivariate_normal(*part).pdf(points) for weight, *part in parts)

    mixture, probits = belief.as_gaussian_mixture(), norm.ppf(SHARES)
    np.testing.assert_allclose([mixture["low"], mixture["high"]], [LOW, LOW + WIDTH], atol=1e-9)
    plain = density(mixture, SCALED) * CELL
    bounded = density(mixture["probit"], probits) / norm.pdf(probits).prod(axis=1) / len(SHARES)
    for form, approximate in ((mixture, plain), (mixture["probit"], bounded)):
        variation = (mass - approximate).clip(min=0).sum()
        assert form["error"]["total_variation"] == pytest.approx(variation, abs=0.015)
    # The first variable's upper bound cuts this belief off.
    assert mixture["probit"]["error"]["total_variation"] < mixture["error"]["total_variation"] / 2
    assert mixture["error"]["mass_outside_bounds"] == pytest.approx(1 - plain.sum(), abs=0.005)


def test_divergences_are_those_of_two_gaussians():
    x = norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    found = divergences(torch.tensor(norm.logpdf(x) - norm.logpdf(x, loc=1)))
    expected = {"kl_divergence": 0.5, "total_variation": 2 * norm.cdf(0.5) - 1}
    assert found == pytest.approx(expected, abs=1e-4)
