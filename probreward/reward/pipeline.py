"""The steps of a fit, in order. A team shares what grows with the data, and one member the rest."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, repeat
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import constants
from torch import Tensor

from probreward.data.preferences import Preferences
from probreward.data.records import Comparison
from probreward.encoding.encoder import Encoder
from probreward.encoding.shared import SharedEncoder
from probreward.estimator.gaussian_part import linear_weights
from probreward.estimator.pairs import NUM_FOLDS, Pairs
from probreward.estimator.selection import CrossValidation, best_slopes
from probreward.reward.adapting import Adapting
from probreward.reward.config import RewardConfig
from probreward.reward.features import FeatureMap
from probreward.reward.fitting import fit_head
from probreward.reward.head import RewardHead
from probreward.reward.report import FitReport
from probreward.reward.sample import fit_feature_map
from probreward.reward.survey import Survey, readable, take_survey
from probreward.reward.training_set import read_training_set
from probreward.team import ALONE, Team

logger = logging.getLogger(__name__)

MIN_PROMPTS_PER_PROCESS = 64  # for prompts to divide the work evenly
# What the adapter never sees, and the head is fitted on: this share, up to this many pairs.
HEAD_SHARE = 0.2
MAX_HEAD_PAIRS = 20_000
MIN_PAIRS_TO_ADAPT = 500
BETWEEN = "with one answer in the adapter's part and one in the head's"


def fit_reward(
    preferences: Preferences, encoder: Encoder, config: RewardConfig, team: Team = ALONE
) -> tuple[RewardHead, FitReport, Encoder]:
    """Return the head, its report, and the encoder that it reads, which may be an adapted one."""

    def comparisons(wanted: Tensor | None = None) -> Iterator[Comparison]:
        mask = repeat(True) if wanted is None else wanted.tolist()
        return compress(readable(preferences, encoder), mask)

    def surveyed(wanted: Tensor | None = None) -> Survey:
        return take_survey(comparisons(wanted), lambda: preferences.account, config.seed)

    survey = whole = surveyed()
    for warning in survey.warnings if team.is_main else ():
        logger.warning(warning)
    by_prompt = len(np.unique(survey.prompts)) >= MIN_PROMPTS_PER_PROCESS * team.size
    shared = SharedEncoder(encoder, cache_root(config), team, by_prompt, config.progress)
    for_head: Tensor | None = None
    start: Tensor | None
    if config.lora_rank:
        for_adapter, for_head = _divide(whole)
        survey, num_adapter_pairs = surveyed(for_head), int(for_adapter.sum())
        if num_between := int((~for_adapter & ~for_head).sum()):
            survey = replace(survey, left_out=survey.left_out | {BETWEEN: num_between})
        feature_map, start, encoder = _adapt(
            [*comparisons(for_adapter)], surveyed(for_adapter), shared, config
        )
        shared = SharedEncoder(encoder, shared.root, team, by_prompt, config.progress)
        config = replace(config, layers=feature_map.layers.tolist())
    else:
        feature_map, _ = fit_feature_map(survey, shared, config)
        start, num_adapter_pairs = feature_map.start, 0

    training = read_training_set(comparisons(for_head), feature_map, survey, shared, config)
    shared.trim_cache()
    del shared
    head, report = team.once(lambda: fit_head(training, survey, config, start, whole.prompts))
    return head, replace(report, num_adapter_pairs=num_adapter_pairs), encoder


def cache_root(config: RewardConfig) -> Path | None:
    default = Path(constants.HF_ASSETS_CACHE, "probreward")
    return Path(config.cache_dir or default).expanduser() if config.cache else None


def _divide(survey: Survey) -> tuple[Tensor, Tensor]:
    """Masks of the adapter's pairs and of the head's, which share no prompt or answer."""
    if (count := len(survey.order)) < MIN_PAIRS_TO_ADAPT:
        raise ValueError(
            f"There are {count} usable pairs, and adapting the encoder needs {MIN_PAIRS_TO_ADAPT} "
            "at the least. Leave `lora_rank` unset."
        )
    # By the digits above those that name a fold, so that each part still fills every fold.
    draws = survey.hashes // NUM_FOLDS % 2**32
    edge = draws.amax(dim=0).kthvalue(int(min(HEAD_SHARE * count, MAX_HEAD_PAIRS))).values
    return (draws > edge).all(dim=0), (draws <= edge).all(dim=0)


def _adapt(
    comparisons: list[Comparison], survey: Survey, shared: SharedEncoder, config: RewardConfig
) -> tuple[FeatureMap, Tensor, Encoder]:
    """Return the feature map, the weights of the adapter's own head, and the adapted encoder."""
    feature_map, pairs = fit_feature_map(survey, shared, config)
    team, frozen = shared.team, shared.encoder
    weights = team.once(lambda: _linear_head(pairs))
    data = hashlib.sha256(
        b"".join(np.asarray(e).tobytes() for e in (survey.answers, survey.shares, survey.weights))
    )
    settings = config.lora_rank, config.lora_epochs, config.lora_learning_rate, config.seed
    folder = shared.cache(f"adapter {data.hexdigest()} {settings} {feature_map.layers}", 0).folder

    pinned = replace(config, encoder=frozen.config.encoder, revision=frozen.config.revision)
    adapter, weights = Adapting(pinned, feature_map, weights, team).train(
        comparisons, folder and folder / "checkpoint.safetensors"
    )
    return feature_map, weights, Encoder(pinned, int(feature_map.layers[-1]), adapter)


def _linear_head(pairs: Pairs) -> Tensor:
    """The Gaussian part's weights, in nats."""
    validation = CrossValidation(pairs)
    trial = validation.linear()
    slope = best_slopes((trial.log_odds[0] - trial.log_odds[1])[:, None], validation.weights)
    return slope * linear_weights(validation.moments, torch.tensor([trial.recipe.sigma]))[:, 0]
