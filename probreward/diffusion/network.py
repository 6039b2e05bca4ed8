"""A small network for a scalar function, whose gradient serves as a score."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu


class Potential(nn.Module):
    """A smooth map from (..., num_inputs) to (...), which starts at zero."""

    def __init__(self, num_inputs: int, width: int, generator: torch.Generator) -> None:
        super().__init__()
        sizes = [num_inputs, width, width]
        # Not nn.Linear, which draws from the global generator.
        self.weights = nn.ParameterList(
            torch.randn(rows, columns, generator=generator) * (2 / columns) ** 0.5
            for columns, rows in pairwise(sizes)
        )
        self.biases = nn.ParameterList(torch.randn(rows, generator=generator) for rows in sizes[1:])
        self.readout = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        for weight, bias in zip(self.weights, self.biases, strict=True):
            x = silu(linear(x, weight, bias))
        return x @ self.readout
