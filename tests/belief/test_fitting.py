from itertools import combinations

import numpy as np
import pytest
import torch

from probreward import BeliefDensity
from probreward.belief.fitting import Questions


def test_a_ranking_is_held_out_whole_and_counts_as_one_choice_fewer_than_its_candidates():
    rankings = torch.rand(20, 5, 2, generator=torch.Generator().manual_seed(0)).double()
    rankings[1] = rankings[0].flip(0)  # the same question, answered the other way round
    sides = rankings[:, list(combinations(range(5), 2))].flatten(0, 1).transpose(0, 1)

    questions = Questions.of(sides, torch.arange(20).repeat_interleave(10), seed=0)

    assert len(questions.hashes[:, :20].unique()) == 1
    assert len(questions.hashes.unique()) == 19
    assert questions.worth.sum() == pytest.approx(20 * 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "one label for each of the 50 pairs"),
        ({"groups": ["same"] * 50}, "too few independent groups"),
        ({"log_scale": [0, 1]}, "True or False for each of the 2"),
        ({"log_scale": [False, True]}, "has no logarithm"),
    ],
)
def test_bad_groups_and_scales_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        BeliefDensity.fit(*np.random.default_rng(0).normal(size=(2, 50, 2)), **options)
