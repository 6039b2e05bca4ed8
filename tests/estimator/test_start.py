import pytest
import torch

from probreward.estimator.fitting import fit_estimator
from probreward.estimator.start import START
from probreward.evaluation.numeric import simulate_pairs
from probreward.tempering.choice import BradleyTerry

FIRST = torch.eye(20)[0]


def fitted(utility_fn, count, seed=0, start=FIRST):
    generator = torch.manual_seed(seed)
    pairs = simulate_pairs(utility_fn, torch.randn(2, count, 20, dtype=torch.float64), generator)
    return fit_estimator(pairs, BradleyTerry(), start=start, max_rounds=0, refine=False)


@pytest.mark.parametrize("seed", range(4))
def test_few_labels_leave_a_good_start_as_it_is(seed):
    fit = fitted(lambda x: 0.6 * x[:, 0], 100, seed, 0.6 * FIRST)
    assert fit.learned
    assert fit.estimator.weights == {"head": 0, START: pytest.approx(1, abs=0.6)}


def test_a_start_in_other_units_is_rescaled():
    assert fitted(lambda x: x[:, 0], 2000, start=8 * FIRST).estimator.weights[
        START
    ] == pytest.approx(1 / 8, rel=0.15)


@pytest.mark.parametrize(
    "taste", [(1.0, 1.0), (-1.0, 0.0)], ids=["a taste beside it", "against it"]
)
def test_clear_evidence_moves_the_utility(taste):
    fit = fitted(lambda x: x[:, :2] @ x.new_tensor(taste), 2000)
    found = fit.estimator.utility(torch.eye(20)[:2] / 2) - fit.estimator.utility(
        -torch.eye(20)[:2] / 2
    )
    assert found.tolist() == pytest.approx(taste, abs=0.25)


def test_many_random_labels_show_a_start_to_be_worthless():
    assert not fitted(lambda x: 0 * x[:, 0], 1000).learned
