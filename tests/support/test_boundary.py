import pytest
import torch

from probreward.support.boundary import MAX_COST, Support


def draw(count, straying=0.0):
    coordinates = 0.1 * torch.randn(count, 8)
    coordinates[:, -2:] = 0.3 * torch.randn(count, 2) + straying
    return coordinates, torch.randn(count).double()


def fit(cost_fn=lambda penalties: 0.0):
    torch.manual_seed(0)
    return Support.fit(draw(3000), draw(300, straying=1.0), cost_fn, seed=0)


@pytest.fixture(scope="module")
def support():
    return fit()


def test_few_new_answers_are_flagged_and_the_rest_keep_their_reward(support):
    coordinates, utility = draw(5000)
    rarity = support.rarity(coordinates)
    assert 0.005 < (rarity > support.edge).double().mean() < 0.05
    assert not support.penalty(utility, rarity)[rarity <= support.edge].any()


@pytest.mark.parametrize("axis", range(8))
@pytest.mark.parametrize("utility", [-3.0, 0.0, 50.0])
def test_the_reward_falls_smoothly_and_for_ever_on_one_side_only(support, axis, utility):
    steps = (
        torch.linspace(0, 2.5, 5001)[:, None] * torch.eye(8)[axis] / support.weights
        + support.median
    )
    rarity = support.rarity(steps)
    rewards = utility - support.penalty(torch.tensor(utility), rarity)

    assert (rewards.diff()[rarity[:-1] > support.edge] < 0).all()
    assert rewards.diff().abs().max() < 0.02 * (1 + abs(utility))
    assert -20 < rewards[-1] < min(utility, support.low) - 0.5
    assert not support.rarity(2 * support.median - steps).any()


def test_the_ode_reaches_the_same_rarity(support):
    coordinates = 2 * draw(50)[0]
    difference = support.rarity(coordinates, "ode") - support.rarity(coordinates)
    assert 0 < difference.abs().max() < 0.01


def test_the_edge_moves_out_until_calibration_can_bear_it(support):
    def cost(penalties):
        return 3 * float(penalties.square().mean())

    careful = fit(cost)
    torch.manual_seed(0)
    coordinates, utility = draw(3000)
    costs = [cost(each.penalty(utility, each.rarity(coordinates))) for each in (careful, support)]
    assert costs[0] <= MAX_COST < costs[1]


@pytest.mark.parametrize("axis", range(6))
def test_a_few_degenerate_training_answers_do_not_make_their_kind_usual(axis):
    torch.manual_seed(0)
    coordinates, utility = draw(3000)
    coordinates[:8, axis] = 0.9
    coordinates[8:60, -2:] = 3.0  # further out, and in other coordinates
    support = Support.fit((coordinates, utility), draw(300, 1.0), lambda penalties: 0.0, seed=0)
    assert support.rarity(0.9 * torch.eye(8)[[axis]]) > 2 * support.edge


@pytest.mark.parametrize("seed", range(3))
def test_a_support_from_few_answers_costs_new_ones_little(seed):
    def heavy_tailed(count):
        coordinates, utility = draw(count)
        return coordinates * torch.randn(count, 1).mul(0.4).exp(), utility

    torch.manual_seed(seed)
    support = Support.fit(heavy_tailed(200), draw(300, 1.0), lambda penalties: 0.0, seed=0)
    coordinates, utility = heavy_tailed(5000)
    assert support.penalty(utility, support.rarity(coordinates)).mean() < 0.03


def test_a_narrow_training_set_leaves_slack_in_every_coordinate():
    torch.manual_seed(0)
    coordinates, utility = draw(3000)
    support = Support.fit((0.2 * coordinates, utility), draw(300, 1.0), lambda _: 0.0, seed=0)
    assert (support.rarity(0.15 * torch.eye(8)) < support.edge).all()
