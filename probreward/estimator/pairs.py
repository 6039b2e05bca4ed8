"""Comparisons as vectors, and their division into folds."""

from dataclasses import dataclass

import torch
from torch import Tensor

NUM_FOLDS = 5
# Folds are held out in turn until this many groups have been. Small sets thus use all five.
ENOUGH_GROUPS = 3000
MIN_PAIRS = 20
MIN_GROUPS = 5


@dataclass(frozen=True)
class Pairs:
    """Winners and losers, in coordinates of about unit scale.

    Attributes:
        winners: Shape (n, dim).
        losers: Shape (n, dim).
        groups: A non-negative hash for each pair, shape (n,). Pairs that share one, as those
            of a prompt do, are not independent and stay on one side of every split.
    """

    winners: Tensor
    losers: Tensor
    groups: Tensor

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, rows: Tensor | slice) -> "Pairs":
        return Pairs(self.winners[rows], self.losers[rows], self.groups[rows])

    def held_out_folds(self) -> list[Tensor]:
        """Return a mask, shape (n,), for each fold that is to be held out."""
        check_enough(self.groups)
        masks, num_groups = [], 0
        for fold in (self.groups % NUM_FOLDS).unique():
            masks.append(self.groups % NUM_FOLDS == fold)
            num_groups += len(self.groups[masks[-1]].unique())
            if num_groups >= ENOUGH_GROUPS:
                break
        return masks


def check_enough(groups: Tensor) -> None:
    """Refuse pairs that are too few, or too alike, to hold some out."""
    if len(groups) < MIN_PAIRS:
        raise ValueError(
            f"There are {len(groups)} usable pairs, too few to fit on some and calibrate on "
            f"others. Give at least {MIN_PAIRS}; a few hundred is a realistic start."
        )
    num_groups = len(groups.unique())
    fewest_left = len(groups) - int(torch.bincount(groups % NUM_FOLDS).max())
    if num_groups < MIN_GROUPS or fewest_left < MIN_PAIRS // 4:
        raise ValueError(
            f"The {len(groups)} pairs fall into too few independent groups ({num_groups}) to fit "
            "on some and calibrate on others. Add more prompts, or pairs that share no candidate."
        )
