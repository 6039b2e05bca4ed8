"""How well rewards predict choices, with intervals.

A margin is the log-odds that a model gave to the candidate that won: r_winner - r_loser.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Floats = NDArray[np.float64]
Groups = NDArray[np.int64]

NUM_BINS = 10
NUM_RESAMPLES = 500


class Interval(NamedTuple):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"


@dataclass(frozen=True)
class ChoiceMetrics:
    """Figures for a set of pairs.

    Attributes:
        accuracy: The share of pairs in the right order. A tie counts as half.
        log_loss: Nats a pair.
        information_gain: ln 2 - log_loss: what the model knows beyond a coin flip.
        calibration_error: The gap between confidence and accuracy, over ten equal bins of
            win probability, weighted by their pairs.
    """

    accuracy: Interval
    log_loss: Interval
    information_gain: Interval
    calibration_error: Interval


def log_losses(margins: Floats) -> Floats:
    return np.logaddexp(0, -margins)


def choice_metrics(margins: Floats, groups: Groups, seed: int = 0) -> ChoiceMetrics:
    """Compute the figures, with intervals from resampling whole groups, such as prompts."""
    correct, confidence = (np.sign(margins) + 1) / 2, expit(np.abs(margins))
    # Each pair is read from its favourite's side, so only the upper bins fill.
    bins = np.minimum(confidence * NUM_BINS, NUM_BINS - 1).astype(int)
    excess = (confidence - correct)[:, None] * (bins[:, None] == np.arange(NUM_BINS // 2, NUM_BINS))
    sums = _group_sums(np.column_stack([correct, log_losses(margins), excess]), groups)

    generator = np.random.default_rng(seed)
    draws = (generator.integers(len(sums), size=len(sums)) for _ in range(NUM_RESAMPLES))
    totals = np.array(
        [sums.sum(axis=0), *(np.bincount(draw, minlength=len(sums)) @ sums for draw in draws)]
    )
    means = totals[:, 1:] / totals[:, :1]

    def interval(figures: Floats) -> Interval:
        return Interval(float(figures[0]), *np.quantile(figures[1:], [0.025, 0.975]).tolist())

    # Noise can only raise a sum of absolute gaps, so its resamples lie above the estimate.
    # The true error is within the resampled gaps' total deviation of it.
    error = float(np.abs(means[0, 2:]).sum())
    slack = float(np.quantile(np.abs(means[1:, 2:] - means[0, 2:]).sum(axis=1), 0.95))
    return ChoiceMetrics(
        accuracy=interval(means[:, 0]),
        log_loss=interval(means[:, 1]),
        information_gain=interval(math.log(2) - means[:, 1]),
        calibration_error=Interval(error, max(0.0, error - slack), error + slack),
    )


def t_statistic(values: Floats, groups: Groups) -> float:
    return float(values.mean()) / max(standard_error(values, groups), 1e-15)


def standard_error(values: Floats, groups: Groups) -> float:
    """Of the mean, where only different groups are independent."""
    counts, sums = _group_sums(values[:, None], groups).T
    scatter = np.square(sums - counts * values.mean()).sum() * len(sums) / max(len(sums) - 1, 1)
    return math.sqrt(scatter) / len(values)


def _group_sums(columns: Floats, groups: Groups) -> Floats:
    """Each group's size, then its sum of each column."""
    index = np.unique(groups, return_inverse=True)[1]
    return np.column_stack([np.bincount(index), *(np.bincount(index, each) for each in columns.T)])
