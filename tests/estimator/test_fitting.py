import math

import pytest
import torch

from probreward.estimator.estimator import Estimator
from probreward.estimator.fitting import fit_estimator
from probreward.estimator.head import CANDIDATE
from probreward.estimator.pairs import Pairs
from probreward.evaluation.numeric import simulate_pairs, wavy_utility
from probreward.tempering.choice import BradleyTerry, Exponential


def gaussian_pairs(utility_fn, count, dim, seed=0, choice=None):
    generator = torch.manual_seed(seed)
    return simulate_pairs(utility_fn, torch.randn(2, count, dim), generator, choice)


def information_gain(utility_fn, pairs):
    gaps = utility_fn(pairs.winners) - utility_fn(pairs.losers)
    return math.log(2) + float(BradleyTerry().log_win(gaps).mean())


def two_clusters(count):
    centres = torch.tensor([[-1.1, 0.0], [1.1, 0.0]])
    return 0.6 * torch.randn(count, 2) + centres[torch.randint(2, (count,))]


def planar_utility(x):
    return (2 * x[:, 0]).sin() + 1.5 * x[:, 1].abs()


@pytest.fixture(scope="module")
def planar():
    generator = torch.manual_seed(0)
    pairs = simulate_pairs(planar_utility, two_clusters(32_000).view(2, -1, 2), generator)
    estimator = fit_estimator(pairs, BradleyTerry(), refine=False).estimator
    assert estimator.head.residual is not None
    return estimator, two_clusters(1000).double()


def test_the_residual_recovers_a_nonlinear_utility():
    pairs, test = (
        gaussian_pairs(wavy_utility, 20_000, 8),
        gaussian_pairs(wavy_utility, 50_000, 8, 1),
    )
    plain, full = (
        fit_estimator(pairs, BradleyTerry(), max_rounds=each, refine=False) for each in (0, 40)
    )

    truth = information_gain(wavy_utility, test)
    assert information_gain(full.estimator.utility, test) > 0.9 * truth
    assert information_gain(plain.estimator.utility, test) < 0.75 * truth


def test_the_choices_refine_what_the_head_misses():
    pairs, test = gaussian_pairs(wavy_utility, 4000, 4), gaussian_pairs(wavy_utility, 50_000, 4, 1)
    fit = fit_estimator(pairs, BradleyTerry(), max_rounds=0)
    estimator, x = fit.estimator, test.winners[:50].double()

    gain = information_gain(estimator.utility, test)
    assert gain > 0.95 * information_gain(wavy_utility, test)
    held_out_gain = math.log(2) + float(BradleyTerry().log_win(fit.gaps).mean())
    assert held_out_gain == pytest.approx(gain, abs=0.03)
    gradient = torch.func.grad(lambda x: estimator.log_win_rate(x).sum())(x)
    torch.testing.assert_close(estimator.win_rate_score(x), gradient)
    loaded = Estimator.from_state_dict(estimator.state_dict(), BradleyTerry())
    assert torch.equal(loaded.utility(x), estimator.utility(x))


def test_the_ode_agrees_with_a_learned_planar_head(planar):
    estimator, x = planar
    by_ode = estimator.log_odds(x, "ode")
    assert 1e-3 < (by_ode - estimator.log_odds(x)).std() < 0.3
    # Two flat functions would agree too.
    assert torch.stack([by_ode, planar_utility(x)]).corrcoef()[0, 1] > 0.9


def test_half_of_all_candidates_win(planar):
    estimator, x = planar
    assert estimator.log_odds(x).sigmoid().mean() == pytest.approx(0.5, abs=0.03)


def test_the_learned_density_integrates_to_one_and_has_both_clusters(planar):
    estimator, _ = planar
    axis = torch.linspace(-4.5, 4.5, 46, dtype=torch.float64)
    mass = estimator.log_prob(torch.cartesian_prod(axis, axis)).exp().sum() * 0.2**2
    assert mass == pytest.approx(1, abs=0.08)

    z = estimator.head.gaussian.to_frame(torch.tensor([[-1.1, 0], [0, 0], [1.1, 0]]))
    left, between, right = estimator.head.log_prob(z, estimator.sigma, CANDIDATE)
    assert between < min(left, right) - 0.5


def test_tempering_turns_the_winner_score_into_the_score(planar):
    estimator, x = planar
    frame, head = estimator.head.gaussian, estimator.head
    candidate_score = head.score(frame.to_frame(x), estimator.sigma, CANDIDATE) @ frame.axes.T

    tempered = estimator.tempering(x)[:, None] * (estimator.winner_score(x) - candidate_score)

    torch.testing.assert_close(estimator.score(x), candidate_score + tempered)
    torch.testing.assert_close(tempered, torch.func.grad(lambda x: estimator.utility(x).sum())(x))


def test_a_head_with_a_residual_survives_saving_and_inference_mode(planar):
    estimator, x = planar
    with torch.inference_mode():
        loaded = Estimator.from_state_dict(estimator.state_dict(), BradleyTerry())
        results = loaded.utility(x[:5], "ode"), loaded.score(x[:5])
    torch.testing.assert_close(results, (estimator.utility(x[:5], "ode"), estimator.score(x[:5])))


@pytest.mark.parametrize("choice", [BradleyTerry(0.5), Exponential(2.0)])
def test_a_linear_utility_comes_back_in_its_own_units(choice):
    def utility(x):
        return x[:, 0] - 0.5 * x[:, 1]

    pairs = gaussian_pairs(utility, 8000, 4, choice=choice)
    fit = fit_estimator(pairs, choice, refine=False)

    assert (fit.recipe.form, fit.recipe.num_rounds, fit.learned) == ("linear", 0, True)
    found = fit.estimator.utility(torch.cat([pairs.winners, pairs.losers]))
    assert (found[:8000] - utility(pairs.winners)).std() < 0.15
    assert found.exp().mean() == pytest.approx(1)


def test_held_out_pairs_choose_the_quadratic_form_for_a_bowl():
    pairs = gaussian_pairs(lambda x: -x[:, :2].square().sum(dim=1) / 2, 2000, 4)
    assert (
        fit_estimator(pairs, BradleyTerry(), max_rounds=0, refine=False).recipe.form == "quadratic"
    )


def test_rewards_stay_calibrated_where_the_head_could_memorise():
    pairs, test = (
        gaussian_pairs(lambda x: x[:, 0], n, 300, seed) for seed, n in enumerate((600, 9000))
    )
    fit = fit_estimator(pairs, BradleyTerry(), max_rounds=0)

    gaps = fit.estimator.utility(test.winners) - fit.estimator.utility(test.losers)
    accuracy = float((gaps > 0).float().mean())
    assert gaps.abs().sigmoid().mean() == pytest.approx(accuracy, abs=0.04)
    assert (fit.gaps > 0).float().mean() == pytest.approx(accuracy, abs=0.06)


@pytest.mark.parametrize(("count", "dim"), [(20, 50), (100, 30), (500, 100)])
def test_random_labels_teach_nothing(count, dim):
    for seed in range(10):
        pairs = gaussian_pairs(lambda x: 0 * x[:, 0], count, dim, seed)
        assert not fit_estimator(pairs, BradleyTerry(), max_rounds=0).learned


def test_repeating_random_labels_within_a_group_teaches_nothing():
    pairs = gaussian_pairs(lambda x: 0 * x[:, 0], 100, 30)[torch.arange(100).repeat(30)]
    assert not fit_estimator(pairs, BradleyTerry(), max_rounds=0).learned


def test_constant_and_repeated_columns_do_no_harm():
    pairs = gaussian_pairs(lambda x: x[:, 0], 500, 2)
    winners, losers = (torch.cat([x, x, 0 * x + 3], dim=1) for x in (pairs.winners, pairs.losers))
    fit = fit_estimator(Pairs(winners, losers, pairs.hashes), BradleyTerry())
    assert fit.learned
    assert fit.estimator.log_prob(winners[:5]).isfinite().all()
