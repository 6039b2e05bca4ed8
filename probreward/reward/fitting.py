"""From comparisons of texts to a fitted head."""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import constants
from torch import Tensor

from probreward.data.preferences import Preferences
from probreward.encoding.encoder import CHUNK_SIZE, Encoder
from probreward.encoding.shared import SharedEncoder
from probreward.estimator.fitting import fit_estimator
from probreward.estimator.pairs import Pairs, split_folds
from probreward.estimator.posterior import Posterior
from probreward.estimator.selection import MAX_ROUNDS, best_slopes
from probreward.metrics import Floats, choice_metrics, log_losses, standard_error
from probreward.reward.config import RewardConfig
from probreward.reward.head import RewardHead
from probreward.reward.report import FitReport
from probreward.reward.survey import Survey, readable, take_survey
from probreward.reward.training_set import TrainingSet, read_training_set
from probreward.support.boundary import Support
from probreward.team import ALONE, Team
from probreward.tempering.choice import BradleyTerry

# The variance of a taste that features miss, beside that of what they show of it. Length aside,
# which they show exactly.
UNEXPLAINED_SHARE = 0.5
SHORT_QUANTILE = 0.1
MIN_PROMPTS_PER_PROCESS = 64  # for prompts to divide the work evenly


def fit_head(
    preferences: Preferences, encoder: Encoder, config: RewardConfig, team: Team = ALONE
) -> tuple[RewardHead, FitReport]:
    """The team shares what grows with the data. Its main member does the bounded rest."""
    survey = take_survey(preferences, encoder, config.seed)
    by_prompt = len(np.unique(survey.prompts)) >= MIN_PROMPTS_PER_PROCESS * team.size
    shared = SharedEncoder(encoder, cache_root(config), team, by_prompt, config.progress)
    training = read_training_set(readable(preferences, encoder), survey, shared, config)
    shared.trim_cache()
    del shared
    return team.once(lambda: _fit(training, survey, config))


def cache_root(config: RewardConfig) -> Path | None:
    default = Path(constants.HF_ASSETS_CACHE, "probreward")
    return Path(config.cache_dir or default).expanduser() if config.cache else None


def _fit(
    training: TrainingSet, survey: Survey, config: RewardConfig
) -> tuple[RewardHead, FitReport]:
    real, ids, spoiled = training.real, training.ids, training.spoiled
    pairs = survey.pairs(training.rows, real.features[ids[0]], real.features[ids[1]])
    fit = fit_estimator(
        pairs,
        BradleyTerry(),
        moments=training.moments,
        seed=config.seed,
        max_rounds=MAX_ROUNDS if config.residual else 0,
        refine=config.method == "refined",
        progress=config.progress,
    )
    utility = torch.cat([*map(fit.estimator.utility, real.features.split(CHUNK_SIZE))])
    is_original = fit.rows < len(training.rows)  # and not a soft label's reversed copy
    rows, gaps = fit.rows[is_original], fit.gaps[is_original]
    held_out, surveyed = ids[:, rows], training.rows[rows]
    shares, weights = survey.shares[surveyed], survey.weights[surveyed]
    groups, labels = pairs.groups[rows].numpy(), (shares.numpy(), weights.numpy())
    losses = log_losses(gaps.numpy(), labels[0])

    def cost(penalties: Tensor) -> float:
        """The mean rise in log-loss plus its standard error: one answer may be in many pairs."""
        margins = gaps - _gaps(penalties, held_out)
        rises = labels[1] * (log_losses(margins.numpy(), labels[0]) - losses)
        return float(rises.mean()) + standard_error(rises, groups)

    support = Support.fit(
        (real.coordinates, utility),
        (spoiled.coordinates, fit.estimator.utility(spoiled.features)),
        cost,
        config.seed,
    )
    log_lengths = real.num_tokens.double().log()
    length_slope, length_share = _regress(_gaps(utility, ids), _gaps(log_lengths, ids))
    guess = UNEXPLAINED_SHARE * (1 - length_share) * float(gaps.square().mean()) / 2
    whole = Pairs(pairs.winners[rows], pairs.losers[rows], pairs.hashes[:, rows], weights)
    posterior = Posterior.fit(whole, held_out, gaps, len(survey.order), guess, shares)
    lowest, short = float(utility.min()), int(np.quantile(real.num_tokens, SHORT_QUANTILE))
    prompts = torch.from_numpy(np.unique(survey.prompts))
    head = RewardHead(
        training.reader, fit.estimator, posterior, support, lowest, length_slope, short, prompts
    )

    rarity = support.rarity(real.coordinates)
    margins = gaps - _gaps(support.penalty(utility, rarity), held_out)
    by_length = _length_margins(survey.pairs(training.rows, *log_lengths[ids]))[rows]
    report = FitReport(
        learned=fit.learned,
        held_out=choice_metrics(margins.numpy(), groups, *labels),
        length_baseline=choice_metrics(by_length, groups, *labels),
        length_share=length_share,
        length_slope=length_slope,
        outside_share=float((rarity > support.edge).double().mean()),
        num_pairs=len(survey.order),
        num_held_out=len(rows),
        split_by=survey.unit,
        left_out=survey.left_out,
        layers=head.layers,
        recipe=fit.recipe,
        weights=fit.estimator.weights,
    )
    return head, report


def _gaps(values: Tensor, ids: Tensor) -> Tensor:
    return values[ids[0]] - values[ids[1]]


def _regress(gaps: Tensor, length_gaps: Tensor) -> tuple[float, float]:
    """The slope of utility gaps on log length gaps, and the share of their variance it explains."""
    slope = gaps @ length_gaps / (length_gaps @ length_gaps).clamp(min=1e-12)
    return float(slope), float(slope * (gaps @ length_gaps) / (gaps @ gaps).clamp(min=1e-12))


def _length_margins(log_lengths: Pairs) -> Floats:
    """Bradley-Terry on log length alone, fitted out of fold. Pairs never held out get 0."""
    gaps, weights = log_lengths.winners - log_lengths.losers, log_lengths.weights
    margins, both_ways = torch.zeros_like(gaps), torch.stack([gaps, -gaps], dim=1)
    for _, held_out, training in split_folds(log_lengths.hashes):
        if_longer_wins, if_shorter_wins = best_slopes(both_ways[training], weights[training])
        margins[held_out] = (if_longer_wins - if_shorter_wins) * gaps[held_out]
    return margins.numpy()
