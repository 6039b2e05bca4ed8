"""How well rewards predict choices, with intervals.

A margin is the log-odds that a model gave to the candidate that won: r_winner - r_loser.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
        accuracy: The share of pairs in the right order. Equal rewards count as half,
            and pairs that are labelled as ties are left out.
        log_loss: Nats a pair.
        information_gain: ln 2 - log_loss: what the model knows beyond a coin flip.
        brier_score: The mean squared error of the win probability.
        calibration_error: The gap between confidence and accuracy, over ten equal bins of
            win probability, weighted by their pairs.
    """

    accuracy: Interval
    log_loss: Interval
    information_gain: Interval
    brier_score: Interval
    calibration_error: Interval


def log_losses(margins: Floats, shares: Floats | float = 1.0) -> Floats:
    """`shares` are of the preference that goes to the winner: 0.5 for a tie, or its votes."""
    losses: Floats = np.logaddexp(0, -margins) + (1 - shares) * margins
    return losses


def hits(margins: Floats) -> Floats:
    return (np.sign(margins) + 1) / 2


def choice_metrics(
    margins: Floats,
    groups: Groups,
    shares: Floats | float = 1.0,
    weights: Floats | float = 1.0,
) -> ChoiceMetrics:
    """Compute the figures, with intervals from resampling whole groups, such as prompts."""
    confidence, is_decided = expit(np.abs(margins)), np.broadcast_to(shares, margins.shape) > 0.5
    agreement = 0.5 + np.sign(margins) * (shares - 0.5)  # with the model's favourite
    squared_error = (expit(margins) - shares) ** 2 + shares * (1 - shares)
    # Each pair is read from its favourite's side, so only the upper bins fill.
    bins = np.minimum(confidence * NUM_BINS, NUM_BINS - 1).astype(int)
    excess = [(confidence - agreement) * (bins == each) for each in range(NUM_BINS // 2, NUM_BINS)]
    columns = [is_decided, is_decided * hits(margins), log_losses(margins, shares), squared_error]
    decided, correct, loss, brier, *gaps = resampled_means([*columns, *excess], groups, weights)

    # Noise can only raise a sum of absolute gaps, so its resamples lie above the estimate.
    # The true error is within the resampled gaps' total deviation of it.
    error = float(sum(abs(gap[0]) for gap in gaps))
    slack = float(np.quantile(sum(np.abs(gap[1:] - gap[0]) for gap in gaps), 0.95))
    return ChoiceMetrics(
        accuracy=interval(np.divide(correct, decided, np.full_like(loss, 0.5), where=decided > 0)),
        log_loss=interval(loss),
        information_gain=interval(math.log(2) - loss),
        brier_score=interval(brier),
        calibration_error=Interval(error, max(0.0, error - slack), error + slack),
    )


def resampled_means(
    columns: Sequence[NDArray[Any]], groups: Groups, weights: Floats | float = 1.0
) -> Floats:
    """Each column's mean, and then its mean in resamples of the groups, shape (k, 1 + draws)."""
    weighted = np.column_stack([np.ones(len(groups)), *columns]) * np.reshape(weights, (-1, 1))
    sums, generator = _group_sums(weighted, groups)[:, 1:], np.random.default_rng(0)
    draws = (generator.integers(len(sums), size=len(sums)) for _ in range(NUM_RESAMPLES))
    totals = np.array(
        [sums.sum(axis=0), *(np.bincount(draw, minlength=len(sums)) @ sums for draw in draws)]
    )
    return (totals[:, 1:] / totals[:, :1]).T


def interval(figures: Floats) -> Interval:
    """From an estimate, followed by its resamples."""
    return Interval(float(figures[0]), *np.quantile(figures[1:], [0.025, 0.975]).tolist())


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
