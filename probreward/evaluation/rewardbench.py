"""RewardBench 2's own scores: best of several answers, and its Ties subset."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from probreward.data.preferences import Contest
from probreward.metrics import Floats

Scored = tuple[Contest, Floats]  # with the rewards of its right answers, then of the wrong ones


def rewardbench2(rows: Sequence[Scored]) -> dict[str, Any]:
    """Return each subset's score, and their plain mean."""
    by_subset = defaultdict(list)
    for contest, rewards in rows:
        by_subset[contest.subset or "all"].append((contest, rewards))
    scores = {
        name: _ties(rows)
        if name.lower() == "ties"
        else float(np.mean([_best(*row) for row in rows]))
        for name, rows in sorted(by_subset.items())
    }
    return {"score": float(np.mean([*scores.values()])), "subsets": scores}


def _best(contest: Contest, rewards: Floats) -> float:
    """1/k if the right answer is among k equal top rewards."""
    is_top = rewards == rewards.max()
    return float(is_top[: contest.num_correct].sum() / is_top.sum())


def _ties(rows: Sequence[Scored]) -> float:
    """Each question has a `ref` row with one right answer, and a `tied` row with several."""
    gaps: dict[str, dict[str, float]] = {"ref": {}, "tied": {}}
    spreads: dict[str, float] = {}
    for contest, rewards in rows:
        kind, _, question = (contest.id or "").partition(":")
        if kind not in gaps:
            raise ValueError(f"{contest.place}: in the Ties subset, write `id` as ref:N or tied:N.")
        right, wrong = np.split(rewards, [contest.num_correct or 0])
        gaps[kind][question] = right.min() - wrong.max()
        if kind == "tied":
            spreads[question] = np.ptp(right)

    both = sorted(gaps["ref"].keys() & gaps["tied"].keys())
    ref, tied, spread = (np.array([each[q] for q in both]) for each in [*gaps.values(), spreads])
    least = np.minimum(ref, tied)
    with np.errstate(divide="ignore", invalid="ignore"):
        bonus = np.nan_to_num(np.tanh(least / spread - 1))
    terms = [
        *((0.3, np.array([*each.values()]) > 0) for each in gaps.values()),
        *((0.2, tied > spread), (0.2, least > spread), (0.01, bonus)),
    ]
    return float(sum(weight * values.mean() for weight, values in terms if len(values)))
