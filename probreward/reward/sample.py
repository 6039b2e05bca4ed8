"""Fitting the reader on the survey's sample: its layers, its features and its coordinates."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from probreward.data.records import Candidate, Comparison
from probreward.encoding.encoded import Encoded
from probreward.encoding.shared import SharedEncoder
from probreward.estimator.pairs import NUM_FOLDS, Pairs
from probreward.reward.config import RewardConfig
from probreward.reward.features import FeatureMap
from probreward.reward.layers import choose_band, layers_to_try
from probreward.reward.reader import Reader, Reading
from probreward.reward.survey import Survey
from probreward.support.coordinates import Coordinates
from probreward.support.lessons import Examples, of_kind, spoil
from probreward.team import ALONE


def fit_feature_map(
    survey: Survey, shared: SharedEncoder, config: RewardConfig
) -> tuple[FeatureMap, Pairs]:
    """Choose the layers on the survey's sample. Return their map, and the sample's features."""
    (sample, ids), layers = distinct_answers(survey.sample), _layers(shared, config)
    summary = shared.encode(sample, layers, Encoded.summary)
    refuse_unread(summary.num_tokens, ids, survey.sample, shared)

    def fit(band: slice) -> tuple[FeatureMap, Pairs]:
        chosen = replace(summary, pools=summary.pools[:, :, band])
        feature_map = FeatureMap.fit(chosen, layers[band], ids)
        sides = feature_map.of_layers(chosen)[ids]
        return feature_map, survey.pairs(survey.order[: ids.shape[1]], *sides)

    def best_band() -> slice:
        if config.layers:
            return slice(None)
        return choose_band(len(layers), lambda band: fit(band)[1], config.thrifty)

    return shared.team.once(lambda: fit(best_band()))


def _layers(shared: SharedEncoder, config: RewardConfig) -> list[int]:
    """Those that the sample is encoded at."""
    num_layers = shared.encoder.backbone.num_layers
    layers = config.layers or layers_to_try(num_layers)
    if layers[-1] > num_layers:
        raise ValueError(f"layers is {layers}, but the encoder has {num_layers}. Use lower ones.")
    return layers


def fit_reader(
    feature_map: FeatureMap, survey: Survey, shared: SharedEncoder, config: RewardConfig
) -> tuple[Reader, list[Candidate], Tensor, Reading]:
    """Return the reader, the sample with its held-out rows, and spoiled answers."""
    (sample, ids), layers = distinct_answers(survey.sample), _layers(shared, config)
    chosen = feature_map.layers.tolist()
    band = slice(layers.index(chosen[0]), layers.index(chosen[-1]) + 1)
    encoded = shared.encode(sample, layers, lambda each: each.mixed(feature_map.mix, band))

    def encode(some: Sequence[Candidate]) -> Encoded:
        return shared.encode(some, chosen, lambda each: each.mixed(feature_map.mix), ALONE)

    def fit() -> tuple[Reader, Tensor, Reading]:
        folds = torch.zeros(len(sample), dtype=torch.long)
        folds[ids] = survey.hashes[:, survey.order[: ids.shape[1]]] % NUM_FOLDS
        real = Examples(sample, encoded, folds)
        spoiled = spoil(real, encode, config.seed)
        reader = Reader(feature_map, Coordinates.fit(real, spoiled))
        hacks = reader(spoiled).rows()[~of_kind("restyled")]
        return reader, reader(real).rows(), Reading.from_rows(hacks)

    reader, rows, spoiled = shared.team.once(fit)
    return reader, sample, rows, spoiled


def distinct_answers(comparisons: Sequence[Comparison]) -> tuple[list[Candidate], Tensor]:
    """Each answer once, with rivals side by side, and their rows, shape (2, n)."""
    row_of: dict[Candidate, int] = {}
    ids = [row_of.setdefault(side, len(row_of)) for each in comparisons for side in each[:2]]
    return list(row_of), torch.tensor(ids).view(-1, 2).T


def refuse_unread(
    num_tokens: Tensor, ids: Tensor, comparisons: Sequence[Comparison], shared: SharedEncoder
) -> None:
    """Catch what a rough length let through: a few characters that make very many tokens."""
    if unread := (num_tokens[ids] < 1).any(dim=0).nonzero()[:, 0].tolist():
        raise ValueError(f"{comparisons[unread[0]].place}: {shared.encoder.describe_limit()}")
