"""Hashes that decide which comparisons stay on one side of a split."""

import hashlib
import json
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from probreward.data.records import Candidate, Comparison, Turns

MIN_PROMPTS = 10
Unit = Literal["prompt", "answer"]


def group_hashes(comparisons: Sequence[Comparison], seed: int) -> tuple[NDArray[np.int64], Unit]:
    """Hash each comparison's prompt, so that it stays on one side and new rows move no old one.

    A handful of prompts cannot be split. Then the pairs that share an answer stay together.

    Returns:
        A non-negative hash for each comparison, and what was kept together.
    """
    prompts = {each.winner.prompt for each in comparisons}
    if len(prompts) >= MIN_PROMPTS:
        by_prompt = {prompt: _hash(prompt, seed) for prompt in prompts}
        return np.array([by_prompt[each.winner.prompt] for each in comparisons]), "prompt"
    linked = DisjointSet(side for each in comparisons for side in (each.winner, each.loser))
    for each in comparisons:
        linked.merge(each.winner, each.loser)
    by_root = {linked[min(group)]: _hash(min(group), seed) for group in linked.subsets()}
    hashes = [by_root[linked[each.winner]] for each in comparisons]
    return np.array(hashes, dtype=np.int64), "answer"


def _hash(value: Turns | Candidate, seed: int) -> int:
    digest = hashlib.sha256(json.dumps([seed, value]).encode()).digest()
    return int.from_bytes(digest[:7], "big")
