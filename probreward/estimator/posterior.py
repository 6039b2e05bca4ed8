"""How uncertain a utility is: a Laplace approximation, plus what the features cannot show."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.estimator.moments import CHUNK_SIZE
from probreward.estimator.pairs import Pairs

# The variances of a gap, in nats squared, among which the evidence chooses the prior's.
PRIOR_VARIANCES = torch.logspace(-2, 2, 41, dtype=torch.float64)


@dataclass(frozen=True)
class Posterior:
    """Var u(x) = |(x - centre) @ root|^2 + unexplained, under Bradley-Terry with s = 1.

    Whatever rivals share, such as a prompt, cancels in their gap. So `root` is scaled such that
    the variances of two rivals add up to that of their gap, on average.

    Attributes:
        centre: The candidates' mean, which is the zero point of every utility, shape (dim,).
        root: Shape (dim, dim).
        unexplained: The variance of the part of a candidate's utility that is its own.
    """

    centre: Tensor
    root: Tensor
    unexplained: Tensor

    @classmethod
    def fit(
        cls,
        held_out: Pairs,
        ids: Tensor,
        gaps: Tensor,
        num_pairs: int,
        guess: float,
        shares: Tensor | float = 1.0,
    ) -> "Posterior":
        """Approximate the posterior of a linear utility, around out-of-fold predictions.

        Args:
            held_out: m pairs.
            ids: Equal for equal candidates, and not negative, shape (2, m).
            gaps: Their out-of-fold u(winner) - u(loser), shape (m,).
            num_pairs: How many pairs the utility was fitted on in the end.
            guess: The unexplained variance that is assumed, until candidates that appear in
                several pairs say otherwise. Within one pair it looks like choice noise.
            shares: Of each pair's preference that goes to its winner.
        """
        expected = torch.sigmoid(gaps)
        surprise = held_out.weights * (shares - expected)
        information = held_out.weights * expected * (1 - expected)
        centre = (held_out.winners.mean(dim=0) + held_out.losers.mean(dim=0)).double() / 2
        hessian, gap_square, side_square = torch.zeros(3, len(centre), len(centre)).double()
        pull = torch.zeros_like(centre)
        for rows in torch.arange(len(gaps)).split(CHUNK_SIZE):
            sides = torch.cat([held_out.winners[rows], held_out.losers[rows]]) - centre
            steps = sides[: len(rows)] - sides[len(rows) :]
            hessian += steps.T * information[rows] @ steps
            pull += (information * gaps + surprise)[rows] @ steps
            gap_square += steps.T @ steps / len(gaps)
            side_square += sides.T @ sides / len(gaps)

        curvatures, axes = torch.linalg.eigh(hessian)
        curvatures = curvatures.clamp(min=0)
        priors = PRIOR_VARIANCES[:, None] / gap_square.trace().clamp(min=1e-12)
        precisions = 1 / priors + curvatures
        log_evidence = ((pull @ axes).square() / precisions - (priors * precisions).log()).sum(
            1
        ) / 2
        # Averaged, since few pairs cannot rule a wide prior out.
        variances = log_evidence.softmax(dim=0) @ (
            1 / (1 / priors + curvatures * num_pairs / len(gaps))
        )

        root = axes * variances.sqrt()
        of_gap, of_sides = ((square @ root * root).sum() for square in (gap_square, side_square))
        unexplained = _unexplained(ids, surprise, information, of_gap / 2, gaps.new_tensor(guess))
        scale = (of_gap / of_sides.clamp(min=1e-12)).sqrt()
        return cls(centre, (root * scale).float(), unexplained)

    def std(self, x: Tensor) -> Tensor:
        spread = (x - self.centre) @ self.root.double()
        return (spread.square().sum(dim=1) + self.unexplained).sqrt()


def _unexplained(
    ids: Tensor, surprise: Tensor, information: Tensor, explained: Tensor, guess: Tensor
) -> Tensor:
    """Measure a candidate's error by how alike the surprises of its different pairs are.

        E[surprise_a surprise_b] = information_a information_b Var(error)

    What the weights' variance, `explained`, leaves of that is weighed against the `guess`.
    """

    def cross_products(values: Tensor) -> Tensor:
        return ids.flatten().bincount(values) ** 2 - ids.flatten().bincount(values**2)

    products = cross_products(torch.cat([surprise, -surprise]))
    weights = cross_products(information.repeat(2))
    if weights.sum() < 1e-6:
        return guess
    total = products.sum() / weights.sum()
    # At least what chance gives, which a handful of products would not show.
    scatter = (products - total * weights).square().sum().maximum(2 * weights.sum())
    noise = scatter / weights.sum() ** 2
    # Errors flatten a calibrated prediction, and the surprises with it.
    total = total / (1 - math.pi / 4 * total).clamp(min=0.5)
    doubt = (guess + explained) ** 2
    return guess.lerp(total - explained, doubt / (doubt + noise)).clamp(min=0)
