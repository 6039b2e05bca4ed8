"""Hashes: which texts are the same, and which comparisons stay on one side of a split."""

import hashlib
from collections import Counter
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from probreward.data.records import Candidate, Turns

MIN_PROMPTS = 10
MAX_ANSWERS_IN_GROUP = 8
Unit = Literal["prompt", "answer"]
Hashes = NDArray[np.int64]


def digest(turns: Turns, prompt_digest: bytes = b"") -> bytes:
    """Sixteen bytes for a prompt, or for a completion after one. Saved models hold these."""
    text = "".join([f"{role} {len(text)} {text}" for role, text in turns])
    return hashlib.sha256(prompt_digest + text.encode()).digest()[:16]


def candidate_digest(candidate: Candidate) -> bytes:
    return digest(candidate.completion, digest(candidate.prompt))


def as_hashes(digests: bytes | bytearray) -> Hashes:
    """One non-negative number for each of some digests that lie end to end."""
    return np.frombuffer(digests, dtype="<i8")[::2] & (2**63 - 1)


def reseeded(hashes: Hashes, seed: int) -> Hashes:
    """Other hashes for each seed, by the finaliser of SplitMix64."""
    mixed = hashes.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return (mixed >> np.uint64(8)).astype(np.int64)


def group_hashes(prompts: Hashes, answers: Hashes, seed: int) -> tuple[Hashes, Unit]:
    """Hash each comparison's prompt, so that it stays on one side and new rows move no old one.

    A handful of prompts cannot be split, so then each answer stays on one side instead.

    Args:
        prompts: The hash of each comparison's, shape (n,).
        answers: Those of the winners and of the losers, shape (2, n).
        seed: Of the split.

    Returns:
        Non-negative hashes of the winners and of the losers, shape (2, n), and what was hashed.
    """
    if len(np.unique(prompts)) >= MIN_PROMPTS:
        return reseeded(np.stack([prompts, prompts]), seed), "prompt"

    # A pair can be held out only with both its answers, so a new answer joins its rival's group.
    group_of, sizes = dict[int, int](), Counter[int]()
    for first, second in np.sort(answers.T).tolist():  # in an order that no label decides
        for answer, rival in ((first, second), (second, first)):
            if answer not in group_of:
                joins = rival in group_of and sizes[group_of[rival]] < MAX_ANSWERS_IN_GROUP
                group_of[answer] = group_of[rival] if joins else answer
                sizes[group_of[answer]] += 1
    groups = np.array([[group_of[each] for each in side] for side in answers.tolist()], np.int64)
    return reseeded(groups, seed), "answer"
