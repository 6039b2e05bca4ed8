"""The probability-flow ODE, as functions over any score.

    dx/dsigma = -sigma * score(x, sigma)

carries the density at one noise level into the density at another. The grid is fixed, because
an adaptive solver would make a row's result depend on the rest of its batch.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torchdiffeq import odeint

ScoreFn = Callable[[Tensor, Tensor], Tensor]  # (x, sigma) -> score, shaped like x
DivergenceFn = Callable[[Tensor, Tensor], Tensor]  # (x, sigma) -> div score, shape (n,)


def flow_sample(score_fn: ScoreFn, x: Tensor, sigmas: Tensor) -> Tensor:
    """Carry samples x, shape (n, dim), from level sigmas[0] to sigmas[-1]."""
    return _solve(lambda x, sigma: -sigma * score_fn(x, sigma), x, sigmas)


def flow_log_prob(
    score_fn: ScoreFn,
    x: Tensor,
    sigmas: Tensor,
    prior_log_prob_fn: Callable[[Tensor], Tensor],
    divergence_fn: DivergenceFn | None = None,
) -> Tensor:
    """Compute the log-density at level sigmas[0], by following x up to sigmas[-1].

        log p(x) = log prior(x_end) - integral of sigma * div score dsigma

    Args:
        score_fn: The score of the diffused density.
        x: Points, shape (n, dim).
        sigmas: Ascending positive levels.
        prior_log_prob_fn: The log-density at the last level.
        divergence_fn: The score's divergence. By default it comes from autograd,
            exactly, at one backward pass for each dimension.

    Returns:
        Log-densities in nats, shape (n,).
    """
    divergence_fn = divergence_fn or partial(exact_divergence, score_fn)

    def velocity(state: Tensor, sigma: Tensor) -> Tensor:
        x = state[:, :-1]
        return -sigma * torch.cat([score_fn(x, sigma), divergence_fn(x, sigma)[:, None]], dim=1)

    end = _solve(velocity, torch.nn.functional.pad(x, (0, 1)), sigmas)
    return prior_log_prob_fn(end[:, :-1]) + end[:, -1]


def exact_divergence(score_fn: ScoreFn, x: Tensor, sigma: Tensor) -> Tensor:
    """Compute the trace of the score's Jacobian at each row of x, shape (n,)."""
    _, pull_back = torch.func.vjp(lambda x: score_fn(x, sigma), x)[:2]
    axes = torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
    return torch.stack([pull_back(axis.expand_as(x))[0] @ axis for axis in axes]).sum(dim=0)


def _solve(velocity_fn: ScoreFn, state: Tensor, sigmas: Tensor) -> Tensor:
    """Fourth-order Runge-Kutta in log sigma, where the flow is about equally fast throughout."""
    grid = sigmas.log().to(state)
    path: Tensor = odeint(
        lambda log_sigma, state: log_sigma.exp() * velocity_fn(state, log_sigma.exp()),
        state,
        grid[[0, -1]],
        method="rk4",
        options={"grid_constructor": lambda *_: grid},
    )
    return path[-1]
