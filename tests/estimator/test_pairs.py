import pytest
import torch

from probreward.estimator.pairs import split_folds


def folds(groups):
    return split_folds(groups.expand(2, -1))


def test_a_small_set_holds_every_pair_out_once():
    groups = torch.randint(10**9, (40,), generator=torch.manual_seed(0)).repeat(7)
    assert (torch.stack([fold.held_out for fold in folds(groups)]).sum(dim=0) == 1).all()


def test_no_candidate_is_on_both_sides_of_a_fold():
    hashes = torch.randint(50, (2, 500), generator=torch.manual_seed(0))
    for _, held_out, training in split_folds(hashes):
        assert not torch.isin(hashes[:, held_out], hashes[:, training]).any()


def test_a_large_set_holds_out_one_fold():
    assert len(folds(torch.arange(20_000))) == 1


@pytest.mark.parametrize(
    ("groups", "remedy"),
    [
        (torch.arange(19), "at least 20"),
        (torch.arange(100) % 3, "more prompts"),
        (torch.arange(100) * 5, "more prompts"),
    ],
)
def test_too_few_pairs_or_groups_are_refused(groups, remedy):
    with pytest.raises(ValueError, match=remedy):
        folds(groups)
