"""Densities with known answers: the eight of Mikkola, Acerbi and Klami (2026), and harder ones."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.distributions import (
    Categorical,
    Distribution,
    Gamma,
    Independent,
    MixtureSameFamily,
    MultivariateNormal,
    StudentT,
    Uniform,
)

from probreward.estimator.pairs import Pairs
from probreward.evaluation.numeric import simulate_pairs
from probreward.tempering.choice import BradleyTerry, ChoiceModel

PAPER_CHOICE = BradleyTerry(0.7797)
GRID_SIZE = 1200


@dataclass(frozen=True)
class KnownBelief:
    """A belief and the candidates that it judges. Draws come from the global generator.

    Attributes:
        log_prob_fn: Up to a constant.
        sample_fn: Exact samples, given their number.
        candidates: lambda.
        bounds: Shape (dim, 2), if lambda is uniform on a box.
    """

    log_prob_fn: Callable[[Tensor], Tensor]
    sample_fn: Callable[[int], Tensor]
    candidates: Distribution
    bounds: Tensor | None = None

    @property
    def dim(self) -> int:
        return self.candidates.event_shape[0]

    def compare(self, count: int, choice: ChoiceModel = PAPER_CHOICE) -> Pairs:
        points = self.candidates.sample((2, count))
        return simulate_pairs(self.log_prob_fn, points, torch.default_generator, choice)


def known(belief: Distribution, candidates: Distribution) -> KnownBelief:
    return KnownBelief(belief.log_prob, lambda count: belief.sample((count,)), candidates)


def on_box(belief: Distribution, low: Tensor | float, high: Tensor | float) -> KnownBelief:
    """A belief that lies within a box, all but a negligible part."""
    bounds = torch.stack([torch.ones(belief.event_shape) * end for end in (low, high)], dim=1)
    candidates = Independent(Uniform(*bounds.T), 1)
    return KnownBelief(belief.log_prob, lambda count: belief.sample((count,)), candidates, bounds)


def planar(
    log_prob_fn: Callable[[Tensor], Tensor], low: float = -3, high: float = 3
) -> KnownBelief:
    """Any density on a square, sampled on a fine grid."""

    def sample(count: int) -> Tensor:
        axis = low + (high - low) * (torch.arange(GRID_SIZE) + 0.5) / GRID_SIZE
        grid = torch.cartesian_prod(axis, axis)
        return grid[torch.multinomial(log_prob_fn(grid).softmax(dim=0), count, True)]

    bounds = torch.tensor([[low, high]] * 2, dtype=torch.float32)
    return KnownBelief(log_prob_fn, sample, Independent(Uniform(*bounds.T), 1), bounds)


def gaussian(dim: int) -> KnownBelief:
    """The paper's Gaussian. Above four dimensions, lambda is a Gaussian too."""
    mean = -2 * _alternating(dim)
    belief = MultivariateNormal(mean, dim / 15 + torch.eye(dim) * (dim / 10 - dim / 15))
    if dim <= 4:
        return on_box(belief, -5, 5)
    return known(belief, MultivariateNormal(mean, 3 * (dim / 10) ** 0.5 * torch.eye(dim)))


def paper_targets() -> dict[str, KnownBelief]:
    def ring(x: Tensor, width: float) -> Tensor:
        return -(((x.norm(dim=1) - 2) / width) ** 2) / 2

    def cross(dim: int) -> Tensor:
        ones, alternating = torch.ones(dim), _alternating(dim)
        return torch.stack([ones, -ones, alternating, -alternating]) / dim**0.5

    star = torch.stack([torch.ones(6), _alternating(6)])
    return {
        "Onemoon": planar(lambda x: ring(x, 0.2) - ((x[:, 0] + 2) / 0.3) ** 2 / 2),
        "Twomoons": planar(lambda x: ring(x, 0.2) - ((x[:, 0].abs() - 2) / 0.3) ** 2 / 2),
        "Ring": planar(lambda x: ring(x, 0.25) - x.norm(dim=1).log()),
        "Gaussian 4": gaussian(4),
        "Mixture 4": on_box(_mixture(3 * cross(4), _needles(cross(4))), -4, 4),
        "Star 6": known(
            _mixture(torch.full((2, 6), 3.0), _needles(star)),
            MultivariateNormal(torch.full((6,), 3.0), 3 * torch.eye(6)),
        ),
        "Mixture 10": known(
            _mixture(3 * cross(10), _needles(cross(10))),
            _mixture(3 * cross(10), 3 * (0.1 + 0.9 / 10) * torch.eye(10)),
        ),
        "Gaussian 16": gaussian(16),
    }


def further_targets() -> dict[str, KnownBelief]:
    """Shapes that no family of the ensemble was designed for."""
    scales = torch.tensor([1e-3, 1.0, 1e3])
    correlated = (0.6 + 0.4 * torch.eye(3)) * scales.outer(scales)
    modes = torch.tensor([[-1.5, -1.0], [1.5, 1.0]])
    return {
        "Skewed 3": on_box(Independent(Gamma(torch.tensor([1.5, 2.0, 3.0]), 1.0), 1), 1e-3, 14),
        "Heavy tails 2": planar(lambda x: StudentT(2.0, 0.0, 0.5).log_prob(x).sum(dim=1), -8, 8),
        "Banana 2": planar(
            lambda x: -(x[:, 0] ** 2 + ((x[:, 1] - 0.6 * x[:, 0] ** 2 + 1.5) / 0.3) ** 2) / 2
        ),
        "Unequal modes 2": on_box(_mixture(modes, 0.2 * torch.eye(2), [0.8, 0.2]), -3.5, 3.5),
        "Mixed scales 3": on_box(MultivariateNormal(5 * scales, correlated), scales, 10 * scales),
    }


def _alternating(dim: int) -> Tensor:
    return 1.0 - 2 * (torch.arange(dim) % 2)


def _needles(directions: Tensor) -> Tensor:
    return 0.1 * torch.eye(directions.shape[1]) + 0.9 * directions[..., None] * directions[:, None]


def _mixture(
    means: Tensor, covariances: Tensor, weights: list[float] | None = None
) -> Distribution:
    parts = Categorical(torch.tensor(weights or [1.0] * len(means)))
    return MixtureSameFamily(parts, MultivariateNormal(means, covariances))
