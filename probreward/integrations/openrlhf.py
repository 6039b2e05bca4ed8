"""A reward function for OpenRLHF. Give this file's path as `--reward.remote_url`."""

import os
from collections.abc import Sequence
from typing import Any

from scipy.special import expit

from probreward.data.records import Candidate
from probreward.integrations.chat_text import response_of, without_template
from probreward.integrations.merging import shared_merger
from probreward.reward.reward_func import RewardFunc, Score, logged_means


def reward_func(
    queries: Sequence[str],
    prompts: Sequence[str],
    labels: object = None,
    model: str | os.PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score with the model in the folder `model`, or else in `PROBREWARD_MODEL`."""
    merger = shared_merger(model, **options)
    return reply(merger.submit(read_queries(merger.reward_func, queries, prompts)).result())


def read_queries(
    rewards: RewardFunc, queries: Sequence[str], prompts: Sequence[str]
) -> list[Candidate]:
    if len(queries) != len(prompts) or not all(isinstance(t, str) for t in (*queries, *prompts)):
        raise ValueError("`query` and `prompts` must be equally long lists of strings.")
    responses = map(response_of, queries, prompts)
    return [rewards.candidate(*texts) for texts in map(without_template, prompts, responses)]


def reply(scores: Sequence[Score]) -> dict[str, Any]:
    """`scores` lie between 0 and 1, since dynamic filtering drops groups outside that range."""
    rewards = [score.reward for score in scores]
    return {
        "rewards": rewards,
        "scores": expit(rewards).tolist(),
        "extra_logs": logged_means(scores),
    }
