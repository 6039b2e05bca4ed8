import numpy as np
import pytest
from scipy.special import expit

from probreward.evaluation.simulated import simulate_comparisons, true_utility


def test_the_annotator_chooses_by_bradley_terry():
    plain, ornate = "you can take a walk", "try some walking"
    rows = simulate_comparisons(["p"] * 4000, [[ornate, plain]] * 4000, np.random.default_rng(0))
    expected = expit(0.75 - 1.5 * (15 / 5 - 14 / 3))
    assert expit(true_utility(plain) - true_utility(ornate)) == pytest.approx(expected)
    assert np.mean([row["chosen"] == plain for row in rows]) == pytest.approx(expected, abs=0.012)
