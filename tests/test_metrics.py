import numpy as np
import pytest
from scipy import special, stats

from probreward.metrics import choice_metrics, t_statistic


def calibrated_margins(count, seed):
    generator = np.random.default_rng(seed)
    gaps = generator.normal(size=count)
    return np.where(generator.random(count) < special.expit(gaps), gaps, -gaps)


def test_figures_on_four_pairs():
    figures = choice_metrics(special.logit([0.75, 0.75, 0.05, 0.5]), np.arange(4))
    assert figures.accuracy.value == 2.5 / 4
    assert figures.log_loss.value == pytest.approx(-np.log(0.75 * 0.75 * 0.05 * 0.5) / 4)
    assert figures.information_gain.value == pytest.approx(np.log(2) - figures.log_loss.value)
    assert figures.calibration_error.value == pytest.approx((2 * 0.25 + 0.95) / 4)


def test_repeats_within_a_prompt_do_not_narrow_an_interval():
    margins, groups = calibrated_margins(400, 0), np.arange(400)
    once = choice_metrics(margins, groups).log_loss
    assert choice_metrics(margins.repeat(9), groups.repeat(9)).log_loss == pytest.approx(once)
    expected = 2 * 1.96 * stats.sem(np.logaddexp(0, -margins))
    assert once.high - once.low == pytest.approx(expected, rel=0.15)


def test_the_calibration_interval_tells_calibrated_from_overconfident():
    for seed in range(5):
        margins, groups = calibrated_margins(3000, seed), np.arange(3000)
        assert choice_metrics(margins, groups).calibration_error.low < 0.01
        assert choice_metrics(3 * margins, groups).calibration_error.low > 0.08


def test_the_t_statistic_of_independent_values_is_the_usual_one():
    values = calibrated_margins(50, 0)
    assert t_statistic(values, np.arange(50)) == pytest.approx(stats.ttest_1samp(values, 0)[0])
