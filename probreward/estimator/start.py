"""Starting from a utility that is known already, and leaving it only on clear evidence."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from probreward.estimator.estimator import Estimator
from probreward.estimator.families import Linear
from probreward.estimator.pairs import cross_fit
from probreward.estimator.refinement import Refinement
from probreward.estimator.selection import CLEAR_GAIN
from probreward.metrics import t_statistic
from probreward.tempering.choice import ChoiceModel

START = "linear-start"
# Standard deviations of priors: of the log of the start's factor, and of the head's factor.
LOG_FACTOR_PRIOR = 0.7
HEAD_PRIOR = 0.7


def blend_with_start(
    estimator: Estimator, start: Tensor, gaps: Tensor, weights: Tensor, groups: Tensor
) -> tuple[Estimator, Tensor]:
    """Make the utility a (x . start) + b u(x), with b = 0 unless held-out pairs clearly gain.

    Args:
        estimator: Gives u.
        start: Shape (dim,). It is taken to be in about the right units, and never reversed.
        gaps: Of m held-out pairs, under the start and under u, shape (m, 2).
        weights: Of those pairs.
        groups: Theirs.

    Returns:
        The blend, and its out-of-fold gaps.
    """
    choice = estimator.choice

    def held_out_gaps(columns: Tensor) -> Tensor:
        return cross_fit(
            lambda fit_on, apply_to: (
                columns[apply_to] @ _factors(columns[fit_on], weights[fit_on], choice)
            ),
            groups,
        )

    alone, both = held_out_gaps(gaps[:, :1]), held_out_gaps(gaps)
    gains = weights * (choice.log_win(both) - choice.log_win(alone))
    uses_head = t_statistic(gains.numpy(), groups.numpy()) > CLEAR_GAIN
    a, b = [*_factors(gaps[:, : 1 + uses_head], weights, choice).tolist(), 0.0][:2]

    before = estimator.refinement or Refinement(1.0, {})
    families = {name: (b * weight, each) for name, (weight, each) in before.families.items() if b}
    families[START] = a, Linear(weights=start.double()[None]).requires_grad_(False)
    refinement = Refinement(b * before.head_weight, dict(sorted(families.items())))
    return replace(estimator, refinement=refinement), both if uses_head else alone


def _factors(gaps: Tensor, weights: Tensor, choice: ChoiceModel) -> Tensor:
    def factors(point: Tensor) -> Tensor:
        return torch.cat([point[:1].exp(), point[1:]])

    def objective(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        point = torch.tensor(values, requires_grad=True)
        prior = (point[0] / LOG_FACTOR_PRIOR) ** 2 + (point[1:] / HEAD_PRIOR).square().sum()
        (loss := prior / 2 - weights @ choice.log_win(gaps @ factors(point))).backward()
        return float(loss.detach()), np.asarray(point.grad)

    bounds = [(-12, 8), (0, math.inf)][: gaps.shape[1]]
    found = minimize(objective, np.zeros(gaps.shape[1]), jac=True, bounds=bounds)
    return factors(torch.from_numpy(found.x))
