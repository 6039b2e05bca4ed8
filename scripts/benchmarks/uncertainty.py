"""Whether the posterior's intervals cover a simulated annotator's true utility."""

import math
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import (
    DATA_SETS,
    MINILM,
    both_sides,
    gaps,
    load_rows,
    print_header,
    print_row,
    split_fold,
)
from jsonargparse import auto_cli
from remembering import RememberingEncoder, candidates_of
from scipy.stats import norm

from probreward.evaluation.simulated import simulate_comparisons, true_utility


def likes_length_and_facts(answer: str) -> float:
    digits, questions = len(re.findall(r"\d+", answer)), answer.count("?")
    return 0.6 * math.log1p(len(answer)) + 0.3 * min(digits, 4) - 0.5 * min(questions, 2)


def likes_some_words(answer: str) -> float:
    """An arbitrary taste for each word, most of which no encoder's features can express."""
    tastes = [zlib.crc32(word.encode()) / 2**31 - 1 for word in answer.lower().split()]
    return 1.5 * sum(tastes) / math.sqrt(len(tastes) + 1)


ANNOTATORS: dict[str, Callable[[str], float]] = {
    "Short words and you": true_utility,
    "Length and facts": likes_length_and_facts,
    "Arbitrary words": likes_some_words,
}


def main(
    data: Path,
    encoder: str = MINILM,
    sets: list[str] = DATA_SETS,
    fold: int = 0,
) -> None:
    """Label real pairs anew, and print how often 90% intervals cover the true utility gap.

    Args:
        data: The folder that holds the data sets.
        encoder: The model's encoder.
        sets: The data sets whose texts are used.
        fold: The fold to test on.
    """
    remembering = RememberingEncoder(encoder)
    print_header("Texts", *ANNOTATORS)
    for name in sets:
        rows = [
            row
            for row in load_rows(data, name)
            if row["chosen"].strip() and row["rejected"].strip()
        ]
        (training, test), cells = split_fold(rows, fold), []
        prompts = [row["prompt"] for row in training]
        answers = [[row["chosen"], row["rejected"]] for row in training]
        for utility_fn in ANNOTATORS.values():
            generator = np.random.default_rng(fold)
            head, _ = remembering.fit(simulate_comparisons(prompts, answers, generator, utility_fn))
            reading = head.reader.read(remembering, candidates_of(test))
            truth = np.array([*map(utility_fn, both_sides(test)[1])])
            errors = gaps(head.rewards(reading).numpy() - truth)
            std = np.hypot(*head.posterior.std(reading.features).view(2, -1).numpy())
            covered = np.abs(errors) < norm.ppf(0.95) * std
            cells.append(f"{covered.mean():.0%} (std {std.mean():.2f})")
        print_row(name, *cells)


if __name__ == "__main__":
    auto_cli(main)
