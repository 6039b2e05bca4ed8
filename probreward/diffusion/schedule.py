"""Noise levels. Diffusing x to level sigma adds N(0, sigma^2 I)."""

import math

import torch
from torch import Tensor


def geometric_sigmas(start: float, end: float, num_steps: int) -> Tensor:
    """Return `num_steps + 1` float64 levels from `start` to `end`, evenly spaced in log sigma."""
    return torch.linspace(math.log(start), math.log(end), num_steps + 1, dtype=torch.float64).exp()


def draw_sigmas(count: int, low: float, high: float, generator: torch.Generator) -> Tensor:
    """Draw one level from each of `count` equal stretches of log sigma, shape (count,)."""
    positions = torch.arange(count) + torch.rand(count, generator=generator, dtype=torch.float32)
    return low * torch.pow(high / low, positions / count)
