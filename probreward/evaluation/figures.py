"""An evaluation's figures, as plain values that JSON can hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from probreward.data.preferences import describe_left_out
from probreward.evaluation.comparisons import Comparisons, Mask
from probreward.evaluation.contenders import Scores
from probreward.evaluation.probes import ProbeResult
from probreward.evaluation.rewardbench import rewardbench2
from probreward.metrics import Floats, Interval, hits, interval, log_losses, resampled_means

MAX_SUBSETS = 100
MIN_GROUPS = 20


class Result(NamedTuple):
    """What one model made of the data."""

    name: str
    is_calibrated: bool
    scores: Scores
    margins: Floats
    texts_per_second: float
    probes: dict[str, ProbeResult]


def summarise(
    data: Comparisons, results: Sequence[Result], rows: Mask, is_seen: Mask
) -> dict[str, Any]:
    notes = describe_left_out(data.left_out)
    if is_seen.all():
        notes.append(
            "Every prompt here was in a model's training data, so these figures flatter it."
        )
    elif is_seen.any():
        notes.append(f"Set apart {is_seen.sum():,} pairs whose prompt a model trained on.")
    if len(np.unique(data.groups[rows])) < MIN_GROUPS:
        notes.append(f"With under {MIN_GROUPS} independent prompts, the intervals are too narrow.")
    subsets = sorted(set(data.subsets[rows]))
    if len(subsets) > MAX_SUBSETS:
        notes.append(f"There are more than {MAX_SUBSETS} subsets, so none is reported alone.")
    subsets = subsets if any(subsets) and len(subsets) <= MAX_SUBSETS else []

    def breakdown(margins: Floats) -> dict[str, Any]:
        return {
            **_figures(data, margins, rows),
            "subsets": {s: _figures(data, margins, rows & (data.subsets == s)) for s in subsets},
            "similar_length": _figures(data, margins, rows & data.similar_in_length) or None,
            "seen_prompts": _figures(data, margins, is_seen) or None,
        }

    models = [
        {"name": each.name, **breakdown(each.margins), **_others(data, each)} for each in results
    ]
    return {
        **models[0],
        "num_ties": int((data.shares[rows] == 0.5).sum()),
        "num_seen_pairs": int(is_seen.sum()),
        "num_seen_prompts": len(np.unique(data.prompts[is_seen])),
        "left_out": data.left_out,
        "notes": notes,
        "length_baseline": breakdown(data.margins(np.log1p(data.lengths), is_calibrated=False)),
        "models": models,
        "differences": [_difference(data, results[0], other, rows) for other in results[1:]],
    }


def _figures(data: Comparisons, margins: Floats, rows: Mask) -> dict[str, Any]:
    if not rows.any():
        return {}
    return {**_split(vars(data.measure(margins, rows))), "num_pairs": int(rows.sum())}


def _others(data: Comparisons, result: Result) -> dict[str, Any]:
    rewards, outside = result.scores
    others = {
        "temperature_fitted": not result.is_calibrated,
        "outside_support": float(outside.mean()),
        "texts_per_second": result.texts_per_second,
        "probes": {kind: each._asdict() for kind, each in result.probes.items()},
    }
    if data.best_of_many:
        others["rewardbench2"] = rewardbench2(
            [(row, rewards[ids]) for row, ids in data.best_of_many]
        )
    return others


def _difference(data: Comparisons, first: Result, other: Result, rows: Mask) -> dict[str, Any]:
    """The first less the other, pair by pair."""
    ours, theirs, shares = first.margins[rows], other.margins[rows], data.shares[rows]
    columns = [
        shares > 0.5,
        (shares > 0.5) * (hits(ours) - hits(theirs)),
        log_losses(ours, shares) - log_losses(theirs, shares),
        ours * theirs < 0,
    ]
    decided, gained, loss, apart = resampled_means(columns, data.groups[rows], data.weights[rows])
    figures = {
        "accuracy": gained / decided.clip(min=1e-12),
        "log_loss": loss,
        "disagreement": apart,
    }
    return {
        "first": first.name,
        "other": other.name,
        **_split({name: interval(values) for name, values in figures.items()}),
        "speed_ratio": first.texts_per_second / other.texts_per_second,
    }


def _split(intervals: dict[str, Interval]) -> dict[str, Any]:
    bounds = {name: [each.low, each.high] for name, each in intervals.items()}
    return {**{name: each.value for name, each in intervals.items()}, "intervals": bounds}
