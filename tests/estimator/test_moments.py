import pytest
import torch

from probreward.estimator.fitting import fit_estimator
from probreward.estimator.moments import FoldMoments, Moments
from probreward.estimator.pairs import Pairs, split_folds
from probreward.tempering.choice import BradleyTerry

SIDES = torch.randn(2, 600, 4, generator=torch.manual_seed(0), dtype=torch.float64)
HASHES = torch.randint(1000, (2, 600), generator=torch.manual_seed(1))


def test_a_weight_counts_as_so_many_copies():
    copies = torch.arange(600) % 3
    weighted, repeated = Pairs(*SIDES, HASHES, copies.double()), Pairs(*SIDES, HASHES)
    expected = Moments.of(repeated[torch.arange(600).repeat_interleave(copies)])
    torch.testing.assert_close(vars(Moments.of(weighted)), vars(expected))


def test_parts_add_up_to_each_folds_training_pairs_even_where_pairs_straddle_folds():
    pairs = Pairs(*SIDES, HASHES)
    moments = FoldMoments.of(pairs[:101]) + FoldMoments.of(pairs[101:])
    torch.testing.assert_close(vars(moments.total), vars(Moments.of(pairs)))
    for fold in split_folds(HASHES):
        expected = Moments.of(pairs[fold.training])
        torch.testing.assert_close(vars(moments.without(fold.number)), vars(expected))


@pytest.mark.parametrize("emphasised", [False, True])
def test_soft_labels_give_the_utility_in_its_own_units_whatever_the_emphasis(emphasised):
    gaps = (SIDES[0] - SIDES[1])[:, 0]
    emphasis = gaps.abs() if emphasised else torch.ones_like(gaps)
    pairs = Pairs(*SIDES, HASHES[0].expand(2, -1), emphasis=emphasis).shared_out(gaps.sigmoid())
    fit = fit_estimator(pairs, BradleyTerry(), max_rounds=0, refine=False)
    found = fit.estimator.utility(SIDES[0]) - fit.estimator.utility(SIDES[1])
    assert float(found @ gaps / (found @ found)) == pytest.approx(1, abs=0.02)
    assert (found - gaps).norm() < 0.15 * gaps.norm()
