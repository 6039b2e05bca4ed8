"""Three coordinates for one point: the user's x, a standardised z, and an unbounded y."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

# y equals z, except within a few times 1 / SHARPNESS of a bound.
SHARPNESS = 4.0
LINEAR = torch.tensor(False)
UNBOUNDED = torch.tensor([-torch.inf, torch.inf], dtype=torch.float64)


@dataclass(frozen=True)
class Space:
    """The estimator works in z. Samplers work in y, where no step can leave the bounds.

    Attributes:
        centre: The candidates' mean on each variable's scale, shape (dim,).
        scale: Their standard deviation, shape (dim,).
        bounds: In the user's units, shape (dim, 2), infinite where there is none.
        log_scale: True where z measures log x, shape (dim,).
    """

    centre: Tensor
    scale: Tensor
    bounds: Tensor
    log_scale: Tensor = LINEAR

    @classmethod
    def around(cls, candidates: Tensor, bounds: Tensor, log_scale: Tensor = LINEAR) -> "Space":
        scaled = _on_scale(candidates, log_scale)
        return cls(scaled.mean(dim=0), scaled.std(dim=0), bounds, log_scale)

    @property
    def limits(self) -> Tensor:
        """The lower and the upper bounds in z, shape (2, dim)."""
        return self.standardise(self.bounds.T)

    def contains(self, x: Tensor) -> Tensor:
        within = (x >= self.bounds[:, 0]) & (x <= self.bounds[:, 1])
        return (within & _on_scale(x, self.log_scale).isfinite()).all(dim=1)

    def standardise(self, x: Tensor) -> Tensor:
        return (_on_scale(x, self.log_scale) - self.centre) / self.scale

    def restore(self, z: Tensor) -> Tensor:
        scaled = z * self.scale + self.centre
        return scaled.exp().where(self.log_scale, scaled).clamp(*self.bounds.T)  # against rounding

    def evaluate(self, compute_fn: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply a function of z to x."""
        return compute_fn(self.standardise(x).clamp(-1e9, 1e9))  # squares must stay finite

    def log_prob(self, log_prob_fn: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Turn a log-density of z into that of x, by subtracting log |dx/dz|."""
        stretch = self.scale * x.where(self.log_scale, 1.0)
        return self.evaluate(log_prob_fn, x) - stretch.log().sum(dim=1)

    def score(self, score_fn: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Turn a score of z into that of x."""
        slope = self.evaluate(score_fn, x) / self.scale
        return ((slope - 1) / x).where(self.log_scale, slope)

    def bound(self, y: Tensor) -> Tensor:
        """z from y: a smooth clamp."""
        low, high = self.limits
        return y + softplus(low - y, SHARPNESS) - softplus(y - high, SHARPNESS)

    def unbound(self, z: Tensor) -> Tensor:
        """y from z."""
        low, high = self.limits
        return z + (_log_room(z - low) - _log_room(high - z)) / SHARPNESS

    def log_slope(self, y: Tensor) -> Tensor:
        """log |dz/dy|, shape (n,)."""
        low, high = self.limits
        edges = logsigmoid(SHARPNESS * (y - low)) + logsigmoid(SHARPNESS * (high - y))
        return (edges + _log_room(high - low)).sum(dim=1)


def _on_scale(x: Tensor, log_scale: Tensor) -> Tensor:
    # The inner mask keeps a linear variable's zero out of the logarithm's gradient.
    return x.where(log_scale, 1.0).log().where(log_scale, x)


def _log_room(distance: Tensor) -> Tensor:
    return (-(-SHARPNESS * distance.clamp(min=1e-9)).expm1()).log()
