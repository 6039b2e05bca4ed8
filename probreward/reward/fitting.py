"""From comparisons of texts to a fitted head."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from probreward.data.layouts import Preferences
from probreward.data.splits import group_hashes
from probreward.encoding.encoder import CHUNK_SIZE, Encoder
from probreward.estimator.fitting import fit_estimator
from probreward.estimator.pairs import Fold, Pairs, split_folds
from probreward.estimator.posterior import Posterior
from probreward.estimator.selection import MAX_ROUNDS, best_slopes
from probreward.metrics import Floats, choice_metrics, standard_error
from probreward.reward.config import RewardConfig
from probreward.reward.head import RewardHead
from probreward.reward.report import FitReport, describe_left_out
from probreward.reward.training_set import keep_readable, read_training_set
from probreward.support.boundary import Support
from probreward.tempering.choice import BradleyTerry

# The variance of a taste that features miss, beside that of what they show of it. Length aside,
# which they show exactly.
UNEXPLAINED_SHARE = 0.5
SHORT_QUANTILE = 0.1


def fit_head(
    preferences: Preferences, encoder: Encoder, config: RewardConfig
) -> tuple[RewardHead, FitReport]:
    comparisons, longest = keep_readable(preferences.comparisons, encoder)
    left_out = dict(preferences.left_out)
    if num_empty := len(preferences.comparisons) - len(comparisons):
        left_out["an empty answer or unfinished reasoning"] = num_empty
    hash_array, unit = group_hashes(comparisons, config.seed)
    hashes = torch.from_numpy(hash_array)
    try:
        folds = split_folds(hashes)
    except ValueError as error:
        raise ValueError(" ".join([*describe_left_out(left_out), str(error)])) from None

    training = read_training_set(comparisons, hashes, longest, encoder, config)
    reader, real, ids, spoiled = training.reader, training.real, training.ids, training.spoiled
    pairs = Pairs(real.features[ids[0]], real.features[ids[1]], hashes)
    fit = fit_estimator(
        pairs,
        BradleyTerry(),
        seed=config.seed,
        max_rounds=MAX_ROUNDS if config.residual else 0,
        refine=config.method == "refined",
        progress=config.progress,
    )
    utility = torch.cat([*map(fit.estimator.utility, real.features.split(CHUNK_SIZE))])
    held_out, groups = ids[:, fit.rows], pairs.groups[fit.rows].numpy()

    def cost(penalties: Tensor) -> float:
        """The mean rise in log-loss plus its standard error: one answer may be in many pairs."""
        rises = softplus(_gaps(penalties, held_out) - fit.gaps) - softplus(-fit.gaps)
        return float(rises.mean()) + standard_error(rises.numpy(), groups)

    support = Support.fit(
        (real.coordinates, utility),
        (spoiled.coordinates, fit.estimator.utility(spoiled.features)),
        cost,
        config.seed,
    )
    length_gaps = _gaps(real.num_tokens.double().log(), ids)
    length_slope, length_share = _regress(_gaps(utility, ids), length_gaps)
    guess = UNEXPLAINED_SHARE * (1 - length_share) * float(fit.gaps.square().mean()) / 2
    posterior = Posterior.fit(pairs[fit.rows], held_out, fit.gaps, len(pairs), guess)
    lowest, short = float(utility.min()), int(np.quantile(real.num_tokens, SHORT_QUANTILE))
    head = RewardHead(reader, fit.estimator, posterior, support, lowest, length_slope, short)

    rarity = support.rarity(real.coordinates)
    margins = fit.gaps - _gaps(support.penalty(utility, rarity), held_out)
    report = FitReport(
        learned=fit.learned,
        held_out=choice_metrics(margins.numpy(), groups),
        length_baseline=choice_metrics(_length_margins(length_gaps, folds)[fit.rows], groups),
        length_share=length_share,
        length_slope=length_slope,
        outside_share=float((rarity > support.edge).double().mean()),
        num_pairs=len(comparisons),
        num_held_out=len(fit.rows),
        split_by=unit,
        left_out=left_out,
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


def _length_margins(gaps: Tensor, folds: Sequence[Fold]) -> Floats:
    """Bradley-Terry on log length alone, fitted out of fold. Pairs never held out get 0."""
    margins = torch.zeros_like(gaps)
    for held_out, training in folds:
        if_longer_wins, if_shorter_wins = best_slopes(torch.stack([gaps, -gaps], dim=1)[training])
        margins[held_out] = (if_longer_wins - if_shorter_wins) * gaps[held_out]
    return margins.numpy()
