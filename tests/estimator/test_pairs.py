import pytest
import torch

from probreward.estimator.pairs import Pairs


def folds(groups):
    return Pairs(torch.zeros(len(groups), 1), torch.zeros(len(groups), 1), groups).held_out_folds()


def test_a_small_set_holds_every_pair_out_once_with_its_group():
    groups = torch.randint(10**9, (40,), generator=torch.manual_seed(0)).repeat(7)
    masks = folds(groups)
    assert (torch.stack(masks).sum(dim=0) == 1).all()
    assert not any(torch.isin(groups[mask], groups[~mask]).any() for mask in masks)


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
