"""From comparisons of points to a belief that can be sampled."""

import logging
import math
import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from probreward.belief.candidates import CandidateDensity
from probreward.belief.config import BeliefConfig
from probreward.belief.sampling import Sampler
from probreward.belief.space import Space
from probreward.belief.target import Target
from probreward.estimator.fitting import fit_estimator
from probreward.estimator.pairs import Pairs, split_folds
from probreward.estimator.selection import MAX_ROUNDS

logger = logging.getLogger(__name__)

# Held-out evidence, in nats, at which the belief is halfway from lambda to the fitted utility.
HALF_TRUST = 4.0
MIN_TRUST = 0.5
MAX_EDGE_MASS = 0.1


@dataclass(frozen=True)
class BeliefReport:
    """What held-out pairs say of a fit.

    Attributes:
        accuracy: The share of held-out choices that were predicted.
        log_loss: Nats a pair. A coin flip has 0.693.
        trust: 1 if the belief is the fitted utility, 0 if it has fallen back to lambda.
        weights: Of the tempered head and of each family of the ensemble.
        edge_mass: The belief's mass beyond the candidates, where only a penalty holds it.
    """

    accuracy: float
    log_loss: float
    trust: float
    weights: dict[str, float]
    edge_mass: float


class Questions(NamedTuple):
    """What each of n pairs inherits from the question that it came from.

    Attributes:
        hashes: Of its candidates, however they were ranked, so that a question stays in one fold
            even if it was asked again. Shape (2, n).
        worth: A question about k candidates holds at most k - 1 independent choices. This is
            each pair's share of them, shape (n,).
    """

    hashes: Tensor
    worth: Tensor

    @classmethod
    def of(cls, sides: Tensor, groups: Tensor, seed: int) -> "Questions":
        """Describe pairs, shape (2, n, dim). Too few to fit on are refused."""
        sizes = groups.bincount()
        members: list[set[bytes]] = [set() for _ in sizes]
        for group, pair in zip(groups.tolist(), (sides + 0.0).transpose(0, 1).numpy(), strict=True):
            members[group].update(point.tobytes() for point in pair)
        keys = [zlib.crc32(b"%d" % seed + b"".join(sorted(each))) for each in members]
        hashes = torch.tensor(keys, dtype=torch.long)[groups].expand(2, -1)
        split_folds(hashes)
        num_choices = torch.tensor([max(len(each) - 1, 1) for each in members], dtype=torch.float64)
        return cls(hashes, (num_choices / sizes).clamp(max=1)[groups])


def fit_belief(
    sides: Tensor, questions: Questions, space: Space, draws: Tensor | None, config: BeliefConfig
) -> tuple[Sampler, BeliefReport, Tensor]:
    """Fit winners and losers, shape (2, n, dim), given `draws` of lambda if it is known.

    The last result is each winner's held-out log-odds, or NaN if its pair was never held out.
    """
    (winners, losers), refine = space.standardise(sides), config.method == "refined"
    fit = fit_estimator(
        Pairs(winners, losers, questions.hashes),
        config.choice,
        seed=config.seed,
        max_rounds=0 if refine else MAX_ROUNDS,  # the ensemble's networks do the residual's work
        refine=refine,
        for_density=True,
    )
    z = torch.cat([winners, losers]) if draws is None else space.standardise(draws)
    candidates = CandidateDensity.fit(z, space.limits, config.seed)

    log_wins = config.choice.log_win(fit.gaps)
    evidence = max(0.0, float((log_wins + math.log(2)) @ questions.worth[fit.rows]))
    target = Target(fit.estimator, candidates, trust=1 - 1 / (1 + (evidence / HALF_TRUST) ** 3))
    sampler, samples = temper(target, space, config)

    report = BeliefReport(
        accuracy=float((fit.gaps.sign() + 1).mean() / 2),
        log_loss=-float(log_wins.mean()),
        trust=target.trust,
        weights=fit.estimator.weights,
        edge_mass=candidates.share_beyond(samples),
    )
    if report.trust < MIN_TRUST:
        logger.warning("The choices carry little signal, so the belief is close to the candidates.")
    elif report.edge_mass > MAX_EDGE_MASS:
        logger.warning(
            "%.0f%% of the belief presses against the edge of the candidates. Draw them wider.",
            100 * report.edge_mass,
        )
    margins = torch.full_like(questions.worth, math.nan)
    margins[fit.rows] = log_wins - config.choice.log_win(-fit.gaps)
    return sampler, report, margins


def temper(target: Target, space: Space, config: BeliefConfig) -> tuple[Sampler, Tensor]:
    """Return a sampler of the target under the configured tempering, and samples of z from it."""
    target = replace(target, constant_tau=1.0 if config.tempering == "none" else None)
    sampler, samples = Sampler.fit(target, space, config.seed)
    if config.tempering != "constant":
        return sampler, samples
    target = replace(target, constant_tau=target.best_constant_tau(samples))
    return Sampler.fit(target, space, config.seed)
