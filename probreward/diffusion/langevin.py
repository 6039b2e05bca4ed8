"""Annealed Langevin sampling, with resampling between levels.

Langevin steps alone cannot cross between separate modes, which then keep the weights they
started with. Reweighting and resampling the particles at each level corrects that.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from scipy.optimize import brentq
from torch import Tensor

LogProbFn = Callable[[Tensor], Tensor]  # (n, dim) -> (n,), differentiable, up to a constant

# Each level is as far from the last as keeps this share of the particles effective.
EFFECTIVE_SHARE = 0.6
TARGET_ACCEPTANCE = 0.55
MAX_LEVELS = 200


class _Particles(NamedTuple):
    x: Tensor
    log_prob: Tensor
    score: Tensor


def sample_annealed_langevin(
    log_prob_fn: LogProbFn,
    start_log_prob_fn: LogProbFn,
    x: Tensor,
    generator: torch.Generator,
    steps_per_level: int = 5,
) -> Tensor:
    """Carry samples x of a start density q, shape (n, dim), into samples of p.

    The levels are q^(1 - beta) p^beta, with beta rising from 0 to 1. Steps follow a level's
    score, and a Metropolis test removes their bias.
    """
    beta, step_size = 0.0, 0.5
    for _ in range(MAX_LEVELS):
        log_ratio = (log_prob_fn(x) - start_log_prob_fn(x)).double()
        rise = _next_rise(log_ratio, 1 - beta)
        beta = 1.0 if rise == 1 - beta else beta + rise
        x = x[_resample(rise * log_ratio, generator)]

        def level_fn(x: Tensor, beta: float = beta) -> Tensor:
            start = (1 - beta) * start_log_prob_fn(x) if beta < 1 else 0.0
            return beta * log_prob_fn(x) + start

        # Steps take the shape of the whole cloud. One that varied with x would need correcting.
        shape = torch.linalg.cholesky(_covariance(x))
        particles = _evaluate(level_fn, x)
        for _ in range(steps_per_level * (3 if beta == 1 else 1)):
            particles, acceptance = _step(level_fn, particles, step_size * shape, generator)
            step_size *= 4 ** (acceptance - TARGET_ACCEPTANCE)
        x = particles.x
        if beta == 1:
            return x[torch.randperm(len(x), generator=generator)]
    raise RuntimeError(f"Annealing did not reach the density in {MAX_LEVELS} levels.")


def _step(
    level_fn: LogProbFn, now: _Particles, shape: Tensor, generator: torch.Generator
) -> tuple[_Particles, float]:
    kick = torch.randn(now.x.shape, generator=generator, dtype=now.x.dtype)
    move = kick + now.score @ shape / 2
    proposed = _evaluate(level_fn, now.x + move @ shape.T)
    kick_back = move + proposed.score @ shape / 2
    log_odds = proposed.log_prob - now.log_prob + (kick.square() - kick_back.square()).sum(1) / 2
    accepted = torch.rand(len(kick), generator=generator, dtype=kick.dtype).log() < log_odds
    particles = _Particles(
        proposed.x.where(accepted[:, None], now.x),
        proposed.log_prob.where(accepted, now.log_prob),
        proposed.score.where(accepted[:, None], now.score),
    )
    return particles, float(accepted.float().mean())


def _evaluate(log_prob_fn: LogProbFn, x: Tensor) -> _Particles:
    log_prob, pull_back = torch.func.vjp(log_prob_fn, x)[:2]
    return _Particles(x, log_prob, pull_back(torch.ones_like(log_prob))[0])


def _next_rise(log_ratio: Tensor, most: float) -> float:
    def surplus(rise: float) -> float:
        weights = (rise * log_ratio).softmax(dim=0)
        return float(1 / weights.square().sum() / len(weights)) - EFFECTIVE_SHARE

    return most if surplus(most) >= 0 else brentq(surplus, 0, most)


def _resample(log_weights: Tensor, generator: torch.Generator) -> Tensor:
    """Systematic resampling, which adds the least noise."""
    count, cumulative = len(log_weights), log_weights.softmax(dim=0).cumsum(dim=0)
    offset = torch.rand(1, generator=generator, dtype=torch.float64)
    positions = (torch.arange(count) + offset) / count * cumulative[-1]
    return torch.searchsorted(cumulative, positions, right=True)


def _covariance(x: Tensor) -> Tensor:
    covariance = torch.atleast_2d(x.T.cov())
    return covariance + 1e-4 * covariance.diag().diag() + 1e-12 * torch.eye(x.shape[1])
