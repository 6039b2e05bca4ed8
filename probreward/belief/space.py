"""Three coordinates for one point: the user's x, a standardised z, and an unbounded y."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

# y equals z, except within a few times 1 / SHARPNESS of a bound.
SHARPNESS = 4.0


@dataclass(frozen=True)
class Space:
    """The estimator works in z. Samplers work in y, where no step can leave the bounds.

    Attributes:
        centre: The candidates' mean, shape (dim,).
        scale: Their standard deviation, shape (dim,).
        bounds: In the user's units, shape (dim, 2), infinite where there is none.
    """

    centre: Tensor
    scale: Tensor
    bounds: Tensor

    @classmethod
    def around(cls, candidates: Tensor, bounds: Tensor) -> "Space":
        return cls(candidates.mean(dim=0), candidates.std(dim=0), bounds)

    @property
    def log_volume(self) -> float:
        """log |dx/dz|."""
        return float(self.scale.log().sum())

    @property
    def limits(self) -> Tensor:
        """The lower and the upper bounds in z, shape (2, dim)."""
        return self.standardise(self.bounds.T)

    def contains(self, x: Tensor) -> Tensor:
        return ((x >= self.bounds[:, 0]) & (x <= self.bounds[:, 1]) & x.isfinite()).all(dim=1)

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.centre) / self.scale

    def restore(self, z: Tensor) -> Tensor:
        return (z * self.scale + self.centre).clamp(*self.bounds.T)  # against rounding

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


def _log_room(distance: Tensor) -> Tensor:
    return (-(-SHARPNESS * distance.clamp(min=1e-9)).expm1()).log()
