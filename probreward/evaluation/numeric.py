"""Simulated comparisons of vectors."""

from collections.abc import Callable

import torch
from torch import Tensor

from probreward.estimator.pairs import Pairs
from probreward.tempering.choice import BradleyTerry, ChoiceModel


def wavy_utility(x: Tensor) -> Tensor:
    """u = sin 2 x_1 + 1.5 |x_2| + 0.5 x_3, most of which no Gaussian head can express."""
    return (2 * x[:, 0]).sin() + 1.5 * x[:, 1].abs() + 0.5 * x[:, 2]


def simulate_pairs(
    utility_fn: Callable[[Tensor], Tensor],
    candidates: Tensor,
    generator: torch.Generator,
    choice: ChoiceModel | None = None,
) -> Pairs:
    """Let an annotator choose in each pair of candidates, shape (2, n, dim)."""
    first, second = candidates
    win_probability = (
        (choice or BradleyTerry()).log_win(utility_fn(first) - utility_fn(second)).exp()
    )
    first_wins = win_probability.bernoulli(generator=generator).bool()[:, None]
    winners, losers = first.where(first_wins, second), second.where(first_wins, first)
    return Pairs(winners, losers, torch.arange(len(first)).expand(2, -1))
