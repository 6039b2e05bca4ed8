"""Fitting an estimator: choose the head, temper and refine it out of fold, refit on everything."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from scipy.stats import t as student
from torch import Tensor

from probreward.estimator.estimator import Estimator
from probreward.estimator.moments import CHUNK_SIZE, FoldMoments
from probreward.estimator.pairs import NUM_FOLDS, Pairs
from probreward.estimator.refinement import Refiner
from probreward.estimator.selection import MAX_ROUNDS, CrossValidation, Recipe
from probreward.metrics import t_statistic
from probreward.tempering.choice import ChoiceModel
from probreward.tempering.utility_map import UtilityMap

# The level of the test for signal. Strict, since the head was the best of many on these folds.
FALSE_ALARM_RATE = 0.0025
NUM_RIVALS = 512


@dataclass(frozen=True)
class Fit:
    """An estimator, and how it did on the m pairs that were held out.

    Attributes:
        estimator: Refitted on all pairs.
        recipe: What the held-out pairs chose.
        rows: Which pairs those were, shape (m,).
        gaps: u(winner) - u(loser), by a fit that did not see the pair, shape (m,).
        learned: Whether held-out choices were predicted better than chance can explain.
    """

    estimator: Estimator
    recipe: Recipe
    rows: Tensor
    gaps: Tensor
    learned: bool


@torch.inference_mode(False)  # training needs gradients, whatever the caller has set
def fit_estimator(
    pairs: Pairs,
    choice: ChoiceModel,
    *,
    moments: FoldMoments | None = None,
    seed: int = 0,
    max_rounds: int = MAX_ROUNDS,
    refine: bool = True,
    for_density: bool = False,
    progress: bool = False,
) -> Fit:
    """Fit an estimator.

    Args:
        pairs: The comparisons.
        choice: The annotator's noise.
        moments: Of these pairs and any number more, for the Gaussian part.
        seed: Of the networks and their batches.
        max_rounds: The longest that the residual may train. 0 leaves it out.
        refine: Whether to try the ensemble that the likelihood of the choices fits.
        for_density: Whether exp(u) is itself a density. The ensemble then has Gaussian mixtures
            too, and is calibrated for the best candidates, where the mass is.
        progress: Whether to show progress bars.
    """
    validation = CrossValidation(pairs, seed, progress, moments)
    trial, groups, weights = validation.select(max_rounds), validation.groups, validation.weights
    utility_map = UtilityMap.fit(trial.log_odds, choice, weights)
    estimator = Estimator(validation.refit(trial.recipe), trial.recipe.sigma, utility_map, choice)

    def head_gaps(fit_on: Tensor, apply_to: Tensor) -> Tensor:
        fitted = UtilityMap.fit(trial.log_odds[:, fit_on], choice, weights[fit_on])
        winners, losers = map(fitted, trial.log_odds)
        return (winners - losers)[apply_to]

    if refine:
        head_utility = torch.stack([*map(utility_map, trial.log_odds)])
        refiner = Refiner(pairs, validation.rows, head_utility, choice, for_density)
        estimator = replace(estimator, refinement=refiner.refine(trial.recipe.gaussian_sigma, seed))
    gaps = _cross_fit(refiner.gaps if estimator.refinement else head_gaps, groups)

    chunks = pairs.winners.split(CHUNK_SIZE) + pairs.losers.split(CHUNK_SIZE)
    utility = torch.cat([estimator.utility(chunk) for chunk in chunks]).sort().values
    log_normaliser = float(utility.logsumexp(dim=0)) - math.log(len(utility))
    utility -= log_normaliser
    rivals = utility[((torch.arange(NUM_RIVALS) + 0.5) / NUM_RIVALS * len(utility)).long()]
    estimator = replace(estimator, log_normaliser=log_normaliser, rival_utility=rivals)

    evidence = gaps if estimator.refinement else trial.log_odds[0] - trial.log_odds[1]
    gain = float(weights @ (choice.log_win(gaps) + math.log(2)))
    learned = gain > 0 and _has_signal(weights * evidence, groups)
    return Fit(estimator, trial.recipe, validation.rows, gaps, learned)


def _cross_fit(gaps_fn: Callable[[Tensor, Tensor], Tensor], groups: Tensor) -> Tensor:
    """Give each pair its gap under a calibration that was fitted on other groups."""
    folds = groups.unique(return_inverse=True)[1] % NUM_FOLDS
    gaps = torch.empty(len(groups), dtype=torch.float64)
    for fold in folds.unique():
        gaps[folds == fold] = gaps_fn(folds != fold, folds == fold)
    return gaps


def _has_signal(gaps: Tensor, groups: Tensor) -> bool:
    # Each fold trains the heads that score the others, which doubles the variance by chance.
    statistic = t_statistic(gaps.numpy(), groups.numpy()) / math.sqrt(2)
    return bool(student.sf(statistic, len(groups.unique()) - 1) < FALSE_ALARM_RATE)
