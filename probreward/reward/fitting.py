"""From the readings of the training answers to a fitted head."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from probreward.data.splits import Hashes
from probreward.encoding.encoder import CHUNK_SIZE
from probreward.estimator.fitting import fit_estimator
from probreward.estimator.pairs import Pairs
from probreward.estimator.posterior import Posterior
from probreward.estimator.selection import MAX_ROUNDS, held_out_margins
from probreward.metrics import choice_metrics, log_losses, standard_error
from probreward.reward.config import RewardConfig
from probreward.reward.head import RewardHead
from probreward.reward.report import FitReport
from probreward.reward.survey import Survey
from probreward.reward.training_set import TrainingSet
from probreward.support.boundary import Support
from probreward.tempering.choice import BradleyTerry

# The variance of a taste that features miss, beside that of what they show of it. Length aside,
# which they show exactly.
UNEXPLAINED_SHARE = 0.5
SHORT_QUANTILE = 0.1


def fit_head(
    training: TrainingSet,
    survey: Survey,
    config: RewardConfig,
    start: Tensor | None,
    prompts: Hashes,
) -> tuple[RewardHead, FitReport]:
    """`start` weighs the features into a known utility. `prompts` are all that were trained on."""
    real, ids, spoiled = training.real, training.ids, training.spoiled
    pairs = survey.pairs(training.rows, real.features[ids[0]], real.features[ids[1]])
    fit = fit_estimator(
        pairs,
        BradleyTerry(),
        moments=training.moments,
        start=start if start is None else pad(start, (0, real.features.shape[1] - len(start))),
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
    seen = torch.from_numpy(np.unique(prompts))
    head = RewardHead(
        training.reader, fit.estimator, posterior, support, lowest, length_slope, short, seen
    )

    rarity = support.rarity(real.coordinates)
    margins = gaps - _gaps(support.penalty(utility, rarity), held_out)
    by_length = sum(  # whichever of the longer and the shorter answer wins
        held_out_margins(sign * _gaps(log_lengths, held_out), shares, weights, pairs.groups[rows])
        for sign in (1, -1)
    )
    report = FitReport(
        learned=fit.learned,
        held_out=choice_metrics(margins.numpy(), groups, *labels),
        length_baseline=choice_metrics(np.asarray(by_length), groups, *labels),
        length_share=length_share,
        length_slope=length_slope,
        outside_share=float((rarity > support.edge).double().mean()),
        num_pairs=len(survey.order),
        num_adapter_pairs=0,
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
