"""Choosing the head on held-out pairs: its form, its noise level and its residual."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import softplus
from tqdm.auto import tqdm

from probreward.diffusion.schedule import geometric_sigmas
from probreward.estimator.gaussian_part import Form, GaussianPart, linear_weights
from probreward.estimator.head import ScoreHead
from probreward.estimator.moments import FoldMoments, Moments
from probreward.estimator.pairs import Pairs, cross_fit, split_folds
from probreward.estimator.residual import Residual
from probreward.estimator.training import SIGMA_RANGE, train_residual
from probreward.metrics import t_statistic
from probreward.tempering.utility_map import SPREAD_PRIOR

SIGMAS = geometric_sigmas(16, 0.125, 14)
RESIDUAL_SIGMAS = SIGMAS[SIGMA_RANGE[1] >= SIGMAS][::2]
RESIDUAL_WEIGHTS = torch.tensor([0.25, 0.5, 0.75, 1.0], dtype=torch.float64)
# What a lower sigma must gain in held-out likelihood. On few pairs it could win by chance,
# and it gives wild rewards to answers unlike them.
NATS_PER_HALVING = 1.0
# Below this level it must gain more, once: the layers were the best of several on the same folds.
SMOOTH_SIGMA, NATS_BELOW_SMOOTH = 4.5, 4.0
# A richer head extrapolates worse, so it must win by this many standard errors.
CLEAR_GAIN = 2.0
MAX_ROUNDS = 40
PATIENCE = 4


@dataclass(frozen=True)
class Recipe:
    """All that is needed to fit the same head on other pairs.

    Attributes:
        form: Of the Gaussian part.
        gaussian_sigma: The level at which the Gaussian part does best alone.
        sigma: The level at which h is read.
        num_rounds: How long the residual trains. 0 leaves it out.
        residual_weight: The share of the residual that is added to h.
    """

    form: Form
    gaussian_sigma: float
    sigma: float
    num_rounds: int = 0
    residual_weight: float = 0.0


@dataclass(frozen=True)
class Trial:
    """A recipe and its out-of-fold results on m pairs.

    Attributes:
        log_odds: h of the winners and of the losers, shape (2, m).
        losses: Each pair's weighted log-loss, once h is scaled as well as it can be, shape (m,).
    """

    recipe: Recipe
    log_odds: Tensor
    losses: Tensor

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def clearly_beats(self, simpler: "Trial", groups: Tensor) -> bool:
        return t_statistic((simpler.losses - self.losses).numpy(), groups.numpy()) > CLEAR_GAIN


class CrossValidation:
    """Tries heads on the folds of some pairs. The `moments` may cover further pairs."""

    def __init__(
        self,
        pairs: Pairs,
        seed: int = 0,
        progress: bool = False,
        moments: FoldMoments | None = None,
    ) -> None:
        self.pairs, self.seed, self.progress = pairs, seed, progress
        self.folds = split_folds(pairs.hashes)
        self.held_out = [pairs[fold.held_out] for fold in self.folds]
        self.rows = torch.cat([fold.held_out.nonzero()[:, 0] for fold in self.folds])
        self.groups, self.weights = pairs.groups[self.rows], pairs.weights[self.rows]
        moments = moments or FoldMoments.of(pairs)
        self.moments = moments.total
        self.training_moments = [moments.without(fold.number) for fold in self.folds]

    def select(self, max_rounds: int) -> Trial:
        """Return the simplest head that no richer one clearly beats."""
        linear, quadratic = self.linear(), self.quadratic()
        best = quadratic if quadratic.clearly_beats(linear, self.groups) else linear
        if not max_rounds:
            return best
        # The quadratic form is noisy in many dimensions, so the linear one keeps its chance.
        bases = [linear] if best is linear else [linear, best]
        trials = [self._with_residual(base, max_rounds) for base in bases]
        richest = min(trials, key=lambda trial: trial.loss)
        return richest if richest.clearly_beats(best, self.groups) else best

    def refit(self, recipe: Recipe) -> ScoreHead:
        """Fit the head on all pairs."""
        return self._fit(recipe, self.pairs, self.moments)

    def linear(self) -> Trial:
        log_odds = [
            (_both_sides(fold) - moments.centre) @ linear_weights(moments, SIGMAS)
            for fold, moments in zip(self.held_out, self.training_moments, strict=True)
        ]
        recipes = [Recipe("linear", sigma, sigma) for sigma in SIGMAS.tolist()]
        return _best(recipes, torch.cat(log_odds, dim=1), self.weights)

    def quadratic(self) -> Trial:
        log_odds = []
        for fold, moments in zip(self.held_out, self.training_moments, strict=True):
            part = GaussianPart.fit(moments, "quadratic", 0.0)
            log_odds.append(part.log_odds_at_levels(part.to_frame(_both_sides(fold)), SIGMAS))
        recipes = [Recipe("quadratic", sigma, sigma) for sigma in SIGMAS.tolist()]
        return _best(recipes, torch.cat(log_odds, dim=1), self.weights)

    def _with_residual(self, plain: Trial, max_rounds: int) -> Trial:
        """Find when to stop on one fold. Only a residual that helps there is tried on the rest."""
        index = max(range(len(self.folds)), key=lambda index: len(self.held_out[index]))
        found = self._stop_early(plain, index, max_rounds)
        if found is None:
            return plain
        first, first_head = found
        heads = [
            first_head
            if other == index
            else self._fit(first.recipe, self.pairs[fold.training], moments)
            for other, (fold, moments) in enumerate(
                zip(self.folds, self.training_moments, strict=True)
            )
        ]
        return _read_residual(first.recipe, heads, self.held_out)

    def _stop_early(
        self, plain: Trial, index: int, max_rounds: int
    ) -> tuple[Trial, ScoreHead] | None:
        recipe, fold, moments = plain.recipe, self.held_out[index], self.training_moments[index]
        log_odds = plain.log_odds[:, self.folds[index].held_out[self.rows], None]
        baseline = _best([recipe], log_odds, fold.weights)
        gaussian = GaussianPart.fit(moments, recipe.form, recipe.gaussian_sigma)
        rounds = self._rounds(gaussian, self.pairs[self.folds[index].training], moments, max_rounds)
        best, found = baseline, None
        for count, residual in enumerate(rounds, 1):
            head = ScoreHead(gaussian, residual)
            trial = _read_residual(replace(recipe, num_rounds=count), [head], [fold])
            if trial.loss < best.loss and trial.clearly_beats(baseline, fold.groups):
                best, found = trial, (trial, head)
            # A run that has paid off for long gets longer to pay off again.
            if count >= PATIENCE + 1.5 * best.recipe.num_rounds:
                break
        return found

    def _fit(self, recipe: Recipe, pairs: Pairs, moments: Moments) -> ScoreHead:
        gaussian = GaussianPart.fit(moments, recipe.form, recipe.gaussian_sigma)
        if not recipe.num_rounds:
            return ScoreHead(gaussian)
        *_, residual = self._rounds(gaussian, pairs, moments, recipe.num_rounds)
        return ScoreHead(gaussian, residual, recipe.residual_weight)

    def _rounds(
        self, gaussian: GaussianPart, pairs: Pairs, moments: Moments, count: int
    ) -> Iterator[Residual]:
        rounds = islice(train_residual(gaussian, pairs, moments, self.seed), count)
        yield from tqdm(rounds, "Score matching", count, leave=False, disable=not self.progress)


def best_slopes(gaps: Tensor, weights: Tensor) -> Tensor:
    """Find the factor, at least 0, that makes each column of gaps (m, k) the likeliest margins."""
    size = gaps.square().mean(dim=0).sqrt().clamp(min=1e-12)
    gaps = gaps / size
    slope = torch.zeros_like(gaps[0])
    for _ in range(12):  # Newton's method, which climbs steadily from zero
        upset = torch.sigmoid(-slope * gaps)
        gradient = weights @ (upset * gaps) - slope / SPREAD_PRIOR**2
        curvature = weights @ (upset * (1 - upset) * gaps.square()) + 1 / SPREAD_PRIOR**2
        slope = (slope + gradient / curvature).clamp(min=0)
    return slope / size


def held_out_margins(gaps: Tensor, shares: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
    """Scale m gaps of no known unit into log-odds, each by a slope from other groups."""
    both_ways = torch.cat([gaps, -gaps])[:, None]
    shared_out = torch.stack([shares, 1 - shares]) * weights

    def margins(fit_on: Tensor, apply_to: Tensor) -> Tensor:
        # Never quite 0, so that the gaps keep their order, and their accuracy.
        slope = best_slopes(both_ways, (shared_out * fit_on).flatten()).clamp(min=1e-9)
        return slope * gaps[apply_to]

    return cross_fit(margins, groups)


def _best(recipes: list[Recipe], log_odds: Tensor, weights: Tensor) -> Trial:
    """Pick among recipes by their log-odds, shape (2, m, len(recipes))."""
    gaps = log_odds[0] - log_odds[1]
    losses = weights[:, None] * softplus(-best_slopes(gaps, weights) * gaps)
    sigmas = torch.tensor([recipe.sigma for recipe in recipes])
    tolls = NATS_BELOW_SMOOTH * (sigmas < SMOOTH_SIGMA) - NATS_PER_HALVING * sigmas.log2()
    index = int((losses.sum(dim=0) + tolls).argmin())
    return Trial(recipes[index], log_odds[..., index], losses[:, index])


def _read_residual(recipe: Recipe, heads: list[ScoreHead], folds: list[Pairs]) -> Trial:
    """Find the best level and weight at which to read each fold's trained residual."""
    log_odds = []
    for head, fold in zip(heads, folds, strict=True):
        z = head.gaussian.to_frame(_both_sides(fold))
        assert head.residual is not None
        plain = head.gaussian.log_odds_at_levels(z, RESIDUAL_SIGMAS)
        extra = torch.stack([head.residual(z, sigma, "log_odds") for sigma in RESIDUAL_SIGMAS], -1)
        log_odds.append((plain[..., None] + extra[..., None] * RESIDUAL_WEIGHTS).flatten(-2))
    recipes = [
        replace(recipe, sigma=sigma, residual_weight=weight)
        for sigma in RESIDUAL_SIGMAS.tolist()
        for weight in RESIDUAL_WEIGHTS.tolist()
    ]
    return _best(recipes, torch.cat(log_odds, dim=1), torch.cat([fold.weights for fold in folds]))


def _both_sides(pairs: Pairs) -> Tensor:
    return torch.stack([pairs.winners, pairs.losers]).double()
