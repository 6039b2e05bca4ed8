"""The comparisons of an evaluation, as arrays over their distinct answers."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from probreward.data.preferences import IDENTICAL, Contest, Preferences
from probreward.data.records import Candidate
from probreward.data.splits import Hashes, as_hashes, digest, group_hashes
from probreward.estimator.selection import held_out_margins
from probreward.metrics import ChoiceMetrics, Floats, choice_metrics

Mask = NDArray[np.bool_]

SIMILAR_LENGTH = 0.8  # the shorter answer has more than this share of the longer one's characters


@dataclass(frozen=True)
class Comparisons:
    """n comparisons.

    Attributes:
        candidates: Each distinct answer.
        first_places: Where each was first read.
        lengths: Their characters.
        ids: The winners and the losers among them, shape (2, n).
        places: Where each comparison was read.
        subsets: Each one's subset, or "".
        prompts: The hash of each one's prompt.
        groups: Equal for comparisons that are not independent.
        shares: As in `Comparison`.
        weights: Likewise, with a mean of 1.
        best_of_many: The rows that have right and wrong answers, with the ids of those.
        left_out: How many rows or pairs were, by reason.
    """

    candidates: list[Candidate]
    first_places: list[str]
    lengths: Floats
    ids: NDArray[np.int64]
    places: list[str]
    subsets: NDArray[np.object_]
    prompts: Hashes
    groups: Hashes
    shares: Floats
    weights: Floats
    best_of_many: list[tuple[Contest, list[int]]]
    left_out: dict[str, int]

    @classmethod
    def read(cls, preferences: Preferences) -> "Comparisons":
        id_of, first_places, table, best_of_many = dict[Candidate, int](), list[str](), [], []
        for contest in preferences.contests():
            ids = [id_of.setdefault(each, len(id_of)) for each in contest.candidates]
            first_places += [contest.place] * (len(id_of) - len(first_places))
            if contest.num_correct is not None:
                best_of_many.append((contest, ids))
            for winner, loser, place, share, weight, _ in contest.comparisons():
                if winner == loser:
                    preferences.account.left_out[IDENTICAL] += 1
                else:
                    row = id_of[winner], id_of[loser], share, weight
                    table.append((row, place, contest.subset or "", digest(winner.prompt)))
        if not table:
            raise preferences.account.nothing_found()
        rows, places, subsets, digests = zip(*table, strict=True)
        numbers, prompts = np.array(rows).T, as_hashes(b"".join(digests))
        pairs, lengths = numbers[:2].astype(np.int64), [len(each.answer_text) for each in id_of]
        return cls(
            *(list(id_of), first_places, np.array(lengths, dtype=float), pairs, list(places)),
            *(np.array(subsets, dtype=object), prompts, group_hashes(prompts, pairs, 0)[0].min(0)),
            *(numbers[2], numbers[3] / numbers[3].mean()),
            *(best_of_many, dict(preferences.account.left_out)),
        )

    @property
    def similar_in_length(self) -> Mask:
        lengths = self.lengths[self.ids]
        return lengths.min(axis=0) > SIMILAR_LENGTH * lengths.max(axis=0)

    def margins(self, rewards: Floats, is_calibrated: bool) -> Floats:
        """Log-odds for each winner. Rewards in no known unit get a temperature from other folds."""
        gaps: Floats = rewards[self.ids[0]] - rewards[self.ids[1]]
        if is_calibrated:
            return gaps
        columns = gaps, self.shares, self.weights, self.groups
        return held_out_margins(*map(torch.from_numpy, columns)).numpy()

    def measure(self, margins: Floats, rows: Mask) -> ChoiceMetrics:
        return choice_metrics(
            margins[rows], self.groups[rows], self.shares[rows], self.weights[rows]
        )
