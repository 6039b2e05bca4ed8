"""Denoising score matching: the score of the diffused data is the best guess of -noise / sigma."""

import torch
from torch import Tensor


def diffuse(x: Tensor, sigma: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Add noise to x in both directions, x + sigma * eps and x - sigma * eps.

    The mirror image cancels the part of the loss's variance that grows as 1 / sigma^2.

    Returns:
        The noisy points and the scores to match, each of shape (2, *x.shape).
    """
    eps = torch.randn(x.shape, generator=generator, dtype=x.dtype)
    mirrored = torch.stack([eps, -eps])
    return x + sigma * mirrored, -mirrored / sigma


def denoising_loss(score: Tensor, target: Tensor, sigma: Tensor) -> Tensor:
    """Compute E[(1 + sigma^2) |score - target|^2], up to a constant.

    The weight gives every level the same say for data of unit variance.
    """
    return ((1 + sigma**2) * score * (score - 2 * target)).sum(dim=-1).mean()
