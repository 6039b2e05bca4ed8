"""What the encoder makes of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

# An answer is pooled in equal parts, so that a spoiled tail shows however good the rest is.
NUM_PARTS = 4
NUM_SCALARS = 3
TOO_LONG = -1


@dataclass(frozen=True)
class Encoded:
    """Mean hidden states of n candidates. They are zero where there is no token to pool.

    Attributes:
        pools: Of each part of the answer, and then of the prompt, shape
            (n, NUM_PARTS + 1, layers, width), or without the layers once they are mixed.
        kinship: Of the answer's words with the prompt's, from 0 to 1, shape (n,).
        num_tokens: Each answer's length, shape (n,): 0 if empty, `TOO_LONG` past the limit.
        output: What an encoder that is itself a reward model gives, or else 0, shape (n,).
    """

    pools: Tensor
    kinship: Tensor
    num_tokens: Tensor
    output: Tensor

    def __getitem__(self, rows: Tensor | slice) -> "Encoded":
        return Encoded(*(each[rows] for each in vars(self).values()))

    def rows(self) -> Tensor:
        """All of it in one table."""
        return torch.column_stack(
            [self.pools.flatten(1), self.kinship, self.num_tokens, self.output]
        )

    @classmethod
    def from_rows(cls, rows: Tensor, shape: Sequence[int]) -> "Encoded":
        kinship, num_tokens, output = rows[:, -NUM_SCALARS:].T
        return cls(rows[:, :-NUM_SCALARS].unflatten(1, shape), kinship, num_tokens.long(), output)

    def mixed(self, mix: Tensor, band: slice = slice(None)) -> "Encoded":
        """Add a band of layers up, with weights of shape (layers, width)."""
        pools = sum(map(torch.mul, self.pools[:, :, band].unbind(2), mix), torch.zeros(()))
        return replace(self, pools=pools)

    @property
    def parts(self) -> Tensor:
        return self.pools[:, :NUM_PARTS]

    @property
    def context(self) -> Tensor:
        return self.pools[:, NUM_PARTS]

    @property
    def part_sizes(self) -> Tensor:
        return part_edges(self.num_tokens.clamp(min=0)).diff()

    @property
    def states(self) -> Tensor:
        """The mean over the whole answer."""
        shares = self.part_sizes / self.num_tokens.clamp(min=1)[:, None]
        shares = shares.view(*shares.shape, *[1] * (self.pools.ndim - 2))
        return sum(map(torch.mul, self.parts.unbind(1), shares.unbind(1)), torch.zeros(()))


def part_edges(num_tokens: Tensor) -> Tensor:
    """Where each part of an answer starts, and where the last ends, shape (n, NUM_PARTS + 1)."""
    return num_tokens[:, None] * torch.arange(NUM_PARTS + 1) // NUM_PARTS
