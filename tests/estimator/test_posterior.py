import pytest
import torch

from probreward.estimator.fitting import fit_estimator
from probreward.estimator.pairs import Pairs
from probreward.estimator.posterior import Posterior
from probreward.tempering.choice import BradleyTerry

DIM = 100


def fit(num_groups, group_size, own_spread):
    """Every two of a group are compared. A group shares an offset, as a prompt's answers do."""
    torch.manual_seed(0)
    weights = torch.randn(DIM) / DIM**0.5

    def draw(count, size):
        x = torch.randn(count, size, DIM) + 2 * torch.randn(count, 1, DIM)
        return x.flatten(0, 1), (x @ weights + own_spread * torch.randn(count, size)).flatten()

    x, utility = draw(num_groups, group_size)
    ids = torch.combinations(torch.arange(group_size)).T[:, None]
    ids = (ids + group_size * torch.arange(num_groups)[:, None]).flatten(1)
    ids = ids.where((utility[ids[0]] - utility[ids[1]]).sigmoid().bernoulli().bool(), ids.flip(0))
    pairs = Pairs(*x[ids], ids // group_size)
    found = fit_estimator(pairs, BradleyTerry(), max_rounds=0, refine=False)
    posterior = Posterior.fit(pairs[found.rows], ids[:, found.rows], found.gaps, len(pairs), 0.1)

    x, utility = draw(3000, 2)
    errors = (found.estimator.utility(x) - utility).view(-1, 2).diff()[:, 0]
    covered = errors.abs() < 1.645 * posterior.std(x).view(-1, 2).norm(dim=1)
    return posterior, float(covered.double().mean()), x


@pytest.mark.parametrize(
    ("num_groups", "group_size", "own_spread"),
    [(400, 2, 0.0), (2000, 2, 0.3), (300, 8, 0.0), (300, 8, 0.5), (300, 8, 1.0)],
)
def test_ninety_percent_intervals_cover_the_true_gap(num_groups, group_size, own_spread):
    assert fit(num_groups, group_size, own_spread)[1] == pytest.approx(0.9, abs=0.08)


def test_uncertainty_shrinks_with_pairs_and_grows_away_from_the_candidates():
    (few, _, x), (many, _, _) = fit(30, 8, 0.0), fit(300, 8, 0.0)
    assert many.std(x).mean() < 0.6 * few.std(x).mean()
    assert (few.std(10 * x) > 3 * few.std(x)).all()
