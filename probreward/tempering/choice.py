"""Choice models: x beats x' when u(x) + W > u(x') + W', for independent noise W and W'."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


class ChoiceModel(Protocol):
    """The win probability w as a function of the utility gap u(x) - u(x')."""

    @property
    def choice_noise(self) -> float:
        """The scale s of W."""

    def log_win(self, gap: Tensor) -> Tensor:
        """log w."""

    def log_slope(self, gap: Tensor) -> Tensor:
        """log dw/du: the log-density of W' - W at the gap."""


@dataclass(frozen=True)
class _ScaledNoise:
    choice_noise: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.choice_noise < math.inf:
            raise ValueError(
                f"choice_noise is {self.choice_noise}. It is the scale of the annotator's "
                "noise, so give a positive, finite number."
            )


class BradleyTerry(_ScaledNoise):
    """Gumbel noise: w = sigmoid(gap / s)."""

    def log_win(self, gap: Tensor) -> Tensor:
        return logsigmoid(gap / self.choice_noise)

    def log_slope(self, gap: Tensor) -> Tensor:
        return self.log_win(gap) + self.log_win(-gap) - math.log(self.choice_noise)


class Exponential(_ScaledNoise):
    """Exponential noise, whose difference is Laplace: w = exp(gap / s) / 2 for a gap below 0."""

    def log_win(self, gap: Tensor) -> Tensor:
        margin = gap / self.choice_noise
        # Clamped, or the unused branch would overflow and poison the gradient.
        ahead = torch.log1p(-(-margin.clamp(min=0)).exp() / 2)
        return torch.where(margin > 0, ahead, margin - math.log(2))

    def log_slope(self, gap: Tensor) -> Tensor:
        return -gap.abs() / self.choice_noise - math.log(2 * self.choice_noise)


CHOICE_MODELS: dict[str, Callable[[float], ChoiceModel]] = {
    "bradley_terry": BradleyTerry,
    "exponential": Exponential,
}
