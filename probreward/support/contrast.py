"""Linear contrasts of real answers with spoiled ones, read on each stretch of an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from probreward.encoding.encoded import NUM_PARTS
from probreward.estimator.pairs import NUM_FOLDS

# A stretch of this many tokens counts half, since the mean of so few is mostly noise.
HALF_EVIDENCE = 8
# Every run of neighbouring parts, as a mask.
STRETCHES = torch.tensor(
    [
        [start <= part < stop for part in range(NUM_PARTS)]
        for start, stop in combinations(range(NUM_PARTS + 1), 2)
    ]
)
WHOLE = STRETCHES.all(dim=1).tolist().index(True)
UNSEEN = NUM_FOLDS
RIDGE = 0.3
# Of the spoiled parts' own scatter, beside that of the sound ones.
SPOILED_WEIGHT = 0.3


class Parts(NamedTuple):
    """The parts of n answers.

    Attributes:
        states: Shape (n, NUM_PARTS, width).
        sizes: Their tokens, shape (n, NUM_PARTS).
        folds: The fold of each one's prompt, or `UNSEEN` if it was not trained on, shape (n,).
    """

    states: Tensor
    sizes: Tensor
    folds: Tensor


@dataclass(frozen=True)
class Contrast:
    """Fisher's discriminants: 0 at the mean real part, and 1 at the mean spoiled one.

    Attributes:
        centre: The mean real part, shape (width,).
        directions: One for each way of spoiling, fitted without each fold in turn. The last, for
            new answers, is their mean. Shape (NUM_FOLDS + 1, width, k).
    """

    centre: Tensor
    directions: Tensor

    @classmethod
    def fit(cls, real: Parts, restyled: Parts, spoiled: Sequence[Parts]) -> "Contrast":
        """Restyled answers add to the scatter, which steers each direction away from formatting."""
        shares = real.sizes / real.sizes.sum(dim=1, keepdim=True)
        centre = shares.flatten() @ real.states.flatten(0, 1) / len(shares)
        sound = _moments(real, centre)[1] + _moments(restyled, centre)[1]
        kinds = []
        for parts in spoiled:
            means, squares = _moments(parts, centre)
            scatter = sound + SPOILED_WEIGHT * (squares - means[..., None] * means[:, None])
            diagonal = scatter.diagonal(dim1=1, dim2=2)
            diagonal += RIDGE * diagonal.mean(dim=1, keepdim=True) + 1e-6
            directions = torch.linalg.solve(scatter, means)
            kinds.append(directions / (directions * means).sum(dim=1, keepdim=True).clamp(min=1))
        by_fold = torch.stack(kinds, dim=-1)
        return cls(centre, torch.cat([by_fold, by_fold.mean(dim=0, keepdim=True)]))

    def __call__(self, parts: Parts) -> Tensor:
        """Each stretch's value in each contrast, shape (n, len(STRETCHES), k)."""
        by_fold = torch.einsum(
            "npw,fwk->fnpk", (parts.states - self.centre).double(), self.directions.double()
        )
        values = by_fold[parts.folds, torch.arange(len(parts.folds))]
        sizes = (parts.sizes[:, None] * STRETCHES).double()
        return (sizes @ values / (sizes.sum(dim=2, keepdim=True) + HALF_EVIDENCE)).float()


def evidence(num_tokens: Tensor) -> Tensor:
    return num_tokens / (num_tokens + HALF_EVIDENCE)


def _moments(parts: Parts, centre: Tensor) -> tuple[Tensor, Tensor]:
    """For each fold, the mean and the mean square of the parts outside it."""
    weights, offsets = evidence(parts.sizes), parts.states - centre
    totals, sums, squares = [], [], []
    for fold in range(NUM_FOLDS):
        weight, x = (each[parts.folds == fold].flatten(0, 1) for each in (weights, offsets))
        totals.append(weight.sum())
        sums.append(weight @ x)
        squares.append(x.T * weight @ x)
    total, first, second = (
        each.sum(dim=0) - each for each in map(torch.stack, (totals, sums, squares))
    )
    total = total.clamp(min=1e-6)
    return first / total[:, None], second / total[:, None, None]
