"""Linear contrasts of real answers with spoiled ones, read on each stretch of an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from probreward.encoding.encoded import NUM_PARTS, Encoded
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
RIDGE = 0.3
# Of the spoiled parts' own scatter, beside that of the sound ones.
SPOILED_WEIGHT = 0.3


class Examples(NamedTuple):
    """Encoded answers, and the fold of the prompt that each answers."""

    encoded: Encoded
    folds: Tensor


@dataclass(frozen=True)
class Contrast:
    """Fisher's discriminants: 0 at the mean real part, and 1 at the mean spoiled one.

    Attributes:
        centre: The mean real part, shape (width,).
        directions: One for each way of spoiling, shape (width, k).
    """

    centre: Tensor
    directions: Tensor

    @classmethod
    def fit(
        cls, real: Examples, restyled: Examples, spoiled: Sequence[Examples]
    ) -> tuple["Contrast", Tensor]:
        """Return the mean of the folds' contrasts, and the real answers' held-out values.

        Restyled answers add to the scatter, which steers each direction away from formatting.
        """
        centre = real.encoded.states.mean(dim=0)
        sound = _moments(real, centre)[1] + _moments(restyled, centre)[1]
        kinds = []
        for examples in spoiled:
            means, squares = _moments(examples, centre)
            scatter = sound + SPOILED_WEIGHT * (squares - means[..., None] * means[:, None])
            diagonal = scatter.diagonal(dim1=1, dim2=2)
            diagonal += RIDGE * diagonal.mean(dim=1, keepdim=True) + 1e-6
            directions = torch.linalg.solve(scatter, means)
            kinds.append(directions / (directions * means).sum(dim=1, keepdim=True).clamp(min=1))
        by_fold = torch.stack(kinds, dim=-1)

        held_out = torch.empty(len(real.folds), len(spoiled))
        for fold, directions in enumerate(by_fold):
            rows = real.folds == fold
            held_out[rows] = cls(centre, directions)(real.encoded[rows])
        return cls(centre, by_fold.mean(dim=0)), held_out

    def __call__(self, encoded: Encoded) -> Tensor:
        """The worst stretch's value in each contrast, shape (n, k)."""
        values = (encoded.parts - self.centre).double() @ self.directions.double()
        sizes = (encoded.part_sizes[:, None] * STRETCHES).double()
        return (
            (sizes @ values / (sizes.sum(dim=2, keepdim=True) + HALF_EVIDENCE)).amax(dim=1).float()
        )


def evidence(num_tokens: Tensor) -> Tensor:
    return num_tokens / (num_tokens + HALF_EVIDENCE)


def _moments(examples: Examples, centre: Tensor) -> tuple[Tensor, Tensor]:
    """For each fold, the mean and the mean square of the parts outside it."""
    weights, parts = evidence(examples.encoded.part_sizes), examples.encoded.parts - centre
    totals, sums, squares = [], [], []
    for fold in range(NUM_FOLDS):
        weight, x = (each[examples.folds == fold].flatten(0, 1) for each in (weights, parts))
        totals.append(weight.sum())
        sums.append(weight @ x)
        squares.append(x.T * weight @ x)
    total, first, second = (
        each.sum(dim=0) - each for each in map(torch.stack, (totals, sums, squares))
    )
    total = total.clamp(min=1e-6)
    return first / total[:, None], second / total[:, None, None]
