"""Fitting an estimator: choose the head, temper it out of fold, refit it on everything."""

import math
from dataclasses import dataclass, replace

import torch
from scipy.stats import t as student
from torch import Tensor

from probreward.estimator.estimator import Estimator
from probreward.estimator.gaussian_part import CHUNK_SIZE
from probreward.estimator.pairs import NUM_FOLDS, Pairs
from probreward.estimator.selection import CrossValidation, Recipe
from probreward.metrics import t_statistic
from probreward.tempering.choice import ChoiceModel
from probreward.tempering.utility_map import UtilityMap

# The level of the test for signal. Strict, since the head was the best of many on these folds.
FALSE_ALARM_RATE = 0.0025


@dataclass(frozen=True)
class Fit:
    """An estimator, and how it did on the m pairs that were held out.

    Attributes:
        estimator: Refitted on all pairs.
        recipe: What the held-out pairs chose.
        rows: Which pairs those were, shape (m,).
        gaps: u(winner) - u(loser), by a head and a G that did not see the pair, shape (m,).
        learned: Whether held-out choices were predicted better than chance can explain.
        lowest_utility: Of the training candidates.
    """

    estimator: Estimator
    recipe: Recipe
    rows: Tensor
    gaps: Tensor
    learned: bool
    lowest_utility: float


@torch.inference_mode(False)  # the residual needs gradients, whatever the caller has set
def fit_estimator(
    pairs: Pairs, choice: ChoiceModel, seed: int = 0, residual: bool = True, progress: bool = False
) -> Fit:
    validation = CrossValidation(pairs, seed, progress)
    trial = validation.select(residual)
    groups = validation.groups
    gaps = _cross_fitted_gaps(trial.log_odds, groups, choice)

    utility_map = UtilityMap.fit(trial.log_odds, choice)
    estimator = Estimator(validation.refit(trial.recipe), trial.recipe.sigma, utility_map)
    chunks = pairs.winners.split(CHUNK_SIZE) + pairs.losers.split(CHUNK_SIZE)
    utility = torch.cat([estimator.utility(chunk) for chunk in chunks])
    log_normaliser = float(utility.logsumexp(dim=0)) - math.log(len(utility))

    beats_coin = float(choice.log_win(gaps).mean()) > -math.log(2)
    learned = beats_coin and _has_signal(trial.log_odds[0] - trial.log_odds[1], groups)
    estimator = replace(estimator, log_normaliser=log_normaliser)
    lowest_utility = float(utility.min()) - log_normaliser
    return Fit(estimator, trial.recipe, validation.rows, gaps, learned, lowest_utility)


def _cross_fitted_gaps(log_odds: Tensor, groups: Tensor, choice: ChoiceModel) -> Tensor:
    """Temper each pair with a G that was fitted on other groups."""
    folds = groups.unique(return_inverse=True)[1] % NUM_FOLDS
    gaps = torch.empty_like(log_odds[0])
    for fold in folds.unique():
        inside = folds == fold
        utility_map = UtilityMap.fit(log_odds[:, ~inside], choice)
        gaps[inside] = utility_map(log_odds[0, inside]) - utility_map(log_odds[1, inside])
    return gaps


def _has_signal(odds_gaps: Tensor, groups: Tensor) -> bool:
    # Each fold trains the heads that score the others, which doubles the variance by chance.
    statistic = t_statistic(odds_gaps.numpy(), groups.numpy()) / math.sqrt(2)
    return bool(student.sf(statistic, len(groups.unique()) - 1) < FALSE_ALARM_RATE)
