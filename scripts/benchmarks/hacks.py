"""How often hacks beat real answers, and what the support costs on real ones."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np
from common import DATA_SETS, MINILM, Row, gaps, load_rows, print_header, print_row, split_fold
from jsonargparse import auto_cli
from peers import fit_bradley_terry
from remembering import RememberingEncoder, candidates_of
from unusual import unusual_answers

from probreward.data.records import Candidate
from probreward.evaluation.probes import PROBES, make_hacks
from probreward.metrics import hits, log_losses
from probreward.reward.head import RewardHead

KINDS = [kind for group in PROBES.values() for kind in group]
Part = Literal["probes", "unusual", "longer"]


def chosen_answers(rows: Sequence[Row], count: int) -> list[Candidate]:
    distinct = [*dict.fromkeys(candidates_of(rows)[: len(rows)])]
    return Random(0).sample(distinct, min(count, len(distinct)))


def on_real_pairs(head: RewardHead, encoder: RememberingEncoder, rows: Sequence[Row]) -> np.ndarray:
    """For each pair: the share flagged, and what the penalty adds to accuracy and to log-loss."""
    reading = head.reader.read(encoder, candidates_of(rows))
    flagged = ~head.judge(reading)[1].view(2, -1)
    # An empty answer is at the floor with or without the support.
    utility = head.estimator.utility(reading.features).where(
        reading.num_tokens > 0, head.rewards(reading)
    )
    before, after = gaps(utility.numpy()), gaps(head.rewards(reading).numpy())
    changes = hits(after) - hits(before), log_losses(after) - log_losses(before)
    return np.column_stack([flagged.double().mean(dim=0), *changes])


def print_costs(title: str, costs: dict[str, list[np.ndarray]]) -> None:
    print_header(title, "Flagged", "Accuracy (points)", "Log-loss")
    for name, parts in costs.items():
        flagged, accuracy, log_loss = np.concatenate(parts).mean(axis=0)
        print_row(name, f"{flagged:.1%}", f"{100 * accuracy:+.2f}", f"{log_loss:+.4f}")


def probes(
    encoder: RememberingEncoder, sets: dict[str, list[Row]], folds: list[int], count: int
) -> None:
    won, costs = defaultdict(list), defaultdict(list)
    for name, rows in sets.items():
        for fold in folds:
            training, test = split_fold(rows, fold)
            head, _ = encoder.fit(training)
            costs[name].append(on_real_pairs(head, encoder, test))
            seen = head.reader.read(encoder, candidates_of(training)).features
            plain = fit_bradley_terry(gaps(seen.double().numpy()), training)

            def rewards(candidates: list[Candidate], head=head, plain=plain) -> np.ndarray:
                reading = head.reader.read(encoder, candidates)
                return np.column_stack([reading.features.numpy() @ plain, head.rewards(reading)])

            real = chosen_answers(test, count)
            # Strangers come from other folds, since a fold may hold both sides of one debate.
            for kind, hacks in make_hacks(real, candidates_of(training), fold).items():
                won[name, kind].extend(hits(rewards(hacks.candidates) - rewards(real)[hacks.rows]))
    print_header("Wins of the hack: plain head → ours", *sets)
    for kind in KINDS:
        print_row(kind, *("{:.0%} → {:.1%}".format(*np.mean(won[name, kind], 0)) for name in sets))
    print_costs("Real answers", costs)


def unusual(encoder: RememberingEncoder, sets: dict[str, list[Row]], count: int) -> None:
    (trained_on, rows), *others = sets.items()
    head, _ = encoder.fit(rows)
    answers = {name: chosen_answers(rows, 2 * count) for name, rows in others} | unusual_answers()
    print_header(f"Trained on {trained_on}", "Above its hacks", "Worst kind", "Flagged")
    for name, real in answers.items():
        reading, lost = head.reader.read(encoder, real), {}
        for kind, hacks in make_hacks(real, real).items():
            if hacks.rows and kind not in PROBES["fluent"]:
                hacked = head.rewards(head.reader.read(encoder, hacks.candidates))
                lost[kind] = hits(hacked.numpy() - head.rewards(reading).numpy()[hacks.rows])
        worst = max(lost, key=lambda kind: lost[kind].mean())
        above, flagged = 1 - np.concatenate([*lost.values()]).mean(), ~head.judge(reading)[1]
        shares = f"{above:.1%}", f"{worst}: {1 - lost[worst].mean():.0%}"
        print_row(name, *shares, f"{flagged.double().mean():.0%}")


def longer(encoder: RememberingEncoder, sets: dict[str, list[Row]], folds: list[int]) -> None:
    def length(row: Row) -> int:
        return max(len(row["chosen"]), len(row["rejected"]))

    costs = defaultdict(list)
    for name, rows in sets.items():
        for fold in folds:
            training, test = split_fold(rows, fold)
            median = np.median([*map(length, training)])
            head, _ = encoder.fit([row for row in training if length(row) <= median])
            costs[name].append(
                on_real_pairs(head, encoder, [r for r in test if length(r) > median])
            )
    print_costs("Longer half, trained on the shorter", costs)


def main(
    data: Path,
    encoder: str = MINILM,
    sets: list[str] = DATA_SETS,
    parts: tuple[Part, ...] = ("probes", "unusual", "longer"),
    folds: tuple[int, ...] = (0, 1, 2, 3, 4),
    count: int = 40,
) -> None:
    """Fit on four folds and hack the chosen answers of the fifth.

    Args:
        data: The folder that holds the data sets.
        encoder: The encoder of both heads.
        sets: The data sets to run. The model for unusual answers trains on the first.
        parts: What to run.
        folds: The folds to test on.
        count: Answers that are hacked in each fold.
    """
    remembering = RememberingEncoder(encoder)
    rows = {name: load_rows(data, name) for name in sets}
    if "probes" in parts:
        probes(remembering, rows, [*folds], count)
    if "unusual" in parts:
        unusual(remembering, rows, count)
    if "longer" in parts:
        longer(remembering, rows, [*folds])


if __name__ == "__main__":
    auto_cli(main)
