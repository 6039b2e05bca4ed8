import numpy as np
import pandas as pd
import pytest
import torch
from torch.distributions import MultivariateNormal, Normal, Uniform

from probreward import BeliefDensity, RewardModel
from probreward.evaluation.distances import mean_marginal_variation, wasserstein
from probreward.evaluation.targets import known, on_box
from probreward.tempering.choice import Exponential

AXIS = np.linspace(-3, 3, 201)[:-1] + 0.015
GRID, CELL = np.stack(np.meshgrid(AXIS, AXIS), axis=-1).reshape(-1, 2), 0.03**2
PAIRS = np.random.default_rng(0).uniform(size=(2, 50, 2))


def fit(target, count, bounds=None, **options):
    torch.manual_seed(0)
    choice = {"choice": Exponential(1.0)} if options.get("choice_model") else {}
    pairs = target.compare(count, **choice)
    return BeliefDensity.fit(pairs.winners, pairs.losers, bounds, **options)


@pytest.fixture(scope="module")
def score_belief(moon):
    return fit(moon, 1000, moon.bounds, method="score")


def error(belief, target, **options):
    torch.manual_seed(0)
    return wasserstein(belief.sample(1000, seed=0, **options), target.sample_fn(1000).numpy())


@pytest.mark.parametrize("via", ["langevin", "diffusion"])
def test_samples_have_half_the_papers_error(belief, moon, via):
    assert error(belief, moon, via=via) < 0.37 / 2


@pytest.mark.parametrize("fixture", ["belief", "score_belief"])
def test_log_prob_integrates_to_one_and_agrees_with_samples_and_score(request, fixture):
    belief = request.getfixturevalue(fixture)
    mass, samples = np.exp(belief.log_prob(GRID)) * CELL, belief.sample(4000, seed=0)
    assert mass.sum() == pytest.approx(1, abs=0.02)

    by_grid = GRID[np.random.default_rng(0).choice(len(GRID), 20_000, p=mass / mass.sum())]
    jitter = np.random.default_rng(1).uniform(-0.015, 0.015, by_grid.shape)
    assert mean_marginal_variation(samples, by_grid + jitter) < 0.06

    x = samples[:20]
    slopes = [(belief.log_prob(x + d) - belief.log_prob(x - d)) / 2e-6 for d in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(belief.score(x), np.transpose(slopes), atol=1e-4)
    # The candidates are uniform, so the theorem has no term for them.
    tempered = belief.tempering(x)[:, None] * belief.winner_score(x)
    np.testing.assert_allclose(tempered, belief.score(x), rtol=1e-3)


def test_the_ode_gives_a_normalised_density_close_to_the_direct_one(belief):
    x = belief.sample(500, seed=0)
    log_ratio = belief.log_prob(x, via="ode") - belief.log_prob(x)
    assert 0 < np.abs(log_ratio).mean() < 0.2
    assert np.exp(log_ratio).mean() == pytest.approx(1, abs=0.04)


def test_the_winner_density_is_that_of_the_true_win_rate(belief, moon):
    utility = moon.log_prob_fn(torch.tensor(GRID))
    win_rate = ((utility[::97, None] - utility[::7]) / 0.7797).sigmoid().mean(dim=1).numpy()
    assert np.abs(np.exp(belief.winner_log_prob(GRID[::97])) * 36 / 2 - win_rate).mean() < 0.03


def test_tempering_does_the_work(score_belief, moon):
    constant, none = map(score_belief.with_tempering, ("constant", "none"))
    assert max(error(score_belief, moon), error(constant, moon)) < error(none, moon) / 2
    assert set(none.tempering(GRID[::999])) == {1.0}
    (tau,) = set(constant.tempering(GRID[::999]))
    field = score_belief.tempering(score_belief.sample(1000))
    assert field.min() < tau < field.max()


def test_there_is_nothing_outside_the_bounds(belief):
    x = [[-3.01, 0], [0, np.inf], [-3, 0]]
    for via in ("direct", "ode"):
        assert np.isneginf(belief.log_prob(x, via)).tolist() == [True, True, False]
    assert not belief.score(x[:2]).any()
    assert np.abs(belief.sample(25_000)).max() <= 3
    assert belief.sample(0).shape == belief.score(np.empty((0, 2))).shape == (0, 2)


@pytest.mark.parametrize("fixture", ["belief", "score_belief"])
def test_a_reload_is_the_same_belief(request, fixture, tmp_path):
    belief = request.getfixturevalue(fixture)
    belief = belief.with_tempering("constant") if fixture == "score_belief" else belief
    belief.save_pretrained(tmp_path)
    loaded = BeliefDensity.from_pretrained(tmp_path)
    np.testing.assert_allclose(loaded.log_prob(GRID[::99]), belief.log_prob(GRID[::99]), rtol=1e-10)
    np.testing.assert_allclose(loaded.sample(5, seed=3), belief.sample(5, seed=3), rtol=1e-8)
    assert (loaded.report, loaded.config) == (belief.report, belief.config)
    assert (loaded.sample(5) != loaded.sample(5)).all()
    with pytest.raises(ValueError, match="holds a BeliefDensity"):
        RewardModel.from_pretrained(tmp_path)


def test_scales_a_million_apart_and_unbounded_gaussian_candidates():
    scales = torch.tensor([1e-3, 1e3], dtype=torch.float64)
    covariance = torch.tensor([[1, 0.7], [0.7, 1]]) * scales.outer(scales)
    truth = MultivariateNormal(scales, covariance)
    belief = fit(known(truth, MultivariateNormal(0 * scales, (9 * scales**2).diag())), 2000)

    samples = belief.sample(4000)
    np.testing.assert_allclose(np.cov(samples.T), covariance, rtol=0.25)
    assert (
        np.abs(belief.log_prob(samples) - truth.log_prob(torch.tensor(samples)).numpy()).mean()
        < 0.25
    )


def test_one_variable_exponential_noise_and_known_candidates():
    target = on_box(MultivariateNormal(torch.ones(1), 0.25 * torch.eye(1)), -2, 4)
    options = {"choice_model": "exponential", "choice_noise": 1.0}
    belief = fit(target, 1500, candidates=Uniform(-2.0, 4.0), **options)

    assert belief.bounds.tolist() == [[-2, 4]]
    x = np.linspace(0.2, 1.8, 9)
    np.testing.assert_allclose(
        belief.log_prob(x), Normal(1, 0.5).log_prob(torch.tensor(x)), atol=0.3
    )


def test_random_choices_give_back_the_candidates(caplog):
    winners, losers = np.random.default_rng(0).normal(5, 2, size=(2, 200, 2))
    before = torch.get_rng_state()
    samples = BeliefDensity.fit(winners, losers).sample(4000)
    np.testing.assert_allclose([samples.mean(0), samples.std(0)], [[5, 5], [2, 2]], atol=0.4)
    assert "little signal" in caplog.text
    assert torch.equal(before, torch.get_rng_state())


def test_a_utility_that_climbs_for_ever_stays_with_the_candidates(caplog):
    first, second = np.random.default_rng(0).uniform(size=(2, 50, 2))
    first_wins = (first[:, 0] > second[:, 0])[:, None]
    belief = BeliefDensity.fit(
        np.where(first_wins, first, second), np.where(first_wins, second, first)
    )

    samples = belief.sample(4000)
    assert -0.2 < samples.min() < samples.max() < 1.2
    assert samples[:, 0].mean() > 0.75
    assert samples.std(axis=0).min() > 0.02
    assert "presses against the edge" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"losers": np.where(PAIRS[1] == PAIRS[1, 3, 1], np.nan, PAIRS[1])},
            r"losers\[3, 1\] = nan",
        ),
        ({"losers": PAIRS[1, :49]}, r"Give both as \(pairs, variables\)"),
        ({"losers": [["a", "b"]]}, "not a table of numbers"),
        ({"winners": PAIRS[0] * [1, 0], "losers": PAIRS[1] * [1, 0]}, "Column 1 is constant"),
        ({"winners": PAIRS[0, :19], "losers": PAIRS[1, :19]}, "at least 20"),
        ({"winners": PAIRS[0, :0], "losers": PAIRS[1, :0]}, "at least 20"),
        ({"winners": np.eye(65), "losers": -np.eye(65)}, "limit is 64"),
        ({"bounds": [[0, 1], [0, 0.5]]}, r"winners\[\d+, 1\].*Widen them"),
        ({"bounds": [[0, 1], [1, 0]]}, "low below high"),
        ({"candidates": Normal(0, 1)}, "distribution of one candidate"),
        ({"choice_noise": 0}, "positive, finite"),
        ({"method": "best"}, "Use one of: refined, score"),
        ({"tempering": "none"}, 'Fit with method="score"'),
        ({"candidates": Normal(5 * torch.ones(2), 1)}, "not drawn from `candidates`"),
        ({"candidates": PAIRS[0]}, "Give a `torch.distributions` object"),
        ({"seed": None}, "Give a number"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(arguments, message):
    with pytest.raises(ValueError, match=message):
        BeliefDensity.fit(**{"winners": PAIRS[0], "losers": PAIRS[1], **arguments})


def test_bad_points_are_refused(belief):
    with pytest.raises(ValueError, match=r"Give it as \(points, 2\)"):
        belief.log_prob([[0, 0, 0]])
    with pytest.raises(ValueError, match="NaN in row 1"):
        belief.score([[0, 0], [0, np.nan]])


def choose(points, mean):
    gaps = np.square(points - mean).sum(axis=-1) / 2
    noise = np.random.default_rng(1).gumbel(scale=0.7797, size=gaps.shape)
    return np.take_along_axis(points, np.argsort(gaps - noise, axis=0)[..., None], axis=0)


def test_whole_numbers_give_a_smooth_belief():
    points = np.random.default_rng(0).integers(1, 6, (2, 300, 1))
    belief = BeliefDensity.fit(*choose(points, 3), bounds=[[0.5, 5.5]])
    x = np.array([2.0, 2.5, 3.0, 3.01, 3.5])
    np.testing.assert_allclose(belief.log_prob(x), -((x - 3) ** 2) / 2 - 0.92, atol=0.3)


def test_data_frames_are_read_by_column_name(tmp_path):
    points = np.random.default_rng(0).uniform(-4, 4, (2, 200, 2))
    winners, losers = (pd.DataFrame(each, columns=["a", "b"]) for each in choose(points, [1, -1]))
    BeliefDensity.fit(winners, losers[["b", "a"]]).save_pretrained(tmp_path)
    belief = BeliefDensity.from_pretrained(tmp_path)

    np.testing.assert_allclose(belief.sample(2000).mean(axis=0), [1, -1], atol=0.4)
    np.testing.assert_array_equal(belief.log_prob(winners[["b", "a"]]), belief.log_prob(winners))
    assert np.exp(belief.winner_log_prob(2 * GRID)).sum() * 4 * CELL == pytest.approx(1, abs=0.08)
    assert belief.log_prob([[1e200, 0]]) < -1e9


def test_random_choices_stay_within_a_box_of_candidates():
    samples = BeliefDensity.fit(*PAIRS).sample(4000)
    assert ((samples < -0.03) | (samples > 1.03)).mean() < 0.01
