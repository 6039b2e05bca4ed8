"""Families of utilities that the likelihood of the choices can fit.

A family holds one member for each fold, and evaluates them all at once.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

# Standard deviations of priors.
LOG_SHARPNESS_PRIOR = 0.4
LOG_WEIGHT_PRIOR = 0.4
NETWORK_PRIOR = 0.8

NUM_STARTS = 3


class Family(nn.Module):
    """Maps points, shape (n, dim), to each member's utility, shape (members, n)."""

    num_steps: ClassVar[int]  # of Adam, which finds the basin
    learning_rate: ClassVar[float] = 0.0
    num_polishes: ClassVar[int] = 2  # runs of L-BFGS, which finds its bottom

    num_starts = 1  # for each member

    def __init__(self, **parameters: Tensor) -> None:
        super().__init__()
        self.values = nn.ParameterDict({k: nn.Parameter(v) for k, v in parameters.items()})

    def keep(self, members: Tensor) -> None:
        for name, values in list(self.values.items()):
            self.values[name] = nn.Parameter(values.detach()[members])

    def penalty(self) -> Tensor:
        """The negative log prior, summed over members."""
        raise NotImplementedError


class Linear(Family):
    """u = w . x: plain Bradley-Terry, under a ridge penalty."""

    num_steps, num_polishes = 0, 1
    ridge = 0.0

    @classmethod
    def start(cls, num_members: int, dim: int, ridge: float) -> "Linear":
        family = cls(weights=torch.zeros(num_members, dim))
        family.ridge = ridge
        return family

    def forward(self, x: Tensor) -> Tensor:
        return self.values["weights"] @ x.T

    def penalty(self) -> Tensor:
        return self.ridge * self.values["weights"].square().sum() / 2


class Mixture(Family):
    """u = the log-density of a Gaussian mixture. With one part, it is a quadratic."""

    num_steps, learning_rate = 500, 0.05

    @classmethod
    def start(cls, winners: list[Tensor], num_parts: int, generator: torch.Generator) -> "Mixture":
        """Centre each member's parts on clusters of its own winners."""
        from sklearn.cluster import KMeans  # slow to import, and scoring does without

        num_starts = 1 if num_parts == 1 else NUM_STARTS  # only one part has no poor local optimum
        winners = winners * num_starts
        seeds = torch.randint(2**31, (len(winners),), generator=generator).tolist()
        clusters = [
            KMeans(num_parts, n_init=1, random_state=seed).fit(each[:2000].numpy())
            for each, seed in zip(winners, seeds, strict=True)
        ]
        means = torch.stack([torch.from_numpy(each.cluster_centers_) for each in clusters])
        family = cls(
            means=means,
            shapes=0.5 * torch.randn(*means.shape, means.shape[-1], generator=generator),
            log_weights=torch.zeros(len(winners), num_parts),
            log_sharpness=torch.zeros(len(winners), 1, 1, 1),
        )
        family.num_starts = num_starts
        return family

    def forward(self, x: Tensor) -> Tensor:
        shapes, means = self._shapes(), self.values["means"]
        factors = shapes * self.values["log_sharpness"].exp()
        offsets = (factors @ means[..., None]).view(-1, 1)
        z = torch.addmm(-offsets, factors.flatten(0, 2), x.T).view(*means.shape, len(x))
        heights = self.values["log_weights"] + shapes.slogdet().logabsdet
        return (heights[..., None] - z.square().sum(dim=2) / 2).logsumexp(dim=1)

    def penalty(self) -> Tensor:
        """Parts are drawn towards equal weights, and towards one shared multiple of a sphere."""
        shapes = self._shapes()
        return (
            shapes.square().sum() / 2
            - shapes.slogdet().logabsdet.sum()
            + self.values["means"].square().sum() / 8
            + _gaussian_penalty(self.values["log_weights"], LOG_WEIGHT_PRIOR)
            + _gaussian_penalty(self.values["log_sharpness"], LOG_SHARPNESS_PRIOR)
        )

    def _shapes(self) -> Tensor:
        """Square roots of the parts' precisions, scaled so that one rate suits any dimension."""
        raw = self.values["shapes"]
        return torch.eye(raw.shape[-1], dtype=raw.dtype) + raw / raw.shape[-1] ** 0.5


class Network(Family):
    """u = g(x) - |f(x)|^2 / 2, for smooth g and f from one small network.

    A thin curved ridge, which is hard for g, is merely where a smooth f crosses zero.
    """

    num_steps, learning_rate, num_polishes = 1200, 0.02, 0
    WIDTH, MAX_SQUARES = 24, 16

    @classmethod
    def start(cls, num_members: int, dim: int, generator: torch.Generator) -> "Network":
        def draw(rows: int, columns: int, size: float) -> Tensor:
            return (
                torch.randn(num_members, rows, columns, generator=generator) * size / columns**0.5
            )

        width, num_outputs = cls.WIDTH, 1 + min(max(dim, 2), cls.MAX_SQUARES)
        return cls(
            first=draw(width, dim, 1.0),
            first_bias=draw(width, 1, 1.0),
            second=draw(width, width, 1.0),
            second_bias=draw(width, 1, 0.3),
            last=draw(num_outputs, width, 0.3),
            last_bias=draw(num_outputs, 1, 0.1),
            skip=draw(num_outputs, dim, 0.3),
            log_sharpness=torch.zeros(num_members, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        values = self.values
        hidden = silu(values["first"] @ x.T + values["first_bias"])
        hidden = silu(values["second_bias"].baddbmm(values["second"], hidden))
        outputs = values["last_bias"].baddbmm(values["last"], hidden) + values["skip"] @ x.T
        squares = outputs[:, 1:].square().sum(dim=1)
        return outputs[:, 0] - (2 * values["log_sharpness"]).exp() * squares / 2

    def penalty(self) -> Tensor:
        values, dim = self.values, self.values["first"].shape[-1]
        return (
            sum(
                _gaussian_penalty(values[name], NETWORK_PRIOR / dim**0.5)
                for name in ("first", "skip")
            )
            + sum(_gaussian_penalty(values[name], NETWORK_PRIOR) for name in ("second", "last"))
            + _gaussian_penalty(values["log_sharpness"], LOG_SHARPNESS_PRIOR)
        )


FAMILIES: dict[str, type[Family]] = {"linear": Linear, "mixture": Mixture, "network": Network}


def _gaussian_penalty(values: Tensor, deviation: float) -> Tensor:
    return (values / deviation).square().sum() / 2
