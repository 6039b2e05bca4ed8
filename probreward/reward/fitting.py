"""From comparisons of texts to a fitted head."""

from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor

from probreward.data.layouts import Preferences
from probreward.data.records import Candidate, Comparison
from probreward.data.splits import group_hashes
from probreward.encoding.encoder import TOO_LONG, Encoded, Encoder
from probreward.estimator.fitting import fit_estimator
from probreward.estimator.pairs import Fold, Pairs, split_folds
from probreward.estimator.selection import MAX_ROUNDS, best_slopes
from probreward.metrics import Floats, choice_metrics
from probreward.reward.config import RewardConfig
from probreward.reward.features import FeatureMap, choose_band, layers_to_try
from probreward.reward.head import RewardHead
from probreward.reward.report import FitReport, describe_left_out
from probreward.tempering.choice import BradleyTerry

# Layers are chosen on this many pairs. The rest never run above the chosen ones.
NUM_LAYER_PAIRS = 4096


def fit_head(
    preferences: Preferences, encoder: Encoder, config: RewardConfig
) -> tuple[RewardHead, FitReport]:
    comparisons, num_tokens = _readable(preferences.comparisons, encoder)
    left_out = dict(preferences.left_out)
    if num_empty := len(preferences.comparisons) - len(comparisons):
        left_out["an empty answer or unfinished reasoning"] = num_empty
    hashes, unit = group_hashes(comparisons, config.seed)
    try:
        folds = split_folds(torch.from_numpy(hashes))
    except ValueError as error:
        raise ValueError(" ".join([*describe_left_out(left_out), str(error)])) from None

    feature_map, pairs = _featurise(comparisons, torch.from_numpy(hashes), encoder, config)
    fit = fit_estimator(
        pairs,
        BradleyTerry(),
        seed=config.seed,
        max_rounds=MAX_ROUNDS if config.residual else 0,
        refine=config.method == "refined",
        progress=config.progress,
    )
    head = RewardHead(feature_map, fit.estimator, fit.lowest_utility)

    groups = pairs.groups[fit.rows].numpy()
    report = FitReport(
        learned=fit.learned,
        held_out=choice_metrics(fit.gaps.numpy(), groups),
        length_baseline=choice_metrics(_length_margins(num_tokens, folds)[fit.rows], groups),
        num_pairs=len(comparisons),
        num_held_out=len(fit.rows),
        split_by=unit,
        left_out=left_out,
        layers=feature_map.layers.tolist(),
        recipe=fit.recipe,
        weights=fit.estimator.weights,
    )
    return head, report


def _readable(
    comparisons: Sequence[Comparison], encoder: Encoder
) -> tuple[list[Comparison], Tensor]:
    """Keep the pairs of which both answers have tokens, and count those, shape (2, n).

    An answer past the limit is refused here, before any time is spent on encoding.
    """
    num_tokens = encoder.count_tokens(_candidates(comparisons)).view(2, len(comparisons))
    if too_long := (num_tokens == TOO_LONG).any(dim=0).nonzero()[:, 0].tolist():
        raise ValueError(f"{comparisons[too_long[0]].place}: {encoder.describe_limit()}")
    readable = (num_tokens > 0).all(dim=0)
    return list(compress(comparisons, readable.tolist())), num_tokens[:, readable]


def _featurise(
    comparisons: Sequence[Comparison], hashes: Tensor, encoder: Encoder, config: RewardConfig
) -> tuple[FeatureMap, Pairs]:
    """Choose and scale the layers on a sample of the pairs, then encode what is left."""
    num_layers = encoder.backbone.num_layers
    layers = config.layers or layers_to_try(num_layers)
    if layers[-1] > num_layers:
        raise ValueError(f"layers is {layers}, but the encoder has {num_layers}. Use lower ones.")
    generator = torch.Generator().manual_seed(config.seed)
    rows = torch.randperm(len(comparisons), generator=generator)[:NUM_LAYER_PAIRS]
    sample = _candidates([comparisons[row] for row in rows.tolist()])
    encoded = encoder.encode(sample, layers, progress=config.progress)
    if config.layers is None:
        band = choose_band(encoded, layers, hashes[:, rows])
        layers, encoded = layers[band], Encoded(encoded.states[:, band], encoded.num_tokens)
    feature_map = FeatureMap.fit(encoded, layers)

    candidates, sampled = _candidates(comparisons), set(sample)
    features = feature_map(encoded)
    if rest := [each for each in dict.fromkeys(candidates) if each not in sampled]:
        encoded = encoder.encode(rest, layers, feature_map.mix, config.progress)
        features = torch.cat([features, feature_map(encoded)])
    row_of = {candidate: row for row, candidate in enumerate(sample + rest)}
    winners, losers = features[[row_of[candidate] for candidate in candidates]].chunk(2)
    return feature_map, Pairs(winners, losers, hashes)


def _candidates(comparisons: Sequence[Comparison]) -> list[Candidate]:
    """The winners, then the losers."""
    return [each.winner for each in comparisons] + [each.loser for each in comparisons]


def _length_margins(num_tokens: Tensor, folds: Sequence[Fold]) -> Floats:
    """Bradley-Terry on log length alone, fitted out of fold. Pairs never held out get 0."""
    gaps = (num_tokens[0].double() / num_tokens[1]).log()
    margins = torch.zeros_like(gaps)
    for held_out, training in folds:
        if_longer_wins, if_shorter_wins = best_slopes(torch.stack([gaps, -gaps], dim=1)[training])
        margins[held_out] = (if_longer_wins - if_shorter_wins) * gaps[held_out]
    return margins.numpy()
