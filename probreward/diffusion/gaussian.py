"""A Gaussian under diffusion: N(mean, covariance + sigma^2 I), in closed form."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

Sigma = Tensor | float  # one level, or one for each row with shape (n, 1)


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian by its principal axes, so that every noise level costs the same.

    Attributes:
        mean: Shape (dim,).
        variances: Along each axis, shape (dim,).
        axes: Orthonormal columns, shape (dim, dim). None for the coordinate axes.
    """

    mean: Tensor
    variances: Tensor
    axes: Tensor | None = None

    @classmethod
    def from_moments(cls, mean: Tensor, covariance: Tensor) -> "Gaussian":
        variances, axes = torch.linalg.eigh(covariance)
        return cls(mean, variances.clamp(min=0), axes)

    def log_prob(self, x: Tensor, sigma: Sigma) -> Tensor:
        spread = self.variances + sigma**2
        return -(self._offset(x).square() / spread + (math.tau * spread).log()).sum(dim=-1) / 2

    def log_probs(self, x: Tensor, sigmas: Tensor) -> Tensor:
        """`log_prob` at each of k levels, shape (..., k), in one pass over x."""
        spreads = self.variances[:, None] + sigmas**2
        return -(self._offset(x).square() @ (1 / spreads) + (math.tau * spreads).log().sum(0)) / 2

    def score(self, x: Tensor, sigma: Sigma) -> Tensor:
        along_axes = -self._offset(x) / (self.variances + sigma**2)
        return along_axes if self.axes is None else along_axes @ self.axes.T

    def divergence(self, x: Tensor, sigma: Sigma) -> Tensor:
        """The divergence of the score, which is the same at every x."""
        return -(self.variances + sigma**2).reciprocal().sum(dim=-1).expand(len(x))

    def to(self, dtype: torch.dtype) -> "Gaussian":
        axes = None if self.axes is None else self.axes.to(dtype)
        return Gaussian(self.mean.to(dtype), self.variances.to(dtype), axes)

    def _offset(self, x: Tensor) -> Tensor:
        return x - self.mean if self.axes is None else (x - self.mean) @ self.axes
