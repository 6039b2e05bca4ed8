"""Weighing several utilities by how well their sum predicts held-out choices."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from probreward.tempering.choice import ChoiceModel

# An overfitted member is too sharp, so weights need not add up to 1. None may sharpen by much.
MAX_WEIGHT = 2.0
WEIGHT_PRIOR = 0.7  # a standard deviation, for pairs that are all predicted rightly
MIN_WEIGHT = 0.01


def stack(
    utilities: Tensor, pair_weights: Tensor, choice: ChoiceModel, focus: bool
) -> tuple[Tensor, float]:
    """Find weights, none negative, for out-of-fold utilities of shape (2, m, k).

    Args:
        utilities: Of winners and losers. Each of the k is about zero at its best candidates.
        pair_weights: Shape (m,).
        choice: The likelihood.
        focus: Let errors grow with the depth d below the best candidates, by dividing gaps by
            sqrt(1 + (kappa d)^2) for a fitted kappa. Otherwise errors where the density has no
            mass would flatten it where it has.

    Returns:
        The weights, shape (k,), and the negative log posterior in nats.
    """
    count = utilities.shape[-1]

    def loss(point: Tensor) -> Tensor:
        winners, losers = utilities @ point[:-1]
        depth = (-(winners + losers) / 2).clamp(min=0) / choice.choice_noise
        blur = (1 + point[-1] * (depth / 10) ** 2).sqrt()
        prior = (point[:-1] / WEIGHT_PRIOR).square().sum() / 2
        return prior - (pair_weights * choice.log_win((winners - losers) / blur)).sum()

    def objective(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        variable = torch.tensor(point, requires_grad=True)
        (value := loss(variable)).backward()
        return float(value.detach()), np.asarray(variable.grad)

    start = np.append(np.full(count, 1 / count), 0.1 * focus)
    bounds = [*[(0, MAX_WEIGHT)] * count, (0, 25 * focus)]
    found = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-7})
    weights = torch.from_numpy(found.x[:-1])
    return weights * (weights > MIN_WEIGHT), float(found.fun)
