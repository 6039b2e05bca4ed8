import pytest
import torch

from probreward.evaluation.numeric import simulate_pairs
from probreward.tempering.choice import BradleyTerry, Exponential
from probreward.tempering.field import tempering_field
from probreward.tempering.utility_map import UtilityMap

# Skewed utilities, for which G bends.
QUANTILES = (torch.arange(500, dtype=torch.float64) + 0.5) / 500
RIVALS = -4 * (1 - QUANTILES) ** 2


def exact_log_odds(utility, choice):
    return choice.log_win(utility[:, None] - RIVALS).exp().mean(dim=1).logit()


def fit_to_choices(choice, count, odds_noise=0.0):
    generator = torch.manual_seed(0)
    table = torch.stack([RIVALS, exact_log_odds(RIVALS, choice)], dim=1)
    pairs = simulate_pairs(
        lambda x: x[:, 0], table[torch.randint(500, (2, count))], generator, choice
    )
    log_odds = torch.stack([pairs.winners[:, 1], pairs.losers[:, 1]])
    return UtilityMap.fit(log_odds + odds_noise * torch.randn_like(log_odds), choice)


def test_iterating_from_the_exact_log_odds_finds_the_utility():
    choice = BradleyTerry(0.7)
    log_odds, guess = exact_log_odds(RIVALS, choice), torch.zeros_like(RIVALS)
    for _ in range(100):
        win_rate = choice.log_win(guess[:, None] - guess).exp().mean(dim=1)
        guess += 0.7 * (log_odds - win_rate.logit())
    torch.testing.assert_close(guess - guess.mean(), RIVALS - RIVALS.mean())


@pytest.mark.parametrize("choice", [BradleyTerry(0.7), Exponential(0.7)])
def test_the_fitted_map_gives_the_true_utility_and_field(choice):
    utility_map, log_odds = fit_to_choices(choice, 100_000), exact_log_odds(RIVALS, choice)

    assert (utility_map(log_odds) - RIVALS).std() < 0.03
    ratio = utility_map.field(log_odds) / tempering_field(RIVALS, RIVALS, choice)
    assert ratio.log().abs().mean() < 0.06


def test_noisy_log_odds_get_a_flatter_map_than_theory_allows():
    utility_map = fit_to_choices(BradleyTerry(), 5000, odds_noise=3.0)
    assert 0 < utility_map.slopes.min() <= utility_map.slopes.max() < 0.25


def test_the_map_rises_everywhere_at_its_stated_slope():
    utility_map = fit_to_choices(BradleyTerry(), 500)
    log_odds = torch.linspace(-20, 20, 801, dtype=torch.float64)
    difference = (utility_map(log_odds + 1e-6) - utility_map(log_odds - 1e-6)) / 2e-6
    torch.testing.assert_close(utility_map.slope(log_odds), difference, atol=1e-5, rtol=0)
    assert difference.min() > 0


@pytest.mark.parametrize("winner_odds", [1.0, 0.0, -1.0])
def test_perfect_constant_and_reversed_log_odds_give_a_finite_map(winner_odds):
    log_odds = torch.tensor([[winner_odds], [-winner_odds]], dtype=torch.float64).expand(2, 100)
    utility_map = UtilityMap.fit(log_odds, BradleyTerry())
    gap = float((utility_map(log_odds[0]) - utility_map(log_odds[1]))[0])
    assert 4 < gap < 20 if winner_odds > 0 else abs(gap) < 0.01
