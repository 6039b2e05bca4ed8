"""The whole loop with a known truth: sample answers, label them, fit, and check the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from probreward.evaluation.policy import Policy
from probreward.evaluation.simulated import simulate_comparisons, true_utility
from probreward.metrics import Floats, log_losses
from probreward.reward.model import RewardModel

ANSWERS_PER_PROMPT = 8


@dataclass(frozen=True)
class Recovery:
    """Rewards against the true utility, over every two answers to each new prompt.

    Attributes:
        correlation: Of reward gaps with utility gaps.
        slope: Of utility gaps on reward gaps. It is 1 when rewards are in true nats.
        information_share: The expected information gain, over that of the true utility.
    """

    correlation: float
    slope: float
    information_share: float


def fit_to_annotator(
    policy: Policy, prompts: Sequence[str], encoder: str, seed: int
) -> RewardModel:
    answers = policy.sample(prompts, ANSWERS_PER_PROMPT)
    rows = simulate_comparisons(prompts, answers, np.random.default_rng(seed))
    return RewardModel.fit(rows, encoder=encoder, seed=seed)


def measure_recovery(model: RewardModel, policy: Policy, prompts: Sequence[str]) -> Recovery:
    answers = policy.sample(prompts, ANSWERS_PER_PROMPT)
    rewards = _gaps([model.reward(*each) for each in zip(prompts, answers, strict=True)])
    truth = _gaps([[true_utility(answer) for answer in group] for group in answers])

    def gain(gaps: Floats) -> float:
        # Each pair is there in both orders, so this is the expectation over choices.
        return math.log(2) - 2 * float(np.mean(expit(truth) * log_losses(gaps)))

    return Recovery(
        correlation=float(np.corrcoef(rewards, truth)[0, 1]),
        slope=float(rewards @ truth / (rewards @ rewards)),
        information_share=gain(rewards) / gain(truth),
    )


def _gaps(groups: Sequence[object]) -> Floats:
    values = np.array(groups, dtype=np.float64)
    return (values[:, :, None] - values[:, None, :]).ravel()
