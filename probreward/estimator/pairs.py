"""Comparisons as vectors, and their division into folds."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

NUM_FOLDS = 5
# Folds are held out in turn until this many groups have been. Small sets thus use all five.
ENOUGH_GROUPS = 3000
MIN_PAIRS = 20
MIN_GROUPS = 5


class Fold(NamedTuple):
    """Masks over the pairs. One that straddles the fold's edge is in neither."""

    number: int
    held_out: Tensor
    training: Tensor


@dataclass(frozen=True)
class Pairs:
    """Winners and losers, in coordinates of about unit scale.

    Attributes:
        winners: Shape (n, dim).
        losers: Shape (n, dim).
        hashes: A non-negative hash for each winner and each loser, shape (2, n). Candidates that
            share one, as those of a prompt do, stay on one side of every split.
        weights: Of each pair in the likelihood, shape (n,). By default, 1.
        emphasis: A further weight in score matching alone, such as a margin. Clear wins show
            best where the winners are, but to weigh them up in calibration would bias it.
    """

    winners: Tensor
    losers: Tensor
    hashes: Tensor
    weights: Tensor = field(default_factory=lambda: torch.ones((), dtype=torch.float64))
    emphasis: Tensor = field(default_factory=lambda: torch.ones((), dtype=torch.float64))

    def __post_init__(self) -> None:
        for name in ("weights", "emphasis"):
            object.__setattr__(self, name, getattr(self, name).expand(len(self)))

    def __len__(self) -> int:
        return len(self.winners)

    def __getitem__(self, rows: Tensor | slice) -> "Pairs":
        sides = self.winners[rows], self.losers[rows]
        return Pairs(*sides, self.hashes[:, rows], self.weights[rows], self.emphasis[rows])

    def shared_out(self, shares: Tensor) -> "Pairs":
        """Leave each pair its share of its weight. The rest goes to a reversed copy at the end."""
        if not (soft := shares < 1).any():
            return self
        return Pairs(
            torch.cat([self.winners, self.losers[soft]]),
            torch.cat([self.losers, self.winners[soft]]),
            torch.cat([self.hashes, self.hashes[:, soft].flip(0)], dim=1),
            torch.cat([self.weights * shares, (self.weights * (1 - shares))[soft]]),
            torch.cat([self.emphasis, self.emphasis[soft]]),
        )

    @property
    def groups(self) -> Tensor:
        """One hash for each pair. Pairs that share one are not independent."""
        return self.hashes.amin(dim=0)


def split_folds(hashes: Tensor, enough_groups: float = ENOUGH_GROUPS) -> list[Fold]:
    """Return the folds to hold out, or refuse pairs that are too few or too alike for that."""
    if hashes.shape[1] < MIN_PAIRS:
        raise ValueError(
            f"There are {hashes.shape[1]} usable pairs, too few to fit on some and calibrate on "
            f"others. Give at least {MIN_PAIRS}; a few hundred is a realistic start."
        )
    folds, num_groups = [], 0
    for index in range(NUM_FOLDS):
        inside = hashes % NUM_FOLDS == index
        fold = Fold(index, inside.all(dim=0), ~inside.any(dim=0))
        if num_groups < enough_groups and fold.held_out.any() and fold.training.sum() >= 5:
            folds.append(fold)
            num_groups += len(hashes.amin(dim=0)[fold.held_out].unique())
    if num_groups < MIN_GROUPS:
        raise ValueError(
            f"The {hashes.shape[1]} pairs fall into too few independent groups to fit on some "
            "and calibrate on others. Add more prompts, or more distinct candidates."
        )
    return folds
