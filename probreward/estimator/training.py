"""Training the residual by denoising score matching on winners and losers."""

from collections.abc import Iterator
from copy import deepcopy

import torch
from torch import Tensor

from probreward.diffusion.schedule import draw_sigmas
from probreward.diffusion.score_matching import denoising_loss, diffuse
from probreward.estimator.gaussian_part import GaussianPart, linear_weights
from probreward.estimator.head import LOSER, WINNER, ScoreHead
from probreward.estimator.moments import Moments
from probreward.estimator.pairs import Pairs
from probreward.estimator.residual import RANK, Residual

SIGMA_RANGE = (0.12, 4.0)
NUM_LEVELS = 8
STEPS_PER_ROUND = 50
LEARNING_RATE = 1e-2
DIRECTION_RATE = 2e-2
BALANCE_WEIGHT = 10.0
SPARSITY_WEIGHT = 0.01


def train_residual(
    gaussian: GaussianPart, pairs: Pairs, moments: Moments, seed: int
) -> Iterator[Residual]:
    """Train for as long as the caller asks, yielding the averaged float64 weights of each round."""
    generator = torch.Generator().manual_seed(seed)
    gaussian = gaussian.to(torch.float32)
    sides = torch.stack([gaussian.to_frame(pairs.winners), gaussian.to_frame(pairs.losers)])
    directions = gaussian.axes.T @ _telling_directions(moments, generator).float()
    residual = Residual(directions, generator).float()
    head, average = ScoreHead(gaussian, residual), deepcopy(residual).requires_grad_(False)
    networks = [*residual.log_odds.parameters(), *residual.candidate.parameters()]
    # Adam moves every entry alike, so a direction's rate follows the size of its entries.
    direction_rate = DIRECTION_RATE * float(directions.square().mean().sqrt())
    optimizer = torch.optim.Adam(networks, lr=LEARNING_RATE, fused=True)
    optimizer.add_param_group({"params": [residual.directions], "lr": direction_rate})
    # Faint structure shows only in large batches, and only large sets hold any.
    # In few dimensions they cost little.
    dim = len(directions)
    batch_size = min(max(len(pairs.groups.unique()) // 128, 48 if dim <= 32 else 12), 128)
    sparsity = SPARSITY_WEIGHT if dim > RANK else 0.0
    step, mass = 0, (pairs.weights * pairs.emphasis).cumsum(dim=0)
    while True:
        for _ in range(STEPS_PER_ROUND):
            step += 1
            draws = torch.rand(NUM_LEVELS, batch_size, generator=generator, dtype=mass.dtype)
            rows = torch.searchsorted(mass, draws * mass[-1])
            optimizer.zero_grad()
            loss = _loss(head, sides[:, rows], generator) + sparsity * residual.usage()
            loss.backward()
            optimizer.step()
            for mean, latest in zip(average.parameters(), residual.parameters(), strict=True):
                mean.lerp_(latest.detach(), 8 / (step + 7))  # about the last eighth of the run
        yield deepcopy(average).double()


def _loss(head: ScoreHead, batch: Tensor, generator: torch.Generator) -> Tensor:
    """The loss on winners and losers, stacked to shape (2, levels, pairs, dim)."""
    sigma = draw_sigmas(NUM_LEVELS, *SIGMA_RANGE, generator)[:, None, None]
    noisy, target = diffuse(batch, sigma, generator)
    terms = head.terms(noisy, sigma)
    score = terms.score(torch.tensor([WINNER, LOSER])[:, None, None])
    # Scores leave the constant in h free at each level. Half of all candidates win: that fixes it.
    imbalance = terms.log_odds.sigmoid().mean(dim=(0, 1, 3)) - 0.5
    return denoising_loss(score, target, sigma) + BALANCE_WEIGHT * imbalance.square().mean()


def _telling_directions(moments: Moments, generator: torch.Generator) -> Tensor:
    """Find where winners and losers differ most, in mean and then in spread, shape (dim, rank).

    Gradient descent from a random start seldom finds a few directions among hundreds.
    """
    variances, axes = torch.linalg.eigh(moments.covariance)
    ridge = variances.mean().clamp(min=1e-6) / 4
    whitening = axes / (variances + ridge).sqrt()
    (_, winner), (_, loser) = moments.sides()
    contrast, turn = torch.linalg.eigh(whitening.T @ (winner - loser) @ whitening)
    by_mean = torch.linalg.solve(whitening, linear_weights(moments, ridge.sqrt()[None]))
    strength, order = contrast.abs().sort(descending=True)
    # Below the edge of a random matrix's spectrum lies only noise, which the net would memorise.
    by_spread = turn[:, order[strength > (8 * len(contrast) / moments.count).sqrt()]]
    spare = torch.randn(len(contrast), RANK, generator=generator, dtype=torch.float64)
    chosen: Tensor = torch.linalg.qr(torch.cat([by_mean, by_spread, spare], dim=1)[:, :RANK]).Q
    return whitening @ chosen
