"""Weighted sums over pairs. They add and subtract, so folds and processes need one pass in all."""

from dataclasses import dataclass
from operator import add, sub

from torch import Tensor

from probreward.estimator.pairs import NUM_FOLDS, Pairs

CHUNK_SIZE = 8192


@dataclass(frozen=True)
class Moments:
    """Float64 sums over pairs."""

    count: Tensor
    winner_sum: Tensor
    loser_sum: Tensor
    winner_square: Tensor
    loser_square: Tensor
    gap_square: Tensor

    @classmethod
    def of(cls, pairs: Pairs) -> "Moments":
        total = cls._of_chunk(pairs[:CHUNK_SIZE])
        for start in range(CHUNK_SIZE, len(pairs), CHUNK_SIZE):
            total += cls._of_chunk(pairs[start : start + CHUNK_SIZE])
        return total

    @classmethod
    def _of_chunk(cls, pairs: Pairs) -> "Moments":
        winners, losers = pairs.winners.double(), pairs.losers.double()
        weights = pairs.weights * pairs.emphasis
        squares = [x.T * weights @ x for x in (winners, losers, winners - losers)]
        return cls(weights.sum(), weights @ winners, weights @ losers, *squares)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*map(add, vars(self).values(), vars(other).values()))

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(*map(sub, vars(self).values(), vars(other).values()))

    @property
    def centre(self) -> Tensor:
        """The mean of all candidates."""
        return (self.winner_sum + self.loser_sum) / (2 * self.count)

    @property
    def covariance(self) -> Tensor:
        """The covariance of all candidates, pooled over contexts."""
        square = (self.winner_square + self.loser_square) / (2 * self.count)
        return square - self.centre.outer(self.centre)

    def sides(self) -> list[tuple[Tensor, Tensor]]:
        """The mean and covariance of the winners, then of the losers."""
        sums = [(self.winner_sum, self.winner_square), (self.loser_sum, self.loser_square)]
        means = [(total / self.count, square / self.count) for total, square in sums]
        return [(mean, square - mean.outer(mean)) for mean, square in means]


@dataclass(frozen=True)
class FoldMoments:
    """The moments of some pairs, and for each fold, of those that it keeps from training."""

    total: Moments
    withheld: list[Moments]

    @classmethod
    def of(cls, pairs: Pairs) -> "FoldMoments":
        folds = pairs.hashes % NUM_FOLDS
        withheld = [Moments.of(pairs[(folds == index).any(dim=0)]) for index in range(NUM_FOLDS)]
        # A pair that straddles two folds is withheld by both.
        return cls(
            sum(withheld[1:], withheld[0]) - Moments.of(pairs[folds[0] != folds[1]]), withheld
        )

    def __add__(self, other: "FoldMoments") -> "FoldMoments":
        return FoldMoments(self.total + other.total, [*map(add, self.withheld, other.withheld)])

    def without(self, fold: int) -> Moments:
        return self.total - self.withheld[fold]
