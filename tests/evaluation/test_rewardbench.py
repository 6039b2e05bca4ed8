import math

import numpy as np
import pytest

from probreward.data.preferences import Contest
from probreward.evaluation.rewardbench import rewardbench2


def row(subset, right, wrong, name=None):
    return Contest("row 1", [], [], subset, name, len(right)), np.array([*right, *wrong], float)


def test_scores_worked_by_hand():
    found = rewardbench2(
        [
            row("Math", [3], [1, 2, 0]),
            row("Math", [3], [3, 3, 0]),
            row("Math", [2], [3, 0, 0]),
            row("Focus", [1], [0, 0, 0]),
            row("Ties", [5], [4], "ref:1"),
            row("Ties", [5, 7], [1], "tied:1"),
            row("Ties", [1], [1], "ref:2"),
            row("Ties", [2, 2], [0], "tied:2"),  # no spread and no gap: 0 / 0 counts as 0
        ]
    )
    ties = 0.3 * 1 + 0.3 * 0.5 + 0.2 * 1 + 0.2 * 0 + 0.01 * math.tanh(1 / 2 - 1) / 2
    assert found["subsets"] == pytest.approx({"Math": 4 / 9, "Focus": 1, "Ties": ties})
    assert found["score"] == pytest.approx((4 / 9 + 1 + ties) / 3)


def test_a_ties_row_without_its_kind_is_named():
    with pytest.raises(ValueError, match=r"row 1: .*ref:N"):
        rewardbench2([row("Ties", [1], [0], "7")])
