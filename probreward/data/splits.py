"""Hashes that decide which comparisons stay on one side of a split."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from probreward.data.records import Candidate, Comparison, Turns

MIN_PROMPTS = 10
MAX_ANSWERS_IN_GROUP = 8
Unit = Literal["prompt", "answer"]


def group_hashes(comparisons: Sequence[Comparison], seed: int) -> tuple[NDArray[np.int64], Unit]:
    """Hash each comparison's prompt, so that it stays on one side and new rows move no old one.

    A handful of prompts cannot be split, so then each answer stays on one side instead.

    Returns:
        Non-negative hashes of the winners and of the losers, shape (2, n), and what was hashed.
    """
    prompts = {each.winner.prompt for each in comparisons}
    if len(prompts) >= MIN_PROMPTS:
        by_prompt = {prompt: _hash(prompt, seed) for prompt in prompts}
        return np.array([[by_prompt[each.winner.prompt] for each in comparisons]] * 2), "prompt"

    # A pair can be held out only with both its answers, so a new answer joins its rival's group.
    by_answer, sizes = dict[Candidate, int](), Counter[int]()
    for each in comparisons:
        first, second = sorted([each.winner, each.loser])  # in an order that no label decides
        for answer, rival in ((first, second), (second, first)):
            if answer not in by_answer:
                joins = rival in by_answer and sizes[by_answer[rival]] < MAX_ANSWERS_IN_GROUP
                by_answer[answer] = by_answer[rival] if joins else _hash(answer, seed)
                sizes[by_answer[answer]] += 1
    hashes = [(by_answer[each.winner], by_answer[each.loser]) for each in comparisons]
    return np.array(hashes, dtype=np.int64).reshape(-1, 2).T, "answer"


def _hash(value: Turns | Candidate, seed: int) -> int:
    digest = hashlib.sha256(json.dumps([seed, value]).encode()).digest()
    return int.from_bytes(digest[:7], "big")
