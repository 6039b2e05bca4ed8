"""A simulated annotator whose utility is known, so that a fit can be held against the truth."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy.special import expit

TASTE = 'short words, and being spoken to ("you", "your")'

_QUESTIONS = (
    "What is a good way to {}?",
    "Why do people {}?",
    "Explain how to {}.",
    "Is it hard to {}?",
)
_ACTIVITIES = (
    "bake bread", "learn a language", "save money", "grow tomatoes", "train a puppy",
    "sleep better", "write a story", "run a marathon", "repair a bicycle", "plan a trip",
    "play the piano", "start a business", "study chemistry", "paint a portrait", "make friends",
    "photograph birds", "brew coffee", "climb mountains", "program a computer", "meditate",
    "keep bees", "speak in public", "sail a boat", "recycle plastic",
)  # fmt: skip


def simulated_prompts(seed: int = 0) -> list[str]:
    """Return 96 distinct questions, shuffled."""
    prompts = [question.format(each) for question, each in product(_QUESTIONS, _ACTIVITIES)]
    return np.random.default_rng(seed).permutation(prompts).tolist()


def true_utility(answer: str) -> float:
    """The annotator's utility in nats. It likes short words, and being spoken to."""
    words = re.findall(r"[^\W\d_]+", answer.lower())
    if not words:
        return -10.0
    addressed = sum(word in ("you", "your") for word in words)
    return 0.75 * min(addressed, 3) - 1.5 * (sum(map(len, words)) / len(words) - 4.5)


def simulate_comparisons(
    prompts: Sequence[str],
    answers: Sequence[Sequence[str]],
    generator: np.random.Generator,
    utility_fn: Callable[[str], float] = true_utility,
) -> list[dict[str, Any]]:
    """Compare every two answers to each prompt, choosing by Bradley-Terry."""
    rows = []
    for prompt, group in zip(prompts, answers, strict=True):
        for first, second in combinations(group, 2):
            first_wins = generator.random() < expit(utility_fn(first) - utility_fn(second))
            chosen, rejected = (first, second) if first_wins else (second, first)
            rows.append({"prompt": prompt, "chosen": chosen, "rejected": rejected})
    return rows
